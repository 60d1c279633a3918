//! Contractions, convolutions, distances and min-plus products, with the map that reads them.

use super::emitter::Emitter;
use super::tile::{Panel, Tile, shared_bytes};
use crate::gpu::tiling::TILE;

/// A tile is doubled only while this many remain, which fills a large GPU.
const BUSY_CUBES: usize = 128;

pub fn write(emitter: &Emitter<'_>) -> (&'static str, usize) {
    let (exprs, group, member) = (emitter.exprs, emitter.group, &emitter.group.members[0]);
    let (mut matrices, writing) = (member.matrices.expect("it is a product"), emitter.writing());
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

    let tiles = |quadrants: [usize; 2]| {
        [0, 1].map(|matrix| spaces[matrix].count.div_ceil(quadrants[matrix] * TILE))
    };
    // Larger types would leave a thread too few registers.
    let has_room = |quadrants: &[usize; 2]| {
        exprs[member.body].ty.bytes() <= 4
            && shared_bytes(emitter, member, [0, 1].map(|n| (matrices[n], quadrants[n])), 1)
                <= emitter.planner.limits.resident_bytes
    };
    let suits = |quadrants: &[usize; 2]| {
        let is_filled =
            (0..2).all(|matrix| spaces[matrix].count > quadrants[matrix] * TILE * 3 / 4);
        has_room(quadrants)
            && is_filled
            && batches.count * tiles(*quadrants).iter().product::<usize>() >= BUSY_CUBES
    };
    let quadrants = [[2, 2], [1, 2], [2, 1]].into_iter().find(suits).unwrap_or([1, 1]);
    let [row_tiles, column_tiles] = tiles(quadrants);
    let (rest, column_tile) = emitter.builder.cube().divide(column_tiles);
    let (batch, row_tile) = rest.divide(row_tiles);

    let tile = Tile::new(
        emitter,
        member,
        [(0, row_tile), (1, column_tile)].map(|(matrix, number)| Panel {
            expr: matrices[matrix],
            space: &spaces[matrix],
            first: number * (quadrants[matrix] * TILE),
            quadrants: quadrants[matrix],
        }),
        0,
    );
    let batch = batches.place(&emitter.origin(), batch);
    tile.write(&tile.points(0, &batch), tile.compute(&batch));
    (tile.name("product", "product_on_tensor_cores"), batches.count * row_tiles * column_tiles)
}
