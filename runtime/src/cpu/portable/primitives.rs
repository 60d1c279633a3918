//! One loop for each primitive and compute type. A new function goes in the table of each type it takes.

use std::hint::select_unpredictable;
use std::num::Wrapping;

use half::{bf16, f16};
use indicial_ir::ElementType;
use indicial_ir::Function::{self, *};
use num_complex::Complex;

use crate::cpu::isa::vectorised;
#[cfg(target_arch = "x86_64")]
use crate::cpu::isa::{Isa, choice};
use crate::element::Stored;
use indicial_compiler::graph::{ComputeType, Primitive};
use indicial_compiler::math::{self, sticky};

/// Writes `count` lanes from up to three arguments, none of which overlaps the output.
pub type Apply = unsafe fn(*mut u8, *const u8, *const u8, *const u8, usize);

/// `lanes!(|a: A, b: B| -> R { .. })` is the [`Apply`] of a scalar function. After `plain` it is
/// compiled once, for a body that no instruction set would speed up.
macro_rules! lanes {
    (plain $($function:tt)*) => {
        // SAFETY: the contract of `Apply`.
        (|to, a, b, c, count| unsafe { lanes!(@loop to, [a, b, c], count; $($function)*) }) as Apply
    };
    (@loop $to:ident, $from:expr, $count:ident; |$($x:ident: $X:ty),*| -> $R:ty $body:block) => {{
        /// References, unlike pointers, tell the compiler that the output overlaps nothing.
        #[inline(always)]
        fn each(output: &mut [$R], $($x: &[$X]),*) {
            for (lane, output) in output.iter_mut().enumerate() {
                $(let $x = $x[lane];)*
                *output = $body;
            }
        }
        let mut from = $from.into_iter();
        each(
            std::slice::from_raw_parts_mut($to.cast(), $count),
            $(std::slice::from_raw_parts(from.next().unwrap_unchecked().cast::<$X>(), $count)),*
        )
    }};
    ($($function:tt)*) => {
        vectorised!(|to: *mut u8, a: *const u8, b: *const u8, c: *const u8, count: usize| {
            lanes!(@loop to, [a, b, c], count; $($function)*)
        })
    };
}

/// A vector loop, then the standard library for the lanes that it does not cover.
macro_rules! patched {
    ($T:ty, |$($x:ident),*| $vector:expr, $is_covered:expr, $scalar:expr) => {
        vectorised!(|to: *mut u8, a: *const u8, b: *const u8, c: *const u8, count: usize| {
            lanes!(@loop to, [a, b, c], count; |$($x: $T),*| -> $T { $vector });
            let arguments = |lane: usize| {
                let mut from = [a, b].into_iter();
                ($({ let $x = from.next().unwrap_unchecked(); $x.cast::<$T>().add(lane).read() },)*)
            };
            if !(0..count).map(arguments).fold(true, |all, ($($x,)*)| all & $is_covered) {
                for (lane, ($($x,)*)) in (0..count).map(arguments).enumerate() {
                    if !$is_covered {
                        to.cast::<$T>().add(lane).write($scalar);
                    }
                }
            }
        })
    };
}

/// What `Operation::Offset` computes.
pub fn offset() -> Apply {
    lanes!(|position: i64, last: i64, stride: i64| -> i64 {
        position.min(last).max(0).wrapping_mul(stride)
    })
}

