//! Random reducers, products, scans and `cat`s.

use indicial::ElementType::{self, *};
use indicial_ir::Class;

use super::{Generator, Term, near_one, term};
use crate::tracked::{Tracked, epsilon, rounded, summed, times, wider};

impl Generator<'_> {
    fn unused(&mut self, free: &[char]) -> Option<char> {
        let unused: Vec<char> = self
            .indices
            .iter()
            .map(|index| index.0)
            .filter(|index| !free.contains(index) && !self.bound.contains(index))
            .collect();
        (!unused.is_empty()).then(|| self.pick(&unused))
    }

    pub fn reducer(&mut self, element: ElementType, free: &[char], depth: usize) -> Option<Term> {
        let index = self.unused(free)?;
        if self.has_control && self.chance(0.7) {
            return Some(self.ranged_reducer(element, free, index, depth));
        }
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
            4 if size > 0 && Class::Float.contains(element) && self.chance(0.5) => {
                let spread = rounded(element, 2.0 * tracked.bound, 2.0 * tracked.error, 1);
                let squares = times(element, spread, spread);
                let variance =
                    rounded(element, squares.bound, 2.0 * squares.error + f64::MIN_POSITIVE, size);
                match self.is_smooth && self.chance(0.5) {
                    true => {
                        return Some(term(
                            format!("std[{index}]({index} as f64 + {text})"),
                            variance,
                        ));
                    }
                    false => ("var", variance),
                }
            }
            _ => ("sum", summed(element, tracked, size)),
        };
        Some(term(format!("{name}[{index}]({text})"), tracked))
    }

    /// A contraction, a distance or a min-plus product.
    pub fn product(&mut self, element: ElementType, free: &[char], depth: usize) -> Option<Term> {
        let mut over = vec![self.unused(free).filter(|_| element != Bool)?];
        if self.chance(0.3) {
            over.extend(self.unused(&[free, &over].concat()));
        }
        let header: Vec<_> =
            over.iter().map(|&own| self.perhaps_ranged(own, free, false)).collect();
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
            if factor > 0 && self.chance(0.15) {
                self.full_read(element.real(), &indices)
            } else if self.chance(0.75) {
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
        let over = header.join(", ");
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
    pub fn along(&mut self, element: ElementType, free: &[char], depth: usize) -> Option<Term> {
        let index = (!free.is_empty()).then(|| self.pick(free))?;
        if self.ranged.contains(&index) || self.steps.iter().any(|step| step.0 == index) {
            return None;
        }
        let outer = self.lines.len();
        self.lines.push(index);
        let made = self.along_index(element, free, index, depth);
        self.lines.truncate(outer);
        made
    }

    fn along_index(
        &mut self,
        element: ElementType,
        free: &[char],
        index: char,
        depth: usize,
    ) -> Option<Term> {
        let size = self.size(index);
        match self.random.usize(..8) {
            0 => Some(self.cat(element, free, index, depth)),
            5 | 6 if Class::Ordered.contains(element) => {
                let Term { text, tracked } = self.expression(element, free, depth);
                Some(match self.pick(&["cummax", "cummin", "sort", "cumprod"]) {
                    "cumprod" if self.is_smooth && element == F64 => {
                        term(format!("cumprod[{index}]{}", near_one(&text)), tracked)
                    }
                    "cumprod" if Class::Float.contains(element) => {
                        let signs = format!(
                            "if {} < 0 {{ -1 }} else {{ 1 as {element} }}",
                            self.exact(element, free, 0).text
                        );
                        term(
                            format!("cumprod[{index}]({signs})"),
                            Tracked { bound: 1.0, error: 0.0 },
                        )
                    }
                    name => term(format!("{name}[{index}]({text})"), tracked),
                })
            }
            7 if Class::Ordered.contains(element) => self.top(element, free, index, depth),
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
                let header = self.perhaps_ranged(index, free, true);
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
                    _ if header.len() > 1 => {
                        term(format!("softmax[{header}]({text})"), inexact(1.0))
                    }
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

    fn top(
        &mut self,
        element: ElementType,
        free: &[char],
        along: char,
        depth: usize,
    ) -> Option<Term> {
        let over = self.unused(free).filter(|&over| self.size(over) >= self.size(along))?;
        let inner: Vec<char> =
            free.iter().map(|&own| if own == along { over } else { own }).collect();
        let (name, Term { text, tracked }) = if element == I64 && self.chance(0.7) {
            let ranked = self.pick(&[F32, F64, I16, U64]);
            ("argtop", Term { tracked: Tracked::default(), ..self.exact(ranked, &inner, depth) })
        } else {
            ("top", self.expression(element, &inner, depth))
        };
        Some(term(format!("{name}[{over} -> {along}]({text})"), tracked))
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
