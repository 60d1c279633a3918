//! Chooses the *residuals*: the values that a forward pass stores for its backward pass, which
//! computes the rest again.

use super::{NoDerivative, Result};
use crate::{
    Block, Builder, ElementType, Extent, Function, IndexId, Node, NodeId, Op, Size, Tensor,
    TensorId, limits, unmerged,
};

/// A reduction of up to this many terms is no dearer than an elementwise function.
const CHEAP_TERMS: i128 = 4;
/// A value that outgrows every operand and result is stored only if each element has so many terms,
/// as a hidden layer's have and the scores of attention have not, and only up to so many times their size.
const DEAR_TERMS: i128 = 96;
const MOST_GROWTH: i128 = 8;
/// A back end that sweeps computes a product of up to so many terms in passing. So it stores one
/// only up to a hidden layer's growth, which the scores of a long sequence pass.
const SWEPT_TERMS: i128 = 256;
const MOST_SWEPT_GROWTH: i128 = 4;

/// How many of a block's operands, results and loops come before those of its gradient.
pub struct Roles {
    pub operands: usize,
    pub results: usize,
    pub loops: usize,
}

struct Choice<'a> {
    block: &'a Block,
    sizes: Vec<Extent>,
    /// For each first version, all of its versions.
    versions: Vec<Vec<TensorId>>,
    /// The elements of the largest operand or result.
    largest: i128,
    /// For each node, its free indices, if the back end sweeps.
    free: Option<Vec<Vec<IndexId>>>,
}

/// Makes a local of each reduction that is worth storing in its statement's stead: one that has fewer
/// elements, as a mean has, or that the gradient reads too. The rest is then cheap to compute again.
pub fn with_reductions_named(block: Block, types: &[ElementType]) -> Block {
    let (mut first_users, mut derived_nodes) =
        (vec![None; block.nodes.len()], vec![false; block.nodes.len()]);
    for id in block.ids() {
        for node in block.reachable(block.all_roots(id)) {
            first_users[node.get()].get_or_insert(id);
            derived_nodes[node.get()] |= block.tensor(id).is_derived();
        }
    }
    let mut builder = Builder::resume(block.clone());
    for id in block.ids().filter(|id| block.nesting[id.get()].is_none()) {
        let Tensor::Local { name, axes, body, derived: false, .. } = block.tensor(id) else {
            continue;
        };
        let (indices, mut open) = (axes.concat(), vec![*body]);
        while let Some(node) =
            open.pop().filter(|_| indices.iter().all(|&own| block.bounds(own).is_whole()))
        {
            let Node { op, ty } = builder.block.node(node).clone();
            // A local would round a half that the statement keeps wide.
            let is_exact = types.get(ty.get()).is_none_or(|element| !element.is_half());
            match op {
                Op::Map(Function::And | Function::Or, _) => {}
                Op::Map(..) | Op::Cast(_) => open.extend(op.children()),
                Op::Reduce { .. }
                    if node != *body && is_exact && first_users[node.get()] == Some(id) =>
                {
                    let free = builder.free_in(node);
                    if free.len() < indices.len() || derived_nodes[node.get()] {
                        let axes = unmerged(
                            &indices
                                .iter()
                                .copied()
                                .filter(|own| free.contains(own))
                                .collect::<Vec<_>>(),
                        );
                        let (positions, body) =
                            (builder.exact_positions(&axes), builder.block.push(op, ty));
                        let local = Tensor::Local {
                            name: name.clone(),
                            axes,
                            body,
                            step: false,
                            derived: false,
                        };
                        let tensor =
                            builder.inserting(builder.place_of(id), None, |own| own.tensor(local));
                        builder.block.nodes[node.get()].op =
                            Op::Read { tensor, positions, fill: None };
                    }
                }
                _ => {}
            }
        }
    }
    builder.finish()
}

