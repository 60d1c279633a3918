//! Which stages depend on which.

use smallvec::SmallVec;

use super::{Graph, Home, ValueId};

type Values = SmallVec<[ValueId; 4]>;

/// It describes the graph as that stood when it was made.
pub struct Dataflow(Vec<Edges>);

#[derive(Clone, Default)]
struct Edges {
    /// Its place in [`Graph::order`].
    place: usize,
    inputs: Values,
    readers: Values,
    /// If it owns memory: the later versions, in order.
    versions: Values,
}

impl Dataflow {
    pub fn of(graph: &Graph) -> Self {
        let mut all = vec![Edges::default(); graph.values.len()];
        for (place, &id) in graph.order.iter().enumerate() {
            let inputs = graph.inputs(&graph.stage(id).roots());
            inputs.iter().for_each(|input| all[input.get()].readers.push(id));
            if let Home::Version(storage) = graph.value(id).home {
                all[storage.get()].versions.push(id);
            }
            (all[id.get()].place, all[id.get()].inputs) = (place, inputs);
        }
        Self(all)
    }

    /// The values that a stage loads.
    pub fn inputs(&self, id: ValueId) -> &[ValueId] {
        &self.0[id.get()].inputs
    }

    /// The stages that load a value, in order.
    pub fn readers(&self, id: ValueId) -> &[ValueId] {
        &self.0[id.get()].readers
    }

    /// Whether one stage runs before another.
    pub fn precedes(&self, first: ValueId, second: ValueId) -> bool {
        self.0[first.get()].place < self.0[second.get()].place
    }

    /// Whether a later stage writes into its memory.
    pub fn is_updated(&self, id: ValueId) -> bool {
        !self.0[id.get()].versions.is_empty()
    }

    /// The stages after `storage` itself that read or write its memory.
    pub fn users(&self, storage: ValueId) -> impl Iterator<Item = ValueId> {
        let later = self.0[storage.get()].versions.iter();
        let later = later.flat_map(|version| [version].into_iter().chain(self.readers(*version)));
        self.readers(storage).iter().chain(later).copied()
    }

    /// Whether the stage `id`, which loads these `inputs`, can wait until `later` runs: no write
    /// until then, or by `later` itself, changes them.
    pub fn can_wait(&self, graph: &Graph, id: ValueId, inputs: &[ValueId], later: ValueId) -> bool {
        let place = |id: &ValueId| self.0[id.get()].place;
        inputs.iter().all(|&input| {
            let writes = &self.0[graph.storage(input).get()].versions;
            let next = writes.partition_point(|write| place(write) <= place(&id));
            writes.get(next).is_none_or(|write| place(write) > place(&later))
        })
    }
}
