//! The devices that keep their tensors in buffers.

use std::sync::Arc;

use crate::arguments::Input;
use crate::error::Result;
use crate::tape::Recorder;
use crate::{Error, Gpu};

#[derive(Clone, Debug)]
pub enum Remote {
    Gpu(Gpu),
    Tape(Arc<Recorder>),
    #[cfg(feature = "mpi")]
    Cluster(Arc<crate::cluster::Member>),
}

impl Remote {
    /// The device that these inputs are on, unless all are in main memory.
    pub(crate) fn shared_by(
        inputs: &[Input<'_>],
        name: impl Fn(usize) -> String,
    ) -> Result<Option<Self>> {
        let mut placed =
            inputs.iter().enumerate().filter_map(|(n, input)| Some((n, input.remote()?)));
        let Some((first, mut shared)) = placed.next().map(|(n, own)| (n, own.clone())) else {
            return Ok(None);
        };
        for (n, other) in placed {
            match (&mut shared, other) {
                (Self::Gpu(gpu), Self::Gpu(other)) if gpu == other => {
                    gpu.allows_tf32 &= other.allows_tf32
                }
                (Self::Gpu(gpu), Self::Gpu(other)) => {
                    let (first, second) = (name(first), name(n));
                    return Err(Error::new(format_args!(
                        "{first} is on {gpu} but {second} is on another GPU, {other}; \
                         move one with `to_device`"
                    )));
                }
                (shared, other) if shared == other => {}
                (shared, _) => {
                    let (first, second) = (name(first), name(n));
                    let places = match shared {
                        Self::Tape(_) => "tapes",
                        _ => "clusters; move one with `to_device`",
                    };
                    return Err(Error::new(format_args!(
                        "{first} and {second} are on different {places}"
                    )));
                }
            }
        }
        Ok(Some(shared))
    }
}

impl PartialEq for Remote {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Gpu(a), Self::Gpu(b)) => a == b,
            (Self::Tape(a), Self::Tape(b)) => Arc::ptr_eq(a, b),
            #[cfg(feature = "mpi")]
            (Self::Cluster(a), Self::Cluster(b)) => a == b,
            _ => false,
        }
    }
}
