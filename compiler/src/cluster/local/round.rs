//! One round of a stencil's steps: on this process's part, and on a copy of the rows at each cut.

use crate::literal;
use indicial_ir::{Item, Op, Tensor, TensorId, Update, unmerged};
use rustc_hash::FxHashMap;

use super::Writer;
use crate::cluster::draft::{Along, Share, Span, length, overlap, span};
use crate::cluster::schedule::Round;
use crate::cluster::windows::Window;

/// While a round is written, the rows that stand for each split tensor.
pub type Tile = FxHashMap<TensorId, Span>;

impl Writer<'_> {
    pub(super) fn round(&mut self, round: &Round, body: &[Item]) {
        let (draft, state) = (self.draft, round.state);
        let split = draft.split(state).expect("a stencil's state is split");
        let (own, [before, after]) =
            (span(split.part(draft.call.process)), round.halo.map(|rows| rows as i128));
        let wrong = [
            (own.start > 0, own.start..own.start + before),
            (own.end < split.rows() as i128, own.end - after..own.end),
        ];
        let wrong =
            wrong.into_iter().filter(|(is_cut, rows)| *is_cut && !rows.is_empty()).map(|own| own.1);
        let part = self.own(state);
        let edges = wrong.map(|wrong| {
            let window = Window::plain(wrong.start - before..wrong.end + after);
            let pieces = self.pieces(state, &window, Some(&round.copies));
            (wrong, self.joined_rows(state, split, &pieces), window.span)
        });
        let edges: Vec<_> = edges.collect();

        let mut latest = self.steps(round, body, part, own.clone());
        for (wrong, copy, rows) in edges {
            let tensor = self.steps(round, body, copy, rows.clone());
            let indices = self.row_indices(&split.with_rows(&draft.shape(state), length(&wrong)));
            let [positions, from] = [&own, &rows].map(|held| {
                let mut positions = self.builder.exact_positions(&unmerged(&indices));
                let (terms, offset) = (
                    vec![(indices[split.axis], self.literal(1))],
                    self.literal(wrong.start - held.start),
                );
                positions[split.axis] = self.builder.affine_position(terms, offset);
                positions
            });
            let value = self
                .push(Op::Read { tensor, positions: from, fill: None }, draft.element_of(state));
            let update =
                Update { base: latest, indices, positions, operator: None, value, derived: false };
            latest = self.builder.tensor(Tensor::Update(update));
        }
        self.versions.insert(draft.slot(state), latest);
    }

    /// Takes the steps on a tensor that has these `rows` of the state, and gives its last version.
    fn steps(&mut self, round: &Round, body: &[Item], first: TensorId, rows: Span) -> TensorId {
        let slot = self.draft.slot(round.state);
        self.versions.insert(slot, first);
        self.tile = Some(Tile::from_iter([(round.state, rows)]));
        literal::open_loop(&mut self.builder, &round.name, round.steps);
        self.items(body);
        self.builder.close_loop();
        self.tile = None;
        self.builder.tensor(Tensor::Carried { base: self.versions[&slot], is_entry: false })
    }

    /// The points of a statement that use only rows of the tile. None if it has no such point.
    pub(super) fn share_of_tile(&mut self, id: TensorId, mut share: Share) -> Option<Share> {
        let (draft, origin) = (self.draft, self.draft.block().origin(id));
        let tile = self.tile.as_mut().expect("a round is being written");
        let Along::Left(index) = share.along else {
            let rows = draft.fixed_rows(id, origin).expect("it is a boundary condition");
            let rows = overlap(&rows, &span(0..draft.split(id)?.rows()));
            return (overlap(&rows, &tile[&origin]) == rows).then_some(share);
        };
        let (written, mut accesses) = draft.offsets(id).expect("it is part of a stencil");
        accesses.extend((origin != id).then_some((origin, written..written + 1)));
        let part =
            accesses.into_iter().fold(span(0..draft.size(index)), |part, (tensor, first)| {
                // At an end of the whole axis, the statement knows what to do.
                let (rows, last) =
                    (&tile[&tensor], draft.split(tensor).map_or(0, |split| split.rows()) as i128);
                let start = if rows.start == 0 { part.start } else { rows.start - first.start };
                let end = if rows.end == last { part.end } else { rows.end - (first.end - 1) };
                overlap(&(start..end), &part)
            });
        if origin == id {
            tile.insert(id, part.clone());
        }
        share.parts[draft.call.process] = part;
        Some(share)
    }

    /// The rows that the latest version of a split tensor has here.
    pub(super) fn held_rows(&self, tensor: TensorId) -> Option<(usize, Span)> {
        let (split, origin) = (self.draft.split(tensor)?, self.draft.block().origin(tensor));
        let rows = self.tile.as_ref().map_or_else(
            || span(split.part(self.draft.call.process)),
            |tile| tile[&origin].clone(),
        );
        Some((split.axis, rows))
    }
}
