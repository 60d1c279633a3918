//! Matrix products and `Einsum`.

use super::{Outputs, Row, one, require_rank};
use crate::builder::Builder;
use crate::element::Onnx;
use crate::error::{Result, fail, quoted, require};
use crate::formula::{Expr, Index, Tensor};
use crate::node::Node;
use crate::size::{Size, shown};

pub const OPERATORS: &[Row] = &[
    ("MatMul", "", matmul),
    ("Gemm", "alpha:float beta:float transA:int transB:int", gemm),
    ("Einsum", "equation:string", einsum),
];

const MOST_FACTORS: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis that broadcasts, counted back from the last such.
    Batch(std::cmp::Reverse<usize>),
    Letter(char),
}

/// The labels of a term such as `...ij`, in which the dots stand for `batch` axes.
fn labels(term: &str, batch: usize) -> Vec<Label> {
    let (before, after, batch) =
        term.split_once("...").map_or((term, "", 0), |(before, after)| (before, after, batch));
    let batch = (0..batch).rev().map(|n| Label::Batch(std::cmp::Reverse(n)));
    before.chars().map(Label::Letter).chain(batch).chain(after.chars().map(Label::Letter)).collect()
}

/// The product of factors, each with its term, summed to the `output` term. With `stretches`, any
/// axis of size 1 broadcasts, and not only those of the batch. Each factor is read many times, and so should be cheap.
pub fn contract(
    builder: &mut Builder,
    factors: &[(&Tensor, &str)],
    output: &str,
    stretches: bool,
) -> Result<Tensor> {
    let (mut known, mut terms, mut batch): (Vec<(Label, Size)>, _, _) = (Vec::new(), Vec::new(), 0);
    let is_stretched =
        |label: &Label, size: &Size| size.is(1) && (stretches || matches!(label, Label::Batch(_)));
    for &(factor, term) in factors {
        let spare = factor.rank().saturating_sub(labels(term, 0).len());
        let own = labels(term, spare);
        require_rank(factor, own.len()..=own.len())?;
        for (label, size) in own.iter().zip(factor.shape()) {
            match known.iter_mut().find(|known| known.0 == *label) {
                None => known.push((*label, size)),
                Some(_) if is_stretched(label, &size) => {}
                Some((_, so_far)) if is_stretched(label, so_far) => *so_far = size,
                Some((_, so_far)) => {
                    let shapes = || {
                        factors
                            .iter()
                            .map(|factor| shown(&factor.0.shape()))
                            .collect::<Vec<_>>()
                            .join(" and ")
                    };
                    let Some(agreed) = builder.agreed(so_far, &size) else {
                        fail!("the shapes {} do not agree", shapes())
                    };
                    *so_far = agreed;
                }
            }
        }
        batch = batch.max(spare);
        terms.push(own);
    }
    let known: Vec<_> = known.iter().map(|(label, size)| (*label, Index::new(size))).collect();
    let index_of =
        |label: &Label| known.iter().find(|known| known.0 == *label).map(|known| known.1.clone());
    let output = labels(output, batch);
    let is_distinct = (0..output.len()).all(|n| !output[..n].contains(&output[n]));
    let Some(axes) =
        output.iter().map(index_of).collect::<Option<Vec<_>>>().filter(|_| is_distinct)
    else {
        fail!("its output repeats a label, or has one that no input has");
    };

    let mut product = Vec::new();
    for (&(factor, _), term) in factors.iter().zip(terms) {
        let (mut factor, mut at) = (factor.clone(), Vec::new());
        for (axis, label) in term.iter().enumerate() {
            let index = index_of(label).expect("every label is known");
            if is_stretched(label, factor.size(axis)) {
                at.push(Expr::size(0));
            } else {
                factor = builder.resized(&factor, axis, index.size())?;
                at.push((&index).into());
            }
        }
        product.push(factor.at(&at));
    }
    let summed: Vec<_> =
        known.into_iter().map(|known| known.1).filter(|index| !axes.contains(index)).collect();
    Ok(Tensor::new(
        axes,
        product.into_iter().reduce(|a, b| a * b).expect("there is a factor").sum(&summed),
    ))
}

fn matmul(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let a = builder.view(node.numbers(0)?);
    let b = builder.view(node.like(1, &a)?);
    one(matrix_product(builder, &a, &b)?)
}

pub fn matrix_product(builder: &mut Builder, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let [(left, rows), (right, columns)] = [(a, ("...ik", "i")), (b, ("...kj", "j"))]
        .map(|(x, matrix)| if x.rank() == 1 { ("k", "") } else { matrix });
    contract(builder, &[(a, left), (b, right)], &format!("...{rows}{columns}"), false)
}

fn gemm(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let a = node.numbers(0)?;
    let (left, right) = (
        if node.is_set("transA") {
            "...ki"
        } else if a.rank() == 1 {
            "k"
        } else {
            "...ik"
        },
        if node.is_set("transB") { "jk" } else { "kj" },
    );
    let [alpha, beta] = ["alpha", "beta"].map(|name| node.float(name, 1.0));
    let is_whole = |scale: f64| scale.fract() == 0.0 && (0.0..128.0).contains(&scale);
    require!(
        a.element().is_float() || is_whole(alpha) && is_whole(beta),
        "it scales integers by a fraction, or too far"
    );
    let scaled = |x: &Expr, scale: f64| if scale == 1.0 { x.clone() } else { scale * x };
    let factors = [a, node.like(1, a)?].map(|factor| builder.view(factor));
    let product = contract(
        builder,
        &[(&factors[0], left), (&factors[1], right)],
        if a.rank() == 1 { "j" } else { "...ij" },
        false,
    )?
    .map(|x| scaled(&x, alpha));
    let Some(bias) = node.optional_like(2, a)?.filter(|_| beta != 0.0) else { return one(product) };
    let bias = builder.fitted(bias, &product.shape())?;
    one(builder.zip(&[&product, &bias], |x| &x[0] + scaled(&x[1], beta))?)
}

fn einsum(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (equation, factors) =
        (node.text("equation").replace(' ', ""), node.numbers(0).and(node.all())?);
    let (inputs, output) = equation
        .split_once("->")
        .map_or((&equation[..], None), |(inputs, output)| (inputs, Some(output)));
    let terms: Vec<_> = inputs.split(',').collect();
    let is_term = |term: &&str| {
        term.replacen("...", "", 1).chars().all(|letter| letter.is_ascii_alphabetic())
    };
    let is_valid = terms.len() == factors.len() && terms.iter().chain(&output).all(is_term);
    require!(
        is_valid && terms.len() <= MOST_FACTORS,
        "its equation {} is not one for {} inputs",
        quoted(&equation),
        factors.len()
    );
    let lone = ('A'..='z').filter(|&letter| inputs.matches(letter).count() == 1);
    let output = output.map_or_else(|| "...".chars().chain(lone).collect(), str::to_owned);
    let factors: Vec<_> = factors.into_iter().map(|factor| builder.view(factor)).collect();
    one(contract(builder, &factors.iter().zip(terms).collect::<Vec<_>>(), &output, true)?)
}
