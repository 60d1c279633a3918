//! The maths functions to far more bits than an `f64` has.
//!
//! Where an argument or a result is infinite, zero or NaN, the standard library decides.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// `(high + low) * 2^exponent`, with `high` in `[1, 2)` unless it is zero or not finite.
#[derive(Clone, Copy)]
pub struct Precise {
    high: f64,
    low: f64,
    exponent: i32,
}

impl From<f64> for Precise {
    fn from(value: f64) -> Self {
        Self::new(value, 0.0, 0)
    }
}

impl Precise {
    fn new(high: f64, low: f64, exponent: i32) -> Self {
        let sum = if low == 0.0 { high } else { high + low };
        if sum == 0.0 || !sum.is_finite() {
            return Self { high: sum, low: 0.0, exponent: -100_000 };
        }
        let shift = libm::ilogb(sum);
        Self {
            high: libm::scalbn(sum, -shift),
            low: libm::scalbn(low - (sum - high), -shift),
            exponent: exponent + shift,
        }
    }

    /// `self * 2^power`.
    pub fn scaled(self, power: i32) -> Self {
        Self { exponent: self.exponent + power, ..self }
    }

    /// The nearest `f64`.
    pub fn rounded(self) -> f64 {
        libm::scalbn(self.high, self.exponent)
    }

    /// Whether it is exactly 0, of either sign.
    pub fn is_zero(self) -> bool {
        self.high == 0.0
    }

    fn sqrt(self) -> Self {
        let half = self.exponent.div_euclid(2);
        let guess = Self::from(self.scaled(-2 * half).rounded().sqrt()).scaled(half);
        if self.is_zero() { self } else { (guess + self / guess).scaled(-1) }
    }

    /// `first * (1 + ratio(1) * (1 + ratio(2) * ..))`.
    fn series(first: Self, ratio: impl Fn(f64) -> Self) -> Self {
        let (mut sum, mut term) = (first, first);
        for n in 1.. {
            term = term * ratio(f64::from(n));
            if term.is_zero() || term.exponent < sum.exponent - 90 {
                break;
            }
            sum = sum + term;
        }
        sum
    }

    fn exp_m1(self) -> Self {
        if self.exponent < -1 {
            Self::series(self, |n| self / p(n + 1.0))
        } else {
            self.exp() - p(1.0)
        }
    }

    fn exp(self) -> Self {
        let power = (self.rounded() / std::f64::consts::LN_2).round();
        if power.abs() > 5000.0 {
            return p(1.0).scaled(5000 * power.signum() as i32);
        }
        ((self - ln_2() * p(power)).exp_m1() + p(1.0)).scaled(power as i32)
    }

    fn ln_1p(self) -> Self {
        let guess = p(self.rounded().ln_1p());
        guess + (self - guess.exp_m1()) / guess.exp()
    }

    fn ln(self) -> Self {
        let power = self.exponent + i32::from(self.high > 1.5);
        (self.scaled(-power) - p(1.0)).ln_1p() + ln_2() * p(power.into())
    }

    fn sigmoid(self) -> Self {
        p(1.0) / (p(1.0) + (-self).exp())
    }

    fn sin_cos(self) -> (Self, Self) {
        let turns = (self.rounded() / std::f64::consts::FRAC_PI_2).round();
        let rest = RIGHT_ANGLE.iter().fold(self, |rest, &part| rest - p(turns) * p(part));
        let sine = Self::series(rest, |n| -rest * rest / p(2.0 * n * (2.0 * n + 1.0)));
        let cosine = Self::series(p(1.0), |n| -rest * rest / p(2.0 * n * (2.0 * n - 1.0)));
        [(sine, cosine), (cosine, -sine), (-sine, -cosine), (-cosine, sine)]
            [turns.rem_euclid(4.0) as usize]
    }

    /// The angle of `(x, self)`, by one correction of `guess`.
    fn angle(self, x: Self, guess: f64) -> Self {
        let (sine, cosine) = p(guess).sin_cos();
        p(guess) + (self * cosine - x * sine) / (x * cosine + self * sine)
    }

    /// `erf`, and `1 - erf`, of a positive number.
    fn erf(self) -> (Self, Self) {
        let density = (-self * self).exp() / pi().sqrt();
        if self.rounded() < 4.0 {
            let erf = density * Self::series(self.scaled(1), |n| self * self / p(n + 0.5));
            return (erf, p(1.0) - erf);
        }
        let rest = density
            / (1..60).rev().fold(self, |fraction, n| self + p(f64::from(n) / 2.0) / fraction);
        (p(1.0) - rest, rest)
    }
}

impl Add for Precise {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (large, small) =
            if self.exponent >= other.exponent { (self, other) } else { (other, self) };
        let [high, low] =
            [small.high, small.low].map(|part| libm::scalbn(part, small.exponent - large.exponent));
        let sum = large.high + high;
        let (lost, rest) = (high - (sum - large.high), large.low + low);
        if sum == 0.0 {
            Self::new(rest, 0.0, large.exponent)
        } else {
            Self::new(sum, lost + rest, large.exponent)
        }
    }
}

impl Mul for Precise {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let product = self.high * other.high;
        Self::new(
            product,
            self.high.mul_add(other.high, -product) + self.high * other.low + self.low * other.high,
            self.exponent + other.exponent,
        )
    }
}

impl Div for Precise {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let estimate =
            |top: Self| Self::new(top.high / other.high, 0.0, top.exponent - other.exponent);
        estimate(self) + estimate(self - other * estimate(self))
    }
}

