//! Straight-line vector code in SSA form. `A` is the back end's type of address.

use std::cell::{Cell, RefCell};

use smallvec::SmallVec;

use super::{Features, Value};
use crate::graph::ComputeType;
use crate::math::{Comparison, Rounding};

/// An operation with two arguments that is one instruction. `And`, `Or` and `Xor` take any type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    /// These give their second argument if either is NaN.
    Lesser,
    Greater,
    And,
    Or,
    Xor,
    /// These take the bits of each lane as a signed integer.
    AddBits,
    SubBits,
    MulBits,
    LesserBits,
    GreaterBits,
    /// The first times 2 to the power of the second.
    Scale,
}

#[derive(Clone, Copy)]
pub enum Op<A> {
    /// The same bits in every lane, and in every copy of an unrolled section.
    Pattern(u64),
    Splat(A),
    /// A slot's count at the current lane and some rows down, or its step from lane to lane.
    Count {
        slot: A,
        rows: i32,
        is_step: bool,
    },
    /// 0, 1, 2 .., continuing from copy to copy.
    Iota,
    Load(A),
    Store(A),
    /// The line as far from a slot's lanes as the offset at the second address says.
    Prefetch(A, A),
    /// The first lane alone.
    StoreFirst(A),
    /// The lanes that are inside the tail.
    Tail,
    /// A register that keeps its value between sections, and the assignment to one.
    Pinned(u8),
    Assign(u8),
    Binary(Binary),
    /// The operation where the first argument is not NaN, else that NaN.
    KeepingNan(Binary),
    MulAdd,
    Sqrt,
    /// Of an `f32`, to 14 bits.
    EstimateRsqrt,
    Round(Rounding),
    /// By the bits of a float's fraction.
    ShiftUp,
    ShiftDown,
    /// From an integer of the same width.
    ToFloat,
    /// Swaps neighbouring runs of this many bytes.
    Swap(usize),
    /// Integers take only `Equal` and `Less`.
    Compare(Comparison),
    Select,
    Not,
}

impl<A> Op<A> {
    pub fn is_effect(&self) -> bool {
        matches!(self, Self::Store(_) | Self::StoreFirst(_) | Self::Assign(_) | Self::Prefetch(..))
    }

    fn is_uniform(&self) -> bool {
        matches!(self, Self::Pattern(_) | Self::Splat(_) | Self::Count { .. })
    }
}

#[derive(Clone)]
pub struct Statement<A> {
    pub op: Op<A>,
    /// Of each lane that it gives or stores. A `Bool` is a mask.
    pub ty: ComputeType,
    pub arguments: SmallVec<[usize; 3]>,
    /// Which copy of an unrolled section it belongs to.
    pub copy: usize,
    /// Whether its access to memory is masked.
    pub is_tail: bool,
}

pub struct Section<A> {
    pub features: Features,
    /// Whether the statements recorded from now on are in the tail.
    pub is_tail: Cell<bool>,
    statements: RefCell<Vec<Statement<A>>>,
}

impl<A: Copy> Section<A> {
    pub fn new(features: Features) -> Self {
        Self { features, is_tail: Cell::new(false), statements: RefCell::default() }
    }

    pub fn push(&self, op: Op<A>, ty: ComputeType, arguments: &[Value<'_, A>]) -> Value<'_, A> {
        let (mut statements, is_tail) = (self.statements.borrow_mut(), self.is_tail.get());
        let arguments = arguments.iter().map(|value| value.id).collect();
        statements.push(Statement { op, ty, arguments, copy: 0, is_tail });
        Value { section: self, id: statements.len() - 1, ty }
    }

    /// The statements that effects need, as `copies` interleaved copies that hide each other's
    /// latency. Patterns and splats are loaded afresh for each use, which costs less than the
    /// registers that they would hold, unless `shares` is set.
    pub fn unrolled(&self, copies: usize, shares: bool) -> Vec<Statement<A>> {
        let recorded = self.statements.borrow();
        let mut is_needed: Vec<bool> =
            recorded.iter().map(|statement| statement.op.is_effect()).collect();
        for (at, statement) in recorded.iter().enumerate().rev() {
            statement.arguments.iter().for_each(|&argument| is_needed[argument] |= is_needed[at]);
        }
        let is_reloaded = |at: usize| match recorded[at].op {
            Op::Splat(_) => !shares && recorded[at].ty != ComputeType::Bool,
            op => matches!(op, Op::Pattern(_)),
        };
        let (mut all, mut first) = (Vec::<Statement<A>>::new(), vec![0; recorded.len()]);
        for (at, statement) in
            recorded.iter().enumerate().filter(|(at, _)| is_needed[*at] && !is_reloaded(*at))
        {
            for &argument in statement.arguments.iter().filter(|&&argument| is_reloaded(argument)) {
                first[argument] = all.len();
                all.push(recorded[argument].clone());
            }
            first[at] = all.len();
            for copy in 0..if statement.op.is_uniform() { 1 } else { copies } {
                let own = |&argument: &usize| {
                    first[argument] + if recorded[argument].op.is_uniform() { 0 } else { copy }
                };
                let op = match statement.op {
                    Op::Pinned(register) => Op::Pinned(register + copy as u8),
                    Op::Assign(register) => Op::Assign(register + copy as u8),
                    op => op,
                };
                all.push(Statement {
                    op,
                    arguments: statement.arguments.iter().map(own).collect(),
                    copy,
                    ..*statement
                });
            }
        }
        all
    }
}
