//! A finished block and its vector-Jacobian product, as two blocks that run at different times.

use super::residuals::{Roles, residuals, with_reductions_named};
use super::{Gradients, NoDerivative, Result};
use crate::{
    Block, Builder, Class, ElementType, Extent, Op, Rule, Size, Source, Tensor, TensorId, Type,
    TypeId, limits,
};

/// What is known of the call that is being recorded.
pub struct Call<'a> {
    /// For each of the block's types.
    pub types: &'a [ElementType],
    /// Gives each axis, value and dim. They decide only what is stored and what is computed again.
    pub sizes: &'a dyn Fn(Size) -> Extent,
    /// Whether the back end computes a shallow product inside the reductions that read it, as a
    /// GPU does the scores of attention. Such a product is then better computed again than stored.
    pub sweeps: bool,
    /// The operands whose gradients are wanted.
    pub variables: &'a [usize],
    /// The written operands that can have gradients afterwards.
    pub targets: &'a [usize],
    /// Pairs of a later operand and an earlier one that are the same tensor.
    pub aliases: &'a [(usize, usize)],
}

/// The two blocks.
pub struct Passes {
    /// The original, with more results after its own.
    pub forward: Block,
    /// Its operands are the original's, then the gradient of each output, then the `residuals`.
    /// It writes none of them, calls no Rust, and returns the gradient of each variable.
    pub backward: Block,
    /// The results of `forward` that `backward` takes.
    pub residuals: Vec<usize>,
    /// The original operands whose elements it reads, as they were before `forward` ran.
    pub operands: Vec<usize>,
}

impl Call<'_> {
    /// For each result and then each target, whether it changes smoothly with a variable. Those
    /// that do are the *outputs*.
    pub fn outputs(&self, block: &Block) -> Vec<bool> {
        let is_active = |end: TensorId| {
            let (mut open, mut seen) = (vec![end], vec![false; block.tensors.len()]);
            while let Some(id) = open.pop() {
                let is_fractional = |ty: TypeId| Class::Fractional.contains(self.types[ty.get()]);
                if matches!(block.tensor(id), Tensor::Operand(own) if self.variables.contains(&self.first(*own)))
                {
                    return true;
                } else if block.computed_type(id).is_none_or(is_fractional)
                    && !std::mem::replace(&mut seen[id.get()], true)
                {
                    open.extend(block.smooth_inputs(id));
                }
            }
            false
        };
        self.ends(block).into_iter().map(is_active).collect()
    }

    fn first(&self, operand: usize) -> usize {
        self.aliases.iter().find(|pair| pair.0 == operand).map_or(operand, |pair| pair.1)
    }

    fn ends(&self, block: &Block) -> Vec<TensorId> {
        let last = |&target: &usize| {
            let first = tensor_of(block, target);
            block.ids().rfind(|&id| block.origin(id) == first).expect("it has a version")
        };
        block.results.iter().copied().chain(self.targets.iter().map(last)).collect()
    }
}

fn tensor_of(block: &Block, operand: usize) -> TensorId {
    let is_it =
        |id: &TensorId| matches!(block.tensor(*id), Tensor::Operand(own) if *own == operand);
    block.ids().find(is_it).expect("the block has the operand")
}

/// Fails if the outputs have no derivative.
pub fn split(block: &Block, call: &Call<'_>) -> Result<Passes> {
    let whole = with_reductions_named(with_gradients(block, call)?, call.types);
    let count = block.results.len();
    let roles = Roles { operands: block.operands.len(), results: count, loops: block.loops.len() };
    let kept = residuals(&whole, &roles, call.sizes, call.sweeps)?;

    let mut forward = Builder::resume(whole.clone());
    forward.block.results.truncate(count);
    let residuals = kept.iter().map(|&id| {
        forward.block.results.iter().position(|&own| own == id).unwrap_or_else(|| {
            let result = forward.as_local(id);
            forward.block.results.push(result);
            forward.block.results.len() - 1
        })
    });
    let (residuals, mut forward) = (residuals.collect(), forward.finish());
    forward.prune(|tensor| !tensor.is_derived() && !matches!(tensor, Tensor::Carried { .. }));
    forward.drop_operands(block);

    let mut backward = Builder::resume(whole);
    backward.block.results.drain(..count);
    for &id in &kept {
        let name = backward.block.name(id).to_owned();
        let operand = backward.operand_like(id, &name);
        backward.redirect(id, operand);
    }
    let mut backward = backward.finish();
    backward.keep_as_derived();
    let reads = backward.ids().flat_map(|id| backward.reads(backward.all_roots(id)));
    let mut is_read = vec![false; backward.tensors.len()];
    reads.for_each(|(_, tensor)| is_read[tensor.get()] = true);
    let is_needed = |&operand: &usize| {
        is_read[tensor_of(&backward, operand).get()]
            || block.sizes.steps.contains(&Size::Value(operand))
    };
    let operands = (0..block.operands.len()).filter(is_needed).collect();
    Ok(Passes { forward, backward, residuals, operands })
}

