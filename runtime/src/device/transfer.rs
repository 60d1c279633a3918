//! Making and copying tensors on any device, with their types erased. No device means main memory.

use indicial_ir::ElementType;

use super::Remote;
use crate::Error;
use crate::arguments::Input;
use crate::error::Result;
use crate::site::{Output, site};

pub fn zeros(on: Option<&Remote>, element: ElementType, shape: &[usize]) -> Result<Output> {
    match on {
        None => Output::zeros(element, shape),
        Some(Remote::Gpu(gpu)) => gpu.engine.zeros(gpu, element, shape).map(Output::from),
        Some(Remote::Tape(tape)) => tape.constant(zeros(tape.base(), element, shape)?),
    }
}

/// A row-major copy.
pub fn copy(to: Option<&Remote>, from: &Input<'_>) -> Result<Output> {
    match (to, from.remote()) {
        (to, at) if to == at => join(to, std::slice::from_ref(from), 0, from.shape()),
        (Some(Remote::Tape(tape)), Some(at @ Remote::Tape(_))) if !tape.stands_on(at) => {
            Err(Error::new("the tensor is on another tape; `to_cpu` makes a constant of it"))
        }
        (Some(Remote::Tape(tape)), _) => tape.constant(copy(tape.base(), from)?),
        (_, Some(Remote::Tape(tape))) => tape.read(from, |elements| copy(to, elements)),
        (Some(Remote::Gpu(gpu)), None) => gpu.engine.upload(gpu, from).map(Output::from),
        (None, Some(Remote::Gpu(gpu))) => {
            let mut copy = Output::zeros(from.element(), from.shape())?;
            gpu.engine.download(from, &copy.input_mut()).map(|()| copy)
        }
        _ => copy(to, &copy(None, from)?.input()),
    }
}

/// Copies `parts`, which are `on` the device, end to end along `axis` into a tensor of this `shape`.
pub fn join(
    on: Option<&Remote>,
    parts: &[Input<'_>],
    axis: usize,
    shape: &[usize],
) -> Result<Output> {
    match (on, parts) {
        (Some(Remote::Gpu(gpu)), _) => gpu.engine.join(gpu, parts, axis, shape).map(Output::from),
        (Some(Remote::Tape(tape)), _) => tape.join(parts, axis, shape),
        (None, [only]) if only.is_row_major() => Output::copy_of(only),
        (None, _) => {
            let (mut joined, mut start) = (Output::zeros(parts[0].element(), shape)?, 0);
            for part in parts {
                let room = joined.input_mut().slab(axis, &mut start, part.shape());
                site!(to[..] = from[..];)
                    .call([("to", room), ("from", part.reborrow())], &mut [])?;
            }
            Ok(joined)
        }
    }
}
