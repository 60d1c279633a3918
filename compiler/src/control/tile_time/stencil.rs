//! Recognises a loop whose steps pass values only between nearby *rows*, the positions of one axis.

use std::collections::BTreeMap;

use indicial_ir::{Coordinate, Edge, IndexId, Op, Position, Tensor, TensorId};

use crate::Bound;
use crate::control::facts::accesses;

pub struct Stencil {
    pub statements: Vec<(TensorId, Sweep)>,
    /// The first versions that have rows, each with that axis.
    pub axes: BTreeMap<TensorId, usize>,
    /// The most rows that any of those has.
    pub rows: usize,
    /// How many rows a value can travel in one step.
    pub reach: usize,
    /// How many rows at each end are not treated as the rest are.
    pub margin: usize,
}

/// The rows that a statement takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Sweep {
    Along(IndexId),
    /// Fixed ones, as for a boundary condition.
    First,
    Last,
    Nothing,
}

/// The `statements` of a loop as a stencil along one axis of one tensor, if they are that.
pub fn stencil(
    bound: &Bound<'_>,
    statements: &[TensorId],
    seed: (TensorId, usize),
) -> Option<Stencil> {
    let (mut axes, mut indices, mut before) =
        (BTreeMap::from([seed]), vec![None; statements.len()], 0);
    while std::mem::replace(&mut before, axes.len()) != axes.len() {
        for (&id, index) in statements.iter().zip(&mut indices) {
            let (all, own) = (indices_on_axes(bound, id), bound.block.tensor(id).indices());
            let mut on_rows =
                all.iter().filter_map(|(origin, at)| Some(&at[*axes.get(origin)?])).flatten();
            *index = on_rows.find(|index| own.contains(index)).copied();
            for (origin, at) in &all {
                if let Some(axis) =
                    at.iter().position(|own| index.is_some_and(|index| own.contains(&index)))
                {
                    axes.entry(*origin).or_insert(axis);
                }
            }
        }
    }
    let lengths = axes.iter().map(|(&id, &axis)| Some(bound.shape_of(id).ok()?[axis]));
    let lengths: Vec<_> = lengths.collect::<Option<_>>()?;
    let rows = *lengths.iter().max()?;
    let margin = rows - lengths.iter().min()?;
    let mut stencil = Stencil { statements: Vec::new(), axes, rows, reach: 0, margin };
    for (&id, index) in statements.iter().zip(indices) {
        is_local(bound, id, index).then_some(())?;
        let sweep = match index {
            Some(index) => stencil.sweep(bound, id, index)?,
            None => stencil.boundary(bound, id)?,
        };
        stencil.statements.push((id, sweep));
    }
    Some(stencil)
}

/// The first version of what a statement writes and of each read, with the indices on each axis.
fn indices_on_axes(bound: &Bound<'_>, id: TensorId) -> Vec<(TensorId, Vec<Vec<IndexId>>)> {
    let block = bound.block;
    let indices = |at: &Position| match at.coordinate {
        Coordinate::Affine(own) => {
            block.affines[own.get()].terms.iter().map(|term| term.0).collect()
        }
        Coordinate::Gathered(_) => Vec::new(),
    };
    let defined = match block.tensor(id) {
        Tensor::Local { axes, .. } => Some((id, axes.clone())),
        _ => None,
    };
    let others = accesses(block, id)
        .into_iter()
        .map(|(origin, at)| (origin, at.iter().map(indices).collect()));
    defined.into_iter().chain(others).collect()
}

/// Whether a statement is the same at every step, and for every value of its index along the `rows`.
fn is_local(bound: &Bound<'_>, id: TensorId, rows: Option<IndexId>) -> bool {
    let (block, tensor) = (bound.block, bound.block.tensor(id));
    let are_fixed = |indices: &[IndexId]| {
        indices
            .iter()
            .flat_map(|&own| block.bounds(own).iter())
            .all(|own| bound.constant(own).is_some())
    };
    let is_plain = |node| match &block.node(node).op {
        Op::Index(index) => Some(*index) != rows && !bound.is_step(*index),
        Op::Reduce { over, .. } => are_fixed(over),
        Op::Call(..) | Op::Cat { .. } | Op::At { .. } => false,
        op => !op.takes_lines(),
    };
    let mut indices = indices_on_axes(bound, id).into_iter().flat_map(|own| own.1).flatten();
    !tensor.is_derived()
        && !matches!(tensor, Tensor::Local { step: true, .. })
        && !bound.statement_may_fault(id)
        && are_fixed(&tensor.indices())
        && !indices.any(|index| bound.is_step(index))
        && block.reachable(block.roots(id)).into_iter().all(is_plain)
}

