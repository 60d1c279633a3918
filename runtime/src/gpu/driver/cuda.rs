//! NVIDIA's cards. The driver and NVRTC are loaded at run time, so building needs neither.

use std::sync::LazyLock;

use cubecl::Runtime;
use cubecl::cuda::{CudaDevice, CudaRuntime, install};
use cudarc::{driver, nvrtc};

use super::client::{Client, Report};
use super::translate::factor_type;
use super::{Candidate, Card, GRAIN, Outcome, caught};
use indicial_compiler::gpu::limits::Limits;
use indicial_compiler::gpu::shader::{Factor, MATRIX, Ty};

pub(super) const FACTORS: [Factor; 3] = [Factor::F16, Factor::Bf16, Factor::Tf32];

pub(super) static CANDIDATES: LazyLock<Outcome<Vec<Candidate>>> = LazyLock::new(|| caught(find));

fn find() -> Outcome<Vec<Candidate>> {
    // SAFETY: this loads NVIDIA's library by its usual names, and calls nothing in it.
    if !unsafe { driver::sys::is_culib_present() } {
        return Err("there is no NVIDIA driver".to_owned());
    }
    require_compiler()?;
    match driver::CudaContext::device_count().map_err(|error| error.to_string())? {
        0 => Err("the NVIDIA driver has no device".to_owned()),
        count => Ok((0..count as usize).map(|index| Candidate::new(move || open(index))).collect()),
    }
}

pub(super) fn require_compiler() -> Outcome<()> {
    // SAFETY: as in `find`.
    if !unsafe { nvrtc::sys::is_culib_present() } {
        return Err("NVRTC is not on the library path".to_owned());
    }
    match install::cuda_path().filter(|path| path.join("include/cuda_runtime.h").exists()) {
        Some(_) => Ok(()),
        None => Err("CUDA's headers were not found; set `CUDA_PATH`".to_owned()),
    }
}

/// What every card since 2016 can do.
pub(super) fn limits(name: String, buffer_bytes: usize, tensor_cores: Vec<Factor>) -> Limits {
    Limits {
        name,
        types: vec![Ty::I64, Ty::U64, Ty::F16, Ty::Bf16, Ty::F64],
        has_strict_floats: true,
        has_float_atomics: true,
        tensor_cores,
        emulates_tensor_cores: false,
        bindings: 64,
        buffer_bytes,
        shared_bytes: 48 << 10,
        turns: None,
    }
}

fn open(index: usize) -> Outcome<Card> {
    let name = driver::result::device::get(index as i32).and_then(driver::result::device::get_name);
    let name = format!("{} (CUDA {index})", name.map_err(|error| error.to_string())?);
    let client = CudaRuntime::client(&CudaDevice::new(index));
    let multiplies = |&factor: &Factor| {
        let shape = [MATRIX, MATRIX, factor.depth()].map(|side| side as u32);
        client
            .features()
            .matmul
            .cmma
            .iter()
            .any(|core| core.a_type == factor_type(factor) && [core.m, core.n, core.k] == shape)
    };
    let buffer_bytes =
        client.properties().memory.max_page_size as usize / (8 * GRAIN) * (8 * GRAIN);
    let limits = limits(name, buffer_bytes, FACTORS.into_iter().filter(multiplies).collect());
    Ok(Card { limits, driver: Client::leak(client, Report::default()) })
}
