//! A driver for tests, which compiles each shader as for an H100 and runs nothing.

use std::sync::Arc;

use cubecl::Compiler;
use cubecl::bytes::Bytes;
use cubecl::cuda::{CudaCompiler, install};
use cubecl::prelude::{CubeKernel, ExecutionMode, KernelMetadata};
use cubecl::stream_id::StreamId;
use cudarc::nvrtc;

use super::cuda::{FACTORS, limits, require_compiler};
use super::task::Task;
use super::{Card, Driver, Handle, Outcome};
use indicial_compiler::gpu::shader::Shader;

struct Offline;

pub(in crate::gpu) fn open() -> Outcome<Card> {
    require_compiler()?;
    let limits = limits("NVRTC for sm_90".to_owned(), 16 << 30, FACTORS.into());
    Ok(Card { limits, driver: &Offline })
}

impl Driver for Offline {
    fn allocate(&self, sizes: &[usize]) -> Outcome<Vec<Handle>> {
        Ok(sizes.iter().map(|&size| Handle::new(StreamId::current(), size as u64)).collect())
    }

    fn upload(&self, bytes: &[u8]) -> Outcome<Handle> {
        Ok(Handle::new(StreamId::current(), bytes.len() as u64))
    }

    fn download(&self, _: &Handle) -> Outcome<Bytes> {
        Err("it only compiles".to_owned())
    }

    fn compile(&self, shader: &Arc<Shader>, _: &[&Handle]) -> Outcome<()> {
        let (task, mut options) =
            (Task::new(shader.clone()), <CudaCompiler as Compiler>::CompilationOptions::default());
        options.supports_features.grid_constants = true;
        let kernel = CudaCompiler::default().compile(
            task.define(),
            &options,
            ExecutionMode::Unchecked,
            task.address_type(),
        );
        let source = kernel.map_err(|error| error.to_string())?.to_string();
        let include_paths = [install::include_path(), install::cccl_include_path()]
            .map(|path| path.display().to_string())
            .into();
        let options =
            nvrtc::CompileOptions { arch: Some("sm_90"), include_paths, ..Default::default() };
        nvrtc::compile_ptx_with_opts(&source, options).map_err(|error| match error {
            nvrtc::CompileError::CompileError { log, .. } => {
                format!("{}\n{source}", log.to_string_lossy())
            }
            error => error.to_string(),
        })?;
        Ok(())
    }

    unsafe fn launch(&self, _: &Arc<Shader>, _: &[&Handle], _: &[u32], _: usize) {}
}
