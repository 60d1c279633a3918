//! `uniform` and `normal`. The language reference states each step here, and stored results
//! depend on them, so none may change.

use indicial_ir::Function::{Add, BitAnd, BitOr, BitXor, Ln, Mul, Shr, Sqrt};
use indicial_ir::{Class, Distribution, ElementType, NodeId};

use super::Builder;
use crate::error::{Error, Result};
use crate::graph::{ComputeType, ExprId, Primitive};

/// Of a normal number's 64 bits, these give its angle, and the rest its radius.
const ANGLE_BITS: u32 = 24;

impl Builder<'_> {
    pub(super) fn random(
        &mut self,
        distribution: Distribution,
        keys: &[NodeId],
        element: ElementType,
    ) -> Result<ExprId> {
        if !Class::Float.contains(element) {
            let name = distribution.name();
            return Err(Error::new(format_args!("`{name}` gives a real float, not `{element}`")));
        }
        let mut state = self.graph.exprs.number(ComputeType::U64, distribution as u8 as f64);
        for &key in keys {
            let counter = self.lower(key)?;
            let counter = self.apply(Primitive::Convert(ComputeType::U64), &[counter]);
            state = self.apply(Primitive::Threefry, &[state, counter]);
        }
        let value = match distribution {
            Distribution::Uniform => self.uniform(state, element),
            Distribution::Normal => self.normal(state, ComputeType::of(element)),
        };
        Ok(self.narrow(value, element))
    }

    /// The top 53 bits as a fraction, rounded down.
    fn uniform(&mut self, bits: ExprId, element: ElementType) -> ExprId {
        let mut whole = self.top_bits(bits, f64::MANTISSA_DIGITS);
        let digits = match element {
            ElementType::F16 => half::f16::MANTISSA_DIGITS,
            ElementType::Bf16 => half::bf16::MANTISSA_DIGITS,
            ElementType::F32 => f32::MANTISSA_DIGITS,
            _ => return self.fraction(whole, f64::MANTISSA_DIGITS, ComputeType::F64),
        };
        if element == ElementType::F16 {
            // Every `f16` is a multiple of 2^-24.
            whole = self.apply_to(BitAnd, whole, -1 << (f64::MANTISSA_DIGITS - 24));
        }
        // With the two bits after its last digit cleared, rounding to nearest rounds down.
        let shifted = [digits, digits + 1].map(|by| self.apply_to(Shr, whole, by.into()));
        let dropped = self.apply(BitOr, &shifted);
        let kept = self.apply_to(BitXor, dropped, -1);
        let whole = self.apply(BitAnd, &[whole, kept]);
        self.fraction(whole, f64::MANTISSA_DIGITS, ComputeType::F32)
    }

    /// Box and Muller's transform.
    fn normal(&mut self, bits: ExprId, ty: ComputeType) -> ExprId {
        let (radial, low) =
            (u64::BITS - ANGLE_BITS, self.apply_to(BitAnd, bits, (1 << ANGLE_BITS) - 1));
        let (high, turns) = (self.top_bits(bits, radial), self.fraction(low, ANGLE_BITS, ty));
        let positive = self.apply_to(Add, high, 1);
        let fraction = self.fraction(positive, radial, ty);
        let factors = [self.graph.exprs.number(ty, -2.0), self.apply(Ln, &[fraction])];
        let square = self.apply(Mul, &factors);
        let factors = [self.apply(Sqrt, &[square]), self.apply(Primitive::CosOfTurns, &[turns])];
        self.apply(Mul, &factors)
    }

    fn top_bits(&mut self, bits: ExprId, count: u32) -> ExprId {
        let top = self.apply_to(Shr, bits, (u64::BITS - count).into());
        self.apply(Primitive::Convert(ComputeType::I64), &[top])
    }

    /// `whole / 2^bits`.
    fn fraction(&mut self, whole: ExprId, bits: u32, ty: ComputeType) -> ExprId {
        let scale = self.graph.exprs.number(ty, 1.0 / (1u64 << bits) as f64);
        let whole = self.apply(Primitive::Convert(ty), &[whole]);
        self.apply(Mul, &[whole, scale])
    }
}
