//! Binds a block to one call: solves its sizes, resolves its types, and chooses its parameters.

use indicial_ir::{
    AffineId, Block, Coordinate, ElementType, Extent, IndexId, NodeId, Size, SizeId, Tensor,
    TensorId, Type, TypeId,
};
use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::graph::{Range, Sizes, Strides, VarSet, row_major};
use crate::parameters::{Count, Offset};
use crate::{OperandType, Signature, Source, element_count};

/// In a guard, these stand for the count, and for the strides of a row-major operand that has it.
const COUNTED: usize = usize::MAX;
const ROW_MAJOR: usize = isize::MIN as usize;

#[derive(Clone)]
pub struct Bound<'a> {
    pub source: &'a Source,
    pub block: &'a Block,
    pub signature: Signature<'a>,
    values: Vec<Extent>,
    types: SmallVec<[ElementType; 32]>,
    has_offsets: bool,
    pub(crate) count: Option<Count>,
    /// Indices that take only so many values at a time, from where a counter says.
    pub(crate) tile: Option<(&'a [IndexId], usize)>,
}

impl Signature<'_> {
    /// The length of an axis, the value of an integer, or the static size of a dim.
    pub fn size(&self, size: Size) -> Extent {
        match size {
            Size::Axis(operand, axis) => Extent::Known(self.operands[operand].shape[axis] as i128),
            Size::Value(operand) => self.operands[operand].integer,
            Size::Dim(slot) => {
                self.dims[slot].map_or(Extent::Absent, |size| Extent::Known(size as i128))
            }
            _ => Extent::Absent,
        }
    }
}

