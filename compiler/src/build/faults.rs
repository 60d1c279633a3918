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
    Action, Affine, Cause, ComputeType, Coordinate, ExprId, Fault, Home, Kind, Positions,
    Primitive, Range, Reduction, Sizes, Stage, Value, ValueId, Var, VarSet,
};

/// A fault that has been looked for wherever all the `tests` hold.
pub(super) struct Check {
    is_bad: ExprId,
    tests: Vec<ExprId>,
    ranges: Vec<(Var, Range)>,
}

impl Builder<'_> {
    fn may_fault(&self, node: NodeId) -> bool {
        if self.is_under_data() {
            true
        } else if self.divides_integers {
            self.source.has_gather_or_division[node.get()]
        } else {
            self.source.has_gather[node.get()]
        }
    }

    /// Whether data bounds an index in scope, so that affine positions must be checked here too.
    fn is_under_data(&self) -> bool {
        let steps = self.surroundings.iter().flat_map(|own| &own.steps).map(|step| step.0);
        let mut indices = steps.chain(self.scope.iter().map(|own| own.index));
        self.source.has_control_flow
            && indices.any(|index| self.source.block.bounds(index).gathered().next().is_some())
    }

    /// Checks the bounds of indices that have just entered. Gives `guard`, and that they are visited.
    fn check_bounds(&mut self, indices: &[IndexId], mut guard: ExprId) -> Result<ExprId> {
        let (block, mut ranged) = (&self.source.block, indices.to_vec());
        ranged.retain(|&index| !block.bounds(index).is_whole());
        ranged.sort_unstable();
        for index in ranged {
            let (bounds, size) = (block.bounds(index), self.bound.size(index));
            let mut outer =
                self.scope.iter().filter(|own| own.index < index || !indices.contains(&own.index));
            if outer.any(|own| own.var.is_some_and(|var| self.ranges[var].is_empty())) {
                break;
            }
            for (node, is_end) in [(bounds.start, false), (bounds.end, true)] {
                let Some(node) = node.and_then(|own| own.gathered()) else { continue };
                // Its own range, and any further in, do not bear on a bound.
                let at =
                    self.scope.iter().rposition(|own| own.index == index).expect("it has entered");
                let own = self.scope.remove(at);
                self.check_faults(node, guard)?;
                self.scope.insert(at, own);
                let outer = self.taken;
                self.take_only(guard);
                let (written, value) = (self.lower(node)?, self.bound_of(index, is_end)?);
                self.taken = outer;
                let inside = self.is_inside(value.as_slice(), &[size + 1]);
                let is_bad = self.apply(Function::Not, &[inside]);
                let index = block.indices[index.get()].name.clone();
                self.add_check(guard, is_bad, written, Cause::Bound { index, size })?;
            }
            let visits = self.visits(&[index])?;
            guard = self.guarded(guard, visits, true);
        }
        Ok(guard)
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
            Op::Reduce { over, body, .. } => {
                self.check_along(over, *body, guard)?;
                self.check_terms(over, guard)
            }
            Op::Scan { along: over, body, .. } | Op::Argtop { over, body, .. } => {
                self.check_along(&[*over], *body, guard)
            }
            Op::At { index, body, .. } => self.check_along(&[*index], *body, guard),
            Op::Cat { along, parts } => self.check_parts(*along, parts, guard),
            Op::Read { tensor, positions, fill } => match block.tensor(*tensor) {
                Tensor::Local { body, step: true, .. } => {
                    // The positions of a `sort` or a `top` are in range, and depend on all its input.
                    if let Some(order) = positions.iter().find_map(Position::gathered) {
                        return self.check_faults(order, guard);
                    }
                    let mut at = self.coordinates(*tensor, positions)?;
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

    pub(super) fn check_update(&mut self, update: &Update, guard: ExprId) -> Result<()> {
        self.check_faults(update.value, guard)?;
        if let Some(operator) = update.operator {
            self.check_operator(operator, update.value, guard)?;
        }
        self.check_access(update.base, &update.positions, None, guard)
    }

    /// For a reducer that has no value over nothing.
    fn check_terms(&mut self, over: &[IndexId], guard: ExprId) -> Result<()> {
        let mut indices = over.iter().map(|index| &self.source.block.indices[index.get()]);
        let Some((reducer, index)) = indices.find_map(|own| Some((own.needs_a_term?, own))) else {
            return Ok(());
        };
        let (depth, vars) = (self.scope.len(), self.enter(over.iter().copied())?);
        let mut count = self.graph.exprs.integer(0);
        if !self.is_empty() {
            let visits = self.visits(over)?;
            count = self.visit_count(over, vars, visits)?;
        }
        self.leave(depth);
        let is_bad = self.apply_to(Function::Lt, count, 1);
        let cause = Cause::NoTerm { reducer: reducer.name(), index: index.name.clone() };
        self.add_check(guard, is_bad, count, cause)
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
        self.check_visited(indices, guard, |this, guard| this.check_faults(body, guard))?;
        self.leave(depth);
        Ok(())
    }

    /// Checks the bounds of indices that have just entered, and has `check` do the rest where they
    /// are visited.
    pub(super) fn check_visited(
        &mut self,
        indices: &[IndexId],
        guard: ExprId,
        check: impl FnOnce(&mut Self, ExprId) -> Result<()>,
    ) -> Result<()> {
        let guard = self.check_bounds(indices, guard)?;
        if self.is_empty() { Ok(()) } else { check(self, guard) }
    }

    /// Each part is evaluated only where the guard holds on its own stretch of `along`.
    fn check_parts(&mut self, along: IndexId, parts: &[Part], guard: ExprId) -> Result<()> {
        let (depth, outer) = (self.scope.len(), self.var_of(along));
        let (mut start, visited) =
            (-self.binding(along).start.offset, self.bound.visited(along).len());
        for part in parts {
            self.enter([part.index])?;
            if !self.is_empty() {
                let within = self.index(part.index);
                let position = self.apply_to(Function::Add, within, start);
                let guard = outer.map_or(guard, |var| self.replace(guard, var, position));
                let inside = self.is_inside(&[position], &[visited]);
                let guard = self.guarded(guard, inside, true);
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
            match position.gathered() {
                Some(node) => self.check_faults(node, guard)?,
                None if self.is_under_data() => {}
                None => continue,
            }
            if fill.is_none() && (position.edge.is_none() || size == 0) {
                let value = match position.gathered() {
                    Some(node) => self.lower_under(node, guard)?,
                    None => self.coordinates(tensor, positions)?[axis],
                };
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
            let coordinates = self.coordinates(tensor, positions)?;
            let at = self.over_edges(&coordinates, positions, &shape);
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
        let mut guard = guard;
        if self.source.has_control_flow {
            guard = self.without_repeated_ranges(
                guard,
                self.graph.exprs[is_bad].vars | self.graph.exprs[culprit].vars,
            );
            if !self.is_new_check(guard, is_bad) {
                return Ok(());
            }
        }
        let (anywhere, is_bad) = (is_bad, self.apply(Function::And, &[guard, is_bad]));
        let vars = self.graph.exprs[is_bad].vars | self.graph.exprs[culprit].vars;
        if self.graph.exprs.as_number(is_bad) == Some(0.0) || self.volume(vars) == 0 {
            return Ok(());
        }
        self.require_countable(vars)?;
        let number = Affine::row_major(vars, &self.ranges);
        let choices = [
            is_bad,
            self.graph.exprs.affine(number.clone(), &self.ranges),
            self.graph.exprs.integer(i64::MAX),
        ];
        let mut candidate = self.apply(Primitive::Select, &choices);
        let keys = self.graph.exprs.sparse_keys(guard);
        if keys.is_some_and(|keys| (keys & self.graph.exprs[anywhere].vars).is_empty()) {
            // One plain pass over a sparse matrix's entries usually shows that no row is at fault.
            let one = self.graph.exprs.number(ComputeType::I32, 1.0);
            let mark = self.or_zero(anywhere, one);
            let most = self.reduce(Reduction::Max, self.graph.exprs[mark].vars, mark)?;
            let flag = self.apply(Function::Eq, &[most, one]);
            let flag = self.graph.store(&self.ranges, flag, self.statement);
            candidate = self.apply(Primitive::Select, &[flag, candidate, choices[2]]);
        }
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
        let domain = self.domain(vars);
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

    /// Drops each variable but the `needed` whose tests all hold of another too, as when a reducer
    /// inside a range has that range. Some value of it then always passes.
    fn without_repeated_ranges(&mut self, mut guard: ExprId, needed: VarSet) -> ExprId {
        for var in self.graph.exprs[guard].vars.without(needed).iter() {
            let (all, vars) = (self.graph.exprs.conjuncts(guard), self.graph.exprs[guard].vars);
            let (own, rest): (Vec<_>, Vec<_>) =
                all.into_iter().partition(|&test| self.graph.exprs[test].vars.contains(var));
            let has_witness = vars.iter().any(|other| {
                let value = self.graph.exprs.var(other, &self.ranges);
                other != var
                    && self.ranges[other] == self.ranges[var]
                    && own.iter().all(|&test| rest.contains(&self.replace(test, var, value)))
            });
            if has_witness {
                let always = self.graph.exprs.truth(true);
                guard = rest.into_iter().fold(always, |all, test| self.guarded(all, test, true));
            }
        }
        guard
    }

    /// Records a check, unless an earlier one looks for the same fault at all its points.
    fn is_new_check(&mut self, guard: ExprId, is_bad: ExprId) -> bool {
        let exprs = &self.graph.exprs;
        let mut tests = exprs.conjuncts(guard);
        tests.retain(|test| exprs.as_number(*test) != Some(1.0));
        let covers = |earlier: &Check| {
            earlier.is_bad == is_bad
                && earlier.tests.iter().all(|test| tests.contains(test))
                && earlier.ranges.iter().all(|&(var, range)| self.ranges[var] == range)
        };
        if self.checks.iter().any(covers) {
            return false;
        }
        let ranges = (exprs[guard].vars | exprs[is_bad].vars)
            .iter()
            .map(|var| (var, self.ranges[var]))
            .collect();
        self.checks.push(Check { is_bad, tests: tests.into_vec(), ranges });
        true
    }

    /// The open loops, and the indices of some variables.
    fn domain(&mut self, vars: VarSet) -> Vec<Coordinate> {
        let steps = self.surroundings.iter().flat_map(|own| &own.steps).map(|step| (step.0, 1, 0));
        let indices = &self.source.block.indices;
        let named = self.scope.iter().enumerate().filter_map(|(depth, own)| {
            let index = &indices[own.index.get()];
            let count = match own.var {
                Some(var) => vars.contains(var).then(|| self.ranges[var].len())?,
                // A part may have one value where the whole has many. It may also be cut again.
                None => {
                    let mut inner =
                        self.scope[depth + 1..].iter().map(|own| &indices[own.index.get()]);
                    let is_cut = inner.any(|own| own.first.is_some());
                    index.first.filter(|_| !is_cut).map(|_| 1)?
                }
            };
            Some((own.index, count, own.start.offset + index.first.unwrap_or(0) as i64))
        });
        let each =
            steps.chain(named).collect::<Vec<_>>().into_iter().map(|(index, count, offset)| {
                let moved =
                    self.combination([(index, 1)].into_iter(), 0, false).unwrap_or_default();
                let index = &self.source.block.indices[index.get()];
                let offset =
                    if index.is_step || moved.shift.is_some() { moved.offset } else { offset };
                let start = Affine { offset, shift: moved.shift, ..Affine::default() };
                Coordinate { name: index.name.clone(), start, count }
            });
        each.collect()
    }

    fn loaded(&self, load: ExprId) -> Option<ValueId> {
        match self.graph.exprs[load].kind {
            Kind::Load(value, _) => Some(value),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn a_softmax_over_sparse_rows_checks_each_bound_and_column_once() {
        let source = "let a[i, p] = softmax[p in start[i]..start[i + 1]](x[column[p]] + x[i + 0]);
            [i] = sum[p in start[i]..start[i + 1]](a[i, p])";
        let graph = Case::new(source, "start: i32 201, column: i32 3000, x: f32 200").graph();
        assert_eq!(graph.faults.len(), 3, "{graph}");
    }
}
