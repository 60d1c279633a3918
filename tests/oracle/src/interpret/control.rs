//! Loops, and the tuples that ranges visit.

use std::ops::Range;

use indicial_ir::{IndexId, Item};

use super::{Interpreter, Result};

impl Interpreter<'_> {
    pub(super) fn items(&mut self, items: &[Item]) -> Result<()> {
        items.iter().try_for_each(|item| match item {
            Item::Statement(id) => self.statement(*id),
            Item::Loop(number, body) => {
                let own = self.block.loops[*number];
                let mut steps: Vec<_> = self.range(own.index)?.collect();
                if own.descends {
                    steps.reverse();
                }
                steps.into_iter().try_for_each(|step| {
                    self.at[own.index.get()] = step;
                    self.items(body)
                })
            }
        })
    }

    /// The values that an index visits, given those of the indices further out.
    pub(super) fn range(&mut self, index: IndexId) -> Result<Range<i128>> {
        let (own, size) = (&self.block.indices[index.get()], self.size(index) as i128);
        let mut ends = [0, size];
        for (side, bound) in [own.bounds.start, own.bounds.end].into_iter().enumerate() {
            let Some(bound) = bound else { continue };
            let value = self.coordinate(bound)? + i128::from(side == 1 && own.bounds.is_inclusive);
            if bound.gathered().is_some() && !(0..=size).contains(&value) {
                return Err("a bound is out of range".to_owned());
            }
            ends[side] = if own.is_step { value } else { value.clamp(0, size) };
        }
        Ok(ends[0]..ends[1])
    }

    pub(super) fn is_visited(&mut self, indices: &[IndexId]) -> Result<bool> {
        let mut ordered = indices.to_vec();
        ordered.sort_unstable();
        ordered
            .into_iter()
            .try_fold(true, |all, own| Ok(all && self.range(own)?.contains(&self.at[own.get()])))
    }

    /// `visit` at each tuple of `indices` that their ranges have, in row-major order.
    pub(super) fn each<T>(
        &mut self,
        indices: &[IndexId],
        mut visit: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let outer: Vec<_> = indices.iter().map(|index| self.at[index.get()]).collect();
        let (mut all, mut ordered) = (Vec::new(), indices.to_vec());
        if indices.iter().all(|&index| self.block.bounds(index).is_whole()) || indices.is_sorted() {
            self.nested(indices, &mut |this| visit(this).map(|own| all.push(own)))?;
        } else {
            // A bound depends on indices that were made earlier.
            let mut tuples: Vec<Vec<_>> = Vec::new();
            ordered.sort_unstable();
            self.nested(&ordered, &mut |this| {
                tuples.push(indices.iter().map(|index| this.at[index.get()]).collect());
                Ok(())
            })?;
            tuples.sort_unstable();
            for tuple in tuples {
                indices.iter().zip(tuple).for_each(|(index, value)| self.at[index.get()] = value);
                all.push(visit(self)?);
            }
        }
        indices.iter().zip(outer).for_each(|(index, value)| self.at[index.get()] = value);
        Ok(all)
    }

    fn nested(
        &mut self,
        indices: &[IndexId],
        visit: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some((&first, rest)) = indices.split_first() else { return visit(self) };
        self.range(first)?.try_for_each(|value| {
            self.at[first.get()] = value;
            self.nested(rest, visit)
        })
    }

    /// `visit` at every value of an index, whatever its range.
    pub(super) fn line<T>(
        &mut self,
        index: IndexId,
        mut visit: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let outer = self.at[index.get()];
        let all = (0..self.size(index) as i128).map(|value| {
            self.at[index.get()] = value;
            visit(self)
        });
        let all = all.collect();
        self.at[index.get()] = outer;
        all
    }
}
