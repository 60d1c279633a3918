//! Scalars of any element type, and the language's functions on them, from the standard library.

use std::cmp::Ordering;

use half::{bf16, f16};
use indicial::ElementType;
use indicial_ir::Function;
use num_complex::Complex64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Complex(Complex64),
}

impl Scalar {
    pub fn complex(self) -> Complex64 {
        match self {
            Self::Bool(value) => f64::from(u8::from(value)).into(),
            Self::Integer(value) => (value as f64).into(),
            Self::Float(value) => value.into(),
            Self::Complex(value) => value,
        }
    }

    pub fn integer(self) -> i128 {
        match self {
            Self::Integer(value) => value,
            other => other.complex().re as i128,
        }
    }

    pub fn is_true(self) -> bool {
        self == Self::Bool(true)
    }

    pub fn is_nan(self) -> bool {
        self.complex().is_nan()
    }

    pub fn is_near(self, other: Self, error: f64) -> bool {
        let is_float = matches!(self, Self::Float(_) | Self::Complex(_));
        self == other
            || self.is_nan() && other.is_nan()
            || is_float && (self.complex() - other.complex()).norm() <= error
    }

    /// NaN is last.
    pub fn order(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(&b),
            _ => self
                .complex()
                .re
                .partial_cmp(&other.complex().re)
                .unwrap_or(self.is_nan().cmp(&other.is_nan())),
        }
    }

    /// Rust's `as`.
    pub fn cast(self, to: ElementType) -> Self {
        let value = self.complex();
        if let Some((least, most)) = to.integer_range() {
            let wrapped =
                |integer: i128| integer.wrapping_sub(least).rem_euclid(most - least + 1) + least;
            return Self::Integer(if matches!(self, Self::Integer(_)) {
                wrapped(self.integer())
            } else {
                self.integer().clamp(least, most)
            });
        }
        let single = |value: f64| f64::from(value as f32);
        match to {
            ElementType::F32 if matches!(self, Self::Integer(_)) => {
                Self::Float((self.integer() as f32).into())
            }
            ElementType::Bool => Self::Bool(value != Complex64::ZERO),
            ElementType::F16 => Self::Float(f16::from_f64(value.re).into()),
            ElementType::Bf16 => Self::Float(bf16::from_f64(value.re).into()),
            ElementType::F32 => Self::Float(single(value.re)),
            ElementType::F64 => Self::Float(value.re),
            ElementType::ComplexF32 => {
                Self::Complex(Complex64::new(single(value.re), single(value.im)))
            }
            _ => Self::Complex(value),
        }
    }
}

/// The one Rust function that generated programs call.
pub fn callee(x: f32) -> f32 {
    2.0 * x - 1.0
}

/// The value before rounding, or a fault.
pub fn apply(function: Function, arguments: &[Scalar]) -> Result<Scalar, String> {
    use Function::*;
    let (a, b) = (arguments[0], arguments[arguments.len() - 1]);
    let is_ordered = !a.is_nan() && !b.is_nan();
    Ok(match (function, a) {
        (Eq | Ne, _) => Scalar::Bool((a == b) == (function == Eq)),
        (Lt | Ge, _) => Scalar::Bool(is_ordered && a.order(b).is_lt() == (function == Lt)),
        (Gt | Le, _) => Scalar::Bool(is_ordered && a.order(b).is_gt() == (function == Gt)),
        (And, _) => Scalar::Bool(a.is_true() && b.is_true()),
        (Or, _) => Scalar::Bool(a.is_true() || b.is_true()),
        (Not, Scalar::Bool(a)) => Scalar::Bool(!a),
        (BitAnd, Scalar::Bool(a)) => Scalar::Bool(a & b.is_true()),
        (BitOr, Scalar::Bool(a)) => Scalar::Bool(a | b.is_true()),
        (BitXor, Scalar::Bool(a)) => Scalar::Bool(a ^ b.is_true()),
        (Powi, Scalar::Complex(a)) => Scalar::Complex(a.powi(b.integer() as i32)),
        (Add | Sub | Mul | Div, _) if matches!(b, Scalar::Complex(_)) => {
            on_complexes(function, a.complex(), b.complex())
        }
        (IsNan, _) => Scalar::Bool(a.is_nan()),
        (IsFinite, _) => Scalar::Bool(a.complex().is_finite()),
        (Min | Max, _) if !is_ordered => Scalar::Float(f64::NAN),
        (Min | Max, _) => {
            if a.order(b).is_lt() == (function == Min) {
                a
            } else {
                b
            }
        }
        (Clamp, _) => apply(Min, &[apply(Max, &arguments[..2])?, b])?,
        (Relu, _) => apply(
            Max,
            &[
                a,
                if matches!(a, Scalar::Integer(_)) {
                    Scalar::Integer(0)
                } else {
                    Scalar::Float(0.0)
                },
            ],
        )?,
        (Square, _) => apply(Mul, &[a, a])?,
        (Complex, _) => Scalar::Complex(Complex64::new(a.complex().re, b.complex().re)),
        (_, Scalar::Integer(a)) => Scalar::Integer(on_integers(function, a, b.integer())?),
        (_, Scalar::Complex(a)) => on_complexes(function, a, b.complex()),
        _ => Scalar::Float(on_floats(function, a.complex().re, b.complex().re)),
    })
}

