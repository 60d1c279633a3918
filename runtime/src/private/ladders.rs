//! Decisions about types that need no bounds in generic code.
//!
//! Method lookup walks a chain of `Deref`s and stops at the first rung whose `decide` applies.
//! That gives ordered, overlapping rules, which trait impls cannot have.

use std::ops::Deref;

use num_complex::Complex;
use typenum::{B0, B1, UInt, UTerm};

use super::class::{self, In, Named};
use super::{Erased, Host, No, Ty, Yes};
use crate::dim::Unnamed;
use crate::shape::{Rank, Tuple};
use crate::{Dyn, Element, Fixed};

// Each rung is a type of its own, because a lookup tries every impl of the types that it passes.
macro_rules! ladder {
    (
        $(#[$doc:meta])* $name:ident:
        $($step:ident [$($generics:tt)*] ($a:ty, $b:ty) => $answer:ty;)*
    ) => {
        $(#[$doc])*
        pub fn $name<A, B>(_: Ty<A>, _: Ty<B>) -> $name::First<A, B> {
            $name::First { types: Ty }
        }

        pub mod $name {
            use super::Ty;

            $(pub struct $step<A, B> {
                pub types: Ty<(A, B)>,
            })*
            super::ladder!(@first $($step)*);
        }
        ladder!(@link $name $($step)*);

        $(impl<$($generics)*> $name::$step<$a, $b> {
            pub fn decide(&self) -> $answer {
                Default::default()
            }
        })*
    };
    (@first $step:ident $($rest:ident)*) => { pub use self::$step as First; };
    (@link $name:ident $last:ident) => {};
    (@link $name:ident $step:ident $next:ident $($rest:ident)*) => {
        impl<A, B> Deref for $name::$step<A, B> {
            type Target = $name::$next<A, B>;

            fn deref(&self) -> &Self::Target {
                &$name::$next { types: Ty }
            }
        }
        ladder!(@link $name $next $($rest)*);
    };
}
pub(super) use ladder;

ladder! {
    /// Whether two dims may meet, sizes aside.
    names:
    Equal [A] (A, A) => Ty<Yes>;
    FirstUnnamed [A: Unnamed, B] (A, B) => Ty<Yes>;
    SecondUnnamed [A, B: Unnamed] (A, B) => Ty<Yes>;
    Different [A, B] (A, B) => Ty<No>;
}

ladder! {
    /// The more specific dim: a name, then `Fixed`, then typenum, then `Dyn`.
    join:
    Equal [A] (A, A) => Ty<A>;
    SecondDyn [A] (A, Dyn) => Ty<A>;
    FirstDyn [B] (Dyn, B) => Ty<B>;
    SecondTypenum [A, B: Typenum] (A, B) => Ty<A>;
    FirstUnnamed [A: Unnamed, B] (A, B) => Ty<B>;
    FirstNamed [A, B] (A, B) => Ty<A>;
}

ladder! {
    /// The dim in a form that `cargo check` can evaluate and print. The second type is ignored.
    concrete:
    Listed [A: Concrete, B] (A, B) => Ty<A::Plain>;
    Large [A: Typenum, B] (A, B) => Ty<A>;
    Generic [A, B] (A, B) => Ty<Erased>;
}

ladder! {
    /// Whether a shape has a rank, the rank that it has, and its dims.
    rank:
    Equal [S: Tuple<Rank = R>, R] (S, R) => (Ty<Yes>, Ty<R>, S::Parts);
    Different [S: Tuple, R: Dynamic] (S, R) => (Ty<No>, Ty<S::Rank>, <R::Shape as Tuple>::Parts);
    AtRunTime [S, R: Dynamic] (S, R) => (Ty<Yes>, Ty<R>, <R::Shape as Tuple>::Parts);
}

ladder! {
    /// Whether two operands may be in one block, and where it then runs.
    devices:
    Equal [A] (A, A) => (Ty<Yes>, Ty<A>);
    SecondFollows [A] (A, Host) => (Ty<Yes>, Ty<A>);
    FirstFollows [B] (Host, B) => (Ty<Yes>, Ty<B>);
    Different [A, B] (A, B) => (Ty<No>, Ty<A>);
}

ladder! {
    /// Whether two types are one.
    same:
    Equal [A] (A, A) => Ty<Yes>;
    Different [A, B] (A, B) => Ty<No>;
}

ladder! {
    /// Whether two types may meet in arithmetic, and the type of the result.
    mixes:
    Equal [A] (A, A) => (Ty<Yes>, Ty<A>);
    FirstComplex [A] (Complex<A>, A) => (Ty<Yes>, Ty<Complex<A>>);
    SecondComplex [A] (A, Complex<A>) => (Ty<Yes>, Ty<Complex<A>>);
    Different [A, B] (A, B) => (Ty<No>, Ty<A>);
}

ladder! {
    /// Whether arithmetic on two types gives the first.
    absorbs:
    Equal [A] (A, A) => Ty<Yes>;
    Part [A] (Complex<A>, A) => Ty<Yes>;
    Different [A, B] (A, B) => Ty<No>;
}

ladder! {
    /// Whether a Rust scalar of the second type may meet an index. One whose type is still open
    /// stops at the first rung, and so becomes an `i64`.
    counts:
    Equal [A] (A, A) => Ty<Yes>;
    Integer [A, B: In<class::Integer>] (A, B) => Ty<Yes>;
    Other [A, B] (A, B) => Ty<No>;
}

ladder! {
    /// Whether a type is in a class. Any `T: Element` passes as a number; if it turns out to be
    /// `bool`, the block gives an error at run time.
    belongs:
    Member [A: In<C>, C] (A, C) => Ty<Yes>;
    Outsider [A: Named, C] (A, C) => Ty<No>;
    Generic [A: Element, C: class::Lenient] (A, C) => Ty<Yes>;
    Unbounded [A, C] (A, C) => Ty<No>;
}

ladder! {
    /// Whether `as` converts the first type to the second. A misspelt type, which rustc has
    /// already reported, takes the first rung that it can, so those that pass come first.
    converts:
    Real [A: In<class::Ordered>, B: In<class::Number>] (A, B) => Ty<Yes>;
    Truth [] (bool, bool) => Ty<Yes>;
    Precision [A, B] (Complex<A>, Complex<B>) => Ty<Yes>;
    ToTruth [A] (A, bool) => Ty<No>;
    ToReal [A, B: Named] (Complex<A>, B) => Ty<No>;
    Other [A, B] (A, B) => Ty<Yes>;
}

ladder! {
    /// The type of a number's parts. The second type is ignored.
    real:
    Real [A: In<class::Ordered>, B] (A, B) => Ty<A>;
    Parts [A, B] (Complex<A>, B) => Ty<A>;
    Generic [A, B] (A, B) => Ty<A>;
}

/// A dim that is certainly not generic.
pub trait Concrete {
    /// A dim of the same size whose name is short.
    type Plain;
}

impl Concrete for Dyn {
    type Plain = Self;
}

macro_rules! concrete_sizes {
    ($($size:literal $unsigned:ty;)*) => {$(
        impl Concrete for Fixed<$size> {
            type Plain = Self;
        }

        impl Concrete for $unsigned {
            type Plain = Fixed<$size>;
        }
    )*};
}

indicial_macros::with_tabled_sizes!(concrete_sizes);

/// One of typenum's integers, with no generic part.
pub trait Typenum {}

impl Typenum for UTerm {}
impl<U: Typenum> Typenum for UInt<U, B0> {}
impl<U: Typenum> Typenum for UInt<U, B1> {}

/// A rank, with its shape of `Dyn`s.
pub trait Dynamic {
    type Shape: Tuple;
}

macro_rules! dynamic {
    ([$($dim:ident)*]) => {};
    ([$($dim:ident)*] $rank:literal $($rest:literal)*) => {
        impl Dynamic for Rank<$rank> {
            type Shape = ($($dim,)*);
        }
        dynamic!([$($dim)* Dyn] $($rest)*);
    };
}

dynamic!([] 0 1 2 3 4 5 6 7 8 9 10 11 12);
