//! Decisions about `..`. Its type is a tuple of dims, or `AnyRank` where rustc cannot see one.

use std::ops::Deref;

use indicial_ir::{Agreement, Extent};

use super::ladders::{Concrete, Typenum, ladder};
use super::operand::AnyRank;
use super::{No, Ty, Yes};
use crate::shape::{Axis, Described, Rank, Tuple};
use crate::{Dyn, Shape};

/// What is left of a shape that has fewer axes than positions.
pub struct TooShort;

type Twelve<T> = (T, T, T, T, T, T, T, T, T, T, T, T);

ladder! {
    /// A shape's first dim, and the others. The second type is ignored.
    first_dim:
    Listed [A: Ends, B] (A, B) => (Ty<A::First>, Ty<A::Later>);
    Empty [B] ((), B) => (Ty<Dyn>, Ty<TooShort>);
    Spent [B] (TooShort, B) => (Ty<Dyn>, Ty<TooShort>);
    Unseen [A, B] (A, B) => (Ty<Dyn>, Ty<AnyRank>);
}

ladder! {
    /// Likewise for its last.
    last_dim:
    Listed [A: Ends, B] (A, B) => (Ty<A::Last>, Ty<A::Earlier>);
    Empty [B] ((), B) => (Ty<Dyn>, Ty<TooShort>);
    Spent [B] (TooShort, B) => (Ty<Dyn>, Ty<TooShort>);
    Unseen [A, B] (A, B) => (Ty<Dyn>, Ty<AnyRank>);
}

ladder! {
    /// From what is left of a shape, and the shape: whether it had enough axes, its rank if not,
    /// and the run.
    remainder:
    Spent [S: Tuple] (TooShort, S) => (Ty<No>, Ty<S::Rank>, Ty<AnyRank>);
    Listed [A: Tuple, S] (A, S) => (Ty<Yes>, Ty<Rank<0>>, Ty<A>);
    Unseen [A, S] (A, S) => (Ty<Yes>, Ty<Rank<0>>, Ty<AnyRank>);
}

ladder! {
    /// A run's dims, and `Dyn` up to the greatest rank. The second type is ignored.
    padded:
    Listed [A: Padding, B] (A, B) => A::Padded;
    Unseen [A, B] (A, B) => Twelve<Ty<Dyn>>;
}

ladder! {
    /// As many of the second type's twelve dims as the run has.
    unpadded:
    Listed [A: Tuple, B: Prefix<A::Rank>] (A, B) => Ty<B::Dims>;
    Unseen [A, B] (A, B) => Ty<AnyRank>;
}

ladder! {
    /// Whether two runs may have one length.
    lengths:
    Equal [A: Tuple, B: Tuple<Rank = A::Rank>] (A, B) => Ty<Yes>;
    Different [A: Tuple, B: Tuple] (A, B) => Ty<No>;
    Unseen [A, B] (A, B) => Ty<Yes>;
}

ladder! {
    /// Whether a verdict and twelve more are all `Yes`.
    unanimous:
    All [] (Yes, Twelve<Yes>) => Ty<Yes>;
    Other [A, B] (A, B) => Ty<No>;
}

ladder! {
    /// The first of two runs or shapes that has a rank.
    either:
    Second [B] (AnyRank, B) => Ty<B>;
    Ranked [A, B] (A, B) => Ty<A>;
}

ladder! {
    /// A run after a dim.
    prepend:
    Listed [A: Growth<B>, B] (A, B) => Ty<A::Prepended>;
    Unseen [A, B] (A, B) => Ty<AnyRank>;
}

ladder! {
    /// A run before a dim.
    append:
    Listed [A: Growth<B>, B] (A, B) => Ty<A::Appended>;
    Unseen [A, B] (A, B) => Ty<AnyRank>;
}

ladder! {
    /// Whether a tensor can have this shape. The second type is ignored.
    is_shape:
    Ranked [A: Shape, B] (A, B) => Ty<Yes>;
    Unseen [A, B] (A, B) => Ty<No>;
}

ladder! {
    /// The dim, or `Dyn` if it may be generic. The second type is ignored.
    plain:
    Listed [A: Concrete, B] (A, B) => Ty<A::Plain>;
    Large [A: Typenum, B] (A, B) => Ty<A>;
    Generic [A, B] (A, B) => Ty<Dyn>;
}