/// The least and the greatest value of a position, leaving out one `index`, whose coefficient must be 1.
fn offsets(bound: &Bound<'_>, at: &Position, index: IndexId) -> Option<[i128; 2]> {
    let Coordinate::Affine(id) = at.coordinate else { return None };
    let affine = &bound.block.affines[id.get()];
    let (mut ends, mut coefficient) = ([bound.value(affine.offset); 2], 0);
    for &(own, step) in &affine.terms {
        let step = i128::from(i32::try_from(bound.value(step)).ok()?);
        if own == index {
            coefficient += step;
        } else {
            let last = step * bound.size(own) as i128 - step;
            ends = [ends[0].checked_add(last.min(0))?, ends[1].checked_add(last.max(0))?];
        }
    }
    let is_near = ends.iter().all(|&end| i32::try_from(end).is_ok());
    (is_near && coefficient == 1 && at.edge != Some(Edge::Wrap)).then_some(ends)
}

impl Stencil {
    /// Takes in a statement that has an index along the rows.
    fn sweep(&mut self, bound: &Bound<'_>, id: TensorId, index: IndexId) -> Option<Sweep> {
        for (origin, at) in indices_on_axes(bound, id) {
            let found = (0..at.len()).filter(|&axis| at[axis].contains(&index));
            found.eq(self.axes.get(&origin).copied()).then_some(())?;
        }
        let axis = *self.axes.get(&bound.block.origin(id))?;
        let written = match bound.block.tensor(id) {
            Tensor::Update(update) => bound.lone_index(&update.positions[axis])?.1,
            Tensor::Local { axes, .. } => (axes[axis].len() == 1).then_some(0)?,
            _ => return None,
        };
        let mut reach = 0;
        for (origin, at) in accesses(bound.block, id) {
            let Some(&axis) = self.axes.get(&origin) else { continue };
            let ends = offsets(bound, &at[axis], index)?;
            reach = ends.into_iter().map(|end| end.abs_diff(written)).fold(reach, u128::max);
        }
        let visited = bound.visited(index);
        let margins =
            [visited.start as i128 + written, self.rows as i128 - visited.end as i128 - written];
        self.margin = self.margin.max(margins[0].max(margins[1]).try_into().ok()?);
        self.reach = self.reach.checked_add(reach.try_into().ok()?)?;
        Some(Sweep::Along(index))
    }

    /// Takes in a statement that has none.
    fn boundary(&mut self, bound: &Bound<'_>, id: TensorId) -> Option<Sweep> {
        let block = bound.block;
        let mut rows = Vec::new();
        for (origin, at) in accesses(block, id) {
            if let Some(&axis) = self.axes.get(&origin) {
                rows.push(usize::try_from(bound.constant(at[axis].coordinate)?).ok()?);
                at[axis].edge.is_none().then_some(())?;
            }
        }
        let has_rows = self.axes.contains_key(&block.origin(id));
        if block.tensor(id).base().is_none() {
            return (rows.is_empty() && !has_rows).then_some(Sweep::Nothing);
        }
        let (first, last) = (*rows.iter().min()?, *rows.iter().max()?);
        let (margin, sweep) = match last < self.rows / 2 {
            true => (last + 1, Sweep::First),
            false => (self.rows.checked_sub(first)?, Sweep::Last),
        };
        self.margin = self.margin.max(margin);
        has_rows.then_some(sweep)
    }
}

/// Each position as an index and an offset, if all are that.
fn lone_indices(bound: &Bound<'_>, positions: &[Position]) -> Option<Vec<(IndexId, i128)>> {
    positions.iter().map(|at| bound.lone_index(at)).collect()
}

/// Whether a statement writes each element once, from others of the same tensor, and so needs a second copy.
pub fn reads_around_itself(bound: &Bound<'_>, id: TensorId) -> bool {
    let (block, Tensor::Update(update)) = (bound.block, bound.block.tensor(id)) else {
        return false;
    };
    let written = lone_indices(bound, &update.positions);
    let mut own = accesses(block, id).into_iter().filter(|own| own.0 == block.origin(id));
    written.is_some() && own.any(|own| lone_indices(bound, own.1) != written)
}
