//! Loads, stores and gathers. None touches a byte before its first lane or after its last.

use iced_x86::{Code, Instruction, MemoryOperand, Register};
use indicial_compiler::cpu::program::Short;
use indicial_compiler::cpu::vector::Place;
use indicial_compiler::graph::ComputeType;
use indicial_ir::ElementType;

use super::assembler::{Assembler, emit, frame, indexed};
use super::encode::{SPARE_MASK, SPARE_VECTOR, half, low};
use super::{SPARE, codes};
use crate::cpu::jit::scalar::{Jump, LANE};
use crate::cpu::jit::{Address, Statement};

impl Assembler {
    fn lanes_operand(&mut self, statement: &Statement, address: Address) -> MemoryOperand {
        self.resolve(self.lanes_at(statement, address))
    }

    /// The mask of an access, if it has one, given its `own`.
    fn mask(&self, statement: &Statement, own: Register) -> Register {
        if statement.is_tail && own == Register::None { self.tail() } else { own }
    }

    pub fn load(
        &mut self,
        statement: &Statement,
        address: Address,
        to: Register,
        mask: Register,
    ) -> Option<()> {
        let (ty, at, mask) =
            (statement.ty, self.lanes_operand(statement, address), self.mask(statement, mask));
        let (to, own_mask, plain, some) = match ty.bytes() < self.target.widest {
            true => (half(to), half as fn(_) -> _, codes::LOAD_HALF, codes::LOAD_SOME_OF_HALF),
            false => (to, std::convert::identity as _, codes::LOAD, codes::LOAD_SOME),
        };
        if mask == Register::None || self.target.has_avx512 {
            self.masked(Instruction::with2(self.code(plain, ty)?, to, at), mask, true);
        } else {
            emit!(self, self.code(some, ty)?, to, own_mask(mask), at);
        }
        Some(())
    }

    pub fn store(
        &mut self,
        statement: &Statement,
        address: Address,
        from: Register,
        mask: Register,
    ) -> Option<()> {
        let (ty, at, mask) =
            (statement.ty, self.lanes_operand(statement, address), self.mask(statement, mask));
        let (from, own_mask, plain, some) = match ty.bytes() < self.target.widest {
            true => (half(from), half as fn(_) -> _, codes::STORE_HALF, codes::STORE_SOME_OF_HALF),
            false => (from, std::convert::identity as _, codes::STORE, codes::STORE_SOME),
        };
        if mask == Register::None || self.target.has_avx512 {
            self.masked(Instruction::with2(self.code(plain, ty)?, at, from), mask, false);
        } else {
            emit!(self, self.code(some, ty)?, at, own_mask(mask), from);
        }
        Some(())
    }

    /// On AVX-512: a mask of the first lanes.
    fn first_lanes(&mut self, count: usize) -> Register {
        let bits = self.constant(&(u64::MAX >> (64 - count)).to_le_bytes());
        emit!(self, Code::VEX_Kmovq_kr_km64, SPARE_MASK, bits);
        SPARE_MASK
    }

    pub fn load_first(
        &mut self,
        to: Register,
        address: Address,
        count: usize,
        ty: ComputeType,
    ) -> Option<()> {
        let is_whole = count * ty.bytes() == self.target.vector_bytes();
        let mask = if is_whole { Register::None } else { self.first_lanes(count) };
        let load = Instruction::with2(self.code(codes::LOAD, ty)?, to, self.resolve(address));
        self.masked(load, mask, true);
        Some(())
    }

    /// On AVX-512: the mask of a short access, whose instruction has 16 lanes.
    fn short_mask(&mut self, statement: &Statement) -> Register {
        match self.target.lanes() {
            _ if statement.is_tail => self.tail(),
            16 => Register::None,
            lanes => self.first_lanes(lanes),
        }
    }

    pub fn load_short(
        &mut self,
        statement: &Statement,
        address: Address,
        short: Short,
        to: Register,
    ) -> Option<()> {
        let (address, lanes) = (self.lanes_at(statement, address), self.target.lanes());
        let is_masked = self.target.has_avx512 || !statement.is_tail && lanes == 8;
        if is_masked && short.step > 1 {
            return self.load_interleaved(statement, address, short, to);
        } else if is_masked {
            let mask =
                if self.target.has_avx512 { self.short_mask(statement) } else { Register::None };
            let load = Instruction::with2(self.widening(short.element), to, self.resolve(address));
            self.masked(load, mask, true);
            return Some(());
        } else if !statement.is_tail && short.step == 1 {
            // Four lanes, beside values of 64 bits. A widening load would read eight.
            let load = if short.bytes() == 1 {
                Code::VEX_Vmovss_xmm_m32
            } else {
                Code::VEX_Vmovsd_xmm_m64
            };
            emit!(self, load, low(to), self.resolve(address));
            emit!(self, self.widening(short.element), to, low(to));
            return Some(());
        }
        self.locate(SPARE, address);
        let at = |_: &mut Self, lane: usize| {
            indexed(SPARE, Register::None, 1, (lane * short.bytes()) as i64)
        };
        self.assemble(to, short.element, lanes, statement.is_tail, at)
    }

