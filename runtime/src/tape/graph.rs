//! The record of a program. Each tensor owns the steps that led to it, so what no tensor needs is
//! freed at once.

use indicial_compiler::Split;
use std::panic::Location;
use std::sync::Arc;

use indicial_ir::ElementType;
use smallvec::SmallVec;

use super::recorder::Recorder;
use super::recording::Recording;
use super::variable::Kept;
use crate::Error;
use crate::arguments::Layout;

pub(super) struct Node {
    /// Greater than those of the nodes that it depends on.
    pub order: u64,
    pub step: Step,
    /// One for each gradient that the step gives.
    pub edges: Vec<Edge>,
}

pub(super) enum Step {
    /// The parameter with this number.
    Leaf(usize),
    Block(Block),
    /// A copy of parts, end to end: each part's shape, and whether it has an edge.
    Join {
        axis: usize,
        shape: Vec<usize>,
        parts: Vec<(Vec<usize>, bool)>,
    },
    /// No gradient can pass through it.
    Failed(Error),
}

pub(super) struct Block {
    pub recording: Arc<Recording>,
    pub location: &'static Location<'static>,
    /// The operands of the backward pass. Those for its seeds have only their layouts.
    pub operands: Vec<Kept>,
    pub types: SmallVec<[ElementType; 8]>,
    pub dims: SmallVec<[Option<usize>; 1]>,
    /// On a cluster, how each operand that gets a gradient is split.
    pub splits: Vec<Option<Split>>,
}

/// One output of a node. A gradient of it is row-major, and may have any shape of as many elements.
#[derive(Clone)]
pub(super) struct Origin {
    pub node: Arc<Node>,
    pub output: usize,
}

/// A use of an earlier output.
pub(super) struct Edge {
    pub origin: Origin,
    /// How many elements that output has.
    pub count: usize,
    /// Which of them were used, unless all were, in order.
    pub view: Option<Box<Layout>>,
    /// If there is a view on a cluster, how that output is split, taken as one axis.
    pub split: Option<Split>,
}

impl Node {
    pub fn new(tape: &Recorder, step: Step, edges: Vec<Edge>) -> Arc<Self> {
        Arc::new(Self { order: tape.next_order(), step, edges })
    }
}

/// A chain can be far longer than the stack is deep.
impl Drop for Node {
    fn drop(&mut self) {
        while let Some(edge) = self.edges.pop() {
            if let Some(mut earlier) = Arc::into_inner(edge.origin.node) {
                self.edges.append(&mut earlier.edges);
            }
        }
    }
}
