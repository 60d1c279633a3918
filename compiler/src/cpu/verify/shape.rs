//! That a program's parts agree with each other, and with the call.

use super::jam;
use crate::graph::Affine;
use crate::graph::{WORD_BYTES, WordView};
use indicial_ir::ElementType;

use super::{Outcome, points, require, tile_lengths, uses};
use crate::Signature;
use crate::cpu::program::{
    Access, Body, Gemm, Kernel, Loop, Microkernel, Neighbour, Nest, Operation, Picks, Place,
    Program, Sink, Step, Work,
};
use crate::graph::{ComputeType, VarSet, row_major};

pub fn check(program: &Program, signature: &Signature<'_>) -> Outcome {
    check_interface(program, signature)?;
    for microkernel in &program.microkernels {
        let mut instructions = microkernel.instructions.iter().enumerate();
        let is_ordered =
            instructions.all(|(at, own)| own.arguments.iter().all(|&argument| argument < at));
        require!(is_ordered, Malformed, "a value is used before it is computed in\n{microkernel}");
    }
    for (kernel, step) in program.steps() {
        for used in uses(program, step) {
            let (buffer, positions) =
                (&program.buffers[used.buffer], used.access.positions.clone());
            require!(
                positions.len() == buffer.shape.len(),
                Malformed,
                "{} has the wrong rank",
                used.access
            );
            let own = Access::new(
                Some((used.buffer, buffer)),
                positions,
                step.ranges.len(),
                &program.arguments,
            );
            let is_located = (own.offset, &own.strides, &own.shifts)
                == (used.access.offset, &used.access.strides, &used.access.shifts);
            require!(
                is_located,
                Malformed,
                "the address of {} is not that of its positions",
                used.access
            );
        }
        let is_integer = |table: &Access| {
            table.buffer.is_some_and(|own| {
                matches!(program.buffers[own].element, ElementType::I32 | ElementType::I64)
            }) && table.positions.iter().all(Option::is_some)
        };
        let mut tables = step.guard.iter().chain(&step.reach).flat_map(|limit| &limit.table);
        require!(
            tables.all(|table| is_integer(&table.0)),
            Malformed,
            "a guard cannot read its table"
        );
        check_collapsed_loops(program, step)?;
        step.nests().try_for_each(|nest| check_nest(program, kernel, step, nest))?;
        if let Work::Gemm(gemm) = &step.work {
            check_gemm(program, kernel, step, gemm)?;
        }
    }
    Ok(())
}

fn check_interface(program: &Program, signature: &Signature<'_>) -> Outcome {
    for (number, buffer) in program.buffers.iter().enumerate() {
        let unit = buffer.element.bytes();
        let agrees = match buffer.place {
            Place::Operand(operand) => signature.operands.get(operand).is_some_and(|operand| {
                let mut axes = operand.shape.iter().zip(operand.strides).zip(&buffer.strides);
                let (element, shape) = buffer.source();
                let has_words = |own: WordView| {
                    unit == WORD_BYTES
                        && buffer.strides[own.axis] == element.bytes() as i64
                        && program.steps().flat_map(|(_, step)| uses(program, step)).all(|used| {
                            !used.is_write || program.buffers[used.buffer].place != buffer.place
                        })
                };
                (operand.element, operand.shape) == (element, &shape[..])
                    && buffer.words.is_none_or(has_words)
                    && axes.all(|((&size, &stride), &own)| {
                        size <= 1 || own == (stride as i64).wrapping_mul(element.bytes() as i64)
                    })
                    && (operand.is_writable
                        || program.steps().all(|(_, step)| {
                            step.written.buffer != number
                                && uses(program, step)
                                    .iter()
                                    .all(|used| !used.is_write || used.buffer != number)
                        }))
            }),
            Place::Result(result) => {
                program.results.get(result).is_some_and(|result| result.buffer == number)
                    && buffer.strides == row_major(&buffer.shape, unit)
            }
            _ => true,
        };
        require!(agrees, Malformed, "b{number} is not laid out as the call's {} is", buffer.place);
    }
    Ok(())
}

