//! Gives each thread its own copy of a scatter's target, as for a histogram, and then merges those.
//!
//! A thread's points follow from the number of threads alone, so the bits are the same in each run.

use indicial_ir::Function;

use crate::cpu::Target;
use crate::cpu::cost::{CostModel, SHORT};
use crate::cpu::program::ALIGN;
use crate::graph::{
    Action, Affine, Graph, Positions, Primitive, Range, Ranges, Reduction, Stage, Value, ValueId,
    Var, ranges_of,
};

pub fn share_scatters(mut graph: Graph, target: &Target) -> Graph {
    graph.expand_stages(|graph, id| {
        let Action::Update(_, Some(operator)) = graph.stage(id).action else { return };
        let Some(merger) = merger(graph, id, operator) else { return };
        let Some((var, parts)) = CostModel::new(graph, target).scatter_parts(id) else { return };
        if graph.stage(id).counted.contains(var) {
            graph.counting.iter_mut().for_each(|counting| counting.is_baked = true);
        } else {
            share(graph, id, var, parts, merger);
        }
    });
    graph
}

/// What merges the copies, and what they start as, if the order of the points is free.
fn merger(graph: &Graph, id: ValueId, operator: Primitive) -> Option<(Primitive, f64)> {
    let ty = graph.exprs[graph.stage(id).body].ty;
    match operator {
        _ if graph.value(id).element.is_half() => None,
        Primitive::Function(Function::Add | Function::Sub) => Some((Function::Add.into(), -0.0)),
        Primitive::AddCompensated => Some((operator, -0.0)),
        Primitive::Function(Function::Min) => Some((operator, Reduction::Min.identity(ty))),
        Primitive::Function(Function::Max) => Some((operator, Reduction::Max.identity(ty))),
        _ => None,
    }
}

/// Small copies have unused ones between them, so that no two threads write near one cache line.
fn spacing(elements: usize, unit: usize) -> usize {
    // Short axes are laid out first.
    let bytes = if elements < SHORT { unit } else { elements * unit };
    if bytes > 1 << 14 { 1 } else { 1 + (4 * ALIGN).div_ceil(bytes) }
}

fn share(
    graph: &mut Graph,
    id: ValueId,
    var: Var,
    parts: usize,
    (merger, identity): (Primitive, f64),
) {
    let (Value { shape, statement, .. }, stage) =
        (graph.value(id).clone(), graph.stage(id).clone());
    let Action::Update(base, operator) = stage.action else { unreachable!("it is a scatter") };
    let spacing = spacing(graph.elements(id), graph.exprs[stage.body].ty.bytes());
    let (own, shape) = (ranges_of(&shape), [parts * spacing].into_iter().chain(shape).collect());
    let mut copies = graph.filled(shape, graph.exprs[stage.body].ty, identity, statement);

    // Variable 0 counts the parts. The first copy also takes the points that are left over.
    let (length, step) = (stage.extents[var], stage.extents[var] / parts);
    for (count, points, start) in [(parts, step, 0), (1, length % parts, parts * step)] {
        let mut ranges: Ranges = [Range::new(0, count)].into_iter().chain(stage.ranges()).collect();
        ranges[var + 1].end = points;
        if points > 0 {
            let (exprs, position) =
                (&mut graph.exprs, Affine::new([(0, step as i64), (var + 1, 1)], start as i64));
            let mut values = exprs.each_var(&ranges);
            values.remove(0);
            values[var] = exprs.affine(position, &ranges);
            let mut target: Positions = stage
                .roots()
                .iter()
                .map(|&root| exprs.substitute(root, &values, &ranges))
                .collect();
            let body = target.pop().expect("the body is the last root");
            target.insert(0, exprs.affine(Affine::new([(0, spacing as i64)], 0), &ranges));
            copies = graph.updated(
                Stage::new(&ranges, Action::Update(copies, operator), body, target),
                statement,
            );
        }
    }

    let ranges: Ranges = [Range::new(0, parts)].into_iter().chain(own).collect();
    let mut each = graph.exprs.each_var(&ranges);
    each[0] = graph.exprs.affine(Affine::new([(0, spacing as i64)], 0), &ranges);
    let (target, body) = (each[1..].into(), graph.load(copies, each));
    graph.values[id.get()].stage =
        Some(Stage::new(&ranges, Action::Update(base, Some(merger)), body, target));
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn a_scatter_is_shared_if_its_target_is_small_beside_its_points() {
        let copies = |operands| {
            Case::new("h[x[n]] += 1;", operands).after("share_scatters").matches(" with ").count()
        };
        assert_eq!(copies("h: i64 256, x: u8 1000000"), 2);
        assert_eq!(copies("h: i64 256, x: u8 1000001"), 3);
        assert_eq!(copies("h: i64 1000000, x: i32 1000000"), 1);
    }
}
