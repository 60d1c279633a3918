//! A section's statements as instructions.

use indicial_compiler::cpu::vector::{Binary, Op};
use indicial_compiler::graph::ComputeType;
use indicial_compiler::math::Comparison;
use indicial_ir::ElementType;

use super::codes::{self, Codes};
use super::{Assembler, SPARE, SPARE_VECTOR, Vector, ZERO};
use crate::cpu::jit::{Address, Statement};

impl Assembler {
    /// Finds the splats that are only ever second to multiply, which a plain load can serve.
    pub fn begin_section(&mut self, statements: &[Statement]) {
        self.forget_address();
        self.is_element = statements.iter().map(|own| matches!(own.op, Op::Splat(_))).collect();
        for Statement { op, arguments, .. } in statements {
            let factors =
                if matches!(op, Op::MulAdd | Op::DotAdd(_)) { &arguments[..2] } else { &[] };
            let element = factors.iter().position(|&factor| self.is_element[factor]);
            for (_, &argument) in arguments.iter().enumerate().filter(|own| Some(own.0) != element)
            {
                self.is_element[argument] = false;
            }
        }
    }

    pub fn register(&self, _: ComputeType, number: u8) -> Vector {
        Vector(number.into())
    }

    /// Makes the tail the first `SPARE` lanes, which are fewer than a vector's.
    pub fn set_tail(&mut self) {
        self.has_tail = true;
        let ty = if self.target.widest == 4 { ComputeType::I32 } else { ComputeType::I64 };
        self.splat_spare(self.tail(), ty);
        self.load_table(SPARE_VECTOR, ty, |lane| lane as u64);
        self.sized(codes::CMGT, ty, [self.tail(), self.tail(), SPARE_VECTOR]);
    }

    /// The instruction for lanes of this type.
    fn code(&self, codes: Codes, ty: ComputeType) -> u32 {
        codes[self.lane_bytes(ty) / 8]
    }

    fn sized(&mut self, codes: Codes, ty: ComputeType, [to, a, b]: [Vector; 3]) {
        self.word(self.code(codes, ty), to.0, a.0, b.0);
    }

    pub(super) fn unary(&mut self, code: u32, to: Vector, from: Vector) {
        self.word(code, to.0, from.0, 0);
    }

    pub fn copy(&mut self, to: Vector, from: Vector) -> Option<()> {
        if to != from {
            self.word(codes::ORR, to.0, from.0, from.0);
        }
        Some(())
    }

    /// From the first lane, which is a signed integer.
    pub fn set_spare(&mut self, from: Vector, ty: ComputeType) {
        self.forget_address();
        self.extract(SPARE, from, ty.bytes(), 0);
    }

    /// `SPARE` in every lane.
    pub fn splat_spare(&mut self, to: Vector, ty: ComputeType) -> Option<()> {
        if ty.is_float() {
            self.word(self.code(codes::SCVTF_SCALAR, ty), to.0, SPARE.0, 0);
            self.unary(self.code(codes::DUP_FIRST, ty), to, to);
        } else {
            self.word(self.code(codes::DUP, ty), to.0, SPARE.0, 0);
        }
        Some(())
    }

    /// `at` is the statement's place in its section.
    pub fn statement(
        &mut self,
        at: usize,
        statement: &Statement,
        to: Vector,
        arguments: &[Vector],
    ) -> Option<()> {
        let [a, b, c] = [0, 1, 2].map(|n| arguments.get(n).copied().unwrap_or(Vector(0)));
        let (&Statement { ty, taken, .. }, all) = (statement, [to, a, b]);
        let width = 8 * self.lane_bytes(ty) as u32;
        match statement.op {
            Op::Pattern(0) => self.word(codes::MOVI_ZERO, to.0, 0, 0),
            Op::Pattern(bits) => self.load_table(to, ty, |_| bits)?,
            Op::Splat(address) => self.splat(to, address, ty, self.is_element[at])?,
            Op::Load(address) => {
                self.contiguous(codes::LOADS, statement, address, to, arguments.first())
            }
            Op::Store(address) => self.contiguous(0, statement, address, a, arguments.get(1)),
            Op::LoadShort(address, short) => self.load_short(statement, address, short, to),
            Op::Pack(ElementType::F16) => self.unary(codes::FCVTN[0], to, a),
            Op::Pack(element) => {
                self.unary(codes::XTN[1], to, a);
                if element == ElementType::U8 {
                    self.unary(codes::XTN[0], to, to);
                }
            }
            Op::StoreShort(address, element) => self.store_short(statement, address, element, a),
            Op::StoreFirst(address) => self.low_bytes(0, a, address, ty.bytes()),
            Op::Pick(address, picks) => self.pick(to, address, picks.offsets(), ty.bytes()),
            Op::Gather(address, element) => self.gather([to, a], address, element, taken)?,
            Op::Binary(binary) => self.binary(binary, ty, all)?,
            Op::KeepingNan(Binary::Lesser) => self.sized(codes::FMIN, ty, all),
            Op::KeepingNan(_) => self.sized(codes::FMAX, ty, all),
            Op::MulAdd | Op::DotAdd(_) => {
                let [whole, by_element] = match statement.op {
                    Op::DotAdd(dot) => codes::dot(dot)?,
                    _ => [codes::FMLA, codes::FMLA_BY_ELEMENT].map(|own| self.code(own, ty)),
                };
                self.copy(to, c)?;
                match [0, 1].map(|n| self.is_element[statement.arguments[n]]) {
                    [true, _] => self.word(by_element, to.0, b.0, a.0),
                    [_, true] => self.word(by_element, to.0, a.0, b.0),
                    _ => self.word(whole, to.0, a.0, b.0),
                }
            }
            Op::Sqrt => self.unary(self.code(codes::FSQRT, ty), to, a),
            Op::CountOnes => {
                self.unary(codes::CNT, to, a);
                let widenings = &codes::UADDLP[..ty.bytes().ilog2() as usize];
                widenings.iter().for_each(|&code| self.unary(code, to, to));
            }
            Op::Convert => self.convert(to, a, taken, ty)?,
            Op::Round(rounding) => self.unary(self.code(codes::round(rounding), ty), to, a),
            Op::ShiftUp(bits) => self.word(codes::SHL, to.0, a.0, width + u32::from(bits)),
            Op::ShiftDown(bits) => self.word(codes::USHR, to.0, a.0, 2 * width - u32::from(bits)),
            Op::Swap(4) => self.unary(codes::REV64, to, a),
            Op::Swap(_) => self.word(codes::EXT_HALF, to.0, a.0, a.0),
            Op::Unzip(is_odd) => self.sized(codes::UZP[usize::from(is_odd)], ty, all),
            Op::Zip(is_second) => self.sized(codes::ZIP[usize::from(is_second)], ty, all),
            Op::Compare(comparison) => self.compare(comparison, taken, all),
            Op::Select => self.select(to, [a, b, c])?,
            Op::Not => self.unary(codes::NOT, to, a),
            _ => unreachable!("the rest are the same on every machine, or need a feature"),
        }
        Some(())
    }

