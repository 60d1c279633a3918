//! The pages of the manual, as doctests. `indicial` tests the language reference, `indicial-import`
//! its own page, and `indicial-compiler` the page on architecture.

#[doc = include_str!("../../README.md")]
struct Readme;

#[doc = include_str!("../../docs/ecosystem.md")]
struct Ecosystem;

#[doc = include_str!("../../docs/errors.md")]
struct Errors;

#[doc = include_str!("../../docs/gpu.md")]
struct Gpu;

#[doc = include_str!("../../docs/gradients.md")]
struct Gradients;

#[doc = include_str!("../../docs/idioms.md")]
struct Idioms;

#[doc = include_str!("../../docs/low-precision.md")]
struct LowPrecision;

#[doc = include_str!("../../docs/surprises.md")]
struct Surprises;

#[doc = include_str!("../../docs/training.md")]
struct Training;

#[doc = include_str!("../../docs/tutorial.md")]
struct Tutorial;

#[cfg(feature = "mpi")]
#[doc = include_str!("../../docs/cluster.md")]
struct Cluster;

#[cfg(feature = "burn")]
#[doc = include_str!("../../docs/burn.md")]
struct Burn;
