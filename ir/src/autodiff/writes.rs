//! Takes a gradient back through a write, to its value and to the version that it replaced.

use super::Result;
use crate::{Coordinate, ElementType, Function, NodeId, Op, TensorId, Update};

use super::factors::{self, OPERATORS};
use super::reverse::{Masking, Reverse, Seed};

impl Reverse<'_> {
    /// `adjoint` is that of the tensor `id`, which `update` made.
    pub fn unwrite(
        &mut self,
        id: TensorId,
        update: &Update,
        adjoint: TensorId,
        masking: Masking,
    ) -> Result<()> {
        let ty = self.builder.type_of(update.value);
        let zero = self.builder.algebra(|algebra| algebra.number(0.0, ty));
        if matches!(update.operator, Some(Function::Max | Function::Min)) {
            return self.unwrite_extreme(id, update, adjoint, masking);
        } else if self.is_active[update.base.get()] {
            let (kept, masking) = self.adjoint_of_base(update, adjoint, masking, zero);
            self.contribute(update.base, ty, masking).whole.push(kept);
        }
        if !self.facts(update.value).is_active {
            return Ok(());
        }

        // The target may be complex though the value is real.
        self.casts.push(self.builder.element_type(id));
        let read = Op::Read {
            tensor: adjoint,
            positions: update.positions.clone(),
            fill: update.derived.then_some(zero),
        };
        let node = self.builder.block.push(read, ty);
        let mut seed = Seed { node, context: update.indices.clone(), masking, taken: None };
        seed.node = match update.operator {
            Some(Function::Add) => node,
            Some(Function::Sub) => self.builder.formula([node], |[seed]| -seed),
            Some(Function::Mul) => {
                let (own, wide) = (self.value(update.value, &seed), self.builder.widened(ty));
                let own = self.builder.formula([own], |[own]| own.cast(wide));
                let totals = std::array::from_fn(|n| {
                    let term = self.builder.formula([own], |[own]| factors::terms(own)[n]);
                    let start = f64::from(OPERATORS[n] == Function::Mul);
                    let total = self.written_on(update, start, Some(OPERATORS[n]), term);
                    self.at_target(total, update, term)
                });
                let (product, base) = (
                    self.times_other_factors(&seed, own, totals),
                    self.at_target(update.base, update, node),
                );
                let base = self.tamed(base, &seed);
                self.builder.formula([product, base], |[product, base]| product * base)
            }
            Some(_) => {
                let (divisor, quotient) =
                    (self.value(update.value, &seed), self.at_target(id, update, node));
                let slope = self
                    .builder
                    .formula([quotient, divisor], |[quotient, divisor]| -quotient / divisor);
                let slope = self.tamed(slope, &seed);
                self.builder.formula([node, slope], |[seed, slope]| seed * slope)
            }
            None if self.may_repeat(update) => {
                let number = self.tuple_number(update);
                let winners = self.written_on(update, -1.0, None, number);
                let winner = self.at_target(winners, update, number);
                seed.masking = Masking::Data;
                self.builder.formula([node, winner, number], |[seed, winner, own]| {
                    seed.or_else(winner.equals(own), 0.0)
                })
            }
            None => node,
        };
        self.statement(update.value, seed)
    }

    /// The old element and the values that equal the new one share its gradient.
    fn unwrite_extreme(
        &mut self,
        id: TensorId,
        update: &Update,
        adjoint: TensorId,
        masking: Masking,
    ) -> Result<()> {
        let (ty, masking) = (self.builder.type_of(update.value), masking.max(Masking::Elementwise));
        let (axes, wide) = (self.builder.axes_of(update.base), self.builder.widened(ty));
        let seed =
            Seed { node: update.value, context: update.indices.clone(), masking, taken: None };
        let [old, new, whole] =
            [update.base, id, adjoint].map(|tensor| self.builder.read_all(tensor, &axes, ty));
        let own = [self.value(update.value, &seed), self.at_target(id, update, update.value)];
        let [stays, wins] = [[old, new], own].map(|pair| {
            self.builder.formula(pair, |[own, best]| {
                own.equals(best).with(Function::Or, own.apply(Function::IsNan))
            })
        });
        let [first, more] =
            [stays, wins].map(|test| self.builder.formula([test], |[test]| test.cast(wide)));
        let ties = self.builder.derived_local(&self.name, axes.clone(), first);
        let ties = self.builder.derived_write(ties, update, Some(Function::Add), more);
        let ties = self.builder.read_all(ties, &axes, wide);
        let share =
            self.builder.formula([whole, ties], |[whole, ties]| (whole.cast(wide) / ties).cast(ty));
        let shares = self.builder.derived_local(&self.name, axes.clone(), share);
        if self.is_active[update.base.get()] {
            let share = self.builder.read_all(shares, &axes, ty);
            let kept = self.builder.formula([share, stays], |[share, own]| share.or_else(own, 0.0));
            let kept = self.builder.derived_local(&self.name, axes, kept);
            self.contribute(update.base, ty, masking).whole.push(kept);
        }
        let share = self.at_target(shares, update, update.value);
        let node = self.builder.formula([share, wins], |[share, own]| share.or_else(own, 0.0));
        self.statement(update.value, seed.with(node))
    }

    fn adjoint_of_base(
        &mut self,
        update: &Update,
        adjoint: TensorId,
        masking: Masking,
        zero: NodeId,
    ) -> (TensorId, Masking) {
        if matches!(update.operator, Some(Function::Add | Function::Sub)) {
            return (adjoint, masking);
        }
        let (axes, ty) = (self.builder.axes_of(update.base), self.builder.type_of(zero));
        let whole = self.builder.read_all(adjoint, &axes, ty);
        if update.operator.is_none() {
            // What was overwritten counts no more than a branch not taken.
            let copy = self.builder.derived_local(&self.name, axes, whole);
            return (self.builder.derived_write(copy, update, None, zero), Masking::Data);
        }
        let scale = self.written_on(update, 1.0, update.operator, update.value);
        let scale = self.builder.read_all(scale, &axes, ty);
        let scale =
            self.tamed(scale, &Seed { node: whole, context: axes.concat(), masking, taken: None });
        let scaled = self.builder.formula([whole, scale], |[whole, scale]| whole * scale);
        (self.builder.derived_local(&self.name, axes, scaled), masking)
    }

    /// A tensor like the target, full of `start`, after the same write of another value.
    fn written_on(
        &mut self,
        update: &Update,
        start: f64,
        operator: Option<Function>,
        value: NodeId,
    ) -> TensorId {
        let (axes, start) = (
            self.builder.axes_of(update.base),
            self.builder.formula([value], |[value]| value.like(start)),
        );
        let first = self.builder.derived_local(&self.name, axes, start);
        self.builder.derived_write(first, update, operator, value)
    }

    /// The element of a tensor that each tuple writes, which has the type of `like`.
    fn at_target(&mut self, tensor: TensorId, update: &Update, like: NodeId) -> NodeId {
        self.builder.read_at(tensor, update.positions.clone(), self.builder.type_of(like))
    }

    /// Whether two tuples of an `=` could write one element, of which only the last counts.
    pub fn may_repeat(&self, update: &Update) -> bool {
        let builder = &*self.builder;
        update.positions.iter().any(|position| {
            let Coordinate::Affine(id) = position.coordinate else { return true };
            let may_be_zero =
                |&(_, step): &(_, _)| builder.sizes.as_literal(step).is_none_or(|step| step == 0);
            let affine = &builder.block.affines[id.get()];
            !affine.is_exact && affine.terms.iter().any(may_be_zero)
        })
    }

    /// The row-major number of each tuple.
    fn tuple_number(&mut self, update: &Update) -> NodeId {
        let ty = self.builder.fixed(ElementType::I64);
        self.builder.algebra(|algebra| {
            let step = |outer, &index| {
                algebra.push(Op::Len(index), ty) * outer + algebra.push(Op::Index(index), ty)
            };
            update.indices.iter().fold(algebra.number(0.0, ty), step)
        })
    }
}
