//! Builds the size program, sharing equal steps and folding literal ones.

use std::collections::HashMap;

use crate::{Extent, Rule, Size, SizeId, SizeOp, Sizes};

/// The sizes of a block that is being built.
#[derive(Default)]
pub struct SizeBuilder {
    sizes: Sizes,
    known: HashMap<Size, SizeId>,
}

impl SizeBuilder {
    pub(super) fn resume(sizes: Sizes) -> Self {
        let known = sizes.steps.iter().enumerate().map(|(n, &step)| (step, SizeId::new(n)));
        Self { known: known.collect(), sizes }
    }

    /// The entry for a step, which is added if it is new.
    pub fn step(&mut self, step: Size) -> SizeId {
        *self.known.entry(step).or_insert_with(|| {
            self.sizes.steps.push(step);
            SizeId::new(self.sizes.steps.len() - 1)
        })
    }

    /// A number.
    pub fn literal(&mut self, value: i128) -> SizeId {
        self.step(Size::Literal(value))
    }

    /// The value of a step that is a number.
    pub fn as_literal(&self, id: SizeId) -> Option<i128> {
        match self.sizes.steps[id.get()] {
            Size::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// `op` of two steps.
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

    /// `op` of all the steps, unless there are none.
    pub fn fold(&mut self, op: SizeOp, sizes: impl IntoIterator<Item = SizeId>) -> Option<SizeId> {
        sizes.into_iter().reduce(|a, b| self.op(op, a, b))
    }

    /// The product of the steps.
    pub fn product(&mut self, sizes: impl IntoIterator<Item = SizeId>) -> SizeId {
        self.fold(SizeOp::Mul, sizes).unwrap_or_else(|| self.literal(1))
    }

    /// Adds a condition, which is reported after those before it.
    pub fn require(&mut self, rule: Rule) {
        self.sizes.rules.push(rule);
    }

    pub(super) fn finish(self) -> Sizes {
        self.sizes
    }
}
