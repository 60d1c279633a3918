//! Activation functions of one element.

use super::{Outputs, Row, map_widened, one, scalar};
use crate::builder::Builder;
use crate::formula::Expr;
use crate::node::Node;

pub const OPERATORS: &[Row] = &[
    ("Relu", "", |_, node| one(node.numbers(0)?.map(|x| x.call("relu")))),
    ("Sigmoid", "", |_, node| one(node.floats(0)?.map(|x| x.call("sigmoid")))),
    ("Softplus", "", |_, node| one(node.floats(0)?.map(|x| x.call("softplus")))),
    ("Gelu", "approximate=none|tanh", gelu),
    ("Softsign Mish HardSwish", "", composite),
    ("LeakyRelu Elu Celu ThresholdedRelu Swish", "alpha:float", composite),
    ("Selu", "alpha:float gamma:float", composite),
    ("HardSigmoid", "alpha:float beta:float", composite),
    ("Shrink", "bias:float lambd:float", composite),
    ("GeGLU", "approximate=none|tanh", gated),
    ("SwiGLU", "alpha:float", gated),
    ("PRelu", "", parametric),
    ("Clip", "", clip),
];

fn gelu(_: &mut Builder, node: &Node<'_>) -> Outputs {
    one(node
        .floats(0)?
        .map(|x| x.call(if node.text("approximate") == "tanh" { "gelu_tanh" } else { "gelu" })))
}

fn gated(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let gate =
        if node.operator() == "GeGLU" { gelu(builder, node) } else { composite(builder, node) }?
            .remove(0)
            .tensor;
    one(builder.zip(&[&gate, node.like(1, &gate)?], |x| &x[0] * &x[1])?)
}

fn leaky(x: &Expr, slope: &Expr) -> Expr {
    (slope * x).or_else(x.operate("<", 0.0), x)
}

fn composite(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let alpha = |default: f32| node.float("alpha", default);
    let exponential = |x: &Expr, alpha: f64, exponent: Expr| {
        x.or_else(x.operate(">", 0.0), alpha * exponent.call("exp_m1"))
    };
    let hard =
        |x: &Expr, slope: f64, shift: f64| (slope * x + shift).with("max", 0.0).with("min", 1.0);
    map_widened(builder, node, |x| {
        match node.operator() {
            "Softsign" => x / (1.0 + x.call("abs")),
            "Mish" => x * x.call("softplus").call("tanh"),
            "HardSwish" => x * hard(x, 1.0 / 6.0, 0.5),
            "HardSigmoid" => hard(x, alpha(0.2), node.float("beta", 0.5)),
            "LeakyRelu" => leaky(x, &x.like(alpha(0.01))),
            "Elu" => exponential(x, alpha(1.0), x.clone()),
            "Celu" => exponential(x, alpha(1.0), x / alpha(1.0)),
            "Selu" => {
                node.float("gamma", 1.050_701) * exponential(x, alpha(1.673_263_2), x.clone())
            }
            "ThresholdedRelu" => x.or_else(x.operate(">", alpha(1.0)), 0.0),
            "Swish" | "SwiGLU" => x * (alpha(1.0) * x).call("sigmoid"),
            // `Shrink`.
            _ => {
                let (bias, edge) = (node.float("bias", 0.0), node.float("lambd", 0.5));
                (x + bias)
                    .or_else(x.operate("<", -edge), (x - bias).or_else(x.operate(">", edge), 0.0))
            }
        }
    })
}

fn parametric(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = builder.view(node.numbers(0)?);
    one(builder.zip(&[&x, node.like(1, &x)?], |x| leaky(&x[0], &x[1]))?)
}

fn clip(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let mut clipped = node.numbers(0)?.clone();
    for (n, function) in [(1, "max"), (2, "min")] {
        if let Some(bound) = node.optional_like(n, &clipped)? {
            let bound = scalar(builder, bound)?;
            clipped = clipped.map(|x| x.with(function, bound));
        }
    }
    one(clipped)
}
