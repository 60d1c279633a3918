//! How many rows by lanes one call of a nest's microkernel takes.

use super::CostModel;
use crate::cpu::program::{ALIGN, Sink};

/// The most lanes that a reduction takes at once, which bounds its chain of additions.
const REDUCED_LANES: usize = 4096;
/// The most lanes of a block whose rows all read the same lanes of some slot.
pub const SHARED_LANES: usize = 2048;
/// A reduction over a large dense matrix takes this many distant rows at once. Long streams come
/// from memory about a fifth faster than neighbouring rows do.
pub const STREAMS: usize = 8;

/// What the size of a block depends on.
#[derive(Default)]
pub struct PlaneShape {
    /// Whether a slot goes through a dense buffer, and whether one is transposed on the way or
    /// differs from row to row.
    pub is_staged: bool,
    pub transposes: bool,
    pub stages_each_row: bool,
    /// The longest stride between rows.
    pub farthest_row: u64,
}

impl CostModel<'_> {
    /// The most rows and lanes. What is staged should stay in the first-level cache.
    pub fn plane_block(&self, shape: &PlaneShape, sink: Sink) -> (usize, usize) {
        let (rows, lanes) = match () {
            () if shape.transposes => (64, 64),
            () if shape.stages_each_row => (8, 512),
            () if shape.is_staged => (64, 1024),
            () => (usize::MAX, usize::MAX),
        };
        match sink {
            Sink::ReduceLanes(_) => (rows, lanes.min(REDUCED_LANES)),
            // Each far row is a stream for the prefetcher, which can follow only so many.
            Sink::Steps { .. } if !shape.is_staged && shape.farthest_row <= ALIGN as u64 => {
                (rows, lanes)
            }
            Sink::ReduceRows(_) | Sink::Steps { .. } if !shape.transposes => {
                let is_far = shape.farthest_row > self.stream_bytes() as u64;
                (rows.min(if is_far { STREAMS } else { 64 }), lanes)
            }
            _ => (rows, lanes),
        }
    }
}
