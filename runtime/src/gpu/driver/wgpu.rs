//! The adapters of Vulkan, Metal and DirectX 12.

use std::sync::{Arc, LazyLock, PoisonError};

use cubecl::future::block_on;
use cubecl::wgpu::{RuntimeOptions, WgpuRuntime, WgpuSetup, init_device};
use cubecl::{MemoryConfiguration, Runtime};
use indicial_compiler::gpu::limits::Limits;
use indicial_compiler::gpu::shader::{THREADS, Ty};
use wgpu::{
    Adapter, Backend, BackendOptions, Backends, DeviceType, Features, Instance, InstanceDescriptor,
    InstanceFlags,
};

use super::client::{Client, Report};
use super::{Candidate, Card, GRAIN, Outcome, caught};

/// Mesa's software adapter silently leaves a thread's loops after this many turns in all.
const SOFTWARE_TURNS: usize = 65_535;

/// A launch of so many operations takes a small integrated GPU a few tenths of a second.
const MOST_WORK: usize = 1 << 35;
/// A product with fewer terms takes a laptop's GPU little longer than a wait for it does.
const LEAST_TIMED: u64 = 1 << 28;
/// Those that it uses wherever an adapter has them. cubecl uses its timers.
const FEATURES: Features = Features::SHADER_INT64
    .union(Features::SHADER_F64)
    .union(Features::SHADER_F16)
    .union(Features::SHADER_FLOAT32_ATOMIC)
    .union(Features::SUBGROUP)
    .union(Features::TIMESTAMP_QUERY);

/// What an adapter says of itself.
pub struct Attributes {
    pub backend: Backend,
    pub is_software: bool,
    pub features: Features,
    pub limits: wgpu::Limits,
    pub least_plane: usize,
}

pub(super) static CANDIDATES: LazyLock<Outcome<Vec<Candidate>>> = LazyLock::new(|| caught(find));

fn find() -> Outcome<Vec<Candidate>> {
    let (backends, flags) = (Backends::PRIMARY.with_env(), InstanceFlags::empty().with_env());
    let instance = Instance::new(InstanceDescriptor {
        backends,
        flags,
        backend_options: BackendOptions::default().with_env(),
        ..InstanceDescriptor::new_without_display_handle()
    });
    let mut adapters = block_on(instance.enumerate_adapters(backends));
    if adapters.is_empty() {
        return Err(match Backends::from_env() {
            Some(_) => "there is no adapter for `WGPU_BACKEND`",
            None => "there is no Vulkan, Metal or DirectX 12 adapter",
        }
        .to_owned());
    }
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    let candidates = adapters.into_iter().map(|adapter| {
        let instance = instance.clone();
        Candidate::new(move || open(instance.clone(), adapter.clone()))
    });
    Ok(candidates.collect())
}

pub fn limits(name: String, adapter: &Attributes) -> Limits {
    let (own, has) = (&adapter.limits, |features| adapter.features.contains(features));
    // The bits of an `f64` are a `u64`.
    let types = [
        (Features::SHADER_INT64, Ty::I64),
        (Features::SHADER_INT64, Ty::U64),
        (Features::SHADER_F64 | Features::SHADER_INT64, Ty::F64),
        (Features::SHADER_F16, Ty::F16),
    ];
    // One binding holds the parameters, and on Metal another the buffers' sizes.
    let reserved = 1 + u32::from(adapter.backend == Backend::Metal);
    // cubecl rounds each buffer up to this, which must not take it past the limit.
    let alignment = GRAIN.max(own.min_uniform_buffer_offset_alignment as usize);
    let largest = usize::try_from(own.max_storage_buffer_binding_size.min(own.max_buffer_size))
        .unwrap_or(usize::MAX);
    let shared_bytes = own.max_compute_workgroup_storage_size as usize;
    Limits {
        name,
        types: types.into_iter().filter(|own| has(own.0)).map(|own| own.1).collect(),
        has_strict_floats: false,
        has_float_atomics: has(Features::SHADER_FLOAT32_ATOMIC),
        tensor_cores: Vec::new(),
        emulates_tensor_cores: false,
        bindings: own.max_storage_buffers_per_shader_stage.saturating_sub(reserved) as usize,
        buffer_bytes: largest / alignment * alignment,
        shared_bytes,
        resident_bytes: shared_bytes.min(32 << 10),
        plane: if has(Features::SUBGROUP) { adapter.least_plane.max(1) } else { 1 },
        most_work: (!adapter.is_software).then_some(MOST_WORK),
        least_timed: (!adapter.is_software).then_some(LEAST_TIMED),
        turns: adapter.is_software.then_some(SOFTWARE_TURNS),
    }
}

fn open(instance: Instance, adapter: Adapter) -> Outcome<Card> {
    let (info, own) = (adapter.get_info(), adapter.limits());
    let name = format!("{} (wgpu, {:?})", info.name, info.backend);
    if own.max_compute_invocations_per_workgroup.min(own.max_compute_workgroup_size_x)
        < THREADS as u32
    {
        return Err(format!("{name} cannot run {THREADS} threads together"));
    }
    let features = adapter.features() & FEATURES;
    let request = wgpu::DeviceDescriptor {
        required_features: features,
        required_limits: own.clone(),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let (device, queue) =
        block_on(adapter.request_device(&request)).map_err(|error| format!("{name}: {error}"))?;
    let attributes = Attributes {
        backend: info.backend,
        is_software: info.device_type == DeviceType::Cpu,
        features,
        limits: own,
        least_plane: info.subgroup_min_size as usize,
    };
    let report = Report::default();
    let reporter = |report: Report| {
        move |cause: String| {
            report.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(cause);
        }
    };
    let (on_error, on_loss) = (reporter(report.clone()), reporter(report.clone()));
    device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| on_error(error.to_string())));
    device.set_device_lost_callback(move |_, cause| on_loss(cause));
    // A buffer of its own for each tensor, so that one that could not be had harms no other.
    let options =
        RuntimeOptions { memory_config: MemoryConfiguration::ExclusivePages, ..Default::default() };
    let device =
        init_device(WgpuSetup { instance, adapter, device, queue, backend: info.backend }, options);
    let driver = Client::leak(WgpuRuntime::client(&device), &name, report);
    Ok(Card::new(limits(name, &attributes), driver))
}
