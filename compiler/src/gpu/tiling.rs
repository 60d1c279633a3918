//! The sizes of a GEMM's tile, which `plan` and the kernels must agree on.

use super::shader::{MATRIX, THREADS};
use crate::graph::ComputeType;

/// The side of a tile's quadrant, in which each thread has a pack of rows by a pack of columns.
pub const TILE: usize = 64;
/// The terms of a GEMM that are staged together.
pub const DEPTH: usize = MATRIX;
/// After each staged term: keeps packs aligned, and in different banks.
pub const PADDING: usize = 8;

/// The shared memory of the least tile, and of a team's totals.
pub fn tile_bytes(compute: ComputeType) -> usize {
    (2 * DEPTH * (TILE + PADDING) + THREADS) * compute.bytes().max(4)
}
