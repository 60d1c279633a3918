//! Blocks in the shapes that a pass or a special kind of access looks for, which chance would
//! seldom write. Their floats are small whole numbers, so all must agree exactly.

use fastrand::Rng;
use indicial::ElementType::{self, *};
use num_complex::Complex64;

use super::{Operand, Program};
use crate::dense::Dense;
use crate::scalar::Scalar;
use crate::tracked::Tracked;

pub(super) type Idiom = (&'static str, &'static str, &'static [ElementType]);

const SHORT: &[ElementType] = &[U8, I8, U16, I16];
pub(super) const REAL: &[ElementType] = &[F32, F32, F64, I32, I64, U8, I16];
pub(super) const ANY: &[ElementType] =
    &[F32, F32, F64, I32, U64, U8, Bf16, F16, ComplexF32, ComplexF64];

/// Each block, the sizes of its operands, and its element types. `H` and `W` are sides and `D` is a
/// depth, `N` is long, `S`, `T` and `U` are short, and `E` is few. `ids` holds positions on the first
/// axis of `y`, and `start` holds ascending ones on the first axis of `ids`, or else of `y`. `Q` is a
/// divisor, and `G` is one more than `H`.
const IDIOMS: [Idiom; 36] = [
    // Windows, and their halos.
    ("<p = S, q = T> [i, j] = sum[p, q](x[clamp(i + p - 1), wrap(j + q - 1)])", "x HW", ANY),
    ("<p = S, q = T> [i, j] = 1 + max[p, q](x[2 * i + p, 2 * j + q])", "x HW", REAL),
    ("[c, i, j] = pad(x[c, i + p - 1, j + q - 1], 0) * w[c, p, q]", "x SHW,w STU", ANY),
    (
        "let a[i, j] = x[i, j] * x[i + 1, j] + x[i, j + 2] - x[i + 1, j + 1];
      let b[i, j] = a[i, j] - a[i + 2, j] + a[i + 1, j + 1] * x[i + 3, j + 2];
      [i, j] = b[i, j] + b[i + 1, j] - b[i + S, j + 1] + a[i + 5, j + 2]",
        "x HW",
        REAL,
    ),
    (
        "let a[i, j] = x[i, k] * w[k, j]; let b[i, j] = a[i, j] - a[i + S, j]; (b, a)",
        "x HD,w DW",
        REAL,
    ),
    ("let a[i, j] = x[i, k] * w[k, j]; [i, j] = a[i + p, j] * v[p]", "x HD,w DW,v T", REAL),
    ("let a[i, j] = cumsum[j](x[i, j]); x[i + 1, j] = a[i, j] + a[i + 2, j];", "x HW", REAL),
    // Short integers, and their bounds.
    ("[i, j] = (3 * x[i, j, 0] as i32 + 5 * x[i, j, -1] as i32) / Q", "x HWS", SHORT),
    ("[i, j] = (sum[c](x[i, j, c] as u16) / Q) as u8", "x HWT", SHORT),
    ("[n] = (x[n] as u32 * w[n] as u32 + 127) % Q", "x N,w N", SHORT),
    ("[n] = y[x[n] as u8 >> 5] + (x[n] / 7) % 5", "x N,y N", SHORT),
    ("[i, j] = x[i, j, 1] + x[i, j, 0]", "x HWS", ANY),
    // Short axes.
    ("[n, i] = m[n, i, j] * v[n, j]", "m NST,v NT", ANY),
    ("[n, i, j] = a[n, i, k] * b[n, k, j]", "a NST,b NTU", ANY),
    ("[n, j, i] = a[n, i, j] + v[n] * w[j]", "a NST,v N,w T", ANY),
    ("[n, i] = a[n, wrap(i + 1)] * b[n, rev(i)] - a[n, i]", "a NS,b NS", ANY),
    ("v[n, i] += m[j, i] * u[n, j];", "v NS,m TS,u NT", REAL),
    // Masks and symmetry.
    ("[i, j] = sum[k](if k > i { a[k, i] * b[k, j] } else { 0 })", "a DH,b DW", ANY),
    (
        "[i, j] = sum[k](if m[i, k] > 0 { 0 } else { a[i, k] * b[k, j] * 2 })",
        "m HD,a HD,b DW",
        REAL,
    ),
    (
        "let s[i, j] = if j <= i && j > i - 3 * S { q[i, d] * k[j, d] } else { 0 }; [i, d] = s[i, j] * k[j, d]",
        "q HU,k WU",
        REAL,
    ),
    ("[i, j] = c[n, i] * c[n, j]", "c DH", ANY),
    ("[s, i, j] = min[n](c[s, i, n] + c[s, j, n])", "c SHD", REAL),
    // Scatters and gathers.
    ("y[ids[n]] += x[n];", "y H,ids N,x N", REAL),
    ("y[ids[i, j], s] max= x[i, j, s];", "y ES,ids HW,x HWS", REAL),
    ("y[ids[n], d] -= x[n, d];", "y HD,ids W,x WD", ANY),
    ("y[ids[n], d] = x[n, d];", "y HD,ids W,x WD", ANY),
    ("[t, o] = x[t, i] * y[ids[t], i, o]", "x HD,y EDW,ids H", ANY),
    ("[s, o, t] = y[ids[s, t], o, i] * x[t, i]", "x HD,y EWD,ids SH", REAL),
    ("[t, d] = sum[s](y[ids[s, t], d] * w[s])", "y HD,ids TW,w T", ANY),
    ("[t, d] = y[ids[t], d] + y[wrap(3 * t), d]", "y HD,ids W", ANY),
    ("<i = 12, j = 60> [i, j] = x[i / S, j / T] + x[i % 2, j % T]", "x HN", ANY),
    // Long integers.
    ("[n] = x[n] / Q + x[n] % (w[n] >> Q | 1) + w[n] / (x[n] >> 31 | 1)", "x N,w N", &[I64, U64]),
    // Several lines at once.
    ("[i] = max[j](x[i, j] - cummax[j](x[i, j]))", "x HW", REAL),
    ("[i, j] = x[i, j] - cumsum[j](x[i, j]) - min[k](x[i, k])", "x HW", REAL),
    ("[i, j] = argsort[j](x[i, j])", "x HW", REAL),
    ("[i, j] = cummax[j](x[i, j]) + sort[i](x[i, j])", "x HW", REAL),
];

/// A block whose operands have about `points` elements.
pub fn idiom(random: &mut Rng, points: usize) -> Program {
    let chosen = IDIOMS[random.usize(..IDIOMS.len())];
    with_operands(random, points, chosen)
}

pub(super) fn with_operands(
    random: &mut Rng,
    points: usize,
    (source, operands, elements): Idiom,
) -> Program {
    let (element, side) = (elements[random.usize(..elements.len())], points.isqrt());
    let sizes = [
        ('H', side / 2..2 * side),
        ('W', side / 2..2 * side),
        ('D', 2..side),
        ('N', points / 8..points / 2),
        ('S', 2..5),
        ('T', 2..6),
        ('U', 1..5),
        ('E', 2..6),
        ('Q', 1..256),
    ];
    let sizes = sizes.map(|(letter, range)| (letter, random.usize(range)));
    let listed = |letter: char| sizes.iter().find(|own| own.0 == letter).expect("it is listed").1;
    let size = |letter: char| if letter == 'G' { listed('H') + 1 } else { listed(letter) };
    let first_axis =
        |name: &str| operands.split(name).nth(1).and_then(|rest| rest.chars().next()).map(size);
    let (rows, entries) =
        (first_axis("y ").unwrap_or(0), first_axis("ids ").or(first_axis("y ")).unwrap_or(0));
    // Only an `if` round the whole product is sure to hide an infinity.
    let is_spoilt = (source.contains("sum[k](if") || source.starts_with("[i, j] = sum[k in"))
        && matches!(element, F32 | F64)
        && random.bool();
    let operands = operands.split(',').map(|operand| {
        let (name, letters) = operand.split_once(' ').expect("it has a name and sizes");
        let shape: Vec<_> = letters.chars().map(size).collect();
        let (element, range) = match element.integer_range() {
            _ if name == "ids" => ([I64, I32, Usize][random.usize(..3)], 0..=rows as i128 - 1),
            _ if name == "start" => ([I64, I32, Usize][random.usize(..3)], 0..=entries as i128),
            Some((least, most)) => (element, least..=most),
            None => (element, -2..=2),
        };
        let mut value = |_| match [(); 2].map(|()| random.i128(range.clone())) {
            [re, im] if element.is_complex() => {
                Scalar::Complex(Complex64::new(re as f64, im as f64))
            }
            [whole, _] => Scalar::Integer(whole).cast(element),
        };
        let mut values: Vec<_> = (0..shape.iter().product()).map(|n: usize| value(n)).collect();
        if name == "start" {
            values.sort_by_key(|value| value.integer());
        } else if is_spoilt && name != "m" {
            let at = random.usize(..values.len());
            values[at] = Scalar::Float(f64::INFINITY);
        }
        Operand {
            name: name.to_owned(),
            dense: Dense { element, values, shape },
            tracked: Tracked::default(),
        }
    });
    let source = ['S', 'T', 'Q']
        .into_iter()
        .fold(source.to_owned(), |text, letter| text.replace(letter, &size(letter).to_string()));
    Program { operands: operands.collect(), source, results: vec![Tracked::default(); 2] }
}
