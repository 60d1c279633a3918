//! Compiles blocks from text, for the tests beside each pass.

use indicial_frontend::TypeTerm;
use indicial_ir::{ElementType, Extent, Tensor, Type};

use crate::cpu::{self, Scheduled, Target, program::Program};
use crate::graph::{Graph, row_major};
use crate::{Bound, OperandType, Report, Signature, Source};

/// A block and one call of it, on two threads with AVX-512.
pub struct Case {
    source: Source,
    operands: Vec<Operand>,
    types: Vec<ElementType>,
    target: Target,
}

struct Operand {
    element: ElementType,
    shape: Vec<usize>,
    strides: Vec<isize>,
    integer: Extent,
}

fn element(name: &str) -> ElementType {
    ElementType::ALL.into_iter().find(|element| element.name() == name).expect("it names a type")
}

impl Operand {
    /// `f32 8 9`, `f32 8 9 transposed`, or an integer.
    fn parse(text: &str) -> Self {
        if let Ok(integer) = text.trim().parse() {
            return Self {
                element: ElementType::Usize,
                shape: vec![],
                strides: vec![],
                integer: Extent::Known(integer),
            };
        }
        let words: Vec<_> = text.split_whitespace().collect();
        let shape: Vec<usize> = words.iter().filter_map(|word| word.parse().ok()).collect();
        let strides = match words.contains(&"transposed") {
            true => crate::graph::dense(&shape, (0..shape.len()).rev(), 1),
            false => row_major(&shape, 1),
        };
        let strides = strides.iter().map(|&stride| stride as isize).collect();
        Self { element: element(words[0]), shape, strides, integer: Extent::Absent }
    }
}

impl Case {
    /// The `operands` are as in `x: f32 8 9, y: f32 8 9 transposed, k = 3`.
    pub fn new(source: &str, operands: &str) -> Self {
        let checked = indicial_frontend::check(source.parse().unwrap()).unwrap();
        let given: Vec<_> =
            operands.split(',').filter_map(|operand| operand.split_once([':', '='])).collect();
        let operands = checked.block.operands.iter().map(|operand| {
            let name = operand.name.trim_matches(['{', '}', ' ']);
            let found = given.iter().find(|given| given.0.trim() == name);
            Operand::parse(found.unwrap_or_else(|| panic!("`{name}` is not given")).1)
        });
        let operands: Vec<_> = operands.collect();
        let mut all: Vec<ElementType> = Vec::new();
        for term in &checked.types {
            all.push(match term {
                TypeTerm::Known(element) => *element,
                TypeTerm::Operand(operand) => operands[*operand].element,
                TypeTerm::Written(tokens) => element(&tokens.to_string()),
                TypeTerm::Real(real) => all[real.get()],
                TypeTerm::Mixed(a, b) => all[a.get()].mixed(all[b.get()]),
                TypeTerm::Widened(narrow) => all[narrow.get()].widened(),
                _ => unimplemented!("these tests need no complex numbers or Rust functions"),
            });
        }
        let types =
            checked.block.types.iter().zip(all).filter(|(ty, _)| matches!(ty, Type::Given(_)));
        let types = types.map(|(_, element)| element).collect();
        Self { source: Source::new(checked.block), operands, types, target: Target::new(64, 2) }
    }

    pub fn on(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// Shows `then` the call, with no parameters.
    pub fn bound<R>(&self, then: impl FnOnce(Bound<'_>) -> R) -> R {
        let block = &self.source.block;
        let is_written = |operand: usize| {
            let mut tensors = block.tensors.iter().zip(&self.source.is_updated);
            tensors.any(|(tensor, &is_updated)| {
                is_updated && matches!(tensor, Tensor::Operand(own) if *own == operand)
            })
        };
        let operands = self.operands.iter().enumerate().map(
            |(n, Operand { element, shape, strides, integer })| OperandType {
                element: *element,
                rank: shape.len(),
                shape,
                strides,
                is_writable: is_written(n),
                same_as: self.source.namesakes.iter().find(|pair| pair.0 == n).map(|pair| pair.1),
                integer: *integer,
            },
        );
        let operands: Vec<_> = operands.collect();
        let signature =
            Signature { operands: &operands, types: &self.types, dims: &[], callees: &[] };
        then(Bound::new(&self.source, signature).unwrap())
    }

    pub fn graph(&self) -> Graph {
        self.bound(|bound| crate::build(&bound, true).unwrap())
    }

    /// Verifies what each pass gives. Gives what those print, too.
    fn trace(
        &self,
        prints: impl Fn(&str) -> bool,
    ) -> ((Program, Scheduled), Vec<(&'static str, String)>) {
        let compile = |bound: &Bound<'_>| {
            let (mut verify, mut texts) = (cpu::verifier(bound), Vec::new());
            let compilation = cpu::compile(bound, &self.target, &mut |pass, output| {
                verify(pass, output);
                texts.extend(prints(pass).then(|| (pass, output.to_string())));
            });
            compilation.map(|compilation| (compilation, texts))
        };
        self.bound(|bound| {
            let bound = bound.with_parameters();
            compile(&bound).or_else(|_| compile(&bound.without_count())).unwrap()
        })
    }

    pub fn compile(&self) -> Program {
        self.trace(|_| false).0.0
    }

    /// What one pass gives, as text.
    pub fn after(&self, pass: &str) -> String {
        self.trace(|own| own == pass).1.pop().expect("there is such a pass").1
    }

    /// The same for the block and then for every pass, with its name.
    pub fn passes(&self) -> Vec<(&'static str, String)> {
        [("Block", self.source.block.to_string())]
            .into_iter()
            .chain(self.trace(|_| true).1)
            .collect()
    }

    /// The same for a block with loops, as text.
    pub fn routine(&self) -> String {
        let mut back_end = |bound: &Bound<'_>, segment| {
            let (program, scheduled) =
                cpu::compile_segment(bound, segment, &self.target, &mut cpu::verifier(bound))?;
            Ok(scheduled.explain(bound.source, &program, 0, None))
        };
        let machine = cpu::machine(&self.target);
        let routine = self.bound(|bound| crate::control::compile(&bound, &machine, &mut back_end));
        routine.unwrap().explain().text
    }

    pub fn report(&self) -> Report {
        let (program, scheduled) = self.trace(|_| false).0;
        scheduled.explain(&self.source, &program, 0, None)
    }
}
