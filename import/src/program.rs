//! A translated model: statements over variables, which still have the graph's names.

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
}

/// Those of its variables that are not in its body are states. They are defined before it starts, and
/// written at the end of each step.
pub struct Loop {
    pub step: Index,
    pub variables: Range<usize>,
    pub body: Range<usize>,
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

    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.parts().filter_map(Expr::variable)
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
        while let Some(variable) = waiting.pop() {
            if !std::mem::replace(&mut is_needed[variable], true) {
                waiting.extend(self.statement(variable).into_iter().flat_map(Statement::reads));
            }
        }
        for (variable, is_needed) in self.variables.iter_mut().zip(is_needed) {
            if !is_needed && !matches!(variable.origin, Origin::Input) {
                variable.origin = Origin::Unused;
            }
        }
    }
}
