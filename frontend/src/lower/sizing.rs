//! Finds each index's size: from what it meets, then from windows, then from padded windows.

use std::fmt::Display;

use indicial_ir::{IndexId, SizeId, SizeOp, limits};
use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use super::Lowering;
use super::scope::{Form, IndexState, Met, Usage};
use crate::runs;

/// How an index that meets no axis got its size.
#[derive(Clone)]
pub enum Derivation {
    /// It is what is left of the split at this usage.
    Split(usize),
    /// Each of these usages allows this size; the least wins.
    Windows(Vec<(usize, SizeId)>),
    Cat,
}

/// The sizes of one statement's indices, as far as they are known.
#[derive(Clone)]
struct Solution {
    indices: Vec<IndexId>,
    sizes: Vec<Option<SizeId>>,
    derivations: Vec<Option<Derivation>>,
}

impl Solution {
    fn slot(&self, index: IndexId) -> usize {
        self.indices.binary_search(&index).expect("the statement has the index")
    }

    /// An index of a loop's bounds is from another statement.
    fn get(&self, index: IndexId) -> Option<SizeId> {
        self.sizes[self.indices.binary_search(&index).ok()?]
    }

    fn set(&mut self, index: IndexId, size: SizeId, derivation: Option<Derivation>) {
        let slot = self.slot(index);
        (self.sizes[slot], self.derivations[slot]) = (Some(size), derivation);
    }
}

impl Lowering {
    pub(super) fn solve_sizes(&mut self) -> Result<Vec<Option<Derivation>>> {
        let count = self.scope.states.len();
        let mut solution = Solution {
            indices: self.scope.indices().collect(),
            sizes: vec![None; count],
            derivations: vec![None; count],
        };
        let mut dim_only = Vec::new();
        for index in self.scope.indices() {
            let IndexState { name, met, is_measured, .. } = self.scope.get(index);
            // The size of a run says which axes it has, so it is no arithmetic.
            let met = &met[..if runs::is_run(name) { met.len().min(1) } else { met.len() }];
            let (sizes, is_firm): (Vec<_>, _) = (
                met.iter().map(|met| met.source.size).collect(),
                met.iter().any(|met| met.always_sized),
            );
            if (is_firm || *is_measured)
                && let Some(size) = self.ir.sizes.fold(SizeOp::Either, sizes)
            {
                solution.set(index, size, None);
                dim_only.extend((!is_firm).then_some(index));
            }
        }

        // Tokens do not tell whether a dim is static, so such an index also gets the size that
        // it would have without its dim.
        let with_dims = solution.clone();
        for index in dim_only {
            let mut without = with_dims.clone();
            let slot = without.slot(index);
            without.sizes[slot] = None;
            self.derive(&mut without);
            if let (Some(dim), Some(derived)) = (with_dims.get(index), without.get(index)) {
                let mut derivation = without.derivations[slot].take();
                if let Some(Derivation::Windows(windows)) = &mut derivation {
                    for (_, size) in windows {
                        *size = self.ir.sizes.op(SizeOp::IfAbsent, dim, *size);
                    }
                }
                solution.set(index, self.ir.sizes.op(SizeOp::Or, dim, derived), derivation);
            }
        }
        self.derive(&mut solution);

        // When a `cat` has no size, the cause is one of its parts.
        let is_missing =
            |index: &IndexId| solution.get(*index).is_none() && self.scope.get(*index).is_measured;
        let is_cause =
            |index: &IndexId| is_missing(index) && self.scope.get(*index).cats.is_empty();
        let unsized_index =
            self.scope.indices().find(is_cause).or_else(|| self.scope.indices().find(is_missing));
        if let Some(index) = unsized_index {
            let missing: Vec<_> = self.scope.indices().filter(is_cause).collect();
            if missing.into_iter().fold(false, |any, index| self.meet_parameter(index) | any) {
                return self.solve_sizes();
            }
            let name = self.scope.name(index);
            let place =
                if self.scope.get(index).step.is_some() { "by here" } else { "in this statement" };
            return Err(self.has_no_size(name, place, name.span()));
        }
        for (index, size) in self.scope.indices().zip(solution.sizes) {
            let size = size.unwrap_or_else(|| self.ir.sizes.literal(limits::STEPS));
            self.ir.block.indices[index.get()].size = size;
        }
        Ok(solution.derivations)
    }

    /// Gives an index the size that it has in the formula's parameters, if it is one of theirs.
    fn meet_parameter(&mut self, index: IndexId) -> bool {
        let met = self.in_parameters(self.scope.name(index));
        met.map(|met| self.scope.state(index).met.push(met)).is_some()
    }

    pub(super) fn in_parameters(&self, index: &Ident) -> Option<Met> {
        self.frame.as_ref()?.indices.iter().find(|own| own.0 == *index).map(|own| own.1.clone())
    }

    pub(super) fn has_no_size(&self, name: &impl Display, place: &str, span: Span) -> Error {
        if runs::respell(&name.to_string()) == ".." {
            return Error::new(span, "no tensor in this statement says which axes `..` stands for");
        }
        let remedy = match self.header.len()
            > self.loops.iter().filter(|own| own.is_undeclared).count()
        {
            true => format!("add `{name} = 3` or `{name} = {{n}}` to the header"),
            false => format!("start the block with a header, `<{name} = 3>` or `<{name} = {{n}}>`"),
        };
        Error::new(span, format!("nothing gives index `{name}` a size {place}; {remedy}"))
    }

