//! A call site: its block, the plans made for it, and the one non-generic entry to the runtime.

use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use indicial_ir::limits::RANK;
use indicial_ir::{Block, ElementType, Extent, Size};
use ndarray::Array;
use smallvec::SmallVec;

use crate::arguments::Arguments;
use crate::error::Result;
use crate::graph::Source;
use crate::memory::{Allocation, cannot_allocate};
use crate::plan::{Plan, Program};
use crate::{Device, Element, Shape, Tensor, cpu, shape};

/// The most plans that a site keeps. A `static` in a generic function serves all its instances.
const KEPT_PLANS: usize = 32;

struct Kept {
    key: Box<[usize]>,
    hash: usize,
    program: Arc<Program>,
}

/// The `static` that each call of a macro declares.
pub struct Site {
    encoded: &'static [u8],
    decoded: OnceLock<Decoded>,
    /// Oldest first.
    plans: RwLock<Vec<Kept>>,
}

struct Decoded {
    source: Source,
    /// The operands whose values are sizes or parts of positions.
    size_operands: Vec<usize>,
}

impl Site {
    /// Takes the bytes of `Block::encode`.
    pub const fn new(encoded: &'static [u8]) -> Self {
        Self { encoded, decoded: OnceLock::new(), plans: RwLock::new(Vec::new()) }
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

    /// Gives `push` everything about a call that its plan depends on.
    #[inline]
    fn key(&self, arguments: &Arguments<'_>, threads: usize, mut push: impl FnMut(usize)) {
        let Arguments { operands, types, dims, callees } = arguments;
        [threads, operands.len(), types.len(), dims.len()].into_iter().for_each(&mut push);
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
        if let Some(Kept { key, program, .. }) =
            self.plans.read().unwrap_or_else(PoisonError::into_inner).last()
        {
            let (mut words, mut is_same) = (key.iter(), true);
            self.key(arguments, threads, |word| is_same &= words.next() == Some(&word));
            if is_same && words.len() == 0 {
                return Ok(program.clone());
            }
        }
        self.find_or_plan(arguments, threads)
    }

    #[inline(never)]
    fn find_or_plan(&self, arguments: &Arguments<'_>, threads: usize) -> Result<Arc<Program>> {
        let mut words = SmallVec::<[usize; 64]>::new();
        self.key(arguments, threads, |word| words.push(word));
        let hash = rustc_hash::FxBuildHasher.hash_one(&words[..]) as usize;
        let plans = self.plans.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(kept) = plans.iter().find(|kept| kept.hash == hash && *kept.key == *words) {
            return Ok(kept.program.clone());
        }
        drop(plans);
        let program = Arc::new(Program::new(self.source(), arguments, threads)?);
        let mut plans = self.plans.write().unwrap_or_else(PoisonError::into_inner);
        if plans.len() == KEPT_PLANS {
            plans.remove(0);
        }
        plans.push(Kept { key: words[..].into(), hash, program: program.clone() });
        Ok(program)
    }
}

/// A result, every element of which has been written.
pub struct Output {
    elements: Allocation,
    element: ElementType,
    sizes: [usize; RANK],
    rank: usize,
}

impl Output {
    /// Panics unless the types are the result's, which the macro's checks ensure.
    #[inline]
    pub fn into_tensor<S: Shape, T: Element, D: Device>(
        self,
        _: PhantomData<(S, T, D)>,
    ) -> Tensor<S, T, D> {
        assert!(
            self.element == T::ELEMENT_TYPE && self.rank == S::AXES.len(),
            "a result has the type that rustc inferred"
        );
        // SAFETY: the type was just checked, `run` wrote every element, and it allocated as many
        // as these sizes have.
        Tensor::wrap(unsafe {
            Array::from_shape_vec_unchecked(
                shape::dimension::<S::Ix>(&self.sizes[..S::AXES.len()]),
                self.elements.into_vec(),
            )
        })
    }

    /// The result, for callers that learn its type at run time.
    pub fn into_array<T: Element>(self) -> ndarray::ArrayD<T> {
        assert!(self.element == T::ELEMENT_TYPE, "the result is `{}`", self.element);
        // SAFETY: as in `into_tensor`.
        unsafe {
            Array::from_shape_vec_unchecked(&self.sizes[..self.rank], self.elements.into_vec())
        }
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
    let program = site.program(arguments)?;
    assert!(outputs.len() == program.results.len(), "the caller takes every result");
    for (output, result) in outputs.iter_mut().zip(&program.results) {
        let elements = Allocation::for_elements(result.element, result.count).ok_or_else(|| {
            cannot_allocate(&result.name, &result.sizes[..result.rank], result.element)
        })?;
        *output = Some(Output {
            elements,
            element: result.element,
            sizes: result.sizes,
            rank: result.rank,
        });
    }
    let results = |n: usize| {
        outputs[n].as_ref().map_or(std::ptr::null_mut(), |output| output.elements.as_ptr())
    };
    // SAFETY: the program was made for arguments with this key, and the results have its sizes.
    unsafe { cpu::run(&program, arguments, results) }
}

/// The plan that `run` would follow.
pub fn explain(site: &Site, arguments: &Arguments<'_>) -> Result<Plan> {
    Plan::new(site.source(), arguments, rayon::current_num_threads())
}
