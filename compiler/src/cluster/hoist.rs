//! Makes a statement of each reduction over a split axis, and of each scatter from one. Every process
//! computes that over its own rows, and an all-reduce combines what they have.

use indicial_ir::limits::RANK;
use indicial_ir::{
    Coordinate, ElementType, Function, IndexId, Literal, NodeId, Op, Reducer, Tensor, TensorId,
    Update, unmerged,
};
use rustc_hash::FxHashMap;

use super::draft::{Along, Draft, Home, Share, length};
use super::reach::{Lead, Shared, WHOLE};

/// An all-reduce of fewer elements costs little more than the wait for any message.
const LARGE_TARGET: usize = 1 << 14;

pub fn hoist(draft: &mut Draft<'_>) {
    let mut hoister = Hoister::default();
    draft.before_each(|draft, id| {
        (hoister.statement, hoister.is_checked) = (id, !draft.block().tensor(id).is_derived());
        hoister.visited.clear();
        let scatter = scatter(draft, id);
        let along =
            scatter.as_ref().map(|own| &own.1).or(draft.shares.get(&id)).map(|own| own.along);
        let context = Context {
            shared: along.and_then(Along::index).into_iter().collect(),
            is_repeated: along.is_none(),
            is_guarded: is_guarded(draft, &draft.block().tensor(id).indices()),
        };
        let mut new = draft.with_roots(id, |draft, root| hoister.visit(draft, root, &context));
        if let (Some((reducer, share)), Tensor::Update(update)) = (scatter, &mut new) {
            *update = through_total(draft, update.clone(), reducer, share);
        }
        draft.builder.block.tensors[id.get()] = new;
    });
}

#[derive(Default)]
struct Hoister {
    statement: TensorId,
    /// Whether faults in that statement count.
    is_checked: bool,
    visited: FxHashMap<(NodeId, Context), NodeId>,
    /// What stands for each reduction in one loop, and whether it looks for faults. A gradient
    /// shares those of its loss.
    hoisted: FxHashMap<(NodeId, Option<usize>, bool), NodeId>,
}

/// Where a node is in its statement.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Context {
    shared: Shared,
    /// Whether every process runs all of the statement.
    is_repeated: bool,
    /// Whether it may not be evaluated, and so must raise nothing if it is moved out.
    is_guarded: bool,
}

fn is_guarded(draft: &Draft<'_>, indices: &[IndexId]) -> bool {
    !indices.iter().all(|&index| draft.has_fixed_range(index))
}

/// The index that runs along the largest split tensor, with the first preferred.
fn best_lead(draft: &Draft<'_>, roots: &[NodeId], indices: &[IndexId]) -> Option<(IndexId, Lead)> {
    let each = indices.iter().filter_map(|&index| Some((index, draft.lead(roots, index)?)));
    each.rev().max_by_key(|own| own.1.weight)
}

impl Hoister {
    fn visit(&mut self, draft: &mut Draft<'_>, node: NodeId, context: &Context) -> NodeId {
        let key = (node, context.clone());
        if let Some(&known) = self.visited.get(&key) {
            return known;
        }
        let new = self
            .moved_out(draft, node, context)
            .unwrap_or_else(|| self.descend(draft, node, context));
        self.visited.insert(key, new);
        new
    }

    fn descend(&mut self, draft: &mut Draft<'_>, node: NodeId, context: &Context) -> NodeId {
        let op = draft.block().node(node).op.clone();
        let shared = draft.shared_inside(node, &context.shared).expect("the statement is shared");
        let is_ranged = context.is_guarded || is_guarded(draft, op.binders());
        let last = op.children().len().saturating_sub(1);
        draft.with_children(node, |draft, number, child| {
            let is_branch = match op {
                Op::Select { .. } | Op::Map(Function::And | Function::Or, _) => number > 0,
                Op::Read { fill: Some(_), .. } => number == last,
                Op::Cat { .. } | Op::At { .. } | Op::Argtop { .. } => true,
                _ => false,
            };
            let is_fill = matches!(op, Op::At { .. }) && number == last;
            let shared = if is_fill { &context.shared } else { &shared }.clone();
            self.visit(
                draft,
                child,
                &Context { shared, is_guarded: is_ranged || is_branch, ..*context },
            )
        })
    }

