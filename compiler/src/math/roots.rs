//! `cbrt` and `hypot`.

use super::exponential::exp2;
use super::logarithm::log2;
use super::{Comparison, Real};

/// Powers of two that bring a vast or a tiny `size` to where its square is normal, and take the
/// `root` of that back.
#[inline(always)]
fn scales<R: Real>(size: R, root: i32) -> (R, R) {
    let (edge, shift) = if size.format().is_single { (40, 90) } else { (400, 600) };
    let power = |exponent: i32| size.constant(f64::from_bits(((1023 + exponent) as u64) << 52));
    let (is_tiny, is_vast) =
        (size.is(Comparison::Less, power(-edge)), power(edge).is(Comparison::Less, size));
    let scale = |up: i32| R::select(is_tiny, power(up), R::select(is_vast, power(-up), power(0)));
    (scale(shift), scale(-shift / root))
}

/// An estimate from the logarithm, and one step of Newton's method on its exact residual.
#[inline(always)]
pub fn cbrt<R: Real>(x: R) -> R {
    let (there, back) = scales(x.abs(), 3);
    let size = x.abs() * there;
    let estimate = exp2(log2(size) * x.constant(1.0 / 3.0));
    let square = estimate * estimate;
    let lost = estimate.mul_add(estimate, -square);
    let excess = lost.mul_add(estimate, square.mul_add(estimate, -size));
    let root = (estimate - excess / (square * x.constant(3.0))) * back;
    // The step is NaN at 0 and at infinity.
    R::select(root.is(Comparison::Equal, root), root.with_sign_of(x), x)
}

#[inline(always)]
pub fn hypot<R: Real>(x: R, y: R) -> R {
    let (x, y, infinity) = (x.abs(), y.abs(), x.constant(f64::INFINITY));
    let (larger, smaller) = (x.greater(y), y.lesser(x));
    let (there, back) = scales(larger, 1);
    let (larger, smaller) = (larger * there, smaller * there);
    let length = larger.mul_add(larger, smaller * smaller).sqrt() * back;
    let or_infinite = |side: R, value| R::select(side.is(Comparison::Equal, infinity), side, value);
    or_infinite(x, or_infinite(y, length))
}
