//! The loop for each function of integers.

use indicial_compiler::graph::ComputeType;
use indicial_ir::Function::{self, *};

use super::primitives::{Apply, lanes};

/// The functions whose bits are the same with a sign and without.
macro_rules! of_width {
    ($T:ident, $function:expr) => {
        match $function {
            Add => Some(lanes!(|a: $T, b: $T| -> $T { a.wrapping_add(b) })),
            Sub => Some(lanes!(|a: $T, b: $T| -> $T { a.wrapping_sub(b) })),
            Mul => Some(lanes!(|a: $T, b: $T| -> $T { a.wrapping_mul(b) })),
            Neg => Some(lanes!(|a: $T| -> $T { a.wrapping_neg() })),
            Pow => Some(lanes!(plain |a: $T, b: $T| -> $T { wrapping_power(a.into(), b.into()) as $T })),
            BitAnd => Some(lanes!(|a: $T, b: $T| -> $T { a & b })),
            BitOr => Some(lanes!(|a: $T, b: $T| -> $T { a | b })),
            BitXor => Some(lanes!(|a: $T, b: $T| -> $T { a ^ b })),
            Shl => Some(lanes!(|a: $T, b: $T| -> $T { a.wrapping_shl(b as u32) })),
            CountOnes => Some(lanes!(|a: $T| -> $T { a.count_ones().into() })),
            LeadingZeros => Some(lanes!(plain |a: $T| -> $T { a.leading_zeros().into() })),
            TrailingZeros => Some(lanes!(plain |a: $T| -> $T { a.trailing_zeros().into() })),
            Eq => Some(lanes!(|a: $T, b: $T| -> u8 { u8::from(a == b) })),
            Ne => Some(lanes!(|a: $T, b: $T| -> u8 { u8::from(a != b) })),
            _ => None,
        }
    };
}

macro_rules! of_type {
    ($T:ident, $function:expr, |$x:ident| $abs:expr, $sign:expr) => {
        match $function {
            Div => lanes!(plain |a: $T, b: $T| -> $T { if b == 0 { 0 } else { a.wrapping_div(b) } }),
            Rem => lanes!(plain |a: $T, b: $T| -> $T { a.checked_rem(b).unwrap_or(0) }),
            Shr => lanes!(|a: $T, b: $T| -> $T { a.wrapping_shr(b as u32) }),
            Abs => lanes!(|$x: $T| -> $T { $abs }),
            Sign => lanes!(|$x: $T| -> $T { $sign }),
            Min => lanes!(|a: $T, b: $T| -> $T { a.min(b) }),
            Max => lanes!(|a: $T, b: $T| -> $T { a.max(b) }),
            Lt => lanes!(|a: $T, b: $T| -> u8 { u8::from(a < b) }),
            Le => lanes!(|a: $T, b: $T| -> u8 { u8::from(a <= b) }),
            Gt => lanes!(|a: $T, b: $T| -> u8 { u8::from(a > b) }),
            Ge => lanes!(|a: $T, b: $T| -> u8 { u8::from(a >= b) }),
            other => unreachable!("`{}` does not take integers", other.name()),
        }
    };
}

#[allow(clippy::unnecessary_cast, clippy::useless_conversion, reason = "one pattern serves each")]
pub fn find(function: Function, ty: ComputeType) -> Apply {
    let shared = if ty.bytes() == 4 { of_width!(u32, function) } else { of_width!(u64, function) };
    shared.unwrap_or_else(|| match ty {
        ComputeType::I32 => of_type!(i32, function, |a| a.wrapping_abs(), a.signum()),
        ComputeType::U32 => of_type!(u32, function, |a| a, a.min(1)),
        ComputeType::I64 => of_type!(i64, function, |a| a.wrapping_abs(), a.signum()),
        _ => of_type!(u64, function, |a| a, a.min(1)),
    })
}

fn wrapping_power(base: u64, exponent: u64) -> u64 {
    let bits = (0..u64::BITS - exponent.leading_zeros()).rev();
    bits.fold(1, |power: u64, bit| {
        power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { base } else { 1 })
    })
}
