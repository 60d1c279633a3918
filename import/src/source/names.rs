//! Identifiers for the graph's names, whatever they hold.

use std::collections::{HashMap, HashSet};

use heck::{ToSnakeCase, ToUpperCamelCase};

use crate::formula::Definition;
use crate::program::{Origin, Program};

const LONGEST: usize = 56;

/// Rust's keywords, and what the module or a block gives a meaning.
const RESERVED: &str = "\
    abstract as async await become box break const continue crate do dyn else enum extern false \
    final fn for gen grad if impl in let loop macro match mod move mut override priv pub ref \
    return self static struct super trait true try type typeof unsafe unsized use virtual where \
    while yield \
    bf16 bool device draw draws drop f16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 usize weights \
    AsRef AtomicI64 Ordering Clone Copy Cpu D Debug Default Device Dyn E Eq Err Error Fixed INF Model None Ok \
    Option PI PartialEq Path Result Self Send Sized Some Sync Tensor Weights";

pub struct Names {
    /// For each variable: a field of the model, a parameter or a local.
    pub variables: Vec<String>,
    /// For each symbol: the variable with its size, and its dim if it has a name.
    pub sizes: Vec<String>,
    pub dims: Vec<Option<String>>,
    /// Each identifier in use, and the last number that was put after it.
    taken: HashMap<String, usize>,
}

/// The name with a space for each character that is no ASCII letter or digit.
fn words(name: &str) -> String {
    name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { ' ' }).collect()
}

/// The end of a name, which says the most, starting with a letter.
fn shortened(name: &str, fallback: &str) -> String {
    let mut end = &name[name.len().saturating_sub(LONGEST)..];
    if end.len() < name.len() {
        end = end.split_once('_').map_or(end, |(_, words)| words);
    }
    match end.chars().next() {
        None => fallback.to_owned(),
        Some(first) if first.is_ascii_digit() => format!(
            "{fallback}{}{end}",
            if fallback.starts_with(char::is_lowercase) { "_" } else { "" }
        ),
        _ => end.to_owned(),
    }
}

/// `/encoder/layer.3/attention/query/Add_output_0` as `layer.3 query Add`.
fn telling_parts(name: &str) -> String {
    let name = name.replace("_output_0", "");
    let parts: Vec<_> = name.split('/').collect();
    let (outer, last) = parts.split_at(parts.len().saturating_sub(2));
    let numbered =
        outer.iter().rfind(|part| part.ends_with(|letter: char| letter.is_ascii_digit()));
    let is_repeated = |part: &&&str| last[0].starts_with(**part);
    numbered
        .filter(|part| !is_repeated(part))
        .into_iter()
        .chain(last)
        .copied()
        .collect::<Vec<_>>()
        .join(" ")
}

impl Names {
    pub fn new(program: &Program) -> Self {
        let taken = RESERVED
            .split_whitespace()
            .chain(Definition::ALL.map(Definition::name))
            .map(|word| (word.to_owned(), 1))
            .collect();
        let mut names = Self {
            variables: vec![String::new(); program.variables.len()],
            sizes: Vec::new(),
            dims: Vec::new(),
            taken,
        };
        // What a caller sees is named first, and so keeps its spelling.
        let outputs: HashSet<_> = program.outputs.iter().collect();
        let is_seen = |n: &usize| {
            outputs.contains(n) || matches!(program.variables[*n].origin, Origin::Input)
        };
        let (seen, hidden): (Vec<_>, Vec<_>) = (0..program.variables.len()).partition(is_seen);
        for n in seen.into_iter().chain(hidden) {
            let variable = &program.variables[n];
            // A packed weight hides its source.
            if let Origin::Prepared(statement) = &variable.origin
                && let Some(source) = statement.body.variable()
                && program.variables[source].name == variable.name
            {
                names.variables[n] = names.variables[source].clone();
                continue;
            }
            let name = match variable.origin {
                Origin::Unused => continue,
                Origin::Input | Origin::Weight(_) => variable.name.to_string(),
                _ => telling_parts(&variable.name),
            };
            names.variables[n] =
                names.claim(shortened(&words(&name).to_snake_case(), "value"), "_");
        }
        for symbol in &program.symbols {
            let name = shortened(&words(symbol).to_snake_case(), "size");
            let dim = (!symbol.is_empty()).then(|| names.claim(name.to_upper_camel_case(), ""));
            // A letter is left for the index.
            let size = names.claim(if name.len() == 1 { name + "_size" } else { name }, "_");
            names.sizes.push(size);
            names.dims.push(dim);
        }
        names
    }

    fn claim(&mut self, wanted: String, separator: &str) -> String {
        let mut name = wanted.clone();
        while self.is_taken(&name) {
            let count =
                self.taken.entry(wanted.clone()).and_modify(|count| *count += 1).or_insert(2);
            name = format!("{wanted}{separator}{count}");
        }
        self.taken.insert(name.clone(), 1);
        name
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.taken.contains_key(name)
    }
}
