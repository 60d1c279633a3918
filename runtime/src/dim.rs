//! Dims: the types that stand for axes.

use typenum::{Bit, UInt, UTerm, Unsigned};

/// The type of one axis. The trait is sealed: declare a dim with [`dims!`](crate::dims).
///
/// Besides those, [`Dyn`], [`Fixed`] and typenum's unsigned integers are dims without a name.
/// Two different names never agree; an unnamed dim agrees with any dim of its size.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a dim",
    label = "declare it with `dims!`"
)]
pub trait Dim: Declared + Send + Sync + 'static {
    /// The size, if it is static.
    const SIZE: Option<usize>;
}

/// The hidden half of [`Dim`], which only `dims!` implements outside this crate.
pub trait Declared {
    /// As `dims!` was given it.
    const NAME: Option<&'static str>;
}

/// An unnamed dim that is sized at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dyn;

/// An unnamed dim of size `N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fixed<const N: usize>;

/// A dim that agrees with any other of its size.
pub trait Unnamed {}

macro_rules! unnamed {
    ($([$($generics:tt)*] $dim:ty = $size:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Dim for $dim {
            const SIZE: Option<usize> = $size;
        }

        impl<$($generics)*> Declared for $dim {
            const NAME: Option<&'static str> = None;
        }

        impl<$($generics)*> Unnamed for $dim {}
    )*};
}

unnamed! {
    [] Dyn = None;
    [const N: usize] Fixed<N> = Some(N);
    [] UTerm = Some(0);
    [U: Unsigned + Send + Sync, B: Bit + Send + Sync] UInt<U, B> = Some(Self::USIZE);
}
