//! Delays the updates of an elimination such as Floyd-Warshall's, as a blocked factorisation does.
//!
//! Step `k` changes a whole matrix, but later steps read only their own row and column of it. So a
//! *round* of steps updates two *panels* that hold those, and then one GEMM updates the matrix. A
//! minimum or a maximum is the same in any order.

use indicial_ir::{
    Block, Bounds, Builder, Copier, Function, IndexId, NodeId, Op, Position, Reducer, Tensor,
    TensorId, Update,
};

use super::Cores;
use super::liveness::live_statements;
use crate::Bound;
use crate::literal::{index, open_loop, position};

/// A loop whose one statement is `d[i, j] min= term`, where that reads only `d[i, k]` and `d[k, j]`.
struct Elimination<'a> {
    statement: TensorId,
    /// The index on each axis of the matrix, which may have batch axes too.
    indices: Vec<IndexId>,
    operator: Function,
    term: NodeId,
    /// The two axes on which the step stands, and the reads of each kind.
    axes: [usize; 2],
    reads: [Vec<NodeId>; 2],
    bound: &'a Bound<'a>,
}

/// None if no loop changes.
pub fn delay_updates(bound: &Bound<'_>, cores: Cores) -> Option<Block> {
    let (block, live, mut builder) = (bound.block, live_statements(bound.block), None);
    let length = (cores.step_points.isqrt() / 2).max(2);
    for number in 0..block.loops.len() {
        let mut body = live.iter().filter(|&&id| block.loops_round(id).contains(&number));
        let (Some(&id), None, Some(steps)) =
            (body.next(), body.next(), bound.constant_steps(number))
        else {
            continue;
        };
        let rounds = (steps.end - steps.start) as usize / length;
        if let Some(elimination) = elimination(bound, number, id).filter(|_| rounds >= 3) {
            let builder = builder.get_or_insert_with(|| Builder::resume(block.clone()));
            elimination.take_in_rounds(builder, number, steps.start, [rounds, length]);
        }
    }
    builder.map(Builder::finish)
}

fn elimination<'a>(bound: &'a Bound<'a>, number: usize, id: TensorId) -> Option<Elimination<'a>> {
    let (block, own) = (bound.block, bound.block.loops[number]);
    let Tensor::Update(update) = block.tensor(id) else { return None };
    let lone = |positions: &[Position]| -> Option<Vec<IndexId>> {
        positions
            .iter()
            .map(|at| bound.lone_index(at).filter(|own| own.1 == 0).map(|own| own.0))
            .collect()
    };
    let read_at = |node: NodeId| match &block.node(node).op {
        Op::Read { tensor, positions, fill: None } if *tensor == update.base => lone(positions),
        _ => None,
    };
    let (indices, shape) = (lone(&update.positions)?, bound.shape_of(id).ok()?);
    let is_whole = |(&index, &size): (&IndexId, &usize)| {
        block.bounds(index).is_whole() && bound.size(index) == size
    };
    let is_plain = block.nesting[id.get()] == Some(number)
        && !own.descends
        && indices == update.indices
        && indices.iter().zip(&shape).all(is_whole)
        && bound.element(update.value) == bound.element_of(id)
        && !bound.statement_may_fault(id);
    let (operator, term) = match (update.operator, &block.node(update.value).op) {
        (Some(operator), _) => (operator, update.value),
        (None, Op::Map(operator, sides)) if sides.len() == 2 => {
            let old = sides.iter().position(|&side| read_at(side).as_ref() == Some(&indices))?;
            (*operator, sides[1 - old])
        }
        _ => return None,
    };
    (is_plain && matches!(operator, Function::Min | Function::Max)).then_some(())?;

    let mut reads = vec![Vec::new(); indices.len()];
    for node in block.reachable(vec![term]) {
        match &block.node(node).op {
            Op::Read { positions, .. } if !positions.is_empty() => {
                let mut at = read_at(node)?;
                let axis = at.iter().position(|&index| index == own.index)?;
                at[axis] = indices[axis];
                (at == indices).then(|| reads[axis].push(node))?;
            }
            Op::Read { .. } | Op::Literal(_) | Op::Map(..) | Op::Select { .. } | Op::Cast(_) => {}
            _ => return None,
        }
    }
    let axes: Vec<_> = (0..reads.len()).filter(|&axis| !reads[axis].is_empty()).collect();
    let axes: [usize; 2] = axes.try_into().ok()?;
    let reads = axes.map(|axis| reads[axis].clone());
    Some(Elimination { statement: id, indices, operator, term, axes, reads, bound })
}

