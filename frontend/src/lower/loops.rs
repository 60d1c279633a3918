//! Loops: their bounds, their state, and the size that their statements give their index.

use indicial_ir::{IndexId, Op, SizeId, SizeOp, Tensor, limits};
use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use super::Lowering;
use super::ranges::{Limit, Limits};
use super::scope::{Declared, Met, Usage};
use crate::checked::Alias;
use crate::sums;
use crate::syntax::{Access, Expr, Kind, Loop, Range, Rust, Statement};

pub struct OpenLoop {
    pub name: Ident,
    pub limits: Limits,
    /// Whether only the loop puts its index in the header.
    pub is_undeclared: bool,
    /// Whether a range or a loop inside depends on it.
    pub is_in_a_bound: bool,
    /// The index that stands for it in each statement.
    pub namesakes: Vec<IndexId>,
    /// The axes where it is offset, which give its size if nothing else does.
    pub offset_axes: Vec<Met>,
    /// What needs its size.
    measured_at: Option<Span>,
    /// In the outermost: the positions that wait for the sizes of all.
    pub usages: Vec<(Usage, Vec<Limits>)>,
    /// What it writes from outside, and how many locals were there before it.
    state: Vec<Rust>,
    locals: usize,
}

/// The targets of the writes that are not to the statements' own `locals`.
pub fn targets<'s>(statements: &'s [Statement], locals: &mut Vec<String>) -> Vec<&'s Access> {
    let mut all = Vec::new();
    for statement in statements {
        match statement {
            Statement::Let { name, definition, .. } => {
                all.extend(targets_of_loops(&definition.loops, locals));
                locals.push(name.to_string());
            }
            Statement::Write { target, .. } if locals.contains(&target.tensor.to_string()) => {}
            Statement::Write { target, .. } => all.push(target),
            Statement::For(inner) => all.extend(targets(&inner.body, &mut locals.clone())),
        }
    }
    all
}

/// Likewise for loops of which each ends in the next.
pub fn targets_of_loops<'s>(loops: &'s [Loop], locals: &[String]) -> Vec<&'s Access> {
    let mut locals = locals.to_vec();
    loops.iter().flat_map(|own| targets(&own.body, &mut locals)).collect()
}

fn has_bound_with(statements: &[Statement], index: &Ident) -> bool {
    statements.iter().any(|statement| {
        let (ranges, loops): (&[Range], &[Loop]) = match statement {
            Statement::Let { definition, .. } => (&definition.ranges, &definition.loops),
            Statement::For(inner) => (&[], std::slice::from_ref(inner)),
            Statement::Write { .. } => (&[], &[]),
        };
        are_bounded_by(ranges, loops, &statement.expressions(), index)
    })
}

/// Whether `index` is in a bound of any of these.
pub fn are_bounded_by(ranges: &[Range], loops: &[Loop], values: &[&Expr], index: &Ident) -> bool {
    let has = |range: &Range| range.bounds.iter().any(|bound| bound.mentions(index));
    ranges.iter().any(has)
        || loops.iter().any(|own| has(&own.range) || has_bound_with(&own.body, index))
        || values.iter().any(|value| value.any(&|part| part.range().is_some_and(has)))
}

impl Lowering {
    pub(super) fn steps(&self) -> Vec<Ident> {
        self.loops.iter().map(|open| open.name.clone()).collect()
    }

    /// Notes that a position needs the size of an index.
    pub(super) fn measure(&mut self, index: IndexId, span: Span) {
        self.measure_later(index, span);
        // The bounds of a loop wait for the end of the outermost.
        let may_wait = self.scope.is_in_bound && !self.scope.bracketed;
        self.scope.state(index).is_measured |= !may_wait;
    }

    /// Notes that an index needs a size, which for a loop's may come from a later statement.
    pub(super) fn measure_later(&mut self, index: IndexId, span: Span) {
        if let Some(step) = self.scope.get(index).step {
            self.loops[step].measured_at.get_or_insert(span);
        }
    }

    /// Opens a loop and lowers its statements. `written` are the targets in it, and in the loops
    /// that it ends in.
    pub(super) fn open_loop(
        &mut self,
        Loop { range, descends, body }: Loop,
        written: &[Access],
        is_in_a_bound: bool,
    ) -> Result<()> {
        let name = range.index.clone();
        if self.steps().contains(&name) {
            return Err(sums::rebinds_a_step(&name, "for this loop"));
        }
        let mut state: Vec<Rust> = Vec::new();
        for target in written {
            if state.iter().all(|known| known.to_string() != target.tensor.to_string()) {
                self.variable(target)?;
                state.push(target.tensor.clone());
            }
        }
        let is_undeclared = self.header.iter().all(|declared| declared.name != name);
        self.header.extend(is_undeclared.then(|| Declared { name: name.clone(), met: Vec::new() }));
        let index = self.ir.index(name.to_string(), SizeId::default());
        self.ir.block.indices[index.get()].is_step = true;
        self.loops.push(OpenLoop {
            limits: Limits { base: index, index, ends: [None, None], span: name.span() },
            is_undeclared,
            is_in_a_bound,
            namesakes: Vec::new(),
            offset_axes: Vec::new(),
            measured_at: range.ends()[1].is_none().then(|| name.span()),
            usages: Vec::new(),
            state: state.clone(),
            locals: self.locals.len(),
            name,
        });
        self.loop_bounds(range)?;
        self.ir.open_loop(index, descends);
        self.carry(&state, true);
        body.into_iter().try_for_each(|statement| self.statement(statement))
    }

