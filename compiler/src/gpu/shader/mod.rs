//! Kernels as plain data: structured, typed, single-assignment code for one thread.
//!
//! Sizes, strides and constants are parameters, so equal shaders serve calls of many sizes and a
//! shader is its own cache key. `driver::translate` turns one into cubecl's IR.

mod builder;
mod long;
mod value;

pub use self::builder::{Builder, Built, Parameter, Role, Shared, Variable};
pub use self::long::in_words;
pub use self::value::Val;

/// The threads of every cube.
pub const THREADS: usize = 256;
/// The elements that one wide load or store moves.
pub const PACK: usize = 4;

/// The halves are only stored, chosen and converted, never computed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Bool,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Ty {
    pub fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::Bool | Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    /// The unsigned integer of its width.
    pub fn unsigned(self) -> Self {
        if self.bytes() == 8 { Self::U64 } else { Self::U32 }
    }
}

/// The name of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    Binding(usize),
    Shared(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// To the result's type, which can hold the value or, for an integer, its low bits.
    Cast,
    Reinterpret,
    Not,
    /// Of a `U32`.
    CountOnes,
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    // The rest are accurate only on a device with strict floats.
    Rsqrt,
    Exp,
    Ln,
    Sin,
    Cos,
    Tan,
    Tanh,
    Erf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// The high half of the product of two `U32`s.
    MulHigh,
    Div,
    /// Either argument, if one is NaN.
    Min,
    Max,
    Pow,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Equal,
    Less,
    LessOrEqual,
}

/// Each gives the value that was there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Add,
    Swap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The bits of a value.
    Constant(u64),
    /// A `U32` that each launch gives.
    Parameter(usize),
    /// The thread's number in its cube.
    Thread,
    Cube,
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    MulAdd(Id, Id, Id),
    Select(Id, Id, Id),
    /// From a packed binding this gives a pack, and the index counts packs.
    Load(Memory, Id),
    /// One element of a pack.
    Lane(Id, usize),
    Get(usize),
    /// A `U32` or an `F32` from the thread of this plane whose number differs in that one bit.
    Shuffle(Id, usize),
    Atomic {
        kind: Atomic,
        binding: usize,
        index: Id,
        value: Id,
    },
}

/// The side of a square matrix that a tensor core multiplies.
pub const MATRIX: usize = 16;

/// What tensor cores multiply; they add in `F32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factor {
    F16,
    Bf16,
    Tf32,
}

/// Matrices in shared memory, by their offsets.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    pub shared: usize,
    pub offsets: Vec<Id>,
    pub stride: usize,
    /// Whether the terms of a sum are neighbours, and not a `stride` apart.
    pub is_deep: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    Let(Id, Ty, Op),
    Set(usize, Id),
    /// One value, or a pack of them.
    Store(Memory, Id, Vec<Id>),
    If(Id, Vec<Statement>),
    /// Counts the first from 0 up to the second.
    For(Id, Id, Vec<Statement>),
    Loop(Vec<Statement>),
    Break,
    /// Every thread of the cube reaches it, and sees the others' writes to shared memory.
    Barrier,
    // The 32 threads of a warp hold each numbered sum together, and run these together.
    ClearSum(usize),
    /// Adds the product of each of A with each of B to consecutive sums.
    AddProducts {
        first_sum: usize,
        factor: Factor,
        matrices: [Matrices; 2],
    },
    /// Stores consecutive sums by rows.
    StoreSums {
        first_sum: usize,
        to: Matrices,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
    Atomic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    pub ty: Ty,
    pub is_packed: bool,
    pub access: Access,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shader {
    pub name: &'static str,
    pub bindings: Vec<Binding>,
    /// The type and length of each array.
    pub shared: Vec<(Ty, usize)>,
    pub variables: Vec<Ty>,
    /// What is multiplied into each sum of matrices.
    pub sums: Vec<Factor>,
    pub parameters: usize,
    pub body: Vec<Statement>,
    /// A hash of all the above, which is the same in every process.
    pub fingerprint: u128,
}

impl Shader {
    pub fn shared_bytes(&self) -> usize {
        self.shared.iter().map(|(ty, length)| ty.bytes() * length).sum()
    }
}

impl Factor {
    /// The terms of one product of matrices.
    pub fn depth(self) -> usize {
        if self == Self::Tf32 { MATRIX / 2 } else { MATRIX }
    }
}
