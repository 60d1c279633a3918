//! `erf` and `gelu`, from the tail of the normal distribution.

use std::f64::consts::SQRT_2;

use super::Real;
use super::exponential::Exponential;

/// The tail's polynomial is in `(x - PIVOT) / (x + PIVOT)`, which maps all of `x >= 0` near 0.
const PIVOT: f64 = 4.0;

/// `factor * P(X > x)`, for `x` from 0 to the format's limit.
#[inline(always)]
fn tail<R: Real>(x: R, factor: R) -> R {
    let sum = x + x.constant(PIVOT);
    let scaled =
        ((x - x.constant(PIVOT)) / sum).polynomial(x.format().polynomials.tail) * factor / sum;
    let half = x * x.constant(-0.5);
    let exponent = half * x;
    Exponential::of(exponent, Some(half.mul_add(x, -exponent))).times(scaled)
}

#[inline(always)]
pub fn erf<R: Real>(x: R) -> R {
    let (size, format) = (x.abs(), x.format());
    let near = size.mul_add((x * x).polynomial(format.polynomials.erf), size);
    let far = x.constant(1.0)
        - tail((size * x.constant(SQRT_2)).at_most(format.tail_limit), x.constant(2.0));
    R::select(size.is_below(1.0), near, far).with_sign_of(x)
}

#[inline(always)]
pub fn gelu<R: Real>(x: R) -> R {
    let size = x.abs().at_most(x.format().tail_limit);
    x.at_least(-0.0) - tail(size, size)
}
