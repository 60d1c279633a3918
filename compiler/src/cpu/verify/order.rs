//! That everything is written before it is read, and that tiles and slices keep to their own parts.
//!
//! A guard may leave a part of a temporary stale, which its readers then skip or mask. Scratch is
//! initialised memory, so that is safe. No such gap is allowed in a result.

use super::{Outcome, Use, points, require, scalars, uses};
use crate::cpu::program::{Nest, Place, Program, Step, Work};
use crate::graph::{Affine, Range, Ranges, Var, VarSet};

pub fn check(program: &Program) -> Outcome {
    check_written(program)?;
    for kernel in &program.kernels {
        let tiles: usize = kernel.axes.iter().map(|axis| axis.tiles()).product();
        require!(
            kernel.tasks * kernel.turns == tiles * kernel.owners,
            Unwritten,
            "a kernel's tasks are not its tiles"
        );
        let has_rows = matches!(&kernel.steps[..], [step] if kernel.axes.is_empty()
            && step.written.is_update
            && step.nests().count() == 1
            && step.nests().all(Nest::looks_up_its_output));
        require!(kernel.owners == 1 || has_rows, Race, "a kernel's owners share rows");
        for (n, axis) in kernel.axes.iter().enumerate().filter(|(_, axis)| axis.tiles() > 1) {
            let is_in_order = n + 1 == kernel.axes.len() && kernel.turns == axis.tiles();
            check_apart(program, &kernel.steps.iter().collect::<Vec<_>>(), n, is_in_order)?;
        }
    }
    for slicing in &program.slicings {
        let steps =
            program.kernels[slicing.kernels.clone()].iter().flat_map(|kernel| &kernel.steps);
        check_apart(program, &steps.collect::<Vec<_>>(), 0, true)?;
    }
    Ok(())
}

/// The values that each position takes.
fn extent(
    program: &Program,
    buffer: usize,
    positions: &[Option<Affine>],
    over: &[Range],
) -> Ranges {
    let axes = program.buffers[buffer].shape.iter().enumerate();
    let each = axes.map(|(axis, &length)| match positions.get(axis) {
        Some(Some(position)) => {
            let (least, greatest) = program.bound(position).interval(over);
            Range::new(least as usize, greatest as usize + 1)
        }
        _ => Range::new(0, length),
    });
    each.collect()
}

fn volume(ranges: &[Range]) -> u128 {
    ranges.iter().map(|range| range.len() as u128).product()
}

fn check_written(program: &Program) -> Outcome {
    let whole = |buffer: usize| extent(program, buffer, &[], &[]);
    let is_given = |&buffer: &usize| match program.buffers[buffer].place {
        Place::Shared(_) => program.buffers[buffer].is_blank,
        ref place => matches!(place, Place::Operand(_)),
    };
    // For each buffer, the box that has been written.
    let mut written: Vec<_> =
        (0..program.buffers.len()).map(|buffer| Some(buffer).filter(is_given).map(whole)).collect();
    let has = |written: &Option<Ranges>, wanted: &[Range]| {
        written.as_ref().is_some_and(|own| {
            own.iter().zip(wanted).all(|(own, wanted)| own.intersect(*wanted) == *wanted)
        })
    };
    for kernel in &program.kernels {
        let is_tile = |buffer: &usize| matches!(program.buffers[*buffer].place, Place::Tile { .. });
        for step in &kernel.steps {
            let (all, own) = (uses(program, step), &step.written);
            for used in all
                .iter()
                .filter(|used| !matches!(program.buffers[used.buffer].place, Place::Packed(_)))
            {
                let wanted = extent(program, used.buffer, &used.access.positions, &used.over);
                let is_read = !used.is_write || own.is_update;
                require!(
                    !is_read || has(&written[used.buffer], &wanted),
                    Unwritten,
                    "{} is read too early",
                    used.access
                );
                // A recurrence has several outputs, and no other tile to keep apart from.
                let is_alone = own.is_update && kernel.axes.is_empty() && kernel.owners == 1;
                require!(
                    !used.is_write || is_alone || is_as_declared(program, step, used),
                    Malformed,
                    "{} is not the step's output",
                    used.access
                );
            }
            for buffer in scalars(step) {
                require!(written[buffer].is_some(), Unwritten, "b{buffer} is read too early");
            }
            let is_first = written[own.buffer].is_none();
            require!(
                step.opens_tile == (is_first && is_tile(&own.buffer)),
                OutOfRange,
                "b{} does not follow its tile",
                own.buffer
            );
            if !own.is_update && !matches!(step.work, Work::Check(..)) {
                let covered = check_covers(program, step, is_first)?;
                written[own.buffer].get_or_insert(covered);
            }
        }
        kernel
            .steps
            .iter()
            .map(|step| step.written.buffer)
            .filter(is_tile)
            .for_each(|buffer| written[buffer] = None);
    }
    for result in &program.results {
        let wanted = whole(result.buffer);
        require!(
            volume(&wanted) == 0 || has(&written[result.buffer], &wanted),
            Unwritten,
            "a part of {} is left",
            result.name
        );
    }
    Ok(())
}

fn is_as_declared(program: &Program, step: &Step, used: &Use<'_>) -> bool {
    let mut positions = step.written.positions.iter().zip(&used.access.positions);
    used.buffer == step.written.buffer
        && positions.all(|(declared, own)| match (declared, own) {
            (Some(declared), Some(own)) => program.are_equal(declared, own, &used.over),
            (declared, _) => declared.is_none(),
        })
}

