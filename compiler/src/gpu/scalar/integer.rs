//! Integers and `bool`. Nothing here can trap, and a quotient by 0 is 0.

use indicial_ir::Function::{self, *};

use crate::gpu::shader::{Ty, Val};

/// Widens a short integer that meets a long one.
pub fn alike<'b>(a: Val<'b>, b: Val<'b>) -> (Val<'b>, Val<'b>) {
    if a.ty == b.ty { (a, b) } else { (a.cast(Ty::I64), b.cast(Ty::I64)) }
}

pub fn apply<'b>(function: Function, a: Val<'b>, b: Val<'b>, is_short: bool) -> Val<'b> {
    let may_grow = matches!(function, Add | Sub | Mul | Div | Neg | Abs | Pow) && !is_short;
    let (a, b) = alike(if may_grow && a.ty == Ty::I32 { a.cast(Ty::I64) } else { a }, b);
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
        And => a & b,
        Or => a | b,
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
