//! Vector code for any instruction set: what a JIT needs besides its encodings and its loops.
//!
//! `lower` turns a microkernel into a [`Section`], which is straight-line code in SSA form whose
//! every value has the type of its lanes. [`allocate`] gives those values registers. A back end
//! supplies its [`Features`], its [`Registers`] and its own type of address, and then encodes
//! each [`Statement`].
//!
//! A section has as many lanes as a vector holds of its widest type. A narrower value fills the low
//! half of its register, and the rest of that means nothing. A complex number is two values.

mod allocate;
mod complex;
mod convert;
mod floats;
mod integers;
pub mod lower;
mod memory;
mod section;
mod value;
mod words;

pub use self::allocate::{Registers, allocate};
pub use self::section::{Binary, Op, Place, Progress, Section, Statement};
pub use self::value::{Parts, Value};

/// What differs between instruction sets. Without an instruction, a section spells it in others.
#[derive(Clone, Copy, Default)]
pub struct Features {
    /// Masks have registers of their own. Otherwise a mask is a vector of the widest lanes.
    pub has_masks: bool,
    /// [`Op::KeepingNan`].
    pub keeps_nan: bool,
    /// [`Binary::Scale`].
    pub scales: bool,
    /// [`Op::EstimateRsqrt`].
    pub estimates_rsqrt: bool,
    /// Integers of 64 bits multiply, order, shift by their sign, and convert to and from floats.
    pub has_longs: bool,
    /// [`Op::Zip`] works within each half of a vector, and so needs [`Op::Spread`] first.
    pub zips_in_halves: bool,
    /// [`Op::CountOnes`], in place of [`Binary::LookUpBytes`] and [`Binary::SumBytes`].
    pub counts_ones: bool,
    /// [`Op::Permute`] and [`Op::LoadFirst`], in place of [`Op::Pick`].
    pub permutes: bool,
    /// [`Binary::Choose`].
    pub chooses: bool,
    /// [`Binary::MulBytes`] and [`Binary::MulShorts`].
    pub multiplies_pairs: bool,
    /// Those that [`Op::DotAdd`] takes.
    pub dots: crate::graph::Dots,
}
