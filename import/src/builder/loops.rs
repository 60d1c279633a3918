//! Loops. Their states are declared first, then comes the body, and last each state's write.

use super::Builder;
use crate::error::{Result, require};
use crate::formula::{Expr, Index, Tensor, indices, positions};
use crate::program::{Loop, Origin, Write};
use crate::size::Size;

/// What a step leaves behind.
pub struct Step {
    /// For each state.
    pub next: Vec<Tensor>,
    /// Each is kept at a position of a new first axis.
    pub kept: Vec<(Expr, Tensor)>,
}

impl Builder {
    /// Runs `body`, on the step's index and the states, so many times. It gives the last states, and then what was kept.
    pub fn repeat(
        &mut self,
        count: &Size,
        first: &[Tensor],
        body: impl FnOnce(&mut Self, &Index, &[Tensor]) -> Result<Step>,
    ) -> Result<Vec<Tensor>> {
        let step = Index::new(count);
        let states = self.open_loop(&step, first)?;
        let outcome = body(self, &step, &states.tensors);
        self.close_loop(states, outcome)
    }

    /// The index of the loop at hand.
    pub fn step(&self) -> Option<&Index> {
        self.step.as_ref()
    }

    pub fn open_loop(&mut self, step: &Index, first: &[Tensor]) -> Result<States> {
        require!(self.step.is_none(), "a loop inside a loop is not supported");
        self.step = Some(step.clone());
        let (variables, tensors) = first
            .iter()
            .map(|state| self.define_whole(state, Some(format!("{}_state", self.stem()).into())))
            .unzip();
        Ok(States { variables, tensors, body: self.program.variables.len() })
    }

    pub fn close_loop(&mut self, states: States, outcome: Result<Step>) -> Result<Vec<Tensor>> {
        let step = self.step.take().expect("a loop is open");
        let (States { mut variables, mut tensors, body }, Step { next, kept }) = (states, outcome?);
        let start = body - variables.len();
        let mut writes = Vec::new();
        for (state, mut value) in tensors.iter().zip(next) {
            require!(
                value.rank() == state.rank() && value.element() == state.element(),
                "a state changes its rank or its type"
            );
            for axis in 0..state.rank() {
                value = self.resized(&value, axis, state.size(axis))?;
            }
            writes.push((Vec::new(), value));
        }
        writes.extend(kept.into_iter().map(|(at, value)| (vec![at], value)));
        // A value must not see the write of another, so each that reads a state is stored first.
        for (_, value) in &mut writes {
            if !value.is_view() || value.body.variables().any(|read| variables.contains(&read)) {
                *value = self.derive("next", value);
            }
        }
        let body = body..self.program.variables.len();
        for (_, value) in &writes[tensors.len()..] {
            let shape = [vec![step.size().clone()], value.shape()].concat();
            let (variable, all) =
                self.define_whole(&Tensor::from_fn(&shape, |_| value.body.like(0.0)), None);
            variables.push(variable);
            tensors.push(all);
        }
        for ((&variable, tensor), (outer, value)) in variables.iter().zip(&tensors).zip(writes) {
            let indices = indices(&value.shape());
            let write = Write {
                target: tensor.at(&[outer, positions(&indices)].concat()),
                operator: None,
                value: value.at(&positions(&indices)),
                indices,
            };
            if let Origin::Statement(statement) = &mut self.program.variables[variable].origin {
                statement.write = Some(write).filter(|_| !tensor.is_empty());
            }
        }
        require!(!step.size().is(0), "it takes no step");
        self.program.loops.push(Loop {
            step,
            variables: start..self.program.variables.len(),
            body,
        });
        Ok(tensors)
    }
}

/// Those of a loop whose body is being built.
pub struct States {
    variables: Vec<usize>,
    pub tensors: Vec<Tensor>,
    /// The number of the body's first variable.
    body: usize,
}
