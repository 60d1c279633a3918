//! AVX-512 and AVX2.
//!
//! `encode` writes each statement with the table in `codes`, and with `access`, `permute` and
//! `fallback` for those that take several instructions.

mod access;
mod assembler;
mod codes;
mod encode;
mod fallback;
mod permute;

pub use iced_x86::Register;
use iced_x86::Register::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI};
use indicial_compiler::cpu::vector::{Features, Registers};

pub use self::assembler::Assembler;
use crate::cpu::isa::{self, Isa};

pub type Vector = Register;
pub type Function<A, B, C, D> = unsafe extern "sysv64" fn(A, B, C, D);

pub const ARGUMENTS: [Register; 4] = [RDI, RSI, RDX, RCX];
pub const OTHERS: [Register; 10] = [R8, R9, R10, R11, RBX, RBP, R12, R13, R14, R15];
/// Any sequence may overwrite it.
pub const SPARE: Register = RAX;

pub const KEEPS_NAN_FOR_FREE: bool = false;

#[derive(Clone, Copy)]
pub struct Target {
    has_avx512: bool,
    /// The bytes of a lane of the microkernel's widest type.
    pub widest: usize,
}

impl Target {
    pub fn new(widest: usize) -> Self {
        Self { has_avx512: isa::choice().isa == Isa::Avx512, widest }
    }

    /// The same with vectors of half the width, if it has those.
    pub fn halved(self) -> Option<Self> {
        self.has_avx512.then_some(Self { has_avx512: false, ..self })
    }

    pub fn features(self) -> Features {
        let has = self.has_avx512;
        Features {
            has_masks: has,
            keeps_nan: has,
            scales: has,
            estimates_rsqrt: has,
            has_longs: has,
            zips_in_halves: !has,
            counts_ones: has && is_x86_feature_detected!("avx512vpopcntdq"),
            permutes: has,
            chooses: true,
            multiplies_pairs: true,
            dots: isa::native_dots(if has { Isa::Avx512 } else { Isa::Avx2 }),
        }
    }

    /// Before AVX-VNNI, the gather instructions are slow on AMD and under Intel's mitigation of
    /// Downfall.
    fn gathers(self) -> bool {
        self.has_avx512 && is_x86_feature_detected!("avxvnni")
    }

    pub fn vector_bytes(self) -> usize {
        if self.has_avx512 { 64 } else { 32 }
    }

    /// The last vector is AVX-512's temporary, and AVX2's tail. `k0` cannot mask, `k6` is a
    /// temporary and `k7` the tail.
    pub fn registers(self, has_tail: bool) -> Registers {
        let (vectors, masks, tail) = match self.has_avx512 {
            true => (u32::MAX >> 1, Some(0b0011_1110), 7),
            false => (0xffff >> u32::from(has_tail), None, 15),
        };
        Registers { vectors, masks, tail, fuses_into_term: false }
    }
}
