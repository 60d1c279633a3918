//! Moving tensors between devices.

use std::marker::PhantomData;

use ndarray::{Array, CowArray};

use crate::device::{Destination, transfer};
use crate::error::{Result, expect};
use crate::{Cpu, Device, Element, Error, Shape, Tensor, TensorView, memory, shape};

impl<S: Shape, T: Element, D: Device> Tensor<S, T, D> {
    /// A tensor of zeros, or of `false`, on a device.
    ///
    /// # Panics
    ///
    /// With the error of [`try_zeros_on`](Self::try_zeros_on).
    #[track_caller]
    pub fn zeros_on(device: &D, shape: S::Sizes) -> Self {
        expect(Self::try_zeros_on(device, shape))
    }

    /// A tensor of zeros, or of `false`, on a device.
    ///
    /// # Errors
    ///
    /// If `shape` has a wrong static size, or the device cannot hold the tensor.
    pub fn try_zeros_on(device: &D, shape: S::Sizes) -> Result<Self> {
        let sizes = shape.as_ref();
        shape::check::<S>(sizes)?;
        match device.to_remote() {
            Some(remote) => Self::of_buffer(
                transfer::zeros(
                    Some(&remote),
                    T::ELEMENT_TYPE,
                    sizes,
                    Destination::Typed(S::AXES),
                )?
                .into_buffer(),
            ),
            None => zeros::<S, T>(sizes).map(Self::wrap),
        }
    }
}

pub(super) fn zeros<S: Shape, T: Element>(sizes: &[usize]) -> Result<Array<T, S::Ix>> {
    let elements = memory::zeros(sizes)?;
    Array::from_shape_vec(shape::dimension::<S::Ix>(sizes), elements).map_err(Error::new)
}

macro_rules! transfers {
    ($name:ident $(<$life:lifetime>)?) => {
        impl<S: Shape, T: Element, D: Device> $name<$($life,)? S, T, D> {
            /// The device that it is on.
            pub fn device(&self) -> &D {
                &self.device
            }

            /// A row-major copy on a device.
            ///
            /// # Panics
            ///
            /// With the error of [`try_to_device`](Self::try_to_device).
            #[track_caller]
            pub fn to_device<E: Device>(&self, device: &E) -> Tensor<S, T, E> {
                expect(self.try_to_device(device))
            }

            /// A row-major copy on a device.
            ///
            /// # Errors
            ///
            /// If the device lacks the element type or the memory, a GPU has failed, or a tape has
            /// finished.
            pub fn try_to_device<E: Device>(&self, device: &E) -> Result<Tensor<S, T, E>> {
                let Some(remote) = device.to_remote() else { return self.row_major().map(Tensor::wrap) };
                let copy = transfer::placed_copy(Some(&remote), &self.as_input(), Destination::Typed(S::AXES));
                Tensor::of_buffer(copy?.into_buffer())
            }

            /// A row-major copy in main memory. It waits for the blocks that compute it.
            ///
            /// # Panics
            ///
            /// With the error of [`try_to_cpu`](Self::try_to_cpu).
            #[track_caller]
            pub fn to_cpu(&self) -> Tensor<S, T> {
                expect(self.try_to_cpu())
            }

            /// A row-major copy in main memory. It waits for the blocks that compute it.
            ///
            /// # Errors
            ///
            /// If the copy cannot be allocated, or the GPU has failed.
            pub fn try_to_cpu(&self) -> Result<Tensor<S, T>> {
                self.try_to_device(&Cpu)
            }

            pub(super) fn row_major(&self) -> Result<Array<T, S::Ix>> {
                let Some(array) = self.elements.host() else {
                    let copy = transfer::copy(None, &self.as_input())?;
                    return Ok(copy.into_tensor::<S, T, Cpu>(PhantomData).into_ndarray());
                };
                let (mut elements, _) = memory::reserve(array.shape())?;
                match array.as_slice() {
                    Some(contiguous) => elements.extend_from_slice(contiguous),
                    None => array.iter().for_each(|&element| elements.push(element)),
                }
                Array::from_shape_vec(array.raw_dim(), elements).map_err(Error::new)
            }

            /// Its elements in main memory, which are copied only from another device.
            pub(super) fn on_host(&self) -> Result<CowArray<'_, T, S::Ix>> {
                match self.elements.host() {
                    Some(array) => Ok(array.into()),
                    None => self.row_major().map(CowArray::from),
                }
            }
        }
    };
}

transfers!(Tensor);
transfers!(TensorView<'_>);
