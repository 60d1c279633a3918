//! What the passes over loops ask of statements.

use indicial_ir::{
    Block, Class, Coordinate, Function, IndexId, NodeId, Op, Position, Tensor, TensorId,
};

use crate::Bound;

/// The first versions of what a statement reads, in its loops' bounds too.
pub fn origins_read(block: &Block, id: TensorId) -> Vec<TensorId> {
    let steps: Vec<_> =
        block.loops_round(id).into_iter().map(|own| block.loops[own].index).collect();
    let reads = block.reads([block.bounding(&steps), block.roots(id)].concat());
    reads.map(|read| block.origin(read.1)).collect()
}

/// Those, and that of what it writes.
pub fn origins_used(block: &Block, id: TensorId) -> Vec<TensorId> {
    [origins_read(block, id), vec![block.origin(id)]].concat()
}

pub fn is_in_parallel(block: &Block, id: TensorId) -> bool {
    block.loops_round(id).into_iter().any(|own| block.loops[own].is_parallel)
}

/// Each read in a statement, and its write if it is an update.
pub fn accesses(block: &Block, id: TensorId) -> Vec<(TensorId, &[Position])> {
    let reads = block.reads(block.roots(id)).map(|(read, tensor)| match &block.node(read).op {
        Op::Read { positions, .. } => (block.origin(tensor), &positions[..]),
        _ => unreachable!("it is a read"),
    });
    let write = match block.tensor(id) {
        Tensor::Update(update) => Some((block.origin(id), &update.positions[..])),
        _ => None,
    };
    write.into_iter().chain(reads).collect()
}

impl Bound<'_> {
    /// The steps of a loop, if they are the same wherever the loops round it are.
    pub(super) fn constant_steps(&self, number: usize) -> Option<std::ops::Range<i128>> {
        let index = self.block.loops[number].index;
        let (bounds, size) = (self.block.bounds(index), self.size(index) as i128);
        let start = bounds.start.map_or(Some(0), |own| self.constant(own))?;
        Some(start..bounds.end.map_or(Some(size), |own| self.constant(own))?.max(start))
    }

    /// The index and the offset, if a position is just their sum.
    pub(super) fn lone_index(&self, position: &Position) -> Option<(IndexId, i128)> {
        let (Coordinate::Affine(id), None) = (position.coordinate, position.edge) else {
            return None;
        };
        let affine = &self.block.affines[id.get()];
        let [(index, step)] = affine.terms[..] else { return None };
        (self.value(step) == 1).then(|| (index, self.value(affine.offset)))
    }

    pub(super) fn is_step(&self, index: IndexId) -> bool {
        self.block.indices[index.get()].is_step
    }

    /// The number of tuples of some indices within one step.
    pub(super) fn volume_of(&self, indices: &[IndexId]) -> usize {
        let moving = indices.iter().filter(|&&index| !self.is_step(index));
        moving.fold(1, |volume, &index| volume.saturating_mul(self.size(index)))
    }

    /// Of any version of a tensor. A shape that overflows counts as nothing, since it is an error later.
    pub(super) fn bytes_of(&self, id: TensorId) -> usize {
        let unit = self.element_of(id).bytes();
        self.shape_of(id).map_or(0, |shape| shape.into_iter().fold(unit, usize::saturating_mul))
    }

    /// Whether data could make a node fail.
    pub(super) fn may_fault(&self, node: NodeId) -> bool {
        let divides = |own: NodeId| {
            self.source.divisions.binary_search(&own).is_ok()
                && Class::Integer.contains(self.element(own))
        };
        self.source.has_gather[node.get()]
            || self.block.reachable(vec![node]).into_iter().any(divides)
    }

    pub(super) fn statement_may_fault(&self, id: TensorId) -> bool {
        let (block, tensor) = (self.block, self.block.tensor(id));
        let steps = block.loops_round(id).into_iter().map(|own| block.loops[own].index);
        let is_risky_write = matches!(tensor, Tensor::Update(update)
            if update.positions.iter().any(|own| own.gathered().is_some())
                || matches!(update.operator, Some(Function::Div | Function::Rem))
                    && Class::Integer.contains(self.element(update.value)));
        !tensor.is_derived()
            && (is_risky_write
                || !block.bounding(&steps.chain(tensor.indices()).collect::<Vec<_>>()).is_empty()
                || tensor.roots().into_iter().any(|root| self.may_fault(root)))
    }
}
