//! A section's statements as instructions.

use std::mem::offset_of;

use iced_x86::{Code, IcedError, Instruction, MemoryOperand, Register};

use super::assembler::{Assembler, SPARE, emit, indexed, memory};
use super::codes::{self, Codes};
use super::{Address, Statement};
use crate::cpu::Slot;
use indicial_compiler::cpu::vector::{Binary, Op, allocate};
use indicial_compiler::graph::ComputeType;
use indicial_compiler::math::Comparison;

/// The lane that a nest's loop is at.
pub const LANE: Register = Register::RCX;
const SPARE_VECTOR: Register = Register::ZMM31;
const SPARE_MASK: Register = Register::K6;
const TAIL_MASK: Register = Register::K7;

impl Assembler {
    /// Gives nothing if the statements do not fit the registers or the instruction set.
    pub fn section(&mut self, statements: &[Statement], pinned: u8) -> Option<()> {
        let registers = allocate(statements, self.target.registers(self.has_tail), pinned)?;
        for (statement, &own) in statements.iter().zip(&registers) {
            let register = |ty: ComputeType, number: u8| {
                if self.target.has_avx512 && ty == ComputeType::Bool {
                    Register::K0 + u32::from(number)
                } else {
                    self.vector(number)
                }
            };
            let mut arguments = [Register::None; 3];
            for (argument, &from) in arguments.iter_mut().zip(&statement.arguments) {
                *argument = register(statements[from].ty, registers[from]);
            }
            let is_of_integers =
                statement.arguments.first().is_some_and(|&from| statements[from].ty.is_integer());
            self.statement(statement, register(statement.ty, own), arguments, is_of_integers)?;
        }
        Some(())
    }

    /// Makes the tail the first `SPARE` lanes, which are fewer than a vector's.
    pub fn set_tail(&mut self) {
        self.has_tail = true;
        let lanes = self.target.lanes() as u64;
        if self.target.has_avx512 {
            let masks: Vec<u8> =
                (0..lanes).flat_map(|count| ((1u16 << count) - 1).to_le_bytes()).collect();
            self.look_up(&masks, 2, |this, at| emit!(this, Code::VEX_Kmovw_kr_km16, TAIL_MASK, at));
        } else {
            emit!(self, Code::Neg_rm64, SPARE);
            emit!(self, Code::Add_rm64_imm8, SPARE, lanes as i32);
            let ramp = [[0xff; 32], [0; 32]].concat();
            self.look_up(&ramp, self.target.element_bytes() as u32, |this, at| {
                emit!(this, Code::VEX_Vmovups_ymm_ymmm256, Register::YMM15, at)
            });
        }
    }

    /// Calls `load` with entry `SPARE` of a table.
    fn look_up(&mut self, table: &[u8], scale: u32, load: impl FnOnce(&mut Self, MemoryOperand)) {
        let table = self.constant(table);
        emit!(self, Code::Push_r64, LANE);
        emit!(self, Code::Lea_r64_m, LANE, table);
        load(self, indexed(LANE, SPARE, scale, 0));
        emit!(self, Code::Pop_r64, LANE);
    }

    fn vector(&self, number: u8) -> Register {
        (if self.target.has_avx512 { Register::ZMM0 } else { Register::YMM0 }) + u32::from(number)
    }

    fn code(&self, codes: Codes) -> Option<Code> {
        Some(codes[2 * usize::from(!self.target.has_avx512) + usize::from(!self.target.is_single)])
            .filter(|&code| code != Code::INVALID)
    }

    fn masked(
        &mut self,
        instruction: Result<Instruction, IcedError>,
        mask: Register,
        zeroes: bool,
    ) {
        self.push(instruction.map(|mut instruction| {
            instruction.set_op_mask(mask);
            instruction.set_zeroing_masking(zeroes && mask != Register::None);
            instruction
        }));
    }

    fn copy(&mut self, to: Register, from: Register) -> Option<()> {
        if to != from {
            emit!(self, self.code(codes::LOAD)?, to, from);
        }
        Some(())
    }

