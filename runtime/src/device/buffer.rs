//! Memory on a GPU, and what the rest of the crate asks of the back end, which is optional.

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};

use indicial_ir::ElementType;

use crate::arguments::{Arguments, Input};
use crate::cache::EngineCache;
use crate::error::Result;
use crate::{Gpu, Plan};
use indicial_compiler::Source;

/// Row-major elements on a GPU, which nothing else refers to.
pub(crate) struct Buffer {
    pub gpu: Gpu,
    pub element: ElementType,
    pub shape: Vec<usize>,
    #[cfg_attr(not(any(feature = "cuda", feature = "wgpu")), expect(dead_code))]
    pub memory: Box<dyn Any + Send + Sync>,
}

impl UnwindSafe for Buffer {}
impl RefUnwindSafe for Buffer {}

/// One opened GPU. Each `gpu` is a handle to it, which the new buffers keep.
pub(crate) trait Engine: Send + Sync + RefUnwindSafe {
    fn name(&self) -> &str;

    fn zeros(&self, gpu: &Gpu, element: ElementType, shape: &[usize]) -> Result<Buffer>;

    /// A copy of an input in main memory.
    fn upload(&self, gpu: &Gpu, from: &Input<'_>) -> Result<Buffer>;

    /// Copies an input on this GPU to one in main memory, of the same type and shape.
    fn download(&self, from: &Input<'_>, to: &Input<'_>) -> Result<()>;

    /// Copies inputs on this GPU, end to end along `axis`, into a buffer of this `shape`.
    fn join(&self, gpu: &Gpu, parts: &[Input<'_>], axis: usize, shape: &[usize]) -> Result<Buffer>;

    fn run(
        &self,
        gpu: &Gpu,
        source: &Source,
        arguments: &Arguments<'_>,
        plans: &EngineCache,
    ) -> Result<Vec<Buffer>>;

    fn explain(&self, gpu: &Gpu, source: &Source, arguments: &Arguments<'_>) -> Result<Plan>;
}
