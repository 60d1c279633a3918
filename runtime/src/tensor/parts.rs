//! Crossing between one process's part of a tensor and the whole.

use std::fmt::Display;

use super::storage::Owned;
use crate::cluster::part;
use crate::device::transfer;
use crate::error::{Result, expect};
use crate::site::Output;
use crate::{Cluster, Device, Element, Error, Shape, Tensor, TensorView};

impl<S: Shape, T: Element, D: Device> Tensor<S, T, Cluster<D>> {
    /// The tensor whose parts are those that the processes give, in rank order. No element is sent,
    /// and a row-major part is not copied.
    ///
    /// `part` is a tensor, or an ndarray array. Parts may have any lengths on the split axis. With no
    /// such axis, each process gives the whole. It is collective.
    ///
    /// # Errors
    ///
    /// If the parts differ on another axis, or one does not fit `S`.
    pub fn from_local(
        cluster: &Cluster<D>,
        part: impl TryInto<Tensor<S, T, D>, Error: Display>,
    ) -> Result<Self> {
        let part = part.try_into().map_err(Error::new).and_then(|part| match part.elements {
            Owned::Host(array) => Output::of_array(array)
                .or_else(|array| transfer::copy(None, &crate::arguments::Input::of_array(&array))),
            Owned::Remote(buffer) => Ok((*buffer).into()),
        });
        Self::of_buffer(cluster.member().join_parts(part, S::AXES)?.into_buffer())
    }

    /// Borrows this process's part, or the whole if the tensor is not split. It is not collective.
    ///
    /// # Panics
    ///
    /// If the split dim has a static size, which a part has not. Rename it first:
    /// `x.view().try_into_dims::<(Dyn, In)>()?.local()`.
    #[track_caller]
    pub fn local(&self) -> TensorView<'_, S, T, D> {
        self.view().local()
    }
}

impl<'a, S: Shape, T: Element, D: Device> TensorView<'a, S, T, Cluster<D>> {
    /// Borrows the elements of the view that are in this process's part. It is not collective.
    ///
    /// # Panics
    ///
    /// As [`Tensor::local`] does, or if the view does not take consecutive rows of the split axis.
    #[track_caller]
    pub fn local(&self) -> TensorView<'a, S, T, D> {
        let own = part(&self.as_input()).ok_or_else(|| {
            Error::new(
                "the view cuts across the parts of its tensor; `to_owned` shares it out anew",
            )
        });
        expect(own.and_then(|(_, own)| {
            // SAFETY: they are its own elements.
            unsafe { TensorView::within(&own, 0, own.shape(), own.strides()) }.map_err(|error| {
                Error::new(format_args!(
                    "a part has no static size, but {error}; give a view other dims first"
                ))
            })
        }))
    }
}