    fn statement(
        &mut self,
        statement: &Statement,
        to: Register,
        [a, b, c]: [Register; 3],
        is_of_integers: bool,
    ) -> Option<()> {
        let (has_avx512, fraction) =
            (self.target.has_avx512, if self.target.is_single { 23 } else { 52 });
        let (is_mask, is_float) = (statement.ty == ComputeType::Bool, statement.ty.is_float());
        match statement.op {
            Op::Pinned(_) | Op::Tail => {}
            Op::Prefetch(lanes, ahead) => self.prefetch(lanes, ahead, statement.copy),
            Op::Assign(register) => self.copy(self.vector(register), a)?,
            Op::Pattern(0) => emit!(self, self.code(codes::binary(Binary::Xor))?, to, to, to),
            Op::Pattern(bits) => emit!(
                self,
                self.code(codes::SPLAT)?,
                to,
                self.constant(&bits.to_le_bytes()[..self.target.element_bytes()])
            ),
            Op::Splat(address) if is_mask => self.splat_mask(to, address)?,
            Op::Splat(address) => {
                emit!(self, self.code(codes::SPLAT)?, to, self.resolve(address, 0))
            }
            Op::Count { slot, rows, is_step } => self.count(to, slot, rows, is_step, is_float)?,
            Op::Iota => self.iota(to, statement.copy, is_float)?,
            Op::Load(_) | Op::Store(_) => self.access(statement, to, a)?,
            Op::StoreFirst(address) => {
                emit!(self, self.code(codes::STORE_FIRST)?, self.resolve(address, 0), low(a))
            }
            Op::Binary(binary) if is_mask && has_avx512 => {
                let code = match binary {
                    Binary::And => Code::VEX_Kandw_kr_kr_kr,
                    Binary::Or => Code::VEX_Korw_kr_kr_kr,
                    _ => Code::VEX_Kxorw_kr_kr_kr,
                };
                emit!(self, code, to, a, b)
            }
            Op::Binary(binary) => emit!(self, self.code(codes::binary(binary))?, to, a, b),
            Op::KeepingNan(binary) => {
                const ORDERED: i32 = 7;
                emit!(self, self.code(codes::COMPARE)?, SPARE_MASK, a, a, ORDERED);
                self.copy(to, a)?;
                self.masked(
                    Instruction::with3(self.code(codes::binary(binary))?, to, a, b),
                    SPARE_MASK,
                    false,
                );
            }
            Op::MulAdd if to != c && (to == a || to == b) => emit!(
                self,
                self.code(codes::MUL_ADD_TO_FACTOR)?,
                to,
                if to == a { b } else { a },
                c
            ),
            Op::MulAdd => {
                self.copy(to, c)?;
                emit!(self, self.code(codes::MUL_ADD_TO_TERM)?, to, a, b);
            }
            Op::Sqrt => emit!(self, self.code(codes::SQRT)?, to, a),
            Op::EstimateRsqrt => emit!(self, Code::EVEX_Vrsqrt14ps_zmm_k1z_zmmm512b32, to, a),
            Op::ToFloat => emit!(self, self.code(codes::TO_FLOAT)?, to, a),
            Op::Round(rounding) => {
                emit!(self, self.code(codes::ROUND)?, to, a, rounding as i32 | 8)
            }
            Op::ShiftUp => emit!(self, self.code(codes::SHIFT_UP)?, to, a, fraction),
            Op::ShiftDown => emit!(self, self.code(codes::SHIFT_DOWN)?, to, a, fraction),
            Op::Swap(bytes @ ..=8) => emit!(
                self,
                self.code(codes::SWAP_IN_QUARTER)?,
                to,
                a,
                if bytes == 4 { 0xb1 } else { 0x4e }
            ),
            Op::Swap(bytes) => emit!(
                self,
                self.code(codes::SWAP_QUARTERS)?,
                to,
                a,
                a,
                if !has_avx512 {
                    1
                } else if bytes == 16 {
                    0xb1
                } else {
                    0x4e
                }
            ),
            Op::Compare(Comparison::Equal) if is_of_integers => {
                emit!(self, self.code(codes::EQUAL_BITS)?, to, b, a)
            }
            Op::Compare(_) if is_of_integers => {
                emit!(self, self.code(codes::GREATER_BITS)?, to, b, a)
            }
            Op::Compare(comparison) => {
                let predicate = match comparison {
                    Comparison::Equal => 0,
                    Comparison::Less => 1,
                    Comparison::LessOrEqual => 2,
                    Comparison::NotEqual => 4,
                };
                emit!(self, self.code(codes::COMPARE)?, to, a, b, predicate);
            }
            Op::Select if has_avx512 => {
                self.masked(Instruction::with3(self.code(codes::BLEND)?, to, c, b), a, false)
            }
            Op::Select => emit!(self, self.code(codes::BLEND)?, to, c, b, a),
            Op::Not if has_avx512 => emit!(self, Code::VEX_Knotw_kr_kr, to, a),
            Op::Not => emit!(
                self,
                self.code(codes::binary(Binary::Xor))?,
                to,
                a,
                self.constant(&[0xff; 32])
            ),
        }
        Some(())
    }

