//! Takes a graph's nodes in turn, and gathers every fault among them.

mod axes;
mod control;
mod faults;
mod patterns;
mod sizing;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use self::axes::Axes;
use self::faults::Faults;
use self::patterns::Patterns;
use crate::builder::{Builder, Value};
use crate::error::{Result, fail, quoted, require};
use crate::formula::Tensor;
use crate::node::Node;
use crate::onnx::{Data, Graph, proto};
use crate::operators;
use crate::program::Program;
use crate::size::Size;

/// A formula with more parts gets a statement of its own.
const MOST_PARTS: usize = 32;

struct Translation<'g> {
    graph: &'g Graph,
    builder: Builder,
    /// A value is absent if a fault is in its way.
    values: HashMap<&'g str, Value>,
    /// How often each value's elements are read.
    uses: HashMap<&'g str, usize>,
    /// The node that gave each value.
    producers: HashMap<&'g str, &'g proto::Node>,
    /// The values that decide a size.
    sizing: HashSet<&'g str>,
    /// What the condition of an `If` is taken to be, if it decides a rank.
    assumption: bool,
    has_assumed: bool,
    patterns: Patterns,
    faults: Faults,
}

pub fn translate(graph: &Graph) -> Result<Program> {
    let initializers = graph.read_all(&graph.initializers);
    let (outcome, has_assumed) = settled(graph, &initializers, true);
    // The rest of the graph may suit only the rank of an `If`'s other side.
    outcome.or_else(|error| match has_assumed {
        true => settled(graph, &initializers, false).0.map_err(|_| error),
        false => Err(error),
    })
}

/// The program, and whether it rests on the `assumption`.
fn settled(
    graph: &Graph,
    initializers: &[Result<Rc<Data>>],
    assumption: bool,
) -> (Result<Program>, bool) {
    // What the nodes show about the inputs' sizes changes their types, and so needs another pass.
    let (mut equalities, mut has_assumed) = (HashMap::new(), false);
    loop {
        let mut translation = Translation::new(graph, equalities.clone(), assumption);
        translation.run(initializers);
        has_assumed |= translation.has_assumed;
        let (program, found) = translation.builder.finish();
        if found.len() == equalities.len() {
            return (translation.faults.into_result().map(|()| program), has_assumed);
        }
        equalities = found;
    }
}

impl<'g> Translation<'g> {
    fn new(graph: &'g Graph, equalities: HashMap<usize, Size>, assumption: bool) -> Self {
        let all: Vec<_> = graph.nodes.iter().flat_map(proto::Node::with_inner).collect();
        let reading = all.iter().filter(|node| !matches!(&node.op_type[..], "Shape" | "Size"));
        let results = all
            .iter()
            .flat_map(|node| node.graphs())
            .flat_map(|inner| &inner.output)
            .chain(&graph.outputs);
        let mut uses = HashMap::new();
        for name in reading.flat_map(|node| &node.input).chain(results.map(|output| &output.name)) {
            *uses.entry(name.as_str()).or_default() += 1;
        }
        Self {
            graph,
            builder: Builder::new(equalities),
            values: HashMap::new(),
            uses,
            producers: HashMap::new(),
            sizing: sizing::values(&all),
            assumption,
            has_assumed: false,
            patterns: Patterns::new(),
            faults: Faults::default(),
        }
    }

    fn run(&mut self, initializers: &[Result<Rc<Data>>]) {
        let graph = self.graph;
        for input in &graph.inputs {
            let outcome = self
                .builder
                .input(input)
                .and_then(|tensor| self.measured(&input.name, tensor))
                .map(|tensor| drop(self.values.insert(&input.name, tensor.into())));
            self.note(outcome, || format!("input {}", quoted(&input.name)));
        }
        self.run_nodes(&graph.initializers, initializers, &graph.nodes);
        for output in &graph.outputs {
            let Some(value) = self.values.get(output.name.as_str()) else { continue };
            let outcome = self.builder.output(output, &value.tensor);
            self.note(outcome, || format!("output {}", quoted(&output.name)));
        }
    }

