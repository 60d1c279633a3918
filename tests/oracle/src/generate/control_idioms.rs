//! Idioms with ranges and loops. Floats stay small whole numbers, so all must agree exactly.

use fastrand::Rng;
use indicial::ElementType::{self, *};

use super::Program;
use super::idioms::{ANY, Idiom, REAL, with_operands};

/// These hold every whole number that the idioms reach.
const WIDE: &[ElementType] = &[F32, F32, F64, I32, I64, U8, I16, ComplexF32, ComplexF64];
const ORDERED: &[ElementType] = &[F32, F32, F64, I32, I64, I8, F16, Bf16];

/// As `IDIOMS` has them.
const CONTROL_IDIOMS: [Idiom; 47] = [
    // Interiors, triangles and bands.
    ("b[i in 1..-1, j in 1..-1] = a[i - 1, j] + a[i + 1, j] - a[i, j - 1] * a[i, j + 1];", "a HW,b HW", ANY),
    ("a[i in 1..-1, j in 1..] = a[i - 1, j] + a[i + 1, j - 1];", "a HW", ANY),
    ("c[i, j in ..=i] += a[i, k] * a[j, k];", "c HH,a HD", ANY),
    ("[i, j in i + 1..] = a[i, k] * b[k, j - 1] + x[i, j]", "a HD,b DW,x HW", WIDE),
    ("[i, j] = sum[k in ..=i](a[i, k] * b[k, j])", "a HH,b HW", ANY),
    ("[i, j] = sum[k in j..](a[i, k] * b[k, j])", "a HW,b WW", ANY),
    ("[i] = sum[j in ..i](a[i, j] * x[j]) + max[j in i..](a[j, i])", "a HH,x H", REAL),
    ("[c, t] = sum[k in t - S * T..=t](x[c, k]) - x[c, t]", "x SN", ANY),
    (
        "let s[i, j in i - 3 * S..=i] = q[i, d] * k[j, d]; [i, d] = sum[j in i - 3 * S..=i](s[i, j] * k[j, d])",
        "q HU,k WU",
        WIDE,
    ),
    // Bounds from data.
    ("[i] = sum[p in start[i]..start[i + 1]](x[p] * y[ids[p]])", "start G,x N,ids N,y W", ANY),
    ("[i, c] = sum[p in start[i]..start[i + 1]](x[p] * y[ids[p], c])", "start G,x N,ids N,y WD", ANY),
    ("let loss = sum[i](v[i] * sum[p in start[i]..start[i + 1]](x[p] * y[ids[p]])); (grad(loss, x), grad(loss, y))", "start G,x N,ids N,y W,v H", &[F32, F64]),
    ("[i, c] = sum[p in ..start[i]](x[i, p] * y[p, c])", "start H,x HW,y WD", ANY),
    ("[i, p in start[i]..start[i + 1]] = y[p] * x[i]", "start G,y W,x H", ANY),
    ("x[i, p in ..start[i]] *= y[p];", "start H,x HW,y W", ANY),
    ("let s[b, i, j] = q[b, i, d] * y[j, d]; [b, i] = sum[j in ..start[b]](s[b, i, j] * s[b, i, j])", "start T,q THU,y WU", WIDE),
    ("let loss = sum[i, c](v[i, c] * sum[p in start[i]..start[i + 1]](x[p] * y[ids[p], c])); (grad(loss, x), grad(loss, y))", "start G,x N,ids N,y WD,v HD", &[F32, F64]),
    ("let a[i, p in start[i]..start[i + 1]] = x[p] * v[i] - abs(x[p]); [i] = sum[p in start[i]..start[i + 1]](a[i, p] * y[ids[p]]) + sum[p](a[i, p])", "start G,x N,ids N,y W,v H", &[F32, F64, I32, I64]),
    ("for i in .. { v[i] -= sum[p in start[i]..start[i + 1]](x[p] * y[ids[p]]); }", "start G,x N,ids N,y W,v H", WIDE),
    // Recurrences.
    ("for t in 1.. { y[c, t] = x[c, t] - y[c, t - 1]; }", "x HW,y HW", WIDE),
    ("for t in 1.. { y[t, c] += y[t - 1, c]; }", "y HW", ANY),
    ("for t in (..-1).rev() { y[c, t] = clamp(x[c, t] * y[c, t + 1] + y[c, t], -9, 9); }", "x HW,y HW", ORDERED),
    ("for t in 3.. { y[t] = clamp(x[t] - y[t - 1] + y[t - 3], -9, 9); }", "x N,y N", ORDERED),
    ("for t in 4..-1 { y[c, t] = clamp(y[c, t - 4] - y[c, t + 1] + y[c, t - 2], -9, 9); }", "y SN", ORDERED),
    ("let mut h = x[0]; [t] = for t in .. { h[] = x[t] - h; h }", "x N", WIDE),
    (
        "let mut a[c] = x[c, 0]; let mut b[c] = x[c, 1];
        let y[c, t] = for t in .. { let old[c] = a[c]; a[c] = b[c]; b[c] = old[c]; a[c] * x[c, t] }; (y, b)",
        "x HW",
        ANY,
    ),
    (
        "for t in .. { let v[c] = x[c, t] + s[c, 0]; s[c, 0] = s[c, 1] - v[c]; s[c, 1] = clamp(v[c], -3, 3); x[c, t] = v[c]; }",
        "x HW,s HS",
        REAL,
    ),
    (
        "let mut c[i, k] = a[i, k]; let mut d[i, k] = x[i, k];
        for k in 1.. { c[i, k] = clamp(c[i, k] - c[i, k - 1], -2, 2); d[i, k] = clamp(d[i, k] - c[i, k] * d[i, k - 1], -9, 9); }
        for k in (..-1).rev() { d[i, k] = clamp(d[i, k] - c[i, k] * d[i, k + 1], -9, 9); } d",
        "a HW,x HW",
        ORDERED,
    ),
    ("let mut h[c] = x[c, 0] as f64; [c, t] = for t in .. { h[c] += (x[c, t] as f64) * (t % 3) as f64; h[c] as f32 + t as f32 }", "x HW", &[F32, I16, U8]),
    ("<k = S> for t in 5.. { y[c, t] = clamp(sum[k](a[k] * y[c, t - k - 1]), -9, 9); }", "a S,y HW", REAL),
    ("for i in 1..-1 { for j in 1..-1 { a[i, j] = clamp(a[i - 1, j] - a[i, j - 1] + a[i + 1, j + 1], -9, 9); } }", "a HW", ORDERED),
    ("let mut best[c] = x[0, c]; let mut at[c] = (x[0, c] > 99) as i64; for t in .. { at[c] = if x[t, c] > best[c] { t } else { at[c] }; best[c] max= x[t, c]; } (best, at)", "x HW", ORDERED),
    // Steps that are whole kernels.
    (
        "let mut h[b, u] = x[b, 0, u]; let all[b, t, u] = for t in .. { h[b, u] = clamp(x[b, t, i] * w[i, u] + h[b, k] * r[k, u], -2, 2); h[b, u] }; (all, h)",
        "x HTD,w DD,r DD",
        REAL,
    ),
    ("for k in .. { d[i, j] = min(d[i, j], abs(d[i, k]) + abs(d[k, j])); }", "d HH", ORDERED),
    ("for k in 1..-1 { d[b, i, j] max= min(d[b, k, j], d[b, i, k] - 1); }", "d SHH", ORDERED),
    ("let mut d[i, b, j] = x[i, b, j]; for r in 0..2 { for k in ..S + T + 3 { d[i, b, j] min= max(d[i, b, k] - d[k, b, j], -9); } } d", "x HSH", ORDERED),
    (
        "let mut s[b, j] = e[b, 0, j]; let back[b, t, j] = for t in .. {
        let best[b, j] = max[i](s[b, i] + a[i, j]); let from[b, j] = argmax[i](s[b, i] + a[i, j]); s[b, j] = clamp(best[b, j] + e[b, t, j], -9, 9); from[b, j] }; (back, s)",
        "a DD,e STD",
        ORDERED,
    ),
    (
        "<g = 2> let mut h[b, u] = x[b, 0, u]; for t in ..2 { let a[b, g, u] = h[b, k] * r[g + 0, k, u]; h[b, u] = a[b, 0, u] - a[b, 1, u] * x[b, t, u]; }
        let loss = sum[b, u](h[b, u]); (grad(loss, r), grad(loss, x))",
        "x HTU,r SUU",
        &[F64],
    ),
    ("for k in .. { a[i in k + 1.., j in k + 1..] = clamp(a[i, j] - a[i, k] * a[k, j], -3, 3); }", "a HH", REAL),
    ("for i in .. { x[i] = clamp(x[i] - sum[j in ..i](a[i, j] * x[j]), -3, 3); }", "a HH,x H", REAL),
    ("for i in .. { for j in ..i { a[i, j] = clamp(a[i, j] - sum[k in ..j](a[i, k] * a[j, k]), -2, 2); } }", "a HH", REAL),
    ("for t in 0..T { u[i in 1..-1, j in 1..-1] = clamp(u[i - 1, j] - u[i + 1, j] + u[i, j - 1] * u[i, j + 1], -5, 5); u[0, j] = u[1, j]; }", "u HW", ORDERED),
    (
        "let mut u[i, j] = x[i, j]; let mut old[i, j] = v[i, j];
        for t in 0..T { let new[i, j] = clamp(u[wrap(i + 1), j] + u[i, clamp(j - 1)] - old[i, j], -5, 5); old[i, j] = u[i, j]; u[i, j] = new[i, j]; } (u, old)",
        "x HW,v HW",
        ORDERED,
    ),
    ("for t in 0..T { b[c, i in 1..-1] = a[c, i - 1] - a[c, i + 1]; a[c, i in 1..-1] = b[c, i + 1] - b[c, i - 1]; }", "a HW,b HW", WIDE),
    ("for t in 1.. { a[t, i] = a[t - 1, wrap(i - 1)] - x[t, i]; }", "a HW,x HW", WIDE),
    ("let mut s[b, j] = y[ids[b, 0], j]; for t in .. { s[b, j] = max[i](s[b, i] + a[i, j]) + y[ids[b, t], j]; } s", "a DD,y ED,ids HT", REAL),
    ("for i in .. { for p in start[i]..start[i + 1] { x[i] += y[p]; } }", "start G,x H,y N", ANY),
];

