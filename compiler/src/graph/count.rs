//! The parameters of a graph, and whether it is right for every value of its count.

use indicial_ir::SizeId;
use rustc_hash::FxHashMap;

use super::{Action, Affine, ExprId, Graph, Home, Range, Shift, ValueId, VarSet};

/// An integer that a program takes at run time: `size - base`, which is in `0..=most`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    pub size: SizeId,
    pub base: i64,
    pub most: i64,
}

/// How a graph depends on its count. Each counted loop or axis is planned at its longest, and in a
/// call all of them are shorter by one *shortfall*.
#[derive(Clone, Debug)]
pub struct Counting {
    /// The parameter, which is `slack` less the shortfall.
    pub parameter: usize,
    /// The greatest shortfall.
    pub slack: usize,
    /// The counted axes of operands and results, each with whether its strides shrink too.
    pub axes: FxHashMap<ValueId, (VarSet, bool)>,
    /// Whether some stage was built for one exact length after all.
    pub is_baked: bool,
}

impl Graph {
    /// The parameter as a term of an affine function, unless it has only one value.
    pub fn shift(&mut self, parameter: Parameter) -> Option<Shift> {
        let number = self.parameter(parameter);
        (parameter.most > 0).then_some(Shift { parameter: number, step: 1, most: parameter.most })
    }

    /// A function of counters, which have these ranges, as a parameter.
    pub fn stepped(&mut self, function: &Affine, counters: &[Range]) -> Affine {
        let (mut own, step) = match function.terms[..] {
            [(counter, step)] => (Affine::var(counter), step),
            _ => (Affine { offset: 0, ..function.clone() }, 1),
        };
        let (least, greatest) = own.interval(counters);
        own.offset = -least as i64;
        let constant =
            Affine::constant(function.offset.wrapping_sub(own.offset.wrapping_mul(step)));
        if least == greatest {
            return constant;
        }
        let parameter = self.steps.iter().position(|known| *known == own).unwrap_or_else(|| {
            self.steps.push(own);
            self.steps.len() - 1
        });
        Affine {
            shift: Some(Shift { parameter, step, most: (greatest - least) as i64 }),
            ..constant
        }
    }

    pub fn parameter(&mut self, parameter: Parameter) -> usize {
        self.parameters.iter().position(|known| *known == parameter).unwrap_or_else(|| {
            self.parameters.push(parameter);
            self.parameters.len() - 1
        })
    }

    /// By how much a range may fall short of its end.
    pub fn slack(&self, range: Range) -> usize {
        self.counting.as_ref().filter(|_| range.is_counted).map_or(0, |counting| counting.slack)
    }

    /// The number of values in a range.
    pub fn length(&mut self, range: Range) -> ExprId {
        let counting = self.counting.as_ref().filter(|_| range.is_counted);
        let shift = counting.map(|counting| self.parameters[counting.parameter]);
        let least = Affine::constant((range.len() - self.slack(range)) as i64);
        let shift = shift.and_then(|parameter| self.shift(parameter));
        self.exprs.affine(Affine { shift, ..least }, &[])
    }

    /// The axes of a value that end with the count.
    pub fn counted_axes(&self, id: ValueId) -> VarSet {
        let Some(counting) = &self.counting else { return VarSet::EMPTY };
        match counting.axes.get(&self.storage(id)) {
            Some(&(axes, _)) => axes,
            None => self.written_with_count(self.storage(id)),
        }
    }

    fn written_with_count(&self, id: ValueId) -> VarSet {
        let Some(stage) = &self.value(id).stage else { return VarSet::EMPTY };
        let is_counted = |at: ExprId| !(self.exprs[at].vars & stage.counted).is_empty();
        (0..stage.target.len()).filter(|&axis| is_counted(stage.target[axis])).collect()
    }

    /// Whether every shortfall gives what the block means for that count.
    ///
    /// A pass that makes a loop from a shape, and not from a counted range, would run past the end
    /// of a counted axis. This finds such loops, so that no pass has to be trusted.
    pub fn suits_every_count(&self) -> bool {
        let Some(counting) = &self.counting else { return true };
        let is_filled = |&id: &ValueId| {
            let is_result = matches!(self.value(id).home, Home::Result(_));
            !is_result || self.written_with_count(id) == self.counted_axes(id)
        };
        !counting.is_baked
            && self.order.iter().all(|id| {
                let stage = self.stage(*id);
                let (ranges, own) = (stage.ranges(), [(*id, &stage.target)]);
                let defines = matches!(stage.action, Action::Map | Action::Reduce(_));
                let is_split = |&at: &ExprId| {
                    self.exprs.as_var(at).is_none()
                        && !(self.exprs[at].vars & stage.counted).is_empty()
                };
                is_filled(id)
                    && !(defines && self.storage(*id) == *id && stage.target.iter().any(is_split))
                    && self.loads(&stage.roots()).chain(own).all(|(value, positions)| {
                        self.stays_inside(counting, value, positions, &ranges)
                    })
            })
    }

    fn stays_inside(
        &self,
        counting: &Counting,
        value: ValueId,
        positions: &[ExprId],
        ranges: &[Range],
    ) -> bool {
        let (axes, shape) = (self.counted_axes(value), &self.value(value).shape);
        let has_scaled_strides = counting.axes.get(&self.storage(value)).is_some_and(|own| own.1);
        positions.iter().enumerate().all(|(axis, &position)| {
            let affine = self.exprs.as_affine(position);
            let Some(affine) = affine.filter(|affine| affine.is_within(shape[axis], ranges)) else {
                // A gather holds the length and the stride of its axis as constants.
                let is_stride_counted = has_scaled_strides && axes.iter().any(|a| a > axis);
                return !(axes.contains(axis) || is_stride_counted);
            };
            let mut steps = affine.terms.iter().filter(|term| ranges[term.0].is_counted).peekable();
            match steps.peek() {
                _ if !axes.contains(axis) => true,
                Some(_) => steps.all(|term| term.1 > 0),
                // The block's own rules keep an offset inside the axis as it is in each call.
                None => Affine { shift: None, ..affine.clone() }
                    .is_within(shape[axis] - counting.slack, ranges),
            }
        })
    }
}
