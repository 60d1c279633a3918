//! Devices for the tests of this crate, which reach the kernels and errors that a machine's own
//! GPU would not.

mod offline;
mod watch;

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use indicial_compiler::Source;
use indicial_compiler::gpu::limits::Limits;
pub use indicial_compiler::gpu::shader;
use indicial_compiler::gpu::shader::{Builder, Factor, Ty};

pub use self::offline::*;
pub use self::watch::{Record, Watch};
use super::driver::{Card, cards};
use crate::arguments::Arguments;
use crate::cache::EngineCache;
use crate::device::Buffer;
use crate::{Error, Gpu};

/// Those that tests have made.
static MADE: Mutex<Vec<&Card>> = Mutex::new(Vec::new());

fn card(gpu: &Gpu) -> &'static Card {
    let made = MADE.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let mut all = made.into_iter().chain(cards().filter_map(Result::ok));
    all.find(|&card| Gpu::of(card) == *gpu).expect("every GPU has a card")
}

fn made(card: Card) -> Gpu {
    let card = Box::leak(Box::new(card));
    MADE.lock().unwrap_or_else(PoisonError::into_inner).push(card);
    Gpu::of(card)
}

/// The same hardware as another GPU, with other limits.
pub fn altered(gpu: &Gpu, alter: impl FnOnce(&mut Limits)) -> Gpu {
    let mut other = card(gpu).clone();
    alter(&mut other.limits);
    made(other)
}

/// A GPU with WebGPU's least bindings and shared memory, and no halves or planes.
pub fn cramped(gpu: &Gpu) -> Gpu {
    altered(gpu, |limits| {
        (limits.bindings, limits.plane) = (7, 1);
        (limits.shared_bytes, limits.resident_bytes) = (16 << 10, 16 << 10);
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
    let builder = Builder::new(limits(gpu));
    builder.shared("vast", Ty::U32, 1 << 28).set(builder.thread(), builder.size(1));
    let shader = Arc::new(builder.finish("oversized").shader);
    card(gpu).driver.compile(&shader, &[]).map_err(Error::new)
}

/// The same hardware as another GPU, with a record of what it is asked to do.
pub fn watching(gpu: &Gpu) -> (Gpu, &'static Watch) {
    watch::watched(card(gpu).clone())
}

/// What becomes of a GPU as it is opened, if its driver is made to fail so.
pub fn open_broken(gpu: &Gpu, fault: impl FnOnce(&mut Record)) -> Result<(), String> {
    let (card, watch) = watch::watched_card(card(gpu).clone());
    fault(&mut watch.record());
    super::driver::probe::proved(card).map(drop)
}

/// What it can do.
pub fn limits(gpu: &Gpu) -> &'static Limits {
    &card(gpu).limits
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
