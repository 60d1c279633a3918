//! Which variables of a nest run along the lanes, and which down the rows.

use indicial_ir::ElementType;
use smallvec::SmallVec;

use super::{CostModel, TRANSPOSED};
use crate::cpu::program::{Loop, Picks};
use crate::graph::{AccessPattern, Ranges, Sizes, Strides, Var, VarSet};

const SHORT_ROW_BYTES: i64 = 512;

/// The loops of one stage, as a tile runs them.
#[derive(Clone)]
pub struct LoopBox {
    pub ranges: Ranges,
    /// The longest that each variable's range gets in a tile.
    pub lengths: Sizes,
    /// The variables that always take all of their values.
    pub whole: VarSet,
}

impl Loop {
    /// Starts at `var`, and takes in each of the `candidates` that continues every one of the
    /// `strides`, while the loop so far is `whole` and shorter than `enough`.
    pub(crate) fn grown(
        var: Var,
        candidates: VarSet,
        lengths: &[usize],
        whole: VarSet,
        strides: &[&Strides],
        enough: usize,
    ) -> Self {
        let (mut grown, mut last, mut volume) = (Self(smallvec::smallvec![var]), var, lengths[var]);
        while whole.contains(last) && volume < enough {
            let continues = |next: &Var| {
                !grown.0.contains(next)
                    && strides.iter().all(|strides| {
                        strides[last].checked_mul(lengths[last] as i64) == Some(strides[*next])
                    })
            };
            let Some(next) = candidates.iter().find(continues) else { break };
            grown.0.push(next);
            (last, volume) = (next, volume * lengths[next]);
        }
        grown
    }
}

/// What the choice of a nest's loops depends on.
pub struct NestShape<'a> {
    pub loops: &'a LoopBox,
    pub is_reduction: bool,
    pub reduced: VarSet,
    /// The variables that may be lanes, and those that may be rows.
    pub lanes: VarSet,
    pub rows: VarSet,
    /// The output first. An index that is used as a value has a unit of 0.
    pub patterns: &'a [AccessPattern],
    /// Vector operations for each point, and the bytes of their widest type.
    pub operations: f64,
    pub widest: usize,
    /// Whether each point stores to an element of its own.
    pub may_pick: bool,
}

#[derive(Default)]
pub struct Loops {
    pub lanes: Loop,
    pub rows: Loop,
    /// Whether the lanes are one short run of the output, for which other slots' lanes are picked.
    pub picks: bool,
}

