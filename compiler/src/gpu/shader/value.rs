//! Operators on the values of a shader that is being recorded.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use super::{Binary, Builder, Id, Op, Role, Ty, Unary};

/// A value in one thread. Integers wrap.
#[derive(Clone, Copy)]
pub struct Val<'b> {
    pub builder: &'b Builder,
    pub id: Id,
    pub ty: Ty,
}

/// A value, or a number that takes the type of what it meets.
pub trait Operand<'b> {
    fn beside(self, other: Val<'b>) -> Val<'b>;
}

impl<'b> Operand<'b> for Val<'b> {
    fn beside(self, other: Self) -> Self {
        assert!(self.ty == other.ty, "{:?} meets {:?}", self.ty, other.ty);
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, other: Val<'b>) -> Val<'b> {
        other.builder.constant(
            other.ty,
            match other.ty {
                Ty::F32 => (self as f32).to_bits().into(),
                Ty::F64 => self.to_bits(),
                ty => unreachable!("a float meets {ty:?}"),
            },
        )
    }
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl<'b> Operand<'b> for $integer {
            #[allow(clippy::unnecessary_cast, reason = "one pattern serves every integer")]
            fn beside(self, other: Val<'b>) -> Val<'b> {
                match other.ty.is_float() {
                    true => (self as f64).beside(other),
                    false => other.builder.constant(other.ty, self as u64),
                }
            }
        }
    )*};
}

integers!(i32 i64 u64 usize);

impl<'b> Val<'b> {
    /// A constant of the same type.
    pub fn like(self, number: impl Operand<'b>) -> Self {
        number.beside(self)
    }

    fn bits(self) -> Option<u64> {
        match self.builder.op(self.id) {
            Some(Op::Constant(bits)) if !self.ty.is_float() => Some(bits),
            _ => None,
        }
    }

    pub fn is_product(self) -> bool {
        match self.builder.op(self.id) {
            Some(Op::Unary(Unary::Neg, id)) => Self { id, ..self }.is_product(),
            op => matches!(op, Some(Op::Binary(Binary::Mul, ..))),
        }
    }

    pub fn unary(self, op: Unary) -> Self {
        self.builder.emit(self.ty, Op::Unary(op, self.id))
    }

    pub fn binary(self, op: Binary, other: impl Operand<'b>) -> Self {
        let other = other.beside(self);
        match (op, self.bits(), other.bits()) {
            (Binary::Add, Some(a), Some(b)) => self.like(a.wrapping_add(b)),
            (Binary::Mul, Some(a), Some(b)) => self.like(a.wrapping_mul(b)),
            (Binary::Add | Binary::Sub | Binary::Or, _, Some(0))
            | (Binary::Mul, _, Some(1))
            | (Binary::Mul | Binary::And, Some(0), _) => self,
            (Binary::Add | Binary::Or, Some(0), _) | (Binary::Mul | Binary::And, _, Some(0)) => {
                other
            }
            (Binary::And, _, Some(1)) if self.ty == Ty::Bool => self,
            (Binary::And, Some(1), _) if self.ty == Ty::Bool => other,
            // CUDA leaves signed overflow undefined.
            (Binary::Add | Binary::Sub | Binary::Mul, ..) if self.ty.is_signed() => {
                let unsigned = self.ty.unsigned();
                self.cast(unsigned).binary(op, other.cast(unsigned)).cast(self.ty)
            }
            _ => self.builder.emit(self.ty, Op::Binary(op, self.id, other.id)),
        }
    }

    fn shifted(self, op: Binary, count: Self) -> Self {
        assert!(count.ty == Ty::U32, "a shift counts in `U32`");
        if count.bits() == Some(0) || self.bits() == Some(0) {
            return self;
        }
        self.builder.emit(self.ty, Op::Binary(op, self.id, count.id))
    }

    fn compare(self, op: Binary, other: impl Operand<'b>) -> Self {
        self.builder.emit(Ty::Bool, Op::Binary(op, self.id, other.beside(self).id))
    }

    pub fn equals(self, other: impl Operand<'b>) -> Self {
        self.compare(Binary::Equal, other)
    }

    pub fn lt(self, other: impl Operand<'b>) -> Self {
        self.compare(Binary::Less, other)
    }

    pub fn le(self, other: impl Operand<'b>) -> Self {
        self.compare(Binary::LessOrEqual, other)
    }

