//! The innermost of a nest's outer loops, with its lookups: positions that are read from a table,
//! and move whole rows.

use indicial_compiler::cpu::program::{Lookup, Nest};
use indicial_compiler::graph::{Range, Var};
use indicial_ir::ElementType;
use smallvec::{SmallVec, smallvec};

use super::Slot;
use crate::arguments::read_integer;

/// How many steps have their positions read at a time.
const BATCH: usize = 256;
/// Rows are prefetched about this many points ahead, so that several are on their way at once.
const POINTS_AHEAD: usize = 512;

pub(super) struct Line<'a> {
    nest: &'a Nest,
    length: usize,
    /// For each slot: its stride along the line, and where it is at the current step.
    strides: SmallVec<[i64; 16]>,
    moved: SmallVec<[Slot; 16]>,
    /// For each lookup, those of a batch.
    positions: SmallVec<[i64; 16]>,
    steps_ahead: usize,
}

/// A hash spreads the popular rows, and leaves neighbours together, which may share a cache line.
fn owner_of(position: i64, owners: usize) -> usize {
    const GOLDEN: u32 = 0x9e37_79b9;
    let hash = ((position >> 2) as u32).wrapping_mul(GOLDEN);
    ((u64::from(hash) * owners as u64) >> u32::BITS) as usize
}

/// Reads clamped positions, from a `table` whose lanes run along the line.
unsafe fn read(lookup: &Lookup, table: Slot, positions: &mut [i64]) {
    let last = lookup.length as i64 - 1;
    for (step, position) in positions.iter_mut().enumerate() {
        let at = table.moved(0, step).at;
        // SAFETY: a lookup's access is affine and in range.
        *position = unsafe {
            match lookup.element {
                ElementType::I64 => at.cast::<i64>().read().min(last).max(0),
                element => read_integer(element, at).clamp(0, last.into()) as i64,
            }
        };
    }
}

impl<'a> Line<'a> {
    /// Its variable and length, unless it has one step. Each step covers so many `points`.
    #[inline]
    pub fn new(nest: &'a Nest, along: Option<(Var, usize)>, points: usize) -> Self {
        let length = along.map_or(1, |along| along.1);
        Self {
            nest,
            length,
            strides: nest
                .accesses
                .iter()
                .map(|own| along.map_or(0, |(var, _)| own.strides[var]))
                .collect(),
            moved: smallvec![Slot::new(std::ptr::null_mut(), 0, 0); nest.accesses.len()],
            positions: smallvec![0; nest.lookups.len() * length.min(BATCH)],
            steps_ahead: (POINTS_AHEAD / points).clamp(1, 8),
        }
    }

    /// Gives `run` the slots at each step in order, leaving out the rows of other owners.
    ///
    /// # Safety
    ///
    /// The slots are at the start of a line of the nest's points.
    #[inline]
    pub unsafe fn visit(
        &mut self,
        slots: &[Slot],
        [owner, owners]: [usize; 2],
        mut run: impl FnMut(&mut [Slot]),
    ) {
        let (lookups, strides, moved) =
            (&self.nest.lookups[..], &self.strides[..], &mut self.moved[..]);
        let (positions, room, mut owned) =
            (&mut self.positions[..], self.length.min(BATCH), [0u8; BATCH]);
        for batch in Range::new(0, self.length).chunks(BATCH) {
            for (lookup, positions) in lookups.iter().zip(positions.chunks_mut(room)) {
                let table = Slot { lane: strides[lookup.access], ..slots[lookup.access] };
                // SAFETY: the batch is on the line.
                unsafe { read(lookup, table.moved(0, batch.start), &mut positions[..batch.len()]) };
            }
            let mut count = 0;
            let is_owned = |step: usize| owners == 1 || owner_of(positions[step], owners) == owner;
            for step in 0..batch.len() {
                owned[count] = step as u8;
                count += usize::from(is_owned(step));
            }
            for n in 0..count {
                let [step, later] =
                    [n, (n + self.steps_ahead).min(count - 1)].map(|n| usize::from(owned[n]));
                for ((moved, slot), stride) in moved.iter_mut().zip(slots).zip(strides) {
                    *moved = slot.moved_by(stride.wrapping_mul((batch.start + step) as i64));
                }
                for (number, lookup) in lookups.iter().enumerate() {
                    let [now, then] =
                        [step, later].map(|step| positions[number * room + step] * lookup.stride);
                    let slot = &mut moved[lookup.slot];
                    (slot.at, slot.ahead) =
                        (slot.at.wrapping_offset(now as isize), then.wrapping_sub(now));
                }
                run(moved);
            }
        }
    }
}