impl Elimination<'_> {
    /// Adds loops for so many rounds of so many steps from the `first`, and leaves the rest to the loop.
    fn take_in_rounds(&self, builder: &mut Builder, number: usize, first: i128, sizes: [usize; 2]) {
        let (block, step) = (self.bound.block, self.bound.block.loops[number].index);
        let entry = block.tensor(self.statement).base().expect("it is an update");
        let before = block.tensor(entry).base().expect("a loop carries its state");
        let name = &block.indices[step.get()].name;
        let after = builder
            .ahead_of_loop(number, |builder| self.rounds(builder, name, before, first, sizes));
        builder.block.tensors[entry.get()] = Tensor::Carried { base: after, is_entry: true };
        let start = position(builder, &[], first + (sizes[0] * sizes[1]) as i128);
        builder.block.indices[step.get()].bounds.start = Some(start.coordinate);
    }

    /// Gives the last version of the matrix.
    fn rounds(
        &self,
        builder: &mut Builder,
        name: &str,
        matrix: TensorId,
        first: i128,
        [rounds, length]: [usize; 2],
    ) -> TensorId {
        let ty = builder.element_type(matrix);
        let round = open_loop(builder, "round", rounds);
        let mut panels = self.axes.map(|axis| {
            let (own, mut positions) = (index(builder, name, length), self.positions(builder));
            positions[axis] = position(builder, &[(round, length), (own, 1)], first);
            let body = builder.read_at(matrix, positions, ty);
            let axes = in_panel(self.indices.clone(), axis, own).into_iter().map(|own| vec![own]);
            let label = format!("a panel of `{}`", self.bound.block.name(matrix));
            builder.derived_local(&label, axes.collect(), body)
        });

        // The first line of each panel needs nothing, and a reduction of no terms has no value.
        let step = open_loop(builder, name, length - 1);
        for (side, axis) in self.axes.into_iter().enumerate() {
            let (earlier, mut positions) = (index(builder, name, length), self.positions(builder));
            let end = position(builder, &[(step, 1)], 1);
            builder.block.indices[earlier.get()].bounds =
                Bounds { end: Some(end.coordinate), ..Bounds::default() };
            let written = in_panel(positions.clone(), axis, end);
            positions[axis] = position(builder, &[(round, length), (step, 1)], first + 1);
            let value = self.reduced(builder, panels, earlier, &positions);
            let indices = [&self.indices[..axis], &self.indices[axis + 1..]].concat();
            panels[side] = self.write(builder, panels[side], indices, written, value);
        }
        builder.close_loop();

        let (each, positions) = (index(builder, name, length), self.positions(builder));
        let value = self.reduced(builder, panels, each, &positions);
        let after = self.write(builder, matrix, self.indices.clone(), positions, value);
        builder.close_loop();
        after
    }

    fn positions(&self, builder: &mut Builder) -> Vec<Position> {
        self.indices.iter().map(|&own| position(builder, &[(own, 1)], 0)).collect()
    }

    /// The best term of some `steps` of a round, for the element of the matrix `at` these positions.
    fn reduced(
        &self,
        builder: &mut Builder,
        panels: [TensorId; 2],
        steps: IndexId,
        at: &[Position],
    ) -> NodeId {
        let (mut copier, step) = (Copier::default(), position(builder, &[(steps, 1)], 0));
        for ((reads, axis), panel) in self.reads.iter().zip(self.axes).zip(panels) {
            copier.reads.extend(
                reads.iter().map(|&read| (read, (panel, in_panel(at.to_vec(), axis, step)))),
            );
        }
        let body = copier.node(builder, self.term);
        let reducer = if self.operator == Function::Min { Reducer::Min } else { Reducer::Max };
        builder.block.push(Op::Reduce { reducer, over: vec![steps], body }, builder.type_of(body))
    }

    fn write(
        &self,
        builder: &mut Builder,
        base: TensorId,
        indices: Vec<IndexId>,
        positions: Vec<Position>,
        value: NodeId,
    ) -> TensorId {
        let operator = Some(self.operator);
        builder.tensor(Tensor::Update(Update {
            base,
            indices,
            positions,
            operator,
            value,
            derived: false,
        }))
    }
}

/// A panel has the steps first, in place of one `axis` of the matrix.
fn in_panel<T>(mut axes: Vec<T>, axis: usize, step: T) -> Vec<T> {
    axes[axis] = step;
    axes[..=axis].rotate_right(1);
    axes
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn only_an_extreme_of_a_row_and_a_column_is_delayed() {
        let is_delayed = |step: &str| {
            let source = format!("for k in .. {{ {step}; }}");
            Case::new(&source, "d: f32 200 200").routine().contains("blocked")
        };
        assert!(is_delayed("d[i, j] min= d[i, k] + d[k, j]"));
        assert!(is_delayed("d[i, j] = max(min(d[k, j], d[i, k]), d[i, j])"));
        for other in [
            "d[i, j] += d[i, k] * d[k, j]",
            "d[i, j] min= d[i, k] + d[j, k]",
            "d[i, j] min= d[i, k] + d[k, j] * d[i, j]",
            "d[i, j] min= d[i, k] + d[k, j] * k as f32",
        ] {
            assert!(!is_delayed(other), "{other}");
        }
    }
}
