//! Scans: work on whole lines along one variable.

mod network;
mod order;
mod running;

use indicial_compiler::cpu::program::Access;
use indicial_compiler::graph::{ComputeType, Range, Scan, Var};
use smallvec::SmallVec;

use super::Slot;
use super::gemm::for_each_block;
use super::run::Worker;

/// How many neighbouring lines are scanned together, so that memory is read in order, or that
/// their steps overlap.
const LINES: usize = 256;

/// Rows go along the scan, and lanes across its lines.
struct Lines {
    from: Slot,
    to: Slot,
    /// Of each line of the input, and of the output.
    length: usize,
    written: usize,
    count: usize,
}

/// # Safety
///
/// Both accesses are valid over `ranges`. The input has `ty`, as has the output unless that holds
/// positions, which are `i64`. The worker's staging room holds a sort's keys.
pub(super) unsafe fn run(
    scan: Scan,
    along: Var,
    ty: ComputeType,
    [input, output]: [&Access; 2],
    ranges: &[Range],
    worker: &Worker<'_>,
) {
    let read = if scan == Scan::Argtop { ranges.len() - 1 } else { along };
    let others = || (0..ranges.len()).filter(|&var| var != along && var != read);
    let step = |var: Var| output.strides[var].unsigned_abs();
    let across = others().filter(|&var| ranges[var].len() > 1).min_by_key(|&var| step(var));
    let loops: SmallVec<[_; 6]> =
        others().map(|var| (var, if Some(var) == across { LINES } else { 1 })).collect();
    for_each_block(ranges, &loops, |block| {
        let [from, to] = [(input, read), (output, along)].map(|(access, var)| {
            let lane = across.map_or(0, |var| access.strides[var]);
            worker.slot(access, block, access.strides[var], lane)
        });
        let (length, written) = (block[read].len(), block[along].len());
        let count = across.map_or(1, |var| block[var].len());
        let lines = Lines { from, to, length, written, count };
        // SAFETY: the lines are inside `ranges`, and the caller vouches for the types and the room.
        unsafe {
            match scan.gives_positions() {
                true => order::run(&lines, ty, scan, worker.staging),
                false => running::run(&lines, ty, scan),
            }
        }
    });
}
