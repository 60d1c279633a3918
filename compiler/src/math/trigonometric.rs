//! The circular functions and their inverses.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::{Comparison, Real, Rounding};

const PRECISE_RIGHT_ANGLE: [f64; 3] =
    [FRAC_PI_2, 6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

/// Whether `sin`, `cos` and `tan` here are accurate for `x`.
#[inline(always)]
pub fn is_reducible<R: Real>(x: R) -> R::Mask {
    x.abs().is_below(x.format().angle_limit)
}

/// The whole number of right angles in `x`, and the sine and cosine of the rest.
#[inline(always)]
fn reduced<R: Real>(x: R) -> (R, R, R) {
    let turns = (x * x.constant(FRAC_2_PI)).rounded(Rounding::NearestEven);
    let [high, middle, low] = x.split(PRECISE_RIGHT_ANGLE);
    let rest = (-turns).mul_add(low, (-turns).mul_add(middle, (-turns).mul_add(high, x)));
    let (sine, cosine) = near_zero(rest);
    (turns, sine, cosine)
}

/// The sine and cosine of at most half a right angle.
#[inline(always)]
fn near_zero<R: Real>(x: R) -> (R, R) {
    let (square, polynomials) = (x * x, &x.format().polynomials);
    let sine = (x * square).mul_add(square.polynomial(polynomials.sin), x);
    (sine, square.mul_add(square.polynomial(polynomials.cos), x.constant(1.0)))
}

/// Whether `turns` is in the first half of a `period`.
#[inline(always)]
fn is_early<R: Real>(turns: R, period: f64) -> R::Mask {
    let periods = turns * turns.constant(1.0 / period);
    (periods - periods.rounded(Rounding::Down)).is_below(0.5)
}

#[inline(always)]
fn turned<R: Real>(turns: R, sine: R, cosine: R) -> R {
    let size = R::select(is_early(turns, 2.0), sine, cosine);
    R::select(is_early(turns, 4.0), size, -size)
}

#[inline(always)]
pub fn sin<R: Real>(x: R) -> R {
    let (turns, sine, cosine) = reduced(x.abs());
    turned(turns, sine, cosine).with_sign_of(x)
}

#[inline(always)]
pub fn cos<R: Real>(x: R) -> R {
    let (turns, sine, cosine) = reduced(x);
    turned(turns + x.constant(1.0), sine, cosine)
}

/// For at most one turn, whose whole right angles come off exactly.
#[inline(always)]
pub fn cos_of_turns<R: Real>(x: R) -> R {
    let quarters = x * x.constant(4.0);
    let whole = quarters.rounded(Rounding::NearestEven);
    let (sine, cosine) = near_zero((quarters - whole) * x.constant(FRAC_PI_2));
    turned(whole + x.constant(1.0), sine, cosine)
}

#[inline(always)]
pub fn tan<R: Real>(x: R) -> R {
    let (turns, sine, cosine) = reduced(x.abs());
    let is_even = is_early(turns, 2.0);
    (R::select(is_even, sine, -cosine) / R::select(is_even, cosine, sine)).with_sign_of(x)
}

/// `turns` right angles, less `angle`.
#[inline(always)]
fn complement<R: Real>(turns: f64, angle: R) -> R {
    let [high, low] = angle.split([turns * PRECISE_RIGHT_ANGLE[0], turns * PRECISE_RIGHT_ANGLE[1]]);
    high - (angle - low)
}

/// Whether `|x|` is small; then its arcsine, else the arccosine of `|x|`.
#[inline(always)]
fn arc<R: Real>(x: R) -> (R::Mask, R) {
    let (size, is_small) = (x.abs(), x.abs().is_below(0.5));
    let square = R::select(is_small, x * x, size.mul_add(x.constant(-0.5), x.constant(0.5)));
    let root = R::select(is_small, size, square.sqrt());
    let angle = (root * square).mul_add(square.polynomial(x.format().polynomials.asin), root);
    (is_small, R::select(is_small, angle, angle + angle))
}

#[inline(always)]
pub fn asin<R: Real>(x: R) -> R {
    let (is_small, angle) = arc(x);
    R::select(is_small, angle, complement(1.0, angle)).with_sign_of(x)
}

#[inline(always)]
pub fn acos<R: Real>(x: R) -> R {
    let (is_small, angle) = arc(x);
    R::select(
        is_small,
        complement(1.0, angle.with_sign_of(x)),
        R::select(x.is_below(0.0), complement(2.0, angle), angle),
    )
}

#[inline(always)]
pub fn atan2<R: Real>(y: R, x: R) -> R {
    let (across, up, one) = (x.abs(), y.abs(), x.constant(1.0));
    let is_steep = across.is(Comparison::Less, up);
    let ratio = R::select(is_steep, across, up) / R::select(is_steep, up, across);
    // Two zeros lie along the axis, and two infinities on the diagonal.
    let level = R::select(up.is(Comparison::Equal, x.constant(0.0)), up, one);
    let ratio = R::select(across.is(Comparison::Equal, up), level, ratio);
    let square = ratio * ratio;
    let angle = (ratio * square).mul_add(square.polynomial(x.format().polynomials.atan), ratio);
    let angle = R::select(is_steep, complement(1.0, angle), angle);
    R::select(one.with_sign_of(x).is_below(0.0), complement(2.0, angle), angle).with_sign_of(y)
}
