//! Decides what a `grad` refers to, and words what the IR's differentiation refuses.

use std::collections::{BTreeSet, HashMap, HashSet};

use indicial_ir::{Class, NoDerivative, Tensor, TensorId, Type, limits};
use proc_macro2::Span;
use syn::{Error, Result};

use super::{Lowering, Variable};
use crate::checked::TypeTerm;
use crate::syntax::{Access, Definition, Expr, Gradient, Kind, Program, Rust, Statement, Tail};
use crate::wording::{counted, too_many};

#[derive(Default)]
pub struct Gradients {
    /// Each `grad` of the block: the spelling of its loss, and its variable.
    foreseen: Vec<(String, Rust)>,
    /// The one operand for each differentiated Rust scalar, by spelling.
    scalars: HashMap<String, Variable>,
    /// For a loss and a version of a variable.
    derived: HashMap<(TensorId, TensorId), TensorId>,
    /// The same pairs where the loss is in a loop that has not ended, each with its variable.
    in_loops: Vec<(TensorId, TensorId, Rust)>,
    /// In a formula, the sum of each loss over the batch.
    pub totals: HashMap<TensorId, TensorId>,
}

/// The gradients that an expression reads directly.
fn gradients_in<'e>(expr: &'e Expr, all: &mut Vec<&'e Gradient>) {
    if let Kind::Access(Access { gradient: Some(gradient), .. }) = &expr.kind {
        all.push(gradient);
    }
    expr.kind.children().iter().for_each(|child| gradients_in(child, all));
}

impl Gradients {
    /// Knowing every `grad` beforehand lets those of one loss share a pass.
    pub fn foresee(&mut self, Program { statements, tail, .. }: &Program) {
        let (definition, returned) = match tail {
            Tail::Nothing => (None, &[][..]),
            Tail::Definition(definition) => (Some(definition), &[][..]),
            Tail::One(whole) => (None, std::slice::from_ref(whole)),
            Tail::Tuple(wholes) => (None, &wholes[..]),
        };
        self.note(returned.iter().filter_map(|whole| whole.gradient.as_deref()).collect());
        self.foresee_in(statements, definition);
    }

    pub fn foresee_in(&mut self, statements: &[Statement], result: Option<&Definition>) {
        let (mut all, last) = (Vec::new(), result.into_iter().flat_map(Definition::expressions));
        let expressions = statements.iter().flat_map(Statement::expressions).chain(last);
        expressions.for_each(|expr| gradients_in(expr, &mut all));
        self.note(all);
    }

    fn note(&mut self, mut all: Vec<&Gradient>) {
        while let Some(Gradient { loss, variable }) = all.pop() {
            self.foreseen.push((loss.tensor.to_string(), variable.clone()));
            all.extend(loss.gradient.as_deref());
        }
    }

    pub fn is_variable(&self, spelling: &str) -> bool {
        self.foreseen.iter().any(|(_, variable)| variable.to_string() == spelling)
    }
}

impl Lowering {
    /// Runs before a statement opens, because that takes the next indices for its own.
    pub(super) fn derive_gradients(&mut self, expr: &Expr) -> Result<()> {
        let mut all = Vec::new();
        gradients_in(expr, &mut all);
        all.into_iter().try_for_each(|gradient| self.gradient(gradient).map(drop))
    }

    pub(super) fn differentiated_scalar(&mut self, rust: &Rust) -> Result<Variable> {
        self.expect_one_variable(rust);
        let spelling = rust.to_string();
        if !self.gradients.scalars.contains_key(&spelling) {
            let (_, variable) = self.scalar(rust)?;
            self.gradients.scalars.insert(spelling.clone(), variable);
        }
        Ok(self.gradients.scalars[&spelling].clone())
    }

