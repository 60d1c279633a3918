//! Stores the parts of a stage that it would otherwise compute or gather many times over.

use indicial_ir::{Function, TensorId};
use rustc_hash::FxHashMap;

use crate::cpu::Target;
use crate::cpu::cost::{CostModel, SHORT};
use crate::graph::{
    Action, ComputeType, ExprId, Graph, Home, Kind, Positions, Primitive, Ranges, Stage, ValueId,
    VarSet,
};

pub fn hoist_invariants(mut graph: Graph, target: &Target) -> Graph {
    graph.rewrite_stages(|graph, id, _| {
        let stage = graph.stage(id);
        if matches!(stage.action, Action::Scan(..) | Action::Check(_)) || stage.volume() < 64 {
            return;
        }
        let (cost, stage) = (CostModel::new(graph, target), stage.clone());
        let matrices = cost.gemm_matrices(&stage);
        if matrices.is_none() && cost.jammed(&stage).is_some() {
            return;
        }
        let (ranges, statement) = (stage.ranges(), graph.value(id).statement);
        let done = FxHashMap::default();
        let mut pass = Hoisting { graph, target, stage: &stage, ranges, matrices, statement, done };
        // The rows of a sparse matrix share no points, so what seems to repeat there does not.
        let keys = pass.graph.sparse_keys(&stage);
        let body = if keys.is_some() { stage.body } else { pass.value(stage.body, stage.vars()) };
        let target = stage.target.iter().map(|&at| match keys {
            Some(keys) if keys.is_empty() || !(pass.graph.exprs[at].vars & keys).is_empty() => at,
            _ => pass.position(at, stage.vars().without(keys.unwrap_or_default())),
        });
        let target = target.collect();
        graph.values[id.get()].stage = Some(Stage { body, target, ..stage });
    });
    graph
}

struct Hoisting<'a> {
    graph: &'a mut Graph,
    target: &'a Target,
    stage: &'a Stage,
    ranges: Ranges,
    /// If the stage is a GEMM.
    matrices: Option<[ExprId; 2]>,
    statement: TensorId,
    done: FxHashMap<ExprId, ExprId>,
}

