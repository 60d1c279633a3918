//! Reverse-mode differentiation. A gradient is more statements of the same block, so the compiler
//! fuses it like the rest, and it can be differentiated again.
//!
//! `reverse` walks back from the outputs through `expressions`, `along` and `writes`, with the
//! rules of `functions` and `factors`. `loops` runs a loop's steps backwards.

mod along;
mod expressions;
mod factors;
mod functions;
mod loops;
mod reverse;
mod scans;
mod values;
mod writes;

use self::reverse::Reverse;
use crate::{
    Block, Builder, Class, ElementType, IndexId, Rule, Size, Source, Tensor, TensorId, TypeId,
    limits,
};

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
        let seed = |builder: &mut Self, loss| {
            let ty = builder.element_type(loss);
            let one = builder.algebra(|algebra| algebra.number(1.0, ty));
            builder.derived_local("a gradient", Vec::new(), one)
        };
        self.differentiate(&[loss], seed, variables)
    }

    /// The new statements go straight after the last of the `outputs`, where the values that they
    /// read still stand. `seed` makes the adjoint of each output.
    fn differentiate(
        &mut self,
        outputs: &[TensorId],
        seed: impl Fn(&mut Self, TensorId) -> TensorId,
        variables: &[TensorId],
    ) -> Result<Gradients> {
        let last = outputs.iter().map(|&output| self.place_of(output)).max();
        let within = last.and_then(|last| self.block.nesting[self.order[last].get()]);
        let is_passed = |id: &&TensorId| {
            let is_exit =
                matches!(self.block.tensor(**id), Tensor::Carried { is_entry: false, .. });
            is_exit && self.block.nesting[id.get()] == within || self.adjoints.contains(id)
        };
        let (start, first_new) = (last.map_or(0, |last| last + 1), self.block.tensors.len());
        let mut place = start;
        for (n, id) in self.order[start..].iter().take_while(is_passed).enumerate() {
            // What follows in another loop is a tape of that loop, or its gradient.
            if self.block.nesting[id.get()] == within {
                place = start + n + 1;
            }
        }
        let outcome = self.inserting(place, within, |this| {
            let seeds: Vec<_> = outputs.iter().map(|&own| (own, seed(this, own))).collect();
            Reverse::run(this, &seeds, variables)
        });
        self.adjoints.extend(self.block.ids().skip(first_new));
        if self.block.nodes.len() > limits::OPERATIONS {
            return Err(NoDerivative::TooLarge);
        }
        outcome
    }

    /// A new operand that must have the shape of `tensor`.
    fn operand_like(&mut self, tensor: TensorId, name: &str) -> TensorId {
        let (axes, number) = (self.axes_of(tensor), self.block.operands.len());
        for (axis, indices) in axes.iter().enumerate() {
            let sizes: Vec<_> = indices.iter().map(|&index| self.size_of(index)).collect();
            let sources = [
                (self.sizes.product(sizes), self.block.name(tensor)),
                (self.sizes.step(Size::Axis(number, axis)), name),
            ];
            let sources = sources
                .map(|(size, name)| Source { size, place: format!("in {name}"), axis: None })
                .into();
            self.sizes.require(Rule::Agree { subject: format!("axis {axis}"), sources });
        }
        self.operand(name, axes.len()).0
    }
}

/// The vector-Jacobian product of a finished block, whose `types` are now known.
///
/// The new block runs the old one, writes included. After the old operands it takes the gradient
/// of each old result, of that result's type, and it returns the gradient of each of the `operands`.
pub fn pullback(block: &Block, types: &[ElementType], operands: &[usize]) -> Result<Block> {
    let mut builder = Builder::resume(block.clone());
    let is_discrete = |ty: TypeId| !Class::Fractional.contains(types[ty.get()]);
    for node in 0..block.nodes.len() {
        // No gradient passes through a node whose type is known to be an integer.
        let ty = block.nodes[node].ty;
        if is_discrete(ty) {
            builder.block.nodes[node].ty = builder.fixed(types[ty.get()]);
        }
    }
    let is_chosen = |id: &TensorId, chosen: usize| matches!(block.tensor(*id), Tensor::Operand(operand) if *operand == chosen);
    let variables = operands.iter().map(|&chosen| {
        let found = (0..block.tensors.len()).map(TensorId::new).find(|id| is_chosen(id, chosen));
        found.expect("the block has the operand")
    });
    let variables: Vec<_> = variables.collect();
    let seed = |builder: &mut Builder, result| builder.operand_like(result, "its gradient");
    let Gradients { tensors, casts } = builder.differentiate(&block.results, seed, &variables)?;

    let own: Vec<_> = variables.iter().map(|&variable| builder.element_type(variable)).collect();
    if !casts.into_iter().chain(own).all(|ty| Class::Float.contains(types[ty.get()])) {
        return Err(NoDerivative::Complex);
    }
    builder.block.results = tensors;
    Ok(builder.finish())
}
