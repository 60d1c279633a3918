//! Builds the size program, sharing equal steps and folding literal ones.

use std::collections::HashMap;

use indicial_ir::{Extent, Rule, Size, SizeId, SizeOp, Sizes, Source};
use proc_macro2::Span;

#[derive(Default)]
pub struct SizeBuilder {
    sizes: Sizes,
    known: HashMap<Size, SizeId>,
    spans: Vec<Vec<Span>>,
}

impl SizeBuilder {
    pub fn step(&mut self, step: Size) -> SizeId {
        *self.known.entry(step).or_insert_with(|| {
            self.sizes.steps.push(step);
            SizeId::new(self.sizes.steps.len() - 1)
        })
    }

    pub fn literal(&mut self, value: i128) -> SizeId {
        self.step(Size::Literal(value))
    }

    pub fn as_literal(&self, id: SizeId) -> Option<i128> {
        match self.sizes.steps[id.get()] {
            Size::Literal(value) => Some(value),
            _ => None,
        }
    }

    pub fn op(&mut self, op: SizeOp, a: SizeId, b: SizeId) -> SizeId {
        use SizeOp::{Add, Div, Either, FloorDiv, Max, Min, Mul, Or, Sub, UnlessZero};
        let (left, right) = (self.as_literal(a), self.as_literal(b));
        if let (Some(left), Some(right)) = (left, right)
            && let Extent::Known(value) = op.apply(Extent::Known(left), Extent::Known(right))
        {
            return self.literal(value);
        }
        match (op, left, right) {
            (Add | Sub, _, Some(0)) | (Mul | Div | FloorDiv, _, Some(1)) => a,
            (Either | Or, Some(_), _) => a,
            (Add, Some(0), _) | (Mul, Some(1), _) | (UnlessZero, Some(1..), _) => b,
            (Either, _, Some(_)) => b,
            (Either | Min | Max, ..) if a == b => a,
            _ => self.step(Size::Op(op, a, b)),
        }
    }

    /// `op` of a step and a number.
    pub fn with(&mut self, op: SizeOp, a: SizeId, b: i128) -> SizeId {
        let b = self.literal(b);
        self.op(op, a, b)
    }

    pub fn fold(&mut self, op: SizeOp, sizes: impl IntoIterator<Item = SizeId>) -> Option<SizeId> {
        sizes.into_iter().reduce(|a, b| self.op(op, a, b))
    }

    pub fn product(&mut self, sizes: impl IntoIterator<Item = SizeId>) -> SizeId {
        self.fold(SizeOp::Mul, sizes).unwrap_or_else(|| self.literal(1))
    }

    /// Requires `value >= 0`. Each `#` in the message stands for one of the `arguments`.
    pub fn require(&mut self, value: SizeId, span: Span, message: String, arguments: &[SizeId]) {
        if self.as_literal(value).is_none_or(|value| value < 0) {
            self.sizes.rules.push(Rule::NonNegative {
                value,
                message,
                arguments: arguments.to_vec(),
            });
            self.spans.push(vec![span]);
        }
    }

    /// Requires the sources to be equal.
    pub fn agree(&mut self, subject: String, all: impl IntoIterator<Item = (Source, Span)>) {
        let (mut sources, mut spans) = (Vec::<Source>::new(), Vec::new());
        for (source, span) in all {
            if sources.iter().all(|earlier| earlier.size != source.size) {
                sources.push(source);
                spans.push(span);
            }
        }
        if sources.len() > 1 {
            self.sizes.rules.push(Rule::Agree { subject, sources });
            self.spans.push(spans);
        }
    }

    pub fn finish(self) -> (Sizes, Vec<Vec<Span>>) {
        (self.sizes, self.spans)
    }
}
