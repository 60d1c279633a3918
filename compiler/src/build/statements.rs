//! Operands, locals and results to values.

use indicial_ir::{IndexId, NodeId, Op, Tensor, TensorId};

use super::{Builder, Built, REPEATED_COST};
use crate::Source;
use crate::error::Result;
use crate::graph::{
    Action, ComputeType, ExprId, Home, Kind, Positions, Primitive, Stage, Value, ValueId, VarSet,
    ranges_of,
};

/// A local with one reader is inlined up to this cost, which bounds the depth of expressions.
const INLINED_COST: u32 = 256;

impl Builder<'_> {
    /// `statement` is the tensor's first version.
    pub(super) fn operand(&mut self, operand: usize, statement: TensorId) -> Built {
        let input = &self.bound.signature.operands[operand];
        assert!(
            input.is_writable || !self.source.is_updated[statement.get()],
            "a written operand is borrowed mutably"
        );
        let operand = input.same_as.unwrap_or(operand);
        if input.same_as.is_some() || self.surroundings.is_some() {
            let home = Home::Operand(operand);
            if let Some(value) = self.graph.ids().find(|&id| self.graph.value(id).home == home) {
                return Built { value, ..Built::default() };
            }
        }
        let (shape, strides) = self.bound.layout(operand);
        self.graph.operand_strides[operand] = strides;
        let (element, home) = (input.element, Home::Operand(operand));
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
        let indices = axes.concat();
        let (vars, always) = (self.enter(indices.iter().copied())?, self.taken);
        self.require_countable(vars)?;
        if may_fault {
            self.check_visited(&indices, always, |this, guard| this.check_faults(node, guard))?;
        }
        let body = if self.is_empty() {
            self.graph.exprs.number(ComputeType::of(element), 0.0)
        } else {
            let visits = self.visits(&indices)?;
            self.take_only(visits);
            let body = self.lower(node)?;
            self.or_zero(visits, body)
        };
        let body = self.over_whole_axes(body)?;
        if let Some(home) = self.home_of(statement) {
            let base = self.operand(home, statement).value;
            let target = axes.iter().map(|axis| self.merged(axis)).collect();
            return Ok(Built { value: self.written(base, None, body, target), ..Built::default() });
        } else if let Some(renamed) = self.renamed(axes, node, body, &shape) {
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
        // A copy of a sparse matrix would have room for every entry in each row.
        let is_sparse =
            !self.graph.tables.is_empty() && self.graph.exprs.sparse_keys(body).is_some();
        let is_cheap = repeats == 0 || is_sparse && !self.calls_rust() || {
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
