//! The arithmetic of complex numbers, in the steps that the portable executor takes.

use indicial_ir::Function::{self, *};
use smallvec::smallvec;

use super::{Binary, Parts, Value};
use crate::math::{self, Comparison, Real};

type Pair<'a, A> = [Value<'a, A>; 2];

pub fn apply<'a, A: Copy>(
    function: Function,
    a: Pair<'a, A>,
    b: Pair<'a, A>,
) -> Option<Parts<'a, A>> {
    let test = |join: Binary| {
        let [re, im] = [0, 1].map(|part| math::test(function, a[part], b[part]));
        Some(smallvec![re?.binary(join, im?)])
    };
    Some(match function {
        Re | Im => smallvec![a[usize::from(function == Im)]],
        Eq | IsFinite => return test(Binary::And),
        Ne | IsNan => return test(Binary::Or),
        Add => smallvec![a[0] + b[0], a[1] + b[1]],
        Sub => smallvec![a[0] - b[0], a[1] - b[1]],
        Mul => smallvec![a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]],
        Div => quotient(a, b).into(),
        Neg => smallvec![-a[0], -a[1]],
        Conj => smallvec![a[0], -a[1]],
        _ => return None,
    })
}

/// Smith's method.
fn quotient<'a, A: Copy>(a: Pair<'a, A>, b: Pair<'a, A>) -> Pair<'a, A> {
    let choose = |mask, yes: Pair<'a, A>, no: Pair<'a, A>| {
        [0, 1].map(|n| Value::select(mask, yes[n], no[n]))
    };
    let is_level = b[1].abs().is(Comparison::LessOrEqual, b[0].abs());
    let [top, bottom] = [a, b].map(|z| choose(is_level, z, [z[1], -z[0]]));
    let (ratio, is_real) = (bottom[1] / bottom[0], b[1].is(Comparison::Equal, b[1].constant(0.0)));
    let scale = Value::select(is_real, b[0], bottom[0] + bottom[1] * ratio);
    choose(is_real, a, [top[0] + top[1] * ratio, top[1] - top[0] * ratio]).map(|part| part / scale)
}
