//! A call from emitted code to one of the portable executor's loops, for a vector with a rare
//! argument, such as a vast angle.

use super::{
    ARGUMENTS, Assembler, OTHERS, Register, SPARE_VECTOR, STACK, TEMPORARY, Vector, codes,
};
use crate::cpu::jit::Address;
use crate::cpu::jit::scalar::Condition;
use crate::cpu::portable::Apply;

const LINK: Register = Register(30);
const ROOM: usize = 16;

/// Rust's own convention is not stable.
unsafe extern "C" fn call(to: *mut u8, a: *const u8, b: *const u8, count: usize, apply: *const ()) {
    // SAFETY: `fallback` passes an `Apply` of at most two arguments, and distinct rooms for its lanes.
    unsafe { std::mem::transmute::<*const (), Apply>(apply)(to, a, b, b, count) }
}

impl Assembler {
    /// `live` has every register that is needed from here on, in order, the arguments among them.
    pub fn fallback(
        &mut self,
        apply: Apply,
        to: Vector,
        [value, is_covered, a, b]: [Vector; 4],
        live: &[Vector],
    ) -> Option<()> {
        self.unary(codes::UMINV, SPARE_VECTOR, is_covered);
        self.extract(TEMPORARY, SPARE_VECTOR, 4, 0);
        let usual = self.jump_ahead_by(codes::CBNZ | TEMPORARY.0);

        // The first room is the result's, and the general registers follow the vectors.
        let room = |number: usize| Address::at(STACK, ROOM * number);
        let room_of = |vector: Vector| room(1 + live.binary_search(&vector).unwrap_or(0));
        let general = ARGUMENTS.into_iter().chain(OTHERS).chain([LINK]).zip(1 + live.len()..);
        let move_all = |this: &mut Self, direction: u32| {
            live.iter()
                .for_each(|&vector| this.low_bytes(direction, vector, room_of(vector), ROOM));
            for (register, number) in general.clone() {
                this.access(codes::STUR_GENERAL | direction, 8, register.0, room(number));
            }
        };
        let bytes = (ROOM * (2 + live.len() + ARGUMENTS.len() + OTHERS.len())) as i64;
        self.add_number(STACK, STACK, -bytes);
        move_all(self, 0);
        // Lanes that the result does not fill keep a defined value.
        self.low_bytes(0, value, room(0), ROOM);
        for (argument, at) in ARGUMENTS.into_iter().zip([room(0), room_of(a), room_of(b)]) {
            self.locate(argument, at);
        }
        self.set_number(ARGUMENTS[3], self.target.lanes() as u64);
        self.set_number(OTHERS[0], apply as *const () as u64);
        self.set_number(TEMPORARY, call as *const () as u64);
        self.word(codes::BLR, 0, TEMPORARY.0, 0);
        move_all(self, codes::LOADS);
        self.low_bytes(codes::LOADS, to, room(0), ROOM);
        self.add_number(STACK, STACK, bytes);
        let done = self.jump_ahead(Condition::Always);

        self.land(usual);
        self.copy(to, value)?;
        self.land(done);
        Some(())
    }
}
