//! Reductions along the lanes and down the rows. A *cell* is one turn of one row, and has a total.

use indicial_compiler::cpu::program::Microkernel;
use std::mem::offset_of;

use indicial_compiler::cpu::vector::{Op, lower};
use indicial_compiler::graph::Reduction;
use indicial_compiler::math::Real;

use super::inputs::{Loaded, is_marked};
use super::{POINTERS, ROWS, ROWS_LEFT, Writer, entry};
use crate::cpu::Slot;
use crate::cpu::jit::scalar::Arithmetic::{Add, Set, Subtract};
use crate::cpu::jit::scalar::Condition::CountsDown;
use crate::cpu::jit::{Parts, Section, Value};

impl Writer<'_> {
    /// How many vectors a reduction's total has.
    fn parts(&self) -> usize {
        self.microkernel.results.len() * self.microkernel.ty().parts()
    }

    /// The register of one part of a cell's total; its copies follow.
    pub(super) fn accumulator(&self, cell: usize, part: usize) -> u8 {
        ((cell * self.parts() + part) * self.copies).min(64) as u8
    }

    fn total<'s>(&self, section: &'s Section, cell: usize, copy: usize) -> Parts<'s> {
        let ops =
            (0..self.parts()).map(|part| Op::Pinned(self.accumulator(cell, part) + copy as u8));
        ops.map(|op| section.push(op, self.microkernel.ty().real(), &[])).collect()
    }

    /// Merges `total` with what `read` gives of each output's slot, and has `write` put that back.
    fn merge_into<'s>(
        &self,
        reduction: Reduction,
        total: Parts<'s>,
        read: impl Fn(usize) -> Parts<'s>,
        write: impl Fn(usize, &[Value<'s>]),
    ) -> Option<()> {
        let old = (0..self.microkernel.results.len()).flat_map(read).collect();
        let merged = lower::merge(reduction, &[old, total], &[])?;
        merged
            .chunks(self.microkernel.ty().parts())
            .enumerate()
            .for_each(|(slot, own)| write(slot, own));
        Some(())
    }

    fn assign(&self, cell: usize, total: &[Value<'_>]) {
        total.iter().enumerate().for_each(|(part, value)| {
            _ = value.with(Op::Assign(self.accumulator(cell, part)), &[])
        });
    }

    fn clear(&mut self, reduction: Reduction, copies: usize) -> Option<()> {
        self.write(copies, false, |this, section| {
            (0..this.cells()).for_each(|cell| {
                this.assign(cell, &lower::identity(section, reduction, this.microkernel.ty()))
            });
            Some(())
        })
    }

    fn accumulate(&mut self, copies: usize, is_tail: bool) -> Option<()> {
        self.write(copies, is_tail, |this, section| {
            let (mut loaded, turns) = (Loaded::default(), this.microkernel.turns());
            // A block's chain of products is long, so several rows' chains must overlap.
            let is_together = turns == 1 && this.microkernel.is_interleaved();
            for row in 0..if is_together { 1 } else { this.rows_at_once } {
                let values = if is_together {
                    this.values_in_rows(section)?
                } else {
                    this.values_in_turns(section, row, &mut loaded)?
                };
                for term in 0..lower::terms(this.microkernel) {
                    for (cell, values) in (row * turns..).zip(&values) {
                        let total = this.total(section, cell, 0);
                        let mut next = lower::accumulate(this.microkernel, term, &total, values)?;
                        for (next, total) in next.iter_mut().zip(total).filter(|_| is_tail) {
                            *next = Value::select(section.tail(), *next, total);
                        }
                        this.assign(cell, &next);
                    }
                }
                if row == 0 {
                    loaded.first_row = values;
                }
            }
            Some(())
        })
    }

    pub(super) fn cells(&self) -> usize {
        self.rows_at_once * self.microkernel.turns()
    }

    /// Calls `finish` for each turn, with the output's pointer moved to that.
    fn in_turns(&mut self, mut finish: impl FnMut(&mut Self, usize) -> Option<()>) -> Option<()> {
        let (turns, step) = (self.microkernel.turns(), entry(0).field(offset_of!(Slot, ahead)));
        for turn in 0..turns {
            if turn > 0 {
                self.code.scalar(Add, POINTERS[0], step);
            }
            finish(self, turn)?;
        }
        (1..turns).for_each(|_| self.code.scalar(Subtract, POINTERS[0], step));
        Some(())
    }

    /// Gives the registers that are left to the later rows of the inputs, those that stream first.
    fn point_at_rows(&mut self) {
        let Microkernel { shared, streamed, .. } = *self.microkernel;
        let inputs = self.held[self.microkernel.results.len().min(self.held.len())..].iter();
        let mut slots: Vec<_> =
            inputs.map(|own| own.0).filter(|&slot| !is_marked(shared, slot)).collect();
        slots.sort_by_key(|&slot| !is_marked(streamed, slot));
        let rows =
            slots.into_iter().flat_map(|slot| (1..self.rows_at_once).map(move |row| (slot, row)));
        let free = POINTERS[self.held.len()..].iter().copied().chain([ROWS_LEFT]);
        for ((slot, row), register) in rows.zip(free).collect::<Vec<_>>() {
            self.code.locate(register, self.address(slot, row, 0));
            self.row_pointers.push((slot, row, register));
        }
    }

    pub(super) fn reduce_lanes(&mut self, reduction: Reduction) -> Option<()> {
        self.clear(reduction, self.copies)?;
        self.point_at_rows();
        self.over_lanes(Self::accumulate)?;
        self.row_pointers.clear();
        self.in_turns(|this, turn| {
            (0..this.rows_at_once).try_for_each(|row| this.finish_row(reduction, row, turn))
        })
    }

    /// Reduces a row's accumulators, then their lanes, into its element of the output.
    fn finish_row(&mut self, reduction: Reduction, row: usize, turn: usize) -> Option<()> {
        let (ty, cell) = (self.microkernel.ty(), row * self.microkernel.turns() + turn);
        let widths = ty.real().bytes()..ty.real().bytes() * self.code.target.lanes();
        let swaps: Vec<_> =
            [32, 16, 8, 4].into_iter().filter(|bytes| widths.contains(bytes)).collect();
        self.write(1, false, |this, section| {
            let totals: Vec<_> =
                (0..this.copies).map(|copy| this.total(section, cell, copy)).collect();
            let (total, at) =
                (lower::merge(reduction, &totals, &swaps)?, |slot| this.address(slot, row, 0));
            let write = |slot, value: &[Value<'_>]| section.store_first(at(slot), value);
            this.merge_into(reduction, total, |slot| section.splat(at(slot), ty), write)
        })
    }

    /// Runs down the rows for some vectors of lanes, and back up.
    pub(super) fn reduce_rows(
        &mut self,
        reduction: Reduction,
        copies: usize,
        is_tail: bool,
    ) -> Option<()> {
        let outputs = self.microkernel.results.len();
        self.clear(reduction, copies)?;
        self.code.scalar(Set, ROWS_LEFT, ROWS);
        let top = self.code.here();
        self.accumulate(copies, is_tail)?;
        self.move_rows(outputs, Add, None);
        self.code.jump_back(CountsDown(ROWS_LEFT), top);
        self.move_rows(outputs, Subtract, Some(ROWS.into()));
        self.in_turns(|this, turn| {
            this.write(copies, is_tail, |this, section| {
                let (ty, total) = (this.microkernel.ty(), this.total(section, turn, 0));
                let at = |slot| this.address(slot, 0, ty.bytes());
                let write = |slot, value: &[Value<'_>]| section.store(at(slot), value);
                this.merge_into(reduction, total, |slot| section.load(at(slot), ty), write)
            })
        })
    }
}
