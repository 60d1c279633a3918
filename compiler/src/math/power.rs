//! Powers of a finite base that is +0 or more, with a finite exponent.
//!
//! `exp` multiplies the logarithm's relative error by up to 745, so that needs 10 more bits than
//! the result.

use std::f64::consts::{LN_2, LOG2_E};

use super::exponential::PRECISE_LN_2;
use super::logarithm::{halved_range, normalised};
use super::{Comparison, Real, Rounding, two_sum};

/// `2 atanh(s) / s` in `s²`, from the highest power down.
const ATANH: [f64; 13] = {
    let (mut series, mut n) = ([0.0; 13], 0);
    while n < series.len() {
        series[n] = 2.0 / (2 * (series.len() - n) - 1) as f64;
        n += 1;
    }
    series
};

/// `exp` to the eighth power, likewise.
const EXP: [f64; 9] = {
    let (mut series, mut n) = ([1.0; 9], 1);
    while n < series.len() {
        series[8 - n] = series[9 - n] / n as f64;
        n += 1;
    }
    series
};

/// Whether these functions take the arguments.
#[inline(always)]
pub fn is_regular_power<R: Real>(base: R, exponent: R) -> R::Mask {
    let zero = base.constant(0.0);
    let signed = base.constant(1.0).with_sign_of(base);
    // This is NaN, 0 or negative for any others, and for 0 to the power 0.
    let size = base.abs() + exponent.abs();
    zero.is(Comparison::Less, (size * zero + size) * signed)
}

/// Of `f32`s, given as `f64`s, whose spare bits absorb the errors.
#[inline(always)]
pub fn single_power<R: Real>(base: R, exponent: R) -> R {
    let (power, fraction) = halved_range(base);
    let ratio = (fraction - base.constant(1.0)) / (fraction + base.constant(1.0));
    let ln = ratio * (ratio * ratio).polynomial(&ATANH[6..]);
    let log2 = or_minus_infinity(base, ln.mul_add(base.constant(LOG2_E), power));
    let product = (exponent * log2).at_most(200.0).at_least(-200.0);
    let whole = product.rounded(Rounding::NearestEven);
    ((product - whole) * base.constant(LN_2)).polynomial(&EXP) * whole.power_of_two()
}

/// Of `f64`s, with each step that matters held as a head and a tail.
#[inline(always)]
pub fn double_power<R: Real>(base: R, exponent: R) -> R {
    let (ln, ln_tail) = precise_ln(base);
    let ((product, tail), limit) = (two_product(exponent, ln), base.format().exp_limit);
    let tail = exponent.mul_add(ln_tail, tail);
    let product = R::select(
        base.is(Comparison::Equal, base.constant(0.0)),
        exponent * base.constant(f64::NEG_INFINITY),
        product,
    );
    let tail = R::select(product.abs().is_below(limit), tail, base.constant(0.0));
    let product = product.at_most(limit).at_least(-limit);

    let power = (product * base.constant(LOG2_E)).rounded(Rounding::NearestEven);
    let [high, low] = base.split([-PRECISE_LN_2[0], -PRECISE_LN_2[1]]);
    let (rest, tail) = (power.mul_add(high, product), power.mul_add(low, tail));
    let curve = rest * rest * rest.polynomial(base.format().polynomials.exp);
    let (line, lost) = two_sum(base.constant(1.0), rest);
    (line + (tail.mul_add(line + curve, lost) + curve)).scaled(power)
}

#[inline(always)]
fn or_minus_infinity<R: Real>(x: R, logarithm: R) -> R {
    R::select(x.is(Comparison::Equal, x.constant(0.0)), x.constant(f64::NEG_INFINITY), logarithm)
}

#[inline(always)]
fn two_product<R: Real>(a: R, b: R) -> (R, R) {
    let product = a * b;
    (product, a.mul_add(b, -product))
}

/// `power * ln(2) + 2 s + 2/3 s³ + ..`, where `s = (fraction - 1) / (fraction + 1)`.
#[inline(always)]
fn precise_ln<R: Real>(x: R) -> (R, R) {
    let ((power, fraction), one) = (normalised(x), x.constant(1.0));
    let (above, (below, below_tail)) = (fraction - one, two_sum(fraction, one));
    let reciprocal = one / below;
    let s = above * reciprocal;
    let s_tail = (-s).mul_add(below_tail, (-s).mul_add(below, above)) * reciprocal;

    let (square, square_tail) = two_product(s, s);
    let (cube, cube_tail) = two_product(square, s);
    let [share, share_tail] = x.split([2.0 / 3.0, f64::EPSILON / 6.0]);
    let (third, third_tail) = two_product(cube, share);
    let third_tail =
        square_tail.mul_add(s, cube_tail).mul_add(share, cube.mul_add(share_tail, third_tail));
    // The series has the slope `2 / (1 - s²)`.
    let slope = square.polynomial(&[2.0; 3]);
    let tail =
        (cube * square).mul_add(square.polynomial(&ATANH[..11]), s_tail.mul_add(slope, third_tail));

    let (series, lost) = two_sum(s + s, third);
    let [high, low] = x.split(PRECISE_LN_2);
    let (whole, whole_tail) = two_product(power, high);
    let tail = tail + lost + power.mul_add(low, whole_tail);
    let (sum, lost) = two_sum(whole, series);
    two_sum(sum, tail + lost)
}
