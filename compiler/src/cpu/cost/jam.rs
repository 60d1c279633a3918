//! Products that read their matrix as it lies, and unpack it in registers.
//!
//! Such a product is a nest and no GEMM. Its microkernel takes several of the other side's rows in
//! *turns*, which share the work on the matrix: the loop over them is unrolled and jammed.

use crate::graph::Home;
use indicial_ir::Function;

use super::{CostModel, DOT_ROWS, FEW_ROWS, GEMM_ROWS, SHORT};
use crate::graph::{
    AccessPattern, Action, ExprId, Kind, Primitive, Reduction, Stage, ValueId, Var, VarSet,
    WORD_BYTES,
};

/// The most that unpacking an element may cost, if it is to be done again for every few rows.
const UNPACKING_COST: u32 = 12;
/// Up to this many rows, unpacking a matrix for every few costs less than packing it once.
const UNPACKED_ROWS: usize = 12;
/// Likewise for turning its blocks into lanes.
const INTERLEAVED_ROWS: usize = 4;

/// The most columns of a panel.
pub const PANEL_LANES: usize = 128;

/// What fills the lanes of a sum that is unpacked.
#[derive(Clone, Copy, PartialEq)]
pub enum Feed {
    /// It is an ordinary product of words, and so may be a GEMM.
    Any,
    /// This summed variable.
    Depth(Var),
    /// The matrix's columns, as they lie, or along this variable from a copy.
    Columns,
    Packed(Var),
}

#[derive(Clone, Copy)]
pub struct Jammed {
    pub matrix: ValueId,
    /// The kept variables that only the matrix has, and the one among them that fills the lanes.
    pub columns: VarSet,
    pub lanes: Option<Var>,
    /// The kept variables that it lacks, and the one among them that takes turns.
    pub rows: VarSet,
    pub var: Option<Var>,
    /// The most turns at once, and the totals that the registers can hold.
    pub turns: usize,
    pub totals: usize,
}

impl Jammed {
    /// The vectors of columns for each of so many turns.
    pub fn vectors(&self, turns: usize) -> usize {
        1 << (self.totals / turns).clamp(1, 8).ilog2()
    }
}

/// Whether the user has packed a matrix already: a few columns of words lie side by side along `var`.
fn is_panel(stage: &Stage, read: &AccessPattern, var: Var) -> bool {
    read.strides[var] == WORD_BYTES as i64 && stage.extents[var] <= PANEL_LANES
}

