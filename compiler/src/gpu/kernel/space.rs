//! Several loop variables, counted through as one.

use super::emitter::{Coordinate, Emitter, Point};
use crate::gpu::plan::Addressing;
use crate::gpu::shader::{PACK, Val};
use crate::graph::{ExprId, Var, VarSet};

pub struct Space {
    /// Each variable and its extent, from the outermost.
    axes: Vec<(Var, usize)>,
    pub count: usize,
    /// `PACK` if its points are taken in packs, and else 1.
    pub width: usize,
}

impl Emitter<'_> {
    /// The variables, in the order in which `access pattern` steps through memory.
    pub fn space(&self, vars: VarSet, pattern: &Addressing) -> Space {
        let axes = pattern.ordered(vars).into_iter().map(|var| (var, self.group.ranges[var].len()));
        Space { axes: axes.collect(), count: self.group.volume(vars), width: 1 }
    }

    /// The access pattern of the largest load in `roots`.
    pub fn reading(&self, roots: &[ExprId]) -> Addressing {
        self.planner.leading_pattern(roots, &self.group.ranges)
    }

    /// The access pattern of the store of the root.
    pub fn writing(&self) -> Addressing {
        self.planner.pattern(self.group.root, &self.group.target, &self.group.ranges)
    }
}

impl Space {
    /// Takes its points in packs, if the innermost variable has whole ones.
    pub fn packed(self) -> Self {
        let fits = self.axes.last().is_some_and(|&(_, extent)| extent % PACK == 0);
        Self { width: if fits { PACK } else { 1 }, ..self }
    }

    pub fn packs(&self) -> usize {
        self.count / self.width
    }

    pub fn only_var(&self) -> Option<Var> {
        if let [(var, _)] = self.axes[..] { Some(var) } else { None }
    }

    /// `point`, with these variables at their point of this `number`; past the end, at the last.
    pub fn place<'k>(&self, point: &Point<'k>, number: Val<'k>) -> Point<'k> {
        self.locate(point, Coordinate { first: number, lane: None })
    }

    /// Likewise, for a number that may be part of a pack.
    pub fn locate<'k>(&self, point: &Point<'k>, number: Coordinate<'k>) -> Point<'k> {
        let (mut point, mut lane) = (point.clone(), number.lane.filter(|_| self.width == PACK));
        let (number, width) =
            if lane.is_some() { (number.first, PACK) } else { (number.value(), 1) };
        let last = number.builder.size(self.count - width);
        point.is_real = point.is_real & number.le(last);
        let mut rest = number.min(last);
        for (axis, &(var, extent)) in self.axes.iter().enumerate().rev() {
            let first;
            (rest, first) = if axis == 0 { (rest, rest) } else { rest.divide(extent) };
            point.coordinates[var] = Some(Coordinate { first, lane: lane.take() });
        }
        point
    }

    /// The points of one pack.
    pub fn pack<'k>(&self, point: &Point<'k>, pack: Val<'k>) -> Vec<Point<'k>> {
        (0..self.width)
            .map(|lane| {
                self.locate(
                    point,
                    Coordinate {
                        first: pack * self.width,
                        lane: Some(lane).filter(|_| self.width == PACK),
                    },
                )
            })
            .collect()
    }
}
