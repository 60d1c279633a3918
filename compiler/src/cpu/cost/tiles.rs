//! How far a stage's variables may be cut into tiles before it slows down.

use smallvec::SmallVec;

use super::{CostModel, DOT_ROWS, FEW_ROWS, GEMM_ROWS, Jammed, SHORT, part};
use crate::cpu::program::{Loop, NETWORK_LINES};
use crate::graph::{AccessPattern, Action, ExprId, Stage, ValueId, VarSet, WORD_BYTES};

/// How far a variable's tile may shrink: gladly down to `soft`, and if need be to `hard`.
#[derive(Clone, Copy)]
pub struct Floor {
    pub soft: usize,
    pub hard: usize,
    pub multiple: usize,
    /// Lower ranks shrink first, and vary more slowly from tile to tile.
    pub rank: u8,
}

impl Floor {
    pub const FREE: Self = Self { soft: 1, hard: 1, multiple: 1, rank: 0 };

    /// A halo is computed twice, so it should be a small part of its tile.
    pub fn for_halo(halo: usize) -> Self {
        Self { soft: (8 * halo).max(1), hard: (4 * halo).max(1), ..Self::FREE }
    }

    /// What satisfies both.
    pub fn max(self, other: Self) -> Self {
        Self {
            soft: self.soft.max(other.soft),
            hard: self.hard.max(other.hard),
            multiple: self.multiple.max(other.multiple),
            rank: self.rank.max(other.rank),
        }
    }
}

