//! Gives each reduction of a vast, shallow GEMM a copy of its own, so that it can be a sweep.
//!
//! The gradient of attention reads its scores along both of their axes. No one kernel can do that,
//! and storing them takes memory that grows with the square of the length.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Planner;
use super::fuse::DEEPEST_SWEPT;
use crate::graph::{Action, Dataflow, ExprId, Home, Kind, ValueId, rewrite};

/// Scores are vast if they outgrow every operand and result so many times, and have so many elements.
const OUTGROWTH: usize = 4;
const FEWEST_ELEMENTS: usize = 1 << 18;

impl Planner<'_> {
    /// Gives the copies.
    pub fn recompute(&mut self) -> FxHashSet<ValueId> {
        let (flow, mut copies) = (Dataflow::of(self.graph), FxHashSet::default());
        let vast = self.vast_values(&flow);
        let is_reader = |id: &ValueId| {
            !vast.contains(id) && flow.inputs(*id).iter().any(|input| vast.contains(input))
        };
        let readers: Vec<_> = self.graph.order.iter().copied().filter(is_reader).collect();
        let can_sweep = |&reader: &ValueId| {
            matches!(self.graph.stage(reader).action, Action::Reduce(_))
                && vast
                    .iter()
                    .all(|&id| self.can_wait(&flow, id, reader) || !flow.precedes(id, reader))
        };
        // One GEMM, along the same axis as the other readers, is attention alone: one sweep as it stands.
        let needs_copies = match readers.iter().filter(|&&reader| self.is_gemm(reader)).count() {
            0 => false,
            1 => vast.iter().any(|&id| self.is_reduced_both_ways(id, &readers)),
            _ => true,
        };
        if !(needs_copies && readers.iter().all(can_sweep)) {
            return copies;
        }
        let maps: Vec<_> = vast.iter().copied().filter(|&id| !self.is_gemm(id)).collect();
        for reader in readers {
            maps.iter().rev().for_each(|&map| self.inline_into(map, reader));
            let mut own = FxHashMap::default();
            rewrite(self.graph, reader, |graph, expr| match graph.exprs[expr].kind.clone() {
                Kind::Load(value, at) if vast.contains(&value) => {
                    let copy =
                        *own.entry(value).or_insert_with(|| graph.push(graph.value(value).clone()));
                    Some(graph.load(copy, at))
                }
                _ => None,
            });
            let (place, mut own) = (
                self.graph.order.iter().position(|&id| id == reader).expect("it runs"),
                own.into_values().collect::<Vec<_>>(),
            );
            own.sort_unstable();
            self.graph.order.splice(place..place, own.iter().copied());
            copies.extend(own);
        }
        self.graph.order.retain(|id| !vast.contains(id));
        copies
    }

    /// Whether these stages differ in the axes of a value that they reduce.
    fn is_reduced_both_ways(&self, id: ValueId, readers: &[ValueId]) -> bool {
        let mut ways = FxHashSet::<Vec<bool>>::default();
        for stage in readers.iter().map(|&reader| self.graph.stage(reader)) {
            let is_reduced =
                |&at: &ExprId| !(self.graph.exprs[at].vars & stage.reduced_vars()).is_empty();
            let loads = self.graph.loads(&[stage.body]).filter(|load| load.0 == id);
            ways.extend(loads.map(|(_, at)| at.iter().map(is_reduced).collect::<Vec<_>>()));
        }
        ways.len() > 1
    }

    /// The vast GEMMs that read nothing vast, and the vast maps, in order.
    fn vast_values(&self, flow: &Dataflow) -> Vec<ValueId> {
        let graph = &*self.graph;
        let interface = graph
            .ids()
            .filter(|&id| matches!(graph.value(id).home, Home::Operand(_) | Home::Result(_)));
        let least = interface
            .map(|id| graph.elements(id).saturating_mul(OUTGROWTH))
            .fold(FEWEST_ELEMENTS, usize::max);
        let mut vast = Vec::new();
        for &id in graph
            .order
            .iter()
            .filter(|&&id| graph.elements(id) >= least && self.is_movable(flow, id))
        {
            let (stage, follows) =
                (graph.stage(id), flow.inputs(id).iter().any(|input| vast.contains(input)));
            let is_shallow =
                self.is_gemm(id) && stage.volume_of(stage.reduced_vars()) <= DEEPEST_SWEPT;
            if follows && stage.action == Action::Map || !follows && is_shallow {
                vast.push(id);
            }
        }
        vast
    }
}
