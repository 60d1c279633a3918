//! Finds the sums of a softmax that need not wait for its maximum. They are taken about the maximum so
//! far, and scaled whenever that moves.

use indicial_ir::Function;

use super::emitter::Emitter;
use crate::gpu::plan::Member;
use crate::graph::{ExprId, Kind, Primitive, Reduction};

pub struct Online<'a> {
    /// What the exponents subtract: the maximum if it is finite, and else 0.
    pub shift: ExprId,
    pub sums: Vec<&'a Member>,
}

impl<'a> Online<'a> {
    /// `terms` gives what a member sums or weighs by, unless its totals cannot be scaled.
    pub fn find(
        emitter: &Emitter<'a>,
        maximum: &Member,
        terms: impl Fn(&Member) -> Option<ExprId>,
    ) -> Option<Self> {
        let members =
            emitter.group.members.iter().filter(|own| own.reduction == Some(Reduction::Sum));
        let shifted: Vec<_> = members
            .filter_map(|own| Some((own, shift_of(emitter, maximum, terms(own)?)?)))
            .collect();
        let shift = shifted.first().filter(|_| maximum.reduction == Some(Reduction::Max))?.1;
        Some(Self {
            shift,
            sums: shifted.into_iter().filter(|own| own.1 == shift).map(|own| own.0).collect(),
        })
    }
}

fn arguments<'e>(
    emitter: &Emitter<'e>,
    id: ExprId,
    primitive: impl Into<Primitive>,
) -> Option<&'e [ExprId]> {
    match &emitter.exprs[id].kind {
        Kind::Apply(own, arguments) if *own == primitive.into() => Some(arguments),
        _ => None,
    }
}

/// If the term is `exp(x - shift)`, for the `x` of which the `maximum` is taken.
fn shift_of(emitter: &Emitter<'_>, maximum: &Member, term: ExprId) -> Option<ExprId> {
    let exponent = arguments(emitter, term, Function::Exp)?[0];
    let &[x, shift] = arguments(emitter, exponent, Function::Sub)? else { return None };
    let stored =
        emitter.group.members.iter().find(|own| own.load == shift && own.reduction.is_none());
    let &[test, finite, other] =
        arguments(emitter, stored.map_or(shift, |own| own.body), Primitive::Select)?
    else {
        return None;
    };
    let is_softmax = x == maximum.body
        && finite == maximum.load
        && arguments(emitter, test, Function::IsFinite)? == [finite]
        && emitter.exprs.as_number(other) == Some(0.0);
    is_softmax.then_some(shift)
}
