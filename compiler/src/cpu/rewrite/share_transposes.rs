//! Gives one row-major copy of a transposed operand to the several loads that read it.
//!
//! Each of them would otherwise transpose the operand for itself. Fusion keeps the copy to a tile.
//! A stage that gathers many of its rows gets a copy too, or it would read a line for each element.
//! One that gathers fewer takes them a column at a time, and transposes only those.

use crate::cpu::Target;
use crate::cpu::cost::CostModel;
use crate::graph::{
    Action, Dataflow, ExprId, Graph, Home, Kind, Stage, ValueId, ranges_of, rewrite,
};

/// The shortest axes that transpose in whole vectors have an element for so many bytes of a page.
const PAGE_PER_SIDE: usize = 128;
/// How many elements are copied in the time that a distant cache line takes.
const COPIES_PER_LINE: usize = 4;
/// If one row in so many is gathered, the rows share their cache lines.
const SPARSEST_GATHER: usize = 32;

pub fn share_transposes(mut graph: Graph, target: &Target) -> Graph {
    let cost = CostModel::new(&graph, target);
    let transposed: Vec<_> =
        graph.ids().filter_map(|id| Some((id, contiguous_axis(&cost, id)?))).collect();
    if transposed.is_empty() {
        return graph;
    }
    let flow = Dataflow::of(&graph);
    for (operand, axis) in transposed.into_iter().filter(|own| !flow.is_updated(own.0)) {
        let mut readers = flow.readers(operand).to_vec();
        if !can_share(&graph, operand, axis, &readers) {
            readers.retain(|&reader| {
                let Some(load) = gather_of_rows(&graph, operand, axis, reader) else {
                    return false;
                };
                let points = graph.stage(reader).volume_of(graph.exprs[load].vars);
                let sparsity = graph.elements(operand) / points;
                if (COPIES_PER_LINE + 1..=SPARSEST_GATHER).contains(&sparsity) {
                    gather_by_columns(&mut graph, reader, load, axis);
                }
                sparsity <= COPIES_PER_LINE
            });
        }
        if !readers.is_empty() {
            redirect(&mut graph, operand, &readers);
        }
    }
    // This puts each copy before its first reader.
    graph.rewrite_stages(|_, _, _| {});
    graph
}

/// The axis along which a large operand is contiguous, unless that is its last.
fn contiguous_axis(cost: &CostModel<'_>, id: ValueId) -> Option<usize> {
    let (graph, value) = (cost.graph, cost.graph.value(id));
    let (Home::Operand(operand), None) = (value.home, graph.word_views.get(&id)) else {
        return None;
    };
    let (strides, last) = (&graph.operand_strides[operand], value.shape.len().checked_sub(1)?);
    let axis = strides[..last].iter().position(|&stride| stride == value.element.bytes() as i64)?;
    let is_large = graph.bytes(id) >= cost.cached_bytes()
        && value.shape[axis].min(value.shape[last])
            >= (cost.target.page_bytes / PAGE_PER_SIDE).max(2);
    (is_large && !strides.contains(&0) && graph.counted_axes(id).is_empty()).then_some(axis)
}

/// Whether the readers can share tiles along `axis`, and one writes a result along the last.
fn can_share(graph: &Graph, operand: ValueId, axis: usize, readers: &[ValueId]) -> bool {
    let (shape, exprs) = (&graph.value(operand).shape, &graph.exprs);
    let (mut writes_across, mut loads) = (false, 0);
    let var_of = |&position: &ExprId| match exprs.as_affine(position)?.terms[..] {
        [(var, 1)] => Some(var),
        _ => None,
    };
    let mut fits = |stage: &Stage, at: &[ExprId]| {
        let is_swept = |(position, &size): (&ExprId, &usize)| {
            size == 1 || var_of(position).is_some_and(|var| 2 * stage.extents[var] > size)
        };
        let [written, read] = [&stage.target[..], at].map(|own| own.last().and_then(var_of));
        writes_across |= stage.action == Action::Map && written == read;
        loads += 1;
        at.iter().zip(shape).all(is_swept)
            && stage.volume() <= graph.elements(operand)
            && var_of(&at[axis]).is_some_and(|var| var < stage.kept)
            && matches!(stage.action, Action::Map | Action::Reduce(_))
    };
    let all_fit = readers.iter().map(|&reader| graph.stage(reader)).all(|stage| {
        graph.loads(&stage.roots()).filter(|load| load.0 == operand).all(|(_, at)| fits(stage, at))
    });
    all_fit && loads > 1 && writes_across
}

