//! At each limit a block expands, and past it comes an error at the token that is too many.

use std::time::{Duration, Instant};

use indicial_ir::limits::{
    CALL_ARGUMENTS, DEPTH, INDICES, NESTING, OPERANDS, RANK, STATEMENTS, TOKENS,
};
use proc_macro2::TokenStream;
use quote::quote;

/// Half of the stack that rustc gives a macro.
const STACK: usize = 4 << 20;
/// Loose enough for a busy machine: it is there to catch a blow-up.
const PATIENCE: Duration = Duration::from_secs(30);

/// The error and the text that it points at, if there is one.
fn outcome(block: String) -> Option<(String, String)> {
    let run = move || {
        let tokens: TokenStream = block.parse().unwrap();
        let start = Instant::now();
        let code = indicial_frontend::expand(quote!([indicial] tensor #tokens));
        let taken = start.elapsed();
        assert!(taken < PATIENCE, "{taken:?} for {block:.60}");
        let message: syn::LitStr = syn::parse2::<syn::Macro>(code).ok()?.parse_body().unwrap();
        Some((message.value(), message.span().source_text().expect("a span in the block")))
    };
    std::thread::Builder::new().stack_size(STACK).spawn(run).unwrap().join().unwrap()
}

#[track_caller]
fn expands(block: String) {
    assert_eq!(outcome(block), None);
}

/// `block(limit)` expands; one more, or very many more, is refused.
#[track_caller]
fn bounded(limit: usize, things: &str, blamed: &str, block: impl Fn(usize) -> String) {
    expands(block(limit));
    let (message, at) = outcome(block(limit + 1)).expect("an error past the limit");
    assert!(message.contains("may have at most") && message.contains(things), "{message}");
    assert!(at.starts_with(blamed), "blames `{at}`");
    let (message, _) = outcome(block(4 * limit)).expect("an error far past the limit");
    assert!(message.contains("may have at most"), "{message}");
}

fn joined(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

fn indices(count: usize) -> String {
    joined(count, ", ", |n| format!("i{n}"))
}

fn nested(levels: usize, open: &str, core: &str, close: &str) -> String {
    format!("{}{core}{}", open.repeat(levels), close.repeat(levels))
}

/// A sum in groups, so that it is not too deep.
fn grouped_sum(count: usize, item: impl Fn(usize) -> String) -> String {
    let items: Vec<_> = (0..count).map(item).collect();
    items.chunks(64).map(|group| format!("({})", group.join(" + "))).collect::<Vec<_>>().join(" + ")
}

#[test]
fn rank() {
    bounded(RANK, "axes", "[i0", |n| format!("[{0}] = x[{0}]", indices(n)));
    bounded(RANK, "axes", "[0", |n| format!("[] = x[{}]", "0, ".repeat(n)));
}

#[test]
fn operands() {
    let (things, last) = ("uses of operands", format!("x{OPERANDS}"));
    bounded(OPERANDS, things, &last, |n| {
        format!("[i] = {}", grouped_sum(n, |n| format!("x{n}[i]")))
    });
    bounded(OPERANDS, things, &last, |n| format!("[] = {}", grouped_sum(n, |n| format!("x{n}"))));
    expands(format!("[] = {}", joined(128, " * ", |n| format!("m{n}[i{n}, i{}]", (n + 1) % 128))));
}

#[test]
fn statements() {
    let repeated =
        |n, statement: &str| format!("let mut t[i] = x[i]; {} t", statement.repeat(n - 1));
    bounded(STATEMENTS, "statements", "let", |n| repeated(n, "let t[i] = t[i] * t[i] + t[i];"));
    bounded(STATEMENTS, "statements", "t", |n| repeated(n, "t[i] += t[rev(i)] * y[i];"));
    expands(repeated(STATEMENTS, "let t[i] = softmax[i](t[i]);"));
    expands(repeated(STATEMENTS, "let t[i] = cat[i](t[i], t[i + 1]);"));
}

#[test]
fn indices_of_a_statement_and_of_the_header() {
    let last = format!("i{INDICES}");
    bounded(INDICES, "indices", &last, |n| {
        format!("<{}> [] = 1", joined(n, ", ", |n| format!("i{n} = 2")))
    });
    bounded(INDICES, "indices", &last, |n| {
        format!("[({})] = 1", joined(n, ", ", |n| format!("i{n}: 1")))
    });
    let header = joined(INDICES, ", ", |n| format!("i{n}: D"));
    expands(format!("<{header}> [] = sum[{0}](x[({0})])", indices(INDICES)));
}

#[test]
fn nesting() {
    let things = "levels of nesting";
    for (open, close) in [("(", ")"), ("exp(", ")"), ("-", ""), ("x[", "]"), ("{f}(", ")")] {
        bounded(NESTING, things, "", |n| format!("[] = {}", nested(n - 1, open, "0", close)));
    }
    let forms = [
        ("softmax[i](", ")"),
        ("cumsum[i](", ")"),
        ("cat[i](1, ", ")"),
        ("pad(y[i + 1], ", ")"),
        ("if c { 0 } else ", ""),
        ("(w[k] * w[k] + ", ")"),
    ];
    for (open, close) in forms {
        expands(format!("[i] = {}", nested(NESTING - 3, open, "if c { x[i] } else { 1 }", close)));
    }
    expands(format!("[i] = x[{}]", nested(NESTING - 2, "({a} * ", "i", " + 1)")));
    bounded(NESTING, things, "A", |n| format!("[i: {}] = x[i]", nested(n, "A<", "B", ">")));
}

#[test]
fn chains() {
    let things = "chained operators";
    for (link, blamed) in
        [(" + t[i]", "+"), (" * t[i]", "*"), (".exp()", "exp"), (" as f32", "f32")]
    {
        bounded(DEPTH, things, blamed, |n| {
            format!("let t[i] = x[i]; [i] = t[i]{}", link.repeat(n - 2))
        });
    }
    bounded(DEPTH, things, "x", |n| format!("[i] = x[i{}]", " + 1".repeat(n - 2)));
    bounded(DEPTH, things, "x", |n| format!("[i] = x[ids[i]{}]", " % 7".repeat(n - 3)));
    bounded(DEPTH, things, "/", |n| format!("[] = x[k] * y[k]{}", " / 2".repeat(n - 3)));
    expands(format!("out[i] = x[i]{};", " * 2".repeat(DEPTH - 2)));
}

#[test]
fn tokens() {
    bounded(TOKENS, "tokens", "a", |n| format!("[] = {{m!({})}}", "a ".repeat(n - 6)));
    let terms = TOKENS / 5;
    expands(format!("let t[i] = x[i]; [i] = {}", grouped_sum(terms, |_| "t[i]".to_owned())));
    expands(format!("[i] = x[i] + {}", grouped_sum(terms, |n| n.to_string())));
    expands(format!(
        "let t[i] = x[i]; [i] = {}",
        grouped_sum(terms / 2, |n| format!("t[i + {n}]"))
    ));
    expands(format!(
        "let t[i] = x[i]; [i] = {}",
        grouped_sum(terms / 3, |_| "softmax[i](t[i])".to_owned())
    ));
    expands(format!("let t[i] = x[i]; [i] = cat[i]({})", "t[i + 1], ".repeat(terms / 2)));
}

#[test]
fn arguments_of_a_call() {
    bounded(CALL_ARGUMENTS, "arguments", "{f}", |n| format!("[] = {{f}}({})", "1, ".repeat(n)));
}
