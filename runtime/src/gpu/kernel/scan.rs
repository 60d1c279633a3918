//! Running sums, of lines that the planner has kept short.

use super::emitter::Emitter;
use super::team::Team;
use crate::gpu::plan::Form;
use crate::gpu::scalar::{self, Number};
use crate::gpu::shader::THREADS;
use crate::graph::{Fold, VarSet};

pub fn write(emitter: &Emitter<'_>) -> (&'static str, usize) {
    let (group, motion) = (emitter.group, emitter.writing());
    let Form::Cumsum(along) = group.form else { unreachable!("the group is a running sum") };
    let (lane, along) = (emitter.exprs[group.body].lane, VarSet::from_iter([along]));
    let [lines, terms] =
        [group.vars.without(along), along].map(|vars| emitter.space(vars, &motion));
    let is_across = motion.innermost(group.vars) != terms.only_var() && lines.count >= THREADS;
    let size = if is_across { 1 } else { terms.count.next_power_of_two().min(THREADS) };
    let team = Team::new(emitter.builder, size, false);

    let line = lines.place(&emitter.origin(), team.row());
    let earlier = Number::constant(emitter.builder, lane, 0.0).variable();
    team.walk(&terms, |number| {
        let point = terms.place(&line, number);
        let sums = team.running_sum(lane, emitter.evaluate(&point, group.body).widened(lane));
        let [own, all] = sums.map(|sum| scalar::combine(Fold::Sum, lane, earlier.get(), sum));
        emitter.write(&[point.knowing(group.body, own)]);
        earlier.set(all);
    });
    ("cumsum", team.cubes(lines.count))
}
