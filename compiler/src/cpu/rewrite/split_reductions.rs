//! Makes two levels of a reduction that is too long to be accurate, or whose result is too small
//! to share among the threads.

use crate::cpu::Target;
use crate::cpu::cost::{CostModel, FEW_ROWS, SHORT};
use crate::graph::{Action, ExprId, Graph, Kind, Reduction, Stage, ValueId, Var};

/// The most terms that one float sum adds: along lanes, down columns, and in a GEMM. Longer sums
/// become sums of sums, so their error grows like a pairwise sum's.
const SUMMED_ALONG_LANES: usize = 1 << 14;
const SUMMED_DOWN_COLUMNS: usize = 1 << 10;
const SUMMED_IN_GEMM: usize = 1 << 16;
/// How many times longer a sum down the columns of an oversized temporary may be. Chunks would keep
/// it from taking that a slice at a time, and its blocks of rows are a first level anyway.
const SUMMED_IN_SLICES: usize = 64;
/// A reduction with a small result is split for the threads from this many points, into parts of
/// at least `SHORTEST_PART` terms.
const SHARED_POINTS: usize = 1 << 17;
const SHORTEST_PART: usize = 1 << 12;
/// With rows this long, a thread's share of each is a long enough stream as it is.
const MOST_ROW_BYTES: usize = 14 << 10;

/// The first level takes `chunk` values of `var` at a time.
struct Split {
    var: Var,
    chunk: usize,
    /// Whether the chunks are the threads' parts.
    is_for_threads: bool,
}

pub fn split_reductions(mut graph: Graph, target: &Target) -> Graph {
    let is_oversized = CostModel::new(&graph, target).oversized(target.scratch_budget);
    let oversized: Vec<_> = graph.ids().filter(|&id| is_oversized(id)).collect();
    graph.rewrite_stages(|graph, id, is_new| {
        let mut may_share = !is_new;
        while let Some(split) = choose(&CostModel::new(graph, target), id, may_share, &oversized) {
            let (first_new, stage) = (graph.values.len(), graph.stage(id));
            if split.chunk > 1 || stage.reduced_vars().len() > 1 {
                graph.split_reduction(id, split.var, split.chunk);
            } else if stage.counted.contains(split.var) {
                graph.counting.iter_mut().for_each(|counting| counting.is_baked = true);
                return;
            } else if !store_terms(graph, id) {
                return;
            }
            graph.unfused.extend(graph.ids().nth(first_new).filter(|_| split.is_for_threads));
            may_share = false;
        }
    });
    graph
}

/// Makes a first level whose chunks are single terms, unless those are stored already.
fn store_terms(graph: &mut Graph, id: ValueId) -> bool {
    let stage = graph.stage(id).clone();
    if is_only_a_copy(graph, &stage) {
        return false;
    }
    let body = graph.store(&stage.ranges(), stage.body, graph.value(id).statement);
    graph.values[id.get()].stage = Some(Stage { body, ..stage });
    true
}

fn choose(
    cost: &CostModel<'_>,
    id: ValueId,
    may_share: bool,
    oversized: &[ValueId],
) -> Option<Split> {
    let (graph, stage) = (cost.graph, cost.graph.stage(id));
    let Action::Reduce(reduction) = stage.action else { return None };
    if graph.sparse_keys(stage).is_some() {
        return None;
    }
    let for_threads = may_share.then(|| by_rows_of_matrix(cost, stage)).flatten();
    let split = for_threads.or_else(|| by_length(cost, stage, reduction, may_share, oversized))?;
    // The part after the last whole chunk takes up the count's slack, and must not be far longer.
    let range = stage.range(split.var);
    match graph.slack(range) {
        0 => Some(split),
        slack if split.chunk < slack => Some(Split { chunk: 1, ..split }),
        slack => (split.chunk < range.end - slack).then_some(split),
    }
}

