//! Expressions to IR nodes: literals, names, reads, casts and branches.

use indicial_ir::{Class, ElementType, IndexId, Literal, NodeId, Op, TypeId, unmerged};
use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use super::branches::Enclosure;
use super::position::Purpose;
use super::typing::{Need, Open, Typing, Value};
use super::{Lowering, Variable};
use crate::checked::{FIRST, Question, TypeTerm};
use crate::syntax::{Access, Expr, Kind, Rust};
use crate::wording::counted;

/// A node and its typing, before it is given its text.
pub type Built = (NodeId, Typing);

const CONSTANTS: [(&str, f64); 2] = [("INF", f64::INFINITY), ("PI", std::f64::consts::PI)];

impl Lowering {
    pub(super) fn expression(&mut self, expr: &Expr) -> Result<Value> {
        let outer = self.enter_arithmetic(expr);
        let value = self.expression_within(expr);
        self.scope.index_met = outer;
        value
    }

    fn expression_within(&mut self, expr: &Expr) -> Result<Value> {
        let span = expr.span;
        let (node, typing) = match &expr.kind {
            Kind::Parenthesised(inner) => return self.expression(inner),
            Kind::Literal(literal, suffix, text) => self.literal(*literal, *suffix, text, span)?,
            Kind::Name(name) => self.name(name)?,
            Kind::Scalar(rust) => self.rust_scalar(rust)?,
            Kind::Access(access) => self.read(access, None)?,
            Kind::Split(_) => {
                return Err(Error::new(
                    span,
                    "a split such as `(h, d)` can only be a position, with at most an offset",
                ));
            }
            Kind::Operator(function, operands) => self.operator(*function, operands, span)?,
            Kind::Named(name, arguments) => self.named(name, arguments)?,
            Kind::Call(callee, arguments) => self.call(callee, arguments)?,
            Kind::Cast(inner, target) => self.cast(inner, target)?,
            Kind::If(parts) => self.conditional(parts)?,
            Kind::Formula(formula, indices, arguments) => {
                self.formula(formula, indices, arguments, span)?
            }
            Kind::In(_) => unreachable!("what introduces the index takes its range"),
            Kind::Along(along, indices, arguments) => {
                self.along(*along, indices, arguments, span)?
            }
        };
        Ok(Value { node, typing, text: expr.quoted(), span })
    }

    pub(super) fn expressions(&mut self, all: &[Expr]) -> Result<Vec<Value>> {
        all.iter().map(|expr| self.expression(expr)).collect()
    }

    pub(super) fn build(&mut self, op: Op, mut typing: Typing) -> Built {
        let node = match &mut typing {
            Typing::Typed(ty) => self.ir.block.push(op, *ty),
            Typing::Open(open) => {
                let node = self.ir.block.push(op, TypeId::default());
                open.nodes.push(node);
                node
            }
        };
        (node, typing)
    }

    pub(super) fn build_fixed(&mut self, op: Op, element: ElementType) -> Built {
        let ty = self.ir.fixed(element);
        self.build(op, Typing::Typed(ty))
    }

    pub(super) fn literal(
        &mut self,
        literal: Literal,
        suffix: Option<ElementType>,
        text: &str,
        span: Span,
    ) -> Result<Built> {
        let class =
            if matches!(literal, Literal::Float(..)) { Class::Fractional } else { Class::Number };
        let Some(element) = suffix else {
            let need = Need { class, subject: format!("`{text}`"), span };
            return Ok(self.build(
                Op::Literal(literal),
                Typing::Open(Open { nodes: Vec::new(), needs: vec![need] }),
            ));
        };
        let ty = self.ir.fixed(element);
        match literal {
            Literal::Integer(integer) => self.require_room(ty, integer, span)?,
            Literal::Float(..) => self.require_class(ty, class, "a fraction", text, span)?,
        }
        Ok(self.build(Op::Literal(literal), Typing::Typed(ty)))
    }

