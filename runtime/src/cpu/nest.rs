//! Drives a nest: its outer loops, and the staging of blocks for its microkernel.

use super::compiled::Compiled;
use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::line::Line;
use super::run::Worker;
use super::sparse::{SHORT_ROW, SparseDot};
use super::{Executable, Slot};
use indicial_compiler::cpu::program::{Body, Nest};
use indicial_compiler::graph::{Range, Var};

const FEW_SLOTS: usize = 16;

type Slots = SmallVec<[Slot; FEW_SLOTS]>;

/// The items in `few` if they fit, else in `many`. Pushing to a `SmallVec` would cost a small
/// kernel more than its arithmetic does.
#[inline(always)]
fn collect<'a, T: Copy>(
    few: &'a mut [MaybeUninit<T>],
    many: &'a mut Vec<T>,
    items: impl ExactSizeIterator<Item = T>,
) -> &'a mut [T] {
    if items.len() > few.len() {
        many.extend(items);
        return many;
    }
    let count = few.iter_mut().zip(items).fold(0, |count, (room, item)| {
        room.write(item);
        count + 1
    });
    // SAFETY: that many have just been written.
    unsafe { std::slice::from_raw_parts_mut(few.as_mut_ptr().cast(), count) }
}

#[inline(always)]
fn advance(nest: &Nest, slots: &mut [Slot], var: Var, steps: i64) {
    for (slot, access) in slots.iter_mut().zip(&nest.accesses) {
        *slot = slot.moved_by(access.strides[var].wrapping_mul(steps));
    }
}

/// Gives `then` the part of `nest` that is inside `ranges`, and the slots at its start, if it has one.
#[inline(always)]
fn with_slots(
    nest: &Nest,
    ranges: &[Range],
    worker: &Worker<'_>,
    then: impl FnOnce(&mut [Range], &mut [Slot]),
) {
    let (mut few_ranges, mut many_ranges) = ([MaybeUninit::uninit(); 8], Vec::new());
    let inside = ranges.iter().zip(&nest.domain).enumerate().map(|(var, (range, domain))| {
        let kept = if nest.ignored.contains(var) { domain } else { range };
        // Copying a whole range would stall on its padding.
        Range::new(kept.start.max(domain.start), kept.end.min(domain.end))
    });
    let inside = collect(&mut few_ranges, &mut many_ranges, inside);
    if inside.iter().any(|range| range.is_empty()) {
        return;
    }
    let (mut few_slots, mut many_slots, bases) =
        ([MaybeUninit::uninit(); FEW_SLOTS], Vec::new(), &worker.bases[..]);
    let origins = nest.accesses.iter().zip(&nest.steps).map(|(access, &[row, lane, ahead])| {
        let base = access.buffer.map_or(std::ptr::null_mut(), |buffer| bases[buffer]);
        Slot { ahead, ..Slot::new(base, row, lane) }.moved_by(worker.offset(access))
    });
    let slots = collect(&mut few_slots, &mut many_slots, origins);
    for (var, range) in inside.iter().enumerate().filter(|(_, range)| range.start != 0) {
        advance(nest, slots, var, range.start as i64);
    }
    then(inside, slots);
}

/// Runs the part of `nest` that is inside `ranges`.
///
/// # Safety
///
/// `ranges` is inside the current tile, and the worker's buffers are the program's.
#[inline]
pub(super) unsafe fn run(nest: &Nest, ranges: &[Range], worker: &Worker<'_>) {
    with_slots(nest, ranges, worker, |inside, slots| {
        let (rows, lanes) = (nest.rows.count(inside), nest.lanes.count(inside));
        // SAFETY: the slots are at the start of a box inside the domain and the tile.
        unsafe {
            if nest.outer.iter().all(|&var| inside[var].len() == 1) && nest.lookups.is_empty() {
                run_streams(nest, None, slots, rows, lanes, worker);
            } else {
                run_lines(nest, inside, slots, [rows, lanes], worker);
            }
        }
    });
}

/// Whether a nest is one plane for each value of a variable.
pub(super) fn is_plane_for_each(nest: &Nest, key: Var) -> bool {
    nest.outer[..] == [key] && nest.lookups.is_empty()
}

