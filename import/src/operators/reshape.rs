//! The same elements in another shape or order.

use std::ops::Range;

use indicial_ir::Function::{Abs, Max, Ne};
use indicial_ir::Reducer;

use super::reduce::folded;
use super::{Outputs, Row, axis, distinct_axes, one, require_rank};
use crate::builder::Builder;
use crate::element::Element;
use crate::error::{Result, fail, require};
use crate::formula::{Affine, Expr, Tensor, indices};
use crate::node::Node;
use crate::size::{Size, require_shape, shown};

pub const OPERATORS: &[Row] = &[
    ("Reshape", "allowzero:int", reshape),
    ("Flatten", "axis:int", flatten),
    ("Squeeze", "axes:ints", squeeze),
    ("Unsqueeze", "axes:ints", unsqueeze),
    ("Transpose", "perm:ints", transpose),
    ("Expand", "", expand),
    ("Tile", "", tile),
    ("DepthToSpace", "blocksize:int mode=DCR|CRD", blocks),
    ("SpaceToDepth", "blocksize:int mode=DCR|CRD", blocks),
];

/// Bounds the work on a list of axes, whose rank is checked only afterwards.
const MOST_LISTED: usize = 64;

/// The shortest runs of old axes and of new ones that hold as many elements. The last pair takes
/// whatever is left, which may agree only at run time.
fn runs(old: &[Size], new: &[Size]) -> Vec<[Range<usize>; 2]> {
    let (mut runs, mut from) = (Vec::new(), [0, 0]);
    while from[0] < old.len() || from[1] < new.len() {
        let mut ends =
            (from[0] + 1..=old.len()).flat_map(|a| (from[1] + 1..=new.len()).map(move |b| [a, b]));
        let agree = |&[a, b]: &[usize; 2]| {
            Size::product(&old[from[0]..a]) == Size::product(&new[from[1]..b])
        };
        let to = ends.find(agree).unwrap_or([old.len(), new.len()]);
        runs.push([from[0]..to[0], from[1]..to[1]]);
        from = to;
    }
    runs
}

/// As merges and then splits.
pub fn reshaped(builder: &mut Builder, x: &Tensor, shape: &[Size]) -> Result<Tensor> {
    let counts = [Size::product(&x.shape()), Size::product(shape)];
    let may_agree = counts[0] == counts[1] || counts.iter().any(|count| count.constant().is_none());
    require!(
        may_agree && counts[1].is_sound(),
        "the shape {} cannot become {}",
        shown(&x.shape()),
        shown(shape)
    );
    if let Some(entries) = x
        .entries()
        .filter(|_| shape.iter().all(|size| size.constant().is_some_and(|size| size >= 0)))
    {
        return Ok(Tensor::table(entries, x.element(), shape));
    } else if counts[0].is(0) && counts[1].is(0) {
        return Ok(Tensor::from_fn(shape, |_| x.body.like(0.0)));
    }
    let long =
        |shape: &[Size]| shape.iter().filter(|size| !size.is(1)).cloned().collect::<Vec<_>>();
    let (old, axes) = (long(&x.shape()), indices(shape));
    let runs = runs(&old, &long(shape));
    let is_regrouped = runs.iter().any(|[from, to]| from.len() != 1 || to.len() != 1);
    let mut merged = without_ones(&if is_regrouped && runs.iter().all(|run| run[0].len() == 1) {
        builder.view(x)
    } else {
        x.clone()
    });
    if runs.iter().any(|run| run[0].len() != 1) {
        merged = builder.merge(&merged, &runs.iter().map(|run| run[0].clone()).collect::<Vec<_>>());
    }
    let long_axes: Vec<_> = axes.iter().filter(|axis| !axis.size().is(1)).cloned().collect();
    let mut at = Vec::new();
    for (n, [_, to]) in runs.into_iter().enumerate() {
        merged = builder.resized(
            &merged,
            n,
            &Size::product(long_axes[to.clone()].iter().map(|axis| axis.size())),
        )?;
        at.push(Affine::split(&long_axes[to]).into());
    }
    Ok(Tensor::new(axes, merged.at(&at)))
}

fn without_ones(x: &Tensor) -> Tensor {
    x.without(|axis| x.size(axis).is(1))
}

/// Works out what a 0 or a -1 stands for as the model runs, since any size that comes from data may be one.
fn resolved(builder: &mut Builder, node: &Node<'_>, shape: &[Size]) -> Result<Vec<Size>> {
    let (old, rank) = (node.input(0)?.shape(), [Size::from(shape.len() as i64)]);
    let copied = (0..shape.len())
        .map(|n| old.get(n).filter(|_| !node.is_set("allowzero")).cloned().unwrap_or_default());
    let [given, copied] = [shape.to_vec(), copied.collect()]
        .map(|entries| Tensor::table(entries, Element::I64, &rank));
    let stated = builder.zip(&[&given, &copied], |x| x[0].or_else(x[0].with(Ne, 0.0), &x[1]))?;
    let stated = builder.derive("stated", &stated);
    let others = folded(&stated, &[0], false, |size, over| size.reduce(Reducer::Prod, over)).body;
    let open = Expr::size(Size::product(&old)) / others.call(Abs).with(Max, 1.0);
    let measured = builder.measure(&stated.map(|size| size.or_else(size.with(Ne, -1.0), open)))?;
    let pairs = shape.iter().zip(measured);
    Ok(pairs
        .map(|(given, measured)| if given.is_natural() { given.clone() } else { measured })
        .collect())
}

