//! Reductions of rows, and the map that reads them: sums, softmax and layer norm.

use super::emitter::{Emitter, Point};
use super::space::Space;
use super::team::{Team, UNROLLED_STEPS};
use crate::gpu::plan::Member;
use crate::gpu::shader::{THREADS, Ty, Val};
use crate::graph::{Condition, VarSet};

/// Enough threads to keep a large GPU busy.
const BUSY_THREADS: usize = 1 << 16;
/// The most packs that one thread reduces, which keeps sums accurate and loops short.
const LONGEST_WALK: usize = 256;

pub fn write(emitter: &Emitter<'_>) -> (&'static str, usize) {
    let group = emitter.group;
    let row_vars = group.members[0].vars;
    let bodies: Vec<_> = group.members.iter().map(|member| member.body).collect();
    let (reading, all) = (emitter.reading(&bodies), VarSet::from_iter(0..group.ranges.len()));
    // Neighbouring threads take what is neighbouring in memory: rows, or the terms of one.
    let is_across = reading.innermost(all).is_some_and(|var| row_vars.contains(var));
    let ends: Vec<_> = group.members.iter().map(|member| ends_of_rows(emitter, member)).collect();
    let is_ragged = ends.iter().any(|own| !own.is_empty());
    let packed_if =
        |space: Space, packs: bool| if packs && !is_ragged { space.packed() } else { space };
    let rows = packed_if(emitter.space(row_vars, &reading), is_across);
    let columns =
        packed_if(emitter.space(group.vars.without(row_vars), &emitter.writing()), !is_across);
    let terms = group.members.iter().map(|member| {
        packed_if(emitter.space(member.reduced, &emitter.reading(&[member.body])), !is_across)
    });
    let terms: Vec<_> = terms.collect();

    // The rows of a sparse matrix share its entries between them.
    let usual = group.members.iter().zip(&terms).map(|(member, terms)| {
        terms
            .packs()
            .div_ceil(emitter.exprs.sparse_keys(member.body).map_or(1, |keys| group.volume(keys)))
    });
    let longest = usual.fold(columns.packs(), usize::max);
    let turns = emitter.planner.limits.turns.map_or(usize::MAX, |turns| turns / 2 / terms.len());
    let least = terms.iter().map(|own| own.packs().div_ceil(turns)).fold(1, usize::max);
    let filling = BUSY_THREADS / rows.packs();
    let wanted = match is_across {
        true => filling.min(THREADS / rows.packs().min(8)),
        false => filling.max(longest.div_ceil(UNROLLED_STEPS)),
    };
    let size = wanted
        .max(longest.div_ceil(LONGEST_WALK))
        .min(longest)
        .max(least)
        .next_power_of_two()
        .min(THREADS);
    let team = Team::new(emitter.builder, size, is_across);

    let mut points = rows.pack(&emitter.origin(), team.row());
    for ((member, terms), ends) in group.members.iter().zip(&terms).zip(&ends) {
        let values: Vec<_> = match member.reduction {
            None => points.iter().map(|point| emitter.evaluate(point, member.body)).collect(),
            Some(reduction) => {
                let totals: Vec<_> =
                    points.iter().map(|_| emitter.identity(member).variable()).collect();
                let visit = |pack| {
                    for (row, total) in points.iter().zip(&totals) {
                        let terms = terms.pack(row, pack);
                        total.set(terms.iter().fold(total.get(), |total, point| {
                            emitter.accumulate(member, total, point)
                        }));
                    }
                };
                let walk = || match ends.is_empty() {
                    true => team.walk(terms, visit),
                    false => team.walk_between(
                        terms,
                        span(emitter, member, ends, &points[0], terms),
                        visit,
                    ),
                };
                let graph = &emitter.planner.graph;
                let is_enabled = graph.enabling_flag(graph.stage(member.value)).is_some();
                match emitter.exprs.as_switch(member.body).filter(|_| is_enabled) {
                    Some([flag, ..]) => {
                        emitter.builder.when(emitter.evaluate(&points[0], flag).re, walk)
                    }
                    None => walk(),
                }
                totals
                    .iter()
                    .map(|total| team.total(reduction, emitter.exprs[member.body].ty, total.get()))
                    .collect()
            }
        };
        points
            .iter_mut()
            .zip(values)
            .for_each(|(point, value)| point.known.push((member.load, value)));
    }
    team.walk(&columns, |pack| {
        emitter.write(&points.iter().flat_map(|row| columns.pack(row, pack)).collect::<Vec<_>>());
    });
    ("rows", team.cubes(rows.packs()))
}

/// The conditions that end each row of a reduction along one variable.
fn ends_of_rows(emitter: &Emitter<'_>, member: &Member) -> Vec<Condition> {
    let (exprs, mut reduced) = (emitter.exprs, member.reduced.iter());
    let (Some(reduction), Some(var), None) = (member.reduction, reduced.next(), reduced.next())
    else {
        return Vec::new();
    };
    let identity = reduction.identity(exprs[member.body].ty);
    let is_end = |own: &Condition| {
        let fill = exprs.outside(member.body, reduction.is_search(), own, |_| None);
        own.affine.terms.iter().any(|&(other, step)| other == var && step.abs() == 1)
            && !own.keys().contains(var)
            && fill.is_some_and(|fill| exprs.is_number(fill, identity, member.body))
    };
    exprs.conditions(member.body, |_| None).into_iter().filter(is_end).collect()
}

/// The first of a row's terms that its `ends` admit, and the one after the last.
fn span<'k>(
    emitter: &Emitter<'k>,
    member: &Member,
    ends: &[Condition],
    row: &Point<'k>,
    terms: &Space,
) -> [Val<'k>; 2] {
    let (builder, var) = (emitter.builder, terms.only_var().expect("it has one variable"));
    let (mut start, count) = (row.clone(), builder.size(terms.count));
    start.set(var, builder.index(0));
    ends.iter().fold([builder.index(0), count], |[first, end], own| {
        let margin = emitter.margin(&start, own, member.body);
        let inside = |value: Val<'k>| value.max(0).min(count.cast(value.ty)).cast(Ty::U32);
        match own.affine.terms.contains(&(var, 1)) {
            true => [first.max(inside(margin.like(0) - margin)), end],
            false => [first, end.min(inside(margin + 1))],
        }
    })
}