/// `ty` is that of the last argument.
pub fn find(primitive: Primitive, ty: ComputeType) -> Apply {
    match (primitive, ty) {
        (Primitive::Select, _) => select(ty),
        (Primitive::Convert(to), _) => convert(ty, to),
        (Primitive::Narrow(element), _) => narrow(ty, element),
        (Primitive::MulAdd, ComputeType::F32) => {
            lanes!(|a: f32, b: f32, c: f32| -> f32 { a.mul_add(b, c) })
        }
        (Primitive::MulAdd, ComputeType::F64) => {
            lanes!(|a: f64, b: f64, c: f64| -> f64 { a.mul_add(b, c) })
        }
        (Primitive::Modulo, ComputeType::I64) => {
            lanes!(plain |a: i64, b: i64| -> i64 { a.checked_rem_euclid(b).unwrap_or(0) })
        }
        (Primitive::Modulo, ComputeType::U64) => unsigned(Rem),
        (Primitive::AddCompensated, ComputeType::C32) => {
            lanes!(|a: Complex<f32>, b: Complex<f32>| -> Complex<f32> { add_compensated(a, b) })
        }
        (Primitive::AddCompensated, ComputeType::C64) => {
            lanes!(|a: Complex<f64>, b: Complex<f64>| -> Complex<f64> { add_compensated(a, b) })
        }
        (Primitive::Threefry, _) => lanes!(|key: u64, counter: u64| -> u64 {
            let words = |whole: u64| [Wrapping(whole as u32), Wrapping((whole >> 32) as u32)];
            let [low, high] = math::threefry(words(key), words(counter), Wrapping);
            u64::from(high.0) << 32 | u64::from(low.0)
        }),
        (Primitive::CosOfTurns, ComputeType::F32) => {
            lanes!(|a: f32| -> f32 { math::cos_of_turns(a) })
        }
        (Primitive::CosOfTurns, ComputeType::F64) => {
            lanes!(|a: f64| -> f64 { math::cos_of_turns(a) })
        }
        #[cfg(target_arch = "x86_64")]
        (Primitive::Function(Rsqrt), ComputeType::F32) if choice().isa == Isa::Avx512 => {
            estimated_rsqrt
        }
        (Primitive::Function(Pow), ComputeType::F32) => {
            patched!(f32, |a, b| math::regular_power(a, b), math::is_regular_power(a, b), a.powf(b))
        }
        (Primitive::Function(function), ComputeType::Bool) => truth(function),
        (Primitive::Function(function), ComputeType::I64) => signed(function),
        (Primitive::Function(function), ComputeType::U64) => unsigned(function),
        (Primitive::Function(function), ComputeType::F32) => single(function),
        (Primitive::Function(function), ComputeType::F64) => double(function),
        (Primitive::Function(function), ComputeType::C32) => complex_single(function),
        (Primitive::Function(function), ComputeType::C64) => complex_double(function),
        _ => unreachable!("{primitive:?} does not take {ty:?}"),
    }
}

#[inline(always)]
pub fn add_compensated<R: math::Real>(total: Complex<R>, term: Complex<R>) -> Complex<R> {
    let (re, im) = math::add_compensated((total.re, total.im), term.re);
    Complex { re, im }
}

/// Gives the JIT's bits, so that a local has one value whichever executor reads it.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
unsafe fn estimated_rsqrt(to: *mut u8, from: *const u8, _: *const u8, _: *const u8, count: usize) {
    use std::arch::x86_64::{_mm512_mask_storeu_ps, _mm512_maskz_loadu_ps, _mm512_rsqrt14_ps};
    // SAFETY: the contract of `Apply`; the mask leaves out the lanes past `count`.
    unsafe {
        for start in (0..count).step_by(16) {
            let mask = ((1u32 << (count - start).min(16)) - 1) as u16;
            let estimates =
                _mm512_rsqrt14_ps(_mm512_maskz_loadu_ps(mask, from.cast::<f32>().add(start)));
            _mm512_mask_storeu_ps(to.cast::<f32>().add(start), mask, estimates);
        }
        let estimates = std::slice::from_raw_parts_mut(to.cast::<f32>(), count);
        for (estimate, &value) in
            estimates.iter_mut().zip(std::slice::from_raw_parts(from.cast::<f32>(), count))
        {
            *estimate = math::Real::refined_rsqrt(value, *estimate);
        }
    }
}

macro_rules! floats {
    ($($name:ident $T:ident)*) => {$(
        floats!(@table $name $T;
            Neg Abs Sign Sqrt Rsqrt Cbrt Trunc Floor Ceil Round Exp Exp2 ExpM1 Ln Log2 Log10 Ln1p Asin Acos
            Atan Sinh Cosh Tanh Erf Erfc Sigmoid Silu Softplus Gelu GeluTanh;
            Add Sub Mul Div Min Max Atan2 Hypot; IsNan IsFinite; Eq Ne Lt Le Gt Ge);
    )*};
    (
        @table $name:ident $T:ident;
        $($unary:ident)*; $($binary:ident)*; $($property:ident)*; $($relation:ident)*
    ) => {
        fn $name(function: Function) -> Apply {
            match function {
                $($unary => lanes!(|a: $T| -> $T { math::evaluate($unary, a, a).unwrap_or(a) }),)*
                $($binary => lanes!(|a: $T, b: $T| -> $T {
                    math::evaluate($binary, a, b).unwrap_or(a)
                }),)*
                $($property => lanes!(|a: $T| -> u8 {
                    u8::from(math::test($property, a, a) == Some(true))
                }),)*
                $($relation => lanes!(|a: $T, b: $T| -> u8 {
                    u8::from(math::test($relation, a, b) == Some(true))
                }),)*
                Sin => patched!($T, |a| math::sin(a), math::is_reducible(a), a.sin()),
                Cos => patched!($T, |a| math::cos(a), math::is_reducible(a), a.cos()),
                Tan => patched!($T, |a| math::tan(a), math::is_reducible(a), a.tan()),
                Pow => lanes!(plain |a: $T, b: $T| -> $T { a.powf(b) }),
                Rem => lanes!(plain |a: $T, b: $T| -> $T { a % b }),
                Function::Complex => lanes!(|a: $T, b: $T| -> Complex<$T> { Complex::new(a, b) }),
                _ => unreachable!("`{}` does not take floats", function.name()),
            }
        }
    };
}