/// A loop of several variables has one stride, which must take each access through all of them,
/// unless the access picks its lanes.
pub fn check_collapsed_loops(program: &Program, step: &Step) -> Outcome {
    let check = |collapsed: &Loop, access: &Access, lengths: &[usize]| {
        require!(
            collapsed.is_even(&access.strides, lengths),
            Malformed,
            "{access} has no one stride along {collapsed}"
        );
        Ok(())
    };
    for nest in step.nests() {
        let lengths: crate::graph::Sizes = nest.domain.iter().map(|range| range.len()).collect();
        let instructions = match nest.body {
            Body::Microkernel(number) => &program.microkernels[number].instructions[..],
            _ => &[],
        };
        if let (Some((rows, bundled)), Body::Microkernel(number)) = (nest.bundle, &nest.body) {
            let wanted = program.microkernels[*number].bundled(
                &nest.steps,
                nest.lanes.longest(&lengths),
                rows,
            );
            let agrees =
                wanted.as_ref() == Some(&program.microkernels[bundled]) && nest.staged.is_empty();
            require!(agrees, Malformed, "the bundle is not that of the rows in {nest}");
        }
        jam::check_turns(program, nest)?;
        if let Body::Microkernel(number) = nest.body {
            let agrees = program.microkernels[number]
                .row_lanes
                .is_none_or(|own| own == nest.lanes.longest(&lengths));
            require!(agrees, Malformed, "the rows are not as long as the body has them in {nest}");
        }
        let mut picked = vec![None; nest.accesses.len()];
        for instruction in instructions {
            if let Operation::Pick(slot, picks) = instruction.operation {
                picked[slot] = Some((picks, instruction.ty.bytes() as i64));
            }
        }
        for ((access, [down, along, _]), picked) in
            nest.accesses.iter().zip(&nest.steps).zip(picked)
        {
            let strides = [&nest.rows, &nest.lanes].map(|own| own.stride(&access.strides));
            require!(
                strides == [*down, *along],
                Malformed,
                "the steps of {access} are not its strides"
            );
            check(&nest.rows, access, &lengths)?;
            let Some((picks, unit)) = picked else {
                check(&nest.lanes, access, &lengths)?;
                continue;
            };
            let wanted = Picks::new(&nest.lanes, &access.strides, &lengths, unit);
            require!(wanted == Some(picks), Malformed, "the picks of {access} are not its lanes");
        }
    }
    if let Work::Gemm(gemm) = &step.work {
        let ([a, b], blocking) = (&gemm.matrices, &gemm.blocking);
        let even_a = gemm.uneven_steps.is_none().then_some((&blocking.depth, &a.access));
        let (rows, lanes, output) = (&blocking.rows, &blocking.lanes, &gemm.output);
        let all = [
            (rows, output),
            (lanes, output),
            (rows, &a.access),
            (lanes, &b.access),
            (&blocking.depth, &b.access),
        ];
        all.into_iter()
            .chain(even_a)
            .try_for_each(|(own, access)| check(own, access, &blocking.lengths))?;
    }
    Ok(())
}

/// All but the outermost variable of each loop must take every value of the `whole` lengths.
fn check_whole(step: &Step, loops: &[&Loop], is_whole: impl Fn(usize) -> bool) -> Outcome {
    let keys: VarSet = step.keys.iter().copied().collect();
    let guarded =
        step.guard.iter().chain(&step.reach).fold(keys, |vars, own| vars | own.affine.vars());
    for collapsed in loops {
        let mut inner = collapsed.0.iter().rev().skip(1);
        let holds = inner
            .all(|&var| is_whole(var) && !guarded.contains(var) && !step.ranges[var].is_counted);
        require!(holds, Malformed, "an inner variable of {collapsed} is cut short");
    }
    Ok(())
}

/// How many of a nest's slots it writes.
pub fn outputs(program: &Program, nest: &Nest) -> usize {
    if let Body::Microkernel(number) = nest.body {
        program.microkernels[number].results.len()
    } else {
        1
    }
}

