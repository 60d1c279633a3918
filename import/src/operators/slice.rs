//! Ranges of axes, and triangles.

use indicial_ir::Function::{Ge, Le};

use super::{Outputs, Row, axis, distinct_axes, one, require_rank, scalar};
use crate::builder::Builder;
use crate::element::Element;
use crate::error::require;
use crate::formula::Tensor;
use crate::node::Node;
use crate::size::Size;

pub const OPERATORS: &[Row] = &[
    ("Slice", "", slice),
    ("Split", "axis:int split:ints num_outputs:int", split),
    ("Trilu", "upper:int", triangle),
];

/// No axis is this long, so a bound or a step beyond it means "to the end".
const ENDLESS: i64 = 1 << 60;

/// A bound that may count from the end, kept within `least..=size + least`.
fn bounded(bound: &Size, size: &Size, least: i64) -> Size {
    match bound.constant() {
        Some(ENDLESS..) => size + least,
        Some(bound) if bound <= -ENDLESS => least.into(),
        Some(bound @ ..0) => (size + bound).at_least(least),
        _ => {
            // Data may hold either end of an `i64`.
            let bound = if bound.is_arbitrary() {
                bound.at_least(-ENDLESS).at_most(ENDLESS)
            } else {
                bound.clone()
            };
            (&bound + bound.one_if_below(0) * size).at_least(least).at_most(size + least)
        }
    }
}

fn slice(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let mut x = builder.view(node.input(0)?);
    let (starts, ends) = (node.required_sizes(1, "starts")?, node.required_sizes(2, "ends")?);
    let axes = distinct_axes(
        &node.constants(3, "axes")?.unwrap_or_else(|| (0..starts.len() as i64).collect()),
        x.rank(),
    )?;
    let steps = node.constants(4, "steps")?.unwrap_or_else(|| vec![1; starts.len()]);
    require!(
        [starts.len(), ends.len(), steps.len()] == [axes.len(); 3],
        "its starts, ends, axes and steps differ in number"
    );
    for (n, &axis) in axes.iter().enumerate() {
        let (size, step) = (x.size(axis), steps[n].clamp(-ENDLESS, ENDLESS));
        require!(step != 0, "a step is 0");
        let (start, span) = if step > 0 {
            let start = bounded(&starts[n], size, 0);
            (start.clone(), bounded(&ends[n], size, 0) - start)
        } else {
            let start = bounded(&starts[n], size, -1).at_least(0).at_most(size - 1);
            (start.clone(), start - bounded(&ends[n], size, -1))
        };
        x = x.sliced(axis, &start, step, &span.steps_of(step.abs()).at_least(0));
    }
    one(x)
}

fn split(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, count) = (builder.view(node.input(0)?), node.outputs().len());
    let axis = axis(node.integer("axis", 0), x.rank())?;
    require!(
        count > 0 && node.integer("num_outputs", count as i64) == count as i64,
        "it has the wrong number of outputs"
    );
    let listed =
        node.integers("split").map(|sizes| sizes.iter().map(|&size| size.into()).collect());
    let sizes = node.sizes(1, "sizes")?.or(listed).unwrap_or_else(|| {
        let part = x.size(axis).steps_of(count as i64);
        let last = if node.has("num_outputs") {
            x.size(axis) - &part * (count as i64 - 1)
        } else {
            part.clone()
        };
        std::iter::repeat_n(part, count - 1).chain([last]).collect()
    });
    require!(sizes.len() == count, "it has {} sizes for {count} outputs", sizes.len());
    let x =
        builder.resized(&x, axis, &sizes.iter().fold(Size::from(0), |total, size| total + size))?;
    let mut start = Size::from(0);
    let parts = sizes.iter().map(|size| {
        let part = x.sliced(axis, &start, 1, size);
        start = &start + size;
        part.into()
    });
    Ok(parts.collect())
}

fn triangle(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, relation) = (node.input(0)?, if node.integer("upper", 1) == 0 { Le } else { Ge });
    require_rank(x, 2..)?;
    let shift = node
        .optional(1)
        .map(|_| scalar(builder, node.typed(1, "`i64`", |element| element == Element::I64)?))
        .transpose()?;
    one(Tensor::from_fn(&x.shape(), |at| {
        let (row, column) = (&at[x.rank() - 2], &at[x.rank() - 1]);
        x.at(&at).or_else(
            shift.map_or_else(
                || column.with(relation, row),
                |shift| (column - row).with(relation, shift),
            ),
            0.0,
        )
    }))
}
