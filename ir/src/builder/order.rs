//! Statements that are added among earlier ones, as a gradient is straight after its loss.

use std::collections::HashSet;

use super::Builder;
use crate::TensorId;

impl Builder {
    /// Where a tensor is in program order.
    pub fn place_of(&self, id: TensorId) -> usize {
        self.order.iter().position(|&own| own == id).expect("every tensor is in order")
    }

    /// Puts what `build` adds at this `place` in program order, and `within` this loop.
    pub fn inserting<R>(
        &mut self,
        place: usize,
        within: Option<usize>,
        build: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let (later, outer) =
            (self.order.split_off(place), std::mem::replace(&mut self.within, within));
        let built = build(self);
        self.order.extend(later);
        self.within = outer;
        built
    }

    /// Likewise, just ahead of a loop.
    pub fn ahead_of_loop<R>(&mut self, number: usize, build: impl FnOnce(&mut Self) -> R) -> R {
        let first = self.order.iter().position(|&id| self.block.loops_round(id).contains(&number));
        let place = first.unwrap_or(self.order.len());
        self.inserting(place, self.block.loops[number].parent, build)
    }

    /// Numbers the tensors in program order. A version that is read after it has been overwritten
    /// is read through a local, which keeps it.
    pub(super) fn renumber(&mut self) {
        if self.adjoints.is_empty() && self.order.is_sorted() {
            return;
        }
        let (mut overwritten, mut stale) = (HashSet::new(), Vec::new());
        for &id in &self.order {
            stale.extend(
                self.block.inputs(id).into_iter().filter(|input| overwritten.contains(input)),
            );
            overwritten.extend(self.block.tensor(id).base());
        }
        stale.sort_unstable();
        stale.dedup();
        for version in stale {
            let (place, within) = (self.place_of(version) + 1, self.block.nesting[version.get()]);
            self.inserting(place, within, |this| this.keep(version));
        }

        self.block.reorder(&self.order);
    }

    /// Has every reader of a version read a new local that copies it.
    fn keep(&mut self, version: TensorId) {
        self.redirect(version, TensorId::new(self.block.tensors.len()));
        self.copy_of(version);
    }
}
