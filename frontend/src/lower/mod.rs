//! A syntax tree to IR: the block, and the names that its statements introduce.

mod along;
mod branches;
mod calls;
mod counts;
mod dims;
mod expression;
mod functions;
mod gradient;
mod linear;
mod loops;
mod operands;
mod parameters;
mod position;
mod ranges;
mod rules;
mod runs;
mod scope;
mod sizing;
mod statements;
mod typing;

use indicial_ir::{Builder, Extent, IndexId, Size, SizeId, TensorId, TypeId};
use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use self::calls::Frame;
pub use self::calls::check_definition;
use self::gradient::Gradients;
use self::loops::OpenLoop;
use self::parameters::Literals;
use self::scope::{Declared, Scope};
use crate::checked::{Alias, Check, Checked, DimId, Returned, TypeTerm};
use crate::syntax::{Program, Statement, Tail, Whole};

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
    /// From the outermost; and those that have ended inside the outermost.
    loops: Vec<OpenLoop>,
    closed: Vec<OpenLoop>,
    /// The statement being lowered.
    scope: Scope,
    /// If the statements are those of a formula.
    frame: Option<Frame>,
    /// The checks of formulas that wait for the dims of the caller's statement.
    waiting: Vec<Check>,
    /// Each size that a formula takes from its caller, with the caller's index.
    later: Vec<(SizeId, String, Span)>,
    /// Whether the block only calls a formula to check it, and whether an error already points at a call.
    is_definition: bool,
    is_blamed: bool,
}

/// A local or an operand.
#[derive(Clone)]
struct Variable {
    /// Its latest version.
    tensor: TensorId,
    ty: TypeId,
    axes: Vec<(SizeId, DimId)>,
    /// In a formula, the indices of the axes that come before those, and are never written.
    batch: Vec<IndexId>,
    /// The axis that is `..`, if one is.
    run: Option<Run>,
}

#[derive(Clone, Copy)]
struct Run {
    axis: usize,
    /// The shape of a tensor that has the same, for where `..` has no known length.
    like: Option<DimId>,
}

struct Local {
    name: Ident,
    mutable: bool,
    variable: Variable,
    /// Where it is used, to check that hygiene agrees with the spelling.
    uses: Vec<Ident>,
    /// If it is a parameter whose argument is made of literals.
    literals: Option<Literals>,
}

pub fn lower(program: Program) -> Result<Checked> {
    lower_in(Lowering::default(), program)
        .map_err(|error| Error::new(error.span(), crate::runs::respell(&error.to_string())))
}

fn lower_in(mut lowering: Lowering, mut program: Program) -> Result<Checked> {
    lowering.written = written_operands(&program);
    lowering.gradients.foresee(&program);
    crate::runs::align(&mut program, |spelling| lowering.gradients.is_variable(spelling))?;
    lowering.out.not_a_view = first_obstacle_to_view(&program);
    for declaration in &program.header {
        lowering.declare(declaration)?;
    }
    program.statements.into_iter().try_for_each(|statement| lowering.statement(statement))?;
    lowering.tail(program.tail)?;
    lowering.finish()
}

fn written_operands(program: &Program) -> Vec<String> {
    let mut locals = Vec::new();
    let mut all = loops::targets(&program.statements, &mut locals);
    if let Tail::Definition(definition) = &program.tail {
        all.extend(loops::targets_of_loops(&definition.loops, &locals));
    }
    all.into_iter().map(|target| target.tensor.to_string()).collect()
}

/// A view is one result that reads one operand; that result is judged as it is lowered.
fn first_obstacle_to_view(program: &Program) -> Option<Span> {
    match (program.statements.first(), &program.tail) {
        (Some(Statement::Let { name, .. }), _) => Some(name.span()),
        (Some(Statement::Write { target, .. }), _) => Some(target.tensor.span),
        (Some(Statement::For(own)), _) => Some(own.range.index.span()),
        (None, Tail::Definition(own)) => own.loops.first().map(|own| own.range.index.span()),
        (None, _) => Some(Span::call_site()),
    }
}

impl Lowering {
    fn local(&mut self, name: &Ident) -> Option<&mut Local> {
        let local = self.locals.iter_mut().rev().find(|local| local.name == *name)?;
        local.uses.push(name.clone());
        Some(local)
    }

    fn tail(&mut self, tail: Tail) -> Result<()> {
        self.out.returns_tuple = matches!(tail, Tail::Nothing | Tail::Tuple(_));
        let span = match &tail {
            Tail::Definition(own) => own.axes.first().map_or(own.value.span, |axis| axis.span),
            _ => Span::call_site(),
        };
        let named = |this: &mut Self, whole: &Whole| Ok((this.returned(whole)?, whole.tensor.span));
        let returned = match tail {
            Tail::Nothing => Vec::new(),
            Tail::Definition(definition) => {
                vec![(self.define("the result", definition, false)?, span)]
            }
            Tail::One(name) => vec![named(self, &name)?],
            Tail::Tuple(names) => {
                names.iter().map(|name| named(self, name)).collect::<Result<_>>()?
            }
        };
        for (Variable { tensor, ty, axes, run, .. }, span) in returned {
            let dims: Vec<_> = axes.iter().map(|axis| axis.1).collect();
            let shape = run.map(|run| self.shape_with_run(&dims, run, span));
            self.ir.block.results.push(tensor);
            self.out.results.push(Returned { dims, shape, ty });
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
        if let Err(size) = self.ir.resolve_sizes() {
            let (_, index, span) =
                self.later.iter().find(|own| own.0 == size).expect("it was noted");
            return Err(self.has_no_size(index, "but formulas that need one", *span));
        }
        self.respell_runs();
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
