//! Sums of products of short elements, as in a quantised matrix times a few vectors.
//!
//! `sum` finds them. Their operands are read as words, which `fields` unpacks a word at a time, and
//! `terms` multiplies with the target's dot products. A short sum that is then scaled, a *block*,
//! is written out inside the sum that scales it. `feed` gives each side the layout that suits.

mod feed;
mod fields;
mod integers;
mod sum;
mod terms;
#[cfg(test)]
mod tests;

use self::sum::Sum;
use crate::cpu::Target;
use crate::cpu::cost::CostModel;
use crate::graph::{Action, Dataflow, Graph, Reduction, ValueId};

pub fn unpack_products(mut graph: Graph, target: &Target) -> Graph {
    let is_large_sum = |id: &ValueId| {
        let stage = graph.stage(*id);
        stage.action == Action::Reduce(Reduction::Sum) && stage.volume() >= target.stage_points
    };
    let large: Vec<_> = graph.order.iter().copied().filter(is_large_sum).collect();
    if large.is_empty() {
        return graph;
    }
    let (flow, mut sums) = (Dataflow::of(&graph), Vec::<Sum>::new());
    for id in large {
        let is_free = |id: ValueId| sums.iter().all(|sum| sum.value != id);
        if is_free(id) {
            let nested =
                Sum::nested(&mut graph, target, &flow, id).filter(|sum| is_free(sum.value));
            sums.extend(nested.or_else(|| Sum::flat(&mut graph, target, &flow, id)));
        }
    }
    graph.order.retain(|&id| sums.iter().all(|sum| sum.inner().is_none_or(|inner| inner != id)));
    graph.rewrite_stages(|graph, id, _| {
        if let Some(sum) = sums.iter().find(|sum| sum.value == id) {
            terms::rewrite(graph, target, sum);
        }
        let (cost, stage) = (CostModel::new(graph, target), graph.stage(id));
        if let Some(product) = cost.jammed(stage).filter(|_| cost.gemm_matrices(stage).is_none()) {
            feed::store_rows(graph, target, id, product);
        }
    });
    graph
}
