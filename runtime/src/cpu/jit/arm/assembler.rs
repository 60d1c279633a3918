//! Words of machine code: a function's frame, its addresses, its scalar operations and its jumps.

use super::{RESOLVED, Register, SPARE, STACK, TEMPORARY, Target, Vector, ZERO, codes};
use crate::cpu::jit::Address;
use crate::cpu::jit::address::Base;
use crate::cpu::jit::pages::{Executable, POOL_BYTES, Pool};
use crate::cpu::jit::scalar::{Arithmetic, Condition, Jump, Level, Operand};

/// A function must preserve the low halves of these eight vectors.
const FIRST_PRESERVED: u32 = 8;
const PRESERVED_BYTES: i64 = 64;
/// Jumps and loads of constants reach this many words either way.
const REACH: usize = 1 << 18;

pub struct Assembler {
    pub target: Target,
    /// Whether a register holds the tail's mask.
    pub has_tail: bool,
    words: Vec<u32>,
    pool: Pool,
    /// The base, the index and the scale whose sum `RESOLVED` holds.
    resolved: Option<(Base, Option<Register>, usize)>,
    /// For each statement of the section, whether it is a splat that needs only its first lane.
    pub(super) is_element: Vec<bool>,
}

impl Assembler {
    pub fn new(target: Target) -> Self {
        let (words, pool, resolved, is_element) = Default::default();
        let mut assembler = Self { target, has_tail: false, words, pool, resolved, is_element };
        assembler.add_number(STACK, STACK, -PRESERVED_BYTES);
        assembler.move_preserved(0);
        assembler
    }

    fn move_preserved(&mut self, direction: u32) {
        for pair in 0..4 {
            let first = FIRST_PRESERVED + 2 * pair;
            self.word(
                codes::STP_DOUBLES | direction | (2 * pair) << 15 | (first + 1) << 10,
                first,
                STACK.0,
                0,
            );
        }
    }

    pub(super) fn word(&mut self, code: u32, to: u32, first: u32, second: u32) {
        self.words.push(code | to | first << 5 | second << 16);
    }

    /// The distance to a word, as a jump or a load of a constant holds it.
    fn distance(from: usize, to: isize) -> u32 {
        ((to - from as isize) as u32 % (2 * REACH as u32)) << 5
    }

    pub fn load_constant(&mut self, to: Vector, bytes: &[u8]) -> Option<()> {
        let at = (self.pool.offset(bytes) as isize - POOL_BYTES as isize) / 4;
        self.word(codes::LDR_LITERAL | Self::distance(self.words.len(), at), to.0, 0, 0);
        Some(())
    }

    pub(super) fn set_number(&mut self, to: Register, number: u64) {
        for part in 0..4 {
            let bits = u32::from((number >> (16 * part)) as u16);
            if part == 0 || bits != 0 {
                self.word(
                    if part == 0 { codes::MOVZ } else { codes::MOVK } | part << 21,
                    to.0,
                    bits,
                    0,
                );
            }
        }
    }

    /// For a number of less than 24 bits.
    pub(super) fn add_number(&mut self, to: Register, mut from: Register, number: i64) {
        let code = if number < 0 { codes::SUB_IMMEDIATE } else { codes::ADD_IMMEDIATE };
        let size = u32::try_from(number.abs())
            .ok()
            .filter(|size| size >> 24 == 0)
            .expect("offsets are small");
        if size >> 12 != 0 {
            self.word(code | 1 << 22 | size >> 12 << 10, to.0, from.0, 0);
            from = to;
        }
        if size & 0xfff != 0 || from != to {
            self.word(code | (size & 0xfff) << 10, to.0, from.0, 0);
        }
    }

    /// An access of this many `bytes`, by a `code` with an unscaled offset. `own` is its register.
    pub(super) fn access_at(
        &mut self,
        code: u32,
        bytes: usize,
        own: u32,
        base: Register,
        offset: i64,
    ) {
        let steps = offset / bytes as i64;
        if (-256..256).contains(&offset) {
            self.word(code | (offset as u32 & 0x1ff) << 12, own, base.0, 0);
        } else if offset % bytes as i64 == 0 && (0..1 << 12).contains(&steps) {
            self.word(code | codes::SCALED | (steps as u32) << 10, own, base.0, 0);
        } else {
            self.add_number(TEMPORARY, base, offset);
            self.word(code, own, TEMPORARY.0, 0);
        }
    }

    pub(super) fn access(&mut self, code: u32, bytes: usize, own: u32, address: Address) {
        if let Address { base: Base::Register(base), index: Some(index), scale: 1, offset: 0 } =
            address
        {
            return self.word(code | codes::BY_REGISTER, own, base.0, index.0);
        }
        let base = self.resolve(address);
        self.access_at(code, bytes, own, base, address.offset);
    }

