//! Where a read of a split tensor finds its rows: in the process's part, a halo, or a copy of several.

use crate::literal;
use std::ops::Range;

use indicial_ir::{IndexId, Literal, NodeId, Op, Part, Position, TensorId, unmerged};

use super::Writer;
use crate::Split;
use crate::cluster::Slot;
use crate::cluster::draft::{Span, span};
use crate::cluster::reach::{Scope, Shared};
use crate::cluster::schedule::Copies;
use crate::cluster::windows::Window;

/// Rows of a split tensor that lie together in one slot.
pub struct Piece {
    slot: Slot,
    /// All that the slot has, and those that are wanted.
    held: Range<usize>,
    rows: Range<usize>,
    is_reversed: bool,
}

impl Writer<'_> {
    /// A tensor that has the rows which a position takes, and where they are on the whole axis.
    pub(super) fn source(
        &mut self,
        read: NodeId,
        tensor: TensorId,
        split: &Split,
        position: &mut Position,
    ) -> (TensorId, Span) {
        let (draft, origin) = (self.draft, self.draft.block().origin(tensor));
        if let Some((_, rows)) = self.held_rows(tensor).filter(|_| self.tile.is_some()) {
            return (self.own(tensor), rows);
        }
        let copies = self.context.copies[&self.statement].get(&origin);
        if let Some(slot) = copies.and_then(|copies| copies.whole) {
            return (self.rows(tensor, split, slot, split.rows()), span(0..split.rows()));
        }

        let shared: Shared = self
            .scope
            .iter()
            .map(|own| own.index)
            .filter(|&index| self.part(index).is_some())
            .collect();
        let part = shared.first().and_then(|&index| self.part(index)).unwrap_or(0..0);
        let window = (!self.is_idle).then(|| {
            draft.window(read, &Scope { shared: &shared, part }).expect("it was not gathered")
        });
        let Some(window) = window.filter(|window| !window.runs.is_empty()) else {
            return (self.joined_rows(tensor, split, &[]), 0..0);
        };
        position.edge.take_if(|_| window.repeats);
        match &self.pieces(tensor, &window, copies)[..] {
            [only]
                if !only.is_reversed
                    && (only.slot != draft.slot(tensor) || self.overwritten != Some(origin)) =>
            {
                let start = window.span.start - (only.rows.start - only.held.start) as i128;
                (
                    self.rows(tensor, split, only.slot, only.held.len()),
                    start..start + only.held.len() as i128,
                )
            }
            pieces => (self.joined_rows(tensor, split, pieces), window.span),
        }
    }

    /// So many rows of a tensor, in a slot.
    fn rows(&mut self, tensor: TensorId, split: &Split, slot: Slot, rows: usize) -> TensorId {
        let held = self.draft.held(tensor);
        self.version(slot, &held.name, held.element, split.with_rows(&held.shape, rows))
    }

    /// A local that has the pieces end to end.
    pub(super) fn joined_rows(
        &mut self,
        tensor: TensorId,
        split: &Split,
        pieces: &[Piece],
    ) -> TensorId {
        let held = self.draft.held(tensor);
        let shape = split.with_rows(&held.shape, pieces.iter().map(|piece| piece.rows.len()).sum());
        let indices = self.row_indices(&shape);
        let parts = pieces.iter().map(|piece| {
            let (tensor, index) = (
                self.rows(tensor, split, piece.slot, piece.held.len()),
                self.row_indices(&[piece.rows.len()])[0],
            );
            let (step, first) =
                if piece.is_reversed { (-1, piece.rows.end - 1) } else { (1, piece.rows.start) };
            let (terms, offset) = (
                vec![(index, self.literal(step))],
                self.literal((first - piece.held.start) as i128),
            );
            let mut positions = self.builder.exact_positions(&unmerged(&indices));
            positions[split.axis] = self.builder.affine_position(terms, offset);
            Part {
                index,
                body: self.push(Op::Read { tensor, positions, fill: None }, held.element),
            }
        });
        let parts: Vec<_> = parts.collect();
        let along = indices[split.axis];
        let op = if parts.is_empty() {
            Op::Literal(Literal::Integer(0))
        } else {
            Op::Cat { along, parts }
        };
        let body = self.push(op, held.element);
        self.builder.derived_local(&held.name, unmerged(&indices), body)
    }

    /// Zeros with the name and the whole shape of a tensor. Nothing stores them.
    pub(super) fn blank(&mut self, tensor: TensorId) -> TensorId {
        let held = self.draft.held(tensor);
        let (indices, ty) = (self.row_indices(&held.shape), self.builder.fixed(held.element));
        self.builder.zeros(&held.name, unmerged(&indices), ty)
    }

    pub(super) fn row_indices(&mut self, shape: &[usize]) -> Vec<IndexId> {
        shape.iter().map(|&size| literal::index(&mut self.builder, "row", size)).collect()
    }

    /// Finds the rows of a window in this process's part and its halos.
    pub(super) fn pieces(
        &self,
        tensor: TensorId,
        window: &Window,
        copies: Option<&Copies>,
    ) -> Vec<Piece> {
        let part = self
            .draft
            .split(tensor)
            .map(|split| (split.part(self.draft.call.process), self.draft.slot(tensor)));
        let held = copies.into_iter().flat_map(|own| &own.halos).chain(&part);
        let mut all = Vec::new();
        for run in &window.runs {
            let (mut at, first) = (run.rows.start, all.len());
            while at < run.rows.end {
                let (held, slot) = held
                    .clone()
                    .find(|own| own.0.contains(&at))
                    .expect("the row has been sent")
                    .clone();
                let rows = at..run.rows.end.min(held.end);
                at = rows.end;
                all.push(Piece { slot, held, rows, is_reversed: run.is_reversed });
            }
            if run.is_reversed {
                all[first..].reverse();
            }
        }
        all
    }
}
