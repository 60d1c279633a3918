//! Activation functions of one element.

use indicial_ir::Function::{
    Abs, ExpM1, Gelu, GeluTanh, Gt, Lt, Max, Min, Relu, Sigmoid, Softplus, Tanh,
};

use super::{Outputs, Row, map_widened, one, scalar};
use crate::builder::Builder;
use crate::formula::{Definition, Expr};
use crate::node::Node;

pub const OPERATORS: &[Row] = &[
    ("Relu", "", |_, node| one(node.numbers(0)?.map(|x| x.call(Relu)))),
    ("Sigmoid", "", |_, node| one(node.floats(0)?.map(|x| x.call(Sigmoid)))),
    ("Softplus", "", |_, node| one(node.floats(0)?.map(|x| x.call(Softplus)))),
    ("Gelu", "approximate=none|tanh", gelu),
    ("HardSwish", "", defined),
    ("LeakyRelu", "alpha:float", defined),
    ("Softsign Mish", "", composite),
    ("Elu Celu ThresholdedRelu Swish", "alpha:float", composite),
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
        .map(|x| x.call(if node.text("approximate") == "tanh" { GeluTanh } else { Gelu })))
}

fn gated(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let gate =
        if node.operator() == "GeGLU" { gelu(builder, node) } else { composite(builder, node) }?
            .remove(0)
            .tensor;
    one(builder.zip(&[&gate, node.like(1, &gate)?], |x| &x[0] * &x[1])?)
}

/// Those that the module defines, and so may take any expression.
fn defined(_: &mut Builder, node: &Node<'_>) -> Outputs {
    one(node.floats(0)?.map(|narrow| {
        let x = narrow.cast(narrow.element.widened());
        match node.operator() {
            "HardSwish" => x.through(Definition::HardSwish, &[]),
            _ => x.through(Definition::LeakyRelu, &[x.like(node.float("alpha", 0.01))]),
        }
        .cast(narrow.element)
    }))
}

fn composite(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let alpha = |default: f32| node.float("alpha", default);
    let exponential = |x: &Expr, alpha: f64, exponent: Expr| {
        x.or_else(x.with(Gt, 0.0), alpha * exponent.call(ExpM1))
    };
    map_widened(builder, node, |x| {
        match node.operator() {
            "Softsign" => x / (1.0 + x.call(Abs)),
            "Mish" => x * x.call(Softplus).call(Tanh),

            "HardSigmoid" => {
                (alpha(0.2) * x + node.float("beta", 0.5)).with(Max, 0.0).with(Min, 1.0)
            }

            "Elu" => exponential(x, alpha(1.0), x.clone()),
            "Celu" => exponential(x, alpha(1.0), x / alpha(1.0)),
            "Selu" => {
                node.float("gamma", 1.050_701) * exponential(x, alpha(1.673_263_2), x.clone())
            }
            "ThresholdedRelu" => x.or_else(x.with(Gt, alpha(1.0)), 0.0),
            "Swish" | "SwiGLU" => x * (alpha(1.0) * x).call(Sigmoid),
            // `Shrink`.
            _ => {
                let (bias, edge) = (node.float("bias", 0.0), node.float("lambd", 0.5));
                (x + bias).or_else(x.with(Lt, -edge), (x - bias).or_else(x.with(Gt, edge), 0.0))
            }
        }
    })
}

fn parametric(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.numbers(0)?;
    one(builder.zip(&[x, node.like(1, x)?], |x| x[0].through(Definition::LeakyRelu, &x[1..]))?)
}

fn clip(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let mut clipped = node.numbers(0)?.clone();
    for (n, function) in [(1, Max), (2, Min)] {
        if let Some(bound) = node.optional_like(n, &clipped)? {
            let bound = scalar(builder, bound)?;
            clipped = clipped.map(|x| x.with(function, bound));
        }
    }
    one(clipped)
}