    pub(super) fn gradient(
        &mut self,
        Gradient { loss: whole, variable: written }: &Gradient,
    ) -> Result<Variable> {
        let name = &whole.tensor;
        let loss = self.whole(whole)?.ok_or_else(|| {
            Error::new(
                name.span,
                format!(
                    "`{name}` is not a local of this block; define the loss with `let {name} = ..;`"
                ),
            )
        })?;
        if !loss.axes.is_empty() {
            let axes = counted(loss.axes.len(), "axis", "axes");
            let message = format!(
                "a loss is one number, but `{name}` has {axes}; reduce it first, \
                 as with `sum` or `mean`"
            );
            return Err(Error::new(name.span, message));
        }
        let loss = self.total_loss(loss);
        if written.name().and_then(|name| self.local(&name)).is_none() {
            self.refuse_in_formula(written, "pass it as an argument")?;
            self.expect_one_variable(written);
        }
        let Some((variable, version)) = self.variable_of(loss.tensor, written) else {
            let message = match self.namesake(loss.tensor, written) {
                Some(read) => format!(
                    "`{name}` reads `{read}`, and `grad` takes it as it is spelled there: \
                     `grad({name}, {read})`"
                ),
                None => format!("`{name}` does not depend on `{written}`"),
            };
            return Err(Error::new(written.span, message));
        };
        self.require_class(
            variable.ty,
            Class::Float,
            "`grad`",
            &written.to_string(),
            written.span,
        )?;
        if !matches!(self.ir.block.types[loss.ty.get()], Type::Widened(_)) {
            self.require_class(loss.ty, Class::Float, "`grad`", &name.to_string(), name.span)?;
        }

        if self.ir.block.nesting[loss.tensor.get()].is_some() {
            self.gradients.in_loops.push((loss.tensor, version, written.clone()));
        }
        if !self.gradients.derived.contains_key(&(loss.tensor, version)) {
            let foreseen =
                self.gradients.foreseen.iter().filter(|(loss, _)| *loss == name.to_string());
            let foreseen = foreseen.filter_map(|(_, other)| self.variable_of(loss.tensor, other));
            let wanted: Vec<_> = foreseen.map(|other| other.1).chain([version]).collect();
            // A later loss of the same name may want what this one cannot give.
            self.derive_all(loss.tensor, &wanted, written.span)
                .or_else(|_| self.derive_all(loss.tensor, &[version], written.span))?;
        }
        Ok(Variable { tensor: self.gradients.derived[&(loss.tensor, version)], ..variable })
    }

    fn derive_all(&mut self, loss: TensorId, versions: &[TensorId], span: Span) -> Result<()> {
        let gradients = self.ir.gradients(loss, versions).map_err(|why| self.refusal(why, span))?;
        for ty in gradients.casts {
            let text = match self.term(self.ir.block.types[ty.get()]) {
                TypeTerm::Written(_) => "a cast on its path",
                TypeTerm::Mixed(..) | TypeTerm::Operand(_) | TypeTerm::Complex(_) => {
                    "a value on its path"
                }
                _ => continue,
            };
            self.require_class(ty, Class::Float, "`grad`", text, span)?;
        }
        let keys = versions.iter().map(|&version| (loss, version));
        self.gradients.derived.extend(keys.zip(gradients.tensors));
        Ok(())
    }

    fn refusal(&self, why: NoDerivative, span: Span) -> Error {
        match why {
            NoDerivative::Complex => Error::new(
                span,
                "this gradient passes through `complex`, but `grad` takes only real numbers",
            ),
            NoDerivative::Call(callee) => {
                let callee = &self.out.callees[callee].0;
                let message = format!(
                    "a gradient passes through `{callee}`, \
                     but a Rust function has no derivative; write it with built-in functions"
                );
                Error::new(callee.span, message)
            }
            NoDerivative::Unbounded(index) => {
                let name = &self.ir.block.indices[index.get()].name;
                let message = format!(
                    "this gradient must store each step of the loop over `{name}`, and only data \
                     says how many there are; give the most in the header, `<{name} = {{n}}>`"
                );
                Error::new(span, message)
            }
            NoDerivative::TooLarge => {
                too_many(span, "a block and its gradients", limits::OPERATIONS, "operations")
            }
        }
    }