/// Runs such a nest with `var` in the `span` that each value of `key` has.
///
/// # Safety
///
/// As for [`run`].
#[inline(always)]
pub(super) unsafe fn run_rows(
    nest: &Nest,
    ranges: &[Range],
    [key, var]: [Var; 2],
    span: impl Fn(usize) -> Range,
    worker: &Worker<'_>,
) {
    with_slots(nest, ranges, worker, |inside, origins| {
        let (keys, whole, mut slots) = (inside[key], inside[var], Slots::from_slice(origins));
        let strides: SmallVec<[_; FEW_SLOTS]> =
            nest.accesses.iter().map(|own| [own.strides[key], own.strides[var]]).collect();
        inside[var] = Range::new(0, 1);
        let fixed = [&nest.rows, &nest.lanes].map(|own| (own.count(inside), own.0.contains(&var)));
        let (slots, strides) = (&mut slots[..], &strides[..]);
        let dot = SparseDot::of(nest, worker.executable).filter(|_| nest.lanes.0[..] == [var]);
        // Each piece of a long row has a total of its own, which bounds the error of a sum.
        let longest = if nest.lanes.0.contains(&var) { 1 << 15 } else { 1 << 10 };
        for row in keys.start..keys.end {
            let own = span(row).intersect(whole);
            if own.is_empty() {
                continue;
            }
            let moved = |slot: usize, first: usize| {
                let ([down, along], stride) =
                    ([row - keys.start, first - whole.start], strides[slot]);
                origins[slot].moved_by(
                    stride[0]
                        .wrapping_mul(down as i64)
                        .wrapping_add(stride[1].wrapping_mul(along as i64)),
                )
            };
            if let Some(dot) = dot.as_ref().filter(|_| own.len() <= SHORT_ROW) {
                // SAFETY: the row is inside the box.
                unsafe { dot.run(|slot| moved(slot, own.start), own.len()) };
                continue;
            }
            for piece in own.chunks(longest) {
                slots
                    .iter_mut()
                    .enumerate()
                    .for_each(|(number, slot)| *slot = moved(number, piece.start));
                let [rows, lanes] =
                    fixed.map(|(count, has_var)| if has_var { count * piece.len() } else { count });
                // SAFETY: the slots are at the start of a plane inside the box.
                unsafe { run_streams(nest, None, slots, rows, lanes, worker) };
            }
        }
    });
}

/// Runs a plane at each point of the outer loops of the box `inside`.
unsafe fn run_lines(
    nest: &Nest,
    inside: &[Range],
    slots: &mut [Slot],
    [rows, lanes]: [usize; 2],
    worker: &Worker<'_>,
) {
    let (innermost, outer) =
        nest.outer.split_last().map_or((None, &[][..]), |(last, rest)| (Some(*last), rest));
    let mut line = Line::new(nest, innermost.map(|var| (var, inside[var].len())), rows * lanes);
    let mut steps: SmallVec<[usize; 6]> = smallvec::smallvec![0; outer.len()];
    'points: loop {
        // SAFETY: the slots are at the start of a line of that box, and are moved to its points.
        unsafe {
            match innermost.filter(|_| !nest.jams.is_empty()) {
                Some(var) => {
                    run_turns(nest, slots, (var, inside[var].len()), [rows, lanes], worker)
                }
                None => line.visit(slots, worker.owner, |moved| {
                    run_streams(nest, None, moved, rows, lanes, worker)
                }),
            }
        };
        for (step, &var) in steps.iter_mut().zip(outer).rev() {
            let next = if *step + 1 < inside[var].len() { *step + 1 } else { 0 };
            let change = next as i64 - std::mem::replace(step, next) as i64;
            advance(nest, slots, var, change);
            if next != 0 {
                continue 'points;
            }
        }
        return;
    }
}

/// Runs a line of so many planes along `var`, as many at a time as its jams take.
unsafe fn run_turns(
    nest: &Nest,
    slots: &[Slot],
    (var, length): (Var, usize),
    [rows, lanes]: [usize; 2],
    worker: &Worker<'_>,
) {
    let (Executable { microkernels, program, .. }, mut done) = (worker.executable, 0);
    let jams =
        nest.jams.iter().map(|&own| (&*microkernels[own], program.microkernels[own].turns()));
    let mut moved = Slots::from_slice(slots);
    for (jam, turns) in
        jams.filter(|own| own.0.is_emitted()).map(|own| (Some(own.0), own.1)).chain([(None, 1)])
    {
        while done + turns <= length {
            moved.copy_from_slice(slots);
            advance(nest, &mut moved, var, done as i64);
            if jam.is_some() {
                moved[0].ahead = nest.accesses[0].strides[var];
            }
            // SAFETY: that many planes of the line are left, and a jam reaches just those.
            unsafe { run_streams(nest, jam, &mut moved, rows, lanes, worker) };
            done += turns;
        }
    }
}

