//! Reads: positions, edge forms, padding, `cat`, and the inlining of locals.

use indicial_ir::{
    AffineId, Coordinate, Edge, ElementType, Function, IndexId, NodeId, Part, Position, SizeId,
    Tensor, TensorId,
};

use super::Builder;
use crate::error::Result;
use crate::graph::AFFINE_LIMIT;
use crate::graph::{
    Action, Affine, ComputeType, ExprId, Parameter, Positions, Primitive, Range, Sizes, Stage,
    Value, VarSet,
};
use crate::parameters::Offset;

impl Builder<'_> {
    pub(super) fn shape_of(&self, tensor: TensorId) -> Result<Sizes> {
        let built = self.tensors[tensor.get()];
        match self.source.block.tensor(self.source.block.origin(tensor)) {
            Tensor::Local { name, axes, .. } if built.is_formula => self.bound.shape(name, axes),
            _ => Ok(self.graph.value(built.value).shape.clone()),
        }
    }

    fn affine(&mut self, id: AffineId, is_in_tile: bool) -> Result<ExprId> {
        let (parameter, written) =
            (self.bound.offset(id), self.source.block.affines[id.get()].offset);
        let offset = if parameter.is_some() { 0 } else { self.bound.value(written) };
        let sum = self.written_affine(id, offset, is_in_tile)?;
        let sum = parameter.map_or(Ok(sum.clone()), |offset| self.shifted(sum, offset))?;
        Ok(self.graph.exprs.affine(sum, &self.ranges))
    }

    /// `terms` plus an offset that may put them anywhere on their axis.
    fn shifted(&mut self, terms: Affine, (offset, size): (&Offset, SizeId)) -> Result<Affine> {
        let (least, greatest) = terms.interval(&self.ranges);
        let length = self.shape_of(offset.tensor)?[offset.axis] as i128;
        let (base, most) = (-least as i64, (length - 1 - (greatest - least)) as i64);
        Ok(Affine {
            offset: base,
            shift: self.graph.shift(Parameter { size, base, most }),
            ..terms
        })
    }

    /// The integers as written, each in its own compute type.
    pub(super) fn coordinates(
        &mut self,
        tensor: TensorId,
        positions: &[Position],
    ) -> Result<Positions> {
        let each = positions.iter().enumerate().map(|(axis, position)| match position.coordinate {
            Coordinate::Affine(affine) => self.affine(affine, self.is_tiled(tensor, axis)),
            Coordinate::Gathered(node) => self.lower(node),
        });
        each.collect()
    }

    /// As an `I64`; an unsigned value beyond that is outside every axis either way.
    pub(super) fn signed(&mut self, coordinate: ExprId) -> ExprId {
        if self.graph.exprs[coordinate].ty != ComputeType::U64 {
            return self.apply(Primitive::Convert(ComputeType::I64), &[coordinate]);
        }
        let most = self.graph.exprs.number(ComputeType::U64, AFFINE_LIMIT as f64);
        let bounded = self.apply(Function::Min, &[coordinate, most]);
        self.apply(Primitive::Convert(ComputeType::I64), &[bounded])
    }

    /// The `coordinates` of some `positions`, after their edge forms.
    pub(super) fn over_edges(
        &mut self,
        coordinates: &[ExprId],
        positions: &[Position],
        shape: &[usize],
    ) -> Positions {
        let each = coordinates.iter().zip(positions).zip(shape);
        each.map(|((&at, position), &length)| self.over_edge(at, position.edge, length)).collect()
    }

    fn over_edge(&mut self, coordinate: ExprId, edge: Option<Edge>, length: usize) -> ExprId {
        let last = length as i64 - 1;
        match edge {
            Some(_) if length <= 1 => self.graph.exprs.integer(0),
            Some(Edge::Wrap) => self.wrapped(coordinate, last + 1, false),
            Some(Edge::Reflect) => self.wrapped(coordinate, last, true),
            Some(Edge::Clamp) => {
                let signed = self.signed(coordinate);
                self.graph.exprs.clamped(signed, length, &self.ranges)
            }
            None => self.signed(coordinate),
        }
    }

    /// Into `0..end`, or `0..=end` if `mirrored`. Near the axis this uses index conditions, not
    /// a division, so that the interior becomes affine.
    fn wrapped(&mut self, mut value: ExprId, end: i64, mirrored: bool) -> ExprId {
        let period = if mirrored { end.saturating_mul(2) } else { end };
        if self.graph.exprs[value].ty != ComputeType::U64 {
            value = self.signed(value);
        }
        let ty = self.graph.exprs[value].ty;
        let is_near = |(least, greatest): (i128, i128)| {
            least >= (-end).into() && greatest < 2 * i128::from(end)
        };
        if ty != ComputeType::I64 || !is_near(self.graph.exprs.interval(value, &self.ranges)) {
            let period = self.graph.exprs.integer(period);
            let period = self.apply(Primitive::Convert(ty), &[period]);
            let remainder = self.apply(Primitive::Modulo, &[value, period]);
            value = self.apply(Primitive::Convert(ComputeType::I64), &[remainder]);
        }
        let turned = if mirrored { self.apply(Function::Neg, &[value]) } else { value };
        let sides = [
            (
                self.apply_to(Function::Lt, value, 0),
                self.apply_to(Function::Add, turned, if mirrored { 0 } else { period }),
            ),
            (
                self.apply_to(Function::Ge, value, end + i64::from(mirrored)),
                self.apply_to(if mirrored { Function::Add } else { Function::Sub }, turned, period),
            ),
        ];
        sides.into_iter().fold(value, |inside, (beyond, brought_back)| {
            self.apply(Primitive::Select, &[beyond, brought_back, inside])
        })
    }

    /// Whether every position is on its axis.
    pub(super) fn is_inside(&mut self, positions: &[ExprId], shape: &[usize]) -> ExprId {
        let mut inside = self.graph.exprs.truth(!shape.contains(&0));
        for (&position, &length) in positions.iter().zip(shape) {
            for test in [
                self.apply_to(Function::Ge, position, 0),
                self.apply_to(Function::Lt, position, length as i64),
            ] {
                inside = self.apply(Function::And, &[inside, test]);
            }
        }
        inside
    }

    pub(super) fn read(
        &mut self,
        tensor: TensorId,
        positions: &[Position],
        fill: Option<NodeId>,
    ) -> Result<ExprId> {
        let coordinates = self.coordinates(tensor, positions)?;
        let fill = fill.map(|fill| self.lower(fill)).transpose()?;
        let is_extended =
            fill.is_some() || positions.iter().any(|position| position.edge.is_some());
        let hull = is_extended.then(|| self.overlapping_hull(&coordinates, fill)).flatten();
        let Some(hull) = hull else {
            return self.extended_read(tensor, positions, &coordinates, fill);
        };

        // Overlapping windows share one extended copy, so that they stay affine.
        let own = hull.iter().map(|&(_, length)| Range::new(0, length)).collect();
        let outer = std::mem::replace(&mut self.ranges, own);
        let shifted = hull.iter().enumerate().map(|(var, &(least, _))| {
            self.graph.exprs.affine(Affine { offset: least, ..Affine::var(var) }, &self.ranges)
        });
        let shifted: Positions = shifted.collect();
        let element = self.graph.value(self.tensors[tensor.get()].value).element;
        let copy = self
            .extended_read(tensor, positions, &shifted, fill)
            .map(|body| self.graph.store_as(&self.ranges, body, element, self.statement));
        self.ranges = outer;
        let at: Positions = coordinates
            .iter()
            .zip(&hull)
            .map(|(&coordinate, &(least, _))| self.apply_to(Function::Sub, coordinate, least))
            .collect();
        Ok(self.graph.exprs.substitute(copy?, &at, &self.ranges))
    }

    /// The start and length of each coordinate's values, if the read visits them several times.
    fn overlapping_hull(
        &self,
        coordinates: &[ExprId],
        fill: Option<ExprId>,
    ) -> Option<Vec<(i64, usize)>> {
        let exprs = &self.graph.exprs;
        let spans = coordinates.iter().map(|&coordinate| {
            let affine = exprs.as_affine(coordinate).filter(|own| own.shift.is_none())?;
            let (least, greatest) = affine.interval(&self.ranges);
            Some((least as i64, (greatest - least + 1) as usize))
        });
        let hull: Vec<_> = spans.collect::<Option<_>>()?;
        let visits = self.volume(
            coordinates
                .iter()
                .fold(VarSet::EMPTY, |vars, &coordinate| vars | exprs[coordinate].vars),
        );
        let elements = hull.iter().fold(1usize, |count, axis| count.saturating_mul(axis.1));
        (elements < visits && fill.is_none_or(|fill| exprs[fill].vars.is_empty())).then_some(hull)
    }

    fn extended_read(
        &mut self,
        tensor: TensorId,
        positions: &[Position],
        coordinates: &[ExprId],
        fill: Option<ExprId>,
    ) -> Result<ExprId> {
        let shape = self.shape_of(tensor)?;
        let at = self.over_edges(coordinates, positions, &shape);
        let Some(fill) = fill else { return Ok(self.element(tensor, at, &shape)) };
        let inside = self.is_inside(&at, &shape);
        let element = self.element(tensor, at, &shape);
        Ok(self.apply(Primitive::Select, &[inside, element, fill]))
    }

    /// The element at `at`, or the nearest one.
    fn element(&mut self, tensor: TensorId, at: Positions, shape: &[usize]) -> ExprId {
        let built = self.tensors[tensor.get()];
        let (Tensor::Local { axes, .. }, true) =
            (self.source.block.tensor(tensor), built.is_formula && !shape.contains(&0))
        else {
            let at = if built.is_formula {
                self.graph.value(built.value).shape.iter().map(|_| at[0]).collect()
            } else {
                at
            };
            return self.graph.load(built.value, at);
        };
        let vars =
            at.iter().fold(VarSet::EMPTY, |vars, &position| vars | self.graph.exprs[position].vars);
        let &Stage { body, .. } = self.graph.stage(built.value);
        let is_revisited = self.volume(vars) / 2 > self.graph.stage(built.value).volume()
            && self.graph.exprs[body].cost > 0;
        let is_stale = !self.overwritten.is_empty()
            && self.graph.loads(&[body]).any(|(value, _)| self.overwritten.contains(&value));
        let inlines = built.is_worth_inlining && !is_revisited && !is_stale;
        if !inlines && axes.iter().all(|axis| axis.len() == 1) {
            return self.graph.load(built.value, at);
        }

        let mut parts = Positions::new();
        let mut splits_affinely = true;
        for ((axis, &position), &length) in axes.iter().zip(&at).zip(shape) {
            let (mut rest, first) =
                (self.graph.exprs.clamped(position, length, &self.ranges), parts.len());
            for &index in axis[1..].iter().rev() {
                let size = self.bound.size(index) as i64;
                parts.insert(first, self.apply_to(Function::Rem, rest, size));
                rest = self.apply_to(Function::Div, rest, size);
            }
            parts.insert(first, rest);
            splits_affinely &= axis.len() == 1
                || parts[first..].iter().all(|&part| self.graph.exprs.as_affine(part).is_some());
        }
        if !splits_affinely {
            let merged =
                self.merged_copy(tensor, axes, shape, is_stale || !built.is_worth_inlining);
            return self.graph.load(merged, at);
        } else if !inlines {
            return self.graph.load(built.value, parts);
        }
        let moving =
            axes.iter().flatten().zip(parts).filter(|(index, _)| self.bound.size(**index) != 1);
        let values: Positions = moving.map(|(_, part)| part).collect();
        self.graph.exprs.substitute(body, &values, &self.ranges)
    }

    /// Stores a local with its merges applied, for this reader and all later ones.
    fn merged_copy(
        &mut self,
        tensor: TensorId,
        axes: &[Vec<IndexId>],
        shape: &[usize],
        from_stored: bool,
    ) -> crate::graph::ValueId {
        let split = self.tensors[tensor.get()].value;
        let outer = (std::mem::take(&mut self.ranges), std::mem::take(&mut self.scope));
        for &index in axes.iter().flatten() {
            let whole = self.bind(index, self.bound.range(index), Affine::default());
            whole.expect("the local was built over these indices");
        }
        let Stage { body, target, .. } = self.graph.stage(split).clone();
        let body = if from_stored { self.graph.load(split, target) } else { body };
        let target = axes.iter().map(|axis| self.merged(axis)).collect();
        let value = Value {
            shape: shape.into(),
            stage: self.stage(Action::Map, body, target),
            ..self.graph.value(split).clone()
        };
        (self.ranges, self.scope) = outer;
        self.tensors[tensor.get()] = self.stored(value);
        self.tensors[tensor.get()].value
    }

    pub(super) fn cat(
        &mut self,
        along: IndexId,
        parts: &[Part],
        element: ElementType,
    ) -> Result<ExprId> {
        let (depth, position) = (self.scope.len(), self.index(along));
        let mut end = self.bound.size(along) as i64;
        let mut joined = None;
        for part in parts.iter().rev() {
            let size = self.bound.size(part.index);
            if size == 0 {
                continue;
            }
            let start = end - size as i64;
            let var = self.enter([part.index])?.iter().next();
            let mut value = self.lower(part.body)?;
            if let Some(var) = var {
                let within = self.apply_to(Function::Sub, position, start);
                let within = self.graph.exprs.clamped(within, size, &self.ranges);
                value = self.replace(value, var, within);
            }
            self.leave(depth);
            if let Some(later) = joined {
                let is_here = self.apply_to(Function::Lt, position, end);
                value = self.apply(Primitive::Select, &[is_here, value, later]);
            }
            (joined, end) = (Some(value), start);
        }
        Ok(joined.unwrap_or_else(|| self.graph.exprs.number(ComputeType::of(element), 0.0)))
    }
}
