//! Holds long sums to the accuracy that the language promises for every one.

use fastrand::Rng;
use indicial::Gpu;

use crate::case::Case;
use crate::dense::{Dense, Outcome};
use crate::scalar::Scalar;
use crate::total::Rounding;
use crate::tracked::{SUM_ROUNDINGS, epsilon};
use crate::verdict::Verdict;
use crate::{generate, interpret};

/// Checks the long sum that `seed` generates against the interpreter's, element by element.
///
/// # Errors
///
/// A description of the program and of the first difference.
pub fn compare_sum(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    let case = case(seed, points)?;
    let (actual, plan) = case.execute(gpu)?;
    judge(&case, actual).map_err(|what| case.report(&format!("{what}\n{plan}")))
}

/// As [`compare_sum`], but of an interpreter that rounds after each term of a write or a `cumsum`.
///
/// # Errors
///
/// If the tolerance catches that, as it should wherever many terms meet.
pub fn compare_drifting_sum(seed: u64, points: usize) -> Result<Verdict, String> {
    let case = case(seed, points)?;
    let actual = interpret::run(&case.block, &case.types, case.operands.clone(), Rounding::Always);
    judge(&case, actual).map_err(|what| case.report(&what))
}

fn case(seed: u64, points: usize) -> Result<Case, String> {
    let mut random = Rng::with_seed(seed);
    Case::lower(seed, generate::long_sum(&mut random, points), random)
}

fn judge(case: &Case, actual: Outcome) -> Result<Verdict, String> {
    let expected = interpret::run(&case.block, &case.types, case.operands.clone(), Rounding::Once);
    let all =
        |outcome: Outcome| outcome.results.map(|results| [outcome.operands, results].concat());
    let (expected, actual) = (all(expected)?, all(actual)?);
    let mut differences =
        expected.iter().zip(&actual).filter_map(|(a, b)| relative_difference(a, b));
    differences.next().map_or(Ok(Verdict::Values), Err)
}

fn relative_difference(expected: &Dense, actual: &Dense) -> Option<String> {
    let element = expected.element;
    // A half is rounded after each product and each level of a sum, and a long sum has its drift.
    let tolerance = 3.0 * epsilon(element) + SUM_ROUNDINGS as f64 * epsilon(element.widened());
    let is_near = |(wanted, found): (&Scalar, &Scalar)| {
        let size = wanted.complex().norm();
        wanted.is_near(*found, if size.is_finite() { tolerance * size } else { 0.0 })
    };
    if expected.shape != actual.shape {
        return Some(format!("a shape is {:?}, not {:?}", actual.shape, expected.shape));
    }
    let at = expected.values.iter().zip(&actual.values).position(|pair| !is_near(pair))?;
    let (found, wanted) = (actual.values[at], expected.values[at]);
    Some(format!(
        "`{element}` element {at} is {found:?}, not {wanted:?} within {tolerance:.1e} of it"
    ))
}
