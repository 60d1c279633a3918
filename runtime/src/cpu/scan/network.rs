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
    let sort = vectorised!(|keys: &mut [Keys]| bitonic_sort(keys));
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

/// Batcher's bitonic sort, in the form that always puts the lesser first. Keys past the end count as
/// infinite, and so never move. Up to three levels are taken at a time, in registers.
#[inline(always)]
fn bitonic_sort(keys: &mut [Keys]) {
    for merged in 1..=keys.len().next_power_of_two().ilog2() {
        let first = (merged - 1) % 3 + 1;
        match first {
            1 => levels::<2, true>(keys, 1 << merged),
            2 => levels::<4, true>(keys, 1 << merged),
            _ => levels::<8, true>(keys, 1 << merged),
        }
        for left in (3..=merged - first).rev().step_by(3) {
            levels::<8, false>(keys, 1 << left);
        }
    }
}

/// The levels that cut each `block` into `PARTS`. A merge's first level `MIRRORS` the upper half.
#[inline(always)]
fn levels<const PARTS: usize, const MIRRORS: bool>(keys: &mut [Keys], block: usize) {
    let part = block / PARTS;
    for start in (0..keys.len()).step_by(block) {
        for within in 0..part {
            let place = |n: usize| {
                start
                    + n * part
                    + if MIRRORS && n >= PARTS / 2 { part - 1 - within } else { within }
            };
            let mut held = [[f64::INFINITY; NETWORK_LINES]; PARTS];
            for (n, own) in held.iter_mut().enumerate() {
                *own = *keys.get(place(n)).unwrap_or(&[f64::INFINITY; NETWORK_LINES]);
            }
            exchange(&mut held, if MIRRORS { PARTS - 1 } else { PARTS / 2 });
            exchange(&mut held, PARTS / 4);
            exchange(&mut held, PARTS / 8);
            for (n, own) in held.into_iter().enumerate() {
                if let Some(key) = keys.get_mut(place(n)) {
                    *key = own;
                }
            }
        }
    }
}

/// Orders each pair whose places differ in these `bits`.
#[inline(always)]
fn exchange<const PARTS: usize>(held: &mut [Keys; PARTS], bits: usize) {
    for low in 0..PARTS {
        if low < low ^ bits {
            let (a, b) = (held[low], held[low ^ bits]);
            for lane in 0..NETWORK_LINES {
                held[low][lane] = if a[lane] < b[lane] { a[lane] } else { b[lane] };
                held[low ^ bits][lane] = if a[lane] > b[lane] { a[lane] } else { b[lane] };
            }
        }
    }
}
