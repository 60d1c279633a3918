//! Checks that a block is well formed. Types are left to the compiler, which knows them.

use std::collections::HashSet;

use crate::{
    Block, Coordinate, IndexId, Item, NodeId, Op, Position, Size, SizeId, Tensor, TensorId, Type,
};

type Result = std::result::Result<(), String>;

fn ensure(holds: bool, fault: impl FnOnce() -> String) -> Result {
    if holds { Ok(()) } else { Err(fault()) }
}

impl Block {
    /// Describes the first fault, if it has one.
    ///
    /// Every id must refer to an earlier entry, every index must be bound where it is used, and
    /// each version of a tensor may be written once and is not read after that.
    pub fn verify(&self) -> Result {
        self.verify_tables()?;
        (0..self.nodes.len()).map(NodeId::new).try_for_each(|id| self.verify_node(id))?;
        self.verify_loops()?;
        let (free, mut overwritten) = (self.free_indices(), HashSet::new());
        for id in (0..self.tensors.len()).map(TensorId::new) {
            self.verify_statement(id, &free, &mut overwritten)
                .map_err(|fault| format!("tensor {}: {fault}", id.get()))?;
        }
        let is_returnable = |&id: &TensorId| {
            id.get() < self.tensors.len()
                && !overwritten.contains(&id)
                && matches!(self.tensor(self.origin(id)), Tensor::Local { .. })
        };
        ensure(self.results.iter().all(is_returnable), || {
            "a result is not the last version of a local".to_owned()
        })
    }

    fn verify_tables(&self) -> Result {
        let rank = |operand: usize| self.operands.get(operand).map(|operand| operand.rank);
        for (n, step) in self.sizes.steps.iter().enumerate() {
            let exists = match *step {
                Size::Axis(operand, axis) => rank(operand).is_some_and(|rank| axis < rank),
                Size::Value(operand) => rank(operand) == Some(0),
                Size::Op(_, a, b) => a.max(b).get() < n,
                Size::Run(operand) => {
                    self.operands.get(operand).is_some_and(|own| own.run.is_some())
                }
                Size::Later(_) => false,
                Size::Literal(_) | Size::Dim(_) => true,
            };
            ensure(exists, || format!("size {n} refers to nothing"))?;
        }
        for (n, ty) in self.types.iter().enumerate() {
            let exists = match *ty {
                Type::Operand(operand) => rank(operand).is_some(),
                Type::Widened(narrow) => narrow.get() < n,
                Type::Mixed(a, b) => a.max(b).get() < n,
                Type::Known(_) | Type::Given(_) => true,
            };
            ensure(exists, || format!("type {n} refers to nothing"))?;
        }
        let is_size = |id: SizeId| id.get() < self.sizes.steps.len();
        for (n, index) in self.indices.iter().enumerate() {
            let exists = index.bounds.iter().all(|bound| self.has(bound, self.nodes.len()));
            ensure(exists && is_size(index.size), || format!("index {n} refers to nothing"))?;
        }
        self.affines.iter().enumerate().try_for_each(|(n, affine)| {
            let exists = affine.terms.iter().all(|term| self.has_all(&[term.0]) && is_size(term.1));
            ensure(exists && is_size(affine.offset), || format!("affine {n} refers to nothing"))
        })
    }

    /// Whether a coordinate exists, among the first so many `nodes` if it is one.
    fn has(&self, coordinate: Coordinate, nodes: usize) -> bool {
        match coordinate {
            Coordinate::Affine(id) => id.get() < self.affines.len(),
            Coordinate::Gathered(id) => id.get() < nodes,
        }
    }

    fn has_all(&self, indices: &[IndexId]) -> bool {
        indices.iter().all(|index| index.get() < self.indices.len())
    }

    /// Whether there is a position for each axis of the tensor.
    fn addresses(&self, tensor: TensorId, positions: &[Position], nodes: usize) -> bool {
        let rank = self.tensors.get(tensor.get()).and_then(|first| match first {
            Tensor::Operand(operand) => Some(self.operands.get(*operand)?.rank),
            Tensor::Carried { base, .. } if *base >= tensor => None,
            _ => Some(self.rank(tensor)),
        });
        rank == Some(positions.len()) && positions.iter().all(|at| self.has(at.coordinate, nodes))
    }

