//! Shrinks a step's box to what its guard admits: all at once, or for one row after another.

use indicial_compiler::cpu::program::{Access, Limit, Nest};
use indicial_compiler::graph::{Affine, Range, Ranges, Var};
use indicial_ir::ElementType;
use smallvec::SmallVec;

use super::gemm::for_each_block;
use super::run::Worker;
use super::{Slot, nest};

/// A table's entries, from one of them on.
#[derive(Clone, Copy)]
struct Entries {
    /// Its rows run along a key.
    slot: Slot,
    is_long: bool,
    sign: i64,
}

impl Entries {
    fn new(
        (access, sign): &(Access, i64),
        at: &[Range],
        key: Option<Var>,
        worker: &Worker<'_>,
    ) -> Self {
        let element = access.buffer.map(|own| worker.executable.program.buffers[own].element);
        let slot = worker.slot(access, at, key.map_or(0, |key| access.strides[key]), 0);
        Self { slot, is_long: element == Some(ElementType::I64), sign: *sign }
    }

    /// # Safety
    ///
    /// The row is in the table.
    #[inline(always)]
    unsafe fn get(&self, row: usize) -> i64 {
        let at = self.slot.moved(row, 0).at;
        // SAFETY: a table holds `i64`s or `i32`s.
        let entry = unsafe {
            if self.is_long { at.cast::<i64>().read() } else { at.cast::<i32>().read().into() }
        };
        entry.wrapping_mul(self.sign)
    }
}

/// The least box that the limits leave, whatever their order.
///
/// # Safety
///
/// `ranges` is inside the step's box.
pub(super) unsafe fn narrowed(limits: &[Limit], ranges: &[Range], worker: &Worker<'_>) -> Ranges {
    let mut narrowed = Ranges::from_slice(ranges);
    // How many limits in a row have changed nothing.
    let mut settled = 0;
    for Limit { affine, table } in limits.iter().cycle() {
        if settled == limits.len() || narrowed.iter().any(|range| range.is_empty()) {
            break;
        }
        let mut greatest = if table.is_some() { i64::MIN } else { 0 };
        if let Some(table) = table {
            let keys = (0..narrowed.len()).filter(|&var| table.0.strides[var] != 0);
            for_each_block(
                &narrowed,
                &keys.map(|key| (key, 1)).collect::<SmallVec<[_; 2]>>(),
                |at| {
                    // SAFETY: the point is in the box.
                    greatest =
                        greatest.max(unsafe { Entries::new(table, at, None, worker).get(0) });
                },
            );
        }
        let offset = affine.origin(worker.arguments).saturating_add(greatest);
        let lengths =
            |ranges: &[Range]| affine.terms.iter().map(|term| ranges[term.0].len()).sum::<usize>();
        let before = lengths(&narrowed);
        Affine { offset, shift: None, terms: affine.terms.clone() }.narrow(&mut narrowed);
        settled = if lengths(&narrowed) == before { settled + 1 } else { 1 };
    }
    narrowed
}

/// Runs nests over what the limits leave of `ranges`, for one value of the `keys` at a time.
///
/// # Safety
///
/// As for `nest::run`.
pub(super) unsafe fn run(
    nests: &[Nest],
    limits: &[Limit],
    keys: &[Var],
    ranges: &[Range],
    worker: &Worker<'_>,
) {
    if ranges.iter().any(|range| range.is_empty()) {
        return;
    }
    let rows = Rows::new(limits, keys, ranges, worker);
    for nest in nests {
        // SAFETY: each box is inside `ranges`, as each row is.
        unsafe {
            match rows.as_ref().filter(|rows| nest::is_plane_for_each(nest, rows.key)) {
                Some(rows) => {
                    nest::run_rows(nest, ranges, [rows.key, rows.var], |row| rows.span(row), worker)
                }
                None => for_each_block(
                    ranges,
                    &keys.iter().map(|&key| (key, 1)).collect::<SmallVec<[_; 2]>>(),
                    |row| {
                        let row = narrowed(limits, row, worker);
                        if row.iter().all(|range| !range.is_empty()) {
                            nest::run(nest, &row, worker);
                        }
                    },
                ),
            }
        }
    }
}

/// The usual limits, of a sparse matrix or a triangle: one key, and one variable that they all bound.
struct Rows {
    key: Var,
    var: Var,
    /// Each is `±var + offset + step * key + entry >= 0`.
    ends: SmallVec<[End; 2]>,
}

struct End {
    is_start: bool,
    offset: i64,
    step: i64,
    entries: Option<Entries>,
}

impl Rows {
    fn new(limits: &[Limit], keys: &[Var], ranges: &[Range], worker: &Worker<'_>) -> Option<Self> {
        let (&[key], var) = (keys, limits.first()?.affine.terms.last()?.0) else { return None };
        let mut origin = Ranges::from_slice(ranges);
        origin[key].start = 0;
        let ends = limits.iter().map(|Limit { affine, table }| {
            let (step, sign) = match affine.terms[..] {
                [(own, sign @ (1 | -1))] if own == var => (0, sign),
                [(other, step), (own, sign @ (1 | -1))] if (other, own) == (key, var) => {
                    (step, sign)
                }
                _ => return None,
            };
            let entries =
                table.as_ref().map(|table| Entries::new(table, &origin, Some(key), worker));
            Some(End {
                is_start: sign == 1,
                offset: affine.origin(worker.arguments),
                step,
                entries,
            })
        });
        Some(Self { key, var, ends: ends.collect::<Option<_>>()? }).filter(|_| var != key)
    }

    /// # Safety
    ///
    /// The row is in the step's box.
    #[inline(always)]
    unsafe fn span(&self, row: usize) -> Range {
        let (mut first, mut end) = (0, i64::MAX);
        for own in &self.ends {
            // SAFETY: as the caller promises.
            let entry = own.entries.map_or(0, |entries| unsafe { entries.get(row) });
            let rest =
                own.offset.wrapping_add(own.step.wrapping_mul(row as i64)).wrapping_add(entry);
            if own.is_start {
                first = first.max(rest.wrapping_neg())
            } else {
                end = end.min(rest.wrapping_add(1))
            }
        }
        Range::new(first as usize, end.max(0) as usize)
    }
}
