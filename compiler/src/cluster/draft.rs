//! The block with its sizes and types written out, and the decisions that have been made about it.

use std::ops::Range;

use indicial_ir::{
    AffineId, Block, Builder, ElementType, Extent, IndexId, NodeId, Op, Reducer, Size, SizeId,
    Tensor, TensorId, Type, TypeId, unmerged,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Call, Held, Placement, Slot, nodes};
use crate::error::Result;
use crate::{Bound, OperandType, Split, literal};

/// Values of an index, or positions on an axis or beyond its ends.
pub type Span = Range<i128>;

pub struct Draft<'a> {
    /// Its `order` is the program's.
    pub builder: Builder,
    pub call: Call<'a>,
    operands: &'a [OperandType<'a>],
    /// By first version. A tensor that has none is whole, unless a later step finds it one.
    pub homes: FxHashMap<TensorId, Home>,
    /// By statement. Every process runs all of one that has none.
    pub shares: FxHashMap<TensorId, Share>,
    /// The writes whose faults an earlier statement has looked for.
    pub checked: FxHashSet<TensorId>,
    /// The reads that are there only for their positions to be checked, and take no element.
    pub probes: FxHashSet<NodeId>,
    /// Whether data bounds some index, under which an affine position can fault too.
    pub has_data_bounds: bool,
}

/// Where all the versions of a tensor are.
#[derive(Clone, Debug, PartialEq)]
pub enum Home {
    Whole,
    Split(Split),
    /// Each process has a value of its own, which is never sent.
    Private,
    /// The same, until an all-reduce after its last write makes it whole.
    Total(Reducer),
}

/// Which points of a statement each process takes.
#[derive(Clone, Debug)]
pub struct Share {
    pub along: Along,
    pub parts: Vec<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Along {
    /// An index on the left.
    Left(IndexId),
    /// An index of the reducer that is the whole right side.
    Reduced(IndexId),
    /// None: a process whose part is `0..1`, such as the owner of the one row that it writes, runs it all.
    Row,
}

impl Along {
    pub fn index(self) -> Option<IndexId> {
        match self {
            Self::Left(index) | Self::Reduced(index) => Some(index),
            Self::Row => None,
        }
    }
}

impl Share {
    pub fn between(along: Along, cuts: &[usize]) -> Self {
        Self { along, parts: cuts.windows(2).map(|pair| span(pair[0]..pair[1])).collect() }
    }
}

pub fn span(rows: Range<usize>) -> Span {
    rows.start as i128..rows.end as i128
}

/// Its start is within the second, even if it is empty.
pub fn overlap(span: &Span, within: &Span) -> Span {
    let start = span.start.clamp(within.start, within.end.max(within.start));
    start..span.end.min(within.end).max(start)
}

pub fn length(span: &Span) -> usize {
    (span.end - span.start).max(0) as usize
}

impl<'a> Draft<'a> {
    pub fn new(bound: &Bound<'a>, call: Call<'a>) -> Result<Self> {
        let (mut block, operands) = (bound.block.clone(), bound.signature.operands);
        block.ids().try_for_each(|id| bound.shape_of(id).map(drop))?;
        block.sizes.rules.clear();
        for (number, step) in block.sizes.steps.iter_mut().enumerate() {
            let value = bound.extent(SizeId::new(number));
            *step = Size::Literal(if let Extent::Known(value) = value { value } else { 0 });
        }
        block.types = bound.types().iter().map(|&element| Type::Known(element)).collect();

        let mut given = vec![TensorId::default(); operands.len()];
        let mut homes = FxHashMap::default();
        for id in block.ids() {
            if let Tensor::Operand(operand) = *block.tensor(id) {
                given[operand] = id;
                homes.insert(id, call.operands[operand].clone().map_or(Home::Whole, Home::Split));
            }
        }
        for node in &mut block.nodes {
            match &mut node.op {
                Op::Surrogate { like, .. } => *like = None,
                // The uses of one tensor share its halos.
                Op::Read { tensor, .. } => {
                    if let Tensor::Operand(operand) = block.tensors[tensor.get()] {
                        *tensor = given[operands[operand].same_as.unwrap_or(operand)];
                    }
                }
                _ => {}
            }
        }
        let has_data_bounds = block.indices.iter().any(|own| own.bounds.gathered().count() > 0);
        let (builder, shares) = (Builder::resume(block), FxHashMap::default());
        Ok(Self {
            builder,
            call,
            operands,
            homes,
            shares,
            checked: FxHashSet::default(),
            probes: FxHashSet::default(),
            has_data_bounds,
        })
    }

    pub fn block(&self) -> &Block {
        &self.builder.block
    }

    /// Its locals and writes, in order.
    pub fn statements(&self) -> Vec<TensorId> {
        let computes = |id: &TensorId| !self.block().tensor(*id).roots().is_empty();
        self.builder.order.iter().copied().filter(computes).collect()
    }

    /// The statements of each local or written operand, by its first version.
    pub fn writers(&self) -> FxHashMap<TensorId, Vec<TensorId>> {
        let mut all = FxHashMap::<_, Vec<_>>::default();
        for id in self.statements() {
            all.entry(self.block().origin(id)).or_default().push(id);
        }
        all
    }

    /// The first versions of what some nodes read.
    pub fn reads(&self, roots: Vec<NodeId>) -> Vec<TensorId> {
        self.block().reads(roots).map(|read| self.block().origin(read.1)).collect()
    }

    /// Those of what a statement reads, in the bounds of the loops round it too.
    pub fn inputs(&self, id: TensorId) -> Vec<TensorId> {
        crate::control::origins_read(self.block(), id)
    }