fn check_nest(program: &Program, kernel: &Kernel, step: &Step, nest: &Nest) -> Outcome {
    let Some(over) = points(step, nest) else { return Ok(()) };
    let mut lengths = tile_lengths(kernel, step);
    if let Work::Gemm(gemm) = &step.work
        && nest.accesses[0].buffer != gemm.output.buffer
    {
        lengths = gemm.blocking.lengths.clone();
    }
    let is_whole = |var: usize| {
        over[var].len() == nest.domain[var].len() && lengths[var] >= step.ranges[var].len()
    };
    check_whole(step, &[&nest.rows, &nest.lanes], is_whole)?;
    if let Body::Microkernel(number) = nest.body
        && let Some(lanes) =
            program.microkernels[nest.bundle.map_or(number, |own| own.1)].fixed_lanes()
    {
        // With one more variable outside them, all of the lanes are inner.
        let inner = Loop(nest.lanes.0.iter().copied().chain([0]).collect());
        check_whole(step, &[&inner], is_whole)?;
        require!(lanes <= nest.block.1, Malformed, "a block cuts the picks in {nest}");
    }
    if jam::check_interleavings(program, nest, &over)? {
        check_whole(step, &[&Loop(nest.lanes.0.iter().copied().chain([0]).collect())], is_whole)?;
    }
    let looped: Vec<_> =
        nest.outer.iter().chain(&nest.rows.0).chain(&nest.lanes.0).copied().collect();
    let has_one_loop = |var: usize| match looped.iter().filter(|&&own| own == var).count() {
        0 => over[var].len() == 1 || nest.ignored.contains(var),
        count => count == 1,
    };
    require!(
        (0..over.len()).all(has_one_loop),
        Malformed,
        "a variable has no loop, or two, in {nest}"
    );

    lengths.iter_mut().zip(&over).for_each(|(length, range)| *length = range.len().min(*length));
    let bytes = |slot: usize| {
        nest.accesses[slot].buffer.map(|buffer| program.buffers[buffer].element.bytes())
    };
    for staging in &nest.staged {
        let [down, along, _] = nest.steps[staging.slot];
        let height = if down == 0 || staging.is_one_row {
            1
        } else {
            nest.rows.longest(&lengths).min(nest.block.0)
        };
        let length = if along == 0 { 1 } else { nest.lanes.longest(&lengths).min(nest.block.1) };
        require!(
            height * length * staging.unit <= staging.bytes,
            OutOfRange,
            "a block overfills its staging in {nest}"
        );
        let [load, store] =
            [staging.load, staging.store].map(|own| own.map(|own| program.transfers[own].bytes()));
        let wanted = [bytes(staging.slot).unwrap_or(0), staging.unit];
        let agrees = load.is_none_or(|own| own == wanted)
            && store.is_none_or(|[from, to]| [to, from] == wanted);
        require!(agrees, Malformed, "a transfer has the wrong types in {nest}");
    }
    let agrees = match nest.body {
        Body::Fill(transfer, _) => Some(program.transfers[transfer].bytes()[1]) == bytes(0),
        Body::Copy(transfer) => {
            program.transfers[transfer].bytes().map(Some) == [bytes(1), bytes(0)]
        }
        Body::Microkernel(number) => suits_slots(program, nest, &program.microkernels[number]),
    };
    require!(agrees, Malformed, "the slots are not as the body wants them in {nest}");
    Ok(())
}

