//! Writes out a reduction over a small window, as in a blur or a depthwise convolution.
//!
//! As loops, its total would go through memory for each row of the window.

use crate::cpu::Target;
use crate::cpu::cost::CostModel;
use crate::graph::{Action, Dataflow, ExprId, Graph, Kind, Stage, ValueId, VarSet, rewrite};

pub fn unroll_windows(mut graph: Graph, target: &Target) -> Graph {
    let cost = CostModel::new(&graph, target);
    let mut windows: Vec<_> =
        graph.order.iter().copied().filter(|&id| cost.is_small_window(graph.stage(id))).collect();
    if windows.is_empty() {
        return graph;
    }
    graph.rewrite_stages(|graph, id, _| store_epilogue(graph, id, &windows));
    let flow = Dataflow::of(&graph);
    windows.iter().for_each(|&id| unroll(&mut graph, id));
    let all = windows.clone();
    // A reader that is a window has many loads now, and the dataflow does not know those.
    windows.retain(|&id| matches!(flow.readers(id), [reader] if !all.contains(reader) && inline(&mut graph, &flow, id, *reader)));
    graph.order.retain(|id| !windows.contains(id));
    graph
}

/// Gives a stage to the matrix of a GEMM that is a function of a window. The window then moves into
/// that, and the GEMM has nothing to pack.
fn store_epilogue(graph: &mut Graph, id: ValueId, windows: &[ValueId]) {
    let stage = graph.stage(id);
    let is_epilogue = |&matrix: &ExprId| {
        let expr = &graph.exprs[matrix];
        expr.cost > 0
            && graph.loads(&[matrix]).any(|(value, at)| {
                windows.contains(&value)
                    && at.iter().all(|&own| graph.exprs.as_var(own).is_some())
                    && graph.elements(value) == stage.volume_of(expr.vars)
            })
    };
    let Some(matrix) = graph.gemm_matrices(stage).into_iter().flatten().find(is_epilogue) else {
        return;
    };
    let stored = graph.store_as_read(&stage.ranges(), matrix, graph.value(id).statement);
    rewrite(graph, id, |_, expr| (expr == matrix).then_some(stored));
}

/// Each row has a total of its own, so that the chains of additions are short.
fn unroll(graph: &mut Graph, id: ValueId) {
    let stage = graph.stage(id).clone();
    let Action::Reduce(reduction) = stage.action else { unreachable!("a window is reduced") };
    let (ranges, reduced) = (stage.ranges(), stage.reduced_vars());
    let innermost: VarSet = reduced.iter().last().into_iter().collect();
    let row = graph.exprs.unrolled(reduction, innermost, stage.body, &ranges);
    let body = graph.exprs.unrolled(reduction, reduced.without(innermost), row, &ranges);
    graph.values[id.get()].stage =
        Some(Stage::new(&ranges[..stage.kept], Action::Map, body, stage.target));
}

/// Moves a map into its only `reader`, if that takes each element once.
fn inline(graph: &mut Graph, flow: &Dataflow, id: ValueId, reader: ValueId) -> bool {
    let (body, stage) = (graph.stage(id).body, graph.stage(reader));
    let loads: Vec<_> = graph.loads(&stage.roots()).filter(|load| load.0 == id).collect();
    let is_once = matches!(loads[..], [(_, at)] if at.iter().all(|&own| graph.exprs.as_var(own).is_some()))
        && stage.action == Action::Map
        && stage.volume() == graph.elements(id)
        && flow.can_wait(graph, id, flow.inputs(id), reader);
    if is_once {
        let ranges = stage.ranges();
        rewrite(graph, reader, |graph, expr| match graph.exprs[expr].kind.clone() {
            Kind::Load(value, at) if value == id => {
                Some(graph.exprs.substitute(body, &at, &ranges))
            }
            _ => None,
        });
    }
    is_once
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn a_blur_is_one_map_but_a_long_filter_stays_a_loop() {
        let blur =
            Case::new("<p = 3, q = 3> [i, j] = sum[p, q](x[i + p, j + q]) / 9", "x: f32 258 258");
        assert_eq!(blur.after("unroll_windows").matches(" over ").count(), 1);
        let filter = Case::new("[i] = x[i + k] * w[k]", "x: f32 8192, w: f32 33");
        assert!(filter.after("unroll_windows").contains("sum["));
    }

    #[test]
    fn a_window_takes_the_activation_that_a_gemm_would_pack() {
        let source = "let y[i, j, c] = relu(x[i + p, j + q, c] * w[p, q, c]); \
            [i, j, o] = y[i, j, c] * u[c, o]";
        let graph = Case::new(source, "x: f32 34 34 64, w: f32 3 3 64, u: f32 64 64")
            .after("unroll_windows");
        assert!(
            graph.lines().all(|line| !(line.contains("sum[") && line.contains("max")))
                && graph.contains("max"),
            "{graph}"
        );
    }
}
