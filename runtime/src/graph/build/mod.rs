//! A bound block to a graph: statements, in program order.

mod contract;
mod faults;
mod read;
mod reduce;
mod scalar;
mod windows;

use indicial_ir::{Class, Function, IndexId, NodeId, Tensor, TensorId, Update};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{
    Action, Bound, ExprId, Graph, Home, Positions, Primitive, Range, Ranges, Sizes, Source, Stage,
    Value, ValueId, Var, VarSet,
};
use crate::arguments::Arguments;
use crate::error::Result;
use crate::{Error, shape};

/// A local with one reader is inlined up to this cost, which bounds the depth of expressions.
const INLINED_COST: u32 = 256;
/// What a local's other readers may compute again, before storing it is cheaper.
const REPEATED_COST: u32 = 4;

struct Builder<'a> {
    source: &'a Source,
    bound: Bound<'a>,
    divides_integers: bool,
    arguments: &'a Arguments<'a>,
    graph: Graph,
    /// For each tensor so far.
    tensors: Vec<Built>,
    /// Versions that a write has replaced.
    overwritten: SmallVec<[ValueId; 4]>,
    statement: TensorId,
    /// The ranges of the variables in scope.
    ranges: Ranges,
    /// The indices in scope, innermost last, each with its variable unless it has one value.
    scope: SmallVec<[(IndexId, Option<Var>); 8]>,
    /// Where the branch being built is taken, if the block calls Rust functions.
    taken: ExprId,
    /// The steps of built-ins whose faults have been checked, and under which bindings.
    checked: FxHashSet<(TensorId, Positions)>,
}

#[derive(Clone, Copy)]
struct Built {
    value: ValueId,
    /// The value has an axis for each index on the left, and readers may inline its body.
    is_formula: bool,
    is_worth_inlining: bool,
}

pub(crate) fn build(source: &Source, arguments: &Arguments<'_>) -> Result<Graph> {
    let block = &source.block;
    let mut graph = Graph::default();
    graph.values.reserve(2 * block.tensors.len() + 4);
    let bound = Bound::new(block, arguments)?;
    let mut builder = Builder {
        source,
        divides_integers: source
            .divisions
            .iter()
            .any(|&node| Class::Integer.contains(bound.element(node))),
        bound,
        arguments,
        taken: graph.exprs.truth(true),
        graph,
        tensors: Vec::with_capacity(block.tensors.len()),
        overwritten: SmallVec::new(),
        statement: TensorId::default(),
        ranges: Ranges::new(),
        scope: SmallVec::new(),
        checked: FxHashSet::default(),
    };
    for (number, tensor) in block.tensors.iter().enumerate() {
        builder.statement = TensorId::new(number);
        let built = match tensor {
            Tensor::Operand(operand) => builder.operand(*operand),
            Tensor::Local { axes, body, step, derived, .. } => {
                builder.local(axes, *body, !step && !derived)?
            }
            Tensor::Update(update) => builder.update(update)?,
        };
        builder.leave(0);
        builder.tensors.push(built);
    }
    for &result in &block.results {
        builder.result(result);
    }
    Ok(builder.graph)
}

