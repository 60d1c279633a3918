//! Compares the executor with a plain interpreter, on generated programs.
//!
//! `generate` writes a block as source text, with operands for it. The real front end lowers the
//! text; `interpret` evaluates the IR element by element, and `execute` runs it as the macro
//! would, on oddly strided operands between guard pages. `gradients` checks `grad` in the same way
//! against finite differences.

mod execute;
mod generate;
mod gradients;
mod guarded;
mod interpret;
mod positions;
pub mod precise;
mod scalar;
mod statements;

use indicial::{ElementType, Gpu};
use indicial_frontend::{Checked, TypeTerm};

use crate::generate::Tracked;
pub use crate::gradients::compare_gradient;
use crate::scalar::Scalar;
use crate::statements::Program;

/// A row-major tensor.
#[derive(Clone, Debug)]
struct Dense {
    element: ElementType,
    shape: Vec<usize>,
    values: Vec<Scalar>,
}

/// The operands afterwards, and the results unless a statement failed.
struct Outcome {
    operands: Vec<Dense>,
    results: Result<Vec<Dense>, String>,
}

/// What a case turned out to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Both gave the same values.
    Values,
    /// Both stopped at the same statement.
    Fault,
    /// It calls Rust or needs `f64` trigonometry, and the GPU said that it cannot run that.
    Refused,
    /// Its loss has no derivative that finite differences could find.
    Rough,
}

/// The one Rust function that generated programs call.
fn callee(x: f32) -> f32 {
    2.0 * x - 1.0
}

/// A generated program, lowered by the real front end.
struct Case {
    program: Program,
    checked: Checked,
    operands: Vec<Dense>,
    types: Vec<ElementType>,
    random: fastrand::Rng,
}

impl Case {
    fn new(seed: u64, points: usize) -> Result<Self, String> {
        let mut random = fastrand::Rng::with_seed(seed);
        Self::lower(seed, statements::program(&mut random, points), random)
    }

    fn lower(seed: u64, program: Program, random: fastrand::Rng) -> Result<Self, String> {
        let tokens =
            program.source.parse().map_err(|error| report(seed, &program, &format!("{error}")))?;
        let checked = indicial_frontend::check(tokens)
            .map_err(|error| report(seed, &program, &error.to_string()))?;
        let operands: Vec<Dense> = checked
            .block
            .operands
            .iter()
            .map(|operand| named(&program, &operand.name).1.clone())
            .collect();
        let types = element_types(&checked, &operands);
        Ok(Self { program, checked, operands, types, random })
    }
}

fn named<'a>(program: &'a Program, name: &str) -> &'a (String, Dense, Tracked) {
    program.operands.iter().find(|operand| operand.0 == name).expect("the generator made it")
}

fn report(seed: u64, program: &Program, what: &str) -> String {
    let operands = program
        .operands
        .iter()
        .map(|(name, dense, _)| format!("{name}: {} {:?}", dense.element, dense.shape));
    format!("seed {seed}: {what}\n{}\n{}", program.source, operands.collect::<Vec<_>>().join(", "))
}

/// Gives the program that `seed` generates to a GPU that compiles its kernels and runs none.
///
/// # Errors
///
/// A description of the program and of what did not compile.
pub fn compile(seed: u64, points: usize, gpu: &Gpu) -> Result<(), String> {
    let mut case = Case::new(seed, points)?;
    let error = execute::submit(
        &case.checked.block,
        &case.types,
        &case.operands,
        Some(gpu),
        &mut case.random,
    )
    .outputs
    .err();
    let is_expected = |error: &String| {
        ["only compiles", "only on the CPU"].iter().any(|cause| error.contains(cause))
    };
    error
        .filter(|error| !is_expected(error))
        .map_or(Ok(()), |error| Err(report(seed, &case.program, &error)))
}

