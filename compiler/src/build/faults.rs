//! Data errors, as checks that run before their statement.
//!
//! A check is an ordinary reduction that finds the first point at fault, so it is vectorised and
//! threaded like the rest, and the statement's own kernels need no error paths.

use indicial_ir::{
    ElementType, Function, IndexId, NodeId, Op, Part, Position, Tensor, TensorId, Update,
};

use super::Builder;
use crate::error::Result;
use crate::graph::{
    Action, Affine, Cause, ComputeType, ExprId, Fault, Home, Kind, Positions, Primitive, Reduction,
    Sizes, Stage, Value, ValueId,
};

impl Builder<'_> {
    fn may_fault(&self, node: NodeId) -> bool {
        if self.divides_integers {
            self.source.has_gather_or_division[node.get()]
        } else {
            self.source.has_gather[node.get()]
        }
    }

    fn is_integer(&self, node: NodeId) -> bool {
        ComputeType::of(self.bound.element(node)).is_integer()
    }

    /// Adds the checks of `node`, which is evaluated where `guard` holds.
    pub(super) fn check_faults(&mut self, node: NodeId, guard: ExprId) -> Result<()> {
        if !self.may_fault(node) {
            return Ok(());
        }
        let block = &self.source.block;
        match &block.node(node).op {
            Op::Select { test, yes, no } => {
                self.check_branches(*test, &[(*yes, true), (*no, false)], guard)
            }
            Op::Map(function @ (Function::And | Function::Or), sides) => {
                self.check_branches(sides[0], &[(sides[1], *function == Function::And)], guard)
            }
            Op::Map(function, arguments) => {
                arguments.iter().try_for_each(|&argument| self.check_faults(argument, guard))?;
                self.check_operator(*function, arguments[arguments.len() - 1], guard)
            }
            Op::Reduce { over, body, .. } => self.check_along(over, *body, guard),
            Op::Scan { along: over, body, .. } | Op::Argtop { over, body, .. } => {
                self.check_along(&[*over], *body, guard)
            }
            Op::Cat { along, parts } => self.check_parts(*along, parts, guard),
            Op::Read { tensor, positions, fill } => match block.tensor(*tensor) {
                Tensor::Local { body, step: true, .. } => {
                    // The positions of a `sort` or a `top` are in range, and depend on all its input.
                    if let Some(order) = positions.iter().find_map(Position::gathered) {
                        return self.check_faults(order, guard);
                    }
                    let mut at = positions
                        .iter()
                        .map(|position| self.coordinate(position))
                        .collect::<Result<Positions>>()?;
                    at.push(guard);
                    if self.checked.insert((*tensor, at)) {
                        self.check_faults(*body, guard)
                    } else {
                        Ok(())
                    }
                }
                _ => self.check_access(*tensor, positions, *fill, guard),
            },
            op => op.children().into_iter().try_for_each(|child| self.check_faults(child, guard)),
        }
    }

    pub(super) fn check_update(&mut self, update: &Update) -> Result<()> {
        self.check_faults(update.value, self.taken)?;
        if let Some(operator) = update.operator {
            self.check_operator(operator, update.value, self.taken)?;
        }
        self.check_access(update.base, &update.positions, None, self.taken)
    }

    fn check_branches(
        &mut self,
        test: NodeId,
        branches: &[(NodeId, bool)],
        guard: ExprId,
    ) -> Result<()> {
        self.check_faults(test, guard)?;
        for &(branch, wanted) in branches {
            if self.may_fault(branch) {
                let test = self.lower_under(test, guard)?;
                let guard = self.guarded(guard, test, wanted);
                self.check_faults(branch, guard)?;
            }
        }
        Ok(())
    }

    fn lower_under(&mut self, node: NodeId, guard: ExprId) -> Result<ExprId> {
        self.branch(node, guard, true)
    }

    fn check_along(&mut self, indices: &[IndexId], body: NodeId, guard: ExprId) -> Result<()> {
        let depth = self.scope.len();
        self.enter(indices.iter().copied())?;
        if !self.is_empty() {
            self.check_faults(body, guard)?;
        }
        self.leave(depth);
        Ok(())
    }

    /// Each part is evaluated only where the guard holds on its own stretch of `along`.
    fn check_parts(&mut self, along: IndexId, parts: &[Part], guard: ExprId) -> Result<()> {
        let (depth, outer, mut start) = (self.scope.len(), self.var_of(along), 0);
        for part in parts {
            self.enter([part.index])?;
            if !self.is_empty() {
                let within = self.index(part.index);
                let position = self.apply_to(Function::Add, within, start);
                let guard = outer.map_or(guard, |var| self.replace(guard, var, position));
                self.check_faults(part.body, guard)?;
            }
            self.leave(depth);
            start += self.bound.size(part.index) as i64;
        }
        Ok(())
    }

    fn check_operator(&mut self, function: Function, right: NodeId, guard: ExprId) -> Result<()> {
        let (test, cause) = match function {
            _ if !self.is_integer(right) => return Ok(()),
            Function::Div | Function::Rem => (
                Function::Eq,
                Cause::DivisionByZero { divisor: format!("`{}`", self.source.describe(right)) },
            ),
            Function::Pow => (Function::Lt, Cause::NegativePower),
            _ => return Ok(()),
        };
        let value = self.lower_under(right, guard)?;
        let zero = self.graph.exprs.number(self.graph.exprs[value].ty, 0.0);
        let is_bad = self.apply(test, &[value, zero]);
        self.add_check(guard, is_bad, value, cause)
    }

    fn check_access(
        &mut self,
        tensor: TensorId,
        positions: &[Position],
        fill: Option<NodeId>,
        guard: ExprId,
    ) -> Result<()> {
        let shape = self.shape_of(tensor)?;
        for (axis, (position, &size)) in positions.iter().zip(&shape).enumerate() {
            let Some(node) = position.gathered() else { continue };
            self.check_faults(node, guard)?;
            if fill.is_none() && (position.edge.is_none() || size == 0) {
                let value = self.lower_under(node, guard)?;
                let signed = self.signed(value);
                let inside = self.is_inside(&[signed], &[size]);
                let is_bad = self.apply(Function::Not, &[inside]);
                self.add_check(
                    guard,
                    is_bad,
                    value,
                    Cause::OutOfRange {
                        tensor: self.source.block.name(tensor).to_owned(),
                        axis,
                        size,
                    },
                )?;
            }
        }
        if let Some(fill) = fill.filter(|&fill| self.may_fault(fill)) {
            let at = self.positions(positions, &shape)?;
            let inside = self.is_inside(&at, &shape);
            let guard = self.guarded(guard, inside, false);
            self.check_faults(fill, guard)?;
        }
        Ok(())
    }

    fn add_check(
        &mut self,
        guard: ExprId,
        is_bad: ExprId,
        culprit: ExprId,
        cause: Cause,
    ) -> Result<()> {
        let is_bad = self.apply(Function::And, &[guard, is_bad]);
        if self.graph.exprs.as_number(is_bad) == Some(0.0) {
            return Ok(());
        }
        let vars = self.graph.exprs[is_bad].vars | self.graph.exprs[culprit].vars;
        self.require_countable(vars)?;
        let number = Affine::row_major(vars, &self.ranges);
        let choices = [
            is_bad,
            self.graph.exprs.affine(number.clone(), &self.ranges),
            self.graph.exprs.integer(i64::MAX),
        ];
        let candidate = self.apply(Primitive::Select, &choices);
        let first =
            self.graph.reduce(&self.ranges, Reduction::Min, vars, candidate, self.statement);
        let Some(first_value) = self
            .loaded(first)
            .filter(|&value| self.graph.faults.iter().all(|fault| fault.first != value))
        else {
            return Ok(());
        };

        let mut there: Positions = smallvec::smallvec![first; self.ranges.len()];
        for &(var, stride) in &number.terms {
            let quotient = self.apply_to(Function::Div, first, stride);
            there[var] = self.apply_to(Primitive::Modulo, quotient, self.ranges[var].len() as i64);
        }
        let is_long = self.graph.exprs[culprit].ty.bytes() == 8;
        let culprit = if is_long { culprit } else { self.signed(culprit) };
        let culprit = self.graph.exprs.substitute(culprit, &there, &self.ranges);
        let culprit = self.graph.store(&self.ranges, culprit, self.statement);
        let named = self.scope.iter().filter(|(_, var)| var.is_some_and(|var| vars.contains(var)));
        let domain = named
            .map(|&(index, _)| {
                (self.source.block.indices[index.get()].name.clone(), self.bound.size(index))
            })
            .collect();
        let fault = Fault {
            first: first_value,
            culprit: self.loaded(culprit).expect("a stored scalar is a load"),
            domain,
            cause,
        };

        // The body only makes the check a reader of both.
        let culprit = self.apply(Primitive::Convert(ComputeType::I64), &[culprit]);
        let body = self.apply(Function::Min, &[first, culprit]);
        let stage = Stage::new(&[], Action::Check(self.graph.faults.len()), body, Positions::new());
        self.graph.faults.push(fault);
        self.graph.push(Value {
            shape: Sizes::new(),
            element: ElementType::I64,
            home: Home::Temporary,
            stage: Some(stage),
            statement: self.statement,
        });
        Ok(())
    }

    fn loaded(&self, load: ExprId) -> Option<ValueId> {
        match self.graph.exprs[load].kind {
            Kind::Load(value, _) => Some(value),
            _ => None,
        }
    }
}
