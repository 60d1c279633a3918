//! Runs a block with loops: finds memory for its buffers, and shares its tiles among the threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use indicial_compiler::control::{self, Executor, Role, Routine, Segment, Tiles};
use indicial_compiler::cpu::program::{ALIGN, Place};
use indicial_compiler::cpu::{self, Scheduled, Target};
use indicial_compiler::{Bound, Report};
use smallvec::SmallVec;

use super::link::linked;
use super::run::run_in;
use super::{Executable, threads};
use crate::arguments::{Arguments, read_integer};
use crate::callee::Callee;
use crate::error::Result;
use crate::memory::{Workspace, cannot_allocate};
use crate::{Error, stack};

/// Its workspace has the shared buffers, and then either a segment's scratch or each worker's part.
/// That has the worker's own buffers, and then the scratch of its segments.
pub(crate) struct Looped {
    pub routine: Routine<Executable>,
    /// For each buffer but the results, where it starts among the shared ones or a worker's.
    offsets: Vec<usize>,
    shared_bytes: usize,
    own_bytes: usize,
    worker_bytes: usize,
    workspace_bytes: usize,
}

/// `finish` is given each segment's program, and whether that runs on a tile.
fn compile<P>(
    bound: &Bound<'_>,
    target: &Target,
    mut finish: impl FnMut(&Bound<'_>, (Executable, Scheduled), bool) -> P,
) -> Result<Routine<P>> {
    let mut back_end = |bound: &Bound<'_>, segment: Segment| {
        let is_tiled = segment.is_tiled;
        let compiled =
            linked(bound, |observer| cpu::compile_segment(bound, segment, target, observer))?;
        Ok(finish(bound, compiled, is_tiled))
    };
    control::compile(bound, &cpu::machine(target), &mut back_end).map_err(Error::new)
}

fn padded(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(ALIGN).unwrap_or(usize::MAX)
}

impl Looped {
    pub fn new(bound: &Bound<'_>, target: &Target) -> Result<Self> {
        let (routine, [whole, tiled]) = stack::with_room_for(bound.source, || {
            let mut scratch = [0, 0];
            let routine = compile(bound, target, |_, (executable, _), is_tiled| {
                let most = &mut scratch[usize::from(is_tiled)];
                *most = executable.workspace_bytes.max(*most);
                executable
            });
            routine.map(|routine| (routine, scratch))
        })?;
        let (mut shared_bytes, mut own_bytes) = (0usize, 0usize);
        let offsets = routine.buffers.iter().map(|buffer| {
            let end = match buffer.role {
                Role::Result => return 0,
                Role::Shared => &mut shared_bytes,
                Role::Tile => &mut own_bytes,
            };
            // The extra line keeps buffers of one round size off the same cache sets.
            std::mem::replace(end, end.saturating_add(padded(buffer.bytes() + ALIGN)))
                .saturating_add(buffer.lead)
        });
        let (offsets, worker_bytes) = (offsets.collect(), padded(own_bytes.saturating_add(tiled)));
        let rest = worker_bytes.saturating_mul(routine.workers()).max(whole);
        Ok(Self {
            offsets,
            shared_bytes,
            own_bytes,
            worker_bytes,
            workspace_bytes: shared_bytes.saturating_add(rest),
            routine,
        })
    }

    pub fn explain(bound: &Bound<'_>, target: &Target) -> Result<Report> {
        stack::with_room_for(bound.source, || {
            let routine = compile(bound, target, |bound, (executable, scheduled), _| {
                executable.explain(bound.source, &scheduled)
            });
            Ok(routine?.explain())
        })
    }

    /// # Safety
    ///
    /// It was compiled for arguments of these types, shapes and strides, and `results` gives room for
    /// each of its results.
    pub unsafe fn run(
        &self,
        arguments: &Arguments<'_>,
        results: impl Fn(usize) -> *mut u8,
    ) -> Result<()> {
        let workspace = Workspace::take(self.workspace_bytes).ok_or_else(|| self.too_large())?;
        let (operands, start) =
            (arguments.operands.iter().map(|input| input.start()), workspace.as_ptr());
        let mut bases: Bases =
            operands.chain(self.offsets.iter().map(|&offset| start.wrapping_add(offset))).collect();
        let first = arguments.operands.len();
        self.routine
            .results
            .iter()
            .enumerate()
            .for_each(|(n, buffer)| bases[first + buffer] = results(n));
        let scratch = start.wrapping_add(self.shared_bytes);
        self.routine.run(&mut Frame { looped: self, bases, scratch, callees: arguments.callees })
    }

