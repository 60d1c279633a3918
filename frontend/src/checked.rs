//! A block that has passed every check that tokens allow, with what is left for rustc.

use indicial_ir::{Block, Class, ElementType, TypeId};
use proc_macro2::{Ident, Span};

use crate::syntax::Rust;

/// The result of lowering.
#[derive(Default)]
pub struct Checked {
    /// What the runtime runs.
    pub block: Block,
    /// How rustc finds each of the block's types.
    pub types: Vec<TypeTerm>,
    /// The Rust side of each of the block's operands.
    pub(crate) operands: Vec<Operand>,
    /// Each `{f}`, with its number of arguments.
    pub(crate) callees: Vec<(Rust, usize)>,
    /// The dims that the block names, as `Size::Dim` counts them.
    pub(crate) written_dims: Vec<Rust>,
    pub(crate) dims: Vec<DimTerm>,
    pub(crate) checks: Vec<Check>,
    /// For each size rule, the token to blame for each of its sources.
    pub(crate) rule_spans: Vec<Vec<Span>>,
    /// Names of one spelling that must be one variable.
    pub(crate) aliases: Vec<Alias>,
    pub(crate) results: Vec<Returned>,
    pub(crate) returns_tuple: bool,
    /// Why the block is not a view, if it is not.
    pub(crate) not_a_view: Option<Span>,
}

/// An element type in terms that rustc can resolve.
#[derive(Clone)]
pub enum TypeTerm {
    /// Fixed by the language.
    Known(ElementType),
    /// That of an operand.
    Operand(usize),
    /// The target of a cast.
    Written(proc_macro2::TokenStream),
    /// The type of the parts of a complex type, or a real type itself.
    Real(TypeId),
    /// The complex type with these parts.
    Complex(TypeId),
    /// `Parameter(callee, position)`; the position after the last is the return type.
    Parameter(usize, usize),
    /// The type in which another accumulates.
    Widened(TypeId),
    /// That of arithmetic on two types, which `Question::Mixes` gives.
    Mixed(TypeId, TypeId),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Read,
    Written,
    Scalar,
}

pub struct Operand {
    pub rust: Rust,
    pub role: Role,
}

/// An entry of `Checked::dims`.
#[derive(Clone, Copy, PartialEq)]
pub struct DimId(pub usize);

#[derive(Clone, Copy, PartialEq)]
pub enum DimTerm {
    Dyn,
    Fixed(usize),
    /// `Axis(operand, axis)`
    Axis(usize, usize),
    Written(usize),
    /// The more specific of two.
    Join(DimId, DimId),
    /// That of a formula's index, until the caller's statement has given it one; and then that.
    Later(usize),
    Same(DimId),
    /// The rest are tuples of dims, as the `Axis` of a `..` is. The more specific of two runs.
    JoinRuns(DimId, DimId),
    /// The whole shape of an operand.
    Shape(usize),
    /// A run with one more dim, before it or after.
    Extended {
        run: DimId,
        dim: DimId,
        is_before: bool,
    },
    /// The first, unless it has no type.
    Either(DimId, DimId),
}

/// A question for rustc. In a message, `\u{1}` and `\u{2}` stand for the types in question.
pub struct Check {
    pub question: Question,
    pub span: Span,
    pub message: String,
    pub label: &'static str,
}

pub const FIRST: char = '\u{1}';
pub const SECOND: char = '\u{2}';

#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    /// Whether an operand has the rank that the block gives it, and is on the block's device.
    Operand(usize),
    SameType(TypeId, TypeId),
    /// Whether two types are one, or a complex type and its real type. The third is their mix.
    Mixes(TypeId, TypeId, TypeId),
    /// Whether the second type is the first, or its real type.
    Absorbs(TypeId, TypeId),
    /// Whether the type of a Rust scalar may meet that of an index, which is the first.
    Counts(TypeId, TypeId),
    InClass(TypeId, Class),
    /// Whether a type holds an integer literal of this many bits, and negative or not.
    Holds(TypeId, u32, bool),
    Converts(TypeId, TypeId),
    SameName(DimId, DimId),
    /// Whether two runs have the same length and the same names.
    SameRun(DimId, DimId),
    /// Whether a result's shape has a type.
    IsShape(DimId),
}

pub struct Alias {
    pub first: Ident,
    pub others: Vec<Ident>,
    /// Otherwise it is an operand that the block writes or differentiates.
    pub is_local: bool,
}

pub struct Returned {
    pub dims: Vec<DimId>,
    /// What stands for those, if one is a run.
    pub shape: Option<DimId>,
    pub ty: TypeId,
}
