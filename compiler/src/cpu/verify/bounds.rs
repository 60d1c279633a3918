//! That every access stays in its buffer, and in the part of that which is held.

use super::{Outcome, Use, points, require, uses};
use crate::cpu::program::{
    Body, Kernel, Microkernel, Nest, Operation, Place, Program, Sink, Step, Work,
};
use crate::graph::{Affine, Primitive};

pub fn check(program: &Program) -> Outcome {
    for (number, kernel) in program.kernels.iter().enumerate() {
        let slicing = program.slicings.iter().find(|slicing| slicing.kernels.contains(&number));
        for step in &kernel.steps {
            for (n, (&var, axis)) in step.tiled.iter().zip(&kernel.axes).enumerate() {
                let slicing = slicing.filter(|_| n == 0);
                let is_tiled = slicing.map_or(axis.range.end, |own| own.extent) + step.halos[n]
                    == step.ranges[var].end
                    && slicing.is_none_or(|own| own.size == axis.range.end);
                require!(
                    is_tiled,
                    OutOfRange,
                    "the tiles of kernel {number} are not those of i{var}"
                );
            }
            for used in uses(program, step) {
                check_positions(program, &used)?;
                check_held(program, number, kernel, step, &used)?;
            }
            for nest in step.nests().filter(|nest| points(step, nest).is_some()) {
                (0..nest.accesses.len()).try_for_each(|slot| check_clamps(program, nest, slot))?;
            }
            let direct = match &step.work {
                Work::Gemm(gemm) => {
                    vec![&gemm.output, &gemm.matrices[0].access, &gemm.matrices[1].access]
                }
                Work::Scan { input, output, .. } => vec![input, output],
                _ => Vec::new(),
            };
            let is_regular =
                direct.iter().flat_map(|access| &access.positions).all(Option::is_some);
            require!(
                is_regular,
                OutOfRange,
                "a GEMM or a scan in kernel {number} cannot clamp a position"
            );
        }
    }
    Ok(())
}

fn check_positions(program: &Program, used: &Use<'_>) -> Outcome {
    for (position, &length) in used.access.positions.iter().zip(&program.buffers[used.buffer].shape)
    {
        let is_inside = position
            .as_ref()
            .map_or(length > 0, |own| program.bound(own).is_within(length, &used.over));
        require!(is_inside, OutOfRange, "{} leaves an axis of length {length}", used.access);
    }
    Ok(())
}

/// Where a buffer holds a part of an axis, the position must be the variable that the part follows.
fn check_held(
    program: &Program,
    number: usize,
    kernel: &Kernel,
    step: &Step,
    used: &Use<'_>,
) -> Outcome {
    let buffer = &program.buffers[used.buffer];
    // For each such axis: the variable, the most values that are written at a time, and how far
    // past the variable the position may be.
    let parts: Vec<(usize, usize, usize, i128)> = match (&buffer.place, &step.work) {
        (Place::Tile { axes, .. }, _) => {
            let writer =
                kernel.steps.iter().find(|own| own.written.buffer == used.buffer).unwrap_or(step);
            require!(
                axes.len() == kernel.axes.len(),
                OutOfRange,
                "b{} is a tile of other loops",
                used.buffer
            );
            let each = axes.iter().enumerate().map(|(n, &axis)| {
                let spare = writer.halos[n] as i128 - step.halos[n] as i128;
                (axis, step.tiled[n], kernel.axes[n].size + writer.halos[n], spare)
            });
            each.collect()
        }
        (Place::Slice { axis, .. }, _) => {
            let slicing = program.slicings.iter().find(|own| own.kernels.contains(&number));
            let slicing = slicing.filter(|own| own.buffers.contains(&used.buffer));
            require!(slicing.is_some(), OutOfRange, "b{} is used outside its slicing", used.buffer);
            slicing
                .iter()
                .map(|slicing| (*axis, step.tiled[0], slicing.size, -(step.halos[0] as i128)))
                .collect()
        }
        (Place::Packed(_), Work::Gemm(gemm)) => {
            let axes = (0..buffer.shape.len()).filter(|&var| buffer.shape[var] > 1);
            axes.map(|var| (var, var, gemm.blocking.lengths[var].min(buffer.shape[var]), 0))
                .collect()
        }
        (Place::Operand(_) | Place::Result(_), _) => return Ok(()),
        _ => Vec::new(),
    };
    for (axis, position) in used.access.positions.iter().enumerate() {
        let position = position.as_ref().map(|own| program.bound(own));
        let is_held = match parts.iter().find(|part| part.0 == axis) {
            Some(&(_, var, length, spare)) => {
                let past = position.and_then(|own| own.plus(-1, &Affine::var(var)));
                let past = past.map(|own| own.interval(&used.over));
                length <= buffer.held[axis]
                    && past.is_some_and(|(least, greatest)| least >= 0 && greatest <= spare)
            }
            None => position.map_or(buffer.held[axis] == buffer.shape[axis], |own| {
                own.is_within(buffer.held[axis], &used.over)
            }),
        };
        require!(
            is_held,
            OutOfRange,
            "{} leaves the part of axis {axis} that is held",
            used.access
        );
    }
    Ok(())
}

