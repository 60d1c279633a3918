//! The machine that a program is planned for.

use crate::graph::{Dot, Dots};

/// It decides how fast a program is and how much memory it takes, but every program runs anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// Of the widest vector.
    pub vector_bytes: usize,
    /// The vector registers of emitted code, or 0 if none is emitted.
    pub registers: usize,
    /// The dot products that it has instructions for.
    pub dots: Dots,
    pub threads: usize,
    /// The data caches of one core.
    pub l1_bytes: usize,
    pub l2_bytes: usize,
    /// Hardware prefetchers stop at each page.
    pub page_bytes: usize,
    /// The least work that repays waking another thread.
    pub wake_cycles: usize,
    /// The least number of points that repays a stage of its own.
    pub stage_points: usize,
    /// What each thread may add to the memory of a call's operands and results.
    pub scratch_budget: usize,
}

impl Target {
    /// With the instructions and the caches of a common server core.
    pub const fn new(vector_bytes: usize, threads: usize) -> Self {
        Self {
            vector_bytes,
            registers: if vector_bytes == 32 { 16 } else { 32 },
            dots: match vector_bytes {
                16 => Dots::NONE.with(Dot::SignedBytes, true),
                32 => Dots::AVX2,
                _ => Dots::AVX2.with(Dot::MixedBytes, true).with(Dot::Bf16, true),
            },
            threads,
            l1_bytes: 32 << 10,
            l2_bytes: 1 << 20,
            page_bytes: 4096,
            wake_cycles: 30_000,
            stage_points: 4096,
            scratch_budget: 16_000_000,
        }
    }

    /// A machine that is `factor` times smaller, on which small tensors get the plans of huge ones.
    pub fn scaled_down(self, factor: usize) -> Self {
        let scaled = |amount: usize| (amount / factor).max(1);
        Self {
            l1_bytes: scaled(self.l1_bytes),
            l2_bytes: scaled(self.l2_bytes),
            page_bytes: scaled(self.page_bytes),
            wake_cycles: scaled(self.wake_cycles),
            stage_points: scaled(self.stage_points),
            scratch_budget: scaled(self.scratch_budget),
            ..self
        }
    }
}