fn gather_of_rows(graph: &Graph, operand: ValueId, axis: usize, reader: ValueId) -> Option<ExprId> {
    let exprs = &graph.exprs;
    exprs.reachable(&[graph.stage(reader).body]).into_iter().find(|&id| {
        matches!(&exprs[id].kind, Kind::Load(value, at) if *value == operand
            && exprs[at[axis]].has_load
            && exprs.as_var(at[at.len() - 1]).is_some())
    })
}

/// Stores a `load` with the variables innermost that choose its position on `axis`.
fn gather_by_columns(graph: &mut Graph, reader: ValueId, load: ExprId, axis: usize) {
    let (ranges, expr) = (graph.stage(reader).ranges(), &graph.exprs[load]);
    let rows = graph.exprs[expr.kind.children()[axis]].vars;
    let order: Vec<_> = expr.vars.without(rows).iter().chain(rows.iter()).collect();
    let columns = graph.store_in_order(&ranges, load, &order, graph.value(reader).statement);
    if let Kind::Load(stored, _) = graph.exprs[columns].kind
        && stored != reader
    {
        graph.unfused.insert(stored);
        rewrite(graph, reader, |_, expr| (expr == load).then_some(columns));
    }
}

fn redirect(graph: &mut Graph, operand: ValueId, readers: &[ValueId]) {
    let (value, statement) = (graph.value(operand).clone(), graph.value(readers[0]).statement);
    let ranges = ranges_of(&value.shape);
    let vars = graph.exprs.each_var(&ranges);
    let load = graph.load(operand, vars);
    let copy = graph.store_as(&ranges, load, value.element, statement);
    for &reader in readers {
        // The copy may be one that was there already.
        if matches!(graph.exprs[copy].kind, Kind::Load(own, _) if own == reader) {
            continue;
        }
        let ranges = graph.stage(reader).ranges();
        rewrite(graph, reader, |graph, expr| match graph.exprs[expr].kind.clone() {
            Kind::Load(value, at) if value == operand => {
                Some(graph.exprs.substitute(copy, &at, &ranges))
            }
            _ => None,
        });
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn only_a_transposed_operand_is_copied() {
        let reads = |operands| {
            let graph =
                Case::new("[i, j] = softmax[j](x[i, j])", operands).after("share_transposes");
            graph.matches("v0[").count()
        };
        assert_eq!([reads("x: f32 512 512"), reads("x: f32 512 512 transposed")], [2, 1]);
    }

    #[test]
    fn the_taps_of_a_stencil_share_a_copy() {
        let case = Case::new("[i, j] = x[i + 2, j] - x[i, j + 1]", "x: f32 512 512 transposed");
        assert_eq!(case.after("share_transposes").matches("v0[").count(), 1);
    }

    #[test]
    fn a_transposed_table_is_copied_for_many_rows_and_read_by_columns_for_fewer() {
        let first_stage = |rows: usize| {
            let operands = format!("x: f32 4096 64 transposed, ids: u8 {rows}");
            let graph = Case::new("[t, d] = x[ids[t], d]", &operands).after("share_transposes");
            graph.lines().find_map(|line| Some(line.split_once(" over ")?.1.to_owned())).unwrap()
        };
        assert_eq!(
            [16, 256, 2048].map(first_stage),
            ["0..16, 0..64", "0..64, 0..256", "0..4096, 0..64"]
        );
    }

    #[test]
    fn a_copy_that_a_scan_needs_serves_the_other_readers_too() {
        let case =
            Case::new("[i] = max[j](x[i, j] / cummax[j](x[i, j]))", "x: f32 512 512 transposed");
        assert_eq!(case.after("share_transposes").matches("v0[").count(), 1);
    }
}
