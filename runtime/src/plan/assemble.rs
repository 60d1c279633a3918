//! Places every buffer, and turns groups into kernels.

use indicial_ir::Scan;
use smallvec::SmallVec;

use super::group::{Group, Member};
use super::layout::dense;
use super::nest::{Memory, Request};
use super::program::{Access, Kernel, Place, Program, Returned, Slicing, Step, Work};
use super::{Planner, Strides};
use crate::error::Result;
use crate::graph::{
    Action, ExprId, Home, Kind, Lane, Range, Scalar, Sizes, ValueId, Var, VarSet, ranges_of,
};
use crate::memory::{ALIGN, HUGE_PAGE, cannot_allocate};

/// A tensor of this size is not in a core's own caches.
pub const STREAMED_BYTES: usize = 1 << 20;

/// The variable and the step to the next tile, which loads while this one is reread from the cache.
type NextTile = (Var, usize);

pub struct Assembler<'p> {
    pub planner: Planner<'p>,
    pub buffers: Vec<Place>,
    /// For each value that owns memory.
    memories: Vec<Option<Memory>>,
    /// The temporaries in the workspace: their bytes, and the last kernel that uses each.
    shared: Vec<(Range, usize)>,
    /// The scratch of the kernel being built, and the most that its nests need besides.
    pub worker_bytes: usize,
    pub register_bytes: usize,
    pub kept_blocks: usize,
    /// The lane in which the stage being built compares indices, so that it has one width.
    pub float_lane: Lane,
    /// The large buffers that the stage being built should prefetch.
    pub streams: SmallVec<[(usize, Option<NextTile>); 4]>,
}

/// Sizes saturate, so that one past any real memory fails to allocate and is reported.
fn padded(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(ALIGN).unwrap_or(usize::MAX)
}

impl Planner<'_> {
    pub(super) fn assemble(self) -> Result<Program> {
        Assembler::new(self).program()
    }
}

impl<'p> Assembler<'p> {
    pub fn new(planner: Planner<'p>) -> Self {
        let memories = vec![None; planner.facts.len()];
        Self {
            planner,
            buffers: Vec::new(),
            memories,
            shared: Vec::new(),
            worker_bytes: 0,
            register_bytes: 0,
            kept_blocks: 0,
            float_lane: Lane::F32,
            streams: SmallVec::new(),
        }
    }

    pub fn program(&mut self) -> Result<Program> {
        let (graph, source) = (&self.planner.graph, self.planner.source);
        let too_large = |id: ValueId| {
            let value = graph.value(id);
            cannot_allocate(&source.label(value.statement), &value.shape, value.element)
        };
        let roots =
            self.planner.groups.iter().flat_map(Group::stored).filter(|&root| {
                matches!(graph.value(root).home, Home::Temporary | Home::Result(_))
            });
        if let Some(root) =
            roots.clone().find(|&root| self.planner.bytes(root) > isize::MAX as usize)
        {
            return Err(too_large(root));
        }
        let largest = roots
            .filter(|&root| graph.value(root).home == Home::Temporary)
            .max_by_key(|&root| self.planner.bytes(root));
        let too_large =
            largest.filter(|&largest| self.planner.bytes(largest) > 1 << 24).map(too_large);
        let results = graph.results.iter().map(|&result| {
            let value = graph.value(result);
            Returned {
                name: source.label(value.statement),
                sizes: std::array::from_fn(|axis| value.shape.get(axis).copied().unwrap_or(0)),
                rank: value.shape.len(),
                count: value.shape.iter().product(),
                element: value.element,
            }
        });
        let results = results.collect();

        let groups = std::mem::take(&mut self.planner.groups);
        let kernels: Vec<_> =
            (0..groups.len()).map(|number| self.kernel(&groups, number)).collect();
        self.planner.groups = groups;
        let shared_bytes = self.shared.iter().map(|(bytes, _)| bytes.end).max().unwrap_or(0);
        let scratch = kernels
            .iter()
            .map(|kernel| kernel.worker_bytes.saturating_mul(kernel.workers))
            .max()
            .unwrap_or(0);
        let bands = self.planner.bands.iter().map(|band| {
            let sliced = band
                .sliced
                .iter()
                .map(|&(id, axis)| (self.memory_of(id).buffer, self.memory_of(id).strides[axis]));
            Slicing {
                kernels: band.groups.clone(),
                extent: band.extent,
                size: band.size,
                buffers: sliced.collect(),
            }
        });
        Ok(Program {
            bands: bands.collect(),
            results,
            buffers: std::mem::take(&mut self.buffers),
            kernels,
            shared_bytes,
            workspace_bytes: shared_bytes.saturating_add(scratch),
            too_large,
        })
    }

    pub fn memory_of(&self, id: ValueId) -> &Memory {
        self.memories[self.planner.graph.storage(id).get()]
            .as_ref()
            .expect("a value is placed before it is used")
    }

    pub fn add_buffer(&mut self, place: Place) -> usize {
        self.buffers.push(place);
        self.buffers.len() - 1
    }

