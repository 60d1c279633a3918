//! Passes over a whole program, which make it faster and leave its results as they are.

use crate::program::Program;

mod channels_last;
mod fold_constants;
mod pack_weights;
mod product;

pub fn optimise(program: &mut Program) {
    program.prune();
    fold_constants::run(program);
    channels_last::run(program);
    pack_weights::run(program);
}
