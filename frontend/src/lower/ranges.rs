//! Ranges: their bounds, the sizes of the indices that have them, and the positions that they visit.
//!
//! Where every bound that bears on a position is a constant, the size rules check it, at the first
//! stage that knows the sizes. The compiler checks the rest, exactly, before the block runs.

use indicial_ir::{
    AffineId, Bounds, Class, Coordinate, ElementType, Function, IndexId, Literal, NodeId, Op,
    Reducer, SizeId, SizeOp, Source,
};
use proc_macro2::Span;
use syn::Result;

use super::Lowering;
use super::linear::{Constant, Linear, is_affine};
use super::position::from_the_end;
use super::scope::{Form, Met, Usage};
use crate::checked::DimTerm;
use crate::syntax::{Expr, Kind, Range};

/// A range, as far as it is known before the sizes are.
#[derive(Clone)]
pub struct Limits {
    /// The index whose size it has, and its own.
    pub base: IndexId,
    pub index: IndexId,
    pub ends: [Option<Limit>; 2],
    pub span: Span,
}

#[derive(Clone)]
pub enum Limit {
    Affine { linear: Linear, affine: AffineId, text: String },
    Gathered(NodeId),
}

impl Limit {
    fn constant(&self) -> Option<&Constant> {
        match self {
            Self::Affine { linear, .. } if linear.terms.is_empty() => Some(&linear.offset),
            _ => None,
        }
    }

    fn coordinate(&self) -> Coordinate {
        match self {
            Self::Affine { affine, .. } => Coordinate::Affine(*affine),
            Self::Gathered(node) => Coordinate::Gathered(*node),
        }
    }
}

impl Limits {
    pub fn is_constant(&self) -> bool {
        self.ends.iter().flatten().all(|end| end.constant().is_some())
    }
}

impl Lowering {
    /// Gives an index a range, until the scope's `limited` is cut back.
    pub(super) fn limit(&mut self, range: &Range) -> Result<()> {
        let (base, outer) = (self.index(&range.index), self.scope.bracketed);
        self.out.not_a_view.get_or_insert(range.index.span());
        if range.bounds.is_empty() {
            return Ok(());
        }
        self.scope.bracketed = true;
        let (ends, is_inclusive) = self.ends(range, base, true)?;
        self.scope.bracketed = outer;
        let index = self.ir.index(range.index.to_string(), SizeId::default());
        let limits = Limits { base, index, ends, span: range.index.span() };
        self.set_bounds(&limits, is_inclusive);
        self.scope.state(base).is_ranged = true;
        self.scope.limited.push((base, index));
        self.scope.limits.push(limits);
        Ok(())
    }

    pub(super) fn set_bounds(&mut self, limits: &Limits, is_inclusive: bool) {
        let [start, end] = limits.ends.each_ref().map(|own| own.as_ref().map(Limit::coordinate));
        self.ir.block.indices[limits.index.get()].bounds = Bounds { start, end, is_inclusive };
    }

    /// The bounds of `base`, and whether the second is still inclusive. Those that read no tensor
    /// may be `cut` to its size.
    pub(super) fn ends(
        &mut self,
        range: &Range,
        base: IndexId,
        cut: bool,
    ) -> Result<([Option<Limit>; 2], bool)> {
        let outer =
            (std::mem::replace(&mut self.scope.is_in_bound, true), self.scope.index_met.take());
        let (mut ends, mut is_inclusive) = ([None, None], false);
        for (side, written) in range.ends().into_iter().enumerate() {
            let Some(expr) = written.map(Expr::bare) else { continue };
            let more = i128::from(side == 1 && range.is_inclusive);
            ends[side] = Some(if is_affine(expr) {
                self.affine_limit(expr, base, more)?
            } else {
                let mut value = self.gathered(expr)?;
                self.need(&mut value, Class::Integer, "a bound")?;
                let node = self.settle_alone(value)?.0;
                let node = self.where_called(node, 0);
                let is_cut = cut && !expr.any(&|part| matches!(part.kind, Kind::Access(_)));
                is_inclusive = more == 1 && !is_cut;
                Limit::Gathered(if is_cut { self.cut_to_size(node, base, more) } else { node })
            });
        }
        (self.scope.is_in_bound, self.scope.index_met) = outer;
        Ok((ends, is_inclusive))
    }

