//! Bytes of machine code: a function's frame, its addresses, its scalar operations and its jumps.

use crate::cpu::jit::address::Base;
use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};

use super::{SPARE, Target};
use crate::cpu::jit::Address;
use crate::cpu::jit::pages::{Executable, POOL_BYTES, Pool};
use crate::cpu::jit::scalar::{Arithmetic, Condition, Jump, Level, Operand};

/// The registers that a function must preserve; every emitted one saves them all.
const PRESERVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

/// What a function keeps on its stack, which it aligns.
#[repr(C, align(64))]
pub struct Frame {
    /// Those of a gather, and the quarters of a vector that is put together lane by lane.
    pub offsets: [u8; 64],
    pub quarters: [u8; 64],
    pub tail_lanes: u64,
    /// A register that a sequence has borrowed.
    pub borrowed: u64,
    callers_stack: u64,
}

macro_rules! frame {
    ($field:ident $(+ $offset:expr)?) => {
        $crate::cpu::jit::x86::assembler::memory(
            iced_x86::Register::RSP,
            std::mem::offset_of!($crate::cpu::jit::x86::assembler::Frame, $field) $(+ $offset)?,
        )
    };
}
pub(super) use frame;

pub struct Assembler {
    pub target: Target,
    /// Whether a register holds the tail's mask.
    pub has_tail: bool,
    encoder: Encoder,
    length: usize,
    pool: Pool,
    /// The end of each forward jump, and where it lands.
    jumps: Vec<(usize, usize)>,
    /// An instruction could not be encoded.
    has_failed: bool,
    /// What `SPARE` still holds: a base, plus any index times its scale.
    resolved: Option<(Base, Option<Register>, usize)>,
}

/// `emit!(assembler, Code, operands..)`, for up to four operands of any kinds.
macro_rules! emit {
    ($to:expr, $code:expr) => {
        $to.push(Ok(iced_x86::Instruction::with($code)))
    };
    ($to:expr, $code:expr, $a:expr) => {{
        let made = iced_x86::Instruction::with1($code, $a);
        $to.push(made)
    }};
    ($to:expr, $code:expr, $a:expr, $b:expr) => {{
        let made = iced_x86::Instruction::with2($code, $a, $b);
        $to.push(made)
    }};
    ($to:expr, $code:expr, $a:expr, $b:expr, $c:expr) => {{
        let made = iced_x86::Instruction::with3($code, $a, $b, $c);
        $to.push(made)
    }};
    ($to:expr, $code:expr, $a:expr, $b:expr, $c:expr, $d:expr) => {{
        let made = iced_x86::Instruction::with4($code, $a, $b, $c, $d);
        $to.push(made)
    }};
}
pub(super) use emit;

pub fn memory(base: Register, offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, offset as i64)
}

pub fn indexed(base: Register, index: Register, scale: u32, offset: i64) -> MemoryOperand {
    MemoryOperand::new(base, index, scale, offset, u32::from(offset != 0), false, Register::None)
}

impl Assembler {
    /// Starts a function of the System V convention.
    pub fn new(target: Target) -> Self {
        let mut assembler = Self {
            target,
            has_tail: false,
            encoder: Encoder::new(64),
            length: POOL_BYTES,
            pool: Pool::default(),
            jumps: Vec::new(),
            has_failed: false,
            resolved: None,
        };
        PRESERVED.into_iter().for_each(|register| emit!(assembler, Code::Push_r64, register));
        emit!(assembler, Code::Mov_r64_rm64, SPARE, Register::RSP);
        emit!(assembler, Code::Sub_rm64_imm32, Register::RSP, size_of::<Frame>() as i32);
        emit!(assembler, Code::And_rm64_imm8, Register::RSP, -(align_of::<Frame>() as i32));
        emit!(assembler, Code::Mov_rm64_r64, frame!(callers_stack), SPARE);
        assembler
    }

    pub fn push(&mut self, instruction: Result<Instruction, IcedError>) {
        let writes_vector =
            |own: &Instruction| (Register::XMM0..=Register::K7).contains(&own.op0_register());
        self.resolved = self.resolved.filter(|_| instruction.as_ref().is_ok_and(writes_vector));
        match instruction
            .and_then(|instruction| self.encoder.encode(&instruction, self.length as u64))
        {
            Ok(length) => self.length += length,
            Err(error) => {
                debug_assert!(false, "the JIT made a bad instruction: {error}");
                self.has_failed = true;
            }
        }
    }

    pub fn constant(&mut self, bytes: &[u8]) -> MemoryOperand {
        memory(Register::RIP, self.pool.offset(bytes))
    }

