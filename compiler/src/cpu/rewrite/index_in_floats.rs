//! Moves index arithmetic into `f32` where that is exact, as in `j < length[b]` or `abs(i - j)`.
//!
//! A microkernel has as many lanes as its widest type, so one `i64` would halve those of an `f32` stage.

use indicial_ir::{Function, TensorId};

use crate::cpu::Target;
use crate::cpu::cost::SHORT;
use crate::graph::{
    ComputeType, ExprId, Exprs, Graph, Kind, Positions, Primitive, Ranges, VarSet, rewrite,
};

pub fn index_in_floats(mut graph: Graph, target: &Target) -> Graph {
    graph.rewrite_stages(|graph, id, _| {
        let (exprs, stage) = (&graph.exprs, graph.stage(id));
        let ty = if stage.is_search() { exprs[stage.body].ty.real() } else { exprs[stage.body].ty };
        if ty == ComputeType::F32
            && stage.volume() >= target.stage_points
            && graph.sparse_keys(stage).is_none()
            && exprs.reachable(&[stage.body]).iter().any(|&id| integers(exprs, id).is_some())
        {
            let pass = InFloats { ranges: stage.ranges(), statement: graph.value(id).statement };
            rewrite(graph, id, |graph, expr| pass.replacement(graph, expr));
        }
    });
    graph
}

struct InFloats {
    ranges: Ranges,
    statement: TensorId,
}

/// The `i64` arguments of a comparison or of a conversion to `f32`, unless they are affine.
fn integers(exprs: &Exprs, id: ExprId) -> Option<(Primitive, &Positions)> {
    let Kind::Apply(primitive, arguments) = &exprs[id].kind else { return None };
    let leaves_integers = match primitive {
        Primitive::Function(function) => function.is_test(),
        Primitive::Convert(to) => {
            *to == ComputeType::F32 && exprs.as_affine(arguments[0]).is_none()
        }
        _ => false,
    };
    (leaves_integers && exprs[arguments[0]].ty == ComputeType::I64)
        .then_some((*primitive, arguments))
}

impl InFloats {
    fn replacement(&self, graph: &mut Graph, id: ExprId) -> Option<ExprId> {
        let (primitive, arguments) = integers(&graph.exprs, id)?;
        let (arguments, context) = (arguments.clone(), graph.exprs[id].vars);
        // Rounding keeps a large integer on its own side of any that is well inside the exact ones.
        let is_small = |&argument: &ExprId| {
            let (least, greatest) = graph.exprs.interval(argument, &self.ranges);
            ComputeType::F32.counts((least - 1, greatest + 1))
        };
        if !arguments.iter().any(is_small) {
            return None;
        }
        let floats = arguments.iter().map(|&argument| self.rounded(graph, argument, context));
        let floats: Positions = floats.collect::<Option<_>>()?;
        Some(match primitive {
            Primitive::Convert(_) => {
                // Floats, unlike integers, can give -0.
                let zero = graph.exprs.number(ComputeType::F32, 0.0);
                graph.exprs.apply(Function::Add, &[floats[0], zero], &self.ranges)
            }
            _ => graph.exprs.apply(primitive, &floats, &self.ranges),
        })
    }

    /// `id as f32` with no `i64` left in it: computed in floats, or else stored if it repeats
    /// over the variables of `context`.
    fn rounded(&self, graph: &mut Graph, id: ExprId, context: VarSet) -> Option<ExprId> {
        let own = graph.exprs.unextended(id);
        let converted =
            graph.exprs.apply(Primitive::Convert(ComputeType::F32), &[own], &self.ranges);
        let is_counted = graph.exprs.as_affine(id).is_some() && self.is_exact(&graph.exprs, id);
        if is_counted || own != id || graph.exprs.as_number(converted).is_some() {
            return Some(converted);
        }
        let others = context.without(graph.exprs[id].vars);
        let repeats = others.iter().map(|var| self.ranges[var].len()).product::<usize>();
        if repeats >= SHORT {
            return Some(graph.store(&self.ranges, converted, self.statement));
        }
        self.computed(graph, id, context)
    }

    /// The operation of `id` on floats, if none of its integers would be rounded.
    fn computed(&self, graph: &mut Graph, id: ExprId, context: VarSet) -> Option<ExprId> {
        use Function::{Abs, Add, Max, Min, Mul, Neg, Sub};
        let Kind::Apply(primitive, arguments) = graph.exprs[id].kind.clone() else { return None };
        let tests = match primitive {
            Primitive::Select => 1,
            Primitive::Function(Abs | Add | Max | Min | Mul | Neg | Sub) => 0,
            _ => return None,
        };
        let (tests, numbers) = arguments.split_at(tests);
        if !numbers.iter().chain([&id]).all(|&number| self.is_exact(&graph.exprs, number)) {
            return None;
        }
        let floats = numbers.iter().map(|&number| self.rounded(graph, number, context));
        let floats: Positions =
            tests.iter().copied().map(Some).chain(floats).collect::<Option<_>>()?;
        Some(graph.exprs.apply(primitive, &floats, &self.ranges))
    }

    fn is_exact(&self, exprs: &Exprs, id: ExprId) -> bool {
        ComputeType::F32.counts(exprs.interval(id, &self.ranges))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn a_length_is_converted_once_for_each_row() {
        let source = "[b, j] = if j < used[b] { x[b, j] } else { 0 }";
        let graph = Case::new(source, "x: f32 64 256, used: i64 64").after("index_in_floats");
        assert!(
            graph.contains("v3[i0] = as_f32(v0[i0])") && graph.contains("as_f32(i1) < v3[i0]"),
            "{graph}"
        );
    }
}
