//! Chooses the order of each temporary's axes, and which matrix of each GEMM runs along the lanes.
//! A reduction or a scan whose only reader copies it then writes that copy itself.

use std::fmt;

use smallvec::SmallVec;

use crate::cpu::Target;
use crate::cpu::cost::{CostModel, Layout};
use crate::graph::{Action, Dataflow, Graph, Home, Kind, Positions, Stage, ValueId, VarSet, dense};

/// A graph that no pass will change again.
pub struct LaidOut {
    pub graph: Graph,
    pub flow: Dataflow,
    /// For each value.
    pub layouts: Vec<Layout>,
}

pub fn lay_out(mut graph: Graph, target: &Target) -> LaidOut {
    let (mut flow, plain) = (Dataflow::of(&graph), CostModel::new(&graph, target));
    let mut layouts: Vec<_> = graph.ids().map(|id| plain.plain_layout(id)).collect();
    let mut replaced = Vec::new();
    for id in graph.order.clone() {
        let stage = graph.stage(id);
        if !matches!(stage.action, Action::Reduce(_) | Action::Scan(..))
            || graph.value(id).home != Home::Temporary
        {
            continue;
        }
        let mut copy = sole_copy(&mut graph, &flow, id);
        let (cost, stage) =
            (CostModel { graph: &graph, target, layouts: &layouts }, graph.stage(id));
        if let Some(matrices) = cost.gemm_matrices(stage) {
            let (output, at) = copy.as_ref().map_or((id, &stage.target), |copy| (copy.0, &copy.1));
            let output = cost.pattern(output, at, stage.extents.len());
            let (matrices, is_direct) = cost.orient(stage, matrices, &output);
            let (layout, value) = (&mut layouts[id.get()], graph.value(id));
            layout.gemm = Some(matrices);
            if !is_direct {
                let [a, b] = matrices.map(|matrix| graph.exprs[matrix].vars);
                layout.order.sort_by_key(|&var| (!a.contains(var), !b.contains(var)));
                layout.strides =
                    dense(&value.shape, layout.order.iter().copied(), value.element.bytes());
                copy = None;
            }
        } else if let Some(product) = cost.jammed(stage) {
            let (output, at) = copy.as_ref().map_or((id, &stage.target), |copy| (copy.0, &copy.1));
            let output = cost.pattern(output, at, stage.extents.len());
            let (layout, value) = (&mut layouts[id.get()], graph.value(id));
            layout.jam = Some(product);
            if let Some(lanes) = product.lanes.filter(|&lanes| !output.is_contiguous(lanes)) {
                layout.order.sort_by_key(|&var| var == lanes);
                layout.strides =
                    dense(&value.shape, layout.order.iter().copied(), value.element.bytes());
                copy = None;
            }
        }
        if let Some((reader, target)) = copy {
            graph.values[reader.get()].stage = Some(Stage { target, ..graph.stage(id).clone() });
            (layouts[reader.get()].gemm, layouts[reader.get()].jam) =
                (layouts[id.get()].gemm, layouts[id.get()].jam);
            replaced.push(id);
        }
    }
    if !replaced.is_empty() {
        replaced.sort_unstable();
        graph.order.retain(|id| replaced.binary_search(id).is_err());
        flow = Dataflow::of(&graph);
    }
    LaidOut { graph, flow, layouts }
}

/// If the only reader of `id` just copies it: that reader, and where each element goes.
fn sole_copy(graph: &mut Graph, flow: &Dataflow, id: ValueId) -> Option<(ValueId, Positions)> {
    let &[reader] = flow.readers(id) else { return None };
    let (copy, own, exprs) = (graph.stage(reader), graph.stage(id), &graph.exprs);
    let Kind::Load(_, at) = &exprs[copy.body].kind else { return None };
    let vars: SmallVec<[_; 6]> = at.iter().map(|&at| exprs.as_var(at)).collect::<Option<_>>()?;
    let is_copy = matches!(copy.action, Action::Map | Action::Update(_, None))
        && flow.inputs(reader) == [id]
        && graph.value(reader).element == graph.value(id).element
        && graph.value(reader).home != Home::Temporary
        && vars.len() == copy.vars().len()
        && vars.iter().copied().collect::<VarSet>() == copy.vars()
        && vars.iter().enumerate().all(|(axis, &var)| copy.range(var) == own.range(axis))
        && copy.target.iter().all(|&position| exprs.as_affine(position).is_some())
        && graph.independent_vars(&copy.target, &copy.ranges()) == copy.vars();
    if !is_copy || !flow.can_wait(graph, id, flow.inputs(id), reader) {
        return None;
    }
    let (ranges, target) = (own.ranges(), copy.target.clone());
    let mut values: Positions = smallvec::smallvec![copy.body; copy.extents.len()];
    for (axis, &var) in vars.iter().enumerate() {
        values[var] = graph.exprs.var(axis, &ranges);
    }
    Some((reader, target.iter().map(|&at| graph.exprs.substitute(at, &values, &ranges)).collect()))
}

impl fmt::Display for LaidOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.graph.fmt(f)?;
        for &id in &self.graph.order {
            let Layout { order, gemm, .. } = &self.layouts[id.get()];
            if !order.is_sorted() {
                writeln!(f, "{id} has its axes in the order {:?}", &order[..])?;
            }
            if let Some([a, b]) = gemm.map(|both| both.map(|own| self.graph.exprs.show(own))) {
                writeln!(f, "{id} is a GEMM of A = {a} and B = {b}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn a_gemm_writes_its_result_with_b_along_the_rows_of_that() {
        let laid_out =
            |source| Case::new(source, "a: f32 256 256, b: f32 256 256").after("lay_out");
        let straight = laid_out("[i, j] = a[i, k] * b[k, j]");
        assert!(
            straight.contains("v3[i0, i1] = sum[i2]") && straight.contains("B = v1["),
            "{straight}"
        );
        assert!(laid_out("[j, i] = a[k, i] * b[k, j]").contains("B = v0["));
    }
}
