//! A finished plan: plain data for the executors. Addresses and strides are in bytes.
//!
//! A program is a list of kernels. A kernel runs its steps on one tile after another, and a step is
//! loop nests or a blocked GEMM round a [`Microkernel`]. [`Program::verify`] lists what the
//! executors may rely on.

mod bind;
mod microkernel;
mod print;
mod transfer;

use crate::graph::WordView;
use indicial_ir::ElementType;
use smallvec::SmallVec;

pub use self::microkernel::{
    Carry, Instruction, Interleaving, Jam, Marks, Microkernel, Neighbour, Operation, Picks, Short,
    Sink, TABLE_LENGTH,
};
pub use self::transfer::Transfer;
use crate::Error;
use crate::graph::{
    Affine, ComputeType, Fault, Parameter, Range, Ranges, Scalar, Scan, Sizes, Strides, Var, VarSet,
};

/// What buffers are aligned to: a cache line, and the widest vector.
pub const ALIGN: usize = 64;
pub const HUGE_PAGE: usize = 2 << 20;
/// The working memory of a sort, for each element of a line.
pub const SORT_KEY_BYTES: usize = 16;
/// Lines of up to this length may be sorted so many at a time, with a key of 8 bytes for each element.
pub const NETWORK_LENGTH: usize = 1 << 12;
pub const NETWORK_LINES: usize = 8;

#[derive(Clone, Default)]
pub struct Program {
    pub buffers: Vec<Buffer>,
    pub results: Vec<Returned>,
    pub kernels: Vec<Kernel>,
    pub slicings: Vec<Slicing>,
    /// What [`Body::Microkernel`] and [`Gemm::microkernel`] refer to.
    pub microkernels: Vec<Microkernel>,
    /// Likewise for each copy.
    pub transfers: Vec<Transfer>,
    /// The temporaries that all workers share. Each worker's scratch follows them.
    pub shared_bytes: usize,
    /// The most that those may take together, apart from staging.
    pub budget: usize,
    /// The error if they cannot be allocated.
    pub too_large: Option<Error>,
    pub parameters: Vec<Parameter>,
    /// Which of them is the count, if any is.
    pub count: Option<usize>,
    /// Their values in the call that it is bound to.
    pub arguments: Vec<i64>,
    /// Whether it is a part of a loop. The `arguments` are then 0, and each step gives its own.
    pub is_stepped: bool,
}

#[derive(Clone)]
pub struct Buffer {
    pub place: Place,
    pub element: ElementType,
    pub shape: Sizes,
    pub strides: Strides,
    /// How much of each axis it holds at a time, and the room that is set aside for that.
    pub held: Sizes,
    pub bytes: usize,
    /// The axes of an operand or a result that end with the count.
    pub counted: VarSet,
    /// Whether its strides follow from those, as they do if it is row-major.
    pub has_scaled_strides: bool,
    /// Whether it is scratch of which updates use only the elements that they have written.
    pub is_blank: bool,
    /// If its elements are the words of its operand's.
    pub words: Option<WordView>,
}

impl Buffer {
    /// Whether [`Operation::LookUp`] may read it.
    pub fn is_table(&self) -> bool {
        matches!(self.held[..], [length] if length >= TABLE_LENGTH)
            && self.held == self.shape
            && self.strides[..] == [4]
            && self.element.bytes() == 4
            && self.counted.is_empty()
    }

