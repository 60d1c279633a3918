//! Random expressions, each with bounds on its size and on its rounding error.
//!
//! The data are small integers, so most programs must agree exactly. Comparisons and other jumps
//! are given only exact arguments, so rounding never decides a branch.

use fastrand::Rng;
use indicial::ElementType::{self, *};
use indicial_ir::Class;

use crate::Dense;

/// `|value| <= bound`, and two correct evaluations differ by at most `error`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tracked {
    pub bound: f64,
    pub error: f64,
}

pub struct Term {
    pub text: String,
    pub tracked: Tracked,
}

/// A tensor that later statements can read again.
#[derive(Clone)]
pub struct Named {
    pub name: String,
    pub element: ElementType,
    pub shape: Vec<usize>,
    pub tracked: Tracked,
    pub is_writable: bool,
}

pub struct Generator<'a> {
    pub random: &'a mut Rng,
    /// Each index's name and size.
    pub indices: Vec<(char, usize)>,
    pub operands: Vec<(String, Dense, Tracked)>,
    pub named: Vec<Named>,
    /// The indices that are on the left or bound further out.
    pub bound: Vec<char>,
    /// Whether ids and divisors may be bad.
    pub may_fault: bool,
    /// Whether the only floats are `f64`, with data in general position, for finite differences.
    pub is_smooth: bool,
}

/// Forms whose rounding errors are not tracked, which finite differences do not need.
const UNTRACKED: [&str; 8] = [
    "(# / (2 + tanh(@)))",
    "pow(2 + tanh(#), tanh(@))",
    "atan2(#, 2 + erf(@))",
    "(# % (2 + tanh(@)))",
    "clamp(#, -1.1, abs(@))",
    "(square(#) + floor(0.3 + @))",
    "pow(#, 3)",
    "exp(tanh(#))",
];

/// A factor that stays finite however often it is applied.
pub fn near_one(text: &str) -> String {
    format!("(1 + 0.125 * tanh({text}))")
}

