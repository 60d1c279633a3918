//! A group's member to a step: its kind of work, what it clears, and what it prefetches.

use smallvec::SmallVec;

use super::Lowering;
use super::feed::Stream;
use super::nest::Request;
use crate::cpu::program::{Limit, Place, Step, Work, Written};
use crate::cpu::schedule::{Group, Member, Outside, StepPlan};
use crate::graph::{
    Action, ComputeType, Condition, ExprId, Kind, Positions, Range, Scalar, ValueId, VarSet,
};

impl Lowering<'_> {
    pub(super) fn step(&mut self, group: &Group, member: &Member, plan: &StepPlan) -> Step {
        let (id, guard) = (member.value, self.schedule.guards[member.value.get()].as_ref());
        let (stage, flag) = (self.graph.stage(id).clone(), self.flag(id));
        let (ty, streams) = (self.graph.exprs[stage.body].ty, self.streams(group, member));
        let is_double = ty == ComputeType::F64 || stage.is_search() && ty == ComputeType::C64;
        let request = Request {
            loops: plan.loops.clone(),
            ignored: VarSet::EMPTY,
            kept: stage.kept,
            action: stage.action,
            body: flag.map_or(stage.body, |(_, body)| body),
            output: self.buffer(id),
            target: stage.target.clone(),
            streams: &streams,
            assumed: &[],
            jam: self.cost().jam(id),
            counter: if is_double { ComputeType::F64 } else { ComputeType::F32 },
        };
        let keys = guard.and_then(|guard| guard.keys);
        let work = match (stage.action, &plan.gemm) {
            (Action::Check(fault), _) => {
                let fault = self.graph.faults[fault].clone();
                let buffers = [fault.first, fault.culprit].map(|value| self.buffer(value));
                Work::Check(fault, buffers)
            }
            (Action::Scan(scan, along), _) => {
                let Kind::Load(input, at) = self.graph.exprs[stage.body].kind.clone() else {
                    unreachable!("a scan reads a stored value")
                };
                let [input, output] = [(self.buffer(input), &at), (request.output, &stage.target)]
                    .map(|(buffer, at)| self.access(buffer, at, &plan.loops.ranges));
                Work::Scan { scan, along, ty, input, output }
            }
            (_, Some(blocked)) => Work::Gemm(Box::new(self.gemm(id, blocked, &request))),
            (_, None) => {
                let mut request = request.clone();
                if let Some((keys, guard)) = keys.zip(guard) {
                    keys.iter().for_each(|key| request.loops.lengths[key] = 1);
                    request.assumed = &guard.conditions;
                }
                Work::Nests(self.nests(&request))
            }
        };

        let (carried, outside) =
            (group.carried_by(self.graph, member), guard.map(|guard| &guard.outside));
        // A GEMM overwrites its output, unless a guard makes it skip some that is read.
        let adds =
            plan.gemm.is_none() || carried.is_some() || matches!(outside, Some(Outside::Identity));
        let conditions = guard.map_or(&[][..], |guard| &guard.conditions);
        let (fill, reach) = match (stage.action, outside) {
            (Action::Reduce(reduction), Some(Outside::Unread)) if adds => {
                (Some(reduction.identity(ty)), conditions)
            }
            (Action::Reduce(reduction), _) if adds => (Some(reduction.identity(ty)), &[][..]),
            (_, Some(Outside::Filled { fill, reach })) => (Some(*fill), &reach[..]),
            _ => (None, &[][..]),
        };
        let is_in_tile = matches!(self.program.buffers[request.output].place, Place::Tile { .. });
        let positions = self.access(request.output, &stage.target, &plan.loops.ranges).positions;
        let is_update = matches!(stage.action, Action::Update(..));
        Step {
            ranges: plan.loops.ranges.clone(),
            tiled: group.tile_order.iter().map(|&var| member.vars[var]).collect(),
            halos: group.tile_order.iter().map(|&var| member.halos[var]).collect(),
            written: Written { buffer: request.output, positions, kept: stage.kept, is_update },
            opens_tile: is_in_tile && !is_update,
            guard: self.limits(conditions, &plan.loops.ranges),
            keys: keys.unwrap_or_default().iter().collect(),
            flag: flag.map(|(buffer, _)| buffer),
            clear: fill
                .map_or(Vec::new(), |fill| self.clearing(&request, Scalar::number(ty, fill))),
            reach: self.limits(reach, &plan.loops.ranges),
            carried,
            work,
        }
    }

    fn limits(&mut self, conditions: &[Condition], ranges: &[Range]) -> Vec<Limit> {
        let each = conditions.iter().map(|Condition { affine, table }| {
            let table = table.as_ref().map(|table| {
                let at: Positions =
                    table.keys.iter().map(|&key| self.graph.exprs.var(key, ranges)).collect();
                let buffer = self.buffer(table.value);
                (self.access(buffer, &at, ranges), table.sign)
            });
            Limit { affine: affine.clone(), table }
        });
        each.collect()
    }

    /// The buffer of the flag that enables a stage, and the stage's body while that holds.
    fn flag(&mut self, id: ValueId) -> Option<(usize, ExprId)> {
        let (flag, body) = self.graph.enabling_flag(self.graph.stage(id))?;
        match &self.graph.exprs[flag].kind {
            Kind::Load(value, at) if at.is_empty() && self.cost().gemm(id).is_none() => {
                Some((self.buffer(*value), body))
            }
            _ => None,
        }
    }

    /// The large buffers that a stage should prefetch.
    fn streams(&mut self, group: &Group, member: &Member) -> SmallVec<[Stream; 4]> {
        let (id, flow, large) = (member.value, self.flow, self.cost().streamed_bytes());
        let mut streams = SmallVec::new();
        for &input in flow.inputs(id) {
            // A model has many matrices, so even a small one comes from main memory. A loop's does not.
            let is_weight = self.graph.steps.is_empty() && self.cost().is_matrix_of(id, input);
            let jam = self.cost().jam(id).filter(|_| is_weight);
            let bytes = jam.map_or(self.graph.bytes(input), |own| {
                self.graph.bytes(own.matrix).saturating_mul(8)
            });
            if bytes < large || group.member(input).is_some() {
                continue;
            }
            // If the tile is read again, its last reader fetches the next one.
            let mut readers =
                group.members.iter().rev().filter(|own| flow.inputs(own.value).contains(&input));
            let first = readers.next();
            let is_revisited = self.cost().revisited(id).is_some_and(|(own, _)| own == input);
            let again = if is_revisited { Some(member) } else { readers.next_back() };
            if again.or(first).is_some_and(|chosen| chosen.value == id) {
                let next_tile = again
                    .and(group.tile_order.last())
                    .map(|&var| (member.vars[var], group.tile[var]));
                let is_reduction = matches!(self.graph.stage(id).action, Action::Reduce(_));
                let is_vast = self.graph.bytes(input) >= 16 * large;
                let keeps_up = is_reduction && again.is_none() && !is_vast && !is_weight;
                streams.push(Stream {
                    buffer: self.buffer(input),
                    next_tile,
                    keeps_up,
                    is_weight: is_weight && again.is_none(),
                    is_vast,
                });
            }
        }
        let draft = self.schedule.allocation.draft(group);
        let is_first_to_write = if id == group.root() {
            draft.is_none()
        } else {
            member.is_stored || draft == Some(id)
        };
        if is_first_to_write && self.graph.bytes(id) >= large {
            streams.push(Stream {
                buffer: self.buffer(id),
                next_tile: None,
                keeps_up: false,
                is_weight: false,
                is_vast: false,
            });
        }
        streams
    }
}
