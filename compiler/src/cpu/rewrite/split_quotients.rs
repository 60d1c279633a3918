//! Makes two variables of a result's last, where a position divides it: `x[j / 2]` over `j` becomes
//! `x[q]` over `j = 2 * q + r`. What was a gather, as in an enlargement or a tiling, is then affine.

use indicial_ir::Function;

use crate::cpu::Target;
use crate::graph::{
    Action, Affine, Graph, Home, Kind, Positions, Primitive, Range, Stage, ValueId, Var, VarSet,
};

pub fn split_quotients(mut graph: Graph, target: &Target) -> Graph {
    for id in graph.results.clone() {
        if let Some((var, divisor)) = divided_var(&graph, target, id) {
            split(&mut graph, id, var, divisor);
        }
    }
    graph
}

fn divided_var(graph: &Graph, target: &Target, id: ValueId) -> Option<(Var, usize)> {
    let (exprs, stage) = (&graph.exprs, graph.value(id).stage.as_ref()?);
    let is_plain = stage.action == Action::Map
        && stage.volume() >= target.stage_points
        && stage.extents.len() < VarSet::CAPACITY
        // A temporary could no longer share the tiles along that variable.
        && graph.loads(&[stage.body]).all(|load| graph.value(load.0).home != Home::Temporary || graph.elements(load.0) < stage.volume());
    let var = exprs
        .as_var(*stage.target.last()?)
        .filter(|&var| is_plain && !stage.counted.contains(var))?;
    let mut positions = graph.loads(&[stage.body]).flat_map(|load| load.1);
    positions.find_map(|&position| {
        let Kind::Apply(Primitive::Function(Function::Div | Function::Rem), sides) =
            &exprs[position].kind
        else {
            return None;
        };
        let divisor = usize::try_from(exprs.as_integer(sides[1])?).ok()?;
        let divides = divisor > 1
            && divisor < stage.extents[var]
            && stage.extents[var].is_multiple_of(divisor);
        (divides && exprs.as_var(sides[0]) == Some(var)).then_some((var, divisor))
    })
}

fn split(graph: &mut Graph, id: ValueId, var: Var, divisor: usize) {
    let (stage, remainder) = (graph.stage(id).clone(), graph.stage(id).extents.len());
    let mut ranges = stage.ranges();
    ranges[var].end /= divisor;
    ranges.push(Range::new(0, divisor));
    let mut values = graph.exprs.each_var(&ranges);
    values[var] =
        graph.exprs.affine(Affine::new([(var, divisor as i64), (remainder, 1)], 0), &ranges);
    let mut target: Positions =
        stage.roots().iter().map(|&root| graph.exprs.substitute(root, &values, &ranges)).collect();
    let body = target.pop().expect("the body is the last root");
    graph.values[id.get()].stage = Some(Stage::new(&ranges, Action::Map, body, target));
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn an_enlargement_gathers_only_if_the_factor_does_not_divide_its_length() {
        let gathers = |length: usize| {
            let case = Case::new(&format!("<j = {length}> [j] = x[j / 3]"), "x: f32 8192");
            case.compile().to_string().contains("gather")
        };
        assert!(!gathers(9000) && gathers(9001));
    }
}
