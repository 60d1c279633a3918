//! Makes a block, or adds to one.

mod copy;
mod formula;
mod order;
mod sizes;
mod tape;
mod tensors;

use std::collections::HashSet;

pub use self::copy::Copier;
pub(crate) use self::formula::{Algebra, Term};
pub use self::sizes::SizeBuilder;
pub use self::tape::Tape;
pub use self::tensors::unmerged;
use crate::{
    Block, Coordinate, ElementType, Index, IndexId, Loop, NodeId, Operand, SizeId, Tensor,
    TensorId, Type, TypeId,
};

/// A block that is being built.
#[derive(Default)]
pub struct Builder {
    /// All of it but its sizes.
    pub block: Block,
    /// Its sizes.
    pub sizes: SizeBuilder,
    /// The free indices of the nodes, as far as they have been needed.
    pub(crate) free: Vec<Vec<IndexId>>,
    /// The nodes that formulas have added.
    interned: formula::Interned,
    /// The tensors in program order. `finish` numbers them so.
    pub order: Vec<TensorId>,
    /// The innermost loop that is open.
    pub within: Option<usize>,
    /// The tensors that differentiation has added.
    pub(crate) adjoints: HashSet<TensorId>,
}

impl Builder {
    /// Continues a finished block.
    pub fn resume(mut block: Block) -> Self {
        let sizes = SizeBuilder::resume(std::mem::take(&mut block.sizes));
        Self { order: block.ids().collect(), block, sizes, ..Self::default() }
    }

    /// The block, with its tensors in program order.
    pub fn finish(mut self) -> Block {
        self.renumber();
        Block { sizes: self.sizes.finish(), ..self.block }
    }

    /// The entry for a type, which is added if it is new.
    pub fn ty(&mut self, ty: Type) -> TypeId {
        let types = &mut self.block.types;
        TypeId::new(types.iter().position(|known| *known == ty).unwrap_or_else(|| {
            types.push(ty);
            types.len() - 1
        }))
    }

    /// The entry for a type that the language fixes.
    pub fn fixed(&mut self, element: ElementType) -> TypeId {
        self.ty(Type::Known(element))
    }

    /// The element type, if it does not depend on the caller.
    pub fn known(&self, ty: TypeId) -> Option<ElementType> {
        match self.block.types[ty.get()] {
            Type::Known(element) => Some(element),
            _ => None,
        }
    }

    /// The type in which to compute with this one: `f32` for a half.
    pub fn widened(&mut self, ty: TypeId) -> TypeId {
        match self.block.types[ty.get()] {
            Type::Known(element) => self.fixed(element.widened()),
            Type::Widened(_) => ty,
            _ => self.ty(Type::Widened(ty)),
        }
    }

    /// The type of a node.
    pub fn type_of(&self, node: NodeId) -> TypeId {
        self.block.node(node).ty
    }

    /// Adds an index that runs over `0..size`.
    pub fn index(&mut self, name: impl Into<String>, size: SizeId) -> IndexId {
        self.block.indices.push(Index::new(name.into(), size));
        IndexId::new(self.block.indices.len() - 1)
    }

    /// The size of an index.
    pub fn size_of(&self, index: IndexId) -> SizeId {
        self.block.indices[index.get()].size
    }

    /// Adds a statement.
    pub fn tensor(&mut self, tensor: Tensor) -> TensorId {
        let (id, is_operand) =
            (TensorId::new(self.block.tensors.len()), matches!(tensor, Tensor::Operand(_)));
        let is_looped = |own: &TensorId| self.block.nesting[own.get()].is_some();
        // An operand is there from the start, and must not part a loop.
        let first_looped = is_operand.then(|| self.order.iter().position(is_looped)).flatten();
        self.order.insert(first_looped.unwrap_or(self.order.len()), id);
        self.block.tensors.push(tensor);
        self.block.nesting.push(self.within.filter(|_| !is_operand));
        id
    }

    /// The statements from here to `close_loop` are its body.
    pub fn open_loop(&mut self, index: IndexId, descends: bool) {
        self.block.loops.push(Loop { index, descends, is_parallel: false, parent: self.within });
        self.within = Some(self.block.loops.len() - 1);
    }

    /// Ends the innermost loop that is open.
    pub fn close_loop(&mut self) {
        self.within = self.block.loops[self.within.expect("a loop is open")].parent;
    }

    /// Adds an argument, and gives its first version and its type.
    pub fn operand(&mut self, name: impl Into<String>, rank: usize) -> (TensorId, TypeId) {
        let number = self.block.operands.len();
        self.block.operands.push(Operand {
            name: name.into(),
            rank,
            meets_index: false,
            run: None,
        });
        (self.tensor(Tensor::Operand(number)), self.ty(Type::Operand(number)))
    }

    /// The indices that a node depends on, in ascending order. Those of loops do not count.
    pub fn free_in(&mut self, node: NodeId) -> Vec<IndexId> {
        self.indices_of(Coordinate::Gathered(node))
    }

    /// Likewise for a position or a bound.
    pub fn indices_of(&mut self, coordinate: Coordinate) -> Vec<IndexId> {
        self.block.extend_free_indices(&mut self.free);
        let mut all = self.block.free_in(coordinate, &self.free);
        all.retain(|index| !self.block.indices[index.get()].is_step);
        all
    }

    /// These indices and all that their ranges depend on, in ascending order.
    pub fn with_bounding(&mut self, indices: &[IndexId]) -> Vec<IndexId> {
        let (mut open, mut all) = (indices.to_vec(), Vec::new());
        while let Some(index) = open.pop() {
            if let Err(at) = all.binary_search(&index) {
                all.insert(at, index);
                self.block.bounds(index).iter().for_each(|own| open.extend(self.indices_of(own)));
            }
        }
        all
    }

    /// The indices that a tensor needs to hold a node.
    pub fn span_of(&mut self, node: NodeId) -> Vec<IndexId> {
        let free = self.free_in(node);
        self.with_bounding(&free)
    }
}
