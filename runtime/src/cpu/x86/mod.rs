//! The x86-64 JIT: microkernels as AVX-512 or AVX2 machine code.
//!
//! The compiler's `vector` module makes sections of straight-line code and allocates their
//! registers. `encode` writes their instructions, with the table in `codes`, and with `access`,
//! `permute` and `fallback` for those that take several. `loops` and `tiles`
//! put sections inside the loops of a nest and of a GEMM. Any stage may decline, and then the
//! portable executor runs the microkernel, as it does if the system refuses executable memory.

mod access;
mod address;
mod assembler;
mod codes;
mod encode;
mod fallback;
mod loops;
mod nan;
mod permute;
mod tiles;
mod transpose;

use indicial_compiler::cpu::program::Microkernel;
use indicial_compiler::cpu::vector::{self, Features, Registers, lower};

use self::address::Address;
pub(super) use self::transpose::transpose;
use super::isa::{self, Isa};

type Section = vector::Section<Address>;
type Statement = vector::Statement<Address>;
type Value<'a> = vector::Value<'a, Address>;
type Parts<'a> = vector::Parts<'a, Address>;

pub(super) enum Emitted {
    Loops(loops::Loops),
    Tiles(tiles::Tiles),
}

impl Emitted {
    pub fn new(microkernel: &Microkernel) -> Option<Self> {
        if !isa::choice().emits || lower::obstacle(microkernel).is_some() {
            return None;
        }
        let has_avx512 = isa::choice().isa == Isa::Avx512;
        let target = Target { has_avx512, widest: lower::widest(microkernel) };
        if microkernel.is_gemm {
            tiles::Tiles::new(microkernel, target).map(Self::Tiles)
        } else {
            loops::Loops::new(microkernel, target).map(Self::Loops)
        }
    }
}

/// The instruction set, and the bytes of a lane of the microkernel's widest type.
#[derive(Clone, Copy)]
struct Target {
    has_avx512: bool,
    widest: usize,
}

impl Target {
    fn section(self) -> Section {
        let has = self.has_avx512;
        let features = Features {
            has_masks: has,
            keeps_nan: has,
            scales: has,
            estimates_rsqrt: has,
            has_longs: has,
            zips_in_halves: !has,
        };
        Section::new(features, self.vector_bytes(), self.widest)
    }

    fn vector_bytes(self) -> usize {
        if self.has_avx512 { 64 } else { 32 }
    }

    fn lanes(self) -> usize {
        self.vector_bytes() / self.widest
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
