//! A syntax tree to IR: the statements, and the names that they introduce.

mod along;
mod counts;
mod dims;
mod expression;
mod functions;
mod gradient;
mod linear;
mod operands;
mod position;
mod rules;
mod scope;
mod sizing;
mod typing;

use indicial_ir::{
    Builder, Extent, Function, IndexId, Size, SizeId, SizeOp, Tensor, TensorId, TypeId, Update,
};
use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use self::gradient::Gradients;
use self::position::Purpose;
use self::scope::{Declared, Scope};
use crate::checked::{Alias, Checked, DimId, DimTerm, Returned, TypeTerm};
use crate::sums;
use crate::syntax::{Access, Axis, Definition, Expr, Kind, Program, Statement, Tail, Whole};
use crate::wording::list;

#[derive(Default)]
struct Lowering {
    out: Checked,
    ir: Builder,
    /// How rustc finds each `Type::Given`.
    given: Vec<TypeTerm>,
    header: Vec<Declared>,
    /// In order of definition; a later one shadows an earlier.
    locals: Vec<Local>,
    /// The operands that every use of a spelling shares: written, differentiated or in braces.
    shared: Vec<(String, Variable)>,
    /// The spellings of the operands that some statement writes.
    written: Vec<String>,
    gradients: Gradients,
    /// The statement being lowered.
    scope: Scope,
}

/// A local or an operand.
#[derive(Clone)]
struct Variable {
    /// Its latest version.
    tensor: TensorId,
    ty: TypeId,
    axes: Vec<(SizeId, DimId)>,
}

struct Local {
    name: Ident,
    mutable: bool,
    variable: Variable,
    /// Where it is used, to check that hygiene agrees with the spelling.
    uses: Vec<Ident>,
}

pub fn lower(program: Program) -> Result<Checked> {
    let mut lowering = Lowering { written: written_operands(&program), ..Lowering::default() };
    lowering.gradients.foresee(&program);
    lowering.out.not_a_view = first_obstacle_to_view(&program);
    for declaration in &program.header {
        lowering.declare(declaration)?;
    }
    for statement in program.statements {
        match statement {
            Statement::Let { name, mutable, definition } => {
                let variable = lowering.define(&name.to_string(), definition)?;
                lowering.locals.push(Local { name, mutable, variable, uses: Vec::new() });
            }
            Statement::Write { target, operator, value } => {
                lowering.write(target, operator, value)?
            }
        }
    }
    lowering.tail(program.tail)?;
    lowering.finish()
}

fn written_operands(program: &Program) -> Vec<String> {
    let (mut locals, mut written) = (Vec::new(), Vec::new());
    for statement in &program.statements {
        match statement {
            Statement::Let { name, .. } => locals.push(name.to_string()),
            Statement::Write { target, .. } => {
                written
                    .extend(Some(target.tensor.to_string()).filter(|name| !locals.contains(name)));
            }
        }
    }
    written
}

/// A view is one result that reads one operand; that result is judged as it is lowered.
fn first_obstacle_to_view(program: &Program) -> Option<Span> {
    match (program.statements.first(), &program.tail) {
        (Some(Statement::Let { name, .. }), _) => Some(name.span()),
        (Some(Statement::Write { target, .. }), _) => Some(target.tensor.span),
        (None, Tail::Definition(_)) => None,
        (None, _) => Some(Span::call_site()),
    }
}

impl Lowering {
    fn local(&mut self, name: &Ident) -> Option<&mut Local> {
        let local = self.locals.iter_mut().rev().find(|local| local.name == *name)?;
        local.uses.push(name.clone());
        Some(local)
    }

    fn define(&mut self, name: &str, definition: Definition) -> Result<Variable> {
        let Definition { axes, mut value } = definition;
        let mut left: Vec<Ident> = Vec::new();
        for (index, _) in axes.iter().flat_map(|axis| &axis.indices) {
            if left.contains(index) {
                let message = format!(
                    "index `{index}` is on the left twice; for a diagonal, \
                     write `[i, j] = if i == j {{ .. }} else {{ 0 }}`"
                );
                return Err(Error::new(index.span(), message));
            }
            left.push(index.clone());
        }
        self.derive_gradients(&value)?;
        let mut names = left.clone();
        value.collect_indices(false, &mut names);
        self.open_statement(names)?;
        sums::write_out(&mut value, &self.scope.names, &left)?;
        // Only now does the sum in `x[i, i]` show.
        if !matches!(value.bare().kind, Kind::Access(_)) {
            self.out.not_a_view.get_or_insert(value.bare().span);
        }

        let merged: Vec<Vec<IndexId>> = axes.iter().map(|axis| self.left_axis(axis)).collect();
        let body = self.expression(&value)?;
        let (body, ty) = self.settle_alone(body)?;
        self.close_statement()?;

        let shape = axes.iter().zip(&merged).map(|(axis, indices)| self.made_axis(axis, indices));
        let shape = shape.collect();
        let local = Tensor::Local {
            name: name.to_owned(),
            axes: merged,
            body,
            step: false,
            derived: false,
        };
        Ok(Variable { tensor: self.ir.tensor(local), ty, axes: shape })
    }

