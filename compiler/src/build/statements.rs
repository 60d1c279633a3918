//! Operands, locals, writes and results to values.

use indicial_ir::{Class, Function, IndexId, NodeId, Op, Tensor, TensorId, Update};

use super::scatter::Scatter;
use super::{Builder, Built, REPEATED_COST};
use crate::error::Result;
use crate::graph::{
    Action, ComputeType, ExprId, Graph, Home, Kind, Positions, Primitive, Stage, Value, ValueId,
    VarSet, ranges_of,
};
use crate::{Source, element_count};

/// A local with one reader is inlined up to this cost, which bounds the depth of expressions.
const INLINED_COST: u32 = 256;

impl Builder<'_> {
    pub(super) fn operand(&mut self, operand: usize) -> Built {
        let input = &self.bound.signature.operands[operand];
        assert!(
            input.is_writable || !self.source.is_updated[self.statement.get()],
            "a written operand is borrowed mutably"
        );
        if let Some(earlier) = input.same_as.map(Home::Operand) {
            let is_earlier = |built: &&Built| self.graph.value(built.value).home == earlier;
            return *self.tensors.iter().find(is_earlier).expect("operands are built in order");
        }
        let (shape, strides) = self.bound.layout(operand);
        self.graph.operand_strides[operand] = strides;
        let (element, home, statement) = (input.element, Home::Operand(operand), self.statement);
        let built = self.stored(Value { shape, element, home, stage: None, statement });
        if let Some(counting) = &mut self.graph.counting {
            let axes = (self.bound.counted_axes(operand), self.bound.has_scaled_strides(operand));
            counting.axes.insert(built.value, axes);
        }
        built
    }

    pub(super) fn local(
        &mut self,
        axes: &[Vec<IndexId>],
        node: NodeId,
        may_fault: bool,
    ) -> Result<Built> {
        let (statement, element) = (self.statement, self.bound.element(node));
        let shape = self.bound.shape(Label(self.source, statement), axes)?;
        let vars = self.enter(axes.iter().flatten().copied())?;
        let body = if self.is_empty() {
            self.graph.exprs.number(ComputeType::of(element), 0.0)
        } else {
            self.require_countable(vars)?;
            if may_fault {
                self.check_faults(node, self.taken)?;
            }
            self.lower(node)?
        };
        if let Some(renamed) = self.renamed(axes, node, body, &shape) {
            return Ok(renamed);
        }
        if self.is_fixed() {
            let target = axes.iter().map(|axis| self.merged(axis)).collect();
            return Ok(self.stored(self.temporary(shape, element, body, target)));
        }

        let target = axes.iter().flatten().map(|&index| self.index(index)).collect();
        let shape = axes.iter().flatten().map(|&index| self.bound.size(index)).collect();
        let value = self.graph.push(self.temporary(shape, element, body, target));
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

    /// The written local that `node` copies whole, if nothing else needs that. The copy can then
    /// take over its memory.
    fn renamed(
        &mut self,
        axes: &[Vec<IndexId>],
        node: NodeId,
        body: ExprId,
        shape: &[usize],
    ) -> Option<Built> {
        let Source { block, readers, is_updated, .. } = self.source;
        let Op::Read { tensor, .. } = block.node(self.without_widening(node)).op else {
            return None;
        };
        let is_last_use = matches!(block.tensor(tensor), Tensor::Update(_))
            && readers[tensor.get()] == 1
            && readers[self.statement.get()] + usize::from(self.is_fixed()) > 0
            && !is_updated[tensor.get()]
            && !block.results.contains(&tensor);
        let built = Some(self.tensors[tensor.get()]).filter(|_| is_last_use)?;
        let whole = axes.iter().map(|axis| self.merged(axis)).collect();
        let value = self.graph.value(built.value);
        let is_same = self.graph.exprs[body].kind == Kind::Load(built.value, whole)
            && (&value.shape[..], value.element) == (shape, self.bound.element(node))
            && self.graph.value(self.graph.storage(built.value)).home == Home::Temporary;
        is_same.then_some(built)
    }

    /// Whether the local being built needs memory of its own.
    fn is_fixed(&self) -> bool {
        self.source.is_updated[self.statement.get()]
            || self.source.block.results.contains(&self.statement)
    }

    pub(super) fn update(&mut self, update: &Update) -> Result<Built> {
        let (base, statement) = (self.tensors[update.base.get()], self.statement);
        let vars = self.enter(update.indices.iter().copied())?;
        if self.is_empty() {
            return Ok(base);
        }
        self.require_countable(vars)?;
        let Value { shape, element, .. } = self.graph.value(base.value).clone();
        let given = self.bound.element(update.value);
        assert!(given == element || given == element.real(), "a write keeps its target's type");
        if let Some(operator) = update.operator {
            self.require_class(update.value, operator.class(), operator.name())?;
        }
        if !update.derived {
            self.check_update(update)?;
        }
        if element_count(&shape) == Some(0) {
            // Its checks fail, or every position is outside, so it never writes.
            return Ok(base);
        }
        let coordinates = update.positions.iter().map(|position| self.coordinate(position));
        let mut coordinates = coordinates.collect::<Result<Positions>>()?;
        let (mut target, mut body) = match update.operator {
            Some(Function::Add) if update.derived => {
                self.gradient_sum(update, &mut coordinates, &shape)?
            }
            _ => (self.positions(&update.positions, &shape)?, self.lower(update.value)?),
        };
        if self.is_empty() {
            return Ok(base);
        }
        let vars = self.all_vars();
        body = self.apply(Primitive::Convert(ComputeType::of(element)), &[body]);

        // A right side is read as it stood before, so only the element being written is safe.
        let is_injective = self.graph.independent_vars(&target, &self.ranges) == vars;
        if update.derived && is_injective && self.replaces_zeros(update, base.value, &target) {
            return Ok(self.stored(self.temporary(shape, element, body, target)));
        }
        let clashes = |graph: &Graph, root: ExprId, target: &Positions| {
            graph
                .loads(&[root])
                .any(|(value, at)| value == base.value && !(is_injective && at == target))
        };
        if clashes(&self.graph, body, &target) {
            body = self.graph.store_as(&self.ranges, body, element, statement);
        }
        for position in &mut target {
            if clashes(&self.graph, *position, &Positions::new()) {
                *position = self.graph.store(&self.ranges, *position, statement);
            }
        }
        self.overwritten.push(base.value);
        let value = match update.operator {
            Some(operator)
                if !is_injective && operator.mixes() && Class::Fractional.contains(element) =>
            {
                let duplicates = self.most_duplicates(&coordinates, &update.positions, &shape);
                let (base, flag) = (base.value, None);
                self.accumulate(&Scatter { base, operator, target, body, duplicates, flag })?
            }
            operator => self.written(base.value, operator.map(Primitive::from), body, target),
        };
        Ok(Built { value, is_formula: false, is_worth_inlining: false })
    }

    /// The version of `base` after a write at every point in scope.
    pub(super) fn written(
        &mut self,
        base: ValueId,
        operator: Option<Primitive>,
        body: ExprId,
        target: Positions,
    ) -> ValueId {
        let stage = Stage::new(&self.ranges, Action::Update(base, operator), body, target);
        self.graph.updated(stage, self.statement)
    }

    pub(super) fn result(&mut self, tensor: TensorId) {
        let (mut id, home) =
            (self.tensors[tensor.get()].value, Home::Result(self.graph.results.len()));
        let storage = self.graph.storage(id);
        if self.graph.value(storage).home == Home::Temporary {
            self.graph.values[storage.get()].home = home;
        } else {
            // It is returned twice.
            let Value { shape, element, statement, .. } = self.graph.value(id).clone();
            self.ranges = ranges_of(&shape);
            let target = self.graph.exprs.each_var(&self.ranges);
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
        let (block, storage) = (self.bound.block, self.graph.storage(id));
        if let (Some(counting), Tensor::Local { axes, .. }) =
            (&mut self.graph.counting, block.tensor(block.origin(tensor)))
        {
            let is_counted =
                |axis: &usize| axes[*axis].iter().any(|&i| self.bound.range(i).is_counted);
            counting.axes.insert(storage, ((0..axes.len()).filter(is_counted).collect(), true));
        }
    }
}

/// Formats a tensor's name only if an error needs it.
struct Label<'a>(&'a Source, TensorId);

impl std::fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.label(self.1))
    }
}
