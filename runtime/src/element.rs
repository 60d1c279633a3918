//! Element types, and the lane types in which kernels compute them.

use std::fmt::{Debug, Display};

use half::{bf16, f16};
use indicial_ir::ElementType;
use num_complex::Complex;

/// A type that tensors hold. The trait is sealed.
///
/// These are `f32`, `f64`, half's `f16` and `bf16`, the integers of 8 to 64 bits, `usize`,
/// `bool`, and num-complex's `Complex<f32>` and `Complex<f64>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element type",
    label = "elements are floats, integers up to 64 bits, `bool` and complex numbers"
)]
pub trait Element: Stored + Debug + Default + Display + PartialEq {}

/// One of the four real float types: `f32`, `f64`, `f16` and `bf16`. The trait is sealed.
pub trait Float: Element {}

impl Float for f32 {}
impl Float for f64 {}
impl Float for f16 {}
impl Float for bf16 {}

/// The hidden half of [`Element`].
pub trait Stored: Copy + Send + Sync + 'static {
    const ELEMENT_TYPE: ElementType;
    const UNIT: Self;
    /// The type that holds it in a kernel; every bit pattern of that is valid.
    type Compute: Copy;
    fn to_compute(self) -> Self::Compute;
    fn from_compute(lane: Self::Compute) -> Self;
}

macro_rules! elements {
    ($($ty:ty, $name:ident, $unit:expr, $lane:ty, |$x:ident| $widen:expr, $narrow:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Element for $ty {}

        #[allow(clippy::unnecessary_cast, reason = "one pattern serves every integer")]
        impl Stored for $ty {
            const ELEMENT_TYPE: ElementType = ElementType::$name;
            const UNIT: Self = $unit;
            type Compute = $lane;

            #[inline(always)]
            fn to_compute(self) -> $lane {
                let $x = self;
                $widen
            }

            #[inline(always)]
            fn from_compute($x: $lane) -> Self {
                $narrow
            }
        }
    )*};
}

elements! {
    f32, F32, 1.0, f32, |x| x, x;
    f64, F64, 1.0, f64, |x| x, x;
    f16, F16, f16::ONE, f32, |x| widen_half(x), narrow_half(x);
    bf16, Bf16, bf16::ONE, f32, |x| f32::from_bits(u32::from(x.to_bits()) << 16), bf16::from_f32(x);
    i8, I8, 1, i32, |x| x as i32, x as i8;
    u8, U8, 1, i32, |x| x as i32, x as u8;
    i16, I16, 1, i32, |x| x as i32, x as i16;
    u16, U16, 1, i32, |x| x as i32, x as u16;
    i32, I32, 1, i32, |x| x, x;
    u32, U32, 1, u32, |x| x, x;
    i64, I64, 1, i64, |x| x, x;
    u64, U64, 1, u64, |x| x, x;
    usize, Usize, 1, u64, |x| x as u64, x as usize;
    bool, Bool, true, u8, |x| x as u8, x != 0;
    Complex<f32>, ComplexF32, Complex::new(1.0, 0.0), Complex<f32>, |x| x, x;
    Complex<f64>, ComplexF64, Complex::new(1.0, 0.0), Complex<f64>, |x| x, x;
}

// half's own conversions test for F16C or branch at each element, so they do not vectorise.

#[inline(always)]
fn widen_half(value: f16) -> f32 {
    let bits = u32::from(value.to_bits());
    let rebiased = ((bits & 0x7fff) << 13) + (112 << 23);
    let magnitude = match bits & 0x7c00 {
        0 => (f32::from_bits(rebiased + (1 << 23)) - f32::from_bits(113 << 23)).to_bits(),
        0x7c00 => rebiased + (112 << 23),
        _ => rebiased,
    };
    f32::from_bits(magnitude | (bits & 0x8000) << 16)
}

#[inline(always)]
fn narrow_half(value: f32) -> f16 {
    let magnitude = value.to_bits() & 0x7fff_ffff;
    // Adding 0.5 lets the hardware round to a multiple of the least subnormal.
    let subnormal = (f32::from_bits(magnitude) + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = (magnitude + 0xfff + (magnitude >> 13 & 1)).wrapping_sub(112 << 23) >> 13;
    let finite = if magnitude < 113 << 23 { subnormal } else { normal.min(0x7c00) };
    let bits = if value.is_nan() { 0x7e00 } else { finite };
    f16::from_bits((bits | value.to_bits() >> 16 & 0x8000) as u16)
}

/// Evaluates `$body` with `$T` as the type that `$element` stands for.
macro_rules! with_element {
    ($element:expr, $T:ident => $body:expr) => {
        $crate::element::with_element!(@arms $element, $T, $body;
            F32 f32, F64 f64, F16 half::f16, Bf16 half::bf16, I8 i8, U8 u8, I16 i16, U16 u16,
            I32 i32, U32 u32, I64 i64, U64 u64, Usize usize, Bool bool,
            ComplexF32 num_complex::Complex<f32>, ComplexF64 num_complex::Complex<f64>)
    };
    (@arms $element:expr, $T:ident, $body:expr; $($name:ident $ty:ty),*) => {
        match $element {
            $(indicial_ir::ElementType::$name => {
                type $T = $ty;
                $body
            })*
            _ => unreachable!("every element type is listed"),
        }
    };
}
pub(crate) use with_element;