    fn run_nodes(
        &mut self,
        initializers: &'g [proto::Tensor],
        data: &[Result<Rc<Data>>],
        nodes: &'g [proto::Node],
    ) {
        for (proto::Tensor { name, .. }, data) in initializers.iter().zip(data) {
            match data {
                Ok(data) => {
                    let outcome = self
                        .builder
                        .constant(name, data.clone())
                        .map(|value| drop(self.values.insert(name, value)));
                    self.note(outcome, || format!("initializer {}", quoted(name)));
                }
                Err(fault) => {
                    self.faults.add(format!("initializer {}", quoted(name)), fault.to_string())
                }
            }
        }
        for node in nodes {
            let outcome = operators::find(node).and_then(|operator| {
                self.node(node, operator).map_err(|error| vec![error.to_string()])
            });
            if let Err(causes) = outcome {
                self.faults.add_node(node, causes);
            }
        }
    }

    /// What an earlier `NonZero` found in the same mask. Exporters repeat it, and each would have a
    /// size of its own.
    fn repeated(&self, node: &proto::Node) -> Option<Value> {
        if node.op_type != "NonZero" {
            return None;
        }
        let mut earlier = self
            .producers
            .iter()
            .filter(|(_, own)| own.op_type == node.op_type && own.input == node.input);
        self.values.get(earlier.next()?.0).cloned()
    }

    fn note(&mut self, outcome: Result<()>, context: impl FnOnce() -> String) {
        if let Err(error) = outcome {
            self.faults.add(context(), error.to_string());
        }
    }

    /// Nothing if a fault is in the way of an input.
    fn with_inputs(&self, proto: &'g proto::Node) -> Option<Node<'g>> {
        let inputs = proto.input.iter().map(|name| match name.is_empty() {
            true => Some(None),
            false => self.values.get(name.as_str()).cloned().map(Some),
        });
        Some(Node::new(proto, inputs.collect::<Option<_>>()?, self.graph))
    }

    fn node(
        &mut self,
        proto: &'g proto::Node,
        operator: Option<operators::Operator>,
    ) -> Result<()> {
        let Some(node) = self.with_inputs(proto) else { return Ok(()) };
        self.builder.name = proto.output.first().map_or("", String::as_str).into();
        let results = match (self.repeated(proto), operator) {
            (Some(earlier), _) => node.value(0).map(|_| vec![earlier])?,
            (_, Some(operator)) => {
                let input =
                    |n: usize| Some(self.values.get(proto.input.get(n)?.as_str())?.tensor.clone());
                match Axes::of(&proto.op_type, input) {
                    Some(axes) => self.for_each_choice(&node, operator, &axes)?,
                    None => operator(&mut self.builder, &node)?,
                }
            }
            (_, None) => self.control(&node)?,
        };
        require!(!node.has_unasked_inputs(), "it has too many inputs");
        for (n, name) in proto.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let Some(Value { tensor, data }) = results.get(n).cloned() else {
                fail!("output {n} is not supported")
            };
            self.builder.require_sound(&tensor)?;
            self.producers.insert(name, proto);
            let tensor = self.recognised(name, &tensor).unwrap_or(tensor);
            let mut tensor =
                self.measured(name, Tensor { name: Some(name.as_str().into()), ..tensor })?;
            let is_repeated = self.uses.get(name.as_str()).is_some_and(|&uses| uses > 1)
                && !tensor.is_view()
                && !tensor.is_fraction();
            if is_repeated || tensor.body.parts().len() > MOST_PARTS || tensor.entries().is_some() {
                tensor = self.builder.store(&tensor, &[]);
            }
            self.builder.require_sound_statements()?;
            self.values.insert(name, Value { tensor, data });
        }
        Ok(())
    }
}
