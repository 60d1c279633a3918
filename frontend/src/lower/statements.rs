//! Definitions and writes.

use indicial_ir::{
    Function, IndexId, Literal, NodeId, Op, SizeId, SizeOp, Tensor, TensorId, TypeId, Update,
    unmerged,
};
use proc_macro2::Ident;
use syn::{Error, Result};

use super::position::Purpose;
use super::typing::{Typing, Value};
use super::{Local, Lowering, Variable, loops};
use crate::checked::{DimId, DimTerm};
use crate::sums::{self, Names};
use crate::syntax::{Access, Axis, Definition, Expr, Kind, Loop, Range, Rust, Statement};
use crate::wording::list;

/// Moves the ranges out of a position on the left, and leaves their indices.
fn take_ranges(position: &mut Expr, ranges: &mut Vec<Range>) {
    match &mut position.kind {
        Kind::In(range) => {
            ranges.push(range.clone());
            position.kind = Kind::Name(range.index.clone());
        }
        Kind::Along(..) | Kind::Formula(..) => {}
        kind => kind.children_mut().iter_mut().for_each(|child| take_ranges(child, ranges)),
    }
}

impl Lowering {
    pub(super) fn statement(&mut self, statement: Statement) -> Result<()> {
        match statement {
            Statement::Let { name, mutable, definition } => {
                let own =
                    self.frame.as_ref().map_or(String::new(), |frame| format!("{}!.", frame.name));
                let variable = self.define(&format!("{own}{name}"), definition, mutable)?;
                self.locals.push(Local {
                    name,
                    mutable,
                    variable,
                    uses: Vec::new(),
                    literals: None,
                });
                Ok(())
            }
            Statement::Write { target, operator, value } => self.write(target, operator, value),
            Statement::For(own) => self.repeat(own),
        }
    }

    pub(super) fn define(
        &mut self,
        name: &str,
        definition: Definition,
        is_mutable: bool,
    ) -> Result<Variable> {
        self.define_with(name, definition, is_mutable, Self::settle_alone)
    }

    /// One that is made of literals waits for its type, as it would if it were written at the call.
    pub(super) fn result_of_formula(&mut self, definition: Definition) -> Result<Variable> {
        let frame = self.frame.as_ref().expect("a formula is being lowered");
        let (name, may_wait) = (format!("{}!", frame.name), definition.loops.is_empty());
        self.define_with(&name, definition, false, |this, value| match value.typing {
            Typing::Open(open) if may_wait && !this.needs_condition(value.node) => {
                this.frame.as_mut().expect("it is still there").open = Some(open);
                Ok((value.node, TypeId::default()))
            }
            _ => this.settle_alone(value),
        })
    }

    fn define_with(
        &mut self,
        name: &str,
        definition: Definition,
        is_mutable: bool,
        settle: impl FnOnce(&mut Self, Value) -> Result<(NodeId, TypeId)>,
    ) -> Result<Variable> {
        let Definition { axes, mut ranges, loops, mut value } = definition;
        let (outer, mut left) = (self.steps(), Vec::new());
        for (index, _) in axes.iter().flat_map(|axis| &axis.indices) {
            if left.contains(index) {
                let message = format!(
                    "index `{index}` is on the left twice; for a diagonal, \
                     write `[i, j] = if i == j {{ .. }} else {{ 0 }}`"
                );
                return Err(Error::new(index.span(), message));
            } else if outer.contains(index) {
                return Err(sums::rebinds_a_step(index, "on the left of `let`"));
            }
            left.push(index.clone());
        }
        let outermost = self.open_stored_loops(loops, &left, &ranges, &value)?;
        let (steps, mut names) = (self.steps(), left.clone());
        self.open_with(&ranges, &value, &mut names)?;
        left.retain(|index| !steps.contains(index));
        self.write_out(&left, &mut ranges, &mut value)?;
        // Only now does the sum in `x[i, i]` show.
        if !matches!(value.bare().kind, Kind::Access(_)) {
            self.out.not_a_view.get_or_insert(value.bare().span);
        }

        let merged: Vec<Vec<IndexId>> =
            axes.iter().map(|axis| self.left_axis(axis)).collect::<Result<_>>()?;
        ranges.iter().try_for_each(|range| self.limit(range))?;
        let body = self.expression(&value)?;
        let (body, ty) = settle(self, body)?;
        let body = self.safe_value(body);
        self.close_statement()?;

        let shape = axes.iter().zip(&merged).map(|(axis, indices)| self.made_axis(axis, indices));
        let (shape, run) = (shape.collect::<Result<_>>()?, self.run_of(&axes));
        let visited =
            |axis: &Vec<IndexId>| axis.iter().map(|&own| self.scope.visited(own)).collect();
        let visited: Vec<Vec<IndexId>> = merged.iter().map(visited).collect();
        let roots = [self.ir.block.bounding(&visited.concat()), vec![body]].concat();
        let batch = self.batch_of(&roots, is_mutable);
        let [merged, visited] = [merged, visited].map(|own| [unmerged(&batch), own].concat());
        let variable = |tensor| Variable { tensor, ty, axes: shape, batch, run };
        let local = |axes, body| Tensor::Local {
            name: name.to_owned(),
            axes,
            body,
            step: false,
            derived: false,
        };
        let Some(outermost) = outermost else {
            return Ok(variable(self.ir.tensor(local(visited, body))));
        };
        let zero = self.ir.block.push(Op::Literal(Literal::Integer(0)), ty);
        let zeros = self.ir.ahead_of_loop(outermost, |ir| ir.tensor(local(merged, zero)));
        let base = self.store_step(zeros, &visited, body);
        (outer.len()..steps.len()).try_for_each(|_| self.close_loop())?;
        Ok(variable(self.ir.tensor(Tensor::Carried { base, is_entry: false })))
    }

