//! Products of a matrix in some quantised format, put together at random from the ways that formats
//! differ. Their sums are whole numbers that an `f32` holds, so all must agree exactly.

use std::ops::RangeInclusive;

use fastrand::Rng;
use indicial::ElementType::{self, Bf16, F16, F32, I8, I16, U8, U16, U32};

use super::{Operand, Program};
use crate::dense::Dense;
use crate::scalar::Scalar;
use crate::tracked::Tracked;

/// How the codes are stored: their element, how many share one, and the code at `h` in the element `W`.
const FORMATS: [(ElementType, usize, &str); 16] = [
    (I8, 1, "W"),
    (I8, 1, "W"),
    (U8, 1, "W"),
    (I8, 1, "(W >> 2)"),
    (U8, 1, "(W / 3)"),
    (U8, 2, "(W >> 4 * h & 15)"),
    (U8, 2, "(if h == 0 { W & 15 } else { W >> 4 })"),
    (U8, 2, "(if h == 0 { W as i8 >> 4 } else { (W & 7) as i8 })"),
    (I8, 2, "(W << 4 * h >> 4)"),
    (U8, 4, "(W >> 2 * h & 3)"),
    (U8, 2, "table[W >> 4 * h & 15]"),
    (U8, 4, "table[W >> 2 * h & 3]"),
    (U32, 8, "(W >> 4 * h & 15)"),
    (U32, 4, "((W >> 8 * h) as i8)"),
    (I16, 1, "W"),
    (U16, 1, "W"),
];

fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

struct Operands<'a> {
    random: &'a mut Rng,
    all: Vec<Operand>,
    /// Whether some hold only the ends of their range, at which an instruction may saturate.
    has_extremes: bool,
}

impl Operands<'_> {
    fn add(
        &mut self,
        name: &str,
        element: ElementType,
        shape: &[usize],
        range: Option<RangeInclusive<i128>>,
    ) {
        let range = range.or(element.integer_range().map(|own| own.0..=own.1)).unwrap_or(-2..=2);
        let end = pick(self.random, &[None, Some(*range.start()), Some(*range.end())])
            .filter(|_| self.has_extremes);
        let value = |_: usize| {
            Scalar::Integer(end.unwrap_or_else(|| self.random.i128(range.clone()))).cast(element)
        };
        let values = (0..shape.iter().product()).map(value).collect();
        let dense = Dense { element, values, shape: shape.to_vec() };
        self.all.push(Operand { name: name.to_owned(), dense, tracked: Tracked::default() });
    }
}

/// A product of about so many `points`.
pub fn quantised(random: &mut Rng, points: usize) -> Program {
    let (mut element, mut codes, mut code) = pick(random, &FORMATS);
    let is_long = element.bytes() == 2;
    let form = if is_long { 0 } else { random.usize(..7) };
    if form == 6 {
        (element, codes, code) = (pick(random, &[Bf16, Bf16, F16, F32]), 1, "W");
    }
    let block = if form == 0 || form == 6 {
        random.usize(2..300)
    } else {
        pick(random, &[32, 32, 32, 16, 8, 64, 12, 6])
    };
    let (bytes, rows) =
        (block.div_ceil(codes), pick(random, &[1, 1, 1, 2, 3, 4, 5, 7, 13, 26, 50]));
    let blocks = if form == 0 || form == 6 {
        pick(random, &[1, 1, 1, 3])
    } else {
        pick(random, &[5, 8, 9, 16, 18, 21, 33])
    };
    let (block, depth) = (bytes * codes, bytes * codes * blocks);
    let columns = random.usize(1..=(points / (rows * depth)).clamp(2, 80));

    let has_extremes = (depth <= 256 || form == 0) && random.u8(..4) == 0;
    let mut operands = Operands { random, all: Vec::new(), has_extremes };
    let fields = 4 / element.bytes();
    let (w, shape): (_, &[usize]) = match operands.random.usize(..6) {
        0 => ("w[g, r, o]", &[blocks, bytes, columns]),
        1 => ("w[o, g, r + 2]", &[columns, blocks, bytes + 2]),
        2 => ("w[o, (g, r)]", &[columns, blocks * bytes]),
        3 if bytes.is_multiple_of(fields) => {
            ("w[g, q, o, s]", &[blocks, bytes / fields, columns, fields])
        }
        _ => ("w[o, g, r]", &[columns, blocks, bytes]),
    };
    operands.add("w", element, shape, None);
    let random = &mut *operands.random;
    let is_flat = w == "w[o, (g, r)]" && random.bool();
    let mut code = code.replace('W', w);
    let x = match codes {
        _ if is_flat => {
            code = code
                .replace(w, &format!("w[o, (r + {block} * g) / {codes}]"))
                .replace(" h", &format!(" (r % {codes})"));
            "x[t, (g, r)]"
        }
        1 => "x[t, (g, r)]",
        _ => pick(random, &["x[t, (g, h, r)]", "x[t, (g, r, h)]"]),
    };
    let zero = pick(random, &["", "", " - 8", " - zero[o, g] as TYPE", " + zero[o, 0] as TYPE"]);
    let zero = if form == 6 { "" } else { zero };
    let [whole, float] =
        ["i32", "f32"].map(|ty| format!("({code} as {ty}{})", zero.replace("TYPE", ty)));
    let other = format!("({x} as i32{})", pick(random, &["", "", "", " - 3"]));
    let inner = if codes > 1 && !is_flat { "r, h" } else { "r" };
    let block_sum = format!("sum[{inner}]({whole} * {other}) as f32");
    let body = match form {
        0 => format!("sum[g, {inner}]({whole} * {other})"),
        1 | 2 => format!("sum[g](scale[o, g] as f32 * step[t, g] * {block_sum})"),
        3 => format!("sum[g](scale[o, g] as f32 * {block_sum} + zero[o, g] as f32 * step[t, g])"),
        4 => format!("sum[g, {inner}]({x} as f32 * {float} * scale[o, g] as f32)"),
        5 => format!("sum[g, {inner}]({x} as f32 * ({float} * scale[o, g] as f32))"),
        _ => format!("sum[g, r]({x} as f32 * {float})"),
    };
    let of_x = match form {
        0 => pick(random, &[I8, I8, U8, I16]),
        1..4 => I8,
        4 | 5 => pick(random, &[F32, F32, F16]),
        _ => pick(random, &[element, element, F32]),
    };
    let (of_scale, of_table, result) = (
        pick(random, &[F16, F32]),
        pick(random, &[I8, U8]),
        pick(random, &["t, o", "t, o", "o, t"]),
    );
    operands.add("x", of_x, &[rows, depth], None);
    operands.add("scale", of_scale, &[columns, blocks], Some(-1..=1));
    operands.add("step", F32, &[rows, blocks], Some(-1..=1));
    operands.add("zero", U8, &[columns, blocks], Some(0..=15));
    operands.add("table", of_table, &[if codes == 2 { 16 } else { 4 }], None);
    let sizes = if is_flat {
        format!("r = {block}")
    } else if codes > 1 {
        format!("r = {bytes}, h = {codes}")
    } else {
        format!("r = {bytes}")
    };
    let mut source = format!("<g = {blocks}, {sizes}> [{result}] = {body}");
    if w.ends_with("s]") {
        source = source
            .replace(&format!("r = {bytes}"), &format!("q = {}, s = {fields}", bytes / fields));
        source = [" r]", " r)", " r,", "[r]", "[r,"]
            .iter()
            .fold(source, |text, own| text.replace(own, &own.replace('r', "q, s")));
    }
    Program { source, operands: operands.all, results: vec![Tracked::default()] }
}
