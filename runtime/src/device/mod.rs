//! Where a tensor's elements live.

mod buffer;
mod destination;
mod gpu;
mod remote;
pub(crate) mod transfer;

use std::fmt::Debug;

pub(crate) use self::buffer::{Buffer, Engine};
pub use self::destination::{Destination, destination};
pub use self::gpu::Gpu;
pub use self::remote::Remote;

/// A place where tensors live and blocks run: [`Cpu`], [`Gpu`], [`Tape`](crate::Tape) or, with
/// the feature `mpi`, `Cluster`. The trait is sealed.
///
/// ```
/// use indicial::{Device, Dyn, Tensor, tensor};
///
/// fn doubled<D: Device>(x: &Tensor<(Dyn,), f32, D>) -> Tensor<(Dyn,), f32, D> {
///     tensor!([i] = 2 * x[i])
/// }
///
/// assert_eq!(doubled(&Tensor::ones([2])).to_vec(), [2.0, 2.0]);
/// ```
pub trait Device: Sealed + Clone + Debug + Send + Sync + 'static {}

pub trait Sealed {
    /// None for main memory.
    fn to_remote(&self) -> Option<Remote>;

    /// The inverse of `to_remote`. Panics if that is not a device of this type.
    fn from_remote(remote: Option<&Remote>) -> Self;
}

#[cold]
pub(crate) fn misplaced() -> ! {
    panic!("a tensor is on the device that its type names")
}

/// Main memory and the processor's cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cpu;

impl Device for Cpu {}

impl Sealed for Cpu {
    #[inline]
    fn to_remote(&self) -> Option<Remote> {
        None
    }

    #[inline]
    fn from_remote(remote: Option<&Remote>) -> Self {
        remote.map_or(Self, |_| misplaced())
    }
}

impl Device for Gpu {}

impl Sealed for Gpu {
    fn to_remote(&self) -> Option<Remote> {
        Some(Remote::Gpu(self.clone()))
    }

    fn from_remote(remote: Option<&Remote>) -> Self {
        let Some(Remote::Gpu(gpu)) = remote else { misplaced() };
        gpu.clone()
    }
}
