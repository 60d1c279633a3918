//! Rounding to integers with a scale and a zero point, and products of such integers.

use std::rc::Rc;

use indicial_ir::Function::{Max, Min, Ne};
use indicial_ir::Reducer;

use super::normalise::along_axis;
use super::products::matrix_product;
use super::reduce::folded;
use super::windows::{convolved, window_and};
use super::{Outputs, Row, axis, one, require_rank, scalar};
use crate::builder::Builder;
use crate::element::Element::{self, F32, I8, I16, I32, U8, U16};
use crate::element::Onnx;
use crate::error::{Result, require};
use crate::formula::{Definition, Expr, Tensor};
use crate::node::Node;
use crate::onnx::Data;

pub const OPERATORS: &[Row] = &[
    (
        "QuantizeLinear",
        "axis:int block_size:int output_dtype=0|2|3|4|5 precision=0|1|10|16 saturate:int",
        quantise,
    ),
    ("DequantizeLinear", "axis:int block_size:int output_dtype=0|1|10|16", dequantise),
    ("DynamicQuantizeLinear", "", quantise_by_range),
    ("MatMulInteger", "", |builder, node| one(matmul(builder, node, [0, 2], [1, 3])?)),
    ("ConvInteger", window_and!("group:int"), |builder, node| {
        one(convolve(builder, node, [0, 2], [1, 3])?)
    }),
    ("QLinearMatMul", "", scaled_matmul),
    ("QLinearConv", window_and!("group:int"), scaled_convolution),
];

/// The numbers of two inputs: some codes, and their zero point.
type Coded = [usize; 2];

fn bytes<'n>(node: &'n Node<'_>, n: usize) -> Result<&'n Tensor> {
    node.typed(n, "`i8` or `u8`", |element| matches!(element, I8 | U8))
}

/// The type that an attribute names, if it names one.
fn named_type(node: &Node<'_>, name: &str) -> Result<Option<Element>> {
    node.is_set(name).then(|| Element::from_onnx(node.integer(name, 0))).transpose()
}

/// Input `n`, or else 0.
fn zero_point(node: &Node<'_>, n: usize, element: Element) -> Result<Tensor> {
    let zero = Tensor::new(Vec::new(), Expr::size(0).cast(element));
    let is_zero = |data: &Rc<Data>| data.bytes.iter().all(|&byte| byte == 0);
    let given = node
        .optional_like(n, &zero)?
        .filter(|_| !node.value(n).is_ok_and(|own| own.data.as_ref().is_some_and(is_zero)));
    Ok(given.cloned().unwrap_or(zero))
}

/// `code - zero`, as an `i32`.
fn centred(code: &Expr, zero: &Expr) -> Expr {
    if zero.literal().is_some_and(|zero| zero.integer() == 0) {
        code.cast(I32)
    } else {
        code.cast(I32) - zero.cast(I32)
    }
}

/// The codes nearest to some `steps` from the zero point, in its type.
fn encoded(builder: &mut Builder, steps: &Tensor, zero: &Tensor) -> Result<Tensor> {
    // A cast saturates.
    builder.zip(&[steps, zero], |x| {
        (x[0].cast(F32).through(Definition::RoundToEven, &[]) + x[1].cast(F32)).cast(zero.element())
    })
}

/// A scale or a zero point for all of `x`, for each place on an axis or for each block, shaped to broadcast.
fn spread(builder: &mut Builder, node: &Node<'_>, given: &Tensor, x: &Tensor) -> Result<Tensor> {
    let block = node.integer("block_size", 0);
    require!(block >= 0, "its block size is {block}");
    if given.shape().iter().all(|size| size.is(1)) {
        return Ok(Tensor::new(Vec::new(), scalar(builder, given)?));
    }
    let along = axis(node.integer("axis", 1), x.rank())?;
    if block == 0 {
        return along_axis(builder, given, x, along);
    }
    require_rank(given, x.rank()..=x.rank())?;
    let blocks = builder.resized(given, along, &x.size(along).steps_of(block))?;
    let each = builder
        .stored_along(&blocks, &[along])
        .along(along, x.size(along), |index| Expr::from(index) / Expr::size(block));
    builder.fitted(&each, &x.shape())
}

fn quantise(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, scale) = (node.numbers(0)?, node.floats(1)?);
    let element =
        named_type(node, "output_dtype")?.or(node.optional(2).map(Tensor::element)).unwrap_or(U8);
    require!(matches!(element, I8 | U8 | I16 | U16), "it cannot round to `{element}`");
    let within = named_type(node, "precision")?.unwrap_or(scale.element());
    let (scale, zero) = (
        spread(builder, node, scale, x)?,
        spread(builder, node, &zero_point(node, 2, element)?, x)?,
    );
    let steps = builder.zip(&[x, &scale], |x| x[0].cast(within) / x[1].cast(within))?;
    one(encoded(builder, &steps, &zero)?)
}

fn dequantise(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.typed(0, "an integer that fits an `i32`", |element| {
        matches!(element, I8 | U8 | I16 | U16 | I32)
    })?;
    let (scale, zero) = (
        spread(builder, node, node.floats(1)?, x)?,
        spread(builder, node, &zero_point(node, 2, x.element())?, x)?,
    );
    let element = named_type(node, "output_dtype")?.unwrap_or(scale.element());
    one(builder.zip(&[x, &zero, &scale], |x| {
        (centred(&x[0], &x[1]).cast(F32) * x[2].cast(F32)).cast(element)
    })?)
}

