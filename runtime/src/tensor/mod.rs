//! Owned tensors, views of them, and tensors whose type is erased.

mod any;
mod build;
mod display;
mod read;
mod view;

use ndarray::{Array, ArrayRef, ArrayView, ArrayViewMut, Dimension};

pub use self::any::AnyTensor;
pub use self::view::TensorView;
use crate::error::Result;
use crate::{Cpu, Device, Element, Error, Shape, shape};

/// An array whose axes have [`Dim`](crate::Dim)s. On the CPU its storage is an ndarray array.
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
    array: Array<T, S::Ix>,
    device: D,
}

impl<S: Shape, T: Element, D: Device> Tensor<S, T, D> {
    /// For an array that is known to fit `S`.
    #[inline]
    pub(crate) fn wrap(array: Array<T, S::Ix>) -> Self {
        Self { array, device: D::host() }
    }

    pub(crate) fn checked<I: Dimension>(array: Array<T, I>) -> Result<Self> {
        shape::check::<S>(array.shape())?;
        array.into_dimensionality().map(Self::wrap).map_err(Error::new)
    }

    #[inline]
    pub(crate) fn array(&self) -> &ArrayRef<T, S::Ix> {
        &self.array
    }

    #[inline]
    pub(crate) fn array_mut(&mut self) -> &mut ArrayRef<T, S::Ix> {
        &mut self.array
    }

    /// Borrows the whole tensor.
    pub fn view(&self) -> TensorView<'_, S, T, D> {
        TensorView { array: self.array.view(), device: self.device.clone() }
    }

    /// The same elements under other dims, with no copy.
    ///
    /// # Errors
    ///
    /// If `S2` has another rank, or a static size that the tensor has not.
    pub fn try_into_dims<S2: Shape>(self) -> Result<Tensor<S2, T, D>> {
        Tensor::checked(self.array)
    }
}

impl<S: Shape, T: Element> Tensor<S, T> {
    /// The ndarray array that it holds, with no copy.
    pub fn into_ndarray(self) -> Array<T, S::Ix> {
        self.array
    }

    /// Borrows it as an ndarray view.
    pub fn as_ndarray(&self) -> ArrayView<'_, T, S::Ix> {
        self.array.view()
    }

    /// Borrows it as a mutable ndarray view.
    pub fn as_ndarray_mut(&mut self) -> ArrayViewMut<'_, T, S::Ix> {
        self.array.view_mut()
    }

    /// The elements, if they are contiguous and row-major, as those of a block's result are.
    pub fn as_slice(&self) -> Option<&[T]> {
        self.array.as_slice()
    }

    /// The elements for writing, if they are contiguous and row-major.
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        self.array.as_slice_mut()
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
        Self { array: self.array.clone(), device: self.device.clone() }
    }
}

impl<S: Shape, T: Element> std::ops::IndexMut<S::Sizes> for Tensor<S, T> {
    #[track_caller]
    fn index_mut(&mut self, at: S::Sizes) -> &mut T {
        let at = read::position(at.as_ref(), &self.array);
        &mut self.array[at]
    }
}