/// Checks the program that `seed` generates, whose statements have up to `points` loop points.
///
/// # Errors
///
/// A description of the program and of the first difference.
pub fn compare(seed: u64, points: usize, gpu: Option<&Gpu>) -> Result<Verdict, String> {
    let mut case = Case::new(seed, points)?;
    let expected = interpret::run(&case.checked.block, &case.types, case.operands.clone());
    let run = std::panic::AssertUnwindSafe(|| {
        execute::run(&case.checked.block, &case.types, &case.operands, gpu, &mut case.random)
    });
    let outcome = std::panic::catch_unwind(run);
    let (Case { program, checked, .. }, report) =
        (&case, |what: String| report(seed, &case.program, &what));
    let (actual, plan) = outcome.map_err(|_| report("the executor panicked".to_owned()))?;
    if actual.results.as_ref().is_err_and(|error| is_refusal(error)) {
        return Ok(Verdict::Refused);
    }
    let report = |what: String| report(format!("{what}\n{plan}"));
    for ((operand, expected), actual) in
        checked.block.operands.iter().zip(&expected.operands).zip(&actual.operands)
    {
        difference(expected, actual, named(program, &operand.name).2)
            .map_or(Ok(()), |what| Err(report(format!("`{}` {what}", operand.name))))?;
    }
    match (expected.results, actual.results) {
        (Err(_), Err(error)) if !error.contains("cannot") && !error.contains("failed") => {
            Ok(Verdict::Fault)
        }
        (Ok(expected), Ok(actual)) => {
            let mut differences = expected
                .iter()
                .zip(&actual)
                .zip(&program.results)
                .map(|((expected, actual), tracked)| difference(expected, actual, *tracked));
            differences
                .find_map(|found| found)
                .map_or(Ok(Verdict::Values), |what| Err(report(format!("a result {what}"))))
        }
        (expected, actual) => {
            Err(report(format!("expected {:?}, got {:?}", expected.err(), actual.err())))
        }
    }
}

fn is_refusal(error: &str) -> bool {
    ["only on the CPU", "in `f64` precision"].iter().any(|cause| error.contains(cause))
}

/// Panics unless every seed agrees and most give values. `INDICIAL_SEEDS` overrides the `usual`.
pub fn require_agreement(
    usual: std::ops::Range<u64>,
    compare: impl Fn(u64) -> Result<Verdict, String>,
) {
    let chosen = std::env::var("INDICIAL_SEEDS").ok().map(|seeds| {
        let ends = seeds
            .split_once("..")
            .and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
        ends.expect("INDICIAL_SEEDS is a range")
    });
    let verdicts: Vec<_> = chosen.unwrap_or(usual).map(compare).collect();
    let mut failures: Vec<_> =
        verdicts.iter().filter_map(|verdict| verdict.clone().err()).collect();
    failures.sort_by_key(String::len);
    assert!(
        failures.is_empty(),
        "{} failed; the shortest:\n\n{}",
        failures.len(),
        failures[..failures.len().min(4)].join("\n\n")
    );
    let computed = verdicts.iter().filter(|verdict| **verdict == Ok(Verdict::Values)).count();
    assert!(
        computed * 4 >= verdicts.len() * 3,
        "only {computed} of {} programs ran to their end",
        verdicts.len()
    );
}

fn difference(expected: &Dense, actual: &Dense, tracked: Tracked) -> Option<String> {
    if (expected.element, &expected.shape) != (actual.element, &actual.shape) {
        return Some(format!(
            "is {} {:?}, not {} {:?}",
            actual.element, actual.shape, expected.element, expected.shape
        ));
    }
    let at = expected
        .values
        .iter()
        .zip(&actual.values)
        .position(|(expected, actual)| !expected.is_near(*actual, tracked.error))?;
    Some(format!(
        "has {:?} at {at}, not {:?} within {}",
        actual.values[at], expected.values[at], tracked.error
    ))
}

/// What rustc would infer for each of the block's types.
fn element_types(checked: &Checked, operands: &[Dense]) -> Vec<ElementType> {
    use ElementType::{ComplexF32, ComplexF64, F32, F64};
    let mut types: Vec<ElementType> = Vec::new();
    for term in &checked.types {
        types.push(match term {
            TypeTerm::Known(element) => *element,
            TypeTerm::Operand(operand) => operands[*operand].element,
            TypeTerm::Written(tokens) => {
                let name = tokens.to_string().replace(' ', "");
                ElementType::ALL
                    .into_iter()
                    .find(|element| element.name() == name)
                    .expect("a cast names an element type")
            }
            TypeTerm::Real(whole) => match types[whole.get()] {
                ComplexF32 => F32,
                ComplexF64 => F64,
                real => real,
            },
            TypeTerm::Complex(part) => {
                if types[part.get()] == F32 {
                    ComplexF32
                } else {
                    ComplexF64
                }
            }
            TypeTerm::Parameter(..) => F32,
            TypeTerm::Widened(narrow) => types[narrow.get()].widened(),
        });
    }
    types
}
