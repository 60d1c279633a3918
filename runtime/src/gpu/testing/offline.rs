//! Made-up cards that run nothing, and the source that real ones would be given.

use std::sync::Arc;
use std::time::Instant;

use cubecl::prelude::{ExecutionMode, KernelMetadata};
use cubecl::stream_id::StreamId;
use cubecl::{Compiler, CubeTask};
use indicial_compiler::gpu::limits::Limits;
use indicial_compiler::gpu::shader::Shader;

use super::watch::{Watch, watched};
use crate::Gpu;
use crate::gpu::driver::task::Task;
use crate::gpu::driver::{Card, Driver, Handle, Outcome};

struct Offline;

impl Driver for Offline {
    fn allocate(&self, sizes: &[usize]) -> Outcome<Vec<Handle>> {
        Ok(sizes.iter().map(|&size| Handle::new(StreamId::current(), size as u64)).collect())
    }

    fn upload(&self, bytes: &[u8]) -> Outcome<Handle> {
        Ok(Handle::new(StreamId::current(), bytes.len() as u64))
    }

    fn download(&self, _: &Handle, _: usize) -> Outcome<Vec<u8>> {
        Err("it only compiles".to_owned())
    }

    fn submit(&self) -> Outcome<()> {
        Ok(())
    }

    fn wait(&self) -> Outcome<Instant> {
        Ok(Instant::now())
    }

    fn compile(&self, _: &Arc<Shader>, _: &[&Handle]) -> Outcome<()> {
        Ok(())
    }

    unsafe fn launch(&self, _: &Arc<Shader>, _: &[&Handle], _: &[u32], _: usize) {}
}

/// A GPU with these limits, which only notes what it is asked to do.
pub fn offline(limits: Limits) -> (Gpu, &'static Watch) {
    watched(Card::new(limits, &Offline))
}

fn source<C: Compiler>(
    mut compiler: C,
    shader: &Arc<Shader>,
    options: &C::CompilationOptions,
) -> Outcome<String> {
    let task = Task::new(shader.clone(), "");
    let kernel =
        task.compile(&mut compiler, options, ExecutionMode::Unchecked, task.address_type());
    kernel.map(|own| own.source).map_err(|error| error.to_string())
}

/// What cubecl would keep a shader by, on disk.
pub fn cache_key(shader: &Arc<Shader>, card: &'static str) -> u128 {
    Task::new(shader.clone(), card).id().stable_hash()
}

#[cfg(feature = "cuda")]
pub use self::cuda::*;
#[cfg(feature = "wgpu")]
pub use self::wgpu::*;

#[cfg(feature = "cuda")]
mod cuda {
    use cubecl::cuda::{CudaCompiler, install};
    use cudarc::nvrtc;

    use super::{Arc, Compiler, Limits, Outcome, Shader};
    pub use crate::gpu::driver::cuda::obstacle;
    use crate::gpu::driver::cuda::{Attributes, limits, require_compiler};

    /// Those of a T4, an A100 or an H100, for 75, 80 or 90.
    pub fn cuda_limits(capability: i32) -> Limits {
        let shared_bytes = match capability {
            ..80 => 64 << 10,
            80 => 164 << 10,
            _ => 228 << 10,
        };
        limits(
            format!("sm_{capability}"),
            &Attributes { capability, buffer_bytes: 16 << 30, shared_bytes, has_watchdog: false },
        )
    }

    /// A shader as NVRTC compiles it.
    pub fn ptx(shader: &Arc<Shader>, capability: i32) -> Outcome<String> {
        require_compiler()?;
        let mut options = <CudaCompiler as Compiler>::CompilationOptions::default();
        options.supports_features.grid_constants = true;
        let source = super::source(CudaCompiler::default(), shader, &options)?;
        let include_paths = [install::include_path(), install::cccl_include_path()]
            .map(|path| path.display().to_string())
            .into();
        let options = nvrtc::CompileOptions {
            options: vec![format!("--gpu-architecture=sm_{capability}")],
            include_paths,
            ..Default::default()
        };
        let compiled =
            nvrtc::compile_ptx_with_opts(&source, options).map_err(|error| match error {
                nvrtc::CompileError::CompileError { log, .. } => {
                    format!("{}\n{source}", log.to_string_lossy())
                }
                error => error.to_string(),
            });
        Ok(compiled?.to_src())
    }
}

#[cfg(feature = "wgpu")]
mod wgpu {
    use cubecl::wgpu::WgslCompiler;
    use wgpu::{Backend, Features};

    use super::{Arc, Compiler, Limits, Outcome, Shader};
    use crate::gpu::driver::wgpu::{Attributes, limits};

    /// Those of Apple's GPUs.
    pub fn metal_limits() -> Limits {
        let own = wgpu::Limits {
            max_storage_buffers_per_shader_stage: 31,
            max_compute_workgroup_storage_size: 32 << 10,
            max_buffer_size: 4 << 30,
            max_storage_buffer_binding_size: u32::MAX.into(),
            ..wgpu::Limits::default()
        };
        let features = Features::SHADER_INT64
            | Features::SHADER_F16
            | Features::SHADER_FLOAT32_ATOMIC
            | Features::SUBGROUP;
        limits(
            "Metal".to_owned(),
            &Attributes {
                backend: Backend::Metal,
                is_software: false,
                features,
                limits: own,
                least_plane: 32,
            },
        )
    }

    /// Those of DirectX 12 with its old shader compiler.
    pub fn directx_limits() -> Limits {
        let most = i32::MAX as u64;
        let own = wgpu::Limits {
            max_storage_buffers_per_shader_stage: 64,
            max_compute_workgroup_storage_size: 32 << 10,
            max_buffer_size: most,
            max_storage_buffer_binding_size: most,
            ..wgpu::Limits::default()
        };
        limits(
            "DirectX 12".to_owned(),
            &Attributes {
                backend: Backend::Dx12,
                is_software: false,
                features: Features::empty(),
                limits: own,
                least_plane: 32,
            },
        )
    }

    /// A shader as wgpu is given it.
    pub fn wgsl(shader: &Arc<Shader>) -> Outcome<String> {
        super::source(
            WgslCompiler::default(),
            shader,
            &<WgslCompiler as Compiler>::CompilationOptions::default(),
        )
    }
}
