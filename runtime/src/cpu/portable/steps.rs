//! The end of one step of a recurrence: its stores, and what it carries to the next.

use indicial_compiler::cpu::program::{Carry, Microkernel};

use super::REGISTER_BYTES;
use crate::cpu::Slot;

pub(super) struct Steps {
    /// Each with the bytes of a lane.
    results: Vec<(usize, usize)>,
    carried: Vec<(Carry, usize)>,
    /// Each carried value has two registers from this one on, and they take turns.
    first_register: usize,
}

impl Steps {
    pub fn new(microkernel: &Microkernel) -> Self {
        let bytes = |at: usize| microkernel.instructions[at].ty.bytes();
        Self {
            results: microkernel.results.iter().map(|&at| (at, bytes(at))).collect(),
            carried: microkernel.carried.iter().map(|&carry| (carry, bytes(carry.next))).collect(),
            first_register: 0,
        }
    }

    /// Takes those it needs from the `first` on, and gives the next that is free.
    pub fn take_registers(&mut self, first: usize) -> usize {
        self.first_register = first;
        first + 2 * self.carried.len()
    }

    pub fn carries(&self, instruction: usize) -> bool {
        self.carried.iter().any(|(carry, _)| carry.load == instruction)
    }

    /// # Safety
    ///
    /// Each of the `values` that it takes has `count` lanes, as each output has in this row.
    pub unsafe fn finish(
        &self,
        values: &mut [*mut u8],
        slots: &[Slot],
        [row, count]: [usize; 2],
        registers: *mut u8,
    ) {
        let register = |n: usize| {
            registers.wrapping_add((self.first_register + 2 * n + row % 2) * REGISTER_BYTES)
        };
        // SAFETY: as the caller promises, and a register holds a strip.
        unsafe {
            for (n, &(carry, bytes)) in self.carried.iter().enumerate() {
                register(n).copy_from(values[carry.next], count * bytes);
            }
            for (slot, &(result, bytes)) in slots.iter().zip(&self.results) {
                slot.moved(row, 0).at.copy_from(values[result], count * bytes);
            }
        }
        self.carried
            .iter()
            .enumerate()
            .for_each(|(n, (carry, _))| values[carry.load] = register(n));
    }
}
