//! The cost model: every estimate and threshold that decides how fast a program is.
//!
//! None of them decides whether it is right. This file has the thresholds that follow from the
//! [`Target`], and how values lie in memory. `loops` orders a nest's loops and `planes` cuts them
//! into blocks; `gemm` and `blocking` do the same for a GEMM, and `jam` for a product that is none.
//! `tiles` says how small a stage's
//! tiles may be, and `rewrites` when a pass pays.

mod blocking;
mod gemm;
mod jam;
mod loops;
mod planes;
mod rewrites;
mod tiles;

use smallvec::SmallVec;

pub use self::blocking::GemmPlan;
pub use self::gemm::{DOT_ROWS, FEW_ROWS, GEMM_ROWS};
pub use self::jam::{Feed, Jammed, PANEL_LANES};
pub use self::loops::{LoopBox, Loops, NestShape};
pub use self::planes::{PlaneShape, SHARED_LANES, STREAMS};
pub use self::tiles::Floor;
use super::Target;
use crate::graph::{
    AccessPattern, Action, ExprId, Graph, Home, Kind, Positions, Scan, Stage, Strides, ValueId,
    WORD_BYTES, dense,
};

/// A variable with fewer values cannot fill a vector.
pub const SHORT: usize = 8;
/// Cycles for each element that is moved across a transposition.
const TRANSPOSED: f64 = 0.4;
/// From main memory, where the many matrices of a model lie.
const WEIGHT_BYTES_PER_CYCLE: usize = 2;
/// For the start of each row of a sparse matrix.
const ROW_CYCLES: usize = 32;

pub type AxisOrder = SmallVec<[usize; 6]>;

/// How one value lies in memory.
#[derive(Clone)]
pub struct Layout {
    /// Its axes from the outermost, if it is a temporary.
    pub order: AxisOrder,
    /// In bytes.
    pub strides: Strides,
    /// If its stage runs as a blocked GEMM: A, which is broadcast by rows, and B, which fills lanes.
    pub gemm: Option<[ExprId; 2]>,
    pub jam: Option<Jammed>,
}

#[derive(Clone, Copy)]
pub struct CostModel<'a> {
    pub graph: &'a Graph,
    pub target: &'a Target,
    /// For each value, once they have been chosen.
    pub layouts: &'a [Layout],
}

/// `numerator / denominator` of an amount, and at least 1.
fn part(amount: usize, numerator: usize, denominator: usize) -> usize {
    (amount.saturating_mul(numerator) / denominator).max(1)
}

impl<'a> CostModel<'a> {
    /// For a graph whose values all have their plain layouts.
    pub fn new(graph: &'a Graph, target: &'a Target) -> Self {
        Self { graph, target, layouts: &[] }
    }

    /// Up to this many points, a whole kernel stays in cache and on one thread.
    pub fn small_points(&self) -> usize {
        part(self.target.l1_bytes, 1, 2)
    }

    /// A tensor of this size is not in a core's own caches.
    pub fn streamed_bytes(&self) -> usize {
        self.target.l2_bytes
    }

    /// Below this size, a strided read stays in cache and costs little.
    pub fn cached_bytes(&self) -> usize {
        part(self.target.l2_bytes, 1, 4)
    }

    /// The scratch that a tile aims for. A GEMM needs more, to reuse what it packs. Each tile also
    /// restarts the prefetchers, so it takes a larger share of a small cache.
    pub fn tile_bytes(&self, has_gemm: bool) -> usize {
        let eighths = |count: usize| part(self.target.l2_bytes, count, 8);
        if has_gemm {
            eighths(3)
        } else {
            (32 * self.target.page_bytes).clamp(eighths(1), eighths(2))
        }
    }

    /// The most that a worker's tiles may take, to avoid storing something huge.
    pub fn most_tile_bytes(&self) -> usize {
        part(self.target.scratch_budget, 3, 4)
    }

