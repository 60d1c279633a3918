//! Reverse-mode differentiation. A gradient is more statements of the same block, so the compiler
//! fuses it like the rest, and it can be differentiated again.
//!
//! `reverse` walks back from the outputs through `expressions`, `along` and `writes`, with the
//! rules of `functions` and `factors`. `loops` runs a loop's steps backwards.
//!
//! For a tape, `split` makes the gradient a block of its own, which reads the `residuals` of the first.

mod absent;
mod along;
mod expressions;
mod factors;
mod functions;
mod loops;
mod residuals;
mod reverse;
mod scans;
mod split;
mod values;
mod writes;

use self::reverse::Reverse;
pub use self::split::{Call, Passes, split};
use crate::{Builder, IndexId, Tensor, TensorId, TypeId, limits};

type Result<T> = std::result::Result<T, NoDerivative>;

/// Why a gradient cannot be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoDerivative {
    /// It is of, by or through something that is not a real float.
    Complex,
    /// It passes through this one of the caller's functions.
    Call(usize),
    /// It must store the steps of the loop with this index, and nothing bounds their number.
    Unbounded(IndexId),
    /// The block would have more than [`limits::OPERATIONS`].
    TooLarge,
}

/// What differentiation added to a block.
pub struct Gradients {
    /// One for each variable.
    pub tensors: Vec<TensorId>,
    /// The types of the casts on the way, written or not. The gradients are right only if these are real floats.
    pub casts: Vec<TypeId>,
}

impl Builder {
    /// Adds the gradient of `loss`, which has no axes, by each of the `variables`.
    pub fn gradients(&mut self, loss: TensorId, variables: &[TensorId]) -> Result<Gradients> {
        // The new statements go straight after the loss, where the values that they read still stand.
        let (start, within) = (self.place_of(loss) + 1, self.block.nesting[loss.get()]);
        let is_passed = |id: &&TensorId| {
            let is_exit =
                matches!(self.block.tensor(**id), Tensor::Carried { is_entry: false, .. });
            is_exit && self.block.nesting[id.get()] == within || self.adjoints.contains(id)
        };
        let mut place = start;
        for (n, id) in self.order[start..].iter().take_while(is_passed).enumerate() {
            // What follows in another loop is a tape of that loop, or its gradient.
            if self.block.nesting[id.get()] == within {
                place = start + n + 1;
            }
        }
        self.inserting(place, within, |this| {
            let ty = this.element_type(loss);
            let one = this.algebra(|algebra| algebra.number(1.0, ty));
            let seed = this.derived_local("a gradient", Vec::new(), one);
            this.adjoints.insert(seed);
            this.differentiate(&[(loss, seed)], variables, false)
        })
    }

    /// `seeds` has each output with its adjoint.
    fn differentiate(
        &mut self,
        seeds: &[(TensorId, TensorId)],
        variables: &[TensorId],
        is_deferred: bool,
    ) -> Result<Gradients> {
        let first_new = self.block.tensors.len();
        let outcome = Reverse::run(self, seeds, variables, is_deferred);
        self.adjoints.extend(self.block.ids().skip(first_new));
        if self.block.nodes.len() > limits::OPERATIONS {
            return Err(NoDerivative::TooLarge);
        }
        outcome
    }
}
