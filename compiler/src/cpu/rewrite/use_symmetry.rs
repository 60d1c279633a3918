//! Computes one triangle of a product such as `c[n, i] * c[n, j]`, and mirrors it.
//!
//! The triangle is an ordinary mask, so the schedule's guards skip the tiles outside it.

use indicial_ir::Function;

use crate::cpu::Target;
use crate::cpu::cost::CostModel;
use crate::graph::{Action, Graph, Home, Kind, Primitive, Stage, Value, ValueId, Var};

pub fn use_symmetry(mut graph: Graph, target: &Target) -> Graph {
    graph.expand_stages(|graph, id| {
        if let Some(sides) = symmetric_vars(graph, target, id) {
            mirror(graph, id, sides);
        }
    });
    graph
}

/// The two variables of a GEMM that can be exchanged.
fn symmetric_vars(graph: &mut Graph, target: &Target, id: ValueId) -> Option<[Var; 2]> {
    let (cost, stage) = (CostModel::new(graph, target), graph.stage(id));
    let Kind::Apply(Primitive::Function(Function::Mul | Function::Add), sides) =
        &graph.exprs[stage.body].kind
    else {
        return None;
    };
    let [a, b] = cost.repays_mirroring(id).then(|| cost.gemm_matrices(stage))??;
    let only = |own, other| {
        let vars = graph.exprs[own].vars.without(graph.exprs[other].vars);
        vars.iter().next().filter(|&var| vars.len() == 1 && !stage.counted.contains(var))
    };
    let [i, j] = [only(a, b)?, only(b, a)?];
    if !sides.contains(&a) || !sides.contains(&b) || stage.extents[i] != stage.extents[j] {
        return None;
    }
    let ranges = stage.ranges();
    let mut exchanged = graph.exprs.each_var(&ranges);
    exchanged.swap(i, j);
    (graph.exprs.substitute(a, &exchanged, &ranges) == b).then_some([i.min(j), i.max(j)])
}

fn mirror(graph: &mut Graph, id: ValueId, [i, j]: [Var; 2]) {
    let (value, stage) = (graph.value(id).clone(), graph.stage(id).clone());
    let (ranges, statement) = (&stage.ranges()[..stage.kept], value.statement);
    let whole = graph.push(Value { home: Home::Temporary, ..value });
    let (mut vars, element) =
        (graph.exprs.each_var(ranges), graph.load(whole, stage.target.clone()));
    let is_lower = graph.exprs.apply(Function::Ge, &[vars[i], vars[j]], ranges);
    let zero = graph.exprs.number(graph.exprs[element].ty, 0.0);
    let masked = graph.exprs.apply(Primitive::Select, &[is_lower, element, zero], ranges);
    let lower = graph.store(ranges, masked, statement);
    vars.swap(i, j);
    let upper = graph.exprs.substitute(lower, &vars, ranges);
    let body = graph.exprs.apply(Primitive::Select, &[is_lower, lower, upper], ranges);
    graph.values[id.get()].stage = Some(Stage::new(ranges, Action::Map, body, stage.target));
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn only_a_matrix_times_its_own_transpose_skips_a_triangle() {
        let skips = |source| {
            Case::new(source, "c: f32 1024 512, d: f32 1024 512")
                .after("schedule")
                .contains("only where")
        };
        assert!(skips("[i, j] = c[n, i] * c[n, j]"));
        assert!(!skips("[i, j] = c[n, i] * d[n, j]"));
    }
}
