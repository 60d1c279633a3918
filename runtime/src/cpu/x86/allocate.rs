//! Registers for a section's values, in one pass. Nothing spills: a section that does not fit is
//! declined, and its caller unrolls it less.

use super::Target;
use super::section::{Op, Statement};

/// AVX-512's mask registers for values. `k0` cannot mask, `k6` is a temporary and `k7` the tail.
const MASKS: u32 = 0b0011_1110;

/// The register of each statement. Those below `pinned` keep their values between sections.
pub fn allocate(
    statements: &[Statement],
    target: Target,
    pinned: u8,
    has_tail: bool,
) -> Option<Vec<u8>> {
    let mut last_use: Vec<usize> = (0..statements.len()).collect();
    for (at, statement) in statements.iter().enumerate() {
        statement.arguments.iter().for_each(|&argument| last_use[argument] = at);
    }
    let tail = if target.has_avx512 { 7 } else { 15 };
    let vectors = ((1u64 << target.registers(has_tail))
        - (1 << pinned.min(target.registers(has_tail)))) as u32;
    let file = |at: usize| usize::from(target.has_avx512 && statements[at].op.gives_mask());
    let (usable, mut free) = ([vectors, MASKS], [vectors, MASKS]);

    let mut registers: Vec<u8> = Vec::with_capacity(statements.len());
    for (at, Statement { op, arguments, .. }) in statements.iter().enumerate() {
        let dying = || arguments.iter().rev().copied().filter(|&argument| last_use[argument] == at);
        // These overwrite or merge into an argument, so no other argument may share their register.
        let reusable = |argument: &usize| {
            file(*argument) == file(at)
                && (!matches!(op, Op::KeepingNan(_)) || *argument == arguments[0])
        };
        let register = match (op, statements[last_use[at]].op) {
            (Op::Pinned(register), _) => *register,
            (Op::Tail, _) => tail,
            _ if op.is_effect() => 0,
            // The next value of an accumulator goes straight into it.
            (_, Op::Assign(register))
                if dying().any(|argument| {
                    matches!(statements[argument].op, Op::Pinned(own) if own == register)
                        && reusable(&argument)
                }) =>
            {
                register
            }
            _ => match dying()
                .filter(reusable)
                .find(|&argument| usable[file(at)] >> registers[argument] & 1 == 1)
            {
                Some(argument) => registers[argument],
                None => free[file(at)].checked_ilog2()? as u8,
            },
        };
        dying().for_each(|argument| {
            free[file(argument)] |= usable[file(argument)] & 1 << registers[argument]
        });
        if !op.is_effect() {
            free[file(at)] &= !(1 << register);
        }
        registers.push(register);
    }
    Some(registers)
}
