//! A nest's microkernel as a function over rows by lanes.
//!
//! The lanes are covered by an unrolled loop, then a loop of single vectors, then a masked tail.
//! A reduction along the lanes takes several rows at once if they stream from memory, which serves
//! several streams faster than one, or if they share a load.

mod steps;

use std::mem::offset_of;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use indicial_compiler::cpu::program::{ALIGN, Instruction, Microkernel, Operation, Sink};
use indicial_compiler::cpu::vector::{Op, Place, Progress, lower};
use indicial_compiler::graph::{Reduction, Scalar};
use indicial_compiler::math::Real;

use super::address::{Address, Base};
use super::machine::{self, ARGUMENTS, Assembler, OTHERS, Register, SPARE};
use super::pages::Executable;
use super::scalar::Arithmetic::{self, Add, And, Multiply, Set, Subtract};
use super::scalar::Condition::{Always, AtLeast, AtMost, CountsDown};
use super::scalar::{CONSTANTS, LANE, LANES, Operand};
use super::{Parts, Section, Target, Value};
use crate::cpu::{SCATTERED_OFFSETS, Slot};

const SLOTS: Register = ARGUMENTS[0];
const ROWS: Register = ARGUMENTS[1];
/// The rows left, while a reduction runs down them.
const ROWS_LEFT: Register = OTHERS[1];
/// The pointers of the first slots; the rest stay in the table.
const POINTERS: &[Register] = OTHERS.split_at(2).1;

const ROWS_AT_ONCE: usize = 4;

type Function = machine::Function<*mut Slot, usize, usize, *const Scalar>;

pub struct Loops(Executable);

impl Loops {
    /// For a scatter, it only stores the values to slot 0, and their offsets
    /// [`SCATTERED_OFFSETS`] bytes after them.
    pub fn new(microkernel: &Microkernel) -> Option<Self> {
        let target = Target::of(microkernel).filter(|_| !microkernel.is_gemm)?;
        let most = match microkernel.sink {
            Sink::Steps { is_scalar: true } => 1,
            Sink::ReduceRows(_) | Sink::Steps { .. } => 8,
            _ => 4,
        };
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
    /// The slots that move from row to row, each with whether it is a count.
    slots: Vec<(usize, bool)>,
    /// Those whose pointers are in registers.
    held: Vec<(usize, Register)>,
}

/// A slot's place in the table.
fn entry(slot: usize) -> Address {
    Address::at(SLOTS, slot * size_of::<Slot>())
}

impl<'a> Writer<'a> {
    fn new(microkernel: &'a Microkernel, target: Target, copies: usize) -> Self {
        let used = microkernel.instructions.iter().filter_map(|own| match own.operation {
            Operation::Count(slot) => Some((slot, true)),
            operation => Some((operation.slot()?, false)),
        });
        let leading =
            used.filter(|slot| microkernel.neighbours.iter().all(|own| own.slot != slot.0));
        let slots: Vec<_> =
            (0..microkernel.results.len()).map(|output| (output, false)).chain(leading).collect();
        let pointers = slots.iter().filter(|slot| !slot.1).map(|slot| slot.0);
        let held = pointers.zip(POINTERS.iter().copied()).collect();
        Self { code: Assembler::new(target), microkernel, copies, rows_at_once: 1, slots, held }
    }

    fn function(mut self) -> Option<Executable> {
        self.code.scalar(Set, CONSTANTS, ARGUMENTS[3]);
        self.code.scalar(Set, SPARE, LANES);
        self.code.scalar(And, SPARE, self.code.target.lanes() - 1);
        self.code.set_tail();
        for &(slot, pointer) in &self.held {
            self.code.scalar(Set, pointer, entry(slot).field(offset_of!(Slot, at)));
        }
        match self.microkernel.sink {
            Sink::ReduceRows(reduction) => self
                .over_lanes(|this, copies, is_tail| this.reduce_rows(reduction, copies, is_tail))?,
            Sink::ReduceLanes(reduction) => {
                let copies = self.copies;
                if copies == 4
                    && self.microkernel.streamed | self.microkernel.shared != 0
                    && self.slots.iter().filter(|slot| !slot.1).count() == self.held.len()
                {
                    let vectors = self.code.target.registers(true).vectors.count_ones();
                    (self.rows_at_once, self.copies) =
                        (ROWS_AT_ONCE, if vectors > 16 { 2 } else { 1 });
                    self.over_rows(|this| this.reduce_lanes(reduction))?;
                }
                (self.rows_at_once, self.copies) = (1, copies);
                self.over_rows(|this| this.reduce_lanes(reduction))?;
            }
            Sink::Steps { is_scalar: true } => {
                self.code.scalar(Set, LANE, 0);
                self.take_steps(1, false)?;
            }
            Sink::Steps { .. } => self.over_lanes(Self::take_steps)?,
            _ => self.over_rows(|this| this.over_lanes(Self::store))?,
        }
        self.code.finish()
    }

