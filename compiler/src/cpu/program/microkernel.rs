//! Microkernels: typed, straight-line vector code over rows by lanes, which every executor takes.
//!
//! A microkernel reaches memory through numbered *slots*. It holds no sizes, addresses or
//! constants, so once compiled it serves many programs.

use indicial_ir::{ElementType, Function};
use smallvec::SmallVec;

use crate::graph::{ComputeType, Primitive, Reduction};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Microkernel {
    /// Each refers to earlier ones by position.
    pub instructions: Vec<Instruction>,
    /// The instructions whose values go to the first slots: one, or each part of a tuple.
    pub results: SmallVec<[usize; 2]>,
    pub sink: Sink,
    /// Whether it combines the matrices of a GEMM: A in slot 1, and B in slot 2.
    pub is_gemm: bool,
    /// A bit for each of the first slots that streams from beyond the caches.
    pub streamed: u16,
    /// Likewise for those whose lanes are the same in every row of a reduction along them.
    pub shared: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub operation: Operation,
    /// Of each lane of its value.
    pub ty: ComputeType,
    pub arguments: SmallVec<[usize; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// An entry of the nest's constants.
    Constant(usize),
    /// From a slot whose lanes are contiguous.
    Load(usize),
    /// From a slot that has one value for each row.
    Splat(usize),
    /// A slot's address itself, as a number. A float type holds it exactly, and an integer wraps.
    Count(usize),
    Apply(Primitive),
    /// Of a position, an axis's last position and its stride: the bytes to the nearest element.
    Offset,
    /// From a slot, each lane moved by the argument's number of bytes.
    Gather(usize, ElementType),
    /// One of the caller's functions; the first argument says where it may be called.
    Call(usize),
}

/// What becomes of the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sink {
    /// They go to contiguous lanes.
    Store,
    /// Each row's lanes are reduced into that row's one element.
    ReduceLanes(Reduction),
    /// The rows are reduced into contiguous lanes.
    ReduceRows(Reduction),
    /// Lane by lane and in order, each moved by that instruction's number of bytes.
    Scatter { offsets: usize, element: ElementType, operator: Option<Primitive> },
}

impl Sink {
    pub fn reduction(self) -> Option<Reduction> {
        match self {
            Self::ReduceLanes(reduction) | Self::ReduceRows(reduction) => Some(reduction),
            _ => None,
        }
    }
}

impl Microkernel {
    /// The type of its results.
    pub fn ty(&self) -> ComputeType {
        self.instructions[self.results[0]].ty
    }

    /// The factors of its result, if that is a product which a sum can fuse.
    pub fn summed_factors(&self) -> Option<[usize; 2]> {
        let last = &self.instructions[self.results[0]];
        let is_sum = self.sink.reduction() == Some(Reduction::Sum);
        let is_product = last.operation == Operation::Apply(Function::Mul.into());
        (is_sum && is_product && last.ty.is_float()).then(|| [last.arguments[0], last.arguments[1]])
    }
}