floats!(single f32 double f64);

macro_rules! integers {
    ($($name:ident $T:ident, |$x:ident| $abs:expr, $sign:expr;)*) => {$(
        fn $name(function: Function) -> Apply {
            match function {
                Add => lanes!(|a: u64, b: u64| -> u64 { a.wrapping_add(b) }),
                Sub => lanes!(|a: u64, b: u64| -> u64 { a.wrapping_sub(b) }),
                Mul => lanes!(|a: u64, b: u64| -> u64 { a.wrapping_mul(b) }),
                Neg => lanes!(|a: u64| -> u64 { a.wrapping_neg() }),
                Div => lanes!(plain |a: $T, b: $T| -> $T {
                    if b == 0 { 0 } else { a.wrapping_div(b) }
                }),
                Rem => lanes!(plain |a: $T, b: $T| -> $T { a.checked_rem(b).unwrap_or(0) }),
                Pow => lanes!(plain |a: u64, b: u64| -> u64 { wrapping_power(a, b) }),
                BitAnd => lanes!(|a: u64, b: u64| -> u64 { a & b }),
                BitOr => lanes!(|a: u64, b: u64| -> u64 { a | b }),
                BitXor => lanes!(|a: u64, b: u64| -> u64 { a ^ b }),
                Shl => lanes!(|a: $T, b: $T| -> $T { a.wrapping_shl(b as u32) }),
                Shr => lanes!(|a: $T, b: $T| -> $T { a.wrapping_shr(b as u32) }),
                CountOnes => lanes!(|a: $T| -> $T { a.count_ones() as $T }),
                LeadingZeros => lanes!(|a: $T| -> $T { a.leading_zeros() as $T }),
                TrailingZeros => lanes!(|a: $T| -> $T { a.trailing_zeros() as $T }),
                Abs => lanes!(|$x: $T| -> $T { $abs }),
                Sign => lanes!(|$x: $T| -> $T { $sign }),
                Min => lanes!(|a: $T, b: $T| -> $T { a.min(b) }),
                Max => lanes!(|a: $T, b: $T| -> $T { a.max(b) }),
                Eq => lanes!(|a: $T, b: $T| -> u8 { u8::from(a == b) }),
                Ne => lanes!(|a: $T, b: $T| -> u8 { u8::from(a != b) }),
                Lt => lanes!(|a: $T, b: $T| -> u8 { u8::from(a < b) }),
                Le => lanes!(|a: $T, b: $T| -> u8 { u8::from(a <= b) }),
                Gt => lanes!(|a: $T, b: $T| -> u8 { u8::from(a > b) }),
                Ge => lanes!(|a: $T, b: $T| -> u8 { u8::from(a >= b) }),
                _ => unreachable!("`{}` does not take integers", function.name()),
            }
        }
    )*};
}

integers! {
    signed i64, |a| a.wrapping_abs(), a.signum();
    unsigned u64, |a| a, a.min(1);
}

fn wrapping_power(base: u64, exponent: u64) -> u64 {
    let bits = (0..u64::BITS - exponent.leading_zeros()).rev();
    bits.fold(1, |power: u64, bit| {
        power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { base } else { 1 })
    })
}

