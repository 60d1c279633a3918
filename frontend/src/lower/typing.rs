//! Element types. What the tokens settle is decided here; the rest becomes a question for rustc.

use indicial_ir::{Class, ElementType, Literal, NodeId, Op, Type, TypeId};
use proc_macro2::Span;
use syn::{Error, Result};

use super::Lowering;
use crate::checked::{Check, FIRST, Question, SECOND, TypeTerm};
use crate::wording::NOT_A_POWER;

/// A lowered expression.
pub struct Value {
    pub node: NodeId,
    pub typing: Typing,
    /// For messages.
    pub text: String,
    pub span: Span,
}

pub enum Typing {
    Typed(TypeId),
    /// Made of literals alone, so it takes the type of what it meets.
    Open(Open),
}

#[derive(Clone, Default)]
pub struct Open {
    /// The nodes that wait for the type.
    pub nodes: Vec<NodeId>,
    pub needs: Vec<Need>,
}

/// A class that the eventual type must be in, and what asks for it.
#[derive(Clone)]
pub struct Need {
    pub class: Class,
    pub subject: String,
    pub span: Span,
}

impl Open {
    pub fn is_integral(&self) -> bool {
        self.admits(ElementType::I64)
    }

    pub fn admits(&self, element: ElementType) -> bool {
        self.needs.iter().all(|need| need.class.contains(element))
    }
}

pub const CONVERT: &str = "nothing is promoted: convert one side with `as`";

pub fn mismatch(first: &str, second: &str) -> String {
    format!("`{first}` is `{FIRST}` but `{second}` is `{SECOND}`")
}

impl Lowering {
    pub(super) fn ask(
        &mut self,
        question: Question,
        span: Span,
        message: String,
        label: &'static str,
    ) {
        let (span, message) = self.blame(span, message);
        let waits = self.frame.is_some() && matches!(question, Question::SameName(..));
        let checks = if waits { &mut self.waiting } else { &mut self.out.checks };
        if checks.iter().all(|check| check.question != question) {
            checks.push(Check { question, span, message, label });
        }
    }

    /// Fails now if `verdict` is false, and asks rustc if it is not known.
    fn decide(
        &mut self,
        verdict: Option<bool>,
        question: Question,
        types: [TypeId; 2],
        span: Span,
        message: String,
        label: &'static str,
    ) -> Result<()> {
        match (verdict, types.map(|ty| self.ir.known(ty))) {
            (Some(false), [Some(a), Some(b)]) => Err(Error::new(
                span,
                format!("{}; {label}", message.replace(FIRST, a.name()).replace(SECOND, b.name())),
            )),
            (Some(true), _) => Ok(()),
            _ => {
                self.ask(question, span, message, label);
                Ok(())
            }
        }
    }

    pub(super) fn ty(&mut self, term: TypeTerm) -> TypeId {
        let ty = match term {
            TypeTerm::Known(element) => Type::Known(element),
            TypeTerm::Operand(operand) => Type::Operand(operand),
            TypeTerm::Widened(narrow) => Type::Widened(narrow),
            TypeTerm::Mixed(a, b) => Type::Mixed(a, b),
            _ => {
                self.given.push(term);
                Type::Given(self.given.len() - 1)
            }
        };
        self.ir.ty(ty)
    }

    /// The reverse of `ty`.
    pub(super) fn term(&self, ty: Type) -> TypeTerm {
        match ty {
            Type::Known(element) => TypeTerm::Known(element),
            Type::Operand(operand) => TypeTerm::Operand(operand),
            Type::Widened(narrow) => TypeTerm::Widened(narrow),
            Type::Mixed(a, b) => TypeTerm::Mixed(a, b),
            Type::Given(slot) => self.given[slot].clone(),
        }
    }

    pub(super) fn require_class(
        &mut self,
        ty: TypeId,
        class: Class,
        subject: &str,
        text: &str,
        span: Span,
    ) -> Result<()> {
        let verdict = if class == Class::Any {
            Some(true)
        } else {
            self.ir.known(ty).map(|element| class.contains(element))
        };
        let message = format!("{subject} needs {}, but `{text}` is `{FIRST}`", class.description());
        let label = match class {
            Class::Bits if subject == "`^`" => NOT_A_POWER,
            Class::Bool | Class::Bits => "compare it to get a `bool`",
            _ => "convert it with `as`",
        };
        self.decide(verdict, Question::InClass(ty, class), [ty, ty], span, message, label)
    }

