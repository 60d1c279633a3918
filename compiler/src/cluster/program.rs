//! What one process does for one call.

use std::ops::Range;

use indicial_ir::{ElementType, Reducer};

use crate::Split;

/// Where a process keeps a tensor, or its part of one. The first slots are the call's operands.
pub type Slot = usize;

pub struct Program<P> {
    pub slots: usize,
    /// Split operands that are gathered before the first step, and cut up again after the last.
    pub widened: Vec<usize>,
    /// Each with the slots that no later one uses.
    pub steps: Vec<(Step<P>, Vec<Slot>)>,
    pub results: Vec<Held>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Placement {
    Whole,
    Split(Split),
    /// Each process has a tensor of the whole shape, and the value is their sum.
    Terms,
}

/// A tensor as all the processes together hold it.
#[derive(Clone)]
pub struct Held {
    pub name: String,
    pub slot: Slot,
    pub element: ElementType,
    pub shape: Vec<usize>,
    pub placement: Placement,
}

/// All processes have the same steps, though a segment or an exchange may be empty on some.
pub enum Step<P> {
    Run(Segment<P>),
    /// Messages between two processes are received in the order in which they are sent.
    Exchange {
        sends: Vec<Message>,
        receives: Vec<Message>,
    },
    Gather(Gather),
    /// One all-reduce of tensors of one type, in place.
    Reduce(Reducer, Vec<Held>),
    Repeat(Loop<P>),
}

pub struct Segment<P> {
    pub block: P,
    pub operands: Vec<Operand>,
    pub results: Vec<Slot>,
    /// Whether on some process it writes one of the call's operands.
    pub writes: bool,
    /// Whether data could make it fail on some processes and not on others.
    pub may_fault: bool,
}

/// One of a local block.
pub struct Operand {
    pub slot: Slot,
    pub element: ElementType,
    pub shape: Vec<usize>,
    pub is_written: bool,
}

/// Rows of a split tensor. They are sent from the part in `slot`, or received to fill that.
pub struct Message {
    pub peer: usize,
    pub name: String,
    pub slot: Slot,
    pub element: ElementType,
    pub shape: Vec<usize>,
    pub axis: usize,
    /// Counted from the start of the sender's part.
    pub rows: Range<usize>,
}

pub struct Gather {
    pub from: Held,
    pub to: Slot,
}

/// A loop that has messages inside it. Any other is part of a segment.
pub struct Loop<P> {
    pub name: String,
    /// It holds the index, as an `i64` with no axes.
    pub counter: Slot,
    /// The first value, and the one after the last.
    pub limits: [Limit; 2],
    pub descends: bool,
    pub body: Vec<Step<P>>,
}

pub enum Limit {
    /// A constant, and a multiple of each of some outer counters.
    Affine(i128, Vec<(Slot, i128)>),
    /// The integer in the slot, plus `past`, which must be in `0..=size`.
    Stored { slot: Slot, past: i128, size: usize },
}

impl Placement {
    /// What one process holds of a tensor of this shape.
    pub fn local_shape(&self, shape: &[usize], process: usize) -> Vec<usize> {
        match self {
            Self::Split(split) => split.with_rows(shape, split.part(process).len()),
            Self::Whole | Self::Terms => shape.to_vec(),
        }
    }
}

impl Limit {
    pub(super) fn slot(&self) -> Option<Slot> {
        if let Self::Stored { slot, .. } = self { Some(*slot) } else { None }
    }
}

impl<P> Step<P> {
    pub(super) fn slots(&self) -> Vec<Slot> {
        match self {
            Self::Run(segment) => {
                segment.operands.iter().map(|own| own.slot).chain(segment.results.clone()).collect()
            }
            Self::Exchange { sends, receives } => {
                sends.iter().chain(receives).map(|message| message.slot).collect()
            }
            Self::Gather(Gather { from, to }) => vec![from.slot, *to],
            Self::Reduce(_, totals) => totals.iter().map(|total| total.slot).collect(),
            Self::Repeat(own) => {
                let stored = own.limits.iter().filter_map(Limit::slot);
                own.body.iter().flat_map(Self::slots).chain(stored).collect()
            }
        }
    }
}
