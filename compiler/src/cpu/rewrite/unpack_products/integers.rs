//! Fits two integer factors to a dot product, whose fields have a width and a sign of their own.
//!
//! Each factor becomes a code that fits, plus an offset. Integers wrap, so the offsets can be
//! multiplied out with no change to the sum.

use indicial_ir::Function;

use crate::graph::{ComputeType, Dot, Dots, ExprId, Exprs, Kind, Primitive, Range, VarSet};

/// The fewest bits that hold an integer, with whether one is a sign.
pub fn bits(exprs: &Exprs, id: ExprId) -> (u32, bool) {
    let (least, most) = exprs.interval(id, &[]);
    let length = |size: i128| i128::BITS - size.max(0).leading_zeros();
    if least < 0 {
        (1 + length(most).max(length(!least)), true)
    } else {
        (length(most).max(1), false)
    }
}

pub fn fits_signed(exprs: &Exprs, id: ExprId, width: u32) -> bool {
    let (bits, has_sign) = bits(exprs, id);
    bits + u32::from(!has_sign) <= width
}

/// A factor without what is added to it all along the sum: the code, and any zero point with its sign.
pub fn code(exprs: &Exprs, id: ExprId, summed: VarSet) -> (ExprId, Option<(Function, ExprId)>) {
    use Function::{Add, Sub};
    let is_fixed = |side: ExprId| (exprs[side].vars & summed).is_empty();
    match &exprs[id].kind {
        Kind::Apply(Primitive::Function(function @ (Add | Sub)), sides) if is_fixed(sides[1]) => {
            (sides[0], Some((*function, sides[1])))
        }
        Kind::Apply(Primitive::Function(Add), sides) if is_fixed(sides[0]) => {
            (sides[1], Some((Add, sides[0])))
        }
        _ => (id, None),
    }
}

/// The fastest that takes the matrix's and the other side's codes.
pub fn choose(exprs: &Exprs, dots: Dots, factors: [ExprId; 2], summed: VarSet) -> Option<Dot> {
    let [matrix, other] = factors.map(|factor| bits(exprs, code(exprs, factor, summed).0).0);
    let widths = [
        (Dot::MixedBytes, 8, 8),
        (Dot::SignedBytes, 8, 8),
        (Dot::SmallBytes, 7, 8),
        (Dot::Shorts, 16, 16),
    ];
    let fits = |own: &(Dot, u32, u32)| dots.contains(own.0) && matrix <= own.1 && other <= own.2;
    widths.into_iter().find(fits).map(|own| own.0)
}

/// What a factor has beyond its fields: a `bias`, and any zero point.
pub fn offset(
    exprs: &mut Exprs,
    bias: i64,
    zero_point: Option<(Function, ExprId)>,
    ranges: &[Range],
) -> Option<ExprId> {
    let bias = exprs.wrapped(ComputeType::I32, bias.into());
    let offset = zero_point.map_or(bias, |(sign, point)| {
        let point = exprs.apply(Primitive::Convert(ComputeType::I32), &[point], ranges);
        exprs.apply(sign, &[bias, point], ranges)
    });
    Some(offset).filter(|&offset| exprs.as_whole(offset) != Some(0))
}