/// The box that a step writes. Fails unless it writes each element once, and if it `is_first`
/// to write its buffer, unless it leaves no gap in the box.
fn check_covers(program: &Program, step: &Step, is_first: bool) -> Result<Ranges, super::Fault> {
    let (own, buffer) = (&step.written, &program.buffers[step.written.buffer]);
    let covered = extent(program, own.buffer, &own.positions, &step.ranges);
    let positions =
        own.positions.iter().flatten().filter(|position| position.is_injective(&step.ranges));
    let determined = positions.fold(VarSet::EMPTY, |vars, position| vars | position.vars());
    let is_scratch = !matches!(buffer.place, Place::Operand(_) | Place::Result(_));
    let fills = (0..own.kept).all(|var| step.ranges[var].len() == 1 || determined.contains(var))
        && (!is_first
            || volume(&step.ranges[..own.kept]) == volume(&covered[..own.positions.len()]));
    require!(fills, Unwritten, "the step leaves gaps in b{}", own.buffer);

    let (planes, is_reduction) =
        (buffer.shape.len() - own.positions.len(), own.kept < step.ranges.len());
    let overwrites = match &step.work {
        Work::Nests(nests) => {
            let pieces: Vec<_> = nests.iter().filter_map(|nest| points(step, nest)).collect();
            let meet =
                |a: &Ranges, b: &Ranges| a.iter().zip(b).all(|(a, b)| !a.intersect(*b).is_empty());
            let are_apart =
                (0..pieces.len()).all(|n| !pieces[..n].iter().any(|other| meet(other, &pieces[n])));
            let total: u128 = pieces.iter().map(|piece| volume(piece)).sum();
            require!(
                are_apart && total == volume(&step.ranges),
                Unwritten,
                "the nests of b{} leave gaps",
                own.buffer
            );
            !is_reduction
        }
        _ => step.carried.is_none(),
    };
    let may_skip = step.flag.is_some() || !step.guard.is_empty() && !is_scratch;
    let is_cleared = step.clear.len() == planes + 1 && (step.reach.is_empty() || is_scratch);
    require!(overwrites && !may_skip || is_cleared, Unwritten, "b{} is not cleared", own.buffer);
    Ok(covered)
}

/// Each of the `steps` runs on one part of an `along` axis, and then they all run on another: later if
/// the parts are `in_order`, and else perhaps at once.
fn check_apart(program: &Program, steps: &[&Step], along: usize, in_order: bool) -> Outcome {
    let all: Vec<_> = steps.iter().map(|step| uses(program, step)).collect();
    for (n, writer) in steps.iter().enumerate() {
        let (buffer, var) = (writer.written.buffer, writer.tiled[along]);
        if matches!(program.buffers[buffer].place, Place::Tile { .. }) {
            continue;
        }
        let separates = |position: &Option<Affine>| {
            position
                .as_ref()
                .is_some_and(|own| own.vars().contains(var) && own.is_injective(&writer.ranges))
        };
        let axes: Vec<_> = (0..writer.written.positions.len())
            .filter(|&axis| separates(&writer.written.positions[axis]))
            .collect();
        let is_carried = in_order && writer.carried == Some(var);
        require!(
            (!axes.is_empty() || is_carried) && writer.halos[along] == 0,
            Race,
            "several parts of i{var} write an element of b{buffer}"
        );
        for (m, (uses, user)) in all.iter().zip(steps).enumerate() {
            for used in
                uses.iter().filter(|used| used.buffer == buffer && !(used.is_write && m == n))
            {
                let follows = |&axis: &usize| {
                    let (Some(declared), Some(position)) =
                        (&writer.written.positions[axis], &used.access.positions[axis])
                    else {
                        return false;
                    };
                    let wanted =
                        if m == n { declared.clone() } else { Affine::var(user.tiled[along]) };
                    (m == n || declared.as_var().is_some())
                        && program.are_equal(&wanted, position, &used.over)
                };
                let is_apart =
                    writer.written.positions.iter().zip(&used.access.positions).any(|pair| {
                        let (Some(written), Some(own)) = pair else { return false };
                        written.is_apart_from(own) && m == n
                            || user.halos[along] == 0
                                && keeps_to_its_band(
                                    (written, var, &writer.ranges),
                                    (own, user.tiled[along], &used.over),
                                )
                    });
                require!(
                    is_apart || axes.iter().any(follows) && user.halos[along] == 0,
                    Race,
                    "{} is in another part's elements",
                    used.access
                );
            }
        }
    }
    Ok(())
}

/// Whether two positions, each with a variable and its box, meet only where those variables are equal.
fn keeps_to_its_band(written: (&Affine, Var, &[Range]), used: (&Affine, Var, &[Range])) -> bool {
    let [Some((step, (first, last))), Some((own, (least, greatest)))] =
        [written, used].map(|(position, var, over)| {
            let step = position
                .terms
                .iter()
                .find(|term| term.0 == var)
                .filter(|_| position.shift.is_none())?
                .1;
            Some((
                i128::from(step),
                position.clone().plus(-step, &Affine::var(var))?.interval(over),
            ))
        })
    else {
        return false;
    };
    step == own && step > 1 && greatest - first < step && last - least < step
}
