//! From a block to a program for a CPU. No rule here knows a workload by its name or its size.
//!
//! `passes` lists what [`compile`] does. The passes in `rewrite` change the graph, those in `schedule` only make
//! decisions, and `lower` writes the [`program`] that follows from them. Every decision about speed
//! comes from `cost`, and `verify` checks what the executors' `unsafe` code relies on.

mod cost;
mod explain;
mod lower;
pub mod program;
mod rewrite;
mod schedule;
mod target;
#[cfg(test)]
mod tests;
pub mod vector;
mod verify;

use std::fmt::Display;

use self::program::Program;
use self::rewrite::LaidOut;
pub use self::schedule::Scheduled;
pub use self::target::Target;
pub use self::verify::{Fault, Violation};
use crate::control::{Cores, Machine, Segment};
use crate::error::{Error, Result};
use crate::graph::{Graph, Recurrence};
use crate::{Bound, build};

/// What a pass gives.
pub trait Representation: Display {
    /// Describes the first fault, if it has one.
    fn verify(&self, bound: &Bound<'_>) -> std::result::Result<(), String>;
}

/// Is shown what each pass gives, under the name of the pass.
pub type Observer<'a> = dyn FnMut(&'static str, &dyn Representation) + 'a;

/// Compiles a call. If it has a count and this fails, it may still compile without one.
pub fn compile(
    bound: &Bound<'_>,
    target: &Target,
    show: &mut Observer<'_>,
) -> Result<(Program, Scheduled)> {
    passes(bound, (build(bound, true)?, None), target, show)
}

/// For [`control::compile`](crate::control::compile).
pub fn machine(target: &Target) -> Machine {
    let cores = Cores {
        count: target.threads,
        cache_bytes: target.l2_bytes,
        step_points: target.stage_points,
    };
    let scratch_bytes = target.scratch_budget.saturating_mul(target.threads);
    Machine { adds_in_f64: true, scratch_bytes, cores: Some(cores) }
}

/// Compiles a part of a block with loops.
pub fn compile_segment(
    bound: &Bound<'_>,
    segment: Segment,
    target: &Target,
    show: &mut Observer<'_>,
) -> Result<(Program, Scheduled)> {
    let threads = if segment.is_tiled { 1 } else { target.threads };
    // Between the steps of a loop, the other threads stay awake.
    let wake_cycles = target.wake_cycles.div_ceil(if segment.is_repeated { 2 } else { 1 });
    passes(
        bound,
        (segment.graph, segment.recurrence),
        &Target { threads, wake_cycles, ..*target },
        show,
    )
}

fn passes(
    bound: &Bound<'_>,
    (graph, recurrence): (Graph, Option<Recurrence>),
    target: &Target,
    show: &mut Observer<'_>,
) -> Result<(Program, Scheduled)> {
    let graph = shown(show, "build", graph);
    require_general(&graph, target)?;
    let target = &cost::CostModel::new(&graph, target).for_whole_call();
    let graph = shown(show, "group_rows", rewrite::group_rows(graph, target));
    let graph = shown(show, "use_symmetry", rewrite::use_symmetry(graph, target));
    let graph = shown(show, "split_quotients", rewrite::split_quotients(graph, target));
    let graph = shown(show, "unpack_products", rewrite::unpack_products(graph, target));
    let graph = shown(show, "unroll_windows", rewrite::unroll_windows(graph, target));
    let graph = shown(show, "write_in_bands", rewrite::write_in_bands(graph, target));
    let graph = shown(show, "share_scatters", rewrite::share_scatters(graph, target));
    let graph = shown(show, "share_searches", rewrite::share_searches(graph));
    let graph = shown(show, "share_transposes", rewrite::share_transposes(graph, target));
    let graph = shown(show, "split_reductions", rewrite::split_reductions(graph, target));
    let graph = shown(show, "index_in_floats", rewrite::index_in_floats(graph, target));
    let graph = shown(show, "hoist_invariants", rewrite::hoist_invariants(graph, target));
    let laid_out = shown(show, "lay_out", rewrite::lay_out(graph, target));
    require_general(&laid_out.graph, target)?;
    let mut scheduled =
        Scheduled { recurrence, ..shown(show, "schedule", schedule::schedule(laid_out, target)) };
    let program = shown(show, "lower", lower::lower(&mut scheduled, bound)?);
    Ok((program, scheduled))
}

/// An observer for tests, which panics at the first pass whose output does not verify.
pub fn verifier<'a>(bound: &'a Bound<'_>) -> impl FnMut(&'static str, &dyn Representation) + 'a {
    move |pass, output| {
        if let Err(fault) = output.verify(bound) {
            panic!("after `{pass}`: {fault}\n{output}");
        }
    }
}

fn shown<R: Representation>(show: &mut Observer<'_>, pass: &'static str, output: R) -> R {
    show(pass, &output);
    output
}

fn require_general(graph: &Graph, target: &Target) -> Result<()> {
    let is_general = graph.counting.is_none()
        || cost::CostModel::new(graph, target).repays_a_count() && graph.suits_every_count();
    if is_general { Ok(()) } else { Err(Error::needs_exact_lengths()) }
}

impl Representation for Graph {
    fn verify(&self, _: &Bound<'_>) -> std::result::Result<(), String> {
        self.verify()
    }
}

impl Representation for LaidOut {
    fn verify(&self, _: &Bound<'_>) -> std::result::Result<(), String> {
        self.graph.verify()
    }
}

impl Representation for Scheduled {
    fn verify(&self, _: &Bound<'_>) -> std::result::Result<(), String> {
        self.verify()
    }
}

impl Representation for Program {
    fn verify(&self, bound: &Bound<'_>) -> std::result::Result<(), String> {
        self.verify(&bound.signature).map_err(|fault| fault.to_string())
    }
}
