//! A nest's microkernel as a function over rows by lanes.
//!
//! The lanes are covered by an unrolled loop, then a loop of single vectors, then a masked tail.
//! A reduction along the lanes takes several rows at once if they stream from memory, which serves
//! several streams faster than one, or if they share a load.

use std::mem::offset_of;

use iced_x86::{Code, Register};
use smallvec::smallvec;

use indicial_compiler::cpu::program::{Instruction, Microkernel, Operation, Sink};
use indicial_compiler::cpu::vector::lower;
use indicial_compiler::cpu::vector::{Op, Progress};
use indicial_compiler::graph::{Reduction, Scalar};
use indicial_compiler::math::Real;

use super::address::{Address, Base, CONSTANTS};
use super::assembler::{Assembler, Executable, SPARE, emit, indexed, memory};
use super::encode::{LANE, LANES};
use super::{Parts, Section, Target, Value};
use crate::cpu::Slot;

const SLOTS: Register = Register::RDI;
const ROWS: Register = Register::RSI;
/// The rows left, while a reduction runs down them.
const ROWS_LEFT: Register = Register::R9;
/// The pointers of the first slots; the rest stay in the table.
const POINTERS: [Register; 8] = [
    Register::R10,
    Register::R11,
    Register::RBX,
    Register::RBP,
    Register::R12,
    Register::R13,
    Register::R14,
    Register::R15,
];

const ROWS_AT_ONCE: usize = 4;

type Function = unsafe extern "sysv64" fn(*mut Slot, usize, usize, *const Scalar);

pub struct Loops(Executable);

impl Loops {
    pub(super) fn new(microkernel: &Microkernel, target: Target) -> Option<Self> {
        let most = if matches!(microkernel.sink, Sink::ReduceRows(_)) { 8 } else { 4 };
        [8, 4, 2, 1]
            .into_iter()
            .filter(|&copies| copies <= most)
            .find_map(|copies| Writer::new(microkernel, target, copies).function())
            .map(Self)
    }

    /// # Safety
    ///
    /// As for `Compiled::run`.
    #[inline]
    pub unsafe fn run(&self, slots: &mut [Slot], rows: usize, lanes: usize, constants: &[Scalar]) {
        // SAFETY: the code is a `Function`, which touches only what the microkernel says.
        unsafe {
            std::mem::transmute::<*const u8, Function>(self.0.entry())(
                slots.as_mut_ptr(),
                rows,
                lanes,
                constants.as_ptr(),
            )
        }
    }
}

struct Writer<'a> {
    code: Assembler,
    microkernel: &'a Microkernel,
    copies: usize,
    /// How many rows the code being written covers.
    rows_at_once: usize,
    /// The slots in use, each with whether it is a count.
    slots: Vec<(usize, bool)>,
}

fn field(slot: usize, offset: usize) -> iced_x86::MemoryOperand {
    memory(SLOTS, slot * size_of::<Slot>() + offset)
}

impl<'a> Writer<'a> {
    fn new(microkernel: &'a Microkernel, target: Target, copies: usize) -> Self {
        let used =
            microkernel.instructions.iter().filter_map(|instruction| match instruction.operation {
                Operation::Load(slot) | Operation::Splat(slot) | Operation::Gather(slot, _) => {
                    Some((slot, false))
                }
                Operation::Count(slot) => Some((slot, true)),
                _ => None,
            });
        Self {
            code: Assembler::new(target),
            microkernel,
            copies,
            rows_at_once: 1,
            slots: (0..microkernel.results.len())
                .map(|output| (output, false))
                .chain(used)
                .collect(),
        }
    }

