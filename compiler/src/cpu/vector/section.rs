//! Straight-line vector code in SSA form. `A` is the back end's type of address.

use crate::graph::Dot;
use std::cell::{Cell, RefCell};

use indicial_ir::ElementType;
use smallvec::SmallVec;

use super::{Features, Value};
use crate::cpu::program::{Picks, Short};
use crate::graph::{ComputeType, Primitive, Scalar};
use crate::math::{Comparison, Rounding};

/// A back end's address.
pub trait Place: Copy {
    fn further(self, bytes: usize) -> Self;
}

/// For a section that is never encoded.
impl Place for () {
    fn further(self, _: usize) {}
}

/// What an [`Op::Count`] gives of its slot.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// From one lane to the next.
    Step,
    /// From the start of the row to the current lane.
    Along,
    /// Its count at the current lane, this many rows down.
    Total(i32),
}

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
    /// The whole product of the low halves of 64-bit lanes, without a sign.
    MulHalves,
    /// By less than the width. The last fills with the sign.
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    /// Each byte of the second, which is below 16, chooses one among the first's same 128 bits.
    LookUpBytes,
    /// Of each 64 bits: the sum of the distances between their bytes.
    SumBytes,
    /// Adds the products of neighbours: of `u8`s by `i8`s into an `i16` that saturates, and of `i16`s.
    MulBytes,
    MulShorts,
    /// Each 32 bits of the first choose a lane of the second, by their low bits.
    Choose,
    /// The first times 2 to the power of the second.
    Scale,
}

#[derive(Clone, Copy)]
pub enum Op<A> {
    /// The same bits in every lane, and in every copy of an unrolled section.
    Pattern(u64),
    /// Likewise, the same 128 bits throughout.
    Table([u8; 16]),
    Splat(A),
    Count(A, Progress),
    /// 0, 1, 2 .., continuing from copy to copy.
    Iota,
    /// In the tail, these may take a last argument that masks them in place of [`Op::Tail`].
    Load(A),
    Store(A),
    /// A load that is moved by the bytes in the first lane of its first argument.
    LoadMoved(A),
    /// Elements of 1 or 2 bytes, extended to 32 bits. With a step, they have no sign.
    LoadShort(A, Short),
    /// 32-bit lanes as a run of `U8`s, `U16`s or `F16`s, and the store of such a run.
    Pack(ElementType),
    StoreShort(A, ElementType),
    /// The element at each lane's offset in bytes. A short one is extended to 32 bits.
    Gather(A, ElementType),
    Pick(A, Picks),
    /// So many lanes of a whole vector, and zeros after them.
    LoadFirst(A, usize),
    /// Each lane from this place among those of two vectors.
    Permute([u8; 16]),
    /// The line as far from a slot's lanes as the offset at the second address says, with whether it
    /// goes to the first-level cache.
    Prefetch(A, A, bool),
    /// The first lane alone.
    StoreFirst(A),
    /// The lanes that are inside the tail.
    Tail,
    /// A register that keeps its value between sections, and the assignment to one.
    Pinned(u8),
    Assign(u8),
    Binary(Binary),
    /// `Lesser` or `Greater`, but NaN if either argument is.
    KeepingNan(Binary),
    MulAdd,
    /// Like `MulAdd`, but it can overwrite only its term.
    DotAdd(Dot),
    Sqrt,
    CountOnes,
    /// Of an `f32`, to 14 bits.
    EstimateRsqrt,
    Round(Rounding),
    /// By this many bits, filling with zeros.
    ShiftUp(u8),
    ShiftDown(u8),
    /// Between integer widths or float widths, from a signed integer to a float, or from a float
    /// that is in range to a signed integer of its width.
    Convert,
    /// Of two vectors end to end: the even lanes, or with `true` the odd ones.
    Unzip(bool),
    /// Of two vectors' lanes in turn: the first half, or with `true` the second.
    Zip(bool),
    /// Swaps the middle quarters.
    Spread,
    /// Its first argument, if its second holds in every lane. Else the portable executor's loop
    /// for the primitive, on the rest of its arguments, which have this type.
    Fallback(Primitive, ComputeType),
    /// Swaps neighbouring runs of this many bytes.
    Swap(usize),
    /// Integers take only `Equal` and `Less`.
    Compare(Comparison),
    Select,
    Not,
}

impl<A> Op<A> {
    pub fn is_effect(&self) -> bool {
        matches!(
            self,
            Self::Store(_)
                | Self::StoreShort(..)
                | Self::StoreFirst(_)
                | Self::Assign(_)
                | Self::Prefetch(..)
        )
    }

