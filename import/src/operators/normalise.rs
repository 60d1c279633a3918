//! Softmax, and the normalisations.

use indicial_ir::Function::{Add, Eq, Mul, Ne, Powf, Rsqrt, Sqrt, Square};
use indicial_ir::{Composite, Reducer};

use super::reduce::{folded, norm, scanned};
use super::reshape::{flattened, reshaped};
use super::{Outputs, Row, axis, distinct_axes, one, require_rank};
use crate::builder::Builder;
use crate::element::Element;
use crate::error::{Result, require};
use crate::formula::{Affine, Definition, Form, Index, Tensor, indices, positions};
use crate::node::Node;

pub const OPERATORS: &[Row] = &[
    ("Softmax LogSoftmax Hardmax", "axis:int", softmax),
    ("LayerNormalization", "axis:int epsilon:float stash_type=1", layer),
    ("RMSNormalization", "axis:int epsilon:float stash_type=1", root_mean_square),
    ("GroupNormalization", "epsilon:float num_groups:int stash_type=1", group),
    ("MeanVarianceNormalization", "axes:ints epsilon:float", mean_and_variance),
    ("LpNormalization", "axis:int p=1|2", unit_length),
    ("LRN", "alpha:float beta:float bias:float size:int", local_response),
    ("InstanceNormalization", "epsilon:float", instance),
    ("BatchNormalization", "epsilon:float momentum:float training_mode=0", batch),
];

fn softmax(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, is_old) = (node.floats(0)?, node.opset() < 13);
    let along = axis(node.integer("axis", if is_old { 1 } else { -1 }), x.rank())?;
    let apply = |builder: &mut Builder, x: &Tensor, along: usize| match node.operator() {
        "Softmax" => scanned(builder, x, Form::Composite(Composite::Softmax), along, &[]),
        "LogSoftmax" => log_shares(builder, x, along),
        _ => {
            let best =
                builder.view(&folded(x, &[along], true, |x, over| x.reduce(Reducer::Argmax, over)));
            Tensor::from_fn(&x.shape(), |at| {
                best.broadcast_at(&at).with(Eq, &at[along]).cast(x.element())
            })
        }
    };
    if x.is_empty() {
        return one(x.clone());
    } else if !is_old || along + 1 == x.rank() {
        return one(apply(builder, x, along));
    }
    // Before opset 13, it runs over all the later axes too.
    let rows = flattened(builder, x, along)?;
    let rows = apply(builder, &rows, 1);
    one(reshaped(builder, &rows, &x.shape())?)
}

pub fn log_shares(builder: &mut Builder, scores: &Tensor, along: usize) -> Tensor {
    let x = scores.map(|x| x.cast(x.element.widened()));
    scanned(builder, &x, Form::Defined(Definition::LogShares), along, &[])
        .map(|x| x.cast(scores.element()))
}

/// A layer norm along one axis, with a gain and a bias, or an RMS norm with a gain.
pub fn normalised(
    builder: &mut Builder,
    definition: Definition,
    x: &Tensor,
    along: usize,
    parameters: &[Option<&Tensor>],
    epsilon: f64,
) -> Result<Tensor> {
    let wide = x.map(|x| x.cast(x.element.widened()));
    let number = |value: f64| Tensor::new(Vec::new(), wide.body.like(value));
    let mut others = Vec::new();
    for (given, default) in parameters.iter().zip([1.0, 0.0]) {
        let given =
            given.map_or_else(|| Ok(number(default)), |given| builder.fitted(given, &x.shape()))?;
        others.push(given.map(|own| own.cast(wide.element())));
    }
    others.push(number(epsilon));
    if x.is_empty() {
        return Ok(wide);
    }
    Ok(scanned(
        builder,
        &wide,
        Form::Defined(definition),
        along,
        &others.iter().collect::<Vec<_>>(),
    ))
}

/// The tensor at mean 0 and variance 1 along some axes, in a wide type; its mean; and its scale.
fn standardised(
    builder: &mut Builder,
    node: &Node<'_>,
    x: &Tensor,
    along: &[usize],
) -> Result<[Tensor; 3]> {
    let [centred, mean] = centred(builder, x, along)?;
    let [standard, scale] = at_unit_power(builder, node, &centred, along)?;
    Ok([standard, mean, scale])
}

