//! Optimisers, which agree with PyTorch's, defaults included.
//!
//! They step every real float tensor of a [`Parameters`] value, even where its gradient is 0, and no
//! other. Settings are public fields, which may change between steps.
//!
//! ```
//! use indicial::optim::{AdamW, clip_norm};
//! use indicial::{Dyn, Tensor, gradient, tensor};
//!
//! let (mut w, target) = (Tensor::<(Dyn,)>::zeros([2]), [3.0, -1.0]);
//! let mut adam = AdamW::new(0.1);
//! adam.weight_decay = 0.0;
//! for _ in 0..300 {
//!     let (_, mut slopes) = gradient(&w, |w, _| tensor!([] = sum[i](square(w[i] - target[i]))));
//!     clip_norm(&mut slopes, 1.0);
//!     adam.step(&mut w, &slopes);
//! }
//! assert!((w[[0]] - 3.0).abs() < 1e-3);
//! ```
//!
//! # State
//!
//! An optimiser serves one value. It keeps its state by the name of each tensor, on that tensor's
//! device, and in `f32` for `f16` and `bf16`. With the feature `safetensors`, `save` writes that
//! state, but not the settings, under these keys:
//!
//! | Optimiser | For a tensor named `layers.0.up` |
//! |---|---|
//! | [`AdamW`] | `layers.0.up.exp_avg`, `layers.0.up.exp_avg_sq` and `layers.0.up.step` |
//! | [`Sgd`], with momentum | `layers.0.up.momentum_buffer` and `layers.0.up.step` |
//!
//! A `step` is an `i64` of rank 0, which counts the steps taken.

mod adamw;
mod sgd;
mod state;

use indicial_ir::ElementType;

pub use self::adamw::AdamW;
pub use self::sgd::Sgd;
use crate::arguments::Input;
use crate::error::{Result, expect};
use crate::parameters::each_float;
use crate::site::Output;
use crate::{Error, Parameters};

/// Runs a block on tensors and scalars. It computes in `f64` if the first tensor is, and else in
/// `f32`; `$block!` writes it for either.
macro_rules! widely {
    ($block:ident, [$first:ident $(, $tensor:ident)*], [$($scalar:ident),*], $outputs:expr) => {
        match $first.element() {
            indicial_ir::ElementType::F64 => widely!(@as f64, $block, [$first $(, $tensor)*], [$($scalar),*], $outputs),
            _ => widely!(@as f32, $block, [$first $(, $tensor)*], [$($scalar),*], $outputs),
        }
    };
    (@as $wide:ident, $block:ident, [$($tensor:ident),*], [$($scalar:ident),*], $outputs:expr) => {
        $block!($wide).call(
            [
                $((stringify!($tensor), $tensor),)*
                $((stringify!($scalar), $crate::arguments::Input::of_slice(&[$scalar as $wide], [])),)*
            ],
            $outputs,
        )
    };
}
use widely;

/// Scales the `gradients` down, if need be, so that the Euclidean norm of them all is at most
/// `max_norm`. It returns the norm that they had.
///
/// # Panics
///
/// If `max_norm` is negative or NaN, or the device fails.
#[track_caller]
pub fn clip_norm<P: Parameters>(gradients: &mut P, max_norm: impl Into<f64>) -> f64 {
    let (max_norm, mut sums) = (max_norm.into(), Vec::new());
    expect(require("max_norm", max_norm, 0.0..=f64::INFINITY));
    expect(each_float([], [&*gradients], &mut |_, [], [g]| {
        sum_of_squares(g).map(|sum| sums.push(sum))
    }));
    let norm = sums.into_iter().map(read).sum::<f64>().abs().sqrt();
    let factor = max_norm / (norm + 1e-6);
    if factor < 1.0 || norm.is_nan() {
        expect(each_float([gradients], [], &mut |_, [g], []| scale(g, factor)));
    }
    norm
}

fn sum_of_squares(g: Input<'_>) -> Result<Output> {
    macro_rules! block {
        ($wide:ident) => {
            crate::site::site!([] = sum[..](square(g[..] as $wide)))
        };
    }
    let mut sum = [None];
    widely!(block, [g], [], &mut sum)?;
    Ok(sum[0].take().expect("it has a result"))
}

fn scale(g: Input<'_>, factor: f64) -> Result<()> {
    macro_rules! block {
        ($wide:ident) => { crate::site::site!(g[..] = (g[..] as $wide * factor) as Own;) };
    }
    widely!(block, [g], [factor], &mut [])
}

fn read(sum: Output) -> f64 {
    match sum.input().element() {
        ElementType::F64 => sum.into_array::<f64>().sum(),
        _ => sum.into_array::<f32>().sum().into(),
    }
}

fn require(
    setting: &str,
    value: f64,
    range: impl std::ops::RangeBounds<f64> + std::fmt::Debug,
) -> Result<()> {
    match range.contains(&value) {
        true => Ok(()),
        false => {
            Err(Error::new(format_args!("`{setting}` must be in {range:?}, but it is {value}")))
        }
    }
}