    fn access(&mut self, statement: &Statement, to: Register, from: Register) -> Option<()> {
        let (has_avx512, lanes, is_tail) =
            (self.target.has_avx512, self.target.lanes(), statement.is_tail);
        let mask = if is_tail && has_avx512 { TAIL_MASK } else { Register::None };
        let (Op::Load(address) | Op::Store(address)) = statement.op else { return None };
        let (unit, is_mask) = (statement.ty.bytes(), statement.ty == ComputeType::Bool);
        let at = self.resolve(address, statement.copy * lanes * unit);
        match statement.op {
            _ if is_mask && !has_avx512 => return None,
            Op::Load(_) if is_tail && !has_avx512 => {
                emit!(self, self.code(codes::LOAD_SOME)?, to, Register::YMM15, at)
            }
            Op::Store(_) if is_tail && !has_avx512 => {
                emit!(self, self.code(codes::STORE_SOME)?, at, Register::YMM15, from)
            }
            Op::Load(_) if !is_mask => {
                self.masked(Instruction::with2(self.code(codes::LOAD)?, to, at), mask, true)
            }
            Op::Store(_) if !is_mask => {
                self.masked(Instruction::with2(self.code(codes::STORE)?, at, from), mask, false)
            }
            Op::Load(_) => {
                let widen = if self.target.is_single {
                    Code::EVEX_Vpmovzxbd_zmm_k1z_xmmm128
                } else {
                    Code::EVEX_Vpmovzxbq_zmm_k1z_xmmm64
                };
                let test = if self.target.is_single {
                    Code::EVEX_Vptestmd_kr_k1_zmm_zmmm512b32
                } else {
                    Code::EVEX_Vptestmq_kr_k1_zmm_zmmm512b64
                };
                self.masked(Instruction::with2(widen, SPARE_VECTOR, at), mask, true);
                emit!(self, test, to, SPARE_VECTOR, SPARE_VECTOR);
            }
            _ => {
                let ones = Instruction::with2(
                    Code::EVEX_Vmovdqu8_xmm_k1z_xmmm128,
                    low(SPARE_VECTOR),
                    self.constant(&[1; 16]),
                );
                self.masked(ones, from, true);
                let store = if is_tail || self.target.is_single {
                    Code::EVEX_Vmovdqu8_xmmm128_k1z_xmm
                } else {
                    Code::EVEX_Vmovq_xmmm64_xmm
                };
                self.masked(Instruction::with2(store, at, low(SPARE_VECTOR)), mask, false);
            }
        }
        Some(())
    }

    /// The copies of one prefetch are adjacent, so the first finds the address for all.
    fn prefetch(&mut self, lanes: Address, ahead: Address, copy: usize) {
        if copy == 0 {
            emit!(self, Code::Lea_r64_m, SPARE, self.resolve(lanes, 0));
            emit!(self, Code::Add_r64_rm64, SPARE, self.resolve(ahead, 0));
        }
        let offset = copy * self.target.lanes() * lanes.scale as usize;
        if offset.is_multiple_of(64) {
            emit!(self, Code::Prefetcht1_m8, memory(SPARE, offset));
        }
    }

    fn splat_mask(&mut self, to: Register, address: Address) -> Option<()> {
        emit!(self, Code::Cmp_rm8_imm8, self.resolve(address, 0), 1);
        emit!(self, Code::Sbb_r64_rm64, SPARE, SPARE);
        emit!(self, Code::Not_rm64, SPARE);
        if self.target.has_avx512 {
            emit!(self, Code::VEX_Kmovw_kr_r32, to, Register::EAX);
        } else {
            emit!(self, self.code(codes::FROM_BITS)?, low(to), SPARE);
            emit!(self, self.code(codes::SPLAT_FIRST)?, to, low(to));
        }
        Some(())
    }

    fn count(
        &mut self,
        to: Register,
        slot: Address,
        rows: i32,
        is_step: bool,
        is_float: bool,
    ) -> Option<()> {
        emit!(self, Code::Mov_r64_rm64, SPARE, self.resolve(slot, offset_of!(Slot, lane)));
        if !is_step {
            emit!(self, Code::Imul_r64_rm64, SPARE, LANE);
            emit!(self, Code::Add_r64_rm64, SPARE, self.resolve(slot, offset_of!(Slot, count)));
            for _ in 0..rows {
                emit!(self, Code::Add_r64_rm64, SPARE, self.resolve(slot, offset_of!(Slot, row)));
            }
        }
        if is_float {
            emit!(self, self.code(codes::binary(Binary::Xor))?, to, to, to);
            emit!(self, self.code(codes::FROM_INTEGER)?, low(to), low(to), SPARE);
        } else {
            emit!(self, self.code(codes::FROM_BITS)?, low(to), SPARE);
        }
        emit!(self, self.code(codes::SPLAT_FIRST)?, to, low(to));
        Some(())
    }

    fn iota(&mut self, to: Register, copy: usize, is_float: bool) -> Option<()> {
        let (lanes, is_single) = (self.target.lanes(), self.target.is_single);
        let bits = |lane: usize| {
            if !is_float {
                lane as u64
            } else if is_single {
                (lane as f32).to_bits().into()
            } else {
                (lane as f64).to_bits()
            }
        };
        let bytes: Vec<u8> = (copy * lanes..(copy + 1) * lanes)
            .flat_map(|lane| bits(lane).to_le_bytes().into_iter().take(self.target.element_bytes()))
            .collect();
        emit!(self, self.code(codes::LOAD)?, to, self.constant(&bytes));
        Some(())
    }
}

/// The low 128 bits of a vector register.
fn low(vector: Register) -> Register {
    let first = if vector >= Register::ZMM0 { Register::ZMM0 } else { Register::YMM0 };
    Register::XMM0 + (vector as u32 - first as u32)
}
