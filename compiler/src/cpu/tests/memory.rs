//! Blocks whose temporaries are quadratic in a length must not store them, at any length.

use crate::cpu::Target;
use crate::testing::Case;

const SCORES: [&str; 3] = [
    "let p[h, i, j] = softmax[j](q[h, i, e] * k[h, j, e] / 8);",
    "let p[h, i, j] = softmax[j](if j <= i { q[h, i, e] * k[h, j, e] } else { -INF });",
    "let s[h, i, j] = q[h, i, e] * k[h, j, e]; let p[h, i, j] = exp(s[h, i, j] - logsumexp[t](s[h, i, t]));",
];

const ENDINGS: [&str; 6] = [
    "out[h, i, d] = p[h, i, j] * v[h, j, d];",
    "out[h, i, d] += p[h, i, j] * v[h, j, d];",
    "[h, i, d] = p[h, i, j] * v[h, j, d]",
    "[i, (h, d)] = p[h, i, j] * v[h, j, d]",
    "let loss = sum[h, i, d](out[h, i, d] * (p[h, i, j] * v[h, j, d])); (grad(loss, q), grad(loss, k), grad(loss, v))",
    "let loss = mean[h, i, d](square(p[h, i, j] * v[h, j, d] - out[h, i, d]));
     q[h, i, e] -= 0.1 * grad(loss, q)[h, i, e];
     k[h, j, e] -= 0.1 * grad(loss, k)[h, j, e];
     v[h, j, d] -= 0.1 * grad(loss, v)[h, j, d];",
];

const LOSSES: [&str; 3] = [
    "let z[n, c] = x[n, d] * w[d, c]; let loss = mean[n](logsumexp[c](z[n, c]) - z[n, y[n]]);",
    "let l[n, c] = log_softmax[c](x[n, d] * w[d, c]); let loss = -mean[n](l[n, y[n]]);",
    "let l[n, c] = log_softmax[c](x[n, d] * w[d, c]); let loss = -sum[n, c](if c == y[n] { l[n, c] } else { 0 });",
];

/// Notes the case unless its scratch is within the threads' budgets and `linear` bytes more.
fn check(source: &str, operands: &str, threads: usize, linear: usize, failures: &mut Vec<String>) {
    let target = Target::new(64, threads);
    let report = Case::new(source, operands).on(target).report();
    if report.scratch_bytes > threads * target.scratch_budget + linear {
        let lines: Vec<_> = report
            .text
            .lines()
            .filter(|line| line.contains("scratch") || line.contains("stored"))
            .collect();
        failures.push(format!("{source}\n{operands}, on {threads} threads\n{}", lines.join("\n")));
    }
}

#[test]
fn attention_and_its_gradients_take_scratch_that_is_linear_in_the_length() {
    let mut failures = Vec::new();
    let shapes = [
        [8, 4096, 64],
        [8, 4097, 64],
        [32, 8192, 128],
        [8, 20000, 64],
        [1, 30000, 64],
        [3, 9001, 40],
    ];
    for ([heads, length, depth], threads) in
        shapes.into_iter().flat_map(|shape| [(shape, 1), (shape, 2), (shape, 16)])
    {
        let operands = ["q", "k", "v", "out"]
            .map(|name| format!("{name}: f32 {heads} {length} {depth}"))
            .join(", ");
        for (scores, ending) in
            SCORES.iter().flat_map(|scores| ENDINGS.map(|ending| (scores, ending)))
        {
            // The gradients and the error each take an operand's room until they are applied.
            let linear = if ending.contains("grad") { 5 * 4 * heads * length * depth } else { 0 };
            check(&format!("{scores} {ending}"), &operands, threads, linear, &mut failures);
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_cross_entropy_and_its_gradients_do_not_store_the_logits() {
    let mut failures = Vec::new();
    for ([rows, depth, classes], threads) in [[8192, 768, 50257], [1000, 256, 32000]]
        .into_iter()
        .flat_map(|own| [(own, 1), (own, 2), (own, 16)])
    {
        let operands = format!("x: f32 {rows} {depth}, w: f32 {depth} {classes}, y: i64 {rows}");
        for loss in LOSSES {
            check(&format!("{loss} loss"), &operands, threads, 0, &mut failures);
        }
        // The gradient of a gather from `log_softmax` needs to know which classes any row has used.
        let gradients = format!("{} (grad(loss, x), grad(loss, w))", LOSSES[0]);
        check(&gradients, &operands, threads, 8 * depth * classes, &mut failures);
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
