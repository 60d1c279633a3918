//! A finished plan: plain data for the executors. Addresses and strides are in bytes.
//!
//! Memory safety rests on three things that the planner establishes:
//!
//! 1. Each affine position of an [`Access`] is on its axis throughout its nest's domain, and
//!    every other position is clamped to its axis.
//! 2. A scratch value is accessed only inside the current tile, and a sliced one inside the slice.
//! 3. Different runs of tiles write different elements, and read none that the kernel writes
//!    for another run.

use std::sync::Arc;

use indicial_ir::limits::RANK;
use indicial_ir::{ElementType, Scan};
use smallvec::SmallVec;

pub(crate) use super::leaf::{Instruction, Leaf, Operation, Sink};
use super::{Compiled, Transfer};
use crate::graph::{Affine, Fault, Lane, Range, Ranges, Scalar, Var, VarSet};

/// In bytes, for each axis or each variable.
pub(crate) type Strides = SmallVec<[isize; 6]>;

pub(crate) struct Program {
    pub results: Vec<Returned>,
    pub buffers: Vec<Place>,
    pub kernels: Vec<Kernel>,
    pub bands: Vec<Slicing>,
    /// The temporaries that are stored whole. The workers' scratch follows them.
    pub shared_bytes: usize,
    /// The whole workspace.
    pub workspace_bytes: usize,
    /// The error if that cannot be allocated.
    pub too_large: Option<crate::Error>,
}

/// Kernels that all run on one slice of their first axis, and then on the next.
pub(crate) struct Slicing {
    pub kernels: std::ops::Range<usize>,
    pub extent: usize,
    pub size: usize,
    /// The buffers that hold only a slice, each with its stride along that axis.
    pub buffers: Vec<(usize, isize)>,
}

pub(crate) struct Returned {
    pub name: String,
    pub sizes: [usize; RANK],
    pub rank: usize,
    pub count: usize,
    pub element: ElementType,
}

#[derive(Clone, Copy)]
pub(crate) enum Place {
    Operand(usize),
    Result(usize),
    /// At this offset in the workspace.
    Shared(usize),
    /// In a worker's scratch; its address is set for each tile or block.
    Scratch,
}

/// Steps that run tile by tile, the tiles in any order and on any thread.
pub(crate) struct Kernel {
    /// The extent and the tile size of each tiled loop, from the slowest. In a band, the first
    /// extent is that of a slice.
    pub axes: SmallVec<[(usize, usize); 4]>,
    /// How many runs of tiles there are. One worker takes a whole run.
    pub tiles: usize,
    /// How many tiles of the last loop make up a run, in order; 1 unless a fold is carried.
    pub turns: usize,
    pub workers: usize,
    pub steps: Vec<Step>,
    pub worker_bytes: usize,
    /// Where, in a worker's scratch, staging buffers and registers start, or the keys of a sort.
    pub registers: usize,
    /// The buffer and the bytes of a new result, if several workers will write to each page.
    pub shared_pages: Option<(usize, usize)>,
}

pub(crate) struct Step {
    pub ranges: Ranges,
    /// Its variable for each of the kernel's axes.
    pub tiled: SmallVec<[Var; 4]>,
    /// If it writes scratch: the buffer, its offset, and its strides along the kernel's axes.
    pub scratch: Option<(usize, usize, Strides)>,
    /// Points at which this is negative may be skipped.
    pub guard: Option<Affine>,
    /// The buffer of a `bool` without which its work is skipped.
    pub flag: Option<usize>,
    /// Fills the output with the fold's identity, or with what a map holds outside its guard.
    pub clear: Option<Nest>,
    /// Points at which this is negative need not be filled.
    pub reach: Option<Affine>,
    /// A folded variable that is tiled: its first tile clears the output, and each adds to it.
    pub carried: Option<Var>,
    pub work: Work,
}

pub(crate) enum Work {
    /// Nests whose domains partition the step's box.
    Nests(Vec<Nest>),
    Product(Box<Product>),
    Scan {
        scan: Scan,
        along: Var,
        lane: Lane,
        input: Access,
        output: Access,
    },
    /// With the buffers of the fault's first point and culprit, and the culprit's type.
    Check(Fault, [usize; 2], ElementType),
}

