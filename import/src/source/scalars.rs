//! Numbers and sizes, as text.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use super::names::Names;
use crate::element::{Element, Number, Onnx};
use crate::size::{Factor, Size};

/// A literal of the language. Unless its neighbours give it a type, it states its own.
pub fn literal(number: Number, element: Element, is_typed: bool) -> String {
    let value = number.float();
    let digits = match element {
        Element::Bool => return (value != 0.0).to_string(),
        _ if !element.is_float() => number.integer().to_string(),
        _ if value.is_nan() => return format!("(f32::NAN as {element})"),
        _ if value.is_infinite() => {
            let infinity = if value < 0.0 { "-INF" } else { "INF" };
            return if is_typed {
                infinity.to_owned()
            } else {
                format!("({infinity} as {element})")
            };
        }
        Element::F64 => format!("{value:?}"),
        // The macro reads an `f64`, and then rounds again.
        _ => Some(format!("{:?}", value as f32))
            .filter(|short| short.parse().map(|back: f64| back as f32) == Ok(value as f32))
            .unwrap_or_else(|| format!("{value:?}")),
    };
    if is_typed { digits } else { format!("{digits}_{element}") }
}

/// What joins the magnitude of a term to the `earlier` terms of its sum.
pub fn sign_after(earlier: &str, is_negative: bool) -> &'static str {
    match (earlier.is_empty(), is_negative) {
        (true, false) => "",
        (true, true) => "-",
        (false, false) => " + ",
        (false, true) => " - ",
    }
}

/// Writes sizes as Rust expressions of type `i64`, and notes the symbols in them.
pub struct Sizes<'a> {
    pub names: &'a Names,
    /// Whether `Factor::Draw` has been written.
    pub draws: Cell<bool>,
    pub used: RefCell<BTreeSet<usize>>,
    /// The variables among them.
    pub measured: RefCell<BTreeSet<usize>>,
    /// Those that may be 0, each after any that it needs itself.
    pub divisors: RefCell<Vec<String>>,
}

impl Sizes<'_> {
    pub fn rust(&self, size: &Size) -> String {
        let mut text = String::new();
        for (factors, coefficient) in size.terms() {
            // The magnitude of `i64::MIN` is no `i64`, so that keeps its sign.
            let count = coefficient.wrapping_abs();
            let sign = sign_after(&text, count != coefficient);
            let count = Some(count).filter(|&count| count != 1 || factors.is_empty());
            let parts: Vec<_> = count
                .iter()
                .map(i64::to_string)
                .chain(factors.iter().map(|factor| self.factor(factor)))
                .collect();
            text += &format!("{sign}{}", parts.join(" * "));
        }
        if text.is_empty() { "0".to_owned() } else { text }
    }

    fn factor(&self, factor: &Factor) -> String {
        let arguments: Vec<_> = factor.arguments().iter().map(|size| self.rust(size)).collect();
        let arguments = arguments.join(", ");
        match factor {
            Factor::Symbol(symbol) => {
                self.used.borrow_mut().insert(*symbol);
                self.names.sizes[*symbol].clone()
            }
            Factor::Length(variable) | Factor::Item(variable) => {
                self.measured.borrow_mut().insert(*variable);
                self.names.variables[*variable].clone()
            }
            Factor::Draw => {
                self.draws.set(true);
                "draw".to_owned()
            }
            Factor::Least(_) => format!("i64::min({arguments})"),
            Factor::Greatest(_) => format!("i64::max({arguments})"),
            Factor::Quotient(sides) => {
                let (divisor, mut known) = (self.rust(&sides[1]), self.divisors.borrow_mut());
                if !sides[1].reaches(1) && !known.contains(&divisor) {
                    known.push(divisor);
                }
                format!("i64::div_euclid({arguments})")
            }
            Factor::Remainder(_) => format!("i64::rem_euclid({arguments})"),
            Factor::Overflow => unreachable!("translation refuses it"),
        }
    }

    /// As a header or a position takes it.
    pub fn braced(&self, size: &Size) -> String {
        size.constant().map_or_else(|| format!("{{{}}}", self.rust(size)), |size| size.to_string())
    }
}
