//! Sums that keep what rounding loses, and so do not drift however many terms they have.

use std::ops::{Add, Sub};

/// `a + b` as it is rounded, and exactly what that lost, by Knuth's two-sum. If the sum is not
/// finite, the loss is NaN.
#[inline(always)]
pub fn two_sum<R: Copy + Add<Output = R> + Sub<Output = R>>(a: R, b: R) -> (R, R) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// Adds `term` to a total held as its rounded value and what that lost, and gives the same two.
#[inline(always)]
pub fn add_compensated<R: super::Real>((total, lost): (R, R), term: R) -> (R, R) {
    let (sum, error) = two_sum(total, term);
    let lost = lost + error;
    let corrected = sum + lost;
    let is_finite = super::test(indicial_ir::Function::IsFinite, corrected, corrected);
    let is_finite = is_finite.expect("it is a test");
    let still_lost = lost - (corrected - sum);
    (R::select(is_finite, corrected, sum), R::select(is_finite, still_lost, sum.constant(0.0)))
}
