//! Finds an axis along which a loop's steps never mix elements, such as a batch or the channels of a
//! filter. Each tile of it then runs all the steps on one thread, with its state in cache.

use indicial_ir::{IndexId, Item, Op, Position, Tensor, TensorId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Cores;
use super::facts::{accesses, is_in_parallel, origins_used};
use crate::Bound;

/// A tile has at least this many lanes, if it can.
const LEAST_LANES: usize = 64;
/// What a loop whose bounds vary is taken to run for.
const USUAL_STEPS: usize = 64;

pub struct Tiling {
    /// Those of the block's outermost items that run for each tile.
    pub items: std::ops::Range<usize>,
    /// The first versions that they write, each with the axis that is cut. Each worker has its own
    /// copy of any other.
    pub axes: FxHashMap<TensorId, usize>,
    /// The indices that run along those.
    pub indices: Vec<IndexId>,
    /// The locals that nothing else uses.
    pub private: FxHashSet<TensorId>,
    pub extent: usize,
    pub length: usize,
    pub workers: usize,
}

pub fn find_tilings(bound: &Bound<'_>, items: &[Item], cores: Cores) -> Vec<Tiling> {
    let (mut all, mut next) = (Vec::<Tiling>::new(), 0);
    while let Some(at) = (next..items.len()).find(|&at| matches!(items[at], Item::Loop(..))) {
        let (block, first) = (bound.block, all.last().map_or(0, |last| last.items.end));
        let written = Item::statements(&items[at..=at])
            .into_iter()
            .filter(|&id| block.tensor(id).base().is_some());
        let state = written.map(|id| block.origin(id)).next();
        let seeds = state
            .into_iter()
            .flat_map(|state| (0..block.rank(state)).map(move |axis| (state, axis)));
        let options = seeds.filter_map(|seed| {
            let tiling = widest(bound, items, (first, at), seed)?;
            Some(sized(bound, items, tiling, cores)).filter(|own| own.length < own.extent)
        });
        // Of equals, the outermost axis has the longest runs.
        let best = options.min_by_key(|own| std::cmp::Reverse(own.workers));
        next = best.as_ref().map_or(at + 1, |best| best.items.end);
        all.extend(best);
    }
    all
}

/// The loop `at`, with as many items round it as can join, from the `first` on.
fn widest(
    bound: &Bound<'_>,
    items: &[Item],
    (first, at): (usize, usize),
    seed: (TensorId, usize),
) -> Option<Tiling> {
    let mut best = along(bound, items, at..at + 1, seed);
    let mut range = at..at + 1;
    // A state that lacks the axis must be private, and so needs the items that start it.
    for grows_left in [true, false] {
        loop {
            range = match grows_left {
                true if range.start > first => range.start - 1..range.end,
                false if range.end < items.len() => range.start..range.end + 1,
                _ => break,
            };
            match along(bound, items, range.clone(), seed) {
                Some(wider) if best.is_none() || is_cut(bound, items, &wider, grows_left) => {
                    best = Some(wider)
                }
                None if best.is_none() && grows_left => {}
                _ => break,
            }
        }
        range = best.as_ref()?.items.clone();
    }
    best
}

/// Whether the item that a tiling has just taken in has the axis, so that no worker repeats it.
fn is_cut(bound: &Bound<'_>, items: &[Item], tiling: &Tiling, is_first: bool) -> bool {
    let at = if is_first { tiling.items.start } else { tiling.items.end - 1 };
    Item::statements(&items[at..=at])
        .iter()
        .any(|&id| tiling.axes.contains_key(&bound.block.origin(id)))
}

/// Cuts some items along one axis of one tensor, if no element then depends on another tile's.
fn along(
    bound: &Bound<'_>,
    items: &[Item],
    range: std::ops::Range<usize>,
    seed: (TensorId, usize),
) -> Option<Tiling> {
    let (block, statements) = (bound.block, Item::statements(&items[range.clone()]));
    let written: FxHashSet<_> = statements.iter().map(|&id| block.origin(id)).collect();
    let (extent, uses): (_, Vec<_>) = (
        bound.shape_of(seed.0).ok()?[seed.1],
        statements.iter().map(|&id| lone_indices(bound, id, &written)).collect(),
    );
    let (mut axes, mut own, mut before) = (FxHashMap::from_iter([seed]), vec![None; uses.len()], 0);
    while std::mem::replace(&mut before, axes.len()) != axes.len() {
        for (uses, own) in uses.iter().zip(&mut own) {
            let Some(index) = uses.iter().find_map(|(origin, at)| Some(at[*axes.get(origin)?]))
            else {
                continue;
            };
            *own = Some(index.filter(|&index| bound.size(index) == extent)?);
            for (origin, at) in uses {
                let axis =
                    axes.get(origin).copied().or_else(|| at.iter().position(|own| *own == index));
                let Some(axis) = axis else { continue };
                (at[axis] == index && bound.shape_of(*origin).ok()?[axis] == extent)
                    .then_some(())?;
                axes.insert(*origin, axis);
            }
        }
    }
    let indices: Vec<_> = own.iter().flatten().copied().collect();
    let is_apart = statements.iter().zip(&own).all(|(&id, own)| {
        let mut cut = block.tensor(id).indices();
        cut.retain(|index| indices.contains(index));
        cut == Vec::from_iter(*own)
            && own.is_some() == axes.contains_key(&block.origin(id))
            && !lines(bound, id).any(|index| indices.contains(&index))
    });

    let others =
        [&items[..range.start], &items[range.end..]].into_iter().flat_map(Item::statements);
    let results = block.results.iter().map(|&id| block.origin(id));
    let public: FxHashSet<_> =
        others.flat_map(|id| origins_used(block, id)).chain(results).collect();
    let is_operand = |id: &TensorId| matches!(block.tensor(*id), Tensor::Operand(_));
    let private: FxHashSet<_> =
        written.iter().copied().filter(|id| !public.contains(id) && !is_operand(id)).collect();
    // After a data error, the caller must find that the same steps have run in every tile.
    let shows_order = written.iter().any(is_operand)
        && statements.iter().any(|&id| bound.statement_may_fault(id));
    (is_apart
        && !statements.iter().any(|&id| is_in_parallel(block, id))
        && !shows_order
        && written.iter().all(|id| axes.contains_key(id) || private.contains(id)))
    .then_some(Tiling { items: range, axes, indices, private, extent, length: extent, workers: 1 })
}

/// For what a statement writes, and each of its reads of the `written` tensors: the index that is
/// alone on each axis, if it takes all its values.
fn lone_indices(
    bound: &Bound<'_>,
    id: TensorId,
    written: &FxHashSet<TensorId>,
) -> Vec<(TensorId, Vec<Option<IndexId>>)> {
    let block = bound.block;
    let is_whole = |index: &IndexId| !bound.is_step(*index) && block.bounds(*index).is_whole();
    let alone = |at: &Position| {
        bound.lone_index(at).filter(|own| own.1 == 0).map(|own| own.0).filter(is_whole)
    };
    let defined = match block.tensor(id) {
        Tensor::Local { axes, .. } => {
            let each = axes
                .iter()
                .map(|axis| axis.first().copied().filter(|_| axis.len() == 1).filter(is_whole));
            Some((id, each.collect()))
        }
        _ => None,
    };
    let all = accesses(block, id).into_iter().filter(|access| written.contains(&access.0));
    defined
        .into_iter()
        .chain(all.map(|(origin, at)| (origin, at.iter().map(alone).collect())))
        .collect()
}

/// The indices along which a statement takes whole lines, or which it changes for others.
fn lines<'a>(bound: &Bound<'a>, id: TensorId) -> impl Iterator<Item = IndexId> + use<'a> {
    let block = bound.block;
    block.reachable(block.roots(id)).into_iter().flat_map(|node| match &block.node(node).op {
        Op::Scan { along, .. } | Op::Recurrence { along, .. } => vec![*along],
        Op::Argtop { over, along, .. } => vec![*over, *along],
        Op::Cat { along, parts } => parts.iter().map(|part| part.index).chain([*along]).collect(),
        Op::At { index, at, .. } => vec![*index, *at],
        op => op.binders().to_vec(),
    })
}

