//! A driver over any of cubecl's runtimes.
//!
//! cubecl works on a thread of its own, and after most failures carries on and gives zeros. So
//! each allocation and each compilation is confirmed, and any other failure ends the device's use.

use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use cubecl::bytes::Bytes;
use cubecl::prelude::{ArrayArg, ComputeClient, CubeCount, KernelLauncher, Runtime};
use cubecl::server::ServerError;
use cubecl::stream_id::StreamId;
use rustc_hash::FxHashMap;

use super::task::Task;
use super::translate::{binding_type, settings};
use super::{Driver, Handle, Outcome, caught, padded};
use indicial_compiler::gpu::shader::Shader;

/// The most cubes along one axis of a launch that every device allows.
const WIDEST_GRID: usize = 65_535;

/// An error that the device reported beside cubecl, until it is taken.
pub type Report = Arc<Mutex<Option<String>>>;

pub struct Client<R: Runtime> {
    client: ComputeClient<R>,
    report: Report,
    /// Why the device is lost, if it is. Holding this keeps other threads from taking a report.
    loss: Mutex<Option<String>>,
    shaders: RwLock<FxHashMap<Arc<Shader>, Outcome<Task>>>,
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
    pub fn leak(mut client: ComputeClient<R>, report: Report) -> &'static Self {
        // SAFETY: one stream for all threads orders their work as Rust's borrows order it.
        unsafe { client.set_stream(StreamId { value: 0 }) };
        Box::leak(Box::new(Self {
            client,
            report,
            loss: Mutex::default(),
            shaders: RwLock::default(),
        }))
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
        let mut launcher = KernelLauncher::<R>::new(settings(&task.shader));
        for (&buffer, binding) in buffers.iter().zip(&task.shader.bindings) {
            // SAFETY: the length is the buffer's own.
            let array = unsafe {
                ArrayArg::from_raw_parts(
                    buffer.clone(),
                    buffer.size() as usize / binding.ty.bytes(),
                )
            };
            launcher.register_array(array, binding_type(binding));
        }
        parameters.iter().for_each(|&word| launcher.register_scalar(word));
        let rows = cubes.div_ceil(WIDEST_GRID);
        let grid = CubeCount::Static(cubes.div_ceil(rows) as u32, rows as u32, 1);
        // SAFETY: as the caller promises; the shader stops the cubes beyond its count.
        unsafe { launcher.launch_unchecked(grid, task, &self.client) };
    }

    fn task(&self, shader: &Arc<Shader>) -> Option<Outcome<Task>> {
        self.shaders.read().unwrap_or_else(PoisonError::into_inner).get(shader).cloned()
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

    fn download(&self, buffer: &Handle) -> Outcome<Bytes> {
        let _turn = self.enter(|| self.flush())?;
        let bytes = caught(|| self.client.read_one(buffer.clone()).map_err(cause));
        self.take_report().and(bytes)
    }

    fn compile(&self, shader: &Arc<Shader>, buffers: &[&Handle]) -> Outcome<()> {
        if let Some(known) = self.task(shader) {
            return known.map(drop);
        }
        let _turn = self.enter(|| self.flush())?;
        let outcome = self.task(shader).unwrap_or_else(|| {
            let task = Task::new(shader.clone());
            // SAFETY: with all parameters 0, no cube has work.
            unsafe { self.queue(task.clone(), buffers, &vec![0; shader.parameters], 1) };
            let flushed = self.flush().and_then(|()| task.was_translated());
            flushed
                .map(|()| task)
                .map_err(|cause| format!("the shader `{}` failed: {cause}", shader.name))
        });
        self.shaders
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(shader.clone(), outcome.clone());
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
