//! Spells some of a program's built-ins as calls of formulas that mean the same.

use fastrand::Rng;

use super::Program;

pub const FORMULAS: &str = "
    fn same(x) { let y = x; y }
    fn my_abs(x) { abs(same!(x)) }
    fn my_tanh(x) { tanh(x) }
    fn my_max(a, b) { max(a, b) }
    fn my_min(a, b) { let mut least = a; least[] min= b; least }
    fn along_sum[i](x[i]) { sum[k](x[k]) }
    fn along_max[i](x[i]) { max[i](same!(x[i])) }
    fn along_any[i](x[i]) { any[i](x[i]) }
    fn along_cumsum[i](x[i]) -> [i] { cumsum[i](x[i]) }
    fn along_softmax[j](x[j]) -> [j] { let p[i] = softmax[i](x[i]); p[j] }
";

pub fn with_calls(program: &Program, random: &mut Rng) -> Program {
    let (mut source, mut rest) = (String::new(), program.source.as_str());
    while !rest.is_empty() {
        let length =
            rest.find(|own: char| !own.is_alphanumeric() && own != '_').unwrap_or(rest.len());
        let (word, after) = rest.split_at(length.max(1));
        let prefix = match after.as_bytes() {
            [b'(', ..] => "my_",
            [b'[', _, b']', b'(', ..] => "along_",
            _ => "",
        };
        let is_called =
            !prefix.is_empty() && FORMULAS.contains(&format!("fn {prefix}{word}{}", &after[..1]));
        source += &if is_called && random.u8(..4) > 0 {
            format!("{prefix}{word}!")
        } else {
            word.to_owned()
        };
        rest = after;
    }
    Program { source, ..program.clone() }
}
