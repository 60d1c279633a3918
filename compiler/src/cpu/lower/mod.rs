//! Writes the program that follows from a schedule.
//!
//! `buffers` gives each value its buffer. `step` makes each stage a scan, a `gemm`, or `nest`s, one
//! for each of its `pieces`. A nest picks its loops, `microkernel` turns its expression into
//! instructions, and `feed` arranges how its operands reach those. A `jam` takes several turns
//! of a nest at once, and a `recurrence` is one nest.

mod buffers;
mod casts;
mod feed;
mod gemm;
mod jam;
mod microkernel;
mod nest;
mod pieces;
mod recurrence;
mod step;

use super::Target;
use super::cost::CostModel;
use super::program::{
    self, Axis, HUGE_PAGE, Kernel, Microkernel, Program, Returned, Transfer, Work,
};
use super::schedule::{Group, Schedule, Scheduled};
use crate::Bound;
use crate::error::{Error, Result};
use crate::graph::{Dataflow, Graph, Home, Range, ValueId};

/// The program so far.
struct Lowering<'a> {
    /// It gains expressions, and nothing else about it changes.
    graph: &'a mut Graph,
    flow: &'a Dataflow,
    target: &'a Target,
    schedule: &'a Schedule,
    program: Program,
    /// For each value that owns memory, once it has been used.
    buffers: Vec<Option<usize>>,
}

pub fn lower(scheduled: &mut Scheduled, bound: &Bound<'_>) -> Result<Program> {
    let too_large = allocation_error(scheduled, bound)?;
    let budget = scheduled.context().memory_budget();
    let Scheduled { graph, flow, target, schedule, recurrence } = scheduled;
    let count = graph.counting.as_ref().map(|counting| counting.parameter);
    let planned = |(number, parameter): (usize, &crate::graph::Parameter)| {
        if Some(number) == count { parameter.most } else { 0 }
    };
    let packing =
        schedule.allocation.packing_bytes.iter().max().map_or(0, |bytes| bytes * target.threads);
    let program = Program {
        shared_bytes: schedule.allocation.shared_bytes,
        budget: schedule
            .excess
            .iter()
            .map(|excess| excess.bytes)
            .chain([packing])
            .fold(budget, usize::saturating_add),
        too_large,
        parameters: graph.parameters.clone(),
        count,
        arguments: graph
            .parameters
            .iter()
            .enumerate()
            .map(planned)
            .chain(graph.steps.iter().map(|_| 0))
            .collect(),
        is_stepped: !graph.steps.is_empty(),
        ..Program::default()
    };
    let buffers = vec![None; graph.values.len()];
    let mut lowering = Lowering { graph, flow, target, schedule, program, buffers };
    for number in 0..schedule.groups.len() {
        let kernel = lowering.kernel(number);
        lowering.program.kernels.push(kernel);
    }
    if let Some(recurrence) = recurrence {
        let kernel = lowering.recurrence(recurrence);
        lowering.program.kernels.push(kernel);
    }
    for result in lowering.graph.results.clone() {
        let (name, buffer) =
            (bound.source.label(lowering.graph.value(result).statement), lowering.buffer(result));
        lowering.program.results.push(Returned { name, buffer });
    }
    for slicing in &schedule.slicings {
        let buffers = slicing.sliced.iter().map(|sliced| lowering.buffer(sliced.0)).collect();
        let (kernels, extent, size) = (slicing.groups.clone(), slicing.extent, slicing.size);
        lowering.program.slicings.push(program::Slicing { kernels, extent, size, buffers });
    }
    let mut program = lowering.program;
    if !program.has_even_loops_at_every_count() {
        return Err(Error::needs_exact_lengths());
    }
    program.bind(bound);
    Ok(program)
}

/// The error for a workspace that cannot be allocated, which names its largest temporary. Fails at
/// once if no machine could hold some value.
fn allocation_error(scheduled: &Scheduled, bound: &Bound<'_>) -> Result<Option<Error>> {
    let graph = &scheduled.graph;
    let error = |id: ValueId| {
        let value = graph.value(id);
        Error::cannot_allocate(&bound.source.label(value.statement), &value.shape, value.element)
    };
    let stored = scheduled.schedule.groups.iter().flat_map(Group::stored);
    let owners = stored
        .map(|id| graph.storage(id))
        .filter(|&id| !matches!(graph.value(id).home, Home::Operand(_)));
    if let Some(id) = owners.clone().find(|&id| graph.bytes(id) > isize::MAX as usize) {
        return Err(error(id));
    }
    let temporaries = owners.filter(|&id| graph.value(id).home == Home::Temporary);
    let largest = temporaries.max_by_key(|&id| graph.bytes(id));
    Ok(largest.filter(|&id| scheduled.context().is_huge(id)).map(error))
}