    fn affine_limit(&mut self, expr: &Expr, base: IndexId, more: i128) -> Result<Limit> {
        let mut linear = self.linear(expr)?;
        if from_the_end(expr).is_some() {
            self.measure(base, expr.span);
            linear.offset = Constant::op(SizeOp::Add, Constant::Len(base), linear.offset);
        }
        linear.offset = Constant::op(SizeOp::Add, linear.offset, self.number(more));
        Ok(Limit::Affine { affine: self.affine_for(&linear), linear, text: expr.to_string() })
    }

    /// `node + more`, or the nearest value in `0..=size`.
    fn cut_to_size(&mut self, node: NodeId, base: IndexId, more: i128) -> NodeId {
        let (ty, block) = (self.ir.fixed(ElementType::I64), &mut self.ir.block);
        let [value, more, least, size] = [
            Op::Cast(node),
            Op::Literal(Literal::Integer(more)),
            Op::Literal(Literal::Integer(-more)),
            Op::Len(base),
        ]
        .map(|op| block.push(op, ty));
        let most = block.push(Op::Map(Function::Sub, vec![size, more]), ty);
        let nearest = block.push(Op::Map(Function::Clamp, vec![value, least, most]), ty);
        block.push(Op::Map(Function::Add, vec![nearest, more]), ty)
    }

    /// An index with a range that stands alone nowhere has the length of the axes where it is offset.
    pub(super) fn meet_offset_axes(&mut self) {
        for index in
            self.scope.indices().filter(|&own| self.scope.is_limited(own)).collect::<Vec<_>>()
        {
            let (dim, sizes) = (self.dim(DimTerm::Dyn), &mut self.ir.sizes);
            let offsets = self.scope.usages.iter().filter(|usage| {
                let [(own, step)] = &usage.linear.terms[..] else { return false };
                let step = step.resolve(sizes, &|_| None).and_then(|step| sizes.as_literal(step));
                usage.form == Form::Window && !usage.is_in_bound && *own == index && step == Some(1)
            });
            let mut axes: Vec<_> = offsets.map(|own| Met { dim, ..own.axis.clone() }).collect();
            let state = self.scope.state(index);
            if let Some(step) = state.step {
                self.loops[step].offset_axes.append(&mut axes);
                axes.clone_from(&self.loops[step].offset_axes);
            }
            if state.is_measured && !state.met.iter().any(|met| met.always_sized) {
                state.met.extend(axes);
            }
        }
    }

    /// Completes the statement's ranges. The `windowed` indices took their sizes from windows.
    pub(super) fn close_ranges(&mut self, windowed: &[IndexId]) {
        for limits in self.scope.limits.clone() {
            self.ir.block.indices[limits.index.get()].size = self.ir.size_of(limits.base);
            self.fill_in_limits(&limits);
        }
        for &index in windowed {
            let (state, size) = (self.scope.get(index), self.ir.size_of(index));
            let (step, span) = (state.step, state.name.span());
            let source = Source { size, place: "for a bound".to_owned(), axis: None };
            let met = Met { source, dim: self.dim(DimTerm::Dyn), span, always_sized: true };
            step.into_iter().for_each(|step| self.loops[step].offset_axes.push(met.clone()));
        }
    }

    pub(super) fn fill_in_limits(&mut self, limits: &Limits) {
        for end in limits.ends.iter().flatten() {
            if let Limit::Affine { linear, affine, text } = end {
                self.fill_in(linear, *affine, text, limits.span);
            }
        }
    }

    fn limits_of(&self, index: IndexId) -> Option<&Limits> {
        let loops = self.loops.iter().chain(&self.closed).map(|own| &own.limits);
        self.scope.limits.iter().chain(loops).find(|own| own.index == index)
    }

    /// The first value of `index` and their number, leaving out any bound that is not a constant.
    /// It has the size of `base`. A loop's steps must be known exactly.
    pub(super) fn visits(
        &mut self,
        base: IndexId,
        index: IndexId,
        size_of: &dyn Fn(IndexId) -> Option<SizeId>,
    ) -> Option<[SizeId; 2]> {
        let (zero, is_step) =
            (self.ir.sizes.literal(0), self.ir.block.indices[index.get()].is_step);
        let Some(limits) = self.limits_of(index).cloned() else {
            return Some([zero, size_of(base)?]);
        };
        if is_step && !limits.is_constant() {
            return None;
        }
        let size_of = |own: IndexId| size_of(if own == limits.base { base } else { own });
        let sizes = &mut self.ir.sizes;
        let [first, end] = limits.ends.each_ref().map(|own| own.as_ref().and_then(Limit::constant));
        let mut first = first.map_or(Some(zero), |own| own.resolve(sizes, &size_of))?;
        let mut end = end.map_or_else(|| size_of(base), |own| own.resolve(sizes, &size_of))?;
        if !is_step {
            (first, end) =
                (sizes.op(SizeOp::Max, first, zero), sizes.op(SizeOp::Min, end, size_of(base)?));
        }
        let count = sizes.op(SizeOp::Sub, end, first);
        Some([first, sizes.op(SizeOp::Max, count, zero)])
    }