impl CostModel<'_> {
    /// The load that a product should read with the least work. Between large ones, that which has
    /// the result's last axis.
    pub fn matrix_read(&self, stage: &Stage) -> Option<(ValueId, AccessPattern)> {
        let loads = self.graph.loads(&[stage.body]);
        let reads = loads.map(|(value, at)| (value, self.pattern(value, at, stage.extents.len())));
        let (kept, last) = (stage.kept_vars(), stage.kept_vars().iter().last());
        let deep = reads
            .filter(|(_, read)| read.irregular.is_empty() && !read.vars().without(kept).is_empty());
        deep.max_by_key(|(value, read)| {
            let columns = stage.volume_of(read.vars() & kept).min(64);
            let is_last = last.is_some_and(|var| read.strides[var] != 0);
            (
                self.graph.packed.contains(value),
                columns,
                is_last,
                stage.volume_of(read.vars()),
                self.graph.bytes(*value),
            )
        })
    }

    /// Whether the stage `id` multiplies a few vectors by the operand `input`, or scales its matrix by that.
    pub fn is_matrix_of(&self, id: ValueId, input: ValueId) -> bool {
        let (stage, is_operand) =
            (self.graph.stage(id), matches!(self.graph.value(input).home, Home::Operand(_)));
        let is_product = || match &self.graph.exprs[stage.body].kind {
            Kind::Apply(_, sides) => {
                sides.len() == 2
                    && self.is_sum_of_products(stage, [sides[0], sides[1]])
                    && sides.iter().any(|&side| self.graph.exprs[side].vars != stage.vars())
            }
            _ => false,
        };
        is_operand
            && self.gemm(id).is_none()
            && match self.jam(id) {
                Some(product) => self.graph.loads(&[stage.body]).any(|(value, at)| {
                    let vars = self.pattern(value, at, stage.extents.len()).vars();
                    value == input
                        && !(vars & product.columns).is_empty()
                        && (vars & product.rows).is_empty()
                }),
                None => is_product() && self.matrix_read(stage).is_some_and(|own| own.0 == input),
            }
    }

    /// Whether so many rows are better multiplied as dot products along so many points of 4 bytes.
    /// The sum across each total's lanes is then less work than transposing the matrix.
    pub(super) fn suits_jammed_dots(&self, rows: usize, depth: usize) -> bool {
        let vectors = depth * WORD_BYTES / self.target.vector_bytes;
        self.target.registers > 0
            && vectors >= 4
            && rows <= (vectors * 3 / 2).min(UNPACKED_ROWS * self.target.registers / 32)
    }

    /// Whether few rows take a matrix that has contiguous columns, but that a GEMM would pack.
    pub(super) fn suits_jammed_columns(&self, stage: &Stage, [few, matrix]: [ExprId; 2]) -> bool {
        let (own, others) = (self.graph.exprs[matrix].vars, self.graph.exprs[few].vars);
        let is_long = |var: &Var| stage.extents[*var] >= 2 * SHORT;
        let runs_along = |var| {
            self.reads(stage, matrix).all(|read| read.strides[var] == 0 || read.is_contiguous(var))
        };
        self.target.registers > 0
            && (stage.volume_of(others.without(own)) <= UNPACKED_ROWS
                || self
                    .reads(stage, matrix)
                    .all(|read| own.without(others).iter().any(|var| is_panel(stage, &read, var))))
            && (self.is_of_words(stage) || self.reads(stage, matrix).any(|read| read.unit < 4))
            && own.without(others).iter().filter(is_long).any(runs_along)
    }

    pub(super) fn is_of_words(&self, stage: &Stage) -> bool {
        let is_dot = |id: &ExprId| {
            matches!(
                self.graph.exprs[*id].kind,
                Kind::Apply(Primitive::Dot(_) | Primitive::DotAdd(_), _)
            )
        };
        self.graph.exprs.reachable(&[stage.body]).iter().any(is_dot)
    }

    /// For a stage that is no GEMM.
    pub fn jammed(&self, stage: &Stage) -> Option<Jammed> {
        let (exprs, body) = (&self.graph.exprs, &self.graph.exprs[stage.body]);
        if stage.action != Action::Reduce(Reduction::Sum)
            || stage.volume() < self.target.stage_points / 16
            || body.has_condition
            || body.ty.is_complex()
        {
            return None;
        }
        let (matrix, read) = self.matrix_read(stage)?;
        let (kept, reduced) = (stage.kept_vars(), stage.reduced_vars());
        let rows = kept.without(read.vars());
        let is_unpacked = self.is_of_words(stage)
            || body.ty.is_float() && self.graph.value(matrix).element.integer_range().is_some();
        let is_cheap_product = || {
            let sides = self
                .graph
                .gemm_matrices(stage)
                .filter(|&both| self.is_sum_of_products(stage, both));
            sides.is_some_and(|both| {
                both.iter()
                    .any(|&own| exprs[own].vars == read.vars() && exprs[own].cost <= UNPACKING_COST)
            })
        };
        if !is_unpacked && (stage.volume() < self.target.stage_points || !is_cheap_product()) {
            return None;
        }
        let others = self
            .reads(stage, stage.body)
            .filter(|own| own.irregular.is_empty() && !(own.vars() & rows).is_empty());
        let batch = others.map(|own| own.vars()).reduce(|all, own| all & own).unwrap_or_default();
        let columns = Some((read.vars() & kept).without(batch)).filter(|own| !own.is_empty())?;
        let lanes = columns.iter().find(|&var| read.is_contiguous(var));
        let is_in_depth = reduced.iter().any(|var| read.is_contiguous(var));
        let lanes = lanes.filter(|&var| !is_in_depth || stage.extents[var] >= 2 * SHORT);

        // A block's own sum takes a second register for each total.
        let is_nested = match &body.kind {
            Kind::Apply(Primitive::Function(Function::Mul) | Primitive::Dot(_), sides) => {
                sides.iter().any(|&side| exprs[side].vars == body.vars && !rows.is_empty())
            }
            _ => !exprs.is_chain_of_dots(stage.body),
        };
        let (is_wide, each) = (self.target.registers > 16, 1 + usize::from(is_nested));
        let turns = match (lanes, is_wide) {
            _ if self.target.registers == 0 => 1,
            (Some(_), true) => 6,
            (Some(_), false) => 5,
            (None, true) => 6 - 2 * usize::from(is_nested),
            (None, false) => 2 + usize::from(is_nested),
        };
        let var = rows.iter().max_by_key(|&var| stage.extents[var]);
        let totals = if is_wide { 24 } else { 10 } / each;
        Some(Jammed { matrix, columns, lanes, rows, var, turns, totals })
    }

    fn feed_of_columns(
        &self,
        stage: &Stage,
        read: &AccessPattern,
        [columns, rows]: [VarSet; 2],
    ) -> Option<Feed> {
        let contiguous =
            columns.iter().find(|&var| (1..=WORD_BYTES as i64).contains(&read.strides[var]));

        Some(match contiguous {
            Some(var)
                if stage.volume_of(rows)
                    <= if is_panel(stage, read, var) { GEMM_ROWS } else { UNPACKED_ROWS } =>
            {
                Feed::Columns
            }
            Some(var) => Feed::Packed(var),
            None => Feed::Packed(columns.iter().last()?),
        })
    }

    /// For a long sum over so many `words`, each of which has several terms.
    pub fn feed_of_sum(
        &self,
        stage: &Stage,
        read: &AccessPattern,
        sides @ [_, rows]: [VarSet; 2],
        words: usize,
    ) -> Feed {
        let (rows, depth) = (
            stage.volume_of(rows),
            stage.reduced_vars().iter().find(|&var| read.is_contiguous(var)),
        );
        match (depth, self.feed_of_columns(stage, read, sides)) {
            (_, Some(Feed::Columns)) => Feed::Columns,
            (Some(var), feed)
                if feed.is_none() || rows <= DOT_ROWS || self.suits_jammed_dots(rows, words) =>
            {
                Feed::Depth(var)
            }
            (_, feed) => feed.unwrap_or(Feed::Any),
        }
    }

    /// For a sum over `blocks` of so many `bytes`. Nothing if it `may_leave` them to a GEMM, and should.
    pub fn feed_of_blocks(
        &self,
        stage: &Stage,
        read: &AccessPattern,
        [columns, rows, blocks]: [VarSet; 3],
        bytes: usize,
        may_leave: bool,
    ) -> Option<Feed> {
        let (height, words) = (stage.volume_of(rows), bytes / WORD_BYTES);
        let is_interleaved = |&var: &Var| {
            read.strides[var] == bytes as i64
                && stage.extents[var] >= SHORT
                && bytes.is_power_of_two()
                && (1..=self.interleaved_words()).contains(&words)
        };
        match blocks.iter().find(is_interleaved) {
            _ if may_leave && height > FEW_ROWS => None,
            Some(var) if height <= INTERLEAVED_ROWS || columns.is_empty() => Some(Feed::Depth(var)),
            _ => self.feed_of_columns(stage, read, [columns, rows]),
        }
    }

    /// The most words that a microkernel can take from each of its lanes' blocks, all in registers.
    pub fn interleaved_words(&self) -> usize {
        if self.target.registers == 16 { 8 } else { 16 }
    }
}
