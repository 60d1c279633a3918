//! Branches, of which only one side runs.

use std::ops::Range;

use super::Builder;
use crate::error::{Result, require};
use crate::formula::{Source, Tensor};
use crate::program::{Branch, Origin, Variable};
use crate::size::Size;

/// One side of a branch.
pub struct Side {
    pub variables: Range<usize>,
    results: Vec<usize>,
}

impl Builder {
    /// Gives the number of the side's first variable.
    pub fn open_side(&mut self) -> usize {
        self.branches += 1;
        self.program.variables.len()
    }

    pub fn close_side(&mut self, first: usize, outcome: Result<Vec<Tensor>>) -> Result<Side> {
        self.branches -= 1;
        let mut results = Vec::new();
        for tensor in outcome? {
            results.push(self.owned(&tensor, first, &results));
        }
        Ok(Side { variables: first..self.program.variables.len(), results })
    }

    /// Whether their results have the same ranks, as the types of Rust require.
    pub fn have_equal_ranks(&self, sides: &[Side; 2]) -> bool {
        let [yes, no] = sides
            .each_ref()
            .map(|side| side.results.iter().map(|&own| self.program.variables[own].shape.len()));
        yes.eq(no)
    }

    /// Takes back the sides that start with this variable, and that nothing follows.
    pub fn discard(&mut self, first: usize) {
        self.program.variables.truncate(first);
        self.program.loops.retain(|own| own.variables.start < first);
        self.program.branches.retain(|own| own.results.end <= first);
    }

    /// The results of the first side if `condition` is 1, and of the second if it is 0.
    pub fn branch(&mut self, condition: Size, [yes, no]: [Side; 2]) -> Result<Vec<Tensor>> {
        let (first, mut unknown) = (self.program.variables.len(), Vec::new());
        for (&a, &b) in yes.results.iter().zip(&no.results) {
            let [own, other] = [a, b].map(|side| &self.program.variables[side]);
            require!(own.element == other.element, "its result's type depends on its condition");
            let (element, shape, chosen) =
                (own.element, own.shape.clone(), self.program.variables.len());
            // What a side measures ends with it.
            let is_local =
                |size: &Size| size.variables().iter().any(|&read| read >= yes.variables.start);
            let differing = (0..shape.len())
                .filter(|&axis| shape[axis] != other.shape[axis] || is_local(&shape[axis]));
            unknown.extend(differing.map(|axis| (chosen, axis)));
            self.declare(self.name.clone(), element, &shape, Origin::Chosen([a, b]));
        }
        let results = first..self.program.variables.len();
        self.program.branches.push(Branch {
            condition,
            sides: [yes.variables, no.variables],
            results: results.clone(),
        });
        for (chosen, axis) in unknown {
            self.length(chosen, axis);
        }
        let whole = |chosen: usize| {
            let Variable { element, shape, .. } = &self.program.variables[chosen];
            Tensor::of(Source::Variable(chosen), *element, shape)
        };
        Ok(results.map(whole).collect())
    }
}
