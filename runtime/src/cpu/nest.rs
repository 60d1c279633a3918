//! Drives a nest: its outer loops, its lookups, and the staging of blocks for its leaf.

use smallvec::SmallVec;

use super::Slot;
use super::schedule::Worker;
use crate::arguments::read_integer;
use crate::graph::{Range, Ranges};
use crate::plan::program::{Body, Nest};

type Slots = SmallVec<[Slot; 12]>;

/// Runs the part of `nest` that is inside `ranges`.
///
/// # Safety
///
/// `ranges` is inside the current tile, and the worker's buffers are the program's.
#[inline]
pub(super) unsafe fn run(nest: &Nest, ranges: &[Range], worker: &Worker<'_>) {
    let mut inside = Ranges::new();
    for (range, domain) in ranges.iter().zip(&nest.domain) {
        // A variable that the nest ignores is pinned, wherever the tile is.
        inside.push(if nest.ignored.contains(inside.len()) {
            *domain
        } else {
            range.intersect(*domain)
        });
    }
    if inside.iter().any(|range| range.is_empty()) {
        return;
    }
    let (rows, lanes) = (nest.rows.count(&inside), nest.lanes.count(&inside));
    let mut slots = Slots::new();
    for access in &nest.accesses {
        slots.push(worker.slot(
            access,
            &inside,
            nest.rows.stride(&access.strides),
            nest.lanes.stride(&access.strides),
        ));
    }
    if nest.outer.is_empty() {
        // SAFETY: the slots are at the start of a box inside the domain and the tile.
        return unsafe { run_plane(nest, &mut slots, rows, lanes, worker) };
    }

    let mut steps: SmallVec<[usize; 6]> = smallvec::smallvec![0; nest.outer.len()];
    let mut used = slots.clone();
    'points: loop {
        used.copy_from_slice(&slots);
        // SAFETY: the slots are at a point of that box.
        unsafe { run_plane(nest, &mut used, rows, lanes, worker) };
        for (step, &var) in steps.iter_mut().zip(&nest.outer).rev() {
            let next = if *step + 1 < inside[var].len() { *step + 1 } else { 0 };
            let change = next as i64 - std::mem::replace(step, next) as i64;
            for (slot, access) in slots.iter_mut().zip(&nest.accesses) {
                *slot = slot.moved_by(access.strides[var].wrapping_mul(change));
            }
            if next != 0 {
                continue 'points;
            }
        }
        return;
    }
}

/// Leaves the slots unspecified.
#[inline]
unsafe fn run_plane(
    nest: &Nest,
    slots: &mut [Slot],
    rows: usize,
    lanes: usize,
    worker: &Worker<'_>,
) {
    for lookup in &nest.lookups {
        // SAFETY: a lookup's access is affine and in range.
        let position = unsafe { read_integer(lookup.element, slots[lookup.access].at) };
        let position = position.clamp(0, lookup.length as i128 - 1) as i64;
        slots[lookup.slot] = slots[lookup.slot].moved_by(position * lookup.stride as i64);
    }
    let context = worker.context(&nest.constants, nest.staging_bytes);
    let leaf = match &nest.body {
        // SAFETY: both slots cover the plane.
        Body::Copy(copy) => return unsafe { copy(slots[1], slots[0], rows, lanes) },
        Body::Leaf(leaf)
            if nest.staged.is_empty() && rows <= nest.block.0 && lanes <= nest.block.1 =>
        {
            // SAFETY: every slot covers the plane, and is as the leaf wants it.
            return unsafe { leaf.run(slots, rows, lanes, context) };
        }
        Body::Leaf(leaf) => leaf,
    };

    let mut block = Slots::from_slice(slots);
    for down in Range::new(0, rows).chunks(nest.block.0) {
        for along in Range::new(0, lanes).chunks(nest.block.1) {
            block
                .iter_mut()
                .zip(&*slots)
                .for_each(|(moved, slot)| *moved = slot.moved(down.start, along.start));
            let mut written = None;
            for staging in &nest.staged {
                let real = block[staging.slot];
                let (height, length) = (
                    if real.row == 0 { 1 } else { down.len() },
                    if real.lane == 0 { 1 } else { along.len() },
                );
                let row = if real.row == 0 { 0 } else { length * staging.unit };
                let dense = Slot::new(
                    worker.registers.wrapping_add(staging.offset),
                    row as i64,
                    staging.unit as i64,
                );
                if let Some(load) = staging.load {
                    // SAFETY: the staging buffer was sized for a block.
                    unsafe { load(real, dense, height, length) };
                }
                written =
                    written.or(staging.store.map(|store| (store, dense, real, height, length)));
                block[staging.slot] = dense;
            }
            // SAFETY: every slot now covers the block, and is as the leaf wants it.
            unsafe { leaf.run(&mut block, down.len(), along.len(), context) };
            if let Some((store, dense, real, height, length)) = written {
                // SAFETY: as for the load.
                unsafe { store(dense, real, height, length) };
            }
        }
    }
}
