//! Prints an expression, with no more parentheses and types than the language needs.

use indicial_ir::Function::{Add, And, BitAnd, BitOr, BitXor, Div, Mul, Or, Rem, Shl, Shr, Sub};
use indicial_ir::{Edge, Function, Reducer};

use super::scalars::{literal, sign_after};
use super::statement::Printer;
use super::wrap::{LOOSE, TIGHT};
use crate::element::Onnx;
use crate::formula::{Affine, Expr, Form, Index, Kind, Source, Table};
use crate::size::Size;

/// How tightly text binds.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Branch,
    Or,
    And,
    Comparison,
    Bits,
    Sum,
    /// A product that sums, and so must not run on into another.
    Contraction,
    Product,
    Prefix,
    Atom,
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// Whether a literal here gets its type from a neighbour.
    is_typed: bool,
    is_bracketed: bool,
}

type Text = (String, Level);

fn within((text, level): Text, least: Level) -> String {
    if level < least { format!("({text})") } else { text }
}

/// The arguments that share a type.
fn peers(expr: &Expr) -> &[Expr] {
    &expr.arguments[usize::from(matches!(expr.kind, Kind::If))..]
}

/// Whether more than literals decide its type.
fn has_type(expr: &Expr) -> bool {
    match expr.kind {
        Kind::Number(_) | Kind::Affine(_) => expr.literal().is_none(),
        Kind::Read(_) | Kind::Cast => true,
        Kind::Random(_) => false,
        _ => {
            expr.element != expr.arguments[expr.arguments.len() - 1].element
                || peers(expr).iter().any(has_type)
        }
    }
}

/// Whether the language sums this product over just these indices, without being told to.
fn sums_itself(product: &Expr, over: &[Index]) -> bool {
    let is_plain = |factor: &Expr| {
        let read = if matches!(factor.kind, Kind::Pad) { &factor.arguments[0] } else { factor };
        matches!(read.kind, Kind::Read(_))
            && read.arguments.iter().all(|at| at.affine().is_some())
            && over.iter().all(|index| read.mentions(index))
    };
    matches!(product.kind, Kind::Apply(Mul)) && product.arguments.iter().all(is_plain)
}

