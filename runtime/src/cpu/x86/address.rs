//! Where a section's loads and stores go.

use iced_x86::Register;
use indicial_compiler::cpu::vector::Place;
use indicial_compiler::graph::Scalar;

/// The register that points to the nest's constants.
pub const CONSTANTS: Register = Register::R8;

/// `base + index * scale + offset`.
#[derive(Clone, Copy)]
pub struct Address {
    pub base: Base,
    pub index: Register,
    pub scale: u32,
    pub offset: i64,
}

#[derive(Clone, Copy)]
pub enum Base {
    Register(Register),
    /// The pointer at this offset from a register, for when the registers have run out.
    Spilled(Register, i64),
    /// A register's pointer, moved by this many of the steps at an offset from a second register.
    Down(Register, i32, Register, i64),
}

impl Address {
    pub fn at(base: Register, offset: usize) -> Self {
        Self { base: Base::Register(base), index: Register::None, scale: 1, offset: offset as i64 }
    }

    pub fn of_constant(number: usize) -> Self {
        Self::at(CONSTANTS, number * size_of::<Scalar>())
    }
}

impl Place for Address {
    fn further(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes as i64, ..self }
    }
}
