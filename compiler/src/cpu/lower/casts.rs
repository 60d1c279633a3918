//! Casts at the edges of a microkernel, which its stores or its staging can do. What is left is
//! often narrower, and so has more lanes.

use indicial_ir::{ElementType, Function};

use super::microkernel::Builder;
use crate::cpu::program::Transfer;
use crate::graph::{ComputeType, ExprId, Exprs, Kind, Primitive};

/// The elements of a slot, and the type in which the microkernel has them.
#[derive(Clone, Copy)]
pub struct Dense {
    pub element: ElementType,
    pub ty: ComputeType,
}

impl Dense {
    pub fn of(element: ElementType) -> Self {
        Self { element, ty: ComputeType::of(element) }
    }

    fn is_cast(self) -> bool {
        self.ty != ComputeType::of(self.element)
    }

    /// Whether the microkernel could use contiguous elements as they lie.
    pub fn is_plain(self) -> bool {
        !self.is_cast() && self.element.bytes() == self.ty.bytes()
    }

    pub fn load(self) -> Option<Transfer> {
        self.transfer_to(Self::of(self.ty.element()))
    }

    pub fn store(self) -> Option<Transfer> {
        Self::of(self.ty.element()).transfer_to(self)
    }

    /// From these elements, through the compute type that both have, to those.
    pub fn transfer_to(self, to: Self) -> Option<Transfer> {
        match (self.is_cast(), to.is_cast()) {
            (false, false) => Transfer::between(self.element, to.element),
            (true, true) => None,
            _ => Transfer::cast(self.element, to.element),
        }
    }
}

impl Builder<'_, '_> {
    /// What is left to compute of `body`, once its store into `element`s does what it can.
    pub fn stored_value(&mut self, body: ExprId, element: ElementType) -> ExprId {
        let (exprs, output) = (&self.lowering.graph.exprs, &mut self.slots[0]);
        let is_contiguous = self.lanes.stride(&output.access.strides) == element.bytes() as i64;
        if is_contiguous && !Dense::of(element).is_plain() {
            output.is_direct = true;
            return match &exprs[body].kind {
                Kind::Apply(Primitive::Narrow(to), wide) if *to == element => wide[0],
                _ => body,
            };
        }
        let Some(value) = uncast(exprs, body, element) else { return body };
        output.dense = Some(Dense { element, ty: exprs[value].ty });
        value
    }
}

/// The value that `body` only casts to `element`, if staging can do that as it stores.
fn uncast(exprs: &Exprs, body: ExprId, element: ElementType) -> Option<ExprId> {
    let bounded = |id: ExprId, function: Function, end: i128| match &exprs[id].kind {
        Kind::Apply(primitive, both) if *primitive == function.into() => {
            (exprs.as_whole(both[1]) == Some(end)).then_some(both[0])
        }
        _ => None,
    };
    // A cast from a float to a short integer is one to `i32` that is then clamped.
    let converted = match element.integer_range() {
        Some((least, most)) => bounded(bounded(body, Function::Min, most)?, Function::Max, least)?,
        None => body,
    };
    let Kind::Apply(Primitive::Convert(_), value) = &exprs[converted].kind else { return None };
    let ty = exprs[value[0]].ty;
    (ty.is_float() && Dense { element, ty }.store().is_some()).then_some(value[0])
}
