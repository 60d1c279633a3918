//! The derivative of a product by one factor, which is the product of the others.
//!
//! That is the whole product over the factor, unless a factor is 0 or infinite or the whole
//! overflows. So the factors are summarised in several totals, from which any one can be taken out.

use crate::Function::{self, *};

use crate::builder::Term;

pub const TOTALS: usize = 6;

/// How the [`terms`] of all factors combine into each total.
pub const OPERATORS: [Function; TOTALS] = [Mul, Add, Mul, Add, Add, Add];

/// What one factor adds to each total: its value and its logarithm unless it is 0 or infinite, its
/// sign, whether it is infinite, whether it is 0, and that 0, which has the right derivative.
pub fn terms(factor: Term<'_>) -> [Term<'_>; TOTALS] {
    let (is_zero, is_infinite) = (factor.equals(0.0), factor.apply(Abs).equals(f64::INFINITY));
    let sign = factor.like(-1.0).or_else(factor.with(Lt, 0.0), 1.0);
    let regular = factor.unless(is_zero.with(Or, is_infinite), sign);
    let [zeros, infinities] = [is_zero, is_infinite].map(|test| test.cast(factor.ty()));
    [regular, regular.apply(Abs).apply(Log2), sign, infinities, zeros, factor.or_else(is_zero, 0.0)]
}

/// The product of all the factors in `totals` but `own`.
pub fn others<'a>(own: Term<'a>, totals: [Term<'a>; TOTALS]) -> Term<'a> {
    let (terms, product) = (terms(own), totals[0]);
    let [regular, logarithm, sign, infinities, zeros, zero] = std::array::from_fn(|n| {
        if OPERATORS[n] == Mul { totals[n] / terms[n] } else { totals[n] - terms[n] }
    });
    let is_normal = product.apply(IsFinite).with(And, (1.0 / product).apply(IsFinite));
    let regular = regular.or_else(is_normal, sign * logarithm.apply(Exp2));
    let nonzero = regular.or_else(infinities.equals(0.0), sign * f64::INFINITY);
    let zero = zero.or_else(zeros.equals(1.0), 0.0);
    // Beside a zero, a product that only overflowed still gives 0.
    let has_overflowed = infinities.equals(0.0).with(And, regular.apply(Abs).equals(f64::INFINITY));
    nonzero.or_else(zeros.equals(0.0), nonzero.unless(has_overflowed, sign) * zero)
}
