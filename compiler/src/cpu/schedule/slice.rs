//! Slicing: kernels that take turns on one slice of a loop, and then on the next.
//!
//! A huge temporary that several kernels read cannot be a tile's scratch. If a `chain` runs through
//! them all, only a slice of it need exist at a time. `merge` may then make the kernels one.

use rustc_hash::FxHashSet;

use super::chain::Chain;
use super::{Aim, Context, Group, group, merge};
use crate::graph::{Action, Home, Kind, ValueId, Var};

pub struct Slicing {
    /// The numbers of its groups.
    pub groups: std::ops::Range<usize>,
    pub extent: usize,
    /// How much of the extent a slice takes.
    pub size: usize,
    /// The temporaries that only it uses, each with the axis that is sliced.
    pub sliced: Vec<(ValueId, usize)>,
}

/// When a group runs, if it lay between the first and the last of a slicing.
#[derive(Clone, Copy, PartialEq)]
enum Timing {
    Before,
    /// With its loop in the chain.
    Within(Var),
    After,
}

/// One way to arrange the groups from one that stores a large temporary.
struct Proposal {
    timings: Vec<Timing>,
    /// Without the numbers of its groups.
    slicing: Slicing,
    merged: Option<Group>,
    /// What their large temporaries would then take.
    bytes: usize,
}

pub fn slice(cx: Context<'_>, aim: Aim, mut groups: Vec<Group>) -> (Vec<Group>, Vec<Slicing>) {
    let (graph, is_large) = (cx.graph, cx.large_values(aim));
    let budget = cx.target.scratch_budget.saturating_mul(cx.target.threads);
    let (mut slicings, mut first) = (Vec::new(), 0);
    while let Some(group) = groups.get(first) {
        let large = group.stored().filter(|&id| is_large(id) && graph.storage(id) == id);
        let best = large.max_by_key(|&id| graph.bytes(id)).and_then(|seed| {
            let member = group.member(seed).expect("it is stored there");
            let mut axes: Vec<_> =
                group.outer.iter().filter_map(|var| member.axis(graph, var)).collect();
            axes.sort_by_key(|&axis| std::cmp::Reverse(cx.layouts[seed.get()].strides[axis]));
            let proposals =
                axes.iter().filter_map(|&axis| propose(cx, aim, &groups[first..], seed, axis));
            // Of those that fit, the outermost axis has the longest runs.
            proposals.min_by_key(|proposal| proposal.bytes.max(budget))
        });
        first = best.map_or(first + 1, |best| adopt(best, first, &mut groups, &mut slicings));
    }
    (groups, slicings)
}

/// Slices along one axis of `seed`, which the first of the `groups` stores.
fn propose(
    cx: Context<'_>,
    aim: Aim,
    groups: &[Group],
    seed: ValueId,
    axis: usize,
) -> Option<Proposal> {
    let (graph, is_large) = (cx.graph, cx.large_values(aim));
    let mut chain = Chain::new(cx, seed, axis, is_large);
    let timings = time(cx, aim, groups, &mut chain);
    let within = groups.iter().zip(&timings).filter_map(|(group, timing)| match timing {
        Timing::Within(var) => Some((group, *var)),
        _ => None,
    });
    let within: Vec<_> = within.collect();
    let members = within.iter().flat_map(|(group, _)| &group.members);
    let inside: FxHashSet<_> = members.map(|member| member.value).collect();
    let is_private = |id: ValueId| {
        graph.value(id).home == Home::Temporary
            && cx.flow.users(id).all(|user| inside.contains(&user))
    };
    let stored = within.iter().flat_map(|(group, _)| group.stored());
    let sliced: Vec<_> =
        stored.filter(|&id| is_private(id)).filter_map(|id| Some((id, chain.axes[&id]?))).collect();
    let is_sliced = |id: ValueId| sliced.iter().any(|sliced| sliced.0 == id);
    if !is_sliced(seed) {
        return None;
    }

    let (extent, threads) = (chain.range.end, cx.target.threads);
    let step_bytes =
        sliced.iter().map(|(id, _)| graph.bytes(*id) / extent).fold(1, usize::saturating_add);
    let size = slice_size(cx, &within, step_bytes);
    let slice_bytes = size.saturating_mul(step_bytes);
    let merged = merge::merged(cx, aim, &within, seed, is_sliced)
        .map(|group| (group.least_tile_bytes(cx).saturating_mul(threads), group))
        .filter(|(bytes, _)| *bytes <= slice_bytes.max(threads * cx.most_tile_bytes()));
    if merged.is_none() && size > extent / 2 {
        return None;
    }
    let left = groups[..timings.len()].iter().flat_map(Group::stored);
    let left = left.filter(|&id| is_large(id) && graph.storage(id) == id && !is_sliced(id));
    let held = merged.as_ref().map_or(slice_bytes, |merged| merged.0);
    let bytes = left.map(|id| graph.bytes(id)).fold(held, usize::saturating_add);
    let slicing = Slicing { groups: 0..within.len(), extent, size, sliced };
    Some(Proposal { timings, slicing, merged: merged.map(|merged| merged.1), bytes })
}

