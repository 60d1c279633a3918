//! The handle to a GPU.

use std::fmt;

use super::Engine;
use crate::Error;
use crate::error::Result;

/// A graphics card, reached through CUDA or wgpu. Clones are handles to the same one.
///
/// It needs the feature `cuda` or `wgpu`; without either, [`Gpu::new`] gives an error.
/// A block runs where its tensors are, and its results stay there:
///
/// ```no_run
/// use indicial::{Dyn, Gpu, Tensor, tensor};
///
/// let gpu = Gpu::new()?;
/// let x = Tensor::<(Dyn, Dyn)>::ones([64, 10]).to_device(&gpu);
/// let p = tensor!([b, c] = softmax[c](x[b, c]));
/// assert_eq!(p.to_cpu().shape(), [64, 10]);
/// # Ok::<(), indicial::Error>(())
/// ```
///
/// Scalars, slices and ndarray arrays may join a GPU's block, and are copied at every call. `{f}`
/// runs only on the CPU. What a device cannot do is an [`Error`], raised before the block writes.
///
/// wgpu has run only on a software adapter, and CUDA has been compiled but never run. The manual's
/// page on GPUs lists the types, limits and accuracy of each.
#[derive(Clone)]
pub struct Gpu {
    /// A device stays open until the process ends.
    pub(crate) engine: &'static dyn Engine,
    pub(crate) allows_tf32: bool,
}

#[cfg(any(feature = "cuda", feature = "wgpu"))]
use crate::gpu::discover;

#[cfg(not(any(feature = "cuda", feature = "wgpu")))]
fn discover() -> impl Iterator<Item = Result<&'static dyn Engine>> {
    std::iter::once(Err(Error::new("indicial was built without the features `cuda` and `wgpu`")))
}

impl Gpu {
    /// The first of [`Gpu::all`], without opening the others.
    ///
    /// # Errors
    ///
    /// If there is none. The message says what was tried.
    pub fn new() -> Result<Self> {
        let mut tried = Vec::new();
        for found in discover() {
            match found {
                Ok(engine) => return Ok(Self::of(engine)),
                Err(reason) => tried.push(reason.to_string()),
            }
        }
        Err(Error::new(format_args!("no GPU was found: {}", tried.join("; "))))
    }

    /// Every GPU that opens: CUDA's, then wgpu's discrete, integrated and software adapters.
    pub fn all() -> Vec<Self> {
        discover().filter_map(Result::ok).map(Self::of).collect()
    }

    /// The card and how it is reached, as in `NVIDIA H100 (CUDA)`.
    pub fn name(&self) -> &str {
        self.engine.name()
    }

    /// A handle to the same GPU whose `f32` products may round their factors to 10 bits of
    /// fraction, to run on tensor cores. A block does so if all its tensors have such a handle.
    #[must_use]
    pub fn with_tf32(&self) -> Self {
        Self { allows_tf32: true, ..self.clone() }
    }

    pub(crate) fn of(engine: &'static dyn Engine) -> Self {
        Self { engine, allows_tf32: false }
    }
}

/// Whether they are handles to one GPU.
impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self.engine, other.engine)
    }
}

impl Eq for Gpu {}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Also says why each back end or card that comes before it is of no use.
impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let earlier =
            discover().take_while(|found| !found.as_ref().is_ok_and(|&own| Self::of(own) == *self));
        let passed_over: Vec<_> =
            earlier.filter_map(|found| Some(found.err()?.to_string())).collect();
        f.debug_struct("Gpu")
            .field("name", &self.name())
            .field("passed_over", &passed_over)
            .finish()
    }
}