fn quantise_by_range(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = builder.view(node.typed(0, "`f32`", |element| element == F32)?);
    require!(!x.is_empty(), "an empty tensor has no range");
    let all: Vec<_> = (0..x.rank()).collect();
    let [least, most] = [(Reducer::Min, Min), (Reducer::Max, Max)].map(|(end, function)| {
        builder
            .derive(
                end.name(),
                &folded(&x, &all, false, |x, over| x.reduce(end, over).with(function, 0.0)),
            )
            .body
    });
    let scale = ((&most - &least) / 255.0).or_else(most.with(Ne, &least), 1.0);
    let scale = builder.derive("scale", &Tensor::new(Vec::new(), scale));
    let zero = builder.derive(
        "zero",
        &Tensor::new(
            Vec::new(),
            (-least / &scale.body).through(Definition::RoundToEven, &[]).cast(U8),
        ),
    );
    let codes = encoded(builder, &x.map(|x| x / &scale.body), &zero)?;
    Ok([codes, scale, zero].map(Into::into).into())
}

/// A list with an entry for each row of a left factor, as a column.
fn by_row(list: &Tensor) -> Tensor {
    if list.rank() == 1 && !list.size(0).is(1) { list.unsqueezed(1) } else { list.clone() }
}

/// The factors stay bytes until they are multiplied.
fn matmul(builder: &mut Builder, node: &Node<'_>, left: Coded, right: Coded) -> Result<Tensor> {
    let mut factor = |[codes, zero]: Coded, shaped: fn(&Tensor) -> Tensor| -> Result<_> {
        let codes = builder.view(bytes(node, codes)?);
        let zero = builder.view(&shaped(&zero_point(node, zero, codes.element())?));
        let zero = builder.fitted(&zero, &codes.shape())?;
        Ok([builder.zip(&[&codes, &zero], |x| centred(&x[0], &x[1]))?, codes, zero])
    };
    let ([a, codes, zero], [b, ..]) = (factor(left, by_row)?, factor(right, Tensor::clone)?);
    let is_weight = node.value(right[0])?.data.is_some() && b.rank() == 2 && a.rank() > 1;
    let varies = zero.rank() > 0 && !zero.size(zero.rank() - 1).is(1);
    if !is_weight || varies || zero.body.literal().is_some_and(|zero| zero.integer() == 0) {
        return matrix_product(builder, &a, &b);
    }
    // The zero point is multiplied out, so that the weight's columns are summed only once.
    let totals = builder.derive("totals", &folded(&b, &[0], false, |code, over| code.sum(over)));
    let sums = matrix_product(builder, &codes.map(|code| code.cast(I32)), &b)?;
    builder.zip(&[&sums, &zero, &totals], |x| &x[0] - x[1].cast(I32) * &x[2])
}

fn convolve(
    builder: &mut Builder,
    node: &Node<'_>,
    image: Coded,
    filters: Coded,
) -> Result<Tensor> {
    let (x, weights) = (bytes(node, image[0])?, builder.view(bytes(node, filters[0])?));
    require_rank(&weights, 3..)?;
    let fill = scalar(builder, &zero_point(node, image[1], x.element())?)?;
    let zero = along_axis(builder, &zero_point(node, filters[1], weights.element())?, &weights, 0)?;
    let weights = builder.zip(&[&weights, &zero], |x| centred(&x[0], &x[1]))?;
    convolved(builder, node, x, &weights, &fill, |x| centred(&x, &fill))
}

/// The sums of a `QLinear` operator, whose factors have these scales, as the codes of its output.
fn requantised(
    builder: &mut Builder,
    node: &Node<'_>,
    sums: &Tensor,
    scales: [&Tensor; 2],
) -> Outputs {
    let (scale, zero) =
        (scalar(builder, node.floats(6)?)?.cast(F32), scalar(builder, bytes(node, 7)?)?);
    let ratio = builder.zip(&scales, |x| x[0].cast(F32) * x[1].cast(F32) / scale)?;
    let ratio = builder.derive("ratio", &ratio);
    let ratio = builder.fitted(&ratio, &sums.shape())?;
    let steps = builder.zip(&[sums, &ratio], |x| x[0].cast(F32) * &x[1])?;
    one(encoded(builder, &steps, &Tensor::new(Vec::new(), zero))?)
}

fn scaled_matmul(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let sums = matmul(builder, node, [0, 2], [3, 5])?;
    requantised(builder, node, &sums, [&by_row(node.floats(1)?), node.floats(4)?])
}

fn scaled_convolution(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let mut sums = convolve(builder, node, [0, 2], [3, 5])?;
    if let Some(bias) = node.optional_like(8, &sums)? {
        let bias = along_axis(builder, bias, &sums, 1)?;
        sums = builder.zip(&[&sums, &bias], |x| &x[0] + &x[1])?;
    }
    let of_image = Tensor::new(Vec::new(), scalar(builder, node.floats(1)?)?);
    let of_filters = along_axis(builder, node.floats(4)?, &sums, 1)?;
    requantised(builder, node, &sums, [&of_image, &of_filters])
}
