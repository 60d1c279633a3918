//! A bound block to a graph, in program order.
//!
//! It inlines cheap locals, orders contractions, and turns data errors into separate checks. Here
//! are the builder and its scope of indices; each submodule lowers a part of the language.

mod bits;
mod contract;
mod faults;
mod masks;
mod order;
mod powers;
mod random;
mod ranges;
mod read;
mod reduce;
mod scalar;
mod scan;
mod scatter;
mod segment;
mod statements;
mod visits;
mod windows;
mod writes;

use indicial_ir::{Class, ElementType, Function, IndexId, NodeId, Op, Tensor, TensorId};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub(crate) use self::segment::{Surroundings, build_segment};
pub(crate) use self::visits::check_visits;
use crate::error::{Error, Result};
use crate::graph::{
    Action, Affine, Counting, ExprId, Graph, Home, Parameter, Positions, Primitive, Range, Ranges,
    Sizes, Stage, Value, ValueId, Var, VarSet,
};
use crate::{Bound, Source};

/// What a local's other readers may compute again, before storing it is cheaper.
const REPEATED_COST: u32 = 4;

struct Builder<'a> {
    source: &'a Source,
    bound: &'a Bound<'a>,
    divides_integers: bool,
    adds_in_f64: bool,
    graph: Graph,
    /// For each tensor, once it has been built.
    tensors: Vec<Built>,
    /// Versions that a write has replaced.
    overwritten: SmallVec<[ValueId; 4]>,
    statement: TensorId,
    /// The ranges of the variables in scope.
    ranges: Ranges,
    /// The indices in scope, innermost last.
    scope: SmallVec<[Binding; 8]>,
    /// If the statements are a part of a block with loops.
    surroundings: Option<&'a Surroundings>,
    /// Where the branch being built is taken, if the block calls Rust functions.
    taken: ExprId,
    /// The shared nodes that have been lowered in this scope, and under which branch.
    lowered: FxHashMap<(NodeId, ExprId), ExprId>,
    /// The steps of built-ins whose faults have been checked, and under which bindings.
    checked: FxHashSet<(TensorId, Positions)>,
    checks: Vec<faults::Check>,
    /// The factors of the products in [`Graph::contractions`].
    contracted: FxHashSet<Vec<NodeId>>,
}

/// An index is `start`, plus its variable unless it has one value.
#[derive(Clone)]
struct Binding {
    index: IndexId,
    var: Option<Var>,
    start: Affine,
}

#[derive(Clone, Copy, Default)]
struct Built {
    value: ValueId,
    /// The value has an axis for each index on the left, and readers may inline its body.
    is_formula: bool,
    is_worth_inlining: bool,
}

/// The block has no loops. `adds_in_f64` if the device adds into `f64` elements about as fast as
/// into `f32` ones.
pub fn build(bound: &Bound<'_>, adds_in_f64: bool) -> Result<Graph> {
    assert!(bound.block.loops.is_empty(), "a block with loops is built a segment at a time");
    check_visits(bound)?;
    let mut builder = Builder::new(bound, adds_in_f64, None);
    bound.block.ids().try_for_each(|id| builder.statement(id))?;
    for &result in &bound.block.results {
        builder.result(result);
    }
    builder.graph.order_live_stages();
    Ok(builder.graph)
}

impl<'a> Builder<'a> {
    fn new(
        bound: &'a Bound<'a>,
        adds_in_f64: bool,
        surroundings: Option<&'a Surroundings>,
    ) -> Self {
        let (source, block, mut graph) = (bound.source, bound.block, Graph::default());
        graph.values.reserve(2 * block.tensors.len() + 4);
        graph.counting = bound.count.map(|count| {
            let (base, slack) = (count.least as i64, count.most - count.least);
            let parameter =
                graph.parameter(Parameter { size: count.size, base, most: slack as i64 });
            Counting { parameter, slack, axes: FxHashMap::default(), is_baked: false }
        });
        graph.operand_strides = vec![Default::default(); bound.signature.operands.len()];
        Self {
            source,
            divides_integers: source
                .divisions
                .iter()
                .any(|&node| Class::Integer.contains(bound.element(node))),
            adds_in_f64,
            bound,
            taken: graph.exprs.truth(true),
            graph,
            tensors: vec![Built::default(); block.tensors.len()],
            overwritten: SmallVec::new(),
            statement: TensorId::default(),
            ranges: Ranges::new(),
            scope: SmallVec::new(),
            surroundings,
            lowered: FxHashMap::default(),
            checked: FxHashSet::default(),
            checks: Vec::new(),
            contracted: FxHashSet::default(),
        }
    }

    fn statement(&mut self, id: TensorId) -> Result<()> {
        self.statement = id;
        self.tensors[id.get()] = match self.source.block.tensor(id) {
            Tensor::Operand(operand) => self.operand(*operand, id),
            Tensor::Local { axes, body, step, derived, .. } => {
                self.local(axes, *body, !step && !derived)?
            }
            Tensor::Update(update) => self.update(update)?,
            Tensor::Carried { base, .. } => self.tensors[base.get()],
        };
        self.leave(0);
        self.taken = self.graph.exprs.truth(true);
        Ok(())
    }

    /// Brings indices into scope, and returns their variables. Those run only between the bounds
    /// that are constant; [`Self::visits`] tests the rest.
    fn enter(&mut self, indices: impl IntoIterator<Item = IndexId>) -> Result<VarSet> {
        indices.into_iter().try_fold(VarSet::EMPTY, |vars, index| {
            let range = self.bound.visited(index);
            let start = Affine::constant(range.start as i64);
            Ok(vars | self.bind(index, Range { start: 0, end: range.len(), ..range }, start)?)
        })
    }