/// The block with a seed for each output, and the gradients after its own results.
fn with_gradients(block: &Block, call: &Call<'_>) -> Result<Block> {
    let (mut builder, types) = (Builder::resume(block.clone()), call.types);
    for node in 0..block.nodes.len() {
        // No gradient passes through a node whose type is known to be an integer.
        let element = types[block.nodes[node].ty.get()];
        if !Class::Fractional.contains(element) {
            builder.block.nodes[node].ty = builder.fixed(element);
        }
    }
    for &(later, first) in call.aliases {
        builder.redirect(tensor_of(block, later), tensor_of(block, first));
    }
    let ends = call.ends(block).into_iter().zip(call.outputs(block)).filter(|own| own.1);
    let seeds: Vec<_> =
        ends.map(|(end, _)| (end, builder.operand_like(end, "its gradient"))).collect();
    let variables: Vec<_> = call.variables.iter().map(|&own| tensor_of(block, own)).collect();
    let Gradients { tensors, mut casts } = builder.differentiate(&seeds, &variables, true)?;
    let ends = variables.into_iter().chain(seeds.iter().map(|seed| seed.0));
    casts.extend(ends.map(|own| builder.element_type(own)));
    if casts.iter().any(|ty| types.get(ty.get()).is_some_and(|element| element.is_complex())) {
        return Err(NoDerivative::Complex);
    }
    for gradient in tensors {
        let result = builder.as_local(gradient);
        builder.block.results.push(result);
    }
    Ok(builder.finish())
}

impl Builder {
    /// The tensor, or a copy if it is an operand, which cannot be a result.
    fn as_local(&mut self, id: TensorId) -> TensorId {
        match self.block.tensor(self.block.origin(id)) {
            Tensor::Operand(_) => self.copy_of(id),
            _ => id,
        }
    }

    /// A new operand that must have the shape of `tensor`.
    fn operand_like(&mut self, tensor: TensorId, name: &str) -> TensorId {
        let (axes, number) = (self.axes_of(tensor), self.block.operands.len());
        debug_assert!(axes.len() <= limits::RANK);
        for (axis, indices) in axes.iter().enumerate() {
            let sizes: Vec<_> = indices.iter().map(|&index| self.size_of(index)).collect();
            let sources = [self.sizes.product(sizes), self.sizes.step(Size::Axis(number, axis))];
            let sources =
                sources.map(|size| Source { size, place: format!("in {name}"), axis: None });
            self.sizes
                .require(Rule::Agree { subject: format!("axis {axis}"), sources: sources.into() });
        }
        self.inserting(0, None, |this| this.operand(name, axes.len()).0)
    }

    /// Has every read of one tensor read another.
    pub(crate) fn redirect(&mut self, from: TensorId, to: TensorId) {
        for node in &mut self.block.nodes {
            if let Op::Read { tensor, .. } = &mut node.op
                && *tensor == from
            {
                *tensor = to;
            }
        }
    }
}

impl Block {
    /// Keeps only what the results need. The forward pass has met any fault in that.
    fn keep_as_derived(&mut self) {
        for node in &mut self.nodes {
            // The other formula may read what was not stored. It is equal, and only smoother.
            if let Op::Surrogate { value, like: Some(_) } = node.op {
                node.op = Op::Cast(value);
            }
        }
        self.prune(|_| false);
        for tensor in &mut self.tensors {
            if let Tensor::Local { step, derived, .. } = tensor {
                (*step, *derived) = (false, true);
            }
        }
    }

    /// Drops the seeds, which it no longer reads, and all that names them.
    fn drop_operands(&mut self, original: &Self) {
        let count = original.operands.len();
        let is_kept =
            |id: &TensorId| !matches!(self.tensor(*id), Tensor::Operand(own) if *own >= count);
        self.reorder(&self.ids().filter(is_kept).collect::<Vec<_>>());
        self.operands.truncate(count);
        self.sizes.rules.truncate(original.sizes.rules.len());
        for step in &mut self.sizes.steps {
            if matches!(*step, Size::Axis(operand, _) if operand >= count) {
                *step = Size::Literal(1);
            }
        }
        for ty in &mut self.types {
            if matches!(*ty, Type::Operand(operand) if operand >= count) {
                *ty = Type::Known(ElementType::F32);
            }
        }
    }
}
