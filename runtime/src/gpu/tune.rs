//! Finds the fastest of a step's candidates, by timing them when a card first meets them.
//!
//! A trial reads the block's own memory but writes only to stand-ins, so the block's values are
//! those of one launch, even if it updates a tensor in place.

use std::sync::PoisonError;
use std::time::Duration;

use indicial_compiler::gpu::program::{Choice, Launch, PageOf};
use rustc_hash::FxHashMap;

use super::driver::Handle;
use super::run::Run;
use crate::error::Result;

/// Each candidate keeps its best time of so many, since noise only ever adds. The first round is
/// one launch of each, and shows how many make a sample.
const ROUNDS: usize = 4;
/// A sample repeats a short kernel for about this long, so that the wait at its end hardly counts.
const SAMPLE: Duration = Duration::from_millis(2);
const MOST_REPEATS: u32 = 16;
/// No round starts once the trials have taken this long.
const BUDGET: Duration = Duration::from_millis(200);
/// A rival wins with less than this share of the first candidate's time. Any more may be noise.
const WINNING_SHARE: f64 = 0.97;

impl Run<'_> {
    /// It fails only if no candidate compiles.
    pub(super) fn compile_candidates(&self, choice: &Choice) -> Result<()> {
        let outcomes = choice.candidates.iter().map(|launch| self.compile_launch(launch));
        outcomes
            .reduce(|earlier, own| earlier.or_else(|first| own.or(Err(first))))
            .unwrap_or(Ok(()))
    }

    pub(super) fn fastest<'c>(&self, choice: &'c Choice) -> Result<&'c Launch> {
        // It is held through the trials, so that those of two threads do not disturb each other.
        let mut winners = self.card.winners.lock().unwrap_or_else(PoisonError::into_inner);
        let winner = match winners.get(&choice.key) {
            Some(&known) => known,
            None => {
                let found = self.find_fastest(&choice.candidates)?;
                *winners.entry(choice.key.clone()).or_insert(found)
            }
        };
        Ok(&choice.candidates[winner])
    }

    fn find_fastest(&self, candidates: &[Launch]) -> Result<usize> {
        let (numbers, compiled): (Vec<_>, Vec<_>) = candidates
            .iter()
            .enumerate()
            .filter(|(_, launch)| self.compile_launch(launch).is_ok())
            .unzip();
        let first = *numbers.first().expect("a block starts only if some candidate compiles");
        let Some(stand_ins) = (compiled.len() > 1).then(|| self.stand_ins(&compiled)).flatten()
        else {
            return Ok(first);
        };
        let times = self.best_times(&compiled, &stand_ins)?;
        let to_beat = times[0].mul_f64(WINNING_SHARE);
        let faster = times.into_iter().zip(numbers).filter(|&(time, _)| time < to_beat);
        Ok(faster.min().map_or(first, |(_, number)| number))
    }

    /// A buffer for each page that the launches write, if there is memory for them. They bypass
    /// the pool, where they would push out buffers that blocks use again.
    fn stand_ins(&self, launches: &[&Launch]) -> Option<FxHashMap<PageOf, Handle>> {
        let written = launches.iter().flat_map(|launch| launch.written());
        let sizes: FxHashMap<_, _> =
            written.map(|page| (page, self.buffer(page).size() as usize)).collect();
        let (pages, sizes): (Vec<_>, Vec<_>) = sizes.into_iter().unzip();
        Some(pages.into_iter().zip(self.card.driver.allocate(&sizes).ok()?).collect())
    }

    /// The candidates take turns, so that a card whose clock is still rising favours none.
    fn best_times(
        &self,
        launches: &[&Launch],
        stand_ins: &FxHashMap<PageOf, Handle>,
    ) -> Result<Vec<Duration>> {
        let wait = || self.card.driver.wait().map_err(|cause| self.card.failed(cause));
        let (start, mut best) = (wait()?, vec![Duration::MAX; launches.len()]);
        let (mut now, mut repeats) = (start, 1);
        for _ in 0..ROUNDS {
            for (launch, best) in launches.iter().zip(&mut best) {
                let buffer = |page| stand_ins.get(page).unwrap_or_else(|| self.buffer(*page));
                let buffers: Vec<_> = launch.buffers.iter().map(buffer).collect();
                // SAFETY: each stand-in is as large as the buffer that it stands for.
                (0..repeats).try_for_each(|_| unsafe { self.launch_on(launch, &buffers, 0) })?;
                let before = std::mem::replace(&mut now, wait()?);
                *best = ((now - before) / repeats).min(*best);
            }
            if now - start > BUDGET {
                break;
            }
            repeats = (SAMPLE.div_duration_f64(best[0]) as u32).clamp(1, MOST_REPEATS);
        }
        Ok(best)
    }
}
