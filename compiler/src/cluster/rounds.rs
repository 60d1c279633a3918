//! Finds the loops that can take several steps between exchanges, for no more bytes in all.
//!
//! In one *round*, a process takes the steps on its part as if that were the whole grid, so its loop
//! can keep bands in cache. Errors spread in from each cut. A small copy of the rows on both sides of
//! the cut takes the same steps, and its middle replaces the rows that are wrong.

use indicial_ir::{Coordinate, Edge, Item, Op, Position, Tensor, TensorId};
use rustc_hash::FxHashMap;

use super::draft::{Along, Draft, Span, length};
use super::reach::WHOLE;
use super::windows::Need;

/// A part has at least this many rows for each row of its halos, so that the copies add little work.
const ROWS_PER_HALO_ROW: usize = 12;
/// Fewer do not repay the copies, and more are no faster.
const STEPS_IN_ROUND: std::ops::RangeInclusive<usize> = 4..=32;

/// A loop whose steps pass values only between nearby rows of one split tensor.
#[derive(Clone)]
pub struct Stencil {
    pub state: TensorId,
    /// How many rows before it, and after it, a row depends on after one step.
    pub reach: [usize; 2],
    /// In all, and in each round.
    pub steps: usize,
    pub round: usize,
}

impl Draft<'_> {
    pub fn stencil(&self, number: usize, body: &[Item]) -> Option<Stencil> {
        let (block, index) = (self.block(), self.block().loops[number].index);
        let statements =
            body.iter().map(|item| if let Item::Statement(id) = item { Some(*id) } else { None });
        let mut statements: Vec<_> = statements.collect::<Option<_>>()?;
        statements.retain(|&id| !block.tensor(id).roots().is_empty());
        let state =
            block.origin(*statements.iter().find(|&&id| block.tensor(id).base().is_some())?);
        let split = self.split(state).filter(|_| self.has_fixed_range(index))?;

        // The rows of the state that a row of each tensor depends on, counted from its own.
        let (mut sources, mut fixed_rows) = (FxHashMap::from_iter([(state, 0..1)]), Vec::new());
        for &id in &statements {
            let is_write = block.tensor(id).base().is_some();
            (self.is_alike_at_each_step(id) && (!is_write || block.origin(id) == state))
                .then_some(())?;
            match self.shares.get(&id).map(|share| share.along) {
                None => self
                    .accesses_of(id)
                    .iter()
                    .all(|own| self.split(own.origin).is_none())
                    .then_some(())?,
                Some(Along::Row) => fixed_rows.push(self.fixed_rows(id, state)?),
                Some(_) => {
                    let (written, reads) = self.offsets(id)?;
                    let each = reads.iter().map(|(origin, first)| {
                        let source = sources.get(origin)?;
                        Some(
                            source.start + first.start - written
                                ..source.end + first.end - 1 - written,
                        )
                    });
                    let mut all: Vec<_> = each.collect::<Option<_>>()?;
                    all.extend(is_write.then(|| sources[&state].clone()));
                    sources.insert(block.origin(id), all.into_iter().reduce(hull)?);
                }
            }
        }
        let reach = [length(&(sources[&state].start..0)), length(&(1..sources[&state].end))];
        let (halo, cuts) = (reach[0].checked_add(reach[1])?, &split.cuts[1..self.call.processes]);
        let least = (0..self.call.processes).map(|process| split.part(process).len()).min()?;
        let steps = length(&self.values(index, &WHOLE));
        let round =
            (least / ROWS_PER_HALO_ROW).checked_div(halo)?.min(steps).min(*STEPS_IN_ROUND.end());
        let margin = (2 * round * halo) as i128;
        let is_clear = |rows: &Span| {
            cuts.iter()
                .all(|&cut| rows.end + margin <= cut as i128 || cut as i128 + margin <= rows.start)
        };
        let is_worthwhile =
            STEPS_IN_ROUND.contains(&round) && halo * cuts.len() <= self.rows_sent(&statements)?;
        (is_worthwhile && fixed_rows.iter().all(is_clear)).then_some(Stencil {
            state,
            reach,
            steps,
            round,
        })
    }

    /// And whether it does no harm to run it on rows that are wrong.
    fn is_alike_at_each_step(&self, id: TensorId) -> bool {
        let (block, tensor) = (self.block(), self.block().tensor(id));
        let has_step =
            |own: &Position| matches!(own.coordinate, Coordinate::Affine(at) if self.has_step(at));
        let moves = |positions: &[Position]| positions.iter().any(has_step);
        let is_plain = |node| match &block.node(node).op {
            Op::Index(index) => !block.indices[index.get()].is_step,
            Op::Read { positions, .. } => !moves(positions),
            Op::Call(..) => false,
            op => op.binders().iter().all(|&index| self.has_fixed_range(index)),
        };
        !self.statement_may_fault(id)
            && !matches!(tensor, Tensor::Update(update) if moves(&update.positions))
            && tensor.indices().into_iter().all(|index| self.has_fixed_range(index))
            && block.reachable(block.roots(id)).into_iter().all(is_plain)
    }

    /// The row that a statement writes when its shared index is 0, and those that it then reads of
    /// each split tensor. None unless all move one row at a time with that index.
    pub fn offsets(&self, id: TensorId) -> Option<(i128, Vec<(TensorId, Span)>)> {
        let (axis, Along::Left(index)) = (self.split(id)?.axis, self.shares.get(&id)?.along) else {
            return None;
        };
        let first = |position: Position, shared: &[_]| match (position.coordinate, position.edge) {
            (Coordinate::Affine(affine), None | Some(Edge::Clamp)) => {
                let (step, first) = self.slope(affine, shared);
                (step == 1 && !first.is_empty()).then_some(first)
            }
            _ => None,
        };
        let written = match self.block().tensor(id) {
            Tensor::Update(update) => {
                first(update.positions[axis], &[index]).filter(|own| length(own) == 1)?.start
            }
            Tensor::Local { axes, .. } if axes[axis].len() == 1 => 0,
            _ => return None,
        };
        let reads = self.accesses_of(id).into_iter().filter_map(|access| {
            let position = self.positions(&access)[self.split(access.origin)?.axis];
            Some(first(position, &access.shared).map(|first| (access.origin, first)))
        });
        Some((written, reads.collect::<Option<_>>()?))
    }

    /// All that a write of one row uses, as a boundary condition does, if those are of the state.
    pub fn fixed_rows(&self, id: TensorId, state: TensorId) -> Option<Span> {
        let (axis, Tensor::Update(update)) = (self.split(state)?.axis, self.block().tensor(id))
        else {
            return None;
        };
        let reads = self.accesses_of(id).into_iter().filter(|own| self.split(own.origin).is_some());
        let positions = reads.map(|own| (own.origin == state).then(|| self.positions(&own)[axis]));
        let rows =
            positions.chain([Some(update.positions[axis])]).map(|position| match position? {
                Position { coordinate: Coordinate::Affine(affine), edge: None } => {
                    Some(self.hull(affine, &WHOLE))
                }
                _ => None,
            });
        rows.collect::<Option<Vec<_>>>()?.into_iter().reduce(hull)
    }

    /// By all the processes, for one step at a time. No write need come between two needs of one
    /// tensor, which then share their rows, so only the greater counts.
    fn rows_sent(&self, statements: &[TensorId]) -> Option<usize> {
        let (mut total, mut held) = (0, FxHashMap::<TensorId, usize>::default());
        for &id in statements {
            for (origin, need) in self.needs(id) {
                let Need::Rows(lists) = need else { return None };
                let (rows, held) = (
                    lists.iter().flatten().map(|rows| rows.len()).sum::<usize>(),
                    held.entry(origin).or_default(),
                );
                total += rows.saturating_sub(*held);
                *held = rows.max(*held);
            }
            held.remove(&self.block().origin(id));
        }
        Some(total)
    }
}

fn hull(a: Span, b: Span) -> Span {
    a.start.min(b.start)..a.end.max(b.end)
}
