//! Makes two variables of one that is divided: `x[j / 2]` over `j` becomes `x[q]` over `j = 2 * q + r`.
//! What was a gather, as in an enlargement or a quantised matrix's scales, is then affine.
//!
//! It takes the last variable of a result, and the variables of a sum.

use crate::graph::{ExprId, Exprs, Reduction};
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
    for id in graph.order.clone() {
        while let Some((var, divisor)) = divided_summed_var(&graph, target, graph.stage(id)) {
            if graph.stage(id).counted.contains(var) {
                graph.counting.iter_mut().for_each(|counting| counting.is_baked = true);
                break;
            }
            split(&mut graph, id, var, divisor);
        }
    }
    graph
}

/// If an expression divides an affine function, which one `var` alone keeps from being a multiple.
fn as_division(exprs: &Exprs, stage: &Stage, id: ExprId) -> Option<(Var, usize)> {
    let Kind::Apply(Primitive::Function(function), sides) = &exprs[id].kind else { return None };
    let (dividend, by) = (exprs.as_affine(sides[0])?, exprs.as_integer(*sides.get(1)?)?);
    let divisor = match function {
        Function::Div | Function::Rem => by,
        Function::Shr if (0..32).contains(&by) => 1 << by,
        Function::BitAnd => by.checked_add(1).filter(|own| own.count_ones() == 1)?,
        _ => return None,
    };
    let mut rest = dividend.terms.iter().filter(|term| divisor > 1 && term.1 % divisor != 0);
    let (Some(&(var, 1)), None, None) = (rest.next(), rest.next(), dividend.shift) else {
        return None;
    };
    let (length, size) = (stage.extents[var], divisor as usize);
    (dividend.offset % divisor == 0 && size < length && length.is_multiple_of(size))
        .then_some((var, size))
}

/// The greatest divisor comes first, since the others then divide its remainder.
fn divided_summed_var(graph: &Graph, target: &Target, stage: &Stage) -> Option<(Var, usize)> {
    if stage.action != Action::Reduce(Reduction::Sum) || !can_split(stage, target) {
        return None;
    }
    let all = graph.exprs.reachable(&[stage.body]).into_iter();
    let divisions = all.filter_map(|id| as_division(&graph.exprs, stage, id));
    divisions
        .filter(|own| own.0 >= stage.kept && graph.sparse_keys(stage).is_none())
        .max_by_key(|own| own.1)
}

fn can_split(stage: &Stage, target: &Target) -> bool {
    stage.volume() >= target.stage_points && stage.extents.len() < VarSet::CAPACITY
}

fn divided_var(graph: &Graph, target: &Target, id: ValueId) -> Option<(Var, usize)> {
    let (exprs, stage) = (&graph.exprs, graph.value(id).stage.as_ref()?);
    let is_plain = stage.action == Action::Map
        && can_split(stage, target)
// A temporary could no longer share the tiles along that variable.
        && graph.loads(&[stage.body]).all(|load| graph.value(load.0).home != Home::Temporary || graph.elements(load.0) < stage.volume());
    let var = exprs
        .as_var(*stage.target.last()?)
        .filter(|&var| is_plain && !stage.counted.contains(var))?;
    let positions = graph.loads(&[stage.body]).flat_map(|load| load.1);
    positions.filter_map(|&position| as_division(exprs, stage, position)).find(|own| own.0 == var)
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
    let kept = if var < stage.kept { ranges.len() } else { stage.kept };
    graph.values[id.get()].stage =
        Some(Stage { kept, ..Stage::new(&ranges, stage.action, body, target) });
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
