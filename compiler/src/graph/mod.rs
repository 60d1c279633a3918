//! A block with its sizes and types bound: tensors as loop nests over scalar expressions.
//!
//! Every back end starts from this, and shares its analyses: `dataflow` between stages, the
//! `access` patterns of loads, and the `mask`s that index conditions make. Its expressions are pure
//! and total, because data errors have become separate checks.

mod access;
mod affine;
mod bounds;
mod condition;
mod count;
mod dataflow;
mod expr;
mod fault;
mod mask;
mod print;
mod recurrence;
mod reduction;
mod simplify;
mod stages;
mod temporaries;
mod types;
mod vars;
mod verify;
mod words;

use indicial_ir::{ElementType, NodeId, TensorId};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use self::access::{AccessPattern, Strides, dense, row_major};
pub use self::affine::{Affine, Shift};
pub use self::condition::{Condition, Table};
pub use self::count::{Counting, Parameter};
pub use self::dataflow::Dataflow;
pub use self::expr::{Expr, ExprId, Exprs, Kind, Primitive};
pub use self::fault::{Cause, Coordinate, Fault};
pub use self::mask::Mask;
pub use self::recurrence::{Carried, Recurrence, Write};
pub use self::reduction::{Reduction, Scan};
pub(crate) use self::simplify::AFFINE_LIMIT;
pub use self::stages::rewrite;
pub use self::types::{ComputeType, Scalar};
pub use self::vars::{Range, Ranges, Var, VarSet, ranges_of};
pub use self::words::{Dot, Dots, WORD_BYTES, WordView};

pub type Sizes = SmallVec<[usize; 6]>;
pub type Positions = SmallVec<[ExprId; 6]>;

/// An entry of [`Graph::values`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(u32);

impl std::fmt::Display for ValueId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl ValueId {
    pub fn get(self) -> usize {
        self.0 as usize
    }
}

/// Whose memory a value is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Operand(usize),
    Result(usize),
    /// Its own, wherever the schedule puts it.
    Temporary,
    /// That of the first version of the tensor that it updates.
    Version(ValueId),
}

/// One version of a tensor.
#[derive(Clone, Debug)]
pub struct Value {
    pub shape: Sizes,
    pub element: ElementType,
    pub home: Home,
    /// How it is computed, unless it is an operand.
    pub stage: Option<Stage>,
    /// The statement that it serves.
    pub statement: TensorId,
}

/// A loop nest over the variables `0..extents.len()`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    pub extents: Sizes,
    /// The variables whose loops end with the count.
    pub counted: VarSet,
    /// The variables from here on are reduced away.
    pub kept: usize,
    pub action: Action,
    pub body: ExprId,
    /// The element that each point writes.
    pub target: Positions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Writes every element once.
    Map,
    Reduce(Reduction),
    /// The body is a plain load, scanned along this variable.
    Scan(Scan, Var),
    /// Changes some elements of an earlier version.
    Update(ValueId, Option<Primitive>),
    /// Stops the block if this entry of [`Graph::faults`] has occurred.
    Check(usize),
}

/// The order in which a product of several factors is contracted.
#[derive(Debug)]
pub struct Contraction {
    pub factors: Vec<NodeId>,
    /// Each step multiplies two factors or earlier steps, and is numbered after them.
    pub steps: Vec<(usize, usize)>,
    pub multiply_adds: u128,
}

#[derive(Default)]
pub struct Graph {
    pub exprs: Exprs,
    pub values: Vec<Value>,
    /// The values that must be computed, in the order in which they are.
    pub order: Vec<ValueId>,
    /// In bytes, for each operand.
    pub operand_strides: Vec<Strides>,
    pub parameters: Vec<Parameter>,
    pub counting: Option<Counting>,
    /// In a loop, the parameters are these instead: each a function of the loops' counters.
    pub steps: Vec<Affine>,
    /// The values that hold bounds, which are whole and stay to the end.
    pub tables: FxHashSet<ValueId>,
    /// The values whose first variable the threads should share, which fusing would undo: each
    /// thread's part of a reduction, or a gather that follows its table's memory.
    pub unfused: FxHashSet<ValueId>,
    /// The values that their reader writes over their own input. Each value of their first variable
    /// reads nothing that the reader writes for another.
    pub bands: FxHashSet<ValueId>,
    /// The copies of a matrix in the order that its reader wants, which must be held a tile at a time.
    pub packed: FxHashSet<ValueId>,
    /// The statements that sum a local which is a product. Its rounding stays, so its factors stay together.
    pub rounded_products: FxHashSet<TensorId>,
    pub word_views: FxHashMap<ValueId, WordView>,
    pub results: Vec<ValueId>,
    pub faults: Vec<Fault>,
    pub contractions: Vec<Contraction>,
    /// Lets equal stages share a value.
    pub known: FxHashMap<(Stage, ElementType), ValueId>,
}

