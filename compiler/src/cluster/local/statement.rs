//! This process's points of one statement.
//!
//! They are cut into *zones*: an interior, which reads only the process's own rows, and an edge at
//! each end, which reads halos. So no part is copied to be joined with its halos.

use indicial_ir::{
    Coordinate, ElementType, Function, IndexId, Literal, NodeId, Op, Part, Reducer, Tensor,
    TensorId, Update,
};

use super::Writer;
use crate::cluster::draft::{Along, Share, Span, length, span};
use crate::cluster::hoist::combination;
use crate::cluster::reach::Scope;

impl Writer<'_> {
    pub(super) fn statement(&mut self, id: TensorId) {
        let (draft, depth) = (self.draft, self.scope.len());
        (self.statement, self.is_idle) = (id, draft.is_idle(id, draft.call.process));
        self.nodes.clear();
        let share = match draft.shares.get(&id).cloned() {
            Some(share) if self.tile.is_some() => match self.share_of_tile(id, share) {
                None => return,
                own => own,
            },
            share => share,
        };
        let share = share.as_ref();
        let version = match draft.block().tensor(id) {
            Tensor::Operand(_) => return,
            &Tensor::Carried { is_entry, .. } => {
                let (within, latest) = (self.builder.within, self.versions.get(&draft.slot(id)));
                let is_looped = match is_entry {
                    true => within.is_some(),
                    false => latest.is_some_and(|own| {
                        self.builder.block.loops_round(*own).len()
                            > self.builder.block.enclosing(within).len()
                    }),
                };
                // The others belong to a loop that is not in this block.
                if !is_looped {
                    return;
                }
                let base = self.own(id);
                self.builder.tensor(Tensor::Carried { base, is_entry })
            }
            Tensor::Local { name, axes, body, derived, .. } => {
                let part = share.map(|share| share.parts[draft.call.process].clone());
                let mut extra = self.enter(&axes.concat(), share.zip(part));
                let mut axes: Vec<Vec<_>> = axes
                    .iter()
                    .map(|axis| axis.iter().map(|&own| self.local(own)).collect())
                    .collect();
                axes.extend(extra.take().map(|index| vec![index]));
                let body = match share {
                    Some(share @ Share { along: Along::Left(index), .. }) => {
                        self.joined(*body, *index, share)
                    }
                    Some(share @ Share { along: Along::Reduced(index), .. }) => {
                        self.term(*body, *index, share)
                    }
                    _ => self.node(*body),
                };
                self.builder.tensor(Tensor::Local {
                    name: name.clone(),
                    axes,
                    body,
                    step: false,
                    derived: *derived,
                })
            }
            Tensor::Update(update) => self.write(update, share),
        };
        self.scope.truncate(depth);
        self.versions.insert(draft.slot(id), version);
    }

    /// Brings the indices on the left into scope. If another process has the statement's one row,
    /// it gives an index with no values, to go beside them.
    fn enter(&mut self, indices: &[IndexId], shared: Option<(&Share, Span)>) -> Option<IndexId> {
        self.bind_all(indices, |index| {
            shared.clone().filter(|own| own.0.along == Along::Left(index)).map(|own| own.1)
        });
        shared.filter(|own| own.0.along == Along::Row && own.1.is_empty()).map(|_| {
            let none = self.literal(0);
            self.builder.index("row", none)
        })
    }

    /// The interior and then the edges, or else all the points as one zone.
    fn zones(&self, share: &Share) -> Vec<Span> {
        let (draft, process) = (self.draft, self.draft.call.process);
        let work = draft.work(share, process);
        if self.tile.is_some() {
            return vec![work];
        }
        let copies = &self.context.copies[&self.statement];
        let mut accesses = draft.accesses_of(self.statement);
        accesses.retain(|own| copies.get(&own.origin).is_none_or(|copies| copies.whole.is_none()));
        let mut interior = work.clone();
        for access in accesses.iter().filter(|_| length(&work) > 1) {
            let Some(split) = draft.split(access.origin) else { continue };
            let reach = |at: i128| {
                let scope = Scope { shared: &access.shared, part: at..at + 1 };
                draft.window(access.node, &scope).map_or(0..0, |window| window.span)
            };
            let own = span(split.part(process));
            if reach(work.start) != reach(work.end - 1) {
                interior.start = interior.start.max(first_where(&work, |at| {
                    reach(at).start >= own.start || reach(at).is_empty() && reach(at).start > 0
                }));
                interior.end = interior.end.min(first_where(&work, |at| reach(at).end > own.end));
            }
        }
        if interior.is_empty() {
            return vec![work];
        }
        let zones = [interior.clone(), work.start..interior.start, interior.end..work.end];
        zones.into_iter().filter(|zone| !zone.is_empty()).collect()
    }

    /// The right side of a local: that of each zone, end to end.
    fn joined(&mut self, body: NodeId, index: IndexId, share: &Share) -> NodeId {
        let (draft, mut zones) = (self.draft, self.zones(share));
        let indices = draft.block().tensor(self.statement).indices();
        // The parts of a `cat` know nothing of the ranges outside it.
        if zones.len() == 1 || !indices.iter().all(|&own| draft.has_fixed_range(own)) {
            return self.node(body);
        }
        let (part, work) =
            (&share.parts[draft.call.process], draft.work(share, draft.call.process));
        let unvisited = [part.start..work.start, work.end..part.end];
        zones.extend(unvisited.iter().filter(|zone| !zone.is_empty()).cloned());
        zones.sort_unstable_by_key(|zone| zone.start);
        let (along, element) = (self.local(index), draft.element(body));
        let parts = zones.into_iter().map(|zone| {
            let is_visited = !unvisited.contains(&zone);
            let index = self.bind(index, Some(zone));
            self.builder.block.indices[index.get()].bounds = Default::default();
            let body = if is_visited {
                self.node(body)
            } else {
                self.push(Op::Literal(Literal::Integer(0)), element)
            };
            self.scope.pop();
            Part { index, body }
        });
        let parts = parts.collect();
        self.push(Op::Cat { along, parts }, element)
    }

    /// A reduction over this process's values of one of its indices.
    fn term(&mut self, node: NodeId, index: IndexId, share: &Share) -> NodeId {
        let (draft, element) = (self.draft, self.draft.element(node));
        let Op::Reduce { reducer, ref over, body } = draft.block().node(node).op else {
            unreachable!("it is shared along a reduced index")
        };
        let work = draft.work(share, draft.call.process);
        let (combine, identity) = combination(reducer, element);
        if work.is_empty() {
            return self.push(Op::Literal(identity), element);
        } else if reducer.is_search() {
            let found = self.over_zone((reducer, over, body), index, &work, element);
            let sides = vec![found, self.integer(work.start)];
            return self.push(Op::Map(Function::Add, sides), ElementType::I64);
        }
        let zones = self.zones(share);
        let terms: Vec<_> = zones
            .iter()
            .map(|zone| self.over_zone((reducer, over, body), index, zone, element))
            .collect();
        terms
            .into_iter()
            .reduce(|a, b| self.push(Op::Map(combine, vec![a, b]), element))
            .expect("there is a zone")
    }

    fn over_zone(
        &mut self,
        (reducer, over, body): (Reducer, &[IndexId], NodeId),
        shared: IndexId,
        zone: &Span,
        element: ElementType,
    ) -> NodeId {
        let depth = self.scope.len();
        let over = self.bind_all(over, |index| (index == shared).then(|| zone.clone()));
        // The whole range has a term, though this part of it may have none.
        over.iter().for_each(|own| self.builder.block.indices[own.get()].needs_a_term = None);
        let body = self.node(body);
        self.scope.truncate(depth);
        self.push(Op::Reduce { reducer, over, body }, element)
    }

    fn write(&mut self, update: &Update, share: Option<&Share>) -> TensorId {
        let (draft, depth) = (self.draft, self.scope.len());
        let zones = share.map_or(vec![None], |share| {
            self.zones(share).into_iter().map(|zone| Some((share, zone))).collect()
        });
        let (base, derived) =
            (self.own(update.base), update.derived || draft.spills(self.statement));
        let first = self.held_rows(update.base);
        let mut writes = Vec::new();
        // All are written out before any is added, since each reads the target as it stood before.
        for zone in zones {
            self.nodes.clear();
            let extra = self.enter(&update.indices, zone);
            let indices = update.indices.iter().map(|&own| self.local(own)).chain(extra).collect();
            let positions = self.positions(update.base, &update.positions, false, first.clone());
            writes.push(Update {
                base,
                indices,
                positions,
                value: self.node(update.value),
                derived,
                ..*update
            });
            self.scope.truncate(depth);
            self.overwritten = Some(draft.block().origin(update.base));
        }
        self.overwritten = None;
        writes
            .into_iter()
            .fold(base, |base, write| self.builder.tensor(Tensor::Update(Update { base, ..write })))
    }

    pub(super) fn is_constant(&self, bound: Coordinate) -> Option<i128> {
        let Coordinate::Affine(id) = bound else { return None };
        let affine = &self.builder.block.affines[id.get()];
        self.builder.sizes.as_literal(affine.offset).filter(|_| affine.terms.is_empty())
    }
}

/// The first value that passes a test which stays true once it is, or else the end.
fn first_where(span: &Span, passes: impl Fn(i128) -> bool) -> i128 {
    let (mut low, mut high) = (span.start, span.end);
    while low < high {
        let middle = low + (high - low) / 2;
        if passes(middle) { high = middle } else { low = middle + 1 }
    }
    low
}
