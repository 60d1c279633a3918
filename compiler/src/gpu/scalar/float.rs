//! Real floats.
//!
//! The shader compilers behind wgpu assume that there is no NaN and reorder sums, and Vulkan's
//! `sin` may be off by 2^-11. So without strict floats NaN is found by its bits, and the functions
//! are the CPU's, from `crate::math`.

use std::f64::consts::TAU;
use std::ops::{Add, Div, Mul, Neg, Sub};

use indicial_ir::Function;

use crate::gpu::shader::{Binary, Role, Ty, Unary, Val};
use crate::math::{self, Comparison, Format, Real, Rounding};

/// The bits of its size, and those of infinity.
fn size_bits(x: Val<'_>) -> (Val<'_>, u64) {
    let format = Float(x).format();
    let bits =
        if x.builder.has_strict_floats { x.to_bits() } else { x.builder.hidden(x.to_bits()) };
    (bits & (format.bits(-0.0) - 1), format.bits(f64::INFINITY))
}

pub fn is_nan(x: Val<'_>) -> Val<'_> {
    if x.builder.has_strict_floats {
        return !x.equals(x);
    }
    let (size, infinity) = size_bits(x);
    size.gt(infinity)
}

pub fn is_finite(x: Val<'_>) -> Val<'_> {
    let (size, infinity) = size_bits(x);
    size.lt(infinity)
}

/// How often the least positive number can be doubled.
pub fn binades(ty: Ty) -> usize {
    if ty == Ty::F32 { 280 } else { 2100 }
}

pub fn apply<'b>(function: Function, x: Val<'b>, y: Val<'b>) -> Val<'b> {
    use Function::*;
    let is_strict = x.builder.has_strict_floats;
    let ordered = |test: Val<'b>| if is_strict { test } else { test & !(is_nan(x) | is_nan(y)) };
    let keeping_nan = |value: Val<'b>| is_nan(x).choose(x, is_nan(y).choose(y, value));
    let own = match function {
        Rsqrt => Some(Unary::Rsqrt),
        Exp => Some(Unary::Exp),
        Ln => Some(Unary::Ln),
        Sin => Some(Unary::Sin),
        Cos => Some(Unary::Cos),
        Tan => Some(Unary::Tan),
        Tanh => Some(Unary::Tanh),
        Erf => Some(Unary::Erf),
        _ => None,
    };
    if let Some(own) = own.filter(|_| is_strict) {
        return x.unary(own);
    }
    match function {
        Add => unfused(x) + unfused(y),
        Sub => unfused(x) - unfused(y),
        Mul => x * y,
        Div => x / y,
        Neg => -x,
        Abs => x.unary(Unary::Abs),
        Sqrt => x.unary(Unary::Sqrt),
        Min if is_strict => (x.lt(y) | is_nan(x)).choose(x, y),
        Max if is_strict => (x.gt(y) | is_nan(x)).choose(x, y),
        Min => keeping_nan(x.min(y)),
        Max => keeping_nan(x.max(y)),
        Eq => ordered(x.equals(y)),
        Ne => !ordered(x.equals(y)),
        Lt => ordered(x.lt(y)),
        Le => ordered(x.le(y)),
        Gt => ordered(x.gt(y)),
        Ge => ordered(x.ge(y)),
        IsNan => is_nan(x),
        IsFinite => is_finite(x),
        Rem => remainder(x, y),
        Pow if is_strict => x.binary(Binary::Pow, y),
        Pow => power(x, y),
        Hypot if !is_strict => {
            let is_infinite = |side| !is_finite(side) & !is_nan(side);
            let length = math::evaluate(Hypot, Float(x), Float(y)).expect("it takes floats").0;
            (is_infinite(x) | is_infinite(y)).choose(x.like(f64::INFINITY), keeping_nan(length))
        }
        Cbrt if !is_strict => {
            let root = math::evaluate(Cbrt, Float(x), Float(x)).expect("it takes floats").0;
            (is_finite(x) & !x.equals(0)).choose(root, x)
        }
        Sin => of_angle(x, math::sin),
        Cos => of_angle(x, math::cos),
        Tan => of_angle(x, math::tan),
        _ => {
            let value = math::evaluate(function, Float(x), Float(y)).expect("it takes floats").0;
            if is_strict { value } else { keeping_nan(value) }
        }
    }
}

/// The same value, of which the shader compiler then knows nothing.
fn hidden(value: Val<'_>) -> Val<'_> {
    let bits = value.to_bits();
    (bits ^ value.builder.word(Role::Zero, 0).cast(bits.ty)).with_bits_as(value.ty)
}

/// A product would be fused with a sum in some kernels and not in others, while `argmax` and a
/// `let` need one value. The graph asks for each multiply-add that it wants.
fn unfused(term: Val<'_>) -> Val<'_> {
    if term.is_product() { hidden(term) } else { term }
}

/// Long division, in which every step is exact.
fn remainder<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let (builder, size) = (x.builder, y.unary(Unary::Abs));
    let is_defined = is_finite(x) & !is_nan(y) & size.gt(0);
    let [rest, step] = [x.unary(Unary::Abs), size].map(|first| builder.variable(first));
    builder.when(is_defined & is_finite(y), || {
        builder.repeat(
            binades(x.ty),
            || (step.get() * 2).le(rest.get()),
            || step.set(step.get() * 2),
        );
        builder.repeat(
            binades(x.ty),
            || rest.get().ge(size),
            || {
                let (left, taken) = (rest.get(), step.get());
                rest.set(left.ge(taken).choose(left - taken, left));
                step.set(taken * 0.5);
            },
        );
    });
    is_defined.choose(Float(rest.get()).with_sign_of(Float(x)).0, f64::NAN)
}

fn power<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let size = x.unary(Unary::Abs);
    let exponent = size.equals(1).choose(x.like(0), y * apply(Function::Log2, size, size));
    let value = apply(Function::Exp2, exponent, exponent);
    let is_whole = |y: Val<'b>| y.unary(Unary::Floor).equals(y);
    let value =
        (is_whole(y) & !is_whole(y * 0.5)).choose(Float(value).with_sign_of(Float(x)).0, value);
    let is_undefined = is_nan(x) | is_nan(y) | x.lt(0) & is_finite(x) & !is_whole(y);
    let is_one = apply(Function::Eq, x, x.like(1)) | apply(Function::Eq, y, y.like(0));
    is_one.choose(x.like(1), is_undefined.choose(x.like(f64::NAN), value))
}

/// `function` of an `F32`, from which whole turns are first taken in integer arithmetic.
fn of_angle<'b>(x: Val<'b>, function: fn(Float<'b>) -> Float<'b>) -> Val<'b> {
    /// The digits of 1/τ, after a word of zeros.
    const DIGITS: [u64; 7] =
        [0, 0x28be_60db, 0x9391_054a, 0x7f09_d5f4, 0x7d4d_3770, 0x36d8_a566, 0x4f10_e410];
    let size = size_bits(x).0;
    let (word, shift) = ((size >> 23).max(128) - 118).split(32);
    let digits = |later: usize| {
        (1..5).fold(word.like(DIGITS[later]), |found, n| {
            word.equals(n).choose(word.like(DIGITS[n + later]), found)
        })
    };
    let window = |n: usize| digits(n) << shift | digits(n + 1) >> 1 >> (shift ^ 31);
    let whole = size & 0x7f_ffff | 0x80_0000;
    let phase = whole * window(0) + whole.binary(Binary::MulHigh, window(1));
    let angle =
        Float(phase.cast(Ty::I32).cast(Ty::F32) * (TAU / 2f64.powi(32))).with_sign_of(Float(x));
    is_finite(x).choose(function(Float(x.unary(Unary::Abs).lt(3).choose(x, angle.0))).0, f64::NAN)
}

/// A value as `crate::math` computes with it.
#[derive(Clone, Copy)]
pub struct Float<'b>(pub Val<'b>);

