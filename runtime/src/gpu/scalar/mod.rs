//! The graph's primitives as shader code, with the meaning that they have on the CPU.

mod complex;
mod convert;
mod float;
mod integer;

use indicial_ir::Function;

pub use self::convert::narrow_integer;
use self::float::Float;
pub use self::float::{is_finite, is_nan};
use super::shader::{Builder, Shared, Ty, Val, Variable};
use crate::graph::{Fold, Lane, Primitive};
use crate::math;

/// Something for each part of a number: one, or two if it is complex.
#[derive(Clone, Copy)]
pub struct Parts<T> {
    pub re: T,
    pub im: Option<T>,
}

/// A value of some lane. One of `Lane::I64` may be held in an `I32` if it fits.
pub type Number<'b> = Parts<Val<'b>>;

impl<T: Copy> Parts<T> {
    pub fn real(re: T) -> Self {
        Self { re, im: None }
    }

    pub fn of(is_complex: bool, mut part: impl FnMut(usize) -> T) -> Self {
        Self { re: part(0), im: is_complex.then(|| part(1)) }
    }

    pub fn map<U>(self, mut function: impl FnMut(T) -> U) -> Parts<U> {
        Parts { re: function(self.re), im: self.im.map(function) }
    }

    pub fn zip<U: Copy, V>(self, other: Parts<U>, mut function: impl FnMut(T, U) -> V) -> Parts<V> {
        Parts {
            re: function(self.re, other.re),
            im: self.im.zip(other.im).map(|(a, b)| function(a, b)),
        }
    }

    pub fn iter(self) -> impl Iterator<Item = T> {
        [self.re].into_iter().chain(self.im)
    }
}

impl<'b> Number<'b> {
    /// `value as lane`, in the lane's own type.
    pub fn constant(builder: &'b Builder, lane: Lane, value: f64) -> Self {
        let zero = builder.constant(type_of(lane), 0);
        let re = match lane {
            Lane::Bool | Lane::I64 => zero.like(value as i64),
            Lane::U64 => zero.like(value as u64),
            _ => zero.like(value),
        };
        Self { re, im: lane.is_complex().then_some(zero) }
    }

    /// In the lane's own type.
    pub fn widened(self, lane: Lane) -> Self {
        self.map(|part| part.cast(type_of(lane)))
    }

    /// `self` where `test` holds, and else `other`.
    pub fn or_else(self, test: Val<'b>, other: Self) -> Self {
        self.zip(other, |yes, no| {
            let (yes, no) = integer::alike(yes, no);
            test.choose(yes, no)
        })
    }

    pub fn variable(self) -> Parts<Variable<'b>> {
        self.map(|part| part.builder.variable(part))
    }
}

impl<'b> Parts<Variable<'b>> {
    pub fn get(self) -> Number<'b> {
        self.map(Variable::get)
    }

    pub fn set(self, value: Number<'b>) {
        self.zip(value, Variable::set);
    }
}

impl<'b> Parts<Shared<'b>> {
    /// Shared arrays for numbers of a lane, with a name for each part.
    pub fn shared(
        builder: &'b Builder,
        names: [&'static str; 2],
        lane: Lane,
        length: usize,
    ) -> Self {
        Self::of(lane.is_complex(), |part| builder.shared(names[part], type_of(lane), length))
    }

    pub fn get(self, index: Val<'b>) -> Number<'b> {
        self.map(|array| array.get(index))
    }

    pub fn set(self, index: Val<'b>, value: Number<'b>) {
        self.zip(value, |array, part| array.set(index, part));
    }
}

/// The type of a lane, or of its parts.
pub fn type_of(lane: Lane) -> Ty {
    match lane {
        Lane::Bool => Ty::Bool,
        Lane::I64 => Ty::I64,
        Lane::U64 => Ty::U64,
        Lane::F32 | Lane::C32 => Ty::F32,
        Lane::F64 | Lane::C64 => Ty::F64,
    }
}

/// The most turns of the loops in a primitive on this lane.
pub fn turns(primitive: Primitive, lane: Lane) -> usize {
    match primitive {
        Primitive::Function(Function::Rem) if lane.is_float() => 2 * float::binades(type_of(lane)),
        Primitive::Function(Function::Pow) if lane.is_integer() => 64,
        _ => 0,
    }
}

/// Whether it needs an accurate fused multiply-add, or more digits of π than `float` has.
pub fn needs_strict_floats(function: Function, lane: Lane) -> bool {
    use Function::{Cos, Cosh, Exp, Pow, Sin, Sinh, Tan, Tanh};
    lane.real() == Lane::F64 && matches!(function, Sin | Cos | Tan)
        || lane == Lane::C64 && matches!(function, Exp | Pow | Sinh | Cosh | Tanh)
}

/// `lane` is that of the last argument. `is_short` promises that an integer result fits an `I32`.
pub fn apply<'b>(
    primitive: Primitive,
    lane: Lane,
    arguments: &[Number<'b>],
    is_short: bool,
) -> Number<'b> {
    let (a, b) = (arguments[0], arguments[arguments.len() - 1]);
    Number::real(match primitive {
        Primitive::Select => return arguments[1].or_else(a.re, b),
        Primitive::Convert(to) => return convert::convert(a, to),
        Primitive::Narrow(element) => convert::narrow(a.re, element),
        Primitive::MulAdd => a.re.mul_add(arguments[1].re, b.re),
        Primitive::Modulo => integer::modulo(a.re, b.re),
        Primitive::AddCompensated => {
            let total = (Float(a.re), Float(a.im.expect("the total is a pair")));
            let (sum, lost) = math::add_compensated(total, Float(b.re));
            return Number { re: sum.0, im: Some(lost.0) };
        }
        Primitive::Function(Function::Complex) => return Number { re: a.re, im: Some(b.re) },
        Primitive::Function(function) if lane.is_complex() => {
            return complex::apply(function, a, b);
        }
        Primitive::Function(function) if lane.is_float() => float::apply(function, a.re, b.re),
        Primitive::Function(function) => integer::apply(function, a.re, b.re, is_short),
    })
}

/// One step of a fold, in the lane's own type.
pub fn combine<'b>(fold: Fold, lane: Lane, total: Number<'b>, term: Number<'b>) -> Number<'b> {
    apply(fold.primitive(lane), lane, &[total, term.widened(lane)], false)
}

pub fn identity(builder: &Builder, fold: Fold, lane: Lane) -> Number<'_> {
    Number::constant(builder, lane, fold.identity(lane))
}
