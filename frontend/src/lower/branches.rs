//! Keeps a formula from raising anything in a branch that is not taken.
//!
//! Its statements come before the caller's, outside any `if`. So each that could fault is put under a
//! condition of its own.

use indicial_ir::{
    Class, ElementType, Function, IndexId, Literal, NodeId, Op, Reducer, Tensor, unmerged,
};

use super::Lowering;

/// What is round the expression that is being lowered.
pub enum Enclosure {
    /// A branch that is taken where the test has this value.
    Branch(NodeId, bool),
    /// A form that needs whole lines along these indices, if it needs one element.
    Lines(Vec<IndexId>),
}

impl Lowering {
    pub(super) fn enclosed<R>(
        &mut self,
        enclosure: Enclosure,
        lower: impl FnOnce(&mut Self) -> R,
    ) -> R {
        self.scope.enclosures.push(enclosure);
        let lowered = lower(self);
        self.scope.enclosures.pop();
        lowered
    }

    /// Where the expression that is being lowered is needed, unless that is everywhere.
    pub(super) fn taken(&mut self) -> Option<NodeId> {
        let (mut taken, enclosures) = (
            self.frame.as_ref().and_then(|own| own.taken),
            std::mem::take(&mut self.scope.enclosures),
        );
        for enclosure in &enclosures {
            taken = match *enclosure {
                Enclosure::Lines(ref indices) => {
                    taken.map(|own| self.anywhere(own, |index| indices.contains(index)))
                }
                Enclosure::Branch(test, is_yes) => {
                    let own =
                        if is_yes { test } else { self.logic(Op::Map(Function::Not, vec![test])) };
                    Some(
                        taken.map_or(own, |outer| {
                            self.logic(Op::Map(Function::And, vec![outer, own]))
                        }),
                    )
                }
            };
        }
        self.scope.enclosures = enclosures;
        // The caller's statement meets any fault in its tests.
        let (body, boolean) = (taken?, self.ir.fixed(ElementType::Bool));
        let axes = unmerged(&self.ir.span_of(body));
        let local = self.ir.derived_local("a condition", axes.clone(), body);
        Some(self.ir.read_all(local, &axes, boolean))
    }

    fn logic(&mut self, op: Op) -> NodeId {
        self.build_fixed(op, ElementType::Bool).0
    }

    /// Whether a `test` holds for any values of those of its indices that are `removed`.
    fn anywhere(&mut self, test: NodeId, removed: impl Fn(&IndexId) -> bool) -> NodeId {
        let mut over = self.ir.span_of(test);
        over.retain(|index| self.ir.with_bounding(&[*index]).iter().any(&removed));
        if over.is_empty() {
            test
        } else {
            self.logic(Op::Reduce { reducer: Reducer::Any, over, body: test })
        }
    }

    /// `node` where it is `taken`, and elsewhere `idle`. It gains no index.
    pub(super) fn only_where(&mut self, taken: Option<NodeId>, node: NodeId, idle: i128) -> NodeId {
        let Some(taken) = taken else { return node };
        let (own, ty) = (self.ir.span_of(node), self.ir.type_of(node));
        let test = self.anywhere(taken, |index| !own.contains(index));
        let no = self.ir.block.push(Op::Literal(Literal::Integer(idle)), ty);
        self.ir.block.push(Op::Select { test, yes: node, no }, ty)
    }

    /// The same for a part of a formula's statement, wherever the call is taken.
    pub(super) fn where_called(&mut self, node: NodeId, idle: i128) -> NodeId {
        self.only_where(self.frame.as_ref().and_then(|own| own.taken), node, idle)
    }

    /// The same for a right side, if data could make that fail.
    pub(super) fn safe_value(&mut self, node: NodeId) -> NodeId {
        if self.needs_condition(node) { self.where_called(node, 0) } else { node }
    }

    pub(super) fn needs_condition(&self, node: NodeId) -> bool {
        self.frame.as_ref().is_some_and(|own| own.taken.is_some()) && self.may_fault(node)
    }

    pub(super) fn may_fault(&self, node: NodeId) -> bool {
        let block = &self.ir.block;
        block.reachable(vec![node]).into_iter().any(|own| match &block.node(own).op {
            Op::Map(Function::Div | Function::Rem | Function::Pow, _) => {
                self.ir.known(block.node(own).ty).is_none_or(|element| Class::Integer.contains(element))
            }
            Op::Read { tensor, positions, .. } => {
                positions.iter().any(|position| position.gathered().is_some())
                    || matches!(*block.tensor(*tensor), Tensor::Local { body, step: true, .. } if self.may_fault(body))
            }
            op => op.binders().iter().any(|&index| !block.bounds(index).is_whole()),
        })
    }
}
