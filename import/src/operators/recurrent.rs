//! Recurrent layers. The input's part of every gate is one product, ahead of the loop.

use indicial_ir::Function;
use indicial_ir::Function::{Lt, Max, Min, Relu, Sigmoid, Tanh};

use super::join::concatenated;
use super::products::contract;
use super::{Outputs, Row, require_rank};
use crate::builder::{Builder, Step};
use crate::element::Element;
use crate::error::{Result, fail, quoted, require};
use crate::formula::{Affine, Expr, Tensor};
use crate::node::Node;
use crate::size::Size;

macro_rules! layer_and {
    ($others:literal) => {
        concat!("activations:strings clip:float direction=forward|reverse|bidirectional hidden_size:int layout=0|1 ", $others)
    };
}

pub const OPERATORS: &[Row] = &[
    ("RNN", layer_and!(""), |builder, node| layer(builder, node, 1, &["Tanh"], plain)),
    ("GRU", layer_and!("linear_before_reset:int"), |builder, node| {
        layer(builder, node, 3, &["Sigmoid", "Tanh"], gated)
    }),
    ("LSTM", layer_and!("input_forget=0"), |builder, node| {
        layer(builder, node, 4, &["Sigmoid", "Tanh", "Tanh"], with_memory)
    }),
];

/// One step in one direction.
struct Cell<'a> {
    node: &'a Node<'a>,
    width: Size,
    functions: &'a [Function],
    /// By sample and gate, with its bias.
    input: Tensor,
    /// By gate and feature.
    weights: &'a Tensor,
    bias: Option<&'a Tensor>,
    peepholes: Option<&'a Tensor>,
}

/// From the states to the next.
type Update = fn(&mut Builder, &Cell<'_>, &[Tensor]) -> Result<Vec<Tensor>>;

impl Cell<'_> {
    /// So many gates of the last axis, from the `first` on.
    fn gates(&self, all: &Tensor, first: i64, count: i64) -> Tensor {
        all.sliced(all.rank() - 1, &(&self.width * first), 1, &(&self.width * count))
    }

    /// The part of those gates that comes from a state.
    fn recurrent(
        &self,
        builder: &mut Builder,
        state: &Tensor,
        first: i64,
        count: i64,
    ) -> Result<Tensor> {
        let weights = self.gates(&self.weights.permuted(&[1, 0]), first, count);
        let product = contract(builder, &[(state, "bk"), (&weights, "kg")], "bg", false)?;
        self.bias.map_or(Ok(product.clone()), |bias| {
            builder.zip(&[&product, &self.gates(bias, first, count)], |x| &x[0] + &x[1])
        })
    }

    /// The first gates, before their functions.
    fn sums(&self, builder: &mut Builder, state: &Tensor, count: i64) -> Result<Tensor> {
        let recurrent = self.recurrent(builder, state, 0, count)?;
        let sums =
            builder.zip(&[&self.gates(&self.input, 0, count), &recurrent], |x| &x[0] + &x[1])?;
        Ok(builder.derive("gates", &sums))
    }

    fn activated(&self, function: usize, sum: Expr) -> Expr {
        let most = self.node.float("clip", 0.0);
        (if self.node.has("clip") { sum.with(Max, -most).with(Min, most) } else { sum })
            .call(self.functions[function])
    }
}

fn plain(builder: &mut Builder, cell: &Cell<'_>, states: &[Tensor]) -> Result<Vec<Tensor>> {
    Ok(vec![cell.sums(builder, &states[0], 1)?.map(|sum| cell.activated(0, sum))])
}

fn gated(builder: &mut Builder, cell: &Cell<'_>, states: &[Tensor]) -> Result<Vec<Tensor>> {
    let (sums, state) = (cell.sums(builder, &states[0], 2)?, &states[0]);
    let [update, reset] =
        [0, 1].map(|gate| cell.gates(&sums, gate, 1).map(|sum| cell.activated(0, sum)));
    let recalled = if cell.node.is_set("linear_before_reset") {
        let recurrent = cell.recurrent(builder, state, 2, 1)?;
        builder.zip(&[&reset, &recurrent], |x| &x[0] * &x[1])?
    } else {
        let kept = builder.zip(&[&reset, state], |x| &x[0] * &x[1])?;
        let kept = builder.derive("reset", &kept);
        cell.recurrent(builder, &kept, 2, 1)?
    };
    let parts =
        [&builder.derive("update", &update), &cell.gates(&cell.input, 2, 1), &recalled, state];
    Ok(vec![
        builder
            .zip(&parts, |x| (1.0 - &x[0]) * cell.activated(1, &x[1] + &x[2]) + &x[0] * &x[3])?,
    ])
}

fn with_memory(builder: &mut Builder, cell: &Cell<'_>, states: &[Tensor]) -> Result<Vec<Tensor>> {
    let sums = cell.sums(builder, &states[0], 4)?;
    let gate = |builder: &mut Builder, gate: i64, memory: &Tensor| {
        let mut sum = cell.gates(&sums, gate, 1);
        if let Some(peepholes) = cell.peepholes {
            sum = builder
                .zip(&[&sum, &cell.gates(peepholes, gate, 1), memory], |x| &x[0] + &x[1] * &x[2])?;
        }
        Ok(sum.map(|sum| cell.activated(0, sum)))
    };
    let (input, forget) = (gate(builder, 0, &states[1])?, gate(builder, 2, &states[1])?);
    let memory = builder.zip(&[&forget, &states[1], &input, &cell.gates(&sums, 3, 1)], |x| {
        &x[0] * &x[1] + &x[2] * cell.activated(1, x[3].clone())
    })?;
    let memory = builder.derive("memory", &memory);
    let output = gate(builder, 1, &memory)?;
    Ok(vec![builder.zip(&[&output, &memory], |x| &x[0] * x[1].call(cell.functions[2]))?, memory])
}

