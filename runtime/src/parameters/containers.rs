//! `Parameters` for tensors, and for the containers of the standard library.

use super::{Mapper, Parameters, Walker, quoted, walk};
use crate::error::Result;
use crate::{Device, Element, Error, Shape, Tensor};

/// `$each` makes the new value, with `$part!(..)` for each part of `$this`.
macro_rules! parameters {
    (
        [$($generics:tt)*] $ty:ty, $device:ty, $moved:ty,
        |$this:ident, $part:ident| $each:expr,
        |$written:ident, $read:ident, $name:ident, $walker:ident| $walk:expr
    ) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Parameters for $ty {
            type Device = $device;
            type On<E: Device> = $moved;

            fn __map<'a, E: Device>(
                $this: &'a Self,
                is_constant: bool,
                mapper: &mut impl Mapper<'a, $device, E>,
            ) -> Result<$moved> {
                macro_rules! $part {
                    ($own:expr) => { Parameters::__map($own, is_constant, mapper) };
                }
                $each
            }

            fn __rebuild<'a>($this: &'a Self, mapper: &mut impl Mapper<'a, $device, $device>) -> Result<Self> {
                macro_rules! $part {
                    ($own:expr) => { Parameters::__rebuild($own, mapper) };
                }
                $each
            }

            fn __walk<const W: usize, const R: usize>(
                #[allow(unused_mut, reason = "only tuples borrow it more than once")]
                mut $written: [&mut Self; W],
                $read: [&Self; R],
                $name: &str,
                $walker: &mut impl Walker<$device, W, R>,
            ) -> Result<()> {
                $walk
            }
        }
    };
}

impl<S: Shape, T: Element, D: Device> Parameters for Tensor<S, T, D> {
    type Device = D;
    type On<E: Device> = Tensor<S, T, E>;

    fn __map<'a, E: Device>(
        this: &'a Self,
        is_constant: bool,
        mapper: &mut impl Mapper<'a, D, E>,
    ) -> Result<Self::On<E>> {
        mapper.tensor(this, is_constant)
    }

    fn __rebuild<'a>(this: &'a Self, mapper: &mut impl Mapper<'a, D, D>) -> Result<Self> {
        mapper.tensor(this, false)
    }

    fn __walk<const W: usize, const R: usize>(
        written: [&mut Self; W],
        read: [&Self; R],
        name: &str,
        walker: &mut impl Walker<D, W, R>,
    ) -> Result<()> {
        walker.tensors(name, written, read)
    }
}

parameters!(
    [P: Parameters] Vec<P>, P::Device, Vec<P::On<E>>,
    |this, part| this.iter().map(|own| part!(own)).collect(),
    |written, read, name, walker| items(written.map(|own| &mut own[..]), read.map(|own| &own[..]), name, true, walker)
);

parameters!(
    [P: Parameters, const N: usize] [P; N], P::Device, [P::On<E>; N],
    |this, part| {
        let mut all = this.iter().map(|own| part!(own)).collect::<Result<Vec<_>>>()?.into_iter();
        Ok(std::array::from_fn(|_| all.next().expect("there are as many")))
    },
    |written, read, name, walker| items(written.map(|own| &mut own[..]), read.map(|own| &own[..]), name, true, walker)
);

parameters!(
    [P: Parameters] Option<P>, P::Device, Option<P::On<E>>,
    |this, part| this.as_ref().map(|own| part!(own)).transpose(),
    |written, read, name, walker| items(written.map(Option::as_mut_slice), read.map(Option::as_slice), name, false, walker)
);

parameters!(
    [P: Parameters] Box<P>, P::Device, Box<P::On<E>>,
    |this, part| part!(&**this).map(Box::new),
    |written, read, name, walker| P::__walk(written.map(|own| &mut **own), read.map(|own| &**own), name, walker)
);

/// The parts before the bar are those of one tuple, after its first.
macro_rules! tuples {
    ($($P:ident $n:tt)* | $($later:tt)*) => {
        parameters!(
            [A: Parameters, $($P: Parameters<Device = A::Device>),*] (A, $($P,)*), A::Device, (A::On<E>, $($P::On<E>,)*),
            |this, part| Ok((part!(&this.0)?, $(part!(&this.$n)?,)*)),
            |written, read, name, walker| {
                walk(written.each_mut().map(|own| &mut own.0), read.map(|own| &own.0), (name, "0"), walker)?;
                $(walk(
                    written.each_mut().map(|own| &mut own.$n),
                    read.map(|own| &own.$n),
                    (name, stringify!($n)),
                    walker,
                )?;)*
                Ok(())
            }
        );
        tuples!(@next $($P $n)* | $($later)*);
    };
    (@next $($P:ident $n:tt)* |) => {};
    (@next $($P:ident $n:tt)* | $Q:ident $m:tt $($later:tt)*) => { tuples!($($P $n)* $Q $m | $($later)*); };
}

tuples!(| B 1 C 2 D 3 F 4 G 5 H 6 I 7 J 8 K 9 L 10 M 11);

fn items<P: Parameters, const W: usize, const R: usize>(
    mut written: [&mut [P]; W],
    read: [&[P]; R],
    name: &str,
    are_numbered: bool,
    walker: &mut impl Walker<P::Device, W, R>,
) -> Result<()> {
    let mut lengths = written.iter().map(|own| own.len()).chain(read.map(<[P]>::len));
    let length = lengths.next().unwrap_or(0);
    if let Some(other) = lengths.find(|&other| other != length) {
        let name = quoted(name);
        return Err(Error::new(match are_numbered {
            true => format!("{name} has length {length} in one value but {other} in another"),
            false => format!("{name} is `Some` in one value but `None` in another"),
        }));
    }
    (0..length).try_for_each(|n| {
        let part = if are_numbered { n.to_string() } else { String::new() };
        walk(
            written.each_mut().map(|own| &mut own[n]),
            read.map(|own| &own[n]),
            (name, &part),
            walker,
        )
    })
}
