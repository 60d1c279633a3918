//! The constructors that simplify: affine arithmetic, index conditions and constants.
//!
//! No rewrite here changes a value, so an expression gives the same bits wherever it is inlined.

use indicial_ir::ElementType;
use indicial_ir::Function;

use super::{Affine, ComputeType, ExprId, Exprs, Kind, Primitive, Range};

/// Affine values stay within this, so that sums of a few cannot wrap.
pub const AFFINE_LIMIT: i128 = 1 << 62;

impl Exprs {
    /// A variable with one value becomes that value.
    pub fn affine(&mut self, mut affine: Affine, ranges: &[Range]) -> ExprId {
        let mut offset = affine.offset;
        affine.terms.retain(|&mut (var, coefficient)| {
            let is_fixed = ranges[var].len() <= 1;
            offset = offset.wrapping_add(if is_fixed {
                coefficient.wrapping_mul(ranges[var].start as i64)
            } else {
                0
            });
            !is_fixed
        });
        self.intern(Kind::Affine(Affine { offset, ..affine }), ComputeType::I64)
    }

    pub fn non_negative(&mut self, affine: Affine, ranges: &[Range]) -> ExprId {
        match affine.interval(ranges) {
            (0.., _) => self.truth(true),
            (_, ..0) => self.truth(false),
            _ => self.intern(Kind::NonNegative(affine), ComputeType::Bool),
        }
    }

    pub fn apply(
        &mut self,
        primitive: impl Into<Primitive>,
        arguments: &[ExprId],
        ranges: &[Range],
    ) -> ExprId {
        let primitive = primitive.into();
        let ty = self[arguments[arguments.len() - 1]].ty;
        let tests = usize::from(primitive == Primitive::Select);
        let is_typed = |(n, &argument): (usize, &ExprId)| {
            self[argument].ty == if n < tests { ComputeType::Bool } else { ty }
        };
        assert!(
            arguments.iter().enumerate().all(is_typed),
            "the arguments of {primitive:?} have one type"
        );

        let simpler = match (primitive, arguments) {
            (Primitive::Select, &[test, yes, no]) => self
                .as_number(test)
                .map(|test| if test != 0.0 { yes } else { no })
                .or((yes == no).then_some(yes)),
            (Primitive::Convert(to), &[value]) => self.converted(value, to, ranges),
            (Primitive::Function(part @ (Function::Re | Function::Im)), &[pair]) => {
                self.parts_of(pair).map(|parts| parts[usize::from(part == Function::Im)])
            }
            _ if ty == ComputeType::I64 => self.on_integers(primitive, arguments, ranges),
            _ if ty.is_integer() => {
                self.on_bits(primitive, arguments).or_else(|| self.on_words(primitive, arguments))
            }
            (Primitive::Function(function), _) if ty == ComputeType::Bool => {
                self.on_truths(function, arguments, ranges)
            }
            (Primitive::Function(function), _) if ty.is_float() => {
                self.on_floats(function, arguments, ty)
            }
            _ => None,
        };
        simpler.unwrap_or_else(|| {
            self.intern(Kind::Apply(primitive, arguments.into()), primitive.result(ty))
        })
    }

    /// `function` of an integer and a constant, which wraps to its type.
    pub fn apply_to(
        &mut self,
        function: impl Into<Primitive>,
        value: ExprId,
        constant: i64,
        ranges: &[Range],
    ) -> ExprId {
        let constant = self.integer(constant);
        let constant = self.apply(Primitive::Convert(self[value].ty), &[constant], ranges);
        self.apply(function, &[value, constant], ranges)
    }

    /// The two halves of a pair that is made on the spot.
    pub fn parts_of(&self, pair: ExprId) -> Option<[ExprId; 2]> {
        match &self[pair].kind {
            Kind::Apply(Primitive::Function(Function::Complex), parts) => parts[..].try_into().ok(),
            _ => None,
        }
    }

    fn converted(&mut self, value: ExprId, to: ComputeType, ranges: &[Range]) -> Option<ExprId> {
        match (self.as_whole(value), to.real(), &self[value].kind) {
            _ if self[value].ty == to => Some(value),
            (Some(whole), ..) if to.is_integer() => Some(self.wrapped(to, whole)),
            (Some(whole), ComputeType::F32, _) => Some(self.number(to, (whole as f32).into())),
            (Some(whole), ComputeType::F64, _) => Some(self.number(to, whole as f64)),
            // An index that passes through a type which holds it is still an index.
            (_, ComputeType::I64, Kind::Apply(Primitive::Convert(through), inner)) => {
                let is_held =
                    self[inner[0]].ty == to && self.fits(inner[0], through.element(), ranges);
                is_held.then_some(inner[0])
            }
            _ => self.as_number(value).map(|number| self.number(to, number)),
        }
    }

