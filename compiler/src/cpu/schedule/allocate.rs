//! Where each temporary lives: in the workspace that all threads share, or in a worker's scratch.

use super::{Context, Group, Slicing, group};
use crate::cpu::cost::Layout;
use crate::cpu::program::ALIGN;
use crate::graph::{Action, Home, Range, Sizes, Stage, ValueId, dense};

/// Rows of at least this many bytes are spaced out.
const LONG_ROW: usize = 2048;

pub struct Allocation {
    /// For each value, if it is a temporary that owns memory.
    pub placements: Vec<Option<Placement>>,
    /// For each value, with the strides that it has there.
    pub layouts: Vec<Layout>,
    pub shared_bytes: usize,
    /// For each group: what each of its workers holds from step to step, and what one step needs
    /// besides to pack its matrices.
    pub held_bytes: Vec<usize>,
    pub packing_bytes: Vec<usize>,
}

#[derive(Clone)]
pub enum Placement {
    Shared(Room),
    /// Only the current slice of this axis.
    Slice(Room, usize),
    /// Only the current tile, in a worker's scratch.
    Tile(Room),
    /// In the memory of this result, which its last stage then finishes in place.
    Draft(ValueId),
}

impl Placement {
    pub fn room(&self) -> Option<&Room> {
        match self {
            Self::Shared(room) | Self::Slice(room, _) | Self::Tile(room) => Some(room),
            Self::Draft(_) => None,
        }
    }
}

#[derive(Clone)]
pub struct Room {
    pub offset: usize,
    pub bytes: usize,
    /// How much of each axis it holds.
    pub shape: Sizes,
}

/// Sizes saturate, so that one past any real memory fails to allocate and is reported.
pub fn padded(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(ALIGN).unwrap_or(usize::MAX)
}

pub fn allocate(cx: Context<'_>, groups: &[Group], slicings: &[Slicing]) -> Allocation {
    let (graph, numbers) = (cx.graph, group::numbers(cx.graph, groups));
    let mut all = Allocation {
        placements: vec![None; graph.values.len()],
        layouts: cx.layouts.to_vec(),
        shared_bytes: 0,
        held_bytes: vec![0; groups.len()],
        packing_bytes: vec![0; groups.len()],
    };
    // The shared temporaries that are still needed, by their offsets, each with its last group.
    let mut live: Vec<(Range, usize)> = Vec::new();
    for (number, group) in groups.iter().enumerate() {
        // The kernels of a slicing all run again for the next slice.
        let slicing = slicings.iter().find(|slicing| slicing.groups.contains(&number));
        live.retain(|(_, last)| *last >= slicing.map_or(number, |slicing| slicing.groups.start));
        let draft = draft(cx, group);
        for member in group.members.iter().rev() {
            // A blank temporary has no stage, and so is placed when it is first written.
            let id = graph.storage(member.value);
            if graph.value(id).home != Home::Temporary || all.placements[id.get()].is_some() {
                continue;
            }
            let mut shape = graph.value(id).shape.clone();
            let placement = if Some(id) == draft {
                all.layouts[id.get()].strides = cx.layouts[group.root().get()].strides.clone();
                Placement::Draft(group.root())
            } else if member.is_stored {
                // A guard may read a table that its stage does not.
                let least = if graph.tables.contains(&id) { groups.len() } else { number };
                let last =
                    cx.flow.users(id).map(|user| numbers[user.get()]).fold(least, usize::max);
                let mut sliced = slicing
                    .iter()
                    .flat_map(|own| own.sliced.iter().map(|sliced| (sliced, own.size)));
                let axis = sliced.find(|(sliced, _)| sliced.0 == id).map(|(sliced, size)| {
                    shape[sliced.1] = size;
                    sliced.1
                });
                let bytes = if axis.is_some() {
                    all.space_out(cx, id, &shape)
                } else {
                    padded(graph.bytes(id))
                };
                let room = Room { offset: first_fit(&mut live, bytes, last), bytes, shape };
                all.shared_bytes = all.shared_bytes.max(room.offset.saturating_add(bytes));
                match axis {
                    Some(axis) => Placement::Slice(room, axis),
                    None => Placement::Shared(room),
                }
            } else {
                let shape = group
                    .part_shape(graph, member, &group.tile)
                    .expect("its readers follow its axes");
                let (offset, bytes) = (all.held_bytes[number], all.space_out(cx, id, &shape));
                all.held_bytes[number] = offset.saturating_add(bytes);
                Placement::Tile(Room { offset, bytes, shape })
            };
            all.placements[id.get()] = Some(placement);
        }
    }
    all
}

