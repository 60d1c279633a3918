//! Random blocks: a header that sizes every index, locals and writes, and a result.

use fastrand::Rng;
use indicial::ElementType;
use indicial_ir::Class;

use super::{Generator, Named, Operand, Program, near_one};
use crate::tracked::{FRESH, Tracked, repeated, total, wider};

/// Nothing, one, and either side of each vector width, tile and block.
const SIZES: [usize; 26] = [
    0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 15, 16, 17, 25, 31, 33, 49, 63, 64, 65, 130, 257, 520,
    1100,
];

/// A generator, and the lines of a block up to its result, whose element type is also given.
fn opening(
    random: &mut Rng,
    points: usize,
    [is_smooth, has_control]: [bool; 2],
) -> (Generator<'_>, Vec<String>, ElementType) {
    let names = &['i', 'j', 'k', 'l', 'm'][..random.usize(1..=5).max(random.usize(1..=4))];
    let mut room = points;
    let mut indices: Vec<(char, usize)> = Vec::new();
    for (n, &name) in names.iter().enumerate() {
        let fitting: Vec<usize> = SIZES.into_iter().filter(|&size| size <= room).collect();
        let is_long = n + 1 == names.len() && random.bool();
        let size = match indices.last() {
            _ if is_long => random.usize(room / 2..=room),
            Some(&(_, earlier)) if earlier <= room && random.u8(..4) == 0 => earlier,
            _ => fitting[random.usize(..fitting.len())],
        };
        room /= size.max(1);
        indices.push((name, size));
    }
    let steps = if has_control {
        vec![('s', random.usize(..6)), ('t', random.usize(1..4))]
    } else {
        Vec::new()
    };
    let header: Vec<String> =
        indices.iter().chain(&steps).map(|(name, size)| format!("{name} = {size}")).collect();
    let may_fault = !is_smooth && random.u8(..10) == 0;
    let mut generator =
        Generator { may_fault, has_control, ..Generator::new(random, indices, is_smooth) };
    let usual = if is_smooth { ElementType::F64 } else { generator.element() };
    let mut lines = vec![format!("<{}>", header.join(", "))];
    for _ in 0..generator.random.usize(..5) {
        let element = if generator.chance(0.8) { usual } else { generator.element() };
        lines.push(if has_control && generator.chance(0.5) {
            generator.repetition(element, &steps)
        } else if generator.chance(0.6) {
            generator.local(element)
        } else {
            generator.write(element)
        });
    }
    (generator, lines, usual)
}

/// A block that ends with `let loss = ..;`, in which every earlier `f64` tensor has a part.
pub fn loss(random: &mut Rng, points: usize, has_control: bool) -> Program {
    let (mut generator, mut lines, element) = opening(random, points, [true, has_control]);
    lines.push(generator.local(element));
    let parts = generator.named.clone().into_iter().filter(|named| named.element == element);
    let parts: Vec<_> = parts
        .map(|named| {
            let weights = generator.operand(element, named.shape.clone(), 0..1);
            let at = all_positions(named.shape.len());
            lines.push(format!("let weighed_{0} = {0}{at} * {weights}{at};", named.name));
            format!("weighed_{}", named.name)
        })
        .collect();
    lines.push(format!("let loss = {};", parts.join(" + ")));
    Program { source: lines.join("\n"), operands: generator.operands, results: Vec::new() }
}

/// `[a0, a1, ..]`.
pub fn all_positions(rank: usize) -> String {
    format!("[{}]", (0..rank).map(|axis| format!("a{axis}")).collect::<Vec<_>>().join(", "))
}

pub fn program(random: &mut Rng, points: usize, has_control: bool) -> Program {
    let (mut generator, mut lines, usual) = opening(random, points, [false, has_control]);
    let locals: Vec<Named> =
        generator.named.iter().filter(|named| named.name.starts_with('t')).cloned().collect();
    let results = if !locals.is_empty() && generator.chance(0.3) {
        let returned = [0, 1].map(|_| &locals[generator.random.usize(..locals.len())]);
        lines.push(format!("({}, {})", returned[0].name, returned[1].name));
        returned.iter().map(|named| named.tracked).collect()
    } else {
        let (definition, _, tracked) = generator.definition(usual);
        lines.push(definition);
        vec![tracked]
    };
    let Generator { mut operands, named, .. } = generator;
    for Operand { name, tracked, .. } in &mut operands {
        *tracked =
            named.iter().find(|named| named.name == *name).map_or(*tracked, |named| named.tracked);
    }
    Program { source: lines.join("\n"), operands, results }
}