impl CostModel<'_> {
    /// The lanes and the rows with the fewest cycles for each point.
    pub fn cheapest_loops(&self, nest: &NestShape<'_>) -> Loops {
        let strides: SmallVec<[&Strides; 8]> =
            nest.patterns.iter().map(|own| &own.strides).collect();
        let gathered = nest.patterns.iter().fold(VarSet::EMPTY, |vars, own| vars | own.gathered);
        let (lengths, whole) = (&nest.loops.lengths, nest.loops.whole.without(gathered));
        let grow = |var: Var, among: VarSet| {
            let is_reduced = nest.reduced.contains(var);
            let alike = if is_reduced { among & nest.reduced } else { among.without(nest.reduced) };
            Loop::grown(var, alike.without(gathered), lengths, whole, &strides, usize::MAX)
        };
        let mut best = self.picking_loops(nest).unwrap_or((f64::INFINITY, Loops::default()));
        for var in nest.lanes.iter() {
            let lanes = grow(var, nest.rows);
            let mut free = nest.rows.without(lanes.vars());
            if nest.is_reduction && !nest.reduced.contains(var) {
                free = free & nest.reduced;
            }
            // A position that the lanes share is looked up once for each call of the microkernel,
            // unless the row that it reads is too short to repay a call.
            let is_short = |own: &AccessPattern| {
                own.is_contiguous(var)
                    && (4..=8).contains(&own.unit)
                    && lanes.longest(lengths) as i64 * own.unit <= SHORT_ROW_BYTES
            };
            let looked_up = nest.patterns.iter().enumerate();
            let looked_up = looked_up
                .filter(|(n, own)| !own.gathered.contains(var) && (*n == 0 || !is_short(own)));
            free = looked_up.fold(free, |free, (_, own)| free.without(own.gathered));
            let options = free.iter().map(|row| grow(row, free));
            for rows in options.chain(free.is_empty().then(Loop::default)) {
                let cycles = self.cycles_per_point(nest, &lanes, &rows);
                if cycles < best.0 {
                    best = (cycles, Loops { lanes: lanes.clone(), rows, picks: false });
                }
            }
        }
        best.1
    }

    /// The lanes of a nest whose `rows` are given.
    pub fn cheapest_lanes(&self, nest: &NestShape<'_>, rows: &Loop) -> Loop {
        let strides: SmallVec<[&Strides; 8]> =
            nest.patterns.iter().map(|own| &own.strides).collect();
        let gathered = nest.patterns.iter().fold(VarSet::EMPTY, |vars, own| vars | own.gathered);
        let (lengths, whole) = (&nest.loops.lengths, nest.loops.whole.without(gathered));
        let options = nest.lanes.iter().map(|var| {
            let lanes = Loop::grown(
                var,
                nest.lanes.without(gathered),
                lengths,
                whole,
                &strides,
                usize::MAX,
            );
            (self.cycles_per_point(nest, &lanes, rows), lanes)
        });
        options.min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1).unwrap_or_default()
    }

    /// Where the last axes are short, as in a batch of small matrices, one vector can hold all of
    /// them. That needs no transposition. Gives the cycles for each point too.
    fn picking_loops(&self, nest: &NestShape<'_>) -> Option<(f64, Loops)> {
        let (LoopBox { lengths, whole, .. }, output) = (nest.loops, &nest.patterns[0]);
        let width = self.target.vector_bytes / nest.widest;
        let fits = |var: Var, inner: usize| whole.contains(var) && inner * lengths[var] <= width;
        let (mut lanes, mut count) = (Loop::default(), 1);
        let continues = |var: Var, count: usize| output.strides[var] == output.unit * count as i64;
        while let Some(var) =
            nest.lanes.iter().find(|&var| continues(var, count) && fits(var, count))
        {
            lanes.0.push(var);
            count *= lengths[var];
        }
        if !nest.may_pick || count == 1 {
            return None;
        }
        let mut shuffles = 0.0;
        for AccessPattern { strides, irregular, unit, .. } in nest.patterns {
            let is_plain = [0, *unit].contains(&lanes.stride(strides)) || *unit == 0;
            if !irregular.is_empty() || !(is_plain && lanes.is_even(strides, lengths)) && *unit < 4
            {
                return None;
            } else if !is_plain || !lanes.is_even(strides, lengths) {
                Picks::new(&lanes, strides, lengths, *unit)?;
                shuffles += if self.target.vector_bytes == 64 { 1.0 } else { count as f64 / 2.0 };
            }
        }
        let strides: SmallVec<[&Strides; 8]> =
            nest.patterns.iter().map(|own| &own.strides).collect();
        let free = nest.rows.without(lanes.vars());
        let rows =
            free.iter().map(|var| Loop::grown(var, free, lengths, *whole, &strides, usize::MAX));
        let rows = rows.max_by_key(|rows| rows.longest(lengths))?;
        let is_near =
            |own: &AccessPattern| own.unit >= 4 && (0..=128).contains(&rows.stride(&own.strides));
        let is_dense = rows.stride(&output.strides) == output.unit * count as i64;
        let bundled = if is_dense && nest.patterns.iter().all(is_near) {
            self.bundled_rows(count, nest.widest)
        } else {
            1
        };
        if bundled > 1 {
            shuffles += nest.patterns.len() as f64;
        }
        let per_row = 2.0 + 60.0 / rows.longest(lengths).min(64) as f64;
        let cycles = (nest.operations / 2.0 + shuffles + per_row) / (count * bundled) as f64;
        (shuffles > 0.0).then_some((cycles, Loops { lanes, rows, picks: true }))
    }

    /// How many short rows one vector should take. Only AVX-512 picks lanes in a few instructions.
    pub fn bundled_rows(&self, lanes: usize, widest: usize) -> usize {
        if self.target.vector_bytes == 64 { (64 / widest / lanes).max(1) } else { 1 }
    }

    /// Whether a microkernel reads short elements that are this many bytes apart faster than
    /// staging does. It can take one channel of interleaved pixels with two shuffles.
    pub fn loads_short(&self, element: ElementType, stride: i64) -> bool {
        let unit = element.bytes() as i64;
        let is_interleaved = (3..=4).contains(&stride) && stride % unit == 0;
        stride == unit
            || is_interleaved && element != ElementType::F16 && self.target.vector_bytes > 16
    }

    fn cycles_per_point(&self, nest: &NestShape<'_>, lanes: &Loop, rows: &Loop) -> f64 {
        let [length, height] = [lanes, rows].map(|own| own.longest(&nest.loops.lengths) as f64);
        let width = (self.target.vector_bytes / nest.widest).max(1) as f64;
        let per_row = if nest.reduced.contains(lanes.0[0]) { 24.0 } else { 4.0 };
        let per_call = 60.0 / height.min(64.0);
        let arithmetic = ((length / width).ceil() * nest.operations + per_row + per_call) / length;
        let memory = nest.patterns.iter().map(|pattern| {
            let (along, down) = (lanes.stride(&pattern.strides), rows.stride(&pattern.strides));
            let is_interleaved = height <= 4.0 && along as f64 == height * down as f64;
            match () {
                () if pattern.gathered.contains(lanes.0[0]) => 3.0,
                // Among equals, short steps from row to row are kinder to the caches.
                () if pattern.unit == 0 || along == 0 || along == pattern.unit => {
                    1e-4 * f64::from((down.unsigned_abs() / 64 + 1).ilog2())
                }
                () if down == 0 => 1.0 / height.min(64.0),
                () if down.abs() == pattern.unit && (height >= 8.0 || is_interleaved) => TRANSPOSED,
                () if along.unsigned_abs() <= 64 => 1.0,
                () => 4.0,
            }
        });
        memory.fold(arithmetic, |total, cycles| total + cycles)
    }
}