    /// Takes bytes from each worker's scratch, and returns their offset.
    pub fn reserve(&mut self, bytes: usize) -> usize {
        let offset = self.worker_bytes;
        self.worker_bytes = offset.saturating_add(padded(bytes));
        offset
    }

    fn set_memory(&mut self, id: ValueId, place: Place, strides: Strides) -> usize {
        let (buffer, value) = (self.add_buffer(place), self.planner.graph.value(id));
        self.memories[id.get()] = Some(Memory {
            buffer,
            element: value.element,
            shape: value.shape.clone(),
            strides: strides.clone(),
        });
        self.planner.facts[id.get()].strides = strides;
        buffer
    }

    /// Places a value that is stored whole, unless it has been.
    fn place(&mut self, id: ValueId, groups: &[Group], now: usize) {
        let graph = &self.planner.graph;
        let storage = graph.storage(id);
        if self.memories[storage.get()].is_some() {
            return;
        }
        let mut strides = self.planner.facts(storage).strides.clone();
        let place = match graph.value(storage).home {
            Home::Operand(operand) => Place::Operand(operand),
            Home::Result(result) => Place::Result(result),
            _ => {
                let uses = |member: &Member| {
                    self.planner
                        .facts(member.value)
                        .inputs
                        .iter()
                        .chain([&member.value])
                        .any(|&used| graph.storage(used) == storage)
                };
                let last =
                    groups.iter().rposition(|group| group.members.iter().any(uses)).unwrap_or(now);
                let (band, bytes) =
                    (self.planner.band_of(now), self.stored_bytes(storage, now, &mut strides));
                // The kernels of a band all run again for the next slice.
                let now = band.map_or(now, |band| band.groups.start);
                // The first gap among the temporaries that are still needed.
                self.shared.sort_by_key(|(taken, _)| taken.start);
                let live = self.shared.iter().filter(|(_, last)| *last >= now);
                let start = live.fold(0usize, |start, (taken, _)| {
                    if start.saturating_add(bytes) <= taken.start {
                        start
                    } else {
                        start.max(taken.end)
                    }
                });
                self.shared.push((Range::new(start, start.saturating_add(bytes)), last));
                Place::Shared(start)
            }
        };
        self.set_memory(storage, place, strides);
    }

    /// The room for a temporary that is first written by this group, and its `strides` there.
    fn stored_bytes(&self, id: ValueId, group: usize, strides: &mut Strides) -> usize {
        let planner = &self.planner;
        let slice = planner.band_of(group).and_then(|band| {
            Some((band.sliced.iter().find(|sliced| sliced.0 == id)?.1, band.size))
        });
        let Some((axis, size)) = slice else { return padded(planner.bytes(id)) };
        let mut shape = planner.graph.value(id).shape.clone();
        shape[axis] = size;
        let bytes;
        (*strides, bytes) = self.spaced(id, shape);
        padded(bytes)
    }

    /// The strides and the bytes of a part of a value.
    fn spaced(&self, id: ValueId, mut shape: Sizes) -> (Strides, usize) {
        let (unit, order) =
            (self.planner.graph.value(id).element.bytes(), &self.planner.facts(id).axis_order);
        // Long rows are aligned, and kept off multiples of the cache's way size.
        if let [.., _, innermost] = order[..]
            && shape[innermost].saturating_mul(unit) >= 2048
        {
            shape[innermost] = ((shape[innermost].saturating_mul(unit).div_ceil(ALIGN) | 1)
                .saturating_mul(ALIGN))
                / unit;
        }
        (
            dense(&shape, order, unit),
            shape.iter().fold(unit, |bytes, &size| bytes.saturating_mul(size)),
        )
    }

    fn kernel(&mut self, groups: &[Group], number: usize) -> Kernel {
        let group = &groups[number];
        (self.worker_bytes, self.register_bytes, self.kept_blocks) = (0, 0, 0);
        group.stored().for_each(|id| self.place(id, groups, number));
        let draft = self.planner.draft(group);
        if let Some(draft) = draft {
            let memory = self.memory_of(group.root()).clone();
            self.planner.facts[draft.get()].strides = memory.strides.clone();
            self.memories[draft.get()] = Some(memory);
        }
        let mut steps = Vec::with_capacity(group.members.len());
        for member in group.members.iter().rev() {
            for input in self.planner.facts(member.value).inputs.clone() {
                self.place(input, groups, number);
            }
            let is_scratch = !member.is_stored && Some(member.value) != draft;
            let scratch = is_scratch.then(|| self.place_in_scratch(group, member));
            let reach = self
                .planner
                .facts(member.value)
                .fill
                .and_then(|_| self.planner.reach(member.value, groups));
            steps.push(Step { reach, ..self.step(group, member, scratch) });
        }
        let mut extents = self.planner.graph.stage(group.root()).extents.clone();
        if let (Some(var), Some(band)) = (group.sliced, self.planner.band_of(number)) {
            extents[var] = band.size;
        }
        let axes: SmallVec<[_; 4]> =
            group.tile_order.iter().map(|&var| (extents[var], group.tile[var])).collect();
        let tiles: usize = axes.iter().map(|(extent, size)| extent.div_ceil(*size)).product();
        let turns = group.carried.map_or(1, |var| extents[var].div_ceil(group.tile[var]));
        let registers = self.reserve(self.register_bytes);
        Kernel {
            axes,
            tiles: tiles / turns,
            turns,
            workers: group.workers,
            steps,
            worker_bytes: self.worker_bytes,
            registers,
            shared_pages: self.shared_pages(group),
        }
    }