    /// Opens the loops of a right side, and gives the outermost.
    fn open_stored_loops(
        &mut self,
        loops: Vec<Loop>,
        left: &[Ident],
        ranges: &[Range],
        value: &Expr,
    ) -> Result<Option<usize>> {
        let each = (0..loops.len()).map(|n| {
            let written = loops::targets_of_loops(&loops[n..], &[]).into_iter().cloned();
            let index = &loops[n].range.index;
            (written.collect(), loops::are_bounded_by(ranges, &loops[n..], &[value], index))
        });
        let (facts, mut outermost): (Vec<(Vec<Access>, bool)>, _) = (each.collect(), None);
        for (own, (written, is_in_a_bound)) in loops.into_iter().zip(facts) {
            if !left.contains(&own.range.index) {
                return Err(loops::not_on_the_left(&own.range.index));
            }
            self.open_loop(own, &written, is_in_a_bound)?;
            outermost = outermost.or(self.ir.within);
        }
        Ok(outermost)
    }

    /// Writes one step's value, at the loops' indices and at all values of the others.
    fn store_step(&mut self, base: TensorId, axes: &[Vec<IndexId>], value: NodeId) -> TensorId {
        // A loop's index has its size only when the loop ends.
        for (base, step) in self.scope.stepped.clone() {
            self.ir.block.indices[step.get()].size = self.ir.size_of(base);
        }
        let (positions, mut indices) = (self.ir.exact_positions(axes), axes.concat());
        indices.retain(|index| !self.ir.block.indices[index.get()].is_step);
        let update = Update { base, indices, positions, operator: None, value, derived: false };
        self.ir.tensor(Tensor::Update(update))
    }

    /// Opens a statement whose left side has these `names` and `ranges`.
    fn open_with(&mut self, ranges: &[Range], value: &Expr, names: &mut Vec<Ident>) -> Result<()> {
        for bound in ranges.iter().flat_map(|range| &range.bounds) {
            self.derive_gradients(bound)?;
            bound.collect_indices(true, names);
        }
        self.derive_gradients(value)?;
        value.collect_indices(false, names);
        self.open_statement(std::mem::take(names))
    }

    /// Writes out the sums, and puts the ranges in the order of their indices.
    fn write_out(&self, left: &[Ident], ranges: &mut [Range], value: &mut Expr) -> Result<()> {
        let steps = self.steps();
        let names = Names { indices: &self.scope.names, steps: &steps };
        let place = |range: &Range| left.iter().position(|index| *index == range.index);
        ranges.sort_by_key(place);
        for n in 0..ranges.len() {
            let index = ranges[n].index.clone();
            let Some(place) = place(&ranges[n]) else {
                let message = format!("`{index}` is the loop's index; its range goes after `for`");
                return Err(Error::new(index.span(), message));
            };
            if ranges[..n].iter().any(|earlier| earlier.index == index) {
                return Err(Error::new(index.span(), format!("index `{index}` has two ranges")));
            }
            sums::write_out_bounds(&mut ranges[n], names, &left[..place])?;
        }
        sums::write_out(value, names, left)
    }

