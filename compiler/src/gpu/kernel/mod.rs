//! Writes the shaders of a group: one module for each form, over a shared [`Emitter`].

mod cores;
mod emitter;
mod gemm;
mod map;
mod memory;
mod online;
mod pages;
pub mod recurrence;
mod rows;
mod scan;
mod scatter;
mod sort;
mod space;
mod staging;
mod sweep;
mod team;
mod tile;

use std::sync::Arc;

use self::emitter::Emitter;
use super::plan::{Form, Group, Planner};
use super::program::{Launch, Step};
use super::shader::{Builder, Built, Parameter, Role, THREADS, in_words};
use crate::error::Result;
use crate::graph::{Scan, ValueId};

pub fn steps(planner: &mut Planner<'_>, group: &Group) -> Result<Vec<Step>> {
    let write: fn(&Emitter<'_>) -> (&'static str, usize) = match group.form {
        Form::Map => map::write,
        Form::Rows => rows::write,
        Form::Gemm => return Ok(vec![gemm::step(planner, group)?]),
        Form::Sweep => sweep::write,
        Form::Scan(scan, along) if scan.gives_positions() => {
            return sort::steps(planner, group, along, scan == Scan::Argtop);
        }
        Form::Scan(..) => scan::write,
        Form::Scatter => return scatter::steps(planner, group),
        Form::Check(_) => unreachable!("a check has no kernel"),
    };
    Ok(vec![once(launch(planner, group, &group.stored, write)?)])
}

fn once(launch: Launch) -> Step {
    Step::Launch { launches: vec![launch], rounds: 1 }
}

/// Records one shader, which may write the root and `scratch`. `write` gives its name and its
/// number of cubes.
fn launch(
    planner: &Planner<'_>,
    group: &Group,
    scratch: &[ValueId],
    write: impl Fn(&Emitter<'_>) -> (&'static str, usize),
) -> Result<Launch> {
    let limits = planner.limits;
    let record = |may_pack: bool| {
        let builder = Builder::new(limits);
        let emitter = Emitter::new(&builder, planner, group, scratch, may_pack);
        let mut written = ("", 0);
        let has_work = builder.cube().lt(builder.parameter(Role::Size, Parameter::Cubes));
        builder.when(has_work, || written = write(&emitter));
        let buffers = emitter.finish();
        (builder.finish(written.0), written.1, buffers)
    };
    // A buffer that is read both in packs and singly takes two bindings.
    let packed =
        Some(record(true)).filter(|(built, ..)| built.shader.bindings.len() <= limits.bindings);
    let (Built { mut shader, parameters, turns, work, types }, cubes, buffers) =
        packed.unwrap_or_else(|| record(false));

    let needs = [
        ("buffers", shader.bindings.len(), limits.bindings),
        ("bytes of shared memory", shader.shared_bytes(), limits.shared_bytes),
        ("turns of loops", turns, limits.turns.unwrap_or(usize::MAX)),
    ];
    let refuse = |reason| planner.refuse(group.root, reason);
    if let Some((what, needed, most)) = needs.into_iter().find(|need| need.1 > need.2) {
        return Err(refuse(limits.lacks(&format!("{needed} {what} in a kernel, only {most}"))));
    }
    types.iter().try_for_each(|&ty| limits.require(ty)).map_err(refuse)?;
    if types.iter().any(|&ty| ty.bytes() == 8 && !limits.has(ty)) {
        shader = in_words(&shader);
    }
    Ok(Launch {
        shader: Arc::new(shader),
        cubes,
        work: work.saturating_mul(THREADS),
        parameters,
        buffers: buffers.map_err(refuse)?,
    })
}
