//! What the macros expand to. None of it is a stable interface, and all of it is safe to call.

#![allow(missing_docs)]

mod admit;
mod boxed;
pub mod class;
mod ladders;
mod operand;
mod runs;
mod scalar;
pub mod small;
mod terms;
mod view;

pub use core::marker::PhantomData as Ty;
pub use core::result::Result::{Err, Ok};
pub use std::boxed::Box;

#[cfg(feature = "__testing")]
pub use indicial_compiler::Split;
pub use indicial_ir::{Agreement, Extent, SizeOp, require};
pub use indicial_macros::expand;

pub use self::admit::{Unviewable, Unwritable, dim, operand};
pub use self::boxed::{boxed, unboxed};
pub use self::ladders::*;
pub use self::operand::{Viewable, Writable};
pub use self::runs::*;
pub use self::scalar::scalar;
pub use self::terms::*;
pub use self::view::view;
pub use crate::arguments::{Arguments, Input};
pub use crate::callee::{Callee, callee1, callee2, callee3, callee4, callee5, callee6};
#[cfg(all(feature = "__testing", feature = "mpi"))]
pub use crate::cluster::MESSAGE_LIMIT;
pub use crate::device::{Destination, destination};
pub use crate::dim::Declared;
pub use crate::error::expect;
#[cfg(all(feature = "__testing", any(feature = "cuda", feature = "wgpu")))]
pub use crate::gpu::testing;
#[cfg(feature = "safetensors")]
pub use crate::parameters::checkpoint::{load, save};
pub use crate::parameters::{Mapper, Walker, map, to_device, walk};
pub use crate::shape::Rank;
pub use crate::site::{Output, Site, explain, run};
pub use crate::{__with_safetensors as with_safetensors, Dyn, Fixed};

/// The types that a literal's suffix can name, under a path that a user's items cannot shadow.
pub mod primitive {
    pub use core::primitive::{bool, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, usize};

    pub use half::{bf16, f16};
}
