//! Bytes of machine code, the constants beside them, and the pages that they run from.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};
use memmap2::{Mmap, MmapMut};

use super::Target;
use super::address::{Address, Base};

/// The constants come first, so that their addresses are known while encoding.
const POOL_BYTES: usize = 2048;

/// A register that any sequence may overwrite.
pub const SPARE: Register = Register::RAX;
/// The registers that a function must preserve; every emitted one saves them all.
const PRESERVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

/// A function in pages that are executable and no longer writable. Dropping it unmaps them.
pub struct Executable(Mmap);

impl Executable {
    pub fn entry(&self) -> *const u8 {
        self.0[POOL_BYTES..].as_ptr()
    }
}

pub struct Assembler {
    pub target: Target,
    /// Whether a register holds the tail's mask.
    pub has_tail: bool,
    encoder: Encoder,
    length: usize,
    pool: Vec<u8>,
    /// The end of each forward jump, and where it lands.
    jumps: Vec<(usize, usize)>,
    /// An instruction could not be encoded, or the pool is full.
    has_failed: bool,
}

/// A forward jump that has yet to land.
#[must_use]
pub struct Jump(usize);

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
            pool: Vec::new(),
            jumps: Vec::new(),
            has_failed: false,
        };
        PRESERVED.into_iter().for_each(|register| emit!(assembler, Code::Push_r64, register));
        assembler
    }

    pub fn push(&mut self, instruction: Result<Instruction, IcedError>) {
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
        let aligned = self
            .pool
            .chunks(bytes.len())
            .position(|known| known == bytes)
            .map(|found| found * bytes.len());
        let at = aligned.unwrap_or_else(|| {
            let at = self.pool.len().next_multiple_of(bytes.len());
            self.pool.resize(at, 0);
            self.pool.extend_from_slice(bytes);
            at
        });
        self.has_failed |= self.pool.len() > POOL_BYTES;
        memory(Register::RIP, at)
    }

    /// May overwrite `SPARE`.
    pub fn resolve(&mut self, address: Address, further: usize) -> MemoryOperand {
        let base = match address.base {
            Base::Register(base) => base,
            Base::Down(pointer, rows, table, offset) => {
                emit!(self, Code::Imul_r64_rm64_imm8, SPARE, memory(table, offset as usize), rows);
                emit!(self, Code::Add_r64_rm64, SPARE, pointer);
                SPARE
            }
            Base::Spilled(table, offset) => {
                emit!(self, Code::Mov_r64_rm64, SPARE, memory(table, offset as usize));
                SPARE
            }
        };
        let offset = address.offset + further as i64;
        if address.scale == 16 {
            emit!(self, Code::Lea_r64_m, SPARE, indexed(base, address.index, 8, 0));
            return indexed(SPARE, address.index, 8, offset);
        }
        indexed(base, address.index, address.scale, offset)
    }

    pub fn here(&self) -> u64 {
        self.length as u64
    }

    /// `code` is a jump with a 32-bit displacement, here and in `jump_ahead`.
    pub fn jump_back(&mut self, code: Code, to: u64) {
        self.push(Instruction::with_branch(code, to));
    }

    pub fn jump_ahead(&mut self, code: Code) -> Jump {
        self.jump_back(code, self.here());
        Jump(self.length)
    }

    pub fn land(&mut self, jump: Jump) {
        self.jumps.push((jump.0, self.length));
    }

    /// Ends the function. Gives nothing if it failed, or the system refuses executable memory.
    pub fn finish(mut self) -> Option<Executable> {
        PRESERVED.into_iter().rev().for_each(|register| emit!(self, Code::Pop_r64, register));
        emit!(self, Code::VEX_Vzeroupper);
        emit!(self, Code::Retnq);
        if self.has_failed {
            return None;
        }
        let mut pages = MmapMut::map_anon(self.length).ok()?;
        pages[..self.pool.len()].copy_from_slice(&self.pool);
        pages[POOL_BYTES..].copy_from_slice(&self.encoder.take_buffer());
        for (end, to) in self.jumps {
            pages[end - 4..end].copy_from_slice(&((to - end) as u32).to_le_bytes());
        }
        pages.make_exec().ok().map(Executable)
    }
}