impl Hoisting<'_> {
    /// `id`, evaluated over the variables `context`, with what repeats there stored instead.
    fn value(&mut self, id: ExprId, context: VarSet) -> ExprId {
        let expr = &self.graph.exprs[id];
        if let Some(done) =
            self.done.get(&id).or(Some(&id).filter(|_| expr.cost == 0 && !expr.has_load))
        {
            return *done;
        }
        let is_matrix = self.matrices.is_some_and(|matrices| matrices.contains(&id));
        let context = if is_matrix && self.is_worth_packing(id) { expr.vars } else { context };
        let result = if self.is_worth_storing(id, context) {
            // A matrix is transposed, if at all, as it is packed.
            let store =
                if is_matrix && expr.cost > 0 { Graph::store_as_read } else { Graph::store };
            store(self.graph, &self.ranges, id, self.statement)
        } else {
            let old = Positions::from_slice(expr.kind.children());
            let visit =
                if matches!(expr.kind, Kind::Load(..)) { Self::position } else { Self::value };
            let new: Positions = old.iter().map(|&child| visit(self, child, context)).collect();
            if new == old { id } else { self.graph.exprs.with_children(id, new, &self.ranges) }
        };
        self.done.insert(id, result);
        result
    }

    /// A stored position can move a whole row's address, where a computed one needs a gather.
    fn position(&mut self, id: ExprId, context: VarSet) -> ExprId {
        let expr = &self.graph.exprs[id];
        if expr.cost == 0 || !expr.has_load && expr.has_condition {
            id
        } else if self.stage.volume_of(context.without(expr.vars)) >= SHORT {
            self.stored_position(id)
        } else {
            self.value(id, context)
        }
    }

    /// In 32 bits if every axis is shorter than that, since a gather then has twice the lanes.
    fn stored_position(&mut self, id: ExprId) -> ExprId {
        let (graph, ranges) = (&mut *self.graph, &self.ranges);
        let is_long = |(value, _): (ValueId, _)| graph.elements(value) > i32::MAX as usize;
        if matches!(self.stage.action, Action::Update(..))
            || graph.loads(&[self.stage.body]).any(is_long)
        {
            return graph.store(ranges, id, self.statement);
        }
        let raised = graph.exprs.apply_to(Function::Max, id, 0, ranges);
        let nearest = graph.exprs.apply_to(Function::Min, raised, i32::MAX.into(), ranges);
        let short = graph.exprs.apply(Primitive::Convert(ComputeType::I32), &[nearest], ranges);
        let stored = graph.store(ranges, short, self.statement);
        graph.exprs.apply(Primitive::Convert(ComputeType::I64), &[stored], ranges)
    }

    /// A matrix is computed as it is packed, which costs no copy but may happen several times. If
    /// it has real work and is no larger than a tensor that it reads, it is better stored.
    fn is_worth_packing(&self, matrix: ExprId) -> bool {
        let (expr, stage) = (&self.graph.exprs[matrix], self.stage);
        let is_as_large = |(value, _): (ValueId, _)| {
            // An operand of short elements would grow.
            let is_full = self.graph.bytes(value)
                >= self.graph.elements(value).saturating_mul(expr.ty.bytes());
            self.graph.elements(value) >= stage.volume_of(expr.vars)
                && (self.graph.value(value).home == Home::Temporary || expr.cost > 8 && is_full)
        };
        expr.cost == 0
            || stage.volume_of(stage.vars().without(expr.vars)) <= 128
            || !self.graph.loads(&[matrix]).any(is_as_large)
    }

    fn is_worth_storing(&self, id: ExprId, context: VarSet) -> bool {
        let (stage, expr) = (self.stage, &self.graph.exprs[id]);
        let (repeats, cost) = (stage.volume_of(context.without(expr.vars)), expr.cost as usize);
        let work = stage.volume_of(context).saturating_mul(cost.max(1));
        if repeats == 1 || work < self.target.stage_points {
            return false;
        }
        if let (Kind::Load(value, at), 0) = (&expr.kind, cost) {
            // A strided operand that is read many times is worth a contiguous copy.
            let read =
                || CostModel::new(self.graph, self.target).pattern(*value, at, self.ranges.len());
            let mut long =
                expr.vars.iter().filter(|&var| stage.extents[var] >= 8 * SHORT).peekable();
            // A map's lanes follow its last axis, and what lacks that is only broadcast.
            let last = stage.target.last().and_then(|&at| self.graph.exprs.as_var(at));
            let is_broadcast = stage.action == Action::Map
                && last
                    .is_some_and(|var| stage.extents[var] >= 2 * SHORT && !expr.vars.contains(var));
            return matches!(self.graph.value(*value).home, Home::Operand(_))
                && !is_broadcast
                && repeats >= 64
                && stage.volume_of(expr.vars) <= 1 << 18
                && long.peek().is_some()
                && long.all(|var| !read().is_contiguous(var));
        }
        // Index conditions stay visible, so that whole ranges can be skipped or specialised.
        let is_index_work = (expr.has_condition || !expr.has_load)
            && cost <= 5 + 3 * usize::from(expr.has_condition);
        !is_index_work && cost.saturating_mul(repeats - 1) >= 6
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn work_leaves_a_broadcast_that_is_large_enough() {
        let hoisted =
            |operands| Case::new("[i, j] = exp(a[i]) * b[j]", operands).after("hoist_invariants");
        assert!(hoisted("a: f32 256, b: f32 256").contains("v3[i0] = exp(v0[i0])"));
        assert!(hoisted("a: f32 8, b: f32 8").contains("= exp(v0[i0]) * v1[i1]"));
    }
}
