//! Passes over a whole program, which make it faster and leave its results as they are.

use crate::program::Program;

mod fold_constants;

pub fn optimise(program: &mut Program) {
    program.prune();
    fold_constants::run(program);
}