/// The timing of each group, up to the last that uses a large temporary of the chain.
fn time(cx: Context<'_>, aim: Aim, groups: &[Group], chain: &mut Chain) -> Vec<Timing> {
    let (numbers, is_large) = (group::numbers(cx.graph, groups), cx.large_values(aim));
    let (mut within, mut after) = (Effects::default(), Effects::default());
    let (mut timings, mut last) = (Vec::new(), 0);
    while timings.len() <= last {
        let group = &groups[timings.len()];
        let own = Effects::of(cx, group);
        let overwrites =
            own.writes.iter().any(|id| within.reads.contains(id) && !within.writes.contains(id));
        let timing = match () {
            () if after.conflicts_with(&own) => Timing::After,
            () if chain.touches(cx, group) && !own.may_stop && !overwrites => {
                chain.extend(cx.graph, group).map_or(Timing::After, Timing::Within)
            }
            () if within.conflicts_with(&own) => Timing::After,
            () => Timing::Before,
        };
        match timing {
            Timing::Before => {}
            Timing::After => after.add(own),
            Timing::Within(_) => {
                let users =
                    own.writes.iter().filter(|&&id| is_large(id)).flat_map(|&id| cx.flow.users(id));
                last = users.map(|user| numbers[user.get()]).fold(last, usize::max);
                within.add(own);
            }
        }
        timings.push(timing);
    }
    timings
}

/// What stops groups from changing places.
#[derive(Default)]
struct Effects {
    /// The owners of the memory.
    reads: FxHashSet<ValueId>,
    writes: FxHashSet<ValueId>,
    /// Whether it is a check.
    may_stop: bool,
    /// Whether a caller could tell that it has run.
    is_visible: bool,
}

impl Effects {
    fn of(cx: Context<'_>, group: &Group) -> Self {
        let (graph, values) = (cx.graph, group.members.iter().map(|member| member.value));
        let inputs = values.clone().flat_map(|id| cx.flow.inputs(id));
        let writes: FxHashSet<_> = group.stored().map(|id| graph.storage(id)).collect();
        let may_stop = matches!(graph.stage(group.root()).action, Action::Check(_));
        let mut exprs = values.flat_map(|id| graph.exprs.reachable(&graph.stage(id).roots()));
        let is_visible = may_stop
            || writes.iter().any(|&id| matches!(graph.value(id).home, Home::Operand(_)))
            || exprs.any(|id| matches!(graph.exprs[id].kind, Kind::Call(..)));
        Self { reads: inputs.map(|&id| graph.storage(id)).collect(), writes, may_stop, is_visible }
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let disturbs =
            |a: &Self, b: &Self| a.may_stop && b.is_visible || !a.writes.is_disjoint(&b.reads);
        disturbs(self, other) || disturbs(other, self) || !self.writes.is_disjoint(&other.writes)
    }

