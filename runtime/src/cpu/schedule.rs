//! Runs a program's kernels in order, and a kernel's tiles on its workers.

use std::sync::atomic::{AtomicUsize, Ordering};

use smallvec::SmallVec;

use super::program::{Access, Kernel, Place, Program, Slicing, Step, Work};
use super::{Context, Slot, nest, product, scan, threads};
use crate::Error;
use crate::arguments::{Arguments, Callee, read_integer};
use crate::error::Result;
use crate::graph::{Range, Ranges, Scalar};
use crate::memory::{HUGE_PAGE, Workspace};

type Bases = SmallVec<[*mut u8; 24]>;

/// One thread's view of a kernel.
pub(super) struct Worker<'a> {
    /// For each buffer, where its element at the origin is, or would be.
    pub bases: Bases,
    pub scratch: *mut u8,
    pub registers: *mut u8,
    callees: &'a [Callee<'a>],
    /// The box that each kept block of a product holds.
    pub packed: Vec<Ranges>,
    /// Where the tiles of the first axis start and end.
    slice: Range,
}

const UNSLICED: Range = Range { start: 0, end: usize::MAX };

impl<'a> Worker<'a> {
    pub fn context(&self, constants: &'a [Scalar], staging_bytes: usize) -> Context<'a> {
        Context {
            constants,
            callees: self.callees,
            registers: self.registers.wrapping_add(staging_bytes),
        }
    }

    /// The access at the start of a box.
    #[inline(always)]
    pub fn slot(&self, access: &Access, ranges: &[Range], row: i64, lane: i64) -> Slot {
        let offset =
            access.strides.iter().zip(ranges).fold(access.offset, |offset, (stride, range)| {
                offset.wrapping_add(stride.wrapping_mul(range.start as i64))
            });
        Slot::new(
            access.buffer.map_or(std::ptr::null_mut(), |buffer| self.bases[buffer]),
            row,
            lane,
        )
        .moved_by(offset)
    }
}

/// # Safety
///
/// `program` was made for arguments of these types, shapes and strides, and `results` gives
/// room for each of its results.
#[inline]
pub(crate) unsafe fn run(
    program: &Program,
    arguments: &Arguments<'_>,
    results: impl Fn(usize) -> *mut u8,
) -> Result<()> {
    let Some(workspace) = Workspace::take(program.workspace_bytes) else {
        let unnamed = || {
            Error::new(format_args!("cannot allocate {} bytes of scratch", program.workspace_bytes))
        };
        return Err(program.too_large.clone().unwrap_or_else(unnamed));
    };
    let mut worker = Worker {
        bases: Bases::new(),
        scratch: workspace.as_ptr().wrapping_add(program.shared_bytes),
        registers: std::ptr::null_mut(),
        callees: arguments.callees,
        packed: Vec::new(),
        slice: UNSLICED,
    };
    for place in &program.buffers {
        worker.bases.push(match *place {
            Place::Operand(operand) => arguments.operands[operand].start(),
            Place::Result(result) => results(result),
            Place::Shared(offset) => workspace.as_ptr().wrapping_add(offset),
            Place::Scratch => std::ptr::null_mut(),
        });
    }
    let (mut bands, mut next) = (program.bands.iter().peekable(), 0);
    while let Some(kernel) = program.kernels.get(next) {
        // SAFETY: the buffers are those that the program was planned for.
        unsafe {
            if let Some(band) = bands.next_if(|band| band.kernels.start == next) {
                run_band(band, &program.kernels[band.kernels.clone()], &mut worker);
                next = band.kernels.end;
                continue;
            }
            run_kernel(kernel, &mut worker);
            if let Some(Step { work: Work::Check(fault, [first, culprit], element), .. }) =
                kernel.steps.last()
            {
                let first = worker.bases[*first].cast::<i64>().read();
                if first != i64::MAX {
                    return Err(Error::new(
                        fault.message(first, read_integer(*element, worker.bases[*culprit])),
                    ));
                }
            }
        }
        next += 1;
    }
    Ok(())
}

unsafe fn run_band(band: &Slicing, kernels: &[Kernel], worker: &mut Worker<'_>) {
    for start in (0..band.extent).step_by(band.size) {
        worker.slice = Range::new(start, band.extent.min(start + band.size));
        for kernel in kernels {
            // SAFETY: each sliced buffer starts where this slice of it should.
            unsafe { run_kernel(kernel, worker) };
        }
        for &(buffer, stride) in &band.buffers {
            worker.bases[buffer] =
                worker.bases[buffer].wrapping_offset(-stride * band.size as isize);
        }
    }
    worker.slice = UNSLICED;
}

#[inline]
unsafe fn run_kernel(kernel: &Kernel, worker: &mut Worker<'_>) {
    if kernel.workers > 1 {
        // SAFETY: as the caller promises.
        return unsafe { run_shared(kernel, worker) };
    }
    worker.registers = worker.scratch.wrapping_add(kernel.registers);
    worker.packed.clear();
    // SAFETY: as the caller promises.
    (0..kernel.tiles).for_each(|tile| unsafe { run_tiles(kernel, tile, worker) });
}

/// The tiles that one worker starts with. Others take from them when they run out.
#[repr(align(128))]
struct Queue {
    next: AtomicUsize,
    end: usize,
}

struct Shared<'a>(&'a Worker<'a>);

// SAFETY: workers write different elements (invariant 3 of `Program`), and callees are `Sync`.
unsafe impl Sync for Shared<'_> {}

impl Shared<'_> {
    fn base(&self, buffer: usize) -> *mut u8 {
        self.0.bases[buffer]
    }

