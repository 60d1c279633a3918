//! The syntax tree as text, for messages.

use std::fmt::{self, Display};

use proc_macro2::Ident;

use crate::syntax::{Access, Expr, Kind, Rust};
use crate::wording::list;

impl Display for Rust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.brace {
            Some(_) => write!(f, "{{{}}}", self.spelling),
            None => f.write_str(&self.spelling),
        }
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.gradient.is_some() && self.positions.is_empty() {
            return self.tensor.fmt(f);
        }
        write!(f, "{}[{}]", self.tensor, list(&self.positions))
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Literal(_, _, text) => f.write_str(text),
            Kind::Name(name) => name.fmt(f),
            Kind::Scalar(rust) => rust.fmt(f),
            Kind::Access(access) => access.fmt(f),
            Kind::Parenthesised(inner) => write!(f, "({inner})"),
            Kind::Split(parts) => write!(f, "({})", list(parts)),
            Kind::Operator(function, operands) => match &operands[..] {
                [left, right] => write!(f, "{left} {} {right}", function.name()),
                _ => write!(f, "{}{}", function.name(), list(operands)),
            },
            Kind::Named(name, arguments) => write!(f, "{name}({})", list(arguments)),
            Kind::Call(callee, arguments) => write!(f, "{callee}({})", list(arguments)),
            Kind::Formula(formula, indices, arguments) => match &indices[..] {
                [] => write!(f, "{}!({})", formula.name, list(arguments)),
                _ => write!(f, "{}![{}]({})", formula.name, list(indices), list(arguments)),
            },
            Kind::Cast(inner, ty) => write!(f, "{inner} as {ty}"),
            Kind::If(parts) => {
                let [test, yes, no] = &**parts;
                write!(f, "if {test} {{ {yes} }} else {{ {no} }}")
            }
            Kind::In(range) => {
                let [start, end] =
                    range.ends().map(|own| own.map_or(String::new(), Self::to_string));
                let equals = if range.is_inclusive { "=" } else { "" };
                write!(f, "{} in {start}..{equals}{end}", range.index)
            }
            Kind::Along(along, indices, arguments) => {
                let (ranges, arguments): (Vec<_>, Vec<_>) =
                    arguments.iter().partition(|own| own.range().is_some());
                let binder = |index: &Ident| {
                    let is_own = |own: &&&Self| own.range().is_some_and(|own| own.index == *index);
                    ranges.iter().find(is_own).map_or(index.to_string(), |own| own.to_string())
                };
                let indices = match along.replaces_index() {
                    true => format!("{} -> {}", indices[0], indices[1]),
                    false => list(indices.iter().map(binder)),
                };
                write!(f, "{}[{indices}]({})", along.name(), list(arguments))
            }
        }
    }
}
