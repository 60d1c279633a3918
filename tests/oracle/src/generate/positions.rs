//! Random reads: operands made to fit their positions, and positions made to fit a tensor.

use indicial::ElementType::{self, *};
use num_complex::Complex64;

use super::{Generator, Operand, Term};
use crate::dense::Dense;
use crate::scalar::Scalar;
use crate::tracked::FRESH;

impl Generator<'_> {
    /// Adds an operand with values from `range`, and returns its name.
    pub fn operand(
        &mut self,
        element: ElementType,
        shape: Vec<usize>,
        range: std::ops::Range<i64>,
    ) -> String {
        let count = shape.iter().product::<usize>();
        // Data that repeat along the first axis are later given a stride of 0.
        let period = if !self.is_smooth && self.chance(0.1) {
            shape.iter().skip(1).product()
        } else {
            count
        };
        let mut value = || {
            let [real, imaginary] = [0, 1].map(|_| self.random.i64(range.clone()));
            match element {
                Bool => Scalar::Bool(real > 0),
                F64 if self.is_smooth => Scalar::Float(4.0 * self.random.f64() - 2.0),
                ComplexF32 | ComplexF64 => {
                    Scalar::Complex(Complex64::new(real as f64, imaginary as f64))
                }
                _ => Scalar::Integer(real.into()).cast(element),
            }
        };
        let values: Vec<Scalar> = (0..period).map(|_| value()).collect();
        let name = format!("x{}", self.operands.len());
        let values = values.into_iter().cycle().take(count).collect();
        let dense = Dense { element, shape, values };
        self.operands.push(Operand { name: name.clone(), dense, tracked: FRESH });
        name
    }

    /// Some of the `free` indices, in any order.
    pub fn some_of(&mut self, free: &[char]) -> Vec<char> {
        let mut chosen: Vec<char> = free.iter().copied().filter(|_| self.chance(0.75)).collect();
        if self.chance(0.4) {
            self.random.shuffle(&mut chosen);
        }
        chosen
    }

    pub fn read(&mut self, element: ElementType, free: &[char]) -> Term {
        let earlier: Vec<usize> =
            (0..self.named.len()).filter(|&n| self.named[n].element == element).collect();
        if earlier.is_empty() || self.chance(0.35) {
            return self.fresh_read(element, free);
        }
        let chosen = self.pick(&earlier);
        let named = self.named[chosen].clone();
        let positions: Option<Vec<String>> =
            named.shape.iter().map(|&length| self.position_on(length, free, true)).collect();
        match positions {
            Some(positions) => Term {
                text: format!("{}[{}]", named.name, positions.join(", ")),
                tracked: named.tracked,
            },
            None => self.fresh_read(element, free),
        }
    }

    pub fn fresh_read(&mut self, element: ElementType, free: &[char]) -> Term {
        let chosen = self.some_of(free);
        self.full_read(element, &chosen)
    }

    /// A new operand, read with every one of the `indices`.
    pub fn full_read(&mut self, element: ElementType, indices: &[char]) -> Term {
        let mut left = indices.to_vec();
        if self.chance(0.3) {
            self.random.shuffle(&mut left);
        }
        let (is_plain, is_padded) = (self.chance(0.55), self.chance(0.25));
        let (mut positions, mut shape) = (Vec::new(), Vec::new());
        while !left.is_empty() {
            let index = left.remove(0);
            let (text, length) = if is_plain {
                (index.to_string(), self.size(index))
            } else {
                self.new_position(index, &mut left, is_padded, true)
            };
            positions.push(text);
            shape.push(length);
        }
        let name = self.operand(element, shape, -3..4);
        let text = match (positions.is_empty() && self.chance(0.5), is_padded && !is_plain) {
            (true, _) => name,
            (_, true) if self.is_smooth && self.chance(0.3) => {
                format!(
                    "pad({name}[{}], {})",
                    positions.join(", "),
                    self.fresh_read(element, &[]).text
                )
            }
            (_, true) => format!(
                "pad({name}[{}], {})",
                positions.join(", "),
                if element == Bool { "true" } else { "1" }
            ),
            _ => format!("{name}[{}]", positions.join(", ")),
        };
        Term { text, tracked: FRESH }
    }

    /// A new operand in which `index` stands alone on an axis of this length.
    pub fn read_along(
        &mut self,
        element: ElementType,
        others: &[char],
        index: char,
        length: usize,
    ) -> Term {
        let mut axes: Vec<(char, usize)> =
            self.some_of(others).into_iter().map(|other| (other, self.size(other))).collect();
        axes.insert(self.random.usize(..=axes.len()), (index, length));
        let name = self.operand(element, axes.iter().map(|axis| axis.1).collect(), -3..4);
        Term {
            text: format!(
                "{name}[{}]",
                axes.iter().map(|axis| axis.0.to_string()).collect::<Vec<_>>().join(", ")
            ),
            tracked: FRESH,
        }
    }

    /// A position with `index` and perhaps one more of those `left`, and an axis that it fits.
    /// It may repeat elements only if `may_overlap`.
    pub fn new_position(
        &mut self,
        index: char,
        left: &mut Vec<char>,
        is_padded: bool,
        may_overlap: bool,
    ) -> (String, usize) {
        let (size, step, offset) =
            (self.size(index), self.random.usize(1..4), self.random.usize(..3));
        let edge = self.pick(&["wrap", "clamp", "reflect"]);
        match self.random.usize(..12) {
            0 => (format!("rev({index})"), size),
            1 if is_padded => (format!("{step} * {index} - {offset}"), size),
            1 => (
                format!(
                    "{step} * {index} + {{{}}}",
                    self.operand(Usize, Vec::new(), offset as i64..offset as i64 + 1)
                ),
                step * size + offset + 1,
            ),
            2 => (format!("{} - {index}", size + offset), size + offset + 1),
            3 if !left.is_empty() => {
                let inner = left.remove(0);
                let split = size * self.size(inner);
                if offset == 0 {
                    (format!("({index}, {inner})"), split)
                } else {
                    (format!("({index}, {inner}) + {offset}"), split + offset + 1)
                }
            }
            4 | 5 if !left.is_empty() && may_overlap => {
                let inner = left.remove(0);
                match self.random.usize(..3) {
                    0 => (format!("{edge}({index} + {inner} - {offset})"), size + 1),
                    _ if is_padded => (format!("{index} + {inner} - {offset}"), size),
                    _ => {
                        (format!("{step} * {index} + {inner}"), step * size + self.size(inner) + 1)
                    }
                }
            }
            6 if may_overlap => (
                format!("{edge}({step} * {index} - {})", self.random.usize(..5)),
                self.random.usize(1..size + 3),
            ),
            7 | 8 => {
                let length = self.random.usize(1..2 * size + 3);
                (self.gather(length, &[index], is_padded), length)
            }
            10 if size > 0 => {
                let part = match self.chance(0.5) {
                    true => offset.to_string(),
                    false => format!("{{{}}}", self.operand(U8, Vec::new(), 0..offset as i64 + 1)),
                };
                let split = self.pick(&["(#, @)", "(@, #)"]).replace('#', &part);
                (split.replace('@', &index.to_string()), size * (offset + step))
            }
            9 => (format!("{index} / {step}"), size / step + 1),
            _ => (index.to_string(), size),
        }
    }

    fn gather(&mut self, length: usize, indices: &[char], may_leave: bool) -> String {
        let spill = i64::from(may_leave || self.may_fault && self.chance(0.3));
        let (element, shape) = (
            self.pick(&[I64, I32, U32, Usize, I16]),
            indices.iter().map(|&index| self.size(index)).collect(),
        );
        let ids = self.operand(element, shape, -spill..length.min(30_000) as i64 + spill);
        format!("{ids}[{}]", indices.iter().map(char::to_string).collect::<Vec<_>>().join(", "))
    }

    /// A position on an existing axis, if one can be had.
    pub fn position_on(
        &mut self,
        length: usize,
        free: &[char],
        may_overlap: bool,
    ) -> Option<String> {
        let alike: Vec<char> =
            free.iter().copied().filter(|&index| self.size(index) == length).collect();
        let splits: Vec<(char, char)> = free
            .iter()
            .flat_map(|&a| free.iter().map(move |&b| (a, b)))
            .filter(|&(a, b)| a != b && self.size(a) * self.size(b) == length)
            .collect();
        let shorter: Vec<char> =
            free.iter().copied().filter(|&index| self.size(index) < length).collect();
        Some(match self.random.usize(..10) {
            0 if !alike.is_empty() => format!("rev({})", self.pick(&alike)),
            0..=7 if !alike.is_empty() => self.pick(&alike).to_string(),
            0..=7 if !splits.is_empty() => {
                let (outer, inner) = self.pick(&splits);
                format!("({outer}, {inner})")
            }
            _ if length == 0 => return None,
            0..=3 if !shorter.is_empty() => {
                format!("{} + {}", self.pick(&shorter), self.random.usize(..2))
            }
            0..=8 if !free.is_empty() && may_overlap => {
                format!("{}({} - 1)", self.pick(&["wrap", "clamp", "reflect"]), self.pick(free))
            }
            0..=6 => self.pick(&["0", "-1"]).to_owned(),
            _ => {
                let indices = self.some_of(free);
                self.gather(length, &indices, false)
            }
        })
    }
}
