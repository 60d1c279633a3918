//! Rust's `as` between real types, and rounding to the types that a compute type stands in for.

use indicial_ir::ElementType;

use super::{Binary, Op, Value};
use crate::graph::ComputeType::{self, Bool, F32, F64, I32, I64, U32, U64};
use crate::graph::Primitive;
use crate::math::{Comparison, Real, Rounding};

/// An integer is *small* if its size is less than this. Added to [`MAGIC`], it is then exactly the
/// low bits of an `f64`, which converts it either way.
const SMALL: f64 = (1u64 << 51) as f64;
const MAGIC: f64 = 3.0 * SMALL;

pub fn convert<A: Copy>(x: Value<'_, A>, to: ComputeType) -> Value<'_, A> {
    let (section, primitive) = (x.section, Primitive::Convert(to));
    let down = |bits: u8| x.with(Op::ShiftDown(bits), &[]);
    match (x.ty, to) {
        (from, _) if from == to => x,
        (Bool, _) => Value::select(x, section.number(to, 1.0), section.number(to, 0.0)),
        (I32 | U32, I32 | U32) | (I64 | U64, I64 | U64) => x.bits_as(to),
        (I32 | U32 | I64 | U64, I32 | U32 | I64 | U64) | (I32 | F32 | F64, F32 | F64) => {
            x.giving(to, Op::Convert, &[])
        }
        (I64, _) if section.features.has_longs => x.giving(to, Op::Convert, &[]),
        (U32, F32) => {
            let [high, low] = [down(16), x.and_bits(x.pattern(0xffff))]
                .map(|half| convert(half.bits_as(I32), F32));
            high.mul_add(high.constant(65536.0), low)
        }
        (U32, _) => small_to_float(x),
        (I64 | U64, F64) => {
            let high = convert(down(32), if x.ty == I64 { I32 } else { U32 });
            let [high, low] = [high, x.and_bits(x.pattern(u32::MAX.into()))].map(small_to_float);
            high.mul_add(high.constant((1u64 << 32) as f64), low)
        }
        (I64 | U64, _) => {
            convert(small_to_float(x), F32).or_fall_back(is_small(x), primitive, [x; 2])
        }
        (F32, I32) | (F64, I64) if to == I32 || section.features.has_longs => {
            let least = -2f64.powi(8 * to.bytes() as i32 - 1);
            let x = without_nan(x).at_least(least);
            Value::select(
                x.is_below(-least),
                x.giving(to, Op::Convert, &[]),
                section.number(to, f64::INFINITY),
            )
        }
        (F32, _) => convert(convert(x, F64), to),
        _ => {
            let (least, most) = to.element().integer_range().expect("it is an integer");
            let whole = without_nan(x)
                .at_least(least as f64)
                .at_most(most as f64)
                .rounded(Rounding::TowardZero);
            let integer = convert(small_to_integer(whole), to);
            if to.bytes() == 4 {
                return integer;
            }
            integer.or_fall_back(whole.abs().is_below(SMALL), primitive, [x; 2])
        }
    }
}

fn without_nan<A: Copy>(x: Value<'_, A>) -> Value<'_, A> {
    Value::select(x.is(Comparison::Equal, x), x, x.constant(0.0))
}

/// For an integer of 64 bits.
pub fn is_small<A: Copy>(x: Value<'_, A>) -> Value<'_, A> {
    let excess = match x.ty {
        I64 => x.add_bits(x.pattern(SMALL as u64)).with(Op::ShiftDown(52), &[]),
        _ => x.with(Op::ShiftDown(51), &[]),
    };
    excess.is(Comparison::Equal, x.pattern(0))
}

pub fn small_to_float<A: Copy>(x: Value<'_, A>) -> Value<'_, A> {
    if x.ty == I32 {
        return convert(x, F64);
    }
    let (bits, magic) = (convert(x, I64).bits_as(F64), x.section.number(F64, MAGIC));
    bits.add_bits(magic) - magic
}

/// From an `F64` that is a small whole number.
pub fn small_to_integer<A: Copy>(x: Value<'_, A>) -> Value<'_, A> {
    (x + x.constant(MAGIC)).binary(Binary::SubBits, x.constant(MAGIC)).bits_as(I64)
}

pub fn narrow<A: Copy>(x: Value<'_, A>, element: ElementType) -> Option<Value<'_, A>> {
    let spare = 8 * (x.ty.bytes() - element.bytes()) as u8;
    Some(match (x.ty, element) {
        (I32, ElementType::U8 | ElementType::U16) => {
            x.and_bits(x.pattern((u32::MAX >> spare).into()))
        }
        (I32, _) => x
            .with(Op::ShiftUp(spare), &[])
            .binary(Binary::ShiftRightSigned, x.pattern(spare.into())),
        (F32, ElementType::Bf16) => {
            let is_odd = x.with(Op::ShiftDown(16), &[]).and_bits(x.pattern(1));
            let nearest = x.add_bits(x.pattern(0x7fff)).add_bits(is_odd);
            let quiet = x.binary(Binary::Or, x.pattern(0x40_0000));
            Value::select(x.is(Comparison::Equal, x), nearest, quiet)
                .and_bits(x.pattern(0xffff_0000))
        }
        (F32, _) => {
            // Adding a number with the half's last place as its own rounds to that place.
            let (size, infinity) = (x.abs(), x.constant(f64::INFINITY));
            let binade = size.and_bits(infinity).at_least(half::f16::MIN_POSITIVE.into());
            let shift = binade * x.constant(f64::from(1 << 13));
            let overflows = x.constant(65520.0).is(Comparison::LessOrEqual, size);
            Value::select(overflows, infinity, size + shift - shift).with_sign_of(x)
        }
        _ => return None,
    })
}
