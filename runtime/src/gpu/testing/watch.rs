//! A driver that notes what another is asked to do, and can fail as a broken one would.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indicial_compiler::gpu::shader::Shader;

use crate::Gpu;
use crate::gpu::driver::{Card, Driver, Handle, Outcome};

/// What has been asked so far.
#[derive(Default)]
pub struct Record {
    /// Each once.
    pub shaders: Vec<Arc<Shader>>,
    /// The cubes of each launch.
    pub launches: Vec<usize>,
    /// The calls that allocate or upload.
    pub allocations: usize,
    /// Those that download.
    pub waits: usize,
    /// Those that submit.
    pub batches: usize,
    /// Whether it should fail to compile from now on.
    pub refuses_shaders: bool,
    /// Whether it should drop launches in silence.
    pub drops_launches: bool,
}

/// The driver.
pub struct Watch {
    inner: &'static dyn Driver,
    record: Mutex<Record>,
}

impl Watch {
    /// It must be dropped before the GPU is used again.
    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn watched_card(card: Card) -> (Card, &'static Watch) {
    let watch = Box::leak(Box::new(Watch { inner: card.driver, record: Mutex::default() }));
    (Card::new(card.limits, watch), watch)
}

pub(super) fn watched(card: Card) -> (Gpu, &'static Watch) {
    let (card, watch) = watched_card(card);
    (super::made(card), watch)
}

impl Driver for Watch {
    fn allocate(&self, sizes: &[usize]) -> Outcome<Vec<Handle>> {
        self.record().allocations += 1;
        self.inner.allocate(sizes)
    }

    fn upload(&self, bytes: &[u8]) -> Outcome<Handle> {
        self.record().allocations += 1;
        self.inner.upload(bytes)
    }

    fn download(&self, buffer: &Handle, bytes: usize) -> Outcome<Vec<u8>> {
        self.record().waits += 1;
        self.inner.download(buffer, bytes)
    }

    fn submit(&self) -> Outcome<()> {
        self.record().batches += 1;
        self.inner.submit()
    }

    fn compile(&self, shader: &Arc<Shader>, buffers: &[&Handle]) -> Outcome<()> {
        let mut record = self.record();
        if record.refuses_shaders {
            return Err("the compiler is broken".to_owned());
        } else if record.shaders.iter().all(|own| own.fingerprint != shader.fingerprint) {
            record.shaders.push(shader.clone());
        }
        drop(record);
        self.inner.compile(shader, buffers)
    }

    unsafe fn launch(
        &self,
        shader: &Arc<Shader>,
        buffers: &[&Handle],
        parameters: &[u32],
        cubes: usize,
    ) {
        self.record().launches.push(cubes);
        if !self.record().drops_launches {
            // SAFETY: as the caller promises.
            unsafe { self.inner.launch(shader, buffers, parameters, cubes) }
        }
    }
}
