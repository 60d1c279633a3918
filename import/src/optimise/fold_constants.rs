//! Moves what depends only on weights from `forward` to `load`.

use crate::program::{Origin, Program, Variable};
use crate::size::Size;

/// Of the statements and weights behind one constant, which share a block.
const MOST_VARIABLES: usize = 12;
/// A constant may be this much larger than its weights, as bytes that become `f32`s are.
const MOST_GROWTH: i64 = 4;

fn bytes(variable: &Variable) -> i64 {
    (Size::product(&variable.shape) * variable.element.bytes() as i64)
        .constant()
        .unwrap_or(i64::MAX)
}

pub fn run(program: &mut Program) {
    let taken = program.seen_by_rust();
    for variable in (0..program.variables.len()).filter(|own| !taken.contains(own)) {
        if is_worth_folding(program, variable) {
            let origin = &mut program.variables[variable].origin;
            if let Origin::Statement(statement) = std::mem::replace(origin, Origin::Unused) {
                *origin = Origin::Prepared(statement);
            }
        }
    }
}

fn is_worth_folding(program: &Program, variable: usize) -> bool {
    let is_constant = program.statement(variable).is_some_and(|statement| {
        statement.reads().all(|read| program.is_constant(read))
            && statement.sizes().all(|size| size.constant().is_some())
    });
    if !is_constant || program.loop_of(variable).is_some() {
        return false;
    }
    let all = program.with_needs(variable);
    let weights = all
        .iter()
        .map(|&own| &program.variables[own])
        .filter(|own| matches!(own.origin, Origin::Weight(_)));
    all.len() <= MOST_VARIABLES
        && (1..=MOST_GROWTH * weights.map(bytes).sum::<i64>())
            .contains(&bytes(&program.variables[variable]))
}
