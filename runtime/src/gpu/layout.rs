//! How a call's operands lie on the GPU, or will once they are copied there.

use indicial_compiler::gpu::Layout;
use indicial_compiler::graph::row_major;

use crate::arguments::Input;

pub fn layouts(operands: &[Input<'_>]) -> Vec<Layout> {
    let each = operands.iter().map(|input| {
        let offset = input.offset();
        if input.buffer().is_some() {
            let strides = input.strides().iter().map(|&stride| stride as i64).collect();
            return Layout { offset, strides, is_parameter: false };
        }
        let shape = copied_shape(input);
        let strides = row_major(&shape, 1)
            .into_iter()
            .zip(shape)
            .map(|(stride, size)| stride * i64::from(size > 1));
        Layout {
            offset,
            strides: strides.collect(),
            is_parameter: input.rank() == 0 && !input.is_writable(),
        }
    });
    each.collect()
}

/// The shape of an operand in main memory, with each broadcast axis held once.
pub fn copied_shape(input: &Input<'_>) -> Vec<usize> {
    let axes = input.shape().iter().zip(input.strides());
    axes.map(|(&size, &stride)| if stride == 0 { size.min(1) } else { size }).collect()
}
