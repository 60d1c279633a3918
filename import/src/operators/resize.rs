//! Resizing, one axis after another.

use indicial_ir::Edge;
use indicial_ir::Function::{Abs, And, Ceil, Floor, Ge, Gt, Le, Max, Min, Round};

use super::interpolate::{Kernel, neighbour};
use super::reduce::folded;
use super::{Outputs, Row, distinct_axes, one};
use crate::builder::Builder;
use crate::element::Element;
use crate::error::{Result, require};
use crate::formula::{Expr, Index, Tensor, indices, positions};
use crate::node::Node;
use crate::size::{Size, require_shape};

pub const OPERATORS: &[Row] = &[(
    "Resize",
    "antialias:int axes:ints cubic_coeff_a:float exclude_outside:int extrapolation_value:float \
     coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|\
     asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize \
     keep_aspect_ratio_policy=stretch|not_larger|not_smaller mode=nearest|linear|cubic \
     nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
    resize,
)];

/// What happens to one axis.
struct Stretch {
    axis: usize,
    from: Size,
    to: Size,
    /// Unless it is `to / from`.
    scale: Option<Expr>,
    /// The part that is kept, in fractions of the axis.
    crop: Option<[Expr; 2]>,
}

/// `floor(size * scale)`. For a run-time size, 0.7 counts as 7/10, to which an `f32` product would round.
fn scaled(size: &Size, scale: f32) -> Size {
    if let Some(size) = size.constant() {
        return ((size as f32 * scale) as i64).into();
    }
    let numerator = |denominator: i64| (f64::from(scale) * denominator as f64).round() as i64;
    let denominator =
        (1..=1000).find(|&own| numerator(own) as f32 / own as f32 == scale).unwrap_or(1 << 30);
    (size * numerator(denominator)).over(denominator)
}

fn known(number: &Expr) -> Option<f32> {
    number.literal().map(|number| number.float() as f32)
}

fn as_f32(size: &Size) -> Expr {
    Expr::size(size).cast(Element::F32)
}

/// The one scale that fits the `sizes` under the node's policy, if it has one.
fn common_scale(
    builder: &mut Builder,
    node: &Node<'_>,
    from: &[Size],
    to: &[Size],
) -> Option<Expr> {
    let function = match node.text("keep_aspect_ratio_policy") {
        "not_larger" => Min,
        "not_smaller" => Max,
        _ => return None,
    };
    let scale = from
        .iter()
        .zip(to)
        .map(|(from, to)| as_f32(to) / as_f32(from))
        .reduce(|a, b| a.with(function, b))?;
    Some(builder.derive("scale", &Tensor::new(Vec::new(), scale)).body)
}

fn stretches(builder: &mut Builder, node: &Node<'_>, x: &Tensor) -> Result<Vec<Stretch>> {
    let axes = node
        .integers("axes")
        .map_or(Ok((0..x.rank()).collect()), |axes| distinct_axes(axes, x.rank()))?;
    let is_cropped = node.text("coordinate_transformation_mode") == "tf_crop_and_resize";
    let region = if is_cropped { node.reals(1, "region")? } else { Vec::new() };
    require!(
        !is_cropped || region.len() == 2 * axes.len(),
        "its region needs two numbers for each axis"
    );
    let (mut scales, mut sizes) =
        (node.reals(2, "scales")?, node.sizes(3, "sizes")?.unwrap_or_default());
    require!(
        [[axes.len(), 0], [0, axes.len()]].contains(&[scales.len(), sizes.len()]),
        "it needs either a scale or a size for each axis"
    );
    require!(
        scales.iter().filter_map(known).all(|scale| (1e-9..1e9).contains(&scale)),
        "a scale is not positive, or is vast"
    );
    require_shape(&sizes)?;
    let from: Vec<_> = axes.iter().map(|&axis| x.size(axis).clone()).collect();
    let common = common_scale(builder, node, &from, &sizes);
    if let Some(scale) = &common {
        (scales, sizes) = (vec![scale.clone(); axes.len()], Vec::new());
    }
    let mut all = Vec::new();
    for (n, (&axis, from)) in axes.iter().zip(from).enumerate() {
        let to = match (sizes.get(n), scales.get(n).and_then(known)) {
            (Some(size), _) => size.clone(),
            (_, Some(scale)) => scaled(&from, scale),
            _ => {
                let length =
                    (as_f32(&from) * &scales[n]).call(if common.is_some() { Round } else { Floor });
                builder.measure(&Tensor::new(Vec::new(), length.cast(Element::I64)))?.remove(0)
            }
        };
        let (scale, crop) = (
            scales.get(n).cloned(),
            is_cropped.then(|| [region[n].clone(), region[n + axes.len()].clone()]),
        );
        let is_whole =
            crop.as_ref().is_none_or(|crop| crop.each_ref().map(known) == [Some(0.0), Some(1.0)]);
        if from != to || scale.as_ref().is_some_and(|scale| known(scale) != Some(1.0)) || !is_whole
        {
            all.push(Stretch { axis, from, to, scale, crop });
        }
    }
    Ok(all)
}

/// A scale or a bound in the type of the coordinates.
fn widened(number: &Expr, real: Element) -> Expr {
    number.literal().map_or_else(|| number.cast(real), |own| Expr::number(own, real))
}

impl Stretch {
    fn scale(&self, real: Element) -> Expr {
        let [from, to] = [&self.from, &self.to].map(|size| Expr::size(size).cast(real));
        self.scale.as_ref().map_or_else(|| to / from, |scale| widened(scale, real))
    }

