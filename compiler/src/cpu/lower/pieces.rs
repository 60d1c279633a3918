//! Splits a stage's box where a condition on one variable changes, as at the border of a padded
//! tensor or between the parts of a `cat`, so that each piece is affine.

use std::collections::VecDeque;

use crate::graph::{Affine, ExprId, Graph, Kind, Positions, Range, Ranges, Var};

/// Cuts along several variables multiply. This many pieces are always allowed.
const MOST_PIECES: usize = 64;

pub struct Piece {
    pub ranges: Ranges,
    /// Simplified for those ranges.
    pub roots: Positions,
}

/// Each cut is the middle one along its variable, so `n` cuts simplify `n log n` expressions.
pub fn split(graph: &mut Graph, whole: Piece) -> Vec<Piece> {
    let most = MOST_PIECES.max(cuts(graph, &whole.roots, &whole.ranges).len() + 1);
    let (mut open, mut done) = (VecDeque::from([whole]), Vec::new());
    while let Some(piece) = open.pop_front() {
        let cuts = cuts(graph, &piece.roots, &piece.ranges);
        let Some(&(var, _)) = cuts.first().filter(|_| done.len() + open.len() + 2 <= most) else {
            done.push(piece);
            continue;
        };
        let (range, at) = (piece.ranges[var], cuts[cuts.partition_point(|cut| cut.0 == var) / 2].1);
        for part in [Range::new(range.start, at), Range { start: at, ..range }] {
            let mut ranges = piece.ranges.clone();
            ranges[var] = part;
            let exprs = &mut graph.exprs;
            let vars = exprs.each_var(&ranges);
            let roots =
                piece.roots.iter().map(|&root| exprs.substitute(root, &vars, &ranges)).collect();
            open.push_back(Piece { ranges, roots });
        }
    }
    done.sort_by(|a, b| {
        a.ranges.iter().map(|own| own.start).cmp(b.ranges.iter().map(|own| own.start))
    });
    done
}

/// The values at which a condition on one variable changes, or a position leaves its axis, in order.
/// A range that depends on another index may keep such a position inside with no condition of its own.
fn cuts(graph: &Graph, roots: &[ExprId], ranges: &[Range]) -> Vec<(Var, usize)> {
    let (exprs, mut tests) = (&graph.exprs, Vec::new());
    for id in exprs.reachable(roots) {
        match &exprs[id].kind {
            Kind::NonNegative(test) => tests.push(test.clone()),
            Kind::Load(value, at) => {
                for (&position, &length) in at.iter().zip(&graph.value(*value).shape) {
                    let own = exprs
                        .as_affine(position)
                        .filter(|own| own.shift.is_none() && !own.is_within(length, ranges));
                    tests.extend(
                        own.and_then(|own| Affine::constant(length as i64 - 1).plus(-1, own)),
                    );
                    tests.extend(own.cloned());
                }
            }
            _ => {}
        }
    }
    let cuts = tests.into_iter().filter_map(|test| {
        let &[(var, step)] = &test.terms[..] else { return None };
        let mut holds = Ranges::from_slice(ranges);
        test.narrow(&mut holds);
        let at = if step > 0 { holds[var].start } else { holds[var].end };
        (ranges[var].start < at && at < ranges[var].end).then_some((var, at))
    });
    let mut cuts: Vec<_> = cuts.collect();
    cuts.sort_unstable();
    cuts.dedup();
    cuts
}

#[cfg(test)]
mod tests {
    use crate::cpu::program::Body;
    use crate::testing::Case;

    #[test]
    fn each_part_of_a_long_cat_is_a_plain_copy() {
        let parts: Vec<_> = (0..100).map(|n| format!("x[{n}, i]")).collect();
        let source = format!("[i] = cat[i]({})", parts.join(", "));
        let program = Case::new(&source, "x: f32 100 32").compile();
        let nests: Vec<_> = program
            .kernels
            .iter()
            .flat_map(|kernel| &kernel.steps)
            .flat_map(|step| step.nests())
            .collect();
        assert!(
            nests.len() == 100 && nests.iter().all(|nest| matches!(nest.body, Body::Copy(_))),
            "{program}"
        );
    }
}
