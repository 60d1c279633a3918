//! Vector code for any instruction set: what a JIT needs besides its encodings and its loops.
//!
//! `lower` turns a microkernel into a [`Section`], which is straight-line code in SSA form whose
//! every value has the type of its lanes. [`allocate`] gives those values registers. A back end
//! supplies its [`Features`], its [`Registers`] and its own type of address, and then encodes
//! each [`Statement`].

mod allocate;
pub mod lower;
mod section;
mod value;

pub use self::allocate::{Registers, allocate};
pub use self::section::{Binary, Op, Section, Statement};
pub use self::value::Value;

/// The instructions that only some sets have. Without one, a section spells it in others.
#[derive(Clone, Copy, Default)]
pub struct Features {
    /// [`Op::KeepingNan`].
    pub keeps_nan: bool,
    /// [`Binary::Scale`].
    pub scales: bool,
    /// [`Op::EstimateRsqrt`].
    pub estimates_rsqrt: bool,
    /// [`Binary::LesserBits`] and [`Binary::GreaterBits`].
    pub orders_integers: bool,
}
