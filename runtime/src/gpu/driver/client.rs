//! A driver over any of cubecl's runtimes.
//!
//! cubecl works on a thread of its own, and after most failures carries on and gives zeros. So
//! each allocation and each compilation is confirmed, and any other failure ends the device's use.

use std::panic::RefUnwindSafe;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Instant;

use cubecl::InfoBuilder;
use cubecl::future::block_on;
use cubecl::prelude::{AddressType, ComputeClient, CubeCount, Runtime};
use cubecl::server::{KernelArguments, ServerError};
use cubecl::stream_id::StreamId;
use indicial_compiler::gpu::shader::Shader;
use rustc_hash::FxHashMap;

use super::task::Task;
use super::translate::binding_type;
use super::{Driver, Handle, Outcome, caught, padded};

/// The most cubes along one axis of a launch that every device allows.
const WIDEST_GRID: usize = 65_535;

/// An error that the device reported beside cubecl, until it is taken.
pub type Report = Arc<Mutex<Option<String>>>;

/// The most bytes of one read. cubecl's CUDA pins a page of main memory for it, of up to 30 times that.
const READ_BYTES: usize = 4 << 20;
/// After reserving so much, it has cubecl give back what is no longer in use.
const BYTES_BETWEEN_CLEANUPS: usize = 256 << 20;

pub struct Client<R: Runtime> {
    client: ComputeClient<R>,
    name: &'static str,
    /// Since the last cleanup.
    reserved: AtomicUsize,
    report: Report,
    /// Why the device is lost, if it is. Holding this keeps other threads from taking a report.
    loss: Mutex<Option<String>>,
    shaders: RwLock<FxHashMap<u128, Outcome<Task>>>,
}

impl<R: Runtime> RefUnwindSafe for Client<R> {}

/// Without the backtraces that cubecl adds.
fn cause(error: ServerError) -> String {
    match error {
        ServerError::ServerUnhealthy { errors, .. } if !errors.is_empty() => {
            errors.into_iter().map(cause).next().unwrap_or_default()
        }
        error => {
            let text = error.to_string();
            let lines =
                text.lines().take_while(|line| !line.to_lowercase().contains("backtrace")).take(12);
            lines.map(str::trim).collect::<Vec<_>>().join(" ")
        }
    }
}

impl<R: Runtime> Client<R> {
    pub fn leak(mut client: ComputeClient<R>, name: &str, report: Report) -> &'static Self {
        // SAFETY: one stream for all threads orders their work as Rust's borrows order it.
        unsafe { client.set_stream(StreamId { value: 0 }) };
        Box::leak(Box::new(Self {
            client,
            name: name.to_owned().leak(),
            reserved: AtomicUsize::new(0),
            report,
            loss: Mutex::default(),
            shaders: RwLock::default(),
        }))
    }

    /// Gives each buffer an allocation of its own size. The default pools carve them from pages of
    /// up to a quarter of the card.
    #[cfg(feature = "cuda")]
    pub fn allocate_exactly(&self) {
        // SAFETY: the mode only decides when memory is given back, and `reserve` sees to that.
        unsafe { self.client.allocation_mode(cubecl::MemoryAllocationMode::Persistent) };
    }

    fn take_report(&self) -> Outcome<()> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }

    /// Has cubecl do what it has queued, without waiting for the device, and gives any error.
    fn flush(&self) -> Outcome<()> {
        let flushed = caught(|| self.client.flush().map_err(cause));
        self.take_report().and(flushed)
    }

    /// Takes the device in turn. An error from `settle` is then that of an earlier launch, whose
    /// results cannot be told from good ones.
    fn enter(
        &self,
        settle: impl FnOnce() -> Outcome<()>,
    ) -> Outcome<MutexGuard<'_, Option<String>>> {
        let mut loss = self.loss.lock().unwrap_or_else(PoisonError::into_inner);
        if loss.is_none() {
            *loss = settle().err();
        }
        match &*loss {
            Some(cause) => Err(format!("the device has failed: {cause}")),
            None => Ok(loss),
        }
    }

    /// Makes buffers, trying once more after giving back the memory that cubecl keeps for reuse.
    fn reserve(&self, bytes: usize, make: impl Fn() -> Vec<Handle>) -> Outcome<Vec<Handle>> {
        let is_there =
            |buffer: &Handle| self.client.get_resource(buffer.clone()).map(drop).map_err(cause);
        let _turn = self.enter(|| self.take_report())?;
        if self.reserved.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes)
            >= BYTES_BETWEEN_CLEANUPS
        {
            self.reserved.store(0, Ordering::Relaxed);
            self.client.memory_cleanup();
        }
        let attempt = || {
            let buffers = caught(|| Ok(make()))?;
            let found = caught(|| buffers.iter().try_for_each(is_there));
            let outcome = self.take_report().and(found).map(|()| buffers);
            if outcome.is_err() {
                self.client.memory_cleanup();
                let _ = self.flush();
            }
            outcome
        };
        attempt()
            .or_else(|_| attempt())
            .map_err(|cause| format!("out of memory for {bytes} more bytes ({cause})"))
    }

    /// # Safety
    ///
    /// As for [`Driver::launch`].
    unsafe fn queue(&self, task: Task, buffers: &[&Handle], parameters: &[u32], cubes: usize) {
        let (mut arguments, mut info) = (KernelArguments::new(), InfoBuilder::default());
        for (&buffer, binding) in buffers.iter().zip(&task.shader.bindings) {
            let length = buffer.size() / binding_type(binding).size() as u64;
            info.metadata.register_array(length, length, AddressType::U32);
            arguments.buffers.push(buffer.clone().binding());
        }
        parameters.iter().for_each(|&word| info.scalars.push(word));
        arguments.info = info.finish(AddressType::U32);
        let rows = cubes.div_ceil(WIDEST_GRID);
        let grid = CubeCount::Static(cubes.div_ceil(rows) as u32, rows as u32, 1);
        // SAFETY: as the caller promises; the shader stops the cubes beyond its count.
        unsafe { self.client.launch_unchecked(Box::new(task), grid, arguments) };
    }

    fn task(&self, shader: &Arc<Shader>) -> Option<Outcome<Task>> {
        self.shaders
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&shader.fingerprint)
            .cloned()
    }
}

