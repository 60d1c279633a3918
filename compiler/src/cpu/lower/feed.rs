//! How a nest's operands reach its microkernel: staging, blocks of rows by lanes, and prefetching.

use smallvec::SmallVec;

use super::casts::Dense;
use super::jam::COMPACT_ROWS;
use super::microkernel::{Builder, Slot};
use super::nest::is_regular;
use crate::cpu::cost::{PlaneShape, SHARED_LANES, SHORT, STREAMS};
use crate::cpu::program::{
    ALIGN, Access, Body, Instruction, Lookup, Loop, Marks, Microkernel, Neighbour, Nest, Operation,
    Sink, Staging, Transfer,
};
use crate::cpu::vector::lower::widest;
use crate::graph::Var;

/// A buffer that is too large for a core's own caches.
pub struct Stream {
    pub buffer: usize,
    /// If the tile is read twice: the variable and the step that lead to the next.
    pub next_tile: Option<(Var, usize)>,
    /// A reduction does so little with each line that prefetching pays only from main memory.
    pub keeps_up: bool,
    /// Whether it is a matrix that multiplies a few vectors, and is read once.
    pub is_weight: bool,
    /// Whether it is so large that even a reduction waits for it.
    pub is_vast: bool,
}

/// The slots that a bit of `Microkernel::streamed` or `Microkernel::shared` can name.
const MARKED_SLOTS: usize = Marks::BITS as usize;
/// A neighbour's distance is a part of the microkernel. Longer ones follow from a tensor's shape,
/// and would need new code for each shape.
const NEAR: i64 = 256;
/// A product's terms are too many for the registers to point at each, and its shapes are few.
const NEAR_IN_PRODUCT: i64 = 1 << 22;
/// So are those of a depthwise convolution, or of anything with more slots than this.
const CROWDED_SLOTS: usize = 16;
/// How many slots are tried as a leader, which keeps the search linear.
const RECENT_LEADERS: usize = 16;

impl Builder<'_, '_> {
    pub fn finish(
        mut self,
        outer: SmallVec<[Var; 6]>,
        results: SmallVec<[usize; 2]>,
        sink: Sink,
    ) -> Nest {
        let (copy, neighbours) = (self.as_copy(sink), self.neighbours(results.len()));
        let output = &self.slots[0];
        let narrowed = output.dense.filter(|_| output.is_direct).map(|dense| dense.element);
        let (staged, shape) = self.staged_slots(sink, results.len(), copy.is_some());
        let mut block = self.lowering.cost().plane_block(&shape, sink);
        let is_compact = staged.is_empty() && self.has_compact_columns(sink);
        if is_compact {
            block.0 = COMPACT_ROWS;
        } else if self.request.jam.is_some() && matches!(sink, Sink::ReduceRows(_)) {
            block.0 = self.streamed_rows(block.0);
        }
        let staged = self.stagings(&staged, sink, results.len(), block);
        let streams =
            if staged.is_empty() && self.suits_streams(sink, results.len()) { STREAMS } else { 1 };
        let (mut steps, mut streamed) =
            (Vec::with_capacity(self.slots.len() + self.lookups.len()), 0);
        for (slot, Slot { access, .. }) in self.slots.iter().enumerate() {
            let is_beside = |own: &Neighbour| {
                own.slot == slot && (self.picks || own.bytes.abs() <= ALIGN as i64)
            };
            let is_direct = slot < MARKED_SLOTS
                && staged.iter().all(|staging| staging.slot != slot)
                && !neighbours.iter().any(is_beside);
            let down_rows =
                (matches!(sink, Sink::ReduceRows(_)) && slot >= results.len() && !is_compact)
                    .then_some(block.0);
            let ahead = self.prefetch(access, streams > 1, down_rows).filter(|_| is_direct);
            streamed |= ahead.map_or(0, |_| 1 << slot);
            let [down, along] = self.strides(access);
            steps.push([down, along, ahead.unwrap_or(0)]);
        }
        steps.resize(self.slots.len() + self.lookups.len(), [0; 3]);

        let has_rows = self.longest(&self.rows) > 1;
        let is_shared = |&[down, along, _]: &[i64; 3]| has_rows && down == 0 && along != 0;
        // What every row reads again stays in the first-level cache, unless that cuts a stream.
        if streamed == 0
            && matches!(sink, Sink::Store | Sink::ReduceLanes(_))
            && steps.iter().any(is_shared)
        {
            block.1 = block.1.min(SHARED_LANES);
        }
        let marks = steps
            .iter()
            .take(MARKED_SLOTS)
            .enumerate()
            .map(|(slot, own)| Marks::from(is_shared(own)) << slot);
        let shared = if matches!(sink, Sink::ReduceLanes(_)) { marks.sum() } else { 0 };

        let (length, is_bundled) = (self.longest(&self.lanes), self.picks && staged.is_empty());
        let is_near = |(slot, step): (&Slot, &[i64; 3])| {
            step[2] != 0
                && step[2].unsigned_abs() <= self.lowering.target.l1_bytes as u64 / 4
                && self.stream(&slot.access).is_some_and(|own| own.is_weight)
        };
        let prefetches_near = self.slots.iter().zip(&steps).any(is_near);
        let is_whole = self.lanes.vars().without(self.request.loops.whole).is_empty();
        let has_pairs = self.instructions.iter().any(|own| own.ty.is_complex());
        let is_short = is_whole
            && has_pairs
            && sink == Sink::Store
            && staged.is_empty()
            && !self.lanes.0.is_empty();
        let (mut bundle, mut jams) = (None, SmallVec::new());
        let (jam, turns) = (self.jam(1), self.turns(&outer, &staged));
        let Self {
            lowering,
            request,
            lanes,
            rows,
            slots,
            lookups,
            instructions,
            constants,
            carried,
            ..
        } = self;
        let body = match copy {
            Some(transfer) => Body::Copy(lowering.add_transfer(transfer)),
            None => {
                let mut microkernel = Microkernel {
                    prefetches_near,
                    row_lanes: None,
                    instructions,
                    results,
                    sink,
                    narrowed,
                    neighbours,
                    carried,
                    is_gemm: false,
                    streamed,
                    shared,
                    jam,
                };
                let width = lowering.target.vector_bytes / widest(&microkernel);
                microkernel.row_lanes = Some(length).filter(|&own| is_short && own < width);
                let jammed = turns
                    .into_iter()
                    .filter_map(|own| microkernel.jammed(own.turns, own.vectors, own.steps));
                jams.extend(jammed.map(|own| lowering.add_microkernel(own)));
                let most = if is_bundled {
                    lowering.cost().bundled_rows(length, widest(&microkernel))
                } else {
                    1
                };
                let mut options = (2..=most).rev();
                bundle = options.find_map(|rows| {
                    Some((
                        rows,
                        lowering.add_microkernel(microkernel.bundled(&steps, length, rows)?),
                    ))
                });
                Body::Microkernel(lowering.add_microkernel(microkernel))
            }
        };
        let mut accesses: Vec<Access> = slots.into_iter().map(|slot| slot.access).collect();
        let lookups = lookups.into_iter().map(|(lookup, access)| {
            accesses.push(access);
            Lookup { access: accesses.len() - 1, ..lookup }
        });
        let (lookups, domain, ignored) =
            (lookups.collect(), request.loops.ranges.clone(), request.ignored);
        Nest {
            domain,
            ignored,
            outer,
            rows,
            lanes,
            block,
            streams,
            accesses,
            steps,
            lookups,
            staged,
            constants,
            body,
            bundle,
            jams,
        }
    }

