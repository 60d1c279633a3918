//! How a tensor is shared out among processes.

use std::ops::Range;
use std::sync::Arc;

/// Each process has consecutive *rows*, the positions of one axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Split {
    pub axis: usize,
    /// The first row of each process, and then the number of rows.
    pub cuts: Arc<[usize]>,
}

impl Split {
    pub fn even(axis: usize, rows: usize, processes: usize) -> Self {
        let cut = |process: usize| (rows as u128 * process as u128 / processes as u128) as usize;
        Self { axis, cuts: (0..=processes).map(cut).collect() }
    }

    pub fn part(&self, process: usize) -> Range<usize> {
        self.cuts[process]..self.cuts[process + 1]
    }

    pub fn rows(&self) -> usize {
        self.cuts[self.cuts.len() - 1]
    }

    /// The process that has a row.
    pub fn owner(&self, row: usize) -> usize {
        self.cuts.partition_point(|&cut| cut <= row) - 1
    }

    /// The `shape` of the whole, with so many `rows`.
    pub fn with_rows(&self, shape: &[usize], rows: usize) -> Vec<usize> {
        let mut shape = shape.to_vec();
        shape[self.axis] = rows;
        shape
    }
}