    /// The local or the operand that a write to this name changes.
    pub(super) fn written_variable(&mut self, target: &Rust) -> &mut Variable {
        let (name, spelling) = (target.name(), target.to_string());
        let local = self.locals.iter_mut().rev().find(|local| Some(&local.name) == name.as_ref());
        let operand = self.shared.iter_mut().find(|(shared, _)| *shared == spelling);
        let variable = local.map(|local| &mut local.variable).or(operand.map(|own| &mut own.1));
        variable.expect("a write's target is a local or a shared operand")
    }

    fn left_axis(&mut self, axis: &Axis) -> Result<Vec<IndexId>> {
        let indices = axis.indices.iter().map(|(name, annotation)| {
            let index = self.index(name);
            self.measure(index, name.span());
            if let Some(annotation) = annotation {
                let dim = self.annotation(annotation)?;
                self.scope.state(index).annotate(dim);
            }
            Ok(index)
        });
        indices.collect()
    }

    /// The size and dim of an axis on the left, once its indices are sized.
    fn made_axis(&mut self, axis: &Axis, indices: &[IndexId]) -> Result<(SizeId, DimId)> {
        let sizes: Vec<_> = indices.iter().map(|&index| self.ir.size_of(index)).collect();
        let size = self.ir.sizes.product(sizes);
        if let Some(annotation) = &axis.dim {
            let met = self.annotation(annotation)?;
            let text = list(axis.indices.iter().map(|(name, _)| name));
            self.agree_with_product(&text, size, axis.span, &met);
            return Ok((self.ir.sizes.op(SizeOp::Either, size, met.source.size), met.dim));
        }
        Ok(match indices {
            [index] => (size, self.scope.state(*index).dim),
            _ => (size, self.dim(DimTerm::Dyn)),
        })
    }

    fn write(
        &mut self,
        mut target: Access,
        operator: Option<Function>,
        mut value: Expr,
    ) -> Result<()> {
        let (mut names, mut ranges, steps) = (Vec::new(), Vec::new(), self.steps());
        for position in &mut target.positions {
            take_ranges(position, &mut ranges);
            self.derive_gradients(position)?;
            position.collect_indices(true, &mut names);
        }
        self.open_with(&ranges, &value, &mut names)?;
        let mut left: Vec<Ident> = Vec::new();
        for position in &mut target.positions {
            let names = Names { indices: &self.scope.names, steps: &steps };
            for index in sums::write_out_position(position, names)? {
                if !left.contains(&index) {
                    left.push(index);
                }
            }
        }
        self.write_out(&left, &mut ranges, &mut value)?;

        let name = target.tensor.name();
        if let Some(name) = &name
            && self.local(name).is_some_and(|local| !local.mutable)
        {
            let place = self.locals.iter().rposition(|local| local.name == *name);
            let message = match &self.frame {
                Some(frame) if place < Some(frame.parameters) => {
                    format!(
                        "a formula cannot write to its parameter `{name}`; copy it with `let mut`"
                    )
                }
                _ => format!("`{name}` is not mutable; define it with `let mut {name}`"),
            };
            return Err(Error::new(name.span(), message));
        }
        let indices = self.indices(&left);
        ranges.iter().try_for_each(|range| self.limit(range))?;
        let variable = self.variable(&target)?;
        let indices = indices.into_iter().map(|index| self.scope.visited(index));
        let indices = variable.batch.iter().copied().chain(indices).collect();
        let positions = self.positions(&target, &variable, Purpose::Write(operator))?;
        let lowered = self.expression(&value)?;
        if let Some(operator) = operator {
            let subject = format!("`{}=`", operator.name());
            self.require_class(
                variable.ty,
                operator.class(),
                &subject,
                &target.to_string(),
                target.tensor.span,
            )?;
        }
        let settle = if operator.is_some_and(Function::mixes) {
            Self::settle_within
        } else {
            Self::settle_as
        };
        let value = settle(self, lowered, variable.ty, &target.to_string(), value.span)?;
        let value = if operator == Some(Function::Div) {
            self.where_called(value, 1)
        } else {
            self.safe_value(value)
        };
        self.close_statement()?;

        let update =
            Update { base: variable.tensor, indices, positions, operator, value, derived: false };
        self.written_variable(&target.tensor).tensor = self.ir.tensor(Tensor::Update(update));
        Ok(())
    }
}
