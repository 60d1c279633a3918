//! A call of a formula, which is written out as statements ahead of the caller's.
//!
//! The body is lowered in a *frame* of its own, so its names never meet the caller's. Its locals have
//! the caller's other indices as hidden first axes: the *batch*. The caller's statement is sized only
//! when it closes, so until then the body works with sizes and dims that stand in for those.

use std::rc::Rc;

use indicial_ir::{IndexId, NodeId, Op, Reducer, SizeId, SizeOp, Source, Tensor, limits, unmerged};
use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use super::branches::Enclosure;
use super::expression::Built;
use super::scope::{Declared, Met};
use super::typing::{Open, Typing};
use super::{Lowering, Variable};
use crate::checked::{DimId, DimTerm};
use crate::formula::Formula;
use crate::syntax::{Access, Axis, Declaration, Definition, Expr, Kind, Program, Rust, Tail};
use crate::wording::too_many;

pub struct Frame {
    pub name: Ident,
    pub batch: Vec<IndexId>,
    /// Whether every local has all of the batch, as the gradient of each one's loss needs.
    pub differentiates: bool,
    /// Where the call is needed, unless that is everywhere.
    pub taken: Option<NodeId>,
    /// The indices that its parameters have, for the statements that give them no size.
    pub indices: Vec<(Ident, Met)>,
    pub parameters: usize,
    /// The outermost call, and the words that start a message. None while a definition is checked.
    pub blamed: Option<(Span, String)>,
    /// If the result is made of literals: what waits for its type.
    pub open: Option<Open>,
}

pub struct Call<'a> {
    pub formula: &'a Formula,
    pub span: Span,
    /// The caller's, for each of the formula's indices.
    pub names: &'a [Ident],
    pub indices: Vec<IndexId>,
    pub batch: Vec<IndexId>,
    pub taken: Option<NodeId>,
}

/// What a formula has taken for one of the caller's indices, and has made of it.
pub struct Borrowed {
    index: IndexId,
    size: SizeId,
    dim: Option<DimId>,
    /// The size that the body gives it, which must agree.
    made: Option<Met>,
    /// Whether that may be its only source, since no parameter has the index.
    is_derived: bool,
}

/// Lowers a call with operands of any type and size, so that a mistake is reported where it is.
pub fn check_definition(formula: Formula) -> Result<()> {
    let name = |index: &Ident| Expr::new(Kind::Name(index.clone()), index.span());
    let unknown = |own: &Ident| Rust { brace: Some(0), ..Rust::of_name(own) };
    let arguments = formula.parameters.iter().map(|own| {
        let (positions, brackets) = (own.indices.iter().map(name).collect(), own.name.span());
        Expr::new(
            Kind::Access(Access {
                tensor: unknown(&own.name),
                gradient: None,
                positions,
                brackets,
            }),
            brackets,
        )
    });
    let header = formula.indices.iter().map(|index| Declaration {
        index: index.clone(),
        dim: None,
        size: Some(Expr::new(Kind::Scalar(unknown(index)), index.span())),
    });
    let (header, arguments, span) = (header.collect(), arguments.collect(), formula.name.span());
    let (axes, indices): (Vec<Axis>, _) = (formula.result.axes.clone(), formula.indices.clone());
    let value = Expr::new(Kind::Formula(Rc::new(formula), indices, arguments), span);
    let tail = Tail::Definition(Definition { axes, ranges: Vec::new(), loops: Vec::new(), value });
    let lowering = Lowering { is_definition: true, ..Lowering::default() };
    super::lower_in(lowering, Program { header, statements: Vec::new(), tail }).map(drop)
}

