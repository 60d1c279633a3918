//! Writes into a tensor that is there already.

use indicial_ir::{Class, Function, Update};

use super::scatter::Scatter;
use super::{Builder, Built};
use crate::element_count;
use crate::error::Result;
use crate::graph::{
    ComputeType, ExprId, Home, Kind, Positions, Primitive, Reduction, Value, ValueId, ranges_of,
};

/// The old elements that a write reads are copied first if they are this many times fewer than its
/// points. Otherwise the new ones are.
const FEWER: usize = 4;

impl Builder<'_> {
    pub(super) fn update(&mut self, update: &Update) -> Result<Built> {
        let (base, always) = (self.tensors[update.base.get()], self.taken);
        let vars = self.enter(update.indices.iter().copied())?;
        self.require_countable(vars)?;
        let Value { shape, element, .. } = self.graph.value(base.value).clone();
        let given = self.bound.element(update.value);
        assert!(given == element || given == element.real(), "a write keeps its target's type");
        if let Some(operator) = update.operator.filter(|_| !self.is_empty()) {
            self.require_class(update.value, operator.class(), operator.name())?;
        }
        if !update.derived {
            let check = |this: &mut Self, guard| this.check_update(update, guard);
            self.check_visited(&update.indices, always, check)?;
        }
        // With no elements, its checks fail or every position is outside, so it never writes.
        if self.is_empty() || element_count(&shape) == Some(0) {
            return Ok(base);
        }
        let mut visits = self.visits(&update.indices)?;
        self.take_only(visits);
        let mut coordinates = self.coordinates(update.base, &update.positions)?;
        let (mut target, mut body) = match update.operator {
            Some(Function::Add) if update.derived => {
                let visits = std::mem::replace(&mut visits, always);
                self.gradient_sum(update, visits, &mut coordinates, &shape)?
            }
            _ => (
                self.over_edges(&coordinates, &update.positions, &shape),
                self.lower(update.value)?,
            ),
        };
        if self.is_empty() {
            return Ok(base);
        }
        body = self.apply(Primitive::Convert(ComputeType::of(element)), &[body]);
        if self.source.has_control_flow && update.derived && update.operator.is_none() {
            let inside = self.is_inside(&target, &shape);
            visits = self.guarded(visits, inside, true);
        }
        // Points that are not visited may be outside, and several are then at one element.
        // A gathered position may simplify to an affine one, which only its check keeps on the axis.
        let is_gathered = update.positions.iter().any(|position| position.gathered().is_some());
        if self.source.has_control_flow || is_gathered && !update.derived {
            self.clamp_affine(&mut target, &shape);
        }

        let is_injective = self.graph.independent_vars(&target, &self.ranges) == self.all_vars();
        if update.derived && is_injective && self.replaces_zeros(update, base.value, &target) {
            return Ok(self.stored(self.temporary(shape, element, body, target)));
        }
        body =
            self.before_the_write(base.value, body, Some(&target).filter(|_| is_injective), visits);
        for position in target.iter_mut().chain([&mut visits]) {
            if self.graph.loads(&[*position]).any(|load| load.0 == base.value) {
                *position = self.graph.store(&self.ranges, *position, self.statement);
            }
        }
        self.overwritten.push(base.value);
        let value = match update.operator {
            _ if visits != always && is_injective => {
                self.written_where(visits, base.value, update.operator, body, target)
            }
            None if visits != always => self.scattered_where(visits, base.value, body, target),
            Some(operator) if !is_injective => {
                let body =
                    self.or_else(visits, body, idle_term(operator, self.graph.exprs[body].ty));
                let is_sparse = self.graph.exprs.sparse_keys(body).is_some() && !element.is_half();
                if operator.mixes() && Class::Fractional.contains(element) && !is_sparse {
                    let duplicates = self.most_duplicates(&coordinates, &update.positions, &shape);
                    let (base, flag) = (base.value, None);
                    self.accumulate(&Scatter { base, operator, target, body, duplicates, flag })?
                } else {
                    self.written(base.value, Some(operator.into()), body, target)
                }
            }
            operator => self.written(base.value, operator.map(Primitive::from), body, target),
        };
        Ok(Built { value, ..Built::default() })
    }

    /// Makes it plain that an affine position which leaves its axis is no longer one to one.
    pub(super) fn clamp_affine(&mut self, target: &mut Positions, shape: &[usize]) {
        for (position, &length) in target.iter_mut().zip(shape) {
            if self.graph.exprs.as_affine(*position).is_some() {
                *position = self.graph.exprs.clamped(*position, length, &self.ranges);
            }
        }
    }

    /// `body`, reading `base` as it stood before. It may read as they lie the element that it writes
    /// at an injective `target`, and those that no point writes.
    fn before_the_write(
        &mut self,
        base: ValueId,
        body: ExprId,
        target: Option<&Positions>,
        visits: ExprId,
    ) -> ExprId {
        let (exprs, value) = (&self.graph.exprs, self.graph.value(base));
        let clashes = |id: &ExprId| match &exprs[*id].kind {
            Kind::Load(own, at) if *own == base => target.is_none_or(|target| {
                at != target && !exprs.are_apart(at, target, &value.shape, &self.ranges)
            }),
            _ => false,
        };
        let loads: Positions = exprs.reachable(&[body]).into_iter().filter(clashes).collect();
        let copied =
            loads.iter().map(|&load| self.volume(exprs[load].vars)).fold(0, usize::saturating_add);
        let (element, statement) = (value.element, self.statement);
        if loads.is_empty() {
            return body;
        } else if copied > self.volume(exprs[body].vars) / FEWER {
            let body = self.or_zero(visits, body);
            return self.graph.store_as(&self.ranges, body, element, statement);
        }
        // A load whose position holds another is copied with it, so the outermost goes first.
        loads.into_iter().rev().fold(body, |body, load| {
            let copy = self.graph.store_as(&self.ranges, load, element, statement);
            self.graph.exprs.rebuilt(body, &self.ranges, |_, own| (own == load).then_some(copy))
        })
    }

    /// For an injective `target`: a point that is not visited writes back what it finds.
    fn written_where(
        &mut self,
        visits: ExprId,
        base: ValueId,
        operator: Option<Function>,
        mut body: ExprId,
        target: Positions,
    ) -> ValueId {
        let old = self.graph.load(base, target.clone());
        if let Some(operator) = operator {
            body = self.apply(operator, &[old, body]);
            body = self.narrow(body, self.graph.value(base).element);
        }
        let body = self.apply(Primitive::Select, &[visits, body, old]);
        self.written(base, None, body, target)
    }

    /// For any other: such a point writes to a spare row of a copy, which is then copied back.
    fn scattered_where(
        &mut self,
        visits: ExprId,
        base: ValueId,
        body: ExprId,
        target: Positions,
    ) -> ValueId {
        let Value { shape, element, .. } = self.graph.value(base).clone();
        let (whole, mut wider) = (ranges_of(&shape), shape.clone());
        let each = self.graph.exprs.each_var(&whole);
        let Some(rows) = wider.first_mut() else {
            unreachable!("a write with no axes has no ranges")
        };
        let spare = self.graph.exprs.integer(std::mem::replace(rows, *rows + 1) as i64);
        let (home, statement) = (Home::Temporary, self.statement);
        let blank = self.graph.push(Value { shape: wider, element, home, stage: None, statement });
        let old = self.graph.load(base, each.clone());
        let copy = self.over(whole.clone(), |this| this.written(blank, None, old, each.clone()));
        let mut target = target;
        target[0] = self.apply(Primitive::Select, &[visits, target[0], spare]);
        let copy = self.written(copy, None, body, target);
        let new = self.graph.load(copy, each.clone());
        self.over(whole, |this| this.written(base, None, new, each))
    }
}

/// The right side with which a compound write changes nothing.
fn idle_term(operator: Function, ty: ComputeType) -> f64 {
    match operator {
        Function::Max => Reduction::Max.identity(ty),
        Function::Min => Reduction::Min.identity(ty),
        _ => Primitive::from(operator).idle_term().unwrap_or(1.0),
    }
}
