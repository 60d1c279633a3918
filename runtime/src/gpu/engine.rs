//! A card as the rest of the crate sees it: it plans and runs blocks, and makes and copies tensors.

use std::sync::Arc;

use indicial_compiler::control::{self, Machine, Routine};
use indicial_compiler::gpu::program::Program;
use indicial_compiler::gpu::shader::Ty;
use indicial_compiler::gpu::{self, Compilation, Layout, Target};
use indicial_compiler::graph::{Graph, Recurrence};
use indicial_compiler::{Bound, Source, build};
use indicial_ir::{ElementType, TensorId};

use super::driver::{Card, cards};
use super::layout::layouts;
use super::run::pages;
use crate::arguments::{Arguments, Input};
use crate::cache::{self, EngineCache};
use crate::device::{Buffer, Engine, Remote};
use crate::error::Result;
use crate::{Error, Gpu, Plan, stack};

pub(crate) fn discover() -> impl Iterator<Item = Result<&'static dyn Engine>> {
    cards().map(|card| card.map(|card| card as &dyn Engine))
}

/// What a loop may store to multiply once, besides twice its operands.
const SCRATCH_BYTES: usize = 256 << 20;

/// What a call site keeps.
enum Compiled<P> {
    Whole(P),
    Looped(Routine<P>),
}

impl Card {
    fn compile(
        &self,
        work: (Graph, Option<Recurrence>),
        allows_tf32: bool,
        operands: &[Layout],
        label: &dyn Fn(TensorId) -> String,
    ) -> std::result::Result<Compilation, indicial_compiler::Error> {
        #[cfg(feature = "__testing")]
        let observer = &mut |pass, graph: &Graph| {
            graph.verify().unwrap_or_else(|fault| panic!("after `{pass}`: {fault}\n{graph}"))
        };
        #[cfg(not(feature = "__testing"))]
        let observer = &mut |_, _: &Graph| {};
        gpu::compile(work, Target { limits: &self.limits, allows_tf32, operands }, label, observer)
    }

    /// Keeps what `finish` makes of the block, or of each of its segments.
    fn compile_block<P: Send>(
        &self,
        gpu: &Gpu,
        source: &Source,
        arguments: &Arguments<'_>,
        finish: impl Fn(&Source, Compilation) -> P + Sync,
    ) -> Result<Compiled<P>> {
        if !arguments.callees.is_empty() {
            return Err(Error::new(format_args!(
                "a block that calls a Rust function runs only on the CPU, \
                 but its tensors are on {gpu}"
            )));
        }
        let (operands, allows_tf32) = (layouts(arguments.operands), gpu.allows_tf32);
        let adds_in_f64 = self.limits.adds_atomically(Ty::F64);
        let back_end = |bound: &Bound<'_>, work| {
            let buffers = bound.signature.operands[operands.len()..].iter().map(|own| Layout {
                offset: 0,
                strides: own.strides.iter().map(|&stride| stride as i64).collect(),
                is_parameter: false,
            });
            let layouts: Vec<_> = operands.iter().cloned().chain(buffers).collect();
            let compilation =
                self.compile(work, allows_tf32, &layouts, &|own| bound.source.label(own))?;
            Ok(finish(bound.source, compilation))
        };
        arguments.bound(source, |bound| {
            let compiled = stack::with_room_for(source, || {
                if source.block.loops.is_empty() {
                    return back_end(&bound, (build(&bound, adds_in_f64)?, None))
                        .map(Compiled::Whole);
                }
                let machine = Machine { adds_in_f64, scratch_bytes: SCRATCH_BYTES, cores: None };
                let routine = control::compile(&bound, &machine, &mut |bound, own| {
                    back_end(bound, (own.graph, own.recurrence))
                });
                routine.map(Compiled::Looped)
            });
            compiled.map_err(Error::new)
        })
    }

    /// Runs a graph that has one result and no block.
    fn compute(&self, gpu: &Gpu, graph: Graph, operands: &[Input<'_>]) -> Result<Buffer> {
        let compiled =
            self.compile((graph, None), false, &layouts(operands), &|_| "a tensor".to_owned());
        Ok(self.execute(gpu, &compiled.map_err(Error::new)?.program, operands)?.remove(0))
    }
}

impl Engine for Card {
    fn name(&self) -> &str {
        &self.limits.name
    }

    fn zeros(&self, gpu: &Gpu, element: ElementType, shape: &[usize]) -> Result<Buffer> {
        self.limits.bytes("a tensor", element, shape).map_err(Error::new)?;
        self.compute(gpu, gpu::zeros(element, shape), &[])
    }

    fn upload(&self, gpu: &Gpu, from: &Input<'_>) -> Result<Buffer> {
        let memory = Box::new(self.copy_in("a tensor", from, from.shape())?);
        Ok(Buffer {
            remote: Remote::Gpu(gpu.clone()),
            element: from.element(),
            shape: from.shape().to_vec(),
            memory,
        })
    }

    fn download(&self, from: &Input<'_>, to: &Input<'_>) -> Result<()> {
        assert!(
            (from.element(), from.shape()) == (to.element(), to.shape()),
            "a copy has its original's type"
        );
        let buffer = from.buffer().expect("it is on the GPU");
        let whole = Input::of_buffer(buffer);
        if (from.offset(), from.shape(), from.strides()) == (0, whole.shape(), whole.strides()) {
            return self.copy_out(pages(from).expect("it is on the GPU"), to);
        }
        let Remote::Gpu(gpu) = &buffer.remote else { unreachable!("it is on the GPU") };
        let copy = self.join(gpu, std::slice::from_ref(from), 0, from.shape())?;
        self.download(&Input::of_buffer(&copy), to)
    }

    fn join(&self, gpu: &Gpu, parts: &[Input<'_>], axis: usize, shape: &[usize]) -> Result<Buffer> {
        let (element, shapes) =
            (parts[0].element(), parts.iter().map(Input::shape).collect::<Vec<_>>());
        self.limits.bytes("a tensor", element, shape).map_err(Error::new)?;
        self.compute(gpu, gpu::joined(element, &shapes, axis, shape), parts)
    }

    fn run(
        &self,
        gpu: &Gpu,
        source: &Source,
        arguments: &Arguments<'_>,
        plans: &EngineCache,
    ) -> Result<Vec<Buffer>> {
        let mut key = vec![std::ptr::from_ref(self).addr(), gpu.allows_tf32.into()];
        key.extend(
            arguments.operands.iter().map(|input| input.buffer().map_or(0, |_| input.offset() + 1)),
        );
        cache::key(source, arguments, |word| key.push(word));
        let program = match plans.find(&key, Arc::clone) {
            Some(program) => program,
            None => {
                let program =
                    Arc::new(self.compile_block(gpu, source, arguments, |_, own| own.program)?);
                plans.insert(&key, program.clone());
                program
            }
        };
        match program.downcast_ref::<Compiled<Program>>().expect("the key starts with this card") {
            Compiled::Whole(program) => self.execute(gpu, program, arguments.operands),
            Compiled::Looped(routine) => self.execute_routine(gpu, routine, arguments.operands),
        }
    }

    fn explain(&self, gpu: &Gpu, source: &Source, arguments: &Arguments<'_>) -> Result<Plan> {
        let report = match self
            .compile_block(gpu, source, arguments, |source, own| own.explain(source, self.name()))?
        {
            Compiled::Whole(report) => report,
            Compiled::Looped(routine) => routine.explain(),
        };
        Ok(Plan { report })
    }
}
