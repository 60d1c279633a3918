//! Makes a GEMM of a product whose rows each choose their matrix, as in `x[t, i] * w[chosen[t], i, o]`.
//!
//! A counting sort puts the rows in blocks that each use one matrix. Every matrix may leave a block
//! partly empty, so the number of blocks has a bound that does not depend on the data.

use indicial_ir::{Function, TensorId};

use crate::cpu::Target;
use crate::cpu::cost::CostModel;
use crate::graph::ComputeType::{I32, I64};
use crate::graph::{
    Action, Affine, ExprId, Graph, Kind, Positions, Primitive, Range, Ranges, Reduction, Scan,
    Stage, ValueId, VarSet, ranges_of,
};

struct Product {
    /// The rows, and the matrices.
    factors: [ExprId; 2],
    /// The position that chooses a matrix, and how many there are.
    choice: ExprId,
    matrices: usize,
    /// The variables of the choice, which number the rows.
    rows: VarSet,
}

pub fn group_rows(mut graph: Graph, target: &Target) -> Graph {
    graph.expand_stages(|graph, id| {
        let Some(product) = product(graph, graph.stage(id)) else { return };
        let cost = CostModel::new(graph, target);
        if let Some(height) = cost.grouped_rows(graph.stage(id), product.rows, product.matrices) {
            group(graph, id, &product, height);
        }
    });
    graph
}

fn product(graph: &Graph, stage: &Stage) -> Option<Product> {
    let exprs = &graph.exprs;
    let Kind::Apply(Primitive::Function(Function::Mul), sides) = &exprs[stage.body].kind else {
        return None;
    };
    if stage.action != Action::Reduce(Reduction::Sum) || !stage.counted.is_empty() {
        return None;
    }
    [[sides[0], sides[1]], [sides[1], sides[0]]].into_iter().find_map(|factors @ [a, b]| {
        let loads = graph.loads(&[b]).flat_map(|(value, at)| at.iter().zip(&graph.value(value).shape));
        let (&choice, &matrices) = loads.filter(|(at, _)| exprs[**at].has_load).last()?;
        let (rows, depth) = (exprs[choice].vars, stage.reduced_vars());
        let others = exprs.reachable_through(&[b], |expr| {
            if std::ptr::eq(expr, &exprs[choice]) { &[] } else { expr.kind.children() }
        });
        let knows_row = |id: &ExprId| exprs[*id].kind.children().is_empty() && !(exprs[*id].vars & rows).is_empty();
        // Choices beyond the axis share a block with its end, and `pad` can tell them apart.
        let uses_choice = |id: &ExprId| {
            let kind = &exprs[*id].kind;
            !matches!(kind, Kind::Load(..)) && kind.children().contains(&choice)
        };
        let is_product = (rows & depth).is_empty()
            && exprs[a].vars.without(rows) == depth
            && exprs[b].vars == stage.vars()
            && stage.kept_vars() != rows
            && !others.iter().any(|id| knows_row(id) || uses_choice(id))
            // A longer axis would not clamp the choice where this one does.
            && graph.loads(&[b]).all(|(value, at)| at.iter().zip(&graph.value(value).shape).all(|(&own, &length)| own != choice || length == matrices));
        is_product.then_some(Product { factors, choice, matrices, rows })
    })
}

