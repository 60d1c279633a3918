//! Dot products of words and the tables that decode them. These loops also define what the
//! instructions of each machine must give.

use indicial_compiler::cpu::program::TABLE_LENGTH;
use indicial_compiler::graph::Dot;

use super::primitives::{Apply, lanes};

#[inline(always)]
fn of_bytes(a: u32, b: u32, is_signed: bool) -> i32 {
    let first = |field: u32| {
        if is_signed { i32::from((a >> field) as i8) } else { i32::from((a >> field) as u8) }
    };
    [0, 8, 16, 24].map(|field| first(field) * i32::from((b >> field) as i8)).into_iter().sum()
}

#[inline(always)]
fn of_shorts(a: u32, b: u32) -> i32 {
    let [low, high] =
        [0, 16].map(|field| i32::from((a >> field) as i16) * i32::from((b >> field) as i16));
    low.wrapping_add(high)
}

/// The products are exact, unless they leave the range of `f32`.
#[inline(always)]
fn of_halves(a: u32, b: u32, total: f32) -> f32 {
    let product = |half: fn(u32) -> u32| f32::from_bits(half(a)) * f32::from_bits(half(b));
    total + product(|word| word & 0xffff_0000) + product(|word| word << 16)
}

pub fn dot(dot: Dot, adds: bool) -> Apply {
    macro_rules! of_integers {
        (|$a:ident, $b:ident| $sum:expr) => {
            match adds {
                true => lanes!(|$a: u32, $b: u32, total: i32| -> i32 { total.wrapping_add($sum) }),
                false => lanes!(|$a: u32, $b: u32| -> i32 { $sum }),
            }
        };
    }
    match dot {
        Dot::MixedBytes | Dot::SmallBytes => of_integers!(|a, b| of_bytes(a, b, false)),
        Dot::SignedBytes => of_integers!(|a, b| of_bytes(a, b, true)),
        Dot::Shorts => of_integers!(|a, b| of_shorts(a, b)),
        Dot::Bf16 if adds => lanes!(|a: u32, b: u32, total: f32| -> f32 { of_halves(a, b, total) }),
        Dot::Bf16 => lanes!(|a: u32, b: u32| -> f32 { of_halves(a, b, 0.0) }),
    }
}

pub fn join_halves() -> Apply {
    lanes!(|low: u32, high: u32| -> u32 { low >> 16 | high })
}

/// Writes `count` entries of a `table`, each chosen by the low four bits of a code.
///
/// # Safety
///
/// The pointers are valid for their counts.
pub unsafe fn look_up<T: Copy + Into<u32>>(
    to: *mut T,
    table: *const T,
    codes: *const T,
    count: usize,
) {
    for lane in 0..count {
        // SAFETY: as the caller promises.
        unsafe {
            let code = codes.add(lane).read().into() as usize % TABLE_LENGTH;
            to.add(lane).write(table.add(code).read_unaligned());
        }
    }
}