/// What the steps of some loops take.
#[derive(Default)]
struct Work {
    /// Over all steps, and in the largest statement of one.
    points: usize,
    step_points: usize,
    /// The largest tensor that every tile reads at each step.
    shared_bytes: usize,
    reduces: bool,
}

fn work(bound: &Bound<'_>, statements: &[TensorId], tiling: &Tiling) -> Work {
    let (block, free, mut work) = (bound.block, bound.block.free_indices(), Work::default());
    for &id in statements.iter().filter(|id| block.nesting[id.get()].is_some()) {
        let mut points = bound.volume_of(&block.tensor(id).indices());
        for node in block.reachable(block.roots(id)) {
            let own = &free[node.get()];
            match block.node(node).op {
                Op::Reduce { body, .. } => {
                    points = points.max(bound.volume_of(&free[body.get()]));
                    work.reduces = true;
                }
                Op::Read { .. } if own.iter().all(|index| !tiling.indices.contains(index)) => {
                    let bytes = bound.volume_of(own).saturating_mul(bound.element(node).bytes());
                    work.shared_bytes = work.shared_bytes.max(bytes);
                }
                _ => {}
            }
        }
        let steps = block.loops_round(id).into_iter().map(|number| {
            bound.constant_steps(number).map_or(USUAL_STEPS, |own| (own.end - own.start) as usize)
        });
        work.points = work.points.saturating_add(steps.fold(points, usize::saturating_mul));
        work.step_points = work.step_points.max(points);
    }
    work
}

