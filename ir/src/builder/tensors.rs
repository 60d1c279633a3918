//! Making and reading whole tensors, as decompositions and gradients do.

use super::Builder;
use crate::{
    Affine, AffineId, Coordinate, Function, IndexId, Literal, NodeId, Op, Position, Size, SizeId,
    SizeOp, Tensor, TensorId, Type, TypeId, Update,
};

/// For each axis, the indices that it merges.
pub type Axes = Vec<Vec<IndexId>>;

/// An axis for each index.
pub fn unmerged(indices: &[IndexId]) -> Axes {
    indices.iter().map(|&index| vec![index]).collect()
}

impl Builder {
    /// The type of a tensor's elements.
    pub fn element_type(&mut self, tensor: TensorId) -> TypeId {
        let first = self.block.origin(tensor);
        match *self.block.tensor(first) {
            Tensor::Operand(operand) => self.ty(Type::Operand(operand)),
            _ => self.block.computed_type(first).expect("a local is computed"),
        }
    }

    /// Indices that run over the whole of a tensor.
    pub fn axes_of(&mut self, tensor: TensorId) -> Axes {
        let operand = match self.block.tensor(self.block.origin(tensor)) {
            Tensor::Local { axes, .. } => {
                let mut axes = axes.clone();
                axes.iter_mut().flatten().for_each(|index| *index = self.unranged(*index));
                return axes;
            }
            Tensor::Operand(operand) => *operand,
            _ => unreachable!("a first version updates nothing"),
        };
        let axes = (0..self.block.operands[operand].rank).map(|axis| {
            let size = self.length(operand, axis);
            vec![self.index(format!("axis {axis}"), size)]
        });
        axes.collect()
    }

    /// The size of an operand at one of its positions.
    pub fn length(&mut self, operand: usize, axis: usize) -> SizeId {
        let is_run = self.block.operands[operand].run == Some(axis);
        self.sizes.step(if is_run { Size::Run(operand) } else { Size::Axis(operand, axis) })
    }

    /// The index, or if it has a range another that visits all its values.
    fn unranged(&mut self, id: IndexId) -> IndexId {
        let index = &self.block.indices[id.get()];
        if index.bounds.is_whole() { id } else { self.index(index.name.clone(), index.size) }
    }

    /// A new local with the elements of a tensor.
    pub fn copy_of(&mut self, tensor: TensorId) -> TensorId {
        let (axes, ty) = (self.axes_of(tensor), self.element_type(tensor));
        let (body, name) = (self.read_all(tensor, &axes, ty), self.block.name(tensor).to_owned());
        self.derived_local(&name, axes, body)
    }

    /// A new local that is 0 everywhere.
    pub fn zeros(&mut self, name: &str, axes: Axes, ty: TypeId) -> TensorId {
        let zero = self.block.push(Op::Literal(Literal::Integer(0)), ty);
        self.derived_local(name, axes, zero)
    }

    /// Adds a local that cannot fault.
    pub fn derived_local(&mut self, name: &str, axes: Axes, body: NodeId) -> TensorId {
        self.tensor(Tensor::Local { name: name.to_owned(), axes, body, step: false, derived: true })
    }

    /// `base`, with `value` written wherever `like` writes.
    pub(crate) fn derived_write(
        &mut self,
        base: TensorId,
        like: &Update,
        operator: Option<Function>,
        value: NodeId,
    ) -> TensorId {
        self.tensor(Tensor::Update(Update { base, operator, value, derived: true, ..like.clone() }))
    }

    /// `offset + Σ coefficient * index`.
    pub fn affine_position(&mut self, terms: Vec<(IndexId, SizeId)>, offset: SizeId) -> Position {
        self.position(Affine { terms, offset, is_exact: false })
    }

    pub(super) fn position(&mut self, affine: Affine) -> Position {
        self.block.affines.push(affine);
        let id = AffineId::new(self.block.affines.len() - 1);
        Position { coordinate: Coordinate::Affine(id), edge: None }
    }

    /// The row-major position of each axis's indices.
    pub fn exact_positions(&mut self, axes: &[Vec<IndexId>]) -> Vec<Position> {
        let positions = axes.iter().map(|axis| {
            let (mut terms, mut stride, offset) =
                (Vec::new(), self.sizes.literal(1), self.sizes.literal(0));
            for &index in axis.iter().rev() {
                terms.insert(0, (index, stride));
                stride = self.sizes.op(SizeOp::Mul, stride, self.size_of(index));
            }
            let is_exact = axis.iter().all(|index| !self.block.indices[index.get()].is_step);
            self.position(Affine { terms, offset, is_exact })
        });
        positions.collect()
    }

    /// The indices of each position, if together they take each element once, in order.
    pub(crate) fn exact_axes(&self, positions: &[Position]) -> Option<Axes> {
        let axes = positions.iter().map(|position| {
            let Coordinate::Affine(id) = position.coordinate else { return None };
            let affine = &self.block.affines[id.get()];
            let is_exact = affine.is_exact && self.sizes.as_literal(affine.offset) == Some(0);
            is_exact.then(|| affine.terms.iter().map(|term| term.0).collect())
        });
        let axes: Axes = axes.collect::<Option<_>>()?;
        let all = axes.concat();
        (1..all.len()).all(|n| !all[..n].contains(&all[n])).then_some(axes)
    }

    /// An element of a tensor whose type is `ty`.
    pub fn read_at(&mut self, tensor: TensorId, positions: Vec<Position>, ty: TypeId) -> NodeId {
        self.block.push(Op::Read { tensor, positions, fill: None }, ty)
    }

    /// The element at which each of the `axes` takes its indices in row-major order.
    pub fn read_all(&mut self, tensor: TensorId, axes: &[Vec<IndexId>], ty: TypeId) -> NodeId {
        let positions = self.exact_positions(axes);
        self.read_at(tensor, positions, ty)
    }
}