/// `buffer + offset + Σ stride * variable`; with no buffer, the sum is itself the value.
#[derive(Clone)]
pub(crate) struct Access {
    pub buffer: Option<usize>,
    pub offset: i64,
    pub strides: SmallVec<[i64; 6]>,
}

/// A position that is read once for each row or block, and moves a slot's address.
pub(crate) struct Lookup {
    pub slot: usize,
    /// The access that holds the position.
    pub access: usize,
    pub element: ElementType,
    pub length: usize,
    pub stride: isize,
}

/// A slot that the leaf cannot use as it lies, and so goes through a dense buffer.
pub(crate) struct Staging {
    pub slot: usize,
    pub offset: usize,
    pub unit: usize,
    pub load: Option<Transfer>,
    pub store: Option<Transfer>,
}

pub(crate) enum Body {
    Leaf(Arc<Compiled>),
    /// From slot 1 to slot 0.
    Copy(Transfer),
    /// Copies one value to all of slot 0.
    Fill(Transfer, Scalar),
}

/// Variables that count as one, from the innermost. All but the last always run whole.
#[derive(Clone, Debug, Default)]
pub(crate) struct Run(pub SmallVec<[Var; 4]>);

impl Run {
    pub fn vars(&self) -> VarSet {
        self.0.iter().copied().collect()
    }

    #[inline]
    pub fn count(&self, ranges: &[Range]) -> usize {
        self.0.iter().map(|&var| ranges[var].len()).product()
    }

    /// The stride from one of its points to the next.
    #[inline]
    pub fn stride<T: Copy + Default>(&self, strides: &[T]) -> T {
        self.0.first().map_or_else(T::default, |&var| strides[var])
    }

    /// Its most points, given the longest that each variable's range gets.
    pub fn longest(&self, lengths: &[usize]) -> usize {
        self.0.iter().map(|&var| lengths[var]).product()
    }
}

/// Loops round a leaf, which covers rows by lanes.
pub(crate) struct Nest {
    pub domain: Ranges,
    /// The step's variables that it does not loop over.
    pub ignored: VarSet,
    /// From the outermost.
    pub outer: SmallVec<[Var; 6]>,
    pub rows: Run,
    pub lanes: Run,
    /// The most rows and lanes for one call of the leaf.
    pub block: (usize, usize),
    /// The rows are cut into this many runs, and the leaf takes a row of each at a time.
    pub strands: usize,
    /// The leaf's slots, the output first; then the accesses of lookups.
    pub accesses: Vec<Access>,
    /// For each access: its step between rows, its step between lanes, and how far to prefetch.
    pub steps: Vec<[i64; 3]>,
    pub lookups: Vec<Lookup>,
    pub staged: Vec<Staging>,
    /// The bytes of the staging buffers, after which the executor's registers start.
    pub staging_bytes: usize,
    pub constants: Vec<Scalar>,
    pub body: Body,
}

/// A fold of two sides, in blocks that keep the second side in cache.
pub(crate) struct Product {
    /// Loops with their steps: one block of the second side, then one of the first within it.
    pub loops: [SmallVec<[(Var, usize); 6]>; 2],
    pub rows: Run,
    pub lanes: Run,
    pub depth: Run,
    /// The variables from here on are folded.
    pub kept: usize,
    pub output: Access,
    pub sides: [Side; 2],
    /// How far the first side moves after each step of a block's depth, unless that is constant.
    pub uneven_steps: Option<Box<[i64]>>,
    /// If the second side streams from memory as it lies: how many steps ahead to prefetch.
    pub streamed_depth: Option<usize>,
    /// Complex numbers are multiplied as pairs of this lane.
    pub parts: Option<Lane>,
    pub constants: Vec<Scalar>,
    pub leaf: Arc<Compiled>,
}

pub(crate) struct Side {
    pub access: Access,
    pub packing: Option<Packing>,
}

/// Computes a block of a side into a dense buffer.
pub(crate) struct Packing {
    pub nests: Vec<Nest>,
    pub offset: usize,
    pub block_bytes: usize,
    /// How many blocks are kept for later tiles; 0 if none can be.
    pub kept_blocks: usize,
    /// The number of its first kept block among those of the kernel.
    pub first_block: usize,
    /// The variables that the side depends on.
    pub vars: SmallVec<[Var; 6]>,
}
