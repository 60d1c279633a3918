//! The x86-64 JIT: microkernels as AVX-512 or AVX2 machine code.
//!
//! The compiler's `vector` module makes sections of straight-line code and allocates their
//! registers. `encode` writes their instructions, with the table in `codes`. `loops` and `tiles`
//! put sections inside the loops of a nest and of a GEMM. Any stage may decline, and then the
//! portable executor runs the microkernel, as it does if the system refuses executable memory.

mod address;
mod assembler;
mod codes;
mod encode;
mod loops;
mod nan;
mod tiles;
mod transpose;

use indicial_compiler::cpu::program::Microkernel;
use indicial_compiler::cpu::vector::{self, Features, Registers};
use indicial_compiler::graph::ComputeType;

use self::address::Address;
pub(super) use self::transpose::transpose;
use super::isa::{self, Isa};

type Section = vector::Section<Address>;
type Statement = vector::Statement<Address>;
type Value<'a> = vector::Value<'a, Address>;

pub(super) enum Emitted {
    Loops(loops::Loops),
    Tiles(tiles::Tiles),
}

impl Emitted {
    pub fn new(microkernel: &Microkernel) -> Option<Self> {
        let target = Target::of(microkernel).filter(|_| isa::choice().emits)?;
        if microkernel.is_gemm {
            tiles::Tiles::new(microkernel, target).map(Self::Tiles)
        } else {
            loops::Loops::new(microkernel, target).map(Self::Loops)
        }
    }
}

/// The instruction set, and the one width that all of a microkernel's numbers have.
#[derive(Clone, Copy)]
struct Target {
    has_avx512: bool,
    is_single: bool,
}

impl Target {
    fn of(microkernel: &Microkernel) -> Option<Self> {
        let types = microkernel.instructions.iter().map(|instruction| instruction.ty);
        let numbers = || types.clone().filter(|&ty| ty != ComputeType::Bool);
        let is_single = numbers().all(|ty| ty == ComputeType::F32);
        let is_double = numbers().all(|ty| matches!(ty, ComputeType::F64 | ComputeType::I64));
        (numbers().next().is_some() && (is_single || is_double))
            .then_some(Self { has_avx512: isa::choice().isa == Isa::Avx512, is_single })
    }

    fn section(self) -> Section {
        let has = self.has_avx512;
        Section::new(Features {
            keeps_nan: has,
            scales: has,
            estimates_rsqrt: has,
            orders_integers: has,
        })
    }

    fn element_bytes(self) -> usize {
        if self.is_single { 4 } else { 8 }
    }

    fn vector_bytes(self) -> usize {
        if self.has_avx512 { 64 } else { 32 }
    }

    fn lanes(self) -> usize {
        self.vector_bytes() / self.element_bytes()
    }

    /// The last vector is AVX-512's temporary, and AVX2's tail. `k0` cannot mask, `k6` is a
    /// temporary and `k7` the tail.
    fn registers(self, has_tail: bool) -> Registers {
        match self.has_avx512 {
            true => Registers { vectors: u32::MAX >> 1, masks: Some(0b0011_1110), tail: 7 },
            false => Registers { vectors: 0xffff >> u32::from(has_tail), masks: None, tail: 15 },
        }
    }
}
