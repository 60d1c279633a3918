//! When it pays to compute a stage in another way than it is written.

use super::{CostModel, SHORT};
use crate::graph::{Action, Stage, ValueId, Var, VarSet};

/// The most points, and the most operations in all, of a window that is written out.
const WINDOW_POINTS: usize = 64;
const WINDOW_COST: usize = 256;
/// Along one variable, a loop is as fast from here on.
const WINDOW_LENGTH: usize = 16;

impl CostModel<'_> {
    /// Whether a stage reduces over few points, which slide along its kept variables.
    pub fn is_small_window(&self, stage: &Stage) -> bool {
        let (exprs, reduced) = (&self.graph.exprs, stage.reduced_vars());
        let slides =
            |vars: VarSet| !(vars & reduced).is_empty() && !vars.without(reduced).is_empty();
        let points = stage.volume_of(reduced);
        matches!(stage.action, Action::Reduce(reduction) if !reduction.is_search())
            && (2..=if reduced.len() > 1 { WINDOW_POINTS } else { WINDOW_LENGTH }).contains(&points)
            && points * (exprs[stage.body].cost as usize + 1) <= WINDOW_COST
            && stage.volume() >= self.target.stage_points
            && (stage.counted & reduced).is_empty()
            && self
                .graph
                .loads(&[stage.body])
                .flat_map(|load| load.1)
                .any(|&at| exprs.as_affine(at).is_some_and(|own| slides(own.vars())))
            && self.gemm_matrices(stage).is_none()
    }

    /// Whether half of a symmetric reduction saves more than its mirroring and its memory cost.
    pub fn repays_mirroring(&self, id: ValueId) -> bool {
        let stage = self.graph.stage(id);
        let is_long = |length: usize| length.saturating_mul(length) >= 8 * self.target.stage_points;
        is_long(stage.volume_of(stage.reduced_vars()))
            && stage.kept_vars().iter().filter(|&var| is_long(stage.extents[var])).count() >= 2
            && !self.oversized(self.sliced_bytes())(id)
    }

    /// Whether each point of an update writes by itself, to a position that is computed.
    pub fn is_lane_by_lane(&self, stage: &Stage) -> bool {
        matches!(stage.action, Action::Update(..))
            && stage.target.iter().any(|&at| self.graph.exprs.as_affine(at).is_none())
            && stage.volume_of(self.graph.independent_vars(&stage.target, &stage.ranges()))
                < 2 * SHORT
    }

    /// For a scatter that should have a copy of its target for each thread: the variable that
    /// they share, and their number.
    pub fn scatter_parts(&self, id: ValueId) -> Option<(Var, usize)> {
        let (graph, stage) = (self.graph, self.graph.stage(id));
        let independent = graph.independent_vars(&stage.target, &stage.ranges());
        let var = stage.vars().without(independent).iter().max_by_key(|&var| stage.extents[var])?;
        let most = [
            self.cycles(id, false) / self.target.wake_cycles,
            stage.volume() / (4 * graph.elements(id)),
            stage.extents[var] / 2,
        ];
        let parts = most.into_iter().fold(self.target.threads, usize::min);
        let is_worth = self.is_lane_by_lane(stage)
            && !stage
                .target
                .iter()
                .any(|&at| graph.exprs.as_var(at) == Some(0) && stage.extents[0] >= parts)
            && graph.elements(id).saturating_mul(graph.exprs[stage.body].ty.bytes())
                <= self.target.scratch_budget / 2
            && graph.counted_axes(id).is_empty()
            && stage.extents.len() < VarSet::CAPACITY
            && graph.enabling_flag(stage).is_none()
            && graph.sparse_keys(stage).is_none();
        (is_worth && parts > 1).then_some((var, parts))
    }

    /// The threads for an update of whole rows that are looked up, if each skips those of the others.
    pub fn row_owners(&self, id: ValueId, row_points: usize) -> usize {
        let most = if row_points >= 2 * SHORT { self.target.threads } else { 1 };
        (self.cycles(id, false) / self.target.wake_cycles).clamp(1, most)
    }

    /// The height of the blocks for `rows` that each choose one of some `matrices`, unless too few
    /// share one. It weighs the rows that stay empty against packing a matrix for each block.
    pub fn grouped_rows(&self, stage: &Stage, rows: VarSet, matrices: usize) -> Option<usize> {
        const MOST_MATRICES: usize = 256;
        let (count, scale) = (stage.volume_of(rows), self.target.stage_points);
        let (each, matrix) = (count / matrices.max(1), stage.volume() / count);
        let is_worth = (2..=MOST_MATRICES).contains(&matrices)
            && each >= (scale / 256).max(2)
            && matrix >= scale.max(matrices)
            && count < 1 << 24
            && stage.extents.len() + 2 < VarSet::CAPACITY;
        is_worth.then(|| (12 * each).isqrt().next_multiple_of(12).min(96))
    }
}
