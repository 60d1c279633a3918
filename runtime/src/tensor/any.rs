//! Tensors whose shape and element type are known only at run time.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use indicial_ir::ElementType;
use ndarray::ArrayD;

use super::display;
use crate::element::with_element;
use crate::error::Result;
use crate::shape::Axis;
use crate::{Element, Error, Shape, Tensor, shape};

/// A tensor of any shape and element type, for lists, maps and files. Clones share the elements.
/// It is always in main memory: call `to_cpu` on a tensor of a GPU first.
///
/// ```
/// use indicial::{AnyTensor, Dyn, ElementType, tensor};
///
/// let any = AnyTensor::from(tensor!(<i = 3> [i] = i));
/// assert_eq!((any.shape(), any.element_type()), (&[3][..], ElementType::I64));
/// assert!(any.typed::<(Dyn,), f32>().is_err());
/// assert_eq!(any.typed::<(Dyn,), i64>()?.to_vec(), [0, 1, 2]);
/// # Ok::<(), indicial::Error>(())
/// ```
#[derive(Clone)]
pub struct AnyTensor {
    /// An `ArrayD` of `element`.
    array: Arc<dyn Any + Send + Sync>,
    element: ElementType,
    /// The dims that it had, which only `Display` uses.
    axes: &'static [Axis],
}

impl AnyTensor {
    pub(crate) fn new<T: Element>(array: ArrayD<T>, axes: &'static [Axis]) -> Self {
        Self { array: Arc::new(array), element: T::ELEMENT_TYPE, axes }
    }

    #[cfg(feature = "safetensors")]
    pub(crate) fn of(output: crate::site::Output) -> Self {
        with_element!(output.input().element(), T => Self::new(output.into_array::<T>(), &[]))
    }

    pub(crate) fn array<T: Element>(&self) -> &ArrayD<T> {
        self.array.downcast_ref().expect("the caller names the element type")
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        with_element!(self.element, T => self.array::<T>().shape())
    }

    /// The type of its elements.
    pub fn element_type(&self) -> ElementType {
        self.element
    }

    /// A copy with its types restored.
    ///
    /// # Errors
    ///
    /// If `T` is not its element type, or its rank or a static size does not fit `S`.
    pub fn typed<S: Shape, T: Element>(&self) -> Result<Tensor<S, T>> {
        if self.element != T::ELEMENT_TYPE {
            return Err(Error::new(format_args!(
                "the tensor holds `{}`, not `{}`",
                self.element,
                T::ELEMENT_TYPE
            )));
        }
        shape::check::<S>(self.shape())?;
        Tensor::checked(self.array::<T>().clone())
    }
}

impl<S: Shape, T: Element> From<Tensor<S, T>> for AnyTensor {
    fn from(tensor: Tensor<S, T>) -> Self {
        Self::new(tensor.into_ndarray().into_dyn(), S::AXES)
    }
}

/// Equal element types, shapes and elements.
impl PartialEq for AnyTensor {
    fn eq(&self, other: &Self) -> bool {
        self.element == other.element
            && with_element!(self.element, T => self.array::<T>() == other.array::<T>())
    }
}

impl fmt::Display for AnyTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_element!(self.element, T => display::write(f, self.axes, &self.array::<T>().view()))
    }
}

impl fmt::Debug for AnyTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_element!(self.element, T => {
            display::debug(f, "AnyTensor", self.axes, &self.array::<T>().view())
        })
    }
}
