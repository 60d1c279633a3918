//! A driver that notes what another is asked to do, and can fail as a broken one would.
//!
//! Its clock is made up: it moves only by the cost that a test gives each launch.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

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
    /// The shader of each launch, as its place in `shaders`.
    pub launched: Vec<usize>,
    /// The calls that allocate or upload.
    pub allocations: usize,
    /// The bytes of the largest buffer that it has allocated.
    pub largest: usize,
    /// The calls that download or wait.
    pub waits: usize,
    /// Those that submit.
    pub batches: usize,
    /// Whether it should fail to compile from now on.
    pub refuses_shaders: bool,
    /// The places in `shaders` of some that it should fail to compile.
    pub refused: Vec<usize>,
    /// Whether it should fail to allocate from now on.
    pub lacks_memory: bool,
    /// What a launch of each of `shaders` takes. Those past the end take no time.
    pub costs: Vec<Duration>,
    /// Whether every download should give zeros, which takes a card that runs nothing past a read.
    pub downloads_zeros: bool,
    /// Whether it should drop launches in silence.
    pub drops_launches: bool,
}

impl Record {
    fn place_of(&mut self, shader: &Arc<Shader>) -> usize {
        let known = self.shaders.iter().position(|own| own.fingerprint == shader.fingerprint);
        known.unwrap_or_else(|| {
            self.shaders.push(shader.clone());
            self.shaders.len() - 1
        })
    }
}

/// The driver.
pub struct Watch {
    inner: &'static dyn Driver,
    record: Mutex<Record>,
    start: Instant,
}

impl Watch {
    /// It must be dropped before the GPU is used again.
    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn watched_card(card: Card) -> (Card, &'static Watch) {
    let watch = Watch { inner: card.driver, record: Mutex::default(), start: Instant::now() };
    let watch = Box::leak(Box::new(watch));
    (Card::new(card.limits, watch), watch)
}

pub(super) fn watched(card: Card) -> (Gpu, &'static Watch) {
    let (card, watch) = watched_card(card);
    (super::made(card), watch)
}

impl Driver for Watch {
    fn allocate(&self, sizes: &[usize]) -> Outcome<Vec<Handle>> {
        let record = &mut *self.record();
        record.allocations += 1;
        record.largest = sizes.iter().copied().fold(record.largest, usize::max);
        if record.lacks_memory {
            return Err("out of memory".to_owned());
        }
        self.inner.allocate(sizes)
    }

    fn upload(&self, bytes: &[u8]) -> Outcome<Handle> {
        self.record().allocations += 1;
        self.inner.upload(bytes)
    }

    fn download(&self, buffer: &Handle, bytes: usize) -> Outcome<Vec<u8>> {
        let record = &mut *self.record();
        record.waits += 1;
        if record.downloads_zeros { Ok(vec![0; bytes]) } else { self.inner.download(buffer, bytes) }
    }

    fn submit(&self) -> Outcome<()> {
        self.record().batches += 1;
        self.inner.submit()
    }

    fn wait(&self) -> Outcome<Instant> {
        self.inner.wait()?;
        let record = &mut *self.record();
        record.waits += 1;
        let costs = record.launched.iter().filter_map(|&place| record.costs.get(place));
        Ok(self.start + costs.sum())
    }

    fn compile(&self, shader: &Arc<Shader>, buffers: &[&Handle]) -> Outcome<()> {
        let mut record = self.record();
        let place = record.place_of(shader);
        if record.refuses_shaders || record.refused.contains(&place) {
            return Err("the compiler is broken".to_owned());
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
        let mut record = self.record();
        let place = record.place_of(shader);
        record.launches.push(cubes);
        record.launched.push(place);
        if !record.drops_launches {
            // SAFETY: as the caller promises.
            unsafe { self.inner.launch(shader, buffers, parameters, cubes) }
        }
    }
}
