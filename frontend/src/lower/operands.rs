//! What a name or braces refer to: a local, an operand or a Rust scalar.

use indicial_ir::{Class, limits};
use proc_macro2::{Ident, TokenTree};
use syn::{Error, Result};

use super::{Lowering, Run, Variable};
use crate::checked::{Alias, DimTerm, FIRST, Operand, Question, Role};
use crate::runs;
use crate::syntax::{Access, Rust, Whole};
use crate::wording::{counted, too_many};

fn root(rust: &Rust) -> Option<Ident> {
    match rust.tokens.clone().into_iter().next() {
        Some(TokenTree::Ident(root)) if rust.brace.is_none() && !rust.spelling.contains("::") => {
            Some(root)
        }
        _ => None,
    }
}

impl Lowering {
    /// The tensor that `access` reads or writes.
    pub(super) fn variable(&mut self, access: &Access) -> Result<Variable> {
        let Access { tensor, gradient, positions, brackets } = access;
        let spelling = tensor.to_string();
        let given = counted(positions.len(), "position", "positions");
        if let Some(local) =
            self.whole(&Whole { tensor: tensor.clone(), gradient: gradient.clone() })?
        {
            let rank = local.axes.len();
            if rank != positions.len() {
                let message = format!(
                    "`{spelling}` has {} but is given {given}",
                    counted(rank, "axis", "axes")
                );
                return Err(Error::new(*brackets, message));
            }
            return Ok(local);
        }

        self.refuse_in_formula(tensor, "pass it as an argument")?;
        let run = runs::place_in(positions);
        let mut earlier = self.out.operands.iter().zip(&self.ir.block.operands);
        if let Some((_, other)) = earlier
            .find(|(other, _)| other.role != Role::Scalar && other.rust.to_string() == spelling)
            && other.rank != positions.len()
            && (other.run.or(run).is_none() || self.shared.iter().any(|own| own.0 == spelling))
        {
            let message = format!("`{spelling}` is given {given} here but {} earlier", other.rank);
            return Err(Error::new(*brackets, message));
        }

        // Hygiene may make two variables of one spelling, so each use is borrowed on its own.
        // A written or differentiated operand is borrowed once, so rustc must confirm it is one.
        let is_written = self.written.contains(&spelling);
        let is_one = is_written || self.gradients.is_variable(&spelling);
        if is_one {
            self.expect_one_variable(tensor);
        }
        if let Some((_, variable)) = self.shared.iter().find(|(shared, _)| *shared == spelling) {
            return Ok(variable.clone());
        }
        let role = if is_written { Role::Written } else { Role::Read };
        let (operand, mut variable) = self.operand(tensor, role, positions.len())?;
        self.ir.block.operands[operand].run = run;
        variable.run = run.map(|axis| Run { axis, like: Some(self.dim(DimTerm::Shape(operand))) });
        let given = match run {
            Some(_) => format!(
                "`..` and {}",
                counted(positions.len() - 1, "more position", "more positions")
            ),
            None => given,
        };
        let message = format!("`{spelling}` has rank {FIRST} but is given {given}");
        self.ask(Question::Operand(operand), *brackets, message, "one position for each axis");
        for axis in 0..positions.len() {
            variable
                .axes
                .push((self.ir.length(operand, axis), self.dim(DimTerm::Axis(operand, axis))));
        }
        if is_one || tensor.brace.is_some() {
            self.shared.push((spelling, variable.clone()));
        }
        Ok(variable)
    }

    pub(super) fn expect_one_variable(&mut self, rust: &Rust) {
        let Some(name) = root(rust) else { return };
        match self.out.aliases.iter_mut().find(|alias| alias.first == name) {
            Some(alias) => alias.others.push(name),
            None => {
                self.out.aliases.push(Alias { first: name, others: Vec::new(), is_local: false })
            }
        }
    }

    /// Passes a Rust scalar as an operand of rank 0.
    pub(super) fn scalar(&mut self, rust: &Rust) -> Result<(usize, Variable)> {
        let (operand, variable) = self.operand(rust, Role::Scalar, 0)?;
        let message =
            format!("`{rust}` has no brackets, so it must be a scalar, but it is `{FIRST}`");
        let label = "a tensor needs its positions: `x[i, j]`, or `x[]` at rank 0";
        self.ask(Question::InClass(variable.ty, Class::Any), rust.span, message, label);
        Ok((operand, variable))
    }

    fn operand(&mut self, rust: &Rust, role: Role, rank: usize) -> Result<(usize, Variable)> {
        self.refuse_in_formula(rust, "pass it as an argument")?;
        let operand = self.out.operands.len();
        if operand == limits::OPERANDS {
            return Err(too_many(rust.span, "a block", limits::OPERANDS, "uses of operands"));
        }
        self.out.operands.push(Operand { rust: rust.clone(), role });
        let (tensor, ty) = self.ir.operand(&rust.spelling, rank);
        Ok((operand, Variable { tensor, ty, axes: Vec::new(), batch: Vec::new(), run: None }))
    }
}