    /// Whether it is the same in every copy of an unrolled section, given whether its arguments are.
    fn is_uniform(&self, of_uniform: bool) -> bool {
        match self {
            Self::Pattern(_) | Self::Table(_) | Self::Splat(_) | Self::Count(..) => true,
            Self::Binary(_)
            | Self::MulAdd
            | Self::ShiftUp(_)
            | Self::ShiftDown(_)
            | Self::Convert => of_uniform,
            Self::Compare(_) | Self::Select | Self::Not | Self::Zip(_) => of_uniform,
            _ => false,
        }
    }
}

#[derive(Clone)]
pub struct Statement<A> {
    pub op: Op<A>,
    /// Of each lane that it gives or stores. A `Bool` is a mask.
    pub ty: ComputeType,
    /// Of its first argument, or else its own.
    pub taken: ComputeType,
    pub arguments: SmallVec<[usize; 3]>,
    /// Which copy of an unrolled section it belongs to.
    pub copy: usize,
    /// Whether its access to memory is masked.
    pub is_tail: bool,
}

pub struct Section<A> {
    pub features: Features,
    /// The bytes of a vector, and of a lane of the widest type.
    pub vector_bytes: usize,
    pub widest: usize,
    /// Whether the statements recorded from now on are in the tail.
    pub is_tail: Cell<bool>,
    /// The lanes of the tail, if those are known.
    pub tail_lanes: Option<usize>,
    /// Whether a plain load waits for its first use, which spares a register. No store may come between.
    pub delays_loads: bool,
    statements: RefCell<Vec<Statement<A>>>,
}

impl<A: Copy> Section<A> {
    pub fn new(features: Features, vector_bytes: usize, widest: usize) -> Self {
        Self {
            features,
            vector_bytes,
            widest,
            is_tail: Cell::new(false),
            tail_lanes: None,
            delays_loads: false,
            statements: RefCell::default(),
        }
    }

    pub fn push(&self, op: Op<A>, ty: ComputeType, arguments: &[Value<'_, A>]) -> Value<'_, A> {
        let (mut statements, is_tail) = (self.statements.borrow_mut(), self.is_tail.get());
        let taken = arguments.first().map_or(ty, |first| first.ty);
        let arguments = arguments.iter().map(|value| value.id).collect();
        statements.push(Statement { op, ty, taken, arguments, copy: 0, is_tail });
        Value { section: self, id: statements.len() - 1, ty }
    }

    /// `value as ty`.
    pub fn number(&self, ty: ComputeType, value: f64) -> Value<'_, A> {
        self.push(Op::Pattern(Scalar::number(ty, value).bits(ty)), ty, &[])
    }

    /// Whether a mask must be narrowed to choose among values of this type.
    pub(super) fn narrows_masks(&self, ty: ComputeType) -> bool {
        !self.features.has_masks && ty != ComputeType::Bool && ty.bytes() < self.widest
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
            op => matches!(op, Op::Pattern(_) | Op::Table(_)),
        };
        let mut is_uniform = Vec::with_capacity(recorded.len());
        for Statement { op, arguments, .. } in recorded.iter() {
            is_uniform.push(op.is_uniform(arguments.iter().all(|&argument| is_uniform[argument])));
        }
        let (mut all, mut first) = (Vec::<Statement<A>>::new(), vec![0; recorded.len()]);
        let is_delayed = |at: usize| {
            self.delays_loads
                && matches!(recorded[at].op, Op::Load(_))
                && recorded[at].arguments.is_empty()
        };
        let (mut order, mut is_placed) = (Vec::new(), vec![false; recorded.len()]);
        for at in
            (0..recorded.len()).filter(|&at| is_needed[at] && !is_reloaded(at) && !is_delayed(at))
        {
            let loads = recorded[at].arguments.iter().copied().filter(|&own| is_delayed(own));
            order.extend(
                loads.filter(|&own| !std::mem::replace(&mut is_placed[own], true)).chain([at]),
            );
        }
        for (at, statement) in order.into_iter().map(|at| (at, &recorded[at])) {
            let is_new =
                |&(n, argument): &(usize, &usize)| !statement.arguments[..n].contains(argument);
            let distinct = statement.arguments.iter().enumerate().filter(is_new).map(|own| *own.1);
            for argument in distinct.filter(|&argument| is_reloaded(argument)) {
                first[argument] = all.len();
                all.push(recorded[argument].clone());
            }
            first[at] = all.len();
            for copy in 0..if is_uniform[at] { 1 } else { copies } {
                let own = |&argument: &usize| {
                    first[argument] + if is_uniform[argument] { 0 } else { copy }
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
