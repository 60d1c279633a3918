//! Index conditions, such as a causal mask, outside which an expression is constant.

use indicial_ir::Function;
use smallvec::SmallVec;

use super::{Condition, ExprId, Exprs, Kind, Primitive, Scalar};

/// A value is `fill` wherever `condition`, over its axes, fails.
#[derive(Clone)]
pub struct Mask {
    pub condition: Condition,
    pub fill: f64,
}

impl Exprs {
    /// The conditions in `body` that [`Condition::moves`].
    pub fn conditions<M: IntoIterator<Item = Mask>>(
        &self,
        body: ExprId,
        masks_of_load: impl Fn(ExprId) -> M,
    ) -> SmallVec<[Condition; 2]> {
        let mut all = SmallVec::<[_; 2]>::new();
        for id in self.reachable(&[body]) {
            match self.as_condition(id).filter(Condition::moves) {
                Some(test) if all.contains(&test) => {}
                Some(test) => {
                    all.extend([Some(test.clone()), test.opposite()].into_iter().flatten())
                }
                None => {
                    let masks = masks_of_load(id).into_iter().map(|mask| mask.condition);
                    masks.for_each(|own| all.extend((!all.contains(&own)).then_some(own)));
                }
            }
        }
        all.truncate(8);
        all
    }

    /// The value of `body` wherever `condition` fails, if that is a constant. The language
    /// lets a term that is masked to 0 or `-INF` hide whatever it is combined with.
    pub fn outside<M: IntoIterator<Item = Mask>>(
        &self,
        body: ExprId,
        is_search: bool,
        condition: &Condition,
        masks_of_load: impl Fn(ExprId) -> M,
    ) -> Option<f64> {
        use Function::{Add, And, Complex, Div, Exp, Mul, Not, Or, Sub};
        let (listing, opposite) = (self.reachable(&[body]), condition.opposite()?);
        // Each value, with whether the mask is what makes it so.
        let mut values: SmallVec<[Option<(f64, bool)>; 32]> = SmallVec::new();
        for &id in &listing {
            let value_of = |child: &ExprId| values[listing.partition_point(|id| id < child)];
            let arguments: SmallVec<[_; 3]> =
                self[id].kind.children().iter().map(value_of).collect();
            let is_masked_to =
                |argument: usize, wanted: f64| arguments[argument] == Some((wanted, true));
            let masked = match &self[id].kind {
                Kind::NonNegative(_) | Kind::Apply(Primitive::Reaches, _) => {
                    self.as_condition(id).and_then(|test| {
                        (test == *condition).then_some(0.0).or((test == opposite).then_some(1.0))
                    })
                }
                Kind::Load(..) => masks_of_load(id)
                    .into_iter()
                    .find(|mask| mask.condition == *condition)
                    .map(|mask| mask.fill),
                Kind::Apply(Primitive::Select, parts) => match (&arguments[..], arguments[0]) {
                    (_, Some((test, _))) => {
                        let taken = if test != 0.0 { 1 } else { 2 };
                        arguments[taken].map(|value| value.0).or(self.as_extreme(parts[taken]))
                    }
                    ([_, Some(yes), no], _) if yes.1 => Some(yes.0).filter(|&yes| {
                        no.map(|own| own.0).or(self.as_extreme(parts[2])) == Some(yes)
                    }),
                    _ => None,
                },
                Kind::Apply(Primitive::Convert(_) | Primitive::Narrow(_), _) => {
                    [0.0, f64::NEG_INFINITY].into_iter().find(|&fill| {
                        is_masked_to(0, fill) && (fill == 0.0 || self[id].ty.is_float())
                    })
                }
                Kind::Apply(Primitive::MulAdd, _) => {
                    is_masked_to(2, f64::NEG_INFINITY).then_some(f64::NEG_INFINITY)
                }
                Kind::Apply(Primitive::Function(function), _) => match function {
                    Mul | And if is_masked_to(0, 0.0) || is_masked_to(1, 0.0) => Some(0.0),
                    Or if is_masked_to(0, 1.0) || is_masked_to(1, 1.0) => Some(1.0),
                    // A search passes over a pair whose value is masked.
                    Complex => [f64::NEG_INFINITY, f64::INFINITY]
                        .into_iter()
                        .find(|&fill| is_search && id == body && is_masked_to(0, fill)),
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
                    .or_else(|| self.as_number(id).map(|value| (value, false))),
            );
        }
        values.pop().flatten().filter(|value| value.1).map(|value| value.0)
    }

    /// An infinity, for a constant that is the least or the greatest integer of 64 bits.
    fn as_extreme(&self, id: ExprId) -> Option<f64> {
        let (whole, (least, most)) = (self.as_whole(id)?, self[id].ty.element().integer_range()?);
        (whole == least || whole == most).then(|| f64::INFINITY.copysign(whole as f64))
    }

    /// Whether a masked `fill` is this `number`, once that has the type of `like`.
    pub fn is_number(&self, fill: f64, number: f64, like: ExprId) -> bool {
        let ty = self[like].ty;
        fill == number || ty.is_integer() && Scalar::number(ty, fill) == Scalar::number(ty, number)
    }
}
