//! Guards: index conditions, such as a causal mask, outside which a stage can skip work.
//!
//! Forwards, a value is known to be constant where a condition fails, and a reduction can skip the
//! points at which its body is then the identity. Backwards, a scratch value can skip the points
//! that all its readers skip. A kernel applies a guard by shrinking each tile's box.

use super::{Context, Group, group};
use crate::graph::{Action, Affine, ExprId, Graph, Home, Kind, Mask, ValueId, Var};

#[derive(Clone)]
pub struct Guard {
    /// The stage may skip the points at which this is negative.
    pub condition: Affine,
    pub outside: Outside,
}

/// Why a point may be skipped.
#[derive(Clone)]
pub enum Outside {
    /// Its term would not change the reduction.
    Identity,
    Unread,
    /// The map has this value there. Where `reach` is negative, nothing reads even that.
    Filled {
        fill: f64,
        reach: Option<Affine>,
    },
}

/// For each value.
pub fn find_guards(cx: Context<'_>, groups: &[Group]) -> Vec<Option<Guard>> {
    let (graph, exprs) = (cx.graph, &cx.graph.exprs);
    let mut guards = vec![None; graph.values.len()];
    if !graph.order.iter().any(|&id| exprs[graph.stage(id).body].has_condition) {
        return guards;
    }
    let mut masks: Vec<Option<Mask>> = vec![None; graph.values.len()];
    for &id in &graph.order {
        let (stage, of_load) = (graph.stage(id), |load| mask_of_load(graph, load, &masks));
        let mut found = exprs.conditions(stage.body, of_load).into_iter().filter_map(|condition| {
            Some(Mask {
                fill: exprs.outside(stage.body, stage.is_search(), &condition, of_load)?,
                condition,
            })
        });
        if let Action::Reduce(reduction) = stage.action {
            let mask = found.find(|mask| mask.fill == reduction.identity(exprs[stage.body].ty));
            guards[id.get()] =
                mask.map(|mask| Guard { condition: mask.condition, outside: Outside::Identity });
        } else if stage.action == Action::Map {
            let axis = |var| exprs.axis_of(&stage.target, var);
            let mask = found
                .find_map(|mask| Some(Mask { condition: renamed(&mask.condition, axis)?, ..mask }));
            masks[id.get()] = mask;
        }
    }
    for member in groups.iter().flat_map(|group| &group.members) {
        let id = member.value;
        let is_plain =
            graph.storage(id) == id && !matches!(graph.stage(id).action, Action::Scan(..));
        let guard = if member.is_stored || cx.flow.is_updated(id) {
            masks[id.get()].as_ref().and_then(|mask| filled(graph, id, mask))
        } else {
            let demand = demand(cx, id, &guards).filter(|_| is_plain);
            demand.map(|condition| Guard { condition, outside: Outside::Unread })
        };
        guards[id.get()] = guards[id.get()].take().or(guard);
    }
    guards
}

/// Once tiles have sizes: finds the part of each fill that no tile of any reader reaches.
pub fn limit_fills(
    cx: Context<'_>,
    groups: &[Group],
    mut guards: Vec<Option<Guard>>,
) -> Vec<Option<Guard>> {
    for id in groups.iter().flat_map(Group::stored) {
        if let Some(Guard { condition, outside: Outside::Filled { fill, .. } }) =
            guards[id.get()].clone()
            && !cx.flow.is_updated(id)
            && demand(cx, id, &guards).as_ref() == Some(&condition)
        {
            let offset = condition.offset.checked_add(overshoot(cx, id, groups, &guards));
            let reach = offset.map(|offset| Affine { offset, ..condition.clone() });
            guards[id.get()] = Some(Guard { condition, outside: Outside::Filled { fill, reach } });
        }
    }
    guards
}

