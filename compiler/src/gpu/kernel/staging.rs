//! Where the terms of a matrix lie in shared memory, so that no two threads of a warp wait on one bank.

use super::emitter::Coordinate;
use crate::gpu::shader::{PACK, Val};
use crate::gpu::tiling::DEPTH;

/// The eight rows that tensor cores load together then start in different banks.
const PADDING_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub struct Staging {
    /// The terms, and the rows or the columns.
    pub depth: usize,
    pub width: usize,
    /// The bytes of an element.
    pub unit: usize,
    /// Whether the matrix runs in depth, in its own memory.
    pub runs_deep: bool,
    /// Tensor cores take a matrix either way round, and so it stays as it runs. Threads take packs across it.
    pub is_for_cores: bool,
}

impl Staging {
    pub fn is_deep(self) -> bool {
        self.is_for_cores && self.runs_deep
    }

    pub fn stride(self) -> usize {
        match (self.is_for_cores, self.runs_deep) {
            (false, _) => self.width,
            (true, false) => self.width + 2 * PACK,
            (true, true) => self.depth + PADDING_BYTES / self.unit,
        }
    }

    /// Of one buffer.
    pub fn elements(self) -> usize {
        self.stride() * if self.is_deep() { self.width } else { self.depth }
    }

    pub fn place<'k>(
        self,
        buffer: Val<'k>,
        term: Coordinate<'k>,
        across: Coordinate<'k>,
    ) -> Val<'k> {
        let [slow, fast] = if self.is_deep() { [across, term] } else { [term, across] };
        // A warp that turns a matrix stores 8 rows of 4 packs, so each pack of terms moves by 8 banks.
        let first = if self.is_for_cores || !self.runs_deep {
            fast.first
        } else {
            fast.first ^ (term.first & (DEPTH - PACK)) << 1
        };
        // The mask changes nothing. It shows a compiler that a pack is aligned and that no sum
        // wraps, without which it loads each lane from an address of its own.
        let mask = (1 << 16) - if fast.lane.is_some() { PACK } else { 1 };
        let start = (buffer * self.elements() + slow.first * self.stride() + first) & mask;
        start + (slow.lane.unwrap_or(0) * self.stride() + fast.lane.unwrap_or(0))
    }

    /// The terms and the places across of the pack that has this number: along whichever way memory runs.
    pub fn pack<'k>(self, number: Val<'k>) -> [[Coordinate<'k>; 2]; PACK] {
        let (mut slow, fast) =
            number.split(if self.runs_deep { self.depth } else { self.width } / PACK);
        if self.is_deep() {
            // Two rows are stored at once, and those that are 4 apart share no bank.
            slow = slow >> 3 << 3 | (slow & 1) << 2 | slow >> 1 & 3;
        }
        std::array::from_fn(|lane| {
            let (slow, fast) =
                (Coordinate::single(slow), Coordinate { first: fast * PACK, lane: Some(lane) });
            if self.runs_deep { [fast, slow] } else { [slow, fast] }
        })
    }
}
