//! Expressions to IR nodes.

use indicial_ir::{Class, ElementType, Function, IndexId, Literal, NodeId, Op, TypeId, limits};
use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use super::position::Purpose;
use super::typing::{Need, Open, Typing, Value};
use super::{Lowering, Variable};
use crate::checked::{FIRST, Question, TypeTerm};
use crate::syntax::{Access, Expr, Kind, Rust};
use crate::wording::{counted, too_many};

/// A node and its typing, before it is given its text.
pub type Built = (NodeId, Typing);

const CONSTANTS: [(&str, f64); 2] = [("INF", f64::INFINITY), ("PI", std::f64::consts::PI)];

impl Lowering {
    pub(super) fn expression(&mut self, expr: &Expr) -> Result<Value> {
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

    fn literal(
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
            return Ok(self.build_fixed(Op::Index(index), ElementType::I64));
        }
        if let Some(variable) = self.local(name).map(|local| local.variable.clone()) {
            if !variable.axes.is_empty() {
                let axes = counted(variable.axes.len(), "axis", "axes");
                return Err(Error::new(
                    name.span(),
                    format!("`{name}` has {axes}, so it needs positions: `{name}[..]`"),
                ));
            }
            return Ok(self.read_whole(&variable));
        }
        if let Some((text, value)) = CONSTANTS.into_iter().find(|(text, _)| name == text) {
            return self.literal(Literal::float(value), None, text, name.span());
        }
        self.rust_scalar(&Rust::of_name(name))
    }

