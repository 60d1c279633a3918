//! Padding, with a value or from the edges.

use indicial_ir::Edge;

use super::{Outputs, Row, distinct_axes, one, scalar};
use crate::builder::Builder;
use crate::error::require;
use crate::formula::{Affine, Expr, Tensor, indices, positions};
use crate::node::Node;
use crate::size::Size;

pub const OPERATORS: &[Row] = &[("Pad", "mode=constant|reflect|edge|wrap", pad)];

fn pad(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (mut x, pads) = (builder.view(node.input(0)?), node.required_sizes(1, "pads")?);
    let axes = distinct_axes(
        &node.constants(3, "axes")?.unwrap_or_else(|| (0..x.rank() as i64).collect()),
        x.rank(),
    )?;
    require!(pads.len() == 2 * axes.len(), "it has {} pads for {} axes", pads.len(), axes.len());
    let edge = [("reflect", Edge::Reflect), ("edge", Edge::Clamp), ("wrap", Edge::Wrap)]
        .into_iter()
        .find(|pair| pair.0 == node.text("mode"));

    let (mut shape, mut shifts) = (x.shape(), Vec::new());
    for (&axis, (before, after)) in axes.iter().zip(pads.iter().zip(&pads[axes.len()..])) {
        shape[axis] = x.size(axis) + before + after;
        let only_crops = [before, after].iter().all(|pad| (-*pad).is_natural());
        // What is cropped is not there to be repeated.
        let mut shift = -before;
        if edge.is_some() || only_crops {
            let (start, kept) =
                ((-before).at_least(0), x.size(axis) + before.at_most(0) + after.at_most(0));
            require!(
                !Size::from(-i64::from(only_crops)).reaches(&kept) || shape[axis].is(0),
                "it crops all of axis {axis}"
            );
            (x, shift) = (x.sliced(axis, &start, 1, &kept), -before.at_least(0));
        }
        shifts.extend((!only_crops).then_some((axis, shift)));
    }
    if shifts.is_empty() {
        return one(x);
    }

    let fill = match edge {
        None => {
            node.optional_like(2, &x)?.map_or(Ok(x.body.like(0.0)), |fill| scalar(builder, fill))?
        }
        Some(_) => x.body.like(0.0),
    };
    if x.is_empty() {
        require!(
            edge.is_none() || shape.iter().any(|size| size.is(0)),
            "an empty tensor has no edge to repeat"
        );
        return one(Tensor::from_fn(&shape, |_| fill));
    }
    let x = builder.stored_along(&x, &shifts.iter().map(|shift| shift.0).collect::<Vec<_>>());
    let axes = indices(&shape);
    let mut at = positions(&axes);
    for (axis, shift) in shifts {
        let position = Expr::from(Affine::from(shift).plus(1, &axes[axis]));
        at[axis] = edge.map_or_else(|| position.clone(), |(_, form)| position.at_edge(form));
    }
    one(Tensor::new(axes, if edge.is_some() { x.at(&at) } else { x.at(&at).padded(fill) }))
}