    /// From row to row, and from lane to lane.
    fn strides(&self, access: &Access) -> [i64; 2] {
        [&self.rows, &self.lanes].map(|own| own.stride(&access.strides))
    }

    pub(super) fn longest(&self, of: &Loop) -> usize {
        of.longest(&self.request.loops.lengths)
    }

    fn stream(&self, access: &Access) -> Option<&Stream> {
        self.request.streams.iter().find(|stream| Some(stream.buffer) == access.buffer)
    }

    /// The transfer that does all of its work, if one can.
    fn as_copy(&self, sink: Sink) -> Option<Transfer> {
        let ([Instruction { operation, .. }], Sink::Store, [to, from]) =
            (&self.instructions[..], sink, &self.slots[..])
        else {
            return None;
        };
        let is_load = matches!(operation, Operation::Load(_) | Operation::LoadShort(..));
        from.dense.filter(|_| is_load)?.transfer_to(to.dense?)
    }

    /// Whether the microkernel could not use a slot as it lies.
    fn needs_staging(&self, Slot { access, dense, is_direct }: &Slot) -> bool {
        let along = self.lanes.stride(&access.strides);
        let has_gaps = |dense: Dense| along != 0 && along != dense.element.bytes() as i64;
        !is_direct && dense.is_some_and(|dense| !dense.is_plain() || has_gaps(dense))
    }

    /// The inputs that are near an earlier one, and move with it, as the taps of a window do.
    fn neighbours(&self, outputs: usize) -> Vec<Neighbour> {
        let is_crowded = self.request.jam.is_some() || self.slots.len() > CROWDED_SLOTS;
        let (mut leaders, mut neighbours) = (Vec::<usize>::new(), Vec::new());
        for (slot, own) in self.slots.iter().enumerate().skip(outputs) {
            let is_regular =
                own.dense.is_some() && is_regular(&own.access) && !self.needs_staging(own);
            let Some(buffer) = own.access.buffer.filter(|_| is_regular) else { continue };
            let buffer = &self.lowering.program.buffers[buffer];
            let neighbour = leaders.iter().rev().take(RECENT_LEADERS).find_map(|&leader| {
                // Words may start at any byte, but neighbours pick their lanes from the same vectors.
                let bytes = own
                    .access
                    .distance(&self.slots[leader].access, buffer)
                    .filter(|bytes| bytes % buffer.element.bytes() as i64 == 0)?;
                (bytes.abs() < if is_crowded { NEAR_IN_PRODUCT } else { NEAR })
                    .then_some(Neighbour { slot, leader, bytes })
            });
            match neighbour {
                Some(neighbour) => neighbours.push(neighbour),
                None => leaders.push(slot),
            }
        }
        neighbours
    }