impl CostModel<'_> {
    /// For each of the stage's variables.
    pub fn floors(&self, id: ValueId) -> SmallVec<[Floor; 6]> {
        match self.jam(id) {
            _ if self.gemm(id).is_some() => self.gemm_floors(id),
            _ if self.graph.packed.contains(&id) => {
                smallvec::smallvec![Floor::FREE; self.graph.stage(id).extents.len()]
            }
            Some(product) => self.jam_floors(id, product),
            None => self.nest_floors(id),
        }
    }

    /// The rows stay together, so that the matrix is read once.
    fn jam_floors(&self, id: ValueId, product: Jammed) -> SmallVec<[Floor; 6]> {
        let mut floors = self.nest_floors(id);
        let rows =
            Floor { soft: usize::MAX, hard: 4 * product.turns, multiple: product.turns, rank: 2 };
        product.rows.iter().for_each(|var| floors[var] = rows);
        if let Some(lanes) = product.lanes.filter(|_| self.graph.packed.contains(&product.matrix)) {
            let panel = (product.vectors(product.turns) * self.target.vector_bytes / WORD_BYTES)
                .max(2 * SHORT);
            floors[lanes] = Floor { soft: panel, hard: panel, multiple: panel, rank: 1 };
        }
        floors
    }

    /// A large input that a nest reads again for each value of some short variables, and those.
    pub fn revisited(&self, id: ValueId) -> Option<(ValueId, VarSet)> {
        let stage = self.graph.stage(id);
        let is_large = |input: ValueId| self.graph.bytes(input) >= 4 * self.tile_bytes(false);
        if self.gemm(id).is_some() || !matches!(stage.action, Action::Reduce(_)) {
            return None;
        } else if let Some(Jammed { matrix, rows, turns, .. }) = self.jam(id) {
            return (is_large(matrix) && stage.volume_of(rows) > turns).then_some((matrix, rows));
        }
        self.graph.loads(&[stage.body]).filter(|load| is_large(load.0)).find_map(|(input, at)| {
            let missing = stage.vars().without(self.pattern(input, at, stage.extents.len()).vars());
            (2..=DOT_ROWS).contains(&stage.volume_of(missing)).then_some((input, missing))
        })
    }

    /// Keeps long the variables along which the largest tensors are contiguous.
    fn nest_floors(&self, id: ValueId) -> SmallVec<[Floor; 6]> {
        let stage = self.graph.stage(id);
        let patterns: SmallVec<[_; 4]> =
            self.reads(stage, stage.body).chain([self.writes(id)]).collect();
        let volume = |pattern: &AccessPattern| stage.volume_of(pattern.vars());
        let largest = patterns.iter().map(volume).max().unwrap_or(0);
        let is_lanes =
            |var| patterns.iter().any(|own| own.is_contiguous(var) && volume(own) >= largest / 4);
        let revisits = self.revisited(id).map_or(VarSet::EMPTY, |(_, vars)| vars);
        let shortest = part(self.target.page_bytes, 1, 64);
        let lanes = Floor { soft: usize::MAX, hard: shortest, multiple: shortest, rank: 1 };
        let entries = self.graph.sparse_rows(stage).map(|rows| rows.1);
        let floor = |var| match () {
            // Each tile of a sparse matrix's entries would look at all its rows.
            () if Some(var) == entries => Floor { hard: usize::MAX, ..lanes },
            // Variable 0 counts the threads' parts.
            () if var > 0 && self.graph.unfused.contains(&id) => lanes,
            () if is_lanes(var) => Floor { soft: self.target.page_bytes, ..lanes },
            // A scan takes several lines at a time.
            () if matches!(stage.action, Action::Scan(..)) => {
                Floor { soft: NETWORK_LINES, ..Floor::FREE }
            }
            () if revisits.contains(var) => Floor { soft: usize::MAX, rank: 1, ..Floor::FREE },
            () => Floor::FREE,
        };
        (0..stage.extents.len()).map(floor).collect()
    }

    /// Each tile of a deep product copies both its matrices from main memory, if A must be packed.
    /// So its tiles are square, and as large as leaves a few for each thread. Otherwise this is 0.
    fn side_that_repays_packing(&self, stage: &Stage, matrices: [ExprId; 2], rows: &Loop) -> usize {
        const DEEP: usize = 1024;
        const LONGEST_SIDE: usize = 448;
        let packs_a = self.as_plain_load(matrices[0]).is_none()
            || rows.0.first().is_some_and(|&var| self.runs_along(stage, matrices[0], var));
        let is_deep = stage.volume_of(stage.reduced_vars()) >= DEEP;
        if !(packs_a && is_deep && self.is_real_sum_of_products(stage, matrices)) {
            return 0;
        }
        // A value that is too large to store is computed tile by tile, and is in cache.
        let is_oversized = self.oversized(self.cached_bytes());
        if self.graph.loads(&matrices).any(|(value, _)| is_oversized(value)) {
            return 0;
        }
        (stage.volume_of(stage.kept_vars()) / (4 * self.target.threads)).isqrt().min(LONGEST_SIDE)
    }

    fn gemm_floors(&self, id: ValueId) -> SmallVec<[Floor; 6]> {
        let (stage, matrices) = (self.graph.stage(id), self.gemm(id).expect("it is a GEMM"));
        let mut floors: SmallVec<[Floor; 6]> =
            smallvec::smallvec![Floor::FREE; stage.extents.len()];
        let ((lanes, rows), panel) = (self.gemm_loops(id, stage.vars()), self.panel(stage));
        let [a, b] = matrices.map(|matrix| self.graph.exprs[matrix].vars);
        let mut apply = |collapsed: &Loop, vars: VarSet, floor: Floor| {
            vars.iter().for_each(|var| floors[var].rank = floor.rank);
            let Some((&outermost, inner)) = collapsed.0.split_last() else { return };
            let volume = inner.iter().map(|&var| stage.extents[var]).product::<usize>();
            let whole = Floor { soft: usize::MAX, hard: usize::MAX, multiple: 1, ..floor };
            inner.iter().for_each(|&var| floors[var] = whole);
            floors[outermost] = Floor {
                soft: floor.soft.div_ceil(volume),
                hard: floor.hard.div_ceil(volume),
                multiple: if inner.is_empty() { floor.multiple } else { 1 },
                ..floor
            };
        };
        let has_few_rows = stage.volume_of(a.without(b)) <= FEW_ROWS;
        let is_in_panels =
            lanes.0.first().is_some_and(|&var| self.is_in_panels(stage, matrices[1], var));
        let panels = match () {
            // B may stream as it lies, which needs long runs.
            () if has_few_rows && self.graph.unfused.contains(&id) => stage.volume_of(b.without(a)),
            () if has_few_rows => 8,
            () if self.reads_a_in_place(stage, matrices) => 3,
            () => 6,
        };
        let side = self.side_that_repays_packing(stage, matrices, &rows);
        // Splitting the lanes first means that no two threads pack the same panel.
        apply(
            &lanes,
            b.without(a),
            Floor { soft: side.max(panels * panel), hard: panel, multiple: panel, rank: 1 },
        );
        apply(
            &rows,
            a.without(b),
            Floor { soft: side.max(GEMM_ROWS), hard: 12, multiple: 12, rank: 2 },
        );
        if is_in_panels {
            // Nothing keeps a panel for later tiles, so each needs the rows that repay fetching it.
            let mut missing = (2 * GEMM_ROWS).div_ceil(stage.volume_of(rows.vars()));
            for var in
                a.without(b | rows.vars()).iter().collect::<SmallVec<[_; 6]>>().into_iter().rev()
            {
                floors[var].soft = missing;
                missing = missing.div_ceil(stage.extents[var]);
            }
            // While they stay in cache together, several panels share each read of A.
            let bytes = stage.volume_of(stage.reduced_vars() | lanes.vars())
                * self.graph.exprs[stage.body].ty.bytes();
            b.without(a | lanes.vars()).iter().for_each(|var| {
                floors[var].soft = (self.cached_bytes() / bytes.max(1)).clamp(1, 3)
            });
        }
        floors
    }
}
