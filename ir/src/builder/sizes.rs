//! Builds the size program, sharing equal steps and folding literal ones.

use std::collections::HashMap;

use super::Builder;
use crate::{Extent, Rule, Size, SizeId, SizeOp, Sizes};

/// The sizes of a block that is being built.
#[derive(Default)]
pub struct SizeBuilder {
    sizes: Sizes,
    known: HashMap<Size, SizeId>,
    /// What each [`Size::Later`] has turned out to be.
    later: Vec<Option<SizeId>>,
}

impl SizeBuilder {
    pub(super) fn resume(sizes: Sizes) -> Self {
        let known = sizes.steps.iter().enumerate().map(|(n, &step)| (step, SizeId::new(n)));
        Self { known: known.collect(), sizes, later: Vec::new() }
    }

    /// The entry for a step, which is added if it is new.
    pub fn step(&mut self, step: Size) -> SizeId {
        *self.known.entry(step).or_insert_with(|| {
            self.sizes.steps.push(step);
            SizeId::new(self.sizes.steps.len() - 1)
        })
    }

    /// A size that [`Self::settle`] will give.
    pub fn later(&mut self) -> SizeId {
        self.later.push(None);
        self.step(Size::Later(self.later.len() - 1))
    }

    /// Says what a step from [`Self::later`] is.
    pub fn settle(&mut self, later: SizeId, size: SizeId) {
        let Size::Later(number) = self.sizes.steps[later.get()] else { unreachable!("it waits") };
        self.later[number] = Some(size);
    }

    /// A step that has no value.
    pub fn absent(&mut self) -> SizeId {
        let zero = self.literal(0);
        self.op(SizeOp::FloorDiv, zero, zero)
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

impl Builder {
    /// Puts the settled sizes in place of those that waited for them. Fails with one that depends on itself.
    pub fn resolve_sizes(&mut self) -> Result<(), SizeId> {
        if self.sizes.later.is_empty() {
            return Ok(());
        }
        self.rebuild_sizes(|sizes, step| sizes.step(step))
    }

    /// Writes the size program anew, with what `input` gives for each axis, value and dim.
    pub(crate) fn rebuild_sizes(
        &mut self,
        mut input: impl FnMut(&mut SizeBuilder, Size) -> SizeId,
    ) -> Result<(), SizeId> {
        let SizeBuilder { sizes: Sizes { steps, rules }, later, .. } =
            std::mem::take(&mut self.sizes);
        let needs = |step: Size| match step {
            Size::Op(_, a, b) => vec![a, b],
            Size::Later(number) => vec![later[number].expect("every size is settled")],
            _ => Vec::new(),
        };
        let mut new: Vec<Option<SizeId>> = vec![None; steps.len()];
        for root in (0..steps.len()).map(SizeId::new) {
            let mut path = vec![root];
            while let Some(&id) = path.last() {
                let (step, needed) = (steps[id.get()], needs(steps[id.get()]));
                match needed.iter().find(|own| new[own.get()].is_none()) {
                    Some(next) if path.contains(next) => {
                        let waits = |own: &&SizeId| matches!(steps[own.get()], Size::Later(_));
                        return Err(*path.iter().rfind(waits).expect("only those refer ahead"));
                    }
                    Some(&next) => path.push(next),
                    None => {
                        let done: Vec<_> = needed.iter().filter_map(|own| new[own.get()]).collect();
                        new[id.get()] = Some(match step {
                            Size::Op(op, ..) => self.sizes.op(op, done[0], done[1]),
                            Size::Later(_) => done[0],
                            _ => input(&mut self.sizes, step),
                        });
                        path.pop();
                    }
                }
            }
        }
        self.sizes.sizes.rules = rules;
        let in_rules = self.sizes.sizes.rules.iter_mut().flat_map(Rule::sizes_mut);
        let in_affines =
            self.block.affines.iter_mut().flat_map(|own| {
                own.terms.iter_mut().map(|term| &mut term.1).chain([&mut own.offset])
            });
        let all = self
            .block
            .indices
            .iter_mut()
            .map(|own| &mut own.size)
            .chain(in_affines)
            .chain(in_rules);
        all.for_each(|id| *id = new[id.get()].expect("every step has been written"));
        Ok(())
    }

    /// The conditions so far.
    pub fn rules_mut(&mut self) -> &mut Vec<Rule> {
        &mut self.sizes.sizes.rules
    }
}