    fn rust_scalar(&mut self, rust: &Rust) -> Result<Built> {
        self.require_braces(rust)?;
        let variable = match self.gradients.is_variable(&rust.to_string()) {
            true => self.differentiated_scalar(rust)?,
            false => self.scalar(rust)?.1,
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

    fn read_whole(&mut self, variable: &Variable) -> Built {
        let read = Op::Read { tensor: variable.tensor, positions: Vec::new(), fill: None };
        self.build(read, Typing::Typed(variable.ty))
    }

    fn read(&mut self, access: &Access, fill: Option<&Expr>) -> Result<Built> {
        let variable = self.variable(access)?;
        let purpose = if fill.is_some() { Purpose::PaddedRead } else { Purpose::Read };
        let positions = self.positions(access, &variable, purpose)?;
        let fill = fill.map(|fill| {
            let value = self.expression(fill)?;
            self.settle_as(value, variable.ty, &access.to_string(), fill.span)
        });
        let read = Op::Read { tensor: variable.tensor, positions, fill: fill.transpose()? };
        Ok(self.build(read, Typing::Typed(variable.ty)))
    }

    fn operator(&mut self, function: Function, operands: &[Expr], span: Span) -> Result<Built> {
        if let (Function::Neg, Kind::Literal(literal, suffix, text)) =
            (function, &operands[0].bare().kind)
            && *suffix != Some(ElementType::Bool)
        {
            let negative = match *literal {
                Literal::Integer(integer) => Literal::Integer(-integer),
                Literal::Float(double, single) => Literal::Float(-double, -single),
            };
            return self.literal(negative, *suffix, &format!("-{text}"), span);
        }
        let values = self.expressions(operands)?;
        let is_integral =
            |value: &Value| matches!(&value.typing, Typing::Open(open) if open.is_integral());
        if function == Function::Div
            && operands.iter().all(is_literal)
            && values.iter().all(is_integral)
        {
            let [a, b] = [&values[0].text, &values[1].text];
            let message = format!(
                "`{a} / {b}` could be an integer or a float division; write its value, \
                 or make one side a float"
            );
            return Err(Error::new(span, message));
        }
        self.map(function, values)
    }

    pub(super) fn map(&mut self, function: Function, mut values: Vec<Value>) -> Result<Built> {
        let subject = format!("`{}`", function.name());
        if function.class() == Class::Bool {
            for value in &mut values {
                self.need(value, Class::Bool, &subject)?;
            }
        }
        let blamed = values
            .iter()
            .find(|value| matches!(value.typing, Typing::Typed(_)))
            .unwrap_or(&values[0]);
        let (text, span) = (blamed.text.clone(), blamed.span);
        let (arguments, typing) = self.unify(values)?;
        let mut joint = Value { node: arguments[0], typing, text, span };
        self.need(&mut joint, function.class(), &subject)?;

        let op = Op::Map(function, arguments);
        if function.is_test() {
            self.settle_alone(joint)?;
            return Ok(self.build_fixed(op, ElementType::Bool));
        }
        let typing = match (function, &joint.typing) {
            (Function::Complex, _) => {
                let (_, part) = self.settle_argument(joint)?;
                Typing::Typed(self.ty(TypeTerm::Complex(part)))
            }
            (Function::Abs | Function::Re | Function::Im, Typing::Typed(ty))
                if self.ir.known(*ty).is_none() =>
            {
                Typing::Typed(self.ty(TypeTerm::Real(*ty)))
            }
            _ => joint.typing,
        };
        Ok(self.build(op, typing))
    }

    fn named(&mut self, name: &Ident, arguments: &[Expr]) -> Result<Built> {
        let text = name.to_string();
        let fail = |message: String| Err(Error::new(name.span(), message));
        if let Some(&function) = Function::ALL.iter().find(|function| function.name() == text) {
            if arguments.len() != function.arity() {
                let takes = counted(function.arity(), "argument", "arguments");
                return fail(format!("`{name}` takes {takes}"));
            }
            let values = self.expressions(arguments)?;
            return self.map(function, values);
        }
        match (text.as_str(), arguments) {
            ("len", _) => {
                let index = self.length_argument(name, arguments)?;
                Ok(self.build_fixed(Op::Len(index), ElementType::I64))
            }
            ("pad", [read, fill]) => match &read.bare().kind {
                Kind::Access(access) => self.read(access, Some(fill)),
                _ => Err(Error::new(
                    read.span,
                    "`pad` takes one access: `pad(x[i - 1], 0)`; name anything else with `let`",
                )),
            },
            ("pad", _) => fail(
                "`pad` takes an access and the value outside it: `pad(x[i - 1], 0)`".to_owned(),
            ),
            ("grad", _) => fail("`grad` is not a method; write `grad(loss, w)`".to_owned()),
            ("rev", _) => fail("`rev` takes one index, as a position: `x[rev(i)]`".to_owned()),
            ("wrap" | "reflect", _) => {
                fail(format!("`{name}` takes a whole position: `x[{name}(i + 1)]`"))
            }
            _ => unreachable!("the parser admits only built-ins"),
        }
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

    fn call(&mut self, callee: &Rust, arguments: &[Expr]) -> Result<Built> {
        if arguments.is_empty() {
            let (tokens, is_closure) = (&callee.spelling, callee.spelling.contains('|'));
            let once = if is_closure { format!("({tokens})()") } else { format!("{tokens}()") };
            let message = format!(
                "`{callee}()` has no arguments, and so no one value for each element; \
                 fill a tensor first, with `Tensor::from_fn`, or call it once as `{{{once}}}`"
            );
            return Err(Error::new(callee.span, message));
        } else if arguments.len() > limits::CALL_ARGUMENTS {
            return Err(too_many(callee.span, "a call", limits::CALL_ARGUMENTS, "arguments"));
        }
        let slot = self.out.callees.len();
        self.out.callees.push((callee.clone(), arguments.len()));
        let mut nodes = Vec::new();
        for (position, argument) in arguments.iter().enumerate() {
            let value = self.expression(argument)?;
            let parameter = self.ty(TypeTerm::Parameter(slot, position));
            let name = format!("parameter {} of {callee}", position + 1);
            nodes.push(self.settle_as(value, parameter, &name, argument.span)?);
        }
        let returned = self.ty(TypeTerm::Parameter(slot, arguments.len()));
        Ok(self.build(Op::Call(slot, nodes), Typing::Typed(returned)))
    }

    fn cast(&mut self, inner: &Expr, target: &Rust) -> Result<Built> {
        let is_lone = self.is_made_of_literals(inner);
        let outer = std::mem::replace(&mut self.scope.is_cast_literal, is_lone);
        let value = self.expression(inner)?;
        self.scope.is_cast_literal = outer;
        let text = value.text.clone();
        let (node, from) = self.settle_or(value, ElementType::F64)?;
        let primitive = ElementType::ALL.into_iter().find(|element| {
            element.name() == target.spelling && !element.is_half() && !element.is_complex()
        });
        let to =
            self.ty(
                primitive.map_or_else(|| TypeTerm::Written(target.tokens.clone()), TypeTerm::Known)
            );
        if primitive.is_none() {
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

    /// Whether only literals with no suffix, `INF` and `PI` bear on its type.
    fn is_made_of_literals(&self, expr: &Expr) -> bool {
        let all = |parts: &[Expr]| parts.iter().all(|part| self.is_made_of_literals(part));
        match &expr.kind {
            Kind::Literal(_, suffix, _) => suffix.is_none(),
            Kind::Name(name) => {
                CONSTANTS.iter().any(|(text, _)| name == text)
                    && !self.scope.names.contains(name)
                    && self.locals.iter().all(|local| local.name != *name)
            }
            Kind::If(parts) => all(&parts[1..]),
            Kind::Parenthesised(_) | Kind::Operator(..) | Kind::Named(..) | Kind::Along(..) => {
                all(expr.kind.children())
            }
            _ => false,
        }
    }

    fn conditional(&mut self, [test, yes, no]: &[Expr; 3]) -> Result<Built> {
        let outer = std::mem::take(&mut self.scope.is_cast_literal);
        let mut test = self.expression(test)?;
        self.scope.is_cast_literal = outer;
        self.need(&mut test, Class::Bool, "`if`")?;
        let branches = vec![self.expression(yes)?, self.expression(no)?];
        let (nodes, typing) = self.unify(branches)?;
        Ok(self.build(Op::Select { test: test.node, yes: nodes[0], no: nodes[1] }, typing))
    }
}

/// Whether it is arithmetic on number literals alone.
fn is_literal(expr: &Expr) -> bool {
    match &expr.bare().kind {
        Kind::Literal(..) => true,
        Kind::Operator(_, operands) => operands.iter().all(is_literal),
        _ => false,
    }
}
