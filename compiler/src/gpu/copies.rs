//! The graphs that make and copy tensors on a GPU, which have no block.

use indicial_ir::{ElementType, Function, TensorId};

use crate::graph::{Action, ComputeType, Graph, Home, Stage, Value, ranges_of};

fn value(element: ElementType, shape: &[usize], home: Home, stage: Option<Stage>) -> Value {
    Value { shape: shape.into(), element, home, stage, statement: TensorId::default() }
}

pub fn zeros(element: ElementType, shape: &[usize]) -> Graph {
    let (mut graph, ranges) = (Graph::default(), ranges_of(shape));
    let (target, body) =
        (graph.exprs.each_var(&ranges), graph.exprs.number(ComputeType::of(element), 0.0));
    let stage = Stage::new(&ranges, Action::Map, body, target);
    graph.results = vec![graph.push(value(element, shape, Home::Result(0), Some(stage)))];
    graph.order_live_stages();
    graph
}

/// Operands with the shapes `parts`, one after another along `axis` of a result with this `shape`.
pub fn joined(element: ElementType, parts: &[&[usize]], axis: usize, shape: &[usize]) -> Graph {
    let (mut graph, mut start) = (Graph::default(), 0);
    let whole = graph.push(value(element, shape, Home::Result(0), None));
    let mut latest = whole;
    for (number, part) in parts.iter().enumerate().filter(|(_, part)| !part.contains(&0)) {
        let (ranges, operand) =
            (ranges_of(part), graph.push(value(element, part, Home::Operand(number), None)));
        let mut target = graph.exprs.each_var(&ranges);
        let body = graph.load(operand, target.clone());
        if let Some(position) = target.get_mut(axis) {
            *position = graph.exprs.apply_to(Function::Add, *position, start, &ranges);
            start += part[axis] as i64;
        }
        let stage = Stage::new(&ranges, Action::Update(latest, None), body, target);
        latest = graph.push(value(element, shape, Home::Version(whole), Some(stage)));
    }
    graph.results.push(latest);
    graph.order_live_stages();
    graph
}
