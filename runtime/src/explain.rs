//! A plan as its user sees it, on any device.

use std::fmt;

use indicial_compiler::Report;

/// What [`tensor!`](crate::tensor) would run, from [`explain!`](crate::explain).
///
/// `Display` shows each kernel, what is fused into it, and the order of each contraction. That
/// text is for people, and may change.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) report: Report,
}

impl Plan {
    /// How many passes over memory it makes, not counting the checks of gathered positions and
    /// divisors that run before them.
    pub fn kernels(&self) -> usize {
        self.report.kernels
    }

    /// The memory that it needs besides operands and results, over all threads.
    pub fn scratch_bytes(&self) -> usize {
        self.report.scratch_bytes
    }

    /// The cost of its sums of products: over each pairwise step, the product of the sizes of all
    /// indices that either side carries.
    pub fn multiply_adds(&self) -> u128 {
        self.report.multiply_adds
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.report.text)
    }
}
