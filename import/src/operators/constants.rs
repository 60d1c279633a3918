//! Tensors that are made from attributes and shapes, and operators that change nothing.

use indicial_ir::Function::{Ceil, Eq, Or};

use super::{Outputs, Row, axis, one, require_rank, scalar};
use crate::builder::Builder;
use crate::element::{Element, Number, Onnx};
use crate::error::{fail, require};
use crate::formula::{Expr, Tensor};
use crate::node::Node;
use crate::size::Size;

pub const OPERATORS: &[Row] = &[
    (
        "Constant",
        "value:tensor value_float:float value_floats:floats value_int:int value_ints:ints",
        constant,
    ),
    ("ConstantOfShape", "value:tensor", filled),
    ("Shape", "start:int end:int", shape),
    ("Size", "", |_, node| {
        one(Tensor::new(Vec::new(), Expr::size(Size::product(&node.input(0)?.shape()))))
    }),
    ("Range", "stash_type:int", range),
    ("EyeLike", "dtype:int k:int", diagonal),
    ("OneHot", "axis:int", one_hot),
    ("Identity", "", |_, node| Ok(vec![node.value(0)?.clone()])),
    ("Dropout", "seed:int ratio:float", dropout),
];

fn constant(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (Some(data), [name]) = (node.data()?, node.outputs()) else {
        fail!("it needs a value and one output")
    };
    Ok(vec![builder.constant(name, data)?])
}

fn filled(_: &mut Builder, node: &Node<'_>) -> Outputs {
    let value = match node.data()? {
        None => Expr::number(Number::Float(0.0), Element::F32),
        Some(data) => match data.numbers().take(2).collect::<Vec<_>>()[..] {
            [only] => Expr::number(only, data.element),
            _ => fail!("its value should have one element"),
        },
    };
    one(Tensor::from_fn(&node.required_sizes(0, "sizes")?, |_| value))
}

fn shape(_: &mut Builder, node: &Node<'_>) -> Outputs {
    let shape = node.input(0)?.shape();
    let rank = shape.len() as i64;
    let [start, end] = [node.integer("start", 0), node.integer("end", rank)]
        .map(|at| (if at < 0 { at + rank } else { at }).clamp(0, rank));
    let entries = shape[start as usize..end.max(start) as usize].to_vec();
    one(Tensor::table(entries, Element::I64, &[(end - start).max(0).into()]))
}

fn range(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let first = node.numbers(0)?;
    let [start, end, step] = [0, 1, 2].map(|n| scalar(builder, node.like(n, first)?));
    let (start, end, step) = (start?, end?, step?);
    let stride = step.literal();
    require!(stride.is_none_or(|step| step.float() != 0.0), "its step is 0");
    let count = match (start.literal(), end.literal(), stride) {
        (Some(start), Some(end), Some(Number::Float(step))) => {
            Size::from(((end.float() - start.float()) / step).ceil() as i64)
        }
        (_, _, Some(Number::Integer(step))) => {
            let mut bound = |at: &Expr| {
                builder.measure(&Tensor::new(Vec::new(), at.clone())).map(|mut one| one.remove(0))
            };
            let step = step.clamp(-i128::from(i64::MAX), i64::MAX.into()) as i64;
            ((bound(&end)? - bound(&start)?) * step.signum()).steps_of(step.abs())
        }
        _ => {
            let real =
                if start.element.is_float() { start.element.widened() } else { Element::F64 };
            let count = ((end.cast(real) - start.cast(real)) / step.cast(real))
                .call(Ceil)
                .cast(Element::I64);
            builder.measure(&Tensor::new(Vec::new(), count))?.remove(0)
        }
    };
    one(Tensor::from_fn(&[count.at_least(0)], |at| {
        let counted = at[0].cast(first.element());
        let scaled =
            if stride.is_some_and(|step| step.float() == 1.0) { counted } else { counted * step };
        if start.literal().is_some_and(|start| start.float() == 0.0) {
            scaled
        } else {
            start + scaled
        }
    }))
}

fn diagonal(_: &mut Builder, node: &Node<'_>) -> Outputs {
    let like = node.input(0)?;
    require_rank(like, 2..=2)?;
    let element = if node.has("dtype") {
        Element::from_onnx(node.integer("dtype", 0))?
    } else {
        like.element()
    };
    one(Tensor::from_fn(&like.shape(), |at| {
        (&at[1] - &at[0]).with(Eq, Expr::size(node.integer("k", 0))).cast(element)
    }))
}

fn one_hot(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let ids = builder.view(&node.numbers(0)?.map(|id| id.cast(Element::I64)));
    let depth = builder.measure(&node.numbers(1)?.map(|depth| depth.cast(Element::I64)))?;
    let [depth] = &depth[..] else { fail!("it needs one depth") };
    let (values, along) = (
        builder.with_shape(node.input(2)?, &[&2.into()])?,
        axis(node.integer("axis", -1), ids.rank() + 1)?,
    );
    let mut shape = ids.shape();
    shape.insert(along, depth.clone());
    one(Tensor::from_fn(&shape, |mut at| {
        let class = at.remove(along);
        let is_hot =
            ids.at(&at).with(Eq, &class).with(Or, ids.at(&at).with(Eq, class - Expr::size(depth)));
        values.at(&[Expr::size(1)]).or_else(is_hot, values.at(&[Expr::size(0)]))
    }))
}

fn dropout(_: &mut Builder, node: &Node<'_>) -> Outputs {
    let mode = node.constants(2, "training_mode")?.unwrap_or_default();
    require!(mode.iter().all(|&mode| mode == 0), "training mode is not supported");
    let kept = node.input(0)?.map(|x| x.like(1.0).cast(Element::Bool));
    Ok(vec![node.value(0)?.clone(), kept.into()])
}
