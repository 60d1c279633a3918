//! Has a stencil over a large grid take several steps on one *band* of rows, while that is in cache.
//!
//! A band is copied to a *window*, with *ghost* rows on each side, and the loop's own statements run on
//! that as if it were the whole grid. Errors spread in from the window's ends, but in one *round* of steps
//! they do not pass the ghosts. Those come from copies, so bands can run at once and in place.

mod rounds;
mod stencil;

use indicial_ir::{Block, Bounds, Builder, Tensor, TensorId};

use self::rounds::{Rewriter, Versions};
use self::stencil::{Stencil, reads_around_itself, stencil};
use super::Cores;
use super::liveness::live_statements;
use crate::Bound;

/// Each side's ghosts are at most this part of a window.
const GHOST_SHARE: usize = 6;
/// Fewer steps in a round do not repay the copies.
const LEAST_STEPS: usize = 4;

#[derive(Clone, Copy)]
struct Bands {
    rounds: usize,
    /// In each round. They are taken in pairs.
    steps: usize,
    count: usize,
    height: usize,
    /// Before the band. The rows that no band has come after it, so there are as many or more there.
    ghosts: usize,
}

/// None if no loop changes.
pub fn tile_time(bound: &Bound<'_>, cores: Cores) -> Option<Block> {
    let (block, live, mut builder) = (bound.block, live_statements(bound.block), None);
    for number in 0..block.loops.len() {
        let Some(steps) =
            bound.constant_steps(number).and_then(|own| usize::try_from(own.end - own.start).ok())
        else {
            continue;
        };
        let body: Vec<_> =
            live.iter().copied().filter(|&id| block.loops_round(id).contains(&number)).collect();
        if let Some((stencil, bands)) = choose(bound, (number, &body), steps, cores) {
            let builder = builder.get_or_insert_with(|| Builder::resume(block.clone()));
            let last = builder.ahead_of_loop(number, |builder| {
                Rewriter { bound, builder, stencil: &stencil, bands }.rounds(number)
            });
            resume_after(builder, number, &last, steps - bands.rounds * bands.steps);
        }
    }
    builder.map(Builder::finish)
}

fn choose(
    bound: &Bound<'_>,
    (number, body): (usize, &[TensorId]),
    steps: usize,
    cores: Cores,
) -> Option<(Stencil, Bands)> {
    let block = bound.block;
    let is_innermost = body.iter().all(|id| block.nesting[id.get()] == Some(number));
    let write = body.iter().find(|&&id| is_innermost && block.tensor(id).base().is_some())?;
    let state = block.origin(*write);
    for axis in 0..block.rank(state) {
        let Some(stencil) = stencil(bound, body, (state, axis)) else { continue };
        let copied = body.iter().copied().filter(|&id| reads_around_itself(bound, id));
        let bytes = stencil
            .axes
            .keys()
            .copied()
            .chain(copied)
            .map(|id| bound.bytes_of(id))
            .fold(0, usize::saturating_add);
        let room = cores.cache_bytes / 8 * 5;
        let window = room / (bytes / stencil.rows.max(1)).max(1);
        if bytes / cores.count <= room || stencil.reach == 0 && window > 0 {
            // The grid stays in cache, or has independent parts that can.
            return None;
        }
        if let Some(bands) = bands(&stencil, steps, window, cores.count) {
            return Some((stencil, bands));
        }
    }
    None
}

/// For windows of up to `window` rows.
fn bands(stencil: &Stencil, steps: usize, window: usize, threads: usize) -> Option<Bands> {
    let most = (window / GHOST_SHARE).checked_sub(stencil.margin)?.checked_div(stencil.reach)?;
    let waste = |round: &usize| steps % round + steps / round;
    let round = (LEAST_STEPS..=most.min(steps)).step_by(2).min_by_key(waste)?;
    let ghosts = stencil.margin + round * stencil.reach;
    let inner = stencil.rows.checked_sub(2 * ghosts)?;
    let highest = (window - 2 * ghosts).min(inner / 2);
    let rows_per_thread = |height: &usize| {
        (inner / height).div_ceil(threads) * (height + 2 * ghosts + inner % height)
    };
    let height = ((highest - highest / 3).max(ghosts)..=highest).min_by_key(rows_per_thread)?;
    Some(Bands { rounds: steps / round, steps: round, count: inner / height, height, ghosts })
}

/// Leaves a loop only so many `steps`, from the `last` version of each state.
fn resume_after(builder: &mut Builder, number: usize, last: &Versions, steps: usize) {
    for id in builder.block.ids() {
        let (version, is_inside) =
            (last.get(&builder.block.origin(id)), builder.block.nesting[id.get()] == Some(number));
        if let (Tensor::Carried { base, .. }, Some(&version), true) =
            (&mut builder.block.tensors[id.get()], version, is_inside)
        {
            *base = version;
        }
    }
    let (index, end) = (builder.block.loops[number].index, builder.sizes.literal(steps as i128));
    let end = Some(builder.affine_position(Vec::new(), end).coordinate);
    builder.block.indices[index.get()].bounds = Bounds { end, ..Bounds::default() };
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn only_a_large_grid_whose_values_travel_slowly_is_cut() {
        let is_cut = |(term, grid): (&str, &str)| {
            let source = format!(
                "for t in 0..50 {{ u[i in 1..-1, j] += u[i - 1, j] * {term}; u[-1, j] = u[-2, j]; }}"
            );
            Case::new(&source, &format!("u: f32 {grid} 1024"))
                .routine()
                .contains("along `band`, on 2 threads")
        };
        assert!(is_cut(("u[i + 1, rev(j)]", "1024")));
        assert!(is_cut(("u[i + 1, rev(j)]", "256")), "it would only just fit the caches");
        assert!(!is_cut(("u[i + 1, rev(j)]", "100")));
        for far in [
            "u[wrap(i + 2), rev(j)]",
            "u[0, rev(j)]",
            "u[j, i]",
            "u[i, rev(j)] * i as f32",
            "u[i, rev(j)] * t as f32",
        ] {
            assert!(!is_cut((far, "1024")), "{far}");
        }
    }
}
