//! Writes at positions that another tensor holds.

use indicial_ir::Function::{Add, Max, Min, Mul};

use super::gather::Ids;
use super::{Outputs, Row, axis, one, require_rank};
use crate::builder::Builder;
use crate::formula::{Expr, positions};
use crate::node::Node;

pub const OPERATORS: &[Row] = &[
    ("ScatterElements", "axis:int reduction=none|add|mul|max|min", scatter),
    ("ScatterND", "reduction=none|add|mul|max|min", scatter),
];

fn scatter(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (operator, data) = match node.text("reduction") {
        "add" => (Some(Add), node.numbers(0)?),
        "mul" => (Some(Mul), node.numbers(0)?),
        "max" => (Some(Max), node.numbers(0)?),
        "min" => (Some(Min), node.numbers(0)?),
        _ => (None, node.input(0)?),
    };
    let mut ids = Ids::of(builder, node)?;
    // A write runs over the indices on its left, so the ids must show all of theirs.
    let long: Vec<_> =
        (0..ids.tensor.rank()).filter(|&axis| !ids.tensor.size(axis).is(1)).collect();
    ids.tensor = builder.stored_along(&ids.tensor, &long);
    let (indices, at): (_, Vec<Expr>) = match node.operator() {
        "ScatterND" => ids.for_tuples(data, 0)?,
        _ => ids.for_elements(data, axis(node.integer("axis", 0), data.rank())?)?,
    };
    let mut updates = node.like(2, data)?.clone();
    require_rank(&updates, indices.len()..=indices.len())?;
    for (axis, index) in indices.iter().enumerate() {
        updates = builder.resized(&updates, axis, index.size())?;
    }
    one(builder.scatter(data, &indices, &at, operator, updates.at(&positions(&indices))))
}
