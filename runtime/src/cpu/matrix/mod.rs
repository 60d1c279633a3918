//! Instructions that multiply small matrices of words: Intel's AMX, and Arm's `smmla`.
//!
//! They take the whole tiles in a block of a GEMM, and leave its edges to the vector code.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
#[cfg(all(target_arch = "x86_64", target_os = "linux", feature = "__testing"))]
mod amx_model;
// Apple's cores multiply no faster with it than with `sdot`.
#[cfg(all(target_arch = "aarch64", target_endian = "little", target_os = "linux"))]
mod i8mm;

use indicial_compiler::cpu::program::{Microkernel, Operation};
use indicial_compiler::graph::WORD_BYTES;

use super::{Block, isa};

#[derive(Clone, Copy)]
pub(super) struct Unit {
    pub name: &'static str,
    /// Its blocks have multiples of so many rows, lanes and steps in depth.
    granule: [usize; 3],
    /// As for `Compiled::multiply`, and A is contiguous in depth.
    multiply: unsafe fn(&Block),
}

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
use self::amx::find;
#[cfg(all(target_arch = "aarch64", target_endian = "little", target_os = "linux"))]
use self::i8mm::find;

#[cfg(not(all(
    any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little")),
    target_os = "linux"
)))]
fn find(_: indicial_compiler::graph::Dot, _: bool) -> Option<Unit> {
    None
}

impl Unit {
    /// If a GEMM's microkernel is one dot product of its matrices, and the processor has a unit for that.
    pub fn of(microkernel: &Microkernel) -> Option<Self> {
        let choice = isa::choice();
        let is_plain = microkernel.is_gemm && microkernel.instructions.len() == 3;
        let (dot, [first, second]) = microkernel
            .summed_dots()
            .filter(|_| is_plain && choice.emits && choice.is_extended)?[0];
        let is_a_first = matches!(microkernel.instructions[first].operation, Operation::Splat(_));
        find(dot, is_a_first).filter(|_| first != second)
    }

    /// Multiplies what it can of a block, and then gives `rest` each part that is left.
    ///
    /// # Safety
    ///
    /// As for `Compiled::multiply`.
    pub unsafe fn multiply(&self, block: &Block, mut rest: impl FnMut(&Block)) {
        let whole = [block.rows, block.lanes, block.depth];
        let [rows, lanes, depth] = [0, 1, 2].map(|n| whole[n] / self.granule[n] * self.granule[n]);
        if rows * lanes * depth == 0
            || !block.uneven_steps.is_null()
            || block.a.lane != WORD_BYTES as i64
        {
            return rest(block);
        }
        // SAFETY: this is a part of the block.
        unsafe { (self.multiply)(&Block { rows, lanes, depth, ..*block }) };
        let Block { a, b, output, .. } = *block;
        let parts = [
            Block {
                a: a.moved(0, depth),
                b: b.moved(depth, 0),
                rows,
                lanes,
                depth: block.depth - depth,
                accumulates: 1,
                ..*block
            },
            Block {
                b: b.moved(0, lanes),
                output: output.moved(0, lanes),
                rows,
                lanes: block.lanes - lanes,
                ..*block
            },
            Block {
                a: a.moved(rows, 0),
                output: output.moved(rows, 0),
                rows: block.rows - rows,
                ..*block
            },
        ];
        parts.iter().filter(|part| part.rows * part.lanes * part.depth > 0).for_each(rest);
    }
}