    fn widening(&self, element: ElementType) -> Code {
        codes::widen(element)[usize::from(!self.target.has_avx512)]
    }

    /// Brings each 128 bits the bytes that its four lanes span, and then shuffles those.
    fn load_interleaved(
        &mut self,
        statement: &Statement,
        address: Address,
        short: Short,
        to: Register,
    ) -> Option<()> {
        let (unit, step) = (short.element.bytes(), short.bytes());
        let span = (self.target.lanes() - 1) * step + unit;
        let mut starts = [0; 4];
        if self.target.has_avx512 {
            if statement.is_tail {
                emit!(self, Code::Imul_r64_rm64_imm8, SPARE, frame!(tail_lanes), step as i32);
                emit!(self, Code::Sub_rm64_imm8, SPARE, (step - unit) as i32);
                emit!(self, Code::VEX_Bzhi_r64_rm64_r64, SPARE, self.constant(&[0xff; 8]), SPARE);
                emit!(self, Code::VEX_Kmovq_kr_r64, SPARE_MASK, SPARE);
            } else if statement.copy == 0 {
                // Its copies are adjacent, so the first sets the mask and the table for all.
                self.first_lanes(span);
            }
            if step != 4 && statement.copy == 0 {
                self.load_table(SPARE_VECTOR, ComputeType::I32, |word| {
                    (word / 4 * step + word % 4) as u64
                })?;
            }
            let load =
                Instruction::with2(Code::EVEX_Vmovdqu8_zmm_k1z_zmmm512, to, self.resolve(address));
            self.masked(load, SPARE_MASK, true);
            if step != 4 {
                emit!(self, self.code(codes::PERMUTE, ComputeType::I32)?, to, SPARE_VECTOR, to);
            }
        } else {
            // The second half ends with the last lane.
            starts[1] = 4 * step - (span - 16);
            emit!(self, Code::VEX_Vmovups_xmm_xmmm128, low(to), self.resolve(address));
            let second = self.resolve(address.further(span - 16));
            emit!(self, Code::VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, to, to, second, 1);
        }
        self.shuffle_bytes([to; 2], |quarter, byte| {
            (byte % 4 < unit).then(|| starts[quarter] + byte / 4 * step + byte % 4)
        });
        Some(())
    }

    /// `from` is packed.
    pub fn store_short(
        &mut self,
        statement: &Statement,
        address: Address,
        element: ElementType,
        from: Register,
    ) -> Option<()> {
        let (address, unit) = (self.lanes_at(statement, address), element.bytes());
        if self.target.has_avx512 {
            let (mask, at) = (self.short_mask(statement), self.resolve(address));
            let store = match unit {
                1 => Instruction::with2(Code::EVEX_Vmovdqu8_xmmm128_k1z_xmm, at, low(from)),
                _ => Instruction::with2(Code::EVEX_Vmovdqu16_ymmm256_k1z_ymm, at, half(from)),
            };
            self.masked(store, mask, false);
        } else if statement.is_tail {
            let extract = if unit == 1 {
                Code::VEX_Vpextrb_r32m8_xmm_imm8
            } else {
                Code::VEX_Vpextrw_r32m16_xmm_imm8
            };
            self.locate(SPARE, address);
            self.each_lane(0..self.target.lanes(), true, |this, lane| {
                let at = indexed(SPARE, Register::None, 1, (lane * unit) as i64);
                emit!(this, extract, at, low(from), lane as i32);
            });
        } else {
            let store = match unit * self.target.lanes() {
                4 => Code::VEX_Vmovss_m32_xmm,
                8 => Code::VEX_Vmovsd_m64_xmm,
                _ => Code::VEX_Vmovups_xmmm128_xmm,
            };
            emit!(self, store, self.resolve(address), low(from));
        }
        Some(())
    }