    fn splat(
        &mut self,
        to: Vector,
        address: Address,
        ty: ComputeType,
        is_element: bool,
    ) -> Option<()> {
        if ty == ComputeType::Bool {
            self.access(codes::LDURB_GENERAL, 1, SPARE.0, address);
            self.word(codes::SUB | codes::SETS_FLAGS, ZERO.0, SPARE.0, ZERO.0);
            self.word(codes::CSETM_NE, SPARE.0, 0, 0);
            return self.splat_spare(to, ty);
        } else if is_element {
            self.low_bytes(codes::LOADS, to, address, ty.bytes());
        } else {
            let pointer = self.pointer(address);
            self.word(self.code(codes::LD1R, ty), to.0, pointer.0, 0);
        }
        Some(())
    }

    fn binary(
        &mut self,
        binary: Binary,
        ty: ComputeType,
        all @ [to, a, b]: [Vector; 3],
    ) -> Option<()> {
        match binary {
            // `fmin` and `fmax` would give NaN for a NaN in the first argument too.
            Binary::Lesser | Binary::Greater => {
                let sides = if binary == Binary::Lesser {
                    [SPARE_VECTOR, b, a]
                } else {
                    [SPARE_VECTOR, a, b]
                };
                self.sized(codes::FCMGT, ty, sides);
                self.select(to, [SPARE_VECTOR, a, b])?;
            }
            Binary::ShiftRight | Binary::ShiftRightSigned => {
                self.unary(self.code(codes::NEG, ty), SPARE_VECTOR, b);
                let shift = if binary == Binary::ShiftRight { codes::USHL } else { codes::SSHL };
                self.sized(shift, ty, [to, a, SPARE_VECTOR]);
            }
            Binary::MulHalves => {
                self.unary(codes::XTN[2], SPARE_VECTOR, a);
                self.unary(codes::XTN[2], to, b);
                self.word(codes::UMULL, to.0, SPARE_VECTOR.0, to.0);
            }
            _ => self.sized(codes::binary(binary)?, ty, all),
        }
        Some(())
    }

    fn compare(&mut self, comparison: Comparison, ty: ComputeType, [to, a, b]: [Vector; 3]) {
        let codes = match comparison {
            Comparison::Equal if ty.is_integer() => codes::CMEQ,
            _ if ty.is_integer() => codes::CMGT,
            Comparison::Equal | Comparison::NotEqual => codes::FCMEQ,
            Comparison::Less => codes::FCMGT,
            Comparison::LessOrEqual => codes::FCMGE,
        };
        self.sized(codes, ty, [to, b, a]);
        if comparison == Comparison::NotEqual {
            self.unary(codes::NOT, to, to);
        }
    }

    /// Each form overwrites another of the three.
    fn select(&mut self, to: Vector, [mask, yes, no]: [Vector; 3]) -> Option<()> {
        if to == no {
            self.word(codes::BIT, to.0, yes.0, mask.0);
        } else if to == yes {
            self.word(codes::BIF, to.0, no.0, mask.0);
        } else {
            self.copy(to, mask)?;
            self.word(codes::BSL, to.0, yes.0, no.0);
        }
        Some(())
    }

    fn convert(
        &mut self,
        to: Vector,
        from: Vector,
        taken: ComputeType,
        ty: ComputeType,
    ) -> Option<()> {
        use ComputeType::{F32, F64, I32, U32};
        let code = match (taken, ty) {
            (I32, F32) => codes::SCVTF[0],
            (I32, F64) => {
                self.unary(codes::SXTL[2], to, from);
                self.unary(codes::SCVTF[1], to, to);
                return Some(());
            }
            (F32, I32) => codes::FCVTZS,
            (F32, F64) => codes::FCVTL[1],
            (F64, F32) => codes::FCVTN[1],
            (_, F32 | F64) => return None,
            (I32, _) => codes::SXTL[2],
            (U32, _) => codes::UXTL[2],
            _ => codes::XTN[2],
        };
        self.unary(code, to, from);
        Some(())
    }
}