impl Lowering {
    pub(super) fn formula(
        &mut self,
        formula: &Formula,
        names: &[Ident],
        arguments: &[Expr],
        span: Span,
    ) -> Result<Built> {
        let indices = self.whole_indices(&format!("{}!", formula.name), names)?;
        let mut call = Call { formula, span, names, indices, batch: Vec::new(), taken: None };
        let lines = Enclosure::Lines(call.indices.clone());
        let (values, taken) =
            self.enclosed(lines, |this| (this.arguments_of(&call, arguments), this.taken()));
        let values = values?;
        let free: Vec<_> = values.iter().flat_map(|value| self.ir.free_in(value.node)).collect();
        (call.batch, call.taken) = (self.ir.with_bounding(&free), taken);
        call.batch.retain(|index| !call.indices.contains(index));
        for &index in &call.batch {
            if index.get() >= self.scope.first_index {
                self.borrow(index, None, span);
            }
        }

        let first = self.scope.borrowed.len();
        let axes =
            formula.indices.iter().zip(names).zip(&call.indices).map(|((own, name), &index)| {
                let is_given =
                    formula.parameters.iter().any(|parameter| parameter.indices.contains(own));
                let dim = self.dim(if is_given {
                    DimTerm::Later(self.out.dims.len())
                } else {
                    DimTerm::Dyn
                });
                let size = self.borrow(index, is_given.then_some(dim), name.span());
                let source = Source { size, place: "in the call".to_owned(), axis: None };
                Met { source, dim, span: own.span(), always_sized: is_given }
            });
        let axes: Vec<Met> = axes.collect();
        let parameters =
            formula.parameters.iter().zip(values).map(|own| self.parameter(&call, own, &axes));
        let parameters: Vec<_> = parameters.collect::<Result<_>>()?;

        let frame = self.frame_of(&call, &axes);
        let blamed = frame.blamed.clone();
        let aliases = self.out.aliases.len();
        let mut outer = (Some(frame), parameters, Default::default());
        self.exchange(&mut outer);
        let lowered =
            self.body(formula, &axes).map_err(|error| match blamed.filter(|_| !self.is_blamed) {
                Some((span, words)) => {
                    self.is_blamed = true;
                    Error::new(span, format!("{words}{error}"))
                }
                None => error,
            });
        self.exchange(&mut outer);
        let (result, made) = lowered?;
        // Hygiene was the definition's own matter.
        self.out.aliases.truncate(aliases);
        if self.ir.block.nodes.len() > limits::OPERATIONS {
            return Err(too_many(
                span,
                "a block and its formulas",
                limits::OPERATIONS,
                "operations",
            ));
        }

        for (n, (size, dim)) in
            made.into_iter().enumerate().filter(|(n, made)| made.0 != axes[*n].source.size)
        {
            let place = format!("as `{}` of `{}!`", formula.indices[n], formula.name);
            let own = &mut self.scope.borrowed[first + n];
            own.made = Some(Met {
                source: Source { size, place, axis: None },
                dim,
                span,
                always_sized: true,
            });
            own.is_derived = own.dim.is_none();
        }
        let at: Vec<_> =
            result.batch.iter().copied().chain(formula.kept().map(|at| call.indices[at])).collect();
        let read = Op::Read {
            tensor: result.tensor,
            positions: self.ir.exact_positions(&unmerged(&at)),
            fill: None,
        };
        let open = outer.0.and_then(|frame| frame.open).map(|mut open| {
            open.needs.iter_mut().for_each(|need| need.span = span);
            Typing::Open(open)
        });
        Ok(self.build(read, open.unwrap_or(Typing::Typed(result.ty))))
    }

    fn frame_of(&self, call: &Call<'_>, axes: &[Met]) -> Frame {
        let (formula, outer) = (call.formula, self.frame.as_ref());
        let (span, words) =
            outer.and_then(|own| own.blamed.clone()).unwrap_or((call.span, String::new()));
        let given = formula
            .indices
            .iter()
            .cloned()
            .zip(axes.iter().cloned())
            .filter(|own| own.1.always_sized);
        Frame {
            name: formula.name.clone(),
            batch: call.batch.clone(),
            differentiates: formula.differentiates,
            taken: call.taken,
            indices: given.collect(),
            parameters: formula.parameters.len(),
            blamed: (outer.is_some() || !self.is_definition)
                .then(|| (span, format!("{words}in `{}!`: ", formula.name))),
            open: None,
        }
    }

    /// Changes between the names of the caller and those of the formula.
    fn exchange(
        &mut self,
        (frame, locals, rest): &mut (Option<Frame>, Vec<super::Local>, Box<Self>),
    ) {
        std::mem::swap(&mut self.frame, frame);
        std::mem::swap(&mut self.locals, locals);
        std::mem::swap(&mut self.header, &mut rest.header);
        std::mem::swap(&mut self.scope, &mut rest.scope);
        std::mem::swap(&mut self.loops, &mut rest.loops);
        std::mem::swap(&mut self.closed, &mut rest.closed);
        std::mem::swap(&mut self.gradients, &mut rest.gradients);
    }

    /// Gives the result, and the size and dim that each of the formula's indices has in the end.
    fn body(
        &mut self,
        formula: &Formula,
        axes: &[Met],
    ) -> Result<(Variable, Vec<(SizeId, DimId)>)> {
        formula.header.iter().try_for_each(|declaration| self.declare(declaration))?;
        for (name, met) in formula.indices.iter().zip(axes) {
            match self.header.iter().position(|declared| declared.name == *name) {
                Some(at) => {
                    self.header[at].met.push(met.clone());
                    let sources =
                        self.header[at].met.iter().map(|own| (own.source.clone(), own.span));
                    self.require_equal(format!("index `{name}`"), sources.collect::<Vec<_>>());
                }
                None if !met.always_sized => {
                    self.header.push(Declared { name: name.clone(), met: vec![met.clone()] })
                }
                None => {}
            }
        }
        self.gradients.foresee_in(&formula.statements, Some(&formula.result));
        formula.statements.iter().try_for_each(|statement| self.statement(statement.clone()))?;
        let result = self.result_of_formula(formula.result.clone())?;

        let made = formula.indices.iter().zip(axes).map(|(name, met)| {
            let declared = self
                .header
                .iter()
                .find(|declared| declared.name == *name)
                .filter(|_| !met.always_sized);
            let met =
                declared.and_then(|own| own.met.iter().find(|met| met.always_sized)).unwrap_or(met);
            (met.source.size, met.dim)
        });
        let mut made: Vec<_> = made.collect();
        formula.kept().zip(&result.axes).for_each(|(at, axis)| made[at] = *axis);
        Ok((result, made))
    }

