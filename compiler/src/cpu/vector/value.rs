//! Values that record their arithmetic in a section, so that `math` can write any function there.

use std::ops::{Add, Div, Mul, Neg, Sub};

use smallvec::SmallVec;

use super::{Binary, Op, Section};
use crate::graph::{ComputeType, Primitive};
use crate::math::{Comparison, Format, Real, Rounding};

/// A vector or a mask in a section.
#[derive(Clone, Copy)]
pub struct Value<'a, A> {
    pub(super) section: &'a Section<A>,
    pub(super) id: usize,
    pub ty: ComputeType,
}

/// One value, or two: a complex number, or the values and positions of a search.
pub type Parts<'a, A> = SmallVec<[Value<'a, A>; 2]>;

impl<A: Copy> Value<'_, A> {
    /// An operation whose first argument this is.
    pub fn with(self, op: Op<A>, others: &[Self]) -> Self {
        self.giving(self.ty, op, others)
    }

    /// Likewise, with a result of another type.
    pub fn giving(self, ty: ComputeType, op: Op<A>, others: &[Self]) -> Self {
        let arguments: SmallVec<[Self; 3]> =
            [self].into_iter().chain(others.iter().copied()).collect();
        self.section.push(op, ty, &arguments)
    }

    pub fn binary(self, binary: Binary, other: Self) -> Self {
        self.with(Op::Binary(binary), &[other])
    }

    /// The number of its statement.
    pub fn id(self) -> usize {
        self.id
    }

    /// The same bits, as another type of their width.
    pub fn bits_as(self, ty: ComputeType) -> Self {
        Self { ty, ..self }
    }

    /// A mask as [`Op::Select`] and [`Op::Load`] take it for values of `ty`.
    pub(super) fn mask_for(self, ty: ComputeType) -> Self {
        match self.section.narrows_masks(ty) {
            true => self.bits_as(ComputeType::I64).giving(ComputeType::I32, Op::Convert, &[]),
            false => self,
        }
    }

    /// A comparison, as `mask_for` would give it.
    fn compared(self, comparison: Comparison, other: Self) -> Self {
        let is_narrow = self.section.narrows_masks(self.ty);
        let ty = if is_narrow { ComputeType::I32 } else { ComputeType::Bool };
        self.giving(ty, Op::Compare(comparison), &[other])
    }

    pub fn negated(self) -> Self {
        self.with(Op::Not, &[])
    }

    /// `self` if every lane `is_covered`, and else `primitive` of `x`, and of `y` if it takes two.
    pub(super) fn or_fall_back(
        self,
        is_covered: Self,
        primitive: Primitive,
        [x, y]: [Self; 2],
    ) -> Self {
        self.with(Op::Fallback(primitive, x.ty), &[is_covered, x, y])
    }

    fn keeping_nan(self, binary: Binary, other: Self) -> Self {
        if self.section.features.keeps_nan {
            return self.with(Op::KeepingNan(binary), &[other]);
        }
        // Setting every bit makes a NaN, and costs less than a blend.
        self.binary(binary, other).binary(Binary::Or, self.compared(Comparison::NotEqual, self))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident)*) => {$(
        impl<A: Copy> $name for Value<'_, A> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary(Binary::$name, other)
            }
        }
    )*};
}

operators!(Add add Sub sub Mul mul Div div);

impl<A: Copy> Neg for Value<'_, A> {
    type Output = Self;

    fn neg(self) -> Self {
        self.xor_bits(self.constant(-0.0))
    }
}

impl<A: Copy> Real for Value<'_, A> {
    type Mask = Self;

    fn format(self) -> &'static Format {
        if self.ty.bytes() == 4 { &Format::SINGLE } else { &Format::DOUBLE }
    }

    fn pattern(self, bits: u64) -> Self {
        self.section.push(Op::Pattern(bits), self.ty, &[])
    }

    fn mul_add(self, factor: Self, term: Self) -> Self {
        self.with(Op::MulAdd, &[factor, term])
    }

    fn sqrt(self) -> Self {
        self.with(Op::Sqrt, &[])
    }

    fn rounded(self, rounding: Rounding) -> Self {
        self.with(Op::Round(rounding), &[])
    }

    fn lesser(self, other: Self) -> Self {
        self.binary(Binary::Lesser, other)
    }

    fn greater(self, other: Self) -> Self {
        self.binary(Binary::Greater, other)
    }

    fn is(self, comparison: Comparison, other: Self) -> Self {
        let mask = self.compared(comparison, other);
        if mask.ty == ComputeType::Bool {
            mask
        } else {
            mask.giving(ComputeType::Bool, Op::Convert, &[])
        }
    }

    fn select(mask: Self, yes: Self, no: Self) -> Self {
        mask.mask_for(yes.ty).giving(yes.ty, Op::Select, &[yes, no])
    }

    fn and_bits(self, other: Self) -> Self {
        self.binary(Binary::And, other)
    }

    fn xor_bits(self, other: Self) -> Self {
        self.binary(Binary::Xor, other)
    }

    fn add_bits(self, other: Self) -> Self {
        self.binary(Binary::AddBits, other)
    }

    fn shift_up(self) -> Self {
        self.with(Op::ShiftUp(self.format().fraction as u8), &[])
    }

    fn shift_down(self) -> Self {
        self.with(Op::ShiftDown(self.format().fraction as u8), &[])
    }

    fn rsqrt(self) -> Self {
        if self.section.features.estimates_rsqrt && self.ty == ComputeType::F32 {
            self.refined_rsqrt(self.with(Op::EstimateRsqrt, &[]))
        } else {
            self.constant(1.0) / self.sqrt()
        }
    }

    fn minimum(self, other: Self) -> Self {
        self.keeping_nan(Binary::Lesser, other)
    }

    fn maximum(self, other: Self) -> Self {
        self.keeping_nan(Binary::Greater, other)
    }

    fn scaled(self, power: Self) -> Self {
        if self.section.features.scales {
            // Intel takes 200 times as long to underflow to 0, unless the power is infinite.
            let format = self.format();
            let vanishes = power.is_below(format.epsilon.log2() - format.bias - 10.0);
            self.binary(
                Binary::Scale,
                Self::select(vanishes, self.constant(f64::NEG_INFINITY), power),
            )
        } else {
            self.scaled_in_halves(power)
        }
    }
}
