//! From a block with loops to a [`Routine`]: loops round *segments*, each of which is one graph.
//!
//! [`compile`] lists the passes. Four rewrite the block: `distribute` moves out of a loop what need not
//! wait for its state, `delay_updates` makes a GEMM of several steps of an elimination, `tile_time` keeps a
//! stencil in cache for several steps, and `copies` lays out what every step passes over. Then `liveness`
//! drops the tapes and the fills that nothing needs, and
//! `independent` finds an axis whose tiles can each run a loop by themselves. `storage` gives a buffer to
//! what segments share, and `plan` has the back end compile each segment once, with the loops' counters
//! as its parameters.

mod copies;
mod delay_updates;
mod distribute;
mod explain;
mod facts;
mod independent;

mod liveness;
mod plan;
mod routine;
mod storage;
mod tile_time;

#[cfg(any(test, feature = "cluster"))]
pub(crate) use self::facts::origins_read;
pub use self::routine::{Buffer, Executor, Limit, Loop, Part, Role, Routine, Tiles};
use crate::build::check_visits;
use crate::error::Result;
use crate::graph::{Graph, Recurrence};
use crate::{Bound, Source};

/// What the passes need to know of the device.
#[derive(Clone, Copy)]
pub struct Machine {
    /// As for [`build`](crate::build).
    pub adds_in_f64: bool,
    /// What a call may take, besides twice what it must hold.
    pub scratch_bytes: usize,
    /// None for a device that takes whole tensors at each step.
    pub cores: Option<Cores>,
}

#[derive(Clone, Copy)]
pub struct Cores {
    pub count: usize,
    /// The largest cache that each has to itself.
    pub cache_bytes: usize,
    /// The least number of points that repays the start of a step.
    pub step_points: usize,
}

/// Statements that run together, for a back end to compile.
pub struct Segment {
    pub graph: Graph,
    /// If it is all the steps of a loop at once. The graph then has no stages.
    pub recurrence: Option<Recurrence>,
    /// Whether it runs at each step of a loop, and whether on one tile while other threads have theirs.
    pub is_repeated: bool,
    pub is_tiled: bool,
}

/// Is given each segment, and a call that has the routine's buffers after its operands.
pub type BackEnd<'a, P> = dyn FnMut(&Bound<'_>, Segment) -> Result<P> + 'a;

pub fn compile<P>(
    bound: &Bound<'_>,
    machine: &Machine,
    back_end: &mut BackEnd<'_, P>,
) -> Result<Routine<P>> {
    check_visits(bound)?;
    let mut source = Source::new(distribute::distribute(bound, machine));
    for pass in [delay_updates::delay_updates, tile_time::tile_time, copies::copy_for_speed] {
        let Some(cores) = machine.cores else { break };
        if let Some(block) = pass(&Bound::new(&source, bound.signature)?, cores) {
            source = Source::new(block);
        }
    }
    let is_in_order = |id| source.block.inputs(id).into_iter().all(|input| input < id);
    debug_assert!(
        liveness::live_statements(&source.block).into_iter().all(is_in_order),
        "{}",
        source.block
    );
    let bound = Bound::new(&source, bound.signature)?;
    let items = bound.block.items(liveness::needed_statements(&bound));
    let tilings = machine.cores.map(|cores| independent::find_tilings(&bound, &items, cores));
    let tilings = tilings.unwrap_or_default();
    let storage = storage::assign(&bound, &items, &tilings)?;
    plan::plan(&bound, machine, (&items, &tilings), storage, back_end)
}
