//! Microkernels with their code, and the choice of the executor that runs each.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use indicial_compiler::cpu::program::Microkernel;
use indicial_compiler::cpu::vector::lower;
use rustc_hash::FxHashMap;

use super::isa::{self, Isa};
#[cfg(target_arch = "x86_64")]
use super::x86;
use super::{Block, Context, Slot, portable};

/// The most microkernels that are kept for later programs. A program keeps its own alive.
const KEPT_MICROKERNELS: usize = 1024;

/// A microkernel, ready to run.
pub(crate) struct Compiled {
    portable: portable::Interpreted,
    #[cfg(target_arch = "x86_64")]
    emitted: Option<x86::Emitted>,
}

impl Compiled {
    pub fn of(microkernel: &Microkernel) -> Arc<Self> {
        static CACHE: LazyLock<Mutex<FxHashMap<Microkernel, Arc<Compiled>>>> =
            LazyLock::new(Mutex::default);
        let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache().get(microkernel) {
            return known.clone();
        }
        let compiled = Arc::new(Self {
            portable: portable::Interpreted::new(microkernel),
            #[cfg(target_arch = "x86_64")]
            emitted: x86::Emitted::new(microkernel),
        });
        let mut cache = cache();
        if cache.len() >= KEPT_MICROKERNELS {
            cache.clear();
        }
        cache.insert(microkernel.clone(), compiled.clone());
        compiled
    }

    pub fn register_bytes(&self) -> usize {
        #[cfg(target_arch = "x86_64")]
        if matches!(self.emitted, Some(x86::Emitted::Loops(_))) {
            return 0;
        }
        self.portable.register_bytes()
    }

    /// As `INDICIAL_CPU` spells it, and if that is the slow one, why.
    pub fn executor(&self, microkernel: &Microkernel) -> String {
        let choice = isa::choice();
        #[cfg(target_arch = "x86_64")]
        if self.emitted.is_some() {
            return choice.isa.name().to_owned();
        }
        let reason = match lower::obstacle(microkernel) {
            _ if choice.isa == Isa::Baseline => "no code is emitted for this processor".to_owned(),
            _ if !choice.emits => "`INDICIAL_CPU` asks for it".to_owned(),
            Some(obstacle) => obstacle,
            #[cfg(target_arch = "x86_64")]
            None if memmap2::MmapMut::map_anon(1).and_then(|page| page.make_exec()).is_err() => {
                "the system refuses executable memory".to_owned()
            }
            None => "its values do not fit the vector registers".to_owned(),
        };
        format!("portable, because {reason}")
    }

    /// Leaves the slots unspecified.
    ///
    /// # Safety
    ///
    /// Each slot is valid for the microkernel's use of it over `rows` by `lanes`, neither of which is 0.
    #[inline]
    pub(super) unsafe fn run(
        &self,
        slots: &mut [Slot],
        rows: usize,
        lanes: usize,
        context: Context<'_>,
    ) {
        #[cfg(target_arch = "x86_64")]
        if let Some(x86::Emitted::Loops(loops)) = &self.emitted {
            // SAFETY: as the caller promises.
            return unsafe { loops.run(slots, rows, lanes, context.constants) };
        }
        // SAFETY: as the caller promises.
        unsafe { self.portable.run(slots, rows, lanes, context) }
    }

    /// # Safety
    ///
    /// This is a GEMM's microkernel, and the block is not empty and is valid for its type.
    #[inline]
    pub(super) unsafe fn multiply(&self, block: &Block, context: Context<'_>) {
        #[cfg(target_arch = "x86_64")]
        if let Some(x86::Emitted::Tiles(tiles)) = &self.emitted
            // SAFETY: as the caller promises.
            && unsafe { tiles.multiply(block, context.constants) }
        {
            return;
        }
        // SAFETY: as the caller promises; tiles that decline have written nothing.
        unsafe { self.portable.multiply(block, context) }
    }
}