    /// Has `write` emit the code for each lane. In the tail, those that are outside it are skipped.
    fn each_lane(
        &mut self,
        lanes: std::ops::Range<usize>,
        is_tail: bool,
        mut write: impl FnMut(&mut Self, usize),
    ) {
        let mut exits: Vec<Jump> = Vec::new();
        for lane in lanes.start..lanes.end - usize::from(is_tail) {
            if is_tail && lane > 0 {
                emit!(self, Code::Cmp_rm8_imm8, frame!(tail_lanes), lane as i32);
                exits.push(self.jump_ahead_by(Code::Jbe_rel32_64));
            }
            write(self, lane);
        }
        exits.into_iter().for_each(|exit| self.land(exit));
    }

    /// Loads the first `lanes` one by one, from where `locate` says, and widens them if they are
    /// short. A tail must fit in 128 bits.
    fn assemble(
        &mut self,
        to: Register,
        element: ElementType,
        lanes: usize,
        is_tail: bool,
        mut locate: impl FnMut(&mut Self, usize) -> MemoryOperand,
    ) -> Option<()> {
        let (ty, unit) = (ComputeType::F32, element.bytes());
        let insert =
            codes::INSERT_LANE[unit.ilog2() as usize][usize::from(!self.target.has_avx512)];
        let (in_quarter, quarters) = (16 / unit, (lanes * unit).div_ceil(16));
        // The later quarters wait in the frame, so that one register serves for all.
        for quarter in (0..quarters).rev() {
            self.clear(to)?;
            let own = quarter * in_quarter..lanes.min((quarter + 1) * in_quarter);
            self.each_lane(own, is_tail, |this, lane| {
                let at = locate(this, lane);
                emit!(this, insert, low(to), low(to), at, (lane % in_quarter) as i32);
            });
            if quarter > 0 {
                emit!(
                    self,
                    self.code(codes::STORE_QUARTER, ty)?,
                    frame!(quarters + 16 * quarter),
                    low(to)
                );
            }
        }
        for quarter in 1..quarters {
            let at = frame!(quarters + 16 * quarter);
            emit!(self, self.code(codes::INSERT_QUARTER, ty)?, to, to, at, quarter as i32);
        }
        if unit < 4 {
            emit!(self, self.widening(element), to, if unit == 1 { low(to) } else { half(to) });
        }
        Some(())
    }

    pub fn pick(
        &mut self,
        to: Register,
        row: Address,
        offsets: &[u8],
        ty: ComputeType,
    ) -> Option<()> {
        let at = |this: &mut Self, lane: usize| {
            this.resolve(row.further(usize::from(offsets[lane]) * ty.bytes()))
        };
        self.assemble(to, ty.element(), offsets.len(), false, at)
    }

    /// The `offsets` have the type `taken`.
    pub fn gather(
        &mut self,
        [to, offsets]: [Register; 2],
        row: Address,
        element: ElementType,
        taken: ComputeType,
    ) -> Option<()> {
        let base = self.base(row.base);
        if self.target.gathers() && element.bytes() >= 4 {
            let (code, gathered, offsets) = match (taken.bytes(), element.bytes()) {
                (4, 4) => (Code::EVEX_Vgatherdps_zmm_k1_vm32z, SPARE_VECTOR, offsets),
                (4, _) => (Code::EVEX_Vgatherdpd_zmm_k1_vm32y, SPARE_VECTOR, half(offsets)),
                (_, 4) => (Code::EVEX_Vgatherqps_ymm_k1_vm64z, half(SPARE_VECTOR), offsets),
                _ => (Code::EVEX_Vgatherqpd_zmm_k1_vm64z, SPARE_VECTOR, offsets),
            };
            let mask = self.first_lanes(self.target.lanes());
            self.clear(SPARE_VECTOR)?;
            self.masked(
                Instruction::with2(code, gathered, indexed(base, offsets, 1, row.offset)),
                mask,
                false,
            );
            return self.copy(to, SPARE_VECTOR);
        }
        let read = if taken.bytes() == 4 { Code::Movsxd_r64_rm32 } else { Code::Mov_r64_rm64 };
        emit!(self, self.code(codes::STORE, taken)?, frame!(offsets), offsets);
        emit!(self, Code::Mov_rm64_r64, frame!(borrowed), LANE);
        self.assemble(to, element, self.target.lanes(), false, |this, lane| {
            emit!(this, read, LANE, frame!(offsets + lane * taken.bytes()));
            indexed(base, LANE, 1, row.offset)
        })?;
        emit!(self, Code::Mov_r64_rm64, LANE, frame!(borrowed));
        Some(())
    }
}
