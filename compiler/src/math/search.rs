//! The steps of `argmax` and `argmin`, on a pair of a value and its position.

use super::{Comparison, Real};

/// The best value so far, or a NaN if there has been one, and the first position that has it.
#[derive(Clone, Copy)]
pub struct Found<R> {
    pub value: R,
    pub position: R,
}

impl<R: Real> Found<R> {
    /// Takes in a term whose position is no less than any so far.
    #[inline(always)]
    pub fn then(self, later: Self, is_max: bool) -> Self {
        let (value, stays) = match is_max {
            true => (
                self.value.maximum(later.value),
                later.value.is(Comparison::LessOrEqual, self.value),
            ),
            false => (
                self.value.minimum(later.value),
                self.value.is(Comparison::LessOrEqual, later.value),
            ),
        };
        let position = R::select(stays, self.position, later.position);
        let has_no_nan = self.value.is(Comparison::Equal, self.value);
        Self { value, position: R::select(has_no_nan, position, self.position) }
    }

    /// Takes in what was found anywhere else.
    #[inline(always)]
    pub fn merged(self, other: Self, is_max: bool) -> Self {
        let value =
            if is_max { self.value.maximum(other.value) } else { self.value.minimum(other.value) };
        Self {
            value,
            position: position_if_best(self, value).lesser(position_if_best(other, value)),
        }
    }
}

/// The position if its value is the `best` or a NaN, and else infinity.
#[inline(always)]
pub fn position_if_best<R: Real>(Found { value, position }: Found<R>, best: R) -> R {
    let nowhere = position.constant(f64::INFINITY);
    let unless_nan = R::select(value.is(Comparison::Equal, best), position, nowhere);
    R::select(value.is(Comparison::Equal, value), unless_nan, position)
}
