//! Reducers.

use indicial_ir::{Function, IndexId, NodeId, Reducer};

use super::{Builder, REPEATED_COST};
use crate::error::Result;
use crate::graph::{ComputeType, ExprId, Primitive, Reduction, VarSet};

/// A reduction of up to this many points, of at most this cost in all, is written out.
pub const UNROLLED_POINTS: usize = 4;
const UNROLLED_COST: u32 = 64;

impl Builder<'_> {
    pub(super) fn reducer(
        &mut self,
        reducer: Reducer,
        over: &[IndexId],
        node: NodeId,
    ) -> Result<ExprId> {
        self.require_class(node, reducer.class(), reducer.name())?;
        let (depth, element) = (self.scope.len(), self.bound.element(node));
        let ((vars, visits), ty) = (self.enter_reduced(over, node)?, ComputeType::of(element));
        let (reduction, outer) = (Reduction::of(reducer), self.taken);
        self.take_only(visits);
        let mut value = if self.is_empty() {
            self.graph.exprs.number(
                if reducer.is_search() { ComputeType::I64 } else { ty },
                reduction.identity(ty),
            )
        } else if reduction == Reduction::Sum {
            self.sum_of_visits(vars, visits, node)?
        } else {
            let body = self.lower(node)?;
            let body = self.or_else(visits, body, reduction.identity(ty));
            match reducer.is_search() {
                true => self.search_in_range(reduction, over[0], vars, body)?,
                false => self.reduce(reduction, vars, body)?,
            }
        };
        self.taken = outer;
        if reducer == Reducer::Mean {
            let count = if self.is_empty() || self.graph.exprs.as_number(visits) == Some(1.0) {
                self.points(vars, ty)
            } else {
                let count = self.visit_count(over, vars, visits)?;
                self.apply(Primitive::Convert(ty), &[count])
            };
            value = self.apply(Function::Div, &[value, count]);
        }
        self.leave(depth);
        Ok(if matches!(reduction, Reduction::Sum | Reduction::Prod) {
            self.narrow(value, element)
        } else {
            value
        })
    }

    /// The number of points in a loop nest over `vars`, as a `ty`.
    fn points(&mut self, vars: VarSet, ty: ComputeType) -> ExprId {
        if vars.iter().all(|var| !self.ranges[var].is_counted) {
            let points = vars.iter().map(|var| self.ranges[var].len() as f64).product();
            return self.graph.exprs.number(ty, points);
        }
        let one = self.graph.exprs.integer(1);
        let points = vars.iter().fold(one, |outer, var| {
            let length = self.graph.length(self.ranges[var]);
            self.apply(Function::Mul, &[outer, length])
        });
        self.apply(Primitive::Convert(ty), &[points])
    }

    pub(super) fn reduce(
        &mut self,
        reduction: Reduction,
        vars: VarSet,
        body: ExprId,
    ) -> Result<ExprId> {
        let (points, cost) = (self.volume(vars), self.graph.exprs[body].cost);
        if points > 1
            && (points > UNROLLED_POINTS || cost.saturating_mul(points as u32) > UNROLLED_COST)
        {
            self.require_countable(vars | self.graph.exprs[body].vars)?;
            return Ok(self.graph.reduce(&self.ranges, reduction, vars, body, self.statement));
        }
        Ok(self.graph.exprs.unrolled(reduction, vars, body, &self.ranges))
    }

    /// The first value of `index` that has the `extreme`.
    fn search_in_range(
        &mut self,
        extreme: Reduction,
        index: IndexId,
        vars: VarSet,
        body: ExprId,
    ) -> Result<ExprId> {
        let found = self.search(extreme, vars, body)?;
        if self.source.block.bounds(index).start.is_none() {
            return Ok(found);
        }
        let offset = self.graph.exprs.affine(self.binding(index).start.clone(), &self.ranges);
        let found = self.apply(Function::Add, &[found, offset]);
        // If no term is better than the identity, one from before the range has been found.
        let [first, _] = self.ends_of(index)?;
        Ok(self.apply(Function::Max, &[found, first]))
    }

    /// The first position of the `extreme`, which is `Max` or `Min`.
    pub(super) fn search(
        &mut self,
        extreme: Reduction,
        vars: VarSet,
        body: ExprId,
    ) -> Result<ExprId> {
        let Some(var) = vars.iter().next() else { return Ok(self.graph.exprs.integer(0)) };
        let (ty, size) = (self.graph.exprs[body].ty, self.ranges[var].end);
        // A count that is no wider than the data keeps the vectors full.
        let counter = match ty {
            _ if ty.counts((0, size as i128)) => ty,
            _ if ty.bytes() == 4 && i32::try_from(size).is_ok() => ComputeType::I32,
            _ => ComputeType::I64,
        };
        let position = self.graph.exprs.var(var, &self.ranges);
        let position = self.apply(Primitive::Convert(counter), &[position]);
        let first = if ty.is_float() && counter == ty && size > UNROLLED_POINTS {
            let search =
                if extreme == Reduction::Max { Reduction::ArgMax } else { Reduction::ArgMin };
            let pair = self.apply(Function::Complex, &[body, position]);
            let best = self.reduce(search, vars, pair)?;
            self.apply(Function::Im, &[best])
        } else {
            self.search_in_two_passes(extreme, vars, body, position)?
        };
        Ok(self.apply(Primitive::Convert(ComputeType::I64), &[first]))
    }

    /// Finds the extreme and then its position, where the two cannot be one pair of floats.
    fn search_in_two_passes(
        &mut self,
        extreme: Reduction,
        vars: VarSet,
        mut body: ExprId,
        position: ExprId,
    ) -> Result<ExprId> {
        if self.cost_per_point(body) > REPEATED_COST || self.calls_rust() {
            self.require_countable(self.graph.exprs[body].vars)?;
            body = self.graph.store(&self.ranges, body, self.statement);
        }
        let best = self.reduce(extreme, vars, body)?;
        let found = self.graph.exprs.position_if_best(body, best, position, &self.ranges);
        self.reduce(Reduction::Min, vars, found)
    }
}