fn truth(function: Function) -> Apply {
    match function {
        And => lanes!(|a: u8, b: u8| -> u8 { a & b }),
        Or => lanes!(|a: u8, b: u8| -> u8 { a | b }),
        Ne => lanes!(|a: u8, b: u8| -> u8 { a ^ b }),
        Eq => lanes!(|a: u8, b: u8| -> u8 { u8::from(a == b) }),
        Not => lanes!(|a: u8| -> u8 { u8::from(a == 0) }),
        _ => unreachable!("`{}` does not take `bool`", function.name()),
    }
}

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

        fn $name(function: Function) -> Apply {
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
                Abs => lanes!(plain |a: C| -> $T { a.norm() }),
                Eq => lanes!(plain |a: C, b: C| -> u8 { u8::from(a == b) }),
                Ne => lanes!(plain |a: C, b: C| -> u8 { u8::from(a != b) }),
                IsNan => lanes!(plain |a: C| -> u8 { u8::from(a.is_nan()) }),
                IsFinite => lanes!(plain |a: C| -> u8 { u8::from(a.is_finite()) }),
                Sqrt => lanes!(plain |a: C| -> C { a.sqrt() }),
                Rsqrt => lanes!(plain |a: C| -> C { $quotient(C::UNIT, a.sqrt()) }),
                Exp => lanes!(plain |a: C| -> C { a.exp() }),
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

complexes!(complex_single single_quotient f32 complex_double double_quotient f64);

fn select(ty: ComputeType) -> Apply {
    match ty {
        ComputeType::Bool => {
            lanes!(|test: u8, yes: u8, no: u8| -> u8 { if test != 0 { yes } else { no } })
        }
        ComputeType::F32 => {
            lanes!(|test: u8, yes: u32, no: u32| -> u32 {
                select_unpredictable(test != 0, yes, no)
            })
        }
        ComputeType::C32 => lanes!(|test: u8, yes: [u32; 2], no: [u32; 2]| -> [u32; 2] {
            if test != 0 { yes } else { no }
        }),
        ComputeType::C64 => {
            lanes!(plain |test: u8, yes: Complex<f64>, no: Complex<f64>| -> Complex<f64> {
                if test != 0 { yes } else { no }
            })
        }
        _ => lanes!(|test: u8, yes: u64, no: u64| -> u64 {
            select_unpredictable(test != 0, yes, no)
        }),
    }
}

#[allow(clippy::unnecessary_cast, reason = "one pattern serves every pair")]
fn convert(from: ComputeType, to: ComputeType) -> Apply {
    macro_rules! from {
        ($A:ty, |$a:ident| $real:expr, $imaginary:expr) => {
            match to {
                ComputeType::I64 => lanes!(|$a: $A| -> i64 { $real as i64 }),
                ComputeType::U64 => lanes!(|$a: $A| -> u64 { $real as u64 }),
                ComputeType::F32 => lanes!(|$a: $A| -> f32 { $real as f32 }),
                ComputeType::F64 => lanes!(|$a: $A| -> f64 { $real as f64 }),
                ComputeType::C32 => lanes!(plain |$a: $A| -> Complex<f32> {
                    Complex::new($real as f32, $imaginary as f32)
                }),
                ComputeType::C64 => lanes!(plain |$a: $A| -> Complex<f64> {
                    Complex::new($real as f64, $imaginary as f64)
                }),
                ComputeType::Bool => unreachable!("a cast to `bool` is a comparison"),
            }
        };
    }
    match from {
        ComputeType::Bool => from!(u8, |a| a, 0),
        ComputeType::I64 => from!(i64, |a| a, 0),
        ComputeType::U64 => from!(u64, |a| a, 0),
        ComputeType::F32 => from!(f32, |a| a, 0),
        ComputeType::F64 => from!(f64, |a| a, 0),
        ComputeType::C32 => from!(Complex<f32>, |a| a.re, a.im),
        ComputeType::C64 => from!(Complex<f64>, |a| a.re, a.im),
    }
}

fn narrow(ty: ComputeType, element: ElementType) -> Apply {
    macro_rules! through {
        ($T:ty, $L:ty) => {
            lanes!(|a: $L| -> $L { <$T>::from_compute(a).to_compute() })
        };
    }
    match (element, ty) {
        (ElementType::F16, ComputeType::F32) => through!(f16, f32),
        (ElementType::Bf16, ComputeType::F32) => through!(bf16, f32),
        (ElementType::F16, ComputeType::F64) => {
            lanes!(|a: f64| -> f64 { f16::from_compute(sticky(a)).to_compute().into() })
        }
        (ElementType::Bf16, ComputeType::F64) => {
            lanes!(|a: f64| -> f64 { bf16::from_compute(sticky(a)).to_compute().into() })
        }
        (ElementType::I8, ComputeType::I64) => through!(i8, i64),
        (ElementType::U8, ComputeType::I64) => through!(u8, i64),
        (ElementType::I16, ComputeType::I64) => through!(i16, i64),
        (ElementType::U16, ComputeType::I64) => through!(u16, i64),
        (ElementType::I32, ComputeType::I64) => through!(i32, i64),
        (ElementType::U32, ComputeType::I64) => through!(u32, i64),
        (ElementType::Usize, ComputeType::U64) => through!(usize, u64),
        _ => unreachable!("`{element}` is not held in {ty:?}"),
    }
}
