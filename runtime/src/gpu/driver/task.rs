//! A shader as a kernel that cubecl can launch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl::ir::StorageType;
use cubecl::prelude::{
    CompiledKernel, CubeDim, CubeKernel, ExecutionMode, KernelBuilder, KernelDefinition, KernelId,
    KernelMetadata, KernelTask,
};
use cubecl::{CompilationError, Compiler, CubeTask};
use indicial_compiler::gpu::shader::{Shader, THREADS, Ty};

use super::translate::{element_type, settings, translate};
use super::{Outcome, caught};

/// What cubecl keeps a compiled shader by, on disk too if the user has it cache there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Key {
    /// Another release may translate the same shader otherwise, and another card compile it so.
    release: &'static str,
    card: &'static str,
    fingerprint: u128,
}

#[derive(Clone)]
pub struct Task {
    pub shader: Arc<Shader>,
    key: Key,
    is_translated: Arc<AtomicBool>,
}

impl Task {
    pub fn new(shader: Arc<Shader>, card: &'static str) -> Self {
        let key = Key { release: env!("CARGO_PKG_VERSION"), card, fingerprint: shader.fingerprint };
        Self { shader, key, is_translated: Arc::default() }
    }

    /// cubecl drops a launch in silence if its own thread panics first. It translates nothing that
    /// it finds on disk.
    pub fn was_translated(&self, may_be_on_disk: bool) -> Outcome<()> {
        let is_known = self.is_translated.load(Ordering::Acquire)
            || CubeClRuntimeConfig::get().compilation.cache.is_some() && may_be_on_disk;
        is_known.then_some(()).ok_or_else(|| "cubecl did not compile it".to_owned())
    }
}

impl KernelMetadata for Task {
    fn id(&self) -> KernelId {
        KernelId::new::<Self>().cube_dim(CubeDim::new_1d(THREADS as u32)).info(self.key)
    }

    fn address_type(&self) -> StorageType {
        element_type(Ty::U32).into()
    }
}

impl CubeKernel for Task {
    fn define(&self) -> KernelDefinition {
        self.is_translated.store(true, Ordering::Release);
        caught(|| Ok(translate(&self.shader))).unwrap_or_else(|cause| {
            let mut builder = KernelBuilder::new();
            builder.scope.push_error(cause);
            builder.build(settings(&self.shader))
        })
    }
}

impl<C: Compiler> CubeTask<C> for Task {
    /// Has CUDA leave registers for a second cube on each multiprocessor, for which cubecl has no setting.
    fn compile(
        &self,
        compiler: &mut C,
        options: &C::CompilationOptions,
        mode: ExecutionMode,
        address_type: StorageType,
    ) -> Result<CompiledKernel<C>, CompilationError> {
        let mut kernel =
            KernelTask::<C, _>::new(self.clone()).compile(compiler, options, mode, address_type)?;
        let bounds = |cubes: &str| format!("__launch_bounds__({THREADS}{cubes})");
        kernel.source = kernel.source.replacen(&bounds(""), &bounds(", 2"), 1);
        Ok(kernel)
    }
}
