//! Values that record their arithmetic in a section, so that `math` can write any function there.

use std::ops::{Add, Div, Mul, Neg, Sub};

use smallvec::SmallVec;

use super::{Binary, Op, Section};
use crate::graph::ComputeType;
use crate::math::{Comparison, Format, Real, Rounding};

/// A vector or a mask in a section.
#[derive(Clone, Copy)]
pub struct Value<'a, A> {
    pub(super) section: &'a Section<A>,
    pub(super) id: usize,
    pub ty: ComputeType,
}

impl<A: Copy> Value<'_, A> {
    /// An operation whose first argument this is.
    pub fn with(self, op: Op<A>, others: &[Self]) -> Self {
        let ty = match op {
            Op::Compare(_) => ComputeType::Bool,
            Op::ToFloat => ComputeType::F64,
            Op::Select => others[0].ty,
            _ => self.ty,
        };
        let arguments: SmallVec<[Self; 3]> =
            [self].into_iter().chain(others.iter().copied()).collect();
        self.section.push(op, ty, &arguments)
    }

    pub fn binary(self, binary: Binary, other: Self) -> Self {
        self.with(Op::Binary(binary), &[other])
    }

    fn keeping_nan(self, binary: Binary, other: Self) -> Self {
        if self.section.features.keeps_nan {
            return self.with(Op::KeepingNan(binary), &[other]);
        }
        // Setting every bit makes a NaN, and costs less than a blend.
        self.binary(binary, other).binary(Binary::Or, self.is(Comparison::NotEqual, self))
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
        self.with(Op::Compare(comparison), &[other])
    }

    fn select(mask: Self, yes: Self, no: Self) -> Self {
        mask.with(Op::Select, &[yes, no])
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
        self.with(Op::ShiftUp, &[])
    }

    fn shift_down(self) -> Self {
        self.with(Op::ShiftDown, &[])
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
