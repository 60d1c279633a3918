//! Drives a blocked GEMM: loops over blocks, packs the matrices, and calls the microkernel's tiles.

use indicial_compiler::cpu::program::{Blocking, Gemm, Matrix, Packing, Place};
use indicial_compiler::graph::{ComputeType, Range, Ranges, Var};

use super::run::Worker;
use super::{Block, Slot, nest};

/// How far in depth a B that is in cache is prefetched.
const PREFETCHED_STEPS: usize = 8;

/// Calls `visit` with each block of `whole`, the first of the `loops` varying slowest.
pub(super) fn for_each_block(
    whole: &[Range],
    loops: &[(Var, usize)],
    mut visit: impl FnMut(&[Range]),
) {
    let starting =
        |start: usize, var: Var, step: usize| Range::new(start, whole[var].end.min(start + step));
    let mut block = Ranges::from_slice(whole);
    loops.iter().for_each(|&(var, step)| block[var] = starting(whole[var].start, var, step));
    'blocks: loop {
        visit(&block);
        for &(var, step) in loops.iter().rev() {
            let has_more = block[var].end < whole[var].end;
            block[var] =
                starting(if has_more { block[var].end } else { whole[var].start }, var, step);
            if has_more {
                continue 'blocks;
            }
        }
        return;
    }
}

/// Computes the box `needed`. Blocks are cut from the whole `tile`, so that the same ones recur
/// whatever a guard leaves out. A carried GEMM adds to its output.
///
/// # Safety
///
/// `needed` is inside the step's part of the current tile, and is not empty.
pub(super) unsafe fn run(
    gemm: &Gemm,
    tile: &[Range],
    needed: &[Range],
    is_carried: bool,
    worker: &mut Worker<'_>,
) {
    let [a, b] = &gemm.matrices;
    let mut number = 0;
    for_each_block(tile, &gemm.blocking.loops[0], |whole| {
        number += 1;
        let part: Ranges =
            whole.iter().zip(needed).map(|(block, needed)| block.intersect(*needed)).collect();
        if part.iter().any(|range| range.is_empty()) {
            return;
        }
        let accumulates =
            is_carried || (gemm.kept..part.len()).any(|var| part[var].start != needed[var].start);
        // SAFETY: each box is inside the tile, and no larger than the block that its buffer holds.
        unsafe {
            match &b.packing {
                Some(packing) if packing.kept_blocks > 0 => {
                    pack(gemm, b, packing, whole, Some(number - 1), worker)
                }
                Some(packing) => pack(gemm, b, packing, &part, None, worker),
                None => {}
            }
            let parts =
                gemm.blocking.loops[1].iter().map(|&(var, step)| part[var].len().div_ceil(step));
            let mut share = [0, parts.product()];
            for_each_block(&part, &gemm.blocking.loops[1], |ranges| {
                if let Some(packing) = &a.packing {
                    pack(gemm, a, packing, ranges, None, worker);
                }
                worker.executable.microkernels[gemm.microkernel].multiply(
                    &Block { share, ..block(gemm, ranges, accumulates, worker) },
                    worker.context(&gemm.constants),
                );
                share[0] += 1;
            });
        }
    });
}

fn block(gemm: &Gemm, ranges: &[Range], accumulates: bool, worker: &Worker<'_>) -> Block {
    let Blocking { rows, lanes, depth, .. } = &gemm.blocking;
    let (output, [a, b]) = (&gemm.output, gemm.matrices.each_ref().map(|matrix| &matrix.access));
    // A complex GEMM is a real one of twice the lanes and twice the depth.
    let parts = if gemm.blocking.parts.is_some() { 2 } else { 1 };
    let (unit, step) = (lanes.stride(&output.strides) / parts, depth.stride(&b.strides) / parts);
    Block {
        a: worker.slot(a, ranges, rows.stride(&a.strides), depth.stride(&a.strides) / parts),
        uneven_steps: gemm.uneven_steps.as_ref().map_or(std::ptr::null(), |steps| steps.as_ptr()),
        streams: gemm.blocking.streamed_depth.is_some(),
        drift: 0,
        share: [0, 1],
        b: Slot {
            ahead: step
                .wrapping_mul(gemm.blocking.streamed_depth.unwrap_or(PREFETCHED_STEPS) as i64),
            ..worker.slot(b, ranges, step, unit)
        },
        output: worker.slot(output, ranges, rows.stride(&output.strides), unit),
        rows: rows.count(ranges),
        lanes: lanes.count(ranges) * parts as usize,
        depth: depth.count(ranges) * parts as usize,
        accumulates: accumulates.into(),
    }
}

/// Points the matrix's buffer at a packed copy of the box `ranges`, which is the `kept` block of
/// its tile if it may already be there.
unsafe fn pack(
    gemm: &Gemm,
    matrix: &Matrix,
    packing: &Packing,
    ranges: &[Range],
    kept: Option<usize>,
    worker: &mut Worker<'_>,
) {
    let buffer = matrix.access.buffer.expect("a packed matrix has a buffer");
    let Place::Packed(offset) = worker.executable.program.buffers[buffer].place else {
        unreachable!("it is packed")
    };
    let start = worker.scratch.wrapping_add(
        offset + kept.map_or(0, |kept| kept % packing.kept_blocks) * packing.block_bytes,
    );
    let origin = worker.slot(&matrix.access, ranges, 0, 0).count;
    worker.bases[buffer] = start.wrapping_offset(origin.wrapping_neg() as isize);
    if let Some(kept) = kept {
        let entry = packing.first_block + kept % packing.kept_blocks;
        if worker.packed.len() <= entry {
            worker.packed.resize(entry + 1, Ranges::new());
        }
        let held: Ranges = packing.vars.iter().map(|&var| ranges[var]).collect();
        if std::mem::replace(&mut worker.packed[entry], held) == worker.packed[entry] {
            return;
        }
    }
    // SAFETY: the buffer holds a block, and its base puts this box at its start.
    unsafe {
        packing.nests.iter().for_each(|piece| nest::run(piece, ranges, worker));
        if let Some(part) = gemm.blocking.parts.filter(|_| std::ptr::eq(matrix, &gemm.matrices[1]))
        {
            let rows = Slot::new(start, gemm.blocking.depth.stride(&matrix.access.strides), 0);
            let rotate = if part == ComputeType::F32 {
                add_rotated_rows::<f32>
            } else {
                add_rotated_rows::<f64>
            };
            rotate(rows, gemm.blocking.depth.count(ranges), gemm.blocking.lanes.count(ranges));
        }
    }
}

/// Writes `i` times each row halfway to the next, for the imaginary parts of A.
unsafe fn add_rotated_rows<T: Copy + std::ops::Neg<Output = T>>(
    rows: Slot,
    count: usize,
    lanes: usize,
) {
    for row in 0..count {
        let from = rows.moved(row, 0).at;
        let (from, to) =
            (from.cast::<[T; 2]>(), from.wrapping_offset(rows.row as isize / 2).cast::<[T; 2]>());
        for lane in 0..lanes {
            // SAFETY: packing left every other row of the buffer free.
            unsafe {
                let [real, imaginary] = from.add(lane).read();
                to.add(lane).write([-imaginary, real]);
            }
        }
    }
}