impl<'a> Bound<'a> {
    /// With no parameters. Fails if the call breaks one of the block's rules.
    pub fn new(source: &'a Source, signature: Signature<'a>) -> Result<Self> {
        let (block, operands) = (&source.block, signature.operands);
        assert!(block.operands.len() == operands.len(), "the caller passes every operand");
        for (operand, given) in block.operands.iter().zip(operands) {
            if operand.rank != given.rank {
                let (name, rank, given) = (&operand.name, given.rank, operand.rank);
                let positions = if given == 1 { "position" } else { "positions" };
                return Err(Error::new(format_args!(
                    "`{name}` has rank {rank} but is given {given} {positions}"
                )));
            }
        }
        let values = block.sizes.solve(|step| signature.size(step));
        let values = values.map_err(|broken| Error::new(broken.message))?;
        let types = SmallVec::new();
        let mut bound = Self {
            source,
            block,
            signature,
            values,
            types,
            has_offsets: false,
            count: None,
            tile: None,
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
                Type::Operand(operand) => operands[operand].element,
                Type::Given(slot) => signature.types[slot],
                Type::Widened(narrow) => bound.types[narrow.get()].widened(),
                Type::Mixed(a, b) => bound.types[a.get()].mixed(bound.types[b.get()]),
            });
        }
        Ok(bound)
    }

    /// Makes parameters of the offsets, and of a count if some length suits.
    pub fn with_parameters(self) -> Self {
        let count = self.source.size_uses.count(&self.signature, |size| self.value(size));
        Self { has_offsets: true, count, ..self }
    }

    /// The same call with more `operands`, which the block does not name.
    pub(crate) fn with_operands<'b>(&self, operands: &'b [OperandType<'b>]) -> Bound<'b>
    where
        'a: 'b,
    {
        Bound { signature: Signature { operands, ..self.signature }, ..self.clone() }
    }

    pub fn has_count(&self) -> bool {
        self.count.is_some()
    }

    /// For a block that cannot be compiled with its count.
    pub fn without_count(self) -> Self {
        Self { count: None, ..self }
    }

    /// Gives `push` all that a program depends on besides its target. A program is valid for every
    /// call that has the same words.
    pub fn guard(&self, mut push: impl FnMut(usize)) {
        let (uses, Signature { operands, types, callees, .. }) =
            (&self.source.size_uses, self.signature);
        let generalised = |size: usize| if self.is_count(size) { COUNTED } else { size };
        self.count
            .map_or([0; 2], |count| [count.least, count.most])
            .into_iter()
            .for_each(&mut push);
        for (number, operand) in operands.iter().enumerate() {
            let same_as = operand.same_as.map_or(0, |earlier| earlier + 1);
            push(same_as << 8 | (operand.element as usize) << 1 | usize::from(operand.is_writable));
            let is_scaled = self.has_scaled_strides(number);
            for (&size, &stride) in operand.shape.iter().zip(operand.strides) {
                push(generalised(size));
                push(if is_scaled { ROW_MAJOR } else { stride as usize });
            }
        }
        for list in [types].into_iter().chain(callees.iter().copied()) {
            push(list.len());
            list.iter().for_each(|&element| push(element as usize));
        }
        uses.countable.iter().for_each(|size| push(generalised(self.value(size.0) as usize)));
        let offsets =
            uses.offsets.iter().map(|offset| self.block.affines[offset.affine.get()].offset);
        for size in uses.constants.iter().copied().chain(offsets.filter(|_| !self.has_offsets)) {
            // Beyond 64 bits, every value is refused alike.
            let value = self.value(size).clamp(i64::MIN.into(), i64::MAX.into());
            [value as u32, (value >> 32) as u32].into_iter().for_each(|half| push(half as usize));
        }
        uses.offsets.iter().for_each(|offset| push(self.source_of(offset).get()));
    }

    /// The offset of a position, if that is a parameter, and the size that gives its value.
    pub(crate) fn offset(&self, affine: AffineId) -> Option<(&'a Offset, SizeId)> {
        let offsets = &self.source.size_uses.offsets;
        let offset =
            &offsets[offsets.binary_search_by_key(&affine, |offset| offset.affine).ok()?];
        self.has_offsets.then(|| (offset, self.source_of(offset)))
    }

    /// Equal offsets into a written tensor share a parameter, so that the compiler sees that
    /// `a[{k}, j] = 2 * a[{k}, j]` reads only the element that it writes.
    fn source_of(&self, offset: &Offset) -> SizeId {
        let size = |offset: &Offset| self.block.affines[offset.affine.get()].offset;
        if !offset.is_written {
            return size(offset);
        }
        let offsets = self.source.size_uses.offsets.iter();
        let peers = offsets.filter(|peer| (peer.tensor, peer.axis) == (offset.tensor, offset.axis));
        let mut equal =
            peers.map(size).filter(|&peer| self.value(peer) == self.value(size(offset)));
        equal.next().expect("it is its own peer")
    }

    fn is_count(&self, size: usize) -> bool {
        self.count.is_some_and(|count| count.value == size)
    }

    /// A length as it is planned: the count is at its greatest.
    pub(crate) fn planned(&self, size: usize) -> usize {
        self.count.filter(|count| count.value == size).map_or(size, |count| count.most)
    }

    /// The axes of an operand whose length is the count.
    pub(crate) fn counted_axes(&self, operand: usize) -> VarSet {
        let shape = self.signature.operands[operand].shape;
        (0..shape.len()).filter(|&axis| self.is_count(shape[axis])).collect()
    }

    /// Whether an operand's strides follow from the count.
    pub(crate) fn has_scaled_strides(&self, operand: usize) -> bool {
        let operand = &self.signature.operands[operand];
        operand.shape.iter().any(|&size| self.is_count(size)) && operand.is_row_major()
    }

    /// An operand's shape and its strides in bytes, as they are planned.
    pub(crate) fn layout(&self, number: usize) -> (Sizes, Strides) {
        let operand = &self.signature.operands[number];
        let shape: Sizes = operand.shape.iter().map(|&size| self.planned(size)).collect();
        let unit = operand.element.bytes();
        let strides = match self.has_scaled_strides(number) {
            true => row_major(&shape, unit),
            false => {
                operand.strides.iter().map(|&s| (s as i64).wrapping_mul(unit as i64)).collect()
            }
        };
        (shape, strides)
    }

    #[cfg(any(test, feature = "cluster"))]
    pub(crate) fn extent(&self, id: SizeId) -> Extent {
        self.values[id.get()]
    }

    pub fn value(&self, id: SizeId) -> i128 {
        match self.values[id.get()] {
            Extent::Known(value) => value,
            _ => unreachable!("the rules require every size that is used"),
        }
    }

    /// The values of an index, as they are planned.
    pub fn range(&self, index: IndexId) -> Range {
        self.tile_length(index).map_or(self.whole_range(index), |length| Range::new(0, length))
    }

    pub(crate) fn whole_range(&self, index: IndexId) -> Range {
        let size = self.value(self.block.indices[index.get()].size) as usize;
        Range { start: 0, end: self.planned(size), is_counted: self.is_count(size) }
    }

    pub(crate) fn tile_length(&self, index: IndexId) -> Option<usize> {
        self.tile.filter(|tile| tile.0.contains(&index)).map(|tile| tile.1)
    }

    /// The value of a bound that depends on no index.
    pub(crate) fn constant(&self, bound: Coordinate) -> Option<i128> {
        let Coordinate::Affine(id) = bound else { return None };
        let affine = &self.block.affines[id.get()];
        affine.terms.is_empty().then(|| self.value(affine.offset))
    }

    /// The values of an index that its constant bounds leave.
    pub(crate) fn visited(&self, index: IndexId) -> Range {
        let (all, bounds) = (self.range(index), self.block.bounds(index));
        let cut = |bound: Option<Coordinate>| {
            Some(self.constant(bound?)?.clamp(0, all.end as i128) as usize)
        };
        let (start, end) = (cut(bounds.start).unwrap_or(0), cut(bounds.end).unwrap_or(all.end));
        Range { start, end: end.max(start), ..all }
    }

    pub fn size(&self, index: IndexId) -> usize {
        self.range(index).end
    }

    /// The element type of each of the block's types.
    pub fn types(&self) -> &[ElementType] {
        &self.types
    }

    pub fn element(&self, node: NodeId) -> ElementType {
        self.resolve(self.block.node(node).ty)
    }

    pub(crate) fn resolve(&self, ty: TypeId) -> ElementType {
        self.types[ty.get()]
    }

    /// The type of any version of a tensor.
    pub(crate) fn element_of(&self, tensor: TensorId) -> ElementType {
        match *self.block.tensor(self.block.origin(tensor)) {
            Tensor::Local { body, .. } => self.element(body),
            Tensor::Operand(operand) => self.signature.operands[operand].element,
            _ => unreachable!("a first version updates nothing"),
        }
    }

    /// The shape of `what`, each of whose axes merges some indices.
    pub fn shape(&self, what: impl std::fmt::Display, axes: &[Vec<IndexId>]) -> Result<Sizes> {
        let merged = |axis: &Vec<IndexId>| {
            axis.iter().fold(1usize, |size, &index| size.saturating_mul(self.size(index)))
        };
        let sizes: Sizes = axes.iter().map(merged).collect();
        match element_count(&sizes) {
            Some(_) => Ok(sizes),
            None => Err(self.overflow(what, axes.iter().flatten().copied())),
        }
    }

    /// The shape of any version of a tensor.
    pub(crate) fn shape_of(&self, tensor: TensorId) -> Result<Sizes> {
        match self.block.tensor(self.block.origin(tensor)) {
            Tensor::Local { axes, .. } => self.shape(self.source.label(tensor), axes),
            Tensor::Operand(operand) => Ok(self.layout(*operand).0),
            _ => unreachable!("a first version updates nothing"),
        }
    }

    pub(crate) fn overflow(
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