    /// Where on the old axis each place of the new one lies.
    fn coordinates(&self, mode: &str, real: Element) -> Tensor {
        let ([from, to], scale) =
            ([&self.from, &self.to].map(|size| Expr::size(size).cast(real)), self.scale(real));
        let or_if_alone = |many: Expr, alone: Expr| match self.to.constant() {
            Some(..=1) => alone,
            Some(_) => many,
            None => many.or_else(to.with(Gt, 1.0), alone),
        };
        Tensor::from_fn(std::slice::from_ref(&self.to), |at| {
            let place = at[0].cast(real);
            let centre = (&place + 0.5) / &scale;
            match (
                mode,
                self.crop.as_ref().map(|crop| crop.each_ref().map(|own| widened(own, real))),
            ) {
                (_, Some([start, end])) => or_if_alone(
                    &start * (&from - 1.0) + place * (&end - &start) * (&from - 1.0) / (&to - 1.0),
                    0.5 * (start + end) * (&from - 1.0),
                ),
                ("asymmetric", _) => place / scale,
                ("tf_half_pixel_for_nn", _) => centre,
                ("align_corners", _) => {
                    or_if_alone(place * (&from - 1.0) / (&to - 1.0), from.like(0.0))
                }
                ("pytorch_half_pixel", _) => or_if_alone(centre - 0.5, from.like(0.0)),
                ("half_pixel_symmetric", _) => (&from - &to / scale) / 2.0 + centre - 0.5,
                _ => centre - 0.5,
            }
        })
    }

    /// The position and the weight of each place's neighbours. To shrink without aliasing, the kernel widens.
    fn taps(
        &self,
        builder: &mut Builder,
        node: &Node<'_>,
        kernel: Kernel,
        coordinates: &Tensor,
    ) -> Result<[Tensor; 2]> {
        let (real, radius, is_widened) =
            (coordinates.element(), Size::from(kernel.radius()), node.is_set("antialias"));
        let reach = match self.scale.as_ref().and_then(known) {
            _ if !is_widened => radius,
            Some(scale) => ((kernel.radius() as f32 / scale.min(1.0)).ceil() as i64).into(),
            None => ((&radius * &self.from).over(self.to.at_least(1)) + 1).at_least(radius),
        };
        let axes = indices([&self.to, &(reach * 2)]);
        let coordinate = coordinates.at(&positions(&axes[..1]));
        let position = builder
            .derive("position", &Tensor::new(axes.clone(), neighbour(&coordinate, &axes[1])))
            .body;
        let mut distance = (position.cast(real) - coordinate).call(Abs);
        if is_widened {
            distance = distance * self.scale(real).with(Min, 1.0);
        }
        let mut weight =
            kernel.weight(&builder.derive("distance", &Tensor::new(axes.clone(), distance)).body);
        if node.is_set("exclude_outside") {
            weight = weight.or_else(position.is_within(&self.from), 0.0);
        }
        let mut weights = builder.derive("weight", &Tensor::new(axes.clone(), weight));
        if is_widened || node.is_set("exclude_outside") {
            let total = folded(&weights, &[1], true, |weight, over| weight.sum(over));
            let shares = builder.zip(&[&weights, &total], |x| &x[0] / &x[1])?;
            weights = builder.derive("share", &shares);
        }
        Ok([Tensor::new(axes, position), weights])
    }
}

fn nearest(coordinate: Expr, mode: &str) -> Expr {
    let whole = match mode {
        "floor" => coordinate.call(Floor),
        "ceil" => coordinate.call(Ceil),
        "round_prefer_ceil" => (coordinate + 0.5).call(Floor),
        _ => (coordinate - 0.5).call(Ceil),
    };
    whole.cast(Element::I64)
}

fn resize(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let kernel = match node.text("mode") {
        "linear" => Some(Kernel::Linear),
        "cubic" => Some(Kernel::Cubic(node.float("cubic_coeff_a", -0.75))),
        _ => None,
    };
    let mut y = if kernel.is_some() { node.floats(0)? } else { node.input(0)? }.clone();
    let element = y.element();
    let real = if element == Element::F64 { element } else { Element::F32 };
    // The last axis goes first: its reads are not contiguous, and so cost most once the others have grown.
    for stretch in stretches(builder, node, &y)?.iter().rev() {
        let Stretch { axis, from, to, .. } = stretch;
        require!(!from.is(0) || to.is(0), "it resizes an empty axis");
        let coordinates = builder.derive(
            "coordinate",
            &stretch.coordinates(node.text("coordinate_transformation_mode"), real),
        );
        let (x, mut axes) = (builder.stored_along(&y, &[*axis]), indices(&y.shape()));
        axes[*axis] = Index::new(to);
        let mut at = positions(&axes);
        let (place, coordinate) = (at[*axis].clone(), coordinates.at(&at[*axis..=*axis]));
        let mut value = if let Some(kernel) = kernel {
            let [position, weight] = stretch.taps(builder, node, kernel, &coordinates)?;
            let tap = Index::new(weight.size(1));
            let own = [place, (&tap).into()];
            at[*axis] = position.at(&own).at_edge(Edge::Clamp);
            (x.at(&at).cast(real) * weight.at(&own)).sum(&[tap])
        } else {
            let position = builder.derive(
                "position",
                &coordinates.map(|own| nearest(own, node.text("nearest_mode"))),
            );
            at[*axis] = position.at(&[place]).at_edge(Edge::Clamp);
            x.at(&at)
        };
        if stretch.crop.is_some() {
            let is_inside = coordinate
                .with(Ge, 0.0)
                .with(And, coordinate.with(Le, Expr::size(from - 1).cast(real)));
            value = value.or_else(is_inside, node.float("extrapolation_value", 0.0));
        }
        y = Tensor::new(axes, value);
    }
    one(y.map(|y| y.cast(element)))
}