/// How far below 0 a guard gets in the boxes of the readers of `id`. A box is narrowed until each
/// of its faces has a point that the guard admits.
fn overshoot(cx: Context<'_>, id: ValueId, groups: &[Group], guards: &[Option<Guard>]) -> i64 {
    let numbers = group::numbers(cx.graph, groups);
    let each = cx.flow.readers(id).iter().map(|&reader| {
        let group = &groups[numbers[reader.get()]];
        let member = group.member(reader).expect("it is in its group");
        let mut lengths = cx.graph.stage(reader).extents.clone();
        group.outer.iter().for_each(|var| lengths[member.vars[var]] = group.tile[var]);
        let terms = guards[reader.get()].iter().flat_map(|guard| &guard.condition.terms);
        let spans = terms.map(|&(var, step)| step.abs() * lengths[var] as i64);
        spans.clone().sum::<i64>() - spans.max().unwrap_or(0)
    });
    each.fold(0, i64::max)
}

/// Later kernels may read any element of a stored map, so what it skips is filled.
fn filled(graph: &Graph, id: ValueId, mask: &Mask) -> Option<Guard> {
    let (exprs, stage, value) = (&graph.exprs, graph.stage(id), graph.value(id));
    let is_plain = value.home == Home::Temporary && value.element == exprs[stage.body].ty.element();
    let condition = renamed(&mask.condition, |axis| exprs.as_var(stage.target[axis]))?;
    is_plain
        .then_some(Guard { condition, outside: Outside::Filled { fill: mask.fill, reach: None } })
}

/// The guard that every reader of `id` has, in the variables of `id`.
fn demand(cx: Context<'_>, id: ValueId, guards: &[Option<Guard>]) -> Option<Affine> {
    let (graph, exprs, target) = (cx.graph, &cx.graph.exprs, &cx.graph.stage(id).target);
    let mut shared: Option<Affine> = None;
    for &reader in cx.flow.readers(id) {
        let guard = guards[reader.get()].as_ref()?;
        for (_, at) in graph.loads(&graph.stage(reader).roots()).filter(|load| load.0 == id) {
            let own =
                renamed(&guard.condition, |var| exprs.as_var(target[exprs.axis_of(at, var)?]))?;
            if *shared.get_or_insert_with(|| own.clone()) != own {
                return None;
            }
        }
    }
    shared
}

fn mask_of_load(graph: &Graph, id: ExprId, masks: &[Option<Mask>]) -> Option<Mask> {
    let Kind::Load(value, at) = &graph.exprs[id].kind else { return None };
    let mask = masks[value.get()].as_ref()?;
    Some(Mask {
        condition: renamed(&mask.condition, |axis| graph.exprs.as_var(at[axis]))?,
        fill: mask.fill,
    })
}

/// `condition` with each variable renamed, unless one has no name or two get the same.
fn renamed(condition: &Affine, name: impl Fn(Var) -> Option<Var>) -> Option<Affine> {
    let constant = Affine { terms: Default::default(), ..*condition };
    let mut terms = condition.terms.iter();
    let renamed =
        terms.try_fold(constant, |sum, &(var, step)| sum.plus(step, &Affine::var(name(var)?)))?;
    (renamed.terms.len() == condition.terms.len()).then_some(renamed)
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn a_causal_mask_guards_the_gemms_on_both_sides_of_it() {
        let source = "[i, e] = softmax[j](if j <= i { q[i, d] * k[j, d] } else { -INF }) * k[j, e]";
        let schedule = Case::new(source, "q: f32 512 64, k: f32 512 64").after("schedule");
        let gemms: Vec<_> = schedule.lines().filter(|line| line.contains("GEMM")).collect();
        assert!(
            gemms.len() == 2 && gemms.iter().all(|line| line.contains("only where")),
            "{schedule}"
        );
    }

    #[test]
    fn a_mask_to_another_value_guards_nothing() {
        let source = "[i] = sum[j](if j <= i { x[i, j] } else { 1 })";
        assert!(!Case::new(source, "x: f32 512 512").after("schedule").contains("only where"));
    }
}
