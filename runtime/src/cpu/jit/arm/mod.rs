//! AArch64 with NEON.
//!
//! Each instruction is one word: a code from `codes`, with its registers' numbers in their fields.
//! NEON has no masked accesses, so `access` takes a tail lane by lane.

mod access;
mod assembler;
mod codes;
mod encode;
mod fallback;

use crate::cpu::isa::{self, Isa};
use indicial_compiler::cpu::vector::{Features, Registers};

pub use self::assembler::Assembler;

#[derive(Clone, Copy, PartialEq)]
pub struct Register(u32);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Vector(u32);

pub type Function<A, B, C, D> = unsafe extern "C" fn(A, B, C, D);

const fn registers<const COUNT: usize>(first: u32) -> [Register; COUNT] {
    let (mut all, mut n) = ([Register(first); COUNT], 0);
    while n < COUNT {
        all[n].0 += n as u32;
        n += 1;
    }
    all
}

// A function may change all of these.
pub const ARGUMENTS: [Register; 4] = registers(0);
pub const OTHERS: [Register; 11] = registers(4);
/// Any sequence may overwrite it.
pub const SPARE: Register = Register(15);
/// A base plus its scaled index, which later accesses may share.
const RESOLVED: Register = Register(16);
/// An operand or an address that one instruction cannot hold.
const TEMPORARY: Register = Register(17);
/// The stack pointer as a base, and 0 elsewhere.
const STACK: Register = Register(31);
const ZERO: Register = Register(31);
const SPARE_VECTOR: Vector = Vector(31);

pub const KEEPS_NAN_FOR_FREE: bool = true;

#[derive(Clone, Copy)]
pub struct Target {
    /// The bytes of a lane of the microkernel's widest type.
    pub widest: usize,
}

impl Target {
    pub fn new(widest: usize) -> Self {
        Self { widest }
    }

    /// Vectors of half the width are no faster.
    pub fn halved(self) -> Option<Self> {
        None
    }

    pub fn features(self) -> Features {
        Features {
            keeps_nan: true,
            counts_ones: true,
            dots: isa::native_dots(Isa::Neon),
            ..Features::default()
        }
    }

    pub fn vector_bytes(self) -> usize {
        16
    }

    /// The last vector is a temporary, and the one before it the tail.
    pub fn registers(self, has_tail: bool) -> Registers {
        Registers {
            vectors: u32::MAX >> (1 + u32::from(has_tail)),
            masks: None,
            tail: 30,
            fuses_into_term: true,
        }
    }
}
