//! The derivative of each scalar function. To add a function, add its line here.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E, SQRT_2};

use crate::Function::{self, *};

use crate::Class;
use crate::builder::Term;

/// Below this, `f32` holds every integer.
const EXACT_INTEGERS: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

/// Whether its derivative is 0 wherever it has one.
pub fn is_flat(function: Function) -> bool {
    function.is_test()
        || matches!(function.class(), Class::Bool | Class::Bits | Class::Integer)
        || matches!(function, Sign | Floor | Ceil | Round | Trunc)
}

/// Whether it passes over some of its arguments, whose gradient is then 0.
pub fn chooses(function: Function) -> bool {
    matches!(function, Relu | Min | Max | Clamp)
}

/// The gradient of argument `n`, for a function that only passes on, negates or shares out its own.
pub fn routed<'a>(
    function: Function,
    n: usize,
    arguments: &[Term<'a>],
    seed: Term<'a>,
) -> Option<Term<'a>> {
    // Equal arguments have half each.
    let contest = |seed: Term<'a>, own: Term<'a>, loses: Function, other: Term<'a>| {
        seed.unless(own.equals(other), seed * 0.5).unless(own.with(loses, other), 0.0)
    };
    Some(match (function, n) {
        (Add | Conj | Re, _) | (Sub | Rem, 0) => seed,
        (Sub | Neg, _) => -seed,
        // These are not flat, so that a gradient through a complex number is seen and refused.
        (Im | Arg, _) | (Powi, 1) => seed.like(0.0),
        (Relu, _) => seed.unless(arguments[0].with(Le, 0.0), 0.0),
        (Min, _) => contest(seed, arguments[n], Gt, arguments[1 - n]),
        (Max, _) => contest(seed, arguments[n], Lt, arguments[1 - n]),
        (Clamp, _) => {
            let (raised, high) = (arguments[0].with(Max, arguments[1]), arguments[2]);
            match n {
                2 => contest(seed, high, Gt, raised),
                _ => contest(contest(seed, raised, Gt, high), arguments[n], Lt, arguments[1 - n]),
            }
        }
        _ => return None,
    })
}

