//! The names of built-ins, and what to say of any other: a suggestion that is right, or none.

use indicial_ir::Function;
use proc_macro2::{Group, Ident, TokenTree};
use syn::{Error, Result};

use crate::syntax::{Along, Expr};
use crate::wording::near_spelling;

/// The built-ins that are called like functions, but are no `Function`.
const SPECIAL: [&str; 9] =
    ["len", "pad", "rev", "wrap", "reflect", "grad", "detach", "uniform", "normal"];

/// What Rust, NumPy, SciPy and PyTorch call a built-in, each with our name.
const SYNONYMS: &[(&[&str], &str)] = &[
    (&["absolute", "fabs"], "abs"),
    (&["signum", "sgn"], "sign"),
    (&["reciprocal"], "recip"),
    (&["expm1"], "exp_m1"),
    (&["log"], "ln"),
    (&["log1p"], "ln_1p"),
    (&["arcsin"], "asin"),
    (&["arccos"], "acos"),
    (&["arctan"], "atan"),
    (&["arctan2"], "atan2"),
    (&["power", "float_power"], "pow"),
    (&["minimum"], "min"),
    (&["maximum"], "max"),
    (&["clip"], "clamp"),
    (&["isnan"], "is_nan"),
    (&["isfinite"], "is_finite"),
    (&["expit", "logistic"], "sigmoid"),
    (&["swish"], "silu"),
    (&["conjugate"], "conj"),
    (&["real"], "re"),
    (&["imag"], "im"),
    (&["angle", "phase"], "arg"),
    (&["fix"], "trunc"),
    (&["popcount", "bitwise_count", "bit_count"], "count_ones"),
    (&["stop_gradient"], "detach"),
    (&["rand", "random"], "uniform"),
    (&["randn"], "normal"),
    (&["variance"], "var"),
    (&["cumulative_prod"], "cumprod"),
    (&["product"], "prod"),
    (&["average", "avg"], "mean"),
    (&["cumulative_sum"], "cumsum"),
    (&["concat", "concatenate", "stack", "hstack", "vstack"], "cat"),
];

/// What they have a function for, and we write another way.
const FORMULAS: &[(&[&str], &str)] = &[
    (&["where", "select", "masked_fill"], "if c { a } else { b }"),
    (&["add"], "a + b"),
    (&["sub", "subtract"], "a - b"),
    (&["mul", "multiply"], "a * b"),
    (&["div", "divide", "true_divide"], "a / b"),
    (&["neg", "negative"], "-x"),
    (&["fmod"], "a % b"),
    (&["logical_and"], "a && b"),
    (&["logical_or"], "a || b"),
    (&["logical_not"], "!a"),
    (&["isinf", "is_infinite"], "abs(x) == INF"),
    (&["logical_xor", "bitwise_xor"], "a ^ b"),
    (&["bitwise_and"], "a & b"),
    (&["bitwise_or"], "a | b"),
    (&["bitwise_not", "invert"], "!a"),
    (&["left_shift"], "a << n"),
    (&["right_shift"], "a >> n"),
    (&["topk", "top_k"], "top[j -> k](x[j])"),
    (&["dot", "inner"], "a[k] * b[k]"),
    (&["matmul", "mm"], "a[i, k] * b[k, j]"),
    (&["outer"], "a[i] * b[j]"),
    (&["trace"], "a[i, i]"),
    (&["transpose"], "[j, i] = a[i, j]"),
    (&["flip"], "x[rev(i)]"),
    (&["roll"], "x[wrap(i - 1)]"),
    (&["diff"], "x[i + 1] - x[i]"),
    (&["take", "gather", "index_select"], "x[ids[n]]"),
    (&["norm"], "sqrt(sum[k](square(x[k])))"),
    (&["amin"], "min[k](x[k])"),
    (&["amax"], "max[k](x[k])"),
    (&["relu6"], "clamp(x, 0, 6)"),
    (&["leaky_relu"], "if x > 0 { x } else { slope * x }"),
    (&["logsigmoid", "log_sigmoid"], "-softplus(-x)"),
    (&["softmin"], "softmax[k](-x[k])"),
];