fn group(graph: &mut Graph, id: ValueId, product: &Product, height: usize) {
    let (stage, statement) = (graph.stage(id).clone(), graph.value(id).statement);
    let (own, count) = (stage.ranges(), stage.volume_of(product.rows));
    let blocks = (count + product.matrices * (height - 1)) / height;

    let line = ranges_of(&[count, product.matrices]);
    let row = graph.exprs.var(0, &line);
    let choice =
        at_row(graph, &stage, product.rows, product.choice, row, &[row; VarSet::CAPACITY], &line);
    let place = places(graph, choice, &line, height, statement);
    let numbers = graph.filled([blocks * height][..].into(), I32, 0.0, statement);
    let number = graph.exprs.apply(Primitive::Convert(I32), &[row], &line);
    let write = Stage::new(&line[..1], Action::Update(numbers, None), number, [place][..].into());
    let numbers = graph.updated(write, statement);

    // A block's first row stands for all in the choice. An empty place repeats row 0.
    let ranges: Ranges =
        ranges_of(&[blocks, height]).into_iter().chain(own.iter().copied()).collect();
    let vars = graph.exprs.each_var(&ranges);
    let factors = [(product.factors[0], 2), (product.factors[1], 1)].map(|(factor, terms)| {
        let at = Affine::new([(0, height as i64), (1, 1)].into_iter().take(terms), 0);
        let at = graph.exprs.affine(at, &ranges);
        let number = graph.load(numbers, [at][..].into());
        let number = graph.exprs.apply(Primitive::Convert(I64), &[number], &ranges);
        at_row(graph, &stage, product.rows, factor, number, &vars[2..], &ranges)
    });
    let body = graph.exprs.apply(Function::Mul, &factors, &ranges);
    let depth = stage.reduced_vars().iter().map(|var| var + 2).collect();
    let grouped = graph.reduce(&ranges, Reduction::Sum, depth, body, statement);

    let row = graph.exprs.affine(Affine::row_major(product.rows, &own), &own);
    let place = graph.exprs.substitute(place, &[row], &own);
    let parts = [Function::Div, Function::Rem]
        .map(|part| graph.exprs.apply_to(part, place, height as i64, &own));
    let values: Positions = parts.into_iter().chain(graph.exprs.each_var(&own)).collect();
    let body = graph.exprs.substitute(grouped, &values, &own);
    graph.values[id.get()].stage =
        Some(Stage::new(&own[..stage.kept], Action::Map, body, stage.target));
}

/// One of the stage's expressions, at the row with this `number`, and with `others` for the rest of
/// its variables.
fn at_row(
    graph: &mut Graph,
    stage: &Stage,
    rows: VarSet,
    of: ExprId,
    number: ExprId,
    others: &[ExprId],
    ranges: &[Range],
) -> ExprId {
    let mut values = Positions::from_slice(&others[..stage.extents.len()]);
    for (n, &(var, stride)) in Affine::row_major(rows, &stage.ranges()).terms.iter().enumerate() {
        values[var] = graph.exprs.apply_to(Function::Div, number, stride, ranges);
        if n > 0 {
            values[var] =
                graph.exprs.apply_to(Function::Rem, values[var], stage.extents[var] as i64, ranges);
        }
    }
    graph.exprs.substitute(of, &values, ranges)
}

/// Each row's place among the blocks, given its `choice`. The `ranges` are the rows and the matrices.
fn places(
    graph: &mut Graph,
    choice: ExprId,
    ranges: &[Range],
    height: usize,
    statement: TensorId,
) -> ExprId {
    let running_sum = |graph: &mut Graph, terms: ExprId, along| {
        let (terms, action) = (
            graph.store(ranges, terms, statement),
            Action::Scan(Scan::Running(Reduction::Sum), along),
        );
        graph.define(ranges, action, VarSet::EMPTY, terms, I32.element(), statement)
    };
    let choice = graph.exprs.clamped(choice, ranges[1].end, ranges);
    let (choice, exprs) = (graph.store(ranges, choice, statement), &mut graph.exprs);
    let [row, matrix] = [0, 1].map(|var| exprs.var(var, ranges));
    let is_chosen = exprs.apply(Function::Eq, &[choice, matrix], ranges);
    let mark = exprs.apply(Primitive::Convert(I32), &[is_chosen], ranges);
    let seen = running_sum(graph, mark, 0);

    let (exprs, height) = (&mut graph.exprs, height as i64);
    let last = exprs.integer(ranges[0].end as i64 - 1);
    let count = exprs.substitute(seen, &[last, matrix], ranges);
    let steps = [(Function::Add, height - 1), (Function::Div, height), (Function::Mul, height)];
    let taken =
        steps.into_iter().fold(count, |own, (step, by)| exprs.apply_to(step, own, by, ranges));
    let end = running_sum(graph, taken, 1);

    let exprs = &mut graph.exprs;
    let start = exprs.apply(Function::Sub, &[end, taken], ranges);
    let before = exprs.apply_to(Function::Sub, seen, 1, ranges);
    let place = exprs.apply(Function::Add, &[start, before], ranges);
    let place = exprs.substitute(place, &[row, choice], ranges);
    let place = graph.store(ranges, place, statement);
    graph.exprs.apply(Primitive::Convert(I64), &[place], ranges)
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn rows_are_grouped_if_many_share_each_matrix() {
        let is_gemm = |rows: usize| {
            let operands = format!("x: f32 {rows} 256, w: f32 8 256 256, chosen: i64 {rows}");
            Case::new("[t, o] = x[t, i] * w[chosen[t], i, o]", &operands)
                .after("lay_out")
                .contains("GEMM")
        };
        assert!(is_gemm(2048) && !is_gemm(16));
    }
}