    fn function(mut self) -> Option<Executable> {
        emit!(self.code, Code::Mov_r64_rm64, CONSTANTS, Register::RCX);
        emit!(self.code, Code::Mov_r64_rm64, SPARE, LANES);
        emit!(self.code, Code::And_rm64_imm8, SPARE, self.code.target.lanes() as i32 - 1);
        self.code.set_tail();
        for (slot, pointer) in self.held() {
            emit!(self.code, Code::Mov_r64_rm64, pointer, field(slot, offset_of!(Slot, at)));
        }
        match self.microkernel.sink {
            Sink::ReduceRows(reduction) => self
                .over_lanes(|this, copies, is_tail| this.reduce_rows(reduction, copies, is_tail))?,
            Sink::ReduceLanes(reduction) => {
                let copies = self.copies;
                if copies == 4
                    && self.microkernel.streamed | self.microkernel.shared != 0
                    && self.slots.iter().filter(|slot| !slot.1).count() <= POINTERS.len()
                {
                    (self.rows_at_once, self.copies) =
                        (ROWS_AT_ONCE, if self.code.target.has_avx512 { 2 } else { 1 });
                    self.over_rows(|this| this.reduce_lanes(reduction))?;
                }
                (self.rows_at_once, self.copies) = (1, copies);
                self.over_rows(|this| this.reduce_lanes(reduction))?;
            }
            _ => self.over_rows(|this| this.over_lanes(Self::store))?,
        }
        self.code.finish()
    }

    /// Repeats `body` while enough rows are left.
    fn over_rows(&mut self, body: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let (rows, test) = (self.rows_at_once as i32, self.code.jump_ahead(Code::Jmp_rel32_64));
        let top = self.code.here();
        body(self)?;
        self.move_rows(0, |code, step| emit!(code, Code::Shl_rm64_imm8, step, rows.ilog2()));
        emit!(self.code, Code::Sub_rm64_imm8, ROWS, rows);
        self.code.land(test);
        emit!(self.code, Code::Cmp_rm64_imm8, ROWS, rows);
        self.code.jump_back(Code::Jae_rel32_64, top);
        Some(())
    }

    /// The slots whose pointers are in registers.
    fn held(&self) -> Vec<(usize, Register)> {
        self.slots.iter().filter(|slot| !slot.1).map(|slot| slot.0).zip(POINTERS).collect()
    }

    /// Adds `SPARE` to each slot from the `first`, after `scale` has made that from its row step.
    fn move_rows(&mut self, first: usize, scale: impl Fn(&mut Assembler, Register)) {
        let held = self.held();
        for &(slot, is_count) in &self.slots[first..] {
            emit!(self.code, Code::Mov_r64_rm64, SPARE, field(slot, offset_of!(Slot, row)));
            scale(&mut self.code, SPARE);
            match held.iter().find(|held| held.0 == slot) {
                Some(&(_, pointer)) => emit!(self.code, Code::Add_r64_rm64, pointer, SPARE),
                None => emit!(
                    self.code,
                    Code::Add_rm64_r64,
                    field(
                        slot,
                        if is_count { offset_of!(Slot, count) } else { offset_of!(Slot, at) }
                    ),
                    SPARE
                ),
            }
        }
    }

    /// Calls `body` to write each of the three loops, with its copies and whether it is the tail.
    fn over_lanes(
        &mut self,
        mut body: impl FnMut(&mut Self, usize, bool) -> Option<()>,
    ) -> Option<()> {
        emit!(self.code, Code::Xor_r64_rm64, LANE, LANE);
        for copies in [self.copies, 1].into_iter().skip(usize::from(self.copies == 1)) {
            let step = (copies * self.code.target.lanes()) as i64;
            let test = self.code.jump_ahead(Code::Jmp_rel32_64);
            let top = self.code.here();
            body(self, copies, false)?;
            emit!(self.code, Code::Add_rm64_imm32, LANE, step as i32);
            self.code.land(test);
            emit!(self.code, Code::Lea_r64_m, SPARE, indexed(LANE, Register::None, 1, step));
            emit!(self.code, Code::Cmp_r64_rm64, SPARE, LANES);
            self.code.jump_back(Code::Jbe_rel32_64, top);
        }
        emit!(self.code, Code::Cmp_r64_rm64, LANE, LANES);
        let done = self.code.jump_ahead(Code::Jae_rel32_64);
        body(self, 1, true)?;
        self.code.land(done);
        Some(())
    }

