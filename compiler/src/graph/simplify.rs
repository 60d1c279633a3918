//! The constructors that simplify: affine arithmetic, index conditions and constants.
//!
//! No rewrite here changes a value, so an expression gives the same bits wherever it is inlined.

use indicial_ir::{ElementType, Function};

use super::{Affine, ComputeType, ExprId, Exprs, Kind, Primitive, Range};

/// Affine values stay within this, so that sums of a few cannot wrap.
pub const AFFINE_LIMIT: i128 = 1 << 62;
const ANY_INTEGER: (i128, i128) = (i64::MIN as i128, i64::MAX as i128);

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

    fn non_negative(&mut self, affine: Affine, ranges: &[Range]) -> ExprId {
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
            _ if ty.is_integer() => self.on_words(primitive, arguments),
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

    /// Folds what the operations on bits make of constants, in the types that are never affine.
    fn on_words(&mut self, primitive: Primitive, arguments: &[ExprId]) -> Option<ExprId> {
        let (a, b) = (arguments[0], arguments[arguments.len() - 1]);
        let value = match (primitive, self.as_whole(a)?, self.as_whole(b)?) {
            (Primitive::Function(Function::BitAnd), a, b) => a & b,
            (Primitive::Narrow(element), a, _) => {
                let (least, most) = element.integer_range()?;
                (a - least).rem_euclid(most - least + 1) + least
            }
            _ => return None,
        };
        Some(self.wrapped(self[a].ty, value))
    }

    fn on_truths(
        &mut self,
        function: Function,
        arguments: &[ExprId],
        ranges: &[Range],
    ) -> Option<ExprId> {
        match (function, arguments) {
            (Function::Not, &[value]) => match &self[value].kind {
                Kind::NonNegative(affine) => Affine::constant(-1)
                    .plus(-1, affine)
                    .map(|opposite| self.non_negative(opposite, ranges)),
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
            (Add | Sub, ..) => {
                self.linear(Some(a), if function == Add { 1 } else { -1 }, b, ranges)
            }
            (Neg, ..) => self.linear(None, -1, a, ranges),
            (Mul, Some(factor), _) => self.linear(None, factor, b, ranges),
            (Mul, _, Some(factor)) => self.linear(None, factor, a, ranges),
            (Div | Rem, ..) if self.interval(a, ranges).0 >= 0 => self
                .divided(a, b, ranges)
                .map(|(quotient, remainder)| if function == Div { quotient } else { remainder }),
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

    fn fits(&self, id: ExprId, element: ElementType, ranges: &[Range]) -> bool {
        let (least, greatest) = self.interval(id, ranges);
        element.integer_range().is_some_and(|(low, high)| low <= least && greatest <= high)
    }

    /// Bounds on an `I64` expression.
    pub fn interval(&self, id: ExprId, ranges: &[Range]) -> (i128, i128) {
        self.interval_to_depth(id, ranges, 5)
    }

    fn interval_to_depth(&self, id: ExprId, ranges: &[Range], depth: usize) -> (i128, i128) {
        use Function::{Abs, Add, BitAnd, Div, Max, Min, Mul, Neg, Rem, Shr, Sub};
        let (primitive, arguments) = match &self[id].kind {
            Kind::Affine(affine) => return affine.interval(ranges),
            _ if self[id].ty != ComputeType::I64 => return ANY_INTEGER,
            Kind::Apply(primitive, arguments) if depth > 0 => {
                (*primitive, &arguments[arguments.len().saturating_sub(2)..])
            }
            _ => return ANY_INTEGER,
        };
        let [(a, b), (c, d)] = [arguments[0], arguments[arguments.len() - 1]]
            .map(|side| self.interval_to_depth(side, ranges, depth - 1));
        let (least, greatest) = match primitive {
            Primitive::Select => (a.min(c), b.max(d)),
            Primitive::Modulo if c > 0 => (0, d - 1),
            Primitive::Function(Add) => (a + c, b + d),
            Primitive::Function(Sub) => (a - d, b - c),
            Primitive::Function(Neg) => (-b, -a),
            Primitive::Function(Abs) => (a.max(-b).max(0), b.max(-a)),
            Primitive::Function(Mul) => {
                let [w, x, y, z] = [a * c, a * d, b * c, b * d];
                (w.min(x).min(y).min(z), w.max(x).max(y).max(z))
            }
            Primitive::Function(Div) if a >= 0 && c > 0 => (a / d, b / c),
            Primitive::Function(Rem) if a >= 0 && c > 0 => (0, b.min(d - 1)),
            Primitive::Function(BitAnd) if c >= 0 => (0, d),
            Primitive::Function(BitAnd) if a >= 0 => (0, b),
            Primitive::Function(Shr) if a >= 0 && (0..64).contains(&c) => (0, b >> c),
            Primitive::Function(Min) => (a.min(c), b.min(d)),
            Primitive::Function(Max) => (a.max(c), b.max(d)),
            _ => ANY_INTEGER,
        };
        if least < ANY_INTEGER.0 || greatest > ANY_INTEGER.1 {
            ANY_INTEGER
        } else {
            (least, greatest)
        }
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
