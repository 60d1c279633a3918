//! Gives one row-major copy of a transposed operand to the several stages that read it.
//!
//! Each of them would otherwise transpose the operand for itself. Fusion keeps the copy to a tile.
//! A stage that gathers many of its rows gets a copy too, or it would read a line for each element.

use smallvec::SmallVec;

use crate::cpu::Target;
use crate::cpu::cost::CostModel;
use crate::graph::{
    Action, Dataflow, ExprId, Graph, Home, Kind, ValueId, VarSet, ranges_of, rewrite,
};

/// The shortest axes that transpose in whole vectors.
const LEAST_SIDE: usize = 32;
/// How many elements are copied in the time that a distant cache line takes.
const COPIES_PER_LINE: usize = 4;

pub fn share_transposes(mut graph: Graph, target: &Target) -> Graph {
    let cost = CostModel::new(&graph, target);
    let transposed: Vec<_> =
        graph.ids().filter_map(|id| Some((id, contiguous_axis(&cost, id)?))).collect();
    if transposed.is_empty() {
        return graph;
    }
    let flow = Dataflow::of(&graph);
    for (operand, axis) in transposed {
        let mut readers = flow.readers(operand).to_vec();
        if !can_share(&graph, operand, axis, &readers) {
            readers.retain(|&reader| gathers_rows(&graph, operand, axis, reader));
        }
        if !flow.is_updated(operand) && !readers.is_empty() {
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
    let Home::Operand(operand) = value.home else { return None };
    let (strides, last) = (&graph.operand_strides[operand], value.shape.len().checked_sub(1)?);
    let axis = strides[..last].iter().position(|&stride| stride == value.element.bytes() as i64)?;
    let is_large = graph.bytes(id) >= cost.cached_bytes()
        && value.shape[axis].min(value.shape[last]) >= LEAST_SIDE;
    (is_large && !strides.contains(&0) && graph.counted_axes(id).is_empty()).then_some(axis)
}

/// Whether the readers can share tiles along `axis`, and one writes a result along the last.
fn can_share(graph: &Graph, operand: ValueId, axis: usize, readers: &[ValueId]) -> bool {
    let (shape, exprs) = (&graph.value(operand).shape, &graph.exprs);
    let mut writes_across = false;
    let fits = |&reader: &ValueId| {
        let stage = graph.stage(reader);
        let loads: SmallVec<[_; 2]> =
            graph.loads(&stage.roots()).filter(|load| load.0 == operand).collect();
        let [(_, at)] = loads[..] else { return false };
        let is_whole = |(&position, &size): (&ExprId, &usize)| {
            size == 1 || exprs.as_var(position).is_some_and(|var| stage.extents[var] == size)
        };
        writes_across |= stage.action == Action::Map && stage.target.last() == at.last();
        at.iter().zip(shape).all(is_whole)
            && stage.volume() == graph.elements(operand)
            && exprs.as_var(at[axis]).is_some_and(|var| var < stage.kept)
            && matches!(stage.action, Action::Map | Action::Reduce(_))
    };
    readers.len() > 1 && readers.iter().all(fits) && writes_across
}

fn gathers_rows(graph: &Graph, operand: ValueId, axis: usize, reader: ValueId) -> bool {
    let (stage, exprs) = (graph.stage(reader), &graph.exprs);
    graph.loads(&[stage.body]).filter(|load| load.0 == operand).any(|(_, at)| {
        let points =
            stage.volume_of(at.iter().fold(VarSet::EMPTY, |vars, &own| vars | exprs[own].vars));
        exprs[at[axis]].has_load
            && exprs.as_var(at[at.len() - 1]).is_some()
            && points >= graph.elements(operand) / COPIES_PER_LINE
    })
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
    fn a_transposed_table_is_copied_only_for_many_rows() {
        let stages = |rows: usize| {
            let operands = format!("x: f32 4096 64 transposed, ids: u8 {rows}");
            Case::new("[t, d] = x[ids[t], d]", &operands)
                .after("share_transposes")
                .matches(" over ")
                .count()
        };
        assert_eq!([stages(16), stages(4096)], [1, 2]);
    }

    #[test]
    fn a_copy_that_a_scan_needs_serves_the_other_readers_too() {
        let case =
            Case::new("[i] = max[j](x[i, j] / cummax[j](x[i, j]))", "x: f32 512 512 transposed");
        assert_eq!(case.after("share_transposes").matches("v0[").count(), 1);
    }
}
