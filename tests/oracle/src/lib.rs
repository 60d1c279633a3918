//! Compares the executor with a plain interpreter, on generated programs.
//!
//! `generate` writes a block as source text, with operands for it, and `case` has the real front
//! end lower that. `interpret` evaluates the IR element by element, and `execute` runs it as the
//! macro would, on `strided` operands between guard pages. `values` compares the two, `sums` holds
//! long sums to a relative tolerance, and `gradients` checks `grad` against finite differences,
//! as `tape` does for programs of several blocks.
//! `reuse` calls one site again with other sizes, and `memory` holds plans to their budget.
//! `spread` has any of those run on a cluster.

mod case;
mod dense;
mod execute;
mod generate;
mod gradients;
mod guarded;
mod interpret;
mod memory;
pub mod precise;
pub mod random;
mod reuse;
mod scalar;
mod spread;
mod strided;
mod sums;
mod tape;
mod total;
mod tracked;
mod values;
mod verdict;

pub use crate::execute::on_smaller_machine;
pub use crate::gradients::{compare_control_gradient, compare_gradient};
pub use crate::memory::{Sweep, sweep_memory};
pub use crate::reuse::compare_reuse;
#[cfg(feature = "mpi")]
pub use crate::spread::on_cluster;
pub use crate::sums::{compare_drifting_sum, compare_sum};
pub use crate::tape::compare_tape;
pub use crate::values::{
    compare, compare_control, compare_control_idiom, compare_formulas, compare_idiom,
    compare_pairwise, compare_quantised, compare_stencil, compile,
};
pub use crate::verdict::{Verdict, require_agreement, share};
