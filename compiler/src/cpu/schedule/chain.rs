//! A chain: one loop as it runs through several kernels, each of which takes what the earlier ones
//! wrote at the same step of it. The heads are a chain through attention and its gradients.

use rustc_hash::FxHashMap;

use super::{Context, Group};
use crate::graph::{Action, Graph, Positions, Range, ValueId, Var, VarSet};

pub struct Chain {
    pub range: Range,
    /// For each value that owns memory, its axis along the loop. One that is here without an axis
    /// is complete only when the loop ends.
    pub axes: FxHashMap<ValueId, Option<usize>>,
}

/// What a stage loads and then what it writes, each as the owner of the memory and the positions.
fn accesses(graph: &Graph, id: ValueId) -> impl Iterator<Item = (ValueId, &Positions)> {
    let stage = graph.stage(id);
    let all = graph.loads(&stage.roots()).chain([(id, &stage.target)]);
    all.map(|(value, at)| (graph.storage(value), at))
}

impl Chain {
    /// Starts from an axis of a temporary, and spreads to the large ones that stages use beside it.
    /// A kernel that only makes one of those then knows which of its loops is in the chain.
    pub fn new(
        cx: Context<'_>,
        seed: ValueId,
        axis: usize,
        is_large: impl Fn(ValueId) -> bool,
    ) -> Self {
        let (graph, mut open) = (cx.graph, vec![(seed, axis)]);
        let mut axes = FxHashMap::from_iter([(seed, Some(axis))]);
        while let Some((storage, axis)) = open.pop() {
            let maker = graph.value(storage).stage.as_ref().map(|_| storage);
            for user in maker.into_iter().chain(cx.flow.users(storage)) {
                let own = accesses(graph, user).find(|access| access.0 == storage);
                let Some(var) = own.and_then(|(_, at)| graph.exprs.as_var(at[axis])) else {
                    continue;
                };
                for (other, at) in accesses(graph, user).filter(|access| is_large(access.0)) {
                    if let (Some(axis), false) =
                        (graph.exprs.axis_of(at, var), axes.contains_key(&other))
                    {
                        axes.insert(other, Some(axis));
                        open.push((other, axis));
                    }
                }
            }
        }
        Self { range: Range::new(0, graph.value(seed).shape[axis]), axes }
    }

    pub fn touches(&self, cx: Context<'_>, group: &Group) -> bool {
        let values = group.members.iter().map(|member| &member.value);
        let mut used = values.flat_map(|id| cx.flow.inputs(*id).iter().chain([id]));
        used.any(|&id| self.axes.contains_key(&cx.graph.storage(id)))
    }

    /// Takes in a group if one of its loops can be the chain's, and gives that loop. It is outer,
    /// or else the group is one reduction that can carry on along it.
    pub fn extend(&mut self, graph: &Graph, group: &Group) -> Option<Var> {
        let root = graph.stage(group.root());
        let may_carry = group.members.len() == 1 && matches!(root.action, Action::Reduce(_));
        let reduced = if may_carry { root.reduced_vars() } else { VarSet::EMPTY };
        let mut vars = group.outer.iter().chain(reduced.iter());
        let var =
            vars.find(|&var| group.loops[var] == self.range && self.follows(graph, group, var))?;
        for member in group.members.iter().filter(|member| member.is_stored) {
            self.axes.entry(graph.storage(member.value)).or_insert(member.axis(graph, var));
        }
        Some(var)
    }

    /// Whether a group uses the chain's values only at its own loop `var`.
    fn follows(&self, graph: &Graph, group: &Group, var: Var) -> bool {
        group.members.iter().all(|member| {
            member.halos[var] == 0
                && accesses(graph, member.value).all(|(storage, at)| {
                    let is_own =
                        |axis: usize| graph.exprs.as_var(at[axis]) == Some(member.vars[var]);
                    self.axes.get(&storage).is_none_or(|axis| axis.is_some_and(is_own))
                })
        })
    }
}
