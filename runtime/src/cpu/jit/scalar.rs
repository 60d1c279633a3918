//! The operations on general registers that each machine's `Assembler` has, for loops and addresses.

use super::machine::{ARGUMENTS, OTHERS, Register};

/// Points to the microkernel's constants.
pub const CONSTANTS: Register = OTHERS[0];
/// The lanes in a nest's row, and the one that its loop is at.
pub const LANES: Register = ARGUMENTS[2];
pub const LANE: Register = ARGUMENTS[3];

/// What `Assembler::scalar` does to a register, with an operand.
#[derive(Clone, Copy)]
pub enum Arithmetic {
    Set,
    Add,
    Subtract,
    Multiply,
    And,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Register(Register),
    /// The 64 bits at this offset from a register.
    Field(Register, usize),
    Number(i32),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<usize> for Operand {
    fn from(number: usize) -> Self {
        Self::Number(number.try_into().expect("the numbers in loops are small"))
    }
}

/// When a jump is taken. Numbers have no sign.
#[derive(Clone, Copy)]
pub enum Condition {
    Always,
    AtLeast(Register, Operand),
    AtMost(Register, Operand),
    /// Takes 1 from the register, and holds unless that leaves 0.
    CountsDown(Register),
}

/// The cache that a prefetch fills.
#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    First,
    Second,
}

/// A forward jump that has yet to land.
#[must_use]
pub struct Jump(pub usize);