    /// What stands for a reduction, if that is best made a statement.
    fn moved_out(
        &mut self,
        draft: &mut Draft<'_>,
        node: NodeId,
        context: &Context,
    ) -> Option<NodeId> {
        let Op::Reduce { reducer, over, .. } = draft.block().node(node).op.clone() else {
            return None;
        };
        let is_checked = self.is_checked && draft.may_fault(vec![node]);
        let key = (node, draft.builder.within, is_checked);
        if let Some(&known) = self.hoisted.get(&key) {
            return Some(known);
        }
        let axes = draft.builder.span_of(node);
        let mut below = draft.block().reachable(vec![node]).into_iter();
        let calls_rust = below.any(|own| matches!(draft.block().node(own).op, Op::Call(..)));
        if axes.len() > RANK || context.is_guarded && (is_checked || calls_rust) {
            return None;
        }
        let kept = if context.is_repeated { &axes[..] } else { &context.shared[..] };
        let rival = best_lead(draft, &[node], kept);
        // Over nothing these have no value, and no process alone could tell.
        let needs_a_term = matches!(reducer, Reducer::Max | Reducer::Min) || reducer.is_search();
        let lead =
            best_lead(draft, &draft.block().children(node), &over).filter(|(index, lead)| {
                rival.as_ref().is_none_or(|rival| lead.weight > rival.1.weight)
                    && !axes.contains(index)
                    && !(needs_a_term && is_guarded(draft, &over))
            });
        let hoisted = Hoisted { node, axes, is_checked: self.is_checked && !context.is_guarded };
        let new = match (lead, rival) {
            (Some((index, lead)), _) => {
                self.total(draft, &hoisted, Share::between(Along::Reduced(index), &lead.cuts))
            }
            (None, Some(rival)) if context.is_repeated => {
                self.split_local(draft, &hoisted, rival)?
            }
            _ => return None,
        };
        self.hoisted.insert(key, new);
        Some(new)
    }

    /// A statement that must gather takes the reduction, which is smaller than what that reads.
    fn split_local(
        &mut self,
        draft: &mut Draft<'_>,
        hoisted: &Hoisted,
        (index, lead): (IndexId, Lead),
    ) -> Option<NodeId> {
        let Hoisted { node, ref axes, is_checked } = *hoisted;
        draft.accesses(&draft.block().bounding(axes), Some(index))?;
        let context = Context {
            shared: [index].into_iter().collect(),
            is_repeated: false,
            is_guarded: !is_checked || is_guarded(draft, axes),
        };
        let body = self.descend(draft, node, &context);
        let local = draft.define(self.statement, axes, body, is_checked);
        let axis = axes.iter().position(|&own| own == index).expect("it is one of them");
        draft
            .place(&[local], crate::Split { axis, cuts: lead.cuts.into() })
            .expect("the index can be shared");
        Some(draft.read(local, axes))
    }

    fn total(&mut self, draft: &mut Draft<'_>, hoisted: &Hoisted, share: Share) -> NodeId {
        let Hoisted { node, ref axes, is_checked } = *hoisted;
        let Op::Reduce { reducer, over, body } = draft.block().node(node).op.clone() else {
            unreachable!("only reductions are moved")
        };
        let context = Context {
            shared: share.along.index().into_iter().collect(),
            is_repeated: false,
            is_guarded: !is_checked || is_guarded(draft, axes) || is_guarded(draft, &over),
        };
        let (body, wide) = (self.visit(draft, body, &context), draft.element(body).widened());
        let (body, statement) = (draft.cast(body, wide), self.statement);
        let local = |draft: &mut Draft<'_>, body, home, share: Option<&Share>| {
            let local = draft.define(statement, axes, body, is_checked && share.is_some());
            draft.homes.insert(local, home);
            draft.shares.extend(share.map(|share| (local, share.clone())));
            draft.read(local, axes)
        };
        let term = |draft: &mut Draft<'_>, reducer: Reducer, home| {
            let element = if reducer.is_search() { ElementType::I64 } else { wide };
            let term = draft.push(Op::Reduce { reducer, over: over.clone(), body }, element);
            local(draft, term, home, Some(&share))
        };
        let value = match reducer {
            Reducer::Mean => {
                let sum = term(draft, Reducer::Sum, Home::Total(Reducer::Sum));
                let count = self.count(draft, &over, wide, !is_checked);
                draft.push(Op::Map(Function::Div, vec![sum, count]), wide)
            }
            // Each process offers its position if its extreme is that of all, and the first wins.
            Reducer::Argmax | Reducer::Argmin => {
                let extreme = if reducer == Reducer::Argmax { Reducer::Max } else { Reducer::Min };
                let [own, position] =
                    [extreme, reducer].map(|reducer| term(draft, reducer, Home::Private));
                let best = local(draft, own, Home::Total(extreme), None);
                let tests = [(Function::Eq, best), (Function::Ne, own)].map(|(test, other)| {
                    draft.push(Op::Map(test, vec![own, other]), ElementType::Bool)
                });
                let test = draft.push(Op::Map(Function::BitOr, tests.into()), ElementType::Bool);
                let no = draft
                    .push(Op::Literal(combination(reducer, ElementType::I64).1), ElementType::I64);
                let offer = draft.push(Op::Select { test, yes: position, no }, ElementType::I64);
                local(draft, offer, Home::Total(Reducer::Min), None)
            }
            _ => term(draft, reducer, Home::Total(reducer)),
        };
        draft.cast(value, draft.element(node))
    }

    /// How many tuples some indices visit.
    fn count(
        &mut self,
        draft: &mut Draft<'_>,
        over: &[IndexId],
        element: ElementType,
        is_guarded: bool,
    ) -> NodeId {
        if over.iter().all(|&index| draft.has_fixed_range(index)) {
            let count =
                over.iter().map(|&index| length(&draft.values(index, &WHOLE)) as f64).product();
            return draft.push(Op::Literal(Literal::float(count)), element);
        }
        let body = draft.push(Op::Literal(Literal::Integer(1)), ElementType::I64);
        let count = draft.push(
            Op::Reduce { reducer: Reducer::Sum, over: over.to_vec(), body },
            ElementType::I64,
        );
        let count = self.visit(
            draft,
            count,
            &Context { shared: Shared::new(), is_repeated: false, is_guarded },
        );
        draft.cast(count, element)
    }
}

