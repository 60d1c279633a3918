//! The variants of `indicial_ir::Class` as types, and the element types in each.

use half::{bf16, f16};
use num_complex::Complex;

use crate::Element;

pub struct Any;
pub struct Number;
pub struct Ordered;
pub struct Fractional;
pub struct Float;
pub struct Part;
pub struct Integer;
pub struct Bits;
pub struct Bool;
/// The types that hold an integer of this many bits and this sign.
pub struct Holding<const BITS: u32, const NEGATIVE: bool>;

/// A class that a generic `T: Element` is taken to be in.
pub trait Lenient {}

impl Lenient for Number {}
impl Lenient for Ordered {}
impl<const BITS: u32, const NEGATIVE: bool> Lenient for Holding<BITS, NEGATIVE> {}

/// Membership of a class.
pub trait In<Class> {}

/// An element type that is not a generic parameter.
pub trait Named {}

impl<T: Element> In<Any> for T {}
impl<T: crate::Float> In<Float> for T {}
impl<T: crate::Float> In<Fractional> for T {}
impl<T: crate::Float> In<Ordered> for T {}
impl<T: crate::Float> In<Number> for T {}
impl<T: crate::Float, const BITS: u32, const NEGATIVE: bool> In<Holding<BITS, NEGATIVE>> for T {}
impl<T, const BITS: u32, const NEGATIVE: bool> In<Holding<BITS, NEGATIVE>> for Complex<T> {}

macro_rules! members {
    ($($ty:ty: $($class:ident)* $([$signed:tt $($bits:literal)*])?;)*) => {$(
        impl Named for $ty {}
        $(impl In<$class> for $ty {})*
        $($(members!(@holds $ty, $signed, $bits);)*)?
    )*};
    (@holds $ty:ty, signed, $bits:literal) => {
        impl<const NEGATIVE: bool> In<Holding<$bits, NEGATIVE>> for $ty {}
    };
    (@holds $ty:ty, unsigned, $bits:literal) => {
        impl In<Holding<$bits, false>> for $ty {}
    };
}

members! {
    f32: Part;
    f64: Part;
    f16: ;
    bf16: ;
    i8: Number Ordered Integer Bits [signed 7];
    u8: Number Ordered Integer Bits [unsigned 7 8];
    i16: Number Ordered Integer Bits [signed 7 8 15];
    u16: Number Ordered Integer Bits [unsigned 7 8 15 16];
    i32: Number Ordered Integer Bits [signed 7 8 15 16 31];
    u32: Number Ordered Integer Bits [unsigned 7 8 15 16 31 32];
    i64: Number Ordered Integer Bits [signed 7 8 15 16 31 32 63];
    u64: Number Ordered Integer Bits [unsigned 7 8 15 16 31 32 63 64];
    usize: Number Ordered Integer Bits [unsigned 7 8 15 16 31 32 63 64];
    bool: Bits Bool;
    Complex<f32>: Number Fractional;
    Complex<f64>: Number Fractional;
}
