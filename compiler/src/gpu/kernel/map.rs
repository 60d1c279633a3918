//! Maps: one value for each element, with no reduction.

use super::emitter::Emitter;
use crate::gpu::scalar::Parts;
use crate::gpu::shader::{PACK, THREADS};
use crate::graph::{ExprId, Kind, Var, VarSet};

/// The side of a transposed tile. Its rows have one spare element, against bank conflicts.
const SIDE: usize = 32;
/// From this many elements, a thread that cannot load packs keeps as many single loads in flight.
const LARGE: usize = 1 << 18;

pub fn write(emitter: &Emitter<'_>) -> (&'static str, usize) {
    let (builder, group) = (emitter.builder, emitter.group);
    if let Some(turn) = Turn::find(emitter) {
        return ("transposed_map", turn.write(emitter));
    }
    let space = emitter.space(group.vars, &emitter.writing()).packed();
    let repeats = if space.width == 1 && space.count >= LARGE { PACK } else { 1 };
    let first = builder.cube() * (THREADS * repeats) + builder.thread();
    let points =
        (0..repeats).flat_map(|repeat| space.pack(&emitter.origin(), first + repeat * THREADS));
    emitter.write(&points.collect::<Vec<_>>());
    ("map", space.packs().div_ceil(THREADS * repeats))
}

/// Loads that run along another variable than the store does, and so go through shared memory.
struct Turn {
    read_along: Var,
    written_along: Var,
    loads: Vec<ExprId>,
}

impl Turn {
    fn find(emitter: &Emitter<'_>) -> Option<Self> {
        let (exprs, group) = (emitter.exprs, emitter.group);
        let is_long = |var: &Var| group.ranges[*var].len() >= SIDE / 2;
        let written_along = emitter.writing().innermost(group.vars).filter(is_long)?;
        let turned = exprs.reachable(&[group.body]).into_iter().filter_map(|id| {
            let Kind::Load(value, positions) = &exprs[id].kind else { return None };
            let along = emitter
                .planner
                .pattern(*value, positions, &group.ranges)
                .innermost(group.vars)
                .filter(is_long)?;
            let fits = exprs[id].cost == 0 && exprs[id].ty.bytes() <= 8;
            (fits && along != written_along && exprs[id].vars.contains(written_along))
                .then_some((along, id))
        });
        let turned: Vec<_> = turned.collect();
        let read_along = turned.first()?.0;
        let room = emitter.planner.limits.shared_bytes / (8 * SIDE * (SIDE + 1));
        let loads = turned.iter().filter(|load| load.0 == read_along).map(|load| load.1);
        Some(Self { read_along, written_along, loads: loads.take(room.min(2)).collect() })
    }

    fn write(&self, emitter: &Emitter<'_>) -> usize {
        let (builder, group, pattern) = (emitter.builder, emitter.group, emitter.writing());
        let matrices = [self.read_along, self.written_along];
        let others = emitter.space(group.vars.without(VarSet::from_iter(matrices)), &pattern);
        let [read, written] = matrices.map(|var| emitter.space(VarSet::from_iter([var]), &pattern));
        let (rest, written_tile) = builder.cube().divide(written.count.div_ceil(SIDE));
        let (rest, read_tile) = rest.divide(read.count.div_ceil(SIDE));
        let outer = others.place(&emitter.origin(), rest);
        let point = |across, down| {
            written
                .place(&read.place(&outer, read_tile * SIDE + across), written_tile * SIDE + down)
        };

        let names = [["turned", "turned im"], ["second", "second im"]];
        let tiles = self.loads.iter().zip(names).map(|(&load, names)| {
            (load, Parts::shared(builder, names, emitter.exprs[load].ty, SIDE * (SIDE + 1)))
        });
        let tiles: Vec<_> = tiles.collect();
        let (first_slow, fast) = builder.thread().split(SIDE);
        let slows = || (0..SIDE).step_by(THREADS / SIDE).map(|slow| first_slow + slow);
        for slow in slows() {
            for &(load, tile) in &tiles {
                tile.set(slow * (SIDE + 1) + fast, emitter.evaluate(&point(fast, slow), load));
            }
        }
        builder.barrier();
        let points = slows().map(|slow| {
            tiles.iter().fold(point(slow, fast), |point, &(load, tile)| {
                point.knowing(load, tile.get(fast * (SIDE + 1) + slow))
            })
        });
        emitter.write(&points.collect::<Vec<_>>());
        others.count * read.count.div_ceil(SIDE) * written.count.div_ceil(SIDE)
    }
}
