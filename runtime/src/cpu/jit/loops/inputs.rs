//! A microkernel's values, from the slots and the constants that it reads.

use std::mem::offset_of;

use indicial_compiler::cpu::program::{ALIGN, Instruction, Marks, Operation};
use indicial_compiler::cpu::vector::{Binary, Op, Place, Progress, lower};
use indicial_compiler::graph::WORD_BYTES;
use indicial_compiler::math::Real;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::{Writer, entry};
use crate::cpu::Slot;
use crate::cpu::jit::address::Address;
use crate::cpu::jit::{Parts, Section, Value};

/// The most loads that later rows take from the first, each of which holds a register.
const SHARED_LOADS: usize = 6;

/// What the loads in one row of a section have in common.
#[derive(Default)]
pub struct Loaded<'s> {
    /// The values of the first row, in each turn, unless this is the first.
    pub first_row: Vec<Vec<Parts<'s>>>,
    /// What a recurrence carries, which is not loaded.
    pub carried: Vec<(Operation, Parts<'s>)>,
    /// The vectors of each window of picks or blocks, by its leader, its row and its offset.
    pub windows: FxHashMap<(usize, usize, i64), Vec<Value<'s>>>,
}

pub fn is_marked(marks: Marks, slot: usize) -> bool {
    slot < Marks::BITS as usize && marks >> slot & 1 == 1
}

impl Writer<'_> {
    /// Where the picks from a `leader` and its neighbours start, and their bytes.
    fn window(&self, leader: usize) -> Option<(Address, usize)> {
        let bytes = self.microkernel.picked_bytes(leader)?;
        Some((
            Address { offset: bytes.start, ..self.address(leader, 0, 0) },
            (bytes.end - bytes.start) as usize,
        ))
    }

    /// Those of a microkernel that has one turn, in its first row.
    pub(super) fn values<'s>(
        &self,
        section: &'s Section,
        carried: &[(Operation, Parts<'s>)],
    ) -> Option<Vec<Parts<'s>>> {
        self.values_in_turns(
            section,
            0,
            &mut Loaded { carried: carried.to_vec(), ..Loaded::default() },
        )?
        .pop()
    }

    pub(super) fn values_in_turns<'s>(
        &self,
        section: &'s Section,
        row: usize,
        loaded: &mut Loaded<'s>,
    ) -> Option<Vec<Vec<Parts<'s>>>> {
        let microkernel = self.microkernel;
        self.prefetch(section, row);
        let is_moved = |slot| microkernel.turn_step(slot) != 0;
        let values = lower::values_in_turns(
            microkernel,
            microkernel.turns(),
            is_moved,
            |instruction, turn, offsets| {
                let known = self.known(instruction.operation, turn, loaded);
                known.or_else(|| self.input(section, instruction, [row, turn], offsets, loaded))
            },
        );
        values.ok()
    }

    /// For a microkernel with one turn: the values of all rows, which take each instruction together.
    pub(super) fn values_in_rows<'s>(&self, section: &'s Section) -> Option<Vec<Vec<Parts<'s>>>> {
        let (microkernel, mut loaded) = (self.microkernel, Loaded::default());
        (0..self.rows_at_once).for_each(|row| self.prefetch(section, row));
        let is_moved = |slot| !is_marked(microkernel.shared, slot);
        let values = lower::values_in_turns(
            microkernel,
            self.rows_at_once,
            is_moved,
            |instruction, row, offsets| {
                self.input(section, instruction, [row, 0], offsets, &mut loaded)
            },
        );
        values.ok()
    }

    fn prefetch(&self, section: &Section, row: usize) {
        let microkernel = self.microkernel;
        for slot in (0..Marks::BITS as usize).filter(|&slot| is_marked(microkernel.streamed, slot))
        {
            let ahead = entry(slot).further(offset_of!(Slot, ahead));
            let (start, bytes) =
                self.window(slot).unwrap_or((self.address(slot, row, self.unit(slot)), 1));
            for line in (0..bytes).step_by(ALIGN) {
                section.push(
                    Op::Prefetch(start.further(line), ahead, microkernel.prefetches_near),
                    microkernel.ty(),
                    &[],
                );
            }
        }
    }

    /// The value of an input that is in a register already.
    fn known<'s>(
        &self,
        operation: Operation,
        turn: usize,
        loaded: &Loaded<'s>,
    ) -> Option<Parts<'s>> {
        let microkernel = self.microkernel;
        if let Some((_, held)) = loaded.carried.iter().find(|own| own.0 == operation) {
            return Some(held.clone());
        }
        let has_room = microkernel.jam.is_none()
            || microkernel.shared.count_ones() as usize * microkernel.turns() <= SHARED_LOADS;
        let is_shared = match operation {
            Operation::Load(slot) | Operation::LoadShort(slot, _) => {
                has_room && is_marked(microkernel.shared, slot)
            }
            Operation::Constant(_) => self.holds_constants,
            _ => false,
        };
        let first_row = loaded.first_row.get(turn).filter(|_| is_shared)?;
        Some(
            first_row
                [microkernel.instructions.iter().position(|other| other.operation == operation)?]
            .clone(),
        )
    }

    fn input<'s>(
        &self,
        section: &'s Section,
        &Instruction { operation, ty, .. }: &Instruction,
        [row, turn]: [usize; 2],
        offsets: Option<Value<'s>>,
        loaded: &mut Loaded<'s>,
    ) -> Option<Parts<'s>> {
        let at = |slot: usize| {
            let address = self.address(slot, row, self.unit(slot));
            Address {
                offset: address.offset + turn as i64 * self.microkernel.turn_step(slot),
                ..address
            }
        };
        Some(match operation {
            Operation::Constant(constant) => {
                let parts = section.splat(Address::of_constant(constant), ty);
                // A splat is loaded again for each use, but what is computed from one is not.
                parts
                    .iter()
                    .map(
                        |&own| if self.holds_constants { own.binary(Binary::Or, own) } else { own },
                    )
                    .collect()
            }
            Operation::Load(slot) => section.load(at(slot), ty),
            Operation::LoadShort(slot, short) => smallvec![section.load_short(at(slot), short)],
            Operation::LoadMoved(slot) => smallvec![section.load_moved(at(slot), offsets?, ty)],
            Operation::LoadInterleaved(slot, blocks) => {
                let start = Address {
                    offset: at(slot).offset - (blocks.place * WORD_BYTES) as i64,
                    ..at(slot)
                };
                let words =
                    loaded.windows.entry((self.microkernel.leader(slot).0, row, start.offset));
                smallvec![
                    words.or_insert_with(|| section.load_interleaved(start, blocks, ty))
                        [blocks.place]
                ]
            }
            Operation::LookUp(slot) => smallvec![section.look_up(at(slot), offsets?, ty)],
            Operation::Pick(slot, picks) if section.features.permutes => {
                let (leader, offset) = self.microkernel.leader(slot);
                let (start, bytes) = self.window(leader)?;
                let window = loaded
                    .windows
                    .entry((leader, row, 0))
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
                    offsets =
                        offsets.add_bits(section.count(entry(slot), Progress::Along, offsets.ty));
                }
                section.gather(at(slot), offsets, element)
            }
            _ => return None,
        })
    }
}
