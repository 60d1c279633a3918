//! The operands of a long block, which go on the heap. In a dev build each would otherwise take
//! over a kilobyte of the caller's stack frame.

use super::Input;

/// What `describe` makes of an operand, whose temporaries stay in a frame of their own.
#[inline(never)]
pub fn boxed<'a, O: ?Sized, T>(
    operand: &'a O,
    describe: impl FnOnce(&'a O) -> (Input<'a>, T),
) -> (Box<Input<'a>>, T) {
    let (input, ty) = describe(operand);
    (Box::new(input), ty)
}

pub fn unboxed<'a, const N: usize>(inputs: [Box<Input<'a>>; N]) -> Vec<Input<'a>> {
    inputs.into_iter().map(|input| *input).collect()
}
