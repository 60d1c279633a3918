//! The types of results that have a `..`.

use indicial_ir::Rule;
use proc_macro2::{Ident, Span};

use super::{Lowering, Run, Variable};
use crate::checked::{DimId, DimTerm, Question};
use crate::runs::{is_run, respell};
use crate::syntax::{Access, Axis};

impl Lowering {
    /// Notes a read at bare indices, whose tensor may lend its shape to the statement's.
    pub(super) fn note_shape(&mut self, access: &Access, variable: &Variable) {
        let names: Option<Vec<Ident>> =
            access.positions.iter().map(|own| own.name().cloned()).collect();
        if let (Some(names), Some(Run { like: Some(_), .. })) = (names, variable.run) {
            self.scope.shapes.push((names, variable.clone()));
        }
    }

    /// The run of a definition's left side, once the statement is closed.
    pub(super) fn run_of(&mut self, axes: &[Axis]) -> Option<Run> {
        let axis = axes.iter().position(|axis| is_run(&axis.indices[0].0))?;
        let mut like = None;
        for (names, variable) in std::mem::take(&mut self.scope.shapes) {
            let is_alike = |((axis, name), (size, _)): ((&Axis, &Ident), &(_, _))| {
                let index = self.index(name);
                matches!(&axis.indices[..], [(own, None)] if own == name)
                    && axis.dim.is_none()
                    && self.scope.get(index).met.iter().any(|met| met.source.size == *size)
            };
            if names.len() == axes.len()
                && axes.iter().zip(&names).zip(&variable.axes).all(is_alike)
            {
                let own = variable.run.and_then(|run| run.like).expect("only those are noted");
                like = Some(like.map_or(own, |earlier| self.dim(DimTerm::Either(earlier, own))));
            }
        }
        Some(Run { axis, like })
    }

    pub(super) fn shape_with_run(
        &mut self,
        dims: &[DimId],
        Run { axis, like }: Run,
        span: Span,
    ) -> DimId {
        let before = dims[..axis].iter().rev().map(|&dim| (dim, true));
        let mut shape = dims[axis];
        for (dim, is_before) in before.chain(dims[axis + 1..].iter().map(|&dim| (dim, false))) {
            shape = self.dim(DimTerm::Extended { run: shape, dim, is_before });
        }
        let shape = like.map_or(shape, |like| self.dim(DimTerm::Either(shape, like)));
        let message = "this result has no type, because the length of `..` is not known here, \
                       and no `Tensor` is read at just its positions";
        self.ask(
            Question::IsShape(shape),
            span,
            message.to_owned(),
            "write into an array instead: `out[..] = ..;`",
        );
        shape
    }

    /// Writes `..` for its indices, in all that a user may read.
    pub(super) fn respell_runs(&mut self) {
        let in_rules = self.ir.rules_mut().iter_mut().flat_map(|rule| match rule {
            Rule::NonNegative { message, .. } => vec![message],
            Rule::Agree { subject, sources } => {
                sources.iter_mut().map(|own| &mut own.place).chain([subject]).collect()
            }
        });
        let in_checks = self.out.checks.iter_mut().map(|check| &mut check.message);
        in_rules.chain(in_checks).for_each(|text| *text = respell(text));
        self.ir.block.indices.iter_mut().for_each(|index| index.name = respell(&index.name));
    }
}