    /// Repeats `body` while enough rows are left.
    fn over_rows(&mut self, body: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let (rows, test) = (self.rows_at_once, self.code.jump_ahead(Always));
        let top = self.code.here();
        body(self)?;
        self.move_rows(0, Add, (rows > 1).then_some(rows.into()));
        self.code.scalar(Subtract, ROWS, rows);
        self.code.land(test);
        self.code.jump_back(AtLeast(ROWS, rows.into()), top);
        Some(())
    }

    fn pointer(&self, slot: usize) -> Option<Register> {
        self.held.iter().find(|held| held.0 == slot).map(|held| held.1)
    }

    /// Moves each slot from the `first` down or up, by one row or by several.
    fn move_rows(&mut self, first: usize, way: Arithmetic, rows: Option<Operand>) {
        for &(slot, is_count) in &self.slots[first..] {
            let mut step = entry(slot).field(offset_of!(Slot, row));
            if let Some(rows) = rows {
                self.code.scalar(Set, SPARE, step);
                self.code.scalar(Multiply, SPARE, rows);
                step = SPARE.into();
            }
            let field = if is_count { offset_of!(Slot, count) } else { offset_of!(Slot, at) };
            match self.pointer(slot) {
                Some(pointer) => self.code.scalar(way, pointer, step),
                None => {
                    self.code.scalar(Set, SPARE, step);
                    self.code.update(way, entry(slot).further(field), SPARE);
                }
            }
        }
    }

    /// Calls `body` to write each of the three loops, with its copies and whether it is the tail.
    fn over_lanes(
        &mut self,
        mut body: impl FnMut(&mut Self, usize, bool) -> Option<()>,
    ) -> Option<()> {
        let width = self.code.target.lanes();
        self.code.scalar(Set, LANE, 0);
        if let Some(lanes) = self.microkernel.picked_lanes() {
            return if lanes <= width { body(self, 1, lanes < width) } else { None };
        }
        for copies in [self.copies, 1].into_iter().skip(usize::from(self.copies == 1)) {
            let test = self.code.jump_ahead(Always);
            let top = self.code.here();
            body(self, copies, false)?;
            self.code.scalar(Add, LANE, copies * width);
            self.code.land(test);
            self.code.locate(SPARE, Address::at(LANE, copies * width));
            self.code.jump_back(AtMost(SPARE, LANES.into()), top);
        }
        let done = self.code.jump_ahead(AtLeast(LANE, LANES.into()));
        body(self, 1, true)?;
        self.code.land(done);
        Some(())
    }

    /// One of the rows in a slot: at the current lane if those are `unit` bytes apart, or at its
    /// start if `unit` is 0.
    fn address(&self, slot: usize, row: usize, unit: usize) -> Address {
        let (slot, offset) = self.microkernel.leader(slot);
        let entry = slot * size_of::<Slot>();
        let base = match self.pointer(slot) {
            Some(pointer) if row == 0 => Base::Register(pointer),
            Some(pointer) => Base::Down(pointer, row, SLOTS, entry + offset_of!(Slot, row)),
            None => Base::Spilled(SLOTS, entry + offset_of!(Slot, at)),
        };
        Address { base, index: (unit != 0).then_some(LANE), scale: unit, offset }
    }

    /// The bytes from lane to lane in a slot that is read or written, or 0 if it has no one step.
    fn unit(&self, slot: usize) -> usize {
        let microkernel = self.microkernel;
        match microkernel.instructions.iter().find(|own| own.operation.slot() == Some(slot)) {
            Some(Instruction {
                operation: Operation::Load(_) | Operation::LoadMoved(_),
                ty,
                ..
            }) => ty.bytes(),
            Some(Instruction { operation: Operation::LoadShort(_, short), .. }) => short.bytes(),
            Some(_) => 0,
            None => {
                let result = microkernel.results.get(slot).unwrap_or(&microkernel.results[0]);
                microkernel
                    .narrowed
                    .map_or(microkernel.instructions[*result].ty.bytes(), |short| short.bytes())
            }
        }
    }

    /// Where the picks from a `leader` and its neighbours start, and their bytes.
    fn window(&self, leader: usize) -> Option<(Address, usize)> {
        let bytes = self.microkernel.picked_bytes(leader)?;
        Some((
            Address { offset: bytes.start, ..self.address(leader, 0, 0) },
            (bytes.end - bytes.start) as usize,
        ))
    }

