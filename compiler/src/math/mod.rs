//! The maths functions, written once over [`Real`] and without branches.
//!
//! The portable executor instantiates them with `f32` and `f64`, in loops that the compiler
//! vectorises. The JIT instantiates them with values that record instructions. Both
//! therefore give the same bits on one instruction set. `language.md` states each one's error,
//! which `tests/ulps.rs` holds it to. GPU kernels record them as the JIT does.

mod coefficients;
mod compensated;
mod exponential;
mod logarithm;
mod normal;
mod power;
mod random;
mod real;
mod roots;
mod search;
mod trigonometric;

use indicial_ir::Function;

pub use self::compensated::{add_compensated, two_sum};
pub use self::power::{double_power, is_regular_power, single_power};
pub use self::random::threefry;
pub use self::real::{Comparison, Format, Real, Rounding};
pub use self::search::{Found, position_if_best};
pub use self::trigonometric::{cos, cos_of_turns, is_reducible, sin, tan};

/// A complex number is raised to a whole power below this by multiplying, so that `i * i` is -1.
pub const WHOLE_POWERS: f64 = (1u64 << 31) as f64;

/// Coefficients from the highest power down; the fitting script says what each approximates.
pub struct Polynomials {
    exp: &'static [f64],
    ln: &'static [f64],
    sin: &'static [f64],
    cos: &'static [f64],
    atan: &'static [f64],
    asin: &'static [f64],
    erf: &'static [f64],
    tail: &'static [f64],
}

/// `function` of `x`, and of `y` if it takes two, unless it needs a branch for some arguments.
#[inline(always)]
pub fn evaluate<R: Real>(function: Function, x: R, y: R) -> Option<R> {
    Some(match function {
        Function::Add => x + y,
        Function::Sub => x - y,
        Function::Mul => x * y,
        Function::Div => x / y,
        Function::Neg => -x,
        Function::Abs => x.abs(),
        Function::Min => x.minimum(y),
        Function::Max => x.maximum(y),
        Function::Sqrt => x.sqrt(),
        Function::Rsqrt => x.rsqrt(),
        Function::Cbrt => roots::cbrt(x),
        Function::Hypot => roots::hypot(x, y),
        Function::Trunc => x.rounded(Rounding::TowardZero),
        Function::Floor => x.rounded(Rounding::Down),
        Function::Ceil => x.rounded(Rounding::Up),
        // Just under a half, so that just under a half does not round up.
        Function::Round => (x + x.constant(0.5 - x.format().epsilon / 4.0).with_sign_of(x))
            .rounded(Rounding::TowardZero),
        Function::Sign => {
            let zero = x.constant(0.0);
            R::select(zero.is(Comparison::Less, x.abs()), x.constant(1.0).with_sign_of(x), x + zero)
        }
        Function::Exp => exponential::exp(x),
        Function::Exp2 => exponential::exp2(x),
        Function::ExpM1 => exponential::exp_m1(x),
        Function::Sinh => exponential::sinh(x),
        Function::Cosh => exponential::cosh(x),
        Function::Tanh => exponential::tanh(x),
        Function::Sigmoid => exponential::sigmoid(x),
        Function::Silu => exponential::silu(x),
        Function::GeluTanh => exponential::gelu_tanh(x),
        Function::Softplus => {
            x.constant(0.0).greater(x) + logarithm::ln_1p(exponential::exp(-x.abs()))
        }
        Function::Ln => logarithm::ln(x),
        Function::Log2 => logarithm::log2(x),
        Function::Log10 => logarithm::log10(x),
        Function::Ln1p => logarithm::ln_1p(x),
        Function::Asin => trigonometric::asin(x),
        Function::Acos => trigonometric::acos(x),
        Function::Atan => trigonometric::atan2(x, x.constant(1.0)),
        Function::Atan2 => trigonometric::atan2(x, y),
        Function::Erf => normal::erf(x),
        Function::Erfc => normal::erfc(x),
        Function::Gelu => normal::gelu(x),
        _ => return None,
    })
}

/// The same for a function that gives a `bool`.
#[inline(always)]
pub fn test<R: Real>(function: Function, x: R, y: R) -> Option<R::Mask> {
    Some(match function {
        Function::Eq => x.is(Comparison::Equal, y),
        Function::Ne => x.is(Comparison::NotEqual, y),
        Function::Lt => x.is(Comparison::Less, y),
        Function::Le => x.is(Comparison::LessOrEqual, y),
        Function::Gt => y.is(Comparison::Less, x),
        Function::Ge => y.is(Comparison::LessOrEqual, x),
        Function::IsNan => x.is(Comparison::NotEqual, x),
        Function::IsFinite => x.abs().is_below(f64::INFINITY),
        _ => return None,
    })
}

/// Whether [`remainder`] is right for these.
#[inline(always)]
pub fn has_short_quotient<R: Real>(x: R, y: R) -> R::Mask {
    // The product makes an infinite divisor fail.
    y.mul_add(y.constant(0.0), (x / y).abs()).is_below(1.0 / x.format().epsilon)
}

/// `x % y`, exactly. The quotient is at most one too large, and no later step rounds.
#[inline(always)]
pub fn remainder<R: Real>(x: R, y: R) -> R {
    let (size, step) = (x.abs(), y.abs());
    let rest = (-(size / step).rounded(Rounding::Down)).mul_add(step, size);
    R::select(rest.is_below(0.0), rest + step, rest).with_sign_of(x)
}

/// One step of a recurrence: the function `a * y + b` of the first pair, and then the second's.
#[inline(always)]
pub fn compose<R: Real>(first: (R, R), then: (R, R)) -> (R, R) {
    let zero = first.0.constant(0.0);
    let unless_zero =
        |factor: R, product| R::select(factor.is(Comparison::Equal, zero), zero, product);
    let times = |a: R, b: R| unless_zero(a, unless_zero(b, a * b));
    (times(first.0, then.0), times(first.1, then.0) + then.1)
}

/// Rounds to odd, after which rounding to a half type is right for the original.
/// half's `from_f64` rounds twice.
#[inline(always)]
pub fn sticky(value: f64) -> f32 {
    let nearest = value as f32;
    let (is_above, is_below) =
        (f64::from(nearest).abs() > value.abs(), f64::from(nearest).abs() < value.abs());
    f32::from_bits((nearest.to_bits() - u32::from(is_above)) | u32::from(is_above | is_below))
}
