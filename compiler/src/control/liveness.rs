//! Which statements of a block with loops must run.

use indicial_ir::{Block, Coordinate, IndexId, Op, Position, Tensor, TensorId};
use rustc_hash::FxHashSet;

use super::facts::{origins_read, origins_used};
use crate::Bound;

/// All that the user wrote, and what results and operands need, in order. A tape that no derivative reads is
/// not among them.
pub fn live_statements(block: &Block) -> Vec<TensorId> {
    let computes =
        |id: &TensorId| matches!(block.tensor(*id), Tensor::Local { .. } | Tensor::Update(_));
    let all: Vec<_> = block.ids().filter(computes).collect();
    let mut origins: FxHashSet<_> = block.results.iter().map(|&id| block.origin(id)).collect();
    origins.extend(block.ids().filter(|&id| matches!(block.tensor(id), Tensor::Operand(_))));
    let (mut live, mut before) = (FxHashSet::default(), usize::MAX);
    while std::mem::replace(&mut before, live.len()) != live.len() {
        for &id in all.iter().rev() {
            let is_needed = !block.tensor(id).is_derived() || origins.contains(&block.origin(id));
            if is_needed && live.insert(id) {
                origins.extend(origins_used(block, id));
            }
        }
    }
    all.into_iter().filter(|id| live.contains(id)).collect()
}

/// Those, but for the fills of locals that a loop then overwrites.
pub fn needed_statements(bound: &Bound<'_>) -> Vec<TensorId> {
    let live = live_statements(bound.block);
    let needed = (0..live.len()).filter(|&n| !is_overwritten(bound, live[n], &live[n + 1..]));
    needed.map(|n| live[n]).collect()
}

/// Whether `id` is a constant, of which a loop writes every element before anything reads one.
fn is_overwritten(bound: &Bound<'_>, id: TensorId, later: &[TensorId]) -> bool {
    let block = bound.block;
    let Tensor::Local { body, axes, .. } = block.tensor(id) else { return false };
    let is_whole = |index: &IndexId| block.bounds(*index).is_whole();
    let is_constant = |node| matches!(block.node(node).op, Op::Literal(_) | Op::Cast(_));
    if !block.reachable(vec![*body]).into_iter().all(is_constant)
        || !axes.iter().flatten().all(is_whole)
    {
        return false;
    }
    let mut users = later.iter().copied().filter(|&own| origins_used(block, own).contains(&id));
    let Some(writer) = users.next().filter(|&own| !origins_read(block, own).contains(&id)) else {
        return false;
    };
    let loops = block.loops_round(writer).split_off(block.loops_round(id).len());
    let (Tensor::Update(update), Some(outermost), Ok(shape)) =
        (block.tensor(writer), loops.first(), bound.shape_of(id))
    else {
        return false;
    };
    let mut unused = update.indices.clone();
    unused.extend(loops.iter().map(|&own| block.loops[own].index));
    let mut take = |index| unused.iter().position(|&own| own == index).map(|at| unused.remove(at));
    let mut covers = |(position, &length): (&Position, &usize)| {
        let Coordinate::Affine(affine) = position.coordinate else { return false };
        let affine = &block.affines[affine.get()];
        let step = bound.lone_index(position).and_then(|(index, offset)| {
            let steps = bound
                .constant_steps(*loops.iter().find(|&&own| block.loops[own].index == index)?)?;
            Some(steps.start + offset..steps.end + offset)
        });
        let is_exact = affine.is_exact && affine.terms.iter().all(|term| !bound.is_step(term.0));
        (is_exact || step == Some(0..length as i128))
            && affine.terms.iter().all(|term| take(term.0).is_some())
    };
    update.operator.is_none()
        && update.indices.iter().all(is_whole)
        && update.positions.iter().zip(&shape).all(&mut covers)
        && unused.is_empty()
        && users.next().is_none_or(|next| !block.loops_round(next).contains(outermost))
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn a_tape_is_kept_only_if_a_derivative_reads_it() {
        let holds_a_tape = |step: &str| {
            let source = format!(
                "let mut h[u] = x[u]; for t in 0..77 {{ h[u] = {step}; }} let l = sum[u](h[u]); grad(l, x)"
            );
            Case::new(&source, "x: f32 5").routine().contains("f32 [77, 5]")
        };
        assert_eq!(["sin(h[u])", "2 * h[u]"].map(holds_a_tape), [true, false]);
    }
}