    /// Takes on the check of a position, and says so, if a range or a loop bears on it.
    pub(super) fn keep_visits_in_range(&mut self, usage: &Usage) -> bool {
        let terms = self.ir.block.affines[usage.affine.get()].terms.clone();
        let (mut is_limited, mut is_stepped) = (false, false);
        for (index, _) in terms {
            let bounds = self.scope.limits.iter().flat_map(|own| own.ends.iter().flatten());
            let mut bounds: Vec<_> = bounds.map(Limit::coordinate).collect();
            bounds.retain(|&bound| self.ir.indices_of(bound).contains(&index));
            let step = self.loops.iter().find(|open| open.limits.index == index);
            let limits = self.limits_of(index);
            if !bounds.is_empty()
                || limits.is_some_and(|own| !own.is_constant())
                || step.is_some_and(|open| open.is_in_a_bound)
            {
                return true;
            }
            (is_limited, is_stepped) =
                (is_limited || limits.is_some(), is_stepped || step.is_some());
        }
        let with_ranges = (usage.clone(), self.scope.limits.clone());
        if is_stepped {
            self.loops[0].usages.push(with_ranges);
        } else if is_limited && usage.form == Form::Window {
            self.require_visits_inside(&with_ranges);
        }
        is_limited
    }

    /// The position comes with the ranges of its statement, which it may outlive.
    pub(super) fn require_visits_inside(&mut self, (usage, limits): &(Usage, Vec<Limits>)) {
        let outer = std::mem::replace(&mut self.scope.limits, limits.clone());
        let sizes: Vec<_> = self.ir.block.indices.iter().map(|index| index.size).collect();
        let size_of = |index: IndexId| Some(sizes[index.get()]);
        let (least, greatest) = self.range_of(usage, None, &size_of).expect("every index is sized");
        let last = self.ir.sizes.with(SizeOp::Sub, usage.length(), 1);
        let mut margins = [least, self.ir.sizes.op(SizeOp::Sub, last, greatest)];
        let visited = self.ir.block.affines[usage.affine.get()].terms.clone();
        for ((base, _), (index, _)) in usage.linear.terms.iter().zip(visited) {
            let [_, count] = self.visits(*base, index, &size_of).expect("every index is sized");
            // Unlike a size, a count may be unknown at a stage that knows the position.
            let is_visited = self.ir.sizes.with(SizeOp::Min, count, 1);
            margins = margins.map(|margin| self.ir.sizes.op(SizeOp::Mul, is_visited, margin));
        }
        self.scope.limits = outer;
        let (text, axis, span) = (&usage.text, usage.axis_name(), usage.axis.span);
        let remedy = "narrow the range, or use `pad`, `wrap` or `clamp`";
        let message = format!("position `{text}` reaches #, before the start of {axis}; {remedy}");
        self.require_non_negative(margins[0], span, message, &[least]);
        let message = format!(
            "position `{text}` reaches #, past the end of {axis}, which has size #; {remedy}"
        );
        self.require_non_negative(margins[1], span, message, &[greatest, usage.length()]);
    }

    /// For a `reducer` that has no value over nothing.
    pub(super) fn require_a_visit(&mut self, index: IndexId, reducer: Reducer, span: Span) {
        let limits = self.limits_of(index).expect("it has a range").clone();
        if !limits.is_constant() {
            self.ir.block.indices[index.get()].needs_a_term = Some(reducer);
            return;
        }
        let sizes: Vec<_> = self.ir.block.indices.iter().map(|index| index.size).collect();
        let visits = self.visits(limits.base, index, &|own| Some(sizes[own.get()]));
        let spare = self.ir.sizes.with(SizeOp::Sub, visits.expect("every index is sized")[1], 1);
        let (reducer, name) = (reducer.name(), self.scope.name(limits.base));
        let message =
            format!("`{reducer}` over index `{name}` has no value, because its range is empty");
        self.require_non_negative(spare, span, message, &[]);
    }
}
