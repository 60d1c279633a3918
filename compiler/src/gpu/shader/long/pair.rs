//! The arithmetic of a 64-bit integer that is held in two `U32`s.

use crate::gpu::shader::{Binary, Ty, Unary, Val};

const WORD: f64 = 4_294_967_296.0;

#[derive(Clone, Copy)]
pub struct Pair<'b> {
    pub low: Val<'b>,
    pub high: Val<'b>,
}

impl<'b> Pair<'b> {
    pub fn of(mut word: impl FnMut(usize) -> Val<'b>) -> Self {
        Self { low: word(0), high: word(1) }
    }

    pub fn words(self) -> [Val<'b>; 2] {
        [self.low, self.high]
    }

    fn zip(self, other: Self, function: impl Fn(Val<'b>, Val<'b>) -> Val<'b>) -> Self {
        Self { low: function(self.low, other.low), high: function(self.high, other.high) }
    }

    fn zero(self) -> Self {
        Self::of(|_| self.low.like(0))
    }

    pub fn or_else(self, test: Val<'b>, other: Self) -> Self {
        self.zip(other, |yes, no| test.choose(yes, no))
    }

    fn is_negative(self, is_signed: bool) -> Val<'b> {
        if is_signed {
            self.high.cast(Ty::I32).lt(0)
        } else {
            self.low.builder.constant(Ty::Bool, 0)
        }
    }

    fn minus(self, other: Self) -> Self {
        Self {
            low: self.low - other.low,
            high: self.high - other.high - self.low.lt(other.low).cast(Ty::U32),
        }
    }

    fn negated_if(self, test: Val<'b>) -> Self {
        self.zero().minus(self).or_else(test, self)
    }

    /// From a float, which is in range, or from a shorter integer.
    pub fn from(value: Val<'b>) -> Self {
        if value.ty.is_float() {
            let size = value.unary(Unary::Abs).unary(Unary::Trunc);
            let high = (size * WORD.recip()).unary(Unary::Floor);
            return Self { low: (size - high * WORD).cast(Ty::U32), high: high.cast(Ty::U32) }
                .negated_if(value.lt(0));
        }
        let low = value.cast(Ty::U32);
        Self {
            low,
            high: if value.ty.is_signed() { (value >> 31).cast(Ty::U32) } else { low.like(0) },
        }
    }

    /// Rounds once: the bits that are shifted out leave a trace in the last.
    pub fn to_float(self, is_signed: bool) -> Val<'b> {
        let is_negative = self.is_negative(is_signed);
        let size = self.negated_if(is_negative);
        let excess = [1, 2, 4, 8, 16]
            .into_iter()
            .fold(size.high, |bits, by| bits | bits >> by)
            .unary(Unary::CountOnes);
        let kept = size.shifted_right(excess, false);
        let is_inexact = !kept.shifted_left(excess).compare(Binary::Equal, size, false);
        let scale = ((excess + 127) << 23).with_bits_as(Ty::F32);
        let float = (kept.low | is_inexact.cast(Ty::U32)).cast(Ty::F32) * scale;
        is_negative.choose(-float, float)
    }

    pub fn shifted_left(self, count: Val<'b>) -> Self {
        let (by, crosses) = (count & 31, count.ge(32));
        let near = Self { low: self.low << by, high: self.high << by | self.low >> 1 >> (by ^ 31) };
        Self { low: near.low.like(0), high: near.low }.or_else(crosses, near)
    }

    pub fn shifted_right(self, count: Val<'b>, is_signed: bool) -> Self {
        let (by, crosses) = (count & 31, count.ge(32));
        let high = (self.high.cast(if is_signed { Ty::I32 } else { Ty::U32 }) >> by).cast(Ty::U32);
        let near = Self { low: self.low >> by | self.high << 1 << (by ^ 31), high };
        Self { low: high, high: -self.is_negative(is_signed).cast(Ty::U32) }.or_else(crosses, near)
    }

    pub fn compare(self, op: Binary, other: Self, is_signed: bool) -> Val<'b> {
        let [own, others] =
            [self, other].map(|pair| pair.high.cast(if is_signed { Ty::I32 } else { Ty::U32 }));
        match op {
            Binary::Equal => own.equals(others) & self.low.equals(other.low),
            Binary::Less => own.lt(others) | own.equals(others) & self.low.lt(other.low),
            _ => !other.compare(Binary::Less, self, is_signed),
        }
    }

    pub fn binary(self, op: Binary, other: Self, is_signed: bool) -> Self {
        match op {
            Binary::Add => {
                let low = self.low + other.low;
                Self { low, high: self.high + other.high + low.lt(self.low).cast(Ty::U32) }
            }
            Binary::Sub => self.minus(other),
            Binary::Mul => {
                let crossed = self.low * other.high + self.high * other.low;
                Self {
                    low: self.low * other.low,
                    high: self.low.binary(Binary::MulHigh, other.low) + crossed,
                }
            }
            Binary::Div => {
                let [own, others] = [self, other].map(|pair| pair.is_negative(is_signed));
                self.negated_if(own)
                    .over(other.negated_if(others))
                    .negated_if(own.choose(!others, others))
            }
            Binary::Min => self.or_else(self.compare(Binary::Less, other, is_signed), other),
            Binary::Max => other.or_else(self.compare(Binary::Less, other, is_signed), self),
            _ => self.zip(other, |a, b| a.binary(op, b)),
        }
    }

    /// Unsigned. Unless both fit a word, it is long division.
    fn over(self, divisor: Self) -> Self {
        let (builder, fits) = (self.low.builder, (self.high | divisor.high).equals(0));
        let short = Self { low: self.low / divisor.low.max(1), ..self.zero() };
        let [quotient, rest] = [short.or_else(fits, self), self.zero()]
            .map(|pair| pair.words().map(|word| builder.variable(word)));
        builder.count(fits.choose(builder.index(0), 64), 64, |_| {
            // The dividend's bits leave the quotient at the top as its own come in.
            let [bits, before] = [quotient, rest].map(|words| Self::of(|word| words[word].get()));
            let [mut next, mut held] =
                [bits, before].map(|pair| pair.binary(Binary::Add, pair, false));
            held.low = held.low | bits.high >> 31;
            let goes = before.is_negative(true) | divisor.compare(Binary::LessOrEqual, held, false);
            next.low = next.low | goes.cast(Ty::U32);
            for (words, pair) in [(quotient, next), (rest, held.minus(divisor).or_else(goes, held))]
            {
                words.iter().zip(pair.words()).for_each(|(word, value)| word.set(value));
            }
        });
        Self::of(|word| quotient[word].get())
    }
}
