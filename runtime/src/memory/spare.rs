//! Large results that were dropped without becoming a `Vec`. A tape drops nearly all of its own at
//! each step of training, and faulting their pages in again would take a sixth of the next.

use std::alloc::Layout;
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Allocation;

/// In bytes. The greatest also bounds their sum.
pub const SIZES: RangeInclusive<usize> = 128 << 10..=256 << 20;

/// The peak may rise by this part of a result, if that saves freeing it.
const SLACK: isize = 4;

struct Spare {
    /// From the oldest.
    allocations: VecDeque<Allocation>,
    /// How much may be allocated before the results that are in use or spare take more than they did.
    room: isize,
}

fn spare() -> MutexGuard<'static, Spare> {
    static SPARE: Mutex<Spare> = Mutex::new(Spare { allocations: VecDeque::new(), room: 0 });
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// If there is none like this, it frees others to make room, so that they barely raise the peak.
pub fn take(layout: Layout) -> Option<Allocation> {
    let Spare { allocations, room } = &mut *spare();
    if let Some(place) = allocations.iter().rposition(|own| own.layout == layout) {
        return allocations.remove(place);
    }
    *room -= layout.size().cast_signed();
    // To free a large one for the sake of a little room would cost its pages again at every step.
    while let Some(oldest) = allocations.front()
        && -*room > oldest.layout.size().cast_signed() / SLACK
    {
        *room += oldest.layout.size().cast_signed();
        allocations.pop_front();
    }
    if allocations.is_empty() {
        *room = (*room).max(0);
    }
    None
}

pub fn keep(allocation: Allocation) {
    let allocations = &mut spare().allocations;
    allocations.push_back(allocation);
    while allocations.iter().map(|own| own.layout.size()).sum::<usize>() > *SIZES.end() {
        allocations.pop_front();
    }
}

/// Notes that a result of so many bytes has become a `Vec`, and will not come back.
pub fn note_departure(bytes: usize) {
    let room = &mut spare().room;
    *room = (*room + bytes.cast_signed()).min(SIZES.end().cast_signed());
}
