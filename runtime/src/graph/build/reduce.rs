//! Reducers and scans to folds.

use indicial_ir::{ElementType, Function, IndexId, NodeId, Reducer, Scan};

use super::{Builder, REPEATED_COST};
use crate::error::Result;
use crate::graph::{Action, ExprId, Fold, Kind, Lane, Primitive, VarSet};

/// A fold of up to this many points, of at most this cost in all, is written out.
pub const UNROLLED_POINTS: usize = 4;
const UNROLLED_COST: u32 = 64;

impl Builder<'_> {
    pub(super) fn reduce(
        &mut self,
        reducer: Reducer,
        over: &[IndexId],
        node: NodeId,
    ) -> Result<ExprId> {
        self.require_class(node, reducer.class(), reducer.name())?;
        let (depth, element) = (self.scope.len(), self.bound.element(node));
        let (vars, lane) = (self.enter(over.iter().copied())?, Lane::of(element));
        let fold = match reducer {
            Reducer::Sum | Reducer::Mean => Fold::Sum,
            Reducer::Prod => Fold::Prod,
            Reducer::Max | Reducer::Any | Reducer::Argmax => Fold::Max,
            Reducer::Min | Reducer::All | Reducer::Argmin => Fold::Min,
        };
        let mut value = if self.is_empty() {
            self.graph
                .exprs
                .number(if reducer.is_search() { Lane::I64 } else { lane }, fold.identity(lane))
        } else if fold == Fold::Sum {
            self.contract(vars, node)?
        } else {
            let body = self.lower(node)?;
            if reducer.is_search() {
                self.search(fold, vars, body)?
            } else {
                self.fold(fold, vars, body)?
            }
        };
        if reducer == Reducer::Mean {
            let count = vars.iter().map(|var| self.ranges[var].len() as f64).product();
            let count = self.graph.exprs.number(lane, count);
            value = self.apply(Function::Div, &[value, count]);
        }
        self.leave(depth);
        Ok(if matches!(fold, Fold::Sum | Fold::Prod) { self.narrow(value, element) } else { value })
    }

    pub(super) fn fold(&mut self, fold: Fold, vars: VarSet, body: ExprId) -> Result<ExprId> {
        let (points, cost) = (self.volume(vars), self.graph.exprs[body].cost);
        if points > 1
            && (points > UNROLLED_POINTS || cost.saturating_mul(points as u32) > UNROLLED_COST)
        {
            self.require_countable(vars | self.graph.exprs[body].vars)?;
            return Ok(self.graph.fold(&self.ranges, fold, vars, body, self.statement));
        }
        let lane = self.graph.exprs[body].lane;
        let mut terms = vec![body];
        for var in vars.iter() {
            let values: Vec<_> = (0..self.ranges[var].end)
                .map(|value| self.graph.exprs.integer(value as i64))
                .collect();
            terms = terms
                .iter()
                .flat_map(|&term| values.iter().map(move |&value| (term, value)))
                .map(|(term, value)| self.replace(term, var, value))
                .collect();
        }
        let total = terms.into_iter().reduce(|total, term| match &self.graph.exprs[term].kind {
            Kind::Apply(Primitive::Function(Function::Mul), factors)
                if fold == Fold::Sum && lane.is_float() =>
            {
                self.apply(Primitive::MulAdd, &[factors[0], factors[1], total])
            }
            _ => self.apply(fold.primitive(lane), &[total, term]),
        });
        Ok(total.expect("the fold is not empty"))
    }

    /// Finds the extreme, then the first position that has it. Both are plain folds.
    fn search(&mut self, fold: Fold, vars: VarSet, mut body: ExprId) -> Result<ExprId> {
        let Some(var) = vars.iter().next() else { return Ok(self.graph.exprs.integer(0)) };
        if self.cost_per_point(body) > REPEATED_COST || !self.arguments.callees.is_empty() {
            self.require_countable(self.graph.exprs[body].vars)?;
            body = self.graph.store(&self.ranges, body, self.statement);
        }
        let (extreme, lane) = (self.fold(fold, vars, body)?, self.graph.exprs[body].lane);
        let mut found = self.apply(Function::Eq, &[body, extreme]);
        if lane.is_float() {
            let is_nan = self.apply(Function::IsNan, &[body]);
            found = self.apply(Function::Or, &[found, is_nan]);
        }
        // Counting in the data's own float type keeps the loop to one vector width.
        let size = self.ranges[var].end;
        let counter = if lane.counts((0, size as i128)) { lane } else { Lane::I64 };
        let position = self.graph.exprs.var(var, &self.ranges);
        let position = self.apply(Primitive::Convert(counter), &[position]);
        let nowhere = self.graph.exprs.number(counter, f64::INFINITY);
        let candidate = self.apply(Primitive::Select, &[found, position, nowhere]);
        let first = self.fold(Fold::Min, vars, candidate)?;
        Ok(self.apply(Primitive::Convert(Lane::I64), &[first]))
    }

    pub(super) fn scan(&mut self, scan: Scan, along: IndexId, node: NodeId) -> Result<ExprId> {
        self.require_class(
            node,
            scan.class(),
            if scan == Scan::Cumsum { "cumsum" } else { "argsort" },
        )?;
        // The whole line is needed wherever any of it is, whatever branch this is in.
        let always = self.graph.exprs.truth(true);
        let outer = std::mem::replace(&mut self.taken, always);
        let body = self.lower(node)?;
        self.taken = outer;
        let Some(var) = self.var_of(along) else {
            return Ok(if scan == Scan::Cumsum { body } else { self.graph.exprs.integer(0) });
        };
        let lane = self.graph.exprs[body].lane;
        self.require_countable(self.graph.exprs[body].vars | VarSet::from_iter([var]))?;
        let input = self.graph.store(&self.ranges, body, self.statement);
        let element = if scan == Scan::Cumsum { lane.element() } else { ElementType::I64 };
        let scanned = self.graph.define(
            &self.ranges,
            Action::Scan(scan, var),
            VarSet::EMPTY,
            input,
            element,
            self.statement,
        );
        Ok(if scan == Scan::Cumsum {
            self.narrow(scanned, self.bound.element(node))
        } else {
            scanned
        })
    }
}
