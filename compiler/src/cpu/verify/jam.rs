//! That the microkernels which read beyond their slots, in turns or in blocks, keep to the nest's elements.

use super::{Fault, Outcome, require};
use crate::cpu::program::{Body, Interleaving, Nest, Operation, Program};
use crate::graph::{Range, Sizes};

/// A jam must be the nest's own microkernel, moved along the last outer loop.
pub fn check_turns(program: &Program, nest: &Nest) -> Outcome {
    let Body::Microkernel(number) = nest.body else { return Ok(()) };
    let plain = &program.microkernels[number];
    require!(plain.turns() == 1, Malformed, "the body takes turns in {nest}");
    for jammed in nest.jams.iter().map(|&own| &program.microkernels[own]) {
        let agrees = nest.outer.last().zip(jammed.jam.as_ref()).is_some_and(|(&var, jam)| {
            let steps: Vec<_> = nest.accesses.iter().map(|access| access.strides[var]).collect();
            steps[0] != 0
                && nest.staged.iter().all(|staging| steps[staging.slot] == 0)
                && plain.jammed(jam.turns, jam.vectors, steps).as_ref() == Some(jammed)
        });
        let is_reduction = plain.sink.reduction().is_some() && plain.results.len() == 1;
        require!(
            agrees && is_reduction && nest.lookups.is_empty(),
            Malformed,
            "a jam is not the turns of {nest}"
        );
    }
    Ok(())
}

/// Gives whether there is one, and the nest's rows must therefore be whole.
pub fn check_interleavings(program: &Program, nest: &Nest, over: &[Range]) -> Result<bool, Fault> {
    let Body::Microkernel(number) = nest.body else { return Ok(false) };
    let (lengths, mut has_any): (Sizes, _) =
        (over.iter().map(|range| range.len()).collect(), false);
    for instruction in &program.microkernels[number].instructions {
        let Operation::LoadInterleaved(slot, own) = instruction.operation else { continue };
        let (access, lanes) = (&nest.accesses[slot], nest.lanes.longest(&lengths));
        let wanted = access.buffer.and_then(|buffer| {
            Interleaving::new(access, &program.buffers[buffer], nest.steps[slot][1], lanes, over)
        });
        let is_cut_evenly = lanes <= nest.block.1 || nest.block.1.is_multiple_of(16);
        require!(
            wanted == Some(own) && is_cut_evenly,
            OutOfRange,
            "the blocks of {access} leave their buffer"
        );
        has_any = true;
    }
    Ok(has_any)
}
