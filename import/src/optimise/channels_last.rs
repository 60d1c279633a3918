//! Stores the result of a convolution with its channels last, and likewise what is made from it.
//!
//! The channels then fill vectors however narrow the image is, and each row of a window is one run.

use super::product::{Product, indices_of};
use crate::formula::{Index, Kind};
use crate::program::{Origin, Program, Statement, Variable};

pub fn run(program: &mut Program) {
    let (pinned, mut is_moved) = (program.seen_by_rust(), vec![false; program.variables.len()]);
    for variable in (0..program.variables.len()).filter(|own| !pinned.contains(own)) {
        let is_free = |statement: &&Statement| {
            statement.write.is_none() && program.loop_of(variable).is_none()
        };
        let Some(statement) = program.statement(variable).filter(is_free) else { continue };
        let channel = channel(program, statement, &is_moved);
        let axis = statement
            .axes
            .iter()
            .position(|axis| channel.is_some() && axis.last() == channel.as_ref());
        if let Some(axis) = axis {
            is_moved[variable] = true;
            move_last(program, variable, axis);
        }
    }
}

/// The lanes of its products, or else the last index of a tensor that it follows.
fn channel(program: &Program, statement: &Statement, is_moved: &[bool]) -> Option<Index> {
    if let Some(product) = Product::all(program, statement).first() {
        return product.lanes().cloned();
    }
    let reads = statement.body.parts().into_iter().filter(|part| part.variable().is_some());
    let largest = reads
        .max_by_key(|read| (indices_of(read).len(), read.variable().map(|own| is_moved[own])))?;
    let last =
        largest.arguments.last().filter(|_| largest.variable().is_some_and(|own| is_moved[own]))?;
    let (index, _) = last.affine()?.terms.last()?;
    match &statement.body.kind {
        Kind::Cat(along, parts) if parts.contains(index) => Some(along.clone()),
        _ => Some(index.clone()),
    }
}

fn move_last(program: &mut Program, variable: usize, axis: usize) {
    program.variables[variable].shape[axis..].rotate_left(1);
    for (own, Variable { origin, .. }) in program.variables.iter_mut().enumerate().skip(variable) {
        let Origin::Statement(statement) = origin else { continue };
        if own == variable {
            statement.axes[axis..].rotate_left(1);
        }
        statement.edit(&mut |part| {
            if part.variable() == Some(variable) {
                part.arguments[axis..].rotate_left(1)
            }
        });
    }
}
