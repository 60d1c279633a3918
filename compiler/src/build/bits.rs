//! Operations on bits. An element is held in a compute type that may be wider than it is, extended
//! by its sign.

use indicial_ir::{ElementType, Function};

use super::Builder;
use crate::graph::{ComputeType, ExprId, Primitive};

impl Builder<'_> {
    /// `x` is an `element`. So is `y`, unless it is the amount of a shift.
    pub(super) fn on_bits(
        &mut self,
        function: Function,
        [x, y]: [ExprId; 2],
        element: ElementType,
    ) -> ExprId {
        use Function::*;
        let (ty, width) = (ComputeType::of(element), 8 * element.bytes() as i64);
        match function {
            BitAnd if ty == ComputeType::Bool => self.apply(And, &[x, y]),
            BitOr if ty == ComputeType::Bool => self.apply(Or, &[x, y]),
            BitXor if ty == ComputeType::Bool => self.apply(Ne, &[x, y]),
            Not if ty == ComputeType::Bool => self.apply(Not, &[x]),
            Not => {
                let (least, most) = element.integer_range().expect("it is an integer");
                self.apply_to(BitXor, x, (least | most) as i64)
            }
            Shl | Shr => {
                let amount = self.apply_to(BitAnd, y, width - 1);
                let amount = self.apply(Primitive::Convert(ty), &[amount]);
                let shifted = self.apply(function, &[x, amount]);
                if function == Shl { self.narrow(shifted, element) } else { shifted }
            }
            CountOnes | LeadingZeros | TrailingZeros => {
                let count = self.count_bits(function, x, width);
                self.apply(Primitive::Convert(ComputeType::of(ElementType::U32)), &[count])
            }
            _ => self.apply(function, &[x, y]),
        }
    }

    /// A count over the lowest `width` bits.
    fn count_bits(&mut self, function: Function, x: ExprId, width: i64) -> ExprId {
        use Function::{BitAnd, BitOr, LeadingZeros, Sub, TrailingZeros};
        let spare = 8 * self.graph.exprs[x].ty.bytes() as i64 - width;
        let own = match function {
            _ if spare == 0 => x,
            TrailingZeros => self.apply_to(BitOr, x, 1 << width),
            _ => self.apply_to(BitAnd, x, (1 << width) - 1),
        };
        let count = self.apply(function, &[own]);
        if function == LeadingZeros && spare > 0 { self.apply_to(Sub, count, spare) } else { count }
    }
}
