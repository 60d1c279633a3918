//! A routine, described for its user.

use std::fmt::Write;

use super::{Limit, Loop, Part, Role, Routine};
use crate::Report;
use crate::explain::{bytes, counted, unnumbered};

impl Loop {
    /// The number of its steps, unless that varies.
    fn steps(&self) -> Option<usize> {
        let is_fixed = |limit: &Limit| matches!(limit, Limit::Affine(own) if own.terms.is_empty());
        self.limits.iter().all(is_fixed).then_some(self.count)
    }
}

impl Routine<Report> {
    /// The kernels of a loop count once, and their multiply-adds once for each step that it may take.
    pub fn explain(&self) -> Report {
        let mut all = self.describe(&self.parts, "");
        let (workers, mut held) = (self.workers(), String::new());
        for buffer in self.buffers.iter().filter(|buffer| buffer.role != Role::Result) {
            let (copies, whose) =
                if buffer.role == Role::Tile { (workers, " in each thread") } else { (1, "") };
            all.scratch_bytes =
                all.scratch_bytes.saturating_add(buffer.bytes().saturating_mul(copies));
            let _ = write!(
                held,
                "\nhold {}, {} {:?}{whose}",
                buffer.name,
                buffer.element,
                &buffer.shape[..]
            );
        }
        let (kernels, scratch) = (counted(all.kernels, "kernel"), bytes(all.scratch_bytes));
        all.text = format!(
            "{kernels}, {} multiply-adds, {scratch} of scratch{held}{}",
            all.multiply_adds, all.text
        );
        all
    }

    fn describe(&self, parts: &[Part], indent: &str) -> Report {
        let (mut all, deeper) = (Report::default(), format!("{indent}  "));
        for part in parts {
            let (heading, own) = match part {
                Part::Segment(number) => {
                    let own = &self.segments[*number].0;
                    let lines = own
                        .text
                        .lines()
                        .skip(1)
                        .map(|line| format!("\n{indent}{}", unnumbered(line)));
                    (String::new(), Report { text: lines.collect(), ..*own })
                }
                Part::Loop(steps) => {
                    let mut own = self.describe(&steps.body, &deeper);
                    own.multiply_adds = own.multiply_adds.saturating_mul(steps.count as u128);
                    let count = steps
                        .steps()
                        .map_or(String::new(), |count| format!(", {}", counted(count, "step")));
                    let way = if steps.descends { ", backwards" } else { "" };
                    (format!("\n{indent}for `{}`{count}{way}:", steps.name), own)
                }
                Part::Tiles(tiles) => {
                    let [mut own, last] =
                        tiles.bodies.each_ref().map(|body| self.describe(body, &deeper));
                    let whole =
                        own.multiply_adds.saturating_mul((tiles.extent / tiles.length) as u128);
                    own.multiply_adds = whole.saturating_add(last.multiply_adds);
                    own.scratch_bytes =
                        own.scratch_bytes.max(last.scratch_bytes).saturating_mul(tiles.workers);
                    let (count, threads) =
                        (counted(tiles.count(), "tile"), counted(tiles.workers, "thread"));
                    (
                        format!(
                            "\n{indent}for {count} of {} along `{}`, on {threads}:",
                            tiles.length, tiles.name
                        ),
                        own,
                    )
                }
            };
            all.text += &(heading + &own.text);
            all.kernels += own.kernels;
            all.scratch_bytes = all.scratch_bytes.max(own.scratch_bytes);
            all.multiply_adds = all.multiply_adds.saturating_add(own.multiply_adds);
        }
        all
    }
}
