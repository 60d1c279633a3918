//! Complex numbers, from the real functions.

use indicial_ir::Function::{self, *};

use super::float::{self, Float};
use super::{Number, Parts, is_finite, is_nan};
use crate::gpu::shader::{Ty, Val, Variable};
use crate::math::{Real, WHOLE_POWERS};

#[derive(Clone, Copy)]
struct Pair<'b>(Val<'b>, Val<'b>);

fn real(function: Function, x: Val<'_>) -> Val<'_> {
    float::apply(function, x, x)
}

pub fn apply<'b>(function: Function, a: Number<'b>, b: Number<'b>) -> Number<'b> {
    let [a, b] = [a, b].map(|z| Pair(z.re, z.im.expect("it is complex")));
    let Pair(x, y) = a;
    let is_equal = || float::apply(Eq, x, b.0) & float::apply(Eq, y, b.1);
    let Pair(re, im) = match function {
        Re => return Number::real(x),
        Im => return Number::real(y),
        Eq => return Number::real(is_equal()),
        Ne => return Number::real(!is_equal()),
        IsNan => return Number::real(is_nan(x) | is_nan(y)),
        IsFinite => return Number::real(is_finite(x) & is_finite(y)),
        Add => Pair(x + b.0, y + b.1),
        Sub => Pair(x - b.0, y - b.1),
        Mul => a.times(b),
        Div => a.over(b),
        Neg => Pair(-x, -y),
        Conj => Pair(x, -y),
        Sqrt => a.root(),
        Rsqrt => Pair(x.like(1), x.like(0)).over(a.root()),
        Ln => a.ln(),
        Pow => a.power(b),
        Sinh => a.sinh(),
        Cosh => a.cosh(),
        Tanh => a.tanh(),
        Sin => a.turned().sinh().turned_back(),
        Cos => a.turned().cosh(),
        Tan => a.turned().tanh().turned_back(),
        _ => unreachable!("`{}` does not take complex numbers", function.name()),
    };
    Number { re, im: Some(im) }
}

impl<'b> Pair<'b> {
    fn or_else(self, test: Val<'b>, other: Self) -> Self {
        Self(test.choose(self.0, other.0), test.choose(self.1, other.1))
    }

    fn is_zero(self) -> Val<'b> {
        float::apply(Eq, self.0, self.0.like(0)) & float::apply(Eq, self.1, self.1.like(0))
    }

    /// Times `i`.
    fn turned(self) -> Self {
        Self(-self.1, self.0)
    }

    fn turned_back(self) -> Self {
        Self(self.1, -self.0)
    }

    fn times(self, other: Self) -> Self {
        Self(self.0 * other.0 - self.1 * other.1, self.0 * other.1 + self.1 * other.0)
    }

    /// Smith's method, as on the CPU.
    fn over(self, other: Self) -> Self {
        let is_level = real(Abs, other.0).ge(real(Abs, other.1));
        let [a, b] = [self, other].map(|z| z.or_else(is_level, z.turned_back()));
        let (ratio, is_real) = (b.1 / b.0, other.1.equals(0));
        let scale = is_real.choose(other.0, b.0 + b.1 * ratio);
        let Self(re, im) = self.or_else(is_real, Self(a.0 + a.1 * ratio, a.1 - a.0 * ratio));
        Self(re / scale, im / scale)
    }

    fn size(self) -> Val<'b> {
        float::apply(Hypot, self.0, self.1)
    }

    fn root(self) -> Self {
        let larger = real(Sqrt, self.size() * 0.5 + real(Abs, self.0) * 0.5);
        let lesser = self.is_zero().choose(larger, real(Abs, self.1) / (larger * 2));
        let Self(re, im) = Self(lesser, larger).or_else(self.0.lt(0), Self(larger, lesser));
        Self(re, Float(im).with_sign_of(Float(self.1)).0)
    }

    fn exp(self) -> Self {
        let size = real(Exp, self.0);
        // The angle of a power of 0 may be undefined.
        let angle = (size.equals(0) & !is_finite(self.1)).choose(size, self.1);
        Self(size * real(Cos, angle), angle.equals(0).choose(angle, size * real(Sin, angle)))
    }

    /// A whole exponent is multiplied out, as on the CPU.
    fn power(self, exponent: Self) -> Self {
        let (builder, size) = (self.0.builder, real(Abs, exponent.0));
        let is_whole =
            exponent.1.equals(0) & size.lt(WHOLE_POWERS) & real(Floor, size).equals(size);
        let is_whole = is_whole & is_finite(size) & is_finite(exponent.1);
        let one = Self(size.like(1), size.like(0));
        let [product, square] = [one, self].map(|z| Number { re: z.0, im: Some(z.1) }.variable());
        let get = |z: Parts<Variable<'b>>| Self(z.re.get(), z.im.expect("it is complex").get());
        let set = |to: Parts<Variable<'b>>, z: Self| to.set(Number { re: z.0, im: Some(z.1) });
        let rest = builder.variable(is_whole.choose(size, 0).cast(Ty::U32));
        builder.repeat(
            32,
            || !rest.get().equals(0),
            || {
                let (bits, so_far, factor) = (rest.get(), get(product), get(square));
                set(product, so_far.or_else((bits & 1).equals(0), so_far.times(factor)));
                set(square, factor.times(factor));
                rest.set(bits >> 1);
            },
        );
        let whole = one.over(get(product)).or_else(exponent.0.lt(0), get(product));
        whole.or_else(is_whole, exponent.times(self.ln()).exp())
    }

    fn ln(self) -> Self {
        Self(real(Ln, self.size()), float::apply(Atan2, self.1, self.0))
    }

    fn sinh(self) -> Self {
        Self(real(Sinh, self.0) * real(Cos, self.1), real(Cosh, self.0) * real(Sin, self.1))
    }

    fn cosh(self) -> Self {
        Self(real(Cosh, self.0) * real(Cos, self.1), real(Sinh, self.0) * real(Sin, self.1))
    }

    /// Far from the imaginary axis its terms overflow, while its value is ±1.
    fn tanh(self) -> Self {
        let size = real(Abs, self.0);
        let tail = real(Sin, self.1) * real(Cos, self.1) * real(Exp, size * -2) * 4;
        Self(real(Sign, self.0), tail).or_else(size.gt(20), self.sinh().over(self.cosh()))
    }
}
