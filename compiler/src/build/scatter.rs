//! Compound writes of floats in which many points may meet at one element.
//!
//! Applied one by one, they would round after each term: a `bf16` stops growing at 256 ones, and
//! an `f32` at 2^24. So long sums go through one of two kinds of temporary.
//!
//! - A small target gets a *partial sum* for each chunk of the points, and those are then reduced.
//! - Any other gets *wide accumulators*: one for each element, or if most elements are left alone,
//!   one for each point, where the points that meet all use the last one's.
//!
//! Accumulators cost several times the plain write, and most large scatters have no long sum. So
//! where it is cheap the points are counted first, and a flag enables one way or the other.

use indicial_ir::{Edge, ElementType, Function, Position};

use super::Builder;
use crate::error::Result;
use crate::graph::{
    Affine, ComputeType, ExprId, Home, Kind, Positions, Primitive, Range, Ranges, Reduction, Sizes,
    Value, ValueId, Var, VarSet, ranges_of,
};

/// The most terms that are added one after another, as in a `sum` down a column.
const LONGEST_CHAIN: usize = 1 << 10;
/// Up to this many terms, even cheap partial sums gain too little accuracy to be worth a kernel.
const SHORT_CHAIN: usize = 32;
/// Partial sums may have this many elements: always, and if they are few beside the points.
const FEW_PARTIALS: usize = 1 << 10;
const MOST_PARTIALS: usize = 1 << 24;

/// Points are counted by a hash of their element, in a table with an entry for this many.
const POINTS_PER_COUNT: usize = 64;

/// `base[target] operator= body`, at every point in scope.
#[derive(Clone)]
pub struct Scatter {
    pub base: ValueId,
    pub operator: Function,
    pub target: Positions,
    pub body: ExprId,
    /// At most this many points meet at one element.
    pub duplicates: usize,
    /// A scalar without which nothing is written.
    pub flag: Option<ExprId>,
}

/// What points that meet have in common, leaving out the axes that only multiply the work.
struct Key {
    at: Positions,
    shape: Sizes,
    /// The variables that it depends on, and a loop over just those.
    vars: VarSet,
    ranges: Ranges,
}

/// The points that may meet, cut into chunks of at most [`LONGEST_CHAIN`].
struct Chunks {
    /// The variables that have one value in a chunk.
    outer: VarSet,
    /// The variable of which a chunk takes `step` values.
    split: Var,
    step: usize,
    count: usize,
}

/// How one wide accumulator holds a total.
#[derive(Clone, Copy)]
enum Accumulator {
    Plain(ComputeType),
    /// As [`Primitive::AddCompensated`] does, in this type of pair.
    Compensated(ComputeType),
}

/// Where the wide accumulators lie.
struct Slots {
    shape: Sizes,
    /// The accumulator of each point of the scatter.
    of_point: Positions,
    /// A loop over all the accumulators: its ranges, the one that each point starts, the one that
    /// holds that point's total in the end, and the element of the target.
    ranges: Ranges,
    started: Positions,
    finished: Positions,
    element: Positions,
}

