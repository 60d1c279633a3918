//! Runs a program: everything that can fail for want of a resource comes before the first write.

use std::ops::Range;

use indicial_ir::ElementType;

use super::driver::{Card, Handle, Outcome, padded};
use super::host;
use super::layout::copied_shape;
use crate::arguments::Input;
use crate::device::Buffer;
use crate::error::Result;
use crate::{Error, Gpu};
use indicial_compiler::gpu::limits::widened;
use indicial_compiler::gpu::program::{Launch, Place, Program, Step};
use indicial_compiler::gpu::shader::Parameter;
use indicial_compiler::graph::ValueId;

/// The buffers of one tensor. All but the last are as large as the device allows.
pub type Pages = Vec<Handle>;

struct Run<'a> {
    card: &'a Card,
    program: &'a Program,
    operands: &'a [Input<'a>],
    /// For each operand in main memory that a kernel binds.
    copies: Vec<Option<Pages>>,
    own: Vec<Pages>,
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
        let copies = operands.iter().enumerate().map(|(n, input)| {
            let is_needed = input.buffer().is_none()
                && program.places.values().any(|&place| place == Place::Operand(n));
            is_needed
                .then(|| self.copy_in("a copy of an operand", input, &copied_shape(input)))
                .transpose()
        });
        let copies = copies.collect::<Result<_>>()?;
        let own = self.allocate(&program.buffers)?;
        let run = Run { card: self, program, operands, copies, own };
        for launch in program.steps.iter().flatten().flat_map(Step::launches) {
            self.driver
                .compile(&launch.shader, &run.buffers(launch))
                .map_err(|cause| self.failed(cause))?;
        }

        // The statements before a data error have written, as they have on the CPU.
        let outcome = program.steps.iter().flatten().try_for_each(|step| run.step(step));
        for (input, copy) in
            operands.iter().zip(&run.copies).filter(|(input, _)| input.is_writable())
        {
            copy.iter().try_for_each(|copy| self.copy_out(copy, input))?;
        }
        outcome?;
        let results =
            program.results.iter().zip(run.own).map(|((element, shape), memory)| Buffer {
                gpu: gpu.clone(),
                element: *element,
                shape: shape.to_vec(),
                memory: Box::new(memory),
            });
        Ok(results.collect())
    }

    fn failed(&self, cause: String) -> Error {
        Error::new(format_args!("{}: {cause}", self.limits.name))
    }

    /// The bytes of each page of a tensor. An empty one has a page too.
    fn paged(&self, bytes: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let page = self.limits.buffer_bytes;
        (0..bytes.max(1)).step_by(page).map(move |start| start..start + page.min(bytes - start))
    }

    fn allocate(&self, sizes: &[usize]) -> Result<Vec<Pages>> {
        let pages = sizes.iter().flat_map(|&bytes| self.paged(bytes)).map(|page| page.len());
        let buffers = self.driver.allocate(&pages.collect::<Vec<_>>());
        let mut buffers = buffers.map_err(|cause| self.failed(cause))?.into_iter();
        let own = |&bytes: &usize| buffers.by_ref().take(self.paged(bytes).count()).collect();
        Ok(sizes.iter().map(own).collect())
    }

    /// A row-major copy of the elements of `from` that are within `shape`.
    pub(super) fn copy_in(&self, what: &str, from: &Input<'_>, shape: &[usize]) -> Result<Pages> {
        self.limits.bytes(what, from.element(), shape).map_err(Error::new)?;
        let mut bytes = host::encode(from, shape, self.limits.stored(from.element()))?;
        bytes.resize(padded(bytes.len()), 0);
        let pages = self.paged(bytes.len()).map(|page| self.driver.upload(&bytes[page]));
        pages.collect::<Outcome<_>>().map_err(|cause| self.failed(cause))
    }

    pub(super) fn copy_out(&self, from: &Pages, to: &Input<'_>) -> Result<()> {
        let pages = from.iter().map(|page| self.driver.download(page));
        let pages = pages.collect::<Outcome<Vec<_>>>().map_err(|cause| self.failed(cause))?;
        host::decode(pages.iter().map(|page| &page[..]), self.limits.stored(to.element()), to);
        Ok(())
    }
}

impl Run<'_> {
    fn pages(&self, id: &ValueId) -> &Pages {
        match self.program.places[id] {
            Place::Own(n) => &self.own[n],
            Place::Operand(n) => {
                pages(&self.operands[n]).or(self.copies[n].as_ref()).expect("it was copied")
            }
        }
    }

    fn buffers(&self, launch: &Launch) -> Vec<&Handle> {
        launch.buffers.iter().map(|(id, page)| &self.pages(id)[*page]).collect()
    }

    fn step(&self, step: &Step) -> Result<()> {
        match step {
            Step::Launch { launches, rounds } => (0..*rounds).try_for_each(|round| {
                launches.iter().try_for_each(|launch| self.launch(launch, round))
            }),
            Step::Check(fault, element) => {
                let read = |id| {
                    let mut value = [0i64];
                    self.card
                        .copy_out(self.pages(id), &Input::of_slice_mut(&mut value, []))
                        .map(|()| value[0])
                };
                let first = read(&fault.first)?;
                if first == i64::MAX {
                    return Ok(());
                }
                let culprit = read(&fault.culprit)?;
                let culprit = if *element == ElementType::U64 {
                    culprit.cast_unsigned().into()
                } else {
                    culprit.into()
                };
                Err(Error::new(fault.message(first, culprit)))
            }
        }
    }

    fn launch(&self, launch: &Launch, round: usize) -> Result<()> {
        let words = launch.parameters.iter().map(|parameter| match *parameter {
            Parameter::Word(word) => Ok(word),
            Parameter::Cubes => Ok(launch.cubes as u32),
            Parameter::Round => Ok(round as u32),
            Parameter::Scalar { operand, word } => {
                let input = &self.operands[operand];
                let bytes = host::encode(input, &[], widened(input.element()))?;
                Ok(u32::from_le_bytes(bytes.as_chunks().0[word]))
            }
        });
        let words = words.collect::<Result<Vec<_>>>()?;
        // SAFETY: the program was planned for operands with these layouts, and its own buffers
        // have the sizes that it gave, so every address is inside its buffer.
        unsafe {
            self.card.driver.launch(&launch.shader, &self.buffers(launch), &words, launch.cubes)
        };
        Ok(())
    }
}
