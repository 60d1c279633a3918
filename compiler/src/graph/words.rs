//! Words: 32 bits that hold several short elements as their *fields*, and the dot products of those.

use indicial_ir::ElementType;

use super::{ComputeType, ExprId, Exprs, Graph, Kind, Primitive, Sizes, Value, ValueId};

pub const WORD_BYTES: usize = 4;

/// The sum of the products of two words' fields. Those of integers wrap, and so are exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dot {
    /// Four `u8`s by four `i8`s.
    MixedBytes,
    SignedBytes,
    /// As `MixedBytes`, but the `u8`s are below 128, so a pair of products fits an `i16`.
    SmallBytes,
    /// Two `i16`s by two `i16`s.
    Shorts,
    /// Its words are `F32`s. It may flush subnormals.
    Bf16,
}

impl Dot {
    pub fn fields(self) -> usize {
        if matches!(self, Self::Shorts | Self::Bf16) { 2 } else { 4 }
    }

    pub fn name(self) -> &'static str {
        ["dot_u8_i8", "dot_i8", "dot_u7_i8", "dot_i16", "dot_bf16"][self as usize]
    }
}

/// A set of dot products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dots(u8);

impl Dots {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u8::MAX);
    /// What `vpmaddubsw` and `vpmaddwd` give.
    pub const AVX2: Self = Self::NONE.with(Dot::SmallBytes, true).with(Dot::Shorts, true);

    pub const fn with(self, dot: Dot, is_present: bool) -> Self {
        Self(self.0 | (is_present as u8) << dot as u8)
    }

    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn contains(self, dot: Dot) -> bool {
        self.0 >> dot as u8 & 1 == 1
    }
}

/// How a view lies over an operand. It has the operand's strides, and at each position the word that
/// starts there. So its words overlap, and need not be aligned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WordView {
    /// Of the operand.
    pub element: ElementType,
    /// The operand's contiguous axis, which in the view ends with the last whole word.
    pub axis: usize,
}

impl WordView {
    pub fn fields(self) -> usize {
        WORD_BYTES / self.element.bytes()
    }

    /// The operand's shape, given the view's.
    pub fn source_shape(self, shape: &[usize]) -> Sizes {
        let mut shape = Sizes::from_slice(shape);
        shape[self.axis] += self.fields() - 1;
        shape
    }
}

impl Graph {
    /// The words of an operand that no stage writes, and that has a whole one along `axis`.
    pub fn view_words(&mut self, operand: ValueId, axis: usize) -> ValueId {
        let mut value = self.value(operand).clone();
        let view = WordView { element: value.element, axis };
        let is_known = |id: &ValueId| {
            self.word_views.get(id) == Some(&view) && self.value(*id).home == value.home
        };
        if let Some(known) = self.ids().find(is_known) {
            return known;
        }
        value.shape[axis] -= view.fields() - 1;
        let id = self.push(Value { element: ComputeType::of(view.element).element(), ..value });
        self.word_views.insert(id, view);
        if let Some(counting) = &mut self.counting {
            counting.axes.extend(counting.axes.get(&operand).map(|&axes| (id, axes)));
        }
        id
    }
}

impl Exprs {
    /// Whether it is only dot products, each added to the ones before.
    pub fn is_chain_of_dots(&self, id: ExprId) -> bool {
        match &self[id].kind {
            Kind::Apply(Primitive::DotAdd(_), arguments) => self.is_chain_of_dots(arguments[2]),
            kind => matches!(kind, Kind::Apply(Primitive::Dot(_), _)),
        }
    }
}
