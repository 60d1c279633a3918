//! cubecl, behind a trait whose every failure is reported.

mod client;
#[cfg(feature = "cuda")]
pub mod cuda;

mod pool;
pub mod probe;
pub mod task;
mod translate;
#[cfg(feature = "wgpu")]
pub mod wgpu;

use std::panic::{AssertUnwindSafe, RefUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

pub use cubecl::server::Handle;
use indicial_compiler::gpu::limits::Limits;
use indicial_compiler::gpu::program::ChoiceKey;
use indicial_compiler::gpu::shader::Shader;
use rustc_hash::FxHashMap;

pub use self::pool::{Page, Pool};
use crate::Error;

/// Every buffer is a multiple of this many bytes, so that it holds whole packs and is never empty.
pub const GRAIN: usize = 64;

pub fn padded(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(GRAIN)
}

/// The error is the cause, without the device's name.
pub type Outcome<T> = Result<T, String>;

pub trait Driver: Send + Sync + RefUnwindSafe {
    /// Buffers of at least these many bytes, whose contents are arbitrary.
    fn allocate(&self, sizes: &[usize]) -> Outcome<Vec<Handle>>;

    /// The bytes are [`padded`].
    fn upload(&self, bytes: &[u8]) -> Outcome<Handle>;

    /// The first `bytes`, which are [`padded`]. It waits for the launches so far.
    fn download(&self, buffer: &Handle, bytes: usize) -> Outcome<Vec<u8>>;

    /// Hands the launches so far to the device as one batch, and does not wait for them.
    fn submit(&self) -> Outcome<()>;

    /// Waits for the launches so far, and gives the time at which they had ended.
    fn wait(&self) -> Outcome<Instant>;

    /// Compiles a shader unless an equal one has been, and leaves the buffers as they are.
    fn compile(&self, shader: &Arc<Shader>, buffers: &[&Handle]) -> Outcome<()>;

    /// Queues a compiled shader, and does not wait.
    ///
    /// # Safety
    ///
    /// With these parameters, the shader stays inside its buffers.
    unsafe fn launch(
        &self,
        shader: &Arc<Shader>,
        buffers: &[&Handle],
        parameters: &[u32],
        cubes: usize,
    );
}

/// An opened GPU.
#[derive(Clone)]
pub struct Card {
    pub limits: Limits,
    pub driver: &'static dyn Driver,
    pub pool: &'static Pool,
    /// The number of the fastest candidate of each choice that it has met.
    pub winners: Arc<Mutex<FxHashMap<ChoiceKey, usize>>>,
}

impl Card {
    pub fn new(limits: Limits, driver: &'static dyn Driver) -> Self {
        let pool = Box::leak(Box::new(Pool::new(driver, limits.buffer_bytes)));
        Self { limits, driver, pool, winners: Arc::default() }
    }
}

/// A GPU that is opened when it is first wanted.
struct Candidate {
    open: Box<dyn Fn() -> Outcome<Card> + Send + Sync>,
    card: OnceLock<Outcome<Card>>,
}

impl Candidate {
    fn new(open: impl Fn() -> Outcome<Card> + Send + Sync + 'static) -> Self {
        Self { open: Box::new(open), card: OnceLock::new() }
    }
}

/// What `work` gives, or the text of its panic: cubecl panics where a driver fails.
fn caught<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        Err(text.unwrap_or("cubecl panicked").to_owned())
    })
}

/// Each GPU in order of preference, or why a back end or a device is of no use.
pub(super) fn cards() -> impl Iterator<Item = Result<&'static Card, Error>> {
    type Found = &'static Outcome<Vec<Candidate>>;
    type Search = fn() -> Found;
    let back_ends: [(&str, Option<Search>); 2] = [
        #[cfg(feature = "cuda")]
        ("CUDA", Some(|| &cuda::CANDIDATES)),
        #[cfg(not(feature = "cuda"))]
        ("CUDA", None),
        #[cfg(feature = "wgpu")]
        ("wgpu", Some(|| &wgpu::CANDIDATES)),
        #[cfg(not(feature = "wgpu"))]
        ("wgpu", None),
    ];
    back_ends.into_iter().flat_map(|(name, find)| {
        let failure = move |cause: &str| Error::new(format_args!("{name}: {cause}"));
        let (candidates, absence) = match find.map(|find| find()) {
            Some(Ok(candidates)) => (&candidates[..], None),
            Some(Err(cause)) => (&[][..], Some(failure(cause))),
            None => {
                (&[][..], Some(failure(&format!("the feature `{}` is off", name.to_lowercase()))))
            }
        };
        let opened = candidates.iter().map(move |candidate| {
            candidate
                .card
                .get_or_init(|| caught(|| probe::proved((candidate.open)()?)))
                .as_ref()
                .map_err(|cause| failure(cause))
        });
        opened.chain(absence.map(Err))
    })
}