    /// Requires a class of `value`, now or once it has a type.
    pub(super) fn need(&mut self, value: &mut Value, class: Class, subject: &str) -> Result<()> {
        match &mut value.typing {
            Typing::Typed(ty) => self.require_class(*ty, class, subject, &value.text, value.span),
            Typing::Open(_) if class == Class::Bool => Err(Error::new(
                value.span,
                format!("{subject} needs a `bool`, but `{}` is a number", value.text),
            )),
            Typing::Open(open) => {
                open.needs.push(Need { class, subject: subject.to_owned(), span: value.span });
                Ok(())
            }
        }
    }

    pub(super) fn require_conversion(
        &mut self,
        from: TypeId,
        to: TypeId,
        text: &str,
        span: Span,
    ) -> Result<()> {
        let verdict = self.ir.known(from).zip(self.ir.known(to)).map(|(from, to)| {
            from == to || to != ElementType::Bool && (to.is_complex() || !from.is_complex())
        });
        let message = format!("`{text}` is `{FIRST}`, which `as` cannot convert to `{SECOND}`");
        let label =
            "for a `bool`, compare; for a part of a complex number, use `re`, `im` or `abs`";
        self.decide(verdict, Question::Converts(from, to), [from, to], span, message, label)
    }

    /// Gives `value` the type `ty`, which is that of `other`.
    pub(super) fn settle_as(
        &mut self,
        value: Value,
        ty: TypeId,
        other: &str,
        span: Span,
    ) -> Result<NodeId> {
        match value.typing {
            Typing::Typed(own) => {
                let verdict = if own == ty {
                    Some(true)
                } else {
                    self.ir.known(own).and(self.ir.known(ty)).map(|_| false)
                };
                let message = mismatch(other, &value.text);
                self.decide(
                    verdict,
                    Question::SameType(ty, own),
                    [ty, own],
                    span,
                    message,
                    CONVERT,
                )?;
            }
            Typing::Open(open) => {
                for Need { class, subject, span } in open.needs {
                    self.require_class(ty, class, &subject, other, span)?;
                }
                for node in open.nodes {
                    self.ir.block.nodes[node.get()].ty = ty;
                    if let Op::Literal(Literal::Integer(integer)) = self.ir.block.node(node).op {
                        self.require_room(ty, integer, value.span)?;
                    }
                }
            }
        }
        Ok(value.node)
    }

    pub(super) fn require_room(&mut self, ty: TypeId, integer: i128, span: Span) -> Result<()> {
        let fits = |element: ElementType| {
            element.integer_range().is_none_or(|(least, most)| (least..=most).contains(&integer))
        };
        let verdict =
            if (0..=127).contains(&integer) { Some(true) } else { self.ir.known(ty).map(fits) };
        let message = format!("`{integer}` does not fit in `{FIRST}`");
        let magnitude = if integer < 0 { !integer } else { integer };
        let bits = [7, 8, 15, 16, 31, 32, 63, 64].into_iter().find(|bits| magnitude >> bits == 0);
        self.decide(
            verdict,
            Question::Holds(ty, bits.unwrap_or(128), integer < 0),
            [ty, ty],
            span,
            message,
            "use a wider type",
        )
    }

    /// Types a value that meets nothing; open floats become `float`.
    pub(super) fn settle_or(
        &mut self,
        value: Value,
        float: ElementType,
    ) -> Result<(NodeId, TypeId)> {
        let ty = match &value.typing {
            Typing::Typed(ty) => return Ok((value.node, *ty)),
            Typing::Open(open) => {
                self.ir.fixed(if open.is_integral() { ElementType::I64 } else { float })
            }
        };
        let (text, span) = (value.text.clone(), value.span);
        Ok((self.settle_as(value, ty, &text, span)?, ty))
    }

    pub(super) fn settle_alone(&mut self, value: Value) -> Result<(NodeId, TypeId)> {
        self.settle_or(value, ElementType::F32)
    }

