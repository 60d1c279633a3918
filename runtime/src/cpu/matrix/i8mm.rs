//! Arm's `smmla`, which multiplies two rows by two columns, each of two words.

use std::arch::aarch64::{
    int32x4_t, vaddq_s32, vcombine_s32, vdupq_n_s32, vget_high_s32, vget_low_s32, vzip1q_s32,
    vzip2q_s32,
};
use std::arch::{asm, is_aarch64_feature_detected};

use indicial_compiler::graph::Dot;

use super::Unit;
use crate::cpu::{Block, Slot};

/// The rows and the lanes of a tile.
const SIDE: usize = 8;
const PAIRS: usize = SIDE / 2;

pub fn find(dot: Dot, _: bool) -> Option<Unit> {
    let is_present = dot == Dot::SignedBytes && is_aarch64_feature_detected!("i8mm");
    is_present.then_some(Unit { name: "i8mm", granule: [SIDE, SIDE, 2], multiply })
}

#[inline(always)]
unsafe fn read<V>(from: Slot) -> V {
    // SAFETY: the caller's slot is valid for a `V`.
    unsafe { from.at.cast::<V>().read_unaligned() }
}

#[target_feature(enable = "neon,i8mm")]
unsafe fn multiply(block: &Block) {
    for row in (0..block.rows).step_by(SIDE) {
        for lane in (0..block.lanes).step_by(SIDE) {
            let (a, b, output) =
                (block.a.moved(row, 0), block.b.moved(0, lane), block.output.moved(row, lane));
            // SAFETY: the tile is inside the block.
            unsafe { tile(&Block { a, b, output, ..*block }) };
        }
    }
}

#[inline]
#[target_feature(enable = "neon,i8mm")]
unsafe fn tile(&Block { a, b, output, depth, accumulates, .. }: &Block) {
    let mut totals = [[vdupq_n_s32(0); PAIRS]; PAIRS];
    // SAFETY: every access is inside the tile, and the processor has the instruction.
    unsafe {
        for step in (0..depth).step_by(2) {
            let mut columns = totals[0];
            for (quad, pairs) in columns.chunks_exact_mut(2).enumerate() {
                let (first, second) =
                    (read(b.moved(step, 4 * quad)), read(b.moved(step + 1, 4 * quad)));
                pairs.copy_from_slice(&[vzip1q_s32(first, second), vzip2q_s32(first, second)]);
            }
            for (pair, totals) in totals.iter_mut().enumerate() {
                let rows =
                    vcombine_s32(read(a.moved(2 * pair, step)), read(a.moved(2 * pair + 1, step)));
                for (total, columns) in totals.iter_mut().zip(columns) {
                    asm!(
                        "smmla {:v}.4s, {:v}.16b, {:v}.16b",
                        inout(vreg) *total,
                        in(vreg) rows,
                        in(vreg) columns,
                        options(pure, nomem, nostack, preserves_flags),
                    );
                }
            }
        }
        for (pair, totals) in totals.iter().enumerate() {
            for (quad, both) in totals.chunks_exact(2).enumerate() {
                let upper = vcombine_s32(vget_low_s32(both[0]), vget_low_s32(both[1]));
                let lower = vcombine_s32(vget_high_s32(both[0]), vget_high_s32(both[1]));
                for (row, total) in [(2 * pair, upper), (2 * pair + 1, lower)] {
                    let to = output.moved(row, 4 * quad);
                    let total = if accumulates == 0 { total } else { vaddq_s32(total, read(to)) };
                    to.at.cast::<int32x4_t>().write_unaligned(total);
                }
            }
        }
    }
}
