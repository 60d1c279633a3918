//! What the sizes of a statement must satisfy, in the order in which faults are best reported.

use std::collections::BTreeMap;

use indicial_ir::{AffineId, IndexId, Rule, SizeId, SizeOp, Source};
use proc_macro2::Span;

use super::Lowering;
use super::linear::Linear;
use super::scope::{Form, IndexState, Met, Usage};
use super::sizing::Derivation;
use crate::wording::list;

impl Lowering {
    /// Each `#` in the message stands for one of the `arguments`.
    pub(super) fn require_non_negative(
        &mut self,
        value: SizeId,
        span: Span,
        message: String,
        arguments: &[SizeId],
    ) {
        if self.ir.sizes.as_literal(value).is_none_or(|value| value < 0) {
            let (arguments, (span, message)) = (arguments.to_vec(), self.blame(span, message));
            self.ir.sizes.require(Rule::NonNegative { value, message, arguments });
            self.out.rule_spans.push(vec![span]);
        }
    }

    pub(super) fn require_equal(
        &mut self,
        subject: String,
        all: impl IntoIterator<Item = (Source, Span)>,
    ) {
        let (mut sources, mut spans) = (Vec::<Source>::new(), Vec::new());
        for (source, span) in all {
            if sources.iter().all(|earlier| earlier.size != source.size) {
                sources.push(source);
                spans.push(self.blame(span, String::new()).0);
            }
        }
        if sources.len() > 1 {
            let (_, subject) = self.blame(spans[0], subject);
            self.ir.sizes.require(Rule::Agree { subject, sources });
            self.out.rule_spans.push(spans);
        }
    }

    pub(super) fn add_rules(&mut self, derivations: &[Option<Derivation>]) {
        let usages = std::mem::take(&mut self.scope.usages);
        for index in self.scope.indices() {
            self.agree_on(index);
        }
        for (index, derivation) in self.scope.indices().zip(derivations) {
            self.check_derivation(index, derivation.as_ref(), &usages);
        }
        let each = self.scope.indices().zip(derivations);
        let windowed = each.filter(|own| matches!(own.1, Some(Derivation::Windows(_))));
        let windowed: Vec<_> = windowed.map(|own| own.0).collect();
        let is_windowed = |index: IndexId| windowed.contains(&index);
        self.close_ranges(&windowed);
        for usage in &usages {
            let is_exact = usage.form != Form::Window
                && usage.linear.fixed_part.is_none()
                && usage.linear.terms.iter().all(|term| self.scope.get(term.0).step.is_none());
            self.fill_in(&usage.linear, usage.affine, &usage.text, usage.axis.span);
            self.ir.block.affines[usage.affine.get()].is_exact = is_exact;
            let is_limited = !usage.is_extended && self.keep_visits_in_range(usage);
            match &usage.form {
                Form::Alone { .. } => {}
                Form::Window if is_limited => {}
                Form::Split(parts) => {
                    let sizes: Vec<_> = parts.iter().map(|&part| self.ir.size_of(part)).collect();
                    let product = self.ir.sizes.product(sizes);
                    let names = list(parts.iter().map(|&part| self.scope.name(part)));
                    self.agree_with_product(&names, product, usage.axis.span, &usage.axis);
                    self.keep_part_in_range(usage);
                }
                Form::Window => self.keep_in_range(usage, &usages, &is_windowed),
            }
        }
        for (indices, form, span) in std::mem::take(&mut self.scope.selections) {
            let [offered, taken] = indices.map(|index| self.ir.size_of(index));
            let spare = self.ir.sizes.op(SizeOp::Sub, offered, taken);
            let [over, along] = indices.map(|index| self.scope.name(index));
            let message = format!(
                "`{form}` cannot take # values for `{along}` from `{over}`, which has size #"
            );
            self.require_non_negative(spare, span, message, &[taken, offered]);
        }
        for (index, reducer, span) in std::mem::take(&mut self.scope.never_empty) {
            if self.scope.slot(index).is_none() {
                self.require_a_visit(index, reducer, span);
                continue;
            }
            let spare = self.ir.sizes.with(SizeOp::Sub, self.ir.size_of(index), 1);
            let reducer = reducer.name();
            let name = self.scope.name(index);
            self.require_non_negative(
                spare,
                span,
                format!(
                    "`{reducer}` over index `{name}` has no value, because `{name}` has size 0"
                ),
                &[],
            );
        }
    }

