//! A group's member to a step: its box, its kind of work, and what it clears and prefetches.

use indicial_ir::Scan;

use super::assemble::{Assembler, Request, Stream};
use super::group::{Group, Member};
use super::scale::scaled;
use super::{STREAMED_BYTES, Strides};
use crate::cpu;
use crate::cpu::program::{Access, Step, Work};
use crate::graph::{Action, ExprId, Kind, Lane, Scalar, Sizes, ValueId, Var, VarSet, ranges_of};

impl Assembler<'_> {
    pub(super) fn step(
        &mut self,
        group: &Group,
        member: &Member,
        scratch: Option<(usize, usize, Strides)>,
    ) -> Step {
        let id = member.value;
        let (mut stage, guard) =
            (self.planner.graph.stage(id).clone(), self.planner.facts(id).guard.clone());
        let flag = self.flag(id).map(|(buffer, body)| {
            stage.body = body;
            buffer
        });
        let (mut ranges, mut lengths) =
            (ranges_of(&stage.extents), Sizes::from_slice(&stage.extents));
        for var in group.outer.iter() {
            // A reader may take only the start of an axis.
            ranges[member.vars[var]].end = self.planner.graph.stage(group.root()).extents[var];
            lengths[member.vars[var]] = group.tile[var];
        }
        let ragged = guard.as_ref().map_or(VarSet::EMPTY, |guard| guard.vars());
        let whole = stage
            .vars()
            .without(ragged)
            .iter()
            .filter(|&var| lengths[var] == stage.extents[var])
            .collect();
        let lane = self.planner.graph.exprs[stage.body].lane;
        self.float_lane = if lane == Lane::F64 { lane } else { Lane::F32 };

        self.find_streams(group, member);
        let output = self.memory_of(id).clone();
        let request = Request {
            ranges: ranges.clone(),
            ignored: VarSet::EMPTY,
            lengths: &lengths,
            whole,
            kept: stage.kept,
            action: stage.action,
            body: stage.body,
            output: &output,
            target: stage.target.clone(),
        };
        let work = match stage.action {
            Action::Check(fault) => {
                let fault = self.planner.graph.faults[fault].clone();
                let (buffers, element) = (
                    [fault.first, fault.culprit].map(|value| self.memory_of(value).buffer),
                    self.memory_of(fault.culprit).element,
                );
                Work::Check(fault, buffers, element)
            }
            Action::Scan(scan, along) => self.scan(scan, along, &request),
            _ => match self.product(group, id, &request) {
                Some(product) => Work::Product(Box::new(product)),
                None => Work::Nests(self.nests(&request)),
            },
        };
        // A product overwrites its output, unless a guard makes it skip some that is read.
        let leaves_gaps = guard.is_some() && !self.planner.facts(id).skips_unread;
        let carried = self.planner.carried_by(group, member);
        let clear = match stage.action {
            Action::Fold(fold)
                if leaves_gaps || carried.is_some() || !matches!(work, Work::Product(_)) =>
            {
                Some(self.clearing(&request, Scalar::number(lane, fold.identity(lane))))
            }
            _ => self
                .planner
                .facts(id)
                .fill
                .map(|fill| self.clearing(&request, Scalar::number(lane, fill))),
        };
        Step {
            ranges,
            tiled: group.tile_order.iter().map(|&var| member.vars[var]).collect(),
            scratch,
            guard,
            flag,
            clear,
            reach: None,
            carried,
            work,
        }
    }

    /// The buffer of the flag that enables a stage, and the stage's body while that holds.
    fn flag(&self, id: ValueId) -> Option<(usize, ExprId)> {
        let graph = &self.planner.graph;
        let (flag, body) = graph.enabling_flag(graph.stage(id))?;
        match &graph.exprs[flag].kind {
            Kind::Load(value, at) if at.is_empty() && self.planner.facts(id).sides.is_none() => {
                Some((self.memory_of(*value).buffer, body))
            }
            _ => None,
        }
    }

    fn find_streams(&mut self, group: &Group, member: &Member) {
        let (planner, id) = (&self.planner, member.value);
        let is_fold = matches!(planner.graph.stage(id).action, Action::Fold(_));
        let written = if member.is_stored && id != group.root() {
            id
        } else {
            planner.draft(group).unwrap_or(group.root())
        };
        let is_large = |value: &&ValueId| {
            planner.bytes(**value) >= scaled(STREAMED_BYTES)
                && (**value == id && id == written || group.member(**value).is_none())
        };
        let streams =
            planner.facts(id).inputs.iter().chain([&id]).filter(is_large).filter_map(|&value| {
                if value == id {
                    let buffer = self.memory_of(id).buffer;
                    return Some(Stream { buffer, next_tile: None, keeps_up: false });
                }
                let mut readers = group
                    .members
                    .iter()
                    .rev()
                    .filter(|other| planner.facts(other.value).inputs.contains(&value));
                let first = readers.next();
                let is_revisited = planner.revisited(id).is_some_and(|(input, _)| input == value);
                let second = if is_revisited { Some(member) } else { readers.next() };
                let next_tile = second
                    .and(group.tile_order.last())
                    .map(|&var| (member.vars[var], group.tile[var]));
                let keeps_up = is_fold
                    && second.is_none()
                    && planner.bytes(value) < 16 * scaled(STREAMED_BYTES);
                let stream = Stream { buffer: self.memory_of(value).buffer, next_tile, keeps_up };
                second.or(first).is_none_or(|chosen| chosen.value == id).then_some(stream)
            });
        self.streams = streams.collect();
    }

    pub(super) fn stream(&self, access: &Access) -> Option<&Stream> {
        self.streams.iter().find(|stream| Some(stream.buffer) == access.buffer)
    }

    fn scan(&mut self, scan: Scan, along: Var, request: &Request<'_>) -> Work {
        let needed = cpu::scan_register_bytes(scan, request.ranges[along].len());
        self.register_bytes = self.register_bytes.max(needed);
        let body = &self.planner.graph.exprs[request.body];
        let Kind::Load(input, at) = &body.kind else { unreachable!("a scan reads a stored value") };
        let [input, output] = [(self.memory_of(*input), at), (request.output, &request.target)]
            .map(|(memory, at)| {
                self.affine_access(memory, at, &request.ranges)
                    .expect("a scan's positions are plain")
            });
        Work::Scan { scan, along, lane: body.lane, input, output }
    }
}
