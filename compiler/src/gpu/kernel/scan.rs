//! Running reductions and recurrences, of lines that `plan` has kept short.

use super::emitter::Emitter;
use super::team::Team;
use crate::gpu::plan::Form;
use crate::gpu::scalar::{self, Number};
use crate::gpu::shader::{THREADS, Ty};
use crate::graph::VarSet;

pub fn write(emitter: &Emitter<'_>) -> (&'static str, usize) {
    let (group, pattern) = (emitter.group, emitter.writing());
    let Form::Scan(scan, along) = group.form else { unreachable!("the group is a scan") };
    let (compute, along) = (emitter.exprs[group.body].ty, VarSet::from_iter([along]));
    let [lines, terms] =
        [group.vars.without(along), along].map(|vars| emitter.space(vars, &pattern));
    let is_across = pattern.innermost(group.vars) != terms.only_var() && lines.count >= THREADS;
    let size = if is_across { 1 } else { terms.count.next_power_of_two().min(THREADS) };
    let team = Team::new(emitter.builder, size, false);

    let line = lines.place(&emitter.origin(), team.row());
    let primitive = scan.primitive(compute);
    let combine = |a, b| scalar::apply(primitive, compute, &[a, b], false);
    let earlier = Number::constant(emitter.builder, compute, 0.0).variable();
    let is_first = emitter.builder.variable(emitter.builder.constant(Ty::U32, 1));
    team.walk(&terms, |number| {
        let point = terms.place(&line, number);
        let term = emitter.evaluate(&point, group.body).widened(compute);
        let [own, all] = (team.prefixes(compute, term, combine))
            .map(|total| total.or_else(is_first.get().equals(1), combine(earlier.get(), total)));
        emitter.write(&[point.knowing(group.body, own)]);
        earlier.set(all);
        is_first.set(emitter.builder.constant(Ty::U32, 0));
    });
    (scan.name(), team.cubes(lines.count))
}