/// A reduction that is becoming a local.
struct Hoisted {
    node: NodeId,
    axes: Vec<IndexId>,
    is_checked: bool,
}

/// How to share a compound write to a whole tensor, if its points run along a split one.
fn scatter(draft: &Draft<'_>, id: TensorId) -> Option<(Reducer, Share)> {
    let (Tensor::Update(update), None) = (draft.block().tensor(id), draft.split(id)) else {
        return None;
    };
    let reducer = match update.operator? {
        Function::Add | Function::Sub => Reducer::Sum,
        Function::Mul => Reducer::Prod,
        Function::Max => Reducer::Max,
        Function::Min => Reducer::Min,
        _ => return None,
    };
    let (index, lead) = best_lead(draft, &draft.block().roots(id), &update.indices)?;
    // A gather sends less if each value of the index has elements of its own, or few are written.
    let has_own = update.positions.iter().any(|position| {
        matches!(position.coordinate, Coordinate::Affine(id) if draft.slope(id, &[index]).0 != 0)
    });
    let sources =
        draft.reads(draft.block().roots(id)).into_iter().filter(|&own| draft.split(own).is_some());
    let points = sources.map(|own| draft.count(own)).fold(0, usize::saturating_add);
    let is_sparse = draft.count(id) > points.saturating_mul(2).max(LARGE_TARGET);
    (update.derived || !(has_own || is_sparse))
        .then(|| (reducer, Share::between(Along::Left(index), &lead.cuts)))
}

/// What combines two terms of a total, and the term that changes nothing.
pub fn combination(reducer: Reducer, element: ElementType) -> (Function, Literal) {
    let (least, greatest) = match element.integer_range() {
        Some((least, greatest)) => (Literal::Integer(least), Literal::Integer(greatest)),
        None => (Literal::float(f64::NEG_INFINITY), Literal::float(f64::INFINITY)),
    };
    match reducer {
        Reducer::Sum | Reducer::Mean => (Function::Add, Literal::Integer(0)),
        Reducer::Prod => (Function::Mul, Literal::Integer(1)),
        Reducer::Max => (Function::Max, least),
        // Of positions, the first wins.
        Reducer::Min | Reducer::Argmax | Reducer::Argmin => (Function::Min, greatest),
        Reducer::Any => (Function::BitOr, Literal::Integer(0)),
        Reducer::All => (Function::BitAnd, Literal::Integer(1)),
    }
}

/// Has a write go to a new total, and gives the write that applies that to the target.
fn through_total(draft: &mut Draft<'_>, update: Update, reducer: Reducer, share: Share) -> Update {
    let Update { base, derived, .. } = update;
    let (element, indices) = (draft.element_of(base), draft.indices_of(base));
    let wide = element.widened();
    let (operator, identity) = combination(reducer, wide);
    let identity = draft.push(Op::Literal(identity), wide);
    let blank = draft.define(base, &indices, identity, false);
    let value = draft.cast(update.value, draft.element(update.value).widened());
    let total = draft.builder.tensor(Tensor::Update(Update { base: blank, value, ..update }));
    draft.homes.insert(blank, Home::Total(reducer));
    draft.shares.insert(total, share);

    let (mut value, mut operator) = (draft.read(total, &indices), Some(operator));
    if let Some(operator) = operator.take_if(|_| wide != element) {
        let old = draft.read(base, &indices);
        let old = draft.cast(old, wide);
        let new = draft.push(Op::Map(operator, vec![old, value]), wide);
        value = draft.cast(new, element);
    }
    let positions = draft.builder.exact_positions(&unmerged(&indices));
    Update { base, indices, positions, operator, value, derived }
}
