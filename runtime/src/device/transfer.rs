//! Making and copying tensors on any device, with their types erased. No device means main memory.

use indicial_compiler::Split;
use indicial_ir::ElementType;

use super::{Destination, Remote};
use crate::Error;
use crate::arguments::Input;
use crate::error::Result;
use crate::site::{Output, site};

#[cfg_attr(
    not(feature = "mpi"),
    allow(clippy::only_used_in_recursion, reason = "a cluster uses it")
)]
pub fn zeros(
    on: Option<&Remote>,
    element: ElementType,
    shape: &[usize],
    destination: Destination<'_>,
) -> Result<Output> {
    match on {
        None => Output::zeros(element, shape),
        Some(Remote::Gpu(gpu)) => gpu.engine.zeros(gpu, element, shape).map(Output::from),
        Some(Remote::Tape(tape)) => tape.constant(zeros(tape.base(), element, shape, destination)?),
        #[cfg(feature = "mpi")]
        Some(Remote::Cluster(cluster)) => cluster.zeros(element, shape, destination),
    }
}

/// With the shape of another tensor, and placed as that is.
pub fn zeros_like(like: &Input<'_>, element: ElementType) -> Result<Output> {
    zeros(like.remote(), element, like.shape(), Destination::Like(split_of(like).as_ref()))
}

/// A row-major copy, on the device of another tensor and placed as that is.
pub fn copy_like(like: &Input<'_>, from: &Input<'_>) -> Result<Output> {
    placed_copy(like.remote(), from, Destination::Like(split_of(like).as_ref()))
}

/// A row-major copy.
pub fn copy(to: Option<&Remote>, from: &Input<'_>) -> Result<Output> {
    placed_copy(to, from, Destination::Any)
}

#[cfg_attr(
    not(feature = "mpi"),
    allow(clippy::only_used_in_recursion, reason = "a cluster uses it")
)]
pub fn placed_copy(
    to: Option<&Remote>,
    from: &Input<'_>,
    destination: Destination<'_>,
) -> Result<Output> {
    match (to, from.remote()) {
        #[cfg(feature = "mpi")]
        (Some(Remote::Cluster(cluster)), at) if to == at => cluster.copy(from, destination),
        (to, at) if to == at => join(to, std::slice::from_ref(from), 0, from.shape()),
        (Some(Remote::Tape(tape)), Some(at @ Remote::Tape(_))) if !tape.stands_on(at) => {
            Err(Error::new("the tensor is on another tape; `to_cpu` makes a constant of it"))
        }
        // What is already on a tape's base keeps its parts.
        (Some(Remote::Tape(tape)), Some(at)) if tape.stands_on(at) => {
            tape.constant(copy(tape.base(), from)?)
        }
        (Some(Remote::Tape(tape)), _) => {
            tape.constant(placed_copy(tape.base(), from, destination)?)
        }
        (_, Some(Remote::Tape(tape))) => {
            tape.read(from, |elements| placed_copy(to, elements, destination))
        }
        #[cfg(feature = "mpi")]
        (None, Some(Remote::Cluster(cluster))) => cluster.gather(from),
        #[cfg(feature = "mpi")]
        (Some(Remote::Cluster(cluster)), None | Some(Remote::Gpu(_))) => {
            cluster.share_out(from, destination)
        }
        #[cfg(feature = "mpi")]
        (Some(Remote::Cluster(cluster)), Some(Remote::Cluster(other))) => {
            cluster.adopt(other, from, destination)
        }
        (Some(Remote::Gpu(gpu)), None) => gpu.engine.upload(gpu, from).map(Output::from),
        (None, Some(Remote::Gpu(gpu))) => {
            let mut copy = Output::zeros(from.element(), from.shape())?;
            gpu.engine.download(from, &copy.input_mut()).map(|()| copy)
        }
        _ => placed_copy(to, &copy(None, from)?.input(), destination),
    }
}

/// Copies `parts`, which are `on` the device, end to end along `axis` into a tensor of this `shape`.
pub fn join(
    on: Option<&Remote>,
    parts: &[Input<'_>],
    axis: usize,
    shape: &[usize],
) -> Result<Output> {
    let mut joined = match (on, parts) {
        (Some(Remote::Gpu(gpu)), _) => {
            return gpu.engine.join(gpu, parts, axis, shape).map(Output::from);
        }
        (Some(Remote::Tape(tape)), _) => return tape.join(parts, axis, shape),
        (None, [only]) if only.is_row_major() => return Output::copy_of(only),
        (None, _) => Output::zeros(parts[0].element(), shape)?,
        #[cfg(feature = "mpi")]
        (Some(Remote::Cluster(cluster)), _) => cluster.room_for(parts, axis, shape)?,
    };
    let mut start = 0;
    for part in parts {
        assign(joined.input_mut().slab(axis, &mut start, part.shape()), part.shared())?;
    }
    Ok(joined)
}

pub fn assign(to: Input<'_>, from: Input<'_>) -> Result<()> {
    site!(to[..] = from[..];).call([("to", to), ("from", from)], &mut [])
}

pub fn add(total: Input<'_>, term: Input<'_>) -> Result<()> {
    site!(total[..] += term[..];).call([("total", total), ("term", term)], &mut [])
}

/// Adds one gradient to another of as many elements. On a cluster the sum may stay unsettled.
pub fn accumulate(total: &mut Output, term: Output) -> Result<()> {
    #[cfg(feature = "mpi")]
    if let Some(Remote::Cluster(cluster)) = term.input().remote() {
        return cluster.clone().accumulate(total, term);
    }
    let count = [term.input().count()];
    add(total.input_mut().reshaped(&count), term.input().reshaped(&count))
}

/// Makes whole those gradients of which each process of a cluster has only a term.
#[cfg_attr(not(feature = "mpi"), expect(unused_variables, reason = "only a cluster has terms"))]
pub fn settle<'t>(
    on: Option<&Remote>,
    gradients: impl IntoIterator<Item = &'t mut Output>,
) -> Result<()> {
    match on {
        #[cfg(feature = "mpi")]
        Some(Remote::Cluster(cluster)) => cluster.settle(gradients),
        _ => Ok(()),
    }
}

/// How it is shared out, if it is on a cluster and is not whole there.
pub fn split_of(input: &Input<'_>) -> Option<Split> {
    match input.remote()? {
        #[cfg(feature = "mpi")]
        Remote::Cluster(_) => crate::cluster::transfer::split(input),
        _ => None,
    }
}