impl<'b> Float<'b> {
    /// Hides a sum from the shader compiler, which would cancel the terms that measure its error.
    fn rounded_now(sum: Val<'b>) -> Self {
        Self(if sum.builder.has_strict_floats { sum } else { hidden(sum) })
    }

    fn on_bits(self, other: Self, op: Binary) -> Self {
        Self(self.0.to_bits().binary(op, other.0.to_bits()).with_bits_as(self.0.ty))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $wrap:path),*) => {$(
        impl $trait for Float<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                $wrap(self.0.$method(other.0))
            }
        }
    )*};
}

operators!(Add add Self::rounded_now, Sub sub Self::rounded_now, Mul mul Float, Div div Float);

impl Neg for Float<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<'b> Real for Float<'b> {
    type Mask = Val<'b>;

    fn format(self) -> &'static Format {
        if self.0.ty == Ty::F32 { &Format::SINGLE } else { &Format::DOUBLE }
    }

    fn pattern(self, bits: u64) -> Self {
        Self(self.0.builder.constant(self.0.ty, bits))
    }

    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self::rounded_now(self.0.mul_add(factor.0, term.0))
    }

    fn sqrt(self) -> Self {
        Self(self.0.unary(Unary::Sqrt))
    }

    fn rounded(self, rounding: Rounding) -> Self {
        Self(self.0.unary(match rounding {
            Rounding::NearestEven => Unary::RoundEven,
            Rounding::Down => Unary::Floor,
            Rounding::Up => Unary::Ceil,
            Rounding::TowardZero => Unary::Trunc,
        }))
    }

    fn lesser(self, other: Self) -> Self {
        Self(self.0.lt(other.0).choose(self.0, other.0))
    }

    fn greater(self, other: Self) -> Self {
        Self(self.0.gt(other.0).choose(self.0, other.0))
    }

    fn is(self, comparison: Comparison, other: Self) -> Val<'b> {
        match comparison {
            Comparison::Equal => self.0.equals(other.0),
            Comparison::NotEqual => !self.0.equals(other.0),
            Comparison::Less => self.0.lt(other.0),
            Comparison::LessOrEqual => self.0.le(other.0),
        }
    }

    fn select(mask: Val<'b>, yes: Self, no: Self) -> Self {
        Self(mask.choose(yes.0, no.0))
    }

    fn and_bits(self, other: Self) -> Self {
        self.on_bits(other, Binary::And)
    }

    fn xor_bits(self, other: Self) -> Self {
        self.on_bits(other, Binary::Xor)
    }

    fn add_bits(self, other: Self) -> Self {
        self.on_bits(other, Binary::Add)
    }

    fn shift_up(self) -> Self {
        Self((self.0.to_bits() << u64::from(self.format().fraction)).with_bits_as(self.0.ty))
    }

    fn shift_down(self) -> Self {
        Self((self.0.to_bits() >> u64::from(self.format().fraction)).with_bits_as(self.0.ty))
    }
}
