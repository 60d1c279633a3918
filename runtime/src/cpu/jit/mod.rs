//! The JIT: microkernels as machine code.
//!
//! The compiler's `vector` module makes sections of straight-line code and allocates their
//! registers. `loops` and `tiles` put sections inside the loops of a nest and of a GEMM, in terms of
//! the operations in `scalar`. The `machine`, which is `x86` or `arm`, only encodes. Any stage may
//! decline, and then the portable executor runs the microkernel, as it does if the system refuses
//! executable memory.

mod address;
#[cfg(target_arch = "aarch64")]
mod arm;
mod loops;
mod nan;
mod pages;
mod scalar;
mod sections;
mod tiles;
#[cfg(target_arch = "x86_64")]
mod x86;

use indicial_compiler::cpu::program::Microkernel;
use indicial_compiler::cpu::vector::{self, lower};

use self::address::Address;
#[cfg(target_arch = "aarch64")]
use self::arm as machine;
pub(super) use self::loops::Loops;
use self::machine::Target;
pub(super) use self::pages::{are_executable, synchronise};
pub(super) use self::tiles::Tiles;
#[cfg(target_arch = "x86_64")]
use self::x86 as machine;
use super::isa;

type Section = vector::Section<Address>;
type Statement = vector::Statement<Address>;
type Value<'a> = vector::Value<'a, Address>;
type Parts<'a> = vector::Parts<'a, Address>;

impl Target {
    fn of(microkernel: &Microkernel) -> Option<Self> {
        let is_taken = isa::choice().emits && lower::obstacle(microkernel).is_none();
        is_taken.then(|| Self::new(lower::widest(microkernel)))
    }

    fn section(self) -> Section {
        Section::new(self.features(), self.vector_bytes(), self.widest)
    }

    fn lanes(self) -> usize {
        self.vector_bytes() / self.widest
    }
}
