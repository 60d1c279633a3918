//! Owned tensors, views of them, and tensors whose type is erased.

mod any;
mod build;
#[cfg(feature = "burn")]
mod burn;
mod display;
#[cfg(feature = "mpi")]
mod parts;
mod read;
mod storage;
mod transfer;
mod view;

use ndarray::{Array, ArrayView, ArrayViewMut, Dimension};

pub use self::any::AnyTensor;
use self::storage::{Borrowed, Owned, not_on_cpu};
pub use self::view::TensorView;
use crate::arguments::Input;
use crate::device::Buffer;
use crate::error::Result;
use crate::{Cpu, Device, Element, Error, Shape, shape};

/// An array whose axes have [`Dim`](crate::Dim)s. On the CPU its storage is an ndarray array.
///
/// `S` is its [`Shape`], `T` its [`Element`] type and `D` its [`Device`].
///
/// ```
/// use indicial::{Tensor, dims};
///
/// dims! { Row; Column = 3; }
///
/// let t: Tensor<(Row, Column), i32> = Tensor::from_vec([2, 3], vec![1, 2, 3, 4, 5, 6])?;
/// assert_eq!(t[[1, 0]], 4);
/// assert_eq!(t.to_string(), "i32 [Row: 2, Column: 3]\n[[1, 2, 3],\n [4, 5, 6]]");
/// # Ok::<(), indicial::Error>(())
/// ```
pub struct Tensor<S: Shape, T = f32, D = Cpu> {
    /// Has the rank and the static sizes of `S`.
    elements: Owned<T, S::Ix>,
    device: D,
}

impl<S: Shape, T: Element, D: Device> Tensor<S, T, D> {
    /// For an array that is known to fit `S`.
    #[inline]
    pub(crate) fn wrap(array: Array<T, S::Ix>) -> Self {
        Self { elements: Owned::Host(array), device: D::from_remote(None) }
    }

    pub(crate) fn checked<I: Dimension>(array: Array<T, I>) -> Result<Self> {
        shape::check::<S>(array.shape())?;
        array.into_dimensionality().map(Self::wrap).map_err(Error::new)
    }

    pub(crate) fn of_buffer(buffer: Buffer) -> Result<Self> {
        assert!(buffer.element == T::ELEMENT_TYPE, "a buffer holds its tensor's type");
        shape::check::<S>(&buffer.shape)?;
        #[cfg(feature = "mpi")]
        let buffer = match &buffer.remote {
            crate::device::Remote::Cluster(cluster) => cluster.clone().conform(buffer, S::AXES)?,
            _ => buffer,
        };
        let device = D::from_remote(Some(&buffer.remote));
        Ok(Self { elements: Owned::Remote(Box::new(buffer)), device })
    }

    #[inline(always)]
    pub(crate) fn as_input(&self) -> Input<'_> {
        self.elements.input()
    }

    #[inline(always)]
    pub(crate) fn as_input_mut(&mut self) -> Input<'_> {
        match &mut self.elements {
            Owned::Host(array) => Input::of_array_mut(array),
            Owned::Remote(buffer) => Input::of_buffer_mut(buffer),
        }
    }

    /// Borrows the whole tensor.
    pub fn view(&self) -> TensorView<'_, S, T, D> {
        let elements = match &self.elements {
            Owned::Host(array) => Borrowed::Host(array.view()),
            Owned::Remote(buffer) => {
                view::remote(buffer, 0, &buffer.shape, Input::of_buffer(buffer).strides())
            }
        };
        TensorView { elements, device: self.device.clone() }
    }

    /// The same elements under other dims, with no copy.
    ///
    /// # Errors
    ///
    /// If `S2` has another rank, or a static size that the tensor has not.
    pub fn try_into_dims<S2: Shape>(self) -> Result<Tensor<S2, T, D>> {
        match self.elements {
            Owned::Host(array) => Tensor::checked(array),
            Owned::Remote(buffer) => Tensor::of_buffer(*buffer),
        }
    }
}

impl<S: Shape, T: Element> Tensor<S, T> {
    #[inline]
    fn array(&self) -> &Array<T, S::Ix> {
        let Owned::Host(array) = &self.elements else { not_on_cpu() };
        array
    }

    #[inline]
    fn array_mut(&mut self) -> &mut Array<T, S::Ix> {
        let Owned::Host(array) = &mut self.elements else { not_on_cpu() };
        array
    }

    /// The ndarray array that it holds, with no copy.
    pub fn into_ndarray(self) -> Array<T, S::Ix> {
        let Owned::Host(array) = self.elements else { not_on_cpu() };
        array
    }

    /// Borrows it as an ndarray view.
    pub fn as_ndarray(&self) -> ArrayView<'_, T, S::Ix> {
        self.array().view()
    }

    /// Borrows it as a mutable ndarray view.
    pub fn as_ndarray_mut(&mut self) -> ArrayViewMut<'_, T, S::Ix> {
        self.array_mut().view_mut()
    }

    /// The elements, if they are contiguous and row-major, as those of a block's result are.
    pub fn as_slice(&self) -> Option<&[T]> {
        self.array().as_slice()
    }

    /// The elements for writing, if they are contiguous and row-major.
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        self.array_mut().as_slice_mut()
    }
}

/// Takes the array as it is, of any strides. Fails if its rank or a static size does not fit `S`.
impl<S: Shape, T: Element, I: Dimension> TryFrom<Array<T, I>> for Tensor<S, T> {
    type Error = Error;

    fn try_from(array: Array<T, I>) -> Result<Self> {
        Self::checked(array)
    }
}

impl<S: Shape, T: Clone, D: Clone> Clone for Tensor<S, T, D> {
    fn clone(&self) -> Self {
        Self { elements: self.elements.clone(), device: self.device.clone() }
    }
}

impl<S: Shape, T: Element> std::ops::IndexMut<S::Sizes> for Tensor<S, T> {
    #[track_caller]
    fn index_mut(&mut self, at: S::Sizes) -> &mut T {
        let at = read::position(at.as_ref(), self.array());
        &mut self.array_mut()[at]
    }
}
