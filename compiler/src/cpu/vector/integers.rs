//! The functions of integers, and of masks.

use indicial_ir::Function::{self, *};

use super::convert::{convert, is_small, small_to_float, small_to_integer};
use super::{Binary, Op, Value};
use crate::graph::{ComputeType, Primitive};
use crate::math::{Comparison, Real, Rounding};

pub fn on_masks<'a, A: Copy>(
    function: Function,
    x: Value<'a, A>,
    y: Value<'a, A>,
) -> Option<Value<'a, A>> {
    Some(match function {
        And => x.and_bits(y),
        Or => x.binary(Binary::Or, y),
        Ne => x.xor_bits(y),
        Eq => x.xor_bits(y).negated(),
        Not => x.negated(),
        _ => return None,
    })
}

pub fn apply<'a, A: Copy>(
    function: Function,
    x: Value<'a, A>,
    y: Value<'a, A>,
) -> Option<Value<'a, A>> {
    let (zero, width) = (x.pattern(0), 8 * x.ty.bytes() as u8);
    let is_native = x.ty.is_signed() && (width == 32 || x.section.features.has_longs);
    let inverted = |own: Value<'a, A>| own.xor_bits(x.pattern(u64::MAX));
    Some(match function {
        Add => x.add_bits(y),
        Sub => x.binary(Binary::SubBits, y),
        Mul => product(x, y),
        Div | Rem => divide(function.into(), x, y),
        Neg => zero.binary(Binary::SubBits, x),
        Abs if x.ty.is_signed() => apply(Max, x, apply(Neg, x, x)?)?,
        Abs => x,
        Sign if x.ty.is_signed() => apply(Max, apply(Min, x, x.pattern(1))?, x.pattern(u64::MAX))?,
        Sign => Value::select(x.is(Comparison::Equal, zero), zero, x.pattern(1)),
        Min if is_native => x.binary(Binary::LesserBits, y),
        Max if is_native => x.binary(Binary::GreaterBits, y),
        Min => Value::select(less(x, y), x, y),
        Max => Value::select(less(x, y), y, x),
        BitAnd => x.and_bits(y),
        BitOr => x.binary(Binary::Or, y),
        BitXor => x.xor_bits(y),
        Shl => x.binary(Binary::ShiftLeft, y),
        Shr if is_native => x.binary(Binary::ShiftRightSigned, y),
        Shr if x.ty.is_signed() => {
            let sign = zero.binary(Binary::SubBits, x.with(Op::ShiftDown(width - 1), &[]));
            x.xor_bits(sign).binary(Binary::ShiftRight, y).xor_bits(sign)
        }
        Shr => x.binary(Binary::ShiftRight, y),
        CountOnes => count_ones(x),
        LeadingZeros => {
            let smear = |own: Value<'a, A>, n: u32| {
                own.binary(Binary::Or, own.with(Op::ShiftDown(1u8 << n), &[]))
            };
            count_ones(inverted((0..width.ilog2()).fold(x, smear)))
        }
        TrailingZeros => count_ones(inverted(x).and_bits(x.add_bits(x.pattern(u64::MAX)))),
        Eq => x.is(Comparison::Equal, y),
        Ne => x.is(Comparison::Equal, y).negated(),
        Lt => less(x, y),
        Gt => less(y, x),
        Le => less(y, x).negated(),
        Ge => less(x, y).negated(),
        _ => return None,
    })
}

fn less<'a, A: Copy>(x: Value<'a, A>, y: Value<'a, A>) -> Value<'a, A> {
    let signed =
        |own: Value<'a, A>| if own.ty.is_signed() { own } else { own.xor_bits(own.constant(-0.0)) };
    signed(x).is(Comparison::Less, signed(y))
}

pub fn product<'a, A: Copy>(x: Value<'a, A>, y: Value<'a, A>) -> Value<'a, A> {
    if x.ty.bytes() == 4 || x.section.features.has_longs {
        return x.binary(Binary::MulBits, y);
    }
    let across =
        |high: Value<'a, A>, low| high.with(Op::ShiftDown(32), &[]).binary(Binary::MulHalves, low);
    let middle = across(x, y).add_bits(across(y, x)).with(Op::ShiftUp(32), &[]);
    x.binary(Binary::MulHalves, y).add_bits(middle)
}

