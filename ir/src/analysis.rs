//! What the parts of a block depend on.

use std::collections::HashSet;

use crate::{Block, Coordinate, IndexId, NodeId, Op, Position, Tensor, TensorId, TypeId};

impl Tensor {
    /// The nodes that its statement evaluates.
    pub fn roots(&self) -> Vec<NodeId> {
        match self {
            Self::Operand(_) => Vec::new(),
            Self::Local { body, .. } => vec![*body],
            Self::Update(update) => {
                let gathered = update.positions.iter().filter_map(Position::gathered);
                gathered.chain([update.value]).collect()
            }
        }
    }

    /// The indices on its left side.
    pub fn indices(&self) -> Vec<IndexId> {
        match self {
            Self::Operand(_) => Vec::new(),
            Self::Local { axes, .. } => axes.concat(),
            Self::Update(update) => update.indices.clone(),
        }
    }

    /// Whether it is part of a gradient.
    pub fn is_derived(&self) -> bool {
        match self {
            Self::Operand(_) => false,
            Self::Local { derived, .. } => *derived,
            Self::Update(update) => update.derived,
        }
    }
}

impl Block {
    /// For each node, the indices free in it, in ascending order.
    pub fn free_indices(&self) -> Vec<Vec<IndexId>> {
        let mut table = Vec::with_capacity(self.nodes.len());
        self.extend_free_indices(&mut table);
        table
    }

    /// Brings an earlier answer of `free_indices` up to date with the nodes pushed since.
    pub(crate) fn extend_free_indices(&self, table: &mut Vec<Vec<IndexId>>) {
        for node in &self.nodes[table.len()..] {
            let children = node.op.children();
            let mut free: Vec<_> =
                children.iter().flat_map(|child| &table[child.get()]).copied().collect();
            match &node.op {
                Op::Index(index)
                | Op::Scan { along: index, .. }
                | Op::Recurrence { along: index, .. } => free.push(*index),
                Op::Argtop { over, along, .. } => {
                    free.retain(|index| index != over);
                    free.push(*along);
                }
                Op::Read { positions, .. } => {
                    free.extend(positions.iter().flat_map(|at| self.free_in(at.coordinate, table)));
                }
                Op::Reduce { over, .. } => {
                    let bounds = over.iter().flat_map(|id| self.indices[id.get()].bounds.iter());
                    free.extend(bounds.flat_map(|bound| self.free_in(bound, table)));
                    free.retain(|index| !over.contains(index));
                }
                Op::Cat { along, parts } => {
                    free.retain(|index| parts.iter().all(|part| part.index != *index));
                    free.push(*along);
                }
                _ => {}
            }
            free.sort_unstable();
            free.dedup();
            table.push(free);
        }
    }

    /// The indices of a coordinate, given the `free_indices` of any node that it holds.
    pub(crate) fn free_in(&self, coordinate: Coordinate, table: &[Vec<IndexId>]) -> Vec<IndexId> {
        match coordinate {
            Coordinate::Affine(id) => self.affines[id.get()].terms.iter().map(|t| t.0).collect(),
            Coordinate::Gathered(node) => table[node.get()].clone(),
        }
    }

    /// The tensors that a statement reads in any way, and the one that it updates.
    pub fn inputs(&self, id: TensorId) -> Vec<TensorId> {
        let (mut open, mut seen, mut inputs) = (self.tensor(id).roots(), HashSet::new(), vec![]);
        while let Some(node) = open.pop() {
            let op = &self.node(node).op;
            if let Op::Read { tensor, .. } = op {
                inputs.push(*tensor);
            }
            open.extend(op.children().into_iter().filter(|&child| seen.insert(child)));
        }
        if let Tensor::Update(update) = self.tensor(id) {
            inputs.push(update.base);
        }
        inputs
    }

    /// How many axes a tensor has.
    pub fn rank(&self, id: TensorId) -> usize {
        match self.tensor(id) {
            Tensor::Operand(operand) => self.operands[*operand].rank,
            Tensor::Local { axes, .. } => axes.len(),
            Tensor::Update(update) => update.positions.len(),
        }
    }

    /// The type of a tensor's elements, unless it is an operand as the caller passed it.
    pub fn computed_type(&self, id: TensorId) -> Option<TypeId> {
        self.tensor(id).roots().last().map(|&value| self.node(value).ty)
    }

    /// Whether it has a range or a loop.
    pub fn has_control_flow(&self) -> bool {
        !self.loops.is_empty() || self.indices.iter().any(|index| index.bounds.iter().count() > 0)
    }
}
