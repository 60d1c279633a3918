//! Runs a program's kernels in order, and a kernel's tiles on its workers.

use std::sync::atomic::{AtomicUsize, Ordering};

use indicial_compiler::cpu::program::{Access, HUGE_PAGE, Kernel, Place, Slicing, Step, Work};
use indicial_compiler::graph::{Range, Ranges, Scalar};
use smallvec::SmallVec;

use super::{Context, Executable, Slot, gemm, guard, jit, nest, scan, threads};
use crate::Error;
use crate::arguments::{Arguments, read_integer};
use crate::callee::Callee;
use crate::error::Result;
use crate::memory::Workspace;

type Bases = SmallVec<[*mut u8; 24]>;

/// One thread's view of a kernel.
pub(super) struct Worker<'a> {
    pub executable: &'a Executable,
    /// For each buffer, where its element at the origin is, or would be.
    pub bases: Bases,
    /// Its tiles and packed blocks, its staging buffers, and the portable executor's registers.
    pub scratch: *mut u8,
    pub staging: *mut u8,
    registers: *mut u8,
    callees: &'a [Callee<'a>],
    /// The values of the program's parameters, and the same if its accesses do not have them yet.
    pub arguments: &'a [i64],
    steps: &'a [i64],
    /// The box that each kept block of a GEMM holds.
    pub packed: Vec<Ranges>,
    /// Where the tiles of the first axis start and end.
    slice: Range,
    /// Which of the kernel's owners of rows it is, and how many there are.
    pub owner: [usize; 2],
}

const UNSLICED: Range = Range::new(0, usize::MAX);

