//! Index conditions, such as a causal mask, outside which an expression is constant.

use indicial_ir::Function;
use smallvec::SmallVec;

use super::{Affine, ExprId, Exprs, Kind, Primitive};

/// A value is `fill` wherever `condition`, over its axes, is negative.
#[derive(Clone)]
pub struct Mask {
    pub condition: Affine,
    pub fill: f64,
}

impl Exprs {
    /// The conditions on several variables in `body`; those on one are handled by splitting.
    pub fn conditions<M: IntoIterator<Item = Mask>>(
        &self,
        body: ExprId,
        masks_of_load: impl Fn(ExprId) -> M,
    ) -> SmallVec<[Affine; 2]> {
        let mut all = SmallVec::new();
        for id in self.reachable(&[body]) {
            match &self[id].kind {
                Kind::NonNegative(test) if test.terms.len() > 1 => all.extend(
                    [Some(test.clone()), Affine::constant(-1).plus(-1, test)].into_iter().flatten(),
                ),
                _ => all.extend(masks_of_load(id).into_iter().map(|mask| mask.condition)),
            }
        }
        all.truncate(8);
        all
    }

    /// The value of `body` wherever `condition` is negative, if that is a constant. The language
    /// lets a term that is masked to 0 or `-INF` hide whatever it is combined with.
    pub fn outside<M: IntoIterator<Item = Mask>>(
        &self,
        body: ExprId,
        is_search: bool,
        condition: &Affine,
        masks_of_load: impl Fn(ExprId) -> M,
    ) -> Option<f64> {
        use Function::{Add, And, Complex, Div, Exp, Mul, Not, Or, Sub};
        let (listing, opposite) =
            (self.reachable(&[body]), Affine::constant(-1).plus(-1, condition)?);
        // Each value, with whether the mask is what makes it so.
        let mut values: SmallVec<[Option<(f64, bool)>; 32]> = SmallVec::new();
        for &id in &listing {
            let value_of = |child: &ExprId| values[listing.partition_point(|id| id < child)];
            let arguments: SmallVec<[_; 3]> =
                self[id].kind.children().iter().map(value_of).collect();
            let is_masked_to =
                |argument: usize, wanted: f64| arguments[argument] == Some((wanted, true));
            let masked = match &self[id].kind {
                Kind::NonNegative(test) => {
                    (test == condition).then_some(0.0).or((*test == opposite).then_some(1.0))
                }
                Kind::Load(..) => masks_of_load(id)
                    .into_iter()
                    .find(|mask| mask.condition == *condition)
                    .map(|mask| mask.fill),
                Kind::Apply(Primitive::Select, _) => arguments[0]
                    .and_then(|(test, _)| arguments[if test != 0.0 { 1 } else { 2 }])
                    .map(|value| value.0),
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
}