/// A shift or a count of bits, which depends on the width of the `element`.
pub fn on_bits(function: Function, arguments: &[Scalar], element: ElementType) -> Scalar {
    let (a, width) = (arguments[0].integer(), 8 * element.bytes() as i128);
    let amount = arguments[arguments.len() - 1].integer().rem_euclid(width);
    let bits = (0..width).map(|bit| a >> bit & 1);
    Scalar::Integer(match function {
        Function::Shl => a << amount,
        Function::Shr => a >> amount,
        Function::CountOnes => bits.sum(),
        Function::LeadingZeros => bits.rev().take_while(|&bit| bit == 0).count() as i128,
        _ => bits.take_while(|&bit| bit == 0).count() as i128,
    })
}

fn on_integers(function: Function, a: i128, b: i128) -> Result<i128, String> {
    use Function::*;
    Ok(match function {
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        Div => a.checked_div(b).ok_or("division by zero")?,
        Rem => a.checked_rem(b).ok_or("division by zero")?,
        Pow => a.wrapping_pow(u32::try_from(b).map_err(|_| "negative exponent")?),
        Neg => -a,
        Not => !a,
        BitAnd => a & b,
        BitOr => a | b,
        BitXor => a ^ b,
        Abs => a.abs(),
        Sign => a.signum(),
        Conj | Re => a,
        Im => 0,
        _ => unreachable!("{function:?} takes no integers"),
    })
}

fn on_complexes(function: Function, a: Complex64, b: Complex64) -> Scalar {
    use Function::*;
    Scalar::Complex(match function {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        Neg => -a,
        Conj => a.conj(),
        Re => return Scalar::Float(a.re),
        Im => return Scalar::Float(a.im),
        Abs => return Scalar::Float(a.norm()),
        Arg => return Scalar::Float(a.arg()),
        _ => unreachable!("the generator does not give {function:?} complex numbers"),
    })
}

fn on_floats(function: Function, a: f64, b: f64) -> f64 {
    use Function::*;
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    match function {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        Rem => a % b,
        Neg => -a,
        Abs => a.abs(),
        Sign => {
            if a == 0.0 {
                0.0
            } else {
                a.signum()
            }
        }
        Sqrt => a.sqrt(),
        Rsqrt => 1.0 / a.sqrt(),
        Recip => 1.0 / a,
        Exp => a.exp(),
        Exp2 => a.exp2(),
        ExpM1 => a.exp_m1(),
        Ln => a.ln(),
        Log2 => a.log2(),
        Log10 => a.log10(),
        Ln1p => a.ln_1p(),
        Sin => a.sin(),
        Cos => a.cos(),
        Tan => a.tan(),
        Asin => a.asin(),
        Acos => a.acos(),
        Atan => a.atan(),
        Atan2 => a.atan2(b),
        Sinh => a.sinh(),
        Cosh => a.cosh(),
        Tanh => a.tanh(),
        Erf => libm::erf(a),
        Erfc => libm::erfc(a),
        Cbrt => a.cbrt(),
        Hypot => a.hypot(b),
        Arg => 0f64.atan2(a),
        Trunc => a.trunc(),
        Floor => a.floor(),
        Ceil => a.ceil(),
        Round => a.round(),
        Pow | Powi | Powf => a.powf(b),
        Sigmoid => sigmoid(a),
        Silu => a * sigmoid(a),
        Softplus => a.max(0.0) + (-a.abs()).exp().ln_1p(),
        Gelu => 0.5 * a * libm::erfc(-a / 2f64.sqrt()),
        GeluTanh => a * sigmoid((8.0 / std::f64::consts::PI).sqrt() * (a + 0.044715 * a.powi(3))),
        Conj | Re => a,
        Im => 0.0,
        _ => unreachable!("{function:?} takes no floats"),
    }
}