    fn verify_node(&self, id: NodeId) -> Result {
        let node = self.node(id);
        let has_earlier_bounds = |index: &IndexId| {
            self.indices[index.get()].bounds.iter().all(|bound| self.has(bound, id.get()))
        };
        let is_complete = match &node.op {
            Op::Index(index)
            | Op::Len(index)
            | Op::Scan { along: index, .. }
            | Op::Recurrence { along: index, .. } => self.has_all(&[*index]),
            Op::Argtop { over, along, .. } => self.has_all(&[*over, *along]) && over != along,
            Op::Random(_, keys) => !keys.is_empty(),
            Op::Map(function, arguments) => arguments.len() == function.arity(),
            Op::Surrogate { like, .. } => like.is_none_or(|like| like < id),
            Op::Read { tensor, positions, .. } => self.addresses(*tensor, positions, id.get()),
            Op::Reduce { over, .. } => self.has_all(over) && over.iter().all(has_earlier_bounds),
            Op::At { index, at, .. } => self.has_all(&[*index, *at]) && has_earlier_bounds(index),
            Op::Cat { along, parts } => {
                parts.iter().all(|part| self.has_all(&[*along, part.index]))
            }
            _ => true,
        };
        let is_ordered = node.op.children().iter().all(|&child| child < id);
        ensure(is_complete && is_ordered && node.ty.get() < self.types.len(), || {
            format!("node {} lacks an argument, or has one that is not before it", id.get())
        })
    }

    fn verify_loops(&self) -> Result {
        for (n, own) in self.loops.iter().enumerate() {
            let has_index = self.indices.get(own.index.get()).is_some_and(|index| index.is_step);
            ensure(has_index && own.parent.is_none_or(|parent| parent < n), || {
                format!("loop {n} lacks its index, or is in a later loop")
            })?;
        }
        let exist = self.nesting.iter().flatten().all(|&n| n < self.loops.len());
        ensure(exist && self.nesting.len() == self.tensors.len(), || {
            "a tensor is in no known loop".to_owned()
        })?;
        let (mut open, mut seen) = (self.items(self.ids()), HashSet::new());
        while let Some(item) = open.pop() {
            let Item::Loop(n, body) = item else { continue };
            ensure(seen.insert(n), || format!("the tensors of loop {n} are not consecutive"))?;
            open.extend(body);
        }
        Ok(())
    }

    fn verify_statement(
        &self,
        id: TensorId,
        free: &[Vec<IndexId>],
        overwritten: &mut HashSet<TensorId>,
    ) -> Result {
        let tensor = self.tensor(id);
        let is_complete = match tensor {
            Tensor::Operand(operand) => *operand < self.operands.len(),
            Tensor::Local { body, .. } => body.get() < self.nodes.len(),
            Tensor::Carried { base, .. } => *base < id,
            Tensor::Update(update) => {
                update.value.get() < self.nodes.len()
                    && self.addresses(update.base, &update.positions, self.nodes.len())
            }
        };
        ensure(is_complete && self.has_all(&tensor.indices()), || "it lacks a part".to_owned())?;

        let loops = self.loops_round(id).into_iter().map(|n| self.loops[n].index);
        let (mut own, mut bound, mut used) = (tensor.indices(), Vec::new(), Vec::new());
        own.sort_unstable();
        let mut require_bound = |used: &[IndexId], next: Option<IndexId>| {
            let loose = used.iter().find(|index| !bound.contains(*index));
            bound.extend(next);
            loose.map_or(Ok(()), |index| {
                Err(format!("index `{}` is not bound", self.indices[index.get()].name))
            })
        };
        for index in loops.chain(own) {
            let bounds = self.bounds(index).iter();
            let outer: Vec<_> = bounds.flat_map(|bound| self.free_in(bound, free)).collect();
            require_bound(&outer, Some(index))?;
        }
        used.extend(tensor.roots().iter().flat_map(|root| &free[root.get()]));
        if let Tensor::Update(update) = tensor {
            used.extend(update.positions.iter().flat_map(|at| self.free_in(at.coordinate, free)));
        }
        require_bound(&used, None)?;

        for input in self.inputs(id) {
            ensure(input < id, || format!("it reads tensor {}, which is later", input.get()))?;
            ensure(!overwritten.contains(&input), || {
                format!("it reads tensor {}, which has been overwritten", input.get())
            })?;
        }
        overwritten.extend(tensor.base());
        Ok(())
    }
}