/// `Div`, `Rem` or `Modulo`. The quotient of small integers in `f64` is never rounded up to a
/// whole number, so it truncates to theirs.
pub fn divide<'a, A: Copy>(primitive: Primitive, x: Value<'a, A>, y: Value<'a, A>) -> Value<'a, A> {
    if x.ty.bytes() == 8 && x.section.features.has_longs {
        return divide_longs(primitive, x, y);
    }
    let [dividend, divisor] = [x, y].map(small_to_float);
    let (zero, quotient) =
        (divisor.constant(0.0), (dividend / divisor).rounded(Rounding::TowardZero));
    let rest = (-quotient).mul_add(divisor, dividend);
    let value = match primitive {
        Primitive::Function(Div) => quotient,
        Primitive::Modulo => Value::select(rest.is_below(0.0), rest + divisor.abs(), rest),
        _ => rest,
    };
    let value = Value::select(divisor.is(Comparison::Equal, zero), zero, value);
    let value = convert(small_to_integer(value), x.ty);
    match x.ty {
        ComputeType::I32 | ComputeType::U32 => value,
        _ => value.or_fall_back(is_small(x).and_bits(is_small(y)), primitive, [x, y]),
    }
}

/// On their sizes, in two steps that each take a little less than the quotient of what is left. The
/// second leaves at most one divisor too much.
fn divide_longs<'a, A: Copy>(
    primitive: Primitive,
    x: Value<'a, A>,
    y: Value<'a, A>,
) -> Value<'a, A> {
    use ComputeType::{F64, I64};
    let (zero, one) = (x.section.number(I64, 0.0), x.section.number(I64, 1.0));
    let minus = |a: Value<'a, A>, b| a.binary(Binary::SubBits, b);
    let signs = [x, y].map(|own| {
        if x.ty.is_signed() { own.binary(Binary::ShiftRightSigned, own.pattern(63)) } else { zero }
    });
    let signed = |own: Value<'a, A>, sign| {
        if x.ty.is_signed() { minus(own.xor_bits(sign), sign) } else { own.bits_as(I64) }
    };
    let (dividend, divisor) = (signed(x, signs[0]), signed(y, signs[1]));
    let reciprocal = x.section.number(F64, 1.0 - 4.0 * f64::EPSILON) / convert(divisor, F64);
    let estimate = |own| (convert(own, F64) * reciprocal).giving(I64, Op::Convert, &[]);

    // Halved, any dividend is a signed number.
    let first = estimate(dividend.with(Op::ShiftDown(1), &[])).with(Op::ShiftUp(1), &[]);
    let rest = minus(dividend, product(first, divisor));
    let second = estimate(rest);
    let rest = minus(rest, product(second, divisor));
    let is_done = rest.is(Comparison::Less, divisor);
    let value = if primitive == Div.into() {
        let quotient = first.add_bits(second).add_bits(Value::select(is_done, zero, one));
        signed(quotient, signs[0].xor_bits(signs[1]))
    } else {
        let rest = signed(Value::select(is_done, rest, minus(rest, divisor)), signs[0]);
        match primitive {
            Primitive::Modulo => {
                Value::select(rest.is(Comparison::Less, zero), rest.add_bits(divisor), rest)
            }
            _ => rest,
        }
    };
    let is_usual = minus(divisor, one).with(Op::ShiftDown(61), &[]).is(Comparison::Equal, zero);
    value.bits_as(x.ty).or_fall_back(is_usual, primitive, [x, y])
}

/// Looks up the count of each half of a byte, and adds those.
fn count_ones<A: Copy>(x: Value<'_, A>) -> Value<'_, A> {
    if x.section.features.counts_ones {
        return x.with(Op::CountOnes, &[]);
    }
    let table =
        x.section.push(Op::Table(std::array::from_fn(|half| half.count_ones() as u8)), x.ty, &[]);
    let [low, high] = [x, x.with(Op::ShiftDown(4), &[])].map(|own| {
        table.binary(Binary::LookUpBytes, own.and_bits(x.pattern(u64::from_ne_bytes([15; 8]))))
    });
    match x.ty.bytes() {
        4 => product(low.add_bits(high), x.pattern(0x0101_0101)).with(Op::ShiftDown(24), &[]),
        _ => low.add_bits(high).binary(Binary::SumBytes, x.pattern(0)),
    }
}
