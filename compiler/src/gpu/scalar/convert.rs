//! Rust's `as`, and rounding to the types that a compute type stands in for.

use indicial_ir::ElementType;

use super::{Number, float, type_of};
use crate::gpu::shader::{Ty, Unary, Val};
use crate::graph::ComputeType;

pub fn convert(value: Number<'_>, to: ComputeType) -> Number<'_> {
    let ty = type_of(to);
    let re = match value.re.ty {
        Ty::Bool if to == ComputeType::I64 => value.re.cast(Ty::I32),
        Ty::I32 if to == ComputeType::I64 => value.re,
        Ty::I32 if to == ComputeType::U64 => value.re.cast(Ty::I64).cast(ty),
        Ty::U32 if to == ComputeType::I64 => value.re.cast(Ty::U64).cast(ty),
        from if from.is_float() && to.is_integer() => saturated(value.re, ty),
        _ => value.re.cast(ty),
    };
    Number { re, im: to.is_complex().then(|| value.im.map_or(re.like(0), |im| im.cast(ty))) }
}

fn saturated(value: Val<'_>, ty: Ty) -> Val<'_> {
    let digits = 8 * ty.bytes() as u32 - u32::from(ty.is_signed());
    let (greatest, ceiling) = (u64::MAX >> (64 - digits), 2f64.powi(digits as i32));
    let (least, floor) = if ty.is_signed() { (!greatest, -ceiling) } else { (0, 0.0) };
    let value = float::is_nan(value).choose(value.like(0), value);
    let (is_low, is_high) = (value.le(floor), value.ge(ceiling));
    let inside = (is_low | is_high).choose(value.like(0), value).cast(ty);
    is_low.choose(inside.like(least), is_high.choose(inside.like(greatest), inside))
}

pub fn narrow(value: Val<'_>, element: ElementType) -> Val<'_> {
    match value.ty {
        Ty::F32 => narrow_float(value, element),
        Ty::F64 => narrow_float(rounded_to_odd(value), element).cast(Ty::F64),
        _ => narrow_integer(value, element),
    }
}

/// Wraps an integer to a type of at most 32 bits, and gives it in its compute type.
pub fn narrow_integer(value: Val<'_>, element: ElementType) -> Val<'_> {
    let (word, spare) = (value.cast(Ty::U32), 32 - 8 * element.bytes());
    match element {
        ElementType::U32 => word,
        ElementType::Usize => word.cast(Ty::U64),
        ElementType::U8 | ElementType::U16 => (word << spare >> spare).cast(Ty::I32),
        _ => (word << spare).cast(Ty::I32) >> spare,
    }
}

fn narrow_float(value: Val<'_>, element: ElementType) -> Val<'_> {
    let (half, dropped) = if element == ElementType::F16 { (Ty::F16, 13) } else { (Ty::Bf16, 16) };
    if value.builder.has_halves {
        return value.cast(half).cast(Ty::F32);
    }
    let size = value.to_bits() & 0x7fff_ffff;
    let nearest = (size + ((1 << (dropped - 1)) - 1) + (size >> dropped & 1)) >> dropped << dropped;
    let mut rounded = nearest.with_bits_as(Ty::F32);
    if half == Ty::F16 {
        let (size, unit) = (size.with_bits_as(Ty::F32), 2f64.powi(-24));
        let subnormal = (size * unit.recip()).unary(Unary::RoundEven) * unit;
        rounded =
            size.lt(1024.0 * unit).choose(subnormal, size.lt(65520).choose(rounded, f64::INFINITY));
    }
    let signed = (rounded.to_bits() | value.to_bits() & 0x8000_0000_u64).with_bits_as(Ty::F32);
    float::is_nan(value).choose(value.like(f64::NAN), signed)
}

/// Rounds to odd, so that rounding again to a half is right for the original: `element::sticky`.
fn rounded_to_odd(value: Val<'_>) -> Val<'_> {
    let nearest = value.cast(Ty::F32);
    let [back, size] = [nearest.cast(Ty::F64), value].map(|value| value.unary(Unary::Abs));
    let (is_above, is_below) = (back.gt(size), back.lt(size));
    let bits = (nearest.to_bits() - is_above.cast(Ty::U32)) | (is_above | is_below).cast(Ty::U32);
    float::is_nan(value).choose(nearest, bits.with_bits_as(Ty::F32))
}
