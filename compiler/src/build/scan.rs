//! Running reductions, recurrences and sorts.

use indicial_ir::{Class, ElementType, Function, IndexId, NodeId};

use super::Builder;
use crate::error::Result;
use crate::graph::{Action, ExprId, Home, Kind, Reduction, Scan, Var, VarSet};

impl Builder<'_> {
    pub(super) fn scan(
        &mut self,
        written: indicial_ir::Scan,
        along: IndexId,
        node: NodeId,
    ) -> Result<ExprId> {
        self.require_class(node, written.class(), written.name())?;
        let (body, reduction) = (self.whole_line(node)?, written.reducer().map(Reduction::of));
        let Some(var) = self.var_of(along) else {
            return Ok(if reduction.is_some() { body } else { self.graph.exprs.integer(0) });
        };
        let scan = reduction.map_or(Scan::Argsort, Scan::Running);
        let scanned = self.scanned(scan, var, VarSet::EMPTY, body)?;
        Ok(match reduction {
            Some(Reduction::Sum | Reduction::Prod) => {
                self.narrow(scanned, self.bound.element(node))
            }
            _ => scanned,
        })
    }

    pub(super) fn recurrence(
        &mut self,
        along: IndexId,
        [factor, term]: [NodeId; 2],
    ) -> Result<ExprId> {
        let both = [self.whole_line(factor)?, self.whole_line(term)?];
        let Some(var) = self.var_of(along) else { return Ok(both[1]) };
        let pair = self.apply(Function::Complex, &both);
        let composed = self.scanned(Scan::Recurrence, var, VarSet::EMPTY, pair)?;
        Ok(self.apply(Function::Im, &[composed]))
    }

    pub(super) fn argtop(&mut self, over: IndexId, along: IndexId, node: NodeId) -> Result<ExprId> {
        self.require_class(node, Class::Ordered, "top")?;
        let (depth, rank) = (self.scope.len(), self.var_of(along));
        let searched = self.enter([over])?;
        let positions = if self.is_empty() {
            self.graph.exprs.integer(0)
        } else {
            let body = self.whole_line(node)?;
            match rank {
                Some(rank) => self.scanned(Scan::Argtop, rank, searched, body)?,
                None => self.search(Reduction::Max, searched, body)?,
            }
        };
        self.leave(depth);
        Ok(positions)
    }

    /// All of a line is needed wherever any of it is, whatever branch this is in.
    fn whole_line(&mut self, node: NodeId) -> Result<ExprId> {
        let always = self.graph.exprs.truth(true);
        let outer = std::mem::replace(&mut self.taken, always);
        let body = self.lower(node);
        self.taken = outer;
        body
    }

    /// Whether `body` is an operand that a scan along `var` can read as it lies.
    fn is_dense_line(&self, body: ExprId, var: Var) -> bool {
        let (graph, exprs) = (&self.graph, &self.graph.exprs);
        let Kind::Load(id, at) = &exprs[body].kind else { return false };
        let (value, bytes) = (graph.value(*id), exprs[body].ty.bytes());
        let (Home::Operand(operand), Some(axis)) = (value.home, exprs.axis_of(at, var)) else {
            return false;
        };
        let is_inside = |(&position, &length): (&ExprId, &usize)| {
            exprs.as_affine(position).is_some_and(|own| own.is_within(length, &self.ranges))
        };
        value.element.bytes() == bytes
            && graph.operand_strides[operand][axis] == bytes as i64
            && at.iter().zip(&value.shape).all(is_inside)
    }

    fn scanned(&mut self, scan: Scan, along: Var, reduced: VarSet, body: ExprId) -> Result<ExprId> {
        let (ty, vars) = (self.graph.exprs[body].ty, self.graph.exprs[body].vars);
        self.require_countable(vars | reduced | VarSet::from_iter([along]))?;
        let input = match self.is_dense_line(body, reduced.iter().next().unwrap_or(along)) {
            true => body,
            false => self.graph.store(&self.ranges, body, self.statement),
        };
        let element = if scan.gives_positions() { ElementType::I64 } else { ty.element() };
        let action = Action::Scan(scan, along);
        Ok(self.graph.define(&self.ranges, action, reduced, input, element, self.statement))
    }
}
