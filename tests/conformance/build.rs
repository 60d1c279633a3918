//! Writes each reference case in `$INDICIAL_REFERENCE` as a call of the real macro.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;

fn main() {
    println!("cargo::rerun-if-env-changed=INDICIAL_REFERENCE");
    println!("cargo::rustc-check-cfg=cfg(has_reference)");
    let folder = std::env::var_os("INDICIAL_REFERENCE").map(PathBuf::from);
    if folder.is_some() {
        println!("cargo::rustc-cfg=has_reference");
    }
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    for (name, write) in [("einsum", einsum as fn(&Value) -> String), ("paths", path)] {
        let cases = folder.iter().flat_map(|folder| read(&folder.join(format!("{name}.jsonl"))));
        let cases: Vec<_> =
            cases.map(|case| format!("({}, || {{ {} }})", case["id"], write(&case))).collect();
        std::fs::write(out.join(format!("{name}.rs")), format!("&[{}]", cases.join(",\n")))
            .expect("OUT_DIR is writable");
    }
}

fn read(file: &Path) -> Vec<Value> {
    println!("cargo::rerun-if-changed={}", file.display());
    let text = std::fs::read_to_string(file)
        .unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display()));
    text.lines().map(|line| serde_json::from_str(line).expect("each line is a case")).collect()
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn inputs(case: &Value) -> Vec<&str> {
    case["inputs"].as_array().expect("a list").iter().filter_map(Value::as_str).collect()
}

/// Statements that make the operands with `make`, and the block that contracts them.
fn block(case: &Value, make: &str) -> (String, String) {
    let inputs = inputs(case);
    let output = case["output"].as_str().expect("a string");
    let (mut operands, mut factors) = (String::new(), Vec::new());
    for (n, input) in inputs.iter().enumerate() {
        let sizes = list(input.chars().map(|index| &case["sizes"][index.to_string()]));
        let _ = write!(operands, "let x{n} = {make}({n}, &[{sizes}]); ");
        factors.push(format!("x{n}[{}]", list(input.chars())));
    }
    // Only an index that no product repeats needs its sum written out.
    let all = inputs.concat();
    let lone = list(
        all.chars().filter(|&index| !output.contains(index) && all.matches(index).count() == 1),
    );
    let product = factors.join(" * ");
    let value = if lone.is_empty() { product } else { format!("sum[{lone}]({product})") };
    (operands, format!("[{}] = {value}", list(output.chars())))
}

fn einsum(case: &Value) -> String {
    let (operands, block) = block(case, "operand");
    let inputs = inputs(case);
    let equation = format!("{}->{}", inputs.join(","), case["output"].as_str().expect("a string"));
    let views = list((0..inputs.len()).map(|n| format!("x{n}.view().into_dyn()")));
    let at_run_time =
        format!("indicial::einsum({equation:?}, &[{views}]).unwrap().into_iter().collect()");
    format!(
        "{operands} ([indicial::tensor!({block}).to_vec(), {at_run_time}], {:?})",
        case["expected"].to_string()
    )
}

fn path(case: &Value) -> String {
    let (operands, block) = block(case, "shaped");
    format!("{operands} (indicial::explain!({block}), {})", case["best"])
}
