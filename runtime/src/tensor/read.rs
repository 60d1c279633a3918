//! Reading elements, alike for tensors and views.

use std::fmt;
use std::ops::Index;

use ndarray::{Array1, ArrayRef, Dimension};

use super::display;
use crate::error::expect;
use crate::{Device, Dim, Dyn, Element, Shape, Tensor, TensorView, shape};

#[track_caller]
pub(super) fn position<T, I: Dimension>(at: &[usize], array: &ArrayRef<T, I>) -> I {
    let sizes = array.shape();
    assert!(
        at.iter().zip(sizes).all(|(at, size)| at < size),
        "position {at:?} is outside shape {sizes:?}"
    );
    shape::dimension(at)
}

macro_rules! readers {
    ($name:ident $(<$life:lifetime>)?) => {
        impl<S: Shape, T: Element, D: Device> $name<$($life,)? S, T, D> {
            #[inline]
            pub(crate) fn sizes(&self) -> &[usize] {
                self.elements.sizes()
            }

            /// The size of each axis, as `[usize; RANK]`.
            pub fn shape(&self) -> S::Sizes {
                let mut sizes = S::Sizes::default();
                sizes.as_mut().copy_from_slice(self.sizes());
                sizes
            }

            /// A copy of the elements, in row-major order.
            ///
            /// # Panics
            ///
            /// If the copy cannot be allocated, or the GPU has failed.
            #[track_caller]
            pub fn to_vec(&self) -> Vec<T> {
                expect(self.row_major()).into_raw_vec_and_offset().0
            }
        }

        impl<T: Element, D: Device> $name<$($life,)? (), T, D> {
            /// The one element of a tensor of rank 0.
            #[track_caller]
            pub fn item(&self) -> T {
                expect(self.on_host())[()]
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
            #[track_caller]
            pub fn nonzero(&self) -> Tensor<(Dyn,), i64, D> {
                let mask = expect(self.on_host());
                let set = (0..).zip(&mask).filter_map(|(at, is_set)| is_set.then_some(at));
                let positions = Array1::from_iter(set);
                match self.device.to_remote() {
                    Some(_) => Tensor::<_, _>::wrap(positions).to_device(&self.device),
                    None => Tensor::wrap(positions),
                }
            }
        }

        /// `t[[i, j]]`. Panics if the position is outside the shape.
        impl<S: Shape, T: Element> Index<S::Sizes> for $name<$($life,)? S, T> {
            type Output = T;

            #[track_caller]
            fn index(&self, at: S::Sizes) -> &T {
                &self.array()[position(at.as_ref(), self.array())]
            }
        }

        /// Equal shapes and equal elements, whatever the strides.
        impl<S: Shape, T: Element, D: Device> PartialEq<Tensor<S, T, D>>
            for $name<$($life,)? S, T, D>
        {
            fn eq(&self, other: &Tensor<S, T, D>) -> bool {
                expect(self.on_host()) == expect(other.on_host())
            }
        }

        impl<S: Shape, T: Element, D: Device> PartialEq<TensorView<'_, S, T, D>>
            for $name<$($life,)? S, T, D>
        {
            fn eq(&self, other: &TensorView<'_, S, T, D>) -> bool {
                expect(self.on_host()) == expect(other.on_host())
            }
        }

        /// The element type and the dims, then the elements, with the middle of long axes left
        /// out. A precision applies to each element, and `{:#}` leaves nothing out.
        impl<S: Shape, T: Element, D: Device> fmt::Display for $name<$($life,)? S, T, D> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                display::write(f, S::AXES, &expect(self.on_host()).view().into_dyn())
            }
        }

        impl<S: Shape, T: Element, D: Device> fmt::Debug for $name<$($life,)? S, T, D> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let array = expect(self.on_host());
                display::debug(f, stringify!($name), S::AXES, &array.view().into_dyn())
            }
        }
    };
}

readers!(Tensor);
readers!(TensorView<'_>);