    /// Has `visit` see each statement. What it adds goes just before that, in the same loop.
    pub fn before_each(&mut self, mut visit: impl FnMut(&mut Self, TensorId)) {
        for id in std::mem::take(&mut self.builder.order) {
            self.builder.within = self.block().nesting[id.get()];
            if !self.block().tensor(id).roots().is_empty() {
                visit(self, id);
            }
            self.builder.order.push(id);
        }
        self.builder.within = None;
    }

    pub fn value(&self, size: SizeId) -> i128 {
        self.builder.sizes.as_literal(size).expect("every size is written out")
    }

    /// Whether a position moves from step to step of a loop.
    pub fn has_step(&self, affine: AffineId) -> bool {
        let block = self.block();
        block.affines[affine.get()].terms.iter().any(|term| block.indices[term.0.get()].is_step)
    }

    pub fn size(&self, index: IndexId) -> usize {
        self.value(self.builder.size_of(index)) as usize
    }

    /// The number of tuples of some indices.
    pub fn volume(&self, indices: &[IndexId]) -> usize {
        indices.iter().fold(1, |volume, &index| volume.saturating_mul(self.size(index)))
    }

    pub fn resolve(&self, ty: TypeId) -> ElementType {
        self.builder.known(ty).expect("every type is written out")
    }

    pub fn element(&self, node: NodeId) -> ElementType {
        self.resolve(self.builder.type_of(node))
    }

    /// Which of the call's operands a tensor is a version of.
    pub fn operand(&self, tensor: TensorId) -> Option<usize> {
        match self.block().tensor(self.block().origin(tensor)) {
            Tensor::Operand(operand) => Some(*operand),
            _ => None,
        }
    }

    pub fn element_of(&self, tensor: TensorId) -> ElementType {
        match *self.block().tensor(self.block().origin(tensor)) {
            Tensor::Operand(operand) => self.operands[operand].element,
            Tensor::Local { body, .. } => self.element(body),
            _ => unreachable!("a first version updates nothing"),
        }
    }

    pub fn shape(&self, tensor: TensorId) -> Vec<usize> {
        match self.block().tensor(self.block().origin(tensor)) {
            Tensor::Operand(operand) => self.operands[*operand].shape.to_vec(),
            Tensor::Local { axes, .. } => axes.iter().map(|axis| self.volume(axis)).collect(),
            _ => unreachable!("a first version updates nothing"),
        }
    }

    /// The number of its elements.
    pub fn count(&self, tensor: TensorId) -> usize {
        self.shape(tensor).into_iter().fold(1, usize::saturating_mul)
    }

    pub fn home(&self, tensor: TensorId) -> &Home {
        self.homes.get(&self.block().origin(tensor)).unwrap_or(&Home::Whole)
    }

    pub fn split(&self, tensor: TensorId) -> Option<&Split> {
        if let Home::Split(split) = self.home(tensor) { Some(split) } else { None }
    }

    pub fn slot(&self, tensor: TensorId) -> Slot {
        self.operand(tensor).unwrap_or(self.operands.len() + self.block().origin(tensor).get())
    }

    /// The first slot that no tensor has.
    pub fn spare_slots(&self) -> Slot {
        self.operands.len() + self.block().tensors.len()
    }

    pub fn held(&self, tensor: TensorId) -> Held {
        Held {
            name: self.block().name(tensor).to_owned(),
            slot: self.slot(tensor),
            element: self.element_of(tensor),
            shape: self.shape(tensor),
            placement: self.split(tensor).cloned().map_or(Placement::Whole, Placement::Split),
        }
    }

    /// A new index for each axis of a tensor.
    pub fn indices_of(&mut self, tensor: TensorId) -> Vec<IndexId> {
        let shape = self.shape(tensor);
        literal::axes(&mut self.builder, &shape)
    }

    pub fn push(&mut self, op: Op, element: ElementType) -> NodeId {
        nodes::push(&mut self.builder, op, element)
    }

    pub fn cast(&mut self, node: NodeId, element: ElementType) -> NodeId {
        if self.element(node) == element { node } else { self.push(Op::Cast(node), element) }
    }

    pub fn read(&mut self, tensor: TensorId, indices: &[IndexId]) -> NodeId {
        let ty = self.builder.fixed(self.element_of(tensor));
        self.builder.read_all(tensor, &unmerged(indices), ty)
    }

    /// A new local with the name of a statement. Faults in it are looked for if it `is_checked`.
    pub fn define(
        &mut self,
        statement: TensorId,
        indices: &[IndexId],
        body: NodeId,
        is_checked: bool,
    ) -> TensorId {
        let (name, axes) = (self.block().name(statement).to_owned(), unmerged(indices));
        self.builder.tensor(Tensor::Local { name, axes, body, step: false, derived: !is_checked })
    }

    /// A node like this one, with what `change` makes of each child.
    pub fn with_children(
        &mut self,
        id: NodeId,
        mut change: impl FnMut(&mut Self, usize, NodeId) -> NodeId,
    ) -> NodeId {
        let (mut node, mut is_same) = (self.block().node(id).clone(), true);
        for (number, child) in node.op.parts_mut().1.into_iter().enumerate() {
            let new = change(self, number, *child);
            is_same &= std::mem::replace(child, new) == new;
        }
        if is_same { id } else { self.builder.block.push(node.op, node.ty) }
    }

    /// A statement like this one, which is not yet added, with what `change` makes of its nodes.
    pub fn with_roots(
        &mut self,
        id: TensorId,
        mut change: impl FnMut(&mut Self, NodeId) -> NodeId,
    ) -> Tensor {
        let mut tensor = self.block().tensor(id).clone();
        for root in tensor.roots_mut() {
            *root = change(self, *root);
        }
        tensor
    }
}
