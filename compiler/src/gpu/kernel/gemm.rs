//! Contractions, convolutions, distances and min-plus products, with the map that reads them.
//!
//! The size of a tile decides only which thread has an element. Every tile takes that element's
//! terms in one order, in steps of one depth, and so all of them give the same bits.

use super::emitter::Emitter;
use super::space::Space;
use super::tile::{Panel, Tile, shared_bytes};
use super::{launch, once};
use crate::error::Result;
use crate::gpu::plan::{Group, Planner};
use crate::gpu::program::{Choice, Step};
use crate::gpu::shader::Builder;
use crate::gpu::tiling::TILE;
use crate::graph::ExprId;

/// A tile is doubled only while this many remain, which fills a large GPU.
const BUSY_CUBES: usize = 128;
/// A product with more terms in all is not timed: each trial would take a small GPU seconds.
const MOST_TIMED: u64 = 1 << 38;

/// The size of a tile, down and across.
type Quadrants = [usize; 2];

/// From the largest, which loads the least for each term.
const TILES: [Quadrants; 4] = [[2, 2], [1, 2], [2, 1], [1, 1]];

pub fn step(planner: &Planner<'_>, group: &Group) -> Result<Step> {
    let builder = Builder::new(planner.limits);
    let emitter = Emitter::new(&builder, planner, group, &[], true);
    let product = Product::of(&emitter);
    let tiled =
        |quadrants| launch(planner, group, &[], |emitter| product.write(emitter, quadrants));
    let likely = product.likely_tile(&emitter);
    let mut candidates = vec![tiled(likely)?];
    // A rival that is past one of the device's limits is no loss.
    candidates.extend(product.rivals(&emitter, likely).filter_map(|rival| tiled(rival).ok()));
    Ok(match candidates.len() {
        1 => once(candidates.remove(0)),
        _ => Step::Fastest(Choice::new(candidates)),
    })
}

struct Product {
    /// That of the rows, and that of the columns.
    matrices: [ExprId; 2],
    spaces: [Space; 2],
    batches: Space,
}

impl Product {
    fn of(emitter: &Emitter<'_>) -> Self {
        let (exprs, group, writing) = (emitter.exprs, emitter.group, emitter.writing());
        let mut matrices = group.members[0].matrices.expect("it is a product");
        let own = |[matrix, other]: [_; 2]| exprs[matrix].vars.without(exprs[other].vars);
        // Columns are stored in packs, so they are the matrix along which the result runs.
        if writing
            .innermost(own(matrices) | own([matrices[1], matrices[0]]))
            .is_some_and(|var| own(matrices).contains(var))
        {
            matrices.reverse();
        }
        let (row_vars, column_vars) = (own(matrices), own([matrices[1], matrices[0]]));
        let spaces = [
            emitter.space(row_vars, &emitter.reading(&matrices[..1])).packed(),
            emitter.space(column_vars, &writing).packed(),
        ];
        let batches = emitter.space(group.vars.without(row_vars | column_vars), &writing);
        Self { matrices, spaces, batches }
    }

    /// How many there are in one batch, down and across.
    fn tiles(&self, quadrants: Quadrants) -> [usize; 2] {
        [0, 1].map(|matrix| self.spaces[matrix].count.div_ceil(quadrants[matrix] * TILE))
    }

    fn cubes(&self, quadrants: Quadrants) -> usize {
        self.batches.count * self.tiles(quadrants).iter().product::<usize>()
    }

    /// Whether the device has room for a tile and the product mostly fills it. The least always suits.
    fn suits(&self, emitter: &Emitter<'_>, quadrants: Quadrants) -> bool {
        let member = &emitter.group.members[0];
        let sides = [0, 1].map(|matrix| (self.matrices[matrix], quadrants[matrix]));
        // Larger types would leave a thread too few registers.
        let has_room = emitter.exprs[member.body].ty.bytes() <= 4
            && shared_bytes(emitter, member, sides, 1) <= emitter.planner.limits.resident_bytes;
        let is_filled =
            (0..2).all(|matrix| self.spaces[matrix].count > quadrants[matrix] * TILE * 3 / 4);
        has_room && is_filled || quadrants == [1, 1]
    }

    fn likely_tile(&self, emitter: &Emitter<'_>) -> Quadrants {
        let is_good = |&own: &Quadrants| self.suits(emitter, own) && self.cubes(own) >= BUSY_CUBES;
        TILES.into_iter().find(is_good).unwrap_or([1, 1])
    }

    /// The tiles of half to twice the likely one's area, if the product is worth timing. Which is
    /// fastest depends on the card's registers, and on how the last cubes fill its multiprocessors.
    fn rivals(&self, emitter: &Emitter<'_>, likely: Quadrants) -> impl Iterator<Item = Quadrants> {
        let group = emitter.group;
        let terms = group.volume(group.vars | group.members[0].reduced) as u64;
        let least = emitter.planner.limits.least_timed;
        let is_timed = least.is_some_and(|least| (least..=MOST_TIMED).contains(&terms));
        let area = |[down, across]: Quadrants| down * across;
        TILES.into_iter().filter(move |&own| {
            let is_close = area(own).ilog2().abs_diff(area(likely).ilog2()) <= 1;
            is_timed && own != likely && is_close && self.suits(emitter, own)
        })
    }

    fn write(&self, emitter: &Emitter<'_>, quadrants: Quadrants) -> (&'static str, usize) {
        let [row_tiles, column_tiles] = self.tiles(quadrants);
        let (rest, column_tile) = emitter.builder.cube().divide(column_tiles);
        let (batch, row_tile) = rest.divide(row_tiles);
        let panels = [(0, row_tile), (1, column_tile)].map(|(matrix, number)| Panel {
            expr: self.matrices[matrix],
            space: &self.spaces[matrix],
            first: number * (quadrants[matrix] * TILE),
            quadrants: quadrants[matrix],
        });
        let tile = Tile::new(emitter, &emitter.group.members[0], panels, 0);
        let batch = self.batches.place(&emitter.origin(), batch);
        tile.write(&tile.points(0, &batch), tile.compute(&batch));
        (tile.name("product", "product_on_tensor_cores"), self.cubes(quadrants))
    }
}