pub fn residuals(
    block: &Block,
    roles: &Roles,
    sizes: &dyn Fn(Size) -> Extent,
    sweeps: bool,
) -> Result<Vec<TensorId>> {
    let is_seed = |operand: usize| operand >= roles.operands;
    let input = |step| match step {
        Size::Axis(operand, _) if is_seed(operand) => Extent::Unknown,
        _ => sizes(step),
    };
    let mut versions = vec![Vec::new(); block.tensors.len()];
    block.ids().for_each(|id| versions[block.origin(id).get()].push(id));
    let free = sweeps.then(|| block.free_indices());
    let mut choice =
        Choice { block, sizes: block.sizes.evaluate(input), versions, largest: 0, free };
    let (results, gradients) = block.results.split_at(roles.results);
    let of_operands = block.operands[..roles.operands]
        .iter()
        .enumerate()
        .map(|(operand, own)| volume((0..own.rank).map(|axis| sizes(Size::Axis(operand, axis)))));
    let of_results =
        results.iter().map(|&id| choice.volume(&block.tensor(block.origin(id)).indices()));
    choice.largest = of_operands.chain(of_results).fold(1, i128::max);

    let is_backward = choice.backward_origins(roles);
    let (mut open, mut seen, mut kept) =
        (gradients.to_vec(), vec![false; block.tensors.len()], Vec::new());
    while let Some(id) = open.pop() {
        let (origin, is_operand) =
            (block.origin(id), matches!(block.tensor(id), Tensor::Operand(_)));
        if std::mem::replace(&mut seen[id.get()], true) || is_operand {
            continue;
        }
        let may_store = !is_backward[origin.get()]
            && !gradients.contains(&id)
            && block.rank(id) <= limits::RANK;
        if may_store
            && (results.contains(&id) || choice.must_store(id) || choice.repays_storing(id))
        {
            kept.push(id);
            continue;
        }
        let roots = block.all_roots(id);
        if let Some(callee) = choice.callee(roots.clone()) {
            return Err(NoDerivative::Call(callee));
        }
        open.extend(
            block.reads(roots).map(|read| read.1).chain(choice.versions[origin.get()].clone()),
        );
    }
    Ok(kept)
}

fn volume(sizes: impl Iterator<Item = Extent>) -> i128 {
    sizes.fold(
        1,
        |all, size| if let Extent::Known(size) = size { all.saturating_mul(size) } else { all },
    )
}

impl Choice<'_> {
    fn volume(&self, indices: &[IndexId]) -> i128 {
        volume(indices.iter().map(|index| self.sizes[self.block.indices[index.get()].size.get()]))
    }

    /// For each first version, whether some version needs a seed or is in a backward loop.
    fn backward_origins(&self, roles: &Roles) -> Vec<bool> {
        let (block, mut all) = (self.block, vec![false; self.block.tensors.len()]);
        let inputs: Vec<_> = block.ids().map(|id| block.inputs(id)).collect();
        loop {
            let before = all.clone();
            for id in block.ids() {
                all[block.origin(id).get()] |= inputs[id.get()]
                    .iter()
                    .any(|&own| all[block.origin(own).get()])
                    || block.nesting[id.get()].is_some_and(|number| number >= roles.loops)
                    || matches!(block.tensor(id), Tensor::Operand(own) if *own >= roles.operands);
            }
            if all == before {
                return all;
            }
        }
    }

    fn callee(&self, roots: Vec<NodeId>) -> Option<usize> {
        self.block.reachable(roots).into_iter().find_map(|node| match self.block.node(node).op {
            Op::Call(callee, _) => Some(callee),
            _ => None,
        })
    }

    /// Whether it is written, reads what is overwritten later, or calls Rust.
    fn must_store(&self, id: TensorId) -> bool {
        let versions = |id: TensorId| &self.versions[self.block.origin(id).get()];
        versions(id).len() > 1
            || self.block.inputs(id).into_iter().any(|input| versions(input).last() != Some(&input))
            || self.callee(self.block.roots(id)).is_some()
    }

    fn repays_storing(&self, id: TensorId) -> bool {
        let block = self.block;
        let terms =
            block.reachable(block.roots(id)).into_iter().map(|node| match &block.node(node).op {
                Op::Reduce { over, .. } => self.volume(over),
                op if op.takes_lines() => DEAR_TERMS - 1,
                _ => 1,
            });
        let (terms, elements) =
            (terms.fold(1, i128::max), self.volume(&block.tensor(id).indices()));
        terms > CHEAP_TERMS && elements <= self.largest
            || terms >= DEAR_TERMS
                && elements / MOST_GROWTH <= self.largest
                && !self.is_better_swept(id, elements)
    }

    /// For a value that outgrows the operands and results.
    fn is_better_swept(&self, id: TensorId, elements: i128) -> bool {
        let (block, Some(free)) = (self.block, &self.free) else { return false };
        // A whole row shares the sum of a softmax, so that adds only one term to each element.
        let terms = |node: NodeId| match &block.node(node).op {
            Op::Reduce { over, .. } => {
                let (each, sums) = (self.volume(over), self.volume(&free[node.get()]));
                each.min(each.saturating_mul(sums) / elements.max(1))
            }
            _ => 1,
        };
        let terms = block.reachable(block.roots(id)).into_iter().map(terms).fold(1, i128::max);
        terms < DEAR_TERMS
            || terms <= SWEPT_TERMS && elements > self.largest.saturating_mul(MOST_SWEPT_GROWTH)
    }
}