    fn agree_on(&mut self, index: IndexId) {
        let state = self.scope.state(index);
        let subject = format!("index `{}`", state.name);
        let mut sources: Vec<_> =
            state.met.iter().map(|met| (met.source.clone(), met.span)).collect();
        for (parts, span) in state.cats.clone() {
            let sizes: Vec<_> = parts.iter().map(|&part| self.ir.size_of(part)).collect();
            let total = self.ir.sizes.fold(SizeOp::Add, sizes);
            sources.extend(
                total.map(|size| (Source { size, place: "in `cat`".to_owned(), axis: None }, span)),
            );
        }
        self.require_equal(subject, sources);
    }

    pub(super) fn agree_with_product(
        &mut self,
        names: &str,
        size: SizeId,
        span: Span,
        other: &Met,
    ) {
        let product = Source { size, place: "as a product".to_owned(), axis: None };
        self.require_equal(
            format!("`({names})`"),
            [(product, span), (other.source.clone(), other.span)],
        );
    }

    fn check_derivation(
        &mut self,
        index: IndexId,
        derivation: Option<&Derivation>,
        usages: &[Usage],
    ) {
        let size = self.ir.size_of(index);
        let state = self.scope.state(index);
        let name = state.name.clone();
        let mut reason = "its dim is sized at run time, and no axis gives it one".to_owned();
        match derivation {
            _ if !state.is_measured => return,
            None if state.met.iter().any(|met| met.always_sized) => return,
            None | Some(Derivation::Cat) => {}
            Some(Derivation::Split(usage)) => {
                let usage = &usages[*usage];
                let Form::Split(parts) = &usage.form else { unreachable!("it is a split") };
                let others = parts.iter().copied().filter(|&other| other != index);
                let (names, sizes): (Vec<_>, Vec<_>) = others
                    .map(|other| (self.scope.name(other).to_string(), self.ir.size_of(other)))
                    .unzip();
                let (names, others) = (names.join(" * "), self.ir.sizes.product(sizes));
                let quotient = self.ir.sizes.op(SizeOp::FloorDiv, usage.length(), others);
                let covered = self.ir.sizes.op(SizeOp::Mul, quotient, others);
                let shortfall = self.ir.sizes.op(SizeOp::Sub, covered, usage.length());
                let message = format!(
                    "{} is #, which `{}` cannot split: it is no multiple of `{names}`, which is #",
                    usage.axis_name(),
                    usage.text
                );
                self.require_non_negative(
                    shortfall,
                    usage.axis.span,
                    message,
                    &[usage.length(), others],
                );
                reason = format!("`{names}` in `{}` is 0 or has no size either", usage.text);
            }
            Some(Derivation::Windows(windows)) => {
                let mut alike: BTreeMap<&str, Vec<_>> = BTreeMap::new();
                for &(usage, size) in windows {
                    let Usage { text, axis, .. } = &usages[usage];
                    let place = format!("for `{text}` {}", axis.source.place);
                    let source = Source { size, place, ..axis.source.clone() };
                    alike.entry(text).or_default().push((source, axis.span));
                }
                for sources in alike.into_values() {
                    self.require_equal(format!("index `{name}`"), sources);
                }
                reason = format!(
                    "its step in `{}` is 0, or another index there has no size",
                    usages[windows[0].0].text
                );
            }
        }
        let present = self.ir.sizes.with(SizeOp::Or, size, -1);
        let message = format!(
            "index `{name}` has no size: {reason}; give it one in the header, `<{name} = {{n}}>`"
        );
        self.require_non_negative(present, name.span(), message, &[]);
    }

    /// Gives an affine its coefficients, now that the sizes are known.
    pub(super) fn fill_in(&mut self, linear: &Linear, id: AffineId, text: &str, span: Span) {
        let indices = &self.ir.block.indices;
        let constants = linear.terms.iter().map(|term| &term.1).chain([&linear.offset]);
        let values = constants.map(|constant| {
            constant
                .resolve(&mut self.ir.sizes, &|index| Some(indices[index.get()].size))
                .expect("every index is sized")
        });
        let (values, affine): (Vec<_>, _) =
            (values.collect(), &mut self.ir.block.affines[id.get()]);
        let slots = affine.terms.iter_mut().map(|term| &mut term.1).chain([&mut affine.offset]);
        slots.zip(&values).for_each(|(slot, value)| *slot = *value);
        for value in values.into_iter().filter(|_| text.contains('/')) {
            let defined = self.ir.sizes.with(SizeOp::Max, value, 0);
            let defined = self.ir.sizes.with(SizeOp::Or, defined, -1);
            let message = format!("position `{text}` divides by zero");
            self.require_non_negative(defined, span, message, &[]);
        }
    }

