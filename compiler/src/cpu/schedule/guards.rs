//! Guards: index conditions, such as a causal mask, outside which a stage can skip work.
//!
//! Forwards, a value is known to be constant where a condition fails, and a reduction or a write can
//! skip the points at which it then changes nothing. Backwards, a scratch value can skip the points
//! that all its readers skip or hide. A kernel applies a guard by shrinking each tile's box. It may
//! do so for one row at a time, and then visits just the points that the guard admits.

use indicial_ir::Function;

use super::{Context, Group, group};
use crate::graph::{
    Action, Affine, Condition, ExprId, Graph, Home, Kind, Mask, Primitive, Reduction, Stage, Table,
    ValueId, VarSet,
};

/// The points that repay the start of a row, if a table ends it and if an index does.
const RAGGED_ROW: usize = 64;
const SLANTED_ROW: usize = 512;

#[derive(Clone)]
pub struct Guard {
    /// The stage may skip the points at which any of these fails. A window has two.
    pub conditions: Conditions,
    pub outside: Outside,
    /// If it skips them all: the variables that it takes one value of at a time.
    pub keys: Option<VarSet>,
}

type Conditions = Vec<Condition>;

impl Guard {
    fn new(conditions: Conditions, outside: Outside) -> Option<Self> {
        (!conditions.is_empty()).then_some(Self { conditions, outside, keys: None })
    }

    /// The variables whose loops it may cut short.
    pub fn vars(&self) -> VarSet {
        self.conditions
            .iter()
            .fold(self.keys.unwrap_or_default(), |vars, own| vars | own.affine.vars())
    }

    /// The width of a band that slides with a variable, if it is one.
    pub fn band(&self, var: usize) -> Option<usize> {
        let sides = self
            .conditions
            .iter()
            .filter(|own| own.table.is_none() && own.affine.vars().contains(var));
        let pairs =
            sides.clone().flat_map(|a| sides.clone().map(|b| a.affine.clone().plus(1, &b.affine)));
        pairs.filter_map(|sum| usize::try_from(sum?.as_constant()?).ok()).min()
    }
}

/// Why a point may be skipped.
#[derive(Clone)]
pub enum Outside {
    /// Its term or its write would change nothing.
    Identity,
    Unread,
    /// The map has this value there. Where any of `reach` fails, nothing reads even that.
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
        if let Some(idle) = idle_term(graph, stage) {
            let idle = found.filter(|mask| exprs.is_number(mask.fill, idle, stage.body));
            guards[id.get()] =
                Guard::new(idle.map(|mask| mask.condition).collect(), Outside::Identity);
        } else if stage.action == Action::Map {
            let axis = |var| exprs.axis_of(&stage.target, var);
            let own = found
                .filter_map(|mask| Some(Mask { condition: mask.condition.renamed(axis)?, ..mask }));
            masks[id.get()] = own.collect();
        } else {
            guards[id.get()] = Guard::new(changed_where(graph, stage), Outside::Identity);
        }
    }
    let numbers = group::numbers(graph, groups);
    for (number, group) in groups.iter().enumerate() {
        for member in &group.members {
            // A table must be whole before the kernel starts, and have each of the stage's rows.
            let is_ready = |own: &Condition| {
                own.table.as_ref().is_none_or(|Table { value, keys, .. }| {
                    let (maker, extents) =
                        (numbers[value.get()], &graph.stage(member.value).extents);
                    let mut axes = keys.iter().zip(&graph.value(*value).shape);
                    maker < number
                        && groups[maker].sliced.is_none()
                        && axes.all(|(&key, &length)| extents[key] <= length)
                })
            };
            let (id, is_shared) =
                (member.value, member.is_stored || cx.flow.is_updated(member.value));
            let mut may_be_exact = true;
            let guard = guards[id.get()]
                .take()
                .or_else(|| filled(graph, id, &masks[id.get()]).filter(|_| is_shared));
            let mut guard = guard.or_else(|| {
                let conditions;
                (conditions, may_be_exact) = demand(cx, id, (!is_shared).then_some(&guards[..]));
                Guard::new(conditions, Outside::Unread).filter(|_| is_scratch(cx, id))
            });
            guard.iter_mut().for_each(|guard| guard.conditions.retain(is_ready));
            guards[id.get()] = guard.filter(|own| !own.conditions.is_empty()).map(|guard| Guard {
                keys: keys(cx, group, id, &guard.conditions)
                    .filter(|own| may_be_exact || own.is_empty()),
                ..guard
            });
        }
    }
    guards
}

/// The term that changes nothing, if the stage combines terms.
fn idle_term(graph: &Graph, stage: &Stage) -> Option<f64> {
    let reduction = match stage.action {
        Action::Reduce(reduction) => reduction,
        Action::Update(_, Some(Primitive::Function(operator))) => match operator {
            Function::Add | Function::Sub => Reduction::Sum,
            Function::Mul | Function::Div => Reduction::Prod,
            Function::Max => Reduction::Max,
            Function::Min => Reduction::Min,
            _ => return None,
        },
        _ => return None,
    };
    Some(reduction.identity(graph.exprs[stage.body].ty))
}

