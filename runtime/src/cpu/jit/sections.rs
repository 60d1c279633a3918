//! Writes a section: what is the same on every machine, round the encoding of each statement.

use std::mem::offset_of;

use indicial_compiler::cpu::program::ALIGN;
use indicial_compiler::cpu::vector::{Op, Place, Progress, allocate};
use indicial_compiler::graph::{ComputeType, Scalar};

use super::address::Base;
use super::machine::{Assembler, SPARE, Vector};
use super::scalar::Arithmetic::{Add, Multiply, Set};
use super::scalar::{LANE, Level};
use super::{Address, Statement};
use crate::cpu::{Slot, portable};

impl Assembler {
    /// Gives nothing if the statements do not fit the registers or the instruction set.
    pub fn section(&mut self, statements: &[Statement], pinned: u8) -> Option<()> {
        let numbers = allocate(statements, self.target.registers(self.has_tail), pinned)?;
        let registers =
            statements.iter().zip(numbers).map(|(own, number)| self.register(own.ty, number));
        let registers: Vec<_> = registers.collect();
        self.begin_section(statements);
        for (at, statement @ &Statement { op, ty, copy, .. }) in statements.iter().enumerate() {
            let arguments: smallvec::SmallVec<[_; 4]> =
                statement.arguments.iter().map(|&from| registers[from]).collect();
            match op {
                Op::Pinned(_) | Op::Tail => {}
                Op::Assign(number) => {
                    self.copy(self.register(ComputeType::F32, number), arguments[0])?
                }
                Op::Prefetch(lanes, ahead, is_near) => self.prefetch_ahead(
                    lanes,
                    ahead,
                    copy,
                    if is_near { Level::First } else { Level::Second },
                ),
                Op::Count(slot, progress) => self.count(registers[at], slot, progress, ty)?,
                Op::LoadMoved(lanes) => {
                    // Its copies are adjacent, so the first finds the address for all.
                    if copy == 0 {
                        self.set_spare(arguments[0], statement.taken);
                        self.add_base(lanes.base);
                    }
                    let op = Op::Load(Address { base: Base::Register(SPARE), ..lanes });
                    self.statement(
                        at,
                        &Statement { op, ..statement.clone() },
                        registers[at],
                        &arguments[1..],
                    )?;
                }
                Op::Table(bytes) => self
                    .load_constant(registers[at], &bytes.repeat(self.target.vector_bytes() / 16))?,
                Op::Iota => {
                    let first = copy * self.target.lanes();
                    let bits = |lane| Scalar::number(ty, (first + lane) as f64).bits(ty);
                    self.load_table(registers[at], ty, bits)?;
                }
                Op::Fallback(primitive, ty) => {
                    let later = statements[at..].iter().flat_map(|own| &own.arguments);
                    let live = later.filter(|&&from| from < at).map(|&from| registers[from]);
                    let kept = (0..pinned).map(|number| self.register(ComputeType::F32, number));
                    let mut live: Vec<_> =
                        live.chain(kept).chain(self.has_tail.then(|| self.tail())).collect();
                    live.sort_unstable();
                    live.dedup();
                    let arguments = arguments[..].try_into().ok()?;
                    self.fallback(portable::find(primitive, ty), registers[at], arguments, &live)?;
                }
                _ => self.statement(at, statement, registers[at], &arguments)?,
            }
        }
        Some(())
    }

    /// The register that holds the tail's mask.
    pub fn tail(&self) -> Vector {
        self.register(ComputeType::Bool, self.target.registers(true).tail)
    }

    /// Where one copy of an unrolled access starts.
    pub fn lanes_at(&self, statement: &Statement, address: Address) -> Address {
        address.further(statement.copy * self.target.lanes() * address.scale)
    }

    /// The bytes of a lane of this type; a mask's are the widest.
    pub fn lane_bytes(&self, ty: ComputeType) -> usize {
        if ty == ComputeType::Bool { self.target.widest } else { ty.bytes() }
    }

    /// Loads a constant with these bits in each lane.
    pub fn load_table(
        &mut self,
        to: Vector,
        ty: ComputeType,
        bits: impl Fn(usize) -> u64,
    ) -> Option<()> {
        let lanes = 0..self.target.vector_bytes() / ty.bytes();
        let bytes: Vec<u8> =
            lanes.flat_map(|lane| bits(lane).to_le_bytes().into_iter().take(ty.bytes())).collect();
        self.load_constant(to, &bytes)
    }

    fn count(
        &mut self,
        to: Vector,
        slot: Address,
        progress: Progress,
        ty: ComputeType,
    ) -> Option<()> {
        self.scalar(Set, SPARE, slot.field(offset_of!(Slot, lane)));
        if progress != Progress::Step {
            self.scalar(Multiply, SPARE, LANE);
        }
        if let Progress::Total(rows) = progress {
            self.scalar(Add, SPARE, slot.field(offset_of!(Slot, count)));
            (0..rows).for_each(|_| self.scalar(Add, SPARE, slot.field(offset_of!(Slot, row))));
        }
        self.splat_spare(to, ty)
    }

    /// The copies of one prefetch are adjacent, so the first finds the address for all.
    fn prefetch_ahead(&mut self, lanes: Address, ahead: Address, copy: usize, level: Level) {
        if copy == 0 {
            self.locate(SPARE, lanes);
            self.scalar(Add, SPARE, ahead.field(0));
        }
        // A row that is picked from has no step, and is prefetched line by line.
        let bytes = if lanes.scale == 0 { ALIGN } else { self.target.lanes() * lanes.scale };
        for line in ((copy * bytes).next_multiple_of(ALIGN)..(copy + 1) * bytes).step_by(ALIGN) {
            self.prefetch(Address::at(SPARE, line), level);
        }
    }
}