impl Neg for Precise {
    type Output = Self;

    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low, ..self }
    }
}

impl Sub for Precise {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

fn p(value: f64) -> Precise {
    value.into()
}

const RIGHT_ANGLE: [f64; 3] =
    [std::f64::consts::FRAC_PI_2, 6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

fn pi() -> Precise {
    Precise::new(RIGHT_ANGLE[0], RIGHT_ANGLE[1], 1)
}

fn ln_2() -> Precise {
    Precise::new(std::f64::consts::LN_2, 2.319_046_813_846_299_6e-17, 0)
}

/// Keeps the sign of `x`, for an odd function of its size.
fn odd(x: f64, function: impl Fn(Precise) -> Precise) -> Precise {
    function(p(x.abs())) * p(x.signum())
}

/// The limit of `x * gate(x)`, for a gate that goes from 0 to 1.
fn gated(x: f64) -> f64 {
    if x < 0.0 { -0.0 } else { x }
}

/// Each row is `name(arguments): from the standard library, when to do better => precisely`.
macro_rules! functions {
    ($($name:ident($($x:ident),*): $rough:expr, $is_regular:expr => $precise:expr;)*) => {$(
        /// The language's function of this name.
        pub fn $name($($x: f64),*) -> Precise {
            if $($x.is_finite() && $x != 0.0 &&)* $is_regular { $precise } else { p($rough) }
        }
    )*};
}

functions! {
    sqrt(x): x.sqrt(), x > 0.0 => p(x).sqrt();
    rsqrt(x): 1.0 / x.sqrt(), x > 0.0 => p(1.0) / p(x).sqrt();
    recip(x): 1.0 / x, true => p(1.0) / p(x);
    exp(x): x.exp(), true => p(x).exp();
    exp2(x): x.exp2(), true => (p(x) * ln_2()).exp();
    exp_m1(x): x.exp_m1(), true => p(x).exp_m1();
    ln(x): x.ln(), x > 0.0 && x != 1.0 => p(x).ln();
    log2(x): x.log2(), x > 0.0 && x != 1.0 => p(x).ln() / ln_2();
    log10(x): x.log10(), x > 0.0 && x != 1.0 => p(x).ln() / p(10.0).ln();
    ln_1p(x): x.ln_1p(), x > -1.0 =>
        if x.abs() < 0.5 { p(x).ln_1p() } else { (p(x) + p(1.0)).ln() };
    // Beyond this the reference has too few digits of π, and the `libm` crate stands in.
    sin(x): libm::sin(x), x.abs() < 1e12 => p(x).sin_cos().0;
    cos(x): libm::cos(x), x.abs() < 1e12 => p(x).sin_cos().1;
    tan(x): libm::tan(x), x.abs() < 1e12 => p(x).sin_cos().0 / p(x).sin_cos().1;
    asin(x): x.asin(), x.abs() < 1.0 => p(x).angle((p(1.0) - p(x) * p(x)).sqrt(), x.asin());
    acos(x): x.acos(), x.abs() < 1.0 => (p(1.0) - p(x) * p(x)).sqrt().angle(p(x), x.acos());
    atan(x): x.atan(), true => p(x).angle(p(1.0), x.atan());
    atan2(y, x): y.atan2(x), y.atan2(x) != 0.0 => p(y).angle(p(x), y.atan2(x));
    sinh(x): x.sinh(), true => odd(x, |size| (size.exp_m1() - (-size).exp_m1()).scaled(-1));
    cosh(x): x.cosh(), true => (p(x).exp() + p(-x).exp()).scaled(-1);
    tanh(x): x.tanh(), true =>
        odd(x, |size| size.scaled(1).exp_m1() / (size.scaled(1).exp() + p(1.0)));
    erf(x): libm::erf(x), true => odd(x, |size| size.erf().0);
    erfc(x): libm::erfc(x), true => if x > 0.0 { p(x).erf().1 } else { p(1.0) + p(-x).erf().0 };
    cbrt(x): x.cbrt(), true => odd(x, |size| (size.ln() / p(3.0)).exp());
    hypot(x, y): x.hypot(y), true => (p(x) * p(x) + p(y) * p(y)).sqrt();
    sigmoid(x): 1.0 / (1.0 + (-x).exp()), true => p(x).sigmoid();
    silu(x): gated(x), true => p(x) * p(x).sigmoid();
    softplus(x): x.exp().ln_1p(), true => p(x.max(0.0)) + p(-x.abs()).exp().ln_1p();
    gelu(x): gated(x), true =>
        p(x.max(0.0)) - p(x.abs()) * (p(x.abs()) / p(2.0).sqrt()).erf().1.scaled(-1);
    gelu_tanh(x): gated(x), true => {
        let cubic = p(x) + p(44715.0) / p(1e6) * p(x) * p(x) * p(x);
        p(x) * ((p(8.0) / pi()).sqrt() * cubic).sigmoid()
    };
    floor(x): x.floor(), x.floor() != 0.0 => p(x.floor());
    ceil(x): x.ceil(), x.ceil() != 0.0 => p(x.ceil());
    trunc(x): x.trunc(), x.trunc() != 0.0 => p(x.trunc());
    round(x): x.round(), x.round() != 0.0 => p(x.round());
    pow(x, y): libm::pow(x, y), x > 0.0 => (p(y) * p(x).ln()).exp();
}