    fn bind(&mut self, index: IndexId, range: Range, start: Affine) -> Result<VarSet> {
        let var = (range.end != 1).then_some(self.ranges.len());
        if var == Some(VarSet::CAPACITY) {
            return Err(self.overflow());
        }
        self.lowered.clear();
        self.ranges.extend(var.map(|_| range));
        self.scope.push(Binding { index, var, start });
        Ok(var.into_iter().collect())
    }

    /// Keeps only the first `depth` indices in scope.
    fn leave(&mut self, depth: usize) {
        self.lowered.clear();
        self.scope.truncate(depth);
        self.ranges.truncate(self.scope.iter().filter(|own| own.var.is_some()).count());
    }

    fn binding(&self, index: IndexId) -> &Binding {
        self.scope.iter().rfind(|own| own.index == index).expect("the index is in scope")
    }

    fn var_of(&self, index: IndexId) -> Option<Var> {
        self.binding(index).var
    }

    /// The value of an index, which for a tiled one counts from the start of its tile.
    fn index(&mut self, index: IndexId) -> ExprId {
        let value = self.affine_of(index);
        self.graph.exprs.affine(value, &self.ranges)
    }

    fn affine_of(&self, index: IndexId) -> Affine {
        let Binding { var, start, .. } = self.binding(index);
        let mut value = start.clone();
        value.terms.extend(var.map(|var| (var, 1)));
        value
    }

    fn apply(&mut self, primitive: impl Into<Primitive>, arguments: &[ExprId]) -> ExprId {
        self.graph.exprs.apply(primitive, arguments, &self.ranges)
    }

    fn apply_to(
        &mut self,
        primitive: impl Into<Primitive>,
        value: ExprId,
        constant: i64,
    ) -> ExprId {
        self.graph.exprs.apply_to(primitive, value, constant, &self.ranges)
    }

    /// `body` with one variable replaced.
    fn replace(&mut self, body: ExprId, var: Var, value: ExprId) -> ExprId {
        self.graph.exprs.replaced(body, var, value, &self.ranges)
    }

    fn is_empty(&self) -> bool {
        self.ranges.iter().any(|range| range.is_empty())
    }

    fn volume(&self, vars: VarSet) -> usize {
        vars.iter().fold(1, |volume, var| self.ranges[var].len().saturating_mul(volume))
    }

    /// Notes that what is being built over `vars` is right only for their exact lengths.
    fn rely_on_lengths(&mut self, vars: VarSet) {
        if let Some(counting) = &mut self.graph.counting {
            counting.is_baked |= vars.iter().any(|var| self.ranges[var].is_counted);
        }
    }

    fn all_vars(&self) -> VarSet {
        (0..self.ranges.len()).collect()
    }

    fn calls_rust(&self) -> bool {
        !self.bound.signature.callees.is_empty()
    }

    /// Fails if a loop nest over these variables has more points than can be counted.
    fn require_countable(&self, vars: VarSet) -> Result<()> {
        if (self.volume(vars) as i128) < crate::graph::AFFINE_LIMIT {
            Ok(())
        } else {
            Err(self.overflow())
        }
    }

    fn overflow(&self) -> Error {
        let what = format!("the loop for {}", self.source.label(self.statement));
        self.bound.overflow(what, self.scope.iter().map(|own| own.index))
    }

    /// What is inside a cast that keeps the value in its compute type, as from a half to `f32`.
    fn without_widening(&self, node: NodeId) -> NodeId {
        let element = self.bound.element(node);
        match self.source.block.node(node).op {
            Op::Cast(inner) if self.bound.element(inner).widened() == element => inner,
            _ => node,
        }
    }

    fn require_class(&self, node: NodeId, class: Class, subject: &str) -> Result<()> {
        let element = self.bound.element(node);
        if class.contains(element) {
            return Ok(());
        }
        let (wanted, text) = (class.description(), self.source.describe(node));
        Err(Error::new(format_args!("`{subject}` needs {wanted}, but `{text}` is `{element}`")))
    }

    fn stored(&mut self, value: Value) -> Built {
        Built { value: self.graph.push(value), is_formula: false, is_worth_inlining: false }
    }

    /// A stage over every variable in scope.
    fn stage(&self, action: Action, body: ExprId, target: Positions) -> Option<Stage> {
        Some(Stage::new(&self.ranges, action, body, target))
    }

    /// A temporary of this statement, which maps every point in scope to its `target`.
    fn temporary(
        &self,
        shape: Sizes,
        element: ElementType,
        body: ExprId,
        target: Positions,
    ) -> Value {
        let stage = self.stage(Action::Map, body, target);
        Value { shape, element, home: Home::Temporary, stage, statement: self.statement }
    }

    /// The cost of `body` without the parts that have fewer variables, which will be hoisted.
    fn cost_per_point(&self, body: ExprId) -> u32 {
        let (exprs, mut cost) = (&self.graph.exprs, 0u32);
        exprs.reachable_through(&[body], |expr| {
            let children =
                if expr.vars == exprs[body].vars { expr.kind.children() } else { return &[] };
            cost = cost.saturating_add(
                children
                    .iter()
                    .fold(expr.cost, |own, &child| own.saturating_sub(exprs[child].cost)),
            );
            children
        });
        cost
    }

    /// The row-major position of several indices on one axis.
    fn merged(&mut self, indices: &[IndexId]) -> ExprId {
        let zero = self.graph.exprs.integer(0);
        indices.iter().fold(zero, |outer, &index| {
            let (outer, inner) = (
                self.apply_to(Function::Mul, outer, self.bound.size(index) as i64),
                self.index(index),
            );
            self.apply(Function::Add, &[outer, inner])
        })
    }
}
