//! Compares the executor with a plain interpreter, on generated programs.
//!
//! `generate` writes a block as source text, with operands for it. The real front end lowers the
//! text; `interpret` evaluates the IR element by element, and `execute` runs it as the macro
//! would, on oddly strided operands between guard pages.

mod execute;
mod generate;
mod guarded;
mod interpret;
mod positions;
pub mod precise;
mod scalar;
mod statements;

use indicial::ElementType;
use indicial_frontend::{Checked, TypeTerm};

use crate::generate::Tracked;
use crate::scalar::Scalar;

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
}

/// The one Rust function that generated programs call.
fn callee(x: f32) -> f32 {
    2.0 * x - 1.0
}

/// Checks the program that `seed` generates, whose statements have up to `points` loop points.
///
/// # Errors
///
/// A description of the program and of the first difference.
pub fn compare(seed: u64, points: usize) -> Result<Verdict, String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let program = statements::program(&mut random, points);
    let report = |what: String| {
        let operands = program
            .operands
            .iter()
            .map(|(name, dense, _)| format!("{name}: {} {:?}", dense.element, dense.shape));
        format!(
            "seed {seed}: {what}\n{}\n{}",
            program.source,
            operands.collect::<Vec<_>>().join(", ")
        )
    };
    let tokens = program.source.parse().map_err(|error| report(format!("{error}")))?;
    let checked = indicial_frontend::check(tokens).map_err(|error| report(error.to_string()))?;
    let named = |name: &str| {
        program.operands.iter().find(|operand| operand.0 == name).expect("the generator made it")
    };
    let operands: Vec<Dense> =
        checked.block.operands.iter().map(|operand| named(&operand.name).1.clone()).collect();
    let types = element_types(&checked, &operands);

    let expected = interpret::run(&checked.block, &types, operands.clone());
    let run = std::panic::AssertUnwindSafe(|| {
        execute::run(&checked.block, &types, &operands, &mut random)
    });
    let (actual, plan) =
        std::panic::catch_unwind(run).map_err(|_| report("the executor panicked".to_owned()))?;
    let report = |what: String| report(format!("{what}\n{plan}"));
    for ((operand, expected), actual) in
        checked.block.operands.iter().zip(&expected.operands).zip(&actual.operands)
    {
        difference(expected, actual, named(&operand.name).2)
            .map_or(Ok(()), |what| Err(report(format!("`{}` {what}", operand.name))))?;
    }
    match (expected.results, actual.results) {
        (Err(_), Err(_)) => Ok(Verdict::Fault),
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