/// Takes the first gap that is large enough, and gives its offset.
fn first_fit(live: &mut Vec<(Range, usize)>, bytes: usize, last: usize) -> usize {
    let mut start = 0usize;
    let next = live.iter().position(|(taken, _)| {
        let fits = start.saturating_add(bytes) <= taken.start;
        start = if fits { start } else { taken.end };
        fits
    });
    live.insert(next.unwrap_or(live.len()), (Range::new(start, start.saturating_add(bytes)), last));
    start
}

impl Allocation {
    /// Sets the strides of a value of which only a part is held, and gives the bytes of that.
    fn space_out(&mut self, cx: Context<'_>, id: ValueId, part: &[usize]) -> usize {
        let (unit, layout) = (cx.graph.value(id).element.bytes(), &mut self.layouts[id.get()]);
        let mut shape = Sizes::from_slice(part);
        // Long rows are aligned, and kept off multiples of the cache's way size.
        if let [.., _, innermost] = layout.order[..]
            && let row @ LONG_ROW.. = shape[innermost].saturating_mul(unit)
        {
            shape[innermost] = (row.div_ceil(ALIGN) | 1).saturating_mul(ALIGN) / unit;
        }
        layout.strides = dense(&shape, layout.order.iter().copied(), unit);
        padded(shape.into_iter().fold(unit, usize::saturating_mul))
    }

    /// The most that it takes at a time, apart from the buffers that steps pack into.
    pub fn scratch_bytes(&self, groups: &[Group]) -> usize {
        let held = groups
            .iter()
            .zip(&self.held_bytes)
            .map(|(group, bytes)| bytes.saturating_mul(group.workers));
        self.shared_bytes.saturating_add(held.fold(0, usize::max))
    }

    /// The member of a group that is drafted in its result.
    pub fn draft(&self, group: &Group) -> Option<ValueId> {
        let mut members = group.members.iter().map(|member| member.value);
        members.find(|id| matches!(self.placements[id.get()], Some(Placement::Draft(_))))
    }
}

/// A member that is best written straight into a large result. Its arithmetic hides the wait for
/// the result's memory, as the root's could not.
fn draft(cx: Context<'_>, group: &Group) -> Option<ValueId> {
    let (graph, exprs, root) = (cx.graph, &cx.graph.exprs, group.root());
    let (result, last) = (graph.value(root), graph.stage(root));
    let is_plain = |stage: &Stage| {
        let mut positions = stage.target.iter().enumerate();
        stage.action == Action::Map && positions.all(|(axis, &at)| exprs.as_var(at) == Some(axis))
    };
    if !matches!(result.home, Home::Result(_))
        || graph.bytes(root) < cx.streamed_bytes()
        || !is_plain(last)
    {
        return None;
    }
    cx.flow.inputs(root).iter().copied().find(|&id| {
        let value = graph.value(id);
        group.member(id).is_some_and(|member| !member.is_stored)
            && (value.element, &value.shape) == (result.element, &result.shape)
            && is_plain(graph.stage(id))
            && graph.stage(id).counted == last.counted
            && exprs[graph.stage(id).body].cost > 2 * exprs[last.body].cost
            && graph.loads(&[last.body]).all(|(read, at)| read != id || *at == last.target)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temporary_takes_the_first_gap_that_is_large_enough() {
        let mut live = vec![(Range::new(64, 128), 9), (Range::new(256, 320), 9)];
        assert_eq!([128, 128, 64].map(|bytes| first_fit(&mut live, bytes, 9)), [128, 320, 0]);
        assert!(live.is_sorted_by_key(|(taken, _)| taken.start));
    }
}
