//! The tables of a block. Entries refer only to earlier entries of their own table.

use nanoserde::{DeBin, SerBin};

use crate::{
    AffineId, Bounds, Distribution, ElementType, Function, IndexId, Loop, NodeId, Reducer, Scan,
    SizeId, Sizes, TensorId, TypeId,
};

/// One call of the macro.
#[derive(Clone, Debug, Default, SerBin, DeBin)]
pub struct Block {
    /// What the caller passes. A Rust scalar is an operand of rank 0.
    pub operands: Vec<Operand>,
    /// The element types that nodes have.
    pub types: Vec<Type>,
    /// How sizes follow from the operands, and what they must satisfy.
    pub sizes: Sizes,
    /// The indices of all statements.
    pub indices: Vec<Index>,
    /// The affine positions of all reads and writes.
    pub affines: Vec<Affine>,
    /// Scalar expressions over indices.
    pub nodes: Vec<Node>,
    /// Every tensor, in program order. A write makes a new version of its target.
    pub tensors: Vec<Tensor>,
    /// Each before any that it encloses.
    pub loops: Vec<Loop>,
    /// For each tensor, the innermost loop that it is in. The tensors of a loop are consecutive.
    pub nesting: Vec<Option<usize>>,
    /// The tensors that the block returns.
    pub results: Vec<TensorId>,
}

impl Block {
    /// The form that is embedded at a call site.
    pub fn encode(&self) -> Vec<u8> {
        self.serialize_bin()
    }

    /// Reverses [`Block::encode`].
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        Self::deserialize_bin(bytes).ok()
    }

    /// Appends a node.
    pub fn push(&mut self, op: Op, ty: TypeId) -> NodeId {
        self.nodes.push(Node { op, ty });
        NodeId::new(self.nodes.len() - 1)
    }

    /// The node `id`.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.get()]
    }

    /// The tensor `id`.
    pub fn tensor(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.get()]
    }

    /// The first version of a tensor.
    pub fn origin(&self, mut id: TensorId) -> TensorId {
        while let Some(base) = self.tensor(id).base() {
            id = base;
        }
        id
    }

    /// A tensor's name, as the user spelled it.
    pub fn name(&self, id: TensorId) -> &str {
        match self.tensor(self.origin(id)) {
            Tensor::Operand(operand) => &self.operands[*operand].name,
            Tensor::Local { name, .. } => name,
            _ => unreachable!("a first version updates nothing"),
        }
    }
}

/// An argument of the block.
#[derive(Clone, Debug, SerBin, DeBin)]
pub struct Operand {
    /// As the user spelled it.
    pub name: String,
    /// How many positions the block gives it.
    pub rank: usize,
    /// Whether it is a Rust integer that meets an index, and so must fit an `i64`.
    pub meets_index: bool,
    /// The position that is `..`, if one is. [`Block::with_ranks`] writes it out.
    pub run: Option<usize>,
}

/// An element type, which may be known only to the caller.
#[derive(Clone, Copy, Debug, PartialEq, SerBin, DeBin)]
pub enum Type {
    /// Fixed by the language.
    Known(ElementType),
    /// That of an operand.
    Operand(usize),
    /// An entry of the list of types that the caller passes.
    Given(usize),
    /// The type in which another accumulates.
    Widened(TypeId),
    /// That of arithmetic on two types: complex if either is.
    Mixed(TypeId, TypeId),
}

/// An index of one statement, or of a loop.
#[derive(Clone, Debug, SerBin, DeBin)]
pub struct Index {
    /// As the user spelled it.
    pub name: String,
    /// It runs over `0..size`.
    pub size: SizeId,
    /// Which of those values are visited. Elsewhere a reducer takes no term, a write changes
    /// nothing and a local is 0.
    pub bounds: Bounds,
    /// Whether it counts the steps of a loop, and so is one number in each statement.
    pub is_step: bool,
    /// The reducer that binds it, if that has no value over an empty range.
    pub needs_a_term: Option<Reducer>,
    /// If it is one process's part of a longer index: the value that its 0 stands for in an error.
    pub first: Option<u64>,
}

