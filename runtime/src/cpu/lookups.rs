//! A nest's lookups: positions that are read from a table, and move whole rows.

use indicial_compiler::cpu::program::{Lookup, Nest};
use indicial_compiler::graph::{Range, Var};

use super::Slot;
use crate::arguments::read_integer;

/// How many steps of a line are sorted into owned and not owned at a time.
const BATCH: usize = 256;
/// Rows are prefetched about this many points ahead, so that several are on their way at once.
const POINTS_AHEAD: usize = 512;

/// The position so many `steps` along a variable from the slots, which is a point of the nest.
#[inline(always)]
unsafe fn position(
    nest: &Nest,
    lookup: &Lookup,
    slots: &[Slot],
    (var, steps): (Var, usize),
) -> i64 {
    let moved =
        if steps == 0 { 0 } else { nest.accesses[lookup.access].strides[var] * steps as i64 };
    // SAFETY: a lookup's access is affine and in range.
    let position = unsafe { read_integer(lookup.element, slots[lookup.access].moved_by(moved).at) };
    position.clamp(0, lookup.length as i128 - 1) as i64
}

/// Whether the row of the output there belongs to this owner. A hash spreads the popular rows, and
/// leaves neighbours together, which may share a cache line.
///
/// # Safety
///
/// The slots, moved by `at`, are at a point of the nest.
#[inline(always)]
pub(super) unsafe fn is_owned(
    nest: &Nest,
    slots: &[Slot],
    at: (Var, usize),
    [owner, owners]: [usize; 2],
) -> bool {
    const GOLDEN: u32 = 0x9e37_79b9;
    owners == 1 || {
        // SAFETY: as the caller promises.
        let hash = ((unsafe { position(nest, &nest.lookups[0], slots, at) } / 4) as u32)
            .wrapping_mul(GOLDEN);
        (u64::from(hash) * owners as u64) >> u32::BITS == owner as u64
    }
}

/// Moves slots to their looked-up positions, and has them prefetch from those at a `later` point.
///
/// # Safety
///
/// The slots are at a point of the nest, as is the later one.
#[inline(always)]
pub(super) unsafe fn apply(nest: &Nest, slots: &mut [Slot], later: Option<(Var, usize)>) {
    for lookup in &nest.lookups {
        // SAFETY: as the caller promises.
        let offset = |at| unsafe { position(nest, lookup, slots, at) } * lookup.stride;
        let (now, then) = (offset((0, 0)), later.map(offset));
        let slot = &mut slots[lookup.slot];
        *slot = Slot {
            ahead: then.map_or(slot.ahead, |then| then.wrapping_sub(now)),
            ..slot.moved_by(now)
        };
    }
}

/// Visits the owned steps of a line in order, each with a later one to prefetch for. A step has so
/// many `points`.
///
/// # Safety
///
/// The slots are at the start of the line.
#[inline(always)]
pub(super) unsafe fn along(
    nest: &Nest,
    slots: &[Slot],
    (var, length): (Var, usize),
    points: usize,
    owner: [usize; 2],
    mut visit: impl FnMut(usize, Option<usize>),
) {
    let distance =
        if nest.lookups.is_empty() { BATCH } else { (POINTS_AHEAD / points).clamp(1, 8) };
    let mut owned = [0u8; BATCH];
    for batch in Range::new(0, length).chunks(BATCH) {
        let mut count = 0;
        for step in 0..batch.len() {
            owned[count] = step as u8;
            // SAFETY: the step is on the line.
            count +=
                usize::from(unsafe { is_owned(nest, slots, (var, batch.start + step), owner) });
        }
        let step = |n: usize| (n < count).then(|| batch.start + usize::from(owned[n]));
        (0..count).for_each(|n| visit(batch.start + usize::from(owned[n]), step(n + distance)));
    }
}
