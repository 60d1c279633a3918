//! The rows of split tensors that each process must be sent before a statement.

use std::collections::BTreeMap;
use std::ops::Range;

use indicial_ir::{Coordinate, Edge, NodeId, Op, TensorId};

use super::draft::{Along, Draft, Share, Span, length, overlap, span};
use super::reach::{Scope, WHOLE};
use crate::Split;

/// A process that needs more separate stretches of a tensor than this is sent all of it.
const MOST_RUNS: usize = 64;

/// What one position takes of a split axis.
pub struct Window {
    /// If it `repeats`, this may pass the ends of the axis.
    pub span: Span,
    /// Whether the position wraps or reflects, which the `runs` then do for it.
    pub repeats: bool,
    /// The rows that fill the span, in order.
    pub runs: Vec<Run>,
}

pub struct Run {
    pub rows: Range<usize>,
    pub is_reversed: bool,
}

/// For each process, some stretches of rows.
pub type RowsOfEach = Vec<Vec<Range<usize>>>;

/// What a statement must be sent of one tensor.
pub enum Need {
    Whole,
    /// Rows of other processes: in order, and each stretch with one owner.
    Rows(RowsOfEach),
}

impl Window {
    /// Rows that are on the axis.
    pub fn plain(span: Span) -> Self {
        let run = Run { rows: span.start as usize..span.end as usize, is_reversed: false };
        Self { runs: Vec::from_iter((!span.is_empty()).then_some(run)), span, repeats: false }
    }
}

impl Draft<'_> {
    /// That of a read. None if the whole tensor is needed.
    pub fn window(&self, read: NodeId, scope: &Scope<'_>) -> Option<Window> {
        let Op::Read { tensor, ref positions, fill } = self.block().node(read).op else {
            unreachable!("it is a read")
        };
        let split = self.split(tensor).expect("it is of a split tensor");
        let (position, rows) = (&positions[split.axis], split.rows());
        let Coordinate::Affine(affine) = position.coordinate else { return None };
        let (hull, all) = (self.hull(affine, scope), span(0..rows));
        let inside = match position.edge {
            _ if hull.is_empty() => 0..0,
            // An error must name the whole axis.
            _ if fill.is_none() && self.is_checked_as_data(position, rows) => return None,
            None => overlap(&hull, &all),
            Some(_) if rows < 2 => return None,
            Some(Edge::Clamp) => hull.start.clamp(0, all.end - 1)..hull.end.clamp(1, all.end),
            Some(edge) => return repeated(hull, all.end, edge == Edge::Reflect),
        };
        Some(Window::plain(inside))
    }

    /// The values of its shared index that a process visits, or `0..1` if there is no such index.
    pub fn work(&self, share: &Share, process: usize) -> Span {
        let part = &share.parts[process];
        share.along.index().map_or(part.clone(), |index| overlap(&self.values(index, &WHOLE), part))
    }

    /// Whether a process evaluates nothing of a statement.
    pub fn is_idle(&self, id: TensorId, process: usize) -> bool {
        let share = self.shares.get(&id).filter(|share| !matches!(share.along, Along::Reduced(_)));
        // The bounds of one index are checked even if a later one has no values.
        share.is_some_and(|share| self.work(share, process).is_empty())
            && self.block().bounding(&self.block().tensor(id).indices()).is_empty()
    }

    /// By first version. It leaves out the tensors of which each process has all that it reads.
    pub fn needs(&self, id: TensorId) -> BTreeMap<TensorId, Need> {
        let (mut all, share) = (BTreeMap::new(), self.shares.get(&id));
        for access in self.accesses_of(id) {
            let Some(split) = self.split(access.origin) else { continue };
            let need = all
                .entry(access.origin)
                .or_insert_with(|| Need::Rows(vec![Vec::new(); self.call.processes]));
            let Need::Rows(lists) = need else { continue };
            let window = |part| self.window(access.node, &Scope { shared: &access.shared, part });
            let fits = lists.iter_mut().enumerate().filter(|own| !self.is_idle(id, own.0)).all(
                |(process, list)| {
                    let Some(own) = window(share.map_or(0..0, |share| self.work(share, process)))
                    else {
                        return false;
                    };
                    let is_fixed = || window(0..0).is_some_and(|idle| idle.span == own.span);
                    if split.rows() > 1 && length(&own.span) >= split.rows() && is_fixed() {
                        return false;
                    }
                    list.extend(own.runs.into_iter().map(|run| run.rows));
                    *list = foreign(split, process, std::mem::take(list));
                    list.len() <= MOST_RUNS
                },
            );
            if !fits {
                *need = Need::Whole;
            }
        }
        all.retain(|_, need| !matches!(need, Need::Rows(lists) if lists.iter().all(Vec::is_empty)));
        all
    }
}

/// A window on an axis that goes on past its ends, as itself or as its mirror image.
pub fn repeated(span: Span, rows: i128, reflects: bool) -> Option<Window> {
    let period = if reflects { 2 * (rows - 1) } else { rows };
    let (mut at, mut runs) = (span.start, Vec::new());
    while at < span.end {
        let phase = at.rem_euclid(period);
        let is_reversed = phase >= rows;
        let count = (span.end - at).min(if is_reversed { period } else { rows } - phase);
        let first = if is_reversed { period - phase + 1 - count } else { phase };
        runs.push(Run { rows: first as usize..(first + count) as usize, is_reversed });
        at += count;
        (runs.len() <= MOST_RUNS).then_some(())?;
    }
    Some(Window { span, repeats: true, runs })
}

/// The rows that other processes have, each once.
fn foreign(split: &Split, process: usize, mut wanted: Vec<Range<usize>>) -> Vec<Range<usize>> {
    wanted.sort_unstable_by_key(|rows| rows.start);
    let (mut all, mut at) = (Vec::<Range<usize>>::new(), 0);
    for rows in wanted {
        at = at.max(rows.start);
        while at < rows.end {
            let (start, owner) = (at, split.owner(at));
            at = rows.end.min(split.part(owner).end);
            match all.last_mut() {
                _ if owner == process => {}
                Some(last) if last.end == start && split.owner(last.start) == owner => {
                    last.end = at
                }
                _ => all.push(start..at),
            }
        }
    }
    all
}
