//! Runs a program: everything that can fail for want of a resource comes before the first write.

use std::ops::Range;

use indicial_compiler::gpu::limits::widened;
use indicial_compiler::gpu::program::{Launch, PageOf, Place, Program, Step};
use indicial_compiler::gpu::shader::Parameter;
use indicial_compiler::graph::ValueId;
use indicial_ir::{ElementType, Extent};

use super::driver::{Card, Handle, Outcome, Page, padded};
use super::host;
use super::layout::copied_shape;
use crate::arguments::Input;
use crate::device::{Buffer, Remote};
use crate::element::with_element;
use crate::error::Result;
use crate::{Error, Gpu};

/// How many launches cubecl hands to wgpu at once.
const LAUNCHES_IN_BATCH: usize = 32;

/// The buffers of one tensor. All but the last are as large as the device allows.
pub type Pages = Vec<Page>;

/// One program, with its memory.
pub(super) struct Run<'a> {
    pub card: &'a Card,
    pub program: &'a Program,
    pub operands: &'a [Input<'a>],
    /// For each operand that a kernel binds, and then for each of a routine's buffers.
    pub given: &'a [Option<&'a Pages>],
    pub own: &'a [Pages],
    /// The values of its parameters, in a loop.
    pub arguments: &'a [i64],
}

/// Those of an operand that is on the GPU.
pub fn pages<'a>(input: &Input<'a>) -> Option<&'a Pages> {
    input
        .buffer()
        .map(|buffer| buffer.memory.downcast_ref().expect("this back end made the buffer"))
}

