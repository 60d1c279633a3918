//! Ranges. A constant bound shortens a variable's loop. Any other becomes a test at each point,
//! which the back ends turn into shorter loops where they can.

use indicial_ir::{Coordinate, Function, IndexId, NodeId, Op, Tensor, TensorId};

use super::{Binding, Builder};
use crate::error::Result;
use crate::graph::{
    AFFINE_LIMIT, Affine, ComputeType, ExprId, Kind, Positions, Primitive, Range, Reduction, VarSet,
};

/// A window of up to this width is too narrow for the tiles of a GEMM.
const NARROW_WINDOW: i128 = 16;

impl Builder<'_> {
    /// A bound as an `I64`, which for an `end` is past the last value.
    pub(super) fn bound_of(&mut self, index: IndexId, is_end: bool) -> Result<Option<ExprId>> {
        let bounds = self.source.block.bounds(index);
        Ok(Some(match if is_end { bounds.end } else { bounds.start } {
            None => return Ok(None),
            Some(Coordinate::Affine(id)) => {
                // It is cut to the index's size, so a vast offset is as good as a large one.
                let offset = self.bound.value(self.source.block.affines[id.get()].offset);
                let offset = offset.clamp(-AFFINE_LIMIT / 2, AFFINE_LIMIT / 2);
                let affine = self.written_affine(id, offset, false)?;
                self.graph.exprs.affine(affine, &self.ranges)
            }
            Some(Coordinate::Gathered(node)) => {
                let written = self.lower(node)?;
                let signed = self.signed(written);
                self.apply_to(Function::Add, signed, (is_end && bounds.is_inclusive).into())
            }
        }))
    }

    /// Whether a point is in the ranges of these indices.
    pub(super) fn visits(&mut self, indices: &[IndexId]) -> Result<ExprId> {
        let (mut all, outer) = (self.graph.exprs.truth(true), self.taken);
        let mut ranged: Vec<_> =
            indices.iter().filter(|&&index| !self.source.block.bounds(index).is_whole()).collect();
        ranged.sort_unstable();
        for (&index, is_end) in ranged.into_iter().flat_map(|own| [(own, false), (own, true)]) {
            self.take_only(all);
            let Some(bound) = self.bound_of(index, is_end)? else { continue };
            let (value, size) = (self.index(index), self.bound.size(index) as i64);
            let reaches = self.reaches(value, bound, [0, size]);
            all = self.guarded(all, reaches, !is_end);
        }
        self.taken = outer;
        Ok(all)
    }

    /// From here on, Rust is called only where `test` holds too.
    pub(super) fn take_only(&mut self, test: ExprId) {
        if self.calls_rust() {
            self.taken = self.guarded(self.taken, test, true);
        }
    }

    /// `value >= bound`, for an affine `value` that is at least `least` and below `end`.
    pub(super) fn reaches(
        &mut self,
        value: ExprId,
        bound: ExprId,
        [least, end]: [i64; 2],
    ) -> ExprId {
        if self.graph.exprs.as_affine(bound).is_some() {
            return self.apply(Function::Ge, &[value, bound]);
        }
        let is_short = [least, end].into_iter().all(|own| i32::try_from(own).is_ok());
        let convert =
            Primitive::Convert(if is_short { ComputeType::I32 } else { ComputeType::I64 });
        let raised = self.apply_to(Function::Max, bound, least);
        let nearest = self.apply_to(Function::Min, raised, end);
        let [value, nearest] = [value, nearest].map(|own| self.apply(convert, &[own]));
        let table = self.graph.store(&self.ranges, nearest, self.statement);
        if let Kind::Load(id, _) = self.graph.exprs[table].kind {
            self.graph.tables.insert(id);
        }
        self.apply(Primitive::Reaches, &[value, table])
    }

    /// Brings the indices of a reducer into scope. Gives their variables, and the test of `visits`.
    pub(super) fn enter_reduced(
        &mut self,
        over: &[IndexId],
        body: NodeId,
    ) -> Result<(VarSet, ExprId)> {
        let window = match *over {
            [index] => self.window_of(index, body)?.map(|window| (index, window)),
            _ => None,
        };
        let Some((index, (start, width))) = window else {
            let vars = self.enter(over.iter().copied())?;
            let visits =
                if self.is_empty() { self.graph.exprs.truth(false) } else { self.visits(over)? };
            return Ok((vars, visits));
        };
        let vars = self.bind(index, Range::new(0, width), start)?;
        let (value, size) = (self.index(index), self.bound.size(index));
        Ok((vars, self.is_inside(&[value], &[size])))
    }

    /// The start and the width of a range that slides, if it is best counted from its start.
    fn window_of(&mut self, index: IndexId, body: NodeId) -> Result<Option<(Affine, usize)>> {
        let bounds = self.source.block.bounds(index);
        if bounds.iter().filter(|own| own.gathered().is_none()).count() < 2 {
            return Ok(None);
        }
        let ends = [self.bound_of(index, false)?, self.bound_of(index, true)?];
        let [Some(start), Some(end)] = ends.map(|own| self.graph.exprs.as_affine(own?).cloned())
        else {
            return Ok(None);
        };
        let width = end.plus(-1, &start).and_then(|own| own.as_constant()).map_or(0, i128::from);
        let slides = !start.terms.is_empty() && start.shift.is_none();
        let is_narrow = slides
            && (1..=self.bound.size(index) as i128 / 4).contains(&width)
            && self.suits_a_skew(index, body, width <= NARROW_WINDOW);
        Ok(is_narrow.then_some((start, width as usize)))
    }

    /// Not if it reads a local that has the window's own index too, whose maker could then skip
    /// nothing. Nor if it is wide, and has two matrices that a GEMM would take.
    fn suits_a_skew(&self, index: IndexId, body: NodeId, is_narrow: bool) -> bool {
        let (block, free) = (&self.source.block, self.source.block.free_indices());
        let keys: Vec<_> =
            block.bounds(index).iter().flat_map(|own| block.free_in(own, &free)).collect();
        let reads = block.reads(vec![body]).map(|(read, tensor)| (&free[read.get()], tensor));
        let reads: Vec<_> = reads.filter(|own| own.0.contains(&index)).collect();
        let is_banded = |&(own, tensor): &(&Vec<IndexId>, TensorId)| {
            matches!(block.tensor(tensor), Tensor::Local { .. })
                && keys.iter().any(|key| own.contains(key))
        };
        let exceeds = |a: &[IndexId], b: &[IndexId]| a.iter().any(|own| !b.contains(own));
        let has_matrices =
            reads.iter().any(|a| reads.iter().any(|b| exceeds(a.0, b.0) && exceeds(b.0, a.0)));
        !reads.iter().any(is_banded) && (is_narrow || !has_matrices)
    }

    /// `value` where `test` holds, and else a number.
    pub(super) fn or_else(&mut self, test: ExprId, value: ExprId, number: f64) -> ExprId {
        let other = self.graph.exprs.number(self.graph.exprs[value].ty, number);
        self.apply(Primitive::Select, &[test, value, other])
    }

    /// The variable of a `binding` that has this many values, given the value of its index.
    /// With it, whether the index has that value.
    fn place_in(&mut self, binding: &Binding, count: usize, value: ExprId) -> [ExprId; 2] {
        let within = self.apply_to(Function::Sub, value, binding.start.offset);
        [self.graph.exprs.clamped(within, count, &self.ranges), self.is_inside(&[within], &[count])]
    }

    /// Takes the `body` of a local, whose indices are in scope, to the whole of each axis.
    pub(super) fn over_whole_axes(&mut self, body: ExprId) -> Result<ExprId> {
        let (inner, counts) = (self.scope.clone(), self.ranges.clone());
        if inner.iter().all(|own| self.bound.visited(own.index) == self.bound.range(own.index)) {
            return Ok(body);
        }
        self.leave(0);
        for own in &inner {
            self.bind(own.index, self.bound.range(own.index), Affine::default())?;
        }
        let (mut values, mut inside) = (Positions::new(), self.graph.exprs.truth(true));
        for own in &inner {
            let (value, count) = (self.index(own.index), own.var.map_or(1, |var| counts[var].end));
            let [place, is_inside] = self.place_in(own, count, value);
            values.extend(own.var.map(|_| place));
            inside = self.guarded(inside, is_inside, true);
        }
        let body = self.graph.exprs.substitute(body, &values, &self.ranges);
        Ok(self.or_zero(inside, body))
    }

    pub(super) fn at(&mut self, node: NodeId) -> Result<ExprId> {
        let Op::At { index, at, body, fill } = self.source.block.node(node).op else {
            unreachable!("it changes an index")
        };
        let (depth, outer, fill, value) =
            (self.scope.len(), self.taken, self.lower(fill)?, self.index(at));
        let count = self.bound.visited(index).len();
        if count == 0 {
            return Ok(fill);
        }
        self.enter([index])?;
        let (binding, visits) = (self.binding(index).clone(), self.visits(&[index])?);
        self.take_only(visits);
        let mut parts = [visits, self.lower(body)?];
        let [place, inside] = self.place_in(&binding, count, value);
        if let Some(var) = binding.var {
            parts = parts.map(|part| self.replace(part, var, place));
        }
        self.leave(depth);
        self.taken = outer;
        let test = self.guarded(inside, parts[0], true);
        Ok(self.apply(Primitive::Select, &[test, parts[1], fill]))
    }

    /// The first value of an index that is in its range, if any is, and the one after its last.
    pub(super) fn ends_of(&mut self, index: IndexId) -> Result<[ExprId; 2]> {
        let size = self.bound.size(index) as i64;
        let start = self.bound_of(index, false)?.unwrap_or(self.graph.exprs.integer(0));
        let end = self.bound_of(index, true)?.unwrap_or(self.graph.exprs.integer(size));
        Ok([self.apply_to(Function::Max, start, 0), self.apply_to(Function::Min, end, size)])
    }

    /// How many tuples of some indices are visited, as an `I64`. They are in scope, as `vars`.
    pub(super) fn visit_count(
        &mut self,
        over: &[IndexId],
        vars: VarSet,
        visits: ExprId,
    ) -> Result<ExprId> {
        let mut product = self.graph.exprs.integer(1);
        for &index in over {
            let [start, end] = self.ends_of(index)?;
            let count = self.apply(Function::Sub, &[end, start]);
            let count = self.apply_to(Function::Max, count, 0);
            product = self.apply(Function::Mul, &[product, count]);
        }
        if (self.graph.exprs[product].vars & vars).is_empty() {
            return Ok(product);
        }
        let one = self.graph.exprs.integer(1);
        let term = self.or_zero(visits, one);
        self.reduce(Reduction::Sum, vars, term)
    }
}
