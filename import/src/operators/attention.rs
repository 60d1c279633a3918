//! Attention, and the rotation of its queries and keys.

use indicial_ir::Composite;
use indicial_ir::Function::{And, Le, Lt, Rsqrt, Tanh};

use super::join::concatenated;
use super::products::contract;
use super::reduce::scanned;
use super::reshape::reshaped;
use super::{Outputs, Row, one, require_rank};
use crate::builder::Builder;
use crate::element::{Element, Onnx};
use crate::error::{Result, require};
use crate::formula::{Affine, Expr, Form, Tensor, indices, positions};
use crate::node::Node;
use crate::size::Size;

pub const OPERATORS: &[Row] = &[
    (
        "Attention",
        "is_causal:int kv_num_heads:int q_num_heads:int qk_matmul_output_mode=0|1|2|3 scale:float softcap:float \
         softmax_precision=1|10|11|16 left_window_size:int right_window_size:int",
        attend,
    ),
    ("RotaryEmbedding", "interleaved:int num_heads:int rotary_embedding_dim:int", rotate),
];

/// By batch, head, token and feature. With three axes, the attribute `count` says how many heads the last holds.
fn by_head(builder: &mut Builder, node: &Node<'_>, x: &Tensor, count: &str) -> Result<Tensor> {
    require_rank(x, 3..=4)?;
    let [batch, tokens, features] = &x.shape()[..] else { return Ok(builder.view(x)) };
    let heads = node.required_integer(count)?;
    require!(heads > 0, "it has {heads} heads");
    let apart =
        reshaped(builder, x, &[batch.clone(), tokens.clone(), heads.into(), features.over(heads)])?;
    Ok(builder.view(&apart).permuted(&[0, 2, 1, 3]))
}

/// Undoes `by_head`, if the node's first input has three axes.
fn as_given(builder: &mut Builder, node: &Node<'_>, y: Tensor) -> Result<Tensor> {
    let shape = [y.size(0).clone(), y.size(2).clone(), y.size(1) * y.size(3)];
    if node.input(0)?.rank() == 3 {
        reshaped(builder, &y.permuted(&[0, 2, 1, 3]), &shape)
    } else {
        Ok(y)
    }
}

/// The mask, shaped to broadcast to `shape`. One that is too short hides the last keys.
fn mask(builder: &mut Builder, given: &Tensor, shape: &[Size]) -> Result<Tensor> {
    require_rank(given, 1..=4)?;
    let (last, keys) = (given.rank() - 1, &shape[3]);
    if given.size(last).constant().is_none() || given.size(last).reaches(keys) {
        let given = builder.view(given);
        return builder.fitted(&given, shape);
    }
    let hidden = if given.element().is_float() { f64::NEG_INFINITY } else { 0.0 };
    let longer = builder
        .stored_along(given, &[last])
        .along(last, keys, |key| Affine::from(0).plus(1, key).into());
    builder.fitted(&longer.map(|own| own.padded(hidden)), shape)
}

/// The scores, by batch, group, head, query and key, with `-INF` for what a query cannot see.
fn masked(builder: &mut Builder, node: &Node<'_>, scores: &Tensor, past: &Size) -> Result<Tensor> {
    let axes = indices(&scores.shape());
    let [batch, query, key] = [0, 3, 4].map(|axis| Expr::from(&axes[axis]));
    let (mut score, mut is_seen) = (scores.at(&positions(&axes)), Vec::new());
    if node.optional(3).is_some() {
        let given = node.typed(3, "a float or `bool`", |element| {
            element.is_float() || element == Element::Bool
        })?;
        let shape =
            [scores.size(0), &(scores.size(1) * scores.size(2)), scores.size(3), scores.size(4)]
                .map(Size::from);
        let own = mask(builder, given, &shape)?.broadcast_at(&[
            batch.clone(),
            Affine::split(&axes[1..3]).into(),
            query.clone(),
            key.clone(),
        ]);
        if own.element.is_float() {
            score = &score + own.cast(score.element)
        } else {
            is_seen.push(own)
        }
    }
    let mut place = Expr::from(Affine::from(past).plus(1, &axes[3]));
    if node.optional(6).is_some() {
        let filled = builder.with_shape(node.integral(6)?, &[scores.size(0)])?;
        let filled = filled.at(&[batch]).cast(Element::I64);
        is_seen.push(key.with(Lt, &filled));
        place = query + filled - Expr::size(scores.size(3));
    }
    if node.is_set("is_causal") {
        is_seen.push(key.with(Le, &place));
    }
    for (name, distance) in
        [("left_window_size", &place - &key), ("right_window_size", &key - &place)]
    {
        if let most @ 0.. = node.integer(name, -1) {
            is_seen.push(distance.with(Le, Expr::size(most)));
        }
    }
    if let Some(is_seen) = is_seen.into_iter().reduce(|a, b| a.with(And, b)) {
        score = score.or_else(is_seen, f64::NEG_INFINITY);
    }
    Ok(Tensor::new(axes, score))
}

