//! Nodes of known types, for the whole block and for local ones.

use indicial_ir::{Builder, ElementType, Function, Literal, NodeId, Op};

pub fn push(builder: &mut Builder, op: Op, element: ElementType) -> NodeId {
    let ty = builder.fixed(element);
    builder.block.push(op, ty)
}

/// The nearest `i64`.
pub fn integer(builder: &mut Builder, value: i128) -> NodeId {
    let value = value.clamp(i64::MIN.into(), i64::MAX.into());
    push(builder, Op::Literal(Literal::Integer(value)), ElementType::I64)
}

/// The offset plus each node times its step.
pub fn affine(builder: &mut Builder, terms: Vec<(NodeId, i128)>, offset: i128) -> NodeId {
    let offset = integer(builder, offset);
    terms.into_iter().fold(offset, |sum, (node, step)| {
        let factors = vec![node, integer(builder, step)];
        let term = push(builder, Op::Map(Function::Mul, factors), ElementType::I64);
        push(builder, Op::Map(Function::Add, vec![sum, term]), ElementType::I64)
    })
}
