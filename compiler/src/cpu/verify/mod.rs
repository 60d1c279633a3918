//! Checks what the executors' `unsafe` code relies on. It reads only the program and the call's
//! signature, so it trusts no pass.

mod arenas;
mod bounds;
mod jam;
mod order;
mod shape;
#[cfg(test)]
mod tests;

use std::fmt;

use super::program::{Access, Kernel, Nest, Program, Step, Work};
use crate::Signature;
use crate::graph::{Affine, Range, Ranges, Sizes};

/// The classes of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// Its parts disagree: loops and strides, slots and instructions, buffers and the signature.
    Malformed,
    /// An access may leave its buffer, or the part of that which is held.
    OutOfRange,
    /// Something is read before it is written, or a part of a result is never written.
    Unwritten,
    /// A tile or a slice uses an element that another writes.
    Race,
    /// Two buffers that are needed at once share memory.
    Overlap,
    OverBudget,
}

#[derive(Debug)]
pub struct Fault {
    pub violation: Violation,
    description: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.violation, self.description)
    }
}

type Outcome = Result<(), Fault>;

/// `require!(condition, Violation, "format", ..)`.
macro_rules! require {
    ($holds:expr, $violation:ident, $($text:tt)*) => {
        if !$holds {
            let violation = $crate::cpu::Violation::$violation;
            return Err($crate::cpu::Fault { violation, description: format!($($text)*) });
        }
    };
}
use require;

impl Program {
    /// For the call that it is bound to, which has this signature.
    pub fn verify(&self, signature: &Signature<'_>) -> Outcome {
        shape::check(self, signature)?;
        arenas::check(self)?;
        bounds::check(self)?;
        order::check(self)
    }

    /// Loops are collapsed where the planned strides allow it, which might be a coincidence of the
    /// greatest count. A stride is a polynomial in the count, so a few other counts settle that.
    pub(crate) fn has_even_loops_at_every_count(&mut self) -> bool {
        let Some(count) = self.count else { return true };
        let scaled = self.buffers.iter().filter(|buffer| buffer.has_scaled_strides);
        let degree = scaled
            .map(|buffer| buffer.counted.iter().filter(|&axis| axis > 0).count())
            .fold(0, usize::max);
        (1..=self.parameters[count].most.min(degree as i64)).all(|shortfall| {
            self.set_arguments(
                |number, parameter| if number == count { parameter.most - shortfall } else { 0 },
            );
            self.steps().all(|(_, step)| shape::check_collapsed_loops(self, step).is_ok())
        })
    }

    fn steps(&self) -> impl Iterator<Item = (&Kernel, &Step)> {
        self.kernels.iter().flat_map(|kernel| kernel.steps.iter().map(move |step| (kernel, step)))
    }

    /// A position with the call's arguments in place of its parameter, unless each step has its own.
    fn bound(&self, position: &Affine) -> Affine {
        if self.is_stepped {
            return position.clone();
        }
        Affine {
            offset: position.origin(&self.arguments),
            shift: None,
            terms: position.terms.clone(),
        }
    }

    /// Whether two positions are equal at every point of a box.
    fn are_equal(&self, a: &Affine, b: &Affine, over: &[Range]) -> bool {
        self.bound(a)
            .plus(-1, &self.bound(b))
            .is_some_and(|difference| difference.interval(over) == (0, 0))
    }
}

/// An access to a buffer, with the box over which it is made.
struct Use<'a> {
    buffer: usize,
    access: &'a Access,
    over: Ranges,
    is_write: bool,
}

/// The points of a nest in this call. None if it has none.
fn points(step: &Step, nest: &Nest) -> Option<Ranges> {
    let ranges = step.ranges.iter().zip(&nest.domain).enumerate();
    let ranges =
        ranges.map(
            |(var, (own, domain))| {
                if nest.ignored.contains(var) { *domain } else { own.intersect(*domain) }
            },
        );
    Some(ranges.collect::<Ranges>()).filter(|ranges| ranges.iter().all(|range| !range.is_empty()))
}

/// The longest that each of a step's variables gets in a tile.
fn tile_lengths(kernel: &Kernel, step: &Step) -> Sizes {
    let mut lengths: Sizes = step.ranges.iter().map(|range| range.len()).collect();
    for ((&var, halo), axis) in step.tiled.iter().zip(&step.halos).zip(&kernel.axes) {
        lengths[var] = lengths[var].min(axis.size + halo);
    }
    lengths
}

fn uses<'a>(program: &Program, step: &'a Step) -> Vec<Use<'a>> {
    let mut all = Vec::new();
    let mut add = |access: &'a Access, over: &Ranges, is_write: bool| {
        all.extend(access.buffer.map(|buffer| Use {
            buffer,
            access,
            over: over.clone(),
            is_write,
        }));
    };
    for (nest, over) in step.nests().filter_map(|nest| Some((nest, points(step, nest)?))) {
        let outputs = shape::outputs(program, nest);
        nest.accesses
            .iter()
            .enumerate()
            .for_each(|(slot, access)| add(access, &over, slot < outputs));
    }
    for (table, _) in step.guard.iter().chain(&step.reach).flat_map(|limit| &limit.table) {
        add(table, &step.ranges, false);
    }
    match &step.work {
        Work::Gemm(gemm) => {
            add(&gemm.output, &step.ranges, true);
            gemm.matrices.iter().for_each(|matrix| add(&matrix.access, &step.ranges, false));
        }
        Work::Scan { input, output, .. } => {
            add(input, &step.ranges, false);
            add(output, &step.ranges, true);
        }
        Work::Nests(_) | Work::Check(..) => {}
    }
    all
}

/// The buffers of the scalars that a step reads without an access.
fn scalars(step: &Step) -> impl Iterator<Item = usize> {
    let checked = if let Work::Check(_, buffers) = &step.work { &buffers[..] } else { &[] };
    checked.iter().copied().chain(step.flag)
}