fn suits_slots(program: &Program, nest: &Nest, microkernel: &Microkernel) -> bool {
    let element = |slot: usize| Some(program.buffers[nest.accesses.get(slot)?.buffer?].element);
    // Whether a slot gives this type, and either has contiguous lanes or stays in place.
    let is_dense = |slot: usize, ty: ComputeType, moves: bool| {
        let staging = nest.staged.iter().find(|staging| staging.slot == slot);
        let (unit, along) = (
            staging.map(|own| own.unit).or(element(slot).map(ElementType::bytes)),
            nest.steps[slot][1],
        );
        let has_type =
            staging.is_some() || element(slot).is_some_and(|own| ComputeType::of(own) == ty);
        let steps_well = match moves && !nest.lanes.0.is_empty() {
            true => along == ty.bytes() as i64 || staging.is_some() && along != 0,
            false => along == 0,
        };
        has_type && unit == Some(ty.bytes()) && steps_well
    };
    // Whether a slot is of these elements as it lies, and if they are given, so many bytes apart.
    let is_direct = |slot: usize, wanted: ElementType, along: Option<usize>| {
        element(slot) == Some(wanted)
            && nest.staged.iter().all(|staging| staging.slot != slot)
            && along.is_none_or(|bytes| nest.steps[slot][1] == bytes as i64)
    };
    let is_near = |&Neighbour { slot, leader, bytes }: &Neighbour| {
        let [own, other] = [slot, leader].map(|slot| &nest.accesses[slot]);
        own.buffer
            .is_some_and(|buffer| own.distance(other, &program.buffers[buffer]) == Some(bytes))
            && nest.staged.iter().all(|staging| ![slot, leader].contains(&staging.slot))
    };
    let reads_well = microkernel.instructions.iter().all(|own| match own.operation {
        Operation::Constant(constant) => constant < nest.constants.len(),
        Operation::Load(slot) => element(slot).is_some() && is_dense(slot, own.ty, true),
        Operation::Splat(slot) => element(slot).is_some() && is_dense(slot, own.ty, false),
        Operation::Count(slot) => {
            nest.accesses.get(slot).is_some_and(|access| access.buffer.is_none())
        }
        Operation::LoadMoved(slot) => element(slot).is_some_and(|element| {
            is_direct(slot, element, Some(own.ty.bytes())) && element.bytes() == own.ty.bytes()
        }),
        Operation::LoadShort(slot, short) => {
            is_direct(slot, short.element, Some(short.bytes()))
                && ComputeType::of(short.element) == own.ty
        }
        Operation::Pick(slot, _) => element(slot).is_some_and(|element| {
            is_direct(slot, element, None)
                && (ComputeType::of(element), element.bytes()) == (own.ty, own.ty.bytes())
        }),
        Operation::LoadInterleaved(slot, blocks) => {
            is_direct(slot, own.ty.element(), Some(blocks.words * WORD_BYTES))
        }
        Operation::LookUp(slot) => {
            let access = &nest.accesses[slot];
            is_direct(slot, own.ty.element(), Some(0))
                && access.positions == [Some(Affine::constant(0))]
                && access.buffer.is_some_and(|table| program.buffers[table].is_table())
        }
        Operation::Gather(slot, gathered, moves) => {
            is_direct(slot, gathered, (!moves).then_some(0))
        }
        Operation::Apply(_) | Operation::Offset | Operation::Call(_) => true,
    });
    let writes_well = |slot: usize| match microkernel.sink {
        Sink::Scatter { element: scattered, .. } => element(slot) == Some(scattered),
        Sink::Store => match microkernel.narrowed {
            Some(short) => is_direct(slot, short, Some(short.bytes())),
            None => is_dense(slot, microkernel.ty(), true),
        },
        Sink::Steps { is_scalar } => {
            is_scalar == nest.lanes.0.is_empty()
                && is_dense(slot, microkernel.instructions[microkernel.results[slot]].ty, true)
        }
        Sink::ReduceLanes(_) => is_dense(slot, microkernel.ty(), false),
        Sink::ReduceRows(_) => is_dense(slot, microkernel.ty(), true) && nest.steps[slot][0] == 0,
    };
    reads_well
        && (0..microkernel.results.len()).all(writes_well)
        && microkernel.neighbours.iter().all(is_near)
        && nest.staged.iter().all(|own| {
            own.is_one_row
                == Microkernel::carries(&microkernel.carried, &microkernel.instructions, own.slot)
        })
        && microkernel.carried.iter().all(|carry| {
            microkernel.instructions[carry.load].ty == microkernel.instructions[carry.next].ty
                && carry.output.is_none_or(|own| {
                    microkernel.results[own] == carry.next && nest.steps[own][0] == 0
                })
        })
        && !microkernel.is_gemm
}

fn check_gemm(program: &Program, kernel: &Kernel, step: &Step, gemm: &Gemm) -> Outcome {
    let (blocking, [a, b]) = (&gemm.blocking, &gemm.matrices);
    let loops = [&blocking.rows, &blocking.lanes, &blocking.depth];
    let mut lengths = tile_lengths(kernel, step);
    blocking.loops.iter().flatten().for_each(|&(var, size)| lengths[var] = lengths[var].min(size));
    check_whole(step, &loops, |var| {
        lengths[var] == step.ranges[var].len() && lengths[var] == blocking.lengths[var]
    })?;
    let inner = loops.iter().fold(VarSet::EMPTY, |vars, own| vars | own.vars());
    let is_covered =
        |var: usize| lengths[var] <= if inner.contains(var) { blocking.lengths[var] } else { 1 };
    require!((0..lengths.len()).all(is_covered), Malformed, "a GEMM's blocks outgrow its loops");

    let microkernel = &program.microkernels[gemm.microkernel];
    let unit = microkernel.ty().bytes() << usize::from(blocking.parts.is_some());
    let has_unit = |access: &Access| {
        access.buffer.is_some_and(|own| program.buffers[own].element.bytes() == unit)
    };
    let is_dense = |access: &Access| {
        blocking.lanes.stride(&access.strides) == unit as i64
            || blocking.lanes.longest(&lengths) == 1
    };
    let steps = gemm.uneven_steps.as_ref();
    let agrees = microkernel.is_gemm
        && [&gemm.output, &a.access, &b.access].into_iter().all(has_unit)
        && is_dense(&gemm.output)
        && is_dense(&b.access)
        && steps.is_none_or(|steps| {
            *steps == blocking.depth.steps(&a.access.strides, &blocking.lengths)
        });
    require!(agrees, Malformed, "a GEMM's matrices are not as its microkernel wants them");
    Ok(())
}
