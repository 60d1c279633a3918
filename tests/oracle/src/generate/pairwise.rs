//! Random blocks whose temporaries have an element for each pair of rows of two operands, and so
//! outgrow every operand and result, as the scores of attention do.

use fastrand::Rng;
use indicial::ElementType::{F64, I32};

use super::{Generator, Program};
use crate::tracked::Tracked;

const ROUNDED: Tracked = Tracked { bound: 1e3, error: 1e-8 };

/// In these, `$a` and `$b` stand for earlier pairwise locals, and `$t` for the new one.
const STARTS: [&str; 3] = [
    "let $t[h, i, j] = x0[h, i, d] * x1[h, j, d] / 4;",
    "let $t[h, i, j] = tanh(sum[d](square(x0[h, i, d] - x1[h, j, d])));",
    "let $t[h, i, j] = sin(x2[h, i, 0] + x3[h, j, 1]);",
];

const STEPS: [&str; 12] = [
    "let $t[h, i, j] = softmax[j]($a[h, i, j]);",
    "let $t[h, i, j] = softmax[i]($a[h, i, j]);",
    "let $t[h, i, j] = softmax[j](if j <= i { $a[h, i, j] } else { -INF });",
    "let $t[h, i, j] = $a[h, i, j] - logsumexp[k]($b[h, i, k]);",
    "let $t[h, i, j] = tanh($a[h, i, j] * $b[h, i, j] - mean[g]($a[g, i, j]));",
    "let $t[h, i, j] = if j + 2 > i { sin($a[h, i, j]) } else { 0 };",
    "let $t[h, i, j] = cos($a[h, i, j] + $b[h, i, x4[i]]);",
    "let $t[h, i, j] = tanh(cumsum[j]($a[h, i, j]));",
    "let $t[h, i, j] = sin($a[h, rev(i), j]) * x2[h, i, 1];",
    "let mut $t[h, i, j] = sin($a[h, i, j]); $t[h, i, x4[i]] += x2[h, i, 0];",
    "let $t_rows[h, i, d] = $a[h, i, j] * x3[h, j, d]; let $t[h, i, j] = tanh($t_rows[h, i, d] * x1[h, j, d]);",
    "x2[h, i, d] += sum[j](sin($a[h, i, j]) * x3[h, j, d]) / 8; let $t[h, i, j] = cos($b[h, i, j]);",
];

const ENDINGS: [&str; 7] = [
    "[h, i, d] = $a[h, i, j] * x3[h, j, d]",
    "[j, (h, d)] = $a[h, i, j] * x0[h, i, d]",
    "let rows[h, i] = sum[j]($a[h, i, j]); let columns[h, j] = max[i]($b[h, i, j]); (rows, columns)",
    "x0[h, i, d] = $a[h, i, j] * x1[h, j, d]; x3[h, j, d] -= $b[h, i, j] * x2[h, i, d];",
    "let loss = mean[h, i, j]($a[h, i, j] * t0[h, i, j]); (loss, grad(loss, x0))",
    "let loss = sum[h, i, d](sin($a[h, i, j] * x3[h, j, d]) + t0[h, i, 0]); (grad(loss, x0), grad(loss, x1))",
    "let loss = sum[h, i](square($a[h, i, j] * t0[h, i, j])) / 64;
     x0[h, i, d] -= grad(loss, x0)[h, i, d]; x1[h, j, d] -= grad(loss, x1)[h, j, d];",
];

pub fn pairwise(random: &mut Rng, points: usize) -> Program {
    let (heads, depth) = (random.usize(1..=4), random.usize(2..=5));
    let most = (points / heads).isqrt().max(8);
    let [rows, columns] = [0, 1].map(|_| random.usize(most / 2..=most));
    let mut generator = Generator::new(random, Vec::new(), true);
    for length in [rows, columns, rows, columns] {
        generator.operand(F64, vec![heads, length, depth], 0..1);
    }
    generator.operand(I32, vec![rows], 0..columns as i64);

    let mut lines = vec![format!("<h = {heads}, i = {rows}, j = {columns}>")];
    let steps = generator.random.usize(2..=6);
    for step in 0..=steps {
        let template = match step {
            0 => generator.pick(&STARTS[..2]),
            _ if step == steps => generator.pick(&ENDINGS),
            _ if generator.chance(0.15) => generator.pick(&STARTS),
            _ => generator.pick(&STEPS),
        };
        let (last, any) = (step.max(1) - 1, generator.random.usize(..step.max(1)));
        let names = [("$t", step), ("$a", last), ("$b", any)];
        lines.push(
            names
                .iter()
                .fold(template.to_owned(), |line, (mark, n)| line.replace(mark, &format!("t{n}"))),
        );
    }
    let mut operands = generator.operands;
    operands.iter_mut().for_each(|operand| operand.tracked = ROUNDED);
    Program { source: lines.join("\n"), operands, results: vec![ROUNDED; 2] }
}
