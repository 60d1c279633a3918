//! Data errors. A statement looks for its own before it writes, but on one process's points only.
//! So some are looked for by a *check*: a local that nothing reads, which computes nothing else.

use indicial_ir::{
    Class, Coordinate, ElementType, Function, Literal, NodeId, Op, Position, Tensor, TensorId,
    Update,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::{Draft, Home};
use super::reach::WHOLE;

impl Draft<'_> {
    /// Whether data could make any of these nodes fail.
    pub fn may_fault(&self, roots: Vec<NodeId>) -> bool {
        let block = self.block();
        block.reachable(roots).into_iter().any(|node| match &block.node(node).op {
            Op::Read { tensor, positions, fill: None } => self.may_leave(*tensor, positions),
            Op::Map(function, arguments) => {
                self.may_fail(*function, arguments[arguments.len() - 1])
            }
            op => op.binders().iter().any(|&index| {
                block.indices[index.get()].needs_a_term.is_some() && !self.has_fixed_range(index)
                    || !self.is_shareable(index)
            }),
        })
    }

    pub fn statement_may_fault(&self, id: TensorId) -> bool {
        let tensor = self.block().tensor(id);
        !tensor.is_derived()
            && (matches!(tensor, Tensor::Update(update) if self.write_may_fault(update))
                || !self.block().bounding(&tensor.indices()).is_empty()
                || self.may_fault(tensor.roots()))
    }

    fn write_may_fault(&self, update: &Update) -> bool {
        self.may_leave(update.base, &update.positions)
            || update.operator.is_some_and(|operator| self.may_fail(operator, update.value))
    }

    fn may_fail(&self, function: Function, right: NodeId) -> bool {
        matches!(function, Function::Div | Function::Rem | Function::Pow)
            && Class::Integer.contains(self.element(right))
            && !matches!(self.block().node(right).op, Op::Literal(Literal::Integer(1..)))
    }

    fn may_leave(&self, tensor: TensorId, positions: &[Position]) -> bool {
        positions.iter().zip(self.shape(tensor)).any(|(position, size)| {
            position.gathered().is_some() && (position.edge.is_none() || size == 0)
                || self.is_checked_as_data(position, size)
        })
    }

    /// Whether only data could keep an affine position on an axis of this size.
    pub fn is_checked_as_data(&self, position: &Position, size: usize) -> bool {
        let Coordinate::Affine(id) = position.coordinate else { return false };
        self.has_data_bounds && (position.edge.is_none() || size == 0) && {
            let hull = self.hull(id, &WHOLE);
            !hull.is_empty() && (hull.start < 0 || hull.end > size as i128)
        }
    }

    /// A check for all that a statement, which need not have been added, would find.
    fn check(&mut self, id: TensorId, statement: &Tensor) -> TensorId {
        let body = match statement {
            Tensor::Update(update) if self.write_may_fault(update) => {
                let (element, positions) = (self.element_of(id), update.positions.clone());
                let old =
                    self.push(Op::Read { tensor: update.base, positions, fill: None }, element);
                self.probes.insert(old);
                match update.operator {
                    Some(operator) => {
                        self.push(Op::Map(operator, vec![old, update.value]), element)
                    }
                    None => self.either(update.value, old),
                }
            }
            _ => {
                statement.roots().into_iter().reduce(|a, b| self.either(a, b)).expect("it computes")
            }
        };
        self.define(id, &statement.indices(), body, true)
    }

    /// A node that has the faults of two others.
    fn either(&mut self, a: NodeId, b: NodeId) -> NodeId {
        let sides =
            [a, b].map(|own| self.push(Op::Map(Function::Eq, vec![own; 2]), ElementType::Bool));
        self.push(Op::Map(Function::BitAnd, sides.into()), ElementType::Bool)
    }
}

/// The faults in a step of a built-in count only where its reader needs it, and a message may part
/// the two. So the reader gets a check that has the steps written out, and they become plain locals.
pub fn check_steps_apart(draft: &mut Draft<'_>) {
    let mut inliner = Inliner::default();
    draft.before_each(|draft, id| {
        let is_checked = match draft.block().tensor(id) {
            Tensor::Local { step: true, body, .. } => {
                let mut inputs = draft.block().inputs(id).into_iter();
                if draft.may_fault(vec![*body]) || inputs.any(|own| inliner.risky.contains(&own)) {
                    inliner.risky.insert(id);
                }
                false
            }
            tensor => !tensor.is_derived(),
        };
        if is_checked && draft.block().inputs(id).iter().any(|own| inliner.risky.contains(own)) {
            let written_out = draft.with_roots(id, |draft, root| inliner.inline(draft, root));
            draft.check(id, &written_out);
        }
    });
    for id in draft.block().ids() {
        if let Tensor::Local { step: step @ true, derived, .. } =
            &mut draft.builder.block.tensors[id.get()]
        {
            // Only a bound reads one that is risky and has not been written out.
            *derived |= !inliner.risky.contains(&id) || inliner.inlined.contains(&id);
            *step = false;
        }
    }
}

#[derive(Default)]
struct Inliner {
    risky: FxHashSet<TensorId>,
    inlined: FxHashSet<TensorId>,
    known: FxHashMap<NodeId, NodeId>,
}

impl Inliner {
    fn inline(&mut self, draft: &mut Draft<'_>, node: NodeId) -> NodeId {
        if let Some(&known) = self.known.get(&node) {
            return known;
        }
        let new = match &draft.block().node(node).op {
            Op::Read { tensor, positions, .. } if self.risky.contains(tensor) => {
                self.inlined.insert(*tensor);
                // The positions of a `sort` are in range, and depend on all its input.
                let order = positions.iter().find_map(Position::gathered);
                let inner =
                    self.inline(draft, order.unwrap_or(draft.block().tensor(*tensor).roots()[0]));
                draft.cast(inner, draft.element(node))
            }
            _ => draft.with_children(node, |draft, _, child| self.inline(draft, child)),
        };
        self.known.insert(node, new);
        new
    }
}

/// No process may write an operand if the statement faults on another, so a check comes first.
/// A write that skips the rows of other processes cannot look for faults at all.
pub fn check_writes_first(draft: &mut Draft<'_>) {
    draft.before_each(|draft, id| {
        let Some(share) = draft.shares.get(&id).cloned() else { return };
        let is_seen = draft.operand(id).is_some();
        if (is_seen || draft.spills(id)) && draft.statement_may_fault(id) {
            let check = draft.check(id, &draft.block().tensor(id).clone());
            draft.homes.insert(check, Home::Private);
            draft.shares.insert(check, share);
            draft.checked.insert(id);
        }
    });
}