    /// One of the rows in a slot: at the current lane if its elements have `unit` bytes, or at
    /// its start if `unit` is 0.
    fn address(&self, slot: usize, row: usize, unit: usize) -> Address {
        let entry = (slot * size_of::<Slot>()) as i64;
        let base = match self.held().into_iter().find(|held| held.0 == slot) {
            Some((_, pointer)) if row == 0 => Base::Register(pointer),
            Some((_, pointer)) => {
                Base::Down(pointer, row as i32, SLOTS, entry + offset_of!(Slot, row) as i64)
            }
            None => Base::Spilled(SLOTS, entry),
        };
        Address {
            base,
            index: if unit == 0 { Register::None } else { LANE },
            scale: unit.max(1) as u32,
            offset: 0,
        }
    }

    /// The microkernel's values in one of the rows, given those of the first unless it is the first.
    fn values<'s>(
        &self,
        section: &'s Section,
        row: usize,
        first_row: &[Parts<'s>],
    ) -> Option<Vec<Parts<'s>>> {
        for slot in
            (0..u16::BITS as usize).filter(|slot| self.microkernel.streamed >> slot & 1 == 1)
        {
            let loaded = self
                .microkernel
                .instructions
                .iter()
                .find(|instruction| instruction.operation == Operation::Load(slot));
            let lanes = self.address(
                slot,
                row,
                loaded.map_or(self.microkernel.ty(), |load| load.ty).bytes(),
            );
            section.push(
                Op::Prefetch(
                    lanes,
                    Address::at(SLOTS, slot * size_of::<Slot>() + offset_of!(Slot, ahead)),
                ),
                self.microkernel.ty(),
                &[],
            );
        }
        let entry = |slot: usize| Address::at(SLOTS, slot * size_of::<Slot>());
        let values =
            lower::values(self.microkernel, |&Instruction { operation, ty, .. }, offsets| {
                Some(match operation {
                    Operation::Constant(constant) => {
                        section.splat(Address::of_constant(constant), ty)
                    }
                    Operation::Load(slot @ ..16)
                        if row > 0 && self.microkernel.shared >> slot & 1 == 1 =>
                    {
                        let mut instructions = self.microkernel.instructions.iter();
                        first_row[instructions.position(|other| other.operation == operation)?]
                            .clone()
                    }
                    Operation::Load(slot) => section.load(self.address(slot, row, ty.bytes()), ty),
                    Operation::Splat(slot) => section.splat(self.address(slot, row, 0), ty),
                    Operation::Count(slot) => {
                        smallvec![section.count(entry(slot), Progress::Total(row as i32), ty)]
                    }
                    Operation::Gather(slot, element) => {
                        let along = section.count(entry(slot), Progress::Along, offsets?.ty);
                        section.gather(
                            self.address(slot, row, 0),
                            offsets?.add_bits(along),
                            element,
                        )?
                    }
                    _ => return None,
                })
            });
        values.ok()
    }

    /// Records a section and writes `copies` of it.
    fn write(
        &mut self,
        copies: usize,
        is_tail: bool,
        record: impl FnOnce(&Self, &Section) -> Option<()>,
    ) -> Option<()> {
        let section = self.code.target.section();
        section.is_tail.set(is_tail);
        record(self, &section)?;
        let has_totals = self.microkernel.sink.reduction().is_some();
        let pinned = if has_totals { self.accumulator(self.rows_at_once, 0) } else { 0 };
        self.code.section(&section.unrolled(copies, false), pinned)
    }

    fn store(&mut self, copies: usize, is_tail: bool) -> Option<()> {
        self.write(copies, is_tail, |this, section| {
            let values = this.values(section, 0, &[])?;
            let at = this.address(0, 0, this.microkernel.ty().bytes());
            section.store(at, &values[this.microkernel.results[0]]);
            Some(())
        })
    }

    /// How many vectors a reduction's total has.
    fn parts(&self) -> usize {
        self.microkernel.results.len() * self.microkernel.ty().parts()
    }

    /// The register of one part of a row's total; its copies follow.
    fn accumulator(&self, row: usize, part: usize) -> u8 {
        ((row * self.parts() + part) * self.copies) as u8
    }

    fn total<'s>(&self, section: &'s Section, row: usize, copy: usize) -> Parts<'s> {
        let ops =
            (0..self.parts()).map(|part| Op::Pinned(self.accumulator(row, part) + copy as u8));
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

    fn assign(&self, row: usize, total: &[Value<'_>]) {
        total
            .iter()
            .enumerate()
            .for_each(|(part, value)| _ = value.with(Op::Assign(self.accumulator(row, part)), &[]));
    }

    fn clear(&mut self, reduction: Reduction, copies: usize) -> Option<()> {
        self.write(copies, false, |this, section| {
            (0..this.rows_at_once).for_each(|row| {
                this.assign(row, &lower::identity(section, reduction, this.microkernel.ty()))
            });
            Some(())
        })
    }

    fn accumulate(&mut self, copies: usize, is_tail: bool) -> Option<()> {
        self.write(copies, is_tail, |this, section| {
            let mut first_row = Vec::new();
            for row in 0..this.rows_at_once {
                let (values, total) =
                    (this.values(section, row, &first_row)?, this.total(section, row, 0));
                let mut next = lower::accumulate(this.microkernel, &total, &values)?;
                for (next, total) in next.iter_mut().zip(total).filter(|_| is_tail) {
                    *next = Value::select(section.tail(), *next, total);
                }
                this.assign(row, &next);
                if row == 0 {
                    first_row = values;
                }
            }
            Some(())
        })
    }

    fn reduce_lanes(&mut self, reduction: Reduction) -> Option<()> {
        self.clear(reduction, self.copies)?;
        self.over_lanes(Self::accumulate)?;
        (0..self.rows_at_once).try_for_each(|row| self.finish_row(reduction, row))
    }

    /// Reduces a row's accumulators, then their lanes, into its element of the output.
    fn finish_row(&mut self, reduction: Reduction, row: usize) -> Option<()> {
        let ty = self.microkernel.ty();
        let widths = ty.real().bytes()..ty.real().bytes() * self.code.target.lanes();
        let swaps: Vec<_> =
            [32, 16, 8, 4].into_iter().filter(|bytes| widths.contains(bytes)).collect();
        self.write(1, false, |this, section| {
            let totals: Vec<_> =
                (0..this.copies).map(|copy| this.total(section, row, copy)).collect();
            let (total, at) =
                (lower::merge(reduction, &totals, &swaps)?, |slot| this.address(slot, row, 0));
            let write = |slot, value: &[Value<'_>]| section.store_first(at(slot), value);
            this.merge_into(reduction, total, |slot| section.splat(at(slot), ty), write)
        })
    }

    /// Runs down the rows for some vectors of lanes, and back up.
    fn reduce_rows(&mut self, reduction: Reduction, copies: usize, is_tail: bool) -> Option<()> {
        let outputs = self.microkernel.results.len();
        self.clear(reduction, copies)?;
        emit!(self.code, Code::Mov_r64_rm64, ROWS_LEFT, ROWS);
        let top = self.code.here();
        self.accumulate(copies, is_tail)?;
        self.move_rows(outputs, |_, _| {});
        emit!(self.code, Code::Dec_rm64, ROWS_LEFT);
        self.code.jump_back(Code::Jne_rel32_64, top);
        self.move_rows(outputs, |code, step| {
            emit!(code, Code::Imul_r64_rm64, step, ROWS);
            emit!(code, Code::Neg_rm64, step);
        });
        self.write(copies, is_tail, |this, section| {
            let (ty, total) = (this.microkernel.ty(), this.total(section, 0, 0));
            let at = |slot| this.address(slot, 0, ty.bytes());
            let write = |slot, value: &[Value<'_>]| section.store(at(slot), value);
            this.merge_into(reduction, total, |slot| section.load(at(slot), ty), write)
        })
    }
}
