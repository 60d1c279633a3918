//! From a graph to the groups of values that become a GPU's kernels.
//!
//! `inline` computes cheap maps where they are read, since arithmetic is cheaper than memory.
//! `recompute` copies the scores of attention for each reduction of its gradient.
//! `split` cuts what is too long or reads too many buffers for one kernel.
//! `fuse` gathers values into groups, each with a form of kernel.

mod fuse;
mod inline;
mod layout;
mod recompute;
mod split;

use indicial_ir::{ElementType, TensorId};

pub use self::fuse::{Form, Group, Member};
pub use self::layout::{Addressing, Layout};
use super::limits::Limits;
use super::scalar;
use super::tiling::tile_bytes;
use crate::graph::{Action, Dataflow, ExprId, Graph, Home, Kind, Stage, Value, ValueId};

/// A GEMM needs this many rows, columns and terms to repay its tiles.
pub const LEAST_TILED: usize = 8;

/// The graph, and what the passes need to know of the device.
pub struct Planner<'a> {
    pub graph: &'a mut Graph,
    pub limits: &'a Limits,
    pub allows_tf32: bool,
    pub operands: &'a [Layout],
    /// Names a statement in an error.
    pub label: &'a dyn Fn(TensorId) -> String,
}

impl Planner<'_> {
    /// Working memory for the kernels of `owner`.
    pub fn scratch(&mut self, owner: ValueId, element: ElementType, count: usize) -> ValueId {
        let statement = self.graph.value(owner).statement;
        self.graph.push(Value {
            shape: [count][..].into(),
            element,
            home: Home::Temporary,
            stage: None,
            statement,
        })
    }

    /// The error for a kernel of `root` that the device cannot run.
    pub fn refuse(&self, root: ValueId, reason: impl std::fmt::Display) -> crate::Error {
        let label = (self.label)(self.graph.value(root).statement);
        crate::Error::new(format_args!("cannot compute {label}: {reason}"))
    }

    /// Whether it is a temporary map or reduction that another kernel could compute in passing.
    fn is_movable(&self, flow: &Dataflow, id: ValueId) -> bool {
        self.graph.value(id).home == Home::Temporary && self.is_computable_elsewhere(flow, id)
    }

    /// Likewise for a result too, which that kernel would have to store.
    fn is_computable_elsewhere(&self, flow: &Dataflow, id: ValueId) -> bool {
        let value = self.graph.value(id);
        let is_own = matches!(value.home, Home::Temporary | Home::Result(_));
        let Some(stage) = value.stage.as_ref().filter(|_| is_own) else { return false };
        let is_plain = |&at: &ExprId| {
            self.graph.exprs.as_var(at).is_some() || self.graph.exprs[at].vars.is_empty()
        };
        matches!(stage.action, Action::Map | Action::Reduce(_))
            && stage.target.iter().all(is_plain)
            && self.looping(&[stage.body]).is_none()
            && self.graph.faults.iter().all(|fault| id != fault.first && id != fault.culprit)
            && !flow.is_updated(id)
            && !self.graph.tables.contains(&id)
    }

    /// Whether `id`, as it now stands, can wait until `later` runs.
    fn can_wait(&self, flow: &Dataflow, id: ValueId, later: ValueId) -> bool {
        flow.can_wait(self.graph, id, &self.graph.inputs(&[self.graph.stage(id).body]), later)
    }

    /// An operation with a loop of its own, where the device limits the turns of loops.
    fn looping(&self, roots: &[ExprId]) -> Option<ExprId> {
        let exprs = &self.graph.exprs;
        self.limits.turns?;
        exprs.reachable(roots).into_iter().rev().find(|&id| match exprs[id].kind {
            Kind::Apply(primitive, _) => scalar::turns(primitive, exprs[id].ty) > 0,
            _ => false,
        })
    }

    /// The matrices of a stage that runs as a tiled GEMM.
    fn matrices(&self, stage: &Stage) -> Option<[ExprId; 2]> {
        let (matrices, exprs) = (self.graph.gemm_matrices(stage)?, &self.graph.exprs);
        let [a, b] = matrices.map(|matrix| exprs[matrix].vars);
        let spans = [a.without(b), b.without(a), stage.reduced_vars()];
        let fits = tile_bytes(exprs[stage.body].ty) <= self.limits.shared_bytes;
        (fits && spans.iter().all(|&vars| stage.volume_of(vars) >= LEAST_TILED)).then_some(matrices)
    }

    /// Whether it is a temporary that a tiled GEMM computes.
    fn is_gemm(&self, id: ValueId) -> bool {
        self.graph.value(id).stage.as_ref().is_some_and(|stage| self.matrices(stage).is_some())
    }
}
