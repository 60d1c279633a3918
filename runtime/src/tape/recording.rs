//! A block's forward and backward passes, which its call site keeps.

use std::sync::Arc;

use indicial_compiler::Bound;
use indicial_ir::{Call, Class, NoDerivative, limits, split};
use smallvec::SmallVec;

use crate::arguments::Arguments;
use crate::cache::Cache;
use crate::error::Result;
use crate::site::Site;
use crate::stack;

/// What an operand is to a tape.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Host,
    Constant,
    Variable,
}

/// Where a tape's blocks run in the end.
#[derive(Clone, Copy)]
pub(super) struct Ground {
    pub is_gpu: bool,
    /// Its processes must have the same passes, whatever each has differentiated alone.
    pub is_cluster: bool,
}

pub struct Recording {
    /// The operands that get gradients.
    pub(super) variables: Vec<usize>,
    /// The floats on the tape that it writes.
    pub(super) targets: Vec<usize>,
    /// For each result and then each target, its number among those that depend on a variable.
    pub(super) outputs: Vec<Option<usize>>,
    /// Or why there are none. That is an error only if the loss depends on an output.
    pub(super) passes: std::result::Result<Passes, String>,
}

pub(super) struct Passes {
    /// None if it is the block itself, which stores nothing more.
    pub forward: Option<Site>,
    pub backward: Site,
    /// Whether `backward` reads the elements of each of the block's operands.
    pub reads: Vec<bool>,
    /// The results of `forward` that it reads.
    pub residuals: Vec<usize>,
    /// `backward` without the seeds in each key.
    partial: Cache<Arc<Site>>,
}

impl Recording {
    pub(super) fn of(
        site: &Site,
        arguments: &Arguments<'_>,
        ground: Ground,
        role: impl Fn(usize) -> Role,
    ) -> Result<Arc<Self>> {
        let (source, inputs) = (site.source(), arguments.operands);
        let mut key = SmallVec::<[usize; 64]>::new();
        key.extend([ground.is_gpu, ground.is_cluster].map(usize::from));
        for (n, input) in inputs.iter().enumerate() {
            key.push(
                input.rank() << 16
                    | (input.element() as usize) << 8
                    | (role(n) as usize) << 1
                    | usize::from(input.is_writable()),
            );
            // Sizes decide only what is worth storing, so near ones share their passes.
            key.extend(input.shape().iter().map(|size| size.leading_zeros() as usize / 2));
        }
        let aliases = source
            .namesakes
            .iter()
            .copied()
            .filter(|&(later, first)| inputs[later].is_same(&inputs[first]));
        key.extend(aliases.clone().map(|pair| pair.0));
        key.extend(arguments.types.iter().map(|&element| element as usize));
        site.on_tape.find_or_insert(&key, || {
            let aliases: Vec<_> = aliases.collect();
            let is_variable =
                |&n: &usize| role(n) == Role::Variable && aliases.iter().all(|pair| pair.0 != n);
            let is_target = |&n: &usize| {
                role(n) != Role::Host
                    && inputs[n].is_writable()
                    && Class::Fractional.contains(inputs[n].element())
            };
            let variables: Vec<_> = (0..inputs.len()).filter(is_variable).collect();
            let targets: Vec<_> = (0..inputs.len()).filter(is_target).collect();
            arguments.bound(source, |bound| {
                Ok(stack::with_room_for(source, || {
                    Self::new(&bound, ground.is_gpu, &variables, &targets, &aliases)
                }))
            })
        })
    }

    fn new(
        bound: &Bound<'_>,
        sweeps: bool,
        variables: &[usize],
        targets: &[usize],
        aliases: &[(usize, usize)],
    ) -> Self {
        let sizes = &|size| bound.signature.size(size);
        let (block, call) = (
            bound.block,
            Call { types: bound.types(), sizes, sweeps, variables, targets, aliases },
        );
        let mut numbers = 0..;
        let outputs: Vec<_> = call
            .outputs(block)
            .into_iter()
            .map(|is_active| is_active.then(|| numbers.next()).flatten())
            .collect();
        let passes = match numbers.start {
            0 => Err("nothing in it varies".to_owned()),
            _ => split(block, &call).map_err(|why| match why {
                NoDerivative::Complex => "it has complex numbers".to_owned(),
                NoDerivative::Call(_) => "a Rust function has no derivative; write it with built-in functions".to_owned(),
                NoDerivative::Unbounded(index) => format!(
                    "each step of the loop over `{0}` must be stored, and only data says how many there are; \
                     give the most in the header, `<{0} = {{n}}>`",
                    block.indices[index.get()].name
                ),
                NoDerivative::TooLarge => format!("its gradients have more than {} operations", limits::OPERATIONS),
            }),
        };
        let passes =
            passes.map(|indicial_ir::Passes { forward, backward, residuals, operands }| Passes {
                forward: (forward.results.len() > block.results.len()).then(|| Site::of(forward)),
                backward: Site::of(backward),
                reads: (0..block.operands.len()).map(|n| operands.contains(&n)).collect(),
                residuals,
                partial: Cache::new(),
            });
        Self { variables: variables.to_vec(), targets: targets.to_vec(), outputs, passes }
    }
}

impl Passes {
    /// The backward pass for a loss that does not use the outputs whose seeds are these operands.
    pub fn without(&self, absent: &[usize]) -> Result<Arc<Site>> {
        self.partial.find_or_insert(absent, || {
            Ok(Site::of(self.backward.source().block.without_seeds(absent)))
        })
    }
}
