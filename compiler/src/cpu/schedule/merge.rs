//! Makes one kernel of those that could be sliced, if two or more chains run through them all.
//!
//! Some kernels may sum over one of the chains, as attention's gradients by keys and values sum
//! over the queries. One thread then takes its tiles in order, and those sums carry on from tile to
//! tile. What passed between the kernels becomes a tile's scratch, and stays in cache.

use super::chain::Chain;
use super::{Aim, Context, Group, Member};
use crate::graph::{Range, ValueId, Var, VarSet};

/// A chain's range, and its loop in each group.
struct Shared {
    range: Range,
    vars: Vec<Var>,
}

/// `seed` is stored by the first of the `groups`. Nothing else uses a value that `is_private`.
pub fn merged(
    cx: Context<'_>,
    aim: Aim,
    groups: &[(&Group, Var)],
    seed: ValueId,
    is_private: impl Fn(ValueId) -> bool,
) -> Option<Group> {
    let (graph, threads) = (cx.graph, cx.target.threads);
    let groups: Vec<&Group> = groups.iter().map(|(group, _)| *group).collect();
    let chains = (0..graph.value(seed).shape.len()).filter_map(|axis| {
        let mut chain = Chain::new(cx, seed, axis, cx.large_values(aim));
        let vars = groups.iter().map(|group| chain.extend(graph, group)).collect::<Option<_>>()?;
        Some(Shared { range: chain.range, vars })
    });
    let is_parallel = |chain: &Shared| {
        groups.iter().zip(&chain.vars).all(|(group, &var)| group.outer.contains(var))
    };
    let (mut chains, carried): (Vec<_>, Vec<_>) = chains.partition(is_parallel);
    let tasks: usize = chains.iter().map(|chain| chain.range.end).product();
    let is_balanced = tasks.is_multiple_of(threads) || tasks >= 4 * threads;
    let carried = carried.into_iter().next().map(|chain| {
        chains.push(chain);
        chains.len() - 1
    });
    let are_distinct = |n: usize| {
        chains.iter().map(|chain| chain.vars[n]).collect::<VarSet>().len() == chains.len()
    };
    if !is_balanced || chains.len() < 2 || !(0..groups.len()).all(are_distinct) {
        return None;
    }

    let mut members = Vec::new();
    for (n, group) in groups.iter().enumerate().rev() {
        members.extend(group.members.iter().map(|member| Member {
            value: member.value,
            vars: chains.iter().map(|chain| member.vars[chain.vars[n]]).collect(),
            halos: smallvec::smallvec![0; chains.len()],
            is_stored: member.is_stored && !is_private(graph.storage(member.value)),
        }));
    }
    let loops = chains.iter().map(|chain| chain.range).collect();
    Some(Group { carried, ..Group::new(members, loops, (0..chains.len()).collect()) })
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn the_gradients_of_many_heads_are_one_kernel_that_carries_the_queries() {
        let source = "let p[h, i, j] = softmax[j](q[h, i, d] * k[h, j, d]);
            let loss = sum[h, i, e](square(p[h, i, j] * v[h, j, e]));
            (grad(loss, q), grad(loss, k), grad(loss, v))";
        let operands = "q: f32 8 2048 64, k: f32 8 2048 64, v: f32 8 2048 64";
        let schedule = Case::new(source, operands).after("schedule");
        assert!(schedule.contains("carried") && !schedule.contains("slices"), "{schedule}");
    }
}
