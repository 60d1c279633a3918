//! From a graph to a program for a GPU.
//!
//! [`compile`] lists the passes. Those in `plan` gather the stages into groups, `kernel` writes each
//! group as a [`shader`] with the help of `scalar`, and `assemble` makes those a [`program`].

mod assemble;
mod copies;
mod explain;
mod kernel;
pub mod limits;
mod plan;
pub mod program;
mod scalar;
pub mod shader;
mod tiling;

use indicial_ir::TensorId;

pub use self::copies::{joined, zeros};
use self::limits::Limits;
pub use self::plan::Layout;
use self::plan::{Group, Planner};
use self::program::Program;
use crate::error::Result;
use crate::graph::{Graph, Recurrence};

/// The device, and how the operands lie on it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub limits: &'a Limits,
    pub allows_tf32: bool,
    pub operands: &'a [Layout],
}

/// A program, with the decisions that led to it.
pub struct Compilation {
    pub program: Program,
    graph: Graph,
    groups: Vec<Group>,
    recurrence: Option<Recurrence>,
}

/// `label` names a statement in an error. `show` is given the graph after each pass that changes it.
pub fn compile(
    (mut graph, recurrence): (Graph, Option<Recurrence>),
    Target { limits, allows_tf32, operands }: Target<'_>,
    label: &dyn Fn(TensorId) -> String,
    show: &mut dyn FnMut(&'static str, &Graph),
) -> Result<Compilation> {
    let mut planner = Planner { graph: &mut graph, limits, allows_tf32, operands, label };
    planner.inline();
    show("inline", planner.graph);
    let swept = planner.recompute();
    show("recompute", planner.graph);
    planner.split(&swept);
    show("split", planner.graph);
    let groups = planner.fuse();
    let program = planner.assemble(&groups, recurrence.as_ref())?;
    Ok(Compilation { program, graph, groups, recurrence })
}
