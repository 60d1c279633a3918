//! Takes a `max` from the `argmax` of the same terms, which carries that value anyway.

use indicial_ir::Function;

use crate::graph::{Action, Graph, Kind, Reduction, Stage, ValueId};

pub fn share_searches(mut graph: Graph) -> Graph {
    let searches: Vec<_> =
        graph.order.iter().copied().filter(|&id| graph.stage(id).is_search()).collect();
    if searches.is_empty() {
        return graph;
    }
    graph.rewrite_stages(|graph, id, _| {
        let Some(&search) = searches.iter().find(|&&search| finds(graph, search, id)) else {
            return;
        };
        let stage = graph.stage(id).clone();
        let ranges = &stage.ranges()[..stage.kept];
        let positions = graph.stage(search).target.clone();
        let pair = graph.load(search, positions);
        let best = graph.exprs.apply(Function::Re, &[pair], ranges);
        graph.values[id.get()].stage = Some(Stage::new(ranges, Action::Map, best, stage.target));
    });
    graph
}

/// Whether the values that a search finds are those of the stage `id`.
fn finds(graph: &Graph, search: ValueId, id: ValueId) -> bool {
    let (search, stage) = (graph.stage(search), graph.stage(id));
    let is_alike = matches!(
        (search.action, stage.action),
        (Action::Reduce(Reduction::ArgMax), Action::Reduce(Reduction::Max))
            | (Action::Reduce(Reduction::ArgMin), Action::Reduce(Reduction::Min))
    );
    is_alike
        && (search.kept, search.ranges()) == (stage.kept, stage.ranges())
        && matches!(&graph.exprs[search.body].kind, Kind::Apply(primitive, halves)
            if *primitive == Function::Complex.into() && halves[0] == stage.body)
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn only_the_same_extreme_of_the_same_terms_is_shared() {
        let reductions = |extreme| {
            let source = format!("let a[i] = {extreme}; let b[i] = argmax[j](x[i, j]); (a, b)");
            Case::new(&source, "x: f32 9 64").after("share_searches").matches("[i1](").count()
        };
        assert_eq!(
            ["max[j](x[i, j])", "min[j](x[i, j])", "max[j](-x[i, j])"].map(reductions),
            [1, 2, 2]
        );
    }
}
