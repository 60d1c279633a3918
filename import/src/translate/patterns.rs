//! Functions that exporters write out as several nodes, and that read better as one.
//!
//! Their last node is read from their inputs again, and the nodes between are then unused.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};

use indicial_ir::Function;

use super::Translation;
use crate::element::{Element, Onnx};
use crate::formula::{Definition, Tensor};
use crate::onnx::proto;
use crate::operators::{axis, log_shares, normalised};

#[derive(Clone)]
enum Pattern {
    /// Any value, but the same wherever it stands.
    Input,
    /// A constant, by its place among those of the pattern.
    Constant(usize),
    Number(f64),
    Node(&'static str, Vec<Pattern>),
    /// In any order, and however they are grouped.
    Commuting(&'static str, Vec<Pattern>),
    Either(Vec<Pattern>),
    /// Along one axis, which is the same wherever it stands.
    Reduce(&'static str, Box<Pattern>),
}

use Pattern::{Commuting, Constant, Either, Input, Node, Number, Reduce};

const EPSILON: usize = 0;
const GAIN: usize = 1;
const BIAS: usize = 2;

#[derive(Clone, Copy)]
pub enum Meaning {
    Function(Function),
    Norm(Definition),
    LogShares,
}

pub struct Patterns(Vec<(Pattern, Meaning)>);

fn product(factors: &[Pattern]) -> Pattern {
    Commuting("Mul", factors.into())
}

fn sum(a: Pattern, b: Pattern) -> Pattern {
    Commuting("Add", vec![a, b])
}

fn power(x: &Pattern, exponent: usize) -> Pattern {
    Either(vec![
        Node("Pow", vec![x.clone(), Number(exponent as f64)]),
        product(&vec![x.clone(); exponent]),
    ])
}

/// `x / sqrt(mean(square(x)) + epsilon)`.
fn at_unit_power(x: &Pattern) -> Pattern {
    let root = Node("Sqrt", vec![sum(Reduce("ReduceMean", power(x, 2).into()), Constant(EPSILON))]);
    let inverse = Either(vec![
        Node("Reciprocal", vec![root.clone()]),
        Node("Div", vec![Number(1.0), root.clone()]),
    ]);
    Either(vec![Node("Div", vec![x.clone(), root]), product(&[x.clone(), inverse])])
}

impl Patterns {
    pub fn new() -> Self {
        let gelu = |curve: Pattern| product(&[Input, Number(0.5), sum(curve, Number(1.0))]);
        let scaled = Either(vec![
            Node("Div", vec![Input, Number(SQRT_2)]),
            product(&[Input, Number(FRAC_1_SQRT_2)]),
        ]);
        let cubic = sum(Input, product(&[Number(0.044_715), power(&Input, 3)]));
        let functions = [
            (gelu(Node("Erf", vec![scaled])), Function::Gelu),
            (
                gelu(Node("Tanh", vec![product(&[Number(FRAC_2_PI.sqrt()), cubic])])),
                Function::GeluTanh,
            ),
            (product(&[Input, Node("Sigmoid", vec![Input])]), Function::Silu),
        ];
        let standard = at_unit_power(&Node("Sub", vec![Input, Reduce("ReduceMean", Input.into())]));
        let gained = |x: &Pattern| Either(vec![product(&[x.clone(), Constant(GAIN)]), x.clone()]);
        let norms = [
            (sum(gained(&standard), Constant(BIAS)), Definition::LayerNorm),
            (gained(&standard), Definition::LayerNorm),
            (gained(&at_unit_power(&Input)), Definition::RmsNorm),
        ];
        let below = Node("Sub", vec![Input, Reduce("ReduceMax", Input.into())]);
        let total = Reduce("ReduceSum", Node("Exp", vec![below.clone()]).into());
        let logarithms = (Node("Sub", vec![below, Node("Log", vec![total])]), Meaning::LogShares);
        let functions = functions.map(|(pattern, function)| (pattern, Meaning::Function(function)));
        Self(
            functions
                .into_iter()
                .chain([logarithms])
                .chain(norms.map(|(pattern, norm)| (pattern, Meaning::Norm(norm))))
                .collect(),
        )
    }
}

/// What a pattern's parts stand for.
#[derive(Clone, Copy, Default)]
struct Match<'g> {
    input: Option<&'g str>,
    constants: [Option<&'g str>; 3],
    axis: Option<usize>,
}

impl<'g> Translation<'g> {
    /// The value `plain` of a node, as one function of an earlier value.
    pub(super) fn recognised(&mut self, name: &'g str, plain: &Tensor) -> Option<Tensor> {
        let mut patterns = self.patterns.0.iter().filter(|_| plain.element().is_float());
        let (found, meaning) = patterns.find_map(|(pattern, meaning)| {
            Some((self.matched(pattern, name, Match::default())?, *meaning))
        })?;
        let x = self.values.get(found.input?)?.tensor.clone();
        if x.shape() != plain.shape() {
            return None;
        }
        let norm = match meaning {
            Meaning::Function(function) => return Some(x.map(|x| x.call(function))),
            Meaning::LogShares => {
                return (!x.is_empty())
                    .then_some(found.axis?)
                    .map(|along| log_shares(&mut self.builder, &x, along));
            }
            Meaning::Norm(norm) => norm,
        };
        let epsilon = self.number(found.constants[EPSILON]?)?;
        let last = if norm == Definition::LayerNorm { BIAS } else { GAIN };
        let parameters = found.constants[GAIN..=last]
            .iter()
            .map(|name| Some(&self.values.get((*name)?)?.tensor));
        let y = normalised(
            &mut self.builder,
            norm,
            &x,
            found.axis?,
            &parameters.collect::<Vec<_>>(),
            epsilon,
        );
        Some(y.ok()?.map(|y| y.cast(x.element())))
    }

    fn number(&self, name: &str) -> Option<f64> {
        let mut numbers = self.values.get(name)?.data.as_ref()?.numbers();
        (numbers.len() == 1).then(|| numbers.next())?.map(|number| number.float())
    }

    fn matched(&self, pattern: &Pattern, name: &'g str, mut found: Match<'g>) -> Option<Match<'g>> {
        let made_by =
            |operator: &str| self.producers.get(name).filter(|node| node.op_type == operator);
        let holds = match pattern {
            Input => *found.input.get_or_insert(name) == name,
            Constant(n) => {
                self.values.get(name)?.data.is_some()
                    && *found.constants[*n].get_or_insert(name) == name
            }
            Number(wanted) => {
                (self.number(name)? / wanted - 1.0).abs() <= 2.0 * self.precision(name)?
            }
            Node(operator, parts) => {
                let mut pairs = parts.iter().zip(&made_by(operator)?.input);
                return pairs
                    .try_fold(found, |found, (part, input)| self.matched(part, input, found));
            }
            Commuting(operator, parts) => {
                return self.commuted(operator, made_by(operator)?, parts, found);
            }
            Either(choices) => {
                return choices.iter().find_map(|choice| self.matched(choice, name, found));
            }
            Reduce(operator, part) => {
                let node = made_by(operator)?;
                let along = self.only_axis(node)?;
                return self
                    .matched(part, node.input.first()?, found)
                    .filter(|found| found.axis.is_none_or(|own| own == along))
                    .map(|found| Match { axis: Some(along), ..found });
            }
        };
        holds.then_some(found)
    }

    /// How far from a pattern's number rounding may have moved this constant.
    fn precision(&self, name: &str) -> Option<f64> {
        Some(if self.values.get(name)?.tensor.element() == Element::F64 {
            f64::EPSILON
        } else {
            f32::EPSILON.into()
        })
    }

    /// Shares the parts between the node's two inputs, in every way.
    fn commuted(
        &self,
        operator: &'static str,
        node: &'g proto::Node,
        parts: &[Pattern],
        found: Match<'g>,
    ) -> Option<Match<'g>> {
        (1..(1 << parts.len()) - 1).find_map(|lefts: usize| {
            node.input.iter().zip([lefts, !lefts]).try_fold(found, |found, (input, own)| {
                let share: Vec<_> = (0..parts.len())
                    .filter(|n| own >> n & 1 == 1)
                    .map(|n| parts[n].clone())
                    .collect();
                match &share[..] {
                    [only] => self.matched(only, input, found),
                    _ => self.matched(&Commuting(operator, share), input, found),
                }
            })
        })
    }

    /// Of a reduction that keeps its rank.
    fn only_axis(&self, proto: &'g proto::Node) -> Option<usize> {
        let node = self.with_inputs(proto)?;
        let [number] = node.constants(1, "axes").ok()??[..] else { return None };
        axis(number, node.input(0).ok()?.rank()).ok().filter(|_| node.integer("keepdims", 1) != 0)
    }
}
