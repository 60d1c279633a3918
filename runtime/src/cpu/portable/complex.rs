//! The loop for each function of complex numbers.

use indicial_compiler::math;
use indicial_ir::Function::{self, *};
use num_complex::Complex;

use super::primitives::{Apply, lanes};
use crate::element::Stored;

macro_rules! complexes {
    ($($name:ident $quotient:ident $T:ident)*) => {$(
        /// Smith's method, which does not square the divisor and so does not overflow early.
        pub fn $quotient(a: Complex<$T>, b: Complex<$T>) -> Complex<$T> {
            if b.im == 0.0 {
                return a / b.re;
            }
            let (a, b) = if b.re.abs() >= b.im.abs() {
                (a, b)
            } else {
                (Complex::new(a.im, -a.re), Complex::new(b.im, -b.re))
            };
            let ratio = b.im / b.re;
            Complex::new(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio)
        }

        pub fn $name(function: Function) -> Apply {
            type C = Complex<$T>;
            /// Far from the imaginary axis its terms overflow, while its value is ±1.
            fn tanh(a: C) -> C {
                if a.re.abs() > 20.0 {
                    let imaginary = 4.0 * a.im.sin() * a.im.cos() * (-2.0 * a.re.abs()).exp();
                    C::new(a.re.signum(), imaginary)
                } else {
                    $quotient(a.sinh(), a.cosh())
                }
            }
            fn power(a: C, b: C) -> C {
                if b.im != 0.0 || b.re.fract() != 0.0 || f64::from(b.re.abs()) >= math::WHOLE_POWERS {
                    return a.powc(b);
                }
                let product = a.powu(b.re.abs() as u32);
                if b.re < 0.0 { $quotient(C::UNIT, product) } else { product }
            }
            match function {
                Add => lanes!(|a: C, b: C| -> C { a + b }),
                Sub => lanes!(|a: C, b: C| -> C { a - b }),
                Mul => lanes!(|a: C, b: C| -> C { a * b }),
                Neg => lanes!(|a: C| -> C { -a }),
                Conj => lanes!(|a: C| -> C { a.conj() }),
                Re => lanes!(|a: C| -> $T { a.re }),
                Im => lanes!(|a: C| -> $T { a.im }),
                Div => lanes!(plain |a: C, b: C| -> C { $quotient(a, b) }),
                Eq => lanes!(plain |a: C, b: C| -> u8 { u8::from(a == b) }),
                Ne => lanes!(plain |a: C, b: C| -> u8 { u8::from(a != b) }),
                IsNan => lanes!(plain |a: C| -> u8 { u8::from(a.is_nan()) }),
                IsFinite => lanes!(plain |a: C| -> u8 { u8::from(a.is_finite()) }),
                Sqrt => lanes!(plain |a: C| -> C { a.sqrt() }),
                Rsqrt => lanes!(plain |a: C| -> C { $quotient(C::UNIT, a.sqrt()) }),
                Ln => lanes!(plain |a: C| -> C { a.ln() }),
                Pow => lanes!(plain |a: C, b: C| -> C { power(a, b) }),
                Sin => lanes!(plain |a: C| -> C { a.sin() }),
                Cos => lanes!(plain |a: C| -> C { a.cos() }),
                Tan => lanes!(plain |a: C| -> C { tanh(a * C::i()) * -C::i() }),
                Sinh => lanes!(plain |a: C| -> C { a.sinh() }),
                Cosh => lanes!(plain |a: C| -> C { a.cosh() }),
                Tanh => lanes!(plain |a: C| -> C { tanh(a) }),
                _ => unreachable!("`{}` does not take complex numbers", function.name()),
            }
        }
    )*};
}

complexes!(single single_quotient f32 double double_quotient f64);
