//! A generated program, lowered by the real front end.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use indicial::__private::Site;
use indicial::{ElementType, Gpu};
use indicial_frontend::{Checked, TypeTerm};
use indicial_ir::Block;

use crate::dense::{Dense, Outcome};
use crate::execute;
use crate::generate::{self, FORMULAS, Program};

pub struct Case {
    seed: u64,
    pub program: Program,
    pub block: Block,
    /// In the block's order.
    pub operands: Vec<Dense>,
    pub types: Vec<ElementType>,
    /// Chooses the operands' strides and devices.
    random: Rng,
    pub site: Site,
}

impl Case {
    pub fn new(seed: u64, points: usize) -> Result<Self, String> {
        let mut random = Rng::with_seed(seed);
        Self::lower(seed, generate::program(&mut random, points, false), random)
    }

    /// One with ranges and loops.
    pub fn with_control(seed: u64, points: usize) -> Result<Self, String> {
        let mut random = Rng::with_seed(seed);
        Self::lower(seed, generate::program(&mut random, points, true), random)
    }

    /// One whose temporaries are far larger than its operands.
    pub fn pairwise(seed: u64, points: usize) -> Result<Self, String> {
        let mut random = Rng::with_seed(seed);
        Self::lower(seed, generate::pairwise(&mut random, points), random)
    }

    /// One of a shape that some pass looks for.
    pub fn idiom(
        seed: u64,
        points: usize,
        generate: fn(&mut Rng, usize) -> Program,
    ) -> Result<Self, String> {
        let mut random = Rng::with_seed(seed);
        Self::lower(seed, generate(&mut random, points), random)
    }

    pub fn lower(seed: u64, program: Program, random: Rng) -> Result<Self, String> {
        let tokens =
            program.source.parse().map_err(|error| program.report(seed, &format!("{error}")))?;
        let formulas = if program.source.contains("![") || program.source.contains("!(") {
            FORMULAS
        } else {
            ""
        };
        let checked = indicial_frontend::check_with(formulas.parse().expect("they lex"), tokens)
            .map_err(|error| program.report(seed, &error.to_string()))?;
        checked.block.verify().map_err(|fault| program.report(seed, &fault))?;
        let operands: Vec<Dense> = checked
            .block
            .operands
            .iter()
            .map(|operand| program.operand(&operand.name).dense.clone())
            .collect();
        let types = element_types(&checked, &operands);
        let site = execute::site(&checked.block);
        Ok(Self { seed, program, block: checked.block, operands, types, random, site })
    }

    pub fn has_consistent_sizes(&self) -> bool {
        crate::interpret::sizes(&self.block, &self.operands).is_some()
    }

    pub fn report(&self, what: &str) -> String {
        self.program.report(self.seed, what)
    }

    /// What the executor makes of it and the text of the plan, unless the executor panics.
    pub fn execute(&self, gpu: Option<&Gpu>) -> Result<(Outcome, String), String> {
        // Each run lays the operands out alike, so that a later one may reuse the program.
        let (site, random) = ((&self.site, &self.block), &mut self.random.clone());
        let run = || execute::run(site, &self.types, &self.operands, gpu, random);
        catch_unwind(AssertUnwindSafe(run)).map_err(|payload| {
            let text = payload.downcast_ref::<String>().map_or("", String::as_str);
            self.report(&format!("the executor panicked: {text}"))
        })
    }

    /// Runs it without reading anything back, and gives its error if it has one.
    pub fn submit(&mut self, gpu: &Gpu) -> Option<String> {
        let Self { site, block, types, operands, random, .. } = self;
        execute::submit((site, block), types, operands, Some(gpu), random).outputs.err()
    }
}

/// What rustc would infer for each of the block's types.
fn element_types(checked: &Checked, operands: &[Dense]) -> Vec<ElementType> {
    use ElementType::{ComplexF32, ComplexF64, F32};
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
            TypeTerm::Real(whole) => types[whole.get()].real(),
            TypeTerm::Mixed(a, b) => types[a.get()].mixed(types[b.get()]),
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
