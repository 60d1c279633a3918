//! Casts at the edges of a microkernel, which its staging can do. What is left is often
//! narrower, and so has more lanes.

use indicial_ir::{ElementType, Function};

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

/// The value that `body` only casts to `element`, if staging can do that as it stores.
pub fn uncast(exprs: &Exprs, body: ExprId, element: ElementType) -> Option<ExprId> {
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
