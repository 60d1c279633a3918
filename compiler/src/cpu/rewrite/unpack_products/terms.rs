//! Writes a sum again, in terms that each take a word of the matrix.

use std::collections::BTreeSet;

use indicial_ir::{ElementType, Function, TensorId};
use rustc_hash::FxHashMap;

use super::feed;
use super::fields::Fields;
use super::integers::{self, code, fits_signed};
use super::sum::{Split, Sum, factors, product, volume};
use crate::cpu::Target;
use crate::cpu::cost::{CostModel, Feed, GEMM_ROWS};
use crate::graph::{
    Affine, ComputeType, Dot, ExprId, Graph, Kind, Primitive, Range, Ranges, Reduction, Var,
    VarSet, WORD_BYTES,
};

struct Terms<'a> {
    graph: &'a mut Graph,
    target: &'a Target,
    sum: &'a Sum,
    statement: TensorId,
    /// The sum's own, but the split variable counts words. The `phase` and the `field` come last.
    ranges: Ranges,
    phase: Var,
    field: Var,
    /// The summed variables that are written out.
    unrolled: VarSet,
}

pub fn rewrite(graph: &mut Graph, target: &Target, sum: &Sum) {
    let (mut ranges, statement) = (sum.ranges.clone(), graph.value(sum.value).statement);
    let is_fixed =
        |var: Var| sum.summed.contains(var) || sum.feed == Feed::Depth(var) && sum.is_block;
    if (0..ranges.len()).any(|var| ranges[var].is_counted && is_fixed(var)) {
        return graph.counting.iter_mut().for_each(|counting| counting.is_baked = true);
    }
    let (phase, field) = (ranges.len(), ranges.len() + 1);
    let lengths = sum.split.map_or([1, 1], |split| [split.phases, split.fields]);
    ranges.extend(lengths.map(|length| Range::new(0, length)));
    sum.split.inspect(|split| ranges[split.var].end /= split.elements());
    let mut unrolled = if sum.is_block { sum.summed } else { sum.phases };
    unrolled.insert(phase);

    let mut terms = Terms { graph, target, sum, statement, ranges, phase, field, unrolled };
    let total = terms.total();
    graph.replace_reduction(sum.value, total);
}

/// A sum over those of `vars` that have several values.
fn summed(
    graph: &mut Graph,
    ranges: &[Range],
    vars: VarSet,
    body: ExprId,
    statement: TensorId,
) -> ExprId {
    let vars: VarSet = vars.iter().filter(|&var| ranges[var].len() > 1).collect();
    if volume(vars, ranges) <= WORD_BYTES {
        return graph.exprs.unrolled(Reduction::Sum, vars, body, ranges);
    }
    graph.reduce(ranges, Reduction::Sum, vars, body, statement)
}

