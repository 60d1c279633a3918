//! Binds a block to one call's arguments: solves its sizes and resolves its types.

use indicial_ir::{Block, ElementType, Extent, IndexId, NodeId, Size, SizeId, Type};
use smallvec::SmallVec;

use super::Sizes;
use crate::arguments::Arguments;
use crate::error::Result;
use crate::{Error, shape};

pub(crate) struct Bound<'a> {
    pub block: &'a Block,
    values: Vec<Extent>,
    types: SmallVec<[ElementType; 32]>,
}

impl<'a> Bound<'a> {
    pub fn new(block: &'a Block, arguments: &Arguments<'_>) -> Result<Self> {
        assert!(
            block.operands.len() == arguments.operands.len(),
            "the caller passes every operand"
        );
        for (operand, input) in block.operands.iter().zip(arguments.operands) {
            if operand.rank != input.rank() {
                let (name, rank, given) = (&operand.name, input.rank(), operand.rank);
                let positions = if given == 1 { "position" } else { "positions" };
                return Err(Error::new(format_args!(
                    "`{name}` has rank {rank} but is given {given} {positions}"
                )));
            }
        }
        let values = block.sizes.solve(|step| match step {
            Size::Axis(operand, axis) => {
                Extent::Known(arguments.operands[operand].shape()[axis] as i128)
            }
            Size::Value(operand) => arguments.operands[operand].integer(),
            Size::Dim(slot) => {
                arguments.dims[slot].map_or(Extent::Absent, |size| Extent::Known(size as i128))
            }
            _ => Extent::Absent,
        });
        let mut bound = Self {
            block,
            values: values.map_err(|broken| Error::new(broken.message))?,
            types: SmallVec::new(),
        };
        for index in &block.indices {
            let size = bound.value(index.size);
            if !(0..=isize::MAX as i128).contains(&size) {
                return Err(Error::new(format_args!(
                    "index `{}` has size {size}, which is too large",
                    index.name
                )));
            }
        }
        for ty in &block.types {
            bound.types.push(match *ty {
                Type::Known(element) => element,
                Type::Operand(operand) => arguments.operands[operand].element(),
                Type::Given(slot) => arguments.types[slot],
                Type::Widened(narrow) => bound.types[narrow.get()].widened(),
            });
        }
        Ok(bound)
    }

    pub fn value(&self, id: SizeId) -> i128 {
        match self.values[id.get()] {
            Extent::Known(value) => value,
            _ => unreachable!("the rules require every size that is used"),
        }
    }

    pub fn size(&self, index: IndexId) -> usize {
        self.value(self.block.indices[index.get()].size) as usize
    }

    pub fn element(&self, node: NodeId) -> ElementType {
        self.types[self.block.node(node).ty.get()]
    }

    /// The shape of `what`, each of whose axes merges some indices.
    pub fn shape(&self, what: impl std::fmt::Display, axes: &[Vec<IndexId>]) -> Result<Sizes> {
        let merged = |axis: &Vec<IndexId>| {
            axis.iter().fold(1usize, |size, &index| size.saturating_mul(self.size(index)))
        };
        let sizes: Sizes = axes.iter().map(merged).collect();
        match shape::element_count(&sizes) {
            Some(_) => Ok(sizes),
            None => Err(self.overflow(what, axes.iter().flatten().copied())),
        }
    }

    pub fn overflow(
        &self,
        what: impl std::fmt::Display,
        indices: impl Iterator<Item = IndexId>,
    ) -> Error {
        let sizes: Vec<_> = indices
            .map(|index| {
                format!("`{}` is {}", self.block.indices[index.get()].name, self.size(index))
            })
            .collect();
        Error::new(format_args!("the size of {what} overflows: {}", sizes.join(", ")))
    }
}
