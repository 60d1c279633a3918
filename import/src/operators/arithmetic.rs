//! Arithmetic, comparisons, logic and casts, element by element.

use super::{Outputs, Row, map_widened, one};
use crate::builder::Builder;
use crate::element::Element;
use crate::error::require;
use crate::formula::{Expr, ROUND_TO_EVEN};
use crate::node::Node;

pub const OPERATORS: &[Row] = &[
    ("Abs Neg Sign", "", signs),
    (
        "Exp Expm1 Log Log1p Sqrt Reciprocal Erf Floor Ceil Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh IsNaN",
        "",
        function,
    ),
    ("Round Asinh Acosh Atanh", "", composite),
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
        "Abs" => node.numbers(0)?.map(|x| x.call("abs")),
        "Sign" => node.numbers(0)?.map(|x| x.call("sign")),
        _ => node.typed(0, "signed", Element::is_signed)?.map(|x| -x),
    })
}

fn function(_: &mut Builder, node: &Node<'_>) -> Outputs {
    // Those that ONNX spells as the language does, but for the capital.
    const ALIKE: [&str; 14] = [
        "exp", "sqrt", "erf", "floor", "ceil", "sin", "cos", "tan", "asin", "acos", "atan", "sinh",
        "cosh", "tanh",
    ];
    let name = match node.operator() {
        "Log" => "ln",
        "Log1p" => "ln_1p",
        "Expm1" => "exp_m1",
        "Reciprocal" => "recip",
        "IsNaN" => "is_nan",
        other => ALIKE
            .into_iter()
            .find(|name| name.eq_ignore_ascii_case(other))
            .expect("it is in the row"),
    };
    one(node.floats(0)?.map(|x| x.call(name)))
}

fn composite(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    map_widened(builder, node, |x| {
        // Past 1e9 a square could overflow, and 1 is lost beside it.
        let or_large = |near: Expr, size: &Expr| {
            near.call("ln_1p")
                .or_else(size.operate("<", 1e9), size.call("ln") + std::f64::consts::LN_2)
        };
        match node.operator() {
            "Round" => x.call(ROUND_TO_EVEN),
            "Asinh" => {
                x.call("sign")
                    * or_large(
                        x.call("abs") + x * x / (1.0 + (1.0 + x * x).call("sqrt")),
                        &x.call("abs"),
                    )
            }
            "Acosh" => or_large(x - 1.0 + (x - 1.0).call("sqrt") * (x + 1.0).call("sqrt"), x),
            // `Atanh`.
            _ => 0.5 * (x.call("ln_1p") - (-x).call("ln_1p")),
        }
    })
}

fn is_infinite(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let detects = ["detect_negative", "detect_positive"].map(|name| node.integer(name, 1) != 0);
    one(builder.view(node.floats(0)?).map(|x| match detects {
        [true, true] => x.call("abs").operate("==", f64::INFINITY),
        [true, false] => x.operate("==", f64::NEG_INFINITY),
        [false, true] => x.operate("==", f64::INFINITY),
        [false, false] => x.like(0.0).cast(Element::Bool),
    }))
}

fn binary(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let logical = || node.typed(0, "`bool`", is_bool);
    let (operator, a) = match node.operator() {
        "Add" => ("+", node.numbers(0)),
        "Sub" => ("-", node.numbers(0)),
        "Mul" => ("*", node.numbers(0)),
        "Div" => ("/", node.numbers(0)),
        "Less" => ("<", node.numbers(0)),
        "LessOrEqual" => ("<=", node.numbers(0)),
        "Greater" => (">", node.numbers(0)),
        "GreaterOrEqual" => (">=", node.numbers(0)),
        "And" => ("&&", logical()),
        "Or" => ("||", logical()),
        "Xor" => ("!=", logical()),
        _ => ("==", node.input(0)),
    };
    let a = a?;
    one(builder.zip(&[a, node.like(1, a)?], |x| x[0].operate(operator, &x[1]))?)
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
        let is_opposite = rest.operate("<", 0.0).operate("!=", divisor.operate("<", 0.0));
        (&rest + divisor).or_else(rest.operate("!=", 0.0).operate("&&", is_opposite), &rest)
    })?)
}

fn power(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (base, exponent) = (node.numbers(0)?, node.numbers(1)?);
    let element = base.element();
    // The exponent must not be rounded to the type of the base.
    let is_fractional = exponent.element().is_float() && !element.is_float();
    let within = if is_fractional { Element::F64 } else { element.widened() };
    one(builder.zip(&[base, exponent], |x| match x[1].literal() {
        Some(exponent) if exponent.float() == 2.0 => x[0].call("square"),
        _ => x[0].cast(within).with("pow", x[1].cast(within)).cast(element),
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
            "Min" => x[0].with("min", &x[1]),
            "Max" => x[0].with("max", &x[1]),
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