    /// The slots that go through a dense buffer, and what that means for the size of a block.
    fn staged_slots(&self, sink: Sink, outputs: usize, is_copy: bool) -> (Vec<usize>, PlaneShape) {
        let (mut staged, mut shape) = (Vec::new(), PlaneShape::default());
        for (slot, own @ Slot { access, dense, .. }) in self.slots.iter().enumerate() {
            let [down, along] = self.strides(access);
            if access.buffer.is_some() {
                shape.farthest_row = shape.farthest_row.max(down.unsigned_abs());
            }
            let is_scattered = slot < outputs && matches!(sink, Sink::Scatter { .. });
            let Some(dense) = dense.filter(|_| !is_copy && !is_scattered) else { continue };
            let unit = dense.element.bytes() as i64;
            if self.needs_staging(own) {
                staged.push(slot);
                shape.is_staged = true;
                shape.transposes |=
                    along != 0 && down.abs() == unit && self.longest(&self.rows) >= SHORT;
                shape.stages_each_row |= along != 0 && down != 0;
            }
        }
        (staged, shape)
    }

    fn stagings(
        &mut self,
        slots: &[usize],
        sink: Sink,
        outputs: usize,
        block: (usize, usize),
    ) -> Vec<Staging> {
        let mut offset = 0;
        let each = slots.iter().map(|&slot| {
            let Slot { access, dense, .. } = &self.slots[slot];
            let (dense, [down, along]) = (dense.expect("it is staged"), self.strides(access));
            let is_one_row = Microkernel::carries(&self.carried, &self.instructions, slot);
            let height =
                if down == 0 || is_one_row { 1 } else { self.longest(&self.rows).min(block.0) };
            let length = if along == 0 { 1 } else { self.longest(&self.lanes).min(block.1) };
            let (unit, is_output) = (dense.ty.bytes(), slot < outputs);
            let bytes = (height * length * unit).next_multiple_of(ALIGN);
            offset += bytes;
            let load = dense.load().filter(|_| !is_output || sink.reduction().is_some());
            let [load, store] = [load, dense.store().filter(|_| is_output)]
                .map(|transfer| transfer.map(|transfer| self.lowering.add_transfer(transfer)));
            Staging { slot, offset: offset - bytes, bytes, unit, is_one_row, load, store }
        });
        each.collect()
    }

    /// Whether it should reduce distant rows together, as [`Nest::streams`] has it.
    fn suits_streams(&self, sink: Sink, outputs: usize) -> bool {
        let is_in_blocks = self
            .instructions
            .iter()
            .any(|own| matches!(own.operation, Operation::LoadInterleaved(..)));
        let is_dense_stream = |Slot { access, .. }: &Slot| {
            let [down, along] = self.strides(access);
            self.stream(access).is_some_and(|stream| {
                stream.next_tile.is_none() && (!stream.is_weight || stream.is_vast && !is_in_blocks)
            }) && down >= self.lowering.cost().stream_bytes() as i64
                && down == along.saturating_mul(self.longest(&self.lanes) as i64)
        };
        sink.reduction().is_some()
            && self.lookups.is_empty()
            && self.longest(&self.rows) >= 2 * STREAMS
            && self.slots[outputs..].iter().any(is_dense_stream)
    }

    /// How far ahead to prefetch an access, if at all. A reduction may run `down_rows` in blocks.
    fn prefetch(
        &self,
        access: &Access,
        has_streams: bool,
        down_rows: Option<usize>,
    ) -> Option<i64> {
        let ([down, along], cost) = (self.strides(access), self.lowering.cost());
        let moves = if self.picks {
            down != 0
        } else {
            along != 0 && (down != 0 || self.longest(&self.rows) == 1)
        };
        let stream = self.stream(access).filter(|stream| moves && !stream.keeps_up)?;
        let row_bytes = match self.picks {
            true => down.unsigned_abs(),
            false => along.unsigned_abs().saturating_mul(self.longest(&self.lanes) as u64),
        };
        let page = cost.target.page_bytes as u64 * if stream.is_weight { 2 } else { 1 };
        Some(match (stream.next_tile, down_rows) {
            (Some((var, size)), _) => access.strides[var].wrapping_mul(size as i64),
            _ if has_streams => cost.stream_bytes() as i64,
            (_, Some(rows)) => down.wrapping_mul(rows as i64),
            _ if down == 0 || down.unsigned_abs() == row_bytes || row_bytes >= 4 * page => {
                page as i64
            }
            // A step of a panel covers several of its rows.
            _ if stream.is_weight && down.unsigned_abs() < page && self.request.jam.is_some() => {
                page as i64
            }
            _ => down.wrapping_mul(page.div_ceil(row_bytes) as i64),
        })
    }
}
