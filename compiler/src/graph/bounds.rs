//! Bounds on the values of integers. They remove checks, wrapping and divisions, and allow narrower
//! types. No address relies on them, because every computed position is clamped.

use indicial_ir::{ElementType, Function};
use rustc_hash::FxHashMap;

use super::{ComputeType, ExprId, Exprs, Kind, Primitive, Range, Reduction, ValueId};

/// The least and the greatest.
pub type Bounds = (i64, i64);
type Interval = (i128, i128);

/// How deep an `I64` is followed. Its bounds depend on the ranges, and so cannot be kept.
const DEPTH: usize = 5;

fn of_type(ty: ComputeType) -> Interval {
    ty.element().integer_range().unwrap_or((i64::MIN.into(), i64::MAX.into()))
}

fn widened((least, greatest): Bounds) -> Interval {
    (least.into(), greatest.into())
}

/// `interval`, unless an operation that gave it would wrap in `ty`.
fn or_any(interval: Option<Interval>, ty: ComputeType) -> Interval {
    let any = of_type(ty);
    interval.filter(|own| any.0 <= own.0 && own.1 <= any.1).unwrap_or(any)
}

/// Of a primitive that does not wrap, from those of its last two arguments.
fn applied(primitive: Primitive, (a, b): Interval, (c, d): Interval) -> Option<Interval> {
    use Function::{
        Abs, Add, BitAnd, BitOr, BitXor, CountOnes, Div, Max, Min, Mul, Neg, Rem, Shl, Shr, Sub,
    };
    let Primitive::Function(function) = primitive else {
        return match primitive {
            Primitive::Select => Some((a.min(c), b.max(d))),
            Primitive::Convert(_) => Some((a, b)),
            Primitive::Narrow(element) => element.integer_range(),
            Primitive::Modulo if c > 0 => Some((0, d - 1)),
            _ => None,
        };
    };
    Some(match function {
        Add => (a + c, b + d),
        Sub => (a - d, b - c),
        Neg => (-b, -a),
        Abs => (a.max(-b).max(0), b.max(-a)),
        Mul => {
            let [w, x, y, z] = [a * c, a * d, b * c, b * d];
            (w.min(x).min(y).min(z), w.max(x).max(y).max(z))
        }
        Div if a >= 0 && c > 0 => (a / d, b / c),
        Rem if a >= 0 && c > 0 => (0, b.min(d - 1)),
        BitAnd if c >= 0 => (0, if a >= 0 { b.min(d) } else { d }),
        BitAnd if a >= 0 => (0, b),
        BitOr | BitXor if a >= 0 && c >= 0 => {
            (0, (b.max(d) as u128 + 1).next_power_of_two() as i128 - 1)
        }
        Shl if a >= 0 && c >= 0 && d < 64 => (a << c, b << d),
        Shr if (0..64).contains(&c) => ((a >> c).min(0), (b >> c).max(0)),
        CountOnes => (0, 64),
        Min => (a.min(c), b.min(d)),
        Max => (a.max(c), b.max(d)),
        _ => return None,
    })
}

/// For a `bool` or an integer of 32 bits, given what values have `held`, and the bounds of its children.
pub fn of_word(
    kind: &Kind,
    ty: ComputeType,
    held: &FxHashMap<ValueId, Bounds>,
    of_child: impl Fn(ExprId) -> Option<Bounds>,
) -> Option<Bounds> {
    if !matches!(ty, ComputeType::I32 | ComputeType::U32) {
        return (ty == ComputeType::Bool).then_some((0, 1));
    }
    let interval = match kind {
        Kind::Constant(scalar) => scalar.as_integer(ty).map(|value| (value, value)),
        Kind::Load(value, _) => held.get(value).copied().map(widened),
        Kind::Apply(primitive, arguments) => {
            let [first, last] = last_two(arguments).map(|own| of_child(own).map(widened));
            first.zip(last).and_then(|(first, last)| applied(*primitive, first, last))
        }
        _ => None,
    };
    let (least, greatest) = or_any(interval, ty);
    Some((least as i64, greatest as i64))
}

fn last_two(arguments: &[ExprId]) -> [ExprId; 2] {
    [arguments[arguments.len().saturating_sub(2)], arguments[arguments.len() - 1]]
}

impl Exprs {
    /// Bounds on an integer.
    pub fn interval(&self, id: ExprId, ranges: &[Range]) -> Interval {
        self.interval_to_depth(id, ranges, DEPTH)
    }

