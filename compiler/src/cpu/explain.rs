//! A CPU program, described for its user.

use std::fmt::Write;

use super::program::{Body, Kernel, Nest, Program, Step, Work};
use super::schedule::{Group, Member, Placement, Refusal, Scheduled};
use crate::explain::{Explanation, bytes, counted};
use crate::graph::{Action, Sizes, ValueId};
use crate::{Report, Source};

/// Names the executor that runs one of the program's microkernels.
type Executors<'a> = dyn Fn(usize) -> String + 'a;

impl Scheduled {
    /// Describes the `program` that it led to. The executors need `register_bytes` of their own in each worker.
    pub fn explain(
        &self,
        source: &Source,
        program: &Program,
        register_bytes: usize,
        executors: Option<&Executors<'_>>,
    ) -> Report {
        let (graph, schedule) = (&self.graph, &self.schedule);
        let mut plan = Explanation::new(source, graph, program.shortfall());
        for (group, kernel) in schedule.groups.iter().zip(&program.kernels) {
            let is_finished =
                |own: &&Member| own.is_stored && group.carried_by(graph, own).is_none();
            let named = group.members.iter().find(is_finished).unwrap_or(&group.members[0]);
            let mut text = self.describe_tiles(&plan, group, named, kernel);
            for (member, step) in group.members.iter().rev().zip(&kernel.steps) {
                let form = if matches!(step.work, Work::Gemm(_)) { "blocked " } else { "" };
                let stage = plan.stage(
                    member.value,
                    !step.guard.is_empty(),
                    executors.map(|own| executor(step, own)).as_deref(),
                );
                let _ = write!(text, "\n  {form}{stage}");
            }
            for value in group.stored() {
                if let Some(refusal) = self.why_stored(value) {
                    let label = source.label(graph.value(value).statement);
                    let _ =
                        write!(text, "\n  a temporary for {label} is stored, because {refusal}");
                }
            }
            plan.add(named.value, 1, &text);
        }
        if let (Some(recurrence), [kernel]) = (&self.recurrence, &program.kernels[..]) {
            let executor = executors.map(|own| executor(&kernel.steps[0], own));
            plan.add_recurrence(recurrence, &executor.unwrap_or_default());
        }
        for excess in &schedule.excess {
            let value = graph.value(excess.value);
            let part = match schedule.allocation.placements[excess.value.get()] {
                Some(Placement::Shared(_)) => "",
                _ => "a part of ",
            };
            let (label, size) = (source.label(value.statement), bytes(excess.bytes));
            let shape = plan.actual(&value.shape, graph.counted_axes(excess.value));
            plan.note(format_args!(
                "{part}a temporary for {label} must be stored, {} {shape:?}, in {size}: {excess}",
                value.element
            ));
        }
        plan.finish(program.workspace_bytes(register_bytes))
    }

    fn describe_tiles(
        &self,
        plan: &Explanation<'_>,
        group: &Group,
        member: &Member,
        kernel: &Kernel,
    ) -> String {
        let stage = self.graph.stage(member.value);
        let mut tile: Sizes = plan.actual(&stage.extents, stage.counted);
        group
            .tile_order
            .iter()
            .zip(&kernel.axes)
            .for_each(|(&var, axis)| tile[member.vars[var]] = axis.size);
        let (tiles, threads) =
            (counted(kernel.tasks * kernel.turns, "tile"), counted(kernel.workers, "thread"));
        let slices = group.sliced.map_or(String::new(), |var| {
            format!(
                ", in each of {} slices",
                group.loops[var].end.div_ceil(kernel.axes[0].range.end)
            )
        });
        let alone = match self.target.threads {
            2.. if kernel.workers == 1 => format!(", because {}", self.why_alone(group)),
            _ => String::new(),
        };
        format!("{tiles} of {:?} on {threads}{alone}{slices}", &tile[..stage.kept])
    }

    /// Why a kernel runs on one thread.
    fn why_alone(&self, group: &Group) -> &'static str {
        let actions = || group.members.iter().map(|member| self.graph.stage(member.value).action);
        if group.cycles(self.context()) < 2 * self.target.wake_cycles {
            "it is too small to repay another"
        } else if actions().any(|action| matches!(action, Action::Update(..))) {
            "several of its points may write one element"
        } else if actions().any(|action| matches!(action, Action::Scan(..))) {
            "a scan takes each line in order"
        } else {
            "its outer loops are too short to share"
        }
    }

    /// For a temporary that is held whole, and is large enough to matter.
    fn why_stored(&self, id: ValueId) -> Option<Refusal> {
        let is_whole =
            matches!(self.schedule.allocation.placements[id.get()], Some(Placement::Shared(_)));
        let is_named = self.schedule.excess.iter().any(|excess| excess.value == id);
        let matters = is_whole && !is_named && self.graph.bytes(id) > self.target.l1_bytes;
        matters.then(|| self.schedule.refusals[id.get()].unwrap_or(Refusal::Rewritten))
    }
}

/// That of its largest nest.
fn executor(step: &Step, executors: &Executors<'_>) -> String {
    let points = |nest: &&Nest| nest.domain.iter().map(|range| range.len()).product::<usize>();
    match &step.work {
        Work::Gemm(gemm) => executors(gemm.microkernel),
        Work::Nests(nests) => match nests.iter().max_by_key(points).map(|nest| &nest.body) {
            Some(Body::Microkernel(number)) => executors(*number),
            _ => "copy".to_owned(),
        },
        _ => "precompiled".to_owned(),
    }
}
