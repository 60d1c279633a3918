//! Loads, stores and gathers. None touches a byte outside its lanes.
//!
//! A `direction` is `codes::LOADS`, or 0 for a store.

use indicial_compiler::cpu::program::Short;
use indicial_compiler::cpu::vector::Place;
use indicial_compiler::graph::ComputeType;
use indicial_ir::ElementType;

use super::{Assembler, Register, SPARE_VECTOR, TEMPORARY, Vector, codes};
use crate::cpu::jit::{Address, Statement};

/// Lanes of `unit` bytes, `step` bytes apart in memory.
#[derive(Clone, Copy)]
struct Lanes {
    unit: usize,
    step: usize,
    /// The mask of a tail, and the bytes of each of its lanes.
    mask: Option<(Vector, usize)>,
}

impl Assembler {
    /// Moves the first `bytes` of a register. A load clears the rest.
    pub(super) fn low_bytes(
        &mut self,
        direction: u32,
        own: Vector,
        address: Address,
        bytes: usize,
    ) {
        self.access(codes::STUR[bytes.ilog2() as usize] | direction, bytes, own.0, address);
    }

    fn one_lane(
        &mut self,
        direction: u32,
        own: Vector,
        pointer: Register,
        unit: usize,
        lane: usize,
    ) {
        let byte = (lane * unit) as u32;
        let code = codes::ST1_LANE[unit.ilog2() as usize]
            | direction
            | (byte / 8) << 30
            | (byte % 8) << 10;
        self.word(code, own.0, pointer.0, 0);
    }

    /// Moves a signed lane to a general register.
    pub(super) fn extract(&mut self, to: Register, from: Vector, unit: usize, lane: usize) {
        let code = if unit == 8 { codes::UMOV_LONG } else { codes::SMOV };
        self.word(code, to.0, from.0, ((2 * lane + 1) * unit) as u32);
    }

    fn move_lanes(
        &mut self,
        direction: u32,
        own: Vector,
        address: Address,
        Lanes { unit, step, mask }: Lanes,
    ) {
        let lanes = self.target.lanes();
        if mask.is_none() && step == unit {
            return self.low_bytes(direction, own, address, lanes * unit);
        }
        // A load may have been given the register of its mask.
        let moved = if direction == codes::LOADS { SPARE_VECTOR } else { own };
        if direction == codes::LOADS {
            self.word(codes::MOVI_ZERO, moved.0, 0, 0);
        }
        self.resolve(address);
        let mut exits = Vec::new();
        for lane in 0..lanes {
            if let Some((mask, bytes)) = mask {
                self.extract(TEMPORARY, mask, bytes, lane);
                exits.push(self.jump_ahead_by(codes::CBZ | TEMPORARY.0));
            }
            let pointer = self.pointer(address.further(lane * step));
            self.one_lane(direction, moved, pointer, unit, lane);
        }
        exits.into_iter().for_each(|exit| self.land(exit));
        self.copy(own, moved);
    }

    fn tail_mask(&self, statement: &Statement) -> Option<(Vector, usize)> {
        statement.is_tail.then(|| (self.tail(), self.target.widest))
    }

    pub(super) fn contiguous(
        &mut self,
        direction: u32,
        statement: &Statement,
        address: Address,
        own: Vector,
        mask: Option<&Vector>,
    ) {
        let unit = statement.ty.bytes();
        let mask = mask.map(|&mask| (mask, unit)).or(self.tail_mask(statement));
        self.move_lanes(
            direction,
            own,
            self.lanes_at(statement, address),
            Lanes { unit, step: unit, mask },
        );
    }

    pub(super) fn load_short(
        &mut self,
        statement: &Statement,
        address: Address,
        short: Short,
        to: Vector,
    ) {
        let lanes = Lanes {
            unit: short.element.bytes(),
            step: short.bytes(),
            mask: self.tail_mask(statement),
        };
        self.move_lanes(codes::LOADS, to, self.lanes_at(statement, address), lanes);
        self.widen(to, short.element);
    }

    /// `from` is packed.
    pub(super) fn store_short(
        &mut self,
        statement: &Statement,
        address: Address,
        element: ElementType,
        from: Vector,
    ) {
        let lanes =
            Lanes { unit: element.bytes(), step: element.bytes(), mask: self.tail_mask(statement) };
        self.move_lanes(0, from, self.lanes_at(statement, address), lanes);
    }

    /// From a run of elements to lanes of at least 32 bits.
    fn widen(&mut self, own: Vector, element: ElementType) {
        let steps = match element {
            ElementType::I8 => &codes::SXTL[..2],
            ElementType::U8 => &codes::UXTL[..2],
            ElementType::I16 => &codes::SXTL[1..2],
            ElementType::U16 => &codes::UXTL[1..2],
            ElementType::F16 => &codes::FCVTL[..1],
            _ => &[],
        };
        steps.iter().for_each(|&code| self.unary(code, own, own));
    }

    pub(super) fn pick(&mut self, to: Vector, row: Address, offsets: &[u8], unit: usize) {
        for (lane, &offset) in offsets.iter().enumerate() {
            let address = row.further(usize::from(offset) * unit);
            if lane == 0 {
                self.low_bytes(codes::LOADS, to, address, unit);
            } else {
                let pointer = self.pointer(address);
                self.one_lane(codes::LOADS, to, pointer, unit, lane);
            }
        }
    }

    /// The `offsets` have the type `taken`.
    pub(super) fn gather(
        &mut self,
        [to, offsets]: [Vector; 2],
        row: Address,
        element: ElementType,
        taken: ComputeType,
    ) -> Option<()> {
        let base = self.resolve(row);
        self.word(codes::MOVI_ZERO, SPARE_VECTOR.0, 0, 0);
        for lane in 0..self.target.lanes() {
            self.extract(TEMPORARY, offsets, taken.bytes(), lane);
            self.word(codes::ADD, TEMPORARY.0, base.0, TEMPORARY.0);
            self.add_number(TEMPORARY, TEMPORARY, row.offset);
            self.one_lane(codes::LOADS, SPARE_VECTOR, TEMPORARY, element.bytes(), lane);
        }
        self.widen(SPARE_VECTOR, element);
        self.copy(to, SPARE_VECTOR)
    }
}
