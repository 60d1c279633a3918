//! A call site: its block, the plans made for it, and the one non-generic entry to the runtime.

mod named;
mod output;
mod reuse;

use std::panic::Location;
use std::sync::{Arc, OnceLock};

use indicial_compiler::Source;
use indicial_compiler::cpu::Target;
use indicial_ir::{Block, Extent};
use smallvec::SmallVec;

pub(crate) use self::named::site;
pub use self::output::Output;
use self::reuse::Programs;
use crate::Plan;
use crate::arguments::{Arguments, Input};
use crate::cache::{self, Cache, EngineCache};
use crate::cpu::{self, Executable, Looped};
use crate::device::Remote;
use crate::error::{Error, Result};
use crate::tape::Recording;

/// The `static` that each call of a macro declares.
pub struct Site {
    encoded: &'static [u8],
    source: OnceLock<Source>,
    on_cpu: Programs,
    /// If its block has loops.
    routines: Cache<Arc<Looped>>,
    on_gpu: EngineCache,
    pub(crate) on_tape: Cache<Arc<Recording>>,
    #[cfg(feature = "mpi")]
    pub(crate) on_cluster: crate::cluster::Programs,
    /// If its block has a `..`, a site for each list of ranks.
    ranked: Cache<Arc<Self>>,
    #[cfg(feature = "__testing")]
    smaller_by: usize,
}

impl Site {
    /// Takes the bytes of `Block::encode`.
    pub const fn new(encoded: &'static [u8]) -> Self {
        Self {
            encoded,
            source: OnceLock::new(),
            on_cpu: Programs::new(),
            routines: Cache::new(),
            on_gpu: EngineCache::new(),
            on_tape: Cache::new(),
            #[cfg(feature = "mpi")]
            on_cluster: crate::cluster::Programs::new(),
            ranked: Cache::new(),
            #[cfg(feature = "__testing")]
            smaller_by: 1,
        }
    }

    /// A site for a block that was made at run time.
    pub(crate) fn of(block: Block) -> Self {
        Self { source: Source::new(block).into(), ..Self::new(&[]) }
    }

    /// Plans for a machine that is `factor` times smaller than this one.
    #[cfg(feature = "__testing")]
    pub fn scaled_down(self, factor: usize) -> Self {
        Self { smaller_by: factor, ..self }
    }

    pub(crate) fn source(&self) -> &Source {
        self.source.get_or_init(|| {
            let block = Block::decode(self.encoded);
            Source::new(block.expect("the macro and the runtime have one version"))
        })
    }

    /// The site whose block has each `..` written out for these operands, if this one's has any.
    #[inline]
    pub(crate) fn ranked(&self, arguments: &Arguments<'_>) -> Result<Option<Arc<Self>>> {
        self.source().has_runs.then(|| self.with_ranks(arguments)).transpose()
    }

    #[inline(never)]
    fn with_ranks(&self, arguments: &Arguments<'_>) -> Result<Arc<Self>> {
        let ranks: SmallVec<[usize; 16]> = arguments.operands.iter().map(Input::rank).collect();
        self.ranked.find_or_insert(&ranks, || {
            Ok(self.for_part(self.source().block.with_ranks(&ranks).map_err(Error::new)?))
        })
    }

    /// A site for a block that was made of this one's.
    pub(crate) fn for_part(&self, block: Block) -> Self {
        let site = Self::of(block);
        #[cfg(feature = "__testing")]
        let site = site.scaled_down(self.smaller_by);
        site
    }

    fn target(&self, threads: usize) -> Result<Target> {
        let target = cpu::host(threads);
        #[cfg(feature = "__testing")]
        let target = target.map(|target| target.scaled_down(self.smaller_by));
        target
    }

    #[inline]
    fn executable(&self, arguments: &Arguments<'_>) -> Result<Arc<Executable>> {
        let threads = rayon::current_num_threads();
        self.on_cpu
            .latest(self.source(), arguments, threads)
            .map_or_else(|| self.find(arguments, threads), Ok)
    }

    #[inline(never)]
    fn find(&self, arguments: &Arguments<'_>, threads: usize) -> Result<Arc<Executable>> {
        self.on_cpu.find(self.source(), arguments, &self.target(threads)?)
    }

    fn routine(&self, arguments: &Arguments<'_>) -> Result<Arc<Looped>> {
        let mut key = SmallVec::<[usize; 64]>::from_slice(&[rayon::current_num_threads()]);
        cache::key(self.source(), arguments, |word| key.push(word));
        self.routines.find_or_insert(&key, || {
            let target = self.target(key[0])?;
            arguments.bound(self.source(), |bound| Looped::new(&bound, &target))
        })
    }

    /// The device that a call runs on, unless that is the CPU.
    fn remote(&self, arguments: &Arguments<'_>) -> Result<Option<Remote>> {
        Remote::shared_by(arguments.operands, |n| {
            format!("`{}`", self.source().block.operands[n].name)
        })
    }
}

/// Runs the site's block, which has `N` results.
#[inline]
#[track_caller]
pub fn run<const N: usize>(site: &Site, arguments: &Arguments<'_>) -> Result<[Output; N]> {
    let mut outputs = [const { None }; N];
    run_into(site, arguments, &mut outputs, Location::caller())?;
    Ok(outputs.map(|output| output.expect("every result is filled in")))
}

