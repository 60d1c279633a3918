//! Reading elements, alike for tensors and views.

use std::fmt;
use std::ops::Index;

use ndarray::{Array1, ArrayRef, Dimension};

use super::display;
use crate::error::expect;
use crate::{Device, Dim, Dyn, Element, Shape, Tensor, TensorView, memory, shape};

#[track_caller]
pub(super) fn position<T, I: Dimension>(at: &[usize], array: &ArrayRef<T, I>) -> I {
    let sizes = array.shape();
    assert!(
        at.iter().zip(sizes).all(|(at, size)| at < size),
        "position {at:?} is outside shape {sizes:?}"
    );
    shape::dimension(at)
}

#[track_caller]
fn row_major<T: Element, I: Dimension>(array: &ArrayRef<T, I>) -> Vec<T> {
    let (mut elements, _) = expect(memory::reserve(array.shape()));
    match array.as_slice() {
        Some(contiguous) => elements.extend_from_slice(contiguous),
        None => array.iter().for_each(|&element| elements.push(element)),
    }
    elements
}

macro_rules! readers {
    ($name:ident $(<$life:lifetime>)?) => {
        impl<S: Shape, T: Element, D: Device> $name<$($life,)? S, T, D> {
            /// The size of each axis, as `[usize; RANK]`.
            pub fn shape(&self) -> S::Sizes {
                let mut sizes = S::Sizes::default();
                sizes.as_mut().copy_from_slice(self.array.shape());
                sizes
            }

            /// A copy of the elements, in row-major order.
            ///
            /// # Panics
            ///
            /// If the copy cannot be allocated.
            #[track_caller]
            pub fn to_vec(&self) -> Vec<T> {
                row_major(&self.array)
            }
        }

        impl<T: Element, D: Device> $name<$($life,)? (), T, D> {
            /// The one element of a tensor of rank 0.
            pub fn item(&self) -> T {
                self.array[()]
            }
        }

        impl<A: Dim, D: Device> $name<$($life,)? (A,), bool, D> {
            /// The positions at which the mask is true, ascending, to gather or scatter with.
            ///
            /// ```
            /// let x = [3.0, -1.0, 4.0];
            /// let kept = indicial::tensor!([i] = x[i] > 0).nonzero();
            /// assert_eq!(indicial::tensor!([n] = x[kept[n]]).to_vec(), [3.0, 4.0]);
            /// ```
            pub fn nonzero(&self) -> Tensor<(Dyn,), i64, D> {
                let positions = (0..).zip(&self.array).filter(|(_, set)| **set).map(|(at, _)| at);
                Tensor::wrap(Array1::from_iter(positions))
            }
        }

        /// `t[[i, j]]`. Panics if the position is outside the shape.
        impl<S: Shape, T: Element> Index<S::Sizes> for $name<$($life,)? S, T> {
            type Output = T;

            #[track_caller]
            fn index(&self, at: S::Sizes) -> &T {
                &self.array[position(at.as_ref(), &self.array)]
            }
        }

        /// Equal shapes and equal elements, whatever the strides.
        impl<S: Shape, T: Element, D: Device> PartialEq<Tensor<S, T, D>> for $name<$($life,)? S, T, D> {
            fn eq(&self, other: &Tensor<S, T, D>) -> bool {
                self.array == other.array
            }
        }

        impl<S: Shape, T: Element, D: Device> PartialEq<TensorView<'_, S, T, D>> for $name<$($life,)? S, T, D> {
            fn eq(&self, other: &TensorView<'_, S, T, D>) -> bool {
                self.array == other.array
            }
        }

        /// The element type and the dims, then the elements, with the middle of long axes left
        /// out. A precision applies to each element, and `{:#}` leaves nothing out.
        impl<S: Shape, T: Element, D: Device> fmt::Display for $name<$($life,)? S, T, D> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                display::write(f, S::AXES, &self.array.view().into_dyn())
            }
        }

        impl<S: Shape, T: Element, D: Device> fmt::Debug for $name<$($life,)? S, T, D> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                display::debug(f, stringify!($name), S::AXES, &self.array.view().into_dyn())
            }
        }
    };
}

readers!(Tensor);
readers!(TensorView<'_>);