    /// The register that holds all of an address but its offset. May overwrite `SPARE`.
    pub(super) fn resolve(&mut self, Address { base, index, scale, .. }: Address) -> Register {
        if let (Base::Register(base), None) = (base, index) {
            return base;
        } else if self.resolved != Some((base, index, scale)) {
            let mut sum = self.base(base);
            for bit in (0..usize::BITS).filter(|bit| index.is_some() && scale >> bit & 1 == 1) {
                self.word(codes::ADD | bit << 10, RESOLVED.0, sum.0, index.unwrap_or(ZERO).0);
                sum = RESOLVED;
            }
            self.add_number(RESOLVED, sum, 0);
            self.resolved = Some((base, index, scale));
        }
        RESOLVED
    }

    /// The register that holds a whole address.
    pub(super) fn pointer(&mut self, address: Address) -> Register {
        let base = self.resolve(address);
        if address.offset == 0 {
            return base;
        }
        self.add_number(TEMPORARY, base, address.offset);
        TEMPORARY
    }

    /// For when a register or a field changes, or a jump may come from elsewhere.
    pub(super) fn forget_address(&mut self) {
        self.resolved = None;
    }

    /// Puts the address itself in a register.
    pub fn locate(&mut self, to: Register, address: Address) {
        let base = self.resolve(address);
        self.add_number(to, base, address.offset);
        if to != SPARE || address.index == Some(SPARE) {
            self.forget_address();
        }
    }

    pub fn prefetch(&mut self, address: Address, level: Level) {
        self.access(codes::PRFUM, 8, if level == Level::First { 0 } else { 2 }, address);
    }

    fn in_register(&mut self, operand: Operand, spare: Register) -> Register {
        match operand {
            Operand::Register(register) => return register,
            Operand::Field(base, offset) => {
                self.access_at(codes::STUR_GENERAL | codes::LOADS, 8, spare.0, base, offset as i64)
            }
            Operand::Number(number) => self.set_number(spare, i64::from(number) as u64),
        }
        spare
    }

    pub fn scalar(&mut self, arithmetic: Arithmetic, to: Register, operand: impl Into<Operand>) {
        if to != SPARE {
            self.forget_address();
        }
        let (code, operand) = match (arithmetic, operand.into()) {
            (Arithmetic::Add, Operand::Number(number)) => {
                return self.add_number(to, to, number.into());
            }
            (Arithmetic::Subtract, Operand::Number(number)) => {
                return self.add_number(to, to, (-number).into());
            }
            (Arithmetic::Set, operand) => {
                let from = self.in_register(operand, to);
                if from != to {
                    self.word(codes::MOV, to.0, ZERO.0, from.0);
                }
                return;
            }
            (Arithmetic::Add, operand) => (codes::ADD, operand),
            (Arithmetic::Subtract, operand) => (codes::SUB, operand),
            (Arithmetic::Multiply, operand) => (codes::MUL, operand),
            (Arithmetic::And, operand) => (codes::AND, operand),
        };
        let second = self.in_register(operand, TEMPORARY);
        self.word(code, to.0, to.0, second.0);
    }

    /// Adds a register to the 64 bits at a plain address, or subtracts it.
    pub fn update(&mut self, way: Arithmetic, field: Address, by: Register) {
        self.scalar(Arithmetic::Set, RESOLVED, field.field(0));
        self.scalar(way, RESOLVED, by);
        self.access(codes::STUR_GENERAL, 8, RESOLVED.0, field);
    }

    pub fn here(&mut self) -> usize {
        self.forget_address();
        self.words.len()
    }

    /// Sets the flags, and gives the jump that tests them.
    fn test(&mut self, condition: Condition) -> u32 {
        let (register, operand, jump) = match condition {
            Condition::Always => return codes::B_ALWAYS,
            Condition::CountsDown(register) => {
                self.word(
                    codes::SUB_IMMEDIATE | codes::SETS_FLAGS | 1 << 10,
                    register.0,
                    register.0,
                    0,
                );
                return codes::B_NE;
            }
            Condition::AtLeast(register, operand) => (register, operand, codes::B_HS),
            Condition::AtMost(register, operand) => (register, operand, codes::B_LS),
        };
        let second = self.in_register(operand, TEMPORARY);
        self.word(codes::SUB | codes::SETS_FLAGS, ZERO.0, register.0, second.0);
        jump
    }

    pub fn jump_back(&mut self, condition: Condition, to: usize) {
        let code = self.test(condition);
        self.word(code | Self::distance(self.words.len(), to as isize), 0, 0, 0);
    }

    pub fn jump_ahead(&mut self, condition: Condition) -> Jump {
        let code = self.test(condition);
        self.jump_ahead_by(code)
    }

    pub(super) fn jump_ahead_by(&mut self, code: u32) -> Jump {
        self.words.push(code);
        Jump(self.words.len() - 1)
    }

    pub fn land(&mut self, Jump(from): Jump) {
        let to = self.here();
        self.words[from] |= Self::distance(from, to as isize);
    }

    /// Ends the function. Gives nothing if it is too long, or the system refuses executable memory.
    pub fn finish(mut self) -> Option<Executable> {
        self.move_preserved(codes::LOADS);
        self.add_number(STACK, STACK, PRESERVED_BYTES);
        self.words.push(codes::RET);
        let code: Vec<u8> = self.words.iter().flat_map(|word| word.to_le_bytes()).collect();
        Executable::new(&self.pool, &code).filter(|_| POOL_BYTES + code.len() < 4 * REACH)
    }
}
