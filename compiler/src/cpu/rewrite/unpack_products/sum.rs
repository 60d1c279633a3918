//! Finds the sums to unpack, and decides how each is taken apart.

use indicial_ir::{ElementType, Function};

use super::integers;
use crate::cpu::Target;
use crate::cpu::cost::{CostModel, Feed, SHORT};
use crate::graph::{
    AccessPattern, Action, ComputeType, Dataflow, Dot, ExprId, Graph, Home, Kind, Positions,
    Primitive, Range, Ranges, Reduction, Stage, ValueId, Var, VarSet, WORD_BYTES,
};

/// The most terms that are written out for a block, and for the codes that share an element.
const BLOCK_TERMS: usize = 128;
const MOST_PHASES: usize = 32;

/// `Σ matrix * other`. The matrix is the side that is read as it lies, and unpacked in registers.
pub struct Sum {
    /// The stage that it replaces.
    pub value: ValueId,
    /// That stage's variables, and then any of an inner stage.
    pub ranges: Ranges,
    pub kept: usize,
    pub matrix: ExprId,
    pub other: ExprId,
    /// The variables of the product's own sum, unless it is a block in a longer one.
    pub summed: VarSet,
    pub is_block: bool,
    /// If the block is a stage of its own: that, and its load in this one.
    pub inner: Option<(ValueId, ExprId)>,
    /// The summed variables that choose among the codes in one element.
    pub phases: VarSet,
    pub dot: Option<Dot>,
    pub split: Option<Split>,
    pub feed: Feed,
    /// The kept variables of the matrix alone, and of the other side alone.
    pub columns: VarSet,
    pub rows: VarSet,
    /// The operands that no stage writes.
    pub constant: Vec<ValueId>,
}

/// `var` is `phases * (fields * word + field) + phase`. One dot product takes the fields of a phase.
#[derive(Clone, Copy)]
pub struct Split {
    pub var: Var,
    pub fields: usize,
    pub phases: usize,
}

impl Split {
    pub fn elements(self) -> usize {
        self.fields * self.phases
    }
}

pub fn volume(vars: VarSet, ranges: &[Range]) -> usize {
    vars.iter().map(|var| ranges[var].len()).product()
}

/// The factors of a product in the stage `of`, as far as they may be multiplied in any order.
pub fn factors(graph: &Graph, of: ValueId, id: ExprId) -> Vec<ExprId> {
    match &graph.exprs[id].kind {
        Kind::Apply(Primitive::Function(Function::Mul), sides)
            if graph.exprs[id].ty.is_float()
                && !graph.rounded_products.contains(&graph.value(of).statement) =>
        {
            sides.iter().flat_map(|&side| factors(graph, of, side)).collect()
        }
        _ => vec![id],
    }
}

pub fn product(
    graph: &mut Graph,
    factors: impl IntoIterator<Item = ExprId>,
    ranges: &[Range],
) -> Option<ExprId> {
    factors.into_iter().reduce(|a, b| graph.exprs.apply(Function::Mul, &[a, b], ranges))
}

/// The same product, with the matrix's scales on the matrix's side, whatever order contraction chose.
fn regrouped(graph: &mut Graph, target: &Target, id: ValueId) -> Option<Stage> {
    let stage = graph.stage(id).clone();
    let mut all = Some(factors(graph, id, stage.body)).filter(|all| all.len() > 2)?;
    let (source, _) = CostModel::new(graph, target).matrix_read(&stage)?;
    let codes = all.remove(all.iter().position(|&own| graph.inputs(&[own]).contains(&source))?);
    let (vars, depth) = (graph.exprs[codes].vars, graph.exprs[codes].vars & stage.reduced_vars());
    let is_scale = |own: &ExprId| {
        let own = graph.exprs[*own].vars;
        own.without(vars).is_empty() && !depth.without(own).is_empty()
    };
    let ((scales, others), ranges): ((Vec<_>, Vec<_>), _) =
        (all.into_iter().partition(is_scale), stage.ranges());
    let sides = [
        product(graph, [codes].into_iter().chain(scales), &ranges)?,
        product(graph, others, &ranges)?,
    ];
    Some(Stage { body: product(graph, sides, &ranges)?, ..stage })
}

fn is_bf16(graph: &Graph, id: ExprId) -> bool {
    match graph.exprs[id].kind {
        Kind::Load(value, _) => graph.value(value).element == ElementType::Bf16,
        ref kind => matches!(kind, Kind::Apply(Primitive::Narrow(ElementType::Bf16), _)),
    }
}