    /// A size that stands for that of one of this statement's indices.
    fn borrow(&mut self, index: IndexId, dim: Option<DimId>, span: Span) -> SizeId {
        let size = self.ir.sizes.later();
        let own = &mut self.ir.block.indices[index.get()];
        own.size = size;
        self.later.push((size, own.name.clone(), span));
        self.scope.borrowed.push(Borrowed { index, size, dim, made: None, is_derived: false });
        size
    }

    /// Before the statement is sized: lets formulas size the indices that nothing else does.
    pub(super) fn take_derived_sizes(&mut self) {
        for n in (0..self.scope.borrowed.len())
            .filter(|&n| self.scope.borrowed[n].is_derived)
            .collect::<Vec<_>>()
        {
            let Borrowed { index, size, .. } = self.scope.borrowed[n];
            let met = &self.scope.get(index).met;
            let (is_firm, known): (_, Vec<_>) = (
                met.iter().any(|own| own.always_sized),
                met.iter().map(|own| own.source.size).collect(),
            );
            let known =
                self.ir.sizes.fold(SizeOp::Either, known).unwrap_or_else(|| self.ir.sizes.absent());
            self.ir.sizes.settle(size, known);
            let made = self.scope.borrowed[n].made.take_if(|_| !is_firm);
            self.scope.state(index).met.extend(made);
        }
    }

    /// After it is: says what the stand-ins were.
    pub(super) fn settle_borrowed(&mut self) {
        for Borrowed { index, size, dim, made, is_derived } in
            std::mem::take(&mut self.scope.borrowed)
        {
            let own = self.ir.size_of(index);
            if !is_derived {
                self.ir.sizes.settle(size, own);
            }
            if let Some(dim) = dim {
                self.out.dims[dim.0] = DimTerm::Same(self.scope.get(index).dim);
            }
            if let Some(Met { source, span, .. }) = made {
                let here = Source { size: own, place: "in this statement".to_owned(), axis: None };
                self.require_equal(
                    format!("index `{}`", self.scope.name(index)),
                    [(here, span), (source, span)],
                );
            }
        }
        if self.frame.is_none() {
            self.out.checks.append(&mut self.waiting);
        }
    }

    /// Where a mistake is reported, and how. One in a formula is the call's.
    pub(super) fn blame(&self, span: Span, message: String) -> (Span, String) {
        match self.frame.as_ref().and_then(|frame| frame.blamed.as_ref()) {
            Some((call, words)) => (*call, format!("{words}{message}")),
            None => (span, message),
        }
    }

    /// Fails in a formula, which names nothing of Rust's.
    pub(super) fn refuse_in_formula(&self, rust: &Rust, remedy: &str) -> Result<()> {
        let Some(Frame { name, .. }) = &self.frame else { return Ok(()) };
        let message = format!(
            "`{rust}` is not a parameter or a local of `{name}`, and a formula names nothing outside it; {remedy}"
        );
        Err(Error::new(rust.span, message))
    }

    /// The batch indices that a local needs to hold some nodes, or all if it will change.
    pub(super) fn batch_of(&mut self, nodes: &[NodeId], will_change: bool) -> Vec<IndexId> {
        let Some(frame) = &self.frame else { return Vec::new() };
        let (mut batch, has_all) = (frame.batch.clone(), will_change || frame.differentiates);
        let free: Vec<_> = nodes.iter().flat_map(|&node| self.ir.span_of(node)).collect();
        batch.retain(|index| has_all || free.contains(index));
        batch
    }

    /// The loss of a whole batch. Its members do not meet, so its gradient is that of each.
    pub(super) fn total_loss(&mut self, loss: Variable) -> Variable {
        if loss.batch.is_empty() {
            return loss;
        }
        let (place, within) =
            (self.ir.place_of(loss.tensor) + 1, self.ir.block.nesting[loss.tensor.get()]);
        let tensor = *self.gradients.totals.entry(loss.tensor).or_insert_with(|| {
            let body = self.ir.read_all(loss.tensor, &unmerged(&loss.batch), loss.ty);
            let total = Op::Reduce { reducer: Reducer::Sum, over: loss.batch.clone(), body };
            let (name, body) =
                (self.ir.block.name(loss.tensor).to_owned(), self.ir.block.push(total, loss.ty));
            let local = Tensor::Local { name, axes: Vec::new(), body, step: false, derived: false };
            self.ir.inserting(place, within, |ir| ir.tensor(local))
        });
        Variable { tensor, batch: Vec::new(), ..loss }
    }
}
