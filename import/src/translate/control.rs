//! The operators that hold graphs: `If`, `Loop` and `Scan`.

use super::Translation;
use crate::builder::{Step, Value};
use crate::element::Element;
use crate::error::{Error, Result, fail, require};
use crate::formula::{Affine, Expr, Index, Tensor};
use crate::node::Node;
use crate::onnx::proto;
use crate::operators::{axis, scalar};
use crate::size::Size;

/// A loop with a condition takes every step, and so cannot have more.
const MOST_CONDITIONAL_STEPS: i64 = 1 << 16;

pub(super) fn truth(tensor: &Tensor) -> Option<bool> {
    Some(tensor.entries()?.first()?.constant()? != 0)
}

fn condition<'n>(node: &'n Node<'_>, n: usize) -> Result<&'n Tensor> {
    node.typed(n, "`bool`", |element| element == Element::Bool)
}

impl<'g> Translation<'g> {
    pub(super) fn control(&mut self, node: &Node<'g>) -> Result<Vec<Value>> {
        let tensors = match node.operator() {
            "If" => self.branch(node),
            "Loop" => self.counted_loop(node),
            _ => self.scan(node),
        };
        Ok(tensors?.into_iter().map(Into::into).collect())
    }

    fn subgraph(&mut self, graph: &'g proto::Graph, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        require!(
            graph.input.len() == inputs.len(),
            "its graph has {} inputs, and not {}",
            graph.input.len(),
            inputs.len()
        );
        let name = self.builder.name.clone();
        let given = graph
            .input
            .iter()
            .map(|input| &input.name)
            .chain(graph.initializer.iter().map(|tensor| &tensor.name));
        let own = given.chain(graph.node.iter().flat_map(|node| &node.output));
        let hidden: Vec<_> =
            own.map(|name| (name.as_str(), self.values.remove(name.as_str()))).collect();
        let producers = self.producers.clone();
        self.producers.retain(|name, _| self.values.contains_key(name));
        self.values.extend(
            graph
                .input
                .iter()
                .zip(inputs)
                .map(|(input, tensor)| (input.name.as_str(), tensor.clone().into())),
        );
        self.run_nodes(&graph.initializer, &self.graph.read_all(&graph.initializer), &graph.node);
        (self.builder.name, self.producers) = (name, producers);
        let outputs = graph
            .output
            .iter()
            .map(|output| Some(self.values.get(output.name.as_str())?.tensor.clone()));
        let outputs: Option<_> = outputs.collect();
        self.values.extend(hidden.into_iter().filter_map(|(name, outer)| Some((name, outer?))));
        outputs.ok_or_else(|| Error::new("its graph has a fault"))
    }

    fn branch(&mut self, node: &Node<'g>) -> Result<Vec<Tensor>> {
        let (yes, no) = (node.graph("then_branch")?, node.graph("else_branch")?);
        let holds = Tensor::new(Vec::new(), scalar(&mut self.builder, condition(node, 0)?)?);
        if let Some(holds) = truth(&holds) {
            return self.subgraph(if holds { yes } else { no }, &[]);
        }
        // A loop is one block, in which both sides run.
        if self.builder.step().is_some() {
            let (yes, no) = (self.subgraph(yes, &[])?, self.subgraph(no, &[])?);
            return yes
                .iter()
                .zip(&no)
                .map(|(yes, no)| self.chosen(&holds.body, yes, no))
                .collect();
        }
        let holds = self.builder.measure(&holds)?.remove(0);
        let [first, second] = [yes, no].map(|graph| {
            let first = self.builder.open_side();
            let outcome = self.subgraph(graph, &[]);
            self.builder.close_side(first, outcome)
        });
        let sides = [first?, second?];
        if self.builder.have_equal_ranks(&sides) {
            return self.builder.branch(holds, sides);
        }
        // A rank is part of a type, so the module has one side, and the other is an error.
        require!(holds.variables().is_empty(), "its result's rank depends on data");
        self.builder.discard(sides[0].variables.start);
        self.has_assumed = true;
        self.builder.assume(if self.assumption { holds } else { Size::from(1) - holds });
        self.subgraph(if self.assumption { yes } else { no }, &[])
    }

    fn chosen(&mut self, holds: &Expr, yes: &Tensor, no: &Tensor) -> Result<Tensor> {
        require!(
            yes.shape() == no.shape() && yes.element() == no.element(),
            "its result's shape or type depends on its condition"
        );
        self.builder.zip(&[yes, no], |x| x[0].or_else(holds.clone(), &x[1]))
    }

    fn counted_loop(&mut self, node: &Node<'g>) -> Result<Vec<Tensor>> {
        let (body, sizes) = (node.graph("body")?, node.sizes(0, "count")?);
        let Some([count]) = sizes.as_deref() else { fail!("it needs one count of steps") };
        let holds = Tensor::new(Vec::new(), Expr::size(1).cast(Element::Bool));
        let starts = node.optional(1).map_or(Ok(&holds), |_| condition(node, 1))?;
        let mut first = vec![Tensor::new(Vec::new(), scalar(&mut self.builder, starts)?)];
        for n in 2..body.input.len() {
            first.push(node.input(n)?.clone());
        }
        let step = Index::new(&count.at_least(0));
        let states = self.builder.open_loop(&step, &first)?;
        let inputs =
            [&[Tensor::new(Vec::new(), (&step).into()), holds.clone()], &states.tensors[1..]]
                .concat();
        let outcome = self.subgraph(body, &inputs).and_then(|mut next| {
            require!(next.len() >= first.len(), "its graph has too few outputs");
            let kept: Vec<_> = next
                .split_off(first.len())
                .into_iter()
                .map(|value| ((&step).into(), value))
                .collect();
            let is_certain =
                node.optional(1).is_none() || [starts, &next[0]].map(truth) == [Some(true); 2];
            next[0] = if is_certain {
                holds.clone()
            } else {
                Tensor::new(Vec::new(), scalar(&mut self.builder, &next[0])?)
            };
            if !is_certain {
                require!(kept.is_empty(), "the length of its output depends on data");
                require!(!count.reaches(MOST_CONDITIONAL_STEPS), "only its condition ends it");
                for (value, state) in next.iter_mut().zip(&states.tensors) {
                    *value = self.chosen(&states.tensors[0].body, value, state)?;
                }
            }
            Ok(Step { next, kept })
        });
        Ok(self.builder.close_loop(states, outcome)?.split_off(1))
    }

    fn scan(&mut self, node: &Node<'g>) -> Result<Vec<Tensor>> {
        let (body, scanned) = (node.graph("body")?, node.required_integer("num_scan_inputs")?);
        require!((1..=body.input.len() as i64).contains(&scanned), "it scans {scanned} inputs");
        let listed = |name: &str, n: usize| {
            node.integers(name).and_then(|list| list.get(n).copied()).unwrap_or(0)
        };
        let first = (0..body.input.len() - scanned as usize)
            .map(|n| node.input(n).cloned())
            .collect::<Result<Vec<_>>>()?;
        let mut lists: Vec<Tensor> = Vec::new();
        for n in 0..scanned as usize {
            let list = node.input(first.len() + n)?;
            let list = list.with_axis_moved(axis(listed("scan_input_axes", n), list.rank())?, 0);
            let list = self.builder.resized(&list, 0, lists.first().unwrap_or(&list).size(0))?;
            lists.push(self.builder.stored_along(&list, &[0]));
        }
        let step = Index::new(lists[0].size(0));
        let states = self.builder.open_loop(&step, &first)?;
        let position = |directions: &str, n: usize| match listed(directions, n) {
            0 => Expr::from(&step),
            _ => Affine::from(step.size() - 1).plus(-1, &step).into(),
        };
        let items = lists
            .iter()
            .enumerate()
            .map(|(n, list)| list.picked(&position("scan_input_directions", n)));
        let inputs: Vec<_> = states.tensors.iter().cloned().chain(items).collect();
        let outcome = self.subgraph(body, &inputs).and_then(|mut next| {
            require!(next.len() >= first.len(), "its graph has too few outputs");
            let kept = next.split_off(first.len()).into_iter().enumerate();
            Ok(Step {
                next,
                kept: kept
                    .map(|(n, value)| (position("scan_output_directions", n), value))
                    .collect(),
            })
        });
        let mut results = self.builder.close_loop(states, outcome)?;
        for (n, kept) in results[first.len()..].iter_mut().enumerate() {
            *kept = kept.with_axis_moved(0, axis(listed("scan_output_axes", n), kept.rank())?);
        }
        Ok(results)
    }
}
