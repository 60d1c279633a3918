//! Recurrences: a thread takes the steps of one lane, with what they carry in registers.

use super::emitter::{Emitter, Point};
use super::launch;
use crate::error::Result;
use crate::gpu::limits::MOST_COUNTED;
use crate::gpu::plan::{Form, Group, Planner};
use crate::gpu::program::Step;
use crate::gpu::scalar::Number;
use crate::gpu::shader::{Parameter, Role, THREADS, Val};
use crate::graph::{Recurrence, VarSet, Write};

/// The steps of one launch, on any device and on one that limits the turns of its loops.
const STEPS_AT_ONCE: [usize; 2] = [1 << 16, 1 << 12];

pub fn step(planner: &Planner<'_>, recurrence: &Recurrence) -> Result<Step> {
    let Write { value: root, target, body } = &recurrence.writes[0];
    if recurrence.steps() > MOST_COUNTED {
        return Err(planner.refuse(*root, "its loop is too long for one kernel"));
    }
    let vars: VarSet =
        (0..recurrence.step()).filter(|&var| recurrence.ranges[var].len() > 1).collect();
    let (ranges, target) = (recurrence.ranges.clone(), target.clone());
    let group = Group {
        root: *root,
        form: Form::Map,
        ranges,
        vars,
        body: *body,
        target,
        members: Vec::new(),
        stored: Vec::new(),
    };
    let written: Vec<_> = recurrence.writes.iter().map(|own| own.value).collect();
    let most = STEPS_AT_ONCE[usize::from(planner.limits.turns.is_some())];
    let launch = launch(planner, &group, &written, |emitter| {
        let (builder, lanes) = (emitter.builder, emitter.space(vars, &emitter.writing()));
        let lane = lanes.place(&emitter.origin(), builder.cube() * THREADS + builder.thread());
        let first = builder.parameter(Role::Size, Parameter::Round) * most;
        let count = (builder.size(recurrence.steps()) - first).min(most);
        builder.when(lane.is_real, || walk(emitter, recurrence, &lane, [first, count], most));
        ("recurrence", lanes.count.div_ceil(THREADS))
    })?;
    Ok(Step::Launch { launches: vec![launch], rounds: recurrence.steps().div_ceil(most) })
}

fn walk<'k>(
    emitter: &Emitter<'k>,
    recurrence: &Recurrence,
    lane: &Point<'k>,
    [first, count]: [Val<'k>; 2],
    most: usize,
) {
    let Recurrence { writes, carried, .. } = recurrence;
    let at_step = |step: Val<'k>| {
        let mut point = lane.clone();
        point.set(recurrence.step(), step);
        point
    };
    let store = |point: &Point<'k>, write: &Write, value: Number<'k>| {
        emitter.set(
            write.value,
            emitter.at(point).address(write.value, &write.target).index,
            value,
        );
    };
    let whole =
        |point: &Point<'k>, expr| emitter.evaluate(point, expr).widened(emitter.exprs[expr].ty);
    let start = at_step(first);
    let variables: Vec<_> = carried.iter().map(|own| whole(&start, own.load).variable()).collect();
    emitter.builder.count(count, most, |step| {
        let held = carried.iter().zip(&variables);
        let point = held
            .fold(at_step(first + step), |point, (own, held)| point.knowing(own.load, held.get()));
        let values: Vec<_> = writes.iter().map(|own| whole(&point, own.body)).collect();
        let next: Vec<_> = carried.iter().map(|own| whole(&point, own.next)).collect();
        for (number, (write, value)) in writes.iter().zip(values).enumerate() {
            if carried.iter().all(|own| own.write != Some(number)) {
                store(&point, write, value);
            }
        }
        variables.iter().zip(next).for_each(|(variable, next)| variable.set(next));
    });
    for (write, variable) in
        carried.iter().zip(&variables).filter_map(|(own, held)| Some((own.write?, held)))
    {
        store(&start, &writes[write], variable.get());
    }
}