impl Printer<'_> {
    pub(super) fn root(&mut self, expr: &Expr) -> String {
        self.text(expr, Place::default()).0
    }

    fn list(&mut self, arguments: &[Expr], place: Place, joint: char) -> String {
        arguments
            .iter()
            .map(|argument| self.text(argument, place).0)
            .collect::<Vec<_>>()
            .join(&format!(",{joint}"))
    }

    fn call(&mut self, name: &str, arguments: &[Expr], place: Place) -> String {
        format!("{name}({})", self.list(arguments, place, LOOSE))
    }

    fn text(&mut self, expr: &Expr, place: Place) -> Text {
        if let Some(number) = expr.literal() {
            let text = literal(number, expr.element, place.is_typed);
            return (text.clone(), if text.starts_with('-') { Level::Prefix } else { Level::Atom });
        }
        let (arguments, alone) = (&expr.arguments[..], Place { is_typed: false, ..place });
        let inherits =
            place.is_typed && arguments.last().is_some_and(|last| last.element == expr.element);
        let inner = Place { is_typed: inherits || peers(expr).iter().any(has_type), ..place };
        let atom = |text: String| (text, Level::Atom);
        match &expr.kind {
            Kind::Number(_) => unreachable!("it is a literal"),
            Kind::Affine(affine) => self.affine(affine, place),
            Kind::Read(source) => atom(self.read(source, arguments)),
            Kind::Apply(operator) if operator.is_operator() => {
                self.operator(*operator, arguments, inner)
            }
            Kind::Apply(function) => atom(self.call(function.name(), arguments, inner)),
            Kind::Defined(definition) => {
                atom(self.call(&format!("{}!", definition.name()), arguments, inner))
            }
            Kind::Pad => atom(self.call("pad", arguments, inner)),
            Kind::Edge(edge) => {
                let name = match edge {
                    Edge::Wrap => "wrap",
                    Edge::Clamp => "clamp",
                    Edge::Reflect => "reflect",
                };
                atom(self.call(name, arguments, inner))
            }
            Kind::Random(distribution) => {
                let drawn =
                    self.call(distribution.name(), arguments, Place { is_typed: true, ..place });
                // Under a cast it would be an `f64`, which could then round up to 1.
                if place.is_typed {
                    atom(drawn)
                } else {
                    (format!("1_{} * {drawn}", expr.element), Level::Product)
                }
            }
            Kind::Cast => (
                format!(
                    "{} as {}",
                    within(self.text(&arguments[0], alone), Level::Prefix),
                    expr.element
                ),
                Level::Branch,
            ),
            Kind::If => {
                let [test, yes, no] = [(0, alone), (1, inner), (2, inner)]
                    .map(|(n, place)| self.text(&arguments[n], place).0);
                (format!("if {test} {{ {yes} }}{LOOSE}else {{ {no} }}"), Level::Branch)
            }
            Kind::Reduce(reducer, over) => {
                let outer = self.scope.len();
                let names: Vec<_> = over.iter().map(|index| self.bind(index)).collect();
                let is_implicit =
                    *reducer == Form::Reducer(Reducer::Sum) && sums_itself(&arguments[0], over);
                let body = self.text(&arguments[0], alone).0;
                self.scope.truncate(outer);
                if is_implicit {
                    (body, Level::Contraction)
                } else {
                    atom(format!("{}[{}]({body})", reducer.spelling(), names.join(", ")))
                }
            }
            Kind::Scan(form, along) => {
                let name = format!("{}[{}]", form.spelling(), self.name_of(along));
                atom(self.call(&name, arguments, inner))
            }
            Kind::Top { over, kept } => {
                let (outer, name) = (self.scope.len(), self.bind(over));
                let body = self.text(&arguments[0], alone).0;
                self.scope.truncate(outer);
                atom(format!("argtop[{name} -> {}]({body})", self.name_of(kept)))
            }
            Kind::Cat(along, parts) => {
                self.scope.retain(|index| index != along);
                parts.iter().for_each(|part| self.bind_as(part, along));
                atom(format!(
                    "cat[{}]({})",
                    self.name_of(along).to_owned(),
                    self.list(arguments, inner, LOOSE)
                ))
            }
        }
    }

    fn operator(&mut self, function: Function, arguments: &[Expr], place: Place) -> Text {
        let operator = function.name();
        let [left, right] = arguments else {
            return (
                format!("{operator}{}", within(self.text(&arguments[0], place), Level::Atom)),
                Level::Prefix,
            );
        };
        let (level, least, joint) = match function {
            Or => (Level::Or, [Level::Or, Level::And], LOOSE),
            And => (Level::And, [Level::And, Level::Comparison], LOOSE),
            Add | Sub => (Level::Sum, [Level::Sum, Level::Contraction], LOOSE),
            Mul | Div | Rem => (Level::Product, [Level::Product, Level::Prefix], TIGHT),
            BitAnd | BitOr | BitXor | Shl | Shr => (Level::Bits, [Level::Product; 2], LOOSE),
            _ => (Level::Comparison, [Level::Sum; 2], LOOSE),
        };
        // The sides of a shift have a type each. A literal states its type after `^`, lest it be taken for a power.
        let place = Place { is_typed: place.is_typed && !function.counts(), ..place };
        if let (BitXor, Some(number)) = (function, right.literal()) {
            return (
                format!(
                    "{}{joint}^ ({} as {})",
                    within(self.text(left, place), least[0]),
                    literal(number, right.element, false),
                    right.element
                ),
                level,
            );
        }
        let mut first = within(self.text(left, place), least[0]);
        // The language refuses to divide one integer literal by another.
        if function == Div && !left.element.is_float() && !has_type(left) {
            first = format!(
                "({} as {})",
                within(self.text(left, Place { is_typed: false, ..place }), Level::Prefix),
                left.element
            );
        }
        (format!("{first}{joint}{operator} {}", within(self.text(right, place), least[1])), level)
    }

    fn read(&mut self, source: &Source, positions: &[Expr]) -> String {
        let name = match source {
            Source::Variable(variable) => {
                let owner = if self.has_fields && self.module.program.is_constant(*variable) {
                    "self."
                } else {
                    ""
                };
                format!("{owner}{}", self.module.names.variables[*variable])
            }
            Source::Table(table) => format!("{{{}}}", self.table(table, 0, 0)),
        };
        let place = Place { is_typed: true, is_bracketed: true };
        let positions = positions.iter().map(|position| match position.affine() {
            Some(affine) => self.position(affine),
            None => self.text(position, place).0,
        });
        format!("{name}[{}]", positions.collect::<Vec<_>>().join(", "))
    }

    /// The nested array from this axis in, whose row-major number among its like is `outer`.
    fn table(&self, table: &Table, axis: usize, outer: usize) -> String {
        let Some(&size) = table.shape.get(axis) else {
            let suffix =
                if outer == 0 && table.entries.iter().all(|entry| entry.constant().is_some()) {
                    "_i64"
                } else {
                    ""
                };
            return self.module.sizes.rust(&table.entries[outer]) + suffix;
        };
        let entries: Vec<_> =
            (0..size).map(|at| self.table(table, axis + 1, outer * size + at)).collect();
        format!("[{}]", entries.join(&format!(",{LOOSE}")))
    }

    fn position(&self, affine: &Affine) -> String {
        match (affine.parts().as_deref(), &affine.terms[..], affine.offset.constant()) {
            (Some([index]), ..) => self.name_of(index).to_owned(),
            (Some(parts), ..) => format!(
                "({})",
                parts.iter().map(|part| self.name_of(part)).collect::<Vec<_>>().join(", ")
            ),
            // Alone, an index would claim the whole axis, and a negative number count from its end.
            (_, [(index, step)], Some(0)) if step.is(1) => format!("{} + 0", self.name_of(index)),
            (_, [], Some(offset @ ..0)) => format!("0 - {}", offset.unsigned_abs()),
            _ => self.affine(affine, Place { is_typed: true, is_bracketed: true }).0,
        }
    }

    fn size(&self, size: &Size, place: Place) -> String {
        let index = self
            .scope
            .iter()
            .find(|index| index.size() == size)
            .filter(|_| size.constant().is_none() && !place.is_bracketed);
        index.map_or_else(
            || self.module.sizes.braced(size),
            |index| format!("len({})", self.name_of(index)),
        )
    }

    fn affine(&self, affine: &Affine, place: Place) -> Text {
        let offset =
            (!affine.offset.is(0) || affine.terms.is_empty()).then_some((None, &affine.offset));
        let mut terms: Vec<_> =
            affine.terms.iter().map(|(index, step)| (Some(index), step)).chain(offset).collect();
        let is_negative =
            |size: &Size| size.constant().is_some_and(|size| size < 0 && size != i64::MIN);
        terms.sort_by_key(|term| is_negative(term.1));
        let mut text = String::new();
        for &(index, size) in &terms {
            let magnitude = if is_negative(size) { -size } else { size.clone() };
            text += sign_after(&text, is_negative(size));
            text += &match index.map(|index| self.name_of(index)) {
                Some(name) if magnitude.is(1) => name.to_owned(),
                Some(name) => format!("{} * {name}", self.size(&magnitude, place)),
                None => self.size(&magnitude, place),
            };
        }
        let is_atom =
            matches!(terms[..], [(None, _)]) || matches!(terms[..], [(_, step)] if step.is(1));
        (text, if is_atom { Level::Atom } else { Level::Sum })
    }
}
