//! `erf`, `erfc` and `gelu`, from the tail of the normal distribution.

use std::f64::consts::SQRT_2;

use super::Real;
use super::exponential::Exponential;

/// The tail's polynomial is in `(x - PIVOT) / (x + PIVOT)`, which maps all of `x >= 0` near 0.
const PIVOT: f64 = 4.0;

/// `factor * P(X > x) * exp(x² / 2)`, for `x` from 0 to the format's limit.
#[inline(always)]
fn scaled_tail<R: Real>(x: R, factor: R) -> R {
    let sum = x + x.constant(PIVOT);
    ((x - x.constant(PIVOT)) / sum).polynomial(x.format().polynomials.tail) * factor / sum
}

/// `exp(a * b)`, without the rounding of the product.
#[inline(always)]
fn exp_of_product<R: Real>(a: R, b: R) -> Exponential<R> {
    let exponent = a * b;
    Exponential::of(exponent, Some(a.mul_add(b, -exponent)))
}

/// `factor * P(X > x)`.
#[inline(always)]
fn tail<R: Real>(x: R, factor: R) -> R {
    let scaled = scaled_tail(x, factor);
    exp_of_product(x * x.constant(-0.5), x).times(scaled)
}

#[inline(always)]
pub fn erfc<R: Real>(x: R) -> R {
    let size = x.abs().at_most(x.format().tail_limit / SQRT_2);
    let scaled = scaled_tail(size * x.constant(SQRT_2), x.constant(2.0));
    let far = exp_of_product(-size, size).times(scaled);
    let near = x.constant(1.0) - x.mul_add((x * x).polynomial(x.format().polynomials.erf), x);
    R::select(size.is_below(0.5), near, R::select(x.is_below(0.0), x.constant(2.0) - far, far))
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
