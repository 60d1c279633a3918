//! A card as the rest of the crate sees it: it plans and runs blocks, and makes and copies tensors.

use std::fmt::Write;
use std::sync::Arc;

use indicial_ir::{ElementType, Function, TensorId};

use super::driver::{Card, cards};
use super::plan::{self, Layout, Planner};
use super::program::{Program, Step};
use super::run::pages;
use super::shader::Ty;
use crate::arguments::{Arguments, Input};
use crate::device::{Buffer, Engine};
use crate::error::Result;
use crate::explain::{Explanation, counted};
use crate::graph::{self, Action, Graph, Home, Lane, Positions, Source, Stage, Value, ranges_of};
use crate::plans::{self, EnginePlans};
use crate::{Error, Gpu, Plan};

pub(crate) fn discover() -> impl Iterator<Item = Result<&'static dyn Engine>> {
    cards().map(|card| card.map(|card| card as &dyn Engine))
}

/// For each operand, the first that is the same. Each use of a name is an operand of its own.
fn first_uses(operands: &[Input<'_>]) -> impl Iterator<Item = usize> {
    (0..operands.len()).map(|n| {
        operands[..n].iter().position(|earlier| earlier.is_same(&operands[n])).unwrap_or(n)
    })
}

impl Card {
    /// Plans a block, and shows `then` the planner and the program.
    fn plan<R>(
        &self,
        gpu: &Gpu,
        source: &Source,
        arguments: &Arguments<'_>,
        then: impl FnOnce(&Planner<'_>, Program) -> R,
    ) -> Result<R> {
        if !arguments.callees.is_empty() {
            return Err(Error::new(format_args!(
                "a block that calls a Rust function runs only on the CPU, \
                 but its tensors are on {gpu}"
            )));
        }
        let layouts = arguments.operands.iter().map(Layout::of).collect();
        let adds_in_f64 = self.limits.has_float_atomics && self.limits.has(Ty::F64);
        let mut graph = graph::build(source, arguments, adds_in_f64)?;
        let label = |statement| source.label(statement);
        plan::merge_operands(&mut graph, &first_uses(arguments.operands).collect::<Vec<_>>());
        let mut planner = Planner::new(graph, layouts, &self.limits, gpu.allows_tf32, &label);
        let program = planner.assemble()?;
        Ok(then(&planner, program))
    }

    /// Runs a graph that has one result and no block.
    fn compute(&self, gpu: &Gpu, graph: Graph, operands: &[Input<'_>]) -> Result<Buffer> {
        let (layouts, label) =
            (operands.iter().map(Layout::of).collect(), |_| "a tensor".to_owned());
        let program = Planner::new(graph, layouts, &self.limits, false, &label).assemble()?;
        Ok(self.execute(gpu, &program, operands)?.remove(0))
    }
}

fn value(element: ElementType, shape: &[usize], home: Home, stage: Option<Stage>) -> Value {
    Value { shape: shape.into(), element, home, stage, statement: TensorId::default() }
}

/// Each variable of a loop over this shape.
fn each_element(graph: &mut Graph, shape: &[usize]) -> Positions {
    (0..shape.len()).map(|var| graph.exprs.var(var, &ranges_of(shape))).collect()
}

impl Engine for Card {
    fn name(&self) -> &str {
        &self.limits.name
    }

    fn zeros(&self, gpu: &Gpu, element: ElementType, shape: &[usize]) -> Result<Buffer> {
        self.limits.bytes("a tensor", element, shape)?;
        let mut graph = Graph::default();
        let (target, body) =
            (each_element(&mut graph, shape), graph.exprs.number(Lane::of(element), 0.0));
        let stage =
            Stage { extents: shape.into(), kept: shape.len(), action: Action::Map, body, target };
        graph.results = vec![graph.push(value(element, shape, Home::Result(0), Some(stage)))];
        self.compute(gpu, graph, &[])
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
        let (mut graph, element, mut start) = (Graph::default(), parts[0].element(), 0);
        self.limits.bytes("a tensor", element, shape)?;
        let joined = graph.push(value(element, shape, Home::Result(0), None));
        let mut latest = joined;
        for (number, part) in parts.iter().enumerate() {
            let (extents, mut target) = (part.shape(), each_element(&mut graph, part.shape()));
            let operand = graph.push(value(element, extents, Home::Operand(number), None));
            let body = graph.load(operand, target.clone());
            if let Some(position) = target.get_mut(axis) {
                *position =
                    graph.exprs.apply_to(Function::Add, *position, start, &ranges_of(extents));
                start += extents[axis] as i64;
            }
            let stage = Stage {
                extents: extents.into(),
                kept: extents.len(),
                action: Action::Update(latest, None),
                body,
                target,
            };
            latest = graph.push(value(element, shape, Home::Version(joined), Some(stage)));
        }
        graph.results.push(latest);
        self.compute(gpu, graph, parts)
    }

    fn run(
        &self,
        gpu: &Gpu,
        source: &Source,
        arguments: &Arguments<'_>,
        plans: &EnginePlans,
    ) -> Result<Vec<Buffer>> {
        let mut key = vec![std::ptr::from_ref(self).addr(), gpu.allows_tf32.into()];
        key.extend(
            arguments.operands.iter().map(|input| input.buffer().map_or(0, |_| input.offset() + 1)),
        );
        key.extend(first_uses(arguments.operands));
        plans::key(source, arguments, |word| key.push(word));
        let program = plans.find_or(&key, || {
            Ok(self.plan(gpu, source, arguments, |_, program| Arc::new(program))?)
        })?;
        let program = program.downcast_ref().expect("the key starts with this card");
        self.execute(gpu, program, arguments.operands)
    }

    fn explain(&self, gpu: &Gpu, source: &Source, arguments: &Arguments<'_>) -> Result<Plan> {
        self.plan(gpu, source, arguments, |planner, program| {
            let mut plan = Explanation::new(source, &planner.graph, &planner.order);
            for (group, steps) in planner.groups.iter().zip(&program.steps) {
                let launches: Vec<_> = steps.iter().flat_map(Step::launches).collect();
                let mut details = counted(launches.last().map_or(0, |launch| launch.cubes), "cube")
                    + " on "
                    + self.name();
                let name = launches
                    .last()
                    .map_or(String::new(), |launch| launch.shader.name.replace('_', " "));
                let members =
                    group.members.iter().map(|member| member.value).filter(|&id| id != group.root);
                for id in members.chain([group.root]) {
                    let _ = write!(details, "\n  {}", plan.stage(id, false, &name));
                }
                plan.add(group.root, launches.len(), &details);
            }
            plan.finish(program.buffers[program.results.len()..].iter().sum())
        })
    }
}