    /// They are a statement of their own, ahead of the loop.
    fn loop_bounds(&mut self, mut range: Range) -> Result<()> {
        let mut names = Vec::new();
        for bound in &range.bounds {
            self.derive_gradients(bound)?;
            bound.collect_indices(false, &mut names);
        }
        self.open_statement(names)?;
        range.bounds.iter_mut().for_each(|bound| self.resolve_bare_names(bound));
        let (steps, own) = (self.steps(), self.loops.len() - 1);
        sums::write_out_bounds(
            &mut range,
            sums::Names { indices: &self.scope.names, steps: &steps[..own] },
            &[],
        )?;
        let base = self.index(&range.index);
        let (mut ends, is_inclusive) = self.ends(&range, base, false)?;
        self.close_statement()?;
        for end in ends.iter_mut().flatten() {
            let Limit::Gathered(body) = *end else { continue };
            if !self.ir.free_in(body).is_empty() {
                let message =
                    format!("the steps of `{}` must be the same for the whole batch", range.index);
                return Err(Error::new(range.index.span(), message));
            }
            let name = format!("a bound of `{}`", range.index);
            let local = Tensor::Local { name, axes: Vec::new(), body, step: false, derived: false };
            let (tensor, ty) = (self.ir.tensor(local), self.ir.type_of(body));
            let read = Op::Read { tensor, positions: Vec::new(), fill: None };
            *end = Limit::Gathered(self.ir.block.push(read, ty));
        }
        let limits = Limits { base, ends, ..self.loops[own].limits };
        self.set_bounds(&limits, is_inclusive);
        self.loops[own].limits = limits;
        Ok(())
    }

    /// A loop's bounds are outside brackets, so a name there may be a local or a Rust scalar.
    fn resolve_bare_names(&self, expr: &mut Expr) {
        match &mut expr.kind {
            Kind::Name(name) if !self.scope.names.contains(name) => {
                let (tensor, brackets) = (Rust::of_name(name), name.span());
                expr.kind = match self.locals.iter().any(|local| local.name == *name) {
                    true => Kind::Access(Access {
                        tensor,
                        gradient: None,
                        positions: Vec::new(),
                        brackets,
                    }),
                    false => Kind::Scalar(tensor),
                };
            }
            Kind::Access(_) | Kind::In(_) => {}
            kind => kind.children_mut().iter_mut().for_each(|child| self.resolve_bare_names(child)),
        }
    }

    fn carry(&mut self, state: &[Rust], is_entry: bool) {
        for target in state {
            let base = self.written_variable(target).tensor;
            self.written_variable(target).tensor =
                self.ir.tensor(Tensor::Carried { base, is_entry });
        }
    }

    pub(super) fn close_loop(&mut self) -> Result<()> {
        let size = self.size_of_loop()?;
        let open = self.loops.pop().expect("a loop is open");
        for index in open.namesakes.iter().chain([&open.limits.index]) {
            self.ir.block.indices[index.get()].size = size;
        }
        self.header.retain(|declared| !open.is_undeclared || declared.name != open.name);
        let aliases = self.locals.drain(open.locals..).map(|local| Alias {
            first: local.name,
            others: local.uses,
            is_local: true,
        });
        self.out.aliases.extend(aliases);
        self.ir.close_loop();
        self.carry(&open.state, false);
        self.closed.push(open);
        if self.loops.is_empty() {
            let usages = std::mem::take(&mut self.closed.last_mut().expect("it is there").usages);
            for limits in self.closed.iter().map(|own| own.limits.clone()).collect::<Vec<_>>() {
                self.fill_in_limits(&limits);
            }
            usages.iter().for_each(|usage| self.require_visits_inside(usage));
            self.closed.clear();
            self.refuse_gradients_across_steps()?;
        }
        Ok(())
    }

    fn size_of_loop(&mut self) -> Result<SizeId> {
        let OpenLoop { name, offset_axes, measured_at, .. } =
            self.loops.last().expect("a loop is open");
        let declared = self.header.iter().find(|declared| declared.name == *name);
        let mut met = declared.expect("an open loop's index is in the header").met.clone();
        let (name, span, is_firm) =
            (name.clone(), *measured_at, met.iter().any(|own| own.always_sized));
        if !is_firm {
            let Some(span) = span else { return Ok(self.ir.sizes.literal(limits::STEPS)) };
            met.extend(offset_axes.iter().cloned());
            met.extend(
                self.in_parameters(&name).filter(|_| met.iter().all(|own| !own.always_sized)),
            );
            if met.is_empty() {
                return Err(self.has_no_size(&name, "in its loop", span));
            }
            let sources = met.iter().map(|own| (own.source.clone(), own.span));
            self.require_equal(format!("index `{name}`"), sources);
        }
        let size = self.ir.sizes.fold(SizeOp::Either, met.iter().map(|own| own.source.size));
        let size = size.expect("something gives a size");
        if let Some(span) = span.filter(|_| !is_firm) {
            let present = self.ir.sizes.with(SizeOp::Or, size, -1);
            let message = format!(
                "index `{name}` has no size: its dim is sized at run time, and no axis gives it \
                 one; give it one in the header, `<{name} = {{n}}>`"
            );
            self.require_non_negative(present, span, message, &[]);
        }
        Ok(size)
    }

    pub(super) fn repeat(&mut self, own: Loop) -> Result<()> {
        let written: Vec<_> = targets(&own.body, &mut Vec::new()).into_iter().cloned().collect();
        let is_in_a_bound = has_bound_with(&own.body, &own.range.index);
        self.open_loop(own, &written, is_in_a_bound)?;
        self.close_loop()
    }
}

pub fn not_on_the_left(index: &Ident) -> Error {
    let message = format!("each step is stored at `{index}`, so put `{index}` on the left");
    Error::new(index.span(), message)
}