impl Sum {
    pub fn inner(&self) -> Option<ValueId> {
        self.inner.map(|inner| inner.0)
    }

    /// A short sum, with the one sum that reads each of its elements once.
    pub fn nested(
        graph: &mut Graph,
        target: &Target,
        flow: &Dataflow,
        inner: ValueId,
    ) -> Option<Self> {
        let &[id] = flow.readers(inner) else { return None };
        let (stage, block) = (graph.stage(id).clone(), graph.stage(inner).clone());
        let is_inner =
            |id: &ExprId| matches!(graph.exprs[*id].kind, Kind::Load(own, _) if own == inner);
        let mut loads = graph.exprs.reachable(&[stage.body]).into_iter().filter(is_inner);
        let (Some(load), None) = (loads.next(), loads.next()) else { return None };
        let mut values = Positions::from_slice(graph.exprs[load].kind.children());
        let is_whole = |(axis, &at): (usize, &ExprId)| {
            graph.exprs.as_var(at).is_some_and(|var| stage.range(var) == block.range(axis))
        };
        let is_nested = stage.action == Action::Reduce(Reduction::Sum)
            && !graph.exprs[stage.body].has_condition
            && graph.exprs[load].vars == stage.vars()
            && stage.vars().len() == values.len()
            && values.iter().enumerate().all(is_whole)
            && stage.extents.len() + block.extents.len() < VarSet::CAPACITY
            && flow.can_wait(graph, inner, flow.inputs(inner), id);
        if !is_nested {
            return None;
        }
        let mut ranges = stage.ranges();
        ranges.extend_from_slice(&block.ranges()[block.kept..]);
        let summed: VarSet = (stage.extents.len()..ranges.len()).collect();
        values.extend(summed.iter().map(|var| graph.exprs.var(var, &ranges)));
        let body = graph.exprs.substitute(block.body, &values, &ranges);
        let whole =
            Stage { kept: stage.kept, ..Stage::new(&ranges, stage.action, body, stage.target) };
        let sum = Self::new(&CostModel::new(graph, target), flow, id, &whole, Some(summed))?;
        Some(Self { inner: Some((inner, load)), ..sum })
    }

    pub fn flat(graph: &mut Graph, target: &Target, flow: &Dataflow, id: ValueId) -> Option<Self> {
        let regrouped = regrouped(graph, target, id);
        let (cost, stage) =
            (CostModel::new(graph, target), regrouped.as_ref().unwrap_or(graph.stage(id)));
        let is_long =
            stage.volume_of(stage.reduced_vars()) >= SHORT && !cost.is_small_window(stage);
        is_long.then(|| Self::new(&cost, flow, id, stage, None))?
    }

    fn new(
        cost: &CostModel<'_>,
        flow: &Dataflow,
        value: ValueId,
        stage: &Stage,
        inner: Option<VarSet>,
    ) -> Option<Self> {
        let (graph, exprs, reduced) = (cost.graph, &cost.graph.exprs, stage.reduced_vars());
        let Kind::Apply(Primitive::Function(Function::Mul), sides) = &exprs[stage.body].kind else {
            return None;
        };
        let (source, read) = cost.matrix_read(stage)?;
        let reads_it = |&side: &ExprId| {
            let mut loads = graph.loads(&[side]).filter(|load| load.0 == source);
            loads.any(|(_, at)| {
                cost.pattern(source, at, stage.extents.len()).strides == read.strides
            })
        };
        let first = sides.iter().position(reads_it)?;
        let (matrix, other, ty) = (sides[first], sides[1 - first], exprs[stage.body].ty);
        let element = graph.value(source).element;
        let dot = match ty {
            ComputeType::I32 | ComputeType::U32 => None,
            ComputeType::F32 if element.integer_range().is_some() => None,
            ComputeType::F32 if is_bf16(graph, matrix) && is_bf16(graph, other) => {
                Some(Some(Dot::Bf16).filter(|&dot| cost.target.dots.contains(dot))?)
            }
            _ => return None,
        };

        // A scale or a zero point that follows some of the summed variables makes blocks of the others.
        let smaller = cost
            .reads(stage, matrix)
            .filter(|own| own.irregular.is_empty())
            .map(|own| own.vars() & reduced);
        let scaled = smaller
            .filter(|&vars| vars != read.vars() & reduced)
            .fold(VarSet::EMPTY, |all, own| all | own);
        let summed = inner.unwrap_or(reduced.without(scaled));
        let (is_block, phases) = (summed != reduced, summed.without(read.vars()));
        let dot = match ty {
            ComputeType::F32 => dot,
            _ => Some(integers::choose(exprs, cost.target.dots, [matrix, other], summed)?),
        };
        let is_plain = |&id: &ExprId| match &exprs[id].kind {
            Kind::NonNegative(test) => {
                test.shift.is_none() && test.vars().without(phases).is_empty()
            }
            kind => !matches!(kind, Kind::Call(..) | Kind::Apply(Primitive::Reaches, _)),
        };
        if (summed & read.vars()).is_empty()
            || stage.volume_of(phases) > MOST_PHASES
            || stage.extents.len() + 2 >= VarSet::CAPACITY
            || !exprs.reachable(&[stage.body]).iter().all(is_plain)
        {
            return None;
        }

        let is_constant = |id: &ValueId| {
            matches!(graph.value(*id).home, Home::Operand(_)) && !flow.is_updated(*id)
        };
        let constant: Vec<_> =
            graph.inputs(&[stage.body]).into_iter().filter(is_constant).collect();
        let has_words = constant.contains(&source) && (dot.is_some() || is_block);
        let split = split(stage, &read, summed, dot, has_words);
        let [own, others] = [matrix, other].map(|side| exprs[side].vars & stage.kept_vars());
        let (columns, rows, ranges) = (own.without(others), others.without(own), stage.ranges());
        let mut sum = Self {
            value,
            ranges,
            kept: stage.kept,
            matrix,
            other,
            summed,
            is_block,
            inner: None,
            phases,
            dot,
            split,
            feed: Feed::Any,
            columns,
            rows,
            constant,
        };
        sum.feed = sum.choose_feed(cost, stage, &read, inner.is_some())?;
        Some(sum)
    }

