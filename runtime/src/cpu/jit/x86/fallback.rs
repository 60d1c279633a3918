//! A call from emitted code to one of the portable executor's loops, for a vector with a rare
//! argument, such as a vast angle.

use iced_x86::{Code, Register};
use indicial_compiler::graph::ComputeType;

use super::assembler::{Assembler, emit, memory};
use super::{SPARE, codes};
use crate::cpu::jit::scalar::Condition;
use crate::cpu::portable::Apply;

const STACK: Register = Register::RSP;
/// Holds the stack pointer during the call, which preserves it.
const FRAME: Register = Register::RBX;
/// The registers that a call may change, those of its arguments first.
const VOLATILE: [Register; 8] = [
    Register::RDI,
    Register::RSI,
    Register::RDX,
    Register::RCX,
    Register::R8,
    Register::R9,
    Register::R10,
    Register::R11,
];
const ROOM: usize = 64;

/// Rust's own convention is not stable.
unsafe extern "sysv64" fn call(
    to: *mut u8,
    a: *const u8,
    b: *const u8,
    count: usize,
    apply: *const (),
) {
    // SAFETY: `fallback` passes an `Apply` of at most two arguments, and distinct rooms for its lanes.
    unsafe { std::mem::transmute::<*const (), Apply>(apply)(to, a, b, b, count) }
}

impl Assembler {
    /// `live` has every register that is needed from here on, in order, the arguments among them.
    pub fn fallback(
        &mut self,
        apply: Apply,
        to: Register,
        [value, is_covered, a, b]: [Register; 4],
        live: &[Register],
    ) -> Option<()> {
        let is_mask = |register: Register| (Register::K0..=Register::K7).contains(&register);
        let (ty, lanes) = (ComputeType::F32, self.target.lanes() as i32);
        if self.target.has_avx512 {
            emit!(self, Code::VEX_Kmovw_r32_kr, Register::EAX, is_covered);
        } else {
            emit!(self, self.code(codes::SIGNS, ComputeType::Bool)?, Register::EAX, is_covered);
        }
        emit!(self, Code::Not_rm32, Register::EAX);
        emit!(self, Code::Test_EAX_imm32, Register::EAX, (1 << lanes) - 1);
        let usual = self.jump_ahead_by(Code::Je_rel32_64);

        // The first room is the result's.
        let room =
            |register| memory(STACK, ROOM * (1 + live.binary_search(&register).unwrap_or(0)));
        let saved = || VOLATILE.into_iter().chain([FRAME]);
        saved().for_each(|register| emit!(self, Code::Push_r64, register));
        emit!(self, Code::Mov_r64_rm64, FRAME, STACK);
        emit!(self, Code::And_rm64_imm8, STACK, -(ROOM as i32));
        emit!(self, Code::Sub_rm64_imm32, STACK, (ROOM * (1 + live.len())) as i32);
        for &register in live {
            let store = if is_mask(register) {
                Code::VEX_Kmovw_m16_kr
            } else {
                self.code(codes::STORE, ty)?
            };
            emit!(self, store, room(register), register);
        }
        // Lanes that the result does not fill keep a defined value.
        emit!(self, self.code(codes::STORE, ty)?, memory(STACK, 0), value);
        for (argument, at) in VOLATILE.into_iter().zip([memory(STACK, 0), room(a), room(b)]) {
            emit!(self, Code::Lea_r64_m, argument, at);
        }
        emit!(self, Code::Mov_rm64_imm32, VOLATILE[3], lanes);
        emit!(self, Code::Mov_r64_imm64, VOLATILE[4], apply as *const () as u64);
        emit!(self, Code::Mov_r64_imm64, SPARE, call as *const () as u64);
        emit!(self, Code::VEX_Vzeroupper);
        emit!(self, Code::Call_rm64, SPARE);
        for &register in live {
            let load = if is_mask(register) {
                Code::VEX_Kmovw_kr_km16
            } else {
                self.code(codes::LOAD, ty)?
            };
            emit!(self, load, register, room(register));
        }
        emit!(self, self.code(codes::LOAD, ty)?, to, memory(STACK, 0));
        emit!(self, Code::Mov_r64_rm64, STACK, FRAME);
        saved().rev().for_each(|register| emit!(self, Code::Pop_r64, register));
        let done = self.jump_ahead(Condition::Always);

        self.land(usual);
        self.copy(to, value)?;
        self.land(done);
        Some(())
    }
}
