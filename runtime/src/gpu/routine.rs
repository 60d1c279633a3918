//! Runs a block with loops: the host takes the steps, and launches each segment's kernels.

use indicial_compiler::control::{Executor, Routine, Tiles};
use indicial_compiler::gpu::program::Program;

use super::driver::Card;
use super::run::{Pages, Run};
use crate::arguments::Input;
use crate::device::{Buffer, Remote};
use crate::error::Result;
use crate::{Error, Gpu};

struct Frame<'a> {
    card: &'a Card,
    routine: &'a Routine<Program>,
    operands: &'a [Input<'a>],
    given: Vec<Option<&'a Pages>>,
    /// Segments run one after another, so they share it.
    scratch: &'a [Pages],
}

impl Card {
    pub(super) fn execute_routine(
        &self,
        gpu: &Gpu,
        routine: &Routine<Program>,
        operands: &[Input<'_>],
    ) -> Result<Vec<Buffer>> {
        let programs: Vec<_> = routine.segments.iter().map(|segment| &segment.0).collect();
        let sizes =
            routine.buffers.iter().map(|own| self.limits.bytes(&own.name, own.element, &own.shape));
        let sizes = sizes.collect::<std::result::Result<Vec<_>, _>>().map_err(Error::new)?;
        let pieces = 0..programs.iter().map(|program| program.buffers.len()).fold(0, usize::max);
        let pieces = pieces.map(|n| {
            programs.iter().filter_map(|own| own.buffers.get(n).copied()).fold(0, usize::max)
        });
        let pieces: Vec<_> = pieces.collect();
        let mut buffers = self.with_operands(operands, &programs, |given| {
            let (buffers, scratch) = (self.allocate(&sizes)?, self.allocate(&pieces)?);
            let given = given.iter().copied().chain(buffers.iter().map(Some)).collect();
            let mut frame = Frame { card: self, routine, operands, given, scratch: &scratch };
            programs.iter().try_for_each(|program| frame.with(program, &[]).compile())?;
            Ok(routine.run(&mut frame).map(|()| buffers))
        })?;
        let results = routine.results.iter().map(|&number| Buffer {
            remote: Remote::Gpu(gpu.clone()),
            element: routine.buffers[number].element,
            shape: routine.buffers[number].shape.to_vec(),
            memory: Box::new(std::mem::take(&mut buffers[number])),
        });
        Ok(results.collect())
    }
}

impl Frame<'_> {
    fn with<'a>(&'a self, program: &'a Program, arguments: &'a [i64]) -> Run<'a> {
        Run {
            card: self.card,
            program,
            operands: self.operands,
            given: &self.given,
            own: self.scratch,
            arguments,
        }
    }
}

impl Executor<Program> for Frame<'_> {
    type Error = Error;

    fn error(error: indicial_compiler::Error) -> Error {
        Error::new(error)
    }

    fn run(&mut self, program: &Program, arguments: &[i64]) -> Result<()> {
        self.with(program, arguments).steps()
    }

    fn read(&mut self, buffer: usize) -> Result<i128> {
        let pages = self.given[self.operands.len() + buffer].expect("every buffer has pages");
        self.card.read_integer(pages, self.routine.buffers[buffer].element)
    }

    fn share(&mut self, _: &Tiles) -> Result<()> {
        unreachable!("a routine for a GPU has no tiles")
    }
}
