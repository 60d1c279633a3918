//! Ranges and loops.

use nanoserde::{DeBin, SerBin};

use crate::{Block, Coordinate, IndexId, NodeId, Tensor, TensorId};

/// `start..end`, as functions of indices that were made earlier.
///
/// An affine bound is cut to the index's size, unless it is a loop's. Any other is a data error
/// outside `0..=size`, and for a loop is the read of a local that has no axes.
#[derive(Clone, Copy, Debug, Default, SerBin, DeBin)]
pub struct Bounds {
    /// 0 if absent.
    pub start: Option<Coordinate>,
    /// The index's size if absent.
    pub end: Option<Coordinate>,
    /// Whether the range has its `end` too. An affine one never does.
    pub is_inclusive: bool,
}

impl Bounds {
    /// The bounds that are present.
    pub fn iter(self) -> impl Iterator<Item = Coordinate> + Clone {
        self.start.into_iter().chain(self.end)
    }

    /// Whether the index visits all of its values.
    pub fn is_whole(self) -> bool {
        self.start.is_none() && self.end.is_none()
    }

    /// The nodes that compute those that are not affine.
    pub fn gathered(self) -> impl Iterator<Item = NodeId> + Clone {
        self.iter().filter_map(Coordinate::gathered)
    }
}

/// Statements that run once for each value of an index, in order.
///
/// Its state is the tensors that its body writes, which keep their elements from step to step.
/// A loop that a user wrote names that state with [`Tensor::Carried`].
#[derive(Clone, Copy, Debug, SerBin, DeBin)]
pub struct Loop {
    /// It has one value throughout a step, and is bound in every statement of the body.
    pub index: IndexId,
    /// Whether it starts from the greatest value.
    pub descends: bool,
    /// Whether its steps may run at once. No step then uses an element that another writes, or the
    /// index of a loop round it.
    pub is_parallel: bool,
    /// The loop that it is in.
    pub parent: Option<usize>,
}

/// A block's statements as a tree.
#[derive(Clone, Debug)]
pub enum Item {
    /// One tensor.
    Statement(TensorId),
    /// An entry of `Block::loops`, and its body.
    Loop(usize, Vec<Item>),
}

impl Item {
    /// The tensors in all the `items`, in order.
    pub fn statements(items: &[Self]) -> Vec<TensorId> {
        let each = items.iter().flat_map(|item| match item {
            Self::Statement(id) => vec![*id],
            Self::Loop(_, body) => Self::statements(body),
        });
        each.collect()
    }
}

impl Block {
    /// Whether it has a range or a loop.
    pub fn has_control_flow(&self) -> bool {
        !self.loops.is_empty() || self.indices.iter().any(|index| !index.bounds.is_whole())
    }

    /// The range of an index.
    pub fn bounds(&self, index: IndexId) -> Bounds {
        self.indices[index.get()].bounds
    }

    /// `innermost` and the loops round it, from the outermost.
    pub fn enclosing(&self, innermost: Option<usize>) -> Vec<usize> {
        let mut all: Vec<_> =
            std::iter::successors(innermost, |&inner| self.loops[inner].parent).collect();
        all.reverse();
        all
    }

    /// The loops that a tensor is in, from the outermost.
    pub fn loops_round(&self, id: TensorId) -> Vec<usize> {
        self.enclosing(self.nesting[id.get()])
    }

    /// The tree of these tensors, which are in program order.
    pub fn items(&self, order: impl IntoIterator<Item = TensorId>) -> Vec<Item> {
        let mut all = Vec::new();
        for id in order {
            let mut level = &mut all;
            for number in self.loops_round(id) {
                if !matches!(level.last(), Some(Item::Loop(open, _)) if *open == number) {
                    level.push(Item::Loop(number, Vec::new()));
                }
                let Some(Item::Loop(_, body)) = level.last_mut() else {
                    unreachable!("it is open")
                };
                level = body;
            }
            level.push(Item::Statement(id));
        }
        all
    }

    /// The version that one step leaves for the next, if `id` is a state at the start of a step.
    pub fn carried_from(&self, id: TensorId) -> Option<TensorId> {
        let Tensor::Carried { is_entry: true, .. } = self.tensor(id) else { return None };
        let (origin, nesting) = (self.origin(id), self.nesting[id.get()]);
        self.ids()
            .rev()
            .find(|&own| self.nesting[own.get()] == nesting && self.origin(own) == origin)
    }
}
