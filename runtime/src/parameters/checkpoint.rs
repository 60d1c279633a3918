//! A value's tensors in a safetensors file, each under its dotted name.

use std::any::Any;
use std::collections::VecDeque;
use std::path::Path;

use super::walkers::Erased;
use super::{Parameters, Walker};
use crate::device::transfer;
use crate::error::Result;
use crate::{AnyTensor, Device, Element, Error, Shape, Tensor, Weights};

/// The `save` that the derive adds.
pub fn save<P: Parameters>(this: &P, path: &Path) -> Result<()> {
    let mut copies = Vec::new();
    P::__walk(
        [],
        [this],
        "",
        &mut Erased(&mut |name, [], [tensor]| {
            copies.push((name.to_owned(), AnyTensor::of(transfer::copy(None, &tensor)?)));
            Ok(())
        }),
    )?;
    Weights::save(path, copies)
}

/// Its `load`, which reads every tensor before it replaces any.
pub fn load<P: Parameters>(this: &mut P, weights: &Weights) -> Result<()> {
    let mut loader = Loader { weights, tensors: VecDeque::new() };
    P::__walk([], [&*this], "", &mut loader)?;
    P::__walk([this], [], "", &mut loader)
}

struct Loader<'w> {
    weights: &'w Weights,
    tensors: VecDeque<Box<dyn Any>>,
}

impl<D: Device> Walker<D, 0, 1> for Loader<'_> {
    fn tensors<S: Shape, T: Element>(
        &mut self,
        name: &str,
        []: [&mut Tensor<S, T, D>; 0],
        [old]: [&Tensor<S, T, D>; 1],
    ) -> Result<()> {
        let new = self.weights.get::<S, T>(name)?;
        if new.shape() != old.shape() {
            let (stored, own) = (new.shape(), old.shape());
            return Err(Error::new(format_args!(
                "tensor `{name}` is {stored:?} in the file, but {own:?} here"
            )));
        }
        self.tensors.push_back(match old.device().to_remote() {
            Some(_) => {
                let copy = transfer::copy_like(&old.as_input(), &new.as_input())?;
                Box::new(Tensor::<S, T, D>::of_buffer(copy.into_buffer())?)
            }
            None => Box::new(new),
        });
        Ok(())
    }
}

impl<D: Device> Walker<D, 1, 0> for Loader<'_> {
    fn tensors<S: Shape, T: Element>(
        &mut self,
        _: &str,
        [old]: [&mut Tensor<S, T, D>; 1],
        []: [&Tensor<S, T, D>; 0],
    ) -> Result<()> {
        *old = *self.tensors.pop_front().and_then(|new| new.downcast().ok()).expect("it was read");
        Ok(())
    }
}
