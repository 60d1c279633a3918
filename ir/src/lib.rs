//! A `tensor!` block as plain data, and what can be done with one before its sizes are known.
//!
//! The macro makes a [`Block`] with a [`Builder`] and embeds its bytes at the call site. The
//! compiler takes it from there, once the element types, sizes and strides are known. A block
//! prints with `Display`, checks itself with [`Block::verify`], and is differentiated by
//! [`Builder::gradients`] or [`split`]. Nothing here is a stable interface.

#![forbid(unsafe_code)]

mod analysis;
mod autodiff;
mod block;
mod builder;
mod control;
mod decompose;
mod edit;
mod element;
mod function;
mod id;
pub mod limits;
mod message;
mod print;
mod runs;
mod sizes;
mod verify;

pub use autodiff::{Call, Gradients, NoDerivative, Passes, split};
pub use block::{
    Affine, Block, Coordinate, Edge, Index, Literal, Node, Op, Operand, Part, Position, Tensor,
    Type, Update,
};
pub use builder::{Builder, Copier, SizeBuilder, Tape, unmerged};
pub use control::{Bounds, Item, Loop};
pub use decompose::Composite;
pub use element::{Class, ElementType};
pub use function::{Distribution, Function, Reducer, Scan};
pub use id::{AffineId, IndexId, NodeId, SizeId, TensorId, TypeId};
pub use message::{Agreement, require};
pub use sizes::{Extent, Rule, Size, SizeOp, Sizes, Source, Violation};
