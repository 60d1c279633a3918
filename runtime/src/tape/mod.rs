//! Gradients of whole programs: a device that records its blocks, and the pass back through them.

mod backward;
mod graph;
mod recorder;
mod recording;
mod variable;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use indicial_ir::Class;

use self::backward::Slopes;
use self::graph::{Node, Origin, Step};
pub use self::recorder::Recorder;
pub(crate) use self::recording::Recording;
use self::variable::Elements;
use crate::device::{Remote, Sealed, misplaced, transfer};
use crate::error::{Result, expect};
use crate::parameters::{Mapper, device_of};
use crate::{Cpu, Device, Element, Error, Float, Parameters, Shape, Tensor};

/// A [`Device`] that runs blocks on `D` and records them, so that [`gradient`] can go back through
/// any code that is generic over its device.
///
/// Gradients pass through blocks, writes, views, `clone`, `to_owned`, `try_into_dims`, `concat`, and
/// `to_device` onto the same tape. Slices, arrays, scalars and tensors that are moved onto the tape
/// are constants, and so is what leaves it by `item`, `to_vec`, `to_cpu` or a write to an array.
///
/// A tape finishes when its `gradient` returns. To use its tensors after that, or with those of
/// another tape, is an error.
pub struct Tape<D = Cpu> {
    recorder: Arc<Recorder>,
    base: PhantomData<D>,
}

impl<D: Device> Device for Tape<D> {}

impl<D: Device> Sealed for Tape<D> {
    fn to_remote(&self) -> Option<Remote> {
        Some(Remote::Tape(self.recorder.clone()))
    }

    fn from_remote(remote: Option<&Remote>) -> Self {
        let Some(Remote::Tape(recorder)) = remote else { misplaced() };
        Self { recorder: recorder.clone(), base: PhantomData }
    }
}

impl<D> Clone for Tape<D> {
    fn clone(&self) -> Self {
        Self { recorder: self.recorder.clone(), base: PhantomData }
    }
}

impl<D: Device> fmt::Debug for Tape<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tape").field(&D::from_remote(self.recorder.base())).finish()
    }
}

/// The value of a loss, and its gradient by each of the `parameters`.
///
/// The closure gets the parameters on a new [`Tape`], with no copy, and that tape. A tensor that it
/// uses twice gets the sum of its gradients. One that it does not use, or that is no real float,
/// gets zeros.
///
/// # Panics
///
/// With the error of [`try_gradient`].
///
/// ```
/// use indicial::{Dyn, Tensor, gradient, tensor};
///
/// let w = Tensor::<(Dyn,), f64>::from_vec([2], vec![1.0, 2.0])?;
/// let (value, slopes) = gradient(&w, |w, _| {
///     let mut power = w.clone();
///     for _ in 0..2 {
///         tensor!(power[i] *= w[i];);
///     }
///     tensor!([] = sum[i](power[i]))
/// });
/// assert_eq!((value, slopes.to_vec()), (9.0, vec![3.0, 12.0]));
/// # Ok::<(), indicial::Error>(())
/// ```
#[track_caller]
pub fn gradient<P: Parameters, T: Float>(
    parameters: &P,
    loss: impl FnOnce(&P::On<Tape<P::Device>>, &Tape<P::Device>) -> Tensor<(), T, Tape<P::Device>>,
) -> (T, P) {
    expect(try_gradient(parameters, |parameters, tape| Ok(loss(parameters, tape))))
}

/// Like [`gradient`], for a closure that may fail.
///
/// # Errors
///
/// Those of the closure, or if the loss depends on a block that has no derivative, the parameters
/// are on several devices, or the loss is on another tape.
pub fn try_gradient<P: Parameters, T: Float>(
    parameters: &P,
    loss: impl FnOnce(
        &P::On<Tape<P::Device>>,
        &Tape<P::Device>,
    ) -> Result<Tensor<(), T, Tape<P::Device>>>,
) -> Result<(T, P)> {
    let mut lender = Lender {
        tape: Arc::new(Recorder::new(device_of(parameters)?)),
        leaves: 0,
        borrow: PhantomData,
    };
    let tape = Tape::from_remote(Some(&Remote::Tape(lender.tape.clone())));
    let loss = loss(&P::__map(parameters, false, &mut lender)?, &tape)?;
    if !Arc::ptr_eq(&loss.device().recorder, &lender.tape) {
        return Err(Error::new("the loss is on another tape"));
    }
    let (value, origin) = (loss.try_to_cpu()?.item(), variable::of(&loss.as_input()).origin());
    drop(loss);
    let mut slopes = backward::slopes(&lender.tape, origin, T::ELEMENT_TYPE, lender.leaves)?;
    Ok((value, P::__rebuild(parameters, &mut slopes)?))
}

/// Puts tensors on a tape with no copy. It finishes the tape before their borrow can end.
struct Lender<'a> {
    tape: Arc<Recorder>,
    leaves: usize,
    borrow: PhantomData<&'a ()>,
}

impl<'a, D: Device> Mapper<'a, D, Tape<D>> for Lender<'a> {
    fn tensor<S: Shape, T: Element>(
        &mut self,
        tensor: &'a Tensor<S, T, D>,
        is_constant: bool,
    ) -> Result<Tensor<S, T, Tape<D>>> {
        let (input, Lender { tape, leaves, .. }) = (tensor.as_input(), self);
        let elements = match input.is_row_major() {
            // SAFETY: the tensor is borrowed for `'a`, within which the lender finishes the tape.
            true => unsafe { Elements::lent(&input) },
            false => Elements::Owned(transfer::copy(tape.base(), &input)?),
        };
        let is_trained = !is_constant && Class::Float.contains(T::ELEMENT_TYPE);
        let origin = is_trained
            .then(|| Origin { node: Node::new(tape, Step::Leaf(*leaves), Vec::new()), output: 0 });
        *leaves += 1;
        Tensor::of_buffer(tape.buffer(elements.into(), origin))
    }
}

impl Drop for Lender<'_> {
    fn drop(&mut self) {
        self.tape.finish();
    }
}

impl<D: Device> Mapper<'_, D, D> for Slopes {
    fn tensor<S: Shape, T: Element>(
        &mut self,
        tensor: &Tensor<S, T, D>,
        _: bool,
    ) -> Result<Tensor<S, T, D>> {
        match self.next().flatten() {
            Some(slope) => Ok(slope.reshaped(tensor.sizes()).into_tensor(PhantomData)),
            None => transfer::zeros_like(&tensor.as_input(), T::ELEMENT_TYPE)
                .map(|zeros| zeros.into_tensor(PhantomData)),
        }
    }
}