    fn name(&mut self, name: &Ident) -> Result<Built> {
        if self.scope.names.contains(name) {
            let index = self.index(name);
            return Ok(self.build_fixed(Op::Index(self.scope.visited(index)), ElementType::I64));
        }
        if let Some((variable, literals)) =
            self.local(name).map(|own| (own.variable.clone(), own.literals.clone()))
        {
            if !variable.axes.is_empty() {
                let axes = counted(variable.axes.len(), "axis", "axes");
                return Err(Error::new(
                    name.span(),
                    format!("`{name}` has {axes}, so it needs positions: `{name}[..]`"),
                ));
            }
            return match (literals, self.as_scalar(variable.tensor), self.scope.index_met.clone()) {
                (Some(literals), ..) => {
                    let positions = self.ir.exact_positions(&unmerged(&variable.batch));
                    self.read_literals(literals, positions, None)
                }
                (_, Some(operand), Some(index)) => {
                    Ok(self.operand_as_index(operand, &variable, &Rust::of_name(name), &index))
                }
                _ => Ok(self.read_whole(&variable)),
            };
        }
        if let Some((text, value)) = CONSTANTS.into_iter().find(|(text, _)| name == text) {
            return self.literal(Literal::float(value), None, text, name.span());
        }
        self.rust_scalar(&Rust::of_name(name))
    }

    fn rust_scalar(&mut self, rust: &Rust) -> Result<Built> {
        self.require_braces(rust)?;
        let variable = match (self.gradients.is_variable(&rust.to_string()), &self.scope.index_met)
        {
            (true, _) => self.differentiated_scalar(rust)?,
            (false, Some(index)) => return self.scalar_as_index(rust, &index.clone()),
            (false, None) => self.scalar(rust)?.1,
        };
        Ok(self.read_whole(&variable))
    }

    pub(super) fn require_braces(&self, rust: &Rust) -> Result<()> {
        if self.scope.bracketed && rust.brace.is_none() {
            return Err(Error::new(
                rust.span,
                format!("inside brackets, a Rust value goes in braces: `{{{rust}}}`"),
            ));
        }
        Ok(())
    }

    pub(super) fn read_whole(&mut self, variable: &Variable) -> Built {
        let positions = self.ir.exact_positions(&unmerged(&variable.batch));
        let read = Op::Read { tensor: variable.tensor, positions, fill: None };
        self.build(read, Typing::Typed(variable.ty))
    }

    pub(super) fn read(&mut self, access: &Access, fill: Option<&Expr>) -> Result<Built> {
        let variable = self.variable(access)?;
        let purpose = if fill.is_some() { Purpose::PaddedRead } else { Purpose::Read };
        let positions = self.positions(access, &variable, purpose)?;
        self.note_shape(access, &variable);
        let local = self.locals.iter().rfind(|local| local.variable.tensor == variable.tensor);
        if let Some(literals) = local.and_then(|local| local.literals.clone()) {
            let fill = fill.map(|fill| self.expression(fill)).transpose()?;
            return self.read_literals(literals, positions, fill);
        }
        let fill = fill.map(|fill| {
            let value = self.expression(fill)?;
            self.settle_as(value, variable.ty, &access.to_string(), fill.span)
        });
        let read = Op::Read { tensor: variable.tensor, positions, fill: fill.transpose()? };
        Ok(self.build(read, Typing::Typed(variable.ty)))
    }

    pub(super) fn length_argument(
        &mut self,
        function: &Ident,
        arguments: &[Expr],
    ) -> Result<IndexId> {
        match arguments.first().and_then(Expr::name) {
            Some(name) if arguments.len() == 1 && self.scope.names.contains(name) => {
                Ok(self.index(name))
            }
            _ => {
                let span = arguments.first().map_or(function.span(), |first| first.span);
                Err(Error::new(
                    span,
                    format!("`{function}` takes one index of this statement or the header"),
                ))
            }
        }
    }

