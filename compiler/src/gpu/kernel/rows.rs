//! Reductions of rows, and the map that reads them: sums, softmax and layer norm.

use super::emitter::Emitter;
use super::space::Space;
use super::team::{Team, UNROLLED_STEPS};
use crate::gpu::shader::THREADS;
use crate::graph::VarSet;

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
    let packed_if = |space: Space, packs: bool| if packs { space.packed() } else { space };
    let rows = packed_if(emitter.space(row_vars, &reading), is_across);
    let columns =
        packed_if(emitter.space(group.vars.without(row_vars), &emitter.writing()), !is_across);
    let terms = group.members.iter().map(|member| {
        packed_if(emitter.space(member.reduced, &emitter.reading(&[member.body])), !is_across)
    });
    let terms: Vec<_> = terms.collect();

    let longest = terms.iter().map(Space::packs).fold(columns.packs(), usize::max);
    let filling = BUSY_THREADS / rows.packs();
    let wanted = match is_across {
        true => filling.min(THREADS / rows.packs().min(8)),
        false => filling.max(longest.div_ceil(UNROLLED_STEPS)),
    };
    let size =
        wanted.max(longest.div_ceil(LONGEST_WALK)).min(longest).next_power_of_two().min(THREADS);
    let team = Team::new(emitter.builder, size, is_across);

    let mut points = rows.pack(&emitter.origin(), team.row());
    for (member, terms) in group.members.iter().zip(&terms) {
        let values: Vec<_> = match member.reduction {
            None => points.iter().map(|point| emitter.evaluate(point, member.body)).collect(),
            Some(reduction) => {
                let totals: Vec<_> =
                    points.iter().map(|_| emitter.identity(member).variable()).collect();
                let walk = || {
                    team.walk(terms, |pack| {
                        for (row, total) in points.iter().zip(&totals) {
                            let terms = terms.pack(row, pack);
                            total.set(terms.iter().fold(total.get(), |total, point| {
                                emitter.accumulate(member, total, point)
                            }));
                        }
                    })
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
