//! The functions of real floats. Some have rare arguments that take the slow way.

use indicial_ir::Function;

use super::convert::convert;
use super::{Binary, Value};
use crate::graph::ComputeType;
use crate::math::{self, Comparison, Real};

pub fn apply<'a, A: Copy>(
    function: Function,
    x: Value<'a, A>,
    y: Value<'a, A>,
) -> Option<Value<'a, A>> {
    let (value, is_covered) = match function {
        Function::Sin => (math::sin(x), math::is_reducible(x)),
        Function::Cos => (math::cos(x), math::is_reducible(x)),
        Function::Tan => (math::tan(x), math::is_reducible(x)),
        Function::Rem => (math::remainder(x, y), math::has_short_quotient(x, y)),
        Function::Pow if x.ty == ComputeType::F32 => {
            let [base, exponent] = [x, y].map(|own| convert(own, ComputeType::F64));
            (
                convert(math::regular_power(base, exponent), ComputeType::F32),
                is_regular_power(base, exponent),
            )
        }
        _ => return math::test(function, x, y).or_else(|| math::evaluate(function, x, y)),
    };
    Some(value.or_fall_back(is_covered, function.into(), [x, y]))
}

/// A base of +0 counts too, since that is common and the formula is exact for it.
fn is_regular_power<'a, A: Copy>(base: Value<'a, A>, exponent: Value<'a, A>) -> Value<'a, A> {
    let zero = base.constant(0.0);
    let is_zero = base.bits_as(ComputeType::I64).is(Comparison::Equal, zero);
    let is_zero = is_zero.and_bits(exponent.is(Comparison::NotEqual, zero));
    let is_finite = (base + exponent.abs()).is_below(f64::INFINITY);
    zero.is(Comparison::Less, base).binary(Binary::Or, is_zero).and_bits(is_finite)
}