pub trait Ends {
    type First;
    type Later;
    type Last;
    type Earlier;
}

pub trait Growth<D> {
    type Prepended;
    type Appended;
}

pub trait Padding {
    type Padded: Default;
}

pub trait Prefix<Rank> {
    type Dims;
}

/// The dims before the bar are those of one rank.
macro_rules! tuples {
    ($($dim:ident)* | $($spare:ident $rank:literal)*) => {
        impl<$($dim),*> Padding for ($($dim,)*) {
            type Padded = ($(Ty<$dim>,)* $(Ty<tuples!(@dyn $spare)>,)*);
        }
        tuples!(@next $($dim)* | $($spare $rank)*);
    };
    (@next $($dim:ident)* |) => {};
    (@next $($dim:ident)* | $next:ident $rank:literal $($spare:ident $higher:literal)*) => {
        impl<$($dim,)* $next> Growth<$next> for ($($dim,)*) {
            type Prepended = ($next, $($dim,)*);
            type Appended = ($($dim,)* $next,);
        }
        impl<$($dim,)* $next, $($spare),*> Prefix<Rank<$rank>> for ($($dim,)* $next, $($spare,)*) {
            type Dims = ($($dim,)* $next,);
        }
        tuples!(@ends [$($dim)* $next] [$($dim)*] $next);
        tuples!($($dim)* $next | $($spare $higher)*);
    };
    (@ends [$first:ident $($later:ident)*] [$($earlier:ident)*] $last:ident) => {
        impl<$first, $($later),*> Ends for ($first, $($later,)*) {
            type First = $first;
            type Later = ($($later,)*);
            type Last = $last;
            type Earlier = ($($earlier,)*);
        }
    };
    (@dyn $spare:ident) => { Dyn };
}

tuples!(| A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J 10 K 11 L 12);

impl<T> Prefix<Rank<0>> for T {
    type Dims = ();
}

/// What const evaluation knows of a run.
pub trait Run {
    const AXES: Option<&'static [Axis]>;
}

/// A shape without so many of its first and last axes.
pub struct Middle<const BEFORE: usize, const AFTER: usize, S>(Ty<S>);

impl<const BEFORE: usize, const AFTER: usize, S: Described> Run for Middle<BEFORE, AFTER, S> {
    const AXES: Option<&'static [Axis]> = match S::AXES.len().checked_sub(BEFORE + AFTER) {
        Some(length) if S::IS_RANKED => Some(S::AXES.split_at(BEFORE).1.split_at(length).0),
        _ => None,
    };
}

pub fn run_of<const BEFORE: usize, const AFTER: usize, S>(
    _: Ty<S>,
) -> Ty<Middle<BEFORE, AFTER, S>> {
    Ty
}

/// Panics if the runs in two `places` differ in length, in a static size, or else in a name.
#[track_caller]
pub const fn require_same_run(
    runs: [Option<&[Axis]>; 2],
    places: [&'static str; 2],
    renamed: &str,
) {
    #[track_caller]
    const fn agree(subject: &'static str, sizes: [usize; 2], places: [&'static str; 2]) {
        Agreement(subject, Extent::Known(sizes[0] as i128), places[0])
            .and(Extent::Known(sizes[1] as i128), places[1]);
    }

    let [Some(mut first), Some(mut second)] = runs else { return };
    agree("the length of `..`", [first.len(), second.len()], places);
    while let ([a, later @ ..], [b, others @ ..]) = (first, second) {
        if let (Some(a), Some(b)) = (a.size, b.size) {
            agree("an axis of `..`", [a, b], places);
        }
        if let (Some(a), Some(b)) = (a.name, b.name) {
            assert!(are_equal(a.as_bytes(), b.as_bytes()), "{}", renamed);
        }
        (first, second) = (later, others);
    }
}

const fn are_equal(a: &[u8], b: &[u8]) -> bool {
    match (a, b) {
        ([x, a @ ..], [y, b @ ..]) => *x == *y && are_equal(a, b),
        _ => a.is_empty() && b.is_empty(),
    }
}