    fn cast(&mut self, inner: &Expr, target: &Rust) -> Result<Built> {
        if target.spelling == "_" {
            return self.open_cast(inner, target.span);
        }
        let is_lone = self.is_made_of_literals(inner);
        let outer = std::mem::replace(&mut self.scope.is_cast_literal, is_lone);
        let value = self.expression(inner)?;
        self.scope.is_cast_literal = outer;
        let text = value.text.clone();
        let (node, from) = self.settle_or(value, ElementType::F64)?;
        let primitive = ElementType::ALL.into_iter().find(|element| {
            element.name() == target.spelling && !element.is_half() && !element.is_complex()
        });
        let to = match primitive {
            Some(element) => TypeTerm::Known(element),
            None if self.frame.is_some() => self.element_in_formula(target)?,
            None => TypeTerm::Written(target.tokens.clone()),
        };
        let to = self.ty(to);
        if primitive.is_none() && self.frame.is_none() {
            let message = format!("`{FIRST}` is not an element type");
            self.ask(
                Question::InClass(to, Class::Any),
                target.span,
                message,
                "`as` converts between element types",
            );
        }
        self.require_conversion(from, to, &text, target.span)?;
        Ok(self.build(Op::Cast(node), Typing::Typed(to)))
    }

    /// The caller may not have imported the type that a formula names.
    fn element_in_formula(&mut self, target: &Rust) -> Result<TypeTerm> {
        let name = target.spelling.rsplit("::").next().unwrap_or_default();
        let Some(element) = ElementType::ALL.into_iter().find(|element| element.name() == name)
        else {
            let message = format!(
                "a formula names only element types, and `{target}` is none; for a length, write `as _`"
            );
            return Err(Error::new(target.span, message));
        };
        let part = element.is_complex().then(|| self.ir.fixed(element.real()));
        Ok(part.map_or(TypeTerm::Known(element), TypeTerm::Complex))
    }

    /// `len(d) as _`, which waits for a type as a literal does.
    fn open_cast(&mut self, inner: &Expr, span: Span) -> Result<Built> {
        if self.index_in(inner).is_none() {
            let message = "only a length or an index converts with `as _`; name the type here";
            return Err(Error::new(span, message));
        }
        let value = self.expression(inner)?;
        let need = Need { class: Class::Number, subject: format!("`{} as _`", value.text), span };
        let open = Open { nodes: Vec::new(), needs: vec![need] };
        Ok(self.build(Op::Cast(value.node), Typing::Open(open)))
    }

    /// Whether only literals with no suffix, `INF` and `PI` bear on its type.
    fn is_made_of_literals(&self, expr: &Expr) -> bool {
        let all = |parts: &[Expr]| parts.iter().all(|part| self.is_made_of_literals(part));
        match &expr.kind {
            Kind::Literal(_, suffix, _) => suffix.is_none(),
            Kind::Name(name) => {
                CONSTANTS.iter().any(|(text, _)| name == text)
                    && !self.scope.names.contains(name)
                    && self.locals.iter().all(|local| local.name != *name)
                    || self
                        .locals
                        .iter()
                        .rfind(|local| local.name == *name)
                        .is_some_and(|local| local.literals.is_some())
            }
            Kind::Cast(_, target) => target.spelling == "_",
            Kind::If(parts) => all(&parts[1..]),
            Kind::Parenthesised(_) | Kind::Operator(..) | Kind::Named(..) | Kind::Along(..) => {
                all(expr.kind.children())
            }
            _ => false,
        }
    }

    fn conditional(&mut self, [test, yes, no]: &[Expr; 3]) -> Result<Built> {
        let outer = std::mem::take(&mut self.scope.is_cast_literal);
        let mut test = self.apart(test)?;
        self.scope.is_cast_literal = outer;
        self.need(&mut test, Class::Bool, "`if`")?;
        let branches = [(yes, true), (no, false)].into_iter().map(|(branch, is_yes)| {
            self.enclosed(Enclosure::Branch(test.node, is_yes), |this| this.expression(branch))
        });
        let branches = branches.collect::<Result<_>>()?;
        let (nodes, typing) = self.unify(branches)?;
        Ok(self.build(Op::Select { test: test.node, yes: nodes[0], no: nodes[1] }, typing))
    }
}
