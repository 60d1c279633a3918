//! Writes the loops that take a stencil's steps in rounds, one band at a time.

use std::collections::BTreeMap;

use indicial_ir::{Bounds, Builder, Copier, IndexId, Op, Position, Tensor, TensorId, Update};

use super::Bands;
use super::stencil::{Stencil, Sweep, reads_around_itself};
use crate::Bound;
use crate::literal::{axes, index, open_loop, position};

/// By first version.
pub type Versions = BTreeMap<TensorId, TensorId>;

/// Consecutive rows of some tensor.
#[derive(Clone, Copy)]
enum Rows {
    /// From this row.
    From(usize),
    /// From so many rows into a band's window, in the grid.
    InGrid(IndexId, usize),
    /// The ghosts that are kept for a band, or for one of this number.
    Kept(IndexId),
    KeptFor(usize),
}

pub struct Rewriter<'a> {
    pub bound: &'a Bound<'a>,
    pub builder: &'a mut Builder,
    pub stencil: &'a Stencil,
    pub bands: Bands,
}

impl Rewriter<'_> {
    /// Gives the last version of each state.
    pub fn rounds(&mut self, number: usize) -> Versions {
        let (block, Bands { count, height, ghosts, .. }) = (self.bound.block, self.bands);
        let entries = block.ids().filter(|id| block.nesting[id.get()] == Some(number));
        let states = entries.filter_map(|id| match self.builder.block.tensor(id) {
            Tensor::Carried { base, .. } => Some((block.origin(id), *base)),
            _ => None,
        });
        let mut states: Versions = states.collect();
        let name = &block.indices[block.loops[number].index.get()].name;
        open_loop(self.builder, name, self.bands.rounds);
        let mut kept = BTreeMap::new();
        for (&origin, &version) in &states {
            let sides = self.ghosts(origin).map(|(first, rows)| {
                let band = index(self.builder, "band", count);
                self.define(
                    origin,
                    (Some(band), "the ghosts"),
                    rows,
                    Some((version, Rows::InGrid(band, first))),
                )
            });
            kept.insert(origin, sides);
        }

        let band = open_loop(self.builder, "band", count);
        self.builder.block.loops.last_mut().expect("it is open").is_parallel = true;
        let mut windows = self.windows(band, &states, &kept);
        let mut twins = Versions::new();
        for &(id, _) in
            self.stencil.statements.iter().filter(|own| alternates(self.bound, self.stencil, own.0))
        {
            let (origin, rows) = (block.origin(id), self.window_rows(block.origin(id)));
            twins.insert(
                origin,
                self.define(
                    origin,
                    (None, "a window"),
                    rows,
                    Some((windows[&origin], Rows::From(0))),
                ),
            );
        }
        open_loop(self.builder, name, self.bands.steps / 2);
        for &(id, sweep) in [&self.stencil.statements; 2].into_iter().flatten() {
            self.statement(id, sweep, &mut windows, &mut twins);
        }
        self.builder.close_loop();
        for (&origin, version) in &mut states {
            let (window, sides) = (windows[&origin], kept.get_mut(&origin).expect("it is a state"));
            *version = self.copy(
                origin,
                height,
                (*version, Rows::InGrid(band, ghosts)),
                (window, Rows::From(ghosts)),
            );
            for (side, (first, rows)) in sides.iter_mut().zip(self.ghosts(origin)) {
                *side =
                    self.copy(origin, rows, (*side, Rows::Kept(band)), (window, Rows::From(first)));
            }
        }
        self.builder.close_loop();

        // At the ends of the grid, the ghosts are real.
        for (&origin, version) in &mut states {
            for ((side, (first, rows)), band) in
                kept[&origin].into_iter().zip(self.ghosts(origin)).zip([0, count - 1])
            {
                *version = self.copy(
                    origin,
                    rows,
                    (*version, Rows::From(band * height + first)),
                    (side, Rows::KeptFor(band)),
                );
            }
        }
        self.builder.close_loop();
        states
    }

    /// Fills a window for each state, and for each other tensor with rows that the steps read.
    fn windows(
        &mut self,
        band: IndexId,
        states: &Versions,
        kept: &BTreeMap<TensorId, [TensorId; 2]>,
    ) -> Versions {
        let (block, Bands { height, ghosts, .. }, mut all) =
            (self.bound.block, self.bands, Versions::new());
        for (&origin, &version) in states {
            let blank = self.define(origin, (None, "a window"), self.window_rows(origin), None);
            let mut window = self.copy(
                origin,
                height,
                (blank, Rows::From(ghosts)),
                (version, Rows::InGrid(band, ghosts)),
            );
            for (side, (first, rows)) in kept[&origin].into_iter().zip(self.ghosts(origin)) {
                window =
                    self.copy(origin, rows, (window, Rows::From(first)), (side, Rows::Kept(band)));
            }
            all.insert(origin, window);
        }
        let statements = &self.stencil.statements;
        for version in statements.iter().flat_map(|own| block.inputs(own.0)) {
            let origin = block.origin(version);
            if self.stencil.axes.contains_key(&origin)
                && statements.iter().all(|own| own.0 != origin)
                && !all.contains_key(&origin)
            {
                let from = Some((version, Rows::InGrid(band, 0)));
                all.insert(
                    origin,
                    self.define(origin, (None, "a window"), self.window_rows(origin), from),
                );
            }
        }
        all
    }

    /// Adds one of the loop's statements, as it applies to the `windows`. If its target has a twin, it
    /// writes that instead, and the two change places.
    fn statement(
        &mut self,
        id: TensorId,
        sweep: Sweep,
        windows: &mut Versions,
        twins: &mut Versions,
    ) {
        let (block, mut copier) = (self.bound.block, Copier::default());
        for (read, tensor) in block.reads(block.roots(id)) {
            let (Some(&window), Op::Read { positions, .. }) =
                (windows.get(&block.origin(tensor)), &block.node(read).op)
            else {
                continue;
            };
            copier.reads.insert(read, (window, self.moved(tensor, positions, sweep)));
        }
        if let Sweep::Along(index) = sweep {
            copier.indices.insert(index, self.shortened(index));
        }
        let mut copy = copier.as_written(self.builder, id);
        if let Tensor::Update(update) = &mut copy {
            update.base = windows[&block.origin(id)];
            update.positions = self.moved(id, &update.positions, sweep);
            if let Some(twin) = twins.get_mut(&block.origin(id)) {
                if let Some(operator) = update.operator.take() {
                    let ty = self.builder.element_type(id);
                    let old = self.builder.read_at(update.base, update.positions.clone(), ty);
                    update.value =
                        self.builder.block.push(Op::Map(operator, vec![old, update.value]), ty);
                }
                std::mem::swap(twin, &mut update.base);
            }
        }
        windows.insert(block.origin(id), self.builder.tensor(copy));
    }

    /// How many more rows the grid has than a window.
    fn left_out(&self) -> usize {
        (self.bands.count - 1) * self.bands.height
    }

    fn window_rows(&self, origin: TensorId) -> usize {
        self.bound.shape_of(origin).expect("it is bound")[self.stencil.axes[&origin]]
            - self.left_out()
    }

    /// The first row and the number of rows on each side of a window.
    fn ghosts(&self, origin: TensorId) -> [(usize, usize); 2] {
        let end = self.bands.ghosts + self.bands.height;
        [(0, self.bands.ghosts), (end, self.window_rows(origin) - end)]
    }

    fn shortened(&mut self, id: IndexId) -> IndexId {
        let (old, visited) = (&self.bound.block.indices[id.get()], self.bound.visited(id));
        let rows = self.bound.size(id) - self.left_out();
        let new = index(self.builder, &old.name, rows);
        if !old.bounds.is_whole() {
            let [start, end] = [visited.start, visited.end - self.left_out()]
                .map(|row| Some(self.position(&[], row).coordinate));
            self.builder.block.indices[new.get()].bounds =
                Bounds { start, end, is_inclusive: false };
        }
        new
    }

    /// The last rows of the grid become those of the window.
    fn moved(&mut self, tensor: TensorId, positions: &[Position], sweep: Sweep) -> Vec<Position> {
        let mut moved = positions.to_vec();
        if let (Some(&axis), Sweep::Last) =
            (self.stencil.axes.get(&self.bound.block.origin(tensor)), sweep)
        {
            let row = self.bound.constant(positions[axis].coordinate).expect("it is fixed");
            moved[axis] = self.position(&[], row as usize - self.left_out());
        }
        moved
    }

    fn position(&mut self, terms: &[(IndexId, usize)], offset: usize) -> Position {
        position(self.builder, terms, offset as i128)
    }

    /// An index for each axis of so many `rows` of a tensor.
    fn indices(&mut self, origin: TensorId, rows: usize) -> Vec<IndexId> {
        let mut shape = self.bound.shape_of(origin).expect("it is bound");
        shape[self.stencil.axes[&origin]] = rows;
        axes(self.builder, &shape)
    }

    fn positions(&mut self, origin: TensorId, indices: &[IndexId], rows: Rows) -> Vec<Position> {
        let mut all: Vec<_> =
            indices.iter().map(|&index| self.position(&[(index, 1)], 0)).collect();
        let axis = self.stencil.axes[&origin];
        match rows {
            Rows::From(first) => all[axis] = self.position(&[(indices[axis], 1)], first),
            Rows::InGrid(band, first) => {
                all[axis] = self.position(&[(band, self.bands.height), (indices[axis], 1)], first)
            }
            Rows::Kept(band) => all.insert(0, self.position(&[(band, 1)], 0)),
            Rows::KeptFor(band) => all.insert(0, self.position(&[], band)),
        }
        all
    }

    /// A local with so many `rows` of a tensor, or with that many for each `band`. They are 0 unless they come `from` somewhere.
    fn define(
        &mut self,
        origin: TensorId,
        (band, what): (Option<IndexId>, &str),
        rows: usize,
        from: Option<(TensorId, Rows)>,
    ) -> TensorId {
        let (indices, ty) = (self.indices(origin, rows), self.builder.element_type(origin));
        let axes = band.iter().chain(&indices).map(|&index| vec![index]).collect();
        let name = format!("{what} of `{}`", self.bound.block.name(origin));
        let Some((tensor, rows)) = from else { return self.builder.zeros(&name, axes, ty) };
        let positions = self.positions(origin, &indices, rows);
        let body = self.builder.read_at(tensor, positions, ty);
        self.builder.derived_local(&name, axes, body)
    }

    /// Gives the new version of what it copies `to`.
    fn copy(
        &mut self,
        origin: TensorId,
        rows: usize,
        to: (TensorId, Rows),
        from: (TensorId, Rows),
    ) -> TensorId {
        let (indices, ty) = (self.indices(origin, rows), self.builder.element_type(origin));
        let [positions, read] = [to.1, from.1].map(|rows| self.positions(origin, &indices, rows));
        let value = self.builder.read_at(from.0, read, ty);
        self.builder.tensor(Tensor::Update(Update {
            base: to.0,
            indices,
            positions,
            operator: None,
            value,
            derived: false,
        }))
    }
}

/// Whether a write that reads around itself can go to each of two windows in turn. What it leaves alone must stay the same in both.
fn alternates(bound: &Bound<'_>, stencil: &Stencil, id: TensorId) -> bool {
    let block = bound.block;
    matches!(block.tensor(id), Tensor::Update(own) if bound.element(own.value) == bound.element_of(id))
        && reads_around_itself(bound, id)
        && stencil
            .statements
            .iter()
            .all(|own| own.0 == id || block.origin(own.0) != block.origin(id))
}
