//! Bytes that each choose an entry of a table of short elements, as a curve of levels does.
//!
//! No instruction gathers those, and putting a vector together lane by lane costs several times what a
//! scalar loop does.

use indicial_compiler::cpu::program::{Microkernel, Operation, Short, Sink};
use indicial_compiler::graph::{ComputeType, Scalar};
use indicial_ir::ElementType;

use super::Slot;

const CODES: usize = 1 << u8::BITS;

/// `output = table[clamp(code)]`.
pub struct TableMap {
    /// The slots of the codes and the table.
    slots: [usize; 2],
    /// The constants that are the table's last position and its stride.
    constants: [usize; 2],
    element: ElementType,
}

impl TableMap {
    /// If that is what a microkernel computes.
    pub fn of(microkernel: &Microkernel) -> Option<Self> {
        let all = &microkernel.instructions;
        let entry = &all[microkernel.results[0]];
        let Operation::Gather(table, element, false) = entry.operation else { return None };
        let offset =
            Some(&all[entry.arguments[0]]).filter(|own| own.operation == Operation::Offset)?;
        let [code, last, stride] = [0, 1, 2].map(|n| all[offset.arguments[n]].operation);
        let (
            Operation::LoadShort(codes, short),
            Operation::Constant(last),
            Operation::Constant(stride),
        ) = (code, last, stride)
        else {
            return None;
        };
        let is_plain = short == Short::contiguous(ElementType::U8)
            && offset.ty == ComputeType::I32
            && microkernel.sink == Sink::Store
            && microkernel.narrowed == Some(element)
            && element != ElementType::Bool;
        is_plain.then_some(Self { slots: [codes, table], constants: [last, stride], element })
    }

    /// Whether so many points repay a copy of the table.
    pub fn suits(&self, slots: &[Slot], points: usize) -> bool {
        points >= 4 * CODES && slots[self.slots[1]].row == 0
    }

    /// # Safety
    ///
    /// As for `Compiled::run`, and it `suits` the slots.
    pub unsafe fn run(&self, slots: &[Slot], rows: usize, lanes: usize, constants: &[Scalar]) {
        let axis = self
            .constants
            .map(|own| constants[own].as_integer(ComputeType::I32).unwrap_or(0) as i64);
        let map = if self.element.bytes() == 1 { map::<u8> } else { map::<u16> };
        // SAFETY: the elements have that size.
        unsafe { map([slots[0], slots[self.slots[0]], slots[self.slots[1]]], axis, rows, lanes) }
    }
}

unsafe fn map<T: Copy>(
    [output, codes, table]: [Slot; 3],
    [last, stride]: [i64; 2],
    rows: usize,
    lanes: usize,
) {
    // SAFETY: a clamped position is in the table, and each lane is in its row. The output may be the codes.
    unsafe {
        let entry =
            |code: usize| table.moved_by((code as i64).min(last) * stride).at.cast::<T>().read();
        let entries: [T; CODES] = std::array::from_fn(entry);
        for row in 0..rows {
            let (to, from) = (output.moved(row, 0).at.cast::<T>(), codes.moved(row, 0).at);
            (0..lanes)
                .for_each(|lane| to.add(lane).write(entries[usize::from(from.add(lane).read())]));
        }
    }
}
