//! The compiler: a block, a [`Signature`] and a target go in, and a program comes out.
//!
//! It holds no pointers and reads no global state, so any machine can compile for any target.
//! [`Bound`] solves a block's sizes, and [`build`] makes it a [`graph`], which every back end starts
//! from. [`cpu::compile`] lists the passes that follow for a CPU. A block with loops is first cut
//! into graphs by [`control`], and one on several processes into local blocks by `cluster`.
//! Nothing here is a stable interface.

#![forbid(unsafe_code)]
#![allow(
    missing_docs,
    reason = "only `indicial` uses it, and comments go where names do not suffice"
)]

mod bind;
mod build;
#[cfg(any(test, feature = "cluster"))]
pub mod cluster;
pub mod control;
pub mod cpu;
mod error;
mod explain;
#[cfg(feature = "gpu")]
pub mod gpu;
pub mod graph;
mod literal;
pub mod math;
mod parameters;
mod signature;
mod source;
mod split;
#[cfg(test)]
mod testing;

pub use self::bind::Bound;
pub use self::build::build;
pub use self::error::Error;
pub use self::explain::Report;
pub use self::signature::{OperandType, Signature, element_count};
pub use self::source::Source;
pub use self::split::Split;
