//! Arithmetic, comparisons, logic and casts, element by element.

use indicial_ir::Function;
use indicial_ir::Function::{
    Abs, Add, And, Div, Eq, ExpM1, Ge, Gt, IsNan, Le, Ln, Ln1p, Lt, Max, Min, Mul, Ne, Or, Pow,
    Recip, Sign, Sqrt, Square, Sub,
};

use super::{Outputs, Row, map_widened, one};
use crate::builder::Builder;
use crate::element::{Element, Onnx};
use crate::error::require;
use crate::formula::{Definition, Expr};
use crate::node::Node;

pub const OPERATORS: &[Row] = &[
    ("Abs Neg Sign", "", signs),
    (
        "Exp Expm1 Log Log1p Sqrt Reciprocal Erf Floor Ceil Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh IsNaN",
        "",
        function,
    ),
    ("Round", "", |_, node| one(node.floats(0)?.map(|x| x.through(Definition::RoundToEven, &[])))),
    ("Asinh Acosh Atanh", "", composite),
    ("IsInf", "detect_negative:int detect_positive:int", is_infinite),
    ("Add Sub Mul Div Equal Less LessOrEqual Greater GreaterOrEqual And Or Xor", "", binary),
    ("Mod", "fmod=0|1", modulo),
    ("Pow", "", power),
    ("Min Max Sum Mean", "", variadic),
    ("Not", "", |_, node| one(node.typed(0, "`bool`", is_bool)?.map(|x| !x))),
    ("Where", "", choose),
    ("Cast", "to=1|2|3|4|5|6|7|9|10|11|12|13|16 saturate:int round_mode:string", cast),
    ("CastLike", "saturate:int round_mode:string", cast),
];

fn is_bool(element: Element) -> bool {
    element == Element::Bool
}

fn signs(_: &mut Builder, node: &Node<'_>) -> Outputs {
    one(match node.operator() {
        "Abs" => node.numbers(0)?.map(|x| x.call(Abs)),
        "Sign" => node.numbers(0)?.map(|x| x.call(Sign)),
        _ => node.typed(0, "signed", Element::is_signed)?.map(|x| -x),
    })
}

fn function(_: &mut Builder, node: &Node<'_>) -> Outputs {
    let name = match node.operator() {
        "Log" => Ln,
        "Log1p" => Ln1p,
        "Expm1" => ExpM1,
        "Reciprocal" => Recip,
        "IsNaN" => IsNan,
        // ONNX spells the rest as the language does, but for the capital.
        other => Function::named(&other.to_ascii_lowercase()).expect("it is in the row"),
    };
    one(node.floats(0)?.map(|x| x.call(name)))
}

fn composite(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    map_widened(builder, node, |x| {
        // Past 1e9 a square could overflow, and 1 is lost beside it.
        let or_large = |near: Expr, size: &Expr| {
            near.call(Ln1p).or_else(size.with(Lt, 1e9), size.call(Ln) + std::f64::consts::LN_2)
        };
        match node.operator() {
            "Asinh" => {
                x.call(Sign)
                    * or_large(x.call(Abs) + x * x / (1.0 + (1.0 + x * x).call(Sqrt)), &x.call(Abs))
            }
            "Acosh" => or_large(x - 1.0 + (x - 1.0).call(Sqrt) * (x + 1.0).call(Sqrt), x),
            // `Atanh`.
            _ => 0.5 * (x.call(Ln1p) - (-x).call(Ln1p)),
        }
    })
}

fn is_infinite(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let detects = ["detect_negative", "detect_positive"].map(|name| node.integer(name, 1) != 0);
    one(builder.view(node.floats(0)?).map(|x| match detects {
        [true, true] => x.call(Abs).with(Eq, f64::INFINITY),
        [true, false] => x.with(Eq, f64::NEG_INFINITY),
        [false, true] => x.with(Eq, f64::INFINITY),
        [false, false] => x.like(0.0).cast(Element::Bool),
    }))
}

fn binary(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let logical = || node.typed(0, "`bool`", is_bool);
    let (operator, a) = match node.operator() {
        "Add" => (Add, node.numbers(0)),
        "Sub" => (Sub, node.numbers(0)),
        "Mul" => (Mul, node.numbers(0)),
        "Div" => (Div, node.numbers(0)),
        "Less" => (Lt, node.numbers(0)),
        "LessOrEqual" => (Le, node.numbers(0)),
        "Greater" => (Gt, node.numbers(0)),
        "GreaterOrEqual" => (Ge, node.numbers(0)),
        "And" => (And, logical()),
        "Or" => (Or, logical()),
        "Xor" => (Ne, logical()),
        _ => (Eq, node.input(0)),
    };
    let a = a?;
    one(builder.zip(&[a, node.like(1, a)?], |x| x[0].with(operator, &x[1]))?)
}

fn modulo(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let a = node.numbers(0)?;
    let (a, b) = (builder.view(a), builder.view(node.like(1, a)?));
    one(builder.zip(&[&a, &b], |x| {
        let (rest, divisor) = (&x[0] % &x[1], &x[1]);
        if node.is_set("fmod") || !a.element().is_signed() {
            return rest;
        }
        // The result has the sign of the divisor.
        let is_opposite = rest.with(Lt, 0.0).with(Ne, divisor.with(Lt, 0.0));
        (&rest + divisor).or_else(rest.with(Ne, 0.0).with(And, is_opposite), &rest)
    })?)
}

fn power(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (base, exponent) = (node.numbers(0)?, node.numbers(1)?);
    let element = base.element();
    // The exponent must not be rounded to the type of the base.
    let is_fractional = exponent.element().is_float() && !element.is_float();
    let within = if is_fractional { Element::F64 } else { element.widened() };
    one(builder.zip(&[base, exponent], |x| match x[1].literal() {
        Some(exponent) if exponent.float() == 2.0 => x[0].call(Square),
        _ => x[0].cast(within).with(Pow, x[1].cast(within)).cast(element),
    })?)
}

fn variadic(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (mut total, all) = (node.numbers(0)?.clone(), node.all()?);
    require!(node.operator() != "Mean" || total.element().is_float(), "it takes only floats");
    for (n, next) in all.iter().enumerate().skip(1) {
        if n % 4 == 0 {
            total = builder.view(&total);
        }
        total = builder.zip(&[&total, next], |x| match node.operator() {
            "Min" => x[0].with(Min, &x[1]),
            "Max" => x[0].with(Max, &x[1]),
            _ => &x[0] + &x[1],
        })?;
    }
    one(if node.operator() == "Mean" { total.map(|sum| sum / all.len() as f64) } else { total })
}

fn choose(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (test, yes) = (node.typed(0, "`bool`", is_bool)?, node.input(1)?);
    one(builder.zip(&[test, yes, node.like(2, yes)?], |x| x[1].or_else(x[0].clone(), &x[2]))?)
}

fn cast(_: &mut Builder, node: &Node<'_>) -> Outputs {
    let element = match node.operator() {
        "Cast" => Element::from_onnx(node.required_integer("to")?)?,
        _ => node.input(1)?.element(),
    };
    one(node.input(0)?.map(|x| x.cast(element)))
}
