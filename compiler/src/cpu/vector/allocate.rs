//! Registers for a section's values, in one pass. Nothing spills: a section that does not fit is
//! declined, and its caller unrolls it less.

use super::{Op, Statement};
use crate::graph::ComputeType;

/// The registers that values may take, as bits.
#[derive(Clone, Copy)]
pub struct Registers {
    pub vectors: u32,
    /// If masks have registers of their own.
    pub masks: Option<u32>,
    /// The register that holds [`Op::Tail`].
    pub tail: u8,
    /// Whether [`Op::MulAdd`] can overwrite only its term, and not a factor.
    pub fuses_into_term: bool,
}

/// The register of each statement. Vectors below `pinned` keep their values between sections.
pub fn allocate<A: Copy>(
    statements: &[Statement<A>],
    registers: Registers,
    pinned: u8,
) -> Option<Vec<u8>> {
    let mut last_use: Vec<usize> = (0..statements.len()).collect();
    for (at, statement) in statements.iter().enumerate() {
        statement.arguments.iter().for_each(|&argument| last_use[argument] = at);
    }
    let kept = u32::try_from((1u64 << pinned.min(63)) - 1)
        .ok()
        .filter(|kept| kept & !registers.vectors == 0)?;
    let usable = [registers.vectors & !kept, registers.masks.unwrap_or(0)];
    let file = |at: usize| {
        usize::from(registers.masks.is_some() && statements[at].ty == ComputeType::Bool)
    };
    let (mut free, mut chosen) = (usable, Vec::<u8>::with_capacity(statements.len()));
    for (at, Statement { op, arguments, .. }) in statements.iter().enumerate() {
        let dying = || arguments.iter().rev().copied().filter(|&argument| last_use[argument] == at);
        // These merge into one argument, so no other may share its register.
        let merged = match op {
            Op::KeepingNan(_) => Some(arguments[0]),
            Op::MulAdd if registers.fuses_into_term => Some(arguments[2]),
            Op::DotAdd(_) => Some(arguments[2]),
            _ => None,
        };
        let reusable = || {
            dying()
                .filter(|&own| file(own) == file(at) && merged.is_none_or(|merged| own == merged))
        };
        let is_pinned_to = |argument: usize, register: u8| matches!(statements[argument].op, Op::Pinned(own) if own == register);
        let register = match (op, statements[last_use[at]].op) {
            (Op::Pinned(register), _) => *register,
            (Op::Tail, _) => registers.tail,
            _ if op.is_effect() => 0,
            // The next value of an accumulator goes straight into it.
            (_, Op::Assign(register)) if reusable().any(|own| is_pinned_to(own, register)) => {
                register
            }
            _ => match reusable().find(|&own| usable[file(at)] >> chosen[own] & 1 == 1) {
                Some(argument) => chosen[argument],
                None => free[file(at)].checked_ilog2()? as u8,
            },
        };
        dying().for_each(|own| free[file(own)] |= usable[file(own)] & 1 << chosen[own]);
        if !op.is_effect() {
            free[file(at)] &= !(1 << register);
        }
        chosen.push(register);
    }
    Some(chosen)
}

#[cfg(test)]
mod tests {
    use indicial_ir::Function;

    use super::*;
    use crate::cpu::vector::{Features, Section};
    use crate::math;

    /// As NEON has: 32 vectors, which hold masks too.
    const NO_MASKS: Registers =
        Registers { vectors: u32::MAX >> 1, masks: None, tail: 31, fuses_into_term: true };

    fn gelu(copies: usize) -> Vec<Statement<()>> {
        let section = Section::new(Features::default(), 16, 4);
        let x = section.push(Op::Load(()), ComputeType::F32, &[]);
        math::evaluate(Function::Gelu, x, x).unwrap().with(Op::Store(()), &[]);
        section.unrolled(copies, false)
    }

    #[test]
    fn each_argument_is_still_in_its_register_when_it_is_used() {
        let with_masks = Registers { masks: Some(0b11_1110), ..NO_MASKS };
        for (registers, statements) in [(NO_MASKS, gelu(4)), (with_masks, gelu(2))] {
            let chosen = allocate(&statements, registers, 3).unwrap();
            let place = |at: usize| {
                (registers.masks.is_some() && statements[at].ty == ComputeType::Bool, chosen[at])
            };
            let mut holders = rustc_hash::FxHashMap::default();
            for (at, statement) in statements.iter().enumerate() {
                assert!(
                    statement
                        .arguments
                        .iter()
                        .all(|&argument| holders[&place(argument)] == argument)
                );
                if !statement.op.is_effect() {
                    assert!(place(at).0 || chosen[at] >= 3, "the pinned registers are left alone");
                    holders.insert(place(at), at);
                }
            }
        }
    }

    #[test]
    fn a_section_that_does_not_fit_is_declined() {
        assert!(allocate(&gelu(4), Registers { vectors: 0xff, ..NO_MASKS }, 0).is_none());
    }
}