impl Index {
    /// An index that visits all of `0..size`.
    pub fn new(name: String, size: SizeId) -> Self {
        Self {
            name,
            size,
            bounds: Bounds::default(),
            is_step: false,
            needs_a_term: None,
            first: None,
        }
    }
}

/// `offset + Σ coefficient * index`.
#[derive(Clone, Debug, Default, SerBin, DeBin)]
pub struct Affine {
    /// Each index with its coefficient.
    pub terms: Vec<(IndexId, SizeId)>,
    /// The constant part.
    pub offset: SizeId,
    /// Whether the rules make its indices take each element of the axis once.
    pub is_exact: bool,
}

/// A scalar that depends on the indices free in it.
#[derive(Clone, Debug, SerBin, DeBin)]
pub struct Node {
    /// How it is computed.
    pub op: Op,
    /// Its element type.
    pub ty: TypeId,
}

impl Node {
    /// Bytes that equal nodes share, and no others.
    pub fn key(&self) -> Vec<u8> {
        self.serialize_bin()
    }
}

/// A number or truth value as written.
#[derive(Clone, Copy, Debug, SerBin, DeBin)]
pub enum Literal {
    /// An integer; also `false` and `true`, as 0 and 1.
    Integer(i128),
    /// A float, as each type reads its digits. Rounding the `f64` again could give another `f32`.
    Float(f64, f32),
}

impl Literal {
    /// A float that was computed, not written.
    pub const fn float(value: f64) -> Self {
        Self::Float(value, value as f32)
    }
}

/// What a node computes.
#[derive(Clone, Debug, SerBin, DeBin)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Op {
    /// A constant, converted to the node's type.
    Literal(Literal),
    /// The value of an index.
    Index(IndexId),
    /// The size of an index.
    Len(IndexId),
    /// A function of its arguments. The right side of `&&` and `||` is a branch.
    Map(Function, Vec<NodeId>),
    /// `yes` where `test` holds, else `no`. Faults count only in the branch taken.
    Select { test: NodeId, yes: NodeId, no: NodeId },
    /// The argument converted to the node's type.
    Cast(NodeId),
    /// `value`, which a gradient passes through as if it were `like`; with none, as a constant.
    /// Only `value` is ever computed.
    Surrogate { value: NodeId, like: Option<NodeId> },
    /// One of the caller's Rust functions.
    Call(usize, Vec<NodeId>),
    /// An element of `tensor`; `fill`, if there is one, wherever a position leaves its axis.
    Read { tensor: TensorId, positions: Vec<Position>, fill: Option<NodeId> },
    /// `body` reduced over the indices `over`, which it binds.
    Reduce { reducer: Reducer, over: Vec<IndexId>, body: NodeId },
    /// `body` scanned along an index.
    Scan { scan: Scan, along: IndexId, body: NodeId },
    /// `y = term + factor * y` at each step along an index, from 0, where 0 times anything is 0.
    /// The gradients of scans are made of it.
    Recurrence { along: IndexId, factor: NodeId, term: NodeId },
    /// Along an index, the positions of the greatest values of `body`, which binds `over`.
    Argtop { over: IndexId, along: IndexId, body: NodeId },
    /// A random number that is a pure function of these integers.
    Random(Distribution, Vec<NodeId>),
    /// The `parts` end to end along an index.
    Cat { along: IndexId, parts: Vec<Part> },
    /// `body` with `index`, which it binds, at the value of `at`; `fill` if its range lacks that.
    /// It takes an index into a range, or out of one.
    At { index: IndexId, at: IndexId, body: NodeId, fill: NodeId },
}

impl Op {
    /// Whether each of its values takes a whole line of its children's.
    pub fn takes_lines(&self) -> bool {
        matches!(
            self,
            Self::Reduce { .. } | Self::Scan { .. } | Self::Recurrence { .. } | Self::Argtop { .. }
        )
    }

