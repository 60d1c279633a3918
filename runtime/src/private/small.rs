//! What the plain loops of the small static path are made of.
//!
//! All of it is inlined into the call site, where the sizes are constants and the checks fold.

use std::mem::MaybeUninit;

use indicial_ir::{ElementType, Extent};

use super::{Arguments, Input, Ty};
use crate::Element;
use crate::shape::Described;

/// The most elements of an operand, a local or the left of a write.
const ELEMENTS: usize = 64;
/// The most loop points of a statement; past this, a planned kernel is faster.
const POINTS: i64 = 1024;

/// A block as loops.
pub trait Loops {
    /// Whether it has an operation that integers lack, or in which they may fault.
    const NEEDS_FLOAT: bool;

    /// Runs the block and gives `true`, or does nothing and gives `false`.
    fn run<T: Number>(arguments: &Arguments<'_>) -> bool;
}

/// A list of operand types, `(first, (second, ()))`.
pub trait Operands<T> {
    /// Whether all have small static shapes and the element type `T`.
    const ARE_SMALL: bool;
}

impl<T> Operands<T> for () {
    const ARE_SMALL: bool = true;
}

impl<T: Element, S: Described, E: Element, D, Rest: Operands<T>> Operands<T> for ((S, E, D), Rest) {
    const ARE_SMALL: bool = {
        let (mut count, mut axes) = (1usize, S::AXES);
        while let [axis, rest @ ..] = axes {
            count =
                count.saturating_mul(if let Some(size) = axis.size { size } else { usize::MAX });
            axes = rest;
        }
        0 < count
            && count <= ELEMENTS
            && E::ELEMENT_TYPE as u8 == T::ELEMENT_TYPE as u8
            && Rest::ARE_SMALL
    };
}

#[inline(always)]
pub fn attempt<L: Loops, T: Element, O: Operands<T>>(
    _: L,
    _: Ty<T>,
    _: Ty<O>,
    arguments: &Arguments<'_>,
) -> bool {
    macro_rules! first_that_applies {
        ($($name:ident $ty:ty, $is_float:literal;)*) => {$(
            if const {
                O::ARE_SMALL
                    && matches!(T::ELEMENT_TYPE, ElementType::$name)
                    && ($is_float || !L::NEEDS_FLOAT)
            } {
                return arguments.are_in_main_memory() && L::run::<$ty>(arguments);
            }
        )*};
    }
    first_that_applies! { F32 f32, true; F64 f64, true; I32 i32, false; I64 i64, false; }
    false
}

#[inline(always)]
pub fn axis(arguments: &Arguments<'_>, operand: usize, axis: usize) -> Extent {
    Extent::Known(arguments.operands[operand].shape()[axis] as i128)
}

#[inline(always)]
pub fn dim(arguments: &Arguments<'_>, slot: usize) -> Extent {
    arguments.dims[slot].map_or(Extent::Absent, |size| Extent::Known(size as i128))
}

#[inline(always)]
pub fn value(extent: Extent) -> i64 {
    match extent {
        Extent::Known(value) => value as i64,
        _ => unreachable!("static sizes are checked while compiling"),
    }
}

#[inline(always)]
pub fn is_small<const KEPT: usize, const ALL: usize>(kept: [i64; KEPT], all: [i64; ALL]) -> bool {
    let points = all.into_iter().fold(1i64, i64::saturating_mul);
    0 < points
        && points <= POINTS
        && kept.into_iter().fold(1i64, i64::saturating_mul) <= ELEMENTS as i64
}

/// A local, or the values of a write, on the stack.
pub struct Local<'a, T, const N: usize> {
    sizes: [i64; N],
    /// Apart from the sizes, so that indexing it does not hide them from the optimiser.
    values: &'a mut [T],
}

#[inline(always)]
pub fn room<T>() -> [MaybeUninit<T>; ELEMENTS] {
    [const { MaybeUninit::uninit() }; ELEMENTS]
}

impl<'a, T: Number, const N: usize> Local<'a, T, N> {
    /// Starts as an empty sum.
    #[inline(always)]
    pub fn new(sizes: [i64; N], room: &'a mut [MaybeUninit<T>]) -> Self {
        let room = &mut room[..sizes.into_iter().product::<i64>() as usize];
        room.fill(MaybeUninit::new(T::NOTHING));
        // SAFETY: every element has just been written.
        let values =
            unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), room.len()) };
        Self { sizes, values }
    }

    #[inline(always)]
    fn offset(&self, at: [i64; N]) -> usize {
        (0..N).fold(0, |offset, axis| offset * self.sizes[axis] + at[axis]) as usize
    }

    #[inline(always)]
    pub fn get(&self, at: [i64; N]) -> T {
        self.values[self.offset(at)]
    }

    #[inline(always)]
    pub fn set(&mut self, at: [i64; N], value: T) {
        self.values[self.offset(at)] = value;
    }
}