/// The tensor at mean 0 along some axes, in a wide type, and its mean.
fn centred(builder: &mut Builder, x: &Tensor, along: &[usize]) -> Result<[Tensor; 2]> {
    let x = widened(builder, x);
    let mean =
        builder.derive("mean", &folded(&x, along, true, |x, over| x.reduce(Reducer::Mean, over)));
    Ok([builder.zip(&[&x, &mean], |x| &x[0] - &x[1])?, mean])
}

/// The tensor with a mean square of 1 along some axes, and its scale.
fn at_unit_power(
    builder: &mut Builder,
    node: &Node<'_>,
    x: &Tensor,
    along: &[usize],
) -> Result<[Tensor; 2]> {
    let epsilon = node.float("epsilon", 1e-5);
    let scale = builder.derive(
        "scale",
        &folded(x, along, true, |x, over| {
            (x.call(Square).reduce(Reducer::Mean, over) + epsilon).call(Rsqrt)
        }),
    );
    Ok([builder.zip(&[x, &scale], |x| &x[0] * &x[1])?, scale])
}

fn widened(builder: &mut Builder, x: &Tensor) -> Tensor {
    builder.view(x).map(|x| x.cast(x.element.widened()))
}

/// `x * gain + bias`, in the type `element`.
fn affine(
    builder: &mut Builder,
    x: &Tensor,
    gain: &Tensor,
    bias: Option<&Tensor>,
    element: Element,
) -> Result<Tensor> {
    let mut y = x.clone();
    for (operator, operand) in [(Mul, Some(gain)), (Add, bias)] {
        if let Some(operand) = operand {
            let operand = builder.fitted(operand, &x.shape())?;
            y = builder.zip(&[&y, &operand], |x| x[0].with(operator, x[1].cast(x[0].element)))?;
        }
    }
    Ok(y.map(|y| y.cast(element)))
}

fn layer(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.floats(0)?;
    let along: Vec<_> = (axis(node.integer("axis", -1), x.rank())?..x.rank()).collect();
    if let ([along], [_]) = (&along[..], node.outputs()) {
        let parameters = [Some(node.like(1, x)?), node.optional_like(2, x)?];
        let y = normalised(
            builder,
            Definition::LayerNorm,
            x,
            *along,
            &parameters,
            node.float("epsilon", 1e-5),
        )?;
        return one(y.map(|y| y.cast(x.element())));
    }
    let [standard, mean, scale] = standardised(builder, node, x, &along)?;
    let y = affine(builder, &standard, node.like(1, x)?, node.optional_like(2, x)?, x.element())?;
    Ok([y, mean.map(|x| x.cast(Element::F32)), scale.map(|x| x.cast(Element::F32))]
        .map(Into::into)
        .into())
}

/// Input `n`, which has an entry for each channel of `x`, shaped to broadcast.
pub fn per_channel(builder: &mut Builder, node: &Node<'_>, n: usize, x: &Tensor) -> Result<Tensor> {
    require_rank(node.floats(n)?, 1..=1)?;
    let entries = builder.resized(node.floats(n)?, 0, x.size(1))?;
    let entries = along_axis(builder, &entries, x, 1)?;
    Ok(entries.map(|entry| entry.cast(x.element())).named_as(&entries))
}

/// One number, or one for each place on an axis of `x`, shaped to broadcast.
pub fn along_axis(builder: &mut Builder, list: &Tensor, x: &Tensor, axis: usize) -> Result<Tensor> {
    require_rank(list, ..=1)?;
    let entries = builder.fitted(list, std::slice::from_ref(x.size(axis)))?;
    Ok((axis + 1..x.rank()).fold(entries, |entries, _| entries.unsqueezed(entries.rank())))
}

fn root_mean_square(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, gain) = (widened(builder, node.floats(0)?), node.floats(1)?);
    let along: Vec<_> = (axis(node.integer("axis", -1), x.rank())?..x.rank()).collect();
    if let [along] = along[..] {
        let y = normalised(
            builder,
            Definition::RmsNorm,
            &x,
            along,
            &[Some(gain)],
            node.float("epsilon", 1e-5),
        )?;
        return one(y.map(|y| y.cast(gain.element())));
    }
    let [standard, _] = at_unit_power(builder, node, &x, &along)?;
    one(affine(builder, &standard, gain, None, gain.element())?)
}

