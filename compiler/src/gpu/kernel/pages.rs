//! Accesses by index. A value that is too large for one buffer lies in several, its pages, and an
//! access chooses among them as it runs.

use smallvec::SmallVec;

use super::emitter::Emitter;
use crate::gpu::shader::{Access, Atomic, Binding, Memory, Op, PACK, Statement, Ty, Val};
use crate::graph::ValueId;

/// What one page makes of an access.
struct Page<'k> {
    binding: usize,
    holds: Val<'k>,
    /// Where it is in this page, or else 0.
    index: Val<'k>,
}

impl<'k> Emitter<'k> {
    /// `index` counts the binding's scalars, or its packs.
    fn pages(&self, value: ValueId, binding: Binding, index: Val<'k>) -> SmallVec<[Page<'k>; 1]> {
        let (builder, numbers) = (self.builder, self.planner.pages(value));
        let unit = binding.ty.bytes() * if binding.is_packed { PACK } else { 1 };
        let start = |number: usize| builder.index(self.planner.limits.buffer_bytes / unit * number);
        let page = |number: usize| {
            let always = builder.constant(Ty::Bool, 1);
            let is_above = if number > numbers.start { index.ge(start(number)) } else { always };
            let is_below =
                if number + 1 < numbers.end { index.lt(start(number + 1)) } else { always };
            let holds = is_above & is_below;
            let index = holds.choose(index - start(number), 0);
            Page { binding: self.binding(value, number, binding), holds, index }
        };
        numbers.clone().map(page).collect()
    }

    fn binding(&self, value: ValueId, page: usize, binding: Binding) -> usize {
        let key = ((self.planner.graph.storage(value), page), binding);
        let mut bound = self.bound.borrow_mut();
        bound.iter().position(|known| *known == key).unwrap_or_else(|| {
            bound.push(key);
            self.builder.bind(binding)
        })
    }

    fn plain_binding(&self, value: ValueId, is_packed: bool) -> Binding {
        let graph = &self.planner.graph;
        let is_written =
            graph.storage(value) == graph.storage(self.group.root) || self.scratch.contains(&value);
        let access = if is_written { Access::Write } else { Access::Read };
        Binding { ty: self.planner.limits.stored(graph.value(value).element), is_packed, access }
    }

    /// The scalar at `index`, or that `lane` of the pack there.
    pub(super) fn fetch(&self, value: ValueId, index: Val<'k>, lane: Option<usize>) -> Val<'k> {
        let binding = self.plain_binding(value, lane.is_some());
        let emit = |op| self.builder.emit(binding.ty, op);
        let found = self.pages(value, binding, index).into_iter().fold(None, |earlier, page| {
            let loaded = emit(Op::Load(Memory::Binding(page.binding), page.index.id));
            let own = lane.map_or(loaded, |lane| emit(Op::Lane(loaded.id, lane)));
            Some(earlier.map_or(own, |earlier: Val<'k>| page.holds.choose(own, earlier)))
        });
        found.expect("a value has a page")
    }

    /// Stores one scalar at `index`, or the lanes of the pack there.
    pub(super) fn put(&self, value: ValueId, index: Val<'k>, lanes: &[Val<'k>]) {
        let binding = self.plain_binding(value, lanes.len() > 1);
        let lanes: Vec<_> = lanes.iter().map(|lane| lane.cast(binding.ty).id).collect();
        for page in self.pages(value, binding, index) {
            let store =
                Statement::Store(Memory::Binding(page.binding), page.index.id, lanes.clone());
            self.builder.when(page.holds, || self.builder.push(store));
        }
    }

    /// Takes the value as scalars of the type of `term`, and gives the one that was at `index`.
    pub(super) fn atomic(
        &self,
        kind: Atomic,
        value: ValueId,
        index: Val<'k>,
        term: Val<'k>,
    ) -> Val<'k> {
        let binding = Binding { ty: term.ty, is_packed: false, access: Access::Atomic };
        let apply = |page: &Page<'k>| self.builder.atomic(kind, page.binding, page.index, term);
        let pages = self.pages(value, binding, index);
        if let [only] = &pages[..] {
            return apply(only);
        }
        let before = self.builder.variable(term);
        for page in &pages {
            self.builder.when(page.holds, || before.set(apply(page)));
        }
        before.get()
    }
}
