//! A sum into a split axis at a position that wraps, reflects or clamps, as the gradient of such a
//! window is. It becomes one sum for each *fold* of the axis, which needs only a halo.

use super::nodes;
use indicial_ir::{
    AffineId, Coordinate, Edge, ElementType, Function, Literal, NodeId, Op, Tensor, TensorId,
    Update,
};

use super::draft::{Along, Draft, Share, Span, overlap, span};
use super::place::touching;
use super::reach::WHOLE;
use super::windows::repeated;
use crate::Split;

/// A window has this many at most: one inside the axis, and one past each end.
const MOST_FOLDS: usize = 3;

/// The positions in `span` go to the rows `sign * position + shift`.
pub struct Fold {
    span: Span,
    sign: i128,
    shift: i128,
}

impl Draft<'_> {
    /// Those of a write whose position on the split axis has an edge form, if it can be unfolded.
    pub fn folds(&self, id: TensorId, update: &Update, split: &Split) -> Option<Vec<Fold>> {
        let (position, rows) = (update.positions[split.axis], split.rows() as i128);
        let (Coordinate::Affine(affine), Some(edge)) = (position.coordinate, position.edge) else {
            return None;
        };
        let reads_itself = self.reads(self.block().roots(id)).contains(&self.block().origin(id));
        if update.operator != Some(Function::Add)
            || rows < 2
            || reads_itself
            || self.statement_may_fault(id)
        {
            return None;
        }
        let hull = self.hull(affine, &WHOLE);
        let mut folds = if edge == Edge::Clamp {
            let all = [(hull.start..0, 0, 0), (0..rows, 1, 0), (rows..hull.end, 0, rows - 1)];
            all.map(|(span, sign, shift)| Fold { span: overlap(&span, &hull), sign, shift }).into()
        } else {
            let (runs, mut end) =
                (repeated(hull.clone(), rows, edge == Edge::Reflect)?.runs, hull.start);
            let each = runs.into_iter().map(|run| {
                let (start, rows) = (end, span(run.rows));
                end += rows.end - rows.start;
                let (sign, first) =
                    if run.is_reversed { (-1, rows.end - 1) } else { (1, rows.start) };
                Fold { span: start..end, sign, shift: first - sign * start }
            });
            each.collect::<Vec<_>>()
        };
        folds.retain(|fold| !fold.span.is_empty());
        let is_near = i64::try_from(hull.start.abs().max(hull.end.abs())).is_ok();
        (is_near && (1..=MOST_FOLDS).contains(&folds.len())).then_some(folds)
    }
}

pub fn unfold(draft: &mut Draft<'_>) {
    draft.before_each(|draft, id| {
        let (Tensor::Update(update), Some(split)) =
            (draft.block().tensor(id).clone(), draft.split(id).cloned())
        else {
            return;
        };
        let position = update.positions[split.axis];
        let (Coordinate::Affine(affine), Some(_)) = (position.coordinate, position.edge) else {
            return;
        };
        let folds = draft.folds(id, &update, &split).expect("its target would be whole");
        let (along, mut base) = (draft.shares[&id].along, update.base);
        for (number, fold) in folds.iter().enumerate() {
            let write = Tensor::Update(folded(
                draft,
                Update { base, ..update.clone() },
                (split.axis, affine),
                fold,
            ));
            // Later statements name the last.
            base = if number + 1 < folds.len() {
                draft.builder.tensor(write)
            } else {
                draft.builder.block.tensors[id.get()] = write;
                id
            };
            draft.shares.insert(base, share(draft, along, affine, fold, &split));
        }
    });
}

/// The write, for the points of one fold. It skips the rows that are outside a part.
fn folded(
    draft: &mut Draft<'_>,
    mut update: Update,
    (axis, affine): (usize, AffineId),
    fold: &Fold,
) -> Update {
    let old = draft.block().affines[affine.get()].clone();
    let steps: Vec<_> =
        old.terms.iter().map(|term| (term.0, fold.sign * draft.value(term.1))).collect();
    let offset = draft.builder.sizes.literal(fold.sign * draft.value(old.offset) + fold.shift);
    let terms = steps.into_iter().filter(|term| term.1 != 0);
    let terms = terms.map(|(index, step)| (index, draft.builder.sizes.literal(step))).collect();
    update.positions[axis] = draft.builder.affine_position(terms, offset);
    // The points beyond a fold that runs forwards are outside the axis.
    if fold.sign != 1 {
        let (test, element) = (is_within(draft, affine, &fold.span), draft.element(update.value));
        let no = draft.push(Op::Literal(Literal::Integer(0)), element);
        update.value = draft.push(Op::Select { test, yes: update.value, no }, element);
    }
    Update { derived: true, ..update }
}

fn is_within(draft: &mut Draft<'_>, affine: AffineId, span: &Span) -> NodeId {
    let old = draft.block().affines[affine.get()].clone();
    let terms = old
        .terms
        .into_iter()
        .map(|(index, step)| (draft.push(Op::Index(index), ElementType::I64), draft.value(step)));
    let (terms, offset) = (terms.collect(), draft.value(old.offset));
    let position = nodes::affine(&mut draft.builder, terms, offset);
    let tests = [(Function::Ge, span.start), (Function::Lt, span.end)].map(|(test, end)| {
        let end = nodes::integer(&mut draft.builder, end);
        draft.push(Op::Map(test, vec![position, end]), ElementType::Bool)
    });
    draft.push(Op::Map(Function::And, tests.into()), ElementType::Bool)
}

fn share(draft: &Draft<'_>, along: Along, affine: AffineId, fold: &Fold, split: &Split) -> Share {
    let (step, first, all) = draft.progress(along, affine);
    let parts = (0..draft.call.processes).map(|process| {
        let rows = span(split.part(process));
        let positions = match fold.sign {
            0 if rows.contains(&fold.shift) => fold.span.clone(),
            0 => 0..0,
            1 => rows.start - fold.shift..rows.end - fold.shift,
            _ => fold.shift + 1 - rows.end..fold.shift + 1 - rows.start,
        };
        overlap(&touching(step, &first, &overlap(&positions, &fold.span)), &all)
    });
    Share { along, parts: parts.collect() }
}