    /// An oversized temporary is worth slicing from this size, if a block is short of memory.
    pub fn sliced_bytes(&self) -> usize {
        part(self.target.scratch_budget, 1, 16)
    }

    /// The least work for a tile.
    pub fn tile_cycles(&self) -> usize {
        part(self.target.wake_cycles, 1, 3)
    }

    /// The shortest stream that the hardware prefetches well, and how far ahead of one to prefetch.
    pub fn stream_bytes(&self) -> usize {
        part(self.target.page_bytes, 1, 4)
    }

    /// Whether storing a value would by itself take a thread's budget.
    pub fn is_huge(&self, id: ValueId) -> bool {
        self.graph.bytes(id) > self.target.scratch_budget
    }

    /// The operands and the results.
    pub fn interface(&self) -> impl Iterator<Item = ValueId> + use<'a> {
        let graph = self.graph;
        graph.ids().filter(|id| {
            matches!(graph.value(*id).home, Home::Operand(_) | Home::Result(_))
                && !graph.word_views.contains_key(id)
        })
    }

    /// The memory that a call may take besides its operands and results: each thread's budget, and
    /// as much again as twice those, for temporaries that grow no faster than they do.
    pub fn memory_budget(&self) -> usize {
        let interface = self.interface().map(|id| self.graph.bytes(id).saturating_mul(2));
        let threads = self.target.scratch_budget.saturating_mul(self.target.threads);
        interface.fold(threads, usize::saturating_add)
    }

    /// Tells whether a value is a temporary of over `bytes` that outgrows every operand and result,
    /// as the scores of attention do.
    pub fn oversized(&self, bytes: usize) -> impl Fn(ValueId) -> bool + Copy + use<'a> {
        let graph = self.graph;
        let largest = self.interface().map(|id| graph.elements(id)).max().unwrap_or(0);
        move |id| {
            graph.bytes(id) > bytes
                && graph.elements(id) > largest
                && graph.value(graph.storage(id)).home == Home::Temporary
        }
    }

    /// The target, as the kernels of this graph find it. In a long call the other threads are awake.
    pub fn for_whole_call(&self) -> Target {
        const LONG_CALL: usize = 16;
        let cycles =
            self.graph.order.iter().map(|&id| self.cycles(id, true)).fold(0, usize::saturating_add);
        let is_long = cycles / LONG_CALL >= self.target.wake_cycles;
        Target {
            wake_cycles: self.target.wake_cycles.div_ceil(if is_long { 4 } else { 1 }),
            ..*self.target
        }
    }

    /// Whether a call is so short that planning would show beside it. A longer one is better
    /// planned for its exact sizes.
    pub fn repays_a_count(&self) -> bool {
        const MOST_CYCLES: usize = 4_000_000;
        let cycles =
            |&id: &ValueId| self.cycles(id, self.gemm_matrices(self.graph.stage(id)).is_some());
        let is_huge =
            |&id: &ValueId| self.graph.value(id).home == Home::Temporary && self.is_huge(id);
        !self.graph.order.iter().any(is_huge)
            && self.graph.order.iter().map(cycles).fold(0, usize::saturating_add) <= MOST_CYCLES
    }

    /// A rough count for a whole stage.
    pub fn cycles(&self, id: ValueId, is_gemm: bool) -> usize {
        let stage = self.graph.stage(id);
        let body = &self.graph.exprs[stage.body];
        let operations = match is_gemm {
            true => 1,
            false => {
                2 + body.cost.min(1 << 10) as usize + 2 * self.graph.inputs(&stage.roots()).len()
            }
        };
        let per_point = match stage.action {
            // Its volume counts each element of the input once for each position that it gives.
            Action::Scan(Scan::Argtop, along) => {
                return (stage.volume() / stage.extents[along]).saturating_mul(2);
            }
            Action::Scan(..) => 256,
            _ if self.is_lane_by_lane(stage) => 2 * self.target.vector_bytes + 8 * operations,
            _ => operations * body.ty.bytes().max(4),
        };
        let rows = self.graph.sparse_keys(stage).map_or(1, |keys| stage.volume_of(keys));
        let arithmetic = (stage.volume() / rows).saturating_mul(per_point)
            / self.target.vector_bytes
            + (rows - 1) * ROW_CYCLES;
        arithmetic.max(self.word_bytes(stage) / WEIGHT_BYTES_PER_CYCLE)
    }

    /// The words that a stage reads. They take so few operations that memory sets the pace.
    fn word_bytes(&self, stage: &Stage) -> usize {
        if self.graph.word_views.is_empty() {
            return 0;
        }
        let loads = self
            .graph
            .loads(&[stage.body])
            .filter(|load| self.graph.word_views.contains_key(&load.0));
        loads
            .map(|(value, at)| {
                WORD_BYTES * stage.volume_of(self.pattern(value, at, stage.extents.len()).vars())
            })
            .sum()
    }

    /// The product that a value's stage is, once it has been laid out as one that is no GEMM.
    pub fn jam(&self, id: ValueId) -> Option<Jammed> {
        self.layouts[id.get()].jam
    }

    /// Row-major, except that a temporary's short last axes go first, to leave long lanes.
    pub fn plain_layout(&self, id: ValueId) -> Layout {
        let value = self.graph.value(id);
        let mut order: AxisOrder = (0..value.shape.len()).collect();
        if let Home::Operand(operand) = value.home {
            return Layout {
                order,
                strides: self.graph.operand_strides[operand].clone(),
                gemm: None,
                jam: None,
            };
        }
        let short = value.shape.iter().rev().take_while(|&&size| size < SHORT).count();
        if value.home == Home::Temporary
            && value.shape[order.len() - short..].iter().product::<usize>() < SHORT
        {
            order.rotate_right(short);
        }
        let strides = dense(&value.shape, order.iter().copied(), value.element.bytes());
        Layout { order, strides, gemm: None, jam: None }
    }

    /// The matrices of a value's stage, once it has been laid out as a GEMM.
    pub fn gemm(&self, id: ValueId) -> Option<[ExprId; 2]> {
        self.layouts[id.get()].gemm
    }

    /// How an element of a value moves in a nest of this many variables. A position that leaves its
    /// axis counts as regular, because it is so wherever it is used.
    pub fn pattern(&self, value: ValueId, positions: &[ExprId], vars: usize) -> AccessPattern {
        let (storage, exprs) = (self.graph.storage(value), &self.graph.exprs);
        let fixed = AccessPattern::fixed(vars, self.graph.value(value).element.bytes() as i64);
        match self.layouts.get(storage.get()) {
            Some(layout) => fixed.at(exprs, positions, &layout.strides, |_, _| true),
            None => fixed.at(exprs, positions, &self.plain_layout(storage).strides, |_, _| true),
        }
    }

    /// The pattern of each load in one of a stage's expressions.
    pub fn reads(
        &self,
        stage: &Stage,
        root: ExprId,
    ) -> impl Iterator<Item = AccessPattern> + use<'a> {
        let (model, vars) = (*self, stage.extents.len());
        self.graph.loads(&[root]).map(move |(value, at)| model.pattern(value, at, vars))
    }

    pub fn writes(&self, id: ValueId) -> AccessPattern {
        let stage = self.graph.stage(id);
        self.pattern(id, &stage.target, stage.extents.len())
    }

    /// The load that `id` is, if it is affine and needs no conversion.
    pub fn as_plain_load(&self, id: ExprId) -> Option<(ValueId, &'a Positions)> {
        let expr = &self.graph.exprs[id];
        let Kind::Load(value, at) = &expr.kind else { return None };
        let is_plain =
            expr.cost == 0 && self.graph.value(*value).element.bytes() == expr.ty.bytes();
        is_plain.then_some((*value, at))
    }
}
