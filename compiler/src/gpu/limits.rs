//! What a device can do, and how it stores each element type.

use indicial_ir::ElementType;

use super::shader::{Factor, Ty};
use crate::error::Result;
use crate::{Error, element_count};

/// Kernels count elements, points and cubes in 31 bits.
pub const MOST_COUNTED: usize = i32::MAX as usize - (1 << 16);

/// The most buffers of one tensor. Each takes a binding in every kernel that uses the tensor.
const MOST_PAGES: usize = 4;

#[derive(Clone)]
pub struct Limits {
    pub name: String,
    /// Those beyond `Bool` and the 32-bit ones.
    pub types: Vec<Ty>,
    /// Whether its compiler keeps IEEE 754's rules, and its maths functions are accurate.
    pub has_strict_floats: bool,
    /// For `f32`. A device with strict floats has them for `f64` too.
    pub has_float_atomics: bool,
    pub tensor_cores: Vec<Factor>,
    /// Whether plain code stands in for them, which lets any device test their kernels.
    pub emulates_tensor_cores: bool,
    pub bindings: usize,
    /// Of the largest buffer, and so of each full page of a larger tensor.
    pub buffer_bytes: usize,
    pub shared_bytes: usize,
    /// The shared memory with which two cubes still fit one multiprocessor.
    pub resident_bytes: usize,
    /// How many neighbouring threads can exchange values directly: 1 if none can.
    pub plane: usize,
    /// The most operations of one launch, where a longer one would trip the watchdog of a display.
    pub most_work: Option<usize>,
    /// The fewest terms in all for which a product's tiles are worth timing, if any are.
    pub least_timed: Option<u64>,
    /// How many turns all the loops of one thread may make, if they are cut short beyond that.
    pub turns: Option<usize>,
}

impl Limits {
    pub fn has(&self, ty: Ty) -> bool {
        ty.bytes() == 4 || self.types.contains(&ty)
    }

    pub fn adds_atomically(&self, float: Ty) -> bool {
        self.has_float_atomics && (float == Ty::F32 || self.has_strict_floats && self.has(float))
    }

    /// The type of an element in memory, or of each part of a complex one. Shaders cannot write
    /// less than they can address, so short types are widened.
    pub fn stored(&self, element: ElementType) -> Ty {
        match element {
            ElementType::F16 if self.has(Ty::F16) => Ty::F16,
            ElementType::Bf16 if self.has(Ty::Bf16) => Ty::Bf16,
            _ => widened(element),
        }
    }

    pub fn element_bytes(&self, element: ElementType) -> usize {
        self.stored(element).bytes() * if element.is_complex() { 2 } else { 1 }
    }

    /// The size of a tensor, or why `what` cannot be stored.
    pub fn bytes(&self, what: &str, element: ElementType, shape: &[usize]) -> Result<usize> {
        self.require(self.stored(element))?;
        let in_page = self.buffer_bytes / self.element_bytes(element);
        let most = in_page.saturating_mul(MOST_PAGES).min(MOST_COUNTED);
        match element_count(shape).filter(|&count| count <= most) {
            Some(count) => Ok(count * self.element_bytes(element)),
            None => Err(Error::new(format_args!(
                "cannot allocate {what}: shape {shape:?} of `{element}` is too large for {}, \
                 where a tensor holds at most {most} such elements",
                self.name
            ))),
        }
    }

    /// The number of the page that holds an element.
    pub fn page_of(&self, element: ElementType, index: usize) -> usize {
        index / (self.buffer_bytes / self.element_bytes(element))
    }

    /// Integers of 64 bits are no obstacle: two words stand in for them.
    pub fn require(&self, ty: Ty) -> Result<()> {
        if ty == Ty::F64 && !self.has(ty) { Err(self.lacks("`f64`")) } else { Ok(()) }
    }

    pub fn lacks(&self, what: &str) -> Error {
        Error::new(format_args!("{} does not support {what}", self.name))
    }
}

/// The type of 32 or 64 bits that holds an element, or each part of a complex one.
pub fn widened(element: ElementType) -> Ty {
    use ElementType::*;
    match element {
        F32 | F16 | Bf16 | ComplexF32 => Ty::F32,
        F64 | ComplexF64 => Ty::F64,
        I8 | U8 | I16 | U16 | I32 => Ty::I32,
        U32 | Bool => Ty::U32,
        I64 => Ty::I64,
        _ => Ty::U64,
    }
}
