//! Gives a buffer to each local that outlives a segment.

use std::collections::BTreeMap;

use indicial_ir::{Block, Coordinate, Item, Tensor, TensorId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::{accesses, is_in_parallel, origins_used};
use super::independent::Tiling;
use super::{Buffer, Role};
use crate::Bound;
use crate::cpu::program::ALIGN;
use crate::error::{Error, Result};
use crate::graph::{VarSet, dense};

/// The bytes from which a row of a tile is padded.
const LONG_ROW: usize = 1024;

pub struct Storage {
    /// The first version of each operand and of each such local, with its number among the
    /// operands and then the buffers.
    pub homes: FxHashMap<TensorId, usize>,
    pub buffers: Vec<Buffer>,
}

/// Runs of statements, and single loops.
pub fn runs(items: &[Item]) -> impl Iterator<Item = &[Item]> {
    items.chunk_by(|a, b| matches!((a, b), (Item::Statement(_), Item::Statement(_))))
}

/// The block's outermost items, cut where a tiling starts or ends.
pub fn regions<'a>(
    items: &'a [Item],
    tilings: &'a [Tiling],
) -> Vec<(&'a [Item], Option<&'a Tiling>)> {
    let (mut all, mut next) = (Vec::new(), 0);
    for tiling in tilings {
        all.extend([
            (&items[next..tiling.items.start], None),
            (&items[tiling.items.clone()], Some(tiling)),
        ]);
        next = tiling.items.end;
    }
    all.push((&items[next..], None));
    all
}

/// Adds the first versions that some segment uses but does not define.
fn note_shared(block: &Block, items: &[Item], shared: &mut FxHashSet<TensorId>) {
    for run in runs(items) {
        if let [Item::Loop(_, body)] = run {
            note_shared(block, body, shared);
            continue;
        }
        let statements = Item::statements(run);
        let used = statements.iter().flat_map(|&id| origins_used(block, id));
        shared.extend(used.filter(|origin| !statements.contains(origin)));
    }
}

pub fn assign(bound: &Bound<'_>, items: &[Item], tilings: &[Tiling]) -> Result<Storage> {
    let block = bound.block;
    let results: Vec<_> = block.results.iter().map(|&id| block.origin(id)).collect();
    let mut shared = results.iter().copied().collect();
    regions(items, tilings)
        .into_iter()
        .for_each(|region| note_shared(block, region.0, &mut shared));
    let (stepped, mut homes, mut buffers) =
        (stepped_axes(bound, items), FxHashMap::default(), Vec::new());
    for id in block.ids().filter(|id| shared.contains(id)) {
        if let Tensor::Operand(operand) = *block.tensor(id) {
            homes.insert(id, operand);
            continue;
        }
        let (name, element, mut shape) =
            (bound.source.label(id), bound.element_of(id), bound.shape_of(id)?);
        let tiling = tilings.iter().find(|tiling| tiling.private.contains(&id));
        if let Some((&axis, tiling)) = tiling.and_then(|own| Some((own.axes.get(&id)?, own))) {
            shape[axis] = tiling.length;
        }
        let role = match tiling {
            Some(_) => Role::Tile,
            None if is_in_parallel(block, id) => Role::Tile,
            None if results.contains(&id) => Role::Result,
            None => Role::Shared,
        };
        let bytes =
            shape.iter().try_fold(element.bytes(), |bytes, &size| bytes.checked_mul(size.max(1)));
        if bytes.is_none_or(|bytes| bytes > isize::MAX as usize / 2) {
            return Err(Error::cannot_allocate(&name, &shape, element));
        }
        // What one step uses lies together.
        let mut order: Vec<_> = (0..shape.len()).collect();
        if let Some(axes) = stepped.get(&id).filter(|_| role != Role::Result) {
            order.sort_by_key(|&axis| !axes.contains(axis));
        }
        let (mut padded, mut lead, unit) = (shape.clone(), 0, element.bytes());
        if let [_, .., last] = order[..]
            && role == Role::Tile
            && shape[last] * unit >= LONG_ROW
        {
            // An odd number of lines keeps the rows off one set of the cache.
            padded[last] = ((shape[last] * unit).div_ceil(ALIGN) | 1) * ALIGN / unit;
            lead = (ALIGN - first_visited(bound, id, last) * unit % ALIGN) % ALIGN;
        }
        let strides =
            dense(&padded, order.into_iter(), 1).into_iter().map(|own| own as isize).collect();
        homes.insert(id, block.operands.len() + buffers.len());
        buffers.push(Buffer { name, element, shape, strides, lead, role });
    }
    Ok(Storage { homes, buffers })
}

/// For each first version, the axes on which every access in a loop has only the loops' indices.
fn stepped_axes(bound: &Bound<'_>, items: &[Item]) -> BTreeMap<TensorId, VarSet> {
    let (block, mut all) = (bound.block, BTreeMap::new());
    let looped = Item::statements(items).into_iter().filter(|id| block.nesting[id.get()].is_some());
    for (origin, positions) in looped.flat_map(|id| accesses(block, id)) {
        let is_stepped = |&axis: &usize| match positions[axis].coordinate {
            Coordinate::Affine(id) => {
                block.affines[id.get()].terms.iter().all(|term| bound.is_step(term.0))
            }
            Coordinate::Gathered(_) => false,
        };
        let own: VarSet = (0..positions.len()).filter(is_stepped).collect();
        all.entry(origin).and_modify(|axes| *axes = *axes & own).or_insert(own);
    }
    all
}

/// Where the range of a stencil starts, on one axis of a first version.
fn first_visited(bound: &Bound<'_>, origin: TensorId, axis: usize) -> usize {
    let uses =
        bound.block.ids().flat_map(|id| accesses(bound.block, id)).filter(|own| own.0 == origin);
    let indices = uses.filter_map(|(_, at)| bound.lone_index(&at[axis])).map(|own| own.0);
    indices
        .filter(|&index| !bound.is_step(index))
        .map(|index| bound.visited(index).start)
        .fold(0, usize::max)
}