    pub fn gt(self, other: impl Operand<'b>) -> Self {
        self.like(other).lt(self)
    }

    pub fn ge(self, other: impl Operand<'b>) -> Self {
        self.like(other).le(self)
    }

    pub fn min(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Max, other)
    }

    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        self.builder.emit(self.ty, Op::MulAdd(self.id, self.like(factor).id, self.like(term).id))
    }

    /// `if self { yes } else { no }`.
    pub fn choose(self, yes: Self, no: impl Operand<'b>) -> Self {
        let no = no.beside(yes);
        match self.bits() {
            Some(0) => no,
            Some(_) => yes,
            None => self.builder.emit(yes.ty, Op::Select(self.id, yes.id, no.id)),
        }
    }

    fn before_cast(self) -> Option<Self> {
        let Op::Unary(Unary::Cast, id) = self.builder.op(self.id)? else { return None };
        Some(Self { id, ty: self.builder.type_of(id)?, ..self })
    }

    pub fn cast(self, to: Ty) -> Self {
        match (self.ty, to) {
            (from, _) if from == to => self,
            (Ty::Bool, _) => {
                let zero = self.builder.constant(to, 0);
                self.choose(zero.like(1), zero)
            }
            (_, Ty::Bool) => !self.equals(0),
            // CUDA converts halves in assembly, so its compiler cannot undo a round trip.
            (Ty::F32, Ty::F16 | Ty::Bf16) if self.before_cast().is_some_and(|own| own.ty == to) => {
                self.before_cast().expect("it is a cast")
            }
            _ => self.builder.emit(to, Op::Unary(Unary::Cast, self.id)),
        }
    }

    /// The same bits as another type of its width.
    pub fn with_bits_as(self, to: Ty) -> Self {
        if self.ty == to || !self.ty.is_float() && !to.is_float() {
            return self.cast(to);
        }
        self.builder.emit(to, Op::Unary(Unary::Reinterpret, self.id))
    }

    pub fn to_bits(self) -> Self {
        self.with_bits_as(self.ty.unsigned())
    }

    /// Its value in the thread of this plane whose number differs in that one `bit`.
    pub fn shuffled(self, bit: usize) -> Self {
        match self.ty {
            Ty::U32 | Ty::F32 => self.builder.emit(self.ty, Op::Shuffle(self.id, bit)),
            Ty::I32 | Ty::Bool => self.cast(Ty::U32).shuffled(bit).cast(self.ty),
            _ => self.builder.of_words(self.ty, |word| {
                (self.to_bits() >> (32 * word)).cast(Ty::U32).shuffled(bit)
            }),
        }
    }

    /// The quotient and the remainder of a `U32` by a constant power of two.
    pub fn split(self, divisor: usize) -> (Self, Self) {
        assert!(divisor.is_power_of_two());
        (self >> divisor.ilog2() as usize, self & (divisor - 1))
    }

    /// The same by any size, for a `U32` below 2^31. GPUs have no divider, so this multiplies.
    pub fn divide(self, divisor: usize) -> (Self, Self) {
        let shift = divisor.next_power_of_two().ilog2();
        let inverse = (((1u64 << shift) - divisor as u64) << 32) / divisor as u64 + 1;
        let high = self.binary(Binary::MulHigh, self.builder.word(Role::Divisor, inverse as u32));
        let quotient = (high + self) >> self.builder.word(Role::Shift, shift);
        (quotient, self - quotient * self.builder.size(divisor))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'b, O: Operand<'b>> $trait<O> for Val<'b> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

macro_rules! shifts {
    ($($trait:ident $method:ident),*) => {$(
        impl<'b, O: Operand<'b>> $trait<O> for Val<'b> {
            type Output = Self;

            fn $method(self, count: O) -> Self {
                self.shifted(Binary::$trait, count.beside(self.builder.index(0)))
            }
        }
    )*};
}

shifts!(Shl shl, Shr shr);

impl Neg for Val<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.ty.is_float() { self.unary(Unary::Neg) } else { self.like(0) - self }
    }
}

impl Not for Val<'_> {
    type Output = Self;

    fn not(self) -> Self {
        assert!(self.ty == Ty::Bool, "only a `Bool` is negated");
        self.unary(Unary::Not)
    }
}
