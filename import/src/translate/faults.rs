//! All that is wrong with a graph, with one line for each operator.

use crate::error::{Result, fail, quoted};
use crate::onnx::proto;

/// Of one operator. Causes that hold sizes can differ from node to node.
const MOST_CAUSES: usize = 4;

#[derive(Default)]
pub struct Faults(Vec<Fault>);

struct Fault {
    /// An operator, or else an input, an initializer or an output.
    subject: String,
    first_node: String,
    nodes: usize,
    causes: Vec<String>,
}

impl Faults {
    pub fn add(&mut self, subject: String, cause: String) {
        self.0.push(Fault { subject, first_node: String::new(), nodes: 0, causes: vec![cause] });
    }

    pub fn add_node(&mut self, node: &proto::Node, causes: Vec<String>) {
        let subject = quoted(&node.op_type);
        let Some(fault) = self.0.iter_mut().find(|fault| fault.subject == subject) else {
            return self.0.push(Fault { subject, first_node: node.label(), nodes: 1, causes });
        };
        fault.nodes += 1;
        for cause in causes {
            if fault.causes.len() < MOST_CAUSES && !fault.causes.contains(&cause) {
                fault.causes.push(cause);
            }
        }
    }

    pub fn into_result(self) -> Result<()> {
        let lines = self.0.into_iter().map(|Fault { subject, first_node, nodes, causes }| {
            let causes = causes.join("; ");
            match nodes {
                0 => format!("{subject}: {causes}"),
                1 => format!("{subject} in {first_node}: {causes}"),
                _ => format!("{subject} in {nodes} nodes, from {first_node}: {causes}"),
            }
        });
        match &lines.collect::<Vec<_>>()[..] {
            [] => Ok(()),
            [only] => fail!("{only}"),
            all => fail!("it has {} faults:\n  {}", all.len(), all.join("\n  ")),
        }
    }
}