/// The place of `item` in `all`, which gains it if need be.
fn number_in<T: PartialEq>(all: &mut Vec<T>, item: T) -> usize {
    all.iter().position(|known| *known == item).unwrap_or_else(|| {
        all.push(item);
        all.len() - 1
    })
}

impl Lowering<'_> {
    fn cost(&self) -> CostModel<'_> {
        CostModel {
            graph: self.graph,
            target: self.target,
            layouts: &self.schedule.allocation.layouts,
        }
    }

    fn add_microkernel(&mut self, microkernel: Microkernel) -> usize {
        number_in(&mut self.program.microkernels, microkernel)
    }

    fn add_transfer(&mut self, transfer: Transfer) -> usize {
        number_in(&mut self.program.transfers, transfer)
    }

    fn kernel(&mut self, number: usize) -> Kernel {
        let (schedule, group) = (self.schedule, &self.schedule.groups[number]);
        self.add_tile_buffers(group);
        let members = group.members.iter().zip(&schedule.steps[number]).rev();
        let mut steps: Vec<_> =
            members.map(|(member, plan)| self.step(group, member, plan)).collect();
        let mut kept_blocks = 0;
        for packing in steps.iter_mut().flat_map(program::Step::packings_mut) {
            (packing.first_block, kept_blocks) = (kept_blocks, kept_blocks + packing.kept_blocks);
        }
        let slicing = schedule.slicings.iter().find(|slicing| slicing.groups.contains(&number));
        let axes = group.tile_order.iter().map(|&var| {
            let slice = slicing.filter(|_| Some(var) == group.sliced);
            let range = slice.map_or(group.loops[var], |slicing| Range::new(0, slicing.size));
            let size = group.tile[var];
            Axis { range, size, planned: [size, range.end.div_ceil(size), group.multiples[var]] }
        });
        let axes: smallvec::SmallVec<[Axis; 4]> = axes.collect();
        let is_last_carried =
            group.carried.is_some() && group.tile_order.last() == group.carried.as_ref();
        let turns = axes.last().filter(|_| is_last_carried).map_or(1, Axis::tiles);
        let allocation = &schedule.allocation;
        let owners = match &steps[..] {
            [step] if axes.is_empty() => self.owners(group.root(), step),
            _ => 1,
        };
        Kernel {
            tasks: axes.iter().map(Axis::tiles).product::<usize>() / turns * owners,
            owners,
            axes,
            turns,
            workers: group.workers.max(owners),
            tile_bytes: allocation.held_bytes[number]
                .saturating_add(allocation.packing_bytes[number]),
            staging_bytes: steps.iter().map(program::Step::staging_bytes).fold(0, usize::max),
            steps,
            shared_pages: self.shares_pages(group).then(|| self.buffer(group.root())),
        }
    }

    /// As [`Kernel::owners`] has it.
    fn owners(&self, id: ValueId, step: &program::Step) -> usize {
        match &step.work {
            Work::Nests(nests)
                if step.written.is_update
                    && step.clear.is_empty()
                    && step.guard.is_empty()
                    && nests.len() == 1
                    && nests[0].looks_up_its_output() =>
            {
                let row = nests[0].lanes.count(&step.ranges) * nests[0].rows.count(&step.ranges);
                self.cost().row_owners(id, row)
            }
            _ => 1,
        }
    }

    /// Threads that fault on one huge page at once each clear a page of their own, and all but one
    /// is thrown away.
    fn shares_pages(&self, group: &Group) -> bool {
        let root = &group.members[0];
        let span = |&var: &usize| {
            self.cost().writes(root.value).strides[root.vars[var]].unsigned_abs() as usize
                * group.loops[var].end
        };
        matches!(self.graph.value(root.value).home, Home::Result(_))
            && self.graph.bytes(root.value) >= 4 * HUGE_PAGE
            && group.workers > 1
            && group.sliced.is_none()
            && group.tile_order.first().is_some_and(|slowest| span(slowest) <= 2 * HUGE_PAGE)
    }
}
