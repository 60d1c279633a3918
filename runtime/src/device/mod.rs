//! Where a tensor's elements live.

mod buffer;
mod gpu;

use std::fmt::Debug;

pub(crate) use self::buffer::{Buffer, Engine};
pub use self::gpu::Gpu;

/// A place where tensors live and blocks run: [`Cpu`] or [`Gpu`]. The trait is sealed.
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
    fn as_gpu(&self) -> Option<&Gpu>;

    /// The inverse of `as_gpu`. Panics if that is not a device of this type.
    fn from_gpu(gpu: Option<&Gpu>) -> Self;
}

/// Main memory and the processor's cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cpu;

impl Device for Cpu {}

impl Sealed for Cpu {
    #[inline]
    fn as_gpu(&self) -> Option<&Gpu> {
        None
    }

    #[inline]
    fn from_gpu(gpu: Option<&Gpu>) -> Self {
        assert!(gpu.is_none(), "a tensor is on the device that its type names");
        Self
    }
}

impl Device for Gpu {}

impl Sealed for Gpu {
    fn as_gpu(&self) -> Option<&Gpu> {
        Some(self)
    }

    fn from_gpu(gpu: Option<&Gpu>) -> Self {
        gpu.expect("a tensor is on the device that its type names").clone()
    }
}
