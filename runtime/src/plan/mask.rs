//! Range analysis: index conditions, such as a causal mask, outside which a stage can skip work.
//!
//! Forwards, a value is known to be constant where a condition fails, and a fold can skip the
//! points at which its body is then the identity. Backwards, a scratch value can skip the points
//! that all its readers skip. The kernel applies a guard by shrinking each tile's box.

use indicial_ir::Function;
use smallvec::SmallVec;

use super::Planner;
use crate::graph::{Action, Affine, ExprId, Kind, Primitive, ValueId, Var};

/// A value is `fill` wherever `condition`, over its axes, is negative.
#[derive(Clone)]
struct Mask {
    condition: Affine,
    fill: f64,
}

/// `condition` with each variable renamed, unless one has no name or two get the same.
fn renamed(condition: &Affine, name: impl Fn(Var) -> Option<Var>) -> Option<Affine> {
    let mut terms = condition.terms.iter();
    let renamed = terms.try_fold(Affine::constant(condition.offset), |sum, &(var, step)| {
        sum.plus(step, &Affine::var(name(var)?))
    })?;
    (renamed.terms.len() == condition.terms.len()).then_some(renamed)
}

impl Planner<'_> {
    pub(super) fn find_guards(&mut self) {
        if !self.order.iter().any(|&id| self.graph.exprs[self.graph.stage(id).body].has_condition) {
            return;
        }
        let mut masks: Vec<Option<Mask>> = vec![None; self.facts.len()];
        for &id in &self.order {
            let stage = self.graph.stage(id);
            let mut found =
                self.conditions(stage.body, &masks).into_iter().filter_map(|condition| {
                    Some(Mask { fill: self.outside(stage.body, &condition, &masks)?, condition })
                });
            match stage.action {
                Action::Fold(fold) => {
                    let identity = fold.identity(self.graph.exprs[stage.body].lane);
                    self.facts[id.get()].guard =
                        found.find(|mask| mask.fill == identity).map(|mask| mask.condition);
                }
                Action::Map => {
                    let axis = |var| {
                        stage
                            .target
                            .iter()
                            .position(|&position| self.graph.exprs.as_var(position) == Some(var))
                    };
                    masks[id.get()] = found.find_map(|mask| {
                        Some(Mask { condition: renamed(&mask.condition, axis)?, ..mask })
                    });
                }
                _ => {}
            }
        }
        for number in 0..self.groups.len() {
            for n in 1..self.groups[number].members.len() {
                let id = self.groups[number].members[n].value;
                if self.facts(id).guard.is_none()
                    && !matches!(self.graph.stage(id).action, Action::Scan(..))
                {
                    self.facts[id.get()].guard = self.demand(id);
                    self.facts[id.get()].skips_unread = true;
                }
            }
        }
    }

    /// The guard that every reader of `id` has, in the variables of `id`.
    fn demand(&self, id: ValueId) -> Option<Affine> {
        let (exprs, target) = (&self.graph.exprs, &self.graph.stage(id).target);
        let mut shared: Option<Affine> = None;
        for &reader in &self.facts(id).readers {
            let guard = self.facts(reader).guard.as_ref()?;
            for (_, at) in
                self.graph.loads(&self.graph.stage(reader).roots()).filter(|load| load.0 == id)
            {
                let own = renamed(guard, |var| {
                    exprs.as_var(
                        target[at
                            .iter()
                            .position(|&position| exprs.as_var(position) == Some(var))?],
                    )
                })?;
                if *shared.get_or_insert_with(|| own.clone()) != own {
                    return None;
                }
            }
        }
        shared
    }

    fn mask_of_load(&self, id: ExprId, masks: &[Option<Mask>]) -> Option<Mask> {
        let Kind::Load(value, at) = &self.graph.exprs[id].kind else { return None };
        let mask = masks[value.get()].as_ref()?;
        Some(Mask {
            condition: renamed(&mask.condition, |axis| self.graph.exprs.as_var(at[axis]))?,
            fill: mask.fill,
        })
    }

    /// The conditions on several variables in `body`; those on one are handled by splitting.
    fn conditions(&self, body: ExprId, masks: &[Option<Mask>]) -> SmallVec<[Affine; 2]> {
        let mut all = SmallVec::new();
        for id in self.graph.exprs.reachable(&[body]) {
            match &self.graph.exprs[id].kind {
                Kind::NonNegative(test) if test.terms.len() > 1 => all.extend(
                    [Some(test.clone()), Affine::constant(-1).plus(-1, test)].into_iter().flatten(),
                ),
                _ => all.extend(self.mask_of_load(id, masks).map(|mask| mask.condition)),
            }
        }
        all.truncate(8);
        all
    }

    /// The value of `body` wherever `condition` is negative, if that is a constant. The language
    /// lets a term that is masked to 0 or `-INF` hide whatever it is combined with.
    fn outside(&self, body: ExprId, condition: &Affine, masks: &[Option<Mask>]) -> Option<f64> {
        use Function::{Add, And, Div, Exp, Mul, Not, Or, Sub};
        let exprs = &self.graph.exprs;
        let (listing, opposite) =
            (exprs.reachable(&[body]), Affine::constant(-1).plus(-1, condition)?);
        // Each value, with whether the mask is what makes it so.
        let mut values: SmallVec<[Option<(f64, bool)>; 32]> = SmallVec::new();
        for &id in &listing {
            let value_of = |child: &ExprId| values[listing.partition_point(|id| id < child)];
            let arguments: SmallVec<[_; 3]> =
                exprs[id].kind.children().iter().map(value_of).collect();
            let is_masked_to =
                |argument: usize, wanted: f64| arguments[argument] == Some((wanted, true));
            let masked = match &exprs[id].kind {
                Kind::NonNegative(test) => {
                    (test == condition).then_some(0.0).or((*test == opposite).then_some(1.0))
                }
                Kind::Load(..) => self
                    .mask_of_load(id, masks)
                    .filter(|mask| mask.condition == *condition)
                    .map(|mask| mask.fill),
                Kind::Apply(Primitive::Select, _) => arguments[0]
                    .and_then(|(test, _)| arguments[if test != 0.0 { 1 } else { 2 }])
                    .map(|value| value.0),
                Kind::Apply(Primitive::Convert(_) | Primitive::Narrow(_), _) => {
                    [0.0, f64::NEG_INFINITY].into_iter().find(|&fill| {
                        is_masked_to(0, fill) && (fill == 0.0 || exprs[id].lane.is_float())
                    })
                }
                Kind::Apply(Primitive::MulAdd, _) => {
                    is_masked_to(2, f64::NEG_INFINITY).then_some(f64::NEG_INFINITY)
                }
                Kind::Apply(Primitive::Function(function), _) => match function {
                    Mul | And if is_masked_to(0, 0.0) || is_masked_to(1, 0.0) => Some(0.0),
                    Or if is_masked_to(0, 1.0) || is_masked_to(1, 1.0) => Some(1.0),
                    Not => arguments[0].map(|value| 1.0 - value.0),
                    Div if is_masked_to(0, 0.0) => Some(0.0),
                    Add | Sub if is_masked_to(0, f64::NEG_INFINITY) => Some(f64::NEG_INFINITY),
                    Add if is_masked_to(1, f64::NEG_INFINITY) => Some(f64::NEG_INFINITY),
                    Exp if is_masked_to(0, f64::NEG_INFINITY) => Some(0.0),
                    _ => None,
                },
                _ => None,
            };
            values.push(
                masked
                    .map(|value| (value, true))
                    .or_else(|| exprs.as_number(id).map(|value| (value, false))),
            );
        }
        values.pop().flatten().filter(|value| value.1).map(|value| value.0)
    }
}
