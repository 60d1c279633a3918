//! Borrowed tensors.

use ndarray::{ArrayView, Axis, Dimension, ShapeBuilder};

use super::storage::{Borrowed, not_on_cpu};
use crate::arguments::Input;
use crate::device::Buffer;
use crate::error::Result;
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
    /// Has the rank and the static sizes of `S`.
    pub(super) elements: Borrowed<'a, T, S::Ix>,
    pub(super) device: D,
}

pub(super) fn remote<'a, T, I: Dimension>(
    buffer: &'a Buffer,
    offset: usize,
    sizes: &[usize],
    strides: &[isize],
) -> Borrowed<'a, T, I> {
    let strides: Vec<usize> = strides.iter().map(|stride| stride.cast_unsigned()).collect();
    Borrowed::Remote {
        buffer,
        offset,
        shape: shape::dimension(sizes),
        strides: shape::dimension(&strides),
    }
}

impl<'a, S: Shape, T: Element, D: Device> TensorView<'a, S, T, D> {
    pub(crate) fn checked<I: Dimension>(array: ArrayView<'a, T, I>) -> Result<Self> {
        shape::check::<S>(array.shape())?;
        let elements = Borrowed::Host(array.into_dimensionality().map_err(Error::new)?);
        Ok(Self { elements, device: D::from_remote(None) })
    }

    /// Elements of an input, from so many after its first.
    ///
    /// # Safety
    ///
    /// It holds `T`, and is not writable. Every position is one of its elements.
    pub(crate) unsafe fn within(
        source: &Input<'a>,
        offset: isize,
        sizes: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        if let Some(buffer) = source.buffer() {
            return Self::in_buffer(
                buffer,
                source.offset().wrapping_add_signed(offset),
                sizes,
                strides,
            );
        }
        // ndarray takes only positive strides, so start from the lowest address and flip afterwards.
        let is_empty = sizes.contains(&0);
        let strides: Vec<_> =
            strides.iter().map(|&stride| if is_empty { 0 } else { stride }).collect();
        let reaches =
            sizes.iter().zip(&strides).map(|(&size, &stride)| stride.min(0) * (size as isize - 1));
        let lowest = offset + reaches.sum::<isize>();
        let magnitudes: Vec<usize> = strides.iter().map(|stride| stride.unsigned_abs()).collect();
        let layout = shape::dimension::<S::Ix>(sizes).strides(shape::dimension(&magnitudes));
        // SAFETY: as the caller promises; `source` is borrowed for `'a`.
        let mut array = unsafe {
            ArrayView::from_shape_ptr(
                layout,
                source.start().cast::<T>().cast_const().offset(lowest),
            )
        };
        for axis in (0..strides.len()).filter(|&axis| strides[axis] < 0) {
            array.invert_axis(Axis(axis));
        }
        Self::checked(array)
    }

    fn in_buffer(
        buffer: &'a Buffer,
        offset: usize,
        sizes: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        shape::check::<S>(sizes)?;
        let device = D::from_remote(Some(&buffer.remote));
        Ok(Self { elements: remote(buffer, offset, sizes, strides), device })
    }

    #[inline(always)]
    pub(crate) fn as_input(&self) -> Input<'a> {
        self.elements.input()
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
        self.to_device(&self.device)
    }

    /// The same elements under other dims.
    ///
    /// # Errors
    ///
    /// If `S2` has another rank, or a static size that the view has not.
    pub fn try_into_dims<S2: Shape>(self) -> Result<TensorView<'a, S2, T, D>> {
        match self.elements {
            Borrowed::Host(array) => TensorView::checked(array),
            Borrowed::Remote { buffer, offset, .. } => {
                let input = self.as_input();
                TensorView::in_buffer(buffer, offset, input.shape(), input.strides())
            }
        }
    }
}

impl<'a, S: Shape, T: Element> TensorView<'a, S, T> {
    #[inline]
    pub(super) fn array(&self) -> &ArrayView<'a, T, S::Ix> {
        let Borrowed::Host(array) = &self.elements else { not_on_cpu() };
        array
    }

    /// The ndarray view that it holds.
    pub fn into_ndarray(self) -> ArrayView<'a, T, S::Ix> {
        self.as_ndarray()
    }

    /// An ndarray view of the same elements.
    pub fn as_ndarray(&self) -> ArrayView<'a, T, S::Ix> {
        self.array().clone()
    }

    /// The elements, if they are contiguous and row-major.
    pub fn as_slice(&self) -> Option<&'a [T]> {
        self.array().to_slice()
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
        Self { elements: self.elements.clone(), device: self.device.clone() }
    }
}

impl<S: Shape<Ix: Copy>, T> Copy for TensorView<'_, S, T> {}
