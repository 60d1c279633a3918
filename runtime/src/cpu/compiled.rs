//! Microkernels with their code, and the choice of the executor that runs each.

use super::matrix::Unit;
use super::table::TableMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use indicial_compiler::cpu::program::Microkernel;
use indicial_compiler::cpu::vector::lower;
use indicial_compiler::graph::Range;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::isa::{self, Isa};
use super::{Block, Context, SCATTERED_LANES, SCATTERED_OFFSETS, Slot, jit, portable};

/// The most microkernels that are kept for later programs. A program keeps its own alive.
const KEPT_MICROKERNELS: usize = 1024;

/// A microkernel, ready to run.
pub(crate) struct Compiled {
    portable: portable::Interpreted,
    loops: Option<jit::Loops>,
    tiles: Option<jit::Tiles>,
    unit: Option<Unit>,
    table: Option<TableMap>,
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
            loops: jit::Loops::new(microkernel),
            tiles: jit::Tiles::new(microkernel),
            unit: Unit::of(microkernel),
            table: TableMap::of(microkernel),
        });
        let mut cache = cache();
        if cache.len() >= KEPT_MICROKERNELS {
            cache.clear();
        }
        cache.insert(microkernel.clone(), compiled.clone());
        compiled
    }

    /// Only emitted code takes several turns at once.
    pub fn is_emitted(&self) -> bool {
        self.loops.is_some()
    }

    pub fn register_bytes(&self) -> usize {
        match (&self.loops, self.portable.scatter()) {
            (Some(_), Some(_)) => SCATTERED_OFFSETS + SCATTERED_LANES * size_of::<i64>(),
            (Some(_), None) => 0,
            (None, _) => self.portable.register_bytes(),
        }
    }

    /// As `INDICIAL_CPU` spells it, and if that is the slow one, why.
    pub fn executor(&self, microkernel: &Microkernel) -> String {
        let choice = isa::choice();
        if self.loops.is_some() || self.tiles.is_some() {
            return choice.isa.name().to_owned()
                + &self.unit.map_or(String::new(), |own| format!(" and {}", own.name));
        }
        let reason = match lower::obstacle(microkernel) {
            _ if choice.isa == Isa::Baseline => "no code is emitted for this processor".to_owned(),
            _ if !choice.emits => "`INDICIAL_CPU` asks for it".to_owned(),
            Some(obstacle) => obstacle,
            None if !jit::are_executable() => "the system refuses executable memory".to_owned(),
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
        // SAFETY: as the caller promises.
        unsafe {
            if let Some(table) = self.table.as_ref().filter(|own| own.suits(slots, rows * lanes)) {
                return table.run(slots, rows, lanes, context.constants);
            }
            match (&self.loops, self.portable.scatter()) {
                (Some(loops), None) => loops.run(slots, rows, lanes, context.constants),
                (Some(loops), Some(scatter)) => {
                    Self::scatter(loops, scatter, slots, [rows, lanes], context)
                }
                (None, _) => self.portable.run(slots, rows, lanes, context),
            }
        }
    }

    /// Emitted code computes a strip of values and offsets, and a precompiled loop applies them.
    unsafe fn scatter(
        loops: &jit::Loops,
        scatter: portable::Scatter,
        slots: &[Slot],
        [rows, lanes]: [usize; 2],
        context: Context<'_>,
    ) {
        let (values, mut moved) = (context.registers, SmallVec::<[Slot; 16]>::from_slice(slots));
        for row in 0..rows {
            for strip in Range::new(0, lanes).chunks(SCATTERED_LANES) {
                moved
                    .iter_mut()
                    .zip(slots)
                    .for_each(|(moved, slot)| *moved = slot.moved(row, strip.start));
                let output = std::mem::replace(&mut moved[0], Slot::new(values, 0, 0));
                // SAFETY: the strip is inside the plane, and the registers hold its values and offsets.
                unsafe {
                    loops.run(&mut moved, 1, strip.len(), context.constants);
                    scatter(output, values.add(SCATTERED_OFFSETS).cast(), values, strip.len());
                }
            }
        }
    }

    /// # Safety
    ///
    /// This is a GEMM's microkernel, and the block is not empty and is valid for its type.
    #[inline]
    pub(super) unsafe fn multiply(&self, block: &Block, context: Context<'_>) {
        // SAFETY: as the caller promises; what a unit leaves is inside the block.
        unsafe {
            match &self.unit {
                Some(unit) => unit.multiply(block, |rest| self.multiply_in_vectors(rest, context)),
                None => self.multiply_in_vectors(block, context),
            }
        }
    }

    #[inline]
    unsafe fn multiply_in_vectors(&self, block: &Block, context: Context<'_>) {
        if let Some(tiles) = &self.tiles
            // SAFETY: as the caller promises.
            && unsafe { tiles.multiply(block, context.constants) }
        {
            return;
        }
        // SAFETY: as the caller promises; tiles that decline have written nothing.
        unsafe { self.portable.multiply(block, context) }
    }
}
