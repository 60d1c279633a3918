//! The values that take a schedule over its memory budget, and why each is held.

use std::fmt;

use super::fuse::Refusal;
use super::{Allocation, Context, Group, Placement, group};
use crate::graph::ValueId;

pub struct Excess {
    pub value: ValueId,
    /// Over all threads.
    pub bytes: usize,
    /// Unless only a slice or a tile of it is held.
    refusal: Option<Refusal>,
}

/// The fewest values without which the rest would fit.
pub fn find_excess(
    cx: Context<'_>,
    groups: &[Group],
    allocation: &Allocation,
    refusals: &[Option<Refusal>],
) -> Vec<Excess> {
    let mut over = allocation.scratch_bytes(groups).saturating_sub(cx.memory_budget());
    if over == 0 {
        return Vec::new();
    }
    let numbers = group::numbers(cx.graph, groups);
    let held = cx.graph.ids().filter_map(|value| {
        let (bytes, refusal) = match allocation.placements[value.get()].as_ref()? {
            Placement::Shared(room) => {
                (room.bytes, refusals[value.get()].or(Some(Refusal::Rewritten)))
            }
            Placement::Slice(room, _) => (room.bytes, None),
            Placement::Tile(room) => {
                (room.bytes.saturating_mul(groups[numbers[value.get()]].workers), None)
            }
            Placement::Draft(_) => return None,
        };
        Some(Excess { value, bytes, refusal })
    });
    let mut held: Vec<_> = held.collect();
    held.sort_by_key(|excess| std::cmp::Reverse(excess.bytes));
    held.retain(|excess| {
        let is_needed = over > 0;
        over = over.saturating_sub(excess.bytes);
        is_needed
    });
    held
}

/// The reason.
impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.refusal {
            Some(refusal) => refusal.fmt(f),
            None => f.write_str("its kernels cannot work on a smaller part of it"),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Shared => "no loop runs through all the kernels that use it",
            Self::Rewritten => "a later statement writes into it",
            Self::InputsChange => "its inputs are overwritten before it is read",
            Self::NotFollowed => "each part of its reader may need any part of it",
            Self::Slower => "computing it in its reader's tiles would be slower",
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn scores_that_are_normalised_both_ways_are_named() {
        let source = "let s[i, j] = exp(a[i, d] * b[j, d]);
            let rows[i] = sum[j](s[i, j]);
            let columns[j] = sum[i](s[i, j] / rows[i]);
            [i] = sum[j](s[i, j] / columns[j])";
        let text = Case::new(source, "a: f32 8192 64, b: f32 8192 64").report().text;
        assert!(
            text.contains("`s` must be stored") && text.contains("no loop runs through"),
            "{text}"
        );
    }
}