    /// A loss inside a loop is differentiated within its step. That is its whole gradient only if
    /// the variable bears on no other state, or does so as a step of training.
    pub(super) fn refuse_gradients_across_steps(&mut self) -> Result<()> {
        let block = &self.ir.block;
        for (loss, version, written) in std::mem::take(&mut self.gradients.in_loops) {
            let (mut open, mut seen) = (vec![(loss, None)], HashSet::new());
            while let Some((tensor, state)) = open.pop() {
                if let Some(state) = state.filter(|_| block.origin(tensor) == block.origin(version))
                {
                    let message = format!(
                        "the loss depends on `{written}` through what earlier steps left in `{}`, \
                         and a `grad` inside a loop stays in its step; take it after the loop, \
                         or read that through `detach`",
                        block.name(state)
                    );
                    return Err(Error::new(written.span, message));
                } else if tensor == version || block.tensor(tensor).is_derived() {
                    continue;
                }
                let is_entry = block.carried_from(tensor).is_some()
                    && block.nesting[tensor.get()]
                        .is_some_and(|own| block.loops_round(loss).contains(&own));
                let state = state.or(is_entry.then_some(tensor));
                let inputs = block.smooth_inputs(tensor).into_iter().map(|input| (input, state));
                open.extend(inputs.filter(|&(input, state)| seen.insert((input, state.is_some()))));
            }
        }
        Ok(())
    }

    /// An operand of the loss whose path starts or ends with `written`, as `p.w` does with `p`.
    fn namesake(&self, loss: TensorId, written: &Rust) -> Option<&Rust> {
        let (block, name) = (&self.ir.block, written.spelling.as_str());
        let (mut open, mut seen) = (vec![loss], HashSet::new());
        while let Some(tensor) = open.pop() {
            open.extend(block.inputs(tensor).into_iter().filter(|&input| seen.insert(input)));
        }
        let is_namesake = |read: &&Rust| {
            let rest = read.spelling.strip_prefix(name);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
                || read.spelling.strip_suffix(name).is_some_and(|start| start.ends_with('.'))
        };
        let operands = seen.into_iter().filter_map(|tensor| match block.tensor(tensor) {
            Tensor::Operand(operand) => Some(*operand),
            _ => None,
        });
        let operands: BTreeSet<_> = operands.collect();
        operands.into_iter().map(|operand| &self.out.operands[operand].rust).find(is_namesake)
    }

    /// What a name means now, and the version of that which the loss depends on, if it does.
    ///
    /// That is the earliest that it reads, so later writes are part of the loss's formula. A path
    /// through an earlier gradient is a past step of training, and counts only as a last resort.
    fn variable_of(&self, loss: TensorId, written: &Rust) -> Option<(Variable, TensorId)> {
        let (block, spelling) = (&self.ir.block, written.to_string());
        let local =
            self.locals.iter().rev().find(|local| Some(&local.name) == written.name().as_ref());
        let operand = self
            .shared
            .iter()
            .find(|(shared, _)| *shared == spelling)
            .map(|shared| &shared.1)
            .filter(|_| self.frame.is_none());
        let variable = local
            .map(|local| &local.variable)
            .or(operand)
            .or(self.gradients.scalars.get(&spelling))?;
        let round = block.loops_round(loss);
        let earliest = |through_gradients: bool| {
            let (mut open, mut seen, mut versions) =
                (vec![loss], HashSet::from([loss]), Vec::new());
            while let Some(tensor) = open.pop() {
                if block.origin(tensor) == block.origin(variable.tensor) {
                    // A loop that has ended is part of the formula, from the version that it took.
                    let is_outside = |own: &TensorId| {
                        block.nesting[own.get()].is_none_or(|own| round.contains(&own))
                    };
                    let mut earlier =
                        std::iter::successors(Some(tensor), |&own| block.tensor(own).base());
                    versions.extend(earlier.find(is_outside));
                } else if through_gradients || !block.tensor(tensor).is_derived() {
                    let inputs = block.inputs(tensor).into_iter().chain(block.carried_from(tensor));
                    open.extend(inputs.filter(|&input| seen.insert(input)));
                }
            }
            versions.into_iter().min()
        };
        Some((variable.clone(), earliest(false).or_else(|| earliest(true))?))
    }
}