/// The derivative by argument `n` of any other function.
pub fn slope<'a>(function: Function, n: usize, arguments: &[Term<'a>]) -> Term<'a> {
    let (x, b) = (arguments[0], arguments[arguments.len() - 1]);
    let value = || if arguments.len() == 1 { x.apply(function) } else { x.with(function, b) };
    let square = |term: Term<'a>| term.apply(Square);
    let arcsine = || ((1.0 - x) * (1.0 + x)).apply(Rsqrt);
    // The slope of `x * sigmoid(u)`.
    let gated = |u: Term<'a>, x_by_slope_of_u: Term<'a>| {
        let gate = u.apply(Sigmoid);
        gate * (1.0 + x_by_slope_of_u * (1.0 - gate))
    };
    // Beyond its limit, a gate's slope is within 1e-21 of 0 or 1. Further out the terms could
    // overflow, or turn subnormal and so slow down each product that reads them.
    let within = |limit: f64, slope: &dyn Fn(Term<'a>) -> Term<'a>| {
        slope(x.with(Max, -limit).with(Min, limit)).unless(x.with(Lt, -limit), 0.0)
    };
    match (function, n) {
        (Div, 0) => 1.0 / b,
        (Div, _) => -value() / b,
        (Rem, _) => ((value() - x) / b).apply(Round),
        (Abs, _) => x.apply(Sign),
        (Sqrt, _) => 0.5 / value(),
        (Rsqrt, _) => -0.5 * value() * value() * value(),
        (Cbrt, _) => 1.0 / (3.0 * square(value())),
        (Hypot, _) => direction_cosine(arguments[n], arguments[1 - n]),
        (Square, _) => 2.0 * x,
        (Recip, _) => -square(value()),
        (Exp | ExpM1, _) => x.apply(Exp),
        (Exp2, _) => LN_2 * value(),
        (Ln, _) => 1.0 / x,
        (Log2, _) => LOG2_E / x,
        (Log10, _) => LOG10_E / x,
        (Ln1p, _) => 1.0 / (1.0 + x),
        (Sin, _) => x.apply(Cos),
        (Cos, _) => -x.apply(Sin),
        (Tan, _) => 1.0 + square(value()),
        (Asin, _) => arcsine(),
        (Acos, _) => -arcsine(),
        (Atan, _) => 1.0 / (1.0 + square(x)),
        (Atan2, 0) => over_squared_norm(b, x),
        (Atan2, _) => -over_squared_norm(x, b),
        (Sinh, _) => x.apply(Cosh),
        (Cosh, _) => x.apply(Sinh),
        (Tanh, _) => {
            // `1 - tanh²` loses its digits as it nears 0.
            let decay = (-2.0 * x.apply(Abs)).apply(Exp);
            (4.0 * decay / square(1.0 + decay)).differentiated_as(1.0 - square(value()))
        }
        (Erf, _) => FRAC_2_SQRT_PI * (-square(x)).apply(Exp),
        (Erfc, _) => -FRAC_2_SQRT_PI * (-square(x)).apply(Exp),
        (Pow | Powi | Powf, 0) => match b.literal() {
            Some(0.0) => x.like(0.0),
            Some(exponent) if exponent.abs() < EXACT_INTEGERS => {
                exponent * x.with(Pow, exponent - 1.0)
            }
            _ => power_by_base(x, b),
        },
        (Pow | Powf, _) => {
            // Where the power is 0 for all exponents nearby, its logarithm is infinite.
            let at_zero = x.equals(0.0).with(And, b.with(Ge, 0.0));
            let at_infinity = x.equals(f64::INFINITY).with(And, b.with(Lt, 0.0));
            value() * x.unless(at_zero.with(Or, at_infinity), 1.0).apply(Ln)
        }
        (Sigmoid, _) => value() * (-x).apply(Sigmoid),
        (Softplus, _) => x.apply(Sigmoid),
        (Silu, _) => within(54.0, &|x| gated(x, x)),
        (Gelu, _) => within(10.0, &|x| {
            let density = (-0.5 * square(x)).apply(Exp) * (0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
            0.5 * (x * FRAC_1_SQRT_2).apply(Erf) + 0.5 + x * density
        }),
        (GeluTanh, _) => within(8.5, &|x| {
            let linear = FRAC_2_SQRT_PI * SQRT_2;
            let cubic = 0.044_715 * linear;
            gated(x * (linear + cubic * square(x)), x * (linear + 3.0 * cubic * square(x)))
        }),
        _ => unreachable!("`{}` is flat, routed, a product or complex", function.name()),
    }
}

/// `a / (a² + b²)`, with no square that could overflow or vanish. It is 0 at the origin.
fn over_squared_norm<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let larger = a.apply(Abs).with(Max, b.apply(Abs));
    let is_level = larger.equals(0.0).with(Or, larger.equals(f64::INFINITY));
    let scale = larger.unless(is_level, 1.0).detached();
    let (a, b) = (a.unless(is_level, 0.0) / scale, b.unless(is_level, 1.0) / scale);
    a / (a.apply(Square) + b.apply(Square)) / scale
}

/// `a / hypot(a, b)`, with no length that could overflow. It is 0 at the origin, and takes an
/// infinity as a vast number.
fn direction_cosine<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let larger = a.apply(Abs).with(Max, b.apply(Abs));
    let is_origin = larger.equals(0.0);
    let scale = larger.unless(is_origin, 1.0).detached();
    let [a, b] = [a, b].map(|side| {
        let is_infinite = side.apply(Abs).equals(f64::INFINITY);
        (side.unless(is_infinite, 0.0) / scale).unless(is_infinite, side.apply(Sign))
    });
    a / a.with(Hypot, b.unless(is_origin, 1.0))
}

/// `b * pow(x, b - 1)`, without the products of 0 and infinity whose limit is 0.
fn power_by_base<'a>(x: Term<'a>, b: Term<'a>) -> Term<'a> {
    let is_constant = b.equals(0.0).with(And, (1.0 / x).apply(IsFinite).apply(Not));
    let lowered = b - 1.0;
    let power = x.unless(is_constant, 1.0).with(Pow, lowered);
    // A vast exponent is even, and `b - 1` rounds to another even number.
    let is_rounded = b.apply(Abs).with(Ge, EXACT_INTEGERS).with(And, (b - lowered).with(Ne, 1.0));
    let vanishes = power.equals(0.0).with(And, b.apply(Abs).equals(f64::INFINITY));
    b.unless(vanishes, 0.0) * power.unless(is_rounded.with(And, x.with(Lt, 0.0)), -power)
}
