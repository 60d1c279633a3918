//! Where the elements of a tensor or a view are.

use ndarray::{Array, ArrayBase, ArrayView, Dimension, ViewRepr};

use crate::Element;
use crate::arguments::Input;
use crate::device::{Buffer, transfer};
use crate::error::expect;

/// The variant follows the tensor's device type.
pub(super) enum Owned<T, I> {
    Host(Array<T, I>),
    Remote(Box<Buffer>),
}

pub(super) enum Borrowed<'a, T, I> {
    /// Naming the element twice keeps `'a` covariant.
    Host(ArrayBase<ViewRepr<&'a T>, I, T>),
    /// The strides are `isize`s in two's complement, as ndarray's are.
    Remote { buffer: &'a Buffer, offset: usize, shape: I, strides: I },
}

#[cold]
pub(super) fn not_on_cpu() -> ! {
    unreachable!("a tensor on the `Cpu` is in main memory")
}

impl<T: Element, I: Dimension> Owned<T, I> {
    #[inline]
    pub fn sizes(&self) -> &[usize] {
        match self {
            Self::Host(array) => array.shape(),
            Self::Remote(buffer) => &buffer.shape,
        }
    }

    #[inline(always)]
    pub fn input(&self) -> Input<'_> {
        match self {
            Self::Host(array) => Input::of_array(array),
            Self::Remote(buffer) => Input::of_buffer(buffer),
        }
    }

    #[inline]
    pub fn host(&self) -> Option<ArrayView<'_, T, I>> {
        match self {
            Self::Host(array) => Some(array.view()),
            Self::Remote(_) => None,
        }
    }
}

impl<'a, T: Element, I: Dimension> Borrowed<'a, T, I> {
    #[inline]
    pub fn sizes(&self) -> &[usize] {
        match self {
            Self::Host(array) => array.shape(),
            Self::Remote { shape, .. } => shape.slice(),
        }
    }

    #[inline(always)]
    pub fn input(&self) -> Input<'a> {
        match self {
            Self::Host(array) => Input::of_view(array),
            Self::Remote { buffer, offset, shape, strides } => {
                strided(buffer, *offset, shape.slice(), strides.slice())
            }
        }
    }

    #[inline]
    pub fn host(&self) -> Option<ArrayView<'a, T, I>> {
        match self {
            Self::Host(array) => Some(array.clone()),
            Self::Remote { .. } => None,
        }
    }
}

fn strided<'a>(buffer: &'a Buffer, offset: usize, shape: &[usize], strides: &[usize]) -> Input<'a> {
    let strides: Vec<isize> = strides.iter().map(|stride| stride.cast_signed()).collect();
    Input::of_buffer(buffer).within_buffer(offset, shape, &strides)
}

impl<T: Clone, I: Clone> Clone for Owned<T, I> {
    #[track_caller]
    fn clone(&self) -> Self {
        match self {
            Self::Host(array) => Self::Host(array.clone()),
            Self::Remote(buffer) => {
                let copy = transfer::copy(Some(&buffer.remote), &Input::of_buffer(buffer));
                Self::Remote(Box::new(expect(copy).into_buffer()))
            }
        }
    }
}

impl<T, I: Clone> Clone for Borrowed<'_, T, I> {
    fn clone(&self) -> Self {
        match self {
            Self::Host(array) => Self::Host(array.clone()),
            Self::Remote { buffer, offset, shape, strides } => Self::Remote {
                buffer,
                offset: *offset,
                shape: shape.clone(),
                strides: strides.clone(),
            },
        }
    }
}

impl<T, I: Copy> Copy for Borrowed<'_, T, I> {}
