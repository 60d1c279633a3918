//! The values that decide a size. One that comes from data is measured as soon as it is made, and
//! is then shape arithmetic like any other.

use std::collections::HashSet;

use super::Translation;
use crate::element::Element;
use crate::error::Result;
use crate::formula::Tensor;
use crate::onnx::proto;

/// The inputs that an operator takes as sizes.
fn sizes_of(operator: &str) -> &'static [usize] {
    match operator {
        "ConstantOfShape" | "Loop" | "HannWindow" | "HammingWindow" | "BlackmanWindow" => &[0],
        "Reshape" | "Expand" | "Tile" | "Pad" | "Split" | "TopK" | "DFT" => &[1],
        "Range" => &[0, 1],
        "Slice" => &[1, 2],
        "Resize" | "STFT" => &[3],
        _ => &[],
    }
}

/// Shape arithmetic passes through these.
const ARITHMETIC: [&str; 22] = [
    "Abs",
    "Add",
    "Cast",
    "Clip",
    "Concat",
    "Div",
    "Equal",
    "Gather",
    "Identity",
    "Max",
    "Min",
    "Mod",
    "Mul",
    "Neg",
    "Pad",
    "Reshape",
    "Slice",
    "Squeeze",
    "Sub",
    "Transpose",
    "Unsqueeze",
    "Where",
];

pub fn values<'g>(nodes: &[&'g proto::Node]) -> HashSet<&'g str> {
    let mut values = HashSet::new();
    for node in nodes.iter().rev() {
        let is_needed = node.output.iter().any(|name| values.contains(name.as_str()));
        if is_needed && ARITHMETIC.contains(&&node.op_type[..]) {
            values.extend(node.input.iter().map(String::as_str));
        }
        let sizes = sizes_of(&node.op_type).iter().filter_map(|&n| node.input.get(n));
        values.extend(sizes.map(String::as_str));
    }
    values
}

impl Translation<'_> {
    /// The same value, but as sizes if it has to be.
    pub(super) fn measured(&mut self, name: &str, tensor: Tensor) -> Result<Tensor> {
        let is_wanted = self.sizing.contains(name)
            && self.builder.step().is_none()
            && matches!(tensor.element(), Element::I32 | Element::I64);
        if !is_wanted || tensor.entries().is_some() || tensor.elements().is_none() {
            return Ok(tensor);
        }
        self.builder.name = name.into();
        let entries = self.builder.measure(&tensor)?;
        Ok(Tensor::table(entries, tensor.element(), &tensor.shape()).named_as(&tensor))
    }
}
