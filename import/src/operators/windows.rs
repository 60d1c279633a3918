//! Convolution and pooling.

use indicial_ir::Function::{And, Eq, Ge, IsNan, Lt, Or};
use indicial_ir::Reducer;

use super::normalise::per_channel;
use super::reduce::norm;
use super::reshape::reshaped;
use super::{Outputs, Row, one, require_rank};
use crate::builder::Builder;
use crate::element::{Element, Onnx};
use crate::error::{Result, fail, require};
use crate::formula::{Affine, Expr, Index, Operand, Tensor, indices, positions};
use crate::node::Node;
use crate::size::{Size, shown};

/// The attributes that every window has, and then these.
macro_rules! window_and {
    ($others:literal) => {
        concat!(
            "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ",
            "dilations:ints kernel_shape:ints pads:ints strides:ints ",
            $others
        )
    };
}

pub(super) use window_and;

pub const OPERATORS: &[Row] = &[
    ("Conv", window_and!("group:int"), convolve),
    ("MaxPool", window_and!("ceil_mode:int storage_order=0|1"), max_pool),
    ("AveragePool", window_and!("ceil_mode:int count_include_pad:int"), average_pool),
    ("LpPool", window_and!("ceil_mode:int p:int"), norm_pool),
];

/// An attribute with so many entries, none under `least`, which is also their default.
pub fn listed(node: &Node<'_>, name: &str, length: usize, least: i64) -> Result<Vec<i64>> {
    let list = node.integers(name).map_or(vec![least; length], <[i64]>::to_vec);
    require!(
        list.len() == length && list.iter().all(|&entry| entry >= least),
        "its {name} are {list:?}"
    );
    Ok(list)
}

/// How a window slides along one axis.
struct Slide {
    place: Index,
    tap: Index,
    position: Affine,
    /// The size of the axis, and the padding at its two ends.
    size: Size,
    pads: [Size; 2],
    /// Whether a tap can be outside the axis, and whether even outside its padding.
    leaves: bool,
    overruns: bool,
}

struct Window {
    slides: Vec<Slide>,
    /// What it slides over, ready to be padded.
    input: Tensor,
}

impl Window {
    fn new(builder: &mut Builder, node: &Node<'_>, x: &Tensor, kernel: &[Size]) -> Result<Self> {
        let count = kernel.len();
        require_rank(x, count + 2..=count + 2)?;
        let list = |name: &str, length: usize, least: i64| listed(node, name, length, least);
        // Under `auto_pad`, no window overruns.
        let rounds_up = node.is_set("ceil_mode") && matches!(node.text("auto_pad"), "" | "NOTSET");
        let (strides, dilations, pads) =
            (list("strides", count, 1)?, list("dilations", count, 1)?, list("pads", 2 * count, 0)?);
        require!(
            count > 0 && kernel.iter().all(|size| size.constant().is_none_or(|size| size > 0)),
            "its kernel is {}",
            shown(kernel)
        );
        let slides = (0..count).map(|n| {
            let (size, stride, span) =
                (x.size(n + 2), strides[n], (&kernel[n] - 1) * dilations[n] + 1);
            let needed = ((size.steps_of(stride) - 1) * stride + &span - size).at_least(0);
            let pads = match node.text("auto_pad") {
                "SAME_UPPER" => [needed.over(2), &needed - needed.over(2)],
                "SAME_LOWER" => [&needed - needed.over(2), needed.over(2)],
                "VALID" => [0, 0].map(Size::from),
                _ => [pads[n], pads[n + count]].map(Size::from),
            };
            let room = size + &pads[0] + &pads[1] - &span;
            let places = match node.text("auto_pad").starts_with("SAME") {
                true => size.steps_of(stride),
                // The last window may overrun, but not start in the far padding.
                false if rounds_up => {
                    (room.steps_of(stride) + 1).at_most((size + &pads[0]).steps_of(stride))
                }
                false => room.over(stride) + 1,
            };
            let overruns = rounds_up && !room.reaches((&places - 1) * stride);
            let (place, tap) = (Index::new(&places), Index::new(&kernel[n]));
            let position = Affine::from(-&pads[0]).plus(stride, &place).plus(dilations[n], &tap);
            let is_whole = stride == 1 && kernel[n].is(1) && pads.iter().all(|pad| pad.is(0));
            let position =
                if is_whole { Affine::split(std::slice::from_ref(&place)) } else { position };
            Slide {
                leaves: overruns || pads.iter().any(|pad| !pad.is(0)),
                overruns,
                place,
                tap,
                position,
                size: size.clone(),
                pads,
            }
        });
        let slides: Vec<_> = slides.collect();
        require!(slides.iter().all(|slide| !slide.size.is(0)), "it slides over an empty axis");
        let padded: Vec<_> = (0..count).filter(|&n| slides[n].leaves).map(|n| n + 2).collect();
        Ok(Self { input: builder.stored_along(x, &padded), slides })
    }