impl Card {
    pub(super) fn execute(
        &self,
        gpu: &Gpu,
        program: &Program,
        operands: &[Input<'_>],
    ) -> Result<Vec<Buffer>> {
        let own = self.with_operands(operands, &[program], |given| {
            let own = self.allocate(&program.buffers)?;
            let run = Run { card: self, program, operands, given, own: &own, arguments: &[] };
            run.compile()?;
            Ok(run.steps().map(|()| own))
        })?;
        let results = program.results.iter().zip(own).map(|((element, shape), memory)| Buffer {
            remote: Remote::Gpu(gpu.clone()),
            element: *element,
            shape: shape.to_vec(),
            memory: Box::new(memory),
        });
        Ok(results.collect())
    }

    /// Gives `run` the pages of the operands that some programs bind, with copies of those in main
    /// memory. Its outer result is an error only if nothing has been written.
    pub(super) fn with_operands<R>(
        &self,
        operands: &[Input<'_>],
        programs: &[&Program],
        run: impl FnOnce(&[Option<&Pages>]) -> Result<Result<R>>,
    ) -> Result<R> {
        let copies = operands.iter().enumerate().map(|(n, input)| {
            let mut places = programs.iter().flat_map(|program| program.places.values());
            let is_needed =
                input.buffer().is_none() && places.any(|&place| place == Place::Operand(n));
            is_needed
                .then(|| self.copy_in("a copy of an operand", input, &copied_shape(input)))
                .transpose()
        });
        let copies: Vec<_> = copies.collect::<Result<_>>()?;
        let given =
            operands.iter().zip(&copies).map(|(input, copy)| pages(input).or(copy.as_ref()));
        let outcome = run(&given.collect::<Vec<_>>())?;
        // The statements before a data error have written, as they have on the CPU.
        for (input, copy) in operands.iter().zip(&copies).filter(|(input, _)| input.is_writable()) {
            copy.iter().try_for_each(|copy| self.copy_out(copy, input))?;
        }
        outcome
    }

    pub(super) fn failed(&self, cause: String) -> Error {
        Error::new(format_args!("{}: {cause}", self.limits.name))
    }

    /// The bytes of each page of a tensor. An empty one has a page too.
    fn paged(&self, bytes: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let page = self.limits.buffer_bytes;
        (0..bytes.max(1)).step_by(page).map(move |start| start..start + page.min(bytes - start))
    }

    pub(super) fn allocate(&self, sizes: &[usize]) -> Result<Vec<Pages>> {
        let pages = sizes.iter().flat_map(|&bytes| self.paged(bytes)).map(|page| page.len());
        let buffers = self.pool.allocate(&pages.collect::<Vec<_>>());
        let mut buffers = buffers.map_err(|cause| self.failed(cause))?.into_iter();
        let own = |&bytes: &usize| buffers.by_ref().take(self.paged(bytes).count()).collect();
        Ok(sizes.iter().map(own).collect())
    }

    /// A row-major copy of the elements of `from` that are within `shape`.
    pub(super) fn copy_in(&self, what: &str, from: &Input<'_>, shape: &[usize]) -> Result<Pages> {
        self.limits.bytes(what, from.element(), shape).map_err(Error::new)?;
        let mut bytes = host::encode(from, shape, self.limits.stored(from.element()))?;
        bytes.resize(padded(bytes.len()), 0);
        let pages = self.paged(bytes.len()).map(|page| self.pool.upload(&bytes[page]));
        pages.collect::<Outcome<_>>().map_err(|cause| self.failed(cause))
    }

    /// The one element of a tensor.
    pub(super) fn read_integer(&self, from: &Pages, element: ElementType) -> Result<i128> {
        with_element!(element, T => {
            let mut value = [T::default()];
            let input = Input::of_slice_mut(&mut value, []);
            self.copy_out(from, &input)?;
            let Extent::Known(value) = input.integer() else { unreachable!("`{element}` is an integer") };
            Ok(value)
        })
    }

    pub(super) fn copy_out(&self, from: &Pages, to: &Input<'_>) -> Result<()> {
        let pages = from.iter().map(|page| self.driver.download(&page.buffer, page.bytes));
        let pages = pages.collect::<Outcome<Vec<_>>>().map_err(|cause| self.failed(cause))?;
        host::decode(pages.iter().map(|page| &page[..]), self.limits.stored(to.element()), to);
        Ok(())
    }
}

impl Run<'_> {
    pub fn compile(&self) -> Result<()> {
        self.program.steps.iter().flatten().try_for_each(|step| match step {
            Step::Fastest(choice) => self.compile_candidates(choice),
            _ => step.launches().iter().try_for_each(|launch| self.compile_launch(launch)),
        })
    }

    pub fn compile_launch(&self, launch: &Launch) -> Result<()> {
        let compiled = self.card.driver.compile(&launch.shader, &self.buffers(launch));
        compiled.map_err(|cause| self.card.failed(cause))
    }

    pub fn steps(&self) -> Result<()> {
        self.program.steps.iter().flatten().try_for_each(|step| self.step(step))
    }

    fn pages(&self, id: &ValueId) -> &Pages {
        match self.program.places[id] {
            Place::Own(n) => &self.own[n],
            Place::Operand(n) => self.given[n].expect("it was copied"),
        }
    }

    pub fn buffer(&self, (id, page): PageOf) -> &Handle {
        &self.pages(&id)[page].buffer
    }

    fn buffers(&self, launch: &Launch) -> Vec<&Handle> {
        launch.buffers.iter().map(|&page| self.buffer(page)).collect()
    }

    fn step(&self, step: &Step) -> Result<()> {
        match step {
            Step::Launch { launches, rounds } => (0..*rounds).try_for_each(|round| {
                launches.iter().try_for_each(|launch| self.launch(launch, round))
            }),
            Step::Fastest(choice) => self.launch(self.fastest(choice)?, 0),
            Step::Check(fault, element) => {
                let first = self.card.read_integer(self.pages(&fault.first), ElementType::I64)?;
                if first == i64::MAX.into() {
                    return Ok(());
                }
                let culprit = self.card.read_integer(self.pages(&fault.culprit), *element)?;
                Err(Error::new(fault.message(first as i64, culprit, self.arguments)))
            }
        }
    }

    fn launch(&self, launch: &Launch, round: usize) -> Result<()> {
        // SAFETY: these are the launch's own buffers.
        unsafe { self.launch_on(launch, &self.buffers(launch), round) }
    }

    /// # Safety
    ///
    /// Each buffer is at least as large as the one that the launch names.
    pub unsafe fn launch_on(
        &self,
        launch: &Launch,
        buffers: &[&Handle],
        round: usize,
    ) -> Result<()> {
        let most_work = self.card.limits.most_work;
        for cubes in launch.parts(most_work) {
            // A watchdog times a whole batch.
            let is_long = most_work.is_some_and(|most| {
                cubes.len().saturating_mul(launch.work) > most / LAUNCHES_IN_BATCH
            });
            let words = self.words(launch, round, &cubes)?;
            // SAFETY: the program was planned for operands with these layouts, and its own buffers
            // have the sizes that it gave, so every address is inside its buffer.
            unsafe { self.card.driver.launch(&launch.shader, buffers, &words, cubes.len()) };
            if is_long {
                self.card.driver.submit().map_err(|cause| self.card.failed(cause))?;
            }
        }
        Ok(())
    }

    /// The parameters with which a launch runs these of its cubes.
    fn words(&self, launch: &Launch, round: usize, cubes: &Range<usize>) -> Result<Vec<u32>> {
        let words = launch.parameters.iter().map(|parameter| match *parameter {
            Parameter::Word(word) => Ok(word),
            Parameter::Cubes => Ok(cubes.end as u32),
            Parameter::FirstCube => Ok(cubes.start as u32),
            Parameter::Round => Ok(round as u32),
            Parameter::Step { number, word } => Ok((self.arguments[number] >> (32 * word)) as u32),
            Parameter::Scalar { operand, word } => {
                let input = &self.operands[operand];
                let bytes = host::encode(input, &[], widened(input.element()))?;
                Ok(u32::from_le_bytes(bytes.as_chunks().0[word]))
            }
        });
        words.collect()
    }
}
