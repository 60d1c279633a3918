//! Devices for the tests of this crate, which reach the kernels and errors that a machine's own
//! GPU would not.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock, Mutex};

use super::driver::{Card, Driver, Handle, Outcome, cards};
use crate::arguments::Arguments;
use crate::cache::EngineCache;
use crate::device::Buffer;
use crate::{Error, Gpu};
use indicial_compiler::Source;
use indicial_compiler::gpu::limits::Limits;
use indicial_compiler::gpu::shader::{Builder, Factor, Shader, Ty};

fn card(gpu: &Gpu) -> &'static Card {
    let mut cards = cards().filter_map(Result::ok);
    cards.find(|&card| Gpu::of(card) == *gpu).expect("it came from `Gpu::new` or `Gpu::all`")
}

/// The same hardware as another GPU, with other limits.
fn altered(gpu: &Gpu, alter: impl FnOnce(&mut Limits)) -> Gpu {
    let mut other = card(gpu).clone();
    alter(&mut other.limits);
    Gpu::of(Box::leak(Box::new(other)))
}

/// A GPU with WebGPU's least bindings and shared memory, and no halves.
pub fn cramped(gpu: &Gpu) -> Gpu {
    altered(gpu, |limits| {
        (limits.bindings, limits.shared_bytes) = (7, 16 << 10);
        limits.types.retain(|ty| ty.bytes() == 8);
        limits.tensor_cores.clear();
    })
}

/// A GPU whose buffers hold only so many bytes, so that small tensors lie in several.
pub fn with_small_buffers(gpu: &Gpu, bytes: usize) -> Gpu {
    altered(gpu, |limits| limits.buffer_bytes = super::driver::padded(bytes))
}

/// A GPU like Apple's, which has no `f64`.
pub fn without_f64(gpu: &Gpu) -> Gpu {
    altered(gpu, |limits| limits.types.retain(|&ty| ty != Ty::F64))
}

/// A GPU that plans for tensor cores, and emulates them if it has none.
pub fn with_tensor_cores(gpu: &Gpu) -> Gpu {
    altered(gpu, |limits| {
        limits.emulates_tensor_cores = limits.tensor_cores.is_empty();
        limits.tensor_cores = vec![Factor::F16, Factor::Bf16, Factor::Tf32];
    })
}

/// A GPU that claims larger buffers than its hardware has, so that cubecl must refuse.
pub fn overstated(gpu: &Gpu) -> Gpu {
    altered(gpu, |limits| limits.buffer_bytes = usize::MAX)
}

/// Has the driver compile a shader that needs a gigabyte of shared memory.
pub fn launch_oversized_shader(gpu: &Gpu) -> Result<(), Error> {
    let builder = Builder::new(false, false);
    builder.shared("vast", Ty::U32, 1 << 28).set(builder.thread(), builder.size(1));
    let shader = Arc::new(builder.finish("oversized").shader);
    card(gpu).driver.compile(&shader, &[]).map_err(Error::new)
}

/// A GPU that compiles each kernel for sm_90 and runs none, and how many it has compiled.
#[cfg(feature = "cuda")]
pub fn offline_cuda() -> Result<(Gpu, impl Fn() -> usize), String> {
    super::driver::offline::open().map(counted)
}

/// The same hardware as another GPU, and how many different shaders that has used.
pub fn counting(gpu: &Gpu) -> (Gpu, impl Fn() -> usize + use<>) {
    counted(card(gpu).clone())
}

fn counted(card: Card) -> (Gpu, impl Fn() -> usize) {
    let driver: &'static _ =
        Box::leak(Box::new(Counting { inner: card.driver, seen: Mutex::default() }));
    (Gpu::of(Box::leak(Box::new(Card { driver, ..card }))), || {
        driver.seen.lock().map_or(0, |seen| seen.len())
    })
}

struct Counting {
    inner: &'static dyn Driver,
    seen: Mutex<HashSet<Arc<Shader>>>,
}

impl Driver for Counting {
    fn allocate(&self, sizes: &[usize]) -> Outcome<Vec<Handle>> {
        self.inner.allocate(sizes)
    }

    fn upload(&self, bytes: &[u8]) -> Outcome<Handle> {
        self.inner.upload(bytes)
    }

    fn download(&self, buffer: &Handle) -> Outcome<cubecl::bytes::Bytes> {
        self.inner.download(buffer)
    }

    fn compile(&self, shader: &Arc<Shader>, buffers: &[&Handle]) -> Outcome<()> {
        self.inner.compile(shader, buffers)?;
        self.seen
            .lock()
            .map(|mut seen| _ = seen.insert(shader.clone()))
            .map_err(|error| error.to_string())
    }

    unsafe fn launch(
        &self,
        shader: &Arc<Shader>,
        buffers: &[&Handle],
        parameters: &[u32],
        cubes: usize,
    ) {
        // SAFETY: as the caller promises.
        unsafe { self.inner.launch(shader, buffers, parameters, cubes) }
    }
}

/// With `INDICIAL_DIVERT` set, runs a block on a GPU even though its operands are in main memory,
/// so that the tests of the language test a GPU as they are. It leaves to the CPU only calls of
/// Rust, and the `f64` trigonometry that wgpu lacks.
pub(crate) fn divert(
    source: &Source,
    arguments: &Arguments<'_>,
    plans: &EngineCache,
) -> Option<Result<Vec<Buffer>, Error>> {
    static DIVERSION: LazyLock<Option<Gpu>> = LazyLock::new(|| {
        std::env::var_os("INDICIAL_DIVERT").map(|_| crate::error::expect(Gpu::new()))
    });
    let gpu = DIVERSION.as_ref().filter(|_| arguments.callees.is_empty())?;
    let outcome = gpu.engine.run(gpu, source, arguments, plans);
    let is_lacking =
        outcome.as_ref().is_err_and(|error| error.to_string().ends_with("in `f64` precision"));
    (!is_lacking).then_some(outcome)
}
