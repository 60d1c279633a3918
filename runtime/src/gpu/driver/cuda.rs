//! NVIDIA's cards. The driver and NVRTC are loaded at run time, so building needs neither.

use std::sync::LazyLock;

use cubecl::Runtime;
use cubecl::cuda::{CudaDevice, CudaRuntime, install};
use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
    CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
};
use cudarc::{driver, nvrtc};
use indicial_compiler::gpu::limits::Limits;
use indicial_compiler::gpu::shader::{Factor, Ty};

use super::client::{Client, Report};
use super::{Candidate, Card, GRAIN, Outcome, caught};

/// A launch of so many operations takes a small card a few tenths of a second.
const MOST_WORK: usize = 1 << 38;
/// A product with fewer terms takes a large card little longer than its launch does.
const LEAST_TIMED: u64 = 1 << 30;

/// What a card says of itself.
pub struct Attributes {
    /// As in `sm_75`.
    pub capability: i32,
    pub buffer_bytes: usize,
    /// The shared memory of a multiprocessor.
    pub shared_bytes: usize,
    pub has_watchdog: bool,
}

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

pub fn require_compiler() -> Outcome<()> {
    // SAFETY: as in `find`.
    if !unsafe { nvrtc::sys::is_culib_present() } {
        return Err("NVRTC is not on the library path".to_owned());
    }
    let headers = install::cuda_path().map(|path| path.join("include")).unwrap_or_default();
    match ["cuda_runtime.h", "crt/mma.h"].into_iter().find(|header| !headers.join(header).exists())
    {
        Some(header) => Err(format!("CUDA's header `{header}` was not found; set `CUDA_PATH`")),
        None => Ok(()),
    }
}

/// Why a card cannot run what NVRTC gives, if the versions show that. They are as in 12080 for 12.8.
pub fn obstacle(capability: i32, compiler: i32, driver: i32) -> Option<String> {
    let shown = |version: i32| format!("{}.{}", version / 1000, version % 1000 / 10);
    let least = if compiler >= 13_000 { 75 } else { 60 };
    if capability < least {
        Some(format!(
            "it is sm_{capability}, and with NVRTC {} the least is sm_{least}",
            shown(compiler)
        ))
    } else {
        (compiler > driver).then(|| {
            format!(
                "NVRTC {} is newer than the driver, which is for CUDA {}",
                shown(compiler),
                shown(driver)
            )
        })
    }
}

fn versions() -> [i32; 2] {
    let (mut major, mut minor, mut driver) = (0, 0, 0);
    // SAFETY: `find` has seen both libraries, and each call only writes its integers.
    unsafe {
        nvrtc::sys::nvrtcVersion(&raw mut major, &raw mut minor);
        driver::sys::cuDriverGetVersion(&raw mut driver);
    }
    [1000 * major + 10 * minor, driver]
}

pub fn limits(name: String, card: &Attributes) -> Limits {
    // cubecl lists `bf16` for every card that has tensor cores, though NVRTC has it only from sm_80.
    let cores = [(Factor::F16, 70), (Factor::Bf16, 80), (Factor::Tf32, 80)]
        .into_iter()
        .filter(|own| card.capability >= own.1);
    // From sm_80, the driver keeps this much of each cube's share.
    let reserved = if card.capability >= 80 { 1 << 10 } else { 0 };
    let resident_bytes = card.shared_bytes / 2 - reserved;
    Limits {
        name,
        types: vec![Ty::I64, Ty::U64, Ty::F16, Ty::Bf16, Ty::F64],
        has_strict_floats: true,
        has_float_atomics: true,
        tensor_cores: cores.map(|own| own.0).collect(),
        emulates_tensor_cores: false,
        bindings: 64,
        buffer_bytes: card.buffer_bytes / (8 * GRAIN) * (8 * GRAIN),
        shared_bytes: resident_bytes.max(48 << 10),
        resident_bytes,
        plane: 32,
        most_work: card.has_watchdog.then_some(MOST_WORK),
        least_timed: Some(LEAST_TIMED),
        turns: None,
    }
}

fn open(index: usize) -> Outcome<Card> {
    let device = driver::result::device::get(index as i32).map_err(|error| error.to_string())?;
    let name = driver::result::device::get_name(device).map_err(|error| error.to_string())?;
    let attribute = |which| {
        // SAFETY: the device came from the driver.
        unsafe { driver::result::device::get_attribute(device, which) }
            .map_err(|error| error.to_string())
    };
    let capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let (name, [compiler, driver]) = (format!("{name} (CUDA {index})"), versions());
    if let Some(cause) = obstacle(capability, compiler, driver) {
        return Err(format!("{name}: {cause}"));
    }
    let client = CudaRuntime::client(&CudaDevice::new(index));
    let attributes = Attributes {
        capability,
        buffer_bytes: client.properties().memory.max_page_size as usize,
        shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)? as usize,
        has_watchdog: attribute(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0,
    };
    let driver = Client::leak(client, &name, Report::default());
    driver.allocate_exactly();
    Ok(Card::new(limits(name, &attributes), driver))
}