/// A tape names the block by the `location` of its call.
pub(crate) fn run_into(
    site: &Site,
    arguments: &Arguments<'_>,
    outputs: &mut [Option<Output>],
    location: &'static Location<'static>,
) -> Result<()> {
    if let Some(ranked) = site.ranked(arguments).map_err(|error| arguments.refuse(error))? {
        return run_into(&ranked, arguments, outputs, location);
    }
    require_indices_fit(site.source(), arguments).map_err(|error| arguments.refuse(error))?;
    if !arguments.are_in_main_memory() {
        return run_remotely(site, arguments, outputs, location);
    }
    #[cfg(all(feature = "__testing", any(feature = "cuda", feature = "wgpu")))]
    if let Some(buffers) = crate::gpu::testing::divert(site.source(), arguments, &site.on_gpu) {
        for (output, buffer) in outputs.iter_mut().zip(buffers?) {
            *output = Some(crate::device::transfer::copy(None, &Input::of_buffer(&buffer))?);
        }
        return Ok(());
    }
    if !site.source().block.loops.is_empty() {
        return run_loops(site, arguments, outputs);
    }
    let executable = site.executable(arguments)?;
    let program = &executable.program;
    assert!(outputs.len() == program.results.len(), "the caller takes every result");
    for (output, result) in outputs.iter_mut().zip(&program.results) {
        let buffer = &program.buffers[result.buffer];
        *output = Some(Output::blank(&result.name, buffer.element, &buffer.shape)?);
    }
    // SAFETY: the program is bound to arguments with this key, and the results have its sizes.
    unsafe { cpu::run(&executable, arguments, |n| Output::start(&outputs[n])) }
}

#[inline(never)]
fn run_loops(site: &Site, arguments: &Arguments<'_>, outputs: &mut [Option<Output>]) -> Result<()> {
    let looped = site.routine(arguments)?;
    let routine = &looped.routine;
    assert!(outputs.len() == routine.results.len(), "the caller takes every result");
    for (output, buffer) in
        outputs.iter_mut().zip(routine.results.iter().map(|&own| &routine.buffers[own]))
    {
        *output = Some(Output::blank(&buffer.name, buffer.element, &buffer.shape)?);
    }
    // SAFETY: it was compiled for arguments with this key, and the results have its sizes.
    unsafe { looped.run(arguments, |n| Output::start(&outputs[n])) }
}

/// No plan depends on these values, so each call checks its own.
#[inline]
fn require_indices_fit(source: &Source, arguments: &Arguments<'_>) -> Result<()> {
    source.index_operands.iter().try_for_each(|&n| match arguments.operands[n].integer() {
        Extent::Known(value) if value > i64::MAX.into() => Err(Error::new(format!(
            "`{}` meets an index, so it must fit in `i64`, but it is {value}",
            source.block.operands[n].name
        ))),
        _ => Ok(()),
    })
}

#[inline(never)]
fn run_remotely(
    site: &Site,
    arguments: &Arguments<'_>,
    outputs: &mut [Option<Output>],
    location: &'static Location<'static>,
) -> Result<()> {
    run_on(site.remote(arguments)?, site, arguments, outputs, location)
}

/// For a block that has no `..`. Its operands are on the `device`, or in main memory.
pub(crate) fn run_on(
    device: Option<Remote>,
    site: &Site,
    arguments: &Arguments<'_>,
    outputs: &mut [Option<Output>],
    location: &'static Location<'static>,
) -> Result<()> {
    let gpu = match device {
        None => return run_into(site, arguments, outputs, location),
        Some(Remote::Tape(tape)) => return tape.run(site, arguments, outputs, location),
        #[cfg(feature = "mpi")]
        Some(Remote::Cluster(cluster)) => return cluster.run(site, arguments, outputs, location),
        Some(Remote::Gpu(gpu)) => gpu,
    };
    let buffers = gpu.engine.run(&gpu, site.source(), arguments, &site.on_gpu)?;
    outputs.iter_mut().zip(buffers).for_each(|(output, buffer)| *output = Some(buffer.into()));
    Ok(())
}

/// The plan that `run` would follow.
pub fn explain(site: &Site, arguments: &Arguments<'_>) -> Result<Plan> {
    if let Some(ranked) = site.ranked(arguments)? {
        return explain(&ranked, arguments);
    }
    require_indices_fit(site.source(), arguments)?;
    explain_on(site.remote(arguments)?, site, arguments)
}

/// The plan that `run_on` would follow.
pub(crate) fn explain_on(
    device: Option<Remote>,
    site: &Site,
    arguments: &Arguments<'_>,
) -> Result<Plan> {
    match device {
        #[cfg(feature = "mpi")]
        Some(Remote::Cluster(cluster)) => return cluster.explain(site, arguments),
        Some(Remote::Gpu(gpu)) => return gpu.engine.explain(&gpu, site.source(), arguments),
        Some(Remote::Tape(tape)) => return tape.explain(site, arguments),
        None => {}
    }
    let target = site.target(rayon::current_num_threads())?;
    arguments.bound(site.source(), |bound| {
        if !bound.block.loops.is_empty() {
            return Ok(Plan { report: Looped::explain(&bound, &target)? });
        }
        let bound = bound.with_parameters();
        let (executable, scheduled) = match cpu::compile(&bound, &target) {
            Err(_) if bound.has_count() => cpu::compile(&bound.without_count(), &target),
            outcome => outcome,
        }?;
        Ok(Plan { report: executable.explain(site.source(), &scheduled) })
    })
}
