//! Writes a temporary map into its readers, where computing it again costs less than storing it.

use super::Planner;
use crate::gpu::tiling::TILE;
use crate::graph::{
    Action, ComputeType, Dataflow, ExprId, Kind, Positions, Primitive, ValueId, rewrite,
};

/// About the arithmetic that a GPU does while it stores one element and loads it again.
const ROUND_TRIP_COST: f64 = 96.0;
/// A map this cheap, with this few loads, is inlined however often it is read.
const TRIVIAL_COST: u32 = 8;
const TRIVIAL_LOADS: usize = 2;
/// Bounds the size of shaders.
const INLINED_COST: u32 = 512;

impl Planner<'_> {
    pub fn inline(&mut self) {
        let order = self.graph.order.clone();
        order.iter().for_each(|&id| self.apply_operator(id));
        // A map's readers come after it, and so are unchanged when its turn comes.
        let flow = Dataflow::of(self.graph);
        let kept = order.into_iter().filter(|&id| {
            let is_inlined = self.is_worth_inlining(&flow, id);
            flow.readers(id)
                .iter()
                .filter(|_| is_inlined)
                .for_each(|&reader| self.inline_into(id, reader));
            !is_inlined
        });
        self.graph.order = kept.collect();
    }

    pub fn is_injective(&self, id: ValueId) -> bool {
        let stage = self.graph.stage(id);
        self.graph.independent_vars(&stage.target, &stage.ranges()) == stage.vars()
    }

    /// Where no two points write one element, `a += b` is just `a = a + b`.
    fn apply_operator(&mut self, id: ValueId) {
        let Action::Update(base, Some(operator)) = self.graph.stage(id).action else { return };
        if !self.is_injective(id) {
            return;
        }
        let (mut stage, element) = (self.graph.stage(id).clone(), self.graph.value(id).element);
        let (old, ranges) = (self.graph.load(base, stage.target.clone()), stage.ranges());
        stage.body = self.graph.exprs.apply(operator, &[old, stage.body], &ranges);
        if element.bytes() < ComputeType::of(element).bytes() {
            stage.body = self.graph.exprs.apply(Primitive::Narrow(element), &[stage.body], &ranges);
        }
        stage.action = Action::Update(base, None);
        self.graph.values[id.get()].stage = Some(stage);
    }

    fn is_worth_inlining(&self, flow: &Dataflow, id: ValueId) -> bool {
        let (stage, readers) = (self.graph.stage(id), flow.readers(id));
        let (cost, inputs) = (self.graph.exprs[stage.body].cost, self.graph.inputs(&[stage.body]));
        let is_plain_reduction = |&reader: &ValueId| {
            matches!(self.graph.stage(reader).action, Action::Reduce(_)) && !self.is_gemm(reader)
        };
        let is_between_gemms = inputs.iter().any(|&input| self.is_gemm(input))
            && readers.iter().any(|&reader| self.is_gemm(reader));
        // There it is better computed once as the first is stored, unless a sweep stores neither.
        let may_be_swept = is_between_gemms && readers.iter().any(is_plain_reduction);
        let is_epilogue = is_between_gemms && !may_be_swept;
        if stage.action != Action::Map
            || cost > INLINED_COST
            || is_epilogue
            || !self.is_movable(flow, id)
        {
            return false;
        }
        // The columns of a GEMM that share one evaluation of its matrix.
        let sharing = if may_be_swept { 2 * TILE } else { TILE } as f64;
        let evaluations = readers.iter().map(|&reader| {
            let own = self.graph.stage(reader);
            let loads = self.graph.loads(&own.roots()).filter(|load| load.0 == id).count();
            loads as f64 * own.volume() as f64 / if self.is_gemm(reader) { sharing } else { 1.0 }
        });
        let repeats = evaluations.sum::<f64>() / stage.volume() as f64 - 1.0;
        let loads = self.graph.loads(&[stage.body]).count();
        let is_cheap = cost <= TRIVIAL_COST && loads <= TRIVIAL_LOADS
            || (f64::from(cost) + 8.0 * loads as f64) * repeats <= ROUND_TRIP_COST;
        is_cheap && readers.iter().all(|&reader| self.can_wait(flow, id, reader))
    }

    pub(super) fn inline_into(&mut self, id: ValueId, reader: ValueId) {
        let (stage, shape) = (self.graph.stage(id).clone(), self.graph.value(id).shape.clone());
        let ranges = self.graph.stage(reader).ranges();
        rewrite(self.graph, reader, |graph, expr| {
            let positions: Positions = match &graph.exprs[expr].kind {
                Kind::Load(value, positions) if *value == id => positions.clone(),
                _ => return None,
            };
            let mut values: Vec<ExprId> = vec![graph.exprs.integer(0); stage.extents.len()];
            for ((&own, position), &length) in stage.target.iter().zip(positions).zip(&shape) {
                if let Some(var) = graph.exprs.as_var(own) {
                    values[var] = graph.exprs.clamped(position, length, &ranges);
                }
            }
            Some(graph.exprs.substitute(stage.body, &values, &ranges))
        });
    }
}