/// An operand, with its positions checked.
pub struct Array<'a, T>(&'a Input<'a>, Ty<T>);

impl<'a, T: Number> Array<'a, T> {
    #[inline(always)]
    pub fn new(arguments: &Arguments<'a>, operand: usize) -> Self {
        let input = &arguments.operands[operand];
        assert!(input.element() == T::ELEMENT_TYPE);
        Self(input, Ty)
    }

    #[inline(always)]
    fn element<const N: usize>(&self, at: [i64; N]) -> *mut T {
        let (shape, strides) = (self.0.shape(), self.0.strides());
        assert!(self.0.rank() == N);
        (0..N).fold(self.0.start().cast(), |start: *mut T, axis| {
            assert!((at[axis] as u64) < shape[axis] as u64);
            start.wrapping_offset(at[axis] as isize * strides[axis])
        })
    }

    #[inline(always)]
    pub fn get<const N: usize>(&self, at: [i64; N]) -> T {
        // SAFETY: the type and the position are checked, so invariant 1 of `Input` applies.
        unsafe { self.element(at).read() }
    }

    #[inline(always)]
    pub fn set<const N: usize>(&mut self, at: [i64; N], value: T) {
        assert!(self.0.is_writable());
        // SAFETY: as in `get`, and invariant 2 lets us write.
        unsafe { self.element(at).write(value) }
    }
}

/// The scalar functions of the small path, with the language's meaning.
#[allow(clippy::should_implement_trait, reason = "the macro calls each function by its name")]
pub trait Number: Element + PartialOrd {
    /// The identity of `add`, which the optimiser can drop.
    const NOTHING: Self;

    fn integer(value: i128) -> Self;
    /// From the bits of a literal as `f64` and as `f32`.
    fn float(double: u64, single: u32) -> Self;
    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    fn neg(self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.add(other.neg())
    }

    #[inline(always)]
    fn square(self) -> Self {
        self.mul(self)
    }

    #[inline(always)]
    fn recip(self) -> Self {
        Self::UNIT.div(self)
    }

    #[inline(always)]
    fn rsqrt(self) -> Self {
        self.sqrt().recip()
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        if self < other || self.partial_cmp(&self).is_none() { self } else { other }
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        if self > other || self.partial_cmp(&self).is_none() { self } else { other }
    }

    #[inline(always)]
    fn relu(self) -> Self {
        self.max(Self::default())
    }
}

macro_rules! numbers {
    (
        $($ty:ty)*: $nothing:expr,
        |$a:ident, $b:ident| $add:expr, $mul:expr, $neg:expr, $abs:expr, $sqrt:expr
    ) => {$(
        #[allow(clippy::unnecessary_cast, reason = "one pattern serves each type")]
        impl Number for $ty {
            const NOTHING: Self = $nothing;

            #[inline(always)]
            fn integer(value: i128) -> Self { value as Self }
            #[inline(always)]
            fn float(double: u64, single: u32) -> Self {
                match size_of::<Self>() {
                    8 => f64::from_bits(double) as Self,
                    _ => f32::from_bits(single) as Self,
                }
            }
            #[inline(always)]
            fn add(self, $b: Self) -> Self { let $a = self; $add }
            #[inline(always)]
            fn mul(self, $b: Self) -> Self { let $a = self; $mul }
            #[inline(always)]
            fn div(self, other: Self) -> Self { self / other }
            #[inline(always)]
            fn neg(self) -> Self { let $a = self; $neg }
            #[inline(always)]
            fn abs(self) -> Self { let $a = self; $abs }
            #[inline(always)]
            fn sqrt(self) -> Self { let $a = self; $sqrt }
        }
    )*};
}

numbers!(f32 f64: -0.0, |a, b| a + b, a * b, -a, a.abs(), a.sqrt());
numbers!(
    i32 i64: 0,
    |a, b| a.wrapping_add(b), a.wrapping_mul(b), a.wrapping_neg(), a.wrapping_abs(), a.isqrt()
);
