//! Elements that a device holds, and what the crate asks of a GPU's back end, which is optional.

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};

use indicial_ir::ElementType;

use super::Remote;
use crate::arguments::{Arguments, Input};
use crate::cache::EngineCache;
use crate::error::Result;
use crate::{Gpu, Plan};
use indicial_compiler::Source;

/// Row-major elements on a GPU, a tape or a cluster, which nothing else can change.
pub(crate) struct Buffer {
    pub remote: Remote,
    pub element: ElementType,
    pub shape: Vec<usize>,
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