fn group(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, groups) = (node.floats(0)?, node.required_integer("num_groups")?);
    require_rank(x, 2..)?;
    require!(groups > 0, "it has {groups} groups");
    let mut shape = x.shape();
    shape.splice(1..2, [groups.into(), x.size(1).over(groups)]);
    let apart = reshaped(builder, x, &shape)?;
    let [standard, ..] =
        standardised(builder, node, &apart, &(2..apart.rank()).collect::<Vec<_>>())?;
    // Before opset 21, the gain and the bias are by group.
    let mut own = vec![1.into(); apart.rank() - 1];
    let stated = if node.opset() < 21 { 1 } else { 2 };
    own[..stated].clone_from_slice(&shape[1..=stated]);
    let [gain, bias] = [1, 2].map(|n| reshaped(builder, node.like(n, x)?, &own));
    let y = affine(builder, &standard, &gain?, Some(&bias?), x.element())?;
    one(reshaped(builder, &y, &x.shape())?)
}

fn mean_and_variance(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.floats(0)?;
    let element = x.element();
    let along = distinct_axes(node.integers("axes").unwrap_or(&[0, 2, 3]), x.rank())?;
    let [centred, _] = centred(builder, x, &along)?;
    let spread = builder.derive(
        "spread",
        &folded(&centred, &along, true, |x, over| {
            x.call(Square).reduce(Reducer::Mean, over).call(Sqrt)
        }),
    );
    one(builder.zip(&[&centred, &spread], |x| {
        (&x[0] / (&x[1] + node.float("epsilon", 1e-9))).cast(element)
    })?)
}

fn unit_length(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = builder.view(node.floats(0)?);
    let along = axis(node.integer("axis", -1), x.rank())?;
    let length =
        builder.derive("length", &folded(&x, &[along], true, |x, over| norm(node, x, over)));
    one(builder.zip(&[&x, &length], |x| (&x[0] / &x[1]).or_else(x[1].with(Ne, 0.0), 0.0))?)
}

fn local_response(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, size) = (node.floats(0)?, node.required_integer("size")?);
    require_rank(x, 2..)?;
    require!(size > 0 && !x.is_empty(), "its window or its input is empty");
    let (x, axes, near) =
        (builder.stored_along(x, &[1]), indices(&x.shape()), Index::new(&size.into()));
    let (mut at, wide) = (positions(&axes), x.element().widened());
    let own = x.at(&at).cast(wide);
    at[1] = Affine::from(-((size - 1) / 2)).plus(1, &axes[1]).plus(1, &near).into();
    let power = x.at(&at).padded(0.0).cast(wide).call(Square).sum(&[near]);
    let base = node.float("bias", 1.0) + node.float("alpha", 1e-4) / size as f64 * power;
    one(Tensor::new(axes, (own / base.with(Powf, node.float("beta", 0.75))).cast(x.element())))
}

fn instance(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.floats(0)?;
    require_rank(x, 3..)?;
    let [standard, ..] = standardised(builder, node, x, &(2..x.rank()).collect::<Vec<_>>())?;
    let (gain, bias) =
        (per_channel(builder, node, 1, &standard)?, per_channel(builder, node, 2, &standard)?);
    one(affine(builder, &standard, &gain, Some(&bias), x.element())?)
}

fn batch(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, epsilon) = (node.floats(0)?, node.float("epsilon", 1e-5));
    require_rank(x, 2..)?;
    let wide = x.map(|x| x.cast(x.element.widened()));
    let [gain, bias, mean, variance] = [1, 2, 3, 4].map(|n| per_channel(builder, node, n, &wide));
    let gain = builder.zip(&[&gain?, &variance?], |x| &x[0] * (&x[1] + epsilon).call(Rsqrt))?;
    let (gain, centred) =
        (builder.derive("gain", &gain), builder.zip(&[&wide, &mean?], |x| &x[0] - &x[1])?);
    one(affine(builder, &centred, &gain, Some(&bias?), x.element())?)
}