fn by_length(
    cost: &CostModel<'_>,
    stage: &Stage,
    reduction: Reduction,
    may_share: bool,
    oversized: &[ValueId],
) -> Option<Split> {
    let (graph, threads, reduced) = (cost.graph, cost.target.threads, stage.reduced_vars());
    let (kept, terms) = (stage.volume_of(stage.kept_vars()), stage.volume_of(reduced));
    if terms <= SUMMED_DOWN_COLUMNS {
        return None;
    }
    let gemm = cost.gemm_matrices(stage);
    let largest = cost.reads(stage, stage.body).max_by_key(|read| stage.volume_of(read.vars()));
    // Operands that are much smaller than the loop are copied into whatever order suits it.
    let streamed =
        largest.as_ref().filter(|read| stage.volume_of(read.vars()) > stage.volume() / 64);
    let runs_along_lanes =
        |var| stage.extents[var] >= SHORT && streamed.is_none_or(|read| read.is_contiguous(var));
    let is_float = graph.exprs[stage.body].ty.real().is_float();
    let inputs = graph.inputs(&[stage.body]);
    let reads_oversized = inputs.iter().any(|&input| oversized.contains(&graph.storage(input)));
    let stretch = if reads_oversized && kept >= SHORT { SUMMED_IN_SLICES } else { 1 };
    let mut limit = match () {
        () if reduction != Reduction::Sum || !is_float => usize::MAX,
        () if gemm.is_some() => SUMMED_IN_GEMM * stretch,
        () if reduced.iter().any(runs_along_lanes) => SUMMED_ALONG_LANES,
        () => SUMMED_DOWN_COLUMNS * stretch,
    };
    // Tiles of a GEMM's result each read a whole matrix, which tiles of its depth would not.
    let is_deep = |&own: &ExprId| stage.volume_of(graph.exprs[own].vars) / (16 * threads) > kept;
    let is_small = kept < threads * if gemm.is_some() { 4096 } else { 64 }
        || gemm.is_some_and(|matrices| matrices.iter().all(is_deep));
    let is_shared = may_share && is_small && !(gemm.is_some() && reads_oversized);
    if is_shared && stage.volume() >= SHARED_POINTS && terms >= 2 * SHORTEST_PART {
        limit = limit.min((terms / (8 * threads)).max(SHORTEST_PART));
    }
    if terms <= limit {
        return None;
    }

    let var = reduced.iter().max_by_key(|&var| {
        (
            largest.as_ref().map_or(0, |read| read.strides[var].unsigned_abs()),
            std::cmp::Reverse(var),
        )
    })?;
    let inner = terms / stage.extents[var];
    // A variable that is kept whole can be shared with the stages before, which fuses them.
    let is_computed = inputs.iter().any(|&input| graph.value(input).stage.is_some());
    let partials = kept.saturating_mul(stage.extents[var]);
    let spares_oversized = |&input: &ValueId| {
        oversized.contains(&graph.storage(input)) && partials <= graph.elements(input) / 64
    };
    let keeps_whole = gemm.is_none()
        && (inner >= if is_computed { 32 } else { 256 } && partials <= 1 << 20
            || !is_only_a_copy(graph, stage) && inputs.iter().any(spares_oversized));
    let chunk = if keeps_whole { 1 } else { (limit / inner).max(1) };
    Some(Split { var, chunk, is_for_threads: gemm.is_some() && is_small })
}

/// Whether keeping its one reduced variable whole would leave the reduction as it is.
fn is_only_a_copy(graph: &Graph, stage: &Stage) -> bool {
    let body = &graph.exprs[stage.body];
    stage.reduced_vars().len() == 1 && matches!(body.kind, Kind::Load(..)) && body.cost == 0
}

/// For a vector or a few rows times a large row-major matrix. Threads stream whole rows of that
/// about 1.5 times as fast as they do their shares of each row, so they split its depth.
fn by_rows_of_matrix(cost: &CostModel<'_>, stage: &Stage) -> Option<Split> {
    let (exprs, reduced) = (&cost.graph.exprs, stage.reduced_vars());
    let Kind::Apply(_, factors) = &exprs[stage.body].kind else { return None };
    let &[a, b] = &factors[..] else { return None };
    if !cost.is_real_sum_of_products(stage, [a, b]) {
        return None;
    }
    [(a, b), (b, a)].into_iter().find_map(|(few, matrix)| {
        let (value, at) = cost.as_plain_load(matrix)?;
        let read = cost.pattern(value, at, stage.extents.len());
        let lanes = exprs[matrix].vars & stage.kept_vars();
        let rows = stage.volume_of(stage.kept_vars().without(lanes));
        let row_bytes = stage.volume_of(lanes) * read.unit as usize;
        let (terms, stride) = (stage.volume_of(reduced), |var: Var| read.strides[var]);
        let is_streamed = rows <= FEW_ROWS
            && (cost.stream_bytes()..MOST_ROW_BYTES).contains(&row_bytes)
            && row_bytes.saturating_mul(terms) >= cost.streamed_bytes() / 2;
        let var = reduced.iter().max_by_key(|&var| stride(var)).filter(|_| is_streamed)?;
        let is_matrix = (exprs[few].vars & lanes).is_empty()
            && reduced.iter().map(stride).min() == Some(row_bytes as i64)
            && (rows == 1 || cost.gemm_matrices(stage).is_some());

        let mut parts = cost.target.threads.min(terms / (8 * rows));
        if rows == 1 && parts > 1 {
            parts *= terms.div_ceil(parts * SUMMED_DOWN_COLUMNS);
        }
        let chunk = (stage.extents[var] / parts.max(1)).max(1);
        (is_matrix && parts > 1).then_some(Split { var, chunk, is_for_threads: true })
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    fn split(source: &str, operands: &str) -> String {
        Case::new(source, operands).after("split_reductions")
    }

    #[test]
    fn a_long_float_sum_becomes_sums_of_chunks_and_of_the_rest() {
        let graph = split("[j] = sum[i](x[i, j])", "x: f32 2560 4096");
        assert!(
            graph.contains("sum[i2](v0[1024 * i0 + i2, i1])  over 0..2, 0..4096, 0..1024"),
            "{graph}"
        );
        assert!(graph.contains("sum[i1](v0[i1 + 2048, i0])  over 0..4096, 0..512"), "{graph}");
    }

    #[test]
    fn an_exact_reduction_with_a_large_result_stays_whole() {
        assert_eq!(split("[j] = max[i](x[i, j])", "x: f32 2500 4096").matches("max[").count(), 1);
    }

    #[test]
    fn the_count_shortens_only_the_rest() {
        let graph = split("[j] = sum[i](x[i, j])", "x: f32 1500 16");
        assert!(
            graph.contains("over 0..16, 0..1024\n") && graph.contains("0..at most 512"),
            "{graph}"
        );
    }
}