impl Builder<'_> {
    /// Brings indices into scope, and returns their variables.
    fn enter(&mut self, indices: impl IntoIterator<Item = IndexId>) -> Result<VarSet> {
        let mut vars = VarSet::EMPTY;
        for index in indices {
            let size = self.bound.size(index);
            let var = (size != 1).then_some(self.ranges.len());
            if let Some(var) = var {
                if var == VarSet::CAPACITY {
                    return Err(self.overflow());
                }
                self.ranges.push(Range::new(0, size));
                vars.insert(var);
            }
            self.scope.push((index, var));
        }
        Ok(vars)
    }

    /// Keeps only the first `depth` indices in scope.
    fn leave(&mut self, depth: usize) {
        self.scope.truncate(depth);
        self.ranges.truncate(self.scope.iter().filter(|(_, var)| var.is_some()).count());
    }

    fn var_of(&self, index: IndexId) -> Option<Var> {
        self.scope.iter().rev().find(|(bound, _)| *bound == index).expect("the index is in scope").1
    }

    fn index(&mut self, index: IndexId) -> ExprId {
        match self.var_of(index) {
            Some(var) => self.graph.exprs.var(var, &self.ranges),
            None => self.graph.exprs.integer(0),
        }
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
        let mut values: Positions =
            (0..self.ranges.len()).map(|var| self.graph.exprs.var(var, &self.ranges)).collect();
        values[var] = value;
        self.graph.exprs.substitute(body, &values, &self.ranges)
    }

    fn is_empty(&self) -> bool {
        self.ranges.iter().any(|range| range.is_empty())
    }

    fn volume(&self, vars: VarSet) -> usize {
        vars.iter().fold(1, |volume, var| self.ranges[var].len().saturating_mul(volume))
    }

    /// Fails if a loop nest over these variables has more points than can be counted.
    fn require_countable(&self, vars: VarSet) -> Result<()> {
        if (self.volume(vars) as i128) < super::simplify::AFFINE_LIMIT {
            Ok(())
        } else {
            Err(self.overflow())
        }
    }

    fn overflow(&self) -> Error {
        let what = format!("the loop for {}", self.source.label(self.statement));
        self.bound.overflow(what, self.scope.iter().map(|(index, _)| *index))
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

    fn operand(&mut self, operand: usize) -> Built {
        let input = &self.arguments.operands[operand];
        assert!(
            input.is_writable() || !self.source.is_updated[self.statement.get()],
            "a written operand is borrowed mutably"
        );
        let (shape, element) = (Sizes::from_slice(input.shape()), input.element());
        self.stored(Value {
            shape,
            element,
            home: Home::Operand(operand),
            stage: None,
            statement: self.statement,
        })
    }

    /// A stage over every variable in scope.
    fn stage(&self, action: Action, body: ExprId, target: Positions) -> Option<Stage> {
        let extents: Sizes = self.ranges.iter().map(|range| range.end).collect();
        Some(Stage { kept: extents.len(), extents, action, body, target })
    }

    fn local(&mut self, axes: &[Vec<IndexId>], node: NodeId, may_fault: bool) -> Result<Built> {
        let (statement, element) = (self.statement, self.bound.element(node));
        let shape = self.bound.shape(Label(self.source, statement), axes)?;
        let vars = self.enter(axes.iter().flatten().copied())?;
        let body = if self.is_empty() {
            self.graph.exprs.number(super::Lane::of(element), 0.0)
        } else {
            self.require_countable(vars)?;
            if may_fault {
                self.check_faults(node, self.taken)?;
            }
            self.lower(node)?
        };
        let is_fixed = self.source.is_updated[statement.get()]
            || self.source.block.results.contains(&statement);
        if is_fixed {
            let target = axes.iter().map(|axis| self.merged(axis)).collect();
            return Ok(self.stored(Value {
                shape,
                element,
                home: Home::Temporary,
                stage: self.stage(Action::Map, body, target),
                statement,
            }));
        }

        let target = axes.iter().flatten().map(|&index| self.index(index)).collect();
        let shape = axes.iter().flatten().map(|&index| self.bound.size(index)).collect();
        let value = self.graph.push(Value {
            shape,
            element,
            home: Home::Temporary,
            stage: self.stage(Action::Map, body, target),
            statement,
        });
        let repeats = self.source.readers[statement.get()].saturating_sub(1) as u32;
        let is_cheap = repeats == 0 || {
            let (cost, vars) = (self.cost_per_point(body), self.graph.exprs[body].vars);
            let is_whole = |at: &Positions| {
                at.iter().fold(VarSet::EMPTY, |all, &at| all | self.graph.exprs[at].vars) == vars
            };
            // One operation on one stream costs no more than reading a copy would.
            let is_free =
                cost <= 1 && self.graph.loads(&[body]).filter(|load| is_whole(load.1)).count() <= 1;
            is_free || cost.saturating_mul(repeats) <= REPEATED_COST
        };
        Ok(Built {
            value,
            is_formula: true,
            is_worth_inlining: is_cheap && self.graph.exprs[body].cost <= INLINED_COST,
        })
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

    fn update(&mut self, update: &Update) -> Result<Built> {
        let (base, statement) = (self.tensors[update.base.get()], self.statement);
        let vars = self.enter(update.indices.iter().copied())?;
        if self.is_empty() {
            return Ok(base);
        }
        self.require_countable(vars)?;
        let Value { shape, element, .. } = self.graph.value(base.value).clone();
        assert!(element == self.bound.element(update.value), "a write keeps its target's type");
        if let Some(operator) = update.operator {
            self.require_class(update.value, operator.class(), operator.name())?;
        }
        if !update.derived {
            self.check_update(update)?;
        }
        if shape::element_count(&shape) == Some(0) {
            // Its checks fail, or every position is outside, so it never writes.
            return Ok(base);
        }
        let (mut target, mut body) = match update.operator {
            Some(Function::Add) if update.derived => self.gradient_sum(update, &shape)?,
            _ => (self.positions(&update.positions, &shape)?, self.lower(update.value)?),
        };
        if self.is_empty() {
            return Ok(base);
        }
        let vars: VarSet = (0..self.ranges.len()).collect();

        // A right side is read as it stood before, so only the element being written is safe.
        let is_injective = self.graph.independent_vars(&target, &self.ranges) == vars;
        if update.derived && is_injective && self.replaces_zeros(update, base.value, &target) {
            let stage = self.stage(Action::Map, body, target);
            return Ok(self.stored(Value {
                shape,
                element,
                home: Home::Temporary,
                stage,
                statement,
            }));
        }
        let clashes = |graph: &Graph, root: ExprId, target: &Positions| {
            graph
                .loads(&[root])
                .any(|(value, at)| value == base.value && !(is_injective && at == target))
        };
        if clashes(&self.graph, body, &target) {
            body = self.graph.define(
                &self.ranges,
                Action::Map,
                VarSet::EMPTY,
                body,
                element,
                statement,
            );
        }
        for position in &mut target {
            if clashes(&self.graph, *position, &Positions::new()) {
                *position = self.graph.store(&self.ranges, *position, statement);
            }
        }
        self.overwritten.push(base.value);
        let stage = self.stage(
            Action::Update(base.value, update.operator.map(Primitive::from)),
            body,
            target,
        );
        Ok(self.stored(Value {
            shape,
            element,
            home: Home::Version(self.graph.storage(base.value)),
            stage,
            statement,
        }))
    }

    fn result(&mut self, tensor: TensorId) {
        let (mut id, home) =
            (self.tensors[tensor.get()].value, Home::Result(self.graph.results.len()));
        let storage = self.graph.storage(id);
        if self.graph.value(storage).home == Home::Temporary {
            self.graph.values[storage.get()].home = home;
        } else {
            // It is returned twice.
            let Value { shape, element, statement, .. } = self.graph.value(id).clone();
            self.ranges = super::ranges_of(&shape);
            let target: Positions =
                (0..shape.len()).map(|var| self.graph.exprs.var(var, &self.ranges)).collect();
            let body = self.graph.load(id, target.clone());
            id = self.graph.push(Value {
                shape,
                element,
                home,
                stage: self.stage(Action::Map, body, target),
                statement,
            });
        }
        self.graph.results.push(id);
    }
}

/// Formats a tensor's name only if an error needs it.
struct Label<'a>(&'a Source, TensorId);

impl std::fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.label(self.1))
    }
}

impl Graph {
    /// The variables that `target` determines: points that differ in one write different elements.
    pub fn independent_vars(&self, target: &[ExprId], ranges: &[Range]) -> VarSet {
        let affine = target.iter().filter_map(|&position| self.exprs.as_affine(position));
        affine
            .filter(|affine| affine.is_injective(ranges))
            .fold(VarSet::EMPTY, |vars, affine| vars | affine.vars())
    }
}
