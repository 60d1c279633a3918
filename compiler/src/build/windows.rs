//! The sums by which a gradient reaches a tensor that was read at affine positions.
//!
//! As written, `dx[s * h + r] += g[h] * f[r]` is a scatter. Solved for `h`, each element sums its
//! own terms, and so is a convolution that can be blocked. With `r = s * t + phase`, that is
//! `dx[s * q + phase] += g[q - t] * f[s * t + phase]`, which has no term that the stride skips.
//!
//! Near the ends some of those terms do not exist, and their factors are padded as in `masks`.

use indicial_ir::{Function, NodeId, Op, Reducer, Update};

use super::Builder;
use super::masks::Padding;
use crate::error::Result;
use crate::graph::{
    Action, Affine, ExprId, Positions, Range, Ranges, Sizes, Stage, Value, ValueId, Var, VarSet,
};

/// A solved window may have this many times the points of the scatter, since it includes padding.
const MOST_GROWTH: f64 = 8.0;

/// A variable, and what it stands for.
type Change = (Var, Affine);

/// One axis, whose position is `least + stride * pivot + Σ step * other` once each variable with a
/// negative coefficient is reversed.
struct Window {
    axis: usize,
    least: i64,
    pivot: Var,
    stride: i64,
    others: Vec<(Var, i64)>,
    reversed: VarSet,
    /// The values of `q` that reach the axis.
    quotients: Range,
    /// The values of the position that are written, less `least`.
    written: Range,
    /// Its variable, if the stride is more than 1.
    phase: Option<Var>,
}