    /// Nothing, if the sum is better left as it is.
    fn choose_feed(
        &self,
        cost: &CostModel<'_>,
        stage: &Stage,
        read: &AccessPattern,
        is_nested: bool,
    ) -> Option<Feed> {
        let (fields, elements) = self.split.map_or((1, 1), |own| (own.fields, own.elements()));
        let is_counted = !(stage.counted & self.summed).is_empty();
        if self.dot.is_some() && self.split.is_none() || is_counted && self.dot == Some(Dot::Bf16) {
            return None;
        }
        let own = self.split.map(|split| split.var);
        let phases = self.phases.iter().filter(|&var| Some(var) != own).collect();
        let terms = stage.volume_of(phases) * elements / fields;
        if !self.is_block {
            let words = stage.volume_of(self.summed) / (terms * fields);
            let feed = cost.feed_of_sum(stage, read, [self.columns, self.rows], words);
            return match (terms, self.dot, feed) {
                (1, Some(_), _) => Some(Feed::Any),
                // A GEMM unpacks floats as it packs them.
                (1, None, _) | (_, None, Feed::Packed(_)) => None,
                _ => Some(feed),
            };
        }
        let is_short = stage.volume_of(self.summed) / fields <= BLOCK_TERMS
            && own.is_none_or(|var| stage.extents[var].is_multiple_of(elements));
        let block_bytes = stage.volume_of(self.summed & read.vars()) * read.unit as usize;
        let may_leave = self.dot.is_none() && !is_nested;
        let blocks = stage.reduced_vars().without(self.summed);
        cost.feed_of_blocks(stage, read, [self.columns, self.rows, blocks], block_bytes, may_leave)
            .filter(|_| is_short)
    }
}

/// The variable whose neighbouring values should share a word. `has_words` if the matrix may be read so.
fn split(
    stage: &Stage,
    read: &AccessPattern,
    summed: VarSet,
    dot: Option<Dot>,
    has_words: bool,
) -> Option<Split> {
    let (fields, unit) = (dot.map_or(1, Dot::fields), read.unit as usize);
    let in_word = summed.iter().find_map(|var| match read.strides[var] {
        // Codes that are shifted out of a whole word.
        0 if unit == WORD_BYTES && dot.is_some() => Some((var, stage.extents[var])),
        _ if unit < WORD_BYTES && has_words && read.is_contiguous(var) => {
            Some((var, WORD_BYTES / unit))
        }
        _ => None,
    });
    let fits = |&(var, elements): &(Var, usize)| {
        elements.is_multiple_of(fields) && elements <= stage.extents[var]
    };
    let longest = || {
        let var = summed
            .iter()
            .max_by_key(|&var| (stage.extents[var].min(16), read.is_contiguous(var)))?;
        Some((var, fields)).filter(|own| dot.is_some() && fits(own))
    };
    let (var, elements) = in_word.filter(fits).or_else(longest)?;
    Some(Split { var, fields, phases: elements / fields })
}
