//! The graph's primitives as shader code, with the meaning that they have on the CPU.

mod complex;
mod convert;
mod float;
mod integer;

use indicial_ir::{Class, Function};

pub use self::convert::narrow_integer;
use self::float::Float;
pub use self::float::{is_finite, is_nan};
use super::shader::{Builder, Shared, Ty, Val, Variable};
use crate::graph::{ComputeType, Primitive, Reduction};
use crate::math;

/// Something for each part of a number: one, or two if it is complex.
#[derive(Clone, Copy)]
pub struct Parts<T> {
    pub re: T,
    pub im: Option<T>,
}

/// A value of some compute type. One of `ComputeType::I64` may be held in an `I32` if it fits.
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
    /// `value as compute`, at that type's full width.
    pub fn constant(builder: &'b Builder, compute: ComputeType, value: f64) -> Self {
        let zero = builder.constant(type_of(compute), 0);
        let re = match compute {
            ComputeType::Bool | ComputeType::I64 => zero.like(value as i64),
            ComputeType::I32 => zero.like(value as i32),
            ComputeType::U32 => zero.like(u64::from(value as u32)),
            ComputeType::U64 => zero.like(value as u64),
            _ => zero.like(value),
        };
        Self { re, im: compute.is_complex().then_some(zero) }
    }

    /// At the full width of `compute`.
    pub fn widened(self, compute: ComputeType) -> Self {
        self.map(|part| part.cast(type_of(compute)))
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
    /// Shared arrays for numbers of a compute type, with a name for each part.
    pub fn shared(
        builder: &'b Builder,
        names: [&'static str; 2],
        compute: ComputeType,
        length: usize,
    ) -> Self {
        Self::of(compute.is_complex(), |part| builder.shared(names[part], type_of(compute), length))
    }

    pub fn get(self, index: Val<'b>) -> Number<'b> {
        self.map(|array| array.get(index))
    }

    pub fn set(self, index: Val<'b>, value: Number<'b>) {
        self.zip(value, |array, part| array.set(index, part));
    }
}

/// The type of a compute type, or of its parts.
pub fn type_of(compute: ComputeType) -> Ty {
    match compute {
        ComputeType::Bool => Ty::Bool,
        ComputeType::I32 => Ty::I32,
        ComputeType::U32 => Ty::U32,
        ComputeType::I64 => Ty::I64,
        ComputeType::U64 => Ty::U64,
        ComputeType::F32 | ComputeType::C32 => Ty::F32,
        ComputeType::F64 | ComputeType::C64 => Ty::F64,
    }
}

/// The most turns of the loops in a primitive on this compute type.
pub fn turns(primitive: Primitive, compute: ComputeType) -> usize {
    match primitive {
        Primitive::Function(Function::Rem) if compute.is_float() => {
            2 * float::binades(type_of(compute))
        }
        Primitive::Function(Function::Pow) if compute.is_integer() || compute.is_complex() => 64,
        _ => 0,
    }
}

/// Whether it needs an accurate fused multiply-add, or more digits of π than `float` has.
pub fn needs_strict_floats(function: Function, compute: ComputeType) -> bool {
    use Function::{Cos, Cosh, Pow, Sin, Sinh, Tan, Tanh};
    compute.real() == ComputeType::F64 && matches!(function, Sin | Cos | Tan)
        || compute == ComputeType::C64 && matches!(function, Pow | Sinh | Cosh | Tanh)
}

/// `compute` is that of the last argument. `is_short` promises that an integer result fits an `I32`.
pub fn apply<'b>(
    primitive: Primitive,
    compute: ComputeType,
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
        Primitive::Compose => {
            let [a, b] = [a, b].map(|pair| (Float(pair.re), Float(pair.im.expect("it is a pair"))));
            let (factor, term) = math::compose(a, b);
            return Number { re: factor.0, im: Some(term.0) };
        }
        Primitive::Reaches => return apply(Function::Ge.into(), compute, arguments, is_short),
        Primitive::Threefry => integer::threefry(a.re, b.re),
        Primitive::Dot(_)
        | Primitive::DotAdd(_)
        | Primitive::JoinHalves
        | Primitive::LookUpBytes => unreachable!("only a CPU's passes make words"),
        Primitive::CosOfTurns => math::cos_of_turns(Float(a.re)).0,
        Primitive::Function(Function::Complex) => return Number { re: a.re, im: Some(b.re) },
        Primitive::Function(function) if compute.is_complex() => {
            return complex::apply(function, a, b);
        }
        Primitive::Function(function) if compute.is_float() => float::apply(function, a.re, b.re),
        Primitive::Function(function) => {
            let may_widen =
                compute == ComputeType::I64 && (!is_short || function.class() == Class::Integer);
            integer::apply(function, a.re, b.re, may_widen)
        }
    })
}

/// One step of a reduction, at the full width of `compute`.
pub fn combine<'b>(
    reduction: Reduction,
    compute: ComputeType,
    total: Number<'b>,
    term: Number<'b>,
) -> Number<'b> {
    let (primitive, term) = (reduction.primitive(compute), term.widened(compute));
    if !reduction.is_search() {
        return apply(primitive, compute, &[total, term], false);
    }
    let best = apply(primitive, compute.real(), &[total.re, term.re].map(Number::real), false).re;
    let [old, new] = [total, term].map(|pair| pair.im.expect("a search carries a position"));
    let [keeps, takes] =
        [total, term].map(|pair| float::apply(Function::Eq, pair.re, best) | is_nan(pair.re));
    let position = takes.choose(keeps.choose(new.lt(old).choose(new, old), new), old);
    Number { re: best, im: Some(position) }
}

pub fn identity(builder: &Builder, reduction: Reduction, compute: ComputeType) -> Number<'_> {
    Number::constant(builder, compute, reduction.identity(compute))
}