    fn add(&mut self, other: Self) {
        self.reads.extend(other.reads);
        self.writes.extend(other.writes);
        self.may_stop |= other.may_stop;
        self.is_visible |= other.is_visible;
    }
}

/// The steps of the loop in a slice, given what the sliced temporaries take for each.
fn slice_size(cx: Context<'_>, within: &[(&Group, Var)], step_bytes: usize) -> usize {
    let (threads, mut wanted, mut least) = (cx.target.threads, 1, 1);
    let mut most = threads * cx.most_tile_bytes() / step_bytes;
    for &(group, var) in within {
        if !group.outer.contains(var) {
            // Each slice reads and writes all of a carried sum, so it may be half as large as that.
            let steps = cx.graph.bytes(group.root()) / 2 / step_bytes;
            (wanted, most) = (wanted.max(steps), most.max(steps));
        }
        // A thinner slice would spoil the group's tiles, or leave threads idle.
        let floors = group.floors(cx);
        let others = group.outer.iter().filter(|&other| other != var);
        let tiles = others
            .map(|other| group.tile[other] / floors[other].hard)
            .fold(1, usize::saturating_mul);
        wanted = wanted.max(floors[var].soft.saturating_mul(threads.div_ceil(tiles)));
        least = least.max(if group.has_gemm(cx) { floors[var].hard } else { 1 });
        // Each slice reads again any matrix that lacks the loop.
        for member in &group.members {
            let matrices =
                cx.reread_matrices(member.value, [member.vars[var]].into_iter().collect());
            wanted = matrices.map(|(bytes, _)| bytes / 4 / step_bytes).fold(wanted, usize::max);
        }
    }
    (cx.target.scratch_budget / 2 / step_bytes).max(wanted).min(most).max(least)
}

/// Orders the groups by their timings, and gives the number of the first after the slicing.
fn adopt(
    proposal: Proposal,
    first: usize,
    groups: &mut Vec<Group>,
    slicings: &mut Vec<Slicing>,
) -> usize {
    let Proposal { timings, slicing, merged, .. } = proposal;
    let (mut before, mut within, mut after) = (Vec::new(), Vec::new(), Vec::new());
    for (mut group, timing) in groups.drain(first..first + timings.len()).zip(timings) {
        match timing {
            Timing::Before => before.push(group),
            Timing::After => after.push(group),
            Timing::Within(var) => {
                (group.sliced, group.tile[var]) = (Some(var), slicing.size);
                group.carried = Some(var).filter(|&var| !group.outer.contains(var));
                group.outer.insert(var);
                within.push(group);
            }
        }
    }
    let start = first + before.len();
    match merged {
        Some(merged) => within = vec![merged],
        None => slicings.push(Slicing { groups: start..start + within.len(), ..slicing }),
    }
    let end = start + within.len();
    groups.splice(first..first, before.into_iter().chain(within).chain(after));
    end
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    const GRADIENTS: &str = "let p[i, j] = softmax[j](q[i, d] * k[j, d]);
        let loss = sum[i, e](square(p[i, j] * v[j, e]));
        (grad(loss, q), grad(loss, k), grad(loss, v))";

    #[test]
    fn sums_over_the_sliced_loop_carry_on_from_slice_to_slice() {
        let operands = "q: f32 8192 64, k: f32 8192 64, v: f32 8192 64";
        let schedule = Case::new(GRADIENTS, operands).after("schedule");
        assert!(schedule.contains("slices") && schedule.contains("carried"), "{schedule}");
        assert!(!schedule.contains("stored whole, f32 [8192, 8192]"), "{schedule}");
    }

    #[test]
    fn small_temporaries_are_not_sliced() {
        let operands = "q: f32 256 64, k: f32 256 64, v: f32 256 64";
        assert!(!Case::new(GRADIENTS, operands).after("schedule").contains("slices"));
    }
}
