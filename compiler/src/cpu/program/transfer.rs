//! Copies of rows by lanes between any strides, which every executor has precompiled.

use indicial_ir::ElementType::{self, *};

use crate::graph::ComputeType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// Of elements with this many bytes.
    Copy(usize),
    /// From a short type to its compute type, and back.
    Widen(ElementType),
    Narrow(ElementType),
    /// Rust's `as`, between `f32` and a type that is computed in another.
    Cast(ElementType, ElementType),
}

impl Transfer {
    /// Between two types that are computed in the same one, unless neither is that.
    pub fn between(from: ElementType, to: ElementType) -> Option<Self> {
        let computed = ComputeType::of(from).element();
        let is_full = |element: ElementType| element.bytes() == computed.bytes();
        match (is_full(from), is_full(to)) {
            _ if ComputeType::of(to).element() != computed => None,
            _ if from == to => Some(Self::Copy(from.bytes())),
            (true, true) => Some(Self::Copy(from.bytes())),
            (false, true) => Some(Self::Widen(from)),
            (true, false) => Some(Self::Narrow(to)),
            (false, false) => None,
        }
    }

    pub fn cast(from: ElementType, to: ElementType) -> Option<Self> {
        let exists = matches!(
            (from, to),
            (I8 | U8 | I16 | U16 | I32 | U32 | I64 | F64, F32) | (F32, I8 | U8 | I16 | U16 | F64)
        );
        exists.then_some(Self::Cast(from, to))
    }

    /// The size of an element that it reads, and of one that it writes.
    pub fn bytes(self) -> [usize; 2] {
        match self {
            Self::Copy(bytes) => [bytes; 2],
            Self::Widen(short) => [short.bytes(), ComputeType::of(short).bytes()],
            Self::Narrow(short) => [ComputeType::of(short).bytes(), short.bytes()],
            Self::Cast(from, to) => [from.bytes(), to.bytes()],
        }
    }
}
