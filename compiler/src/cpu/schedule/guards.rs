//! Guards: index conditions, such as a causal mask, outside which a stage can skip work.
//!
//! Forwards, a value is known to be constant where a condition fails, and a reduction can skip the
//! points at which its body is then the identity. Backwards, a scratch value can skip the points
//! that all its readers skip. A kernel applies a guard by shrinking each tile's box.

use super::{Context, Group, group};
use crate::graph::{Action, Affine, ExprId, Graph, Home, Kind, Mask, ValueId, Var, VarSet};

#[derive(Clone)]
pub struct Guard {
    /// The stage may skip the points at which any of these is negative. A window has two.
    pub conditions: Conditions,
    pub outside: Outside,
}

type Conditions = Vec<Affine>;

impl Guard {
    fn new(conditions: Conditions, outside: Outside) -> Option<Self> {
        (!conditions.is_empty()).then_some(Self { conditions, outside })
    }

    pub fn vars(&self) -> VarSet {
        self.conditions.iter().fold(VarSet::EMPTY, |vars, own| vars | own.vars())
    }
}

/// Why a point may be skipped.
#[derive(Clone)]
pub enum Outside {
    /// Its term would not change the reduction.
    Identity,
    Unread,
    /// The map has this value there. Where any of `reach` is negative, nothing reads even that.
    Filled {
        fill: f64,
        reach: Conditions,
    },
}

/// For each value.
pub fn find_guards(cx: Context<'_>, groups: &[Group]) -> Vec<Option<Guard>> {
    let (graph, exprs) = (cx.graph, &cx.graph.exprs);
    let mut guards = vec![None; graph.values.len()];
    if !graph.order.iter().any(|&id| exprs[graph.stage(id).body].has_condition) {
        return guards;
    }
    let mut masks: Vec<Vec<Mask>> = vec![Vec::new(); graph.values.len()];
    for &id in &graph.order {
        let (stage, of_load) = (graph.stage(id), |load| masks_of_load(graph, load, &masks));
        let found = exprs.conditions(stage.body, of_load).into_iter().filter_map(|condition| {
            Some(Mask {
                fill: exprs.outside(stage.body, stage.is_search(), &condition, of_load)?,
                condition,
            })
        });
        if let Action::Reduce(reduction) = stage.action {
            let idle = found.filter(|mask| mask.fill == reduction.identity(exprs[stage.body].ty));
            guards[id.get()] =
                Guard::new(idle.map(|mask| mask.condition).collect(), Outside::Identity);
        } else if stage.action == Action::Map {
            let axis = |var| exprs.axis_of(&stage.target, var);
            let own = found.filter_map(|mask| {
                Some(Mask { condition: renamed(&mask.condition, axis)?, ..mask })
            });
            masks[id.get()] = own.collect();
        }
    }
    for member in groups.iter().flat_map(|group| &group.members) {
        let id = member.value;
        let is_plain =
            graph.storage(id) == id && !matches!(graph.stage(id).action, Action::Scan(..));
        let guard = if member.is_stored || cx.flow.is_updated(id) {
            filled(graph, id, &masks[id.get()])
        } else {
            Guard::new(demand(cx, id, &guards), Outside::Unread).filter(|_| is_plain)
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
        if let Some(Guard { conditions, outside: Outside::Filled { fill, .. } }) =
            guards[id.get()].clone()
            && !cx.flow.is_updated(id)
        {
            let reach = demand(cx, id, &guards).into_iter().filter_map(|condition| {
                let offset = condition.offset.checked_add(overshoot(cx, id, groups, &guards))?;
                Some(Affine { offset, ..condition })
            });
            guards[id.get()] =
                Guard::new(conditions, Outside::Filled { fill, reach: reach.collect() });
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
        group
            .outer
            .iter()
            .for_each(|var| lengths[member.vars[var]] = group.tile[var] + member.halos[var]);
        let conditions = guards[reader.get()].iter().flat_map(|guard| &guard.conditions);
        let each = conditions.map(|condition| {
            let spans = condition.terms.iter().map(|&(var, step)| step.abs() * lengths[var] as i64);
            spans.clone().sum::<i64>() - spans.max().unwrap_or(0)
        });
        each.fold(0, i64::max)
    });
    each.fold(0, i64::max)
}

/// Later kernels may read any element of a stored map, so what it skips is filled.
fn filled(graph: &Graph, id: ValueId, masks: &[Mask]) -> Option<Guard> {
    let (exprs, stage, value) = (&graph.exprs, graph.stage(id), graph.value(id));
    let is_plain = value.home == Home::Temporary && value.element == exprs[stage.body].ty.element();
    let fill = masks.first().filter(|_| is_plain)?.fill;
    let alike = masks.iter().filter(|mask| mask.fill == fill);
    let conditions =
        alike.filter_map(|mask| renamed(&mask.condition, |axis| exprs.as_var(stage.target[axis])));
    Guard::new(conditions.collect(), Outside::Filled { fill, reach: Vec::new() })
}

/// The conditions that every reader of `id` has, in the variables of `id`.
fn demand(cx: Context<'_>, id: ValueId, guards: &[Option<Guard>]) -> Conditions {
    let (graph, exprs, target) = (cx.graph, &cx.graph.exprs, &cx.graph.stage(id).target);
    let mut shared: Option<Conditions> = None;
    for &reader in cx.flow.readers(id) {
        let Some(guard) = &guards[reader.get()] else { return Vec::new() };
        for (_, at) in graph.loads(&graph.stage(reader).roots()).filter(|load| load.0 == id) {
            let name = |var| exprs.as_var(target[exprs.axis_of(at, var)?]);
            let own: Conditions =
                guard.conditions.iter().filter_map(|own| renamed(own, name)).collect();
            shared.get_or_insert_with(|| own.clone()).retain(|condition| own.contains(condition));
        }
    }
    shared.unwrap_or_default()
}

fn masks_of_load(graph: &Graph, id: ExprId, masks: &[Vec<Mask>]) -> Vec<Mask> {
    let Kind::Load(value, at) = &graph.exprs[id].kind else { return Vec::new() };
    let each = masks[value.get()].iter().filter_map(|mask| {
        let condition = renamed(&mask.condition, |axis| graph.exprs.as_var(at[axis]))?;
        Some(Mask { condition, fill: mask.fill })
    });
    each.collect()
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
    fn a_window_has_a_condition_for_each_side() {
        let source = "[i] = sum[j](if j <= i && j > i - 64 { x[i, j] } else { 0 })";
        let schedule = Case::new(source, "x: f32 512 512").after("schedule");
        assert!(schedule.contains("i0 - i1 >= 0, -i0 + i1 + 63 >= 0"), "{schedule}");
    }

    #[test]
    fn a_mask_to_another_value_guards_nothing() {
        let source = "[i] = sum[j](if j <= i { x[i, j] } else { 1 })";
        assert!(!Case::new(source, "x: f32 512 512").after("schedule").contains("only where"));
    }
}
