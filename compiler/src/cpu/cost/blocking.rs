//! The blocks of a GEMM, and which of its matrices are packed.
//!
//! Packing evaluates the matrix's own expression, so casts, windows and masks cost no copy of a
//! whole tensor.

use smallvec::SmallVec;

use super::{CostModel, FEW_ROWS, GEMM_ROWS, LoopBox, part};
use crate::cpu::program::{ALIGN, Blocking, Loop};
use crate::graph::{ExprId, Home, Sizes, Stage, Strides, ValueId, Var, VarSet};

/// The most steps in depth, in 4-byte elements, that a register tile takes before it is stored.
const DEPTH: usize = 512;
/// The fewest, where depth gives way to width.
const LEAST_DEPTH: usize = 128;
/// The bytes of each run that is copied from an A that lies across its rows.
const RUN_BYTES: usize = 1024;
/// How many rows of an unpacked B are streamed at once.
const STREAMED_DEPTH: usize = 64;

#[derive(Clone)]
pub struct GemmPlan {
    pub blocking: Blocking,
    /// Whether A and B are packed.
    pub packs: [bool; 2],
    /// Whether A is packed as it lies, with its rows side by side, and so is not transposed.
    pub packs_a_across: bool,
}

/// The step for the outermost variable of a loop that splits it evenly into at most `most` points.
fn even_step(of: &Loop, lengths: &[usize], most: usize, multiple: usize) -> (Var, usize) {
    let (&outermost, inner) = of.0.split_last().expect("a GEMM's loops are not empty");
    let (inner, length) =
        (inner.iter().map(|&var| lengths[var]).product::<usize>(), lengths[outermost]);
    let step = length.div_ceil(length.div_ceil((most / inner).max(1)));
    (outermost, if inner == 1 { step.next_multiple_of(multiple).min(length) } else { step })
}

