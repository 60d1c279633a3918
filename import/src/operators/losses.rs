//! The losses of a classifier.

use indicial_ir::Function::Ne;

use super::normalise::log_shares;
use super::reduce::folded;
use super::{Row, one, require_rank};
use crate::builder::Builder;
use crate::element::Element;
use crate::error::{Result, require};
use crate::formula::{Expr, Tensor};
use crate::node::Node;

const ATTRIBUTES: &str = "ignore_index:int reduction=none|sum|mean";

pub const OPERATORS: &[Row] = &[
    ("NegativeLogLikelihoodLoss", ATTRIBUTES, |builder, node| {
        one(loss(builder, node, scores(node)?)?)
    }),
    ("SoftmaxCrossEntropyLoss", ATTRIBUTES, |builder, node| {
        let logarithms = log_shares(builder, scores(node)?, 1);
        Ok(vec![loss(builder, node, &logarithms)?.into(), logarithms.into()])
    }),
];

fn scores<'n>(node: &'n Node<'_>) -> Result<&'n Tensor> {
    require_rank(node.floats(0)?, 2..)?;
    require!(!node.floats(0)?.is_empty(), "it has no scores");
    node.floats(0)
}

fn loss(builder: &mut Builder, node: &Node<'_>, logarithms: &Tensor) -> Result<Tensor> {
    let (mut shape, labels) =
        (logarithms.shape(), node.integral(1)?.map(|label| label.cast(Element::I64)));
    let classes = shape.remove(1);
    let labels = builder.with_shape(&labels, &shape.iter().collect::<Vec<_>>())?;
    let logarithms = builder.stored_along(logarithms, &[1]);
    let by_class = node.optional_like(2, &logarithms)?.map(|weights| {
        builder.with_shape(weights, &[&classes]).map(|weights| builder.stored_along(&weights, &[0]))
    });
    let by_class = by_class.transpose()?;
    // An ignored label may be no class at all, and so must not be looked up.
    let counted = |term: &dyn Fn(&[Expr], &Expr) -> Expr| {
        Tensor::from_fn(&shape, |at| {
            let label = labels.at(&at);
            let mut term = term(&at, &label);
            if let Some(weights) = &by_class {
                term = term * weights.at(std::slice::from_ref(&label));
            }
            let is_counted = label.with(Ne, Expr::size(node.integer("ignore_index", 0)));
            if node.has("ignore_index") { term.or_else(is_counted, 0.0) } else { term }
        })
    };
    let each = counted(&|at, label| {
        -logarithms.at(&[&at[..1], std::slice::from_ref(label), &at[1..]].concat())
    });
    let (element, all) = (each.element(), (0..shape.len()).collect::<Vec<_>>());
    let total =
        |x: &Tensor| folded(x, &all, false, |term, over| term.cast(element.widened()).sum(over));
    Ok(match node.text("reduction") {
        "none" => builder.store(&each, &[]),
        "sum" => total(&each).map(|sum| sum.cast(element)),
        _ => {
            let weight = builder.derive("weight", &total(&counted(&|_, _| each.body.like(1.0))));
            total(&each).map(|sum| (sum / weight.body).cast(element))
        }
    })
}
