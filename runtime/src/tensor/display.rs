//! Tensors as text. ndarray lays out the elements and shortens long axes.

use std::fmt;

use ndarray::ArrayViewD;

use crate::Element;
use crate::shape::Axis;

/// As in `f32 [Batch: 2, 3]`.
fn heading<T: Element>(axes: &[Axis], sizes: &[usize]) -> String {
    let labels =
        sizes.iter().enumerate().map(|(n, size)| match axes.get(n).and_then(|axis| axis.name) {
            Some(name) => format!("{name}: {size}"),
            None => size.to_string(),
        });
    format!("{} [{}]", T::ELEMENT_TYPE, labels.collect::<Vec<_>>().join(", "))
}

pub(super) fn write<T: Element>(
    f: &mut fmt::Formatter<'_>,
    axes: &[Axis],
    array: &ArrayViewD<'_, T>,
) -> fmt::Result {
    writeln!(f, "{}", heading::<T>(axes, array.shape()))?;
    fmt::Display::fmt(array, f)
}

pub(super) fn debug<T: Element>(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    axes: &[Axis],
    array: &ArrayViewD<'_, T>,
) -> fmt::Result {
    // `dbg!` asks for the alternate form, which would print every element.
    write!(f, "{name}({} {array})", heading::<T>(axes, array.shape()))
}