fn reshape(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, mut shape) = (node.input(0)?, node.required_sizes(1, "sizes")?);
    require!(shape.len() <= MOST_LISTED, "its shape has {} axes", shape.len());
    for (n, size) in
        shape.iter_mut().enumerate().filter(|(_, size)| size.is(0) && !node.is_set("allowzero"))
    {
        *size = x.size(axis(n as i64, x.rank())?).clone();
    }
    if shape.iter().any(Size::is_arbitrary) {
        shape = resolved(builder, node, &shape)?;
    }
    if let Some(open) = shape.iter().position(|size| size.is(-1)) {
        let others = Size::product(shape[..open].iter().chain(&shape[open + 1..]));
        require!(
            !others.is(0) && shape.iter().filter(|size| size.is(-1)).count() == 1,
            "the shape {} is ambiguous",
            shown(&shape)
        );
        shape[open] = Size::product(&x.shape()).over(others);
    }
    require_shape(&shape)?;
    one(reshaped(builder, x, &shape)?)
}

/// As a matrix whose columns start at `axis`.
pub fn flattened(builder: &mut Builder, x: &Tensor, axis: usize) -> Result<Tensor> {
    let shape = x.shape();
    reshaped(builder, x, &[Size::product(&shape[..axis]), Size::product(&shape[axis..])])
}

fn flatten(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, number) = (node.input(0)?, node.integer("axis", 1));
    one(flattened(builder, x, axis(number, x.rank() + usize::from(number >= 0))?)?)
}

fn squeeze(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let mut x = node.input(0)?.clone();
    let Some(numbers) = node.constants(1, "axes")?.filter(|axes| !axes.is_empty()) else {
        require!(
            x.shape().iter().all(|size| size.constant().is_some()),
            "without axes, its rank would depend on run-time sizes"
        );
        return one(without_ones(&x));
    };
    let axes = distinct_axes(&numbers, x.rank())?;
    for &axis in &axes {
        x = builder.resized(&x, axis, &1.into())?;
    }
    one(x.without(|axis| axes.contains(&axis)))
}

fn unsqueeze(_: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, Some(numbers)) = (node.input(0)?.clone(), node.constants(1, "axes")?) else {
        fail!("its axes are missing")
    };
    require!(numbers.len() <= MOST_LISTED, "it adds {} axes", numbers.len());
    let mut axes = distinct_axes(&numbers, x.rank() + numbers.len())?;
    axes.sort_unstable();
    one(axes.into_iter().fold(x, |x, axis| x.unsqueezed(axis)))
}

fn transpose(_: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.input(0)?;
    let order = node
        .integers("perm")
        .map_or(Ok((0..x.rank()).rev().collect()), |order| distinct_axes(order, x.rank()))?;
    require_rank(x, order.len()..=order.len())?;
    one(x.permuted(&order))
}

fn expand(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (mut x, mut wanted) = (builder.view(node.input(0)?), node.required_sizes(1, "sizes")?);
    // Data may hold a 1, which keeps an axis as it is.
    for (own, size) in
        x.shape().iter().rev().zip(wanted.iter_mut().rev()).filter(|(_, size)| size.is_arbitrary())
    {
        *size = &*size + (size.one_if_below(2) - size.one_if_below(1)) * (own - 1);
    }
    let shape = builder.common_shape(&[x.shape(), wanted.clone()])?;
    // Where the tensor's own size prevails, the wanted one must still be the same.
    for (axis, size) in (0..x.rank()).rev().zip(wanted.iter().rev()) {
        if !size.is(1) && !x.size(axis).is(1) {
            x = builder.resized(&x, axis, size)?;
        }
    }
    let x = builder.fitted(&x, &shape)?;
    one(Tensor::from_fn(&shape, |at| x.broadcast_at(&at)))
}

fn tile(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, repeats) = (builder.view(node.input(0)?), node.required_sizes(1, "repeats")?);
    require_rank(&x, repeats.len()..=repeats.len())?;
    let apart: Vec<_> =
        repeats.iter().zip(x.shape()).flat_map(|(count, size)| [count.clone(), size]).collect();
    let copies =
        Tensor::from_fn(&apart, |at| x.at(&at.into_iter().skip(1).step_by(2).collect::<Vec<_>>()));
    one(reshaped(builder, &copies, &apart.chunks(2).map(Size::product).collect::<Vec<_>>())?)
}

fn blocks(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, side) = (node.input(0)?, node.required_integer("blocksize")?);
    require!(side > 0, "its block size is {side}");
    let (b, shape) = (Size::from(side), x.shape());
    let [n, c, h, w] = &shape[..] else {
        fail!("an input of shape {} has the wrong rank", shown(&shape))
    };
    let area = &b * &b;
    let (fewer, shorter, narrower) = (&c.over(&area), &h.over(&b), &w.over(&b));
    let (apart, order, whole) = match (node.operator(), node.text("mode")) {
        ("SpaceToDepth", mode) => (
            [n, c, shorter, &b, narrower, &b],
            if mode == "CRD" { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] },
            [n, &(c * &area), shorter, narrower].map(Size::from),
        ),
        (_, "CRD") => (
            [n, fewer, &b, &b, h, w],
            [0, 1, 4, 2, 5, 3],
            [n, fewer, &(h * &b), &(w * &b)].map(Size::from),
        ),
        _ => (
            [n, &b, &b, fewer, h, w],
            [0, 3, 4, 1, 5, 2],
            [n, fewer, &(h * &b), &(w * &b)].map(Size::from),
        ),
    };
    let apart = reshaped(builder, x, &apart.map(Size::from))?;
    one(reshaped(builder, &apart.permuted(&order), &whole)?)
}
