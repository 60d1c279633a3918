//! ONNX's operators, a family to a file. To add one, add a row to its family's `OPERATORS`.

mod activations;
mod arithmetic;
mod attention;
mod bits;
mod constants;
mod gather;
mod interpolate;
mod join;
mod losses;
mod normalise;
mod pad;
mod products;
mod quantised;
mod random;
mod recurrent;
mod reduce;
mod reshape;
mod resize;
mod sample;
mod scatter;
mod slice;
mod spectral;
mod transposed;
mod windows;

pub use self::normalise::{log_shares, normalised};
use crate::builder::{Builder, Value};
use crate::error::{Result, fail, quoted, require};
use crate::formula::{Expr, Tensor};
use crate::node::Node;
use crate::onnx::{self, proto};
use crate::size::shown;

type Outputs = Result<Vec<Value>>;
pub type Operator = fn(&mut Builder, &Node<'_>) -> Outputs;

/// Operators' names, the attributes that they support, and their translation.
///
/// An attribute is `name:kind`, with a kind from `KINDS`, or else `name=value|value`.
type Row = (&'static str, &'static str, Operator);

/// These have attributes, but no translation here: their graphs have nodes, so `translate` takes them itself.
const CONTROL: [(&str, &str); 3] = [
    ("If", "else_branch:graph then_branch:graph"),
    ("Loop", "body:graph"),
    (
        "Scan",
        "body:graph num_scan_inputs:int scan_input_axes:ints scan_input_directions:ints \
         scan_output_axes:ints scan_output_directions:ints",
    ),
];

/// Under their headings in the manual.
const FAMILIES: &[(&str, &[&[Row]])] = &[
    ("Arithmetic and logic", &[arithmetic::OPERATORS, bits::OPERATORS]),
    ("Activations", &[activations::OPERATORS]),
    ("Normalisation", &[normalise::OPERATORS]),
    ("Products", &[products::OPERATORS, attention::OPERATORS]),
    ("Recurrence", &[recurrent::OPERATORS]),
    ("Quantised", &[quantised::OPERATORS]),
    ("Windows", &[windows::OPERATORS, transposed::OPERATORS]),
    ("Sampling", &[resize::OPERATORS, sample::OPERATORS]),
    ("Signals", &[spectral::OPERATORS]),
    ("Losses", &[losses::OPERATORS]),
    ("Reductions", &[reduce::OPERATORS]),
    ("Layout", &[join::OPERATORS, pad::OPERATORS, reshape::OPERATORS, slice::OPERATORS]),
    ("Indexing", &[gather::OPERATORS, scatter::OPERATORS]),
    ("Values", &[constants::OPERATORS]),
    ("Random", &[random::OPERATORS]),
];

/// By their numbers in ONNX.
const KINDS: [&str; 9] =
    ["", "float", "int", "string", "tensor", "graph", "floats", "ints", "strings"];

/// The node's operator, unless it holds graphs, or all that is unsupported about it.
pub fn find(node: &proto::Node) -> std::result::Result<Option<Operator>, Vec<String>> {
    if !onnx::is_standard(&node.domain) {
        return Err(vec![format!(
            "operators of the domain {} are not supported",
            quoted(&node.domain)
        )]);
    }
    let plain = FAMILIES
        .iter()
        .flat_map(|family| family.1)
        .copied()
        .flatten()
        .map(|&(names, supported, operator)| (names, supported, Some(operator)));
    let mut rows = plain.chain(CONTROL.map(|(name, supported)| (name, supported, None)));
    let row = rows.find(|row| row.0.split(' ').any(|name| name == node.op_type));
    let (_, supported, operator) =
        row.ok_or_else(|| vec!["the operator is not supported".to_owned()])?;
    let faults: Vec<_> =
        node.attribute.iter().filter_map(|attribute| fault_of(attribute, supported)).collect();
    if faults.is_empty() { Ok(operator) } else { Err(faults) }
}

fn fault_of(attribute: &proto::Attribute, supported: &str) -> Option<String> {
    let (name, kind) = (quoted(&attribute.name), KINDS.get(attribute.kind as usize).copied());
    let mut rules =
        supported.split(' ').filter_map(|entry| Some(entry.split_at(entry.find([':', '='])?)));
    let Some((_, rule)) = rules.find(|rule| rule.0 == attribute.name) else {
        return Some(format!("attribute {name} is not supported"));
    };
    let value = match (rule.split_at(1), kind) {
        ((":", wanted), _) => {
            return (kind != Some(wanted))
                .then(|| format!("attribute {name} should be of the kind `{wanted}`"));
        }
        (_, Some("int")) => attribute.i.to_string(),
        _ => String::from_utf8_lossy(&attribute.s).into_owned(),
    };
    let is_listed = rule[1..]
        .split('|')
        .any(|listed| listed == value && (kind == Some("int")) == listed.parse::<i64>().is_ok());
    (!is_listed).then(|| format!("attribute {name} = {} is not supported", quoted(&value)))
}

fn one(tensor: Tensor) -> Outputs {
    Ok(vec![tensor.into()])
}

/// An axis that may count from the end.
pub fn axis(number: i64, rank: usize) -> Result<usize> {
    match usize::try_from(if number < 0 { number + rank as i64 } else { number }) {
        Ok(axis) if axis < rank => Ok(axis),
        _ => fail!("there is no axis {number} among {rank}"),
    }
}

fn distinct_axes(numbers: &[i64], rank: usize) -> Result<Vec<usize>> {
    let axes = numbers.iter().map(|&number| axis(number, rank)).collect::<Result<Vec<_>>>()?;
    require!(
        (0..axes.len()).all(|n| !axes[..n].contains(&axes[n])),
        "its axes {numbers:?} repeat one"
    );
    Ok(axes)
}

fn require_rank(tensor: &Tensor, ranks: impl std::ops::RangeBounds<usize>) -> Result<()> {
    require!(
        ranks.contains(&tensor.rank()),
        "an input of shape {} has the wrong rank",
        shown(&tensor.shape())
    );
    Ok(())
}

/// A formula of several steps on each float of input 0, worked out in a wide type.
fn map_widened(
    builder: &mut Builder,
    node: &Node<'_>,
    formula: impl FnOnce(&Expr) -> Expr,
) -> Outputs {
    let x = builder.view(node.floats(0)?);
    one(x.map(|narrow| formula(&narrow.cast(narrow.element.widened())).cast(narrow.element)))
}

/// The element of a tensor that has only one.
pub fn scalar(builder: &mut Builder, tensor: &Tensor) -> Result<Expr> {
    require!(
        tensor.shape().iter().all(|size| size.is(1)),
        "an input of shape {} should be a scalar",
        shown(&tensor.shape())
    );
    Ok(builder.view(tensor).at(&vec![Expr::size(0); tensor.rank()]))
}

/// `SNAPSHOTS=overwrite` rewrites the manual's table.
#[cfg(test)]
#[test]
fn the_manual_lists_every_operator() {
    let names = |rows: &[&[Row]]| rows.concat().iter().flat_map(|row| row.0.split(' ')).collect();
    let families = FAMILIES.iter().map(|&(heading, rows)| (heading, names(rows)));
    let lines = families.chain([("Control", CONTROL.map(|row| row.0).to_vec())]).map(
        |(heading, mut names)| {
            names.sort_unstable();
            format!("| {heading} | {} |\n", names.join(", "))
        },
    );
    let (table, path) =
        (lines.collect::<String>(), concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/import.md"));
    let (manual, heading) =
        (std::fs::read_to_string(path).unwrap(), "| Family | Operators |\n|---|---|\n");
    let (before, rest) = manual.split_once(heading).unwrap();
    let current = format!("{before}{heading}{table}\n{}", rest.split_once("\n\n").unwrap().1);
    match std::env::var("SNAPSHOTS").is_ok_and(|mode| mode == "overwrite") {
        true => std::fs::write(path, current).unwrap(),
        false => assert!(current == manual, "the table should be:\n{table}"),
    }
}
