//! Running sums, of lines that `plan` has kept short.

use super::emitter::Emitter;
use super::team::Team;
use crate::gpu::plan::Form;
use crate::gpu::scalar::{self, Number};
use crate::gpu::shader::THREADS;
use crate::graph::{Reduction, VarSet};

pub fn write(emitter: &Emitter<'_>) -> (&'static str, usize) {
    let (group, pattern) = (emitter.group, emitter.writing());
    let Form::Cumsum(along) = group.form else { unreachable!("the group is a running sum") };
    let (compute, along) = (emitter.exprs[group.body].ty, VarSet::from_iter([along]));
    let [lines, terms] =
        [group.vars.without(along), along].map(|vars| emitter.space(vars, &pattern));
    let is_across = pattern.innermost(group.vars) != terms.only_var() && lines.count >= THREADS;
    let size = if is_across { 1 } else { terms.count.next_power_of_two().min(THREADS) };
    let team = Team::new(emitter.builder, size, false);

    let line = lines.place(&emitter.origin(), team.row());
    let earlier = Number::constant(emitter.builder, compute, 0.0).variable();
    team.walk(&terms, |number| {
        let point = terms.place(&line, number);
        let sums = team.running_sum(compute, emitter.evaluate(&point, group.body).widened(compute));
        let [own, all] =
            sums.map(|sum| scalar::combine(Reduction::Sum, compute, earlier.get(), sum));
        emitter.write(&[point.knowing(group.body, own)]);
        earlier.set(all);
    });
    ("cumsum", team.cubes(lines.count))
}