impl Builder<'_> {
    /// The target and the body of a derived `+=`, over the variables that it leaves in scope.
    pub(super) fn gradient_sum(
        &mut self,
        update: &Update,
        visits: ExprId,
        coordinates: &mut Positions,
        shape: &[usize],
    ) -> Result<(Positions, ExprId)> {
        let exprs = &self.graph.exprs;
        let absent =
            coordinates.iter().fold(self.all_vars(), |vars, &at| vars.without(exprs[at].vars));
        let is_plain = !self.source.has_control_flow
            || absent.is_empty() && exprs.as_number(visits) == Some(1.0);
        let windows = (0..shape.len()).filter(|_| is_plain).filter_map(|axis| {
            self.window(
                axis,
                coordinates,
                update.positions[axis].edge.is_none().then_some(shape[axis]),
            )
        });
        let windows: Vec<_> = windows.collect();
        let body = match is_plain {
            false => self.sum_for_each_position(update.value, visits, absent, coordinates)?,
            true if windows.is_empty() => self.lower(update.value)?,
            true => self.solve(update.value, windows, coordinates)?,
        };

        let mut target = self.over_edges(coordinates, &update.positions, shape);
        let plain = (0..shape.len()).filter(|&axis| update.positions[axis].edge.is_none());
        let (at, lengths): (Positions, Sizes) =
            plain.map(|axis| (target[axis], shape[axis])).unzip();
        let inside = self.is_inside(&at, &lengths);
        // A tuple outside adds 0 to the nearest element.
        self.clamp_affine(&mut target, shape);
        Ok((target, self.or_zero(inside, body)))
    }

    /// If `value` is a sum, brings its indices into scope. Gives their variables and its term.
    fn enter_sum(&mut self, value: NodeId) -> Result<(VarSet, NodeId)> {
        let (block, inner) = (&self.source.block, self.without_widening(value));
        match &block.node(inner).op {
            Op::Reduce { reducer: Reducer::Sum, over, body }
                if over
                    .iter()
                    .all(|&own| self.bound.size(own) > 0 && block.bounds(own).is_whole()) =>
            {
                Ok((self.enter(over.iter().copied())?, *body))
            }
            _ => Ok((VarSet::EMPTY, inner)),
        }
    }

    /// Sums over the variables that are `absent` from the positions, as those of a loop or of a
    /// bound may be, and takes them out of scope. The terms of sparse rows stay apart.
    fn sum_for_each_position(
        &mut self,
        value: NodeId,
        visits: ExprId,
        absent: VarSet,
        coordinates: &mut Positions,
    ) -> Result<ExprId> {
        let kept = self.all_vars().without(absent);
        let (summed, term) = self.enter_sum(value)?;
        if self.graph.exprs.sparse_keys(visits).is_some() {
            let term = self.lower(term)?;
            return Ok(self.or_zero(visits, term));
        }
        let sum = self.sum_of_visits(summed | absent, visits, term)?;
        let sum = self.narrow(sum, self.bound.element(value));
        let mut values: Positions = smallvec::smallvec![sum; self.ranges.len()];
        self.ranges = kept.iter().map(|var| self.ranges[var]).collect();
        for (new, old) in kept.iter().enumerate() {
            values[old] = self.graph.exprs.var(new, &self.ranges);
        }
        for coordinate in coordinates.iter_mut() {
            *coordinate = self.graph.exprs.substitute(*coordinate, &values, &self.ranges);
        }
        Ok(self.graph.exprs.substitute(sum, &values, &self.ranges))
    }

    /// Whether `base` is all zeros and a sum puts one term on each, given that its points all
    /// write different elements.
    pub(super) fn replaces_zeros(&self, update: &Update, base: ValueId, target: &[ExprId]) -> bool {
        let (Value { shape, stage, .. }, exprs) = (self.graph.value(base), &self.graph.exprs);
        let is_zeros =
            |stage: &Stage| stage.action == Action::Map && exprs.as_number(stage.body) == Some(0.0);
        let covers = |(&at, &length): (&ExprId, &usize)| {
            exprs.as_affine(at).is_some_and(|at| {
                at.is_within(length, &self.ranges) && self.volume(at.vars()) == length
            })
        };
        update.operator == Some(Function::Add)
            && stage.as_ref().is_some_and(is_zeros)
            && target.iter().zip(shape).all(covers)
            && self.volume(self.all_vars()) == shape.iter().product::<usize>()
    }

    /// The cheapest way to solve one axis, if its tuples overlap or leave its `length`.
    fn window(&self, axis: usize, coordinates: &[ExprId], length: Option<usize>) -> Option<Window> {
        let (exprs, ranges) = (&self.graph.exprs, &self.ranges);
        let affine = exprs.as_affine(coordinates[axis]).filter(|own| own.shift.is_none())?;
        let is_shared = |other: usize| {
            other != axis && !(exprs[coordinates[other]].vars & affine.vars()).is_empty()
        };
        let is_plain = affine.is_injective(ranges)
            && length.is_none_or(|length| affine.is_within(length, ranges));
        if is_plain || (0..coordinates.len()).any(is_shared) {
            return None;
        }
        let (least, greatest) = affine.interval(ranges);
        let (first, last) = length
            .map_or((least, greatest), |length| (least.max(0), greatest.min(length as i128 - 1)));
        let written = Range::new((first - least) as usize, (last + 1 - least).max(0) as usize);
        let candidates = affine.terms.iter().filter_map(|&(pivot, coefficient)| {
            let others: Vec<_> = affine
                .terms
                .iter()
                .filter(|term| term.0 != pivot)
                .map(|&(var, step)| (var, step.abs()))
                .collect();
            let stride = coefficient.unsigned_abs() as usize;
            let terms = match others[..] {
                _ if stride == 1 => self.volume(others.iter().map(|other| other.0).collect()),
                [(var, 1)] => ranges[var].len().div_ceil(stride),
                _ => return None,
            };
            let window = Window {
                axis,
                least: least as i64,
                pivot,
                stride: stride as i64,
                others,
                reversed: affine
                    .terms
                    .iter()
                    .filter(|term| term.1 < 0)
                    .map(|term| term.0)
                    .collect(),
                quotients: Range::new(written.start / stride, written.end.div_ceil(stride)),
                written,
                phase: None,
            };
            Some((window.quotients.len() as f64 * stride as f64 * terms as f64, window))
        });
        let (points, window) = candidates.min_by(|a, b| a.0.total_cmp(&b.0))?;
        (!written.is_empty() && points <= MOST_GROWTH * self.volume(affine.vars()) as f64)
            .then_some(window)
    }

    /// The sum for each element. Afterwards each window has one variable, and so one term there.
    fn solve(
        &mut self,
        value: NodeId,
        mut windows: Vec<Window>,
        coordinates: &mut Positions,
    ) -> Result<ExprId> {
        let (outer, element) = (self.ranges.len(), self.bound.element(value));
        let ((mut summed, product), mut factors) = (self.enter_sum(value)?, Vec::new());
        self.factors(product, &mut factors)?;
        self.rely_on_lengths(self.all_vars());
        let mut kept: VarSet = (0..outer).collect();
        let padding = self.change_variables(&mut windows, &mut factors)?;
        for window in &windows {
            let others = window.others.iter().map(|other| other.0).collect();
            (summed, kept) = (summed | others, kept.without(others));
        }
        let sum = self.sum_of_existing_terms(summed, factors, &padding)?;
        let sum = self.narrow(sum, element);
        let sum = self.with_phases_merged(sum, kept, &windows, element);

        // Renumbers the variables that remain, with each pivot now counting what is written.
        let mut ranges = Ranges::new();
        let mut values: Vec<Affine> = vec![Affine::default(); self.ranges.len()];
        for var in kept.iter() {
            let range = windows
                .iter()
                .find(|window| window.pivot == var)
                .map_or(self.ranges[var], |window| window.written);
            if range.len() > 1 {
                values[var] = Affine::var(ranges.len());
                ranges.push(Range::new(0, range.len()));
            }
        }
        self.ranges = ranges;
        let mut values: Positions =
            values.into_iter().map(|value| self.graph.exprs.affine(value, &self.ranges)).collect();
        for coordinate in coordinates.iter_mut() {
            *coordinate = self.graph.exprs.substitute(*coordinate, &values, &self.ranges);
        }
        for window in &windows {
            let (own, start) = (values[window.pivot], window.written.start as i64);
            coordinates[window.axis] = self.apply_to(Function::Add, own, window.least + start);
            values[window.pivot] = self.apply_to(Function::Add, own, start % window.stride);
        }
        Ok(self.graph.exprs.substitute(sum, &values, &self.ranges))
    }

    /// Makes the pivot stand for `q`, counted from the first that matters, and any other for `t`.
    /// Gives what each variable that changes was, in terms of the new ones.
    fn renumber(&mut self, window: &mut Window) -> Result<Vec<Change>> {
        let pivot = window.pivot;
        self.ranges[pivot] = Range::new(0, window.quotients.len());
        let mut old_pivot = Affine { offset: window.quotients.start as i64, ..Affine::var(pivot) };
        let mut changes = Vec::new();
        for &(var, step) in &window.others {
            old_pivot = old_pivot.plus(-step, &Affine::var(var)).ok_or_else(|| self.overflow())?;
            if window.stride > 1 {
                let phase = *window.phase.insert(self.ranges.len());
                if phase == VarSet::CAPACITY {
                    return Err(self.overflow());
                }
                self.ranges.push(Range::new(0, window.stride as usize));
                self.ranges[var].end = self.ranges[var].end.div_ceil(window.stride as usize);
                changes.push((var, Affine::new([(var, window.stride), (phase, 1)], 0)));
            }
        }
        changes.push((pivot, old_pivot));
        Ok(changes)
    }

    /// Rewrites the factors in the variables of `renumber`, with 0 outside the old ranges.
    fn change_variables(
        &mut self,
        windows: &mut [Window],
        factors: &mut Vec<(NodeId, ExprId)>,
    ) -> Result<Padding> {
        let (before, mut changes) = (self.ranges.clone(), Vec::new());
        let written: Positions = factors.iter().map(|factor| factor.1).collect();
        for var in windows.iter().flat_map(|window| window.reversed.iter()) {
            let backwards = Affine::new([(var, -1)], before[var].end as i64 - 1);
            let backwards = self.graph.exprs.affine(backwards, &self.ranges);
            factors.iter_mut().for_each(|factor| factor.1 = self.replace(factor.1, var, backwards));
        }
        for window in windows {
            changes.extend(self.renumber(window)?);
        }
        // Where no factor has a variable, as in a pooling, a factor of its own counts the terms.
        let (node, ty) = (factors[0].0, self.graph.exprs[factors[0].1].ty);
        let mut present = VarSet::EMPTY;
        for (_, factor) in factors.iter_mut() {
            let own = self.graph.exprs[*factor].vars;
            let changes: Vec<_> =
                changes.iter().filter(|change| own.contains(change.0)).cloned().collect();
            let overlaps =
                |(var, value): &Change| (value.vars() & own).iter().any(|other| other != *var);
            *factor = if changes.iter().any(overlaps)
                || changes
                    .iter()
                    .all(|(var, value)| value.is_within(before[*var].end, &self.ranges))
            {
                self.changed(*factor, &changes, &before)
            } else {
                self.padded_copy(*factor, &changes, &before)
            };
            present = present | own;
        }
        for change in changes.iter().filter(|change| !present.contains(change.0)) {
            let one = self.graph.exprs.number(ty, 1.0);
            factors.push((node, self.changed(one, std::slice::from_ref(change), &before)));
        }
        self.padding(&written, &changes, before)
    }

    /// What the changes pad, given the factors as they were `written` and the ranges `before`.
    fn padding(
        &mut self,
        written: &[ExprId],
        changes: &[Change],
        before: Ranges,
    ) -> Result<Padding> {
        let leaves = |(var, value): &&Change| !value.is_within(before[*var].end, &self.ranges);
        let padded: VarSet = changes.iter().filter(leaves).map(|change| change.0).collect();
        let (at, lengths): (Positions, Sizes) = changes
            .iter()
            .map(|(var, value)| {
                (self.graph.exprs.affine(value.clone(), &self.ranges), before[*var].end)
            })
            .unzip();
        let exists = self.is_inside(&at, &lengths);
        let (after, mut is_spoilt) = (std::mem::replace(&mut self.ranges, before), None);
        for &factor in written {
            // A factor that has a padded variable is itself 0 where that is outside.
            if !padded.without(self.graph.exprs[factor].vars).is_empty()
                && let Some(own) = self.may_spoil(factor)?
            {
                is_spoilt =
                    Some(is_spoilt.map_or(own, |any| self.apply(Function::Or, &[any, own])));
            }
        }
        self.ranges = after;
        Ok(Padding { exists, is_spoilt })
    }

    /// `factor` after the changes, and 0 where a variable leaves its range `before`.
    fn changed(&mut self, factor: ExprId, changes: &[Change], before: &[Range]) -> ExprId {
        let mut values = self.graph.exprs.each_var(&self.ranges);
        for (var, value) in changes {
            values[*var] = self.graph.exprs.affine(value.clone(), &self.ranges);
        }
        let (at, lengths): (Positions, Sizes) =
            changes.iter().map(|&(var, _)| (values[var], before[var].end)).unzip();
        let inside = self.is_inside(&at, &lengths);
        let moved = self.graph.exprs.substitute(factor, &values, &self.ranges);
        self.or_zero(inside, moved)
    }

    /// As `changed`, but with the zeros stored, so that the windows stay affine.
    fn padded_copy(&mut self, factor: ExprId, changes: &[Change], before: &[Range]) -> ExprId {
        let (outer, mut shifts, mut at) = (self.ranges.clone(), Vec::new(), Vec::new());
        for (var, value) in changes {
            let (least, greatest) = value.interval(&outer);
            self.ranges[*var] = Range::new(0, (greatest - least + 1) as usize);
            shifts.push((*var, Affine { offset: least as i64, ..Affine::var(*var) }));
            at.push((*var, Affine { offset: value.offset - least as i64, ..value.clone() }));
        }
        let padded = self.changed(factor, &shifts, before);
        let (copy, spans) = (
            self.graph.store_as_read(&self.ranges, padded, self.statement),
            std::mem::replace(&mut self.ranges, outer),
        );
        self.changed(copy, &at, &spans)
    }

    /// `sum`, with each pivot standing for `stride * q + phase`.
    fn with_phases_merged(
        &mut self,
        sum: ExprId,
        kept: VarSet,
        windows: &[Window],
        element: indicial_ir::ElementType,
    ) -> ExprId {
        let window_of = |var: Var| windows.iter().find(|window| window.pivot == var);
        if windows.iter().all(|window| window.phase.is_none()) {
            return sum;
        }
        let mut values: Positions =
            smallvec::smallvec![self.graph.exprs.integer(0); self.ranges.len()];
        let (outer, mut target, mut shape) =
            (std::mem::take(&mut self.ranges), Positions::new(), Sizes::new());
        for var in kept.iter() {
            let (mut position, mut length) = (self.graph.exprs.integer(0), 1);
            for part in [var].into_iter().chain(window_of(var).and_then(|window| window.phase)) {
                self.ranges.push(outer[part]);
                values[part] = self.graph.exprs.var(self.ranges.len() - 1, &self.ranges);
                position = self.apply_to(Function::Mul, position, outer[part].end as i64);
                (position, length) = (
                    self.apply(Function::Add, &[position, values[part]]),
                    length * outer[part].end,
                );
            }
            target.push(position);
            shape.push(length);
        }
        let body = self.graph.exprs.substitute(sum, &values, &self.ranges);
        let merged = self.temporary(shape.clone(), element, body, target);
        self.ranges = outer;
        kept.iter().zip(&shape).for_each(|(var, &length)| self.ranges[var].end = length);
        let at = kept.iter().map(|var| self.graph.exprs.var(var, &self.ranges)).collect();
        let merged = self.graph.push(merged);
        self.graph.load(merged, at)
    }
}
