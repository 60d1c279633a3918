//! A shader as a kernel that cubecl can launch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use cubecl::ir::StorageType;
use cubecl::prelude::{
    CubeDim, CubeKernel, KernelBuilder, KernelDefinition, KernelId, KernelMetadata,
};

use super::translate::{element_type, settings, translate};
use super::{Outcome, caught};
use indicial_compiler::gpu::shader::{Shader, THREADS, Ty};

/// A shader under a number, by which cubecl keeps what it compiled.
#[derive(Clone)]
pub struct Task {
    pub shader: Arc<Shader>,
    number: u64,
    is_translated: Arc<AtomicBool>,
}

impl Task {
    pub fn new(shader: Arc<Shader>) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self {
            shader,
            number: COUNT.fetch_add(1, Ordering::Relaxed),
            is_translated: Arc::default(),
        }
    }

    /// cubecl drops a launch in silence if its own thread panics first.
    pub fn was_translated(&self) -> Outcome<()> {
        self.is_translated
            .load(Ordering::Acquire)
            .then_some(())
            .ok_or_else(|| "cubecl did not compile it".to_owned())
    }
}

impl KernelMetadata for Task {
    fn id(&self) -> KernelId {
        KernelId::new::<Self>().cube_dim(CubeDim::new_1d(THREADS as u32)).info(self.number)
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
