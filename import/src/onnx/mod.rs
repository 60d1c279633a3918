//! Reads an ONNX file as a graph whose nodes are in an order in which they can run.

mod data;
pub mod proto;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use prost::Message;
use prost::bytes::Bytes;

pub use self::data::Data;
use crate::error::{Error, Result, fail, quoted, require};

const FIRST_OPSET: i64 = 11;
/// These are the same in earlier opsets.
const UNCHANGED: [&str; 8] =
    ["And", "ConvInteger", "MatMulInteger", "Not", "Or", "QLinearConv", "Shrink", "Xor"];

pub struct Graph {
    /// Of the file, beside which any external data lies.
    pub path: PathBuf,
    pub opset: i64,
    /// Those that have no initializer.
    pub inputs: Vec<proto::ValueInfo>,
    pub outputs: Vec<proto::ValueInfo>,
    pub initializers: Vec<proto::Tensor>,
    pub nodes: Vec<proto::Node>,
}

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

pub fn read(path: &Path) -> Result<Graph> {
    let bytes = Bytes::from(std::fs::read(path).map_err(Error::new)?);
    let model = proto::Model::decode(bytes)
        .map_err(|error| Error::new(format_args!("it is truncated, or no ONNX model ({error})")))?;
    let opset = model.opset_import.iter().find(|set| is_standard(&set.domain));
    let Some(graph) = model.graph else {
        fail!("it is truncated, or no ONNX model: it has no graph")
    };
    let Some(&proto::OperatorSet { version: opset, .. }) = opset else {
        let domains: Vec<_> =
            model.opset_import.iter().take(8).map(|set| quoted(&set.domain)).collect();
        fail!(
            "it names no opset of ONNX's standard operators; its domains are [{}]",
            domains.join(", ")
        );
    };
    require!(
        opset >= FIRST_OPSET
            || graph.node.iter().all(|node| UNCHANGED.contains(&&node.op_type[..])),
        "its opset is {opset}; convert it to opset {FIRST_OPSET} or later"
    );
    require!(graph.sparse_initializer.is_empty(), "sparse initializers are not supported");
    require!(!graph.output.is_empty(), "its graph has no output");

    let initialized: BTreeSet<_> =
        graph.initializer.iter().map(|tensor| tensor.name.clone()).collect();
    let mut graph = Graph {
        path: path.to_owned(),
        opset,
        inputs: graph
            .input
            .into_iter()
            .filter(|input| !initialized.contains(&input.name))
            .collect(),
        outputs: graph.output,
        initializers: graph.initializer,
        nodes: graph.node,
    };
    let order = graph.running_order()?;
    let mut nodes: Vec<_> = graph.nodes.into_iter().map(Some).collect();
    graph.nodes = order.into_iter().filter_map(|number| nodes[number].take()).collect();
    Ok(graph)
}

impl proto::Node {
    pub fn graphs(&self) -> impl Iterator<Item = &proto::Graph> {
        self.attribute.iter().filter_map(|attribute| attribute.g.as_ref())
    }

    /// Itself, and the nodes of its graphs at any depth.
    pub fn with_inner(&self) -> Vec<&Self> {
        std::iter::once(self)
            .chain(self.graphs().flat_map(|graph| &graph.node).flat_map(Self::with_inner))
            .collect()
    }

    /// Its inputs, and what its graphs read that they have not defined by then.
    fn reads(&self) -> Vec<&String> {
        let mut reads: Vec<_> = self.input.iter().filter(|input| !input.is_empty()).collect();
        for graph in self.graphs() {
            let mut own: BTreeSet<_> = graph
                .input
                .iter()
                .map(|input| &input.name)
                .chain(graph.initializer.iter().map(|tensor| &tensor.name))
                .collect();
            for node in &graph.node {
                reads.extend(node.reads().into_iter().filter(|name| !own.contains(name)));
                own.extend(&node.output);
            }
            reads.extend(
                graph.output.iter().map(|output| &output.name).filter(|name| !own.contains(name)),
            );
        }
        reads
    }

    /// As an error names it.
    pub fn label(&self) -> String {
        match self.output.first().filter(|_| self.name.is_empty()) {
            Some(output) => format!("the node that gives {}", quoted(output)),
            None => format!("node {}", quoted(&self.name)),
        }
    }
}

impl Graph {
    pub fn read_all(&self, initializers: &[proto::Tensor]) -> Vec<Result<Rc<Data>>> {
        initializers.iter().map(|tensor| Data::read(tensor, &self.path).map(Rc::new)).collect()
    }

    /// For each value, the node that gives it, if one does.
    fn producers(&self) -> Result<HashMap<&str, Option<usize>>> {
        let given = self
            .inputs
            .iter()
            .map(|input| &input.name)
            .chain(self.initializers.iter().map(|tensor| &tensor.name));
        let made = self
            .nodes
            .iter()
            .enumerate()
            .flat_map(|(n, node)| node.output.iter().map(move |name| (name, Some(n))));
        let mut producers = HashMap::new();
        for (name, producer) in
            given.map(|name| (name, None)).chain(made.filter(|(name, _)| !name.is_empty()))
        {
            require!(
                producers.insert(name.as_str(), producer).is_none(),
                "two values are named {}",
                quoted(name)
            );
        }
        Ok(producers)
    }

    /// The file's own order, as far as it is sound.
    fn running_order(&self) -> Result<Vec<usize>> {
        let producers = self.producers()?;
        if let Some(output) =
            self.outputs.iter().find(|output| !producers.contains_key(output.name.as_str()))
        {
            fail!("nothing gives the output {}", quoted(&output.name));
        }
        let (mut readers, mut waits) =
            (vec![Vec::new(); self.nodes.len()], vec![0; self.nodes.len()]);
        for (n, node) in self.nodes.iter().enumerate() {
            for input in node.reads() {
                let Some(producer) = producers.get(input.as_str()) else {
                    fail!("{} reads {}, which nothing gives", node.label(), quoted(input));
                };
                producer.iter().for_each(|&producer| readers[producer].push(n));
                waits[n] += usize::from(producer.is_some());
            }
        }
        let (mut ready, mut order): (BTreeSet<_>, _) =
            ((0..waits.len()).filter(|&n| waits[n] == 0).collect(), Vec::new());
        while let Some(n) = ready.pop_first() {
            order.push(n);
            for &reader in &readers[n] {
                waits[reader] -= 1;
                ready.extend((waits[reader] == 0).then_some(reader));
            }
        }
        // Going back along what never became ready ends up on a cycle.
        let awaited = |&n: &usize| {
            self.nodes[n]
                .reads()
                .into_iter()
                .filter_map(|input| *producers.get(input.as_str())?)
                .find(|&other| waits[other] > 0)
        };
        let mut seen = BTreeSet::new();
        match std::iter::successors(waits.iter().position(|&count| count > 0), awaited)
            .find(|&n| !seen.insert(n))
        {
            Some(n) => fail!("its graph has a cycle through {}", self.nodes[n].label()),
            None => Ok(order),
        }
    }
}
