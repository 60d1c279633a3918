//! The adapters of Vulkan, Metal and DirectX 12.

use std::sync::{Arc, LazyLock, PoisonError};

use cubecl::future::block_on;
use cubecl::wgpu::{RuntimeOptions, WgpuRuntime, WgpuSetup, init_device};
use cubecl::{MemoryConfiguration, Runtime};
use wgpu::{Adapter, Backends, DeviceType, Features, Instance, InstanceDescriptor, InstanceFlags};

use super::client::{Client, Report};
use super::{Candidate, Card, GRAIN, Outcome, caught};
use indicial_compiler::gpu::limits::Limits;
use indicial_compiler::gpu::shader::{THREADS, Ty};

/// Mesa's software adapter silently leaves a thread's loops after this many turns in all.
const SOFTWARE_TURNS: usize = 65_535;

pub(super) static CANDIDATES: LazyLock<Outcome<Vec<Candidate>>> = LazyLock::new(|| caught(find));

fn find() -> Outcome<Vec<Candidate>> {
    let (backends, flags) = (Backends::PRIMARY, InstanceFlags::empty().with_env());
    let instance = Instance::new(InstanceDescriptor {
        backends,
        flags,
        ..InstanceDescriptor::new_without_display_handle()
    });
    let mut adapters = block_on(instance.enumerate_adapters(backends));
    if adapters.is_empty() {
        return Err("there is no Vulkan, Metal or DirectX 12 adapter".to_owned());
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

fn open(instance: Instance, adapter: Adapter) -> Outcome<Card> {
    let (info, own) = (adapter.get_info(), adapter.limits());
    let name = format!("{} (wgpu, {:?})", info.name, info.backend);
    if own.max_compute_invocations_per_workgroup.min(own.max_compute_workgroup_size_x)
        < THREADS as u32
    {
        return Err(format!("{name} cannot run {THREADS} threads together"));
    }
    let optional = [
        (Features::SHADER_INT64, Ty::I64),
        (Features::SHADER_INT64, Ty::U64),
        (Features::SHADER_F64, Ty::F64),
        (Features::SHADER_F16, Ty::F16),
    ];
    let present = optional.into_iter().filter(|(feature, _)| adapter.features().contains(*feature));
    // cubecl uses its timers wherever the adapter has them.
    let timers = adapter.features() & Features::TIMESTAMP_QUERY;
    let request = wgpu::DeviceDescriptor {
        required_features: present.clone().fold(timers, |all, (feature, _)| all | feature),
        required_limits: own.clone(),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let (device, queue) =
        block_on(adapter.request_device(&request)).map_err(|error| format!("{name}: {error}"))?;
    let limits = Limits {
        name,
        types: present.map(|(_, ty)| ty).collect(),
        has_strict_floats: false,
        has_float_atomics: false,
        tensor_cores: Vec::new(),
        emulates_tensor_cores: false,
        // One holds the parameters.
        bindings: own.max_storage_buffers_per_shader_stage.saturating_sub(1) as usize,
        buffer_bytes: usize::try_from(own.max_storage_buffer_binding_size.min(own.max_buffer_size))
            .unwrap_or(usize::MAX)
            / GRAIN
            * GRAIN,
        shared_bytes: own.max_compute_workgroup_storage_size as usize,
        turns: (info.device_type == DeviceType::Cpu).then_some(SOFTWARE_TURNS),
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
    Ok(Card { limits, driver: Client::leak(WgpuRuntime::client(&device), report) })
}
