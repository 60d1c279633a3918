//! A section's statements as instructions.

use iced_x86::{Code, IcedError, Instruction, MemoryOperand, Register};
use indicial_compiler::cpu::vector::{Binary, Op};
use indicial_compiler::graph::ComputeType;
use indicial_compiler::math::Comparison;

use super::SPARE;
use super::assembler::{Assembler, emit, frame, indexed};
use super::codes::{self, Codes};
use crate::cpu::jit::scalar::LANE;
use crate::cpu::jit::{Address, Statement};

pub const SPARE_VECTOR: Register = Register::ZMM31;
pub const SPARE_MASK: Register = Register::K6;

impl Assembler {
    /// Each statement is encoded by itself.
    pub fn begin_section(&mut self, _: &[Statement]) {}

    pub fn register(&self, ty: ComputeType, number: u8) -> Register {
        let first = match (self.target.has_avx512, ty) {
            (true, ComputeType::Bool) => Register::K0,
            (true, _) => Register::ZMM0,
            (false, _) => Register::YMM0,
        };
        first + u32::from(number)
    }

    /// Makes the tail the first `SPARE` lanes, which are fewer than a vector's.
    pub fn set_tail(&mut self) {
        self.has_tail = true;
        emit!(self, Code::Mov_rm64_r64, frame!(tail_lanes), SPARE);
        let lanes = self.target.lanes() as u64;
        if self.target.has_avx512 {
            let masks: Vec<u8> =
                (0..lanes).flat_map(|count| ((1u16 << count) - 1).to_le_bytes()).collect();
            self.look_up(&masks, 2, |this, at| {
                emit!(this, Code::VEX_Kmovw_kr_km16, this.tail(), at)
            });
        } else {
            emit!(self, Code::Neg_rm64, SPARE);
            emit!(self, Code::Add_rm64_imm8, SPARE, lanes as i32);
            let ramp = [[0xff; 32], [0; 32]].concat();
            self.look_up(&ramp, self.target.widest as u32, |this, at| {
                emit!(this, Code::VEX_Vmovups_ymm_ymmm256, this.tail(), at)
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

    /// The instruction for lanes of this type.
    pub fn code(&self, codes: Codes, ty: ComputeType) -> Option<Code> {
        let code = codes[2 * usize::from(!self.target.has_avx512) + self.lane_bytes(ty) / 8];
        (code != Code::INVALID).then_some(code)
    }

    pub fn masked(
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

    pub fn copy(&mut self, to: Register, from: Register) -> Option<()> {
        if to != from {
            emit!(self, self.code(codes::LOAD, ComputeType::F32)?, to, from);
        }
        Some(())
    }

    pub fn load_constant(&mut self, to: Register, bytes: &[u8]) -> Option<()> {
        emit!(self, self.code(codes::LOAD, ComputeType::F32)?, to, self.constant(bytes));
        Some(())
    }

    pub fn statement(
        &mut self,
        _: usize,
        statement: &Statement,
        to: Register,
        arguments: &[Register],
    ) -> Option<()> {
        let [a, b, c] = [0, 1, 2].map(|n| arguments.get(n).copied().unwrap_or(Register::None));
        let (&Statement { ty, taken, .. }, has_avx512) = (statement, self.target.has_avx512);
        let is_mask = ty == ComputeType::Bool;
        match statement.op {
            Op::Pattern(0) => self.clear(to)?,
            Op::Pattern(bits) => {
                let at = self.constant(&bits.to_le_bytes()[..ty.bytes()]);
                emit!(self, self.code(codes::SPLAT, ty)?, to, at)
            }
            Op::Splat(address) if is_mask => self.splat_mask(to, address)?,
            Op::Splat(address) => {
                emit!(self, self.code(codes::SPLAT, ty)?, to, self.resolve(address))
            }
            Op::Load(address) => self.load(statement, address, to, a)?,
            Op::Store(address) => self.store(statement, address, a, b)?,
            Op::LoadFirst(address, count) => self.load_first(to, address, count, ty)?,
            Op::LoadShort(address, short) => self.load_short(statement, address, short, to)?,
            Op::Pack(element) => self.pack([to, a], element),
            Op::StoreShort(address, element) => self.store_short(statement, address, element, a)?,
            Op::Pick(address, picks) => self.pick(to, address, picks.offsets(), ty)?,
            Op::Permute(sources) => self.choose([to, a, b], ty, |lane| sources[lane].into())?,
            Op::CountOnes => emit!(self, self.code(codes::COUNT_ONES, ty)?, to, a),
            Op::StoreFirst(address) => {
                emit!(self, self.code(codes::STORE_FIRST, ty)?, self.resolve(address), low(a))
            }
            Op::Gather(address, element) => self.gather([to, a], address, element, taken)?,
            Op::Binary(binary) if is_mask && has_avx512 => {
                let code = match binary {
                    Binary::And => Code::VEX_Kandw_kr_kr_kr,
                    Binary::Or => Code::VEX_Korw_kr_kr_kr,
                    _ => Code::VEX_Kxorw_kr_kr_kr,
                };
                emit!(self, code, to, a, b)
            }
            Op::Binary(binary) => emit!(self, self.code(codes::binary(binary), ty)?, to, a, b),
            Op::KeepingNan(binary) => {
                const ORDERED: i32 = 7;
                emit!(self, self.code(codes::COMPARE, ty)?, SPARE_MASK, a, a, ORDERED);
                self.copy(to, a)?;
                let code = self.code(codes::binary(binary), ty)?;
                self.masked(Instruction::with3(code, to, a, b), SPARE_MASK, false);
            }
            Op::MulAdd if to != c && (to == a || to == b) => {
                let other = if to == a { b } else { a };
                emit!(self, self.code(codes::MUL_ADD_TO_FACTOR, ty)?, to, other, c)
            }
            Op::MulAdd => {
                self.copy(to, c)?;
                emit!(self, self.code(codes::MUL_ADD_TO_TERM, ty)?, to, a, b);
            }
            Op::DotAdd(dot) => {
                self.copy(to, c)?;
                emit!(self, self.code(codes::dot(dot), ty)?, to, a, b);
            }
            Op::Sqrt => emit!(self, self.code(codes::SQRT, ty)?, to, a),
            Op::EstimateRsqrt => emit!(self, Code::EVEX_Vrsqrt14ps_zmm_k1z_zmmm512b32, to, a),
            Op::Convert => self.convert([to, a], taken, ty)?,
            Op::Round(rounding) => {
                emit!(self, self.code(codes::ROUND, ty)?, to, a, rounding as i32 | 8)
            }
            Op::ShiftUp(bits) => {
                emit!(self, self.code(codes::SHIFT_UP, ty)?, to, a, i32::from(bits))
            }
            Op::ShiftDown(bits) => {
                emit!(self, self.code(codes::SHIFT_DOWN, ty)?, to, a, i32::from(bits))
            }
            Op::Swap(bytes) => self.swap([to, a], bytes)?,
            Op::Unzip(is_odd) => self.unzip([to, a, b], is_odd, ty)?,
            Op::Zip(is_second) => self.zip([to, a, b], is_second, ty)?,
            Op::Spread => self.spread(to, a),
            Op::Compare(Comparison::Equal) if taken.is_integer() => {
                emit!(self, self.code(codes::EQUAL_BITS, taken)?, to, b, a)
            }
            Op::Compare(_) if taken.is_integer() => {
                emit!(self, self.code(codes::GREATER_BITS, taken)?, to, b, a)
            }
            Op::Compare(comparison) => {
                let predicate = match comparison {
                    Comparison::Equal => 0,
                    Comparison::Less => 1,
                    Comparison::LessOrEqual => 2,
                    Comparison::NotEqual => 4,
                };
                emit!(self, self.code(codes::COMPARE, taken)?, to, a, b, predicate);
            }
            Op::Select if has_avx512 => {
                self.masked(Instruction::with3(self.code(codes::BLEND, ty)?, to, c, b), a, false)
            }
            Op::Select => emit!(self, self.code(codes::BLEND, ty)?, to, c, b, a),
            Op::Not if has_avx512 => emit!(self, Code::VEX_Knotw_kr_kr, to, a),
            Op::Not => {
                let ones = self.constant(&[0xff; 32]);
                emit!(self, self.code(codes::binary(Binary::Xor), ty)?, to, a, ones)
            }
            _ => unreachable!("the rest are the same on every machine"),
        }
        Some(())
    }

    pub fn clear(&mut self, to: Register) -> Option<()> {
        emit!(self, self.code(codes::binary(Binary::Xor), ComputeType::F32)?, to, to, to);
        Some(())
    }

    /// From the first lane, which is a signed integer.
    pub fn set_spare(&mut self, from: Register, ty: ComputeType) {
        let code = if self.target.has_avx512 {
            Code::EVEX_Vmovq_rm64_xmm
        } else {
            Code::VEX_Vmovq_rm64_xmm
        };
        emit!(self, code, SPARE, low(from));
        if ty.bytes() == 4 {
            emit!(self, Code::Cdqe);
        }
    }

    /// `SPARE` in every lane.
    pub fn splat_spare(&mut self, to: Register, ty: ComputeType) -> Option<()> {
        if ty.is_float() {
            self.clear(to)?;
            emit!(self, self.code(codes::FROM_INTEGER, ty)?, low(to), low(to), SPARE);
        } else {
            emit!(self, self.code(codes::FROM_BITS, ty)?, low(to), SPARE);
        }
        emit!(self, self.code(codes::SPLAT_FIRST, ty)?, to, low(to));
        Some(())
    }

    fn splat_mask(&mut self, to: Register, address: Address) -> Option<()> {
        emit!(self, Code::Cmp_rm8_imm8, self.resolve(address), 1);
        emit!(self, Code::Sbb_r64_rm64, SPARE, SPARE);
        emit!(self, Code::Not_rm64, SPARE);
        if !self.target.has_avx512 {
            return self.splat_spare(to, ComputeType::Bool);
        }
        emit!(self, Code::VEX_Kmovw_kr_r32, to, Register::EAX);
        Some(())
    }
}

/// The low 128 bits of a vector register.
pub fn low(vector: Register) -> Register {
    let first = if vector >= Register::ZMM0 { Register::ZMM0 } else { Register::YMM0 };
    Register::XMM0 + (vector as u32 - first as u32)
}

/// The low half of a vector register.
pub fn half(vector: Register) -> Register {
    match vector >= Register::ZMM0 {
        true => Register::YMM0 + (vector as u32 - Register::ZMM0 as u32),
        false => low(vector),
    }
}
