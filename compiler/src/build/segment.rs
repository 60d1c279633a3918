//! A run of statements in a block with loops. What it shares with other runs is in operands and
//! buffers, and the steps of the loops round it are parameters.

use indicial_ir::{AffineId, IndexId, TensorId};
use rustc_hash::FxHashMap;

use super::Builder;
use crate::error::Result;
use crate::graph::{AFFINE_LIMIT, Affine, ExprId, Graph, Ranges};
use crate::{Bound, Error};

#[derive(Clone, Default)]
pub struct Surroundings {
    /// For each first version that several segments use, its number among the operands.
    pub homes: FxHashMap<TensorId, usize>,
    /// The index of each open loop, from the outermost, as a function of its counter.
    pub steps: Vec<(IndexId, Affine)>,
    /// The values of each counter. The first is the start of a tile.
    pub counters: Ranges,
    /// The first versions of which the statements see only a tile, each with the axis that is cut.
    pub tiled: FxHashMap<TensorId, usize>,
}

/// The signature of `bound` has the buffers after the block's own operands.
pub fn build_segment(
    bound: &Bound<'_>,
    adds_in_f64: bool,
    surroundings: &Surroundings,
    statements: &[TensorId],
) -> Result<Graph> {
    let (mut builder, block) = (Builder::new(bound, adds_in_f64, Some(surroundings)), bound.block);
    for &id in statements {
        for input in block.inputs(id).into_iter().filter(|input| !statements.contains(input)) {
            let origin = block.origin(input);
            builder.tensors[input.get()] = builder.operand(surroundings.homes[&origin], origin);
        }
        builder.statement(id)?;
    }
    builder.graph.order_live_stages();
    Ok(builder.graph)
}

impl Builder<'_> {
    /// The number of the operand or the buffer that a tensor is in, if other segments use it too.
    pub(super) fn home_of(&self, tensor: TensorId) -> Option<usize> {
        self.surroundings?.homes.get(&self.source.block.origin(tensor)).copied()
    }

    /// What counters add to an index: all of it for a loop's, and for a tiled one the tile's start.
    fn counted(&self, index: IndexId) -> Option<Affine> {
        let step =
            self.surroundings?.steps.iter().find(|step| step.0 == index).map(|step| step.1.clone());
        step.or_else(|| self.bound.tile_length(index).map(|_| Affine::var(0)))
    }

    /// `Σ coefficient * index + offset`, unless that overflows. With `is_in_tile`, a tiled index
    /// counts from the start of its tile.
    pub(super) fn combination(
        &mut self,
        terms: impl Iterator<Item = (IndexId, i128)>,
        offset: i64,
        is_in_tile: bool,
    ) -> Option<Affine> {
        let (mut sum, mut counted) = (Affine::constant(offset), Affine::default());
        for (index, coefficient) in terms {
            let is_step = self.source.block.indices[index.get()].is_step;
            let own = (!is_step).then(|| self.affine_of(index));
            let moved = self.counted(index).filter(|_| is_step || !is_in_tile);
            for (total, term) in [(&mut sum, own), (&mut counted, moved)] {
                if let Some(term) = term.filter(|term| term.as_constant() != Some(0)) {
                    *total = std::mem::take(total).plus(coefficient.try_into().ok()?, &term)?;
                }
            }
        }
        let is_countable =
            |(least, greatest): (i128, i128)| -AFFINE_LIMIT < least && greatest < AFFINE_LIMIT;
        if let Some(Surroundings { counters, .. }) = self.surroundings {
            is_countable(counted.interval(counters)).then_some(())?;
            sum = sum.plus(1, &self.graph.stepped(&counted, counters))?;
        }
        is_countable(sum.interval(&self.ranges)).then_some(sum)
    }

    /// An index as a value.
    pub(super) fn value_of(&mut self, index: IndexId) -> ExprId {
        let value = self.combination([(index, 1)].into_iter(), 0, false);
        let value = value.unwrap_or_else(|| self.affine_of(index));
        self.graph.exprs.affine(value, &self.ranges)
    }

    /// A written affine function, with this `offset`.
    pub(super) fn written_affine(
        &mut self,
        id: AffineId,
        offset: i128,
        is_in_tile: bool,
    ) -> Result<Affine> {
        let (written, bound) = (&self.source.block.affines[id.get()], self.bound);
        let terms = written.terms.iter().map(|&(index, step)| (index, bound.value(step)));
        let sum =
            offset.try_into().ok().and_then(|offset| self.combination(terms, offset, is_in_tile));
        sum.ok_or_else(|| {
            let (label, offset) = (self.source.label(self.statement), bound.value(written.offset));
            Error::new(format_args!("a position in {label} overflows: its offset is {offset}"))
        })
    }

    pub(super) fn is_tiled(&self, tensor: TensorId, axis: usize) -> bool {
        self.surroundings
            .is_some_and(|own| own.tiled.get(&self.source.block.origin(tensor)) == Some(&axis))
    }
}