impl Terms<'_> {
    fn apply(&mut self, primitive: impl Into<Primitive>, arguments: &[ExprId]) -> ExprId {
        self.graph.exprs.apply(primitive, arguments, &self.ranges)
    }

    fn fields(&mut self) -> Fields<'_> {
        Fields {
            graph: self.graph,
            ranges: &self.ranges,
            var: self.field,
            statement: self.statement,
        }
    }

    /// The variables that tell apart the terms of one word.
    fn phases(&self) -> VarSet {
        (self.sum.phases | VarSet::from_iter([self.phase]))
            .without(self.sum.split.map(|own| own.var).into_iter().collect())
    }

    /// The terms of one word come together, so that the word need not stay in a register.
    fn each_term(&mut self, id: ExprId) -> Vec<ExprId> {
        let (phases, exprs) = (self.phases(), &mut self.graph.exprs);
        let words = exprs.at_each_point(id, self.unrolled.without(phases), &self.ranges);
        words.into_iter().flat_map(|word| exprs.at_each_point(word, phases, &self.ranges)).collect()
    }

    /// The sum over the variables that are not written out.
    fn looped(&mut self, body: ExprId) -> ExprId {
        let vars: VarSet = (self.sum.kept..self.phase).collect();
        let body = self.packed(body);
        summed(self.graph, &self.ranges, vars.without(self.unrolled), body, self.statement)
    }

    fn packed(&mut self, id: ExprId) -> ExprId {
        let Feed::Packed(lanes) = self.sum.feed else { return id };
        feed::pack_loads(
            self.graph,
            self.target,
            &self.ranges,
            id,
            lanes,
            self.sum.rows,
            self.statement,
        )
    }

    fn total(&mut self) -> ExprId {
        let sum = self.sum;
        let (products, correction) = match sum.dot {
            None => (self.of_floats(), None),
            Some(Dot::Bf16) => (self.of_halves(), None),
            Some(dot) => self.of_integers(dot),
        };
        let own_type = Primitive::Convert(self.graph.exprs[sum.matrix].ty);
        if let Some((_, load)) = sum.inner {
            let (block, outer) =
                (self.apply(own_type, &[products]), self.graph.stage(sum.value).body);
            // Each scale in turn then multiplies the block's sum in place, and needs no register of its own.
            let mut all = factors(self.graph, sum.value, outer);
            all.sort_by_key(|&own| {
                (
                    !self.graph.exprs.reachable(&[own]).contains(&load),
                    (self.graph.exprs[own].vars & sum.columns).is_empty(),
                )
            });
            let body = product(self.graph, all, &self.ranges).expect("there is a factor");
            let body = self
                .graph
                .exprs
                .rebuilt(body, &self.ranges, |_, own| (own == load).then_some(block));
            return self.looped(body);
        }
        let total = self.looped(products);
        let total =
            correction.map_or(total, |correction| self.apply(Function::Add, &[total, correction]));
        let total = self.apply(own_type, &[total]);
        self.left_over().map_or(total, |rest| self.apply(Function::Add, &[total, rest]))
    }

    /// The sum of the last few products, which fill no word.
    fn left_over(&mut self) -> Option<ExprId> {
        let (sum, mut ranges) = (self.sum, self.sum.ranges.clone());
        let (var, elements) = sum.split.map(|split| (split.var, split.elements()))?;
        let start = ranges[var].end / elements * elements;
        ranges[var].end = Some(ranges[var].end - start).filter(|&rest| rest > 0)?;
        let exprs = &mut self.graph.exprs;
        let position = exprs.affine(Affine::new([(var, 1)], start as i64), &ranges);
        let product = exprs.apply(Function::Mul, &[sum.matrix, sum.other], &sum.ranges);
        let product = exprs.replaced(product, var, position, &ranges);
        Some(summed(self.graph, &ranges, sum.summed, product, self.statement))
    }

    /// A factor over words, phases and fields. If `reads_words`, its loads come from those.
    fn split(&mut self, id: ExprId, reads_words: bool) -> ExprId {
        let Some(split @ Split { var, phases, .. }) = self.sum.split else { return id };
        let within = Affine::new([(self.phase, 1), (self.field, phases as i64)], 0);
        let position = within.clone().plus(split.elements() as i64, &Affine::var(var));
        let [within, position] = [within, position.expect("it is small")]
            .map(|own| self.graph.exprs.affine(own, &self.ranges));
        let id = self.graph.exprs.replaced(id, var, position, &self.ranges);
        let loads = self.graph.exprs.reachable(&[id]).into_iter().filter(|_| reads_words);
        let fields: FxHashMap<_, _> =
            loads.filter_map(|load| Some((load, self.through_word(load, within)?))).collect();
        self.graph.exprs.with_parts(id, &fields, &self.ranges)
    }

    /// If a load is `within` a word of an operand: the same from that word, or for a `bf16` the word.
    fn through_word(&mut self, load: ExprId, within: ExprId) -> Option<ExprId> {
        let Kind::Load(source, mut at) = self.graph.exprs[load].kind.clone() else { return None };
        let (value, exprs, elements) =
            (self.graph.value(source), &self.graph.exprs, self.sum.split?.elements());
        let (element, vars) = (value.element, exprs[within].vars);
        let is_inside = |(&at, &length): (&ExprId, &usize)| {
            exprs.as_affine(at).is_some_and(|own| own.is_within(length, &self.ranges))
        };
        let has_fields = match self.sum.dot {
            Some(Dot::Bf16) => element == ElementType::Bf16,
            _ => element.integer_range().is_some(),
        };
        if !has_fields
            || !self.sum.constant.contains(&source)
            || element.bytes() * elements != WORD_BYTES
            || !at.iter().zip(&value.shape).all(is_inside)
        {
            return None;
        }
        let axis = at.iter().position(|&own| !(exprs[own].vars & vars).is_empty())?;
        let strides = CostModel::new(self.graph, self.target).plain_layout(source).strides;
        let is_counted = self.graph.counted_axes(source).contains(axis);
        at[axis] = self.apply(Function::Sub, &[at[axis], within]);
        let is_start = at.iter().all(|&own| (self.graph.exprs[own].vars & vars).is_empty());
        if strides[axis] != element.bytes() as i64 || is_counted || !is_start {
            return None;
        }
        let view = self.graph.view_words(source, axis);
        let word = self.graph.load(view, at);
        if element == ElementType::Bf16 {
            return Some(word);
        }
        let bits = self.graph.exprs.apply_to(
            Function::Mul,
            within,
            8 * element.bytes() as i64,
            &self.ranges,
        );
        let bits = self.apply(Primitive::Convert(ComputeType::I32), &[bits]);
        let shifted = self.apply(Function::Shr, &[word, bits]);
        Some(self.apply(Primitive::Narrow(element), &[shifted]))
    }

    /// The other side in each term, from a copy if that is faster to read.
    fn others(&mut self, id: ExprId) -> Vec<ExprId> {
        let (cost, vars) = (CostModel::new(self.graph, self.target), self.graph.exprs[id].vars);
        let last = match self.sum.feed {
            _ if self.sum.columns.is_empty() || (vars & self.unrolled).is_empty() => {
                return self.each_term(id);
            }
            Feed::Depth(lanes) => VarSet::from_iter([lanes]),
            _ if cost.as_plain_load(id).is_some() => return self.each_term(id),
            _ => self.unrolled,
        };
        let order: Vec<_> = vars.without(last).iter().chain((vars & last).iter()).collect();
        let copy = self.graph.store_in_order(&self.ranges, id, &order, self.statement);
        self.each_term(copy)
    }

    /// The matrix's word in each term, as `word` makes it, with its bias.
    fn words(
        &mut self,
        id: ExprId,
        word: impl Fn(&mut Fields<'_>, ExprId) -> (ExprId, i64),
    ) -> Vec<(ExprId, i64)> {
        let (phases, is_whole) =
            (self.phases(), self.sum.split.is_none_or(|own| !self.sum.phases.contains(own.var)));
        let repays_unpacking =
            volume(phases, &self.ranges) == 1 || volume(self.sum.rows, &self.ranges) >= GEMM_ROWS;
        if let (Feed::Packed(lanes), true) = (self.sum.feed, repays_unpacking && is_whole) {
            let each =
                self.graph.exprs.at_each_point(id, phases, &self.ranges).into_iter().map(|phase| {
                    let (word, bias) = word(&mut self.fields(), phase);
                    let copy = feed::pack(self.graph, &self.ranges, word, lanes, self.statement);
                    (
                        self.graph.exprs.at_each_point(
                            copy,
                            self.unrolled.without(phases),
                            &self.ranges,
                        ),
                        bias,
                    )
                });
            let each: Vec<_> = each.collect();
            return (0..each[0].0.len())
                .flat_map(|n| each.iter().map(move |own| (own.0[n], own.1)))
                .collect();
        }
        let id = self.packed(id);
        self.each_term(id).into_iter().map(|term| word(&mut self.fields(), term)).collect()
    }

    /// The products of the pairs, added in order to `start`.
    fn chain(&mut self, dot: Option<Dot>, pairs: &[[ExprId; 2]], start: Option<ExprId>) -> ExprId {
        let (first, next) = dot.map_or((Function::Mul.into(), Primitive::MulAdd), |dot| {
            (Primitive::Dot(dot), Primitive::DotAdd(dot))
        });
        let total = pairs.iter().fold(start, |total, &[a, b]| {
            Some(match total {
                Some(total) => self.apply(next, &[a, b, total]),
                None => self.apply(first, &[a, b]),
            })
        });
        total.expect("there is a term")
    }

    fn of_floats(&mut self) -> ExprId {
        let sum = self.sum;
        let is_scale = |own: &ExprId| (self.graph.exprs[*own].vars & sum.summed).is_empty();
        let (scales, codes): (Vec<_>, Vec<_>) =
            factors(self.graph, sum.value, sum.matrix).into_iter().partition(is_scale);
        let codes =
            product(self.graph, codes, &self.ranges).expect("the matrix has the summed variables");
        let [codes, other] =
            [(codes, true), (sum.other, false)].map(|(side, words)| self.split(side, words));
        let codes = feed::with_full_tables(self.graph, &self.ranges, codes, self.statement);
        let codes = self.packed(codes);
        let (codes, others) = (self.each_term(codes), self.others(other));
        let pairs: Vec<_> = codes.into_iter().zip(others).map(<[_; 2]>::from).collect();
        let total = self.chain(None, &pairs, None);
        scales.into_iter().fold(total, |total, scale| self.apply(Function::Mul, &[total, scale]))
    }

    fn of_halves(&mut self) -> ExprId {
        let word = |fields: &mut Fields<'_>, id: ExprId| {
            let is_word = matches!(fields.graph.exprs[id].kind, Kind::Load(value, _) if fields.graph.word_views.contains_key(&value));
            (if is_word { id } else { fields.halves(id) }, 0)
        };
        let [matrix, other] = [self.sum.matrix, self.sum.other].map(|side| {
            let exprs = &self.graph.exprs;
            self.split(side, exprs[side].cost == 0)
        });
        let other = word(&mut self.fields(), other).0;
        let (words, others) = (self.words(matrix, word), self.others(other));
        let pairs: Vec<_> =
            words.into_iter().zip(others).map(|(word, other)| [word.0, other]).collect();
        self.chain(Some(Dot::Bf16), &pairs, None)
    }

    /// With what the offsets add to a sum that is no block.
    fn of_integers(&mut self, dot: Dot) -> (ExprId, Option<ExprId>) {
        let (sum, exprs, width) = (self.sum, &self.graph.exprs, u32::BITS / dot.fields() as u32);
        let (codes, zero_point) = code(exprs, sum.matrix, sum.summed);
        let (other, other_zero_point) = match fits_signed(exprs, sum.other, width) {
            true => (sum.other, None),
            false => code(exprs, sum.other, sum.summed),
        };
        // An offset of the other side costs a second pass over the matrix, so that side keeps its sign.
        let is_swapped = dot == Dot::MixedBytes && !fits_signed(exprs, other, width);
        let is_unsigned = matches!(dot, Dot::MixedBytes | Dot::SmallBytes) && !is_swapped;

        let other = self.split(other, self.ranges[self.phase].len() == 1);
        let mut fields = self.fields();
        let (other, other_bias) =
            if is_swapped { fields.unsigned(other) } else { fields.signed(other, true) };
        let ones = fields.repeated(1).into();
        let (others, codes) = (self.others(other), self.split(codes, true));
        let words = self.words(codes, |fields, id| {
            if is_unsigned { fields.unsigned(id) } else { fields.signed(id, false) }
        });
        let paired = |words: &[ExprId], others: &[ExprId]| -> Vec<_> {
            let each = words.iter().zip(others);
            each.map(|(&word, &other)| if is_swapped { [other, word] } else { [word, other] })
                .collect()
        };
        let ones = vec![self.graph.exprs.wrapped(ComputeType::I32, ones); words.len()];
        let other_offset =
            integers::offset(&mut self.graph.exprs, other_bias, other_zero_point, &self.ranges);
        let (words, biases): (Vec<_>, Vec<_>) = words.into_iter().unzip();

        // Σ (w + a)(x + b) = Σ w x + a Σ (x + b) + b Σ w. The codes in one element may differ in `a`.
        let mut corrections = Vec::new();
        for bias in BTreeSet::from_iter(biases.iter().copied()) {
            let Some(offset) =
                integers::offset(&mut self.graph.exprs, bias, zero_point, &self.ranges)
            else {
                continue;
            };
            let met: Vec<_> =
                others.iter().zip(&biases).filter(|own| *own.1 == bias).map(|own| *own.0).collect();
            let start = other_offset.map(|own| {
                self.graph.exprs.apply_to(
                    Function::Mul,
                    own,
                    (met.len() * dot.fields()) as i64,
                    &self.ranges,
                )
            });
            let total = self.chain(Some(dot), &paired(&ones, &met), start);
            corrections.push(self.offset_times(offset, total));
        }
        if let Some(offset) = other_offset {
            let total = self.chain(Some(dot), &paired(&words, &ones), None);
            corrections.push(self.offset_times(offset, total));
        }
        let correction = corrections.into_iter().reduce(|a, b| self.apply(Function::Add, &[a, b]));
        let (start, correction) =
            if sum.is_block { (correction, None) } else { (None, correction) };
        (self.chain(Some(dot), &paired(&words, &others), start), correction)
    }

    /// An offset times the sum of `terms`, as far as the offset is the same.
    fn offset_times(&mut self, offset: ExprId, terms: ExprId) -> ExprId {
        let total = if self.sum.is_block { terms } else { self.looped(terms) };
        self.apply(Function::Mul, &[offset, total])
    }
}
