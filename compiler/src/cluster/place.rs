//! Decides which locals are split, and which points of each statement a process takes.
//!
//! The owner of a row computes it. A tensor that some statement cannot write in that way is whole.

use indicial_ir::{AffineId, Coordinate, Function, IndexId, Tensor, TensorId, Update};
use rustc_hash::FxHashMap;

use super::Wanted;
use super::draft::{Along, Draft, Home, Share, Span, overlap, span};
use super::reach::{Scope, moved_cuts};
use crate::Split;

/// Splits each result as it is wanted, and each other local as the largest tensor that it runs along.
pub fn follow_operands(draft: &mut Draft<'_>) {
    let results = draft.block().results.iter().map(|&result| draft.block().origin(result));
    let wanted: FxHashMap<_, _> = results.zip(draft.call.results).rev().collect();
    let (statements, mut has_changed) = (draft.statements(), true);
    // A local that starts as zeros learns of its split from a later write, so this repeats.
    while std::mem::take(&mut has_changed) {
        for &id in &statements {
            let origin = draft.block().origin(id);
            let new = match (draft.homes.get(&origin), wanted.get(&origin)) {
                (Some(Home::Split(split)), _) if draft.share(id, split).is_none() => {
                    Some(Home::Whole)
                }
                (Some(_), _) => None,
                (None, Some(Wanted::Exactly(split))) => Some(Home::Split(split.clone())),
                (None, Some(&&Wanted::Along(axis))) => {
                    Some(Home::Split(draft.split_along(id, axis)))
                }
                (None, _) => draft.followed(id, None).map(Home::Split),
            };
            has_changed |= new.is_some();
            draft.homes.extend(new.map(|home| (origin, home)));
        }
    }
    for id in statements {
        let share = draft.split(id).and_then(|split| draft.share(id, split));
        draft.shares.extend(share.map(|share| (id, share)));
    }
}

/// Copies each result that is not where it is wanted, or that is returned twice.
pub fn deliver_results(draft: &mut Draft<'_>) {
    for (number, wanted) in draft.call.results.iter().enumerate() {
        let result = draft.block().results[number];
        let split = match (wanted, draft.split(result)) {
            (Wanted::Whole | Wanted::WholeOrTerms, _) => None,
            (Wanted::Any, found) => found.cloned(),
            (&Wanted::Along(axis), Some(found)) if found.axis == axis => Some(found.clone()),
            (&Wanted::Along(axis), _) => Some(draft.usual_split(axis, draft.shape(result)[axis])),
            (Wanted::Exactly(split), _) => Some(split.clone()),
        };
        if split.as_ref() == draft.split(result)
            && !draft.block().results[..number].contains(&result)
        {
            continue;
        }
        let indices = draft.indices_of(result);
        let body = draft.read(result, &indices);
        let copy = draft.define(result, &indices, body, false);
        draft.builder.block.results[number] = copy;
        if let Some(split) = split {
            draft.place(&[copy], split).expect("a copy can be split anywhere");
        }
    }
}

/// Splits each local that is made of whole tensors alone, if all its readers run along it alike.
pub fn follow_readers(draft: &mut Draft<'_>) {
    let writers = draft.writers();
    // What its readers so far want of each tensor. None if they differ.
    let mut wishes = FxHashMap::<TensorId, Option<Split>>::default();
    let results = draft.block().results.iter().zip(draft.call.results);
    let placed = results.filter(|own| *own.1 != Wanted::Any);
    wishes.extend(placed.map(|own| (draft.block().origin(*own.0), None)));
    for id in draft.statements().into_iter().rev() {
        let origin = draft.block().origin(id);
        let is_open = !draft.homes.contains_key(&origin);
        // Until its first statement is reached, it is not known how its writes are shared.
        if is_open && id != origin {
            continue;
        } else if is_open && let Some(Some(split)) = wishes.get(&id) {
            draft.place(&writers[&id], split.clone());
        }
        for &reader in if is_open { &writers[&id][..] } else { std::slice::from_ref(&id) } {
            for access in draft.accesses_of(reader).into_iter().filter(|own| own.origin != origin) {
                let shape = draft.shape(access.origin);
                let mut axes = draft.positions(&access).iter().enumerate();
                let wish = axes.find_map(|(axis, position)| {
                    let Coordinate::Affine(affine) = position.coordinate else { return None };
                    (draft.slope(affine, &access.shared).0 == 1).then_some(())?;
                    let Share { along, parts } = draft.shares.get(&reader)?;
                    (draft.size(along.index()?) == shape[axis]).then_some(())?;
                    let starts: Vec<_> =
                        parts.iter().map(|part| part.start as usize).chain([shape[axis]]).collect();
                    let cuts = moved_cuts(&starts, shape[axis], |cut| cut);
                    cuts.is_sorted().then(|| Split { axis, cuts: cuts.into() })
                });
                let known = wishes.entry(access.origin).or_insert_with(|| wish.clone());
                known.take_if(|known| wish.as_ref() != Some(known));
            }
        }
    }
}

