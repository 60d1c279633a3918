//! `..`, which is an index that stands for a *run* of axes.
//!
//! A local, or an operand that all its uses share, has one shape in the IR. So where `..` stands for
//! more of one such tensor's axes in one statement than in another, the extra ones get indices of
//! their own. Where some use gives the rank, they all do.

use std::collections::HashMap;

use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use crate::syntax::{Access, Axis, Definition, Expr, Kind, Loop, Program, Rust, Statement, Tail};

const RUN: &str = "__run";

pub fn index(span: Span) -> Ident {
    Ident::new(RUN, span)
}

pub fn is_run(index: &Ident) -> bool {
    index == RUN
}

/// The place of `..` among some positions.
pub fn place_in(positions: &[Expr]) -> Option<usize> {
    positions.iter().position(|own| own.name().is_some_and(is_run))
}

pub fn require_one<'a>(indices: impl Iterator<Item = &'a Ident>) -> Result<()> {
    let message = "brackets hold one `..` at most; give the other axes indices";
    indices
        .filter(|own| is_run(own))
        .nth(1)
        .map_or(Ok(()), |own| Err(Error::new(own.span(), message)))
}

/// A message with `..` as the user wrote it.
pub fn respell(text: &str) -> String {
    let mut parts = text.split(RUN);
    let mut spelled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        spelled = spelled.strip_suffix(".., ").unwrap_or(&spelled).to_owned() + "..";
        spelled += part.trim_start_matches(|own: char| own.is_ascii_digit());
    }
    spelled
}

/// A local by its number, or an operand by its spelling.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Tensor {
    Local(usize),
    Operand(String),
}

/// The brackets of one statement.
struct Unit<'a> {
    left: Option<(usize, &'a mut Vec<Axis>)>,
    target: Option<&'a mut Access>,
    expressions: Vec<&'a mut Expr>,
    /// Those in scope, each with its number.
    locals: Vec<(Ident, usize)>,
}

#[derive(Default)]
struct Units<'a> {
    all: Vec<Unit<'a>>,
    locals: Vec<(Ident, usize)>,
}

impl<'a> Units<'a> {
    fn push(
        &mut self,
        left: Option<&'a mut Vec<Axis>>,
        target: Option<&'a mut Access>,
        expressions: Vec<&'a mut Expr>,
    ) {
        let left = left.map(|axes| (self.all.len(), axes));
        self.all.push(Unit { left, target, expressions, locals: self.locals.clone() });
    }

    fn statements(&mut self, statements: &'a mut [Statement]) {
        for statement in statements {
            match statement {
                Statement::Let { name, definition, .. } => {
                    self.definition(definition);
                    self.locals.push((name.clone(), self.all.len() - 1));
                }
                Statement::Write { target, value, .. } => {
                    self.push(None, Some(target), vec![value])
                }
                Statement::For(own) => {
                    let outer = self.locals.len();
                    self.open(own);
                    self.locals.truncate(outer);
                }
            }
        }
    }

    fn open(&mut self, Loop { range, body, .. }: &'a mut Loop) {
        self.push(None, None, range.bounds.iter_mut().collect());
        self.statements(body);
    }

    fn definition(&mut self, Definition { axes, ranges, loops, value }: &'a mut Definition) {
        let outer = self.locals.len();
        loops.iter_mut().for_each(|own| self.open(own));
        let bounds = ranges.iter_mut().flat_map(|range| &mut range.bounds);
        self.push(Some(axes), None, bounds.chain([value]).collect());
        self.locals.truncate(outer);
    }
}

/// A tensor in one statement: how many positions it is given, and which is `..`.
struct Use {
    unit: usize,
    tensor: Tensor,
    count: isize,
    run: Option<(isize, Span)>,
}

impl Unit<'_> {
    /// Adds its uses, and to `shared` the operands that it borrows for the whole block.
    fn note(&self, unit: usize, uses: &mut Vec<Use>, shared: &mut Vec<Tensor>) {
        if let Some((local, axes)) = &self.left {
            let run = axes.iter().position(|axis| is_run(&axis.indices[0].0));
            let run = run.map(|at| (at as isize, axes[at].span));
            uses.push(Use { unit, tensor: Tensor::Local(*local), count: axes.len() as isize, run });
        }
        let mut note = |access: &Access, is_written: bool| {
            let rust = access.gradient.as_ref().map_or(&access.tensor, |own| &own.variable);
            let tensor = self.tensor(rust);
            if is_written || access.gradient.is_some() || rust.brace.is_some() {
                shared.push(tensor.clone());
            }
            let run =
                place_in(&access.positions).map(|at| (at as isize, access.positions[at].span));
            uses.push(Use { unit, tensor, count: access.positions.len() as isize, run });
        };
        self.target.iter().for_each(|target| note(target, true));
        let positions = self.target.iter().flat_map(|target| &target.positions);
        let mut open: Vec<&Expr> =
            self.expressions.iter().map(|own| &**own).chain(positions).collect();
        while let Some(expr) = open.pop() {
            if let Kind::Access(access) = &expr.kind {
                note(access, false);
            }
            open.extend(expr.kind.children());
        }
    }

    fn tensor(&self, rust: &Rust) -> Tensor {
        let local = self.locals.iter().rfind(|local| Some(&local.0) == rust.name().as_ref());
        local.map_or_else(|| Tensor::Operand(rust.to_string()), |local| Tensor::Local(local.1))
    }

    fn replace_run(&mut self, names: &[String]) {
        if let Some((_, axes)) = &mut self.left {
            let axis =
                |own: Ident| Axis { span: own.span(), indices: vec![(own, None)], dim: None };
            splice(axes, |own| Some(&own.indices[0].0), names, axis);
        }
        let position = |own: Ident| Expr::new(Kind::Name(own.clone()), own.span());
        let mut open: Vec<&mut Expr> = self.expressions.iter_mut().map(|own| &mut **own).collect();
        if let Some(target) = &mut self.target {
            splice(&mut target.positions, Expr::name, names, position);
            open.extend(&mut target.positions);
        }
        while let Some(expr) = open.pop() {
            match &mut expr.kind {
                Kind::Access(access) => splice(&mut access.positions, Expr::name, names, position),
                Kind::Along(_, indices, _) => splice(indices, |own| Some(own), names, |own| own),
                _ => {}
            }
            open.extend(expr.kind.children_mut());
        }
    }
}

