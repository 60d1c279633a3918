//! Whether a reduction runs as a GEMM, and which of its matrices is A and which is B.
//!
//! A is broadcast into registers one element at a time, so it is read where it lies if it is a
//! plain load. B fills vectors, and is packed unless it is compact or only a few rows use it.

use indicial_ir::Function;
use smallvec::SmallVec;

use super::{CostModel, PANEL_LANES, TRANSPOSED};
use crate::cpu::program::Loop;
use crate::graph::{
    AccessPattern, Action, ExprId, Kind, Reduction, Stage, Strides, ValueId, VarSet,
};

/// Up to this many rows, a product whose other matrix runs in depth is best done as dot products.
pub const DOT_ROWS: usize = 3;
/// Up to this many rows, packing B costs more than it saves.
pub const FEW_ROWS: usize = 24;
/// The rows that repay packing B, and so those of a packed block of A.
pub const GEMM_ROWS: usize = 48;

impl CostModel<'_> {
    /// The matrices of a stage that should run as a GEMM, in either order.
    pub fn gemm_matrices(&self, stage: &Stage) -> Option<[ExprId; 2]> {
        self.graph.gemm_matrices(stage).filter(|&both| !self.suits_a_nest(stage, both))
    }

    /// Few rows cannot fill a vector, nor repay packing the other matrix.
    fn suits_a_nest(&self, stage: &Stage, [a, b]: [ExprId; 2]) -> bool {
        let exprs = &self.graph.exprs;
        let jammed = std::cell::LazyCell::new(|| self.jammed(stage));
        [(a, b), (b, a)].into_iter().any(|(few, many)| {
            let rows = stage.volume_of(exprs[few].vars.without(exprs[many].vars));
            let is_jammed =
                || jammed.is_some_and(|own| !(own.columns & exprs[many].vars).is_empty());
            let is_deep = |length: usize| {
                rows <= DOT_ROWS && length >= 32 * rows
                    || self.suits_jammed_dots(rows, length * exprs[few].ty.bytes() / 4)
                        && is_jammed()
            };
            let runs_in_depth = |read: AccessPattern| {
                let mut depth = read.vars().without(stage.kept_vars()).iter().peekable();
                depth.peek().is_none() && (rows <= DOT_ROWS || is_jammed())
                    || depth.any(|var| read.is_contiguous(var) && is_deep(stage.extents[var]))
            };
            // What is not read in depth is copied so, if the product is jammed.
            let is_copied = || exprs[few].cost > 0 && self.is_of_words(stage) && is_jammed();
            rows <= GEMM_ROWS
                && (self.reads(stage, many).all(runs_in_depth)
                    && (self.reads(stage, few).all(runs_in_depth) || is_copied())
                    || self.suits_jammed_columns(stage, [few, many]) && is_jammed())
        })
    }

    pub(super) fn is_sum_of_products(&self, stage: &Stage, matrices: [ExprId; 2]) -> bool {
        let Kind::Apply(primitive, factors) = &self.graph.exprs[stage.body].kind else {
            return false;
        };
        stage.action == Action::Reduce(Reduction::Sum)
            && *primitive == Function::Mul.into()
            && matrices.iter().all(|matrix| factors.contains(matrix))
    }

    /// Every executor has a register tile for this, which can take uneven steps in depth.
    pub fn is_real_sum_of_products(&self, stage: &Stage, matrices: [ExprId; 2]) -> bool {
        self.is_sum_of_products(stage, matrices) && self.graph.exprs[stage.body].ty.is_float()
    }

    /// Whether A is a plain load that the register tiles can follow, and so needs no packing.
    pub(super) fn reads_a_in_place(&self, stage: &Stage, matrices: [ExprId; 2]) -> bool {
        let Some((value, at)) = self.as_plain_load(matrices[0]) else { return false };
        let (read, depth) = (self.pattern(value, at, stage.extents.len()), stage.reduced_vars());
        self.is_real_sum_of_products(stage, matrices)
            || depth.iter().any(|var| {
                self.run_length(stage, var, depth, &read) >= stage.volume_of(depth).min(256)
            })
    }

    /// Whether a matrix's loads are contiguous along `var`, but for any that do not move with it.
    pub(super) fn runs_along(&self, stage: &Stage, matrix: ExprId, var: usize) -> bool {
        let mut moving =
            self.reads(stage, matrix).filter(|read| read.vars().contains(var)).peekable();
        moving.peek().is_some() && moving.all(|read| read.is_contiguous(var))
    }

    /// How many points are one stride apart, starting along `var` and going on `among` others.
    fn run_length(&self, stage: &Stage, var: usize, among: VarSet, of: &AccessPattern) -> usize {
        let run = Loop::grown(var, among, &stage.extents, among, &[&of.strides], usize::MAX);
        stage.volume_of(run.vars())
    }

    fn lanes_per_vector(&self, stage: &Stage) -> f64 {
        (self.target.vector_bytes / self.graph.exprs[stage.body].ty.bytes()).max(1) as f64
    }

    /// The cheaper choice of A and B, and whether the GEMM can then write `output` as it lies.
    pub fn orient(
        &self,
        stage: &Stage,
        [first, second]: [ExprId; 2],
        output: &AccessPattern,
    ) -> ([ExprId; 2], bool) {
        let (exprs, width) = (&self.graph.exprs, self.lanes_per_vector(stage));
        let volume = |vars: VarSet| stage.volume_of(vars) as f64;
        let mut best = (f64::INFINITY, [first, second], false);
        for matrices @ [a, b] in [[first, second], [second, first]] {
            let lanes = exprs[b].vars.without(exprs[a].vars);
            let rows = volume(exprs[a].vars.without(exprs[b].vars));
            let is_ready = lanes.iter().any(|var| self.is_in_panels(stage, b, var));
            let packing = if is_ready { 0.0 } else { self.packing_cycles(stage, b, lanes) };
            let loading = packing + self.cycles_for_a(stage, matrices);
            let multiplying = |run: f64| {
                // Half of AVX-512's width has tiles of its own.
                let is_half = self.target.vector_bytes == 64 && 2.0 * run <= width;
                let vectors = if is_half { 0.5 } else { (run / width).ceil() };
                // A tile that is one vector wide or a few rows high waits for its loads.
                let stalls = (if vectors < 2.0 { 1.25 } else { 1.0 }) * (1.0 + 2.0 / (rows * rows));
                volume(stage.vars()) / run * vectors * stalls
                    + 16.0 * volume(stage.kept_vars()) / run
            };
            let innermost = lanes.iter().find(|&var| output.is_contiguous(var));
            let direct = innermost.map_or(f64::INFINITY, |var| {
                loading + multiplying(self.run_length(stage, var, lanes, output) as f64)
            });
            let copying = if innermost.is_some() { 4.0 / width } else { 3.0 * TRANSPOSED };
            let copied = loading + multiplying(volume(lanes)) + volume(stage.kept_vars()) * copying;
            for (cycles, is_direct) in [(direct, true), (copied, false)] {
                best = if cycles < best.0 { (cycles, matrices, is_direct) } else { best };
            }
        }
        (best.1, best.2)
    }

    /// For packing a matrix whose packed rows run `along` some variables.
    fn packing_cycles(&self, stage: &Stage, matrix: ExprId, along: VarSet) -> f64 {
        let (expr, width) = (&self.graph.exprs[matrix], self.lanes_per_vector(stage));
        let contiguous = |read: &AccessPattern| along.iter().find(|&var| read.is_contiguous(var));
        let is_straight = self
            .reads(stage, matrix)
            .all(|read| (read.vars() & along).is_empty() || contiguous(&read).is_some());
        let runs = self.reads(stage, matrix);
        let runs =
            runs.filter_map(|read| Some(self.run_length(stage, contiguous(&read)?, along, &read)));
        // Each run costs about as much to start as to move a few vectors.
        let starts = runs.min().map_or(0.0, |length| (16.0 / length as f64).min(2.0));
        let moving = if is_straight { 2.0 / width + starts } else { TRANSPOSED };
        stage.volume_of(expr.vars) as f64 * (moving + f64::from(expr.cost) / width)
    }

    fn cycles_for_a(&self, stage: &Stage, matrices @ [a, _]: [ExprId; 2]) -> f64 {
        let depth = stage.reduced_vars();
        if !self.reads_a_in_place(stage, matrices) {
            self.packing_cycles(stage, a, self.graph.exprs[a].vars)
        } else if self.reads(stage, a).any(|read| !depth.iter().any(|var| read.is_contiguous(var)))
        {
            // Each step in depth needs another cache line.
            stage.volume() as f64 / self.lanes_per_vector(stage) / 64.0
        } else {
            0.0
        }
    }

    /// Whether the matrix `b` is packed already, in panels whose columns run along `var`.
    pub(super) fn is_in_panels(&self, stage: &Stage, b: ExprId, var: usize) -> bool {
        let vector = self.lanes_per_vector(stage) as usize;
        let is_wide = stage.extents[var].is_multiple_of(vector)
            && (2 * vector..=PANEL_LANES).contains(&stage.extents[var]);
        // Each panel takes a pass over A. If that is dear, narrow ones are better packed side by side.
        let (expr, volume) = (&self.graph.exprs[b], |vars| stage.volume_of(vars));
        let rows = volume(stage.kept_vars().without(expr.vars));
        let a_bytes =
            rows.saturating_mul(volume(stage.reduced_vars())).saturating_mul(expr.ty.bytes());
        is_wide
            && (stage.extents[var] >= self.panel(stage) || a_bytes < self.streamed_bytes())
            && self.as_plain_load(b).is_some_and(|(value, at)| {
                let read = self.pattern(value, at, stage.extents.len());
                let row = read.unit * stage.extents[var] as i64;
                read.is_contiguous(var) && read.strides[stage.kept..].contains(&row)
            })
    }

    /// The lanes, along which the output is contiguous, and the rows of the GEMM `id`.
    pub(super) fn gemm_loops(&self, id: ValueId, whole: VarSet) -> (Loop, Loop) {
        let (stage, matrices) = (self.graph.stage(id), self.gemm(id).expect("it is a GEMM"));
        let ([a, b], output) = (matrices.map(|own| self.graph.exprs[own].vars), self.writes(id));
        let grow = |var, among, strides: &[&Strides], enough| {
            Loop::grown(var, among, &stage.extents, whole, strides, enough)
        };
        let innermost = b.without(a).iter().find(|&var| output.is_contiguous(var));
        let lanes = innermost.map(|var| match self.is_in_panels(stage, matrices[1], var) {
            true => Loop(smallvec::smallvec![var]),
            false => grow(var, b.without(a), &[&output.strides], 256),
        });

        let read = self.as_plain_load(matrices[0]);
        let read = read.map(|(value, at)| self.pattern(value, at, stage.extents.len()));
        let strides: SmallVec<[&Strides; 2]> =
            [&output].into_iter().chain(&read).map(|pattern| &pattern.strides).collect();
        let options =
            a.without(b).iter().map(|var| grow(var, a.without(b), &strides, 4 * GEMM_ROWS));
        let rows = options.max_by_key(|rows| {
            // Read in place, a tile's elements should share cache lines, in depth or down its rows.
            let shares_lines = read.as_ref().is_none_or(|read| {
                let is_near = |stride: i64| (1..=2 * read.unit).contains(&stride.abs());
                read.strides[stage.kept..].iter().copied().any(is_near)
                    || is_near(rows.stride(&read.strides))
            });
            let (height, step) = (stage.volume_of(rows.vars()), rows.stride(&output.strides));
            (
                shares_lines && height >= 6,
                height.min(GEMM_ROWS),
                std::cmp::Reverse(step.unsigned_abs()),
            )
        });
        (lanes.unwrap_or_default(), rows.unwrap_or_default())
    }

    /// The bytes of the matrix that each tile reads whole, if the `tiled` variables cut only the
    /// other one, and whether it is transposed each time too. It is that of all batches together.
    pub fn reread_matrices(
        &self,
        id: ValueId,
        tiled: VarSet,
    ) -> impl Iterator<Item = (usize, bool)> {
        let (stage, matrices) = (self.graph.stage(id), self.gemm(id));
        let orders = matrices.into_iter().flat_map(|[a, b]| [(a, b, true), (b, a, false)]);
        orders.filter_map(move |(whole, other, is_a)| {
            let [own, others] = [whole, other].map(|matrix| self.graph.exprs[matrix].vars);
            let is_reread = (own.without(others) & tiled).is_empty()
                && !(others.without(own) & tiled).is_empty();
            let runs_down_rows = |read: AccessPattern| {
                (read.vars() & stage.kept_vars()).iter().any(|var| read.is_contiguous(var))
            };
            let bytes = stage.volume_of(own).saturating_mul(self.graph.value(id).element.bytes());
            is_reread.then(|| (bytes, is_a && self.reads(stage, whole).any(runs_down_rows)))
        })
    }

    /// How many independent products the `tiled` variables cut a GEMM into.
    pub fn batches(&self, id: ValueId, tiled: VarSet) -> usize {
        let shared = self.gemm(id).into_iter().flatten().map(|own| self.graph.exprs[own].vars);
        self.graph.stage(id).volume_of(shared.fold(tiled, |all, vars| all & vars))
    }
}
