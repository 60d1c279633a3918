//! Tapes: what a statement in a loop reads of a tensor, stored for every step.

use super::Builder;
use super::tensors::Axes;
use crate::{
    Coordinate, IndexId, Literal, NodeId, Op, Position, SizeId, SizeOp, Tensor, TensorId, Update,
    limits,
};

/// It has an axis for each loop, and then those of the original that a read does not fix.
pub struct Tape {
    /// Its last version.
    pub tensor: TensorId,
    /// The current step on each of the first axes.
    pub steps: Vec<Position>,
    /// Indices for the others.
    pub axes: Axes,
    /// The elements of the original that a step stores, in those indices.
    pub window: Vec<Position>,
}

impl Builder {
    /// For each position of a read, itself if it is one element throughout a step.
    pub fn fixed_positions(&mut self, read: NodeId) -> Vec<Option<Position>> {
        let Op::Read { positions, fill, .. } = self.block.node(read).op.clone() else {
            unreachable!("it is a read")
        };
        let each = positions.into_iter().map(|own| {
            let is_plain = own.gathered().is_none() && own.edge.is_none() && fill.is_none();
            (is_plain && self.indices_of(own.coordinate).is_empty()).then_some(own)
        });
        each.collect()
    }

    /// The other positions of a read.
    pub fn moving_positions(&mut self, read: NodeId) -> Vec<Position> {
        let fixed = self.fixed_positions(read);
        let Op::Read { positions, .. } = &self.block.node(read).op else {
            unreachable!("it is a read")
        };
        positions.iter().zip(fixed).filter(|pair| pair.1.is_none()).map(|pair| *pair.0).collect()
    }

    /// Stores what `read` may take, just ahead of the statement `reader`, at each step of the
    /// `loops` round that. None if nothing bounds their steps.
    pub fn tape(&mut self, read: NodeId, reader: TensorId, loops: &[usize]) -> Option<Tape> {
        let (Op::Read { tensor, .. }, ty) = (&self.block.node(read).op, self.type_of(read)) else {
            unreachable!("it is a read")
        };
        let (tensor, one, mut steps, mut all) = (*tensor, self.sizes.literal(1), vec![], vec![]);
        for &number in loops {
            let index = self.block.loops[number].index;
            let [first, end] = self.hull(index)?;
            let count = self.sizes.op(SizeOp::Sub, end, first);
            let [count, back] = [(SizeOp::Max, count, 0), (SizeOp::Mul, first, -1)]
                .map(|(op, size, number)| self.sizes.with(op, size, number));
            steps.push(self.affine_position(vec![(index, one)], back));
            all.push(vec![self.index(self.block.indices[index.get()].name.clone(), count)]);
        }
        let (mut axes, mut window) = (Axes::new(), Vec::new());
        for (axis, fixed) in self.axes_of(tensor).into_iter().zip(self.fixed_positions(read)) {
            axes.extend(fixed.is_none().then(|| axis.clone()));
            window.push(fixed.unwrap_or_else(|| self.exact_positions(&[axis])[0]));
        }
        all.extend(axes.iter().cloned());
        let name = format!("each step of `{}`", self.block.name(tensor));
        let base = self.ahead_of_loop(loops[0], |this| this.zeros(&name, all, ty));

        // Where the reader's range is empty, a fixed position may be outside the tensor.
        let fill = Some(self.block.push(Op::Literal(Literal::Integer(0)), ty));
        let value = self.block.push(Op::Read { tensor, positions: window.clone(), fill }, ty);
        let positions = [steps.clone(), self.exact_positions(&axes)].concat();
        let indices = axes.concat();
        let update = Update { base, indices, positions, operator: None, value, derived: true };
        let (place, within) = (self.place_of(reader), self.block.nesting[reader.get()]);
        let tensor = self.inserting(place, within, |this| this.tensor(Tensor::Update(update)));
        Some(Tape { tensor, steps, axes, window })
    }

    /// A range that has each step of a loop, wherever the loops round it are.
    fn hull(&mut self, index: IndexId) -> Option<[SizeId; 2]> {
        let (bounds, size) = (self.block.bounds(index), self.size_of(index));
        let first = match bounds.start {
            Some(Coordinate::Affine(start)) => self.extreme(start.get(), SizeOp::Min)?,
            _ => self.sizes.literal(0),
        };
        let end = match bounds.end {
            Some(Coordinate::Affine(end)) => self.extreme(end.get(), SizeOp::Max)?,
            _ if self.sizes.as_literal(size) == Some(limits::STEPS) => return None,
            _ => size,
        };
        Some([first, end])
    }

    /// The `Min` or the `Max` of an affine function of loops' indices.
    fn extreme(&mut self, affine: usize, which: SizeOp) -> Option<SizeId> {
        let affine = self.block.affines[affine].clone();
        affine.terms.iter().try_fold(affine.offset, |sum, &(index, step)| {
            let [first, end] = self.hull(index)?;
            let last = self.sizes.with(SizeOp::Sub, end, 1);
            let [a, b] = [first, last].map(|own| self.sizes.op(SizeOp::Mul, step, own));
            let term = self.sizes.op(which, a, b);
            Some(self.sizes.op(SizeOp::Add, sum, term))
        })
    }
}