fn splice<T>(
    items: &mut Vec<T>,
    index: fn(&T) -> Option<&Ident>,
    names: &[String],
    item: impl Fn(Ident) -> T,
) {
    let run = items
        .iter()
        .enumerate()
        .find_map(|(at, own)| Some((at, index(own).filter(|own| is_run(own))?.span())));
    if let Some((at, span)) = run {
        items.splice(at..=at, names.iter().map(|name| item(Ident::new(name, span))));
    }
}

/// Gives indices to the axes that are not in the shortest run of all the statements that share
/// tensors. `differentiated` tells the spellings of the operands that have gradients.
pub fn align(program: &mut Program, differentiated: impl Fn(&str) -> bool) -> Result<()> {
    let (mut units, mut uses, mut shared) = (Units::default(), Vec::new(), Vec::new());
    units.statements(&mut program.statements);
    if let Tail::Definition(definition) = &mut program.tail {
        units.definition(definition);
    }
    units.all.iter().enumerate().for_each(|(n, unit)| unit.note(n, &mut uses, &mut shared));
    uses.retain(|own| match &own.tensor {
        Tensor::Operand(spelling) => shared.contains(&own.tensor) || differentiated(spelling),
        Tensor::Local(_) => true,
    });
    let mut is_done = vec![false; units.all.len()];
    for first in uses.iter().filter(|own| own.run.is_some()) {
        if !is_done[first.unit] {
            for (unit, names) in component(first.unit, &uses)? {
                units.all[unit].replace_run(&names);
                is_done[unit] = true;
            }
        }
    }
    Ok(())
}

/// The statements that share tensors with the `first`, each with the indices for its `..`.
fn component(first: usize, uses: &[Use]) -> Result<Vec<(usize, Vec<String>)>> {
    // The axes before and after the first's run, in each statement's run and in each tensor.
    let (mut units, mut tensors) = (vec![(first, [0, 0])], HashMap::<&Tensor, [isize; 2]>::new());
    let (mut next, mut misplaced) = (0, None);
    let around = |own: &Use| own.run.map(|(at, span)| ([at, own.count - 1 - at], span));
    while let Some(&(unit, extra)) = units.get(next) {
        next += 1;
        for own in uses.iter().filter(|own| own.unit == unit) {
            let Some((fixed, span)) = around(own) else { continue };
            let whole = [0, 1].map(|side| fixed[side] + extra[side]);
            if *tensors.entry(&own.tensor).or_insert(whole) != whole {
                misplaced.get_or_insert(span);
            }
            for other in uses.iter().filter(|other| other.tensor == own.tensor) {
                if let Some((fixed, _)) =
                    around(other).filter(|_| units.iter().all(|own| own.0 != other.unit))
                {
                    units.push((other.unit, [0, 1].map(|side| whole[side] - fixed[side])));
                }
            }
        }
    }
    let mut ranked = uses.iter().filter(|own| own.run.is_none());
    let length =
        ranked.find_map(|own| Some(own.count - tensors.get(&own.tensor)?.iter().sum::<isize>()));
    if let (Some(span), None) = (misplaced, length) {
        let message = "`..` is the same run throughout a statement, so it cannot stand for other axes \
                       of this tensor here; give each axis an index";
        return Err(Error::new(span, message));
    }
    let least = [0, 1].map(|side| units.iter().map(|own| own.1[side]).fold(0, isize::min));
    let named = |numbers: std::ops::Range<isize>| numbers.map(|n| format!("{RUN}{n}"));
    let each = units.into_iter().map(|(unit, extra)| {
        let [before, after] = [0, 1].map(|side| extra[side] - least[side]);
        let names = match length {
            Some(length) => named(0..length + extra[0] + extra[1]).collect(),
            None => named(0..before)
                .chain([RUN.to_owned()])
                .chain(named(before..before + after))
                .collect(),
        };
        (unit, names)
    });
    Ok(each.collect())
}