    /// Threads that fault on one huge page at once each clear a page of their own, and all but one
    /// is thrown away.
    fn shared_pages(&self, group: &Group) -> Option<(usize, usize)> {
        let (planner, root) = (&self.planner, group.root());
        let (stage, bytes) = (planner.graph.stage(root), planner.bytes(root));
        if !matches!(planner.graph.value(root).home, Home::Result(_))
            || bytes < 4 * HUGE_PAGE
            || group.workers == 1
            || group.sliced.is_some()
        {
            return None;
        }
        let (&slowest, output) =
            (group.tile_order.first()?, planner.motion(root, &stage.target, stage.extents.len()));
        (output.strides[slowest].unsigned_abs() * stage.extents[slowest] <= 2 * HUGE_PAGE)
            .then(|| (self.memory_of(root).buffer, bytes))
    }

    fn place_in_scratch(&mut self, group: &Group, member: &Member) -> (usize, usize, Strides) {
        let (id, planner) = (member.value, &self.planner);
        let (strides, bytes) = self.spaced(id, planner.scratch_shape(group, member, &group.tile));
        let along =
            group.tile_order.iter().map(|&var| strides[planner.axis_of(member, var)]).collect();
        let offset = self.reserve(bytes);
        (self.set_memory(id, Place::Scratch, strides), offset, along)
    }

    fn step(
        &mut self,
        group: &Group,
        member: &Member,
        scratch: Option<(usize, usize, Strides)>,
    ) -> Step {
        let id = member.value;
        let (stage, guard) =
            (self.planner.graph.stage(id).clone(), self.planner.facts(id).guard.clone());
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
            clear,
            reach: None,
            carried,
            work,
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
            planner.bytes(**value) >= STREAMED_BYTES
                && (**value == id && id == written || group.member(**value).is_none())
        };
        let streams =
            planner.facts(id).inputs.iter().chain([&id]).filter(is_large).filter_map(|&value| {
                if value == id {
                    return Some((self.memory_of(id).buffer, None));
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
                // A fold does so little with each line that prefetching pays only from main memory.
                let keeps_up =
                    is_fold && second.is_none() && planner.bytes(value) < 16 * STREAMED_BYTES;
                (!keeps_up && second.or(first).is_none_or(|chosen| chosen.value == id))
                    .then(|| (self.memory_of(value).buffer, next_tile))
            });
        self.streams = streams.collect();
    }

    fn scan(&self, scan: Scan, along: usize, request: &Request<'_>) -> Work {
        let body = &self.planner.graph.exprs[request.body];
        let Kind::Load(input, at) = &body.kind else { unreachable!("a scan reads a stored value") };
        let [input, output] = [(self.memory_of(*input), at), (request.output, &request.target)]
            .map(|(memory, at)| {
                self.affine_access(memory, at, &request.ranges)
                    .expect("a scan's positions are plain")
            });
        Work::Scan { scan, along, lane: body.lane, input, output }
    }

    pub fn affine_access(
        &self,
        memory: &Memory,
        positions: &[ExprId],
        ranges: &[Range],
    ) -> Option<Access> {
        let (access, irregular) = self.affine_part(memory, positions, ranges);
        irregular.is_empty().then_some(access)
    }

    /// The access for the positions that are affine and on their axes, and the axes of the rest.
    /// Every address in a program comes from here.
    pub fn affine_part(
        &self,
        memory: &Memory,
        positions: &[ExprId],
        ranges: &[Range],
    ) -> (Access, SmallVec<[usize; 2]>) {
        let mut access = Access {
            buffer: Some(memory.buffer),
            offset: 0,
            strides: smallvec::smallvec![0; ranges.len()],
        };
        let mut irregular = SmallVec::new();
        for (axis, &position) in positions.iter().enumerate() {
            let Some(affine) = self
                .planner
                .graph
                .exprs
                .as_affine(position)
                .filter(|affine| affine.is_within(memory.shape[axis], ranges))
            else {
                irregular.push(axis);
                continue;
            };
            let stride = memory.strides[axis] as i64;
            access.offset = access.offset.wrapping_add(affine.offset.wrapping_mul(stride));
            for &(var, step) in &affine.terms {
                access.strides[var] = access.strides[var].wrapping_add(step.wrapping_mul(stride));
            }
        }
        (access, irregular)
    }
}
