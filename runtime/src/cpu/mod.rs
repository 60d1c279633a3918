//! Runs the compiler's programs on the CPU.
//!
//! `link` finds the code for a program's microkernels and transfers. `run` shares a kernel's tiles
//! among `threads`, and `nest`, `gemm` and `scan` drive its steps, within what their `guard` admits.
//! A `routine` runs a program for each step of a loop. `compiled` has the `jit` make
//! machine code of a microkernel where it can, and the `portable` executor run it otherwise. A GEMM
//! of words may go to a `matrix` unit first.

mod cast;
mod compiled;
mod gemm;
mod guard;
mod host;
pub(crate) mod isa;
#[cfg_attr(
    not(any(
        target_arch = "x86_64",
        all(target_arch = "aarch64", target_endian = "little", unix)
    )),
    path = "jit/absent.rs"
)]
mod jit;
mod line;
mod link;
mod matrix;
mod nest;
mod portable;
mod routine;
mod run;
mod scan;
mod sparse;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod squares;
mod table;
mod threads;
mod transfer;

use indicial_compiler::graph::Scalar;

pub(crate) use self::host::host;
pub(crate) use self::link::{Executable, compile};
pub(crate) use self::routine::Looped;
pub(crate) use self::run::run;
use crate::callee::Callee;

/// Where a microkernel reads or writes: an address and its steps in bytes, or a count and its steps.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Slot {
    at: *mut u8,
    count: i64,
    row: i64,
    lane: i64,
    /// How far from the lanes being read are those that will be soon, for prefetching. For the
    /// output of several turns, the step from one to the next.
    ahead: i64,
}

impl Slot {
    const fn new(at: *mut u8, row: i64, lane: i64) -> Self {
        Self { at, count: 0, row, lane, ahead: 0 }
    }

    #[inline(always)]
    fn moved_by(self, offset: i64) -> Self {
        Self {
            at: self.at.wrapping_offset(offset as isize),
            count: self.count.wrapping_add(offset),
            ..self
        }
    }

    /// The same `rows`, from the last to the first.
    fn flipped(self, rows: usize) -> Self {
        Self { row: self.row.wrapping_neg(), ..self.moved(rows - 1, 0) }
    }

    #[inline(always)]
    fn moved(self, rows: usize, lanes: usize) -> Self {
        self.moved_by(
            self.row.wrapping_mul(rows as i64).wrapping_add(self.lane.wrapping_mul(lanes as i64)),
        )
    }
}

/// An emitted scatter takes this many lanes at a time. It stores their values, and this many bytes
/// after those their offsets.
const SCATTERED_LANES: usize = 256;
const SCATTERED_OFFSETS: usize = SCATTERED_LANES * size_of::<Scalar>() + 512;

/// What a microkernel needs besides its slots.
#[derive(Clone, Copy)]
struct Context<'a> {
    constants: &'a [Scalar],
    callees: &'a [Callee<'a>],
    /// `Compiled::register_bytes` of aligned memory that nothing else uses.
    registers: *mut u8,
}

/// A block of a GEMM: `output[row, lane]` reduces `f(a[row, step], b[step, lane])`.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(target_arch = "x86_64", all(target_arch = "aarch64", unix))), allow(dead_code))]
struct Block {
    /// Its "lane" step is the step in depth, unless there are `uneven_steps`.
    a: Slot,
    /// Null, or how far A moves after each step in depth.
    uneven_steps: *const i64,
    /// Its row step is the step in depth.
    b: Slot,
    output: Slot,
    rows: usize,
    lanes: usize,
    depth: usize,
    /// 1 to reduce into the output, and 0 to overwrite it. Emitted code reads whole words.
    accumulates: usize,
    /// Whether B comes from beyond the core's own caches.
    streams: bool,
    /// How much further ahead a streaming tile prefetches after each step.
    drift: i64,
    /// Its number among the blocks that use the same B, which share the prefetching, and how many there are.
    share: [usize; 2],
}

impl Block {
    /// How far A moves after this step in depth.
    ///
    /// # Safety
    ///
    /// The step is inside the block.
    #[inline(always)]
    unsafe fn step_of_a(&self, step: usize) -> i64 {
        if self.uneven_steps.is_null() {
            self.a.lane
        } else {
            // SAFETY: there is an entry for each step.
            unsafe { self.uneven_steps.add(step).read() }
        }
    }
}