    fn left_axis(&mut self, axis: &Axis) -> Vec<IndexId> {
        let indices = axis.indices.iter().map(|(name, annotation)| {
            let index = self.index(name);
            if let Some(annotation) = annotation {
                let dim = self.annotation(annotation);
                self.scope.state(index).annotate(dim);
            }
            index
        });
        indices.collect()
    }

    /// The size and dim of an axis on the left, once its indices are sized.
    fn made_axis(&mut self, axis: &Axis, indices: &[IndexId]) -> (SizeId, DimId) {
        let sizes: Vec<_> = indices.iter().map(|&index| self.ir.size_of(index)).collect();
        let size = self.ir.sizes.product(sizes);
        if let Some(annotation) = &axis.dim {
            let met = self.annotation(annotation);
            let text = list(axis.indices.iter().map(|(name, _)| name));
            self.agree_with_product(&text, size, axis.span, &met);
            return (self.ir.sizes.op(SizeOp::Either, size, met.source.size), met.dim);
        }
        match indices {
            [index] => (size, self.scope.state(*index).dim),
            _ => (size, self.dim(DimTerm::Dyn)),
        }
    }

    fn write(
        &mut self,
        mut target: Access,
        operator: Option<Function>,
        mut value: Expr,
    ) -> Result<()> {
        target.positions.iter().chain([&value]).try_for_each(|expr| self.derive_gradients(expr))?;
        let mut names = Vec::new();
        for position in &target.positions {
            position.collect_indices(true, &mut names);
        }
        value.collect_indices(false, &mut names);
        self.open_statement(names)?;
        let mut left: Vec<Ident> = Vec::new();
        for position in &mut target.positions {
            for index in sums::write_out_position(position, &self.scope.names)? {
                if !left.contains(&index) {
                    left.push(index);
                }
            }
        }
        sums::write_out(&mut value, &self.scope.names, &left)?;

        let name = target.tensor.name();
        if let Some(name) = &name
            && self.local(name).is_some_and(|local| !local.mutable)
        {
            return Err(Error::new(
                name.span(),
                format!("`{name}` is not mutable; define it with `let mut {name}`"),
            ));
        }
        let indices = left.iter().map(|name| self.index(name)).collect();
        let variable = self.variable(&target)?;
        let positions = self.positions(&target, &variable, Purpose::Write(operator))?;
        let lowered = self.expression(&value)?;
        if let Some(operator) = operator {
            let subject = format!("`{}=`", operator.name());
            self.require_class(
                variable.ty,
                operator.class(),
                &subject,
                &target.to_string(),
                target.tensor.span,
            )?;
        }
        let settle = if operator.is_some_and(Function::mixes) {
            Self::settle_within
        } else {
            Self::settle_as
        };
        let value = settle(self, lowered, variable.ty, &target.to_string(), value.span)?;
        self.close_statement()?;

        let update =
            Update { base: variable.tensor, indices, positions, operator, value, derived: false };
        let tensor = self.ir.tensor(Tensor::Update(update));
        let spelling = target.tensor.to_string();
        let local = self.locals.iter_mut().rev().find(|local| Some(&local.name) == name.as_ref());
        let operand = self.shared.iter_mut().find(|(shared, _)| *shared == spelling);
        let current =
            local.map(|local| &mut local.variable).or(operand.map(|operand| &mut operand.1));
        current.expect("a write's target is a local or a shared operand").tensor = tensor;
        Ok(())
    }

    fn tail(&mut self, tail: Tail) -> Result<()> {
        self.out.returns_tuple = matches!(tail, Tail::Nothing | Tail::Tuple(_));
        let returned = match tail {
            Tail::Nothing => Vec::new(),
            Tail::Definition(definition) => vec![self.define("the result", definition)?],
            Tail::One(name) => vec![self.returned(&name)?],
            Tail::Tuple(names) => {
                names.iter().map(|name| self.returned(name)).collect::<Result<_>>()?
            }
        };
        for Variable { tensor, ty, axes } in returned {
            self.ir.block.results.push(tensor);
            self.out.results.push(Returned { dims: axes.iter().map(|axis| axis.1).collect(), ty });
        }
        Ok(())
    }

    fn returned(&mut self, whole: &Whole) -> Result<Variable> {
        let name = &whole.tensor;
        self.whole(whole)?.ok_or_else(|| {
            let message = format!(
                "`{name}` is not a local of this block; to copy an operand, \
                 write `[i, j] = {name}[i, j]`"
            );
            Error::new(name.span, message)
        })
    }

    /// The local or the gradient, unless it is the name of no local.
    fn whole(&mut self, Whole { tensor, gradient }: &Whole) -> Result<Option<Variable>> {
        match gradient {
            Some(gradient) => self.gradient(gradient).map(Some),
            None => Ok(tensor.name().and_then(|name| Some(self.local(&name)?.variable.clone()))),
        }
    }

    fn finish(mut self) -> Result<Checked> {
        self.out.types = self.ir.block.types.iter().map(|&ty| self.term(ty)).collect();
        for Local { name, uses, .. } in self.locals {
            self.out.aliases.push(Alias { first: name, others: uses, is_local: true });
        }
        self.out.block = self.ir.finish();
        match self.out.block.sizes.solve(|_: Size| Extent::Unknown) {
            Ok(_) => Ok(self.out),
            Err(broken) => {
                Err(Error::new(self.out.rule_spans[broken.rule][broken.source], broken.message))
            }
        }
    }
}
