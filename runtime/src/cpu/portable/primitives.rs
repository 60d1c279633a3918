//! One loop for each primitive and compute type. A new function goes in the table of floats here,
//! and in those of `integers` and `complex` if it takes them.

use std::hint::select_unpredictable;
use std::num::Wrapping;

use half::{bf16, f16};
use indicial_ir::ElementType;
use indicial_ir::Function::{self, *};
use num_complex::Complex;

use super::{complex, integers};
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
        $crate::cpu::isa::vectorised!(|to: *mut u8, a: *const u8, b: *const u8, c: *const u8, count: usize| {
            lanes!(@loop to, [a, b, c], count; $($function)*)
        })
    };
}
pub(super) use lanes;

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
pub fn offset(ty: ComputeType) -> Apply {
    macro_rules! of {
        ($T:ty) => {
            lanes!(|position: $T, last: $T, stride: $T| -> $T {
                position.min(last).max(0).wrapping_mul(stride)
            })
        };
    }
    if ty == ComputeType::I32 { of!(i32) } else { of!(i64) }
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
        (Primitive::Modulo, ComputeType::U64) => integers::find(Rem, ty),
        (Primitive::AddCompensated, ComputeType::C32) => {
            lanes!(|a: Complex<f32>, b: Complex<f32>| -> Complex<f32> { add_compensated(a, b) })
        }
        (Primitive::AddCompensated, ComputeType::C64) => {
            lanes!(|a: Complex<f64>, b: Complex<f64>| -> Complex<f64> { add_compensated(a, b) })
        }
        (Primitive::Dot(dot), _) => super::words::dot(dot, false),
        (Primitive::DotAdd(dot), _) => super::words::dot(dot, true),
        (Primitive::JoinHalves, _) => super::words::join_halves(),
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
            patched!(
                f32,
                |a, b| math::single_power::<f64>(a.into(), b.into()) as f32,
                math::is_regular_power(a, b),
                a.powf(b)
            )
        }
        (Primitive::Function(Pow), ComputeType::F64) => {
            patched!(f64, |a, b| math::double_power(a, b), math::is_regular_power(a, b), a.powf(b))
        }
        (Primitive::Function(function), ComputeType::Bool) => truth(function),
        (Primitive::Function(function), _) if ty.is_integer() => integers::find(function, ty),
        (Primitive::Function(function), ComputeType::F32) => single(function),
        (Primitive::Function(function), ComputeType::F64) => double(function),
        (Primitive::Function(function), ComputeType::C32) => complex::single(function),
        (Primitive::Function(function), ComputeType::C64) => complex::double(function),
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
                Rem => patched!($T, |a, b| math::remainder(a, b), math::has_short_quotient(a, b), a % b),
                Function::Complex => lanes!(|a: $T, b: $T| -> Complex<$T> { Complex::new(a, b) }),
                _ => unreachable!("`{}` does not take floats", function.name()),
            }
        }
    };
}

floats!(single f32 double f64);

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

fn select(ty: ComputeType) -> Apply {
    match ty {
        ComputeType::Bool => {
            lanes!(|test: u8, yes: u8, no: u8| -> u8 { if test != 0 { yes } else { no } })
        }
        ComputeType::I32 | ComputeType::U32 | ComputeType::F32 => {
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
                ComputeType::I32 => lanes!(|$a: $A| -> i32 { $real as i32 }),
                ComputeType::U32 => lanes!(|$a: $A| -> u32 { $real as u32 }),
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
        ComputeType::I32 => from!(i32, |a| a, 0),
        ComputeType::U32 => from!(u32, |a| a, 0),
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
        (ElementType::I8, ComputeType::I32) => through!(i8, i32),
        (ElementType::U8, ComputeType::I32) => through!(u8, i32),
        (ElementType::I16, ComputeType::I32) => through!(i16, i32),
        (ElementType::U16, ComputeType::I32) => through!(u16, i32),
        (ElementType::Usize, ComputeType::U64) => through!(usize, u64),
        _ => unreachable!("`{element}` is not held in {ty:?}"),
    }
}
