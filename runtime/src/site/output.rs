//! A block's result, before it has a type.

use std::marker::PhantomData;

use indicial_ir::ElementType;
use indicial_ir::limits::RANK;
use ndarray::{Array, ArrayD};

use crate::arguments::Input;
use crate::device::Buffer;
use crate::element::with_element;
use crate::error::{Result, expect};
use crate::memory::{Allocation, cannot_allocate};
use crate::{Device, Element, Shape, Tensor, shape};

/// A result, every element of which has been written.
pub struct Output(pub(super) Place);

pub(super) enum Place {
    Host { elements: Allocation, element: ElementType, sizes: [usize; RANK], rank: usize },
    Remote(Buffer),
}

impl Output {
    /// Room in main memory. It must not leave the runtime until it has been written.
    #[inline]
    pub(super) fn blank(name: &str, element: ElementType, shape: &[usize]) -> Result<Self> {
        let count = shape.iter().fold(1usize, |count, &size| count.wrapping_mul(size));
        let elements = Allocation::for_elements(element, count)
            .ok_or_else(|| cannot_allocate(name, shape, element))?;
        let sizes = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0));
        Ok(Self(Place::Host { elements, element, sizes, rank: shape.len() }))
    }

    /// The first element of one that is in main memory.
    #[inline]
    pub(super) fn start(output: &Option<Self>) -> *mut u8 {
        match output {
            Some(Self(Place::Host { elements, .. })) => elements.as_ptr(),
            _ => std::ptr::null_mut(),
        }
    }

    /// Panics unless the types are the result's, which the macro's checks ensure.
    #[inline]
    pub fn into_tensor<S: Shape, T: Element, D: Device>(
        self,
        _: PhantomData<(S, T, D)>,
    ) -> Tensor<S, T, D> {
        let (elements, element, sizes, rank) = match self.0 {
            Place::Host { elements, element, sizes, rank } => (elements, element, sizes, rank),
            Place::Remote(buffer) => return expect(Tensor::of_buffer(buffer)),
        };
        assert!(
            element == T::ELEMENT_TYPE && rank == S::AXES.len(),
            "a result has the type that rustc inferred"
        );
        let shape = shape::dimension::<S::Ix>(&sizes[..S::AXES.len()]);
        // SAFETY: the type was just checked, `run` wrote every element, and it allocated as many
        // as these sizes have.
        Tensor::wrap(unsafe { Array::from_shape_vec_unchecked(shape, elements.into_vec()) })
    }

    /// The result in main memory, for callers that learn its type at run time.
    pub fn into_array<T: Element>(self) -> ArrayD<T> {
        match self.0 {
            Place::Host { elements, element, sizes, rank } => {
                assert!(element == T::ELEMENT_TYPE, "the result is `{element}`");
                // SAFETY: as in `into_tensor`.
                unsafe { Array::from_shape_vec_unchecked(&sizes[..rank], elements.into_vec()) }
            }
            Place::Remote(buffer) => expect(Self::downloaded(&buffer)).into_array(),
        }
    }

    pub(super) fn downloaded(buffer: &Buffer) -> Result<Self> {
        let (element, shape) = (buffer.element, &buffer.shape[..]);
        let elements = with_element!(element, T => {
            let mut array = ArrayD::<T>::default(shape);
            let (from, to) = (Input::of_buffer(buffer), Input::of_array_mut(&mut array));
            buffer.gpu.engine.download(&from, &to)?;
            Allocation::of(array.into_raw_vec_and_offset().0.into())
        });
        let sizes = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0));
        Ok(Self(Place::Host { elements, element, sizes, rank: shape.len() }))
    }
}