impl CostModel<'_> {
    /// The lanes of a register tile.
    pub(super) fn panel(&self, stage: &Stage) -> usize {
        (4 * self.target.vector_bytes / self.graph.exprs[stage.body].ty.bytes()).max(1)
    }

    /// The packed blocks that a worker may keep from tile to tile for one GEMM, given how much
    /// scratch it has `taken` so far.
    pub fn kept_bytes(&self, taken: usize) -> usize {
        let budget = self.target.scratch_budget;
        (4 * self.target.l2_bytes).min(part(budget, 2, 3).saturating_sub(taken))
    }

    /// None unless `id` is a GEMM whose output has contiguous lanes.
    pub fn block_gemm(&self, id: ValueId, loops: &LoopBox) -> Option<GemmPlan> {
        let (stage, matrices, lengths) = (self.graph.stage(id), self.gemm(id)?, &loops.lengths[..]);
        let (lanes, rows) =
            Some(self.gemm_loops(id, loops.whole)).filter(|own| !own.0.0.is_empty())?;
        let ([a, b], ty) =
            (matrices.map(|own| self.graph.exprs[own].vars), self.graph.exprs[stage.body].ty);
        let parts =
            (self.is_sum_of_products(stage, matrices) && ty.is_complex()).then(|| ty.real());
        let (unit, panel, width) = (ty.bytes(), self.panel(stage), lanes.longest(lengths));
        let [in_a, in_b] = matrices.map(|matrix| self.strides_in_place(matrix, loops));
        let depth = self.depth_loop(stage, matrices[usize::from(in_a.is_none())], loops);

        let takes_uneven_steps = self.is_real_sum_of_products(stage, matrices);
        let in_a = in_a.filter(|strides| {
            let step = depth.stride(strides);
            // Far steps touch a page each; that is worth a copy if many panels will repeat them.
            (depth.is_even(strides, lengths) || takes_uneven_steps)
                && (step == unit as i64
                    || parts.is_none() && (step.unsigned_abs() < 1024 || width <= panel))
        });
        let is_compact =
            |strides: &Strides| depth.stride(strides).unsigned_abs() <= 8 * ALIGN as u64;
        let height: usize = a.without(b).iter().map(|var| lengths[var]).product();
        let in_b = in_b.filter(|strides| {
            let is_dense = lanes.stride(strides) == unit as i64
                && lanes.is_even(strides, lengths)
                && depth.is_even(strides, lengths);
            is_dense && parts.is_none() && (height <= FEW_ROWS || is_compact(strides))
        });

        let packs_a_across = in_a.is_none()
            && self.is_real_sum_of_products(stage, matrices)
            && rows.0.first().is_some_and(|&var| self.runs_along(stage, matrices[0], var));
        // A packed A is packed again for each block of B, so then those are fewer.
        let block_bytes = part(self.target.l2_bytes, if in_a.is_some() { 7 } else { 14 }, 32);
        let streamed = in_b.as_ref().filter(|strides| !is_compact(strides));
        // Panels that are read in place are a model's weights, which come from main memory.
        let is_far = in_b.is_some()
            && self.is_in_panels(stage, matrices[1], lanes.0[0])
            && self.graph.loads(&[matrices[1]]).all(|(value, _)| {
                matches!(self.graph.value(value).home, Home::Operand(_))
                    && self.graph.bytes(value) >= self.cached_bytes()
            });
        let deepest = match streamed.map(|strides| depth.stride(strides) == (width * unit) as i64) {
            // Whole rows are swept once for each group of A's rows, from the first-level cache.
            Some(true) => (part(self.target.l1_bytes, 3, 4) / (width * unit))
                .clamp(STREAMED_DEPTH / 4, STREAMED_DEPTH),
            Some(false) => STREAMED_DEPTH,
            None if is_far && height <= FEW_ROWS => STREAMED_DEPTH,
            // Its runs lose nothing in a shallow block, which can then be as wide as the tile.
            None if packs_a_across => (block_bytes / (width.next_multiple_of(panel) * unit) / 8
                * 8)
            .clamp(LEAST_DEPTH, DEPTH * 4 / unit),
            None => DEPTH * 4 / unit.max(4),
        };
        let depth_step = even_step(&depth, lengths, deepest, 8);
        let block_depth = depth.longest(lengths) / lengths[depth_step.0] * depth_step.1;
        let panel_bytes = block_depth * panel * (unit << usize::from(parts.is_some()));
        let panels = (block_bytes / panel_bytes).clamp(1, if streamed.is_some() { 64 } else { 16 });
        let lane_step = even_step(&lanes, lengths, panels * panel, panel);
        let highest = match () {
            () if in_a.is_some() => usize::MAX,
            () if packs_a_across => RUN_BYTES / unit,
            () => GEMM_ROWS,
        };

        let singly = |vars: VarSet| vars.iter().map(|var| (var, 1));
        let reduced: VarSet = (stage.kept..lengths.len()).collect();
        let over_b = singly(b.without(reduced | lanes.vars()))
            .chain([lane_step])
            .chain(singly(reduced.without(depth.vars())))
            .chain([depth_step]);
        let over_a =
            singly(a.without(b | rows.vars())).chain([even_step(&rows, lengths, highest, 12)]);
        let loops: [SmallVec<_>; 2] = [over_b.collect(), over_a.collect()];
        let mut lengths = Sizes::from_slice(lengths);
        loops.iter().flatten().for_each(|&(var, step)| lengths[var] = step);
        let streamed_depth = (streamed.is_some() || is_far).then_some(block_depth);
        Some(GemmPlan {
            blocking: Blocking { loops, rows, lanes, depth, lengths, streamed_depth, parts },
            packs: [in_a.is_none(), in_b.is_none()],
            packs_a_across,
        })
    }

    /// The strides of a matrix that is a plain load, and stays on its axes.
    fn strides_in_place(&self, matrix: ExprId, loops: &LoopBox) -> Option<Strides> {
        let (value, at) = self.as_plain_load(matrix)?;
        let mut axes = at.iter().zip(&self.graph.value(value).shape);
        let is_inside = axes.all(|(&position, &length)| {
            self.graph
                .exprs
                .as_affine(position)
                .is_some_and(|at| at.is_within(length, &loops.ranges))
        });
        is_inside.then(|| self.pattern(value, at, loops.ranges.len()).strides)
    }

    /// The depth follows the memory of `guide`, so that this can be read in place.
    fn depth_loop(&self, stage: &Stage, guide: ExprId, loops: &LoopBox) -> Loop {
        let volume = |vars: VarSet| vars.iter().map(|var| loops.lengths[var]).product::<usize>();
        let largest = self.reads(stage, guide).max_by_key(|read| volume(read.vars()));
        let mut reduced: SmallVec<[Var; 4]> = (stage.kept..stage.extents.len()).collect();
        reduced.sort_by_key(|&var| {
            (
                largest.as_ref().map_or(0, |read| read.strides[var].unsigned_abs()),
                std::cmp::Reverse(var),
            )
        });
        let mut depth = Loop(smallvec::smallvec![reduced[0]]);
        for &var in &reduced[1..] {
            if volume(depth.vars()) > DEPTH / 2 || !depth.vars().without(loops.whole).is_empty() {
                break;
            }
            depth.0.push(var);
        }
        depth
    }
}
