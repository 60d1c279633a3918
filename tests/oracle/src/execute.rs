//! Runs a block as the macro would, on operands with random strides.

use std::cell::Cell;

use fastrand::Rng;
use indicial::__private::{self as runtime, Arguments, Input, Output, Site};
use indicial::{ElementType, Gpu};
use indicial_ir::{Block, Op, Size, Tensor, Type};

use crate::dense::{Dense, Outcome};
use crate::scalar::callee;
use crate::spread::Spread;
use crate::strided::{Laid, lay_out, read_back};

/// A block that has been run, with nothing yet read back.
pub struct Submitted {
    laid: Vec<Box<dyn Laid>>,
    pub outputs: Result<Vec<Output>, String>,
    plan: String,
}

thread_local! {
    static SMALLER_BY: Cell<usize> = const { Cell::new(1) };
}

/// Has the cases that `run` makes planned for a machine that is `factor` times smaller, on which
/// small tensors get the plans of huge ones.
pub fn on_smaller_machine<R>(factor: usize, run: impl FnOnce() -> R) -> R {
    let usual = SMALLER_BY.replace(factor);
    let outcome = run();
    SMALLER_BY.set(usual);
    outcome
}

pub fn site(block: &Block) -> Site {
    Site::new(block.encode().leak()).scaled_down(SMALLER_BY.get())
}

pub fn is_written(block: &Block, operand: usize) -> bool {
    let mut updates = block.ids().filter(|&id| block.tensor(id).base().is_some());
    updates
        .any(|id| matches!(block.tensor(block.origin(id)), Tensor::Operand(own) if *own == operand))
}

/// Of all the block's `types`, those that a call passes.
pub fn given_types(block: &Block, types: &[ElementType]) -> Vec<ElementType> {
    let given = block.types.iter().zip(types).filter(|(ty, _)| matches!(ty, Type::Given(_)));
    given.map(|(_, element)| *element).collect()
}

pub fn callee_count(block: &Block) -> usize {
    block.nodes.iter().filter(|node| matches!(node.op, Op::Call(..))).count()
}

/// With a `gpu` or on a cluster, the first operand and most others are on it.
pub fn submit(
    (site, block): (&Site, &Block),
    types: &[ElementType],
    operands: &[Dense],
    gpu: Option<&Gpu>,
    random: &mut Rng,
) -> Submitted {
    let is_size = |operand: usize| block.sizes.steps.contains(&Size::Value(operand));
    let lengths: Vec<_> = operands.iter().flat_map(|own| own.shape.clone()).collect();
    let spread = Spread::new(&lengths, random);
    let mut laid: Vec<_> = operands
        .iter()
        .enumerate()
        .map(|(n, dense)| {
            let is_moved = (gpu.is_some() || spread.is_some())
                && !is_size(n)
                && (n == 0 || random.u8(..4) > 0);
            let mut laid = lay_out(dense, is_written(block, n), gpu.filter(|_| is_moved), random);
            spread.iter().filter(|_| is_moved).for_each(|spread| laid.share_out(spread, random));
            laid
        })
        .collect();
    let mut inputs: Vec<Input<'_>> = laid.iter_mut().map(|laid| laid.input()).collect();
    // The uses of a name are mostly one tensor, but macro hygiene can make them several.
    for later in (0..inputs.len()).filter(|&n| !is_written(block, n) && !is_size(n)) {
        let name = &block.operands[later].name;
        let first = (0..later).find(|&n| block.operands[n].name == *name && !is_written(block, n));
        if let Some(first) = first.filter(|_| random.u8(..4) > 0) {
            inputs[later] = inputs[first].reborrow();
        }
    }
    let given = given_types(block, types);
    let callees: Vec<_> = (0..callee_count(block)).map(|_| runtime::callee1(&callee).0).collect();
    let results = block.results.iter().filter(|_| spread.is_some());
    let results: Vec<_> =
        results.map(|&own| Spread::destination(block.rank(own), random)).collect();
    let arguments = Arguments {
        operands: &inputs,
        types: &given,
        dims: &[],
        callees: &callees,
        results: &results,
    };

    let plan = runtime::explain(site, &arguments)
        .map_or_else(|error| error.to_string(), |plan| plan.to_string());
    let outputs = match block.results.len() {
        0 => runtime::run::<0>(site, &arguments).map(Vec::from),
        1 => runtime::run::<1>(site, &arguments).map(Vec::from),
        _ => runtime::run::<2>(site, &arguments).map(Vec::from),
    };
    drop(inputs);
    Submitted { laid, outputs: outputs.map_err(|error| error.to_string()), plan }
}

/// The outcome, and the text of the plan.
pub fn run(
    (site, block): (&Site, &Block),
    types: &[ElementType],
    operands: &[Dense],
    gpu: Option<&Gpu>,
    random: &mut Rng,
) -> (Outcome, String) {
    let Submitted { mut laid, outputs, plan } = submit((site, block), types, operands, gpu, random);
    let element = |tensor| {
        types[block.computed_type(block.origin(tensor)).expect("a result is a local").get()]
    };
    let results = outputs.map(|outputs| {
        outputs
            .into_iter()
            .zip(&block.results)
            .map(|(output, &tensor)| read_back(output, element(tensor)))
            .collect()
    });
    (Outcome { operands: laid.iter_mut().map(|laid| laid.values()).collect(), results }, plan)
}
