//! Sorts several lines at once, one in each lane, by a network that has no branches.

use indicial_compiler::cpu::program::{NETWORK_LENGTH, NETWORK_LINES};

use super::Lines;
use super::order::Ranked;
use crate::cpu::isa::vectorised;

/// A rank of 32 bits and then a position, as the fraction of a float: every processor has vector
/// instructions for the lesser and the greater of those.
type Keys = [f64; NETWORK_LINES];
const POSITION_BITS: u32 = NETWORK_LENGTH.ilog2();

/// # Safety
///
/// The lines are valid, go from `T` to `i64`, and are at most [`NETWORK_LENGTH`] long. `room` is
/// aligned, holds their keys, and is used by nothing else.
pub(super) unsafe fn argsort<T: Ranked>(lines: &Lines, room: *mut u8) {
    let sort = vectorised!(|keys: &mut [Keys]| merge_exchange(keys));
    for first in (0..lines.count).step_by(NETWORK_LINES) {
        let count = NETWORK_LINES.min(lines.count - first);
        // SAFETY: each position is on one of the lines, and the keys are written before they are borrowed.
        unsafe {
            for step in 0..lines.length {
                let key = |lane: usize| {
                    let rank = lines
                        .from
                        .moved(step, first + lane.min(count - 1))
                        .at
                        .cast::<T>()
                        .read()
                        .rank();
                    f64::from_bits(1f64.to_bits() | rank >> 32 << POSITION_BITS | step as u64)
                };
                room.cast::<Keys>().add(step).write(std::array::from_fn(key));
            }
            let keys = std::slice::from_raw_parts_mut(room.cast::<Keys>(), lines.length);
            sort(keys);
            for lane in 0..count {
                for (step, own) in keys.iter().enumerate() {
                    let position = own[lane].to_bits() % NETWORK_LENGTH as u64;
                    lines.to.moved(step, first + lane).at.cast::<i64>().write(position as i64);
                }
            }
        }
    }
}

/// Batcher's merge exchange, which takes any length.
#[inline(always)]
fn merge_exchange(keys: &mut [Keys]) {
    let top = keys.len().next_power_of_two() / 2;
    let halving =
        || std::iter::successors(Some(top), |own| Some(own / 2)).take_while(|&own| own > 0);
    for bit in halving() {
        exchange(keys, bit, 0, bit);
        for span in halving().take_while(|&span| span > bit) {
            exchange(keys, bit, bit, span - bit);
        }
    }
}

/// Orders each key whose place has `wanted` for this `bit`, and the one a `distance` after it.
#[inline(always)]
fn exchange(keys: &mut [Keys], bit: usize, wanted: usize, distance: usize) {
    let mut at = wanted;
    while let (Some(&a), Some(&b)) = (keys.get(at), keys.get(at + distance)) {
        for lane in 0..NETWORK_LINES {
            keys[at][lane] = if a[lane] < b[lane] { a[lane] } else { b[lane] };
        }
        for lane in 0..NETWORK_LINES {
            keys[at + distance][lane] = if a[lane] > b[lane] { a[lane] } else { b[lane] };
        }
        at = ((at | bit) + 1) & !bit | wanted;
    }
}
