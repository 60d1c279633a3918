//! The rows of a recurrence: in order for a few vectors of lanes, with what they carry in registers.

use indicial_compiler::cpu::program::Sink;
use indicial_compiler::cpu::vector::{Binary, Op};

use super::{ROWS, ROWS_LEFT, Writer};
use crate::cpu::jit::scalar::Arithmetic::{Add, Set, Subtract};
use crate::cpu::jit::scalar::Condition::CountsDown;
use crate::cpu::jit::{Parts, Section, Value};

impl Writer<'_> {
    /// The register of one part of a carried value; its copies follow.
    pub(super) fn carried_register(&self, number: usize, part: usize) -> Option<u8> {
        let earlier = self.microkernel.carried[..number].iter();
        let parts: usize =
            earlier.map(|own| self.microkernel.instructions[own.load].ty.parts()).sum();
        u8::try_from((parts + part) * self.copies).ok().filter(|&register| register < 64)
    }

    fn carried<'s>(&self, section: &'s Section, number: usize) -> Option<Parts<'s>> {
        let ty = self.microkernel.instructions[self.microkernel.carried[number].load].ty;
        let part = |part| {
            Some(section.push(Op::Pinned(self.carried_register(number, part)?), ty.real(), &[]))
        };
        (0..ty.parts()).map(part).collect()
    }

    fn carry<'s>(&self, values: impl IntoIterator<Item = Parts<'s>>) -> Option<()> {
        for (number, value) in values.into_iter().enumerate() {
            for (part, own) in value.iter().enumerate() {
                own.with(Op::Assign(self.carried_register(number, part)?), &[]);
            }
        }
        Some(())
    }

    fn store_output(&self, section: &Section, slot: usize, value: &[Value<'_>]) {
        match self.microkernel.sink {
            Sink::Steps { is_scalar: true } => section.store_first(self.address(slot, 0, 0), value),
            _ => section.store(self.address(slot, 0, self.unit(slot)), value),
        }
    }

    /// Runs down the rows, and back up.
    pub(super) fn take_steps(&mut self, copies: usize, is_tail: bool) -> Option<()> {
        let carried = &self.microkernel.carried;
        self.write(copies, is_tail, |this, section| {
            let values = this.values(section, &[])?;
            this.carry(carried.iter().map(|own| values[own.load].clone()))
        })?;
        self.code.scalar(Set, ROWS_LEFT, ROWS);
        let top = self.code.here();
        self.write(copies, is_tail, Self::step)?;
        self.move_rows(0, Add, None);
        self.code.jump_back(CountsDown(ROWS_LEFT), top);
        self.move_rows(0, Subtract, Some(ROWS.into()));
        self.write(copies, is_tail, |this, section| {
            for (number, output) in
                carried.iter().enumerate().filter_map(|(n, own)| Some((n, own.output?)))
            {
                this.store_output(section, output, &this.carried(section, number)?);
            }
            Some(())
        })
    }

    fn step(&self, section: &Section) -> Option<()> {
        let microkernel = self.microkernel;
        let held = microkernel.carried.iter().enumerate().map(|(number, own)| {
            Some((microkernel.instructions[own.load].operation, self.carried(section, number)?))
        });
        let held: Vec<_> = held.collect::<Option<_>>()?;
        let values = self.values(section, &held)?;
        for (slot, &result) in microkernel.results.iter().enumerate() {
            if microkernel.carried.iter().all(|own| own.output != Some(slot)) {
                self.store_output(section, slot, &values[result]);
            }
        }
        // One carried value may become another, whose register is about to change.
        let is_held = |&value: &Value<'_>| {
            held.iter().flat_map(|own| &own.1).any(|own| own.id() == value.id())
        };
        let next = microkernel.carried.iter().map(|own| {
            let parts = values[own.next].iter();
            parts
                .map(|part| if is_held(part) { part.binary(Binary::Or, *part) } else { *part })
                .collect()
        });
        self.carry(next.collect::<Vec<Parts<'_>>>())
    }
}