    fn for_pool(builder: &mut Builder, node: &Node<'_>, x: &Tensor) -> Result<Self> {
        let Some(kernel) = node.integers("kernel_shape") else {
            fail!("attribute `kernel_shape` is missing")
        };
        Self::new(builder, node, x, &kernel.iter().map(|&size| size.into()).collect::<Vec<_>>())
    }

    fn taps(&self) -> Vec<Index> {
        self.slides.iter().map(|slide| slide.tap.clone()).collect()
    }

    /// A tensor with these leading axes, and one for the places of each slide.
    fn output(&self, leading: &[Index], body: Expr) -> Tensor {
        Tensor::new(
            leading.iter().chain(self.slides.iter().map(|slide| &slide.place)).cloned().collect(),
            body,
        )
    }

    fn read(&self, leading: &[Expr], fill: impl Operand) -> Expr {
        let at: Vec<_> = leading
            .iter()
            .cloned()
            .chain(self.slides.iter().map(|slide| slide.position.clone().into()))
            .collect();
        let read = self.input.at(&at);
        let is_padded = self.slides.iter().any(|slide| slide.leaves) && !self.input.is_empty();
        if is_padded { read.padded(fill) } else { read }
    }
}

impl Slide {
    fn is_within(&self, [before, after]: &[Size; 2]) -> Expr {
        let position = Expr::from(self.position.clone());
        position
            .with(Ge, Expr::size(-before))
            .with(And, position.with(Lt, Expr::size(&self.size + after)))
    }
}

fn convolve(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.floats(0)?;
    let weights = builder.view(node.like(1, x)?);
    let y = convolved(builder, node, x, &weights, &x.body.like(0.0), |x| x)?;
    biased(builder, node, y)
}

/// Adds input 2 to each channel, if there is one.
pub fn biased(builder: &mut Builder, node: &Node<'_>, y: Tensor) -> Outputs {
    let Some(_) = node.optional_like(2, &y)? else { return one(y) };
    let bias = per_channel(builder, node, 2, &y)?;
    one(builder.zip(&[&y, &bias], |x| &x[0] + &x[1])?)
}

/// `x` is padded with `fill`, and `decoded` turns each of its elements into a factor.
pub fn convolved(
    builder: &mut Builder,
    node: &Node<'_>,
    x: &Tensor,
    weights: &Tensor,
    fill: &Expr,
    decoded: impl FnOnce(Expr) -> Expr,
) -> Result<Tensor> {
    let groups = node.integer("group", 1);
    require_rank(weights, 3..)?;
    require_rank(x, 3..)?;
    require!(groups > 0, "it has {groups} groups");
    let kernel = &weights.shape()[2..];
    let stated = node
        .integers("kernel_shape")
        .map(|sizes| sizes.iter().map(|&size| Size::from(size)).collect::<Vec<_>>());
    let agrees = |stated: Vec<Size>| {
        stated.len() == kernel.len()
            && stated.iter().zip(kernel).all(|(a, b)| a == b || b.constant().is_none())
    };
    require!(
        stated.is_none_or(agrees),
        "its `kernel_shape` is not that of its weights, {}",
        shown(&weights.shape())
    );
    let x = builder.resized(x, 1, &(weights.size(1) * groups))?;
    let weights = builder.resized(weights, 0, &(weights.size(0).over(groups) * groups))?;
    let window = Window::new(builder, node, &x, kernel)?;

    let [image, group, filter, channel] =
        [x.size(0), &groups.into(), &weights.size(0).over(groups), weights.size(1)].map(Index::new);
    let of_group = |index: &Index| Expr::from(Affine::split(&[group.clone(), index.clone()]));
    let weight =
        weights
            .at(&[vec![of_group(&filter), (&channel).into()], positions(&window.taps())].concat());
    let term = decoded(window.read(&[(&image).into(), of_group(&channel)], fill)) * weight;
    let grouped =
        window.output(&[image, group, filter], term.sum(&[vec![channel], window.taps()].concat()));
    let mut shape = grouped.shape();
    shape.splice(1..3, [weights.size(0).clone()]);
    reshaped(builder, &grouped, &shape)
}

