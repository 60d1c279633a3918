//! Makes a block, or adds to one.

mod formula;
mod sizes;
mod tensors;

use std::collections::HashMap;

pub(crate) use self::formula::{Algebra, Term};
pub use self::sizes::SizeBuilder;
pub(crate) use self::tensors::unmerged;
use crate::{
    Block, ElementType, Index, IndexId, NodeId, Operand, SizeId, Tensor, TensorId, Type, TypeId,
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
    /// For each tensor of a gradient, the tensor that it is computed straight after.
    pub(crate) anchors: HashMap<TensorId, TensorId>,
}

impl Builder {
    /// Continues a finished block.
    pub fn resume(mut block: Block) -> Self {
        let sizes = SizeBuilder::resume(std::mem::take(&mut block.sizes));
        Self { block, sizes, ..Self::default() }
    }

    /// The block, with each gradient moved to where the values that it reads still stand.
    pub fn finish(mut self) -> Block {
        self.order_gradients();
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
        self.block.tensors.push(tensor);
        TensorId::new(self.block.tensors.len() - 1)
    }

    /// Adds an argument, and gives its first version and its type.
    pub fn operand(&mut self, name: impl Into<String>, rank: usize) -> (TensorId, TypeId) {
        let number = self.block.operands.len();
        self.block.operands.push(Operand { name: name.into(), rank, meets_index: false });
        (self.tensor(Tensor::Operand(number)), self.ty(Type::Operand(number)))
    }

    /// The indices that a node depends on, in ascending order.
    pub(crate) fn free_in(&mut self, node: NodeId) -> Vec<IndexId> {
        self.block.extend_free_indices(&mut self.free);
        self.free[node.get()].clone()
    }
}
