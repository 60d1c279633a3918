//! The operations that the maths functions are built from: about one instruction each.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Polynomials, coefficients};

/// What differs between `f32` and `f64`.
pub struct Format {
    pub is_single: bool,
    /// The bits of the fraction, and the bias of the exponent.
    pub fraction: u32,
    pub bias: f64,
    pub epsilon: f64,
    pub least_normal: f64,
    /// Beyond this, `exp` is 0 or infinite even when scaled by its argument.
    pub exp_limit: f64,
    /// Beyond this, the normal distribution's tail is 0.
    pub tail_limit: f64,
    /// Up to this, an angle can be reduced with three terms of π/2.
    pub angle_limit: f64,
    pub polynomials: Polynomials,
}

impl Format {
    pub const SINGLE: Self = Self {
        is_single: true,
        fraction: 23,
        bias: 127.0,
        epsilon: f32::EPSILON as f64,
        least_normal: f32::MIN_POSITIVE as f64,
        exp_limit: 120.0,
        tail_limit: 15.0,
        angle_limit: 3e4,
        polynomials: coefficients::SINGLE,
    };

    pub const DOUBLE: Self = Self {
        is_single: false,
        fraction: 52,
        bias: 1023.0,
        epsilon: f64::EPSILON,
        least_normal: f64::MIN_POSITIVE,
        exp_limit: 780.0,
        tail_limit: 39.0,
        angle_limit: 1e9,
        polynomials: coefficients::DOUBLE,
    };

    #[inline(always)]
    pub fn round(&self, value: f64) -> f64 {
        if self.is_single { f64::from(value as f32) } else { value }
    }

    #[inline(always)]
    pub fn bits(&self, value: f64) -> u64 {
        if self.is_single { (value as f32).to_bits().into() } else { value.to_bits() }
    }
}

/// `NotEqual` holds for NaN; the others do not.
#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
}

/// In the order in which x86 numbers them.
#[derive(Clone, Copy)]
pub enum Rounding {
    NearestEven,
    Down,
    Up,
    TowardZero,
}

pub trait Real:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Mask: Copy;

    fn format(self) -> &'static Format;
    /// The value with these bits; `self` only says where it belongs.
    fn pattern(self, bits: u64) -> Self;
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn sqrt(self) -> Self;
    fn rounded(self, rounding: Rounding) -> Self;
    /// `if self < other { self } else { other }`, so `other` if either is NaN.
    fn lesser(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;
    fn is(self, comparison: Comparison, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    fn and_bits(self, other: Self) -> Self;
    fn xor_bits(self, other: Self) -> Self;
    fn add_bits(self, other: Self) -> Self;
    /// Moves the lowest bits into the exponent's place, and back.
    fn shift_up(self) -> Self;
    fn shift_down(self) -> Self;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        self.pattern(self.format().bits(value))
    }

    /// A constant, given as a sum of `f64`s, as a sum of `N` of this type.
    #[inline(always)]
    fn split<const N: usize>(self, parts: [f64; N]) -> [Self; N] {
        let (mut split, mut left) = ([self; N], 0.0);
        for n in 0..N {
            let part = self.format().round(left + parts[n]);
            (split[n], left) = (
                self.constant(part),
                if n == 0 { parts[0] - part } else { left - part + parts[n] },
            );
        }
        split
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.and_bits(self.pattern(self.format().bits(-0.0) - 1))
    }

    #[inline(always)]
    fn rsqrt(self) -> Self {
        self.constant(1.0) / self.sqrt()
    }

    /// `rsqrt` by one step of Newton's method, from an `estimate` with half of the bits.
    #[inline(always)]
    fn refined_rsqrt(self, estimate: Self) -> Self {
        let excess = (self * estimate).mul_add(estimate, self.constant(-1.0));
        let refined = (estimate * self.constant(-0.5)).mul_add(excess, estimate);
        // At 0 and at infinity the estimate is right, and the step is NaN.
        Self::select(excess.is(Comparison::Equal, excess), refined, estimate)
    }

    /// Flips its sign if that of `other` is set.
    #[inline(always)]
    fn with_sign_of(self, other: Self) -> Self {
        self.xor_bits(other.and_bits(self.constant(-0.0)))
    }

    #[inline(always)]
    fn is_below(self, bound: f64) -> Self::Mask {
        self.is(Comparison::Less, self.constant(bound))
    }

    /// Keeps NaN.
    #[inline(always)]
    fn at_most(self, bound: f64) -> Self {
        self.constant(bound).lesser(self)
    }

    #[inline(always)]
    fn at_least(self, bound: f64) -> Self {
        self.constant(bound).greater(self)
    }

    /// NaN if either is.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        Self::select(self.is(Comparison::Equal, self), self.lesser(other), self)
    }

    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        Self::select(self.is(Comparison::Equal, self), self.greater(other), self)
    }

    /// `self * 2^power`, for a whole `power` within about twice the exponent's range.
    #[inline(always)]
    fn scaled(self, power: Self) -> Self {
        self.scaled_in_halves(power)
    }

    #[inline(always)]
    fn scaled_in_halves(self, power: Self) -> Self {
        let half = (power * self.constant(0.5)).rounded(Rounding::Down);
        self * half.power_of_two() * (power - half).power_of_two()
    }

    /// `2^self`, for a whole number within the exponent's range.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        // Adding this leaves the biased exponent in the lowest bits.
        (self + self.constant(1.0 / self.format().epsilon + self.format().bias)).shift_up()
    }

    #[inline(always)]
    fn polynomial(self, coefficients: &[f64]) -> Self {
        let mut sum = self.constant(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            sum = sum.mul_add(self, self.constant(coefficient));
        }
        sum
    }
}

