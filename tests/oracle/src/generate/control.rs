//! Random ranges and loops.

use indicial::ElementType::{self, *};
use indicial_ir::Class;

use super::{Generator, Named, Term, term};
use crate::tracked::{FRESH, Tracked, summed};

/// `@` is an index further out. These have a value whenever their index has one.
const FULL_RANGES: [&str; 5] = ["..=@", "..@ + 2", "..=2 * @", "-1..", "..3"];
const RANGES: [&str; 11] = [
    "1..",
    "..-1",
    "1..-1",
    "2..1",
    "..@",
    "@..",
    "@ + 1..",
    "@ - 2..=@",
    "@ - 1..@ + 5",
    "..=@ / 2",
    "3 - @..7",
];

impl Generator<'_> {
    /// Those indices, and then the loops'.
    pub fn and_steps(&self, indices: &[char]) -> Vec<char> {
        indices.iter().copied().chain(self.steps.iter().map(|step| step.0)).collect()
    }

    /// An index where it is introduced, at times with a range in terms of the `outer` ones.
    pub fn perhaps_ranged(&mut self, index: char, outer: &[char], may_be_empty: bool) -> String {
        if !self.has_control || self.chance(0.6) {
            return index.to_string();
        }
        let outer: Vec<_> = outer
            .iter()
            .copied()
            .filter(|own| *own != index && !self.lines.contains(own))
            .collect();
        let other = (!outer.is_empty()).then(|| self.pick(&outer));
        self.ranged.extend([index].into_iter().chain(other));
        let range = match other {
            _ if may_be_empty && self.chance(0.3) => {
                let [start, end] = [0, 1].map(|_| self.bound_from_data(self.size(index), other));
                self.pick(&["#..", "..$", "#..$", "#..$"]).replace('#', &start).replace('$', &end)
            }
            _ => {
                let range = self.pick(if may_be_empty && self.size(index) > 1 {
                    &RANGES
                } else {
                    &FULL_RANGES[..]
                });
                range.replace('@', &other.map_or("1".to_owned(), String::from))
            }
        };
        format!("{index} in {range}")
    }

    fn bound_from_data(&mut self, size: usize, key: Option<char>) -> String {
        let is_full = self.indices.iter().all(|own| own.1 > 0);
        let spill = i64::from(self.may_fault && is_full && self.chance(0.3));
        let (element, shape) =
            (self.pick(&[I64, I32, Usize, I16]), key.iter().map(|&own| self.size(own)).collect());
        let table = self.operand(element, shape, -spill..size.min(30_000) as i64 + 1 + spill);
        format!("{table}[{}]", key.map_or(String::new(), String::from))
    }

    /// Gives ranges to some of the indices that stand alone among a write's positions.
    pub fn range_some(&mut self, positions: &mut [String]) {
        let mut outer = self.and_steps(&[]);
        for n in 0..positions.len() {
            let alone =
                self.indices.iter().map(|own| own.0).find(|own| positions[n] == own.to_string());
            let has = |index: char, text: &String| {
                text.split(|own: char| !own.is_alphanumeric()).any(|word| word == index.to_string())
            };
            if let Some(index) =
                alone.filter(|&own| !positions[..n].iter().any(|text| has(own, text)))
            {
                positions[n] = self.perhaps_ranged(index, &outer, true);
                outer.push(index);
            }
        }
    }

    pub fn ranged_reducer(
        &mut self,
        element: ElementType,
        free: &[char],
        index: char,
        depth: usize,
    ) -> Term {
        let (inner, size) = ([free, &[index]].concat(), self.size(index));
        let name = match self.random.usize(..5) {
            _ if element == Bool => self.pick(&["any", "all"]),
            0 | 1 if size > 0 && element == I64 => self.pick(&["argmax", "argmin"]),
            0 | 1 if size > 0 && Class::Ordered.contains(element) => self.pick(&["max", "min"]),
            2 if Class::Integer.contains(element) => "prod",
            2 if size > 0 && element == F64 => self.pick(&["mean", "logsumexp"]),
            _ => "sum",
        };
        let is_full = self.indices.iter().all(|own| own.1 > 0);
        let has_identity = ["any", "all", "prod", "sum"].contains(&name);
        let may_fault = self.may_fault && is_full && name.starts_with(['a', 'm']) && name != "mean";
        let mut header = self.perhaps_ranged(index, free, has_identity || may_fault);
        // A constant range that is empty is a mistake in the sizes, and no fault of the data.
        let is_constant =
            header.split_once(" in ").is_some_and(|own| !own.1.contains(char::is_alphabetic));
        if may_fault && !has_identity && is_constant {
            header = self.perhaps_ranged(index, free, false);
        }
        let Term { text, tracked } = match name {
            "argmax" | "argmin" => {
                let searched = self.pick(&[F32, F64, I32]);
                Term { tracked: Tracked::default(), ..self.exact(searched, &inner, depth) }
            }
            _ => self.expression(element, &inner, depth),
        };
        let tracked = match name {
            "sum" => summed(element, tracked, size),
            "mean" | "logsumexp" => summed(
                element,
                Tracked { bound: tracked.bound + 16.0, error: tracked.error + 1e-15 },
                size,
            ),
            _ => tracked,
        };
        term(format!("{name}[{header}]({text})"), tracked)
    }

    /// An expression. In a loop it is exact and small, or else smooth, however often it is fed back.
    pub fn settled(&mut self, element: ElementType, free: &[char], depth: usize) -> Term {
        match element {
            _ if self.steps.is_empty() || !Class::Fractional.contains(element) => {
                self.expression(element, free, depth)
            }
            _ if self.is_smooth => {
                term(format!("tanh({})", self.expression(element, free, depth).text), FRESH)
            }
            _ if element.is_complex() => self.fresh_read(element, free),
            _ => term(format!("clamp({}, -3, 3)", self.exact(element, free, depth).text), FRESH),
        }
    }

    /// A loop over the first of the `unused` indices, after a state for it.
    pub fn repetition(&mut self, element: ElementType, unused: &[(char, usize)]) -> String {
        let ((index, size), mut state) = (unused[0], String::new());
        if self.chance(0.7) {
            let (left, name) = (self.left(), self.new_name());
            let first = self.full_read(element, &left).text;
            let (shape, axes) = (left.iter().map(|&own| self.size(own)).collect(), join(&left));
            state = format!("let mut {name}[{axes}] = {first};\n");
            self.named.push(Named { name, element, shape, tracked: FRESH, is_writable: true });
        }
        let outer = self.steps.last().copied().filter(|outer| outer.1 <= size + 1);
        let range = match (self.random.usize(..10), outer) {
            (0, _) => format!("..{}", self.bound_from_data(size, None)),
            (1, _) => format!("{}..", self.bound_from_data(size, outer.map(|own| own.0))),
            (2 | 3, _) if size > 0 => self.pick(&["1..", "..-1"]).to_owned(),
            (4..=6, Some((outer, _))) => {
                self.pick(&["..@", "@.."]).replace('@', &outer.to_string())
            }
            _ => "..".to_owned(),
        };
        let range = if self.chance(0.3) { format!("({range}).rev()") } else { range };
        self.steps.push((index, size));
        let (known, mut body) = (self.named.len(), Vec::new());
        for _ in 0..self.random.usize(1..4) {
            body.push(match self.random.usize(..6) {
                0 if unused.len() > 1 => self.repetition(element, &unused[1..]),
                1 | 2 => self.local(element),
                _ => self.write(element),
            });
        }
        let stored = (self.steps.len() == 1 && self.chance(0.4)).then(|| {
            let (mut left, depth) = (self.left(), self.random.usize(..2));
            let value = self.settled(element, &self.and_steps(&left), depth);
            left.insert(self.random.usize(..=left.len()), index);
            (left.iter().map(|&own| self.size(own)).collect(), join(&left), value)
        });
        self.steps.pop();
        self.ranged.clear();
        // The body's locals end with it.
        let later = self.named.split_off(known);
        self.named.extend(later.into_iter().filter(|named| !named.name.starts_with('t')));
        let body = body.join("\n");
        let Some((shape, axes, Term { text, tracked })) = stored else {
            return format!("{state}for {index} in {range} {{\n{body}\n}};");
        };
        let name = self.new_name();
        self.named.push(Named { name: name.clone(), element, shape, tracked, is_writable: false });
        format!("{state}let {name}[{axes}] = for {index} in {range} {{\n{body}\n{text}\n}};")
    }
}

fn join(indices: &[char]) -> String {
    indices.iter().map(char::to_string).collect::<Vec<_>>().join(", ")
}
