//! Where a tensor's elements live.

use std::fmt::Debug;

/// A place where tensors live and blocks run. The trait is sealed.
pub trait Device: Sealed + Clone + Debug + Send + Sync + 'static {}

pub trait Sealed {
    /// The device of a result that the CPU computed.
    fn host() -> Self;
}

/// Main memory and the processor's cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cpu;

impl Device for Cpu {}

impl Sealed for Cpu {
    fn host() -> Self {
        Self
    }
}
