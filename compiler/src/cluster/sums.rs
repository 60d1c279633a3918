//! Has each process add up its own terms of a gradient, so that only their sum is sent.
//!
//! A gradient is linear in its terms. So a statement that is linear in some totals can run before
//! their all-reduce, and be the total itself.

use indicial_ir::{ElementType, Function, Literal, NodeId, Op, Reducer, Tensor, TensorId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::{Draft, Home};

type Set = FxHashSet<TensorId>;

pub fn keep_terms(draft: &mut Draft<'_>) {
    let (block, statements, writers) = (draft.block(), draft.statements(), draft.writers());
    let is_derived =
        |origin: &TensorId| writers[origin].iter().all(|&id| block.tensor(id).is_derived());
    let is_sum = |origin: &TensorId| *draft.home(*origin) == Home::Total(Reducer::Sum);
    let given: Set = writers.keys().copied().filter(|own| is_sum(own) && is_derived(own)).collect();
    if given.is_empty() {
        return;
    }
    let reads: FxHashMap<_, Vec<_>> =
        statements.iter().map(|&id| (id, draft.reads(block.roots(id)))).collect();
    let can_wait = |origin: &TensorId| {
        *draft.home(*origin) == Home::Whole
            && matches!(draft.element_of(*origin), ElementType::F32 | ElementType::F64)
            && draft.operand(*origin).is_none()
            && is_derived(origin)
            && is_complete_when_read(draft, &writers[origin], &statements, &reads)
    };
    let mut sums: Set = writers.keys().copied().filter(can_wait).collect();
    let mut terms: Set = given.union(&sums).copied().collect();
    block.results.iter().for_each(|&result| _ = terms.remove(&block.origin(result)));

    let mut before = usize::MAX;
    while std::mem::replace(&mut before, sums.len() + terms.len()) != sums.len() + terms.len() {
        // A sum must have a term that some process computes alone.
        let (mut reached, mut totals) = (given.clone(), Set::default());
        for &id in &statements {
            let origin = block.origin(id);
            if sums.contains(&origin)
                && reads[&id].iter().any(|own| terms.contains(own) && reached.contains(own))
            {
                reached.insert(origin);
            }
        }
        sums.retain(|own| reached.contains(own));
        terms.retain(|own| reached.contains(own));
        for &id in &statements {
            let origin = block.origin(id);
            let factors = sums.contains(&origin).then(|| factors(draft, id, &terms)).flatten();
            if factors.is_none() {
                sums.remove(&origin);
            }
            totals.extend(factors.map_or_else(|| reads[&id].clone(), |nodes| draft.reads(nodes)));
        }
        terms.retain(|own| !totals.contains(own));
    }
    draft.homes.extend(sums.into_iter().map(|origin| (origin, Home::Total(Reducer::Sum))));
    draft.homes.extend(terms.into_iter().map(|origin| (origin, Home::Private)));
}

/// Whether no statement reads a local until all its writes are over, in every step of their loops.
fn is_complete_when_read(
    draft: &Draft<'_>,
    writers: &[TensorId],
    statements: &[TensorId],
    reads: &FxHashMap<TensorId, Vec<TensorId>>,
) -> bool {
    let (block, origin, last) = (draft.block(), writers[0], writers[writers.len() - 1]);
    let inner = block.loops_round(last).get(block.loops_round(origin).len()).copied();
    let is_writing = |id: &TensorId| {
        *id == last || inner.is_some_and(|own| block.loops_round(*id).contains(&own))
    };
    let end = statements.iter().rposition(is_writing).expect("the last write is among them");
    statements[..=end].iter().all(|id| !reads[id].contains(&origin))
}

/// The rest of a statement, if that is linear in the `terms` and has no more elements than they.
fn factors(draft: &Draft<'_>, id: TensorId, terms: &Set) -> Option<Vec<NodeId>> {
    let tensor = draft.block().tensor(id);
    let mut roots = draft.block().roots(id);
    let mut linear = Linear { draft, terms, factors: Vec::new(), elements: 0 };
    linear.holds(roots.pop()?).then_some(())?;
    let is_worthwhile = match tensor {
        Tensor::Update(update) => matches!(update.operator, Some(Function::Add | Function::Sub)),
        _ => linear.elements == 0 || draft.count(id) <= linear.elements,
    };
    roots.append(&mut linear.factors);
    let is_local = draft.reads(roots.clone()).into_iter().all(|own| draft.split(own).is_none());
    (is_worthwhile && is_local).then_some(roots)
}

struct Linear<'a> {
    draft: &'a Draft<'a>,
    terms: &'a Set,
    factors: Vec<NodeId>,
    /// Of the terms that have been read.
    elements: usize,
}

impl Linear<'_> {
    fn holds(&mut self, node: NodeId) -> bool {
        let block = self.draft.block();
        let op = &block.node(node).op;
        let (varying, fixed) = match *op {
            Op::Literal(literal) => {
                return matches!(literal, Literal::Integer(0) | Literal::Float(0.0, _));
            }
            Op::Read { tensor, ref positions, fill }
                if self.terms.contains(&block.origin(tensor)) =>
            {
                self.elements = self.elements.saturating_add(self.draft.count(tensor));
                (Vec::from_iter(fill), positions.iter().filter_map(|own| own.gathered()).collect())
            }
            Op::Map(Function::Add | Function::Sub | Function::Neg, ref all) => {
                (all.clone(), vec![])
            }
            Op::Map(Function::Mul, ref sides) if !self.has_term(sides[0]) => {
                (vec![sides[1]], vec![sides[0]])
            }
            Op::Map(Function::Mul | Function::Div, ref sides) => (vec![sides[0]], vec![sides[1]]),
            Op::Select { test, yes, no } => (vec![yes, no], vec![test]),
            Op::Cast(inner) if self.draft.element(inner) == self.draft.element(node) => {
                (vec![inner], vec![])
            }
            Op::Surrogate { .. } | Op::At { .. } | Op::Reduce { reducer: Reducer::Sum, .. } => {
                (op.children(), block.bounding(op.binders()))
            }
            _ => return false,
        };
        self.factors.extend(fixed);
        varying.into_iter().all(|child| self.holds(child))
    }

    fn has_term(&self, node: NodeId) -> bool {
        self.draft.reads(vec![node]).iter().any(|origin| self.terms.contains(origin))
    }
}
