//! A generated program, lowered by the real front end.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use indicial::{ElementType, Gpu};
use indicial_frontend::{Checked, TypeTerm};
use indicial_ir::Block;

use crate::dense::{Dense, Outcome};
use crate::execute;
use crate::generate::{self, Program};

pub struct Case {
    seed: u64,
    pub program: Program,
    pub block: Block,
    /// In the block's order.
    pub operands: Vec<Dense>,
    pub types: Vec<ElementType>,
    /// Chooses the operands' strides and devices.
    random: Rng,
}

impl Case {
    pub fn new(seed: u64, points: usize) -> Result<Self, String> {
        let mut random = Rng::with_seed(seed);
        Self::lower(seed, generate::program(&mut random, points), random)
    }

    pub fn lower(seed: u64, program: Program, random: Rng) -> Result<Self, String> {
        let tokens =
            program.source.parse().map_err(|error| program.report(seed, &format!("{error}")))?;
        let checked = indicial_frontend::check(tokens)
            .map_err(|error| program.report(seed, &error.to_string()))?;
        checked.block.verify().map_err(|fault| program.report(seed, &fault))?;
        let operands: Vec<Dense> = checked
            .block
            .operands
            .iter()
            .map(|operand| program.operand(&operand.name).dense.clone())
            .collect();
        let types = element_types(&checked, &operands);
        Ok(Self { seed, program, block: checked.block, operands, types, random })
    }

    pub fn report(&self, what: &str) -> String {
        self.program.report(self.seed, what)
    }

    /// What the executor makes of it and the text of the plan, unless the executor panics.
    pub fn execute(&mut self, gpu: Option<&Gpu>) -> Result<(Outcome, String), String> {
        let run = || execute::run(&self.block, &self.types, &self.operands, gpu, &mut self.random);
        catch_unwind(AssertUnwindSafe(run)).map_err(|payload| {
            let text = payload.downcast_ref::<String>().map_or("", String::as_str);
            self.report(&format!("the executor panicked: {text}"))
        })
    }

    /// Runs it without reading anything back, and gives its error if it has one.
    pub fn submit(&mut self, gpu: &Gpu) -> Option<String> {
        let Self { block, types, operands, random, .. } = self;
        execute::submit(block, types, operands, Some(gpu), random).outputs.err()
    }
}

/// What rustc would infer for each of the block's types.
fn element_types(checked: &Checked, operands: &[Dense]) -> Vec<ElementType> {
    use ElementType::{ComplexF32, ComplexF64, F32, F64};
    let mut types: Vec<ElementType> = Vec::new();
    for term in &checked.types {
        types.push(match term {
            TypeTerm::Known(element) => *element,
            TypeTerm::Operand(operand) => operands[*operand].element,
            TypeTerm::Written(tokens) => {
                let name = tokens.to_string().replace(' ', "");
                ElementType::ALL
                    .into_iter()
                    .find(|element| element.name() == name)
                    .expect("a cast names an element type")
            }
            TypeTerm::Real(whole) => match types[whole.get()] {
                ComplexF32 => F32,
                ComplexF64 => F64,
                real => real,
            },
            TypeTerm::Complex(part) => {
                if types[part.get()] == F32 {
                    ComplexF32
                } else {
                    ComplexF64
                }
            }
            TypeTerm::Parameter(..) => F32,
            TypeTerm::Widened(narrow) => types[narrow.get()].widened(),
        });
    }
    types
}