fn max_pool(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.numbers(0)?;
    let window = Window::for_pool(builder, node, x)?;
    let leading = indices(&x.shape()[..2]);
    let term =
        window.read(&positions(&leading), Expr::number(x.element().extremes()[0], x.element()));
    let greatest = window.output(&leading, term.reduce(Reducer::Max, &window.taps()));
    if node.outputs().get(1).is_none_or(String::is_empty) {
        return one(greatest);
    }

    // The first of the equal elements, by its row-major number in its image.
    let greatest = builder.store(&greatest, &[]);
    let area = Size::product(&x.shape()[2..]);
    let number = window.slides.iter().fold(Affine::from(0), |outer, slide| {
        slide.position.clone().plus_times(&slide.size, &outer)
    });
    let mut is_best = term.with(Eq, &greatest.body);
    if x.element().is_float() {
        is_best = is_best.with(Or, term.call(IsNan));
    }
    let is_best = window
        .slides
        .iter()
        .filter(|slide| slide.leaves)
        .fold(is_best, |test, slide| test.with(And, slide.is_within(&[0, 0].map(Size::from))));
    let first =
        Expr::from(number).or_else(is_best, Expr::size(&area)).reduce(Reducer::Min, &window.taps());
    let mut first = builder.derive("first", &window.output(&leading, first)).body;
    if node.is_set("storage_order") {
        let sizes = &x.shape()[2..];
        let terms = (0..sizes.len()).map(|n| {
            &first / Expr::size(Size::product(&sizes[n + 1..])) % Expr::size(&sizes[n])
                * Expr::size(Size::product(&sizes[..n]))
        });
        first = terms.reduce(|a, b| a + b).expect("there is a slide");
    }
    let image = Affine::from(0).plus_times(&area, &Affine::split(&leading));
    Ok(vec![greatest.into(), window.output(&leading, Expr::from(image) + first).into()])
}

fn norm_pool(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.floats(0)?;
    let window = Window::for_pool(builder, node, x)?;
    let leading = indices(&x.shape()[..2]);
    one(window.output(&leading, norm(node, window.read(&positions(&leading), 0.0), &window.taps())))
}

fn average_pool(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.floats(0)?;
    let (window, wide) = (Window::for_pool(builder, node, x)?, x.element().widened());
    let leading = indices(&x.shape()[..2]);
    let counts = window.slides.iter().map(|slide| match node.is_set("count_include_pad") {
        true if slide.overruns => {
            slide.is_within(&slide.pads).cast(Element::I64).sum(std::slice::from_ref(&slide.tap))
        }
        false if slide.leaves => slide
            .is_within(&[0, 0].map(Size::from))
            .cast(Element::I64)
            .sum(std::slice::from_ref(&slide.tap)),
        _ => Expr::size(slide.tap.size()),
    });
    let count = counts.reduce(|a, b| {
        match (a.affine().and_then(Affine::constant), b.affine().and_then(Affine::constant)) {
            (Some(a), Some(b)) => Expr::size(a * b),
            _ => a * b,
        }
    });
    let total = window.read(&positions(&leading), 0.0).cast(wide).sum(&window.taps());
    one(window
        .output(&leading, (total / count.expect("there is a slide").cast(wide)).cast(x.element())))
}