impl Draft<'_> {
    /// Splits a tensor, if all its statements can then be shared.
    pub fn place(&mut self, statements: &[TensorId], split: Split) -> Option<()> {
        let shares = statements.iter().map(|&id| Some((id, self.share(id, &split)?)));
        let shares: Vec<_> = shares.collect::<Option<_>>()?;
        self.shares.extend(shares);
        self.homes.insert(statements[0], Home::Split(split));
        Some(())
    }

    /// How to split what a statement writes, on any axis or on just one, to match what it reads.
    pub fn followed(&self, id: TensorId, only: Option<usize>) -> Option<Split> {
        let (shape, roots) = (self.shape(id), self.block().roots(id));
        let axes = (0..shape.len()).filter(|&axis| only.is_none_or(|only| only == axis));
        let each = axes.filter_map(|axis| {
            let (index, step, first) = self.leading_index(id, axis).filter(|own| own.1 > 0)?;
            let lead = self.lead(&roots, index)?;
            let is_exact = step.saturating_mul(self.size(index) as i128) == shape[axis] as i128;
            let middle = if is_exact { 0 } else { first.start.midpoint(first.end - 1) };
            let moved = |cut: i128| cut.saturating_mul(step).saturating_add(middle);
            Some((
                lead.weight,
                Split { axis, cuts: moved_cuts(&lead.cuts, shape[axis], moved).into() },
            ))
        });
        each.rev().max_by_key(|own| own.0).map(|best| best.1)
    }

    fn split_along(&self, id: TensorId, axis: usize) -> Split {
        self.followed(id, Some(axis)).unwrap_or_else(|| {
            let Tensor::Local { axes, .. } = self.block().tensor(id) else {
                unreachable!("a result starts as a local")
            };
            let (leading, rest) = axes[axis].split_at(axes[axis].len().min(1));
            let cuts = self.usual_split(axis, self.volume(leading)).cuts;
            Split { axis, cuts: cuts.iter().map(|cut| cut * self.volume(rest)).collect() }
        })
    }

    /// As an operand of so many rows is split, or else evenly.
    fn usual_split(&self, axis: usize, rows: usize) -> Split {
        match self.call.operands.iter().flatten().find(|split| split.rows() == rows) {
            Some(split) => Split { axis, ..split.clone() },
            None => Split::even(axis, rows, self.call.processes),
        }
    }

    /// The index on the left that moves furthest along an axis of the target, with its step there,
    /// and the rows that its first value writes.
    fn leading_index(&self, id: TensorId, axis: usize) -> Option<(IndexId, i128, Span)> {
        match self.block().tensor(id) {
            Tensor::Local { axes, .. } => {
                let (&index, rest) = axes[axis].split_first()?;
                Some((index, self.volume(rest) as i128, span(0..self.volume(rest))))
            }
            Tensor::Update(update) => {
                let Coordinate::Affine(affine) = update.positions[axis].coordinate else {
                    return None;
                };
                let terms = self.block().affines[affine.get()].terms.iter();
                let each = terms.filter(|term| update.indices.contains(&term.0)).map(|term| {
                    let (step, first) = self.slope(affine, &[term.0]);
                    (term.0, step, first)
                });
                let reach = |own: &(IndexId, i128, Span)| {
                    own.1.saturating_abs().saturating_mul(self.size(own.0) as i128)
                };
                each.filter(|own| own.1 != 0).max_by_key(reach)
            }
            _ => None,
        }
    }

    /// The points that write each process's rows, if a statement can be cut so.
    fn share(&self, id: TensorId, split: &Split) -> Option<Share> {
        let share = match self.block().tensor(id) {
            Tensor::Update(update) => self.share_of_write(id, update, split)?,
            _ => {
                let (index, step, _) =
                    self.leading_index(id, split.axis).filter(|own| own.1 > 0)?;
                let step = step as usize;
                let cuts =
                    split.cuts.iter().map(|cut| cut.is_multiple_of(step).then(|| cut / step));
                Share::between(Along::Left(index), &cuts.collect::<Option<Vec<_>>>()?)
            }
        };
        self.accesses(&self.block().roots(id), share.along.index()).map(|_| share)
    }

    fn share_of_write(&self, id: TensorId, update: &Update, split: &Split) -> Option<Share> {
        let position = update.positions[split.axis];
        let affine = match position.coordinate {
            Coordinate::Affine(id)
                if !self.has_step(id)
                    && (update.derived || !self.is_checked_as_data(&position, split.rows())) =>
            {
                id
            }
            // No plan knows its rows. If all have what it adds, as with a few point sources, all run it.
            _ => {
                let is_whole = self
                    .reads(self.block().roots(id))
                    .into_iter()
                    .all(|own| self.split(own).is_none());
                let spills =
                    is_whole && update.operator == Some(Function::Add) && position.edge.is_none();
                return spills
                    .then(|| Share { along: Along::Row, parts: vec![0..1; self.call.processes] });
            }
        };
        if position.edge.is_some() && self.folds(id, update, split).is_none() {
            return None;
        }
        let along = self.leading_index(id, split.axis).map_or(Along::Row, |own| Along::Left(own.0));
        let (step, first, all) = self.progress(along, affine);
        let parts = (0..self.call.processes)
            .map(|process| overlap(&touching(step, &first, &span(split.part(process))), &all));
        let share = Share { along, parts: parts.collect() };
        (update.operator == Some(Function::Add) || !self.leaves_part(update, split, &share))
            .then_some(share)
    }

    /// The step of a position along what is shared, where it is at first, and all the values of that.
    pub fn progress(&self, along: Along, affine: AffineId) -> (i128, Span, Span) {
        let (step, first) = self.slope(affine, along.index().as_slice());
        along
            .index()
            .map_or((1, first.clone(), 0..1), |index| (step, first, span(0..self.size(index))))
    }

    fn leaves_part(&self, update: &Update, split: &Split, share: &Share) -> bool {
        let Coordinate::Affine(affine) = update.positions[split.axis].coordinate else {
            return true;
        };
        let (shared, all) = (share.along.index(), span(0..split.rows()));
        share.parts.iter().enumerate().filter(|own| !own.1.is_empty()).any(|(process, part)| {
            let scope = Scope { shared: shared.as_slice(), part: part.clone() };
            let rows = overlap(&self.hull(affine, &scope), &all);
            !rows.is_empty() && overlap(&rows, &span(split.part(process))) != rows
        })
    }

    /// Whether some points of a sum write the rows of two processes. Both run those, and each skips
    /// the rows of the other.
    pub fn spills(&self, id: TensorId) -> bool {
        match (self.block().tensor(id), self.split(id)) {
            (Tensor::Update(update), Some(split)) => {
                self.leaves_part(update, split, &self.shares[&id])
            }
            _ => false,
        }
    }
}

/// The values of an index at which a position that is among `first` at 0 can be among the `rows`.
pub fn touching(step: i128, first: &Span, rows: &Span) -> Span {
    let (least, most) = (rows.start - (first.end - 1), rows.end - 1 - first.start);
    let (least, most) = if step > 0 { (least, most) } else { (-most, -least) };
    let size = step.saturating_abs();
    let start = -(-least).div_euclid(size);
    start..if rows.is_empty() { start } else { most.div_euclid(size) + 1 }
}
