//! Random expressions, and the forms that work on one element at a time.

use indicial::ElementType::{self, *};
use indicial_ir::Class;

use super::{Generator, Term, term};
use crate::tracked::{Tracked, epsilon, rounded, times, wider};

/// Forms whose rounding errors are not tracked, which finite differences do not need. `#` and `@`
/// stand for their arguments.
const UNTRACKED: [&str; 12] = [
    "hypot(#, 2 + tanh(@))",
    "powi(2 + tanh(#), -3)",
    "powf(2 + tanh(#), erfc(@))",
    "(# + trunc(0.3 + @) * normal(7))",
    "(# / (2 + tanh(@)))",
    "pow(2 + tanh(#), tanh(@))",
    "atan2(#, 2 + erf(@))",
    "(# % (2 + tanh(@)))",
    "clamp(#, -1.1, abs(@))",
    "(square(#) + floor(0.3 + @))",
    "pow(#, 3)",
    "exp(tanh(#))",
];

const COUNTED: [&str; 8] = [
    "#",
    "(# + @)",
    "abs(# - @)",
    "(-(# / 3))",
    "((# - 2) * (3 - @))",
    "max(#, 2 * @)",
    "(if # < 4 { @ } else { 3 })",
    "(# + 16777213)",
];

impl Generator<'_> {
    /// An expression of this type over some of the `free` indices.
    pub fn expression(&mut self, element: ElementType, free: &[char], depth: usize) -> Term {
        let outer = self.bound.len();
        self.bound.extend(free);
        let made = match self.random.usize(..if depth == 0 { 1 } else { 13 }) {
            0 => None,
            1..=3 if element == Bool => Some(self.test(free, depth - 1)),
            1..=3 => Some(self.arithmetic(element, free, depth - 1)),
            4 => self.function(element, free, depth - 1),
            5 if self.chance(0.25) => self.masked(element, free, depth - 1),
            5 => {
                let (test, yes, no) = (
                    self.test(free, depth - 1),
                    self.expression(element, free, depth - 1),
                    self.expression(element, free, depth / 2),
                );
                Some(term(
                    format!("(if {} {{ {} }} else {{ {} }})", test.text, yes.text, no.text),
                    wider(yes.tracked, no.tracked),
                ))
            }
            6 => self.cast(element, free, depth - 1),
            7 => self.reducer(element, free, depth - 1),
            8 | 9 => self.product(element, free, depth - 1),
            10 if Class::Bits.contains(element) => Some(self.bitwise(element, free, depth - 1)),
            10 if element.is_complex() => Some(self.mixed(element, free, depth - 1)),
            10 => Some(self.drawn(element, free, depth - 1)),
            _ => self.along(element, free, depth - 1),
        };
        self.bound.truncate(outer);
        made.unwrap_or_else(|| self.read(element, free))
    }

    /// An expression with no rounding error.
    pub fn exact(&mut self, element: ElementType, free: &[char], depth: usize) -> Term {
        let made = self.expression(element, free, depth);
        if made.tracked.error == 0.0 { made } else { self.fresh_read(element, free) }
    }

    /// An index condition with a constant outside it, which only its own type holds.
    fn masked(&mut self, element: ElementType, free: &[char], depth: usize) -> Option<Term> {
        let (constant, error) = match element {
            _ if self.is_smooth || free.is_empty() => return None,
            I64 => ("-999_999_999_999_999_999", 0.0),
            U64 | Usize => ("18_446_744_073_709_551_557", 0.0),
            ComplexF64 => ("complex(0.1, PI) as Complex<f64>", f64::EPSILON),
            _ => return None,
        };
        let (first, second) = (self.pick(free), self.pick(free));
        let Term { text, tracked } = self.expression(element, free, depth);
        Some(term(
            format!("(if {first} >= {second} {{ {text} }} else {{ {constant} }})"),
            wider(tracked, rounded(element, 4.0, error, 0)),
        ))
    }

    fn test(&mut self, free: &[char], depth: usize) -> Term {
        let relation = self.pick(&["<", "<=", ">", ">=", "==", "!="]);
        let text = match self.random.usize(..6) {
            0 if !free.is_empty() => {
                format!("({} {relation} {})", self.counted(free, 2), self.counted(free, 1))
            }
            1..=2 if !free.is_empty() => {
                let right = match self.random.usize(..10) {
                    ..5 => format!("{} + ", self.pick(free)),
                    5 => {
                        let element = self.pick(&[U8, I32, I64, Usize]);
                        format!("{} + ", self.operand(element, Vec::new(), 0..9))
                    }
                    _ => String::new(),
                };
                format!("({} {relation} {right}{})", self.pick(free), self.random.i32(-2..20))
            }
            3 if depth > 0 => format!(
                "({} {} !{})",
                self.test(free, depth - 1).text,
                self.pick(&["&&", "||", "=="]),
                self.expression(Bool, free, depth - 1).text
            ),
            _ => {
                let element = Some(self.element())
                    .filter(|&element| Class::Ordered.contains(element))
                    .unwrap_or(F32);
                format!(
                    "({} {relation} {})",
                    self.exact(element, free, depth).text,
                    self.exact(element, free, 0).text
                )
            }
        };
        term(text, Tracked::default())
    }

    /// Arithmetic on indices and small `i64` data, some of it too large for an `f32`.
    fn counted(&mut self, free: &[char], depth: usize) -> String {
        if depth == 0 {
            let is_index = self.chance(0.8);
            return if is_index { self.pick(free).into() } else { self.fresh_read(I64, free).text };
        }
        let form = self.pick(&COUNTED);
        let (first, second) = (self.counted(free, depth - 1), self.counted(free, 0));
        form.replace('#', &first).replace('@', &second)
    }

    fn arithmetic(&mut self, element: ElementType, free: &[char], depth: usize) -> Term {
        let left = self.expression(element, free, depth);
        let right = if self.chance(0.15) {
            term("2".to_owned(), Tracked { bound: 2.0, error: 0.0 })
        } else {
            self.expression(element, free, depth)
        };
        let (a, b) = (left.tracked, right.tracked);
        match self.random.usize(..8) {
            0..=3 => term(
                format!("({} {} {})", left.text, self.pick(&["+", "-"]), right.text),
                rounded(element, a.bound + b.bound, a.error + b.error, 1),
            ),
            4 if Class::Ordered.contains(element) => term(
                format!("{}({}, {})", self.pick(&["min", "max"]), left.text, right.text),
                wider(a, b),
            ),
            5 if Class::Integer.contains(element) => {
                let divisor =
                    if self.may_fault { right.text } else { format!("max({}, 1)", right.text) };
                term(format!("({} {} {divisor})", left.text, self.pick(&["/", "%"])), a)
            }
            _ => term(format!("({} * {})", left.text, right.text), times(element, a, b)),
        }
    }

    /// A complex number beside a real one.
    fn mixed(&mut self, element: ElementType, free: &[char], depth: usize) -> Term {
        let mut sides = [element, element.real()].map(|side| self.expression(side, free, depth));
        self.random.shuffle(&mut sides);
        let ([left, right], operator) = (sides, self.pick(&["+", "-", "*"]));
        let tracked = times(element, left.tracked, right.tracked);
        term(format!("({} {operator} {})", left.text, right.text), tracked)
    }

    fn function(&mut self, element: ElementType, free: &[char], depth: usize) -> Option<Term> {
        let Term { text, tracked } =
            Class::Number.contains(element).then(|| self.expression(element, free, depth))?;
        if element.is_complex() {
            return Some(term(format!("conj(-{text})"), tracked));
        } else if element == F32 && self.chance(0.15) {
            return Some(term(
                format!("{{f}}({text})"),
                rounded(F32, 2.0 * tracked.bound + 1.0, 2.0 * tracked.error, 1),
            ));
        } else if self.is_smooth && element == F64 && self.chance(0.3) {
            let other = self.expression(element, free, depth / 2).text;
            return Some(term(
                self.pick(&UNTRACKED).replace('#', &text).replace('@', &other),
                tracked,
            ));
        } else if Class::Integer.contains(element) || self.chance(0.3) {
            let forms = ["abs(#)", "relu(#)", "(-#)", "clamp(#, 0, 2)", "sign(#)", "pow(#, 3)"];
            let usable = if Class::Integer.contains(element) {
                6
            } else if tracked.error == 0.0 {
                5
            } else {
                4
            };
            return Some(term(
                self.pick(&forms[..usable]).replace('#', &text),
                Tracked { bound: tracked.bound.max(2.0), ..tracked },
            ));
        }
        // None is steeper than 2, or larger than its argument and 4.
        let forms = [
            "tanh(#)",
            "sigmoid(#)",
            "sin(#)",
            "cos(#)",
            "atan(#)",
            "erf(#)",
            "silu(#)",
            "gelu(#)",
            "gelu_tanh(#)",
            "softplus(#)",
            "exp(-abs(#))",
            "exp2(-abs(#))",
            "exp_m1(-abs(#))",
            "ln_1p(abs(#))",
            "ln(abs(#) + 1)",
            "log2(abs(#) + 1)",
            "log10(abs(#) + 1)",
            "sqrt(abs(#) + 1)",
            "rsqrt(abs(#) + 1)",
            "recip(abs(#) + 1)",
            "atan2(#, 3)",
            "asin(0.5 * tanh(#))",
            "acos(0.5 * sin(#))",
            "sinh(tanh(#))",
            "cosh(cos(#))",
            "tan(0.5 * sin(#))",
            "pow(abs(#) + 1, 0.75)",
            "(# / 3)",
            "erfc(#)",
            "cbrt(abs(#) + 1)",
            "hypot(#, 3)",
            "powi(0.5 * tanh(#), 5)",
            "powf(abs(#) + 1, -0.5)",
        ];
        let bound = tracked.bound + 4.0;
        Some(term(
            self.pick(&forms).replace('#', &text),
            Tracked { bound, error: 2.0 * tracked.error + 8.0 * epsilon(element) * bound },
        ))
    }

    fn cast(&mut self, to: ElementType, free: &[char], depth: usize) -> Option<Term> {
        let from = self.element();
        if to == Bool || from.is_complex() && !to.is_complex() {
            let part = if from == ComplexF32 { F32 } else { F64 };
            return (to == part && from.is_complex()).then(|| {
                let inner = self.expression(from, free, depth);
                term(format!("{}({})", self.pick(&["re", "im"]), inner.text), inner.tracked)
            });
        }
        if !free.is_empty() && self.chance(0.3) {
            let index = self.pick(free);
            let centred = format!("({index} - len({index}) / 2)");
            return Some(term(
                if self.chance(0.7) {
                    format!("({centred} as {to})")
                } else {
                    format!("({centred} as _ + 0 as {to})")
                },
                rounded(to, self.size(index) as f64, 0.0, 1),
            ));
        }
        let inner = if Class::Integer.contains(to) {
            self.exact(from, free, depth)
        } else {
            self.expression(from, free, depth)
        };
        let (text, bound) = match from {
            _ if Class::Integer.contains(from) && !Class::Integer.contains(to) => {
                (format!("({} % 7)", inner.text), 7.0)
            }
            _ => (inner.text, inner.tracked.bound.max(1.0)),
        };
        Some(term(format!("({text} as {to})"), rounded(to, bound, inner.tracked.error, 1)))
    }
}