impl Builder<'_> {
    /// A bound on how many points write one element, given the `coordinates` before edge forms.
    pub(super) fn most_duplicates(
        &self,
        coordinates: &[ExprId],
        positions: &[Position],
        shape: &[usize],
    ) -> usize {
        let exprs = &self.graph.exprs;
        let (mut free, mut used) = (VarSet::from_iter(0..self.ranges.len()), VarSet::EMPTY);
        let mut choices = 1usize;
        for ((&coordinate, position), &length) in coordinates.iter().zip(positions).zip(shape) {
            let (dividend, divisor) = match &exprs[coordinate].kind {
                Kind::Apply(Primitive::Function(Function::Div), sides) => {
                    (sides[0], exprs.as_integer(sides[1]))
                }
                _ => (coordinate, Some(1)),
            };
            let (Some(affine), Some(divisor)) = (exprs.as_affine(dividend), divisor) else {
                continue;
            };
            // Given the other variables, each value of the affine fixes these.
            let longest = affine.vars().iter().max_by_key(|&var| self.ranges[var].len());
            let fixed = match affine.is_injective(&self.ranges) {
                true => affine.vars(),
                false => longest.into_iter().collect(),
            };
            let (least, greatest) = affine.interval(&self.ranges);
            let (span, length) = (greatest - least + 1, length as i128);
            let reduced = match position.edge {
                None => 1,
                Some(Edge::Clamp) => 1 + (-least).max(0) + (greatest + 1 - length).max(0),
                Some(_) if length == 1 => span,
                Some(Edge::Wrap | Edge::Reflect) => 2 + span / (length - 1),
            };
            // Division rounds towards zero, so twice as many values give 0.
            let divided = if divisor == 1 { 1 } else { 2 * i128::from(divisor).abs() };
            let values = usize::try_from(reduced.saturating_mul(divided)).unwrap_or(usize::MAX);
            if (affine.vars() & used).is_empty() && values < self.volume(fixed) {
                (free, used) = (free.without(fixed), used | affine.vars());
                choices *= values.max(1);
            }
        }
        self.volume(free).saturating_mul(choices)
    }

    /// The version of the scatter's base afterwards.
    pub(super) fn accumulate(&mut self, scatter: &Scatter) -> Result<ValueId> {
        let &Scatter { base, operator, body, duplicates, .. } = scatter;
        let Value { shape, element, .. } = self.graph.value(base).clone();
        let is_sum = matches!(operator, Function::Add | Function::Sub);
        let rounds_often = element.is_half() && duplicates > 1;
        let (elements, points) = (shape.iter().product::<usize>(), self.volume(self.all_vars()));
        if is_sum && (rounds_often || duplicates > SHORT_CHAIN) {
            let chunks = self.chunks(scatter);
            let room = (points / 4).clamp(FEW_PARTIALS, MOST_PARTIALS);
            if chunks.as_ref().map_or(1, |chunks| chunks.count).saturating_mul(elements) <= room {
                self.rely_on_lengths(self.all_vars());
                return self.through_partial_sums(scatter, chunks.as_ref());
            }
        }
        let is_long = is_sum && duplicates > LONGEST_CHAIN;
        if !is_long && !rounds_often {
            return Ok(self.written(base, Some(operator.into()), body, scatter.target.clone()));
        }
        self.rely_on_lengths(self.all_vars());
        let accumulator = match ComputeType::of(element) {
            ty if !is_long => Accumulator::Plain(ty),
            ComputeType::F32 if self.adds_in_f64 => Accumulator::Plain(ComputeType::F64),
            ComputeType::C32 if self.adds_in_f64 => Accumulator::Plain(ComputeType::C64),
            ComputeType::F32 | ComputeType::C32 => Accumulator::Compensated(ComputeType::C32),
            _ => Accumulator::Compensated(ComputeType::C64),
        };
        let (mut scatter, key) = (scatter.clone(), self.key(scatter));
        let is_sparse = elements > points;
        if !element.is_half() && (is_sparse || self.volume(key.vars) <= points / 4) {
            let [is_crowded, is_calm] = self.crowding(&key)?;
            let plain = self.only_if(Some(is_calm), body, operator.into());
            scatter.base = self.written(base, Some(operator.into()), plain, scatter.target.clone());
            scatter.flag = Some(is_crowded);
        }
        let slots = match is_sparse {
            true => self.slot_for_each_point(&scatter, &key),
            false => self.slot_for_each_element(&scatter),
        };
        Ok(self.through_wide_accumulators(&scatter, accumulator, &slots))
    }

    fn key(&mut self, scatter: &Scatter) -> Key {
        let (meeting, exprs) = (self.meeting_vars(scatter), &mut self.graph.exprs);
        let axes = scatter.target.iter().zip(&self.graph.values[scatter.base.get()].shape);
        let (mut at, mut shape): (Positions, Sizes) = axes
            .filter(|(at, _)| exprs.as_affine(**at).is_none_or(|at| !at.is_injective(&self.ranges)))
            .map(|(&at, &length)| (at, length))
            .unzip();
        let vars = at.iter().fold(meeting, |vars, &at| vars | exprs[at].vars);
        for var in vars.without(meeting).iter() {
            at.insert(0, exprs.var(var, &self.ranges));
            shape.insert(0, self.ranges[var].len());
        }
        let pinned =
            |(var, &all): (Var, &Range)| if vars.contains(var) { all } else { Range::new(0, 1) };
        Key { at, shape, vars, ranges: self.ranges.iter().enumerate().map(pinned).collect() }
    }

    /// Whether more than [`LONGEST_CHAIN`] points may have one key, and the opposite.
    fn crowding(&mut self, key: &Key) -> Result<[ExprId; 2]> {
        let mut hash = self.graph.exprs.integer(0);
        for (&position, &length) in key.at.iter().zip(&key.shape) {
            let outer = self.apply_to(Function::Mul, hash, length as i64);
            hash = self.apply(Function::Add, &[outer, position]);
        }
        let keys = key.shape.iter().product::<usize>();
        let entries = keys.min((self.volume(key.vars) / POINTS_PER_COUNT) | 1);
        if entries < keys {
            hash = self.apply_to(Primitive::Modulo, hash, entries as i64);
        }
        // A count in floats stalls far above the limit, and needs no 64-bit integers.
        let [one, limit] =
            [1, LONGEST_CHAIN].map(|n| self.graph.exprs.number(ComputeType::F32, n as f64));
        let counts = self.zeros([entries][..].into(), ComputeType::F32);
        let counts = self.over(key.ranges.clone(), |this| {
            this.written(counts, Some(Function::Add.into()), one, [hash][..].into())
        });
        self.over(ranges_of(&[entries]), |this| {
            let each = this.graph.exprs.each_var(&this.ranges);
            let count = this.graph.load(counts, each);
            let most = this.reduce(Reduction::Max, this.graph.exprs[count].vars, count)?;
            Ok([Function::Gt, Function::Le].map(|test| {
                let flag = this.apply(test, &[most, limit]);
                this.graph.store(&this.ranges, flag, this.statement)
            }))
        })
    }

    /// `term` if there is no flag or it holds, and else one that `operator` ignores.
    fn only_if(&mut self, flag: Option<ExprId>, term: ExprId, operator: Primitive) -> ExprId {
        let (Some(flag), Some(idle)) = (flag, operator.idle_term()) else { return term };
        let idle = self.graph.exprs.number(self.graph.exprs[term].ty, idle);
        self.apply(Primitive::Select, &[flag, term, idle])
    }

    /// `base[target] = body`, unless there is a flag and it is false.
    fn assigned_if(
        &mut self,
        flag: Option<ExprId>,
        base: ValueId,
        body: ExprId,
        target: &Positions,
    ) -> ValueId {
        let old = self.graph.load(base, target.clone());
        let body = flag.map_or(body, |flag| self.apply(Primitive::Select, &[flag, body, old]));
        self.written(base, None, body, target.clone())
    }

    /// A temporary with arbitrary contents, of which only what is written may be used.
    fn blank(&mut self, shape: Sizes, element: ElementType) -> ValueId {
        let (home, statement) = (Home::Temporary, self.statement);
        self.graph.push(Value { shape, element, home, stage: None, statement })
    }

    fn zeros(&mut self, shape: Sizes, ty: ComputeType) -> ValueId {
        self.graph.filled(shape, ty, 0.0, self.statement)
    }

    /// The variables in which two points may differ and yet write one element.
    fn meeting_vars(&self, scatter: &Scatter) -> VarSet {
        self.all_vars().without(self.graph.independent_vars(&scatter.target, &self.ranges))
    }

    /// Runs `build` with other variables in scope.
    pub(super) fn over<R>(&mut self, ranges: Ranges, build: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.ranges, ranges);
        let built = build(self);
        self.ranges = outer;
        built
    }

    /// None if one chunk is short enough.
    fn chunks(&self, scatter: &Scatter) -> Option<Chunks> {
        if scatter.duplicates <= LONGEST_CHAIN {
            return None;
        }
        let (mut outer, mut inner) = (self.meeting_vars(scatter), 1);
        while let Some(split) = outer.iter().last() {
            outer = outer.without(VarSet::from_iter([split]));
            let (length, step) = (self.ranges[split].len(), LONGEST_CHAIN / inner);
            if length > step {
                let count = self.volume(outer) * length.div_ceil(step);
                return Some(Chunks { outer, split, step, count });
            }
            inner *= length;
        }
        None
    }

    fn through_partial_sums(
        &mut self,
        scatter: &Scatter,
        chunks: Option<&Chunks>,
    ) -> Result<ValueId> {
        let (shape, ty) =
            (self.graph.value(scatter.base).shape.clone(), self.graph.exprs[scatter.body].ty);
        let count = chunks.map_or(1, |chunks| chunks.count);
        let mut partials = self.zeros([count].into_iter().chain(shape.clone()).collect(), ty);
        // The totals are negated and then subtracted, which leaves an untouched -0 as it is.
        let negated = if scatter.operator == Function::Add { Function::Sub } else { Function::Add };
        if let Some(chunks) = chunks {
            if self.ranges.len() == VarSet::CAPACITY {
                return Err(self.overflow());
            }
            let (length, step) = (self.ranges[chunks.split].len(), chunks.step);
            let whole = length / step;
            for (numbers, terms) in [(0..whole, step), (whole..whole + 1, length % step)] {
                if terms > 0 {
                    partials = self.add_chunks(partials, negated, scatter, chunks, numbers, terms);
                }
            }
        } else {
            let first = self.graph.exprs.integer(0);
            let target = [first].into_iter().chain(scatter.target.iter().copied()).collect();
            partials = self.written(partials, Some(negated.into()), scatter.body, target);
        }

        self.over(ranges_of(&shape), |this| {
            let each = this.graph.exprs.each_var(&this.ranges);
            this.ranges.push(Range::new(0, count));
            let chunk = this.graph.exprs.var(each.len(), &this.ranges);
            let at = [chunk].into_iter().chain(each.iter().copied()).collect();
            let partial = this.graph.load(partials, at);
            let total = this.reduce(Reduction::Sum, this.graph.exprs[chunk].vars, partial)?;
            this.ranges.pop();
            Ok(this.written(scatter.base, Some(Function::Sub.into()), total, each))
        })
    }

    /// Scatters those chunks of the split variable that have these `numbers`, and `terms` values.
    fn add_chunks(
        &mut self,
        partials: ValueId,
        operator: Function,
        scatter: &Scatter,
        &Chunks { outer, split, step, .. }: &Chunks,
        numbers: std::ops::Range<usize>,
        terms: usize,
    ) -> ValueId {
        // Variable 0 counts the chunks, so that threads can share them.
        let (first, along) = (numbers.start as i64, self.ranges[split].len().div_ceil(step));
        let mut ranges: Ranges =
            [Range::new(0, numbers.len())].into_iter().chain(self.ranges.clone()).collect();
        ranges[split + 1].end = terms;
        self.over(ranges, |this| {
            let (exprs, ranges) = (&mut this.graph.exprs, &this.ranges);
            let mut values: Positions = exprs.each_var(ranges)[1..].into();
            let step = step as i64;
            let position = Affine::new([(0, step), (split + 1, 1)], first * step);
            values[split] = exprs.affine(position, ranges);
            let chunk = Affine::row_major(outer.iter().map(|var| var + 1).collect(), ranges);
            let chunk = Affine { offset: first, ..Affine::var(0) }.plus(along as i64, &chunk);
            let mut target = Positions::new();
            target.push(exprs.affine(chunk.expect("the chunks are few"), ranges));
            target.extend(scatter.target.iter().map(|&at| exprs.substitute(at, &values, ranges)));
            let body = exprs.substitute(scatter.body, &values, ranges);
            this.written(partials, Some(operator.into()), body, target)
        })
    }

    fn slot_for_each_element(&mut self, scatter: &Scatter) -> Slots {
        let shape = self.graph.value(scatter.base).shape.clone();
        let (ranges, of_point) = (ranges_of(&shape), scatter.target.clone());
        let each = self.graph.exprs.each_var(&ranges);
        Slots {
            shape,
            of_point,
            ranges,
            started: each.clone(),
            finished: each.clone(),
            element: each,
        }
    }

    fn slot_for_each_point(&mut self, scatter: &Scatter, key: &Key) -> Slots {
        let meeting = self.meeting_vars(scatter);
        let independent = self.all_vars().without(meeting);
        let number = Affine::row_major(meeting, &self.ranges);
        let number = self.graph.exprs.affine(number, &self.ranges);
        let is_short = i32::try_from(self.volume(meeting)).is_ok();
        let ty = if is_short { ComputeType::I32 } else { ComputeType::I64 };
        let (table, held) = (
            self.blank(key.shape.clone(), ty.element()),
            self.apply(Primitive::Convert(ty), &[number]),
        );
        let table = self
            .over(key.ranges.clone(), |this| this.assigned_if(scatter.flag, table, held, &key.at));
        let last = self.graph.load(table, key.at.clone());
        let last = self.signed(last);
        let rest: Positions =
            independent.iter().map(|var| self.graph.exprs.var(var, &self.ranges)).collect();
        let [started, finished] = [number, last]
            .map(|first| [first].into_iter().chain(rest.iter().copied()).collect::<Positions>());
        let lengths = independent.iter().map(|var| self.ranges[var].len());
        Slots {
            shape: [self.volume(meeting)].into_iter().chain(lengths).collect(),
            of_point: finished.clone(),
            ranges: self.ranges.clone(),
            started,
            finished,
            element: scatter.target.clone(),
        }
    }

    fn through_wide_accumulators(
        &mut self,
        scatter: &Scatter,
        accumulator: Accumulator,
        slots: &Slots,
    ) -> ValueId {
        let element = self.graph.value(scatter.base).element;
        let old = self.graph.load(scatter.base, slots.element.clone());
        let total = match accumulator {
            Accumulator::Compensated(_) if element.is_complex() => {
                let parts = [Function::Re, Function::Im].map(|part| {
                    let [old, term] = [old, scatter.body].map(|whole| self.apply(part, &[whole]));
                    self.wide_total(scatter, accumulator, slots, old, term)
                });
                self.apply(Function::Complex, &parts)
            }
            _ => self.wide_total(scatter, accumulator, slots, old, scatter.body),
        };
        self.over(slots.ranges.clone(), |this| {
            let total = this.apply(Primitive::Convert(ComputeType::of(element)), &[total]);
            let total = this.narrow(total, element);
            this.assigned_if(scatter.flag, scatter.base, total, &slots.element)
        })
    }

    /// Starts accumulators at `old` and applies each `term`. Gives the total, in the slots' loop.
    fn wide_total(
        &mut self,
        &Scatter { operator, flag, .. }: &Scatter,
        accumulator: Accumulator,
        slots: &Slots,
        old: ExprId,
        mut term: ExprId,
    ) -> ExprId {
        let (ty, primitive) = match accumulator {
            Accumulator::Plain(ty) => (ty, operator.into()),
            Accumulator::Compensated(ty) => (ty, Primitive::AddCompensated),
        };
        if primitive == Primitive::AddCompensated && operator == Function::Sub {
            term = self.apply(Function::Neg, &[term]);
        }
        let [old, term] = [old, term].map(|value| self.apply(Primitive::Convert(ty), &[value]));
        let blank = self.blank(slots.shape.clone(), ty.element());
        let first = self
            .over(slots.ranges.clone(), |this| this.assigned_if(flag, blank, old, &slots.started));
        let term = self.only_if(flag, term, primitive);
        let last = self.written(first, Some(primitive), term, slots.of_point.clone());
        let total = self.graph.load(last, slots.finished.clone());
        match accumulator {
            Accumulator::Plain(_) => total,
            Accumulator::Compensated(_) => self.apply(Function::Re, &[total]),
        }
    }
}