    /// The indices that it binds and that may have ranges.
    pub fn binders(&self) -> &[IndexId] {
        match self {
            Self::Reduce { over, .. } => over,
            Self::At { index, .. } => std::slice::from_ref(index),
            _ => &[],
        }
    }

    /// The nodes that it is computed from, leaving out the bounds of its binders.
    pub fn children(&self) -> Vec<NodeId> {
        match self {
            Self::Literal(_) | Self::Index(_) | Self::Len(_) => Vec::new(),
            Self::Map(_, arguments) | Self::Call(_, arguments) | Self::Random(_, arguments) => {
                arguments.clone()
            }
            Self::Select { test, yes, no } => vec![*test, *yes, *no],
            Self::Surrogate { value, .. } => vec![*value],
            Self::Cast(body)
            | Self::Reduce { body, .. }
            | Self::Scan { body, .. }
            | Self::Argtop { body, .. } => vec![*body],
            Self::Recurrence { factor, term, .. } => vec![*factor, *term],
            Self::At { body, fill, .. } => vec![*body, *fill],
            Self::Read { positions, fill, .. } => {
                positions.iter().filter_map(Position::gathered).chain(*fill).collect()
            }
            Self::Cat { parts, .. } => parts.iter().map(|part| part.body).collect(),
        }
    }
}

/// One argument of `cat`.
#[derive(Clone, Copy, Debug, SerBin, DeBin)]
pub struct Part {
    /// The argument's own index, which it binds.
    pub index: IndexId,
    /// Its value.
    pub body: NodeId,
}

/// Where on one axis an element is read or written.
#[derive(Clone, Copy, Debug, SerBin, DeBin)]
pub struct Position {
    /// The position before any edge form.
    pub coordinate: Coordinate,
    /// How a coordinate outside the axis is brought inside.
    pub edge: Option<Edge>,
}

impl Position {
    /// The node that computes it, unless it is affine.
    pub fn gathered(&self) -> Option<NodeId> {
        self.coordinate.gathered()
    }
}

/// An integer on an axis.
#[derive(Clone, Copy, Debug, PartialEq, SerBin, DeBin)]
pub enum Coordinate {
    /// Checked against the axis with the sizes.
    Affine(AffineId),
    /// Checked against the axis element by element.
    Gathered(NodeId),
}

impl Coordinate {
    /// The node that computes it, unless it is affine.
    pub fn gathered(self) -> Option<NodeId> {
        match self {
            Self::Affine(_) => None,
            Self::Gathered(node) => Some(node),
        }
    }
}

/// A way to continue an axis past its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, SerBin, DeBin)]
pub enum Edge {
    /// Periodically.
    Wrap,
    /// With the nearest element.
    Clamp,
    /// With a mirror image that does not repeat the end.
    Reflect,
}

/// One version of a tensor.
#[derive(Clone, Debug, SerBin, DeBin)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Tensor {
    /// An operand as the caller passed it.
    Operand(usize),
    /// `body` at every tuple of the indices; each of `axes` merges its indices, row-major.
    /// A `step` is a part of a built-in such as `softmax`, which only that statement reads.
    /// One that is `derived` is part of a gradient; the loss has met any fault that it could.
    Local { name: String, axes: Vec<Vec<IndexId>>, body: NodeId, step: bool, derived: bool },
    /// An earlier version after a write.
    Update(Update),
    /// A tensor that a loop writes, as it stands at the start of each step, or else after the loop.
    Carried { base: TensorId, is_entry: bool },
}

/// A write, applied once for every tuple of `indices`, in row-major order.
#[derive(Clone, Debug, SerBin, DeBin)]
pub struct Update {
    /// The version that is overwritten.
    pub base: TensorId,
    /// The indices on the left.
    pub indices: Vec<IndexId>,
    /// Where each tuple writes.
    pub positions: Vec<Position>,
    /// How the old element and the value combine; none for `=`.
    pub operator: Option<Function>,
    /// The right side.
    pub value: NodeId,
    /// Whether it is part of a gradient. Then it cannot fault, and a sum skips each tuple whose
    /// position is outside the tensor.
    pub derived: bool,
}
