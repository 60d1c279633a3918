//! Integers and `bool`. Nothing here can trap, and a quotient by 0 is 0.

use indicial_ir::Class;
use indicial_ir::Function::{self, *};

use crate::gpu::shader::{Ty, Unary, Val};
use crate::math;

/// Widens a short integer that meets a long one.
pub fn alike<'b>(a: Val<'b>, b: Val<'b>) -> (Val<'b>, Val<'b>) {
    if a.ty == b.ty { (a, b) } else { (a.cast(Ty::I64), b.cast(Ty::I64)) }
}

/// With `may_widen`, the result may need more than the `I32` that holds `a`.
pub fn apply<'b>(function: Function, a: Val<'b>, b: Val<'b>, may_widen: bool) -> Val<'b> {
    let may_grow = matches!(function, Add | Sub | Mul | Div | Neg | Abs | Pow)
        || function.class() == Class::Integer;
    let (a, b) = alike(if may_widen && may_grow { a.cast(Ty::I64) } else { a }, b);
    match function {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => quotient(a, b),
        Rem => remainder(a, b),
        Pow => power(a, b),
        Neg => -a,
        Abs if a.ty.is_signed() => a.max(-a),
        Abs => a,
        Sign if a.ty.is_signed() => a.min(1).max(-1),
        Sign => a.min(1),
        Min => a.min(b),
        Max => a.max(b),
        And | BitAnd => a & b,
        Or | BitOr => a | b,
        BitXor => a ^ b,
        Shl => (a.to_bits() << b.cast(Ty::U32)).cast(a.ty),
        Shr => a >> b.cast(Ty::U32),
        CountOnes => count_ones(a.to_bits()).cast(a.ty),
        LeadingZeros => {
            let below = (0..a.ty.bytes().ilog2() + 3)
                .fold(a.to_bits(), |own, n| own | own >> (1usize << n));
            count_ones(below ^ u64::MAX).cast(a.ty)
        }
        TrailingZeros => count_ones((a.to_bits() ^ u64::MAX) & (a.to_bits() - 1)).cast(a.ty),
        Not => !a,
        Eq => a.equals(b),
        Ne => !a.equals(b),
        Lt => a.lt(b),
        Le => a.le(b),
        Gt => a.gt(b),
        Ge => a.ge(b),
        _ => unreachable!("`{}` does not take integers", function.name()),
    }
}

/// The low and high words of a `U64`.
fn words(whole: Val<'_>) -> [Val<'_>; 2] {
    [whole, whole >> 32].map(|part| part.cast(Ty::U32))
}

/// Vulkan counts only in 32 bits.
fn count_ones(bits: Val<'_>) -> Val<'_> {
    if bits.ty == Ty::U32 {
        return bits.unary(Unary::CountOnes);
    }
    let [low, high] = words(bits).map(count_ones);
    low + high
}

pub fn threefry<'b>(key: Val<'b>, counter: Val<'b>) -> Val<'b> {
    let word = |bits: u32| key.builder.constant(Ty::U32, bits.into());
    let [low, high] = math::threefry(words(key), words(counter), word).map(|own| own.cast(Ty::U64));
    high << 32 | low
}

fn quotient<'b>(a: Val<'b>, b: Val<'b>) -> Val<'b> {
    let is_zero = b.equals(0);
    if !a.ty.is_signed() {
        return is_zero.choose(b, a / b.max(1));
    }
    let negates = b.equals(-1);
    is_zero.choose(b, negates.choose(-a, a / (is_zero | negates).choose(b.like(1), b)))
}

/// Vulkan's own is undefined below 0.
fn remainder<'b>(a: Val<'b>, b: Val<'b>) -> Val<'b> {
    b.equals(0).choose(b, a - quotient(a, b) * b)
}

/// For a positive `b`.
pub fn modulo<'b>(a: Val<'b>, b: Val<'b>) -> Val<'b> {
    let (a, b) = alike(a, b);
    let rest = remainder(a, b);
    if a.ty.is_signed() { rest.lt(0).choose(rest + b, rest) } else { rest }
}

fn power<'b>(base: Val<'b>, exponent: Val<'b>) -> Val<'b> {
    let builder = base.builder;
    let [product, square, rest] =
        [base.like(1), base, exponent.to_bits()].map(|first| builder.variable(first));
    builder.repeat(
        64,
        || !rest.get().equals(0),
        || {
            let (bits, factor) = (rest.get(), square.get());
            product.set((bits & 1).equals(0).choose(product.get(), product.get() * factor));
            square.set(factor * factor);
            rest.set(bits >> 1);
        },
    );
    product.get()
}
