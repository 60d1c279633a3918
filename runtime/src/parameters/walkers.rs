//! The passes that this crate makes over a value's tensors.

use std::any::{Any, TypeId};

use half::{bf16, f16};
use indicial_ir::{Class, ElementType};

use super::{Mapper, Parameters, Visitor, Walker, quoted};
use crate::arguments::Input;
use crate::device::Remote;
use crate::error::Result;
use crate::{Cpu, Device, Element, Error, Shape, Tensor};

/// The `try_to_device` that the derive adds.
pub fn to_device<P: Parameters, E: Device>(this: &P, device: &E) -> Result<P::On<E>> {
    struct Mover<'e, E>(&'e E);

    impl<D: Device, E: Device> Mapper<'_, D, E> for Mover<'_, E> {
        fn tensor<S: Shape, T: Element>(
            &mut self,
            tensor: &Tensor<S, T, D>,
            _: bool,
        ) -> Result<Tensor<S, T, E>> {
            tensor.try_to_device(self.0)
        }
    }

    P::__map(this, false, &mut Mover(device))
}

/// Fails where the values differ in a shape.
pub(super) struct Shapes;

impl<D: Device, const W: usize, const R: usize> Walker<D, W, R> for Shapes {
    fn tensors<S: Shape, T: Element>(
        &mut self,
        name: &str,
        written: [&mut Tensor<S, T, D>; W],
        read: [&Tensor<S, T, D>; R],
    ) -> Result<()> {
        let mut shapes = written.iter().map(|own| own.sizes()).chain(read.map(Tensor::sizes));
        let first = shapes.next().unwrap_or_default();
        shapes.find(|&other| other != first).map_or(Ok(()), |other| {
            Err(Error::new(format_args!(
                "{} is {first:?} in one value but {other:?} in another",
                quoted(name)
            )))
        })
    }
}

/// Passes the real floats on to a visitor.
pub(super) struct Floats<'v, V>(pub &'v mut V);

impl<D: Device, const W: usize, const R: usize, V: Visitor<W, R>> Walker<D, W, R>
    for Floats<'_, V>
{
    fn tensors<S: Shape, T: Element>(
        &mut self,
        name: &str,
        written: [&mut Tensor<S, T, D>; W],
        read: [&Tensor<S, T, D>; R],
    ) -> Result<()> {
        // Only the branch that a constant takes is compiled.
        macro_rules! if_it_is {
            ($($float:ident $name:ident),*) => {$(
                if const { matches!(T::ELEMENT_TYPE, ElementType::$name) } {
                    let written = written.map(|own| (own as &mut dyn Any).downcast_mut().expect("it is `T`"));
                    let read = read.map(|own| (own as &dyn Any).downcast_ref().expect("it is `T`"));
                    self.0.visit::<S, $float, D>(name, written, read);
                    return Ok(());
                }
            )*};
        }
        if_it_is!(f32 F32, f64 F64, f16 F16, bf16 Bf16);
        Ok(())
    }
}

type Each<'f, const W: usize, const R: usize> =
    &'f mut dyn FnMut(&str, [Input<'_>; W], [Input<'_>; R]) -> Result<()>;

/// Shows a function every tensor, with its types erased.
pub(super) struct Erased<'f, const W: usize, const R: usize>(pub Each<'f, W, R>);

impl<D: Device, const W: usize, const R: usize> Walker<D, W, R> for Erased<'_, W, R> {
    fn tensors<S: Shape, T: Element>(
        &mut self,
        name: &str,
        written: [&mut Tensor<S, T, D>; W],
        read: [&Tensor<S, T, D>; R],
    ) -> Result<()> {
        self.0(name, written.map(Tensor::as_input_mut), read.map(Tensor::as_input))
    }
}

/// `Parameters::visit`, with the types erased.
pub(crate) fn each_float<P: Parameters, const W: usize, const R: usize>(
    mut written: [&mut P; W],
    read: [&P; R],
    each: Each<'_, W, R>,
) -> Result<()> {
    P::__walk(written.each_mut().map(|own| &mut **own), read, "", &mut Shapes)?;
    P::__walk(
        written,
        read,
        "",
        &mut Erased(&mut |name, written, read| {
            let is_float =
                written.iter().chain(&read).all(|own| Class::Float.contains(own.element()));
            if is_float { each(name, written, read) } else { Ok(()) }
        }),
    )
}

/// The one device that all of a value's tensors are on. None is the CPU.
pub(crate) fn device_of<P: Parameters>(this: &P) -> Result<Option<Remote>> {
    let mut first: Option<(String, Option<Remote>)> = None;
    P::__walk(
        [],
        [this],
        "",
        &mut Erased(&mut |name, [], [tensor]| {
            let (earlier, device) =
                first.get_or_insert_with(|| (name.to_owned(), tensor.remote().cloned()));
            match device.as_ref() == tensor.remote() {
                true => Ok(()),
                false => Err(Error::new(format_args!(
                    "`{earlier}` and `{name}` are on different devices"
                ))),
            }
        }),
    )?;
    match first {
        Some((_, device)) => Ok(device),
        None if TypeId::of::<P::Device>() == TypeId::of::<Cpu>() => Ok(None),
        None => {
            Err(Error::new("the parameters have no tensor, so nothing says which device to run on"))
        }
    }
}