fn epsilon(element: ElementType) -> f64 {
    match element {
        F16 => 1e-3,
        Bf16 => 8e-3,
        F32 | ComplexF32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}

/// Accounts for `roundings` operations, which are exact on exact integers that the type holds.
pub fn rounded(element: ElementType, bound: f64, error: f64, roundings: usize) -> Tracked {
    let is_exact =
        !Class::Fractional.contains(element) || error == 0.0 && bound * epsilon(element) < 1.0;
    let steps = epsilon(element) + roundings as f64 * epsilon(element.widened());
    let error = if is_exact {
        0.0
    } else if element == F16 && bound > 3e4 {
        f64::INFINITY
    } else {
        error + 2.0 * steps * bound
    };
    Tracked { bound: if Class::Fractional.contains(element) { bound + error } else { 0.0 }, error }
}

fn term(text: String, tracked: Tracked) -> Term {
    Term { text, tracked }
}

impl Generator<'_> {
    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())]
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.f64() < probability
    }

    pub fn element(&mut self) -> ElementType {
        if self.is_smooth {
            return self.pick(&[F64, F64, F64, F64, F64, I32, Bool]);
        }
        if self.chance(0.6) { self.pick(&[F32, F32, F64]) } else { self.pick(&ElementType::ALL) }
    }

    pub fn size(&self, index: char) -> usize {
        self.indices.iter().find(|known| known.0 == index).expect("it is declared").1
    }

    fn unused(&mut self, free: &[char]) -> Option<char> {
        let unused: Vec<char> = self
            .indices
            .iter()
            .map(|index| index.0)
            .filter(|index| !free.contains(index) && !self.bound.contains(index))
            .collect();
        (!unused.is_empty()).then(|| self.pick(&unused))
    }

    /// An expression of this type over some of the `free` indices.
    pub fn expression(&mut self, element: ElementType, free: &[char], depth: usize) -> Term {
        let outer = self.bound.len();
        self.bound.extend(free);
        let made = match self.random.usize(..if depth == 0 { 1 } else { 12 }) {
            0 => None,
            1..=3 if element == Bool => Some(self.test(free, depth - 1)),
            1..=3 => Some(self.arithmetic(element, free, depth - 1)),
            4 => self.function(element, free, depth - 1),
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
            _ => self.along(element, free, depth - 1),
        };
        self.bound.truncate(outer);
        made.unwrap_or_else(|| self.read(element, free))
    }

    fn exact(&mut self, element: ElementType, free: &[char], depth: usize) -> Term {
        let made = self.expression(element, free, depth);
        if made.tracked.error == 0.0 { made } else { self.fresh_read(element, free) }
    }

    fn test(&mut self, free: &[char], depth: usize) -> Term {
        let relation = self.pick(&["<", "<=", ">", ">=", "==", "!="]);
        let text = match self.random.usize(..6) {
            0..=2 if !free.is_empty() => {
                let right = if self.chance(0.6) {
                    format!("{} + ", self.pick(free))
                } else {
                    String::new()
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
            return Some(term(
                format!("(({index} - len({index}) / 2) as {to})"),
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

    fn reducer(&mut self, element: ElementType, free: &[char], depth: usize) -> Option<Term> {
        let index = self.unused(free)?;
        let (inner, size) = ([free, &[index]].concat(), self.size(index));
        if element == I64 && size > 0 && self.chance(0.7) {
            let searched = self.pick(&[F32, F64, I32, U64, F16]);
            return Some(term(
                format!(
                    "{}[{index}]({})",
                    self.pick(&["argmax", "argmin"]),
                    self.exact(searched, &inner, depth).text
                ),
                Tracked::default(),
            ));
        }
        let Term { text, tracked } = self.expression(element, &inner, depth);
        if self.is_smooth && element == F64 && self.chance(0.15) {
            return Some(term(format!("prod[{index}]{}", near_one(&text)), tracked));
        }
        let (name, tracked) = match self.random.usize(..6) {
            _ if element == Bool => (self.pick(&["any", "all"]), tracked),
            0 | 1 if size > 0 && Class::Ordered.contains(element) => {
                (self.pick(&["max", "min"]), tracked)
            }
            2 if Class::Integer.contains(element) => ("prod", tracked),
            2 if size > 0 => {
                ("mean", rounded(element, tracked.bound, tracked.error + f64::MIN_POSITIVE, size))
            }
            3 if size > 0 && Class::Float.contains(element) => (
                "logsumexp",
                rounded(
                    element,
                    tracked.bound + 16.0,
                    tracked.error + f64::MIN_POSITIVE,
                    size + 16,
                ),
            ),
            _ => ("sum", summed(element, tracked, size)),
        };
        Some(term(format!("{name}[{index}]({text})"), tracked))
    }

    /// A contraction, a distance or a min-plus product.
    fn product(&mut self, element: ElementType, free: &[char], depth: usize) -> Option<Term> {
        let mut over = vec![self.unused(free).filter(|_| element != Bool)?];
        if self.chance(0.3) {
            over.extend(self.unused(&[free, &over].concat()));
        }
        let count = self.pick(&[2, 2, 2, 3, 4]);
        let owners: Vec<usize> = free
            .iter()
            .enumerate()
            .map(|(n, _)| if self.chance(0.7) { n % count } else { count })
            .collect();
        let factors = (0..count).map(|factor| {
            let own = free
                .iter()
                .zip(&owners)
                .filter(|(_, owner)| [factor, count].contains(owner))
                .map(|(index, _)| *index);
            let indices: Vec<char> = own.chain(over.iter().copied()).collect();
            if self.chance(0.75) {
                self.full_read(element, &indices)
            } else {
                self.expression(element, &indices, depth)
            }
        });
        let factors: Vec<Term> = factors.collect();
        let (size, [a, b]) =
            (over.iter().map(|&index| self.size(index)).product(), [&factors[0], &factors[1]]);
        let sum = rounded(
            element,
            a.tracked.bound + b.tracked.bound,
            a.tracked.error + b.tracked.error,
            1,
        );
        let over = over.iter().map(char::to_string).collect::<Vec<_>>().join(", ");
        Some(match self.random.usize(..6) {
            0 => term(
                format!("sum[{over}](square({} - {}))", a.text, b.text),
                summed(element, times(element, sum, sum), size),
            ),
            1 if size > 0 && Class::Ordered.contains(element) => {
                term(format!("min[{over}]({} + {})", a.text, b.text), sum)
            }
            _ => {
                let tracked = factors[1..]
                    .iter()
                    .fold(a.tracked, |product, factor| times(element, product, factor.tracked));
                let texts: Vec<&str> = factors.iter().map(|factor| factor.text.as_str()).collect();
                term(format!("sum[{over}]({})", texts.join(" * ")), summed(element, tracked, size))
            }
        })
    }

    /// A form that keeps its index.
    fn along(&mut self, element: ElementType, free: &[char], depth: usize) -> Option<Term> {
        let index = (!free.is_empty()).then(|| self.pick(free))?;
        let size = self.size(index);
        match self.random.usize(..5) {
            0 => Some(self.cat(element, free, index, depth)),
            1 if element == I64 => {
                let sorted = self.pick(&[F32, F64, I8, Usize]);
                Some(term(
                    format!("argsort[{index}]({})", self.exact(sorted, free, depth).text),
                    Tracked::default(),
                ))
            }
            1 | 2 if element != Bool => {
                let inner = self.expression(element, free, depth);
                Some(term(
                    format!("cumsum[{index}]({})", inner.text),
                    summed(element, inner.tracked, size),
                ))
            }
            _ if Class::Float.contains(element) => {
                let Term { text, tracked } = self.expression(element, free, depth);
                let inexact = |bound: f64| {
                    rounded(
                        element,
                        bound,
                        4.0 * tracked.error
                            + 4.0 * epsilon(element.widened()) * (tracked.bound + 1.0),
                        size + 16,
                    )
                };
                let other = self.pick(free);
                Some(match self.random.usize(..4) {
                    0 => term(
                        format!("log_softmax[{index}]({text})"),
                        inexact(2.0 * tracked.bound + 16.0),
                    ),
                    1 => term(format!("softmax[{index}]({text})"), inexact(1.0)),
                    _ => term(
                        format!(
                            "softmax[{index}](if {index} {} {other} {{ {text} }} else {{ -INF }})",
                            self.pick(&["<=", "<", ">"])
                        ),
                        inexact(1.0),
                    ),
                })
            }
            _ => None,
        }
    }

    fn cat(&mut self, element: ElementType, free: &[char], index: char, depth: usize) -> Term {
        let others: Vec<char> = free.iter().copied().filter(|&other| other != index).collect();
        let (mut left, mut parts, mut tracked) = (self.size(index), Vec::new(), Tracked::default());
        while left > 0 || parts.is_empty() {
            let length = if parts.len() >= 2 { left } else { self.random.usize(..=left) };
            let part = if length == 1 {
                self.expression(element, &others, depth)
            } else {
                self.read_along(element, &others, index, length)
            };
            (left, tracked) = (left - length, wider(tracked, part.tracked));
            parts.push(part.text);
        }
        term(format!("cat[{index}]({})", parts.join(", ")), tracked)
    }
}

pub fn wider(a: Tracked, b: Tracked) -> Tracked {
    Tracked { bound: a.bound.max(b.bound), error: a.error.max(b.error) }
}

fn times(element: ElementType, a: Tracked, b: Tracked) -> Tracked {
    let (left, right) = (a.bound.max(1.0), b.bound.max(1.0));
    rounded(element, 2.0 * left * right, 2.0 * (left * b.error + right * a.error), 3)
}

pub fn summed(element: ElementType, term: Tracked, count: usize) -> Tracked {
    rounded(
        element,
        term.bound * count as f64,
        if count == 0 { 0.0 } else { term.error * count as f64 },
        count,
    )
}
