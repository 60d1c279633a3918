//! Logarithms.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E, LOG10_2, LOG10_E};

use super::exponential::PRECISE_LN_2;
use super::{Comparison, Real};

/// A positive, normal `x` as a power of 2, and a fraction that is within a factor √2 of 1.
#[inline(always)]
pub fn halved_range<R: Real>(x: R) -> (R, R) {
    let (format, whole) = (x.format(), 1.0 / x.format().epsilon);
    // This carries into the exponent exactly when the fraction is at least √2.
    let shifted = x.add_bits(x.pattern(format.bits(1.0) - format.bits(FRAC_1_SQRT_2)));
    let biased = shifted.shift_down().xor_bits(x.constant(whole));
    let fraction = shifted.and_bits(x.pattern((1 << format.fraction) - 1));
    (biased - x.constant(whole + format.bias), fraction.add_bits(x.constant(FRAC_1_SQRT_2)))
}

/// The same for an `x` that may be subnormal.
#[inline(always)]
pub fn normalised<R: Real>(x: R) -> (R, R) {
    let (format, is_subnormal) = (x.format(), x.is_below(x.format().least_normal));
    let (power, fraction) =
        halved_range(R::select(is_subnormal, x * x.constant(1.0 / format.epsilon), x));
    (R::select(is_subnormal, power - x.constant(format.fraction.into()), power), fraction)
}

/// `ln(x) = power * ln(2) + head + tail`, where `1 + head` is within a factor √2 of 1.
struct Logarithm<R> {
    power: R,
    head: R,
    tail: R,
}

impl<R: Real> Logarithm<R> {
    /// For a positive, finite `x`.
    #[inline(always)]
    fn of(x: R) -> Self {
        let (format, (power, fraction)) = (x.format(), normalised(x));
        // ln(1 + f) = 2 atanh(s) with s = f / (2 + f), and 2s = f - s f.
        let head = fraction - x.constant(1.0);
        let ratio = head / (head + x.constant(2.0));
        let square = ratio * ratio;
        Self {
            power,
            head,
            tail: ratio * square.mul_add(square.polynomial(format.polynomials.ln), -head),
        }
    }

    #[inline(always)]
    fn natural(self) -> R {
        let [high, low] = self.head.split(PRECISE_LN_2);
        self.power.mul_add(high, self.power.mul_add(low, self.tail) + self.head)
    }
}

/// `value`, or the logarithm of an `x` that is 0, negative, infinite or NaN.
#[inline(always)]
fn or_special<R: Real>(x: R, value: R) -> R {
    let zero = x.constant(0.0);
    let below = R::select(
        x.is(Comparison::Equal, zero),
        x.constant(f64::NEG_INFINITY),
        x.constant(f64::NAN),
    );
    R::select(zero.is(Comparison::Less, x), R::select(x.is_below(f64::INFINITY), value, x), below)
}

#[inline(always)]
pub fn ln<R: Real>(x: R) -> R {
    or_special(x, Logarithm::of(x).natural())
}

#[inline(always)]
pub fn log2<R: Real>(x: R) -> R {
    let Logarithm { power, head, tail } = Logarithm::of(x);
    or_special(x, (head + tail).mul_add(x.constant(LOG2_E), power))
}

/// Its constants have twice the precision, so that powers of ten come out whole.
#[inline(always)]
pub fn log10<R: Real>(x: R) -> R {
    let Logarithm { power, head, tail } = Logarithm::of(x);
    let [scale, scale_tail] = x.split([LOG10_E, 1.098_319_650_216_765e-17]);
    let [step, step_tail] = x.split([LOG10_2, -2.803_728_127_785_170_4e-18]);
    let small = tail.mul_add(scale, head.mul_add(scale_tail, power * step_tail));
    or_special(x, power.mul_add(step, head.mul_add(scale, small)))
}

#[inline(always)]
pub fn ln_1p<R: Real>(x: R) -> R {
    let sum = x + x.constant(1.0);
    let logarithm = Logarithm::of(sum);
    let lost = (x - (sum - x.constant(1.0))) / sum;
    let value = or_special(sum, Logarithm { tail: logarithm.tail + lost, ..logarithm }.natural());
    R::select(x.is(Comparison::Equal, x.constant(0.0)), x, value)
}
