//! `exp`, and the functions made from it.

use std::f64::consts::{LN_2, LOG2_E};

use super::{Comparison, Real, Rounding};

pub const PRECISE_LN_2: [f64; 2] = [LN_2, 2.319_046_813_846_299_6e-17];

/// `(1 + fraction) * 2^power`.
#[derive(Clone, Copy)]
pub struct Exponential<R> {
    fraction: R,
    power: R,
}

impl<R: Real> Exponential<R> {
    /// `exp(x + tail)`, for `x` within the format's limit and a tiny `tail`.
    #[inline(always)]
    pub fn of(x: R, tail: Option<R>) -> Self {
        let power = (x * x.constant(LOG2_E)).rounded(Rounding::NearestEven);
        let [high, low] = x.split([-PRECISE_LN_2[0], -PRECISE_LN_2[1]]);
        let rest = power.mul_add(high, x);
        let rest = match tail {
            Some(tail) => rest + power.mul_add(low, tail),
            None => power.mul_add(low, rest),
        };
        Self::reduced(rest, power)
    }

    #[inline(always)]
    fn reduced(rest: R, power: R) -> Self {
        Self {
            fraction: (rest * rest).mul_add(rest.polynomial(rest.format().polynomials.exp), rest),
            power,
        }
    }

    #[inline(always)]
    pub fn value(self) -> R {
        (self.fraction + self.fraction.constant(1.0)).scaled(self.power)
    }

    /// Scales last, so that a product that is not subnormal loses nothing.
    #[inline(always)]
    pub fn times(self, factor: R) -> R {
        factor.mul_add(self.fraction, factor).scaled(self.power)
    }

    /// For a power within the exponent's range.
    #[inline(always)]
    fn minus_one(self) -> R {
        let scale = self.power.power_of_two();
        scale.mul_add(self.fraction, scale - scale.constant(1.0))
    }
}

#[inline(always)]
fn limited<R: Real>(x: R) -> R {
    x.at_most(x.format().exp_limit).at_least(-x.format().exp_limit)
}

#[inline(always)]
pub fn exp<R: Real>(x: R) -> R {
    Exponential::of(limited(x), None).value()
}

#[inline(always)]
pub fn exp2<R: Real>(x: R) -> R {
    let limit = 1.5 * x.format().bias;
    let x = x.at_most(limit).at_least(-limit);
    let power = x.rounded(Rounding::NearestEven);
    Exponential::reduced((x - power) * x.constant(LN_2), power).value()
}

/// From here on, 1 is lost beside `exp(x)`, and `exp(-x)` beside 1.
const NEGLIGIBLE: f64 = 40.0;

#[inline(always)]
pub fn exp_m1<R: Real>(x: R) -> R {
    let exponential = Exponential::of(x.at_most(x.format().exp_limit).at_least(-NEGLIGIBLE), None);
    let value = R::select(x.is_below(NEGLIGIBLE), exponential.minus_one(), exponential.value());
    R::select(x.is(Comparison::Equal, x.constant(0.0)), x, value)
}

#[inline(always)]
pub fn sinh<R: Real>(x: R) -> R {
    let (half, size) = (x.constant(0.5), x.abs());
    let exponential = Exponential::of(size.at_most(x.format().exp_limit), None);
    let rise = exponential.minus_one();
    let moderate = half * (rise + rise / (rise + x.constant(1.0)));
    R::select(size.is_below(NEGLIGIBLE), moderate, exponential.times(half)).with_sign_of(x)
}

#[inline(always)]
pub fn cosh<R: Real>(x: R) -> R {
    let half = Exponential::of(x.abs().at_most(x.format().exp_limit), None).times(x.constant(0.5));
    half + x.constant(0.25) / half
}

#[inline(always)]
pub fn tanh<R: Real>(x: R) -> R {
    let size = x.abs();
    let rise = Exponential::of((size + size).at_most(NEGLIGIBLE), None).minus_one();
    (rise / (rise + x.constant(2.0))).with_sign_of(x)
}

#[inline(always)]
pub fn sigmoid<R: Real>(x: R) -> R {
    let small = Exponential::of((-x.abs()).at_least(-x.format().exp_limit), None).value();
    R::select(x.is_below(0.0), small, x.constant(1.0)) / (small + x.constant(1.0))
}

/// `x * sigmoid(y)`, where `y` has the sign of `x` and `small` is `exp(-|y|)`.
#[inline(always)]
fn gated<R: Real>(x: R, small: Exponential<R>) -> R {
    // Subnormal numbers are slow, so none is made where it would not show.
    let visible = Exponential { power: small.power.at_least(-2.0 * NEGLIGIBLE), ..small };
    let share = x.at_least(-x.format().exp_limit) / (visible.value() + x.constant(1.0));
    let is_negative = x.is_below(0.0);
    let power = R::select(is_negative, small.power, visible.power);
    R::select(is_negative, Exponential { power, ..small }.times(share), share)
}

#[inline(always)]
pub fn silu<R: Real>(x: R) -> R {
    gated(x, Exponential::of((-x.abs()).at_least(-x.format().exp_limit), None))
}

/// `x * sigmoid(a * x + b * x^3)`. The argument is kept to twice the precision, because `exp`
/// multiplies its rounding error by its size.
#[inline(always)]
pub fn gelu_tanh<R: Real>(x: R) -> R {
    let size = x.abs().at_most(if x.format().is_single { 11.5 } else { 22.0 });
    let [a, a_tail] = x.split([-1.595_769_121_605_730_8, 9.969_308_809_110_92e-17]);
    let [b, b_tail] = x.split([-0.071_354_816_272_600_25, 6.175_149_918_155_315e-19]);
    let square = size * size;
    let square_tail = size.mul_add(size, -square);
    let curve = b * square;
    let slope = curve + a;
    let lost = curve.greater(a) - (slope - curve.lesser(a)) + b.mul_add(square, -curve);
    let slope_tail = lost + b.mul_add(square_tail, b_tail.mul_add(square, a_tail));
    let argument = size * slope;
    let tail = size.mul_add(slope_tail, size.mul_add(slope, -argument));
    gated(x, Exponential::of(argument, Some(tail)))
}
