//! From groups to a program: has `kernel` write the shaders, and places the temporaries.

use rustc_hash::FxHashMap;

use super::kernel;
use super::plan::{Form, Group, Planner};
use super::program::{Place, Program, Step};
use crate::error::Result;
use crate::graph::{Home, Recurrence, ValueId};

impl Planner<'_> {
    pub fn assemble(
        &mut self,
        groups: &[Group],
        recurrence: Option<&Recurrence>,
    ) -> Result<Program> {
        // The kernels rely on these sizes.
        let results = self.graph.results.clone();
        let buffers = results.iter().map(|&result| self.bytes(result)).collect::<Result<_>>()?;
        for group in groups {
            self.bytes(group.root)?;
        }
        let steps = groups.iter().map(|group| match group.form {
            Form::Check(fault) => {
                let fault = self.graph.faults[fault].clone();
                let element = self.graph.value(fault.culprit).element;
                Ok(vec![Step::Check(fault, element)])
            }
            _ => kernel::steps(self, group),
        });
        let mut steps: Vec<_> = steps.collect::<Result<_>>()?;
        if let Some(recurrence) = recurrence {
            steps.push(vec![kernel::recurrence::step(self, recurrence)?]);
        }
        let results = results
            .iter()
            .map(|&id| (self.graph.value(id).element, self.graph.value(id).shape.clone()));
        let mut program =
            Program { steps, places: FxHashMap::default(), buffers, results: results.collect() };
        self.place(&mut program)?;
        Ok(program)
    }

    fn bytes(&self, id: ValueId) -> Result<usize> {
        let value = self.graph.value(id);
        let stored = if value.home == Home::Temporary { "a temporary for " } else { "" };
        let what = format!("{stored}{}", (self.label)(value.statement));
        self.limits.bytes(&what, value.element, &value.shape)
    }

    /// Temporaries share a piece of scratch unless they are in use together.
    fn place(&self, program: &mut Program) -> Result<()> {
        let uses: Vec<_> = program.steps.iter().flatten().map(Step::buffers).collect();
        let last_use: FxHashMap<_, _> = uses
            .iter()
            .enumerate()
            .flat_map(|(step, ids)| ids.iter().map(move |&id| (id, step)))
            .collect();
        let mut busy_until = vec![usize::MAX; program.buffers.len()];
        for (step, ids) in uses.iter().enumerate() {
            for &id in ids {
                let place = match self.graph.value(id).home {
                    _ if program.places.contains_key(&id) => continue,
                    Home::Operand(operand) => Place::Operand(operand),
                    Home::Result(result) => Place::Own(result),
                    _ => {
                        let bytes = self.bytes(id)?;
                        let free = (0..busy_until.len()).filter(|&piece| busy_until[piece] < step);
                        let piece = free
                            .min_by_key(|&piece| program.buffers[piece].abs_diff(bytes))
                            .unwrap_or_else(|| {
                                program.buffers.push(0);
                                busy_until.push(0);
                                busy_until.len() - 1
                            });
                        program.buffers[piece] = bytes.max(program.buffers[piece]);
                        busy_until[piece] = last_use[&id];
                        Place::Own(piece)
                    }
                };
                program.places.insert(id, place);
            }
        }
        Ok(())
    }
}
