//! Which rows a statement reads, as a function of the values that one of its indices takes.

use indicial_ir::{AffineId, Coordinate, IndexId, NodeId, Op, Position, Tensor, TensorId};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::draft::{Along, Draft, Span, overlap};

/// The indices that have the value of the shared one: itself, unless a reducer has bound it anew,
/// and those that `At` sets to it.
pub type Shared = SmallVec<[IndexId; 2]>;

/// A read of a tensor.
#[derive(Clone)]
pub struct Access {
    pub node: NodeId,
    pub origin: TensorId,
    pub shared: Shared,
}

/// The values that the shared index takes.
#[derive(Clone)]
pub struct Scope<'a> {
    pub shared: &'a [IndexId],
    pub part: Span,
}

/// No index is shared.
pub const WHOLE: Scope<'static> = Scope { shared: &[], part: 0..0 };

/// A split tensor that an index runs along.
pub struct Lead {
    /// The first value of the index on each process, and then its size.
    pub cuts: Vec<usize>,
    /// The elements of that tensor, which following it saves from being sent.
    pub weight: usize,
}

impl Draft<'_> {
    /// What is `shared` among the children of a node. None if it needs whole lines of that index.
    pub fn shared_inside(&self, node: NodeId, shared: &Shared) -> Option<Shared> {
        let without = |bound: &[IndexId]| {
            shared.iter().copied().filter(|index| !bound.contains(index)).collect::<Shared>()
        };
        match &self.block().node(node).op {
            Op::Scan { along, .. }
            | Op::Recurrence { along, .. }
            | Op::Argtop { along, .. }
            | Op::Cat { along, .. }
                if shared.contains(along) =>
            {
                None
            }
            Op::At { index, at, .. } if shared.contains(at) => {
                let inside = without(&[*index]).into_iter().chain([*index]).collect();
                self.is_shareable(*index).then_some(inside)
            }
            Op::Argtop { over, .. } => Some(without(&[*over])),
            Op::Cat { parts, .. } => {
                Some(without(&parts.iter().map(|part| part.index).collect::<Vec<_>>()))
            }
            op => Some(without(op.binders())),
        }
    }

    /// A bound from data is checked against the whole size, which no process would have.
    pub fn is_shareable(&self, index: IndexId) -> bool {
        self.block().bounds(index).gathered().count() == 0
    }

    /// The reads in some nodes, unless the index cannot be shared out among processes.
    pub fn accesses(&self, roots: &[NodeId], index: Option<IndexId>) -> Option<Vec<Access>> {
        index.is_none_or(|index| self.is_shareable(index)).then_some(())?;
        let mut open: Vec<(_, Shared)> =
            roots.iter().rev().map(|&root| (root, index.into_iter().collect())).collect();
        let (mut seen, mut all) = (FxHashSet::default(), Vec::new());
        while let Some((node, shared)) = open.pop() {
            if !seen.insert((node, shared.clone())) {
                continue;
            }
            let (inside, mut children) =
                (self.shared_inside(node, &shared)?, self.block().children(node));
            match self.block().node(node).op {
                Op::Read { tensor, .. } if !self.probes.contains(&node) => {
                    all.push(Access { node, origin: self.block().origin(tensor), shared });
                }
                Op::At { .. } => open.extend(children.pop().map(|fill| (fill, shared))),
                _ => {}
            }
            open.extend(children.into_iter().rev().map(|child| (child, inside.clone())));
        }
        Some(all)
    }

    /// Those of a statement, as it is shared.
    pub fn accesses_of(&self, id: TensorId) -> Vec<Access> {
        let block = self.block();
        let all = match (self.shares.get(&id).map(|share| share.along), block.tensor(id)) {
            (Some(Along::Reduced(index)), Tensor::Local { axes, body, .. }) => {
                let outside = self.accesses(&block.bounding(&axes.concat()), None);
                let inside = self.accesses(&block.children(*body), Some(index));
                outside.zip(inside).map(|(outside, inside)| [outside, inside].concat())
            }
            (along, _) => self.accesses(&block.roots(id), along.and_then(Along::index)),
        };
        all.expect("a statement is shared only where it can be")
    }

    pub fn positions(&self, access: &Access) -> &[Position] {
        let Op::Read { positions, .. } = &self.block().node(access.node).op else {
            unreachable!("it is a read")
        };
        positions
    }

    /// At least the values that an index visits.
    pub fn values(&self, index: IndexId, scope: &Scope<'_>) -> Span {
        let own = &self.block().indices[index.get()];
        let whole = 0..self.size(index) as i128;
        let [start, end] = [own.bounds.start, own.bounds.end].map(|bound| match bound {
            Some(Coordinate::Affine(id)) => Some(self.hull(id, scope)),
            _ => None,
        });
        if start.iter().chain(&end).any(Span::is_empty) {
            return 0..0;
        }
        let written = start.map_or(0, |own| own.start)..end.map_or(whole.end, |own| own.end - 1);
        match () {
            () if own.is_step => written,
            () if scope.shared.contains(&index) => overlap(&overlap(&written, &whole), &scope.part),
            () => overlap(&written, &whole),
        }
    }

    /// At least the values that a position takes.
    pub fn hull(&self, id: AffineId, scope: &Scope<'_>) -> Span {
        self.hull_of(id, |index| self.values(index, scope))
    }

    /// The same, given those of each index.
    pub fn hull_of(&self, id: AffineId, values: impl Fn(IndexId) -> Span) -> Span {
        /// Beyond every axis, and far from overflow.
        const FAR: i128 = 1 << 120;
        let affine = &self.block().affines[id.get()];
        let mut ends = [self.value(affine.offset).clamp(-FAR, FAR); 2];
        for &(index, step) in &affine.terms {
            let values = values(index);
            if values.is_empty() {
                return 0..0;
            }
            let [a, b] =
                [values.start, values.end - 1].map(|at| at.saturating_mul(self.value(step)));
            ends = [(ends[0], a.min(b)), (ends[1], a.max(b))]
                .map(|(end, reach)| end.saturating_add(reach).clamp(-FAR, FAR));
        }
        ends[0]..ends[1] + 1
    }

    /// How far a position moves for each step of the shared index, and where it is when that is 0.
    pub fn slope(&self, id: AffineId, shared: &[IndexId]) -> (i128, Span) {
        let terms = self.block().affines[id.get()].terms.iter();
        let steps = terms.filter(|term| shared.contains(&term.0)).map(|term| self.value(term.1));
        let values =
            |index| if shared.contains(&index) { 0..1 } else { self.values(index, &WHOLE) };
        (steps.fold(0, i128::saturating_add), self.hull_of(id, values))
    }

    /// The largest split tensor that some nodes read along an index, and how to cut that index to match.
    pub fn lead(&self, roots: &[NodeId], index: IndexId) -> Option<Lead> {
        let size = self.size(index);
        let each = self.accesses(roots, Some(index))?.into_iter().filter_map(|access| {
            let split = self.split(access.origin)?;
            let Coordinate::Affine(id) = self.positions(&access)[split.axis].coordinate else {
                return None;
            };
            let (step, first) = Some(self.slope(id, &access.shared)).filter(|own| own.0 > 0)?;
            let is_aligned = step == 1 && size == split.rows();
            let middle = if is_aligned { 0 } else { first.start.midpoint(first.end - 1) };
            let cuts = moved_cuts(&split.cuts, size, |cut| -(middle - cut).div_euclid(step));
            Some((is_aligned, Lead { cuts, weight: self.count(access.origin) }))
        });
        each.rev().max_by_key(|(is_aligned, lead)| (lead.weight, *is_aligned)).map(|best| best.1)
    }

    /// Whether an index visits the same values wherever the others are, and visits some.
    pub fn has_fixed_range(&self, index: IndexId) -> bool {
        let is_constant = |bound| match bound {
            Coordinate::Affine(id) => self.block().affines[id.get()].terms.is_empty(),
            Coordinate::Gathered(_) => false,
        };
        self.block().bounds(index).iter().all(is_constant) && !self.values(index, &WHOLE).is_empty()
    }
}

/// Cuts of `0..size`, where a function that never falls takes the inner ones of another axis.
pub fn moved_cuts(cuts: &[usize], size: usize, moved: impl Fn(i128) -> i128) -> Vec<usize> {
    let inner = cuts[1..cuts.len() - 1].iter();
    let inner = inner.map(|&cut| moved(cut as i128).clamp(0, size as i128) as usize);
    [0].into_iter().chain(inner).chain([size]).collect()
}
