//! Where elements lie in their buffers, and how an access follows the loop variables.

use super::Planner;
use crate::graph::{
    AccessPattern, ExprId, Home, Kind, Range, Strides, ValueId, Var, VarSet, row_major,
};

/// In elements.
#[derive(Clone)]
pub struct Layout {
    pub offset: usize,
    pub strides: Strides,
    /// Whether it is one value in main memory, which a launch passes among its parameters.
    pub is_parameter: bool,
}

/// A position that has to be computed and clamped.
pub struct Gather {
    pub position: ExprId,
    pub length: usize,
    pub stride: i64,
}

/// An access pattern in elements, with what a kernel needs to gather and to order its loops.
pub struct Addressing {
    pub affine: AccessPattern,
    pub gathers: Vec<Gather>,
    /// The parameters that move it, each with its stride.
    pub shifts: Vec<(usize, i64)>,
    /// For each variable, roughly how far a step moves through any position, or else `u64::MAX`.
    distances: Vec<u64>,
}

impl Addressing {
    /// Of those of these variables that it follows, the one with the shortest step.
    pub fn innermost(&self, vars: VarSet) -> Option<Var> {
        self.ordered(vars).pop().filter(|&var| self.distances[var] < u64::MAX)
    }

    /// From the longest step to the shortest.
    pub fn ordered(&self, vars: VarSet) -> Vec<Var> {
        let mut vars: Vec<_> = vars.iter().collect();
        vars.sort_by_key(|&var| std::cmp::Reverse(self.distances[var]));
        vars
    }
}

impl Planner<'_> {
    pub fn layout(&self, id: ValueId) -> Layout {
        let value = self.graph.value(self.graph.storage(id));
        match value.home {
            Home::Operand(operand) => self.operands[operand].clone(),
            _ => Layout { offset: 0, strides: row_major(&value.shape, 1), is_parameter: false },
        }
    }

    /// From the first of its elements in memory to the last.
    pub fn reach(&self, id: ValueId) -> std::ops::Range<usize> {
        let (shape, layout) = (&self.graph.value(self.graph.storage(id)).shape, self.layout(id));
        if shape.contains(&0) {
            return 0..1;
        }
        let spans = shape.iter().zip(&layout.strides);
        let spans = spans.map(|(&size, &stride)| stride.saturating_mul(size as i64 - 1));
        spans.fold(layout.offset..layout.offset + 1, |reach, span| {
            reach.start.saturating_add_signed(span.min(0) as isize)
                ..reach.end.saturating_add_signed(span.max(0) as isize)
        })
    }

    /// The numbers of the pages that it reaches.
    pub fn pages(&self, id: ValueId) -> std::ops::Range<usize> {
        let (element, reach) = (self.graph.value(id).element, self.reach(id));
        self.limits.page_of(element, reach.start)..self.limits.page_of(element, reach.end - 1) + 1
    }

    pub fn pattern(&self, id: ValueId, positions: &[ExprId], ranges: &[Range]) -> Addressing {
        let (layout, shape, exprs) =
            (self.layout(id), &self.graph.value(id).shape, &self.graph.exprs);
        let moving = layout
            .strides
            .iter()
            .zip(shape)
            .map(|(&stride, &length)| if length > 1 { stride } else { 0 });
        let strides: Strides = moving.collect();
        let start =
            AccessPattern { offset: layout.offset as i64, ..AccessPattern::fixed(ranges.len(), 1) };
        let affine =
            start.at(exprs, positions, &strides, |axis, at| at.is_within(shape[axis], ranges));
        let irregular = affine.irregular.iter().filter(|&&axis| strides[axis] != 0);
        let gathers: Vec<_> = irregular
            .map(|&axis| Gather {
                position: positions[axis],
                length: shape[axis],
                stride: strides[axis],
            })
            .collect();
        let distance = |var: Var| match affine.strides[var] {
            0 => {
                let moved =
                    gathers.iter().filter(|gather| exprs[gather.position].vars.contains(var));
                moved.map(|gather| gather.stride.unsigned_abs()).fold(u64::MAX, u64::min)
            }
            stride => stride.unsigned_abs(),
        };
        let regular = (0..positions.len()).filter(|axis| !affine.irregular.contains(axis));
        let shifts = regular.filter_map(|axis| {
            let shift = exprs.as_affine(positions[axis])?.shift?;
            Some((shift.parameter, shift.step.wrapping_mul(strides[axis])))
        });
        let (shifts, distances) = (shifts.collect(), (0..ranges.len()).map(distance).collect());
        Addressing { distances, affine, gathers, shifts }
    }

    /// The access pattern of the load in `roots` with the most elements, which orders the loops.
    pub fn leading_pattern(&self, roots: &[ExprId], ranges: &[Range]) -> Addressing {
        let exprs = &self.graph.exprs;
        let volume = |id: &ExprId| {
            exprs[*id]
                .vars
                .iter()
                .fold(1usize, |volume, var| volume.saturating_mul(ranges[var].len()))
        };
        let loads = exprs
            .reachable(roots)
            .into_iter()
            .filter(|&id| matches!(exprs[id].kind, Kind::Load(..)));
        match loads.max_by_key(volume).map(|id| &exprs[id].kind) {
            Some(Kind::Load(value, positions)) => self.pattern(*value, positions, ranges),
            _ => Addressing {
                affine: AccessPattern::fixed(ranges.len(), 1),
                gathers: Vec::new(),
                shifts: Vec::new(),
                distances: vec![u64::MAX; ranges.len()],
            },
        }
    }

    /// The buffers that these expressions bind, apart from those of the values that are `held`.
    pub(super) fn buffers(&self, roots: &[ExprId], held: impl Fn(ValueId) -> bool) -> usize {
        let inputs = self.graph.inputs(roots).into_iter();
        let bound = inputs.filter(|&input| !held(input) && !self.layout(input).is_parameter);
        bound.map(|input| self.pages(input).len()).fold(0, usize::saturating_add)
    }

    /// The most that a kernel may read, which leaves room for its `root` and its scratch.
    pub(super) fn most_buffers(&self, root: ValueId) -> usize {
        self.limits.bindings.saturating_sub(2).saturating_sub(self.pages(root).len())
    }
}
