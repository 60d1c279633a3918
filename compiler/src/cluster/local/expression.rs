//! Nodes, indices and positions in a process's own coordinates.

use indicial_ir::{
    AffineId, Bounds, Coordinate, ElementType, Function, Index, IndexId, NodeId, Op, Part,
    Position, TensorId,
};

use super::{Binding, Writer};
use crate::cluster::draft::{Span, length, overlap, span};
use crate::cluster::{Slot, nodes};

impl Writer<'_> {
    fn binding(&self, index: IndexId) -> Option<&Binding> {
        self.scope.iter().rfind(|own| own.index == index)
    }

    pub(super) fn local(&self, index: IndexId) -> IndexId {
        self.binding(index).expect("the index is in scope").local
    }

    pub(super) fn part(&self, index: IndexId) -> Option<Span> {
        self.binding(index).and_then(|own| own.part.clone())
    }

    /// Brings an index into scope, with all its values or only a `part`.
    pub(super) fn bind(&mut self, index: IndexId, part: Option<Span>) -> IndexId {
        let old = &self.draft.block().indices[index.get()];
        let whole = span(0..self.draft.size(index));
        let (first, size) = part
            .as_ref()
            .map_or((0, whole.end), |part| (part.start, length(&overlap(part, &whole)) as i128));
        let mut bounds = Bounds { is_inclusive: old.bounds.is_inclusive, ..Bounds::default() };
        bounds.start = old.bounds.start.map(|own| self.bound(own, first, size));
        bounds.end = old.bounds.end.map(|own| self.bound(own, first, size));
        if part.is_some() {
            bounds.start.take_if(|own| self.is_constant(*own).is_some_and(|start| start <= 0));
            bounds.end.take_if(|own| self.is_constant(*own).is_some_and(|end| end >= size));
        }
        let first = part.as_ref().map(|_| first as u64);
        let index_here = Index { size: self.literal(size), bounds, first, ..old.clone() };
        self.builder.block.indices.push(index_here);
        let local = IndexId::new(self.builder.block.indices.len() - 1);
        self.scope.push(Binding { index, local, part });
        local
    }

    pub(super) fn bind_all(
        &mut self,
        indices: &[IndexId],
        part: impl Fn(IndexId) -> Option<Span>,
    ) -> Vec<IndexId> {
        // A range depends only on earlier indices.
        let mut ascending = indices.to_vec();
        ascending.sort_unstable();
        ascending.into_iter().for_each(|index| _ = self.bind(index, part(index)));
        indices.iter().map(|&index| self.local(index)).collect()
    }

    fn bound(&mut self, bound: Coordinate, first: i128, size: i128) -> Coordinate {
        match bound {
            Coordinate::Gathered(node) => Coordinate::Gathered(self.node(node)),
            Coordinate::Affine(id) if self.has_counter(id) => {
                // It is cut to the size, where a bound from data would be an error.
                let arguments = vec![self.computed(id, first), self.integer(0), self.integer(size)];
                Coordinate::Gathered(
                    self.push(Op::Map(Function::Clamp, arguments), ElementType::I64),
                )
            }
            Coordinate::Affine(id) => self.affine(id, first, None),
        }
    }

    fn counter(&self, index: IndexId) -> Option<Slot> {
        self.counters.iter().find(|own| own.0 == index).map(|own| own.1)
    }

    /// A counter is data to the local block, so that one plan serves every step.
    fn has_counter(&self, id: AffineId) -> bool {
        self.draft.block().affines[id.get()].terms.iter().any(|term| self.counter(term.0).is_some())
    }

    /// A position less `first`, on an axis of so many `rows`.
    fn affine(&mut self, id: AffineId, first: i128, rows: Option<usize>) -> Coordinate {
        let old = &self.draft.block().affines[id.get()];
        let (mut offset, mut terms, mut volume) =
            (self.draft.value(old.offset).saturating_sub(first), Vec::new(), 1);
        for &(index, step) in &old.terms {
            let (step, local) = (self.draft.value(step), self.local(index));
            let start = self.part(index).map_or(0, |part| part.start);
            offset = offset.saturating_add(step.saturating_mul(start));
            volume = self
                .builder
                .sizes
                .as_literal(self.builder.size_of(local))
                .unwrap_or(0)
                .saturating_mul(volume);
            terms.push((local, self.literal(step)));
        }
        let is_exact =
            old.is_exact && offset == 0 && rows.is_some_and(|rows| rows as i128 == volume);
        let offset = self.literal(offset);
        let coordinate = self.builder.affine_position(terms, offset).coordinate;
        self.builder.block.affines.last_mut().expect("it was just added").is_exact = is_exact;
        coordinate
    }

    /// The same as a node.
    fn computed(&mut self, id: AffineId, first: i128) -> NodeId {
        let old = &self.draft.block().affines[id.get()];
        let terms =
            old.terms.iter().map(|&(index, step)| (self.index(index), self.draft.value(step)));
        let (terms, offset) = (terms.collect(), self.draft.value(old.offset).saturating_sub(first));
        nodes::affine(&mut self.builder, terms, offset)
    }

    /// The value that an index has in the whole block.
    fn index(&mut self, index: IndexId) -> NodeId {
        if let Some(slot) = self.counter(index) {
            let tensor = self.version(
                slot,
                &self.draft.block().indices[index.get()].name,
                ElementType::I64,
                Vec::new(),
            );
            return self
                .push(Op::Read { tensor, positions: Vec::new(), fill: None }, ElementType::I64);
        }
        let own = self.push(Op::Index(self.local(index)), ElementType::I64);
        self.part(index).filter(|part| part.start != 0).map_or(own, |part| {
            let first = self.integer(part.start);
            self.push(Op::Map(Function::Add, vec![own, first]), ElementType::I64)
        })
    }

    /// Those of an access to something that has only `held` rows of one axis of a tensor.
    pub(super) fn positions(
        &mut self,
        tensor: TensorId,
        positions: &[Position],
        is_padded: bool,
        held: Option<(usize, Span)>,
    ) -> Vec<Position> {
        let is_under_data = self.counters.iter().any(|own| !self.draft.is_shareable(own.0));
        let each = positions.iter().zip(self.draft.shape(tensor)).enumerate().map(
            |(axis, (position, size))| {
                let rows =
                    held.clone().filter(|own| own.0 == axis).map_or(span(0..size), |own| own.1);
                let is_checked =
                    is_under_data && !is_padded && self.draft.is_checked_as_data(position, size);
                let coordinate = match position.coordinate {
                    Coordinate::Gathered(node) if rows.start == 0 => {
                        Coordinate::Gathered(self.node(node))
                    }
                    Coordinate::Gathered(node) => {
                        let node = self.node(node);
                        let sides = vec![
                            self.push(Op::Cast(node), ElementType::I64),
                            self.integer(rows.start),
                        ];
                        Coordinate::Gathered(
                            self.push(Op::Map(Function::Sub, sides), ElementType::I64),
                        )
                    }
                    Coordinate::Affine(id) if is_checked || self.has_counter(id) => {
                        Coordinate::Gathered(self.computed(id, rows.start))
                    }
                    Coordinate::Affine(id) => self.affine(id, rows.start, Some(length(&rows))),
                };
                Position { coordinate, edge: position.edge }
            },
        );
        each.collect()
    }

    pub(super) fn node(&mut self, id: NodeId) -> NodeId {
        let free = self.context.free[id.get()]
            .iter()
            .filter_map(|&index| Some(self.binding(index)?.local));
        let key = (id, free.collect());
        if let Some(&known) = self.nodes.get(&key) {
            return known;
        }
        let (depth, element) = (self.scope.len(), self.draft.element(id));
        let new = match self.draft.block().node(id).op {
            Op::Index(index) => {
                let value = self.index(index);
                self.integer_as(value, element)
            }
            Op::Len(index) => {
                let value = self.integer(self.draft.size(index) as i128);
                self.integer_as(value, element)
            }
            Op::Read { tensor, ref positions, fill } => {
                let op = self.read(id, tensor, positions, fill);
                self.push(op, element)
            }
            ref op => {
                let op = self.operation(op);
                self.push(op, element)
            }
        };
        self.scope.truncate(depth);
        self.nodes.insert(key, new);
        new
    }

    fn integer_as(&mut self, value: NodeId, element: ElementType) -> NodeId {
        if element == ElementType::I64 { value } else { self.push(Op::Cast(value), element) }
    }

    /// It leaves the indices that it binds in scope.
    fn operation(&mut self, op: &Op) -> Op {
        match *op {
            Op::Reduce { reducer, ref over, body } => {
                Op::Reduce { reducer, over: self.bind_all(over, |_| None), body: self.node(body) }
            }
            Op::Argtop { over, along, body } => Op::Argtop {
                along: self.local(along),
                over: self.bind(over, None),
                body: self.node(body),
            },
            Op::At { index, at, body, fill } => {
                let (part, at, fill) = (self.part(at), self.local(at), self.node(fill));
                Op::At { index: self.bind(index, part), at, body: self.node(body), fill }
            }
            Op::Cat { along, ref parts } => {
                let along = self.local(along);
                let parts = parts.iter().map(|part| {
                    let part =
                        Part { index: self.bind(part.index, None), body: self.node(part.body) };
                    self.scope.pop();
                    part
                });
                Op::Cat { along, parts: parts.collect() }
            }
            _ => {
                let mut op = op.clone();
                let (indices, children) = op.parts_mut();
                indices.into_iter().for_each(|index| *index = self.local(*index));
                children.into_iter().for_each(|child| *child = self.node(*child));
                op
            }
        }
    }

    fn read(
        &mut self,
        id: NodeId,
        tensor: TensorId,
        positions: &[Position],
        fill: Option<NodeId>,
    ) -> Op {
        let mut positions = positions.to_vec();
        let (source, held) = match self.draft.split(tensor) {
            Some(_) if self.draft.probes.contains(&id) => (self.blank(tensor), None),
            Some(split) => {
                let (source, rows) = self.source(id, tensor, split, &mut positions[split.axis]);
                (source, Some((split.axis, rows)))
            }
            None => (self.own(tensor), None),
        };
        let positions = self.positions(tensor, &positions, fill.is_some(), held);
        Op::Read { tensor: source, positions, fill: fill.map(|fill| self.node(fill)) }
    }
}