    /// For the integers that are never affine: folds constants, and what their bounds decide.
    fn on_words(&mut self, primitive: Primitive, arguments: &[ExprId]) -> Option<ExprId> {
        use Function::{Add, BitAnd, Div, Eq, Max, Min, Mul, Rem, Sub};
        let (a, b) = (arguments[0], arguments[arguments.len() - 1]);
        let [left, right] = [a, b].map(|side| self.interval(side, &[]));
        let value = match (primitive, self.as_whole(a), self.as_whole(b)) {
            (Primitive::Function(BitAnd), Some(a), Some(b)) => a & b,
            (Primitive::Function(Add), Some(a), Some(b)) => a + b,
            (Primitive::Function(Sub), Some(a), Some(b)) => a - b,
            (Primitive::Function(Mul), Some(a), Some(b)) => a.wrapping_mul(b),
            (Primitive::Narrow(element), Some(a), _) => {
                let (least, most) = element.integer_range()?;
                (a - least).rem_euclid(most - least + 1) + least
            }
            (Primitive::Narrow(element), ..) => return self.fits(a, element, &[]).then_some(a),
            (Primitive::Function(Eq), ..) if left.1 < right.0 || right.1 < left.0 => {
                return Some(self.truth(false));
            }
            (Primitive::Function(function @ (Min | Max)), ..)
                if left.1 <= right.0 || right.1 <= left.0 =>
            {
                return Some(if (left.1 <= right.0) == (function == Min) { a } else { b });
            }
            (Primitive::Function(function @ (Div | Rem)), _, Some(divisor @ 1..))
                if left.0 >= 0 =>
            {
                let quotient = self.quotient(a, left.1, divisor)?;
                if function == Div {
                    return Some(quotient);
                }
                let whole = self.apply(Function::Mul, &[quotient, b], &[]);
                return Some(self.apply(Function::Sub, &[a, whole], &[]));
            }
            _ => return None,
        };
        Some(self.wrapped(self[a].ty, value))
    }

    /// Joins the shifts and masks that take one field out of another.
    fn on_bits(&mut self, primitive: Primitive, arguments: &[ExprId]) -> Option<ExprId> {
        use Function::{BitAnd, Shl, Shr};
        let (Primitive::Function(function), &[a, b]) = (primitive, arguments) else { return None };
        let (constant, (least, most)) =
            (i64::try_from(self.as_whole(b)?).ok()?, self.interval(a, &[]));
        let (inner, operand, by) = match &self[a].kind {
            Kind::Apply(inner, sides) => {
                (Some(*inner), sides[0], self.as_whole(sides[sides.len() - 1]))
            }
            _ => (None, a, None),
        };
        let low_bits = |element: ElementType| (1i64 << (8 * element.bytes())) - 1;
        let is_low_mask = constant >= 0 && (constant as u64 + 1).is_power_of_two();
        Some(match (function, inner, by.and_then(|by| i64::try_from(by).ok())) {
            (Shl | Shr, ..) if constant == 0 => a,
            (BitAnd, ..) if is_low_mask && least >= 0 && most <= constant.into() => a,
            (BitAnd, Some(Primitive::Function(BitAnd)), Some(mask)) => {
                self.apply_to(BitAnd, operand, mask & constant, &[])
            }
            (BitAnd, Some(Primitive::Narrow(element)), _)
                if element.bytes() < 4 && (0..=low_bits(element)).contains(&constant) =>
            {
                self.apply(BitAnd, &[operand, b], &[])
            }
            (Shr, Some(Primitive::Function(Shr)), Some(first)) if first + constant < 32 => {
                self.apply_to(Shr, operand, first + constant, &[])
            }
            (Shr, Some(Primitive::Narrow(element @ (ElementType::U8 | ElementType::U16))), _) => {
                let shifted = self.apply(Shr, &[operand, b], &[]);
                self.apply_to(BitAnd, shifted, low_bits(element) >> constant, &[])
            }
            _ => return None,
        })
    }

    /// Of a `dividend` in `0..=most`, by a shift. Unless the divisor is a power of 2, it is first
    /// multiplied by the reciprocal, if a product of 32 bits can be exact.
    fn quotient(&mut self, dividend: ExprId, most: i128, divisor: i128) -> Option<ExprId> {
        if divisor.count_ones() == 1 {
            return Some(self.apply_to(Function::Shr, dividend, divisor.ilog2().into(), &[]));
        }
        let mut reciprocals = (1..32).map(|bits| (bits, (1i128 << bits) / divisor + 1));
        let (bits, factor) = reciprocals
            .find(|&(bits, factor)| {
                (factor * divisor - (1 << bits)).saturating_mul(most) < 1 << bits
            })
            .filter(|&(_, factor)| factor * most <= u32::MAX.into())?;
        let unsigned = self.apply(Primitive::Convert(ComputeType::U32), &[dividend], &[]);
        let product = self.apply_to(Function::Mul, unsigned, factor as i64, &[]);
        let quotient = self.apply_to(Function::Shr, product, bits, &[]);
        Some(self.apply(Primitive::Convert(self[dividend].ty), &[quotient], &[]))
    }

