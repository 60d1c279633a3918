//! Copies of statements that read other tensors, or that run for all the steps of a loop at once.

use std::collections::HashMap;

use super::Builder;
use crate::{
    Affine, Bounds, Coordinate, Function, Index, IndexId, Literal, NodeId, Op, Position, SizeOp,
    Tensor, TensorId, Update,
};

/// What a copy changes. Everything else is shared with the original.
#[derive(Default)]
pub struct Copier {
    /// The tensors to read in place of others.
    pub tensors: HashMap<TensorId, TensorId>,
    /// The same for single reads, with positions in the original's indices.
    pub reads: HashMap<NodeId, (TensorId, Vec<Position>)>,
    /// A loop's index, and the plain index and the constant whose sum replaces it.
    pub unrolled: Option<(IndexId, IndexId, i128)>,
    /// The indices to use in place of others.
    pub indices: HashMap<IndexId, IndexId>,
    nodes: HashMap<NodeId, NodeId>,
}

impl Copier {
    /// A statement, which is not yet added. An update keeps its base.
    pub fn statement(&mut self, builder: &mut Builder, id: TensorId) -> Tensor {
        let mut tensor = builder.block.tensor(id).clone();
        match &mut tensor {
            Tensor::Local { axes, body, derived, .. } => {
                axes.iter_mut().flatten().for_each(|index| *index = self.index(builder, *index));
                (*body, *derived) = (self.node(builder, *body), true);
            }
            Tensor::Update(update) => {
                update.indices.iter_mut().for_each(|index| *index = self.index(builder, *index));
                update.positions = self.positions(builder, &update.positions);
                (update.value, update.derived) = (self.node(builder, update.value), true);
            }
            Tensor::Operand(_) | Tensor::Carried { .. } => {}
        }
        tensor
    }

    /// The same, but a statement that the user wrote still counts as that.
    pub fn as_written(&mut self, builder: &mut Builder, id: TensorId) -> Tensor {
        let mut tensor = self.statement(builder, id);
        if let Tensor::Local { derived, .. } | Tensor::Update(Update { derived, .. }) = &mut tensor
        {
            *derived = builder.block.tensor(id).is_derived();
        }
        tensor
    }

    /// A new index if its bounds change.
    pub fn index(&mut self, builder: &mut Builder, id: IndexId) -> IndexId {
        if let Some(&known) = self.indices.get(&id) {
            return known;
        }
        let old = builder.block.bounds(id);
        let [start, end] =
            [old.start, old.end].map(|bound| bound.map(|own| self.coordinate(builder, own)));
        let mut new = id;
        if (start, end) != (old.start, old.end) {
            let indices = &mut builder.block.indices;
            new = IndexId::new(indices.len());
            indices
                .push(Index { bounds: Bounds { start, end, ..old }, ..indices[id.get()].clone() });
        }
        self.indices.insert(id, new);
        new
    }

    /// Those of one access.
    pub fn positions(&mut self, builder: &mut Builder, all: &[Position]) -> Vec<Position> {
        let each = all.iter().map(|own| Position {
            coordinate: self.coordinate(builder, own.coordinate),
            edge: own.edge,
        });
        each.collect()
    }

    fn coordinate(&mut self, builder: &mut Builder, coordinate: Coordinate) -> Coordinate {
        let old = match coordinate {
            Coordinate::Affine(id) => builder.block.affines[id.get()].clone(),
            Coordinate::Gathered(node) => return Coordinate::Gathered(self.node(builder, node)),
        };
        let mut new = Affine { terms: Vec::new(), ..old };
        for &(index, step) in &old.terms {
            let Some((_, plain, first)) = self.unrolled.filter(|own| own.0 == index) else {
                new.terms.push((self.index(builder, index), step));
                continue;
            };
            let moved = builder.sizes.with(SizeOp::Mul, step, first);
            new.offset = builder.sizes.op(SizeOp::Add, new.offset, moved);
            new.terms.push((plain, step));
        }
        if new.terms == old.terms { coordinate } else { builder.position(new).coordinate }
    }

    /// The node itself, if nothing in it changes.
    pub fn node(&mut self, builder: &mut Builder, id: NodeId) -> NodeId {
        if let Some(&known) = self.nodes.get(&id) {
            return known;
        }
        let mut node = builder.block.node(id).clone();
        match (&mut node.op, self.unrolled) {
            (Op::Index(index), Some((step, plain, first))) if *index == step => {
                let parts = [Op::Index(plain), Op::Literal(Literal::Integer(first))];
                let parts = parts.map(|part| builder.block.push(part, node.ty));
                node.op = Op::Map(Function::Add, parts.into());
            }
            (Op::Read { tensor, positions, fill }, _) => {
                match self.reads.get(&id) {
                    Some(other) => (*tensor, *positions) = other.clone(),
                    None => *tensor = *self.tensors.get(tensor).unwrap_or(tensor),
                }
                *positions = self.positions(builder, positions);
                *fill = fill.map(|fill| self.node(builder, fill));
            }
            (op, _) => {
                let (indices, nodes) = op.parts_mut();
                indices.into_iter().for_each(|index| *index = self.index(builder, *index));
                nodes.into_iter().for_each(|child| *child = self.node(builder, *child));
            }
        }
        let is_same = node.key() == builder.block.node(id).key();
        let new = if is_same { id } else { builder.block.push(node.op, node.ty) };
        self.nodes.insert(id, new);
        new
    }
}