impl Stage {
    /// A stage that reduces nothing.
    pub fn new(ranges: &[Range], action: Action, body: ExprId, target: Positions) -> Self {
        let extents = ranges.iter().map(|range| range.len()).collect();
        let counted = (0..ranges.len()).filter(|&var| ranges[var].is_counted).collect();
        Self { extents, counted, kept: ranges.len(), action, body, target }
    }

    pub fn range(&self, var: Var) -> Range {
        Range { start: 0, end: self.extents[var], is_counted: self.counted.contains(var) }
    }

    pub fn ranges(&self) -> Ranges {
        (0..self.extents.len()).map(|var| self.range(var)).collect()
    }

    pub fn is_search(&self) -> bool {
        matches!(self.action, Action::Reduce(reduction) if reduction.is_search())
    }

    /// The number of points, which `build` has checked not to overflow unless it is 0.
    pub fn volume(&self) -> usize {
        self.extents.iter().fold(1, |volume, &extent| volume.wrapping_mul(extent))
    }

    /// The variables that take more than one value.
    pub fn vars(&self) -> VarSet {
        (0..self.extents.len()).filter(|&var| self.extents[var] > 1).collect()
    }

    pub fn kept_vars(&self) -> VarSet {
        self.vars().iter().filter(|&var| var < self.kept).collect()
    }

    pub fn reduced_vars(&self) -> VarSet {
        self.vars().without(self.kept_vars())
    }

    pub fn volume_of(&self, vars: VarSet) -> usize {
        vars.iter().map(|var| self.extents[var]).product()
    }

    /// The expressions that it evaluates.
    pub fn roots(&self) -> Positions {
        self.target.iter().copied().chain([self.body]).collect()
    }
}

impl Graph {
    pub fn value(&self, id: ValueId) -> &Value {
        &self.values[id.get()]
    }

    pub fn stage(&self, id: ValueId) -> &Stage {
        self.value(id).stage.as_ref().expect("the value is computed")
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ValueId> + use<> {
        (0..self.values.len() as u32).map(ValueId)
    }

    /// The value that owns the memory of `id`.
    pub fn storage(&self, id: ValueId) -> ValueId {
        match self.value(id).home {
            Home::Version(first) => first,
            _ => id,
        }
    }

    pub fn push(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        ValueId(self.values.len() as u32 - 1)
    }

    pub fn load(&mut self, id: ValueId, positions: Positions) -> ExprId {
        let value = self.value(id);
        assert!(positions.len() == value.shape.len(), "a load gives every position");
        let (element, ty) = (value.element, ComputeType::of(value.element));
        // Nothing that runs can use an element of an empty tensor.
        if value.shape.contains(&0) {
            self.exprs.number(ty, 0.0)
        } else {
            self.exprs.hold_elements(id, element);
            self.exprs.load(id, ty, positions)
        }
    }

    /// Each load in `roots`, with its positions.
    pub fn loads(&self, roots: &[ExprId]) -> impl Iterator<Item = (ValueId, &Positions)> + use<'_> {
        self.exprs.reachable(roots).into_iter().filter_map(|id| match &self.exprs[id].kind {
            Kind::Load(value, positions) => Some((*value, positions)),
            _ => None,
        })
    }

    /// The values that `roots` load, once each and in order.
    pub fn inputs(&self, roots: &[ExprId]) -> SmallVec<[ValueId; 4]> {
        let mut inputs: SmallVec<_> = self.loads(roots).map(|(input, _)| input).collect();
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }

    /// The size of a value that is stored whole.
    pub fn bytes(&self, id: ValueId) -> usize {
        let element = self.word_views.get(&id).map_or(self.value(id).element, |view| view.element);
        self.elements(id).saturating_mul(element.bytes())
    }

    pub fn elements(&self, id: ValueId) -> usize {
        self.value(id).shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }
}