    /// It names the largest buffer, if that is most of the workspace.
    fn too_large(&self) -> Error {
        let held = self.routine.buffers.iter().filter(|own| own.role != Role::Result);
        match held
            .max_by_key(|own| own.bytes())
            .filter(|own| own.bytes() >= self.workspace_bytes / 8)
        {
            Some(buffer) => cannot_allocate(&buffer.name, &buffer.shape, buffer.element),
            None => Error::new(format_args!(
                "cannot allocate {} bytes of scratch",
                self.workspace_bytes
            )),
        }
    }
}

type Bases = SmallVec<[*mut u8; 24]>;

/// The memory that one thread's segments see. Only [`Looped::run`] makes one, or a tile of that.
struct Frame<'a> {
    looped: &'a Looped,
    /// For each operand, and then each buffer.
    bases: Bases,
    scratch: *mut u8,
    callees: &'a [Callee<'a>],
}

// SAFETY: other threads only make tiles of it, which write different elements, and callees are `Sync`.
unsafe impl Sync for Frame<'_> {}

impl Frame<'_> {
    fn first_buffer(&self) -> usize {
        self.bases.len() - self.looped.offsets.len()
    }

    fn tile(&self, tiles: &Tiles, number: usize, worker: usize) -> Self {
        let (looped, mut bases) = (self.looped, self.bases.clone());
        let own = self.scratch.wrapping_add(worker * looped.worker_bytes);
        for &(home, stride) in &tiles.views {
            bases[home] = bases[home]
                .wrapping_offset((stride as isize).wrapping_mul((number * tiles.length) as isize));
        }
        let buffers = bases[self.first_buffer()..]
            .iter_mut()
            .zip(&looped.routine.buffers)
            .zip(&looped.offsets);
        for ((base, _), &offset) in buffers.filter(|((_, buffer), _)| buffer.role == Role::Tile) {
            *base = own.wrapping_add(offset);
        }
        Self { bases, scratch: own.wrapping_add(looped.own_bytes), ..*self }
    }
}

impl Executor<Executable> for Frame<'_> {
    type Error = Error;

    fn error(error: indicial_compiler::Error) -> Error {
        Error::new(error)
    }

    #[inline]
    fn run(&mut self, executable: &Executable, steps: &[i64]) -> Result<()> {
        let bases = &self.bases[..];
        let base = |place: &Place| match *place {
            Place::Operand(operand) => bases[operand],
            _ => unreachable!("a segment's results are in buffers"),
        };
        // SAFETY: the segment was compiled for this memory, and the walk keeps each counter in its range.
        unsafe { run_in(executable, self.scratch, base, self.callees, steps) }
    }

    fn read(&mut self, buffer: usize) -> Result<i128> {
        let element = self.looped.routine.buffers[buffer].element;
        // SAFETY: the buffer has one integer, which an earlier segment has written.
        Ok(unsafe { read_integer(element, self.bases[self.first_buffer() + buffer]) })
    }

    fn share(&mut self, tiles: &Tiles) -> Result<()> {
        let (whole, next, failures) = (&*self, AtomicUsize::new(0), Mutex::new(Vec::new()));
        let work = |worker: usize| {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for number in numbers.take_while(|&number| number < tiles.count()) {
                if let Err(error) = whole.looped.routine.run_tile(
                    tiles,
                    number,
                    &mut whole.tile(tiles, number, worker),
                ) {
                    return failures
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .push((number, error));
                }
            }
        };
        if tiles.workers > 1 {
            threads::share(tiles.workers, &work)
        } else {
            work(0)
        }
        // Every tile before this one has been taken, so it is the same in each run.
        let first = failures
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .into_iter()
            .min_by_key(|own| own.0);
        first.map_or(Ok(()), |(_, error)| Err(error))
    }
}
