//! Finds the sums of a softmax that need not wait for its maximum. They are taken about the maximum so
//! far, and scaled whenever that moves.

use indicial_ir::{ElementType, Function};

use super::emitter::Emitter;
use crate::gpu::plan::Member;
use crate::graph::{ExprId, Kind, Primitive, Reduction};

pub struct Online<'a> {
    pub maximum: &'a Member,
    /// What the exponents subtract: the maximum if it is finite, and else 0.
    pub shift: ExprId,
    pub sums: Vec<&'a Member>,
    /// What the second GEMM's weights are multiplied by, if they are halves. It needs a total, and
    /// so waits for the end: the powers are rounded in place of the shares.
    pub scale: Option<ExprId>,
}

impl<'a> Online<'a> {
    /// `weights` is the first matrix of the second GEMM, if there is one.
    pub fn find(emitter: &Emitter<'a>, weights: Option<ExprId>) -> Option<Self> {
        let mut reductions = emitter.group.scores().1.iter().filter(|own| own.reduction.is_some());
        let maximum = reductions.next().filter(|own| own.reduction == Some(Reduction::Max))?;
        let shares = weights.and_then(|own| rounded_shares(emitter, maximum, own));
        let shifted =
            reductions.filter(|own| own.reduction == Some(Reduction::Sum)).filter_map(|own| {
                let term = if own.matrices.is_some() {
                    shares.map(|own| own[0]).or(weights)?
                } else {
                    own.body
                };
                Some((own, shift_of(emitter, maximum, term)?))
            });
        let (sums, shifts): (Vec<_>, Vec<_>) = shifted.unzip();
        let shift = *shifts.first().filter(|first| shifts.iter().all(|own| own == *first))?;
        Some(Self { maximum, shift, sums, scale: shares.map(|own| own[1]) })
    }
}

/// The power and the scale, if the weights are a softmax that is rounded to halves.
fn rounded_shares(emitter: &Emitter<'_>, maximum: &Member, weights: ExprId) -> Option<[ExprId; 2]> {
    let share = [ElementType::F16, ElementType::Bf16]
        .into_iter()
        .find_map(|half| arguments(emitter, weights, Primitive::Narrow(half)))?[0];
    let &[a, b] = arguments(emitter, share, Function::Mul)? else { return None };
    [[a, b], [b, a]].into_iter().find(|&[power, scale]| {
        let body = emitter
            .group
            .members
            .iter()
            .find(|own| own.load == scale)
            .map_or(scale, |own| own.body);
        shift_of(emitter, maximum, power).is_some()
            && (emitter.exprs[scale].vars & maximum.reduced).is_empty()
            && arguments(emitter, body, Function::Div)
                .is_some_and(|own| emitter.exprs.as_number(own[0]) == Some(1.0))
    })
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
