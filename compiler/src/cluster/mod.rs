//! From a block and the placement of its operands to what one process does: local blocks, and the
//! messages between them.
//!
//! [`compile`] lists the steps, which all work on one `draft` of the block.
//!
//! | Step | Does |
//! |---|---|
//! | `checks` | Gives faults statements of their own, where they need them. |
//! | `place` | Splits locals and statements as the tensors that they read are split. |
//! | `hoist` | Makes each reduction over a split axis a statement, with a term on each process. |
//! | `edges` | Unfolds a sum into a position that wraps, so that a halo serves it. |
//! | `sums`, `defer` | Have totals add up before they are sent, and share an all-reduce. |
//! | `schedule` | Puts in the messages that `windows` and `rounds` find. |
//! | `local` | Writes the statements between those as blocks. |
//!
//! Every process works out what all the others need, so they agree on each message without asking.

mod checks;
mod defer;
mod draft;
mod edges;
mod explain;
mod hoist;
mod local;
mod nodes;
mod place;
mod program;
mod reach;
mod rounds;
mod schedule;
mod sums;
#[cfg(test)]
mod tests;
mod windows;

use indicial_ir::Block;

use self::draft::Draft;
pub use self::program::{
    Gather, Held, Limit, Loop, Message, Operand, Placement, Program, Segment, Slot, Step,
};
use crate::build::check_visits;
use crate::error::Result;
use crate::{Bound, Split};

/// One process's view of a call.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub process: usize,
    pub processes: usize,
    /// None for one that is whole on each process.
    pub operands: &'a [Option<Split>],
    pub results: &'a [Wanted],
}

/// Where a result must end up.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Wanted {
    Any,
    Whole,
    /// Whole, or as the terms of a sum that the caller will take.
    WholeOrTerms,
    /// Split along this axis, anywhere.
    Along(usize),
    Exactly(Split),
}

/// `prepare` makes something that can run of each local block.
pub fn compile<P>(
    bound: &Bound<'_>,
    call: Call<'_>,
    prepare: &mut dyn FnMut(Block) -> P,
) -> Result<Program<P>> {
    check_visits(bound)?;

    let mut draft = Draft::new(bound, call)?;
    checks::check_steps_apart(&mut draft);
    place::follow_operands(&mut draft);
    hoist::hoist(&mut draft);
    place::deliver_results(&mut draft);
    place::follow_readers(&mut draft);
    edges::unfold(&mut draft);
    checks::check_writes_first(&mut draft);
    sums::keep_terms(&mut draft);
    defer::defer_readers(&mut draft);
    local::program(&draft, schedule::schedule(&draft), prepare)
}
