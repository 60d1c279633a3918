//! The sizes of a GEMM's tile, which `plan` and the kernels must agree on.

use super::shader::{MATRIX, THREADS};
use crate::graph::ComputeType;

/// The side of a tile's quadrant, in which each thread has a pack of rows by a pack of columns.
pub const TILE: usize = 64;
/// The terms of a GEMM that are staged together; twice as many halves are, for tensor cores.
pub const DEPTH: usize = MATRIX;

/// The shared memory of the least tile, and of a team's totals.
pub fn tile_bytes(compute: ComputeType) -> usize {
    (2 * DEPTH * TILE + THREADS) * compute.bytes().max(4)
}