/// The conditions outside which an assignment writes back what it finds.
fn changed_where(graph: &Graph, stage: &Stage) -> Conditions {
    match (stage.action, &graph.exprs[stage.body].kind) {
        (Action::Update(base, None), Kind::Apply(Primitive::Select, parts))
            if graph.exprs[parts[2]].kind == Kind::Load(base, stage.target.clone()) =>
        {
            graph.exprs.moving_conjuncts(parts[0])
        }
        _ => Vec::new(),
    }
}

/// Whether only its readers see a value, and it can be computed in part.
fn is_scratch(cx: Context<'_>, id: ValueId) -> bool {
    cx.graph.value(id).home == Home::Temporary
        && matches!(cx.graph.stage(id).action, Action::Map | Action::Reduce(_))
        && !cx.flow.is_updated(id)
        && !cx.graph.tables.contains(&id)
}

/// The variables that leave one to each condition, if the stage should take them a value at a time.
fn keys(cx: Context<'_>, group: &Group, id: ValueId, conditions: &[Condition]) -> Option<VarSet> {
    let keys = conditions.iter().fold(VarSet::EMPTY, |keys, own| {
        let vars = own.affine.vars();
        keys | own.keys() | vars.without(vars.iter().last().into_iter().collect())
    });
    let stage = cx.graph.stage(id);
    let least =
        if conditions.iter().any(|own| own.table.is_some()) { RAGGED_ROW } else { SLANTED_ROW };
    let largest = || {
        cx.reads(stage, stage.body)
            .chain([cx.writes(id)])
            .max_by_key(|own| stage.volume_of(own.vars()))
    };
    let has_long_rows = || {
        stage.volume() / stage.volume_of(keys) >= least.min(cx.target.stage_points)
            && largest().is_some_and(|own| !keys.iter().any(|key| own.is_contiguous(key)))
            && !group.has_gemm(cx)
    };
    let is_worth = keys.is_empty() || cx.graph.sparse_keys(stage).is_some() || has_long_rows();
    (is_worth && cx.gemm(id).is_none()).then_some(keys)
}

/// Once tiles have sizes: finds the part of each fill that no tile of any reader reaches.
pub fn limit_fills(
    cx: Context<'_>,
    groups: &[Group],
    mut guards: Vec<Option<Guard>>,
) -> Vec<Option<Guard>> {
    for id in groups.iter().flat_map(Group::stored) {
        if let Some(Guard { outside: Outside::Filled { fill, .. }, .. }) = guards[id.get()]
            && !cx.flow.is_updated(id)
        {
            let demanded = demand(cx, id, Some(&guards)).0.into_iter();
            let reach = demanded.filter(|own| own.table.is_none()).filter_map(
                |Condition { affine, table }| {
                    let offset = affine.offset.checked_add(overshoot(cx, id, groups, &guards))?;
                    Some(Condition { affine: Affine { offset, ..affine }, table })
                },
            );
            let outside = Outside::Filled { fill, reach: reach.collect() };
            guards[id.get()].as_mut().expect("it was matched above").outside = outside;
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
            let spans =
                condition.affine.terms.iter().map(|&(var, step)| step.abs() * lengths[var] as i64);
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
        alike.filter_map(|mask| mask.condition.renamed(|axis| exprs.as_var(stage.target[axis])));
    Guard::new(conditions.collect(), Outside::Filled { fill, reach: Vec::new() })
}

/// The conditions outside which every reader of `id` hides it, or if there are `guards` skips it, in
/// the variables of `id`. With them, whether no reader uses a single point outside.
fn demand(cx: Context<'_>, id: ValueId, guards: Option<&[Option<Guard>]>) -> (Conditions, bool) {
    let (graph, exprs, target) = (cx.graph, &cx.graph.exprs, &cx.graph.stage(id).target);
    let (mut shared, mut is_exact): (Option<Conditions>, _) = (None, true);
    for &reader in cx.flow.readers(id) {
        let roots = graph.stage(reader).roots();
        let is_hidden = roots.iter().any(|&root| exprs[root].has_condition);
        let mut conditions = if is_hidden { exprs.hiding(&roots, id) } else { Vec::new() };
        if let Some(guard) = guards.and_then(|guards| guards[reader.get()].as_ref()) {
            let more: Vec<_> =
                guard.conditions.iter().filter(|own| !conditions.contains(own)).cloned().collect();
            is_exact &= more.is_empty() || guard.keys.is_some();
            conditions.extend(more);
        }
        for (_, at) in graph.loads(&roots).filter(|load| load.0 == id) {
            let name = |var| exprs.as_var(target[exprs.axis_of(at, var)?]);
            let own: Conditions = conditions.iter().filter_map(|own| own.renamed(name)).collect();
            shared.get_or_insert_with(|| own.clone()).retain(|condition| own.contains(condition));
        }
    }
    (shared.unwrap_or_default(), is_exact)
}

fn masks_of_load(graph: &Graph, id: ExprId, masks: &[Vec<Mask>]) -> Vec<Mask> {
    let Kind::Load(value, at) = &graph.exprs[id].kind else { return Vec::new() };
    let each = masks[value.get()].iter().filter_map(|mask| {
        let condition = mask.condition.renamed(|axis| graph.exprs.as_var(at[axis]))?;
        Some(Mask { condition, fill: mask.fill })
    });
    each.collect()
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
