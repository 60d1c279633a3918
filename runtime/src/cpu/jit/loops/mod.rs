//! A nest's microkernel as a function over rows by lanes.
//!
//! The lanes are covered by an unrolled loop, then a loop of single vectors, then a masked tail.
//! A reduction along the lanes takes several rows at once if they stream from memory, which serves
//! several streams faster than one, or if they share a load.

mod inputs;
mod reductions;
mod steps;

use std::mem::offset_of;

use indicial_compiler::cpu::program::{Instruction, Microkernel, Operation, Sink};
use indicial_compiler::cpu::vector::Place;
use indicial_compiler::graph::Scalar;

use super::address::{Address, Base};
use super::machine::{self, ARGUMENTS, Assembler, OTHERS, Register, SPARE};
use super::pages::Executable;
use super::scalar::Arithmetic::{self, Add, And, Multiply, Set, Subtract};
use super::scalar::Condition::{Always, AtLeast, AtMost};
use super::scalar::{CONSTANTS, LANE, LANES, Operand};
use super::{Section, Target};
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
        let mut shapes = Shape::candidates(microkernel, target).into_iter();
        shapes.find_map(|shape| Writer::new(microkernel, target, shape).function(shape)).map(Self)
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

/// How far a function is unrolled.
#[derive(Clone, Copy)]
struct Shape {
    copies: usize,
    /// For a reduction along the lanes: how many rows it takes at once if it can, and its copies then.
    rows: Option<(usize, usize)>,
    holds_constants: bool,
}

impl Shape {
    /// From the fastest to the one that needs the fewest registers.
    fn candidates(microkernel: &Microkernel, target: Target) -> Vec<Self> {
        let widest = if target.registers(true).vectors.count_ones() > 16 { 2 } else { 1 };
        let unrolled = |most: usize| [8, 4, 2, 1].into_iter().filter(move |&copies| copies <= most);
        let has = |is_kind: fn(&Operation) -> bool| {
            microkernel.instructions.iter().any(|own| is_kind(&own.operation))
        };
        let loops: Vec<_> = match (microkernel.sink, &microkernel.jam) {
            (Sink::ReduceLanes(_), Some(jam)) if microkernel.is_interleaved() => {
                let rows = [Some((ROWS_AT_ONCE, 1)), Some((2, 1)), None].into_iter();
                rows.filter(|rows| rows.is_none() || jam.turns == 1).map(|rows| (1, rows)).collect()
            }
            (Sink::ReduceLanes(_), Some(jam)) => {
                let first = (jam.turns <= 2).then_some((widest, Some((ROWS_AT_ONCE, widest))));
                first
                    .into_iter()
                    .chain([Some((ROWS_AT_ONCE, 1)), Some((2, 1)), None].map(|rows| (1, rows)))
                    .collect()
            }
            (_, Some(jam)) => unrolled(jam.vectors).map(|copies| (copies, None)).collect(),
            (Sink::ReduceLanes(_), None) => {
                let rows = (microkernel.streamed | microkernel.shared != 0)
                    .then_some((ROWS_AT_ONCE, widest));
                vec![(4, rows), (2, None), (1, None)]
            }
            (Sink::Steps { is_scalar: true }, _) => vec![(1, None)],
            (Sink::ReduceRows(_) | Sink::Steps { .. }, _) => {
                unrolled(8).map(|copies| (copies, None)).collect()
            }
            _ => unrolled(4).map(|copies| (copies, None)).collect(),
        };
        // Unpacking uses a few masks many times over.
        let may_hold =
            microkernel.jam.is_some() && has(|own| matches!(own, Operation::Constant(_)));
        let holding = [true, false].into_iter().filter(move |&holds| may_hold || !holds);
        let each = loops.into_iter().flat_map(|(copies, rows)| {
            holding.clone().map(move |holds_constants| Self { copies, rows, holds_constants })
        });
        each.collect()
    }
}

struct Writer<'a> {
    code: Assembler,
    microkernel: &'a Microkernel,
    copies: usize,
    holds_constants: bool,
    /// How many rows the code being written covers.
    rows_at_once: usize,
    /// The slots that move from row to row, each with whether it is a count.
    slots: Vec<(usize, bool)>,
    /// Those whose pointers are in registers.
    held: Vec<(usize, Register)>,
    /// Likewise for later rows, each after its slot.
    row_pointers: Vec<(usize, usize, Register)>,
}

/// A slot's place in the table.
fn entry(slot: usize) -> Address {
    Address::at(SLOTS, slot * size_of::<Slot>())
}

impl<'a> Writer<'a> {
    fn new(
        microkernel: &'a Microkernel,
        target: Target,
        Shape { copies, holds_constants, .. }: Shape,
    ) -> Self {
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
        Self {
            code: Assembler::new(target),
            microkernel,
            copies,
            holds_constants,
            rows_at_once: 1,
            slots,
            held,
            row_pointers: Vec::new(),
        }
    }

    fn function(mut self, shape: Shape) -> Option<Executable> {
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
                let are_held = self.slots.iter().filter(|slot| !slot.1).count() == self.held.len();
                if let Some(rows) = shape.rows.filter(|_| are_held) {
                    (self.rows_at_once, self.copies) = rows;
                    self.over_rows(|this| this.reduce_lanes(reduction))?;
                }
                (self.rows_at_once, self.copies) = (1, shape.copies);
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
        if let Some(lanes) = self.microkernel.fixed_lanes() {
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
        let of_row = self.row_pointers.iter().find(|own| (own.0, own.1) == (slot, row));
        let base = match self.pointer(slot) {
            Some(pointer) if row == 0 => Base::Register(pointer),
            Some(pointer) => of_row
                .map_or(Base::Down(pointer, row, SLOTS, entry + offset_of!(Slot, row)), |own| {
                    Base::Register(own.2)
                }),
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
            Some(Instruction { operation: Operation::LoadInterleaved(_, blocks), ty, .. }) => {
                blocks.words * ty.bytes()
            }
            Some(_) => 0,
            None => {
                let result = microkernel.results.get(slot).unwrap_or(&microkernel.results[0]);
                microkernel
                    .narrowed
                    .map_or(microkernel.instructions[*result].ty.bytes(), |short| short.bytes())
            }
        }
    }

    /// Records a section and writes `copies` of it.
    fn write(
        &mut self,
        copies: usize,
        is_tail: bool,
        record: impl FnOnce(&Self, &Section) -> Option<()>,
    ) -> Option<()> {
        let mut section = self.code.target.section();
        section.is_tail.set(is_tail);
        section.tail_lanes = self.microkernel.row_lanes;
        // A reduction stores only after it has used all that it loads.
        section.delays_loads = self.microkernel.jam.is_some();
        record(self, &section)?;
        let pinned = match self.microkernel.sink.reduction() {
            Some(_) => self.accumulator(self.cells(), 0),
            None => self.carried_register(self.microkernel.carried.len(), 0)?,
        };
        // A splat that was loaded again after a step's store could have changed.
        let shares = self.microkernel.sink == Sink::Steps { is_scalar: true };
        self.code.section(&section.unrolled(copies, shares), pinned)
    }

    fn store(&mut self, copies: usize, is_tail: bool) -> Option<()> {
        self.write(copies, is_tail, |this, section| {
            let values = this.values(section, &[])?;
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
}
