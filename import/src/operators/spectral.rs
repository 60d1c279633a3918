//! Fourier transforms, as products with a table of their waves, and windows for them.

use std::f64::consts::TAU;

use indicial_ir::Function::{Abs, Cos, Ne, Sin};

use super::products::contract;
use super::{Outputs, Row, axis, one, require_rank};
use crate::builder::Builder;
use crate::element::{Element, Onnx};
use crate::error::{Result, fail, require};
use crate::formula::{Affine, Expr, Tensor, indices, positions};
use crate::node::Node;
use crate::size::{Size, require_shape};

pub const OPERATORS: &[Row] = &[
    ("DFT", "axis:int inverse:int onesided:int", transform),
    ("STFT", "onesided:int", transform_frames),
    ("HannWindow BlackmanWindow", "output_datatype=1|10|11|16 periodic:int", window),
    ("HammingWindow", "alpha:float beta:float output_datatype=1|10|11|16 periodic:int", window),
];

/// An optional input that is one size.
fn size(node: &Node<'_>, n: usize, what: &str) -> Result<Option<Size>> {
    match node.sizes(n, what)?.as_deref() {
        None => Ok(None),
        Some([size]) if size.constant().is_none_or(|size| size > 0) => Ok(Some(size.clone())),
        _ => fail!("its {what} must be one positive number"),
    }
}

/// Along the last axis but one. The last has a real part, and perhaps an imaginary one.
fn spectrum(
    builder: &mut Builder,
    x: &Tensor,
    length: &Size,
    is_inverse: bool,
    is_one_sided: bool,
) -> Result<Tensor> {
    let (last, real) = (x.rank() - 1, x.element().widened());
    require!(
        x.size(last).is(1) || x.size(last).is(2),
        "its last axis must have a fixed size of 1 or 2"
    );
    require!(!Size::from(0).reaches(length), "its length is not positive");
    // One side of the spectrum of a real signal stands for the other too.
    let (side, is_mirrored) = (length.over(2) + 1, is_inverse && is_one_sided);
    let (most, places) = if is_mirrored {
        (&side, length)
    } else {
        (length, if is_one_sided { &side } else { length })
    };
    let x = builder
        .view(x)
        .sliced(last - 1, &0.into(), 1, &x.size(last - 1).at_most(most))
        .map(|x| x.cast(real));
    let (count, parts) = (Expr::size(length), 2 - i64::from(is_mirrored));
    let waves = Tensor::from_fn(
        &[x.size(last - 1).clone(), x.size(last).clone(), places.clone(), parts.into()],
        |at| {
            // The angle is folded into a quarter turn while it is still an integer, so that zeros are exact.
            let turned = &at[0] * &at[2] % &count * if is_inverse { 4.0 } else { -4.0 }
                + (&at[1] - &at[3] + 8.0) * &count;
            let folded =
                (turned % Expr::size(length * 4) - Expr::size(length * 2)).call(Abs) - &count;
            let wave = (folded.cast(real) / count.cast(real) * (TAU / 4.0)).call(Sin);
            let has_twin = (2.0 * &at[0] % &count).with(Ne, 0.0);
            let wave =
                if is_mirrored { wave.like(2.0).or_else(has_twin, 1.0) * wave } else { wave };
            if is_inverse { wave / count.cast(real) } else { wave }
        },
    );
    let waves = builder.derive("waves", &waves);
    contract(builder, &[(&x, "...np"), (&waves, "npkq")], "...kq", false)
}

fn transform(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.floats(0)?;
    let default = node.integer("axis", if node.opset() < 20 { 1 } else { -2 });
    let given = node.constants(2, "axis")?.and_then(|axis| axis.first().copied());
    let along = axis(given.unwrap_or(default), x.rank())?;
    require!(along + 1 < x.rank(), "it cannot run along its last axis");
    let mut order: Vec<_> = (0..x.rank()).collect();
    order.swap(along, x.rank() - 2);
    let (is_inverse, is_one_sided) = (node.is_set("inverse"), node.is_set("onesided"));
    let whole =
        if is_inverse && is_one_sided { (x.size(along) - 1) * 2 } else { x.size(along).clone() };
    let length = size(node, 1, "length")?.unwrap_or(whole);
    let y = spectrum(builder, &x.permuted(&order), &length, is_inverse, is_one_sided)?;
    one(y.permuted(&order).map(|y| y.cast(x.element())))
}

fn transform_frames(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = builder.view(node.floats(0)?);
    require_rank(&x, 3..=3)?;
    let window = node.optional_like(2, &x)?;
    window.map_or(Ok(()), |window| require_rank(window, 1..=1))?;
    let Some(step) = size(node, 1, "step")?.and_then(|step| step.constant()) else {
        fail!("its step must be a constant")
    };
    let length = size(node, 3, "frame length")?
        .or(window.map(|window| window.size(0).clone()))
        .unwrap_or(x.size(1).clone());
    let shape = [
        x.size(0).clone(),
        (x.size(1) - &length).over(step) + 1,
        length.clone(),
        x.size(2).clone(),
    ];
    require_shape(&shape)?;
    let axes = indices(&shape);
    let (at, time) = (positions(&axes), Affine::from(0).plus(step, &axes[1]).plus(1, &axes[2]));
    let mut sample = x.at(&[at[0].clone(), time.into(), at[3].clone()]);
    if let Some(window) = window {
        sample = sample * builder.resized(window, 0, &length)?.at(&at[2..3]);
    }
    let y = spectrum(
        builder,
        &Tensor::new(axes, sample),
        &length,
        false,
        node.integer("onesided", 1) != 0,
    )?;
    one(y.map(|y| y.cast(x.element())))
}

fn window(_: &mut Builder, node: &Node<'_>) -> Outputs {
    let Some(length) = size(node, 0, "size")? else { fail!("its size is missing") };
    let element = Element::from_onnx(node.integer("output_datatype", 1))?;
    let period =
        Expr::size(&length - i64::from(node.integer("periodic", 1) == 0)).cast(element.widened());
    one(Tensor::from_fn(&[length], |at| {
        let wave = |turns: f64| (turns * TAU * at[0].cast(period.element) / &period).call(Cos);
        let height = match node.operator() {
            "HannWindow" => 0.5 - 0.5 * wave(1.0),
            "HammingWindow" if node.opset() < 29 => 25.0 / 46.0 - 21.0 / 46.0 * wave(1.0),
            "HammingWindow" => node.float("alpha", 0.54) - node.float("beta", 0.46) * wave(1.0),
            _ => 0.42 - 0.5 * wave(1.0) + 0.08 * wave(2.0),
        };
        height.cast(element)
    }))
}
