//! What the parts of a block depend on.

use std::collections::HashSet;

use crate::{Block, Coordinate, IndexId, NodeId, Op, Position, Tensor, TensorId, TypeId};

impl Tensor {
    /// The version that it replaces.
    pub fn base(&self) -> Option<TensorId> {
        match self {
            Self::Update(update) => Some(update.base),
            Self::Carried { base, .. } => Some(*base),
            _ => None,
        }
    }

    /// The nodes that its statement evaluates, leaving out the bounds of its indices.
    pub fn roots(&self) -> Vec<NodeId> {
        match self {
            Self::Operand(_) | Self::Carried { .. } => Vec::new(),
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
            Self::Operand(_) | Self::Carried { .. } => Vec::new(),
            Self::Local { axes, .. } => axes.concat(),
            Self::Update(update) => update.indices.clone(),
        }
    }

    /// Whether it is part of a gradient.
    pub fn is_derived(&self) -> bool {
        match self {
            Self::Operand(_) | Self::Carried { .. } => false,
            Self::Local { derived, .. } => *derived,
            Self::Update(update) => update.derived,
        }
    }
}

impl Block {
    /// Its tensors, in order.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = TensorId> + Clone + use<> {
        (0..self.tensors.len()).map(TensorId::new)
    }

    /// The nodes that compute the bounds of some indices.
    pub fn bounding(&self, indices: &[IndexId]) -> Vec<NodeId> {
        indices.iter().flat_map(|&index| self.bounds(index).gathered()).collect()
    }

    /// The nodes that one is computed from, bounds included.
    pub fn children(&self, id: NodeId) -> Vec<NodeId> {
        let op = &self.node(id).op;
        [self.bounding(op.binders()), op.children()].concat()
    }

    /// The nodes that a statement evaluates, bounds included.
    pub fn roots(&self, id: TensorId) -> Vec<NodeId> {
        let tensor = self.tensor(id);
        [self.bounding(&tensor.indices()), tensor.roots()].concat()
    }

    /// Those and all that they are computed from, once each.
    pub fn reachable(&self, mut open: Vec<NodeId>) -> Vec<NodeId> {
        let (mut seen, mut all) = (HashSet::new(), Vec::new());
        while let Some(node) = open.pop() {
            if seen.insert(node) {
                all.push(node);
                open.extend(self.children(node));
            }
        }
        all
    }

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
                op @ (Op::Reduce { .. } | Op::At { .. }) => {
                    let bounds = op.binders().iter().flat_map(|&index| self.bounds(index).iter());
                    free.extend(bounds.flat_map(|bound| self.free_in(bound, table)));
                    free.retain(|index| !op.binders().contains(index));
                    if let Op::At { at, .. } = op {
                        free.push(*at);
                    }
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
    pub fn free_in(&self, coordinate: Coordinate, table: &[Vec<IndexId>]) -> Vec<IndexId> {
        match coordinate {
            Coordinate::Affine(id) => self.affines[id.get()].terms.iter().map(|t| t.0).collect(),
            Coordinate::Gathered(node) => table[node.get()].clone(),
        }
    }

    /// Each read among some nodes and those below them, with its tensor.
    pub fn reads(&self, roots: Vec<NodeId>) -> impl Iterator<Item = (NodeId, TensorId)> {
        self.reachable(roots).into_iter().filter_map(|node| match self.node(node).op {
            Op::Read { tensor, .. } => Some((node, tensor)),
            _ => None,
        })
    }

    /// The tensors that a statement reads in any way, and the one that it updates.
    pub fn inputs(&self, id: TensorId) -> Vec<TensorId> {
        self.reads(self.roots(id)).map(|read| read.1).chain(self.tensor(id).base()).collect()
    }

    /// The tensors whose values pass into a statement's, from this step or the last. That leaves
    /// out what is detached, and what only gives positions or tests.
    pub fn smooth_inputs(&self, id: TensorId) -> Vec<TensorId> {
        let mut all: Vec<_> =
            self.tensor(id).base().into_iter().chain(self.carried_from(id)).collect();
        let (mut open, mut seen) = (Vec::from_iter(self.tensor(id).roots().pop()), HashSet::new());
        while let Some(node) = open.pop() {
            let children = match &self.node(node).op {
                Op::Read { tensor, fill, .. } => {
                    all.push(*tensor);
                    Vec::from_iter(*fill)
                }
                Op::Surrogate { like, .. } => Vec::from_iter(*like),
                Op::Select { yes, no, .. } => vec![*yes, *no],
                op => op.children(),
            };
            open.extend(children.into_iter().filter(|&child| seen.insert(child)));
        }
        all
    }

    /// How many axes a tensor has.
    pub fn rank(&self, id: TensorId) -> usize {
        match self.tensor(id) {
            Tensor::Operand(operand) => self.operands[*operand].rank,
            Tensor::Local { axes, .. } => axes.len(),
            Tensor::Update(update) => update.positions.len(),
            Tensor::Carried { base, .. } => self.rank(*base),
        }
    }

    /// The type of a tensor's elements, unless it is an operand as the caller passed it.
    pub fn computed_type(&self, id: TensorId) -> Option<TypeId> {
        self.tensor(id).roots().last().map(|&value| self.node(value).ty)
    }
}