    /// The element type and the shape of what it lies over.
    pub fn source(&self) -> (ElementType, Sizes) {
        self.words.map_or((self.element, self.shape.clone()), |own| {
            (own.element, own.source_shape(&self.shape))
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Operand(usize),
    Result(usize),
    /// At this offset among the shared temporaries.
    Shared(usize),
    /// Likewise, but it holds only the current slice of `axis`.
    Slice {
        offset: usize,
        axis: usize,
    },
    /// In a worker's scratch, for one tile. It has an axis along each of its kernel's.
    Tile {
        offset: usize,
        axes: SmallVec<[usize; 4]>,
    },
    /// In a worker's scratch, for blocks of a GEMM's matrix.
    Packed(usize),
}

#[derive(Clone)]
pub struct Returned {
    pub name: String,
    pub buffer: usize,
}

/// Kernels that all run on one slice of their first axis, and then on the next.
#[derive(Clone)]
pub struct Slicing {
    pub kernels: std::ops::Range<usize>,
    pub extent: usize,
    pub size: usize,
    /// The buffers that hold only a slice.
    pub buffers: Vec<usize>,
}

/// One of the loops that a kernel cuts into tiles.
#[derive(Clone, Copy)]
pub struct Axis {
    /// Under a slicing, the first is that of a slice.
    pub range: Range,
    /// The length of a tile.
    pub size: usize,
    /// As planned: the length of a tile, how many there are, and what their length is a multiple of.
    pub planned: [usize; 3],
}

impl Axis {
    #[inline]
    pub fn tiles(&self) -> usize {
        self.range.end.div_ceil(self.size)
    }
}

/// Steps that run tile by tile.
#[derive(Clone)]
pub struct Kernel {
    /// From the slowest.
    pub axes: SmallVec<[Axis; 4]>,
    /// How many tasks there are, which run in any order and on any thread.
    pub tasks: usize,
    /// How many consecutive tiles make up a task; 1 unless a reduction is carried along the last axis.
    pub turns: usize,
    /// If more than 1, it is one nest and has no axes. Each task runs all of that, and skips the rows
    /// of the output that another owns, by their position in the nest's first lookup.
    pub owners: usize,
    pub workers: usize,
    pub steps: Vec<Step>,
    /// A worker's tiles and packed blocks, and after those its staging buffers or a sort's keys.
    pub tile_bytes: usize,
    pub staging_bytes: usize,
    /// The buffer of a new result, if several workers will write to each of its pages.
    pub shared_pages: Option<usize>,
}

#[derive(Clone)]
pub struct Step {
    pub ranges: Ranges,
    /// Its variable for each of the kernel's axes.
    pub tiled: SmallVec<[Var; 4]>,
    /// For each of those, how far it runs past the end of a tile.
    pub halos: SmallVec<[usize; 4]>,
    pub written: Written,
    /// Whether that is a tile's buffer, which it is the first to use.
    pub opens_tile: bool,
    /// Points at which any of these is negative may be skipped.
    pub guard: Vec<Limit>,
    /// The variables that it takes one value of at a time, to skip more.
    pub keys: SmallVec<[Var; 2]>,
    /// The buffer of a `bool` without which its work is skipped.
    pub flag: Option<usize>,
    /// Fill the outputs with the reduction's identity, or with what a map holds outside its guard.
    pub clear: Vec<Nest>,
    /// Points at which any of these is negative need not be filled.
    pub reach: Vec<Limit>,
    /// A reduced variable that is tiled: its first tile clears the output, and each adds to it.
    pub carried: Option<Var>,
    pub work: Work,
}

/// An affine function, plus any integer from a table times its sign.
#[derive(Clone)]
pub struct Limit {
    pub affine: Affine,
    pub table: Option<(Access, i64)>,
}

/// What all of a step's work writes. A recurrence may write more.
#[derive(Clone)]
pub struct Written {
    pub buffer: usize,
    /// As in an [`Access`], but without the axis of a buffer's planes.
    pub positions: Vec<Option<Affine>>,
    /// The variables from here on are reduced.
    pub kept: usize,
    /// Whether it may write an element twice, or leave one as it was.
    pub is_update: bool,
}

#[derive(Clone)]
pub enum Work {
    /// Nests whose domains partition the step's box.
    Nests(Vec<Nest>),
    Gemm(Box<Gemm>),
    Scan {
        scan: Scan,
        along: Var,
        ty: ComputeType,
        input: Access,
        output: Access,
    },
    /// With the buffers of the fault's first point and of its culprit.
    Check(Fault, [usize; 2]),
}

/// `buffer + offset + Σ stride * variable`; with no buffer, the sum is itself the value.
#[derive(Clone)]
pub struct Access {
    pub buffer: Option<usize>,
    pub offset: i64,
    pub strides: Strides,
    /// The parameters that move it, each with its stride.
    pub shifts: SmallVec<[(usize, i64); 1]>,
    /// What those come from: the position on each axis, unless it is computed and clamped.
    pub positions: Vec<Option<Affine>>,
}

/// A position that is read once for each call of a microkernel, and moves a slot's address.
#[derive(Clone)]
pub struct Lookup {
    pub slot: usize,
    /// The access that holds the position.
    pub access: usize,
    pub element: ElementType,
    /// Of the axis that it is clamped to.
    pub length: usize,
    pub stride: i64,
}

/// A slot that the microkernel cannot use as it lies, and so goes through a dense buffer.
#[derive(Clone)]
pub struct Staging {
    pub slot: usize,
    pub offset: usize,
    pub bytes: usize,
    pub unit: usize,
    /// Whether only a block's first row is read, as it is of what a recurrence carries.
    pub is_one_row: bool,
    /// The transfers before and after the microkernel.
    pub load: Option<usize>,
    pub store: Option<usize>,
}

#[derive(Clone)]
pub enum Body {
    Microkernel(usize),
    /// A transfer from slot 1 to slot 0.
    Copy(usize),
    /// A transfer of one value to all of slot 0.
    Fill(usize, Scalar),
}

/// Variables that are collapsed into one loop, from the innermost. All but the last run whole.
#[derive(Clone, Debug, Default)]
pub struct Loop(pub SmallVec<[Var; 4]>);

impl Loop {
    pub fn vars(&self) -> VarSet {
        self.0.iter().copied().collect()
    }

    #[inline]
    pub fn count(&self, ranges: &[Range]) -> usize {
        self.0.iter().map(|&var| ranges[var].len()).product()
    }

    /// The stride from one of its points to the next.
    #[inline]
    pub fn stride(&self, strides: &[i64]) -> i64 {
        self.0.first().map_or(0, |&var| strides[var])
    }

    /// Its most points, given the longest that each variable's range gets.
    pub fn longest(&self, lengths: &[usize]) -> usize {
        self.0.iter().map(|&var| lengths[var]).product()
    }

    /// Whether all of its points are one stride apart.
    pub fn is_even(&self, strides: &[i64], lengths: &[usize]) -> bool {
        let continues = |pair: &[Var]| {
            strides[pair[0]].checked_mul(lengths[pair[0]] as i64) == Some(strides[pair[1]])
        };
        self.0.windows(2).all(continues)
    }

    /// How far an address is from its start at each point of a block with these `lengths`.
    pub fn offsets(&self, strides: &[i64], lengths: &[usize]) -> Vec<i64> {
        self.0.iter().fold(vec![0], |inner, &var| {
            let moves = (0..lengths[var] as i64).map(|step| step.wrapping_mul(strides[var]));
            moves.flat_map(|by| inner.iter().map(move |own| by.wrapping_add(*own))).collect()
        })
    }

    /// How far it moves after each of those.
    pub fn steps(&self, strides: &[i64], lengths: &[usize]) -> Box<[i64]> {
        let offsets = self.offsets(strides, lengths);
        offsets.windows(2).map(|pair| pair[1] - pair[0]).chain([0]).collect()
    }
}

/// Loops round a microkernel, which covers rows by lanes.
#[derive(Clone)]
pub struct Nest {
    pub domain: Ranges,
    /// The step's variables that it does not loop over.
    pub ignored: VarSet,
    /// From the outermost.
    pub outer: SmallVec<[Var; 6]>,
    pub rows: Loop,
    pub lanes: Loop,
    /// The most rows and lanes for one call of the microkernel.
    pub block: (usize, usize),
    /// The rows are cut into this many runs, and the microkernel takes a row of each at a time.
    pub streams: usize,
    /// The microkernel's slots, the outputs first; then the accesses of lookups.
    pub accesses: Vec<Access>,
    /// For each access: its step between rows, its step between lanes, and how far to prefetch.
    pub steps: Vec<[i64; 3]>,
    pub lookups: Vec<Lookup>,
    pub staged: Vec<Staging>,
    pub constants: Vec<Scalar>,
    pub body: Body,
    /// If its rows are short: how many a vector holds, and the [`Microkernel::bundled`] for those.
    pub bundle: Option<(usize, usize)>,
    /// The microkernels that take several turns of the last outer loop at once, from the most turns.
    pub jams: SmallVec<[usize; 3]>,
}

/// How a GEMM is cut into blocks, so that one block of B stays in cache.
#[derive(Clone)]
pub struct Blocking {
    /// Loops with their steps: over the blocks of B, and within each over the blocks of A.
    pub loops: [SmallVec<[(Var, usize); 6]>; 2],
    pub rows: Loop,
    pub lanes: Loop,
    pub depth: Loop,
    /// The longest that each variable's range gets in a block.
    pub lengths: Sizes,
    /// If B streams from memory as it lies: how many steps ahead to prefetch.
    pub streamed_depth: Option<usize>,
    /// Complex numbers are multiplied as pairs of this type.
    pub parts: Option<ComputeType>,
}

/// A reduction of `f(A[row, depth], B[depth, lane])`. A is broadcast, and B fills vectors.
#[derive(Clone)]
pub struct Gemm {
    pub blocking: Blocking,
    /// The variables from here on are reduced.
    pub kept: usize,
    pub output: Access,
    pub matrices: [Matrix; 2],
    /// How far A moves after each step of a block's depth, unless that is constant.
    pub uneven_steps: Option<Box<[i64]>>,
    pub constants: Vec<Scalar>,
    pub microkernel: usize,
}

#[derive(Clone)]
pub struct Matrix {
    pub access: Access,
    pub packing: Option<Packing>,
}

/// Computes a block of a matrix into a dense buffer.
#[derive(Clone)]
pub struct Packing {
    pub nests: Vec<Nest>,
    pub block_bytes: usize,
    /// How many blocks are kept for later tiles; 0 if none can be.
    pub kept_blocks: usize,
    /// The number of its first kept block among those of the kernel.
    pub first_block: usize,
    /// The variables that the matrix depends on.
    pub vars: SmallVec<[Var; 6]>,
}

/// How many keys an `argtop` holds while it looks for this many.
pub fn candidates(wanted: usize) -> usize {
    wanted.saturating_mul(2).max(32)
}

impl Program {
    /// All of its scratch, if the executors need `register_bytes` of their own in each worker.
    pub fn workspace_bytes(&self, register_bytes: usize) -> usize {
        let each =
            |kernel: &Kernel| kernel.worker_bytes(register_bytes).saturating_mul(kernel.workers);
        self.shared_bytes.saturating_add(self.kernels.iter().map(each).fold(0, usize::max))
    }
}

impl Kernel {
    #[inline]
    pub fn worker_bytes(&self, register_bytes: usize) -> usize {
        self.tile_bytes.saturating_add(self.staging_bytes).saturating_add(register_bytes)
    }
}

impl Nest {
    /// Whether every access to its output is to the one row that its first lookup gives.
    pub fn looks_up_its_output(&self) -> bool {
        let Some(first) = self.lookups.first().filter(|first| first.slot == 0) else {
            return false;
        };
        let key = |own: &Lookup| {
            let table = &self.accesses[own.access];
            (table.buffer, &table.positions, own.length, own.stride)
        };
        let mut slots = (0..self.accesses.len())
            .filter(|&slot| self.accesses[slot].buffer == self.accesses[0].buffer);
        slots.all(|slot| self.lookups.iter().any(|own| own.slot == slot && key(own) == key(first)))
    }
}

impl Step {
    /// Its own nests, and those that clear its output and pack its matrices.
    pub fn nests(&self) -> impl Iterator<Item = &Nest> {
        let (own, matrices): (&[Nest], &[Matrix]) = match &self.work {
            Work::Nests(nests) => (nests, &[]),
            Work::Gemm(gemm) => (&[], &gemm.matrices),
            _ => (&[], &[]),
        };
        let packing = matrices.iter().flat_map(|matrix| &matrix.packing);
        self.clear.iter().chain(packing.flat_map(|packing| &packing.nests)).chain(own)
    }

    pub(crate) fn packings_mut(&mut self) -> impl Iterator<Item = &mut Packing> {
        let matrices: &mut [Matrix] = match &mut self.work {
            Work::Gemm(gemm) => &mut gemm.matrices,
            _ => &mut [],
        };
        matrices.iter_mut().flat_map(|matrix| &mut matrix.packing)
    }

    /// What its keys take, if it sorts.
    pub(crate) fn key_bytes(&self) -> Option<usize> {
        let keys = match self.work {
            Work::Scan { scan: Scan::Argsort, along, .. } => {
                let length = self.ranges[along].len();
                length.max(length.min(NETWORK_LENGTH) * NETWORK_LINES * 8 / SORT_KEY_BYTES)
            }
            Work::Scan { scan: Scan::Argtop, along, .. } => candidates(self.ranges[along].len()),
            _ => return None,
        };
        Some(keys.saturating_mul(SORT_KEY_BYTES))
    }

    /// What its staging buffers or a sort's keys take.
    pub(crate) fn staging_bytes(&self) -> usize {
        if let Some(bytes) = self.key_bytes() {
            return bytes.checked_next_multiple_of(ALIGN).unwrap_or(usize::MAX);
        }
        let staged = self.nests().flat_map(|nest| &nest.staged);
        staged.map(|staging| staging.offset + staging.bytes).fold(0, usize::max)
    }
}
