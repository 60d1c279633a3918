//! The copies that let a product's microkernel read both sides with plain loads.

use crate::graph::Home;
use indicial_ir::TensorId;

use super::fields::{table_code, table_entry};
use crate::cpu::Target;
use crate::cpu::cost::{CostModel, Jammed};
use crate::cpu::program::TABLE_LENGTH;
use crate::graph::{Expr, ExprId, Graph, Kind, Range, ValueId, Var, VarSet, ranges_of};

/// So many columns of a matrix repay a copy of the rows that they multiply.
const REALIGNED_COLUMNS: usize = 256;

/// A copy of `id` that is contiguous along `lanes`.
pub fn pack(
    graph: &mut Graph,
    ranges: &[Range],
    id: ExprId,
    lanes: Var,
    statement: TensorId,
) -> ExprId {
    let others = graph.exprs[id].vars.iter().filter(|&var| var != lanes);
    let order: Vec<_> = others.chain([lanes]).collect();
    let copy = graph.store_in_order(ranges, id, &order, statement);
    if let Kind::Load(value, _) = graph.exprs[copy].kind {
        graph.packed.insert(value);
    }
    copy
}

/// `root`, with such a copy for each load that has gaps along `lanes` and is the same in all `rows`.
pub fn pack_loads(
    graph: &mut Graph,
    target: &Target,
    ranges: &[Range],
    root: ExprId,
    lanes: Var,
    rows: VarSet,
    statement: TensorId,
) -> ExprId {
    let has_gaps = |&id: &ExprId| {
        let Kind::Load(value, at) = &graph.exprs[id].kind else { return false };
        let read = CostModel::new(graph, target).pattern(*value, at, ranges.len());
        read.irregular.is_empty()
            && (read.vars() & rows).is_empty()
            && read.strides[lanes] != 0
            && !read.is_contiguous(lanes)
            && !graph.packed.contains(value)
    };
    let loads: Vec<_> = graph.exprs.reachable(&[root]).into_iter().filter(has_gaps).collect();
    let copies =
        loads.into_iter().map(|load| (load, pack(graph, ranges, load, lanes, statement))).collect();
    graph.exprs.with_parts(root, &copies, ranges)
}

/// `root`, with each small table copied to one that a register can hold as it lies.
pub fn with_full_tables(
    graph: &mut Graph,
    ranges: &[Range],
    root: ExprId,
    statement: TensorId,
) -> ExprId {
    let (entries, loads) = (ranges_of(&[TABLE_LENGTH]), graph.exprs.reachable(&[root]));
    let copies = loads.into_iter().filter_map(|load| {
        let (axis, _) = table_code(graph, load)?;
        let (code, position) =
            (graph.exprs[load].kind.children()[axis], graph.exprs.var(0, &entries));
        let entry = table_entry(graph, load, axis, position);
        let copy = graph.store(&entries, entry, statement);
        Some((load, graph.exprs.substitute(copy, &[code], ranges)))
    });
    let copies = copies.collect();
    graph.exprs.with_parts(root, &copies, ranges)
}

/// Stores each part of a product that is the same in all the matrix's columns, unless it is a plain
/// load. This takes the place of hoisting, which would store the unpacked matrix too.
pub fn store_rows(graph: &mut Graph, target: &Target, id: ValueId, product: Jammed) {
    let (cost, stage) = (CostModel::new(graph, target), graph.stage(id));
    let is_shared = |expr: &Expr| (expr.vars & product.columns).is_empty();
    let is_gather = |expr: &Expr| matches!(expr.kind, Kind::Load(..)) && expr.cost > 0;
    let parts = graph.exprs.reachable_through(&[stage.body], |expr| {
        let has_values = is_gather(expr) || matches!(expr.kind, Kind::Apply(..));
        if has_values && !is_shared(expr) { expr.kind.children() } else { &[] }
    });
    let is_ready = |part: ExprId| {
        cost.as_plain_load(part).is_some_and(|(value, at)| {
            let read = cost.pattern(value, at, stage.extents.len());
            let depth = read.vars().without(stage.kept_vars());
            // A copy is aligned, and a load that spans two cache lines takes twice as long.
            let is_aligned = !matches!(graph.value(value).home, Home::Operand(_))
                || product.rows.is_empty()
                || stage.volume_of(product.columns) < REALIGNED_COLUMNS;
            product.lanes.is_some()
                || depth.is_empty()
                || is_aligned && depth.iter().any(|var| read.is_contiguous(var))
        })
    };
    let is_needed = |&part: &ExprId| {
        is_shared(&graph.exprs[part]) && graph.exprs[part].has_load && !is_ready(part)
    };
    let parts: Vec<_> = parts.into_iter().filter(is_needed).collect();
    let (ranges, body, statement) = (stage.ranges(), stage.body, graph.value(id).statement);
    let copies =
        parts.into_iter().map(|part| (part, graph.store(&ranges, part, statement))).collect();
    let body = graph.exprs.with_parts(body, &copies, &ranges);
    graph.values[id.get()].stage.iter_mut().for_each(|stage| stage.body = body);
}
