//! Copies what a loop passes over many times, if the copy is faster to use.
//!
//! A result is not aligned for vectors, so a state that is one gets a buffer. A matrix that each step
//! multiplies is transposed once, so that no step has to pack it.

use indicial_ir::{
    Block, Builder, Copier, Function, IndexId, NodeId, Op, Reducer, Tensor, TensorId,
};

use super::Cores;
use super::liveness::live_statements;
use crate::Bound;

/// Fewer passes do not repay a copy.
const LEAST_PASSES: usize = 16;

/// None if nothing is worth copying.
pub fn copy_for_speed(bound: &Bound<'_>, cores: Cores) -> Option<Block> {
    let (block, live, free) =
        (bound.block, live_statements(bound.block), bound.block.free_indices());
    let passes = |id: TensorId| {
        let steps = block.loops_round(id).into_iter().filter_map(|own| bound.constant_steps(own));
        steps.fold(1, |all: usize, own| all.saturating_mul((own.end - own.start) as usize))
    };
    let repeated: Vec<_> = live.iter().copied().filter(|&id| passes(id) >= LEAST_PASSES).collect();
    let mut builder = None;
    for &id in repeated.iter().filter(|&&id| !bound.statement_may_fault(id)) {
        let outermost = block.loops_round(id)[0];
        let is_unchanged = |origin: TensorId| {
            live.iter().all(|&own| {
                block.origin(own) != origin || !block.loops_round(own).contains(&outermost)
            })
        };
        let mut copier = Copier::default();
        for (read, order) in transposed_matrices(bound, &free, id) {
            let Op::Read { tensor, .. } = block.node(read).op else { continue };
            if is_unchanged(block.origin(tensor)) && bound.volume_of(&order) >= cores.step_points {
                let builder = builder.get_or_insert_with(|| Builder::resume(block.clone()));
                let axes: Vec<_> = order.into_iter().map(|index| vec![index]).collect();
                let (positions, name) =
                    (builder.exact_positions(&axes), format!("a copy of `{}`", block.name(tensor)));
                let copy =
                    builder.ahead_of_loop(outermost, |own| own.derived_local(&name, axes, read));
                copier.reads.insert(read, (copy, positions));
            }
        }
        if let Some(builder) = builder.as_mut().filter(|_| !copier.reads.is_empty()) {
            builder.block.tensors[id.get()] = copier.as_written(builder, id);
        }
    }
    for (number, &result) in block.results.iter().enumerate() {
        let elements = bound.shape_of(result).ok()?.into_iter().product::<usize>();
        let is_swept = |&id: &TensorId| {
            block.origin(id) == block.origin(result)
                && bound.volume_of(&block.tensor(id).indices()).saturating_mul(passes(id))
                    / LEAST_PASSES
                    >= elements
        };
        if elements >= cores.step_points && repeated.iter().any(is_swept) {
            let builder = builder.get_or_insert_with(|| Builder::resume(block.clone()));
            builder.block.results[number] = builder.copy_of(result);
        }
    }
    builder.map(Builder::finish)
}

/// The reads of operands in a statement's sums of products, if their memory runs along the sum.
/// With each, its indices in the order that puts a kept one along the lanes.
fn transposed_matrices(
    bound: &Bound<'_>,
    free: &[Vec<IndexId>],
    id: TensorId,
) -> Vec<(NodeId, Vec<IndexId>)> {
    let (block, mut all) = (bound.block, Vec::new());
    for node in block.reachable(block.roots(id)) {
        let Op::Reduce { reducer: Reducer::Sum, over, body } = &block.node(node).op else {
            continue;
        };
        let Op::Map(Function::Mul, factors) = &block.node(*body).op else { continue };
        for (matrix, other) in [(factors[0], factors[1]), (factors[1], factors[0])] {
            let Op::Read { tensor, positions, fill: None } = &block.node(matrix).op else {
                continue;
            };
            let Tensor::Operand(operand) = *block.tensor(*tensor) else { continue };
            let (given, mut order) =
                (&bound.signature.operands[operand], free[matrix.get()].clone());
            let mut contiguous = positions.iter().zip(given.strides).filter(|own| *own.1 == 1);
            let is_along_sum = contiguous
                .any(|own| bound.lone_index(own.0).is_some_and(|own| over.contains(&own.0)));
            let is_plain = bound.volume_of(&order) <= given.shape.iter().product()
                && order
                    .iter()
                    .all(|&index| !bound.is_step(index) && block.bounds(index).is_whole());
            let kept = order
                .iter()
                .filter(|index| !free[other.get()].contains(index) && !over.contains(index));
            if let Some(&lanes) =
                kept.max_by_key(|&&index| bound.size(index)).filter(|_| is_along_sum && is_plain)
            {
                order.sort_by_key(|index| (*index == lanes, !over.contains(index)));
                all.push((matrix, order));
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn a_matrix_is_transposed_once_if_many_steps_would_do_so() {
        let is_copied = |(steps, matrix): (usize, &str)| {
            let source = format!("for t in 0..{steps} {{ h[u] = tanh(h[k] * r[{matrix}]); }}");
            Case::new(&source, "h: f32 128, r: f32 128 128").routine().contains("a copy of `r`")
        };
        assert_eq!([(50, "u, k"), (50, "k, u"), (3, "u, k")].map(is_copied), [true, false, false]);
    }
}
