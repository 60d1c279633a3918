//! That each buffer fits its room, that rooms do not overlap, and that all fit the budget.

use super::{Outcome, require, scalars, uses};
use crate::cpu::program::{ALIGN, Buffer, Place, Program, Work};
use crate::graph::Range;

/// A buffer's bytes in the shared workspace or in a worker's scratch, and when it is needed: from
/// one step to another, counting through all kernels.
struct Lease {
    buffer: usize,
    is_shared: bool,
    bytes: Range,
    steps: Range,
}

pub fn check(program: &Program) -> Outcome {
    let mut leases: Vec<Option<Lease>> = program.buffers.iter().map(|_| None).collect();
    let mut starts = vec![0];
    program
        .kernels
        .iter()
        .for_each(|kernel| starts.push(starts[starts.len() - 1] + kernel.steps.len()));
    for (number, kernel) in program.kernels.iter().enumerate() {
        let taken =
            program.shared_bytes.saturating_add(kernel.tile_bytes.saturating_mul(kernel.workers));
        require!(
            taken <= program.budget,
            OverBudget,
            "kernel {number} takes {taken} of {} bytes",
            program.budget
        );
        let slicing = program.slicings.iter().find(|slicing| slicing.kernels.contains(&number));
        let repeated = slicing.map_or(number..number + 1, |slicing| slicing.kernels.clone());
        for (step, now) in kernel.steps.iter().zip(starts[number]..) {
            check_staging(kernel.staging_bytes, step)?;
            let matrices = if let Work::Gemm(gemm) = &step.work { &gemm.matrices[..] } else { &[] };
            for buffer in uses(program, step).iter().map(|used| used.buffer).chain(scalars(step)) {
                let own = &program.buffers[buffer];
                let matrix = matrices.iter().find(|matrix| matrix.access.buffer == Some(buffer));
                let packing = matrix.and_then(|matrix| matrix.packing.as_ref());
                let (offset, is_shared, steps) = match own.place {
                    Place::Operand(_) | Place::Result(_) => continue,
                    Place::Shared(offset) | Place::Slice { offset, .. } => {
                        (offset, true, starts[repeated.start]..starts[repeated.end])
                    }
                    Place::Packed(offset) if packing.is_some_and(|own| own.kept_blocks == 0) => {
                        (offset, false, now..now + 1)
                    }
                    Place::Packed(offset) | Place::Tile { offset, .. } => {
                        (offset, false, starts[number]..starts[number + 1])
                    }
                };
                let (block, blocks) =
                    packing.map_or((own.bytes, 1), |own| (own.block_bytes, own.kept_blocks.max(1)));
                let bytes = Range::new(offset, offset.saturating_add(own.bytes));
                let fits = span(own) <= block as u128
                    && block * blocks <= own.bytes
                    && (offset.is_multiple_of(ALIGN) || bytes.end == usize::MAX)
                    && bytes.end
                        <= if is_shared { program.shared_bytes } else { kernel.tile_bytes };
                require!(fits, OutOfRange, "b{buffer} does not fit its room");
                let lease =
                    Lease { buffer, is_shared, bytes, steps: Range::new(steps.start, steps.end) };
                leases[buffer].get_or_insert(lease).steps.end = steps.end;
            }
        }
    }
    let mut live: Vec<Lease> = Vec::new();
    let mut leases: Vec<_> = leases.into_iter().flatten().collect();
    leases.sort_by_key(|lease| lease.steps.start);
    for lease in leases {
        live.retain(|other| other.steps.end > lease.steps.start);
        for other in live.iter().filter(|other| other.is_shared == lease.is_shared) {
            require!(
                other.bytes.intersect(lease.bytes).is_empty(),
                Overlap,
                "b{} and b{}",
                other.buffer,
                lease.buffer
            );
        }
        live.push(lease);
    }
    Ok(())
}

/// From its first element to the end of its last, or more than any room if two elements overlap.
fn span(buffer: &Buffer) -> u128 {
    let mut axes: Vec<_> =
        buffer.strides.iter().zip(&buffer.held).filter(|axis| *axis.1 > 1).collect();
    axes.sort_unstable();
    let span =
        axes.into_iter().try_fold(buffer.element.bytes() as u128, |inner, (&stride, &held)| {
            let stride = u128::try_from(stride).ok().filter(|&stride| stride >= inner)?;
            Some(inner + stride * (held as u128 - 1))
        });
    span.unwrap_or(u128::MAX)
}

fn check_staging(room: usize, step: &crate::cpu::program::Step) -> Outcome {
    require!(step.key_bytes().unwrap_or(0) <= room, OutOfRange, "a sort's keys do not fit");
    for nest in step.nests() {
        let mut end = 0;
        for staging in &nest.staged {
            require!(staging.offset >= end, Overlap, "two staging buffers of {nest}");
            end = staging.offset + staging.bytes;
        }
        require!(end <= room, OutOfRange, "the staging buffers of {nest} do not fit");
    }
    Ok(())
}
