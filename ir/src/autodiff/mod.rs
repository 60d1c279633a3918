//! Reverse-mode differentiation. A gradient is more statements of the same block, so the compiler
//! fuses it like the rest, and it can be differentiated again.
//!
//! `reverse` walks back from the outputs through `expressions`, `along` and `writes`, with the
//! rules of `functions` and `factors`. `order` then moves the new statements to where the values
//! that they read still stand.

mod along;
mod expressions;
mod factors;
mod functions;
mod order;
mod reverse;
mod scans;
mod values;
mod writes;

use self::reverse::Reverse;
use crate::{
    Block, Builder, Class, ElementType, Rule, Size, Source, Tensor, TensorId, TypeId, limits,
};

type Result<T> = std::result::Result<T, NoDerivative>;

/// Why a gradient cannot be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoDerivative {
    /// It is of, by or through something that is not a real float.
    Complex,
    /// It passes through this one of the caller's functions.
    Call(usize),
    /// The block has a range or a loop.
    ControlFlow,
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
        let (first_new, ty) = (self.block.tensors.len(), self.element_type(loss));
        let one = self.algebra(|algebra| algebra.number(1.0, ty));
        let one = self.derived_local("a gradient", Vec::new(), one);
        self.differentiate(first_new, &[(loss, one)], variables)
    }

    /// Has the tensors from `first_new` on run straight after the last output in `seeds`.
    fn differentiate(
        &mut self,
        first_new: usize,
        seeds: &[(TensorId, TensorId)],
        variables: &[TensorId],
    ) -> Result<Gradients> {
        if self.block.has_control_flow() {
            return Err(NoDerivative::ControlFlow);
        }
        let outcome = Reverse::run(self, seeds, variables);
        let outputs = seeds.iter().map(|(output, _)| *self.anchors.get(output).unwrap_or(output));
        if let Some(anchor) = outputs.max() {
            let new = (first_new..self.block.tensors.len()).map(TensorId::new);
            self.anchors.extend(new.map(|id| (id, anchor)));
        }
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
    let first_new = block.tensors.len();
    let seed = |&result: &TensorId| (result, builder.operand_like(result, "its gradient"));
    let seeds: Vec<_> = block.results.iter().map(seed).collect();
    let Gradients { tensors, casts } = builder.differentiate(first_new, &seeds, &variables)?;

    let own: Vec<_> = variables.iter().map(|&variable| builder.element_type(variable)).collect();
    if !casts.into_iter().chain(own).all(|ty| Class::Float.contains(types[ty.get()])) {
        return Err(NoDerivative::Complex);
    }
    builder.block.results = tensors;
    Ok(builder.finish())
}