    fn interval_to_depth(&self, id: ExprId, ranges: &[Range], depth: usize) -> Interval {
        let expr = &self[id];
        let interval = match &expr.kind {
            Kind::Affine(affine) => return affine.interval(ranges),
            Kind::Constant(scalar) => scalar.as_integer(expr.ty).map(|value| (value, value)),
            Kind::Apply(primitive, arguments) if expr.ty == ComputeType::I64 && depth > 0 => {
                let sides = last_two(arguments);
                let [first, last] =
                    sides.map(|side| self.interval_to_depth(side, ranges, depth - 1));
                self[sides[1]].ty.is_integer().then(|| applied(*primitive, first, last)).flatten()
            }
            _ => expr.bounds.map(widened),
        };
        or_any(interval, expr.ty)
    }

    pub(super) fn fits(&self, id: ExprId, element: ElementType, ranges: &[Range]) -> bool {
        let (least, greatest) = self.interval(id, ranges);
        element.integer_range().is_some_and(|(low, high)| low <= least && greatest <= high)
    }

    /// Notes that a value's elements are of a type that may be shorter than their compute type.
    pub(super) fn hold_elements(&mut self, value: ValueId, element: ElementType) {
        if let Some((least, most)) = element.integer_range().filter(|_| element.bytes() < 4) {
            self.held.entry(value).or_insert((least as i64, most as i64));
        }
    }

    /// Notes that a value holds `body`, or its reduction over at most so many points.
    pub(super) fn hold(
        &mut self,
        value: ValueId,
        body: ExprId,
        reduced: Option<(Reduction, usize)>,
    ) {
        let Some((least, greatest)) = self[body].bounds.map(widened) else { return };
        let interval = match reduced {
            None | Some((Reduction::Min | Reduction::Max, _)) => Some((least, greatest)),
            Some((Reduction::Sum, points)) => {
                Some((least.min(0) * points as i128, greatest.max(0) * points as i128))
            }
            _ => None,
        };
        let (least, greatest) = or_any(interval, self[body].ty);
        self.held.insert(value, (least as i64, greatest as i64));
    }

    /// The `I32` that is nearest to an `I64`, if that can be computed with no `I64`.
    pub fn saturated(&mut self, id: ExprId, ranges: &[Range]) -> Option<ExprId> {
        self.saturated_to_depth(id, ranges, DEPTH)
    }

    fn saturated_to_depth(&mut self, id: ExprId, ranges: &[Range], depth: usize) -> Option<ExprId> {
        use ComputeType::{F32, I32};
        use Function::{Add, BitAnd, Max, Min, Mul, Sub};
        let fits = |own: &ExprId| self.fits(*own, ElementType::I32, ranges);
        let (primitive, mut arguments) = match self[id].kind.clone() {
            Kind::Affine(_) if fits(&id) => {
                return Some(self.apply(Primitive::Convert(I32), &[id], ranges));
            }
            Kind::Apply(Primitive::Convert(_), inner) => {
                let is_short = self[inner[0]].bounds.is_some() && fits(&inner[0]);
                let is_same = is_short || self[inner[0]].ty == F32;
                return is_same.then(|| self.apply(Primitive::Convert(I32), &inner, ranges));
            }
            Kind::Apply(primitive, arguments) if depth > 0 => (primitive, arguments),
            _ => return None,
        };
        let tests = match primitive {
            Primitive::Select => 1,
            Primitive::Function(Min | Max) => 0,
            Primitive::Function(Add | Sub | Mul | BitAnd)
                if arguments.iter().chain([&id]).all(fits) =>
            {
                0
            }
            _ => return None,
        };
        for argument in &mut arguments[tests..] {
            *argument = self.saturated_to_depth(*argument, ranges, depth - 1)?;
        }
        Some(self.apply(primitive, &arguments, ranges))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    fn built(source: &str, operands: &str) -> String {
        Case::new(source, operands).after("build")
    }

    #[test]
    fn a_byte_needs_a_check_only_on_a_shorter_axis() {
        let is_checked = |operands| built("[i] = table[x[i]]", operands).contains("check");
        assert!(!is_checked("x: u8 64, table: f32 256"));
        assert!(is_checked("x: u8 64, table: f32 255") && is_checked("x: i8 64, table: f32 256"));
    }

    #[test]
    fn a_mean_of_bytes_neither_wraps_nor_divides() {
        let graph = built("[i] = (sum[k](x[i, k] as u16) / 9) as u8", "x: u8 64 9");
        assert!(["narrow", "/", "check"].iter().all(|word| !graph.contains(word)), "{graph}");
    }
}
