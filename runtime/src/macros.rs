//! The public macros. They pass `$crate` on, so they work renamed or re-exported.

#[doc = include_str!("../language.md")]
#[macro_export]
macro_rules! tensor {
    ($($block:tt)*) => { $crate::__private::expand! { [$crate] tensor $($block)* } };
}

/// Like [`tensor!`], but gives a `Result<_, Error>` where that would panic.
///
/// ```
/// let (table, ids) = ([10, 20, 30], [2, 7]);
/// let error = indicial::try_tensor!([n] = table[ids[n]]).unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     "position 7, at n = 1, is outside axis 0 of `table`, which has size 3",
/// );
/// ```
#[macro_export]
macro_rules! try_tensor {
    ($($block:tt)*) => { $crate::__private::expand! { [$crate] try_tensor $($block)* } };
}

/// The [`Plan`](crate::Plan) that [`tensor!`] would run on these operands, without running it.
///
/// # Panics
///
/// If the sizes disagree or overflow.
///
/// ```
/// let (a, v) = (ndarray::Array2::<f32>::ones((100, 100)), vec![1.0; 100]);
/// let plan = indicial::explain!([i] = a[i, j] * a[j, k] * v[k]);
/// assert_eq!(plan.multiply_adds(), 20_000);
/// println!("{plan}");
/// ```
#[macro_export]
macro_rules! explain {
    ($($block:tt)*) => { $crate::__private::expand! { [$crate] explain $($block)* } };
}

/// A [`TensorView`](crate::TensorView) that shares its operand's memory.
///
/// The block is one result that only re-indexes: it may permute, slice, step, reverse, split,
/// merge, take a diagonal and broadcast.
///
/// # Panics
///
/// If the sizes disagree, or if strides cannot express a merge.
///
/// ```
/// let x = [[1, 2, 3], [4, 5, 6]];
/// let mirrored = indicial::view!([j, i] = x[i, rev(j)]);
/// assert_eq!(mirrored.to_vec(), [3, 6, 2, 5, 1, 4]);
/// ```
#[macro_export]
macro_rules! view {
    ($($block:tt)*) => { $crate::__private::expand! { [$crate] view $($block)* } };
}

/// Like [`view!`], but gives a `Result<_, Error>` where that would panic.
#[macro_export]
macro_rules! try_view {
    ($($block:tt)*) => { $crate::__private::expand! { [$crate] try_view $($block)* } };
}

/// Declares named [`Dim`](crate::Dim)s, each static or sized at run time.
///
/// ```
/// use indicial::{Dim, dims};
///
/// dims! {
///     /// Differs from call to call.
///     pub Batch;
///     pub Model = 512;
///     pub Ffn = 4 * 512;
/// }
/// assert_eq!((Batch::SIZE, Ffn::SIZE), (None, Some(2048)));
/// ```
#[macro_export]
macro_rules! dims {
    ($($(#[$attribute:meta])* $visibility:vis $name:ident $(= $size:expr)?);* $(;)?) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        $visibility struct $name;

        #[diagnostic::do_not_recommend]
        impl $crate::Dim for $name {
            const SIZE: ::core::option::Option<usize> = $crate::__private::first(&[$($size)?]);
        }

        impl $crate::__private::Declared for $name {
            const NAME: ::core::option::Option<&'static str> =
                ::core::option::Option::Some(::core::stringify!($name));
        }

        impl $crate::__private::Concrete for $name {
            type Plain = Self;
        }
    )*};
}

/// Defines formulas, which a block calls as `name!(..)` or `name![indices](..)`.
///
/// A formula names only the indices that it works along. Any other index of its arguments is a batch
/// index, so one definition serves every rank, element type and device. A call is checked, fused and
/// differentiated as if it were written out. [`tensor!`] has the rules.
///
/// ```
/// indicial::formula! {
///     /// Scales each line to a root mean square of 1.
///     pub fn rms_norm[m](x[m], eps) -> [m] { x[m] * rsqrt(mean[n](square(x[n])) + eps) }
/// }
///
/// let x = [[2.0, 2.0], [0.5, -0.5]];
/// let y = indicial::tensor!([b, m] = rms_norm![m](x[b, m], 0));
/// assert_eq!(y.to_vec(), [1.0, 1.0, 1.0, -1.0]);
/// ```
///
/// One without `pub` is private to its module:
///
/// ```compile_fail,E0603
/// mod layers {
///     indicial::formula! { fn twice(x) { 2 * x } }
/// }
/// indicial::tensor!([] = layers::twice!(1.0));
/// ```
#[macro_export]
macro_rules! formula {
    ($($items:tt)*) => { $crate::__private::expand! { [$crate] formula $($items)* } };
}

/// The items, if this crate has the feature. A `cfg` in a derive would ask the user's crate.
#[cfg(feature = "safetensors")]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_safetensors {
    ($($items:tt)*) => { $($items)* };
}

#[cfg(not(feature = "safetensors"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_safetensors {
    ($($items:tt)*) => {};
}
