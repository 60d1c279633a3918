//! The functions of real floats. Some have rare arguments that take the slow way.

use indicial_ir::Function;

use super::Value;
use super::convert::convert;
use crate::graph::ComputeType;
use crate::math;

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
            (convert(math::single_power(base, exponent), x.ty), math::is_regular_power(x, y))
        }
        Function::Pow => (math::double_power(x, y), math::is_regular_power(x, y)),
        _ => return math::test(function, x, y).or_else(|| math::evaluate(function, x, y)),
    };
    Some(value.or_fall_back(is_covered, function.into(), [x, y]))
}
