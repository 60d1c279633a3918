//! A call site: its block, the plans made for it, and the one non-generic entry to the runtime.

mod output;
mod plans;

use std::sync::{Arc, OnceLock};

use indicial_ir::{Block, Extent, Size};
use smallvec::SmallVec;

pub use self::output::Output;
use self::output::Place;
use self::plans::Plans;
use crate::arguments::Arguments;
use crate::error::Result;
use crate::graph::Source;
use crate::memory::{Allocation, cannot_allocate};
use crate::plan::Program;
use crate::{Gpu, Plan, cpu};

/// The `static` that each call of a macro declares.
pub struct Site {
    encoded: &'static [u8],
    decoded: OnceLock<Decoded>,
    on_cpu: Plans<Program>,
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    pub(crate) on_gpu: Plans<crate::gpu::Program>,
}

struct Decoded {
    source: Source,
    /// The operands whose values are sizes or parts of positions.
    size_operands: Vec<usize>,
}

impl Site {
    /// Takes the bytes of `Block::encode`.
    pub const fn new(encoded: &'static [u8]) -> Self {
        Self {
            encoded,
            decoded: OnceLock::new(),
            on_cpu: Plans::new(),
            #[cfg(any(feature = "cuda", feature = "wgpu"))]
            on_gpu: Plans::new(),
        }
    }

    fn decoded(&self) -> &Decoded {
        self.decoded.get_or_init(|| {
            let block =
                Block::decode(self.encoded).expect("the macro and the runtime have one version");
            let values = block.sizes.steps.iter().filter_map(|step| match step {
                Size::Value(operand) => Some(*operand),
                _ => None,
            });
            Decoded { size_operands: values.collect(), source: Source::new(block) }
        })
    }

    pub(crate) fn source(&self) -> &Source {
        &self.decoded().source
    }

    /// Gives `push` everything about a call that its plan depends on, besides the device.
    #[inline]
    pub(crate) fn key(&self, arguments: &Arguments<'_>, mut push: impl FnMut(usize)) {
        let Arguments { operands, types, dims, callees } = arguments;
        [operands.len(), types.len(), dims.len()].into_iter().for_each(&mut push);
        for operand in *operands {
            push(
                operand.rank() << 8
                    | (operand.element() as usize) << 1
                    | usize::from(operand.is_writable()),
            );
            for (&size, &stride) in operand.shape().iter().zip(operand.strides()) {
                push(size);
                push(stride as usize);
            }
        }
        types.iter().for_each(|&element| push(element as usize));
        dims.iter().flat_map(|size| [size.is_some().into(), size.unwrap_or(0)]).for_each(&mut push);
        for callee in *callees {
            push(
                callee
                    .signature()
                    .iter()
                    .fold(1, |packed, &element| packed << 4 | element as usize),
            );
        }
        for &operand in &self.decoded().size_operands {
            if let Extent::Known(value) = operands[operand].integer() {
                push(value as u32 as usize);
                push((value >> 32) as u32 as usize);
            }
        }
    }

    #[inline]
    fn program(&self, arguments: &Arguments<'_>) -> Result<Arc<Program>> {
        let threads = rayon::current_num_threads();
        let is_latest = |key: &[usize]| {
            let (mut words, mut is_same) = (key[1..].iter(), key[0] == threads);
            self.key(arguments, |word| is_same &= words.next() == Some(&word));
            is_same && words.len() == 0
        };
        self.on_cpu.latest_if(is_latest).map_or_else(|| self.find_or_plan(arguments, threads), Ok)
    }

    #[inline(never)]
    fn find_or_plan(&self, arguments: &Arguments<'_>, threads: usize) -> Result<Arc<Program>> {
        let mut words = SmallVec::<[usize; 64]>::from_slice(&[threads]);
        self.key(arguments, |word| words.push(word));
        self.on_cpu.find_or(&words, || Program::new(self.source(), arguments, threads))
    }

    /// The GPU that a call runs on, if any.
    fn gpu(&self, arguments: &Arguments<'_>) -> Result<Option<Gpu>> {
        Gpu::shared_by(arguments.operands, |n| {
            format!("`{}`", self.source().block.operands[n].name)
        })
    }
}

/// Runs the site's block, which has `N` results.
#[inline]
pub fn run<const N: usize>(site: &Site, arguments: &Arguments<'_>) -> Result<[Output; N]> {
    let mut outputs = [const { None }; N];
    run_into(site, arguments, &mut outputs)?;
    Ok(outputs.map(|output| output.expect("every result is filled in")))
}

fn run_into(site: &Site, arguments: &Arguments<'_>, outputs: &mut [Option<Output>]) -> Result<()> {
    if !arguments.are_in_main_memory() {
        return run_on_gpu(site, arguments, outputs);
    }
    #[cfg(all(feature = "__testing", any(feature = "cuda", feature = "wgpu")))]
    if let Some(buffers) = crate::gpu::testing::divert(site, arguments) {
        for (output, buffer) in outputs.iter_mut().zip(buffers?) {
            *output = Some(Output::downloaded(&buffer)?);
        }
        return Ok(());
    }
    let program = site.program(arguments)?;
    assert!(outputs.len() == program.results.len(), "the caller takes every result");
    for (output, result) in outputs.iter_mut().zip(&program.results) {
        let elements = Allocation::for_elements(result.element, result.count).ok_or_else(|| {
            cannot_allocate(&result.name, &result.sizes[..result.rank], result.element)
        })?;
        *output = Some(Output(Place::Host {
            elements,
            element: result.element,
            sizes: result.sizes,
            rank: result.rank,
        }));
    }
    let results = |n: usize| match &outputs[n] {
        Some(Output(Place::Host { elements, .. })) => elements.as_ptr(),
        _ => std::ptr::null_mut(),
    };
    // SAFETY: the program was made for arguments with this key, and the results have its sizes.
    unsafe { cpu::run(&program, arguments, results) }
}

#[inline(never)]
fn run_on_gpu(
    site: &Site,
    arguments: &Arguments<'_>,
    outputs: &mut [Option<Output>],
) -> Result<()> {
    let gpu = site.gpu(arguments)?.expect("an operand is on a GPU");
    for (output, buffer) in outputs.iter_mut().zip(gpu.engine.run(&gpu, site, arguments)?) {
        *output = Some(Output(Place::Remote(buffer)));
    }
    Ok(())
}

/// The plan that `run` would follow.
pub fn explain(site: &Site, arguments: &Arguments<'_>) -> Result<Plan> {
    match site.gpu(arguments)? {
        Some(gpu) => gpu.engine.explain(&gpu, site, arguments),
        None => Plan::on_cpu(site.source(), arguments, rayon::current_num_threads()),
    }
}