impl<R: Runtime> Driver for Client<R> {
    fn allocate(&self, sizes: &[usize]) -> Outcome<Vec<Handle>> {
        self.reserve(sizes.iter().sum(), || {
            sizes.iter().map(|&size| self.client.empty(padded(size))).collect()
        })
    }

    fn upload(&self, bytes: &[u8]) -> Outcome<Handle> {
        Ok(self.reserve(bytes.len(), || vec![self.client.create_from_slice(bytes)])?.remove(0))
    }

    fn download(&self, buffer: &Handle, bytes: usize) -> Outcome<Vec<u8>> {
        let (_turn, mut all) = (self.enter(|| self.flush())?, Vec::new());
        all.try_reserve_exact(bytes).map_err(|error| error.to_string())?;
        for start in (0..bytes).step_by(READ_BYTES) {
            let rest = buffer.size() - bytes.min(start + READ_BYTES) as u64;
            let part = buffer.clone().offset_start(start as u64).offset_end(rest);
            let read = caught(|| self.client.read_one(part).map_err(cause));
            all.extend_from_slice(&self.take_report().and(read)?);
        }
        Ok(all)
    }

    fn submit(&self) -> Outcome<()> {
        self.enter(|| self.flush()).map(drop)
    }

    fn wait(&self) -> Outcome<Instant> {
        let settle = || {
            self.flush()?;
            let synced = caught(|| block_on(self.client.sync()).map_err(cause));
            self.take_report().and(synced)
        };
        self.enter(settle).map(|_turn| Instant::now())
    }

    fn compile(&self, shader: &Arc<Shader>, buffers: &[&Handle]) -> Outcome<()> {
        if let Some(known) = self.task(shader) {
            return known.map(drop);
        }
        let _turn = self.enter(|| self.flush())?;
        let outcome = self.task(shader).unwrap_or_else(|| {
            let task = Task::new(shader.clone(), self.name);
            // SAFETY: with all parameters 0, no cube has work.
            unsafe { self.queue(task.clone(), buffers, &vec![0; shader.parameters], 1) };
            let flushed =
                self.flush().and_then(|()| task.was_translated(R::name(&self.client) == "cuda"));
            flushed
                .map(|()| task)
                .map_err(|cause| format!("the shader `{}` failed: {cause}", shader.name))
        });
        self.shaders
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(shader.fingerprint, outcome.clone());
        outcome.map(drop)
    }

    unsafe fn launch(
        &self,
        shader: &Arc<Shader>,
        buffers: &[&Handle],
        parameters: &[u32],
        cubes: usize,
    ) {
        let task = self.task(shader).and_then(Result::ok).expect("it is compiled first");
        let _turn = self.loss.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: as the caller promises.
        unsafe { self.queue(task, buffers, parameters, cubes) };
    }
}
