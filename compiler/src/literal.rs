//! Indices, loops and positions of known sizes, for the passes that rewrite a bound block.

use indicial_ir::{Builder, IndexId, Position};

pub fn index(builder: &mut Builder, name: &str, size: usize) -> IndexId {
    let size = builder.sizes.literal(size as i128);
    builder.index(name, size)
}

/// An index for each axis.
pub fn axes(builder: &mut Builder, shape: &[usize]) -> Vec<IndexId> {
    let each = shape.iter().enumerate();
    each.map(|(axis, &size)| index(builder, &format!("axis {axis}"), size)).collect()
}

pub fn open_loop(builder: &mut Builder, name: &str, steps: usize) -> IndexId {
    let index = index(builder, name, steps);
    builder.block.indices[index.get()].is_step = true;
    builder.open_loop(index, false);
    index
}

pub fn position(builder: &mut Builder, terms: &[(IndexId, usize)], offset: i128) -> Position {
    let sizes = &mut builder.sizes;
    let terms = terms.iter().map(|&(index, step)| (index, sizes.literal(step as i128))).collect();
    let offset = sizes.literal(offset);
    builder.affine_position(terms, offset)
}
