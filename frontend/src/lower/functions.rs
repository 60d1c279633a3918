//! Operators, built-in functions and calls of Rust, to IR nodes.

use indicial_ir::{Class, Distribution, ElementType, Function, Literal, Op, limits};
use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use super::Lowering;
use super::branches::Enclosure;
use super::expression::Built;
use super::typing::{Need, Open, Typing, Value};
use crate::checked::TypeTerm;
use crate::syntax::{Expr, Kind, Rust};
use crate::wording::{counted, too_many};

impl Lowering {
    pub(super) fn operator(
        &mut self,
        function: Function,
        operands: &[Expr],
        span: Span,
    ) -> Result<Built> {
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
        let values = self.arguments(function, operands)?;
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

    fn arguments(&mut self, function: Function, all: &[Expr]) -> Result<Vec<Value>> {
        match function.counts() {
            true => Ok(vec![self.expression(&all[0])?, self.apart(&all[1])?]),
            false if matches!(function, Function::And | Function::Or) => {
                let mut first = self.expression(&all[0])?;
                self.need(&mut first, Class::Bool, &format!("`{}`", function.name()))?;
                let branch = Enclosure::Branch(first.node, function == Function::And);
                Ok(vec![first, self.enclosed(branch, |this| this.expression(&all[1]))?])
            }
            false => self.expressions(all),
        }
    }

    pub(super) fn map(&mut self, function: Function, mut values: Vec<Value>) -> Result<Built> {
        let subject = format!("`{}`", function.name());
        let count = values.pop_if(|_| function.counts());
        // A float under `^` should hear of `pow` before it hears of any other type.
        if matches!(function.class(), Class::Bool | Class::Bits) {
            for value in &mut values {
                self.need(value, function.class(), &subject)?;
            }
        }
        let blamed = values
            .iter()
            .find(|value| matches!(value.typing, Typing::Typed(_)))
            .unwrap_or(&values[0]);
        let (text, span) = (blamed.text.clone(), blamed.span);
        let (mut arguments, typing) = match <[Value; 2]>::try_from(values) {
            Ok(sides) if function.mixes() => self.mix(sides)?,
            values => self.unify(values.map_or_else(|others| others, Vec::from))?,
        };
        let mut joint = Value { node: arguments[0], typing, text, span };
        self.need(&mut joint, function.class(), &subject)?;
        if let Some(count) = count {
            let role = if function == Function::Powi { "exponent" } else { "amount" };
            arguments.push(self.settle_count(count, &format!("the {role} of {subject}"))?);
        }

        let op = Op::Map(function, arguments);
        if function.is_test() || function.is_bit_count() {
            self.settle_alone(joint)?;
            let element = if function.is_test() { ElementType::Bool } else { ElementType::U32 };
            return Ok(self.build_fixed(op, element));
        }
        let typing = match (function, &joint.typing) {
            (Function::Complex, _) => {
                let (_, part) = self.settle_argument(joint)?;
                Typing::Typed(self.ty(TypeTerm::Complex(part)))
            }
            (Function::Abs | Function::Re | Function::Im | Function::Arg, Typing::Typed(ty))
                if self.ir.known(*ty).is_none() =>
            {
                Typing::Typed(self.ty(TypeTerm::Real(*ty)))
            }
            _ => joint.typing,
        };
        Ok(self.build(op, typing))
    }

    pub(super) fn named(&mut self, name: &Ident, arguments: &[Expr]) -> Result<Built> {
        let text = name.to_string();
        let fail = |message: String| Err(Error::new(name.span(), message));
        if let Some(distribution) = Distribution::ALL.into_iter().find(|own| own.name() == text) {
            return self.random(distribution, arguments, name.span());
        } else if let Some(function) = Function::named(&text) {
            if arguments.len() != function.arity() {
                let takes = counted(function.arity(), "argument", "arguments");
                return fail(format!("`{name}` takes {takes}"));
            }
            let values = self.arguments(function, arguments)?;
            return self.map(function, values);
        }
        match (text.as_str(), arguments) {
            ("len", _) => {
                let index = self.length_argument(name, arguments)?;
                self.measure_later(index, name.span());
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
            ("detach", [inner]) => {
                let Value { node, typing, .. } = self.expression(inner)?;
                Ok(self.build(Op::Surrogate { value: node, like: None }, typing))
            }
            ("detach", _) => fail("`detach` takes 1 argument".to_owned()),
            ("grad", _) => fail("`grad` is not a method; write `grad(loss, w)`".to_owned()),
            ("rev", _) => fail("`rev` takes one index, as a position: `x[rev(i)]`".to_owned()),
            ("wrap" | "reflect", _) => {
                fail(format!("`{name}` takes a whole position: `x[{name}(i + 1)]`"))
            }
            _ => unreachable!("the parser admits only built-ins"),
        }
    }

    fn random(&mut self, distribution: Distribution, keys: &[Expr], span: Span) -> Result<Built> {
        let (name, mut nodes) = (distribution.name(), Vec::new());
        if keys.is_empty() {
            let message = format!(
                "`{name}` is a function of a seed and of the indices that it varies along: \
                 `{name}(seed, i, j)`"
            );
            return Err(Error::new(span, message));
        }
        for key in keys {
            let value = self.expression(key)?;
            nodes.push(self.settle_count(value, &format!("a seed or counter of `{name}`"))?);
        }
        let need = Need { class: Class::Float, subject: format!("`{name}`"), span };
        let open = Open { nodes: Vec::new(), needs: vec![need] };
        Ok(self.build(Op::Random(distribution, nodes), Typing::Open(open)))
    }

    pub(super) fn call(&mut self, callee: &Rust, arguments: &[Expr]) -> Result<Built> {
        self.refuse_in_formula(callee, "call it on an argument, or on the result")?;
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
}

/// Whether it is arithmetic on number literals alone.
fn is_literal(expr: &Expr) -> bool {
    match &expr.bare().kind {
        Kind::Literal(..) => true,
        Kind::Operator(_, operands) => operands.iter().all(is_literal),
        _ => false,
    }
}
