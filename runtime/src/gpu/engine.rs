//! A card as the rest of the crate sees it: it plans and runs blocks, and makes and copies tensors.

use std::sync::Arc;

use indicial_compiler::gpu::program::Program;
use indicial_compiler::gpu::shader::Ty;
use indicial_compiler::gpu::{self, Compilation, Layout, Target};
use indicial_compiler::graph::Graph;
use indicial_compiler::{Source, build};
use indicial_ir::{ElementType, TensorId};

use super::driver::{Card, cards};
use super::layout::layouts;
use super::run::pages;
use crate::arguments::{Arguments, Input};
use crate::cache::{self, EngineCache};
use crate::device::{Buffer, Engine};
use crate::error::Result;
use crate::{Error, Gpu, Plan, stack};

pub(crate) fn discover() -> impl Iterator<Item = Result<&'static dyn Engine>> {
    cards().map(|card| card.map(|card| card as &dyn Engine))
}

impl Card {
    fn compile(
        &self,
        graph: Graph,
        allows_tf32: bool,
        operands: &[Layout],
        label: &dyn Fn(TensorId) -> String,
    ) -> Result<Compilation> {
        #[cfg(feature = "__testing")]
        let observer = &mut |pass, graph: &Graph| {
            graph.verify().unwrap_or_else(|fault| panic!("after `{pass}`: {fault}\n{graph}"))
        };
        #[cfg(not(feature = "__testing"))]
        let observer = &mut |_, _: &Graph| {};
        gpu::compile(graph, Target { limits: &self.limits, allows_tf32, operands }, label, observer)
            .map_err(Error::new)
    }

    fn compile_block(
        &self,
        gpu: &Gpu,
        source: &Source,
        arguments: &Arguments<'_>,
    ) -> Result<Compilation> {
        if !arguments.callees.is_empty() {
            return Err(Error::new(format_args!(
                "a block that calls a Rust function runs only on the CPU, \
                 but its tensors are on {gpu}"
            )));
        }
        let (operands, allows_tf32) = (layouts(arguments.operands), gpu.allows_tf32);
        let adds_in_f64 = self.limits.has_float_atomics && self.limits.has(Ty::F64);
        arguments.bound(source, |bound| {
            stack::with_room_for(source, || {
                let graph = build(&bound, adds_in_f64).map_err(Error::new)?;
                self.compile(graph, allows_tf32, &operands, &|statement| source.label(statement))
            })
        })
    }

    /// Runs a graph that has one result and no block.
    fn compute(&self, gpu: &Gpu, graph: Graph, operands: &[Input<'_>]) -> Result<Buffer> {
        let compiled =
            self.compile(graph, false, &layouts(operands), &|_| "a tensor".to_owned())?;
        Ok(self.execute(gpu, &compiled.program, operands)?.remove(0))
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
            gpu: gpu.clone(),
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
        let copy = self.join(&buffer.gpu, std::slice::from_ref(from), 0, from.shape())?;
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
                let program = Arc::new(self.compile_block(gpu, source, arguments)?.program);
                plans.insert(&key, program.clone());
                program
            }
        };
        let program: &Program = program.downcast_ref().expect("the key starts with this card");
        self.execute(gpu, program, arguments.operands)
    }

    fn explain(&self, gpu: &Gpu, source: &Source, arguments: &Arguments<'_>) -> Result<Plan> {
        Ok(Plan {
            report: self.compile_block(gpu, source, arguments)?.explain(source, self.name()),
        })
    }
}