fn attend(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let queries = by_head(builder, node, node.floats(0)?, "q_num_heads")?;
    let mut remembered = |own: usize, past: usize| {
        let new = by_head(builder, node, node.floats(own)?, "kv_num_heads")?;
        node.optional_like(past, &new)?
            .map_or(Ok(new.clone()), |past| concatenated(builder, &[past, &new], 2))
    };
    let (keys, values) = (remembered(1, 4)?, remembered(2, 5)?);
    let past = node.optional(4).map_or(0.into(), |past| past.size(2).clone());
    let (element, mut shape) = (queries.element(), queries.shape());
    let wide =
        if node.integer("softmax_precision", 0) == 11 { Element::F64 } else { element.widened() };
    require!(!keys.is_empty() && !queries.is_empty(), "it has no keys or no queries");

    // The heads of a group share their keys and values.
    shape.splice(1..2, [keys.size(1).clone(), queries.size(1).over(keys.size(1))]);
    let grouped = reshaped(builder, &queries, &shape)?;
    let [grouped, wide_keys, wide_values] =
        [&grouped, &keys, &values].map(|x| builder.view(x).map(|x| x.cast(wide)));
    let raw = contract(builder, &[(&grouped, "bghqd"), (&wide_keys, "bgkd")], "bghqk", false)?.map(
        |dot| {
            if node.has("scale") {
                dot * node.float("scale", 1.0)
            } else {
                dot * Expr::size(queries.size(3)).cast(wide).call(Rsqrt)
            }
        },
    );
    let cap = node.float("softcap", 0.0);
    let capped =
        if cap > 0.0 { raw.map(|score| cap * (score / cap).call(Tanh)) } else { raw.clone() };
    let biased = masked(builder, node, &capped, &past)?;
    let shares = scanned(builder, &biased, Form::Composite(Composite::Softmax), 4, &[]);
    let heard = contract(builder, &[(&shares, "bghqk"), (&wide_values, "bgkd")], "bghqd", false)?;

    let mut ungrouped = |x: &Tensor| {
        reshaped(
            builder,
            &x.map(|x| x.cast(element)),
            &[&queries.shape()[..3], &x.shape()[4..]].concat(),
        )
    };
    let (heard, step) = (
        ungrouped(&heard)?,
        ungrouped(
            &[raw, capped, biased, shares][node.integer("qk_matmul_output_mode", 0) as usize],
        )?,
    );
    Ok([as_given(builder, node, heard)?, keys, values, step].map(Into::into).into())
}

/// The cosines or the sines in input `n`, by batch, any head, token and pair.
fn turns(builder: &mut Builder, node: &Node<'_>, n: usize, pairs: &Size) -> Result<Tensor> {
    let mut table = node.like(n, node.input(0)?)?.clone();
    if node.optional(3).is_some() {
        let ids = builder.view(node.integral(3)?);
        require_rank(&table, 2..=2)?;
        require_rank(&ids, 2..=2)?;
        let (rows, shape) = (
            builder.stored_along(&table, &[0]),
            [ids.size(0), ids.size(1), table.size(1)].map(Size::from),
        );
        table = Tensor::from_fn(&shape, |at| rows.at(&[ids.at(&at[..2]), at[2].clone()]));
    }
    require_rank(&table, 3..=3)?;
    let table = builder.resized(&table, 2, pairs)?;
    Ok(builder.view(&table).unsqueezed(1))
}

fn rotate(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = by_head(builder, node, node.floats(0)?, "num_heads")?;
    let turned = if node.is_set("rotary_embedding_dim") {
        node.integer("rotary_embedding_dim", 0).into()
    } else {
        x.size(3).clone()
    };
    let (pairs, rest) = (turned.over(2), x.size(3) - &turned);
    let is_possible =
        turned.is_natural() && &pairs * 2 == turned && rest.constant().is_none_or(|rest| rest >= 0);
    require!(is_possible, "it must turn an even and fixed number of a head's features");
    let (step, second) =
        if node.is_set("interleaved") { (2, 1.into()) } else { (1, pairs.clone()) };
    let [a, b] = [&0.into(), &second].map(|start| x.sliced(3, start, step, &pairs));
    let [cos, sin] = [1, 2].map(|n| {
        turns(builder, node, n, &pairs).and_then(|table| builder.fitted(&table, &a.shape()))
    });
    let parts = [&a, &b, &cos?, &sin?];
    let (a, b) = (
        builder.zip(&parts, |x| &x[0] * &x[2] - &x[1] * &x[3])?,
        builder.zip(&parts, |x| &x[0] * &x[3] + &x[1] * &x[2])?,
    );
    let side = 2 + step as usize;
    let both = concatenated(builder, &[&a.unsqueezed(side), &b.unsqueezed(side)], side)?;
    let both =
        reshaped(builder, &both, &[&x.shape()[..3], std::slice::from_ref(&turned)].concat())?;
    let y = concatenated(builder, &[&both, &x.sliced(3, &turned, 1, &rest)], 3)?;
    one(as_given(builder, node, y)?)
}
