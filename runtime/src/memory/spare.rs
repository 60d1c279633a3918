//! Large results that were dropped without becoming a `Vec`. A tape drops nearly all of its own at
//! each step of training, and faulting their pages in again would take a sixth of the next.

use std::alloc::Layout;
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Allocation;

/// In bytes. The greatest also bounds their sum.
pub const SIZES: RangeInclusive<usize> = 128 << 10..=256 << 20;

struct Spare {
    /// From the oldest.
    allocations: VecDeque<Allocation>,
    /// How much may be allocated before the results that are in use or spare take more than they did.
    room: usize,
}

fn spare() -> MutexGuard<'static, Spare> {
    static SPARE: Mutex<Spare> = Mutex::new(Spare { allocations: VecDeque::new(), room: 0 });
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// If there is none like this, it frees others to make room, so that they do not raise the peak.
pub fn take(layout: Layout) -> Option<Allocation> {
    let Spare { allocations, room } = &mut *spare();
    if let Some(place) = allocations.iter().rposition(|own| own.layout == layout) {
        return allocations.remove(place);
    }
    while *room < layout.size()
        && let Some(oldest) = allocations.pop_front()
    {
        *room += oldest.layout.size();
    }
    *room = room.saturating_sub(layout.size());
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
    *room = room.saturating_add(bytes).min(*SIZES.end());
}
