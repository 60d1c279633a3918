//! A translated model: statements over variables, which still have the graph's names.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::rc::Rc;

use indicial_ir::Function;

use crate::element::Element;
use crate::formula::{Expr, Index};
use crate::onnx::Data;
use crate::size::Size;

#[derive(Default)]
pub struct Program {
    /// The names of the inputs' run-time sizes; empty for those that have none.
    pub symbols: Vec<String>,
    /// Each after all that it reads, but for the writes of a loop.
    pub variables: Vec<Variable>,
    pub outputs: Vec<usize>,
    pub loops: Vec<Loop>,
    pub branches: Vec<Branch>,
}

/// Those of its variables that are not in its body are states. They are defined before it starts, and
/// written at the end of each step.
pub struct Loop {
    pub step: Index,
    pub variables: Range<usize>,
    pub body: Range<usize>,
}

/// An `if` in Rust, between blocks.
pub struct Branch {
    /// 1 for the first side, and 0 for the second.
    pub condition: Size,
    pub sides: [Range<usize>; 2],
    /// They follow the second side.
    pub results: Range<usize>,
}

pub struct Variable {
    pub name: Rc<str>,
    pub element: Element,
    pub shape: Vec<Size>,
    pub origin: Origin,
}

pub enum Origin {
    Input,
    Weight(Rc<Data>),
    Statement(Box<Statement>),
    /// A statement on weights alone, which runs once, as the model loads.
    Prepared(Box<Statement>),
    /// The positions at which a mask holds.
    NonZero(usize),
    /// The result of a branch, from a variable on each side.
    Chosen([usize; 2]),
    /// A Rust integer: the size of a variable's axis.
    Length(usize, usize),
    /// A Rust integer: the only element of a variable.
    Item(usize),
    /// No value, but an error if this is 0.
    Assumption(Size),
    /// Nothing needs it.
    Unused,
}

/// `let name[axes] = body;`, and perhaps one write into it.
pub struct Statement {
    /// For each axis, the indices that it merges.
    pub axes: Vec<Vec<Index>>,
    pub body: Expr,
    pub write: Option<Write>,
}

pub struct Write {
    pub indices: Vec<Index>,
    /// A read of the statement's own variable.
    pub target: Expr,
    /// Of a compound write.
    pub operator: Option<Function>,
    pub value: Expr,
}

impl Statement {
    pub fn parts(&self) -> impl Iterator<Item = &Expr> {
        let written =
            self.write.iter().flat_map(|write| write.target.arguments.iter().chain([&write.value]));
        std::iter::once(&self.body).chain(written).flat_map(Expr::parts)
    }

    /// Has `change` see each of its parts, the inner ones first.
    pub fn edit(&mut self, change: &mut impl FnMut(&mut Expr)) {
        let written = self.write.iter_mut().flat_map(|write| [&mut write.target, &mut write.value]);
        std::iter::once(&mut self.body).chain(written).for_each(|root| root.edit(change));
    }

    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.parts().filter_map(Expr::variable)
    }

    /// Every size that it mentions.
    pub fn sizes(&self) -> impl Iterator<Item = &Size> {
        let written = self.write.iter().flat_map(|write| &write.indices);
        self.axes
            .iter()
            .flatten()
            .chain(written)
            .map(Index::size)
            .chain(self.parts().flat_map(Expr::sizes))
    }
}

impl Program {
    pub fn statement(&self, variable: usize) -> Option<&Statement> {
        if let Origin::Statement(statement) = &self.variables[variable].origin {
            Some(statement)
        } else {
            None
        }
    }

    /// The variables without which this one cannot be had.
    pub fn needs(&self, variable: usize) -> Vec<usize> {
        match &self.variables[variable].origin {
            Origin::Input | Origin::Weight(_) | Origin::Unused => Vec::new(),
            Origin::Statement(statement) | Origin::Prepared(statement) => {
                let steps = self.loop_of(variable).map(|own| own.step.size());
                statement
                    .reads()
                    .chain(statement.sizes().chain(steps).flat_map(Size::variables))
                    .collect()
            }
            Origin::NonZero(from) | Origin::Length(from, _) | Origin::Item(from) => vec![*from],
            Origin::Chosen(sides) => {
                let own = self.branches.iter().filter(|own| own.results.contains(&variable));
                own.flat_map(|own| own.condition.variables()).chain(*sides).collect()
            }
            Origin::Assumption(holds) => holds.variables(),
        }
    }

    /// The variables that the Rust round the blocks takes for its own, or calls the methods of.
    pub fn seen_by_rust(&self) -> HashSet<usize> {
        let others = (0..self.variables.len()).filter(|&own| self.statement(own).is_none());
        others.flat_map(|own| self.needs(own)).chain(self.outputs.clone()).collect()
    }

    /// Whether it is known once the model has loaded.
    pub fn is_constant(&self, variable: usize) -> bool {
        matches!(self.variables[variable].origin, Origin::Weight(_) | Origin::Prepared(_))
    }

    /// The variable and all that it needs, in order.
    pub fn with_needs(&self, variable: usize) -> BTreeSet<usize> {
        let (mut all, mut waiting) = (BTreeSet::new(), vec![variable]);
        while let Some(own) = waiting.pop() {
            if all.insert(own) {
                waiting.extend(self.needs(own));
            }
        }
        all
    }

    pub fn loop_of(&self, variable: usize) -> Option<&Loop> {
        self.loops.iter().find(|own| own.variables.contains(&variable))
    }

    /// Each weight, with its key in the safetensors file.
    pub fn weights(&self) -> impl Iterator<Item = (usize, String, &Data)> {
        self.variables.iter().enumerate().filter_map(|(number, variable)| {
            let Origin::Weight(data) = &variable.origin else { return None };
            // The format reserves one name. This lengthens it and all that it could then become.
            let is_reserved = variable
                .name
                .strip_prefix("__metadata__")
                .is_some_and(|rest| rest.chars().all(|c| c == '_'));
            Some((
                number,
                format!("{}{}", variable.name, if is_reserved { "_" } else { "" }),
                &**data,
            ))
        })
    }

    /// Drops the statements and the weights that no output needs.
    pub fn prune(&mut self) {
        let (mut is_needed, mut waiting) =
            (vec![false; self.variables.len()], self.outputs.clone());
        waiting.extend(
            (0..is_needed.len())
                .filter(|&n| matches!(self.variables[n].origin, Origin::Assumption(_))),
        );
        while let Some(variable) = waiting.pop() {
            if !std::mem::replace(&mut is_needed[variable], true) {
                waiting.extend(self.needs(variable));
            }
        }
        for (variable, is_needed) in self.variables.iter_mut().zip(is_needed) {
            if !is_needed && !matches!(variable.origin, Origin::Input) {
                variable.origin = Origin::Unused;
            }
        }
    }
}