    fn keep_part_in_range(&mut self, usage: &Usage) {
        let Some((part, position)) = &usage.linear.fixed_part else { return };
        let (extent, indices) = (self.ir.size_of(*part), &self.ir.block.indices);
        let position =
            position.resolve(&mut self.ir.sizes, &|index| Some(indices[index.get()].size));
        let position = position.expect("every index is sized");
        let last = self.ir.sizes.with(SizeOp::Sub, extent, 1);
        let message = format!(
            "the fixed position in `{}` is #, outside its part of {}, which has size #",
            usage.text,
            usage.axis_name()
        );
        for margin in [position, self.ir.sizes.op(SizeOp::Sub, last, position)] {
            self.require_non_negative(
                margin,
                usage.axis.span,
                message.clone(),
                &[position, extent],
            );
        }
    }

    /// A position that is never evaluated, because one of its indices is empty, may be anywhere;
    /// but an index cannot shrink to nothing to excuse a position below 0.
    fn keep_in_range(
        &mut self,
        usage: &Usage,
        all: &[Usage],
        is_windowed: &dyn Fn(IndexId) -> bool,
    ) {
        let sizes: Vec<_> = self.ir.block.indices.iter().map(|index| index.size).collect();
        // Under `pad` or an edge form these are not needed, and a loop's steps may not be known yet.
        let reach = self.range_of(usage, None, &|index| Some(sizes[index.get()]));
        let (least, greatest) = reach.unwrap_or((usage.length(), usage.length()));
        let last = self.ir.sizes.with(SizeOp::Sub, usage.length(), 1);
        let (mut below, mut above) = (
            least,
            if usage.is_extended { last } else { self.ir.sizes.op(SizeOp::Sub, last, greatest) },
        );
        for (index, _) in &usage.linear.terms {
            above = self.ir.sizes.op(SizeOp::UnlessZero, sizes[index.get()], above);
            if !is_windowed(*index) {
                below = self.ir.sizes.op(SizeOp::UnlessZero, sizes[index.get()], below);
            }
        }
        let (text, axis, span) = (&usage.text, usage.axis_name(), usage.axis.span);
        let is_fixed = usage.linear.terms.is_empty();
        if usage.has_edge {
            self.require_non_negative(
                above,
                span,
                format!("{axis} is empty, so an edge form has nothing to repeat"),
                &[],
            );
        } else if !usage.is_extended {
            let verb = if is_fixed { "is" } else { "reaches" };
            let (message, arguments) = if is_fixed {
                (
                    format!("position `{text}` is #, outside {axis}, which has size #"),
                    vec![least, usage.length()],
                )
            } else {
                (
                    format!(
                        "position `{text}` reaches #, before the start of {axis}; shift it, \
                         or use `pad`, `wrap` or `clamp`"
                    ),
                    vec![least],
                )
            };
            self.require_non_negative(below, span, message, &arguments);
            let remedy = self.how_to_stop_short(usage, all).unwrap_or_default();
            let message = format!(
                "position `{text}` {verb} #, past the end of {axis}, which has size #{remedy}"
            );
            self.require_non_negative(above, span, message, &[greatest, usage.length()]);
        }
    }

    /// If the one index of a position gets its size from axes where it stands alone: what to write.
    fn how_to_stop_short(&self, usage: &Usage, all: &[Usage]) -> Option<String> {
        let &[(index, _)] = &usage.linear.terms[..] else { return None };
        let alone = all.iter().filter(|other| other.form == Form::Alone { index, bare: true });
        let mut places: Vec<_> = alone.map(|other| other.axis.source.place.as_str()).collect();
        let IndexState { name, met, .. } = self.scope.get(index);
        let has_other_size = met.len() > places.len();
        places.dedup();
        (!places.is_empty() && !has_other_size).then(|| {
            format!(
                "; to stop short, write `{name} + 0` for `{name}` {}, \
                 or use `pad`, `wrap` or `clamp` here",
                places.join(" and ")
            )
        })
    }
}
