//! Simplifies a backward pass for outputs that the loss never used.
//!
//! Their seeds are 0, but 0 times an infinite slope would still spoil the other gradients.

use crate::{Block, Function, Literal, NodeId, Op, Reducer, Scan, Tensor};

#[derive(Clone, Copy, PartialEq)]
enum Term {
    Other,
    Zero,
    /// It is proportional to an absent seed.
    Absent,
}

fn sum(a: Term, b: Term) -> Term {
    match (a, b) {
        (Term::Other, _) | (_, Term::Other) => Term::Other,
        (Term::Zero, other) | (other, _) => other,
    }
}

impl Block {
    /// Writes 0 for all that is proportional to these operands.
    pub fn without_seeds(&self, absent: &[usize]) -> Self {
        let (mut block, mut is_looped) = (self.clone(), vec![false; self.tensors.len()]);
        self.ids()
            .for_each(|id| is_looped[self.origin(id).get()] |= self.nesting[id.get()].is_some());
        let (mut tensors, mut nodes) = (Vec::<Term>::new(), vec![Term::Other; self.nodes.len()]);
        for id in self.ids() {
            let mut own = self.reachable(self.roots(id));
            own.sort_unstable();
            for node in own {
                nodes[node.get()] = term(&self.node(node).op, &tensors, |child| nodes[child.get()]);
                if nodes[node.get()] == Term::Absent {
                    block.nodes[node.get()].op = Op::Literal(Literal::Integer(0));
                }
            }
            tensors.push(match self.tensor(id) {
                _ if is_looped[self.origin(id).get()] => Term::Other,
                Tensor::Operand(operand) if absent.contains(operand) => Term::Absent,
                Tensor::Local { body, .. } => nodes[body.get()],
                Tensor::Update(own) if matches!(own.operator, None | Some(Function::Add)) => {
                    sum(tensors[own.base.get()], nodes[own.value.get()])
                }
                _ => Term::Other,
            });
        }
        block.prune(|_| false);
        block
    }
}

fn term(op: &Op, tensors: &[Term], of: impl Fn(NodeId) -> Term) -> Term {
    match *op {
        Op::Literal(Literal::Integer(0)) => Term::Zero,
        Op::Read { tensor, fill, .. } => sum(tensors[tensor.get()], fill.map_or(Term::Zero, of)),
        Op::Map(Function::Mul, ref sides) if sides.iter().any(|&side| of(side) == Term::Absent) => {
            Term::Absent
        }
        Op::Map(Function::Div | Function::Neg, ref sides) if of(sides[0]) == Term::Absent => {
            Term::Absent
        }
        Op::Map(Function::Add | Function::Sub, ref sides) => sum(of(sides[0]), of(sides[1])),
        Op::Select { yes, no, .. } | Op::At { body: yes, fill: no, .. } => sum(of(yes), of(no)),
        Op::Cast(body)
        | Op::Reduce { reducer: Reducer::Sum, body, .. }
        | Op::Scan { scan: Scan::Cumsum, body, .. }
        | Op::Recurrence { term: body, .. } => of(body),
        _ => Term::Other,
    }
}
