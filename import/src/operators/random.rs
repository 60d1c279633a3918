//! Random numbers. Each node has a stream of its own, which moves on at every run of the model.

use indicial_ir::Function::{Le, Lt};
use indicial_ir::{Composite, Distribution, Reducer, Scan};

use super::reduce::{folded, scanned};
use super::{Outputs, Row, one, require_rank};
use crate::builder::Builder;
use crate::element::{Element, Onnx};
use crate::error::{Result, fail, require};
use crate::formula::{Expr, Form, Kind, Tensor};
use crate::node::Node;
use crate::size::{Factor, Size};

pub const OPERATORS: &[Row] = &[
    ("RandomNormal", "dtype=1|10|11|16 mean:float scale:float seed:float shape:ints", random),
    ("RandomNormalLike", "dtype=1|10|11|16 mean:float scale:float seed:float", random),
    ("RandomUniform", "dtype=1|10|11|16 high:float low:float seed:float shape:ints", random),
    ("RandomUniformLike", "dtype=1|10|11|16 high:float low:float seed:float", random),
    ("Bernoulli", "dtype:int seed:float", bernoulli),
    ("Multinomial", "dtype=6|7 sample_size:int seed:float", multinomial),
];

fn drawn(
    builder: &mut Builder,
    node: &Node<'_>,
    distribution: Distribution,
    shape: &[Size],
    element: Element,
) -> Tensor {
    builder.streams += 1;
    // A stated seed is apart from every number of a stream.
    let seed = if node.has("seed") {
        -1 - i64::from((node.float("seed", 0.0) as f32).to_bits())
    } else {
        builder.streams
    };
    let key = [Expr::size(seed), Expr::size(Factor::Draw)]
        .into_iter()
        .chain(builder.step().map(Expr::from));
    Tensor::from_fn(shape, |at| {
        Expr::new(Kind::Random(distribution), key.chain(at).collect::<Vec<_>>(), element)
    })
}

fn stated_type(node: &Node<'_>, default: Element) -> Result<Element> {
    if node.has("dtype") { Element::from_onnx(node.integer("dtype", 0)) } else { Ok(default) }
}

fn random(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (shape, like) = match node.integers("shape") {
        _ if node.operator().ends_with("Like") => {
            (node.input(0)?.shape(), node.input(0)?.element())
        }
        Some(shape) => (shape.iter().map(|&size| size.into()).collect(), Element::F32),
        None => fail!("attribute `shape` is missing"),
    };
    let element = stated_type(node, like)?;
    require!(element.is_float(), "it cannot draw `{element}`s");
    let (distribution, scale, shift) = match node.operator().contains("Normal") {
        true => (Distribution::Normal, node.float("scale", 1.0), node.float("mean", 0.0)),
        false => (
            Distribution::Uniform,
            node.float("high", 1.0) - node.float("low", 0.0),
            node.float("low", 0.0),
        ),
    };
    let standard = drawn(builder, node, distribution, &shape, element);
    one(if (scale, shift) == (1.0, 0.0) { standard } else { standard.map(|x| x * scale + shift) })
}

fn bernoulli(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let chance = node.floats(0)?;
    let (element, wide) = (stated_type(node, chance.element())?, chance.element().widened());
    let luck = drawn(builder, node, Distribution::Uniform, &chance.shape(), wide);
    one(builder.zip(&[&luck, chance], |x| x[0].with(Lt, x[1].cast(wide)).cast(element))?)
}

/// Counts the classes whose running share a uniform number has passed.
fn multinomial(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let logits = node.floats(0)?.map(|x| x.cast(x.element.widened()));
    require_rank(&logits, 2..=2)?;
    require!(!logits.is_empty(), "it has no classes or no rows");
    let shares = scanned(builder, &logits, Form::Composite(Composite::Softmax), 1, &[]);
    let running = scanned(builder, &shares, Form::Scan(Scan::Cumsum), 1, &[]);
    // The total may round to less than 1, and a class that has no share must still not be drawn.
    let total = builder
        .derive("total", &folded(&running, &[1], true, |x, over| x.reduce(Reducer::Max, over)));
    let shape = [logits.size(0).clone(), node.integer("sample_size", 1).into()];
    let luck = drawn(builder, node, Distribution::Uniform, &shape, logits.element());
    let luck = builder.zip(&[&luck, &total], |x| &x[0] * &x[1])?;
    let luck = builder.derive("luck", &luck).unsqueezed(2);
    let passed = builder
        .zip(&[&running.unsqueezed(1), &luck], |x| x[0].with(Le, &x[1]).cast(Element::I64))?;
    let element = stated_type(node, Element::I32)?;
    one(folded(&passed, &[2], false, |x, over| x.sum(over).cast(element)))
}
