//! Where a section's loads and stores go.

use indicial_compiler::cpu::vector::Place;
use indicial_compiler::graph::Scalar;

use super::machine::{Assembler, Register, SPARE};
use super::scalar::Arithmetic::{Add, Multiply, Set};
use super::scalar::{CONSTANTS, Operand};

/// `base + index * scale + offset`.
#[derive(Clone, Copy)]
pub struct Address {
    pub base: Base,
    pub index: Option<Register>,
    pub scale: usize,
    pub offset: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Base {
    Register(Register),
    /// The pointer at this offset from a register, for when the registers have run out.
    Spilled(Register, usize),
    /// A register's pointer, moved by this many of the steps at an offset from a second register.
    Down(Register, usize, Register, usize),
}

impl Address {
    pub fn at(base: Register, offset: usize) -> Self {
        Self { base: Base::Register(base), index: None, scale: 0, offset: offset as i64 }
    }

    pub fn of_constant(number: usize) -> Self {
        Self::at(CONSTANTS, number * size_of::<Scalar>())
    }

    /// The field at this offset, of the struct that an address with a plain base points to.
    pub fn field(self, offset: usize) -> Operand {
        let Base::Register(base) = self.base else { unreachable!("a struct is in a table") };
        Operand::Field(base, self.offset as usize + offset)
    }
}

impl Place for Address {
    fn further(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes as i64, ..self }
    }
}

impl Assembler {
    /// The register that holds a base, which may be `SPARE`.
    pub fn base(&mut self, base: Base) -> Register {
        match base {
            Base::Register(base) => return base,
            Base::Spilled(table, offset) => self.scalar(Set, SPARE, Operand::Field(table, offset)),
            Base::Down(pointer, rows, table, offset) => {
                self.scalar(Set, SPARE, Operand::Field(table, offset));
                if rows > 1 {
                    self.scalar(Multiply, SPARE, rows);
                }
                self.scalar(Add, SPARE, pointer);
            }
        }
        SPARE
    }

    /// Adds a base to `SPARE`.
    pub fn add_base(&mut self, base: Base) {
        match base {
            Base::Register(base) => self.scalar(Add, SPARE, base),
            Base::Spilled(table, offset) => self.scalar(Add, SPARE, Operand::Field(table, offset)),
            Base::Down(pointer, rows, table, offset) => {
                self.scalar(Add, SPARE, pointer);
                (0..rows).for_each(|_| self.scalar(Add, SPARE, Operand::Field(table, offset)));
            }
        }
    }
}
