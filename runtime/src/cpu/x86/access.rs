//! Loads, stores, gathers and prefetches. None touches a byte outside its lanes.

use iced_x86::{Code, Instruction, MemoryOperand, Register};
use indicial_compiler::graph::ComputeType;
use indicial_ir::ElementType;

use super::assembler::{Assembler, SPARE, emit, memory};
use super::encode::{LANE, LANES, SPARE_VECTOR, half, low};
use super::{Address, Statement, codes};

const STACK: Register = Register::RSP;
/// What `rep movsb` uses.
const MOVERS: [Register; 3] = [Register::RDI, Register::RSI, Register::RCX];

impl Assembler {
    fn lanes_at(&mut self, statement: &Statement, address: Address) -> MemoryOperand {
        self.resolve(address, statement.copy * self.target.lanes() * address.scale as usize)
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
            (statement.ty, self.lanes_at(statement, address), self.mask(statement, mask));
        if ty == ComputeType::Bool {
            return self.load_mask(to, at, mask);
        }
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
            (statement.ty, self.lanes_at(statement, address), self.mask(statement, mask));
        if ty == ComputeType::Bool {
            self.store_mask(at, from, mask);
            return Some(());
        }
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

    fn load_mask(&mut self, to: Register, at: MemoryOperand, mask: Register) -> Option<()> {
        let widen = self.code(codes::WIDEN_BYTES, ComputeType::Bool)?;
        if self.target.has_avx512 {
            self.masked(Instruction::with2(widen, SPARE_VECTOR, at), mask, true);
            emit!(
                self,
                self.code(codes::TEST_BITS, ComputeType::Bool)?,
                to,
                SPARE_VECTOR,
                SPARE_VECTOR
            );
            return Some(());
        } else if mask == Register::None {
            emit!(self, widen, to, at);
        } else {
            self.through_stack(at, |this| {
                this.move_tail(STACK, SPARE);
                emit!(this, widen, to, memory(STACK, 0));
            });
        }
        emit!(
            self,
            self.code(codes::GREATER_BITS, ComputeType::Bool)?,
            to,
            to,
            self.constant(&[0; 32])
        );
        Some(())
    }

    /// From one of AVX-512's mask registers.
    fn store_mask(&mut self, at: MemoryOperand, from: Register, mask: Register) {
        let (bytes, ones) = (low(SPARE_VECTOR), self.constant(&[1; 16]));
        self.masked(
            Instruction::with2(Code::EVEX_Vmovdqu8_xmm_k1z_xmmm128, bytes, ones),
            from,
            true,
        );
        let store = match mask == Register::None && self.target.lanes() == 8 {
            true => Code::EVEX_Vmovq_xmmm64_xmm,
            false => Code::EVEX_Vmovdqu8_xmmm128_k1z_xmm,
        };
        self.masked(Instruction::with2(store, at, bytes), mask, false);
    }

    /// On AVX2, for lanes that are 0 or 1.
    pub fn store_bytes(
        &mut self,
        statement: &Statement,
        address: Address,
        from: Register,
    ) -> Option<()> {
        emit!(self, Code::VEX_Vpackssdw_ymm_ymm_ymmm256, from, from, from);
        self.spread(from, from);
        emit!(self, Code::VEX_Vpackuswb_ymm_ymm_ymmm256, from, from, from);
        let whole = if self.target.lanes() == 8 { ComputeType::F64 } else { ComputeType::F32 };
        let (at, store) =
            (self.lanes_at(statement, address), self.code(codes::STORE_FIRST, whole)?);
        if statement.is_tail {
            self.through_stack(at, |this| {
                emit!(this, store, memory(STACK, 0), low(from));
                this.move_tail(SPARE, STACK);
            });
        } else {
            emit!(self, store, at, low(from));
        }
        Some(())
    }

    /// AVX2 cannot mask bytes. This runs `body` with `at` in `SPARE`, and 8 zeros on the stack.
    fn through_stack(&mut self, at: MemoryOperand, body: impl FnOnce(&mut Self)) {
        emit!(self, Code::Lea_r64_m, SPARE, at);
        MOVERS.into_iter().for_each(|register| emit!(self, Code::Push_r64, register));
        emit!(self, Code::Pushq_imm8, 0);
        body(self);
        emit!(self, Code::Pop_r64, SPARE);
        MOVERS.into_iter().rev().for_each(|register| emit!(self, Code::Pop_r64, register));
    }

    /// Copies a byte for each lane that is left in the row.
    fn move_tail(&mut self, to: Register, from: Register) {
        emit!(self, Code::Mov_r64_rm64, MOVERS[0], to);
        emit!(self, Code::Mov_r64_rm64, MOVERS[1], from);
        emit!(self, Code::Neg_rm64, LANE);
        emit!(self, Code::Add_r64_rm64, LANE, LANES);
        self.push(Instruction::with_rep_movsb(64));
    }

    /// Lane by lane. That takes short elements too, and the gather instructions are slower on AMD
    /// and under Intel's mitigation of Downfall.
    pub fn gather(
        &mut self,
        to: Register,
        addresses: Register,
        element: ElementType,
        ty: ComputeType,
    ) -> Option<()> {
        let (vector, in_quarter) = (self.target.vector_bytes(), 16 / ty.bytes());
        let quarters = self.target.lanes() / in_quarter;
        let extend = match element {
            ElementType::I8 => Some(Code::Movsx_r32_rm8),
            ElementType::U8 => Some(Code::Movzx_r32_rm8),
            ElementType::I16 => Some(Code::Movsx_r32_rm16),
            ElementType::U16 => Some(Code::Movzx_r32_rm16),
            _ => None,
        };
        let (first, insert) =
            (self.code(codes::FIRST_LANE, ty)?, self.code(codes::INSERT_LANE, ty)?);
        emit!(self, Code::Sub_rm64_imm32, STACK, 2 * vector as i32);
        emit!(self, self.code(codes::STORE, ty)?, memory(STACK, 0), addresses);
        // The later quarters wait on the stack, so that one register serves for all.
        for quarter in (0..quarters).rev() {
            for lane in 0..in_quarter {
                let (at, number) = (memory(SPARE, 0), lane as i32);
                emit!(
                    self,
                    Code::Mov_r64_rm64,
                    SPARE,
                    memory(STACK, 8 * (quarter * in_quarter + lane))
                );
                extend.into_iter().for_each(|extend| emit!(self, extend, Register::EAX, at));
                match (lane, extend) {
                    (0, Some(_)) => emit!(self, first, low(to), Register::EAX),
                    (0, None) => emit!(self, first, low(to), at),
                    (_, Some(_)) => emit!(self, insert, low(to), low(to), Register::EAX, number),
                    (_, None) => emit!(self, insert, low(to), low(to), at, number),
                }
            }
            if quarter > 0 {
                emit!(
                    self,
                    self.code(codes::STORE_QUARTER, ty)?,
                    memory(STACK, vector + 16 * quarter),
                    low(to)
                );
            }
        }
        for quarter in 1..quarters {
            let at = memory(STACK, vector + 16 * quarter);
            emit!(self, self.code(codes::INSERT_QUARTER, ty)?, to, to, at, quarter as i32);
        }
        emit!(self, Code::Add_rm64_imm32, STACK, 2 * vector as i32);
        Some(())
    }

    /// The copies of one prefetch are adjacent, so the first finds the address for all.
    pub fn prefetch(&mut self, lanes: Address, ahead: Address, copy: usize) {
        if copy == 0 {
            emit!(self, Code::Lea_r64_m, SPARE, self.resolve(lanes, 0));
            emit!(self, Code::Add_r64_rm64, SPARE, self.resolve(ahead, 0));
        }
        let bytes = self.target.lanes() * lanes.scale as usize;
        for line in ((copy * bytes).next_multiple_of(64)..(copy + 1) * bytes).step_by(64) {
            emit!(self, Code::Prefetcht1_m8, memory(SPARE, line));
        }
    }
}
