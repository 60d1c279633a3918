//! Bounds on the size of a generated value and on its rounding error.

use indicial::ElementType::{self, *};
use indicial_ir::Class;

/// `|value| <= bound`, and two correct evaluations differ by at most `error`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tracked {
    pub bound: f64,
    pub error: f64,
}

/// What fresh data satisfy.
pub const FRESH: Tracked = Tracked { bound: 5.0, error: 0.0 };

pub fn epsilon(element: ElementType) -> f64 {
    match element {
        F16 => 1e-3,
        Bf16 => 8e-3,
        F32 | ComplexF32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}

/// The most roundings that a sum's error may show, however many terms it has. The executors add
/// up to 1024 terms in a row, each of which loses on average a quarter of an epsilon.
pub const SUM_ROUNDINGS: usize = 320;

/// Accounts for `roundings` operations, which are exact on exact integers that the type holds.
pub fn rounded(element: ElementType, bound: f64, error: f64, roundings: usize) -> Tracked {
    let is_exact =
        !Class::Fractional.contains(element) || error == 0.0 && bound * epsilon(element) < 1.0;
    let steps = epsilon(element) + roundings.min(SUM_ROUNDINGS) as f64 * epsilon(element.widened());
    let error = if is_exact {
        0.0
    } else if element == F16 && bound > 3e4 {
        f64::INFINITY
    } else {
        error + 2.0 * steps * bound
    };
    Tracked { bound: if Class::Fractional.contains(element) { bound + error } else { 0.0 }, error }
}

pub fn wider(a: Tracked, b: Tracked) -> Tracked {
    Tracked { bound: a.bound.max(b.bound), error: a.error.max(b.error) }
}

pub fn times(element: ElementType, a: Tracked, b: Tracked) -> Tracked {
    let (left, right) = (a.bound.max(1.0), b.bound.max(1.0));
    rounded(element, 2.0 * left * right, 2.0 * (left * b.error + right * a.error), 3)
}

/// A sum of `count` terms, whose sizes and errors add up to `all`. Exact integers are added exactly
/// in the widened type and rounded once, so even a sum of halves has one right value.
pub fn total(element: ElementType, all: Tracked, count: usize) -> Tracked {
    match rounded(element.widened(), all.bound, all.error, count) {
        exact @ Tracked { error: 0.0, .. } if element != F16 || all.bound < 3e4 => exact,
        _ => rounded(element, all.bound, all.error, count),
    }
}

/// The sizes and errors of `count` terms, added up.
pub fn repeated(term: Tracked, count: usize) -> Tracked {
    let error = if count == 0 { 0.0 } else { term.error * count as f64 };
    Tracked { bound: term.bound * count as f64, error }
}

pub fn summed(element: ElementType, term: Tracked, count: usize) -> Tracked {
    total(element, repeated(term, count), count)
}