/// Runs a plane as planes of distant rows or as bundles of short ones, and then the rows that are left over.
#[inline(always)]
unsafe fn run_streams(
    nest: &Nest,
    jam: Option<&Compiled>,
    slots: &mut [Slot],
    mut rows: usize,
    lanes: usize,
    worker: &Worker<'_>,
) {
    if nest.streams > 1 {
        let (apart, mut plane) = (rows / nest.streams, Slots::from_slice(slots));
        for _ in 0..apart {
            for (spread, slot) in plane.iter_mut().zip(&mut *slots) {
                *spread = Slot { row: slot.row.wrapping_mul(apart as i64), ..*slot };
                *slot = slot.moved(1, 0);
            }
            // SAFETY: these are rows of the caller's plane, and no two planes share one.
            unsafe { run_plane(nest, jam, &mut plane, nest.streams, lanes, worker) };
        }
        slots.iter_mut().for_each(|slot| *slot = slot.moved(apart * (nest.streams - 1), 0));
        rows %= nest.streams;
    }
    if let Some((height, microkernel)) = nest.bundle.filter(|bundle| bundle.0 <= rows) {
        let bundles =
            slots.iter().map(|slot| Slot { row: slot.row.wrapping_mul(height as i64), ..*slot });
        let (microkernel, context) =
            (&worker.executable.microkernels[microkernel], worker.context(&nest.constants));
        // SAFETY: each row of this plane is that many of the caller's, as the microkernel wants them.
        unsafe {
            microkernel.run(&mut bundles.collect::<Slots>(), rows / height, lanes * height, context)
        };
        slots.iter_mut().for_each(|slot| *slot = slot.moved(rows / height * height, 0));
        rows %= height;
    }
    if rows > 0 {
        // SAFETY: the slots are at the first row that is left.
        unsafe { run_plane(nest, jam, slots, rows, lanes, worker) };
    }
}

/// Leaves the slots unspecified.
#[inline]
unsafe fn run_plane(
    nest: &Nest,
    jam: Option<&Compiled>,
    slots: &mut [Slot],
    rows: usize,
    lanes: usize,
    worker: &Worker<'_>,
) {
    let (context, Executable { microkernels, transfers, .. }) =
        (worker.context(&nest.constants), worker.executable);
    let microkernel = match &nest.body {
        // SAFETY: both slots cover the plane.
        Body::Copy(copy) => return unsafe { transfers[*copy](slots[1], slots[0], rows, lanes) },
        Body::Fill(copy, value) => {
            let from = Slot::new(std::ptr::from_ref(value).cast_mut().cast(), 0, 0);
            // SAFETY: the value is only read, and the output covers the plane.
            return unsafe { transfers[*copy](from, slots[0], rows, lanes) };
        }
        Body::Microkernel(number) => jam.unwrap_or(&microkernels[*number]),
    };
    if nest.staged.is_empty() && rows <= nest.block.0 && lanes <= nest.block.1 {
        // SAFETY: every slot covers the plane, and is as the microkernel wants it.
        return unsafe { microkernel.run(slots, rows, lanes, context) };
    }

    let mut block = Slots::from_slice(slots);
    for down in Range::new(0, rows).chunks(nest.block.0) {
        for along in Range::new(0, lanes).chunks(nest.block.1) {
            block
                .iter_mut()
                .zip(&*slots)
                .for_each(|(moved, slot)| *moved = slot.moved(down.start, along.start));
            let mut written = SmallVec::<[_; 2]>::new();
            for staging in &nest.staged {
                let mut real = block[staging.slot];
                let has_rows = real.row != 0 && !staging.is_one_row;
                let (height, length) = (
                    if has_rows { down.len() } else { 1 },
                    if real.lane == 0 { 1 } else { along.len() },
                );
                let row = if has_rows { length * staging.unit } else { 0 };
                let dense = Slot::new(
                    worker.staging.wrapping_add(staging.offset),
                    row as i64,
                    staging.unit as i64,
                );
                block[staging.slot] =
                    Slot { lane: if real.lane == 0 { 0 } else { dense.lane }, ..dense };
                if real.row < 0 {
                    // Only rows that run forwards are transposed in vectors.
                    (real, block[staging.slot]) =
                        (real.flipped(height), block[staging.slot].flipped(height));
                }
                if let Some(load) = staging.load {
                    // SAFETY: the staging buffer was sized for a block.
                    unsafe { transfers[load](real, dense, height, length) };
                }
                if let Some(store) = staging.store {
                    written.push((transfers[store], dense, real, height, length));
                }
            }
            // SAFETY: every slot now covers the block, and is as the microkernel wants it.
            unsafe { microkernel.run(&mut block, down.len(), along.len(), context) };
            for &(store, dense, real, height, length) in &written {
                // SAFETY: as for the load.
                unsafe { store(dense, real, height, length) };
            }
        }
    }
}
