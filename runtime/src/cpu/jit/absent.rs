//! What stands in for the JIT on the processors that it does not know.

use indicial_compiler::cpu::program::Microkernel;
use indicial_compiler::graph::Scalar;

use super::{Block, Slot};

pub enum Loops {}
pub enum Tiles {}

impl Loops {
    pub fn new(_: &Microkernel) -> Option<Self> {
        None
    }

    pub unsafe fn run(&self, _: &mut [Slot], _: usize, _: usize, _: &[Scalar]) {
        match *self {}
    }
}

impl Tiles {
    pub fn new(_: &Microkernel) -> Option<Self> {
        None
    }

    pub unsafe fn multiply(&self, _: &Block, _: &[Scalar]) -> bool {
        match *self {}
    }
}

pub fn are_executable() -> bool {
    false
}

pub fn synchronise() {}