/// A block whose operands have about `points` elements.
pub fn control_idiom(random: &mut Rng, points: usize) -> Program {
    let chosen = CONTROL_IDIOMS[random.usize(..CONTROL_IDIOMS.len())];
    with_operands(random, points, chosen)
}

/// Many steps on a grid that is tall and narrow.
const STENCILS: [Idiom; 10] = [
    ("for t in 0..4 * T { u[i in 1..-1] = clamp(u[i - 1] + u[i] - u[i + 1], -9, 9); }", "u H", ORDERED),
    ("for t in 0..4 * T { u[i in 1..-1, j] += u[i - 1, j] - u[i + 1, rev(j)]; }", "u HS", EXACT),
    ("for t in 1..4 * T { u[j, i in S..] += u[rev(j), i - S]; }", "u UH", EXACT),
    ("for t in 0..4 * T { u[i + 1, j] += u[i, wrap(j + 1)] - u[i + 2, j]; }", "u HS", EXACT),
    ("for t in 0..4 * T { u[i, j] += u[clamp(i - 1), rev(j)] * c[i] + pad(u[i + 1, j], 1) - u[reflect(i + 1), 0]; }", "u HS,c H", EXACT),
    (
        "for t in (0..4 * T).rev() { u[0, j] = u[2, j] + c[j]; u[i in 1..-1, j] += u[i - 1, rev(j)] + u[i + 1, j]; u[-1, j] -= u[-3, j]; }",
        "u HS,c S",
        EXACT,
    ),
    ("for t in 0..4 * T { e[i in 1..-1, j] += h[i + 0, j] - h[i - 1, rev(j)]; h[i, j] += e[i + 1, j] - e[i, j]; }", "e GS,h HS", EXACT),
    (
        "let mut u[i, j] = x[i, j]; let mut old[i, j] = v[i, j];
        for t in 0..4 * T { let gain = v[0, 0] + 1; let new[i in 1..-1, j] = u[i - 1, rev(j)] + gain * u[i + 1, j] - old[i, j]; old[i, j] = u[i, j]; u[i, j] = new[i, j]; } (u, old)",
        "x HS,v HS",
        EXACT,
    ),
    ("for t in 0..3 * T { u[i, j] += pad(u[i + k - 1, l], 0) * w[k, l, j]; }", "u HU,w SUU", EXACT),
    ("for s in 0..2 { let f[i, j] = u[i, j] + s as i64; for t in 0..3 * T { u[i in ..-1, j] += u[i + 1, rev(j)] - f[i, j]; } }", "u HS", &[I64]),
];

/// These wrap, so a stray value shows however far it has come.
const EXACT: &[ElementType] = &[I32, I64, U8, I16];

/// A stencil whose grid has about the square root of `points` rows.
pub fn stencil_idiom(random: &mut Rng, points: usize) -> Program {
    let chosen = STENCILS[random.usize(..STENCILS.len())];
    with_operands(random, points, chosen)
}