    /// Types the argument of a built-in that needs its type at once, as `complex` does.
    pub(super) fn settle_argument(&mut self, value: Value) -> Result<(NodeId, TypeId)> {
        let float = if self.scope.is_cast_literal { ElementType::F64 } else { ElementType::F32 };
        self.settle_or(value, float)
    }

    /// Types the argument of an operation that takes any integer, whatever its other arguments are.
    pub(super) fn settle_count(&mut self, mut value: Value, subject: &str) -> Result<NodeId> {
        self.need(&mut value, Class::Integer, subject)?;
        let is_large = matches!(self.ir.block.node(value.node).op,
            Op::Literal(Literal::Integer(integer)) if integer > i64::MAX.into());
        if is_large && matches!(value.typing, Typing::Open(_)) {
            let (ty, text, span) =
                (self.ir.fixed(ElementType::U64), value.text.clone(), value.span);
            return self.settle_as(value, ty, &text, span);
        }
        Ok(self.settle_alone(value)?.0)
    }

    /// Whether `whole` could be complex, and `part` its real type.
    fn may_hold(&self, whole: TypeId, part: TypeId) -> bool {
        whole != part
            && self.ir.known(whole).is_none()
            && self.ir.known(part).is_none_or(|part| Class::Part.contains(part))
    }

    /// As `settle_as`, but `value` may be of the real type of a complex `ty`.
    pub(super) fn settle_within(
        &mut self,
        value: Value,
        ty: TypeId,
        other: &str,
        span: Span,
    ) -> Result<NodeId> {
        match &value.typing {
            Typing::Typed(own) if self.may_hold(ty, *own) => {
                self.ask(Question::Absorbs(ty, *own), span, mismatch(other, &value.text), CONVERT);
                Ok(value.node)
            }
            Typing::Open(open)
                if self.ir.known(ty).is_none()
                    && open.needs.iter().any(|need| need.class == Class::Float) =>
            {
                let real = self.ty(TypeTerm::Real(ty));
                self.settle_as(value, real, other, span)
            }
            _ => self.settle_as(value, ty, other, span),
        }
    }

    /// As `unify`, but a complex number and one of its own real type may meet.
    pub(super) fn mix(&mut self, [left, right]: [Value; 2]) -> Result<(Vec<NodeId>, Typing)> {
        let nodes = vec![left.node, right.node];
        let (ty, anchor, other) = match (&left.typing, &right.typing) {
            (&Typing::Typed(a), &Typing::Typed(b)) if self.may_hold(b, a) => {
                let (mix, message) =
                    (self.ty(TypeTerm::Mixed(a, b)), mismatch(&left.text, &right.text));
                self.ask(Question::Mixes(a, b, mix), right.span, message, CONVERT);
                return Ok((nodes, Typing::Typed(mix)));
            }
            (&Typing::Typed(ty), _) => (ty, left, right),
            (_, &Typing::Typed(ty)) => (ty, right, left),
            _ => return self.unify(vec![left, right]),
        };
        let span = other.span;
        self.settle_within(other, ty, &anchor.text, span)?;
        Ok((nodes, Typing::Typed(ty)))
    }

    /// Makes all `values` one type. A mismatch is blamed on the later value.
    pub(super) fn unify(&mut self, values: Vec<Value>) -> Result<(Vec<NodeId>, Typing)> {
        let nodes = values.iter().map(|value| value.node).collect();
        let anchor = values.iter().find_map(|value| match value.typing {
            Typing::Typed(ty) => Some((ty, value.text.clone())),
            Typing::Open(_) => None,
        });
        let mut all = Open::default();
        for value in values {
            match (&anchor, value) {
                (Some((ty, text)), value) => {
                    let span = value.span;
                    self.settle_as(value, *ty, text, span)?;
                }
                (None, Value { typing: Typing::Open(open), .. }) => {
                    all.nodes.extend(open.nodes);
                    all.needs.extend(open.needs);
                }
                (None, _) => unreachable!("a typed value is an anchor"),
            }
        }
        Ok((nodes, anchor.map_or(Typing::Open(all), |(ty, _)| Typing::Typed(ty))))
    }
}
