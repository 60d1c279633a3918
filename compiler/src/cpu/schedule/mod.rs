//! The schedule: which stages share a kernel, how its loops are tiled, and where each value lives.
//!
//! It is made of decisions only. [`decide`] lists the steps, and none of them changes the graph.

mod allocate;
mod block;
mod chain;
mod excess;
mod fuse;
mod group;
mod guards;
mod merge;
mod print;
mod slice;
mod tile;

use std::ops::Deref;

pub use self::allocate::{Allocation, Placement};
pub use self::block::{Blocked, Pack, StepPlan};
pub use self::excess::Excess;
pub use self::fuse::Refusal;
pub use self::group::{Group, Member};
pub use self::guards::{Guard, Outside};
pub use self::slice::Slicing;
use super::Target;
use super::cost::CostModel;
use super::rewrite::LaidOut;
use crate::graph::{Dataflow, Graph, Home, Recurrence, ValueId};

pub struct Scheduled {
    pub graph: Graph,
    pub flow: Dataflow,
    pub target: Target,
    pub schedule: Schedule,
    /// If it is all of the program. It needs no decisions.
    pub recurrence: Option<Recurrence>,
}

pub struct Schedule {
    /// One for each kernel, in the order in which they run.
    pub groups: Vec<Group>,
    pub slicings: Vec<Slicing>,
    /// For each value.
    pub guards: Vec<Option<Guard>>,
    pub allocation: Allocation,
    /// For each group, in the order of its members.
    pub steps: Vec<Vec<StepPlan>>,
    /// For each value that is stored, why.
    pub refusals: Vec<Option<Refusal>>,
    /// The values that take it over the memory budget, if any do.
    pub excess: Vec<Excess>,
}

/// What every decision reads.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    cost: CostModel<'a>,
    pub flow: &'a Dataflow,
}

impl<'a> Deref for Context<'a> {
    type Target = CostModel<'a>;

    fn deref(&self) -> &CostModel<'a> {
        &self.cost
    }
}

/// What a schedule puts first.
#[derive(Clone, Copy, PartialEq)]
enum Aim {
    Speed,
    /// Fusion leaves the stages round an oversized temporary apart, for slicing to arrange.
    Memory,
}

pub fn schedule(LaidOut { graph, flow, layouts }: LaidOut, target: &Target) -> Scheduled {
    let cx = Context { cost: CostModel { graph: &graph, target, layouts: &layouts }, flow: &flow };
    let mut schedule = decide(cx, Aim::Speed);
    let scratch = schedule.scratch_bytes();
    if scratch > target.scratch_budget.saturating_mul(target.threads)
        && graph.order.iter().copied().any(cx.oversized(cx.sliced_bytes()))
    {
        let frugal = decide(cx, Aim::Memory);
        let fits_only_so = frugal.excess.is_empty() && !schedule.excess.is_empty();
        if fits_only_so || frugal.scratch_bytes() <= scratch / 4 * 3 {
            schedule = frugal;
        }
    }
    Scheduled { graph, flow, target: *target, schedule, recurrence: None }
}

fn decide(cx: Context<'_>, aim: Aim) -> Schedule {
    let (groups, refusals) = fuse::fuse(cx, aim);
    let (groups, slicings) = slice::slice(cx, aim, groups);
    let guards = guards::find_guards(cx, &groups);
    let groups = tile::size_tiles(cx, groups, &guards);
    let guards = guards::limit_fills(cx, &groups, guards);
    let allocation = allocate::allocate(cx, &groups, &slicings);
    let (allocation, steps) = block::plan_steps(cx, &groups, &guards, allocation);
    let excess = excess::find_excess(cx, &groups, &allocation, &refusals);
    Schedule { groups, slicings, guards, allocation, steps, refusals, excess }
}

impl Schedule {
    fn scratch_bytes(&self) -> usize {
        self.allocation.scratch_bytes(&self.groups)
    }
}

impl<'a> Context<'a> {
    /// Tells whether a value is in a temporary that is worth slicing.
    fn large_values(self, aim: Aim) -> impl Fn(ValueId) -> bool + Copy + use<'a> {
        let is_oversized = self.oversized(self.sliced_bytes());
        move |id| {
            let is_temporary = self.graph.value(self.graph.storage(id)).home == Home::Temporary;
            // A slice's bounds do not follow the count.
            self.graph.counting.is_none()
                && if aim == Aim::Memory || self.graph.unfused.contains(&id) {
                    is_oversized(id)
                } else {
                    is_temporary && self.is_huge(id)
                }
        }
    }
}

impl Scheduled {
    pub fn context(&self) -> Context<'_> {
        let layouts = &self.schedule.allocation.layouts;
        let cost = CostModel { graph: &self.graph, target: &self.target, layouts };
        Context { cost, flow: &self.flow }
    }

    /// Checks that the groups run each stage once, in an order that the graph allows.
    pub fn verify(&self) -> Result<(), String> {
        let members = self.schedule.groups.iter().flat_map(|group| group.members.iter().rev());
        let order: Vec<_> = members.map(|member| member.value).collect();
        if order.len() != self.graph.order.len() {
            return Err("a stage is in no group, or in two".to_owned());
        }
        self.graph.verify_order(&order)
    }
}