macro_rules! scalars {
    ($($float:ident $bits:ident $format:ident;)*) => {$(
        #[allow(clippy::unnecessary_cast, reason = "one pattern serves both widths")]
        impl Real for $float {
            type Mask = bool;

            #[inline(always)]
            fn format(self) -> &'static Format { &Format::$format }
            #[inline(always)]
            fn pattern(self, bits: u64) -> Self { Self::from_bits(bits as $bits) }
            #[inline(always)]
            fn mul_add(self, factor: Self, term: Self) -> Self { self.mul_add(factor, term) }
            #[inline(always)]
            fn sqrt(self) -> Self { self.sqrt() }
            #[inline(always)]
            fn lesser(self, other: Self) -> Self { if self < other { self } else { other } }
            #[inline(always)]
            fn greater(self, other: Self) -> Self { if self > other { self } else { other } }
            #[inline(always)]
            fn select(mask: bool, yes: Self, no: Self) -> Self { if mask { yes } else { no } }
            #[inline(always)]
            fn and_bits(self, other: Self) -> Self {
                Self::from_bits(self.to_bits() & other.to_bits())
            }
            #[inline(always)]
            fn xor_bits(self, other: Self) -> Self {
                Self::from_bits(self.to_bits() ^ other.to_bits())
            }
            #[inline(always)]
            fn add_bits(self, other: Self) -> Self {
                Self::from_bits(self.to_bits().wrapping_add(other.to_bits()))
            }
            #[inline(always)]
            fn shift_up(self) -> Self {
                Self::from_bits(self.to_bits() << Format::$format.fraction)
            }
            #[inline(always)]
            fn shift_down(self) -> Self {
                Self::from_bits(self.to_bits() >> Format::$format.fraction)
            }

            #[inline(always)]
            fn rounded(self, rounding: Rounding) -> Self {
                match rounding {
                    Rounding::NearestEven => self.round_ties_even(),
                    Rounding::Down => self.floor(),
                    Rounding::Up => self.ceil(),
                    Rounding::TowardZero => self.trunc(),
                }
            }

            #[inline(always)]
            fn is(self, comparison: Comparison, other: Self) -> bool {
                match comparison {
                    Comparison::Equal => self == other,
                    Comparison::NotEqual => self != other,
                    Comparison::Less => self < other,
                    Comparison::LessOrEqual => self <= other,
                }
            }
        }
    )*};
}

scalars! {
    f32 u32 SINGLE;
    f64 u64 DOUBLE;
}