/// Each position that is not affine must be added once, clamped to its axis.
fn check_clamps(program: &Program, nest: &Nest, slot: usize) -> Outcome {
    let (access, Some(buffer)) = (&nest.accesses[slot], nest.accesses[slot].buffer) else {
        return Ok(());
    };
    let buffer = &program.buffers[buffer];
    let irregular = (0..access.positions.len()).filter(|&axis| access.positions[axis].is_none());
    let mut wanted: Vec<_> =
        irregular.map(|axis| (buffer.shape[axis] as i64 - 1, buffer.strides[axis])).collect();
    let lookups = nest.lookups.iter().filter(|lookup| lookup.slot == slot);
    let mut found: Vec<_> =
        lookups.map(|lookup| (lookup.length as i64 - 1, lookup.stride)).collect();
    let mut is_traced = true;
    if let Body::Microkernel(number) = nest.body {
        let microkernel = &program.microkernels[number];
        let gathers = microkernel
            .instructions
            .iter()
            .filter(|own| matches!(own.operation, Operation::Gather(from, ..) | Operation::LoadMoved(from) if from == slot));
        let scatter = if let (Sink::Scatter { offsets, .. }, 0) = (microkernel.sink, slot) {
            Some(offsets)
        } else {
            None
        };
        let mut offsets = gathers.map(|gather| gather.arguments[0]).chain(scatter);
        is_traced = offsets.all(|offsets| trace(nest, microkernel, offsets, &mut found).is_some());
    }
    wanted.sort_unstable();
    found.sort_unstable();
    require!(is_traced && wanted == found, OutOfRange, "{access} is not clamped to its axes");
    Ok(())
}

/// Adds the last position and the stride of each term, unless the offsets are not a sum of those.
fn trace(
    nest: &Nest,
    microkernel: &Microkernel,
    offsets: usize,
    found: &mut Vec<(i64, i64)>,
) -> Option<()> {
    let constant = |value: usize| match microkernel.instructions[value].operation {
        Operation::Constant(constant) => {
            Some(nest.constants[constant].as_integer(microkernel.instructions[value].ty)? as i64)
        }
        _ => None,
    };
    let instruction = &microkernel.instructions[offsets];
    match (instruction.operation, &instruction.arguments[..]) {
        (Operation::Offset, &[_, last, stride]) => found.push((constant(last)?, constant(stride)?)),
        (Operation::Apply(Primitive::Function(indicial_ir::Function::Add)), terms) => {
            terms.iter().try_for_each(|&term| trace(nest, microkernel, term, found))?;
        }
        _ => _ = constant(offsets).filter(|&offset| offset == 0)?,
    }
    Some(())
}