    /// Applies the first rule that sizes anything, until none does.
    fn derive(&mut self, solution: &mut Solution) {
        let usages = std::mem::take(&mut self.scope.usages);
        while self.derive_exact(&usages, solution)
            || self.derive_windows(&usages, solution, false)
            || self.derive_windows(&usages, solution, true)
        {}
        self.scope.usages = usages;
    }

    fn derive_exact(&mut self, usages: &[Usage], solution: &mut Solution) -> bool {
        for index in self.scope.indices().filter(|&index| solution.get(index).is_none()) {
            let cats = &self.scope.state(index).cats;
            let parts = cats.iter().find_map(|(parts, _)| {
                parts.iter().map(|&part| solution.get(part)).collect::<Option<Vec<_>>>()
            });
            if let Some(total) = parts.and_then(|parts| self.ir.sizes.fold(SizeOp::Add, parts)) {
                solution.set(index, total, Some(Derivation::Cat));
                return true;
            }
        }
        for (n, usage) in usages.iter().enumerate() {
            let Form::Split(parts) = &usage.form else { continue };
            let mut unknown = parts.iter().filter(|&&part| solution.get(part).is_none());
            if let (Some(&index), None) = (unknown.next(), unknown.next()) {
                let others =
                    self.ir.sizes.product(parts.iter().filter_map(|&part| solution.get(part)));
                solution.set(
                    index,
                    self.ir.sizes.op(SizeOp::FloorDiv, usage.length(), others),
                    Some(Derivation::Split(n)),
                );
                return true;
            }
        }
        false
    }

    fn derive_windows(
        &mut self,
        usages: &[Usage],
        solution: &mut Solution,
        extended: bool,
    ) -> bool {
        let before = solution.clone();
        let mut progress = false;
        for index in self.scope.indices().filter(|&index| before.get(index).is_none()) {
            // A `cat` fixes its index exactly, as soon as its parts are sized.
            if !self.scope.state(index).cats.is_empty() {
                continue;
            }
            let is_limited = self.scope.is_limited(index);
            let windows = usages.iter().enumerate().filter(|(_, usage)| {
                usage.form == Form::Window
                    && usage.is_extended == extended
                    && (usage.is_in_bound || !is_limited)
            });
            let allowed: Vec<_> = windows
                .filter_map(|(n, usage)| Some((n, self.allowed_size(usage, index, &before)?)))
                .collect();
            if let Some(size) =
                self.ir.sizes.fold(SizeOp::Min, allowed.iter().map(|window| window.1))
            {
                solution.set(index, size, Some(Derivation::Windows(allowed)));
                progress = true;
            }
        }
        progress
    }

    /// The size that `usage` gives `index`, if that is its only unsized index.
    fn allowed_size(
        &mut self,
        usage: &Usage,
        index: IndexId,
        solution: &Solution,
    ) -> Option<SizeId> {
        use SizeOp::{Add, FloorDiv, Max, Or, Sub};
        let size_of = |index: IndexId| solution.get(index);
        let (_, coefficient) = usage.linear.terms.iter().find(|term| term.0 == index)?;
        let step = coefficient.resolve(&mut self.ir.sizes, &size_of)?;
        let (least, greatest) = self.range_of(usage, Some(index), &size_of)?;
        let sizes = &mut self.ir.sizes;
        let back = sizes.with(SizeOp::Mul, step, -1);
        let last = sizes.with(Sub, usage.length(), 1);
        if usage.is_extended {
            let stride = sizes.op(Max, step, back);
            let steps = sizes.op(FloorDiv, last, stride);
            return Some(sizes.with(Add, steps, 1));
        }
        // Going down from below 0 keeps one position, so that the bounds report it.
        let room = sizes.op(Sub, last, greatest);
        let [up, down] = [(room, step, 0), (least, back, 1)].map(|(room, step, fewest)| {
            let steps = sizes.op(FloorDiv, room, step);
            let count = sizes.with(Add, steps, 1);
            sizes.with(Max, count, fewest)
        });
        Some(match sizes.as_literal(step) {
            Some(1..) => up,
            _ => sizes.op(Or, up, down),
        })
    }

    /// The least and greatest values of a position, leaving out the term of `except`.
    pub(super) fn range_of(
        &mut self,
        usage: &Usage,
        except: Option<IndexId>,
        size_of: &dyn Fn(IndexId) -> Option<SizeId>,
    ) -> Option<(SizeId, SizeId)> {
        use SizeOp::{Add, Max, Min, Mul, Sub};
        let mut least = usage.linear.offset.resolve(&mut self.ir.sizes, size_of)?;
        let mut greatest = least;
        let visited = self.ir.block.affines[usage.affine.get()].terms.clone();
        let terms = usage.linear.terms.iter().zip(visited);
        for ((index, coefficient), (own, _)) in terms.filter(|(term, _)| Some(term.0) != except) {
            let [first, count] = self.visits(*index, own, size_of)?;
            let sizes = &mut self.ir.sizes;
            let coefficient = coefficient.resolve(sizes, size_of)?;
            let last = sizes.with(Sub, count, 1);
            let last = sizes.with(Max, last, 0);
            let reach = sizes.op(Mul, coefficient, last);
            if sizes.as_literal(first) != Some(0) {
                let start = sizes.op(Mul, coefficient, first);
                (least, greatest) = (sizes.op(Add, least, start), sizes.op(Add, greatest, start));
            }
            let (down, up) = match sizes.as_literal(coefficient) {
                Some(0..) => (sizes.literal(0), reach),
                Some(_) => (reach, sizes.literal(0)),
                None => (sizes.with(Min, reach, 0), sizes.with(Max, reach, 0)),
            };
            (least, greatest) = (sizes.op(Add, least, down), sizes.op(Add, greatest, up));
        }
        Some((least, greatest))
    }
}