    fn on_truths(
        &mut self,
        function: Function,
        arguments: &[ExprId],
        ranges: &[Range],
    ) -> Option<ExprId> {
        match (function, arguments) {
            (Function::Not, &[value]) => match &self[value].kind {
                Kind::NonNegative(affine) => {
                    affine.opposite().map(|opposite| self.non_negative(opposite, ranges))
                }
                _ => self.as_number(value).map(|value| self.truth(value == 0.0)),
            },
            (Function::And | Function::Or, &[a, b]) => {
                [(a, b), (b, a)].into_iter().find_map(|(constant, other)| {
                    let decides = (self.as_number(constant)? != 0.0) == (function == Function::Or);
                    Some(if decides { constant } else { other })
                })
            }
            _ => None,
        }
    }

    fn on_floats(
        &mut self,
        function: Function,
        arguments: &[ExprId],
        ty: ComputeType,
    ) -> Option<ExprId> {
        // Rounding these to `f64` and then to `f32` is the same as rounding once.
        let value = match (
            function,
            self.as_number(arguments[0]),
            arguments.get(1).and_then(|&second| self.as_number(second)),
        ) {
            (Function::Neg, Some(a), _) => -a,
            (Function::Sqrt, Some(a), _) => a.sqrt(),
            (Function::Add, Some(a), Some(b)) => a + b,
            (Function::Sub, Some(a), Some(b)) => a - b,
            (Function::Mul, Some(a), Some(b)) => a * b,
            (Function::Div, Some(a), Some(b)) => a / b,
            (Function::Mul | Function::Div, _, Some(1.0)) => return Some(arguments[0]),
            (Function::Mul, Some(1.0), _) => return Some(arguments[1]),
            (Function::Div, _, Some(b))
                if (b as f32).is_normal()
                    && (1.0 / b as f32).is_normal()
                    && b.to_bits() << 12 == 0 =>
            {
                // The reciprocal of a power of two is exact.
                let reciprocal = self.number(ty, 1.0 / b);
                return Some(self.apply(Function::Mul, &[arguments[0], reciprocal], &[]));
            }
            _ => return None,
        };
        Some(self.number(ty, value))
    }

    fn on_integers(
        &mut self,
        primitive: Primitive,
        arguments: &[ExprId],
        ranges: &[Range],
    ) -> Option<ExprId> {
        use Function::{
            Add, BitAnd, BitOr, BitXor, Div, Eq, Ge, Gt, Le, Lt, Max, Min, Mul, Ne, Neg, Rem, Shl,
            Shr, Sub,
        };
        let (a, b) = (arguments[0], arguments[arguments.len() - 1]);
        let function = match primitive {
            Primitive::Function(function) => function,
            Primitive::Modulo => return self.divided(a, b, ranges).map(|(_, remainder)| remainder),
            _ => return None,
        };
        match (function, self.as_integer(a), self.as_integer(b)) {
            (BitAnd, Some(a), Some(b)) => Some(self.integer(a & b)),
            (BitOr, Some(a), Some(b)) => Some(self.integer(a | b)),
            (BitXor, Some(a), Some(b)) => Some(self.integer(a ^ b)),
            (Shl, Some(a), Some(b)) => Some(self.integer(a.wrapping_shl(b as u32))),
            (Shr, Some(a), Some(b)) => Some(self.integer(a.wrapping_shr(b as u32))),
            (Shl, _, Some(bits @ 0..62)) => self.linear(None, 1 << bits, a, ranges),
            (Add | Sub | Shr, _, Some(0)) | (Mul | Div, _, Some(1)) => Some(a),
            (Add, Some(0), _) | (Mul, Some(1), _) => Some(b),
            (Shr, _, Some(bits @ 1..62)) => {
                let divisor = self.integer(1 << bits);
                self.divided(a, divisor, ranges).map(|(quotient, _)| quotient)
            }
            (BitAnd, _, Some(mask @ 1..0xffff_ffff)) if (mask + 1).count_ones() == 1 => {
                let divisor = self.integer(mask + 1);
                self.divided(a, divisor, ranges).map(|(_, remainder)| remainder)
            }
            (Add | Sub, ..) => {
                self.linear(Some(a), if function == Add { 1 } else { -1 }, b, ranges)
            }
            (Neg, ..) => self.linear(None, -1, a, ranges),
            (Mul, Some(factor), _) => self.linear(None, factor, b, ranges),
            (Mul, _, Some(factor)) => self.linear(None, factor, a, ranges),
            (Div | Rem, _, divisor) if self.interval(a, ranges).0 >= 0 => {
                let affine = self.divided(a, b, ranges);
                affine.map(|both| if function == Div { both.0 } else { both.1 }).or_else(|| {
                    let is_data = self.as_affine(a).is_none();
                    let power =
                        divisor.filter(|own| is_data && *own > 0 && own.count_ones() == 1)?;
                    let (bitwise, by) = if function == Div {
                        (Shr, power.ilog2().into())
                    } else {
                        (BitAnd, power - 1)
                    };
                    Some(self.apply_to(bitwise, a, by, ranges))
                })
            }
            (Ge, ..) => self.at_least(a, b, 0, ranges),
            (Gt, ..) => self.at_least(a, b, 1, ranges),
            (Le, ..) => self.at_least(b, a, 0, ranges),
            (Lt, ..) => self.at_least(b, a, 1, ranges),
            (Eq | Ne, ..) => {
                let margin = i64::from(function == Ne);
                let sides =
                    [self.at_least(a, b, margin, ranges)?, self.at_least(b, a, margin, ranges)?];
                Some(self.apply(
                    if function == Eq { Function::And } else { Function::Or },
                    &sides,
                    ranges,
                ))
            }
            (Min | Max, ..) => {
                let test = self.at_least(a, b, 0, ranges)?;
                Some(self.apply(
                    Primitive::Select,
                    &if function == Max { [test, a, b] } else { [test, b, a] },
                    ranges,
                ))
            }
            _ => None,
        }
    }

