//! Operations on bits, and random numbers.

use indicial::ElementType::{self, *};

use super::{Generator, Term, term};
use crate::tracked::{Tracked, epsilon};

const INTEGERS: [ElementType; 9] = [I8, U8, I16, U16, I32, U32, I64, U64, Usize];

impl Generator<'_> {
    fn any_integer(&mut self, free: &[char], depth: usize) -> String {
        let element = self.pick(&INTEGERS);
        self.expression(element, free, depth).text
    }

    /// For an integer or a `bool`.
    pub fn bitwise(&mut self, element: ElementType, free: &[char], depth: usize) -> Term {
        let left = self.expression(element, free, depth).text;
        let text = match self.random.usize(..if element == Bool { 3 } else { 7 }) {
            0 => format!("(!{left})"),
            1 | 2 => {
                let right = self.expression(element, free, depth / 2).text;
                format!("({left} {} {right})", self.pick(&["&", "|", "^"]))
            }
            3 => format!("({left} {} {})", self.pick(&["<<", ">>"]), self.random.i32(-2..70)),
            4 | 5 => format!("({left} {} {})", self.pick(&["<<", ">>"]), self.any_integer(free, 0)),
            _ => {
                let count = self.pick(&["count_ones", "leading_zeros", "trailing_zeros"]);
                format!("({count}({left}) as {element})")
            }
        };
        term(text, Tracked::default())
    }

    /// For a real float.
    pub fn drawn(&mut self, element: ElementType, free: &[char], depth: usize) -> Term {
        let indices = self.some_of(free).into_iter().map(String::from);
        let keys: Vec<_> = [self.any_integer(free, depth / 2)].into_iter().chain(indices).collect();
        // Later arithmetic takes a value with no error to be a whole number.
        let (name, tracked) = match self.chance(0.5) {
            true => ("uniform", Tracked { bound: 1.0, error: f64::MIN_POSITIVE }),
            false => ("normal", Tracked { bound: 8.0, error: 32.0 * epsilon(element) }),
        };
        term(format!("({name}({}) * (1 as {element}))", keys.join(", ")), tracked)
    }
}