/// The functions of each direction in turn.
fn functions(node: &Node<'_>, defaults: &[&str], directions: usize) -> Result<Vec<Function>> {
    let names = node.texts("activations").unwrap_or_else(|| defaults.repeat(directions));
    require!(names.len() >= defaults.len() * directions, "it has too few activations");
    let known = |name: &&str| match [Relu, Sigmoid, Tanh]
        .into_iter()
        .find(|own| own.name().eq_ignore_ascii_case(name))
    {
        Some(own) => Ok(own),
        None => fail!("the activation {} is not supported", quoted(name)),
    };
    names.iter().map(known).collect()
}

fn layer(
    builder: &mut Builder,
    node: &Node<'_>,
    gates: i64,
    defaults: &[&str],
    update: Update,
) -> Outputs {
    let directions = 1 + usize::from(node.text("direction") == "bidirectional");
    let (functions, has_memory) = (functions(node, defaults, directions)?, gates == 4);
    let time_first = |x: &Tensor| {
        require_rank(x, 3..=3)
            .map(|()| x.permuted(if node.is_set("layout") { &[1, 0, 2] } else { &[0, 1, 2] }))
    };
    let x = builder.view(&time_first(node.floats(0)?)?);
    require_rank(node.input(2)?, 3..=3)?;
    let (steps, samples, width, sides) =
        (x.size(0), x.size(1), node.input(2)?.size(2), &Size::from(directions as i64));
    let mut shaped = |n: usize, is_state: bool, shape: &[&Size]| {
        let given = node
            .optional_like(n, &x)?
            .map(|given| if is_state { time_first(given) } else { Ok(given.clone()) });
        given.map(|given| builder.with_shape(&given?, shape)).transpose()
    };
    let all = &(width * gates);
    let (Some(by_input), Some(by_state)) =
        (shaped(1, false, &[sides, all, x.size(2)])?, shaped(2, false, &[sides, all, width])?)
    else {
        fail!("its weights are missing")
    };
    let (bias, peepholes) = (
        shaped(3, false, &[sides, &(all * 2)])?,
        if has_memory { shaped(7, false, &[sides, &(width * 3)])? } else { None },
    );
    let first = (5..6 + usize::from(has_memory))
        .map(|n| shaped(n, true, &[sides, samples, width]))
        .collect::<Result<Vec<_>>>()?;
    let lengths =
        node.optional(4).map(|_| builder.with_shape(node.integral(4)?, &[samples])).transpose()?;

    let mut results = Vec::new();
    for side in 0..directions {
        let own = |all: &Tensor| all.picked(&Expr::size(side as i64));
        let mut input = contract(builder, &[(&x, "tbi"), (&own(&by_input), "gi")], "tbg", false)?;
        let bias =
            bias.as_ref().map(|both| [0, 1].map(|half| own(both).sliced(0, &(all * half), 1, all)));
        if let Some([bias, _]) = &bias {
            input = builder.zip(&[&input, bias], |x| &x[0] + &x[1])?;
        }
        let (input, weights, peepholes) =
            (builder.derive("input", &input), own(&by_state), peepholes.as_ref().map(own));
        let zeros = Tensor::from_fn(&[samples.clone(), width.clone()], |_| x.body.like(0.0));
        let first: Vec<_> =
            first.iter().map(|given| given.as_ref().map_or(zeros.clone(), own)).collect();
        results.push(builder.repeat(steps, &first, |builder, step, states| {
            let is_reversed = side == 1 || node.text("direction") == "reverse";
            let time: Expr = if is_reversed {
                Affine::from(steps - 1).plus(-1, step).into()
            } else {
                step.into()
            };
            let (functions, bias) =
                (&functions[side * defaults.len()..], bias.as_ref().map(|both| &both[1]));
            let cell = Cell {
                node,
                width: width.clone(),
                functions,
                input: input.picked(&time),
                weights: &weights,
                bias,
                peepholes: peepholes.as_ref(),
            };
            let mut next = update(builder, &cell, states)?;
            next[0] = builder.derive("next", &next[0]);
            let mut kept = next[0].clone();
            // Past a sample's end its states stay, and its output is 0.
            if let Some(lengths) = &lengths {
                let is_within =
                    lengths.map(|length| time.with(Lt, length.cast(Element::I64))).unsqueezed(1);
                for (value, other) in next.iter_mut().zip(states).chain([(&mut kept, &zeros)]) {
                    *value = builder
                        .zip(&[&is_within, value, other], |x| x[1].or_else(x[0].clone(), &x[2]))?;
                }
            }
            Ok(Step { next, kept: vec![(time, kept)] })
        })?);
    }
    let mut joined = |n: usize, axis: usize, batch_first: &[usize]| {
        let sides: Vec<_> = results.iter().map(|own| own[n].unsqueezed(axis)).collect();
        let both = concatenated(builder, &sides.iter().collect::<Vec<_>>(), axis)?;
        Ok(if node.is_set("layout") { both.permuted(batch_first) } else { both }.into())
    };
    let all_steps = joined(first.len(), 1, &[2, 0, 1, 3]);
    [all_steps].into_iter().chain((0..first.len()).map(|n| joined(n, 0, &[1, 0, 2]))).collect()
}