impl<'a> Worker<'a> {
    #[inline]
    pub fn context(&self, constants: &'a [Scalar]) -> Context<'a> {
        Context { constants, callees: self.callees, registers: self.registers }
    }

    #[inline]
    fn start(&mut self, kernel: &Kernel) {
        self.staging = self.scratch.wrapping_add(kernel.tile_bytes);
        self.registers = self.staging.wrapping_add(kernel.staging_bytes);
        self.packed.clear();
        jit::synchronise();
    }

    /// The bytes to an access where all its variables are 0.
    #[inline(always)]
    pub fn offset(&self, access: &Access) -> i64 {
        if self.steps.is_empty() {
            return access.offset;
        }
        let moves = access
            .shifts
            .iter()
            .map(|&(parameter, stride)| stride.wrapping_mul(self.steps[parameter]));
        moves.fold(access.offset, i64::wrapping_add)
    }

    /// The access at the start of a box.
    #[inline(always)]
    pub fn slot(&self, access: &Access, ranges: &[Range], row: i64, lane: i64) -> Slot {
        let offset = access
            .strides
            .iter()
            .zip(ranges)
            .fold(self.offset(access), |offset, (stride, range)| {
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
/// The program is bound to arguments of these types, shapes and strides, and `results` gives room
/// for each of its results.
#[inline]
pub(crate) unsafe fn run(
    executable: &Executable,
    arguments: &Arguments<'_>,
    results: impl Fn(usize) -> *mut u8,
) -> Result<()> {
    let (program, bytes) = (&executable.program, executable.workspace_bytes);
    let Some(workspace) = Workspace::take(bytes) else {
        let unnamed = || Error::new(format_args!("cannot allocate {bytes} bytes of scratch"));
        return Err(program.too_large.as_ref().map_or_else(unnamed, Error::new));
    };
    let base = |place: &Place| match *place {
        Place::Operand(operand) => arguments.operands[operand].start(),
        Place::Result(result) => results(result),
        _ => unreachable!("it is scratch"),
    };
    // SAFETY: as the caller promises.
    unsafe { run_in(executable, workspace.as_ptr(), base, arguments.callees, &[]) }
}

/// # Safety
///
/// `base` gives each operand and result as the program has it, `workspace` has room for its scratch,
/// and if it is a part of a loop, each of the `steps` is in the range of its parameter.
#[inline(always)]
pub(super) unsafe fn run_in(
    executable: &Executable,
    workspace: *mut u8,
    base: impl Fn(&Place) -> *mut u8,
    callees: &[Callee<'_>],
    steps: &[i64],
) -> Result<()> {
    let program = &executable.program;
    let mut worker = Worker {
        executable,
        bases: Bases::new(),
        scratch: workspace.wrapping_add(program.shared_bytes),
        staging: std::ptr::null_mut(),
        registers: std::ptr::null_mut(),
        callees,
        arguments: if program.is_stepped { steps } else { &program.arguments },
        steps,
        packed: Vec::new(),
        slice: UNSLICED,
        owner: [0, 1],
    };
    for buffer in &program.buffers {
        worker.bases.push(match buffer.place {
            Place::Operand(_) | Place::Result(_) => base(&buffer.place),
            Place::Shared(offset) | Place::Slice { offset, .. } => workspace.wrapping_add(offset),
            Place::Tile { .. } | Place::Packed(_) => std::ptr::null_mut(),
        });
    }
    let (mut slicings, mut next) = (program.slicings.iter().peekable(), 0);
    while let Some(kernel) = program.kernels.get(next) {
        // SAFETY: the buffers are those that the program is bound to.
        unsafe {
            if let Some(slicing) = slicings.next_if(|slicing| slicing.kernels.start == next) {
                run_slices(slicing, &mut worker);
                next = slicing.kernels.end;
                continue;
            }
            run_kernel(kernel, &mut worker);
            if let Some(Step { work: Work::Check(fault, [first, culprit]), .. }) =
                kernel.steps.last()
            {
                let first = worker.bases[*first].cast::<i64>().read();
                if first != i64::MAX {
                    let culprit =
                        read_integer(program.buffers[*culprit].element, worker.bases[*culprit]);
                    return Err(Error::new(fault.message(first, culprit, worker.arguments)));
                }
            }
        }
        next += 1;
    }
    Ok(())
}

unsafe fn run_slices(slicing: &Slicing, worker: &mut Worker<'_>) {
    let program = &worker.executable.program;
    for slice in Range::new(0, slicing.extent).chunks(slicing.size) {
        worker.slice = slice;
        for kernel in &program.kernels[slicing.kernels.clone()] {
            // SAFETY: each sliced buffer starts where this slice of it should.
            unsafe { run_kernel(kernel, worker) };
        }
        for &number in &slicing.buffers {
            let buffer = &program.buffers[number];
            let Place::Slice { axis, .. } = buffer.place else { unreachable!("it is sliced") };
            worker.bases[number] =
                worker.bases[number].wrapping_sub(buffer.strides[axis] as usize * slicing.size);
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
    worker.start(kernel);
    // SAFETY: as the caller promises.
    (0..kernel.tasks).for_each(|task| unsafe { run_task(kernel, task, worker) });
}

/// The tasks that one worker starts with. Others take from them when they run out.
#[repr(align(128))]
struct Queue {
    next: AtomicUsize,
    end: usize,
}

struct Shared<'a>(&'a Worker<'a>);

// SAFETY: tasks keep to their own elements, as `Program::verify` checks, and callees are `Sync`.
unsafe impl Sync for Shared<'_> {}

impl Shared<'_> {
    fn base(&self, buffer: usize) -> *mut u8 {
        self.0.bases[buffer]
    }

    fn worker(&self, kernel: &Kernel, number: usize) -> Worker<'_> {
        let bytes = kernel.worker_bytes(self.0.executable.register_bytes);
        let scratch = self.0.scratch.wrapping_add(number * bytes);
        let mut worker =
            Worker { bases: self.0.bases.clone(), scratch, packed: Vec::new(), ..*self.0 };
        worker.start(kernel);
        worker
    }
}

unsafe fn run_shared(kernel: &Kernel, caller: &Worker<'_>) {
    let Kernel { tasks, workers, .. } = *kernel;
    let bound = |worker: usize| (tasks as u128 * worker as u128 / workers as u128) as usize;
    let queues: SmallVec<[Queue; 4]> = (0..workers)
        .map(|worker| Queue { next: AtomicUsize::new(bound(worker)), end: bound(worker + 1) })
        .collect();
    let shared = &Shared(caller);
    if let Some(buffer) = kernel.shared_pages {
        let result = &caller.executable.program.buffers[buffer];
        let bytes = result.shape.iter().product::<usize>() * result.element.bytes();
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
            while let Some(task) =
                Some(queue.next.fetch_add(1, Ordering::Relaxed)).filter(|&task| task < queue.end)
            {
                // SAFETY: each task is taken once, and this worker's scratch is its own.
                unsafe { run_task(kernel, task, &mut worker) };
            }
        }
    });
}

#[inline]
unsafe fn run_task(kernel: &Kernel, task: usize, worker: &mut Worker<'_>) {
    worker.owner = [if kernel.owners > 1 { task } else { 0 }, kernel.owners];
    for turn in 0..kernel.turns {
        // SAFETY: as the caller promises.
        unsafe { run_tile(kernel, task * kernel.turns + turn, worker) };
    }
}

#[inline]
unsafe fn run_tile(kernel: &Kernel, mut number: usize, worker: &mut Worker<'_>) {
    let mut tile: SmallVec<[Range; 4]> = SmallVec::new();
    kernel.axes.iter().for_each(|_| tile.push(Range::default()));
    for (range, axis) in tile.iter_mut().zip(&kernel.axes).rev() {
        let (extent, size, count, rest) = (axis.range.end, axis.size, axis.tiles(), number);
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
        if step.opens_tile {
            let buffer = &worker.executable.program.buffers[step.written.buffer];
            let Place::Tile { offset, axes } = &buffer.place else {
                unreachable!("it holds a tile")
            };
            let starts = axes
                .iter()
                .zip(&tile)
                .map(|(&axis, range)| (buffer.strides[axis] as usize).wrapping_mul(range.start));
            worker.bases[step.written.buffer] =
                worker.scratch.wrapping_add(starts.fold(*offset, usize::wrapping_sub));
        }
        let mut tiled = Ranges::new();
        if !tile.is_empty() {
            tiled = Ranges::from_slice(&step.ranges);
            for ((&var, halo), range) in step.tiled.iter().zip(&step.halos).zip(&tile) {
                tiled[var] = Range::new(range.start, range.end + halo);
            }
        }
        // SAFETY: the box is the step's part of the tile.
        unsafe { run_step(step, if tile.is_empty() { &step.ranges } else { &tiled }, worker) };
    }
}

#[inline]
unsafe fn run_step(step: &Step, ranges: &[Range], worker: &mut Worker<'_>) {
    let has_rows = !step.keys.is_empty();
    // SAFETY: the box is inside the step's.
    let narrowed = (!step.guard.is_empty() && !has_rows)
        .then(|| unsafe { guard::narrowed(&step.guard, ranges, worker) });
    let needed = narrowed.as_deref().unwrap_or(ranges);
    let is_skipped = narrowed.is_some() && needed.iter().any(|range| range.is_empty());
    let is_ready = match (step.carried, &step.work) {
        (Some(var), _) => ranges[var].start > 0,
        (_, Work::Gemm(gemm)) => !is_skipped && needed[..gemm.kept] == ranges[..gemm.kept],
        _ => false,
    };
    // SAFETY: both boxes are inside the tile, and a flag is a scalar that has been computed.
    unsafe {
        match &step.reach[..] {
            _ if is_ready => {}
            [] => step.clear.iter().for_each(|clear| nest::run(clear, ranges, worker)),
            reach => guard::run(&step.clear, reach, &step.keys, ranges, worker),
        }
        match &step.work {
            _ if is_skipped || step.flag.is_some_and(|flag| worker.bases[flag].read() == 0) => {}
            Work::Nests(nests) if has_rows => {
                guard::run(nests, &step.guard, &step.keys, ranges, worker)
            }
            Work::Nests(nests) => nests.iter().for_each(|piece| nest::run(piece, needed, worker)),
            Work::Gemm(gemm) => gemm::run(gemm, ranges, needed, step.carried.is_some(), worker),
            Work::Scan { scan, along, ty, input, output } => {
                scan::run(*scan, *along, *ty, [input, output], needed, worker)
            }
            Work::Check(..) => {}
        }
    }
}