    /// The microkernel's values in one of the rows, given those of the first unless it is the first.
    /// Those that a recurrence has `carried` are not loaded.
    fn values<'s>(
        &self,
        section: &'s Section,
        row: usize,
        first_row: &[Parts<'s>],
        carried: &[(Operation, Parts<'s>)],
    ) -> Option<Vec<Parts<'s>>> {
        let Microkernel { instructions, streamed, shared, .. } = self.microkernel;
        let is_marked =
            |marks: &u16, slot: usize| slot < u16::BITS as usize && marks >> slot & 1 == 1;
        let at = |slot: usize| self.address(slot, row, self.unit(slot));
        for slot in (0..u16::BITS as usize).filter(|&slot| is_marked(streamed, slot)) {
            let ahead = entry(slot).further(offset_of!(Slot, ahead));
            let (start, bytes) = self.window(slot).unwrap_or((at(slot), 1));
            for line in (0..bytes).step_by(ALIGN) {
                section.push(Op::Prefetch(start.further(line), ahead), self.microkernel.ty(), &[]);
            }
        }
        let mut windows = FxHashMap::default();
        let values =
            lower::values(self.microkernel, |&Instruction { operation, ty, .. }, offsets| {
                if let Some((_, held)) = carried.iter().find(|own| own.0 == operation) {
                    return Some(held.clone());
                }
                Some(match operation {
                    Operation::Constant(constant) => {
                        section.splat(Address::of_constant(constant), ty)
                    }
                    Operation::Load(slot) | Operation::LoadShort(slot, _)
                        if row > 0 && is_marked(shared, slot) =>
                    {
                        first_row
                            [instructions.iter().position(|other| other.operation == operation)?]
                        .clone()
                    }
                    Operation::Load(slot) => section.load(at(slot), ty),
                    Operation::LoadShort(slot, short) => {
                        smallvec![section.load_short(at(slot), short)]
                    }
                    Operation::LoadMoved(slot) => {
                        smallvec![section.load_moved(at(slot), offsets?, ty)]
                    }
                    Operation::Pick(slot, picks) if section.features.permutes => {
                        let (leader, offset) = self.microkernel.leader(slot);
                        let (start, bytes) = self.window(leader)?;
                        let window = windows
                            .entry(leader)
                            .or_insert_with(|| section.window(start, bytes, ty));
                        section.pick_from(window, (offset - start.offset) as usize, picks, ty)
                    }
                    Operation::Pick(slot, picks) => section.pick(at(slot), picks, ty),
                    Operation::Splat(slot) => section.splat(at(slot), ty),
                    Operation::Count(slot) => {
                        smallvec![section.count(entry(slot), Progress::Total(row as i32), ty)]
                    }
                    Operation::Gather(slot, element, moves) => {
                        let mut offsets = offsets?;
                        if moves {
                            offsets = offsets.add_bits(section.count(
                                entry(slot),
                                Progress::Along,
                                offsets.ty,
                            ));
                        }
                        section.gather(at(slot), offsets, element)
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
        let pinned = match self.microkernel.sink.reduction() {
            Some(_) => self.accumulator(self.rows_at_once, 0),
            None => self.carried_register(self.microkernel.carried.len(), 0)?,
        };
        // A splat that was loaded again after a step's store could have changed.
        let shares = self.microkernel.sink == Sink::Steps { is_scalar: true };
        self.code.section(&section.unrolled(copies, shares), pinned)
    }

    fn store(&mut self, copies: usize, is_tail: bool) -> Option<()> {
        self.write(copies, is_tail, |this, section| {
            let values = this.values(section, 0, &[], &[])?;
            let (at, result) =
                (this.address(0, 0, this.unit(0)), &values[this.microkernel.results[0]]);
            match this.microkernel.narrowed {
                Some(element) => section.store_short(at, result[0], element),
                None => section.store(at, result),
            }
            if let Sink::Scatter { offsets, .. } = this.microkernel.sink {
                let at = this.address(0, 0, size_of::<i64>()).further(SCATTERED_OFFSETS);
                section.store(at, &values[offsets]);
            }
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
                    (this.values(section, row, &first_row, &[])?, this.total(section, row, 0));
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
        self.code.scalar(Set, ROWS_LEFT, ROWS);
        let top = self.code.here();
        self.accumulate(copies, is_tail)?;
        self.move_rows(outputs, Add, None);
        self.code.jump_back(CountsDown(ROWS_LEFT), top);
        self.move_rows(outputs, Subtract, Some(ROWS.into()));
        self.write(copies, is_tail, |this, section| {
            let (ty, total) = (this.microkernel.ty(), this.total(section, 0, 0));
            let at = |slot| this.address(slot, 0, ty.bytes());
            let write = |slot, value: &[Value<'_>]| section.store(at(slot), value);
            this.merge_into(reduction, total, |slot| section.load(at(slot), ty), write)
        })
    }
}
