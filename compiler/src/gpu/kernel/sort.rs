//! `argsort` and `argtop`, as a merge sort in which each element finds its own place, which keeps it stable.

use indicial_ir::ElementType;

use super::emitter::{Emitter, Point};
use super::memory::Address;
use super::{launch, once};
use crate::error::Result;
use crate::gpu::plan::{Group, Planner};
use crate::gpu::program::Step;
use crate::gpu::scalar::{Number, is_nan};
use crate::gpu::shader::{THREADS, Ty, Val};
use crate::graph::{ValueId, Var, VarSet};

/// Runs of this many are sorted by counting, and then merged.
const FIRST_RUN: usize = 64;

/// Keys, and the positions that they came from, line after line.
#[derive(Clone, Copy)]
struct Entries {
    keys: ValueId,
    origins: ValueId,
}

pub fn steps(
    planner: &mut Planner<'_>,
    group: &Group,
    along: Var,
    descends: bool,
) -> Result<Vec<Step>> {
    let (count, length) = (group.volume(group.vars), group.ranges[along].len());
    let compute = planner.graph.exprs[group.body].ty;
    let key = if compute.bytes() == 4 { ElementType::U32 } else { ElementType::U64 };
    let [mut from, mut to] = [0, 1].map(|_| Entries {
        keys: planner.scratch(group.root, key, count),
        origins: planner.scratch(group.root, ElementType::U32, count),
    });
    let cubes = count.div_ceil(THREADS);
    let mut launches = vec![launch(planner, group, &[from.keys], |emitter| {
        let (point, start, place) = locate(emitter, along);
        let key = ordered(emitter.evaluate(&point, group.body).widened(compute).re);
        let key = if descends { key ^ u64::MAX } else { key };
        emitter
            .builder
            .when(point.is_real, || emitter.set(from.keys, start + place, Number::real(key)));
        ("sort_keys", cubes)
    })?];
    let mut run = 1;
    while run < length {
        let merged = if run == 1 { FIRST_RUN } else { 2 * run };
        launches.push(launch(planner, group, &[to.keys, to.origins], |emitter| {
            sort(emitter, along, run, from, (merged < length).then_some(to));
            (if run == 1 { "sort_runs" } else { "merge" }, cubes)
        })?);
        (run, from, to) = (merged, to, from);
    }
    Ok(launches.into_iter().map(once).collect())
}

/// This thread's point, the first entry of its line, and its place in that line.
fn locate<'k>(emitter: &Emitter<'k>, along: Var) -> (Point<'k>, Val<'k>, Val<'k>) {
    let (builder, group) = (emitter.builder, emitter.group);
    let lines = emitter.space(group.vars.without(VarSet::from_iter([along])), &emitter.writing());
    let length = group.ranges[along].len();
    let (line, place) = (builder.cube() * THREADS + builder.thread()).divide(length);
    let mut point = lines.place(&emitter.origin(), line);
    point.set(along, place);
    (point, line * builder.size(length), place)
}

/// An unsigned integer in the value's order, with both zeros equal and every NaN last.
fn ordered(value: Val<'_>) -> Val<'_> {
    let (bits, sign) = (value.to_bits(), 1u64 << (8 * value.ty.bytes() - 1));
    match value.ty {
        Ty::U32 | Ty::U64 => bits,
        Ty::I32 | Ty::I64 => bits ^ sign,
        _ => is_nan(value)
            .choose(bits.like(u64::MAX), bits.gt(sign).choose(bits ^ u64::MAX, bits | sign)),
    }
}

/// Moves each entry from its sorted `run` to its place in a longer one: in `to`, or else the root.
fn sort(emitter: &Emitter<'_>, along: Var, run: usize, from: Entries, to: Option<Entries>) {
    let (builder, (mut point, start, place)) = (emitter.builder, locate(emitter, along));
    let length = builder.size(emitter.group.ranges[along].len());
    builder.when(point.is_real, || {
        let key_at = |place| emitter.get(from.keys, &Address::of(start + place)).re;
        let key = key_at(place);
        let comes_before =
            |other| key_at(other).lt(key) | key_at(other).equals(key) & other.lt(place);
        let (rank, origin) = if run == 1 {
            let first = place - place.split(FIRST_RUN).1;
            let rank = builder.variable(first);
            builder.count((length - first).min(FIRST_RUN), FIRST_RUN, |n| {
                rank.set(rank.get() + comes_before(first + n).cast(Ty::U32));
            });
            (rank.get(), place)
        } else {
            let run = builder.size(run);
            let own = place - (place & (run - 1));
            let other = (own ^ run).min(length);
            let [low, high] = [other, (other + run).min(length)].map(|end| builder.variable(end));
            builder.repeat(
                32,
                || low.get().lt(high.get()),
                || {
                    let middle = (low.get() + high.get()) >> 1;
                    let is_before = comes_before(middle);
                    low.set(is_before.choose(middle + 1, low.get()));
                    high.set(is_before.choose(high.get(), middle));
                },
            );
            let origin = emitter.get(from.origins, &Address::of(start + place)).re;
            (place - (own & run) + (low.get() - other), origin)
        };
        if let Some(to) = to {
            emitter.set(to.keys, start + rank, Number::real(key));
            emitter.set(to.origins, start + rank, Number::real(origin));
        } else {
            point.set(along, rank);
            emitter.set(
                emitter.group.root,
                emitter.target(&point).index,
                Number::real(origin.cast(Ty::U64)),
            );
        }
    });
}