    /// `base + factor * term`, if it is affine.
    fn linear(
        &mut self,
        base: Option<ExprId>,
        factor: i64,
        term: ExprId,
        ranges: &[Range],
    ) -> Option<ExprId> {
        let base = base.map_or(Some(Affine::default()), |base| self.as_affine(base).cloned())?;
        let sum = base.plus(factor, self.as_affine(term)?)?;
        let (least, greatest) = sum.interval(ranges);
        (-AFFINE_LIMIT < least && greatest < AFFINE_LIMIT).then(|| self.affine(sum, ranges))
    }

    /// `a >= b + margin`, if it is an index condition or the intervals decide it.
    fn at_least(&mut self, a: ExprId, b: ExprId, margin: i64, ranges: &[Range]) -> Option<ExprId> {
        let (left, right) = (self.interval(a, ranges), self.interval(b, ranges));
        if left.0 >= right.1 + i128::from(margin) || left.1 < right.0 + i128::from(margin) {
            return Some(self.truth(left.0 >= right.1 + i128::from(margin)));
        }
        let difference =
            Affine::constant(-margin).plus(1, self.as_affine(a)?)?.plus(-1, self.as_affine(b)?)?;
        let (least, greatest) = difference.interval(ranges);
        (-AFFINE_LIMIT < least && greatest < AFFINE_LIMIT)
            .then(|| self.non_negative(difference, ranges))
    }

    /// The floored quotient and the remainder, if both are affine.
    fn divided(
        &mut self,
        dividend: ExprId,
        divisor: ExprId,
        ranges: &[Range],
    ) -> Option<(ExprId, ExprId)> {
        let divisor = self.as_integer(divisor).filter(|&divisor| divisor > 0)?;
        let mut remainder = self.as_affine(dividend).filter(|all| all.shift.is_none())?.clone();
        let whole = remainder
            .terms
            .iter()
            .filter(|term| term.1 % divisor == 0)
            .map(|&(var, step)| (var, step / divisor));
        let mut quotient = Affine::new(whole, 0);
        remainder.terms.retain(|term| term.1 % divisor != 0);
        quotient.offset =
            i64::try_from(remainder.interval(ranges).0.div_euclid(divisor.into())).ok()?;
        remainder.offset = remainder.offset.checked_sub(quotient.offset.checked_mul(divisor)?)?;
        remainder
            .is_within(divisor as usize, ranges)
            .then(|| (self.affine(quotient, ranges), self.affine(remainder, ranges)))
    }

    /// The nearest position on an axis of this length.
    pub fn clamped(&mut self, position: ExprId, length: usize, ranges: &[Range]) -> ExprId {
        let last = length.saturating_sub(1) as i64;
        if self.as_affine(position).is_none() && !self[position].has_condition {
            let raised = self.apply_to(Function::Max, position, 0, ranges);
            return self.apply_to(Function::Min, raised, last, ranges);
        }
        let (ends, bounds) = ([self.integer(0), self.integer(last)], [Function::Lt, Function::Gt]);
        // Each test is on the position itself, so that it stays an index condition.
        ends.into_iter().zip(bounds).fold(position, |clamped, (end, beyond)| {
            let test = self.apply(beyond, &[position, end], ranges);
            self.apply(Primitive::Select, &[test, end, clamped], ranges)
        })
    }
}