/// Their functions that we lack. Many are one letter from a built-in that does something else.
const ABSENT: &[&str] = &[
    "acosh",
    "arccosh",
    "arcsinh",
    "arctanh",
    "argwhere",
    "asinh",
    "atanh",
    "celu",
    "cot",
    "coth",
    "csc",
    "elu",
    "erfinv",
    "exp10",
    "expi",
    "fmax",
    "fmin",
    "glu",
    "logaddexp",
    "logcumsumexp",
    "logit",
    "median",
    "mod",
    "mode",
    "prelu",
    "rem",
    "rint",
    "rrelu",
    "sec",
    "sech",
    "selu",
    "sinc",
];

fn functions() -> impl Iterator<Item = &'static str> + Clone {
    let named = Function::ALL.iter().map(|function| function.name());
    named.filter(|name| name.starts_with(char::is_alphabetic)).chain(SPECIAL)
}

fn along_named(name: &str) -> Option<Along> {
    Along::all().find(|along| along.name() == name)
}

/// The form that `name[..](..)` is.
pub fn along(name: &Ident) -> Result<Along> {
    let text = name.to_string();
    along_named(&text).ok_or_else(|| {
        let message = match functions().any(|function| function == text) {
            true => format!("`{name}` takes no indices; write `{name}(..)`"),
            false => {
                let formula = || format!("; if it is a formula, call it as `{name}![..](..)`");
                format!("unknown reducer `{name}`{}", advice(&text, true).unwrap_or_else(formula))
            }
        };
        Error::new(name.span(), message)
    })
}

/// Checks the name in `name(..)`. The `arguments` are there if they could be parsed.
pub fn check_function(name: &Ident, arguments: Option<&[Expr]>, written: &Group) -> Result<()> {
    let is_keyword =
        |token| matches!(token, TokenTree::Ident(word) if word == "dim" || word == "axis");
    let names_axis = arguments.is_none() && written.stream().into_iter().any(is_keyword);
    let text = name.to_string();
    let is_function = functions().any(|function| function == text);
    let message = match (along_named(&text), arguments) {
        // `min` and `max` are functions too.
        (Some(_), Some([_])) if is_function => {
            format!("`{name}` takes 2 arguments; along an index, write `{name}[k](..)`")
        }
        (along, _) if is_function && !(along.is_some() && names_axis) => return Ok(()),
        (Some(along), _) if along.replaces_index() => {
            format!("`{name}` needs its indices: `{name}[j -> k](..)`")
        }
        (Some(_), _) => {
            let spelling = arguments.and_then(|arguments| with_index(name, arguments));
            let spelling = spelling.unwrap_or_else(|| format!("{name}[k](..)"));
            format!("`{name}` needs its index: `{spelling}`")
        }
        (None, _) => {
            let rust = || {
                format!(
                    "; if it is a Rust function, call it as `{{{name}}}(..)`, or a formula as `{name}!(..)`"
                )
            };
            format!("unknown function `{name}`{}", advice(&text, false).unwrap_or_else(rust))
        }
    };
    Err(Error::new(name.span(), message))
}

/// `name[d](value)`, if the arguments are a value and one of its indices, as in NumPy's `sum(x, d)`.
pub fn with_index(name: &Ident, arguments: &[Expr]) -> Option<String> {
    let [value, axis] = arguments else { return None };
    let index = axis.name().filter(|index| value.indices().contains(index))?;
    Some(format!("{name}[{index}]({})", value.quoted()))
}

/// What follows "unknown function `name`", unless the name means nothing to us.
fn advice(name: &str, has_indices: bool) -> Option<String> {
    let find = |table: &[(&[&str], &'static str)]| {
        table.iter().find(|(theirs, _)| theirs.contains(&name)).map(|row| row.1)
    };
    if let Some(formula) = find(FORMULAS) {
        return Some(format!("; write it as `{formula}`"));
    } else if ABSENT.contains(&name) {
        return Some(String::new());
    }
    let reducers = Along::all().map(Along::name);
    let ours = find(SYNONYMS).or_else(|| match has_indices {
        true => near_spelling(name, reducers),
        false => near_spelling(name, functions().chain(reducers)),
    })?;
    let is_reducer = !functions().any(|function| function == ours);
    let indices = if is_reducer && !has_indices { "[k](..)" } else { "" };
    Some(format!("; did you mean `{ours}{indices}`?"))
}
