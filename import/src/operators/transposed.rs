//! Transposed convolution, as a plain one for each phase of the stride. It needs no scatter, and
//! multiplies none of the zeros that would lie between the input's elements.

use indicial_ir::Edge;
use indicial_ir::Function::{And, Eq, Lt};

use super::reshape::reshaped;
use super::windows::{biased, listed, window_and};
use super::{Outputs, Row, require_rank};
use crate::builder::Builder;
use crate::element::Element;
use crate::error::{Result, require};
use crate::formula::{Affine, Expr, Index, Tensor, indices, positions};
use crate::node::Node;
use crate::size::{Size, require_shape};

pub const OPERATORS: &[Row] =
    &[("ConvTranspose", window_and!("group:int output_padding:ints output_shape:ints"), convolve)];

/// One axis. Before it is cropped, the result's position is `(place, phase)`.
struct Spread {
    place: Index,
    phase: Index,
    tap: Index,
    dilation: i64,
    start: Size,
    length: Size,
}

fn spreads(node: &Node<'_>, sizes: &[Size], kernel: &[Size]) -> Result<Vec<Spread>> {
    let count = kernel.len();
    let (strides, dilations) =
        (listed(node, "strides", count, 1)?, listed(node, "dilations", count, 1)?);
    let (pads, extra) =
        (listed(node, "pads", 2 * count, 0)?, listed(node, "output_padding", count, 0)?);
    let stated =
        node.has("output_shape").then(|| listed(node, "output_shape", count, 0)).transpose()?;
    let each = (0..count).map(|n| {
        let span = (&kernel[n] - 1) * dilations[n] + 1;
        let whole = (&sizes[n] - 1) * strides[n] + &span + extra[n];
        let length = match (&stated, node.text("auto_pad")) {
            (Some(stated), _) => stated[n].into(),
            (_, "SAME_UPPER" | "SAME_LOWER") => &sizes[n] * strides[n],
            _ => &whole - pads[n] - pads[n + count],
        };
        let cropped = (whole - &length).at_least(0);
        let start = match node.text("auto_pad") {
            "SAME_UPPER" => cropped.over(2),
            mode if mode == "SAME_LOWER" || stated.is_some() => &cropped - cropped.over(2),
            _ => pads[n].into(),
        };
        require_shape(&[length.clone(), &kernel[n] - 1, &sizes[n] - 1])?;
        let [place, phase, tap] = [
            &(&start + &length).steps_of(strides[n]),
            &strides[n].into(),
            &span.steps_of(strides[n]),
        ]
        .map(Index::new);
        Ok(Spread { place, phase, tap, dilation: dilations[n], start, length })
    });
    each.collect()
}

/// The weights with an axis for each phase and each tap, and 0 where the kernel has none.
fn by_phase(builder: &mut Builder, weights: &Tensor, spreads: &[Spread]) -> Tensor {
    let weights = builder.stored_along(weights, &(2..weights.rank()).collect::<Vec<_>>());
    let mut axes = indices(&weights.shape()[..2]);
    let (mut at, mut is_held) = (positions(&axes), Vec::new());
    for (spread, size) in spreads.iter().zip(&weights.shape()[2..]) {
        let [phase, tap] = [&spread.phase, &spread.tap].map(|index| Index::new(index.size()));
        let offset = Expr::from(Affine::from(0).plus(phase.size(), &tap).plus(1, &phase));
        if spread.dilation == 1 {
            at.push(offset);
        } else {
            let dilation = Expr::size(spread.dilation);
            is_held.push(
                (&offset % &dilation)
                    .with(Eq, 0.0)
                    .with(And, (&offset / &dilation).with(Lt, Expr::size(size))),
            );
            at.push((offset / dilation).at_edge(Edge::Clamp));
        }
        axes.extend([phase, tap]);
    }
    let is_held = is_held
        .into_iter()
        .reduce(|a, b| a.with(And, b))
        .unwrap_or(Expr::size(1).cast(Element::Bool));
    let weight = weights.at(&at).padded(0.0);
    let weight = if is_held.literal().is_some() { weight } else { weight.or_else(is_held, 0.0) };
    builder.derive("phases", &Tensor::new(axes, weight))
}

fn convolve(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, groups) = (node.floats(0)?, node.integer("group", 1));
    let weights = node.like(1, x)?;
    require_rank(weights, 3..)?;
    require_rank(x, weights.rank()..=weights.rank())?;
    require!(groups > 0, "it has {groups} groups");
    require!(!x.is_empty() && !weights.is_empty(), "it spreads an empty tensor");
    let [image, group, filter, channel] =
        [x.size(0), &groups.into(), weights.size(1), &weights.size(0).over(groups)].map(Index::new);
    let channels = channel.size() * groups;
    let (x, weights) = (builder.resized(x, 1, &channels)?, builder.resized(weights, 0, &channels)?);
    let spreads = spreads(node, &x.shape()[2..], &weights.shape()[2..])?;
    let (x, weights) = (
        builder.stored_along(&x, &(2..x.rank()).collect::<Vec<_>>()),
        by_phase(builder, &weights, &spreads),
    );

    let of_group = Expr::from(Affine::split(&[group.clone(), channel.clone()]));
    let (mut in_x, mut in_weights) =
        (vec![(&image).into(), of_group.clone()], vec![of_group, (&filter).into()]);
    let mut shape = vec![image.size().clone(), filter.size() * groups];
    let (mut axes, mut summed) = (vec![image, group, filter], vec![channel]);
    for Spread { place, phase, tap, .. } in &spreads {
        in_x.push(Affine::from(0).plus(1, place).plus(-1, tap).into());
        in_weights.extend([phase.into(), tap.into()]);
        shape.push(place.size() * phase.size());
        axes.extend([place.clone(), phase.clone()]);
        summed.push(tap.clone());
    }
    let term = x.at(&in_x).padded(0.0) * weights.at(&in_weights);
    let whole = reshaped(builder, &Tensor::new(axes, term.sum(&summed)), &shape)?;
    let cropped = spreads.iter().enumerate().fold(builder.view(&whole), |y, (n, spread)| {
        y.sliced(n + 2, &spread.start, 1, &spread.length)
    });
    biased(builder, node, cropped)
}
