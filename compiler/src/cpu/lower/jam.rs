//! The turns in which a product's nest takes its rows.

use crate::cpu::cost::PANEL_LANES;
use smallvec::SmallVec;

use super::microkernel::Builder;
use crate::cpu::program::{Jam, Sink, Staging};
use crate::graph::{Var, WORD_BYTES};

/// The most terms that a total takes before it is stored, if the matrix's rows lie together.
pub const COMPACT_ROWS: usize = 1024;

impl Builder<'_, '_> {
    /// Whether it sums down a narrow panel of columns, which is one stream.
    pub(super) fn has_compact_columns(&self, sink: Sink) -> bool {
        let lanes = self.longest(&self.lanes);
        let is_panel = |var: Var| {
            self.request.jam.is_some_and(|jam| self.lowering.graph.packed.contains(&jam.matrix))
                || self.request.loops.whole.contains(var) && lanes <= PANEL_LANES
        };
        self.request.jam.is_some()
            && matches!(sink, Sink::ReduceRows(_))
            && self.lanes.0.iter().copied().all(is_panel)
    }

    /// For a sum down the long rows of a matrix, of which each step takes several: the steps in a
    /// block. The hardware prefetches only so many streams.
    pub(super) fn streamed_rows(&self, usual: usize) -> usize {
        let Some(jam) = self.request.jam.filter(|jam| jam.rows.is_empty()) else { return usual };
        let matrix = self.lowering.buffers[jam.matrix.get()];
        (usual / self.slots.iter().filter(|slot| slot.access.buffer == matrix).count().max(1))
            .max(2)
    }

    /// For so many turns, with no steps yet.
    pub(super) fn jam(&self, turns: usize) -> Option<Jam> {
        let product = self.request.jam?;
        let whole = self.longest(&self.lanes) * WORD_BYTES / self.lowering.target.vector_bytes;
        Some(Jam { turns, vectors: product.vectors(turns).min(whole.max(1)), steps: Vec::new() })
    }

    /// The jams that together take the last `outer` loop, from the most turns.
    pub(super) fn turns(&self, outer: &[Var], staged: &[Staging]) -> SmallVec<[Jam; 3]> {
        let is_jammed = |var: &&Var| self.request.jam.is_some_and(|own| own.var == Some(**var));
        let (Some(&var), Some(product)) = (outer.last().filter(is_jammed), self.request.jam) else {
            return SmallVec::new();
        };
        let steps: Vec<_> = self.slots.iter().map(|slot| slot.access.strides[var]).collect();
        if !self.lookups.is_empty() || staged.iter().any(|own| steps[own.slot] != 0) {
            return SmallVec::new();
        }
        let length = self.request.loops.lengths[var];
        let most = length.div_ceil(length.div_ceil(product.turns));
        let rest = if self.request.loops.whole.contains(var) { length % most } else { most / 2 };
        let each = [most, rest].into_iter().filter(|&turns| turns > 1);
        each.filter_map(|turns| Some(Jam { steps: steps.clone(), ..self.jam(turns)? })).collect()
    }
}