impl Generator<'_> {
    pub(super) fn left(&mut self) -> Vec<char> {
        let all: Vec<char> = self.indices.iter().map(|index| index.0).collect();
        let mut left = self.some_of(&all);
        if left.len() == all.len() && self.chance(0.6) {
            left.remove(self.random.usize(..left.len()));
        }
        left
    }

    /// `[axes] = value`, its shape, and what it satisfies.
    fn definition(&mut self, element: ElementType) -> (String, Vec<usize>, Tracked) {
        let left = self.left();
        let (mut axes, mut shape, mut rest) = (Vec::new(), Vec::new(), &left[..]);
        while !rest.is_empty() {
            let (merged, later) =
                rest.split_at(if rest.len() > 1 && self.chance(0.15) { 2 } else { 1 });
            axes.push(if let [outer, inner] = merged {
                format!("({outer}, {inner})")
            } else {
                let outer = self.and_steps(&left[..left.len() - rest.len()]);
                self.perhaps_ranged(merged[0], &outer, true)
            });
            shape.push(merged.iter().map(|&index| self.size(index)).product());
            rest = later;
        }
        let depth = self.random.usize(..4);
        let value = self.expression(element, &self.and_steps(&left), depth);
        self.ranged.clear();
        (format!("[{}] = {}", axes.join(", "), value.text), shape, value.tracked)
    }

    pub(super) fn local(&mut self, element: ElementType) -> String {
        let (definition, shape, tracked) = self.definition(element);
        let (name, is_writable) = (self.new_name(), self.chance(0.25));
        self.named.push(Named { name: name.clone(), element, shape, tracked, is_writable });
        format!("let {}{name}{definition};", if is_writable { "mut " } else { "" })
    }

    pub(super) fn write(&mut self, element: ElementType) -> String {
        let operator = match element {
            ElementType::Bool => "=",
            _ if Class::Ordered.contains(element) && self.chance(0.2) => {
                self.pick(&["max=", "min="])
            }
            _ if self.is_smooth || Class::Integer.contains(element) => {
                self.pick(&["=", "+=", "-=", "*=", "/="])
            }
            _ => self.pick(&["=", "+=", "-="]),
        };
        let is_bounded =
            !self.steps.is_empty() && !self.is_smooth && Class::Fractional.contains(element);
        let operator = if is_bounded && !operator.starts_with('m') { "=" } else { operator };
        let (target, mut positions) = self.target(element, operator != "=");
        self.range_some(&mut positions);
        let text = format!("{}[{}]", self.named[target].name, positions.join(", "));
        let words: Vec<&str> = text.split(|symbol: char| !symbol.is_alphanumeric()).collect();
        let left: Vec<char> = self
            .indices
            .iter()
            .map(|index| index.0)
            .filter(|index| words.contains(&index.to_string().as_str()))
            .collect();
        let depth = self.random.usize(..3);
        let given = if operator != "=" && self.chance(0.2) { element.real() } else { element };
        let mut value = self.settled(given, &self.and_steps(&left), depth);
        self.ranged.clear();
        if ["*=", "/="].contains(&operator) && element == ElementType::F64 {
            value.text = near_one(&value.text);
        } else if operator == "/=" && !self.may_fault {
            value.text = format!("max({}, 1)", value.text);
        }

        let (old, repeats) =
            (self.named[target].tracked, left.iter().map(|&index| self.size(index)).product());
        let added = repeated(value.tracked, repeats);
        let all = Tracked { bound: old.bound + added.bound, error: old.error + added.error };
        let new = total(element, all, repeats);
        self.named[target].tracked =
            if ["=", "max=", "min="].contains(&operator) { wider(old, value.tracked) } else { new };
        format!("{text} {operator} {};", value.text)
    }

    /// An earlier tensor or a new operand, and positions in it.
    fn target(&mut self, element: ElementType, may_overlap: bool) -> (usize, Vec<String>) {
        let mut left = self.left();
        if !self.steps.is_empty() && self.chance(0.6) {
            left = self.and_steps(&left);
        }
        let earlier: Vec<usize> = (0..self.named.len())
            .filter(|&n| self.named[n].is_writable && self.named[n].element == element)
            .collect();
        if !earlier.is_empty() && self.chance(0.7) {
            let target = self.pick(&earlier);
            let positions = self.named[target]
                .shape
                .clone()
                .into_iter()
                .map(|length| self.position_on(length, &left, may_overlap));
            if let Some(positions) = positions.collect() {
                return (target, positions);
            }
        }
        let (mut positions, mut shape) = (Vec::new(), Vec::new());
        while !left.is_empty() {
            let index = left.remove(0);
            let (text, length) = if self.chance(0.5) {
                (index.to_string(), self.size(index))
            } else {
                self.new_position(index, &mut left, false, may_overlap)
            };
            positions.push(text);
            shape.push(length);
        }
        let name = self.operand(element, shape.clone(), -3..4);
        self.named.push(Named { name, element, shape, tracked: FRESH, is_writable: true });
        (self.named.len() - 1, positions)
    }
}
