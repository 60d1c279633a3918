//! A process's program, described for its user.

use std::fmt::Write;

use indicial_ir::ElementType;

use super::{Held, Limit, Loop, Placement, Program, Segment, Step};
use crate::Report;
use crate::explain::{bytes, counted, label, list, unnumbered};

struct Describer<'a, P, E> {
    process: usize,
    local: &'a mut dyn FnMut(&Segment<P>) -> Result<Report, E>,
    all: Report,
    sent: u128,
    /// Whether a loop that sends something has a number of steps that varies.
    is_open_ended: bool,
}

fn size(element: ElementType, shape: &[usize]) -> u128 {
    shape.iter().fold(element.bytes() as u128, |bytes, &size| bytes * size as u128)
}

impl<P> Program<P> {
    /// `made_whole` has the operands that every process needs all of, from the start. `local`
    /// describes a segment.
    pub fn explain<E>(
        &self,
        (process, processes): (usize, usize),
        made_whole: &[Held],
        local: &mut dyn FnMut(&Segment<P>) -> Result<Report, E>,
    ) -> Result<Report, E> {
        let mut describer =
            Describer { process, local, all: Report::default(), sent: 0, is_open_ended: false };
        for held in made_whole {
            let what =
                if held.placement == Placement::Terms { "all-reduce (sum)" } else { "gather" };
            describer.collective(what, std::slice::from_ref(held), "", 1);
        }
        self.steps.iter().try_for_each(|(step, _)| describer.step(step, "", 1))?;
        let Describer { mut all, sent, is_open_ended, .. } = describer;
        let more =
            if is_open_ended { ", if each loop of varying length takes one step" } else { "" };
        all.text = format!(
            "{}, {} multiply-adds, {} of scratch\nprocess {process} of {processes} sends {sent} bytes{more}{}",
            counted(all.kernels, "kernel"),
            all.multiply_adds,
            bytes(all.scratch_bytes),
            all.text
        );
        Ok(all)
    }
}

impl<P> Loop<P> {
    fn steps(&self) -> Option<u128> {
        match &self.limits {
            [Limit::Affine(start, before), Limit::Affine(end, after)] if before == after => {
                Some(end.saturating_sub(*start).max(0) as u128)
            }
            _ => None,
        }
    }
}

impl<P, E> Describer<'_, P, E> {
    fn sends(&mut self, what: &str, names: Vec<&str>, bytes: u128, indent: &str, times: u128) {
        let mut distinct = Vec::new();
        for name in names.into_iter().map(label) {
            if !distinct.contains(&name) {
                distinct.push(name);
            }
        }
        let of = if distinct.is_empty() {
            "among other processes".to_owned()
        } else {
            format!("of {}", list(distinct))
        };
        let _ = write!(self.all.text, "\n{indent}{what} {of}: sends {bytes} bytes");
        self.sent = self.sent.saturating_add(bytes.saturating_mul(times));
    }

    fn hold(&mut self, bytes: u128) {
        self.all.scratch_bytes =
            self.all.scratch_bytes.saturating_add(bytes.try_into().unwrap_or(usize::MAX));
    }

    fn collective(&mut self, what: &str, tensors: &[Held], indent: &str, times: u128) {
        let bytes = tensors
            .iter()
            .map(|own| size(own.element, &own.placement.local_shape(&own.shape, self.process)))
            .sum();
        self.sends(
            what,
            tensors.iter().map(|own| own.name.as_str()).collect(),
            bytes,
            indent,
            times,
        );
        self.hold(tensors.iter().map(|own| size(own.element, &own.shape)).sum());
    }

    /// One that is taken so many `times`.
    fn step(&mut self, step: &Step<P>, indent: &str, times: u128) -> Result<(), E> {
        match step {
            Step::Run(segment) => {
                let own = (self.local)(segment)?;
                own.text
                    .lines()
                    .skip(1)
                    .for_each(|line| self.all.text += &format!("\n{indent}{}", unnumbered(line)));
                self.all.kernels += own.kernels;
                self.hold(own.scratch_bytes as u128);
                self.all.multiply_adds =
                    self.all.multiply_adds.saturating_add(own.multiply_adds.saturating_mul(times));
            }
            Step::Exchange { sends, receives } => {
                let [sent, received] = [sends, receives]
                    .map(|all| all.iter().map(|own| size(own.element, &own.shape)).sum());
                let names = sends.iter().chain(receives).map(|own| own.name.as_str()).collect();
                self.sends("halo exchange", names, sent, indent, times);
                self.hold(received);
            }
            Step::Gather(gather) => {
                self.collective("gather", std::slice::from_ref(&gather.from), indent, times)
            }
            Step::Reduce(reducer, totals) => {
                self.collective(&format!("all-reduce ({})", reducer.name()), totals, indent, times)
            }
            Step::Repeat(own) => {
                let count = own.steps().map_or(String::new(), |count| {
                    format!(", {}", counted(count as usize, "step"))
                });
                let way = if own.descends { ", backwards" } else { "" };
                let _ = write!(self.all.text, "\n{indent}for `{}`{count}{way}:", own.name);
                self.is_open_ended |= own.steps().is_none();
                let (deeper, times) =
                    (format!("{indent}  "), times.saturating_mul(own.steps().unwrap_or(1)));
                own.body.iter().try_for_each(|step| self.step(step, &deeper, times))?;
            }
        }
        Ok(())
    }
}