    /// May overwrite `SPARE`.
    pub fn resolve(&mut self, Address { base, index, scale, offset }: Address) -> MemoryOperand {
        let is_wide = index.is_some() && scale > 8;
        let wanted = if is_wide { (base, index, scale) } else { (base, None, 0) };
        let base = match (base, index) {
            _ if self.resolved == Some(wanted) => SPARE,
            (Base::Register(base), _) if !is_wide => base,
            (_, Some(index)) if is_wide => {
                emit!(self, Code::Imul_r64_rm64_imm32, SPARE, index, scale as i32);
                self.add_base(base);
                self.resolved = Some(wanted);
                SPARE
            }
            _ => {
                let held = self.base(base);
                self.resolved = Some(wanted);
                held
            }
        };
        let Some(index) = index.filter(|_| !is_wide) else {
            return indexed(base, Register::None, 1, offset);
        };
        if let 1 | 2 | 4 | 8 = scale {
            return indexed(base, index, scale as u32, offset);
        }
        emit!(self, Code::Lea_r64_m, SPARE, indexed(base, index, scale as u32 / 2, 0));
        indexed(SPARE, index, scale.div_ceil(2) as u32, offset)
    }

    /// Puts the address itself in a register.
    pub fn locate(&mut self, to: Register, address: Address) {
        emit!(self, Code::Lea_r64_m, to, self.resolve(address));
    }

    pub fn prefetch(&mut self, address: Address, level: Level) {
        let code = if level == Level::First { Code::Prefetcht0_m8 } else { Code::Prefetcht1_m8 };
        emit!(self, code, self.resolve(address));
    }

    pub fn scalar(&mut self, arithmetic: Arithmetic, to: Register, operand: impl Into<Operand>) {
        let codes = match (arithmetic, operand.into()) {
            (Arithmetic::Set, Operand::Register(from)) if from == to => return,
            (Arithmetic::Multiply, Operand::Number(by)) => {
                return emit!(self, Code::Imul_r64_rm64_imm32, to, to, by);
            }
            (Arithmetic::Multiply, operand) => ([Code::Imul_r64_rm64, Code::INVALID], operand),
            (Arithmetic::Set, operand) => ([Code::Mov_r64_rm64, Code::Mov_rm64_imm32], operand),
            (Arithmetic::Add, operand) => ([Code::Add_r64_rm64, Code::Add_rm64_imm32], operand),
            (Arithmetic::Subtract, operand) => {
                ([Code::Sub_r64_rm64, Code::Sub_rm64_imm32], operand)
            }
            (Arithmetic::And, operand) => ([Code::And_r64_rm64, Code::And_rm64_imm32], operand),
        };
        self.with_operand(codes.0, to, codes.1);
    }

    fn with_operand(&mut self, [usual, immediate]: [Code; 2], to: Register, operand: Operand) {
        match operand {
            Operand::Register(from) => emit!(self, usual, to, from),
            Operand::Field(base, offset) => emit!(self, usual, to, memory(base, offset)),
            Operand::Number(number) => emit!(self, immediate, to, number),
        }
    }

    /// Adds a register to the 64 bits at a plain address, or subtracts it.
    pub fn update(&mut self, way: Arithmetic, field: Address, by: Register) {
        let code =
            if matches!(way, Arithmetic::Add) { Code::Add_rm64_r64 } else { Code::Sub_rm64_r64 };
        emit!(self, code, self.resolve(field), by);
    }

    pub fn here(&mut self) -> usize {
        self.resolved = None;
        self.length
    }

    /// Sets the flags, and gives the jump that tests them.
    fn test(&mut self, condition: Condition) -> Code {
        let (register, operand, jump) = match condition {
            Condition::Always => return Code::Jmp_rel32_64,
            Condition::CountsDown(register) => {
                emit!(self, Code::Dec_rm64, register);
                return Code::Jne_rel32_64;
            }
            Condition::AtLeast(register, operand) => (register, operand, Code::Jae_rel32_64),
            Condition::AtMost(register, operand) => (register, operand, Code::Jbe_rel32_64),
        };
        self.with_operand([Code::Cmp_r64_rm64, Code::Cmp_rm64_imm32], register, operand);
        jump
    }

    pub fn jump_back(&mut self, condition: Condition, to: usize) {
        let code = self.test(condition);
        self.push(Instruction::with_branch(code, to as u64));
    }

    pub fn jump_ahead(&mut self, condition: Condition) -> Jump {
        let code = self.test(condition);
        self.jump_ahead_by(code)
    }

    /// `code` is a jump with a 32-bit displacement.
    pub fn jump_ahead_by(&mut self, code: Code) -> Jump {
        self.push(Instruction::with_branch(code, self.length as u64));
        Jump(self.length)
    }

    pub fn land(&mut self, jump: Jump) {
        let to = self.here();
        self.jumps.push((jump.0, to));
    }

    /// Ends the function. Gives nothing if it failed, or the system refuses executable memory.
    pub fn finish(mut self) -> Option<Executable> {
        emit!(self, Code::Mov_r64_rm64, Register::RSP, frame!(callers_stack));
        PRESERVED.into_iter().rev().for_each(|register| emit!(self, Code::Pop_r64, register));
        emit!(self, Code::VEX_Vzeroupper);
        emit!(self, Code::Retnq);
        if self.has_failed {
            return None;
        }
        let mut code = self.encoder.take_buffer();
        for (end, to) in self.jumps {
            code[end - POOL_BYTES - 4..][..4].copy_from_slice(&((to - end) as u32).to_le_bytes());
        }
        Executable::new(&self.pool, &code)
    }
}
