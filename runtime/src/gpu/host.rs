//! Elements in main memory, to and from the bytes of a buffer.

use half::{bf16, f16};
use indicial_ir::ElementType;

use crate::arguments::{Input, read_integer};
use crate::error::Result;
use crate::memory::cannot_allocate;
use indicial_compiler::gpu::shader::Ty;

const _: () = assert!(cfg!(target_endian = "little"), "GPUs are little-endian");

/// Gives `visit` the start and the bytes of each run of `input`'s elements within `shape`, in
/// row-major order. Unless `merges`, a run is one element.
fn for_each_run(
    input: &Input<'_>,
    shape: &[usize],
    merges: bool,
    visit: &mut dyn FnMut(*mut u8, usize),
) {
    fn walk(
        at: *mut u8,
        axes: &[(usize, isize)],
        run: usize,
        visit: &mut dyn FnMut(*mut u8, usize),
    ) {
        match axes {
            [] => visit(at, run),
            [(size, step), inner @ ..] => (0..*size)
                .for_each(|n| walk(at.wrapping_offset(n as isize * step), inner, run, visit)),
        }
    }
    assert!(
        shape.len() == input.rank()
            && shape.iter().zip(input.shape()).all(|(part, whole)| part <= whole)
    );
    let mut run = input.element().bytes();
    let axes = shape.iter().zip(input.strides()).filter(|axis| *axis.0 > 1);
    let mut axes: Vec<_> = axes.map(|(&size, &stride)| (size, stride * run as isize)).collect();
    while let Some((size, _)) = axes.pop_if(|(_, step)| merges && *step == run as isize) {
        run *= size;
    }
    if !shape.contains(&0) {
        walk(input.start(), &axes, run, visit);
    }
}

/// Whether the type is stored as wider than it is.
fn is_widened(element: ElementType, stored: Ty) -> bool {
    element.bytes() < stored.bytes()
}

/// The elements of `input` that are within `shape`, in row-major order and as the `stored` type.
pub fn encode(input: &Input<'_>, shape: &[usize], stored: Ty) -> Result<Vec<u8>> {
    let (element, mut bytes) = (input.element(), Vec::new());
    let count = shape.iter().product::<usize>() * element.bytes().max(stored.bytes());
    // With room for the padding that a buffer needs.
    bytes
        .try_reserve_exact(count + super::driver::GRAIN)
        .map_err(|_| cannot_allocate("a copy", shape, element))?;
    let widens = is_widened(element, stored);
    for_each_run(input, shape, !widens, &mut |at, length| {
        // SAFETY: by invariant 1 of `Input`, the run is initialised elements of this type.
        unsafe {
            match element {
                _ if !widens => bytes.extend_from_slice(std::slice::from_raw_parts(at, length)),
                ElementType::F16 => bytes.extend(at.cast::<f16>().read().to_f32().to_le_bytes()),
                ElementType::Bf16 => bytes.extend(at.cast::<bf16>().read().to_f32().to_le_bytes()),
                ElementType::Bool => bytes.extend(u32::from(at.read()).to_le_bytes()),
                _ => bytes.extend(&read_integer(element, at).to_le_bytes()[..stored.bytes()]),
            }
        }
    });
    Ok(bytes)
}

/// Panics unless `output` is writable and the `pages` hold all its elements, each of them whole.
pub fn decode<'a>(mut pages: impl Iterator<Item = &'a [u8]>, stored: Ty, output: &Input<'_>) {
    assert!(output.is_writable(), "a copy is borrowed mutably");
    let element = output.element();
    let mut page: &[u8] = &[];
    let mut take = |most: usize| {
        if page.is_empty() {
            page = pages.next().expect("the pages have every element");
        }
        page.split_off(..most.min(page.len())).expect("it is no more than there is")
    };
    if !is_widened(element, stored) {
        return for_each_run(output, output.shape(), true, &mut |at, length| {
            let mut done = 0;
            while done < length {
                let taken = take(length - done);
                // SAFETY: by invariant 2 of `Input` nothing else borrows the run, and any bytes are
                // values of a type that is not widened.
                unsafe { at.add(done).copy_from_nonoverlapping(taken.as_ptr(), taken.len()) };
                done += taken.len();
            }
        });
    }
    for_each_run(output, output.shape(), false, &mut |at, length| {
        let word: [u8; 4] = take(4).try_into().expect("a short type is widened to a word");
        let float = f32::from_le_bytes(word);
        // SAFETY: as above, and each arm writes a value of its type.
        unsafe {
            match element {
                ElementType::F16 => at.cast::<f16>().write(f16::from_f32(float)),
                ElementType::Bf16 => at.cast::<bf16>().write(bf16::from_f32(float)),
                ElementType::Bool => at.cast::<bool>().write(word[0] != 0),
                _ => at.copy_from_nonoverlapping(word.as_ptr(), length),
            }
        }
    });
}
