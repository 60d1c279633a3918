//! Operators on the bits of integers.

use indicial_ir::Function::{BitAnd, BitOr, BitXor, Lt, Shl, Shr};

use super::{Outputs, Row, one};
use crate::builder::Builder;
use crate::element::{Element, Onnx};
use crate::error::require;
use crate::node::Node;

pub const OPERATORS: &[Row] = &[
    ("BitwiseAnd BitwiseOr BitwiseXor", "", binary),
    ("BitwiseNot", "", |_, node| one(node.integral(0)?.map(|x| !x))),
    ("BitShift", "direction=LEFT|RIGHT", shift),
];

fn binary(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let operator = match node.operator() {
        "BitwiseAnd" => BitAnd,
        "BitwiseOr" => BitOr,
        _ => BitXor,
    };
    let a = node.integral(0)?;
    one(builder.zip(&[a, node.like(1, a)?], |x| x[0].with(operator, &x[1]))?)
}

/// The language takes an amount modulo the width, where ONNX shifts every bit out.
fn shift(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    require!(node.has("direction"), "attribute `direction` is missing");
    let x = builder.view(node.integral(0)?);
    let amount = builder.view(node.like(1, &x)?);
    let (is_left, width) = (node.text("direction") == "LEFT", 8 * x.element().bytes() as i128);
    one(builder.zip(&[&x, &amount], |parts| {
        let (x, amount) = (&parts[0], &parts[1]);
        let shifted = x.with(if is_left { Shl } else { Shr }, amount);
        let emptied = if is_left || !x.element.is_signed() {
            x.like(0.0)
        } else {
            x.with(Shr, (width - 1) as f64)
        };
        match amount.literal() {
            Some(amount) if (0..width).contains(&amount.integer()) => shifted,
            _ => shifted.or_else(amount.cast(Element::U64).with(Lt, width as f64), emptied),
        }
    })?)
}