    fn worker(&self, kernel: &Kernel, number: usize) -> Worker<'_> {
        let scratch = self.0.scratch.wrapping_add(number * kernel.worker_bytes);
        Worker {
            bases: self.0.bases.clone(),
            scratch,
            registers: scratch.wrapping_add(kernel.registers),
            callees: self.0.callees,
            packed: Vec::new(),
            slice: self.0.slice,
        }
    }
}

unsafe fn run_shared(kernel: &Kernel, caller: &Worker<'_>) {
    let Kernel { tiles, workers, .. } = *kernel;
    let bound = |worker: usize| (tiles as u128 * worker as u128 / workers as u128) as usize;
    let queues: SmallVec<[Queue; 4]> = (0..workers)
        .map(|worker| Queue { next: AtomicUsize::new(bound(worker)), end: bound(worker + 1) })
        .collect();
    let shared = &Shared(caller);
    if let Some((buffer, bytes)) = kernel.shared_pages {
        let next = AtomicUsize::new(0);
        threads::share(workers, &|_| {
            let offsets = std::iter::repeat_with(|| next.fetch_add(HUGE_PAGE, Ordering::Relaxed));
            for offset in offsets.take_while(|&offset| offset < bytes) {
                // SAFETY: the byte is in a result that nothing has written yet, and is taken once.
                unsafe { shared.base(buffer).add(offset).write_volatile(0) };
            }
        });
    }
    threads::share(workers, &|number| {
        let mut worker = shared.worker(kernel, number);
        for queue in queues.iter().cycle().skip(number).take(workers) {
            while let Some(tile) =
                Some(queue.next.fetch_add(1, Ordering::Relaxed)).filter(|&tile| tile < queue.end)
            {
                // SAFETY: each tile is taken once, and this worker's scratch is its own.
                unsafe { run_tiles(kernel, tile, &mut worker) };
            }
        }
    });
}

#[inline]
unsafe fn run_tiles(kernel: &Kernel, run: usize, worker: &mut Worker<'_>) {
    for turn in 0..kernel.turns {
        // SAFETY: as the caller promises.
        unsafe { run_tile(kernel, run * kernel.turns + turn, worker) };
    }
}

#[inline]
unsafe fn run_tile(kernel: &Kernel, mut number: usize, worker: &mut Worker<'_>) {
    let mut tile: SmallVec<[Range; 4]> = SmallVec::new();
    kernel.axes.iter().for_each(|_| tile.push(Range::default()));
    for (range, &(extent, size)) in tile.iter_mut().zip(&kernel.axes).rev() {
        let (count, rest) = (extent.div_ceil(size), number);
        number = rest / count;
        *range = Range::new(rest % count * size, extent.min((rest % count + 1) * size));
    }
    if let Some(first) = tile.first_mut() {
        *first = Range::new(
            worker.slice.start + first.start,
            worker.slice.end.min(worker.slice.start + first.end),
        );
        if first.start >= first.end {
            return;
        }
    }
    for step in &kernel.steps {
        if let Some((buffer, offset, strides)) = &step.scratch {
            let origin = strides.iter().zip(&tile).fold(0isize, |origin, (stride, range)| {
                origin.wrapping_add(stride.wrapping_mul(range.start as isize))
            });
            worker.bases[*buffer] =
                worker.scratch.wrapping_add(*offset).wrapping_offset(origin.wrapping_neg());
        }
        let mut tiled = Ranges::new();
        if !tile.is_empty() {
            tiled = Ranges::from_slice(&step.ranges);
            step.tiled.iter().zip(&tile).for_each(|(&var, &range)| tiled[var] = range);
        }
        // SAFETY: the box is the step's part of the tile.
        unsafe { run_step(step, if tile.is_empty() { &step.ranges } else { &tiled }, worker) };
    }
}

#[inline]
unsafe fn run_step(step: &Step, ranges: &[Range], worker: &mut Worker<'_>) {
    let narrowed = step.guard.as_ref().map(|guard| {
        let mut narrowed = Ranges::from_slice(ranges);
        guard.narrow(&mut narrowed);
        narrowed
    });
    let needed = narrowed.as_deref().unwrap_or(ranges);
    let is_skipped = narrowed.is_some() && needed.iter().any(|range| range.is_empty());
    let is_ready = match (step.carried, &step.work) {
        (Some(var), _) => ranges[var].start > 0,
        (_, Work::Product(product)) => {
            !is_skipped && needed[..product.kept] == ranges[..product.kept]
        }
        _ => false,
    };
    // SAFETY: both boxes are inside the tile, and a flag is a scalar that has been computed.
    unsafe {
        if let Some(clear) = step.clear.as_ref().filter(|_| !is_ready) {
            let mut reached = Ranges::from_slice(ranges);
            step.reach.iter().for_each(|reach| reach.narrow(&mut reached));
            nest::run(clear, &reached, worker);
        }
        match &step.work {
            _ if is_skipped || step.flag.is_some_and(|flag| worker.bases[flag].read() == 0) => {}
            Work::Nests(nests) => nests.iter().for_each(|piece| nest::run(piece, needed, worker)),
            Work::Product(product) => {
                product::run(product, ranges, needed, step.carried.is_some(), worker)
            }
            Work::Scan { scan, along, lane, input, output } => {
                scan::run(*scan, *along, *lane, [input, output], needed, worker)
            }
            Work::Check(..) => {}
        }
    }
}
