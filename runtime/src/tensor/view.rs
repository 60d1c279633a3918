//! Borrowed tensors.

use ndarray::{Array, ArrayView, Dimension};

use crate::error::{Result, expect};
use crate::{Cpu, Device, Element, Error, Shape, Tensor, shape};

/// A tensor that borrows its elements, from [`view!`](crate::view), [`Tensor::view`] or ndarray.
///
/// ```
/// use indicial::{TensorView, dims};
///
/// dims! { Row; Column; }
///
/// let array = ndarray::array![[1.0, 2.0], [3.0, 4.0]];
/// let named: TensorView<(Column, Row), f64> = TensorView::try_from(array.t())?;
/// assert_eq!(named.to_vec(), [1.0, 3.0, 2.0, 4.0]);
/// # Ok::<(), indicial::Error>(())
/// ```
pub struct TensorView<'a, S: Shape, T = f32, D = Cpu> {
    /// Has the rank and the static sizes of `S`. Naming the element twice keeps `'a` covariant.
    pub(super) array: ndarray::ArrayBase<ndarray::ViewRepr<&'a T>, S::Ix, T>,
    pub(super) device: D,
}

impl<'a, S: Shape, T: Element, D: Device> TensorView<'a, S, T, D> {
    pub(crate) fn checked<I: Dimension>(array: ArrayView<'a, T, I>) -> Result<Self> {
        shape::check::<S>(array.shape())?;
        Ok(Self { array: array.into_dimensionality().map_err(Error::new)?, device: D::host() })
    }

    #[inline]
    pub(crate) fn array(&self) -> &ArrayView<'a, T, S::Ix> {
        &self.array
    }

    /// Another view of the same elements.
    pub fn view(&self) -> Self {
        self.clone()
    }

    /// A row-major copy.
    ///
    /// # Panics
    ///
    /// If the copy cannot be allocated, as that of a huge broadcast cannot.
    #[track_caller]
    pub fn to_owned(&self) -> Tensor<S, T, D> {
        Tensor::wrap(expect(
            Array::from_shape_vec(self.array.raw_dim(), self.to_vec()).map_err(Error::new),
        ))
    }

    /// The same elements under other dims.
    ///
    /// # Errors
    ///
    /// If `S2` has another rank, or a static size that the view has not.
    pub fn try_into_dims<S2: Shape>(self) -> Result<TensorView<'a, S2, T, D>> {
        TensorView::checked(self.array)
    }
}

impl<'a, S: Shape, T: Element> TensorView<'a, S, T> {
    /// The ndarray view that it holds.
    pub fn into_ndarray(self) -> ArrayView<'a, T, S::Ix> {
        self.array
    }

    /// An ndarray view of the same elements.
    pub fn as_ndarray(&self) -> ArrayView<'a, T, S::Ix> {
        self.array.clone()
    }

    /// The elements, if they are contiguous and row-major.
    pub fn as_slice(&self) -> Option<&'a [T]> {
        self.array.to_slice()
    }
}

/// Takes the view as it is, of any strides. Fails if its rank or a static size does not fit `S`.
impl<'a, S: Shape, T: Element, I: Dimension> TryFrom<ArrayView<'a, T, I>> for TensorView<'a, S, T> {
    type Error = Error;

    fn try_from(array: ArrayView<'a, T, I>) -> Result<Self> {
        Self::checked(array)
    }
}

impl<S: Shape, T, D: Clone> Clone for TensorView<'_, S, T, D> {
    fn clone(&self) -> Self {
        Self { array: self.array.clone(), device: self.device.clone() }
    }
}

impl<S: Shape<Ix: Copy>, T> Copy for TensorView<'_, S, T> {}