/// Chooses the length of a tile, which is the whole extent if tiles would not pay.
fn sized(bound: &Bound<'_>, items: &[Item], tiling: Tiling, cores: Cores) -> Tiling {
    let (extent, statements) = (tiling.extent, Item::statements(&items[tiling.items.clone()]));
    let work = work(bound, &statements, &tiling);
    // Threads that split such a matrix between them can each keep their part in cache.
    if extent < 2 || cores.count > 1 && work.shared_bytes > cores.cache_bytes {
        return tiling;
    }
    let workers = (work.points / (8 * cores.step_points)).clamp(1, cores.count.min(extent));
    let lanes = (work.step_points / extent).max(1);
    let mut length = (4 * cores.step_points).div_ceil(lanes);
    let shapes =
        tiling.axes.iter().filter_map(|(&id, &axis)| Some((id, axis, bound.shape_of(id).ok()?)));
    let sizes = shapes.map(|(id, axis, shape)| {
        (
            shape.iter().product::<usize>() / extent * bound.element_of(id).bytes(),
            axis + 1 == shape.len(),
        )
    });
    let is_innermost = sizes.clone().max().is_some_and(|largest| largest.1);
    if work.shared_bytes > cores.cache_bytes / 32 {
        length = extent;
    } else if !work.reduces && !is_innermost {
        // The steps of a recurrence cost nothing to start, so all that a tile writes can stay in cache.
        let bytes = sizes.map(|own| own.0).fold(1, usize::saturating_add);
        length = length.min((cores.cache_bytes / 2 / bytes).max(LEAST_LANES.div_ceil(lanes)));
    }
    length = extent.div_ceil(extent.div_ceil(length).next_multiple_of(workers));
    if length >= LEAST_LANES / 2 {
        length = length.next_multiple_of(LEAST_LANES / 4);
    }
    Tiling { length: length.min(extent), workers: workers.min(extent.div_ceil(length)), ..tiling }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn only_an_axis_that_no_step_mixes_is_cut() {
        let plan = |step: &str| {
            Case::new(&format!("for t in 1.. {{ y[c, t] += {step}; }}"), "y: f32 512 4096")
                .routine()
        };
        assert!(plan("y[c, t - 1]").contains("along `c`, on 2 threads"));
        for mixing in ["y[rev(c), t - 1]", "y[0, t - 1]", "sum[d](y[d, t - 1])"] {
            assert!(!plan(mixing).contains("along `c`"), "{mixing}");
        }
    }
}
