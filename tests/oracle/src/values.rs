//! Checks the values of generated programs against the interpreter's.

use fastrand::Rng;
use indicial::Gpu;

use crate::case::Case;
use crate::dense::difference;
use crate::total::Rounding;
use crate::verdict::{Verdict, is_refusal};
use crate::{generate, interpret};

/// Gives the program that `seed` generates to a GPU that compiles its kernels and runs none.
///
/// # Errors
///
/// A description of the program and of what did not compile.
pub fn compile(seed: u64, points: usize, gpu: &Gpu) -> Result<(), String> {
    let mut case = Case::new(seed, points)?;
    let is_expected = |error: &String| {
        ["only compiles", "only on the CPU"].iter().any(|cause| error.contains(cause))
    };
    let error = case.submit(gpu).filter(|error| !is_expected(error));
    error.map_or(Ok(()), |error| Err(case.report(&error)))
}

/// Checks the program that `seed` generates, whose statements have up to `points` loop points.
///
/// # Errors
///
/// A description of the program and of the first difference.
pub fn compare(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    compare_case(&Case::new(seed, points)?, gpu)
}

/// Likewise for a program whose temporaries, of about `points` elements, outgrow its operands.
///
/// # Errors
///
/// As for [`compare`].
pub fn compare_pairwise(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    compare_case(&Case::pairwise(seed, points)?, gpu)
}

/// Likewise for a block of a shape that some pass looks for, with operands of about `points` elements.
///
/// # Errors
///
/// As for [`compare`].
pub fn compare_idiom(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    compare_case(&Case::idiom(seed, points, generate::idiom)?, gpu)
}

/// As [`compare`] does, for a product with a quantised matrix.
///
/// # Errors
///
/// As for [`compare`].
pub fn compare_quantised(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    compare_case(&Case::idiom(seed, points, generate::quantised)?, gpu)
}

/// As [`compare`] does, for a program with ranges and loops.
///
/// # Errors
///
/// As for [`compare`].
pub fn compare_control(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    compare_case(&Case::with_control(seed, points)?, gpu)
}

/// As [`compare_idiom`] does, for a triangle, a sparse matrix, a recurrence or the like.
///
/// # Errors
///
/// As for [`compare`].
pub fn compare_control_idiom(
    seed: u64,
    points: usize,
    gpu: Option<&Gpu>,
) -> Result<Verdict, String> {
    compare_case(&Case::idiom(seed, points, generate::control_idiom)?, gpu)
}

/// The same for many steps of a stencil.
///
/// # Errors
///
/// As for [`compare`].
pub fn compare_stencil(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    compare_case(&Case::idiom(seed, points, generate::stencil_idiom)?, gpu)
}

/// As [`compare`] does, for a program that calls formulas, against the same one written out.
///
/// # Errors
///
/// As for [`compare`].
pub fn compare_formulas(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    let mut random = Rng::with_seed(seed);
    let (written, called) = loop {
        let written = generate::program(&mut random, points, seed % 2 == 1);
        let called = generate::with_calls(&written, &mut random);
        // An argument is rounded, and a built-in's is not.
        let has_halves = written.source.contains("f16")
            || written.operands.iter().any(|own| own.dense.element.is_half());
        if called.source != written.source && !has_halves {
            break (written, called);
        }
    };
    match Case::lower(seed, called, random.clone()) {
        // A formula takes whole lines, which a range would cut.
        Err(error) if error.lines().next().is_some_and(|line| line.contains("range")) => {
            Ok(Verdict::Refused)
        }
        called => compare_with(&Case::lower(seed, written, random)?, &called?, gpu),
    }
}

pub(crate) fn compare_case(case: &Case, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    compare_with(case, case, gpu)
}

/// Interprets the `reference` and executes the `case`, which have the same operands in any order.
fn compare_with(reference: &Case, case: &Case, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    if !reference.has_consistent_sizes() {
        return Err(case.report("its sizes disagree"));
    }
    let expected = interpret::run(
        &reference.block,
        &reference.types,
        reference.operands.clone(),
        Rounding::Once,
    );
    let (actual, plan) = case.execute(gpu)?;
    if actual.results.as_ref().is_err_and(|error| is_refusal(error)) {
        return Ok(Verdict::Refused);
    }
    let (program, error) = (&case.program, actual.results.clone().err().unwrap_or_default());
    let report = |what: String| case.report(&format!("{what}\n{error}\n{plan}"));
    for (operand, actual) in case.block.operands.iter().zip(&actual.operands) {
        let place = reference.block.operands.iter().position(|own| own.name == operand.name);
        let expected = &expected.operands[place.expect("both have it")];
        difference(expected, actual, program.operand(&operand.name).tracked.error)
            .map_or(Ok(()), |what| Err(report(format!("`{}` {what}", operand.name))))?;
    }
    match (expected.results, actual.results) {
        (Err(_), Err(error)) if !error.contains("cannot") && !error.contains("failed") => {
            Ok(Verdict::Fault)
        }
        (Ok(expected), Ok(actual)) => {
            let mut differences =
                expected.iter().zip(&actual).zip(&program.results).map(
                    |((expected, actual), tracked)| difference(expected, actual, tracked.error),
                );
            differences
                .find_map(|found| found)
                .map_or(Ok(Verdict::Values), |what| Err(report(format!("a result {what}"))))
        }
        (expected, actual) => {
            Err(report(format!("expected {:?}, got {:?}", expected.err(), actual.err())))
        }
    }
}
