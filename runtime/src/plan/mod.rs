//! From a graph to a program for the CPU. Every rule here is general: none knows a workload.
//!
//! The passes, in order:
//!
//! 1. `refine` drops dead values and splits long folds. `hoist` takes work out of broadcasts,
//!    `counting` moves index arithmetic into floats, and `transpose` has several stages share one
//!    transposed copy of an operand.
//! 2. `layout` picks the axis order of temporaries and the two sides of each product.
//! 3. `group` fuses values into kernels that share their outer loops, and `band` slices what
//!    is huge and passes between kernels, unless `merge` can make them one.
//! 4. `mask` finds the index conditions outside which a stage need not run.
//! 5. `tile` sizes each kernel's tiles, and so its per-thread scratch.
//! 6. `assemble` has `place` find room for each value, and `step` turn each stage into `nest`s or
//!    a blocked `product`. A nest picks its `loops` and builds its leaf with the `slots` that
//!    feed it, each at an `address`, and that may do its `casts`.

mod address;
mod assemble;
mod band;
mod casts;
mod counting;
mod explain;
mod group;
mod hoist;
mod layout;
mod loops;
mod mask;
mod merge;
mod nest;
mod place;
mod product;
mod refine;
mod scale;
mod slots;
mod step;
mod tile;
mod transpose;

use smallvec::SmallVec;

use self::assemble::Assembler;
pub(crate) use self::explain::explain;
use self::group::Group;
pub use self::scale::shrink_thresholds;
use crate::arguments::Arguments;
use crate::cpu::program::{Program, Strides};
use crate::error::Result;
use crate::graph::{self, Affine, ExprId, Graph, Home, Source, ValueId, Var, VarSet};

/// A variable with fewer values cannot fill a vector.
const SHORT: usize = 8;
/// A tensor of this size is not in a core's own caches.
const STREAMED_BYTES: usize = 1 << 20;

struct Planner<'a> {
    source: &'a Source,
    arguments: &'a Arguments<'a>,
    threads: usize,
    graph: Graph,
    /// The computed values that are needed, in the order in which they run.
    order: Vec<ValueId>,
    /// For each value.
    facts: Vec<Facts>,
    groups: Vec<Group>,
    bands: Vec<band::Band>,
}

/// What the passes decide about a value.
#[derive(Clone, Default)]
struct Facts {
    /// The values that its stage loads.
    inputs: SmallVec<[ValueId; 4]>,
    readers: SmallVec<[ValueId; 4]>,
    /// Its axes from the outermost in memory, if it is a temporary.
    axis_order: SmallVec<[usize; 6]>,
    /// Of its axes: as if stored whole, until `assemble` shrinks scratch to a tile.
    strides: Strides,
    /// If it is a product: the side that is broadcast by rows, and the side that fills lanes.
    sides: Option<[ExprId; 2]>,
    /// Whether it holds the parts of a sum that was split for the threads, which fusing would undo.
    is_shared_out: bool,
    /// Its stage may skip the points at which this is negative.
    guard: Option<Affine>,
    /// Whether that is because its readers skip them.
    skips_unread: bool,
    /// What a map holds at those points, if they are read.
    fill: Option<f64>,
}

/// How a load's address follows the loop variables.
struct Motion {
    strides: Strides,
    /// The variables of positions that are not affine.
    gathered: VarSet,
    /// The bytes of one element.
    unit: isize,
}

impl Motion {
    fn vars(&self) -> VarSet {
        (0..self.strides.len()).filter(|&var| self.strides[var] != 0).collect::<VarSet>()
            | self.gathered
    }

    fn is_contiguous(&self, var: Var) -> bool {
        self.strides[var] == self.unit && !self.gathered.contains(var)
    }
}

pub(crate) fn program(
    source: &Source,
    arguments: &Arguments<'_>,
    threads: usize,
) -> Result<Program> {
    Assembler::new(Planner::new(source, arguments, threads)?).program()
}

impl<'a> Planner<'a> {
    fn new(source: &'a Source, arguments: &'a Arguments<'a>, threads: usize) -> Result<Self> {
        crate::cpu::check_choice()?;
        let graph = graph::build(source, arguments, true)?;
        let mut planner = Self {
            source,
            arguments,
            threads,
            graph,
            order: Vec::new(),
            facts: Vec::new(),
            groups: Vec::new(),
            bands: Vec::new(),
        };
        planner.refine();
        planner.lay_out();
        planner.group();
        planner.find_bands();
        planner.find_guards();
        planner.size_tiles();
        Ok(planner)
    }

    fn facts(&self, id: ValueId) -> &Facts {
        &self.facts[id.get()]
    }

    /// Whether a later statement writes into its memory.
    fn is_updated(&self, id: ValueId) -> bool {
        self.graph.is_updated_by(id, self.order.iter().copied())
    }

    /// The size of a value stored whole.
    fn bytes(&self, id: ValueId) -> usize {
        let value = self.graph.value(id);
        value.shape.iter().fold(value.element.bytes(), |bytes, &size| bytes.saturating_mul(size))
    }

    fn motion(&self, value: ValueId, positions: &[ExprId], vars: usize) -> Motion {
        let unit = self.graph.value(value).element.bytes() as isize;
        let mut motion =
            Motion { strides: smallvec::smallvec![0; vars], gathered: VarSet::EMPTY, unit };
        for (&position, &stride) in
            positions.iter().zip(&self.facts(self.graph.storage(value)).strides)
        {
            let Some(affine) = self.graph.exprs.as_affine(position) else {
                motion.gathered = motion.gathered | self.graph.exprs[position].vars;
                continue;
            };
            for &(var, coefficient) in &affine.terms {
                motion.strides[var] =
                    motion.strides[var].wrapping_add(stride.wrapping_mul(coefficient as isize));
            }
        }
        motion
    }

    fn motions(&self, roots: &[ExprId], vars: usize) -> impl Iterator<Item = Motion> + use<'_, 'a> {
        self.graph.loads(roots).map(move |(value, positions)| self.motion(value, positions, vars))
    }

    /// Whether `id` can wait until `later` runs: no write until then, or by `later` itself,
    /// changes its inputs.
    fn can_wait_for(&self, id: ValueId, later: ValueId) -> bool {
        let end = self.order.iter().position(|&other| other == later).map_or(0, |at| at + 1);
        self.order[..end].iter().rev().take_while(|&&other| other != id).all(|&other| {
            match self.graph.value(other).home {
                Home::Version(storage) => {
                    self.facts(id).inputs.iter().all(|&input| self.graph.storage(input) != storage)
                }
                _ => true,
            }
        })
    }
}
