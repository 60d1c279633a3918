//! Checks the memory rule: scratch stays within the budget, unless the plan names what must be
//! stored and says why.

use indicial_compiler::cpu::program::{Place, Program};
use indicial_compiler::cpu::{self, Target};
use indicial_compiler::graph::row_major;
use indicial_compiler::{Bound, OperandType, Signature, Source};
use indicial_ir::Extent;

use crate::case::Case;
use crate::execute::{callee_count, given_types, is_written};
use crate::scalar::Scalar;

/// How the plans of one block went.
#[derive(Clone, Copy, Default)]
pub struct Sweep {
    /// Those that would be over the budget if they stored every temporary whole, and are not.
    pub spared: usize,
    /// Those that are over it, and say why.
    pub excused: usize,
}

/// Plans the program that `seed` generates for smaller and smaller machines, which takes its sizes
/// across every threshold of theirs.
///
/// # Errors
///
/// A description of the program and of the first plan that breaks the rule.
pub fn sweep_memory(seed: u64, points: usize) -> Result<Sweep, String> {
    let case = if seed.is_multiple_of(2) {
        Case::new(seed, points)
    } else {
        Case::pairwise(seed, points)
    }?;
    let strides = case
        .operands
        .iter()
        .map(|dense| row_major(&dense.shape, 1).iter().map(|&own| own as isize).collect());
    let strides: Vec<Vec<isize>> = strides.collect();
    let operands =
        case.operands.iter().zip(&strides).enumerate().map(|(n, (dense, strides))| OperandType {
            element: dense.element,
            rank: dense.shape.len(),
            shape: &dense.shape,
            strides,
            is_writable: is_written(&case.block, n),
            same_as: None,
            integer: match (&dense.shape[..], &dense.values[..]) {
                ([], [Scalar::Integer(value)]) => Extent::Known(*value),
                _ => Extent::Absent,
            },
        });
    let (operands, types): (Vec<_>, _) =
        (operands.collect(), given_types(&case.block, &case.types));
    let callees = vec![&[indicial::ElementType::F32; 2][..]; callee_count(&case.block)];
    let source = Source::new(case.block.clone());
    let bound = Bound::new(
        &source,
        Signature { operands: &operands, types: &types, dims: &[], callees: &callees },
    );
    let bound = bound.map_err(|error| case.report(&error.to_string()))?;

    let mut sweep = Sweep::default();
    for halvings in 6..20 {
        let target = Target::new(64, 1 + halvings % 3).scaled_down(1 << halvings);
        let compiled = cpu::compile(&bound, &target, &mut cpu::verifier(&bound));
        let (program, scheduled) = compiled.map_err(|error| case.report(&error.to_string()))?;
        let text = scheduled.explain(&source, &program, 0, None).text;
        let interface = |place: &Place| matches!(place, Place::Operand(_) | Place::Result(_));
        let given = case
            .operands
            .iter()
            .map(|dense| dense.values.len() * dense.element.bytes())
            .sum::<usize>();
        let returned = whole_bytes(&program, |place| matches!(place, Place::Result(_)));
        let budget = target.threads * target.scratch_budget + 2 * (given + returned);
        if held_bytes(&program) <= budget {
            sweep.spared += usize::from(
                whole_bytes(&program, |own| !interface(own) && !matches!(own, Place::Packed(_)))
                    > budget,
            );
        } else if text.lines().any(|line| line.contains("must be stored") && line.contains("B: ")) {
            sweep.excused += 1;
        } else {
            return Err(case.report(&format!("over a budget of {budget} on {target:?}\n{text}")));
        }
    }
    Ok(sweep)
}

fn whole_bytes(program: &Program, is_counted: impl Fn(&Place) -> bool) -> usize {
    let buffers = program.buffers.iter().filter(|buffer| is_counted(&buffer.place));
    buffers.map(|buffer| buffer.shape.iter().product::<usize>() * buffer.element.bytes()).sum()
}

/// Its temporaries, and the tiles of all workers in its largest kernel.
fn held_bytes(program: &Program) -> usize {
    let tiles = program.kernels.iter().map(|kernel| {
        let opened = kernel.steps.iter().filter(|step| step.opens_tile);
        kernel.workers
            * opened.map(|step| program.buffers[step.written.buffer].bytes).sum::<usize>()
    });
    program.shared_bytes + tiles.max().unwrap_or(0)
}
