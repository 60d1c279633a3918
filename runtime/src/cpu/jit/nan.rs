//! Whether a block of a `min` or `max` GEMM can meet a NaN.
//!
//! Keeping a NaN doubles the cost of such a reduction, and one pass over the two matrices usually shows
//! that there is none to keep.

use std::ops::Add;

use indicial_ir::Function;

use crate::cpu::isa::vectorised;
use crate::cpu::{Block, Slot};
use indicial_compiler::cpu::program::{Microkernel, Operation, Sink};
use indicial_compiler::graph::{ComputeType, Primitive, Reduction};

/// With fewer rows or lanes, the pass costs more than it saves.
const LEAST_LENGTH: usize = 16;

pub struct NanTest {
    function: Function,
    ty: ComputeType,
}

impl NanTest {
    /// If the microkernel reduces one arithmetic operation on its two matrices.
    pub fn of(microkernel: &Microkernel) -> Option<Self> {
        let [_, _, last] = &microkernel.instructions[..] else { return None };
        let Operation::Apply(Primitive::Function(function)) = last.operation else { return None };
        (matches!(function, Function::Add | Function::Sub | Function::Mul)
            && matches!(microkernel.sink, Sink::ReduceRows(Reduction::Min | Reduction::Max))
            && last.ty.is_float())
        .then_some(Self { function, ty: last.ty })
    }

    pub fn is_of_sum(&self) -> bool {
        self.function == Function::Add
    }

    /// # Safety
    ///
    /// As for `Compiled::multiply`, and the block's steps in depth are even.
    pub unsafe fn rules_out_nan(&self, block: &Block) -> bool {
        if block.rows.min(block.lanes) < LEAST_LENGTH {
            return false;
        }
        // SAFETY: each plane is one matrix of the block.
        let (first, second) = unsafe {
            (
                self.total(block.a, block.rows, block.depth),
                self.total(block.b, block.depth, block.lanes),
            )
        };
        // A total is finite if every term is, and infinite only if no term has the other infinity.
        match self.function {
            Function::Add => !(first + second).is_nan(),
            Function::Sub => !(first - second).is_nan(),
            _ => first.is_finite() && second.is_finite(),
        }
    }

    /// NaN if the plane has no contiguous direction.
    unsafe fn total(&self, plane: Slot, rows: usize, lanes: usize) -> f64 {
        let sum = if self.ty == ComputeType::F32 { summer::<f32>() } else { summer::<f64>() };
        let (unit, mut total) = (self.ty.bytes() as i64, f64::NAN);
        // SAFETY: the caller vouches for the plane, and the lanes passed are contiguous.
        unsafe {
            if plane.lane == unit {
                sum(plane, rows, lanes, &raw mut total);
            } else if plane.row == unit {
                sum(Slot::new(plane.at, plane.lane, unit), lanes, rows, &raw mut total);
            }
        }
        total
    }
}

trait Term: Copy + Default + Add<Output = Self> + Into<f64> {}

impl Term for f32 {}
impl Term for f64 {}

fn summer<T: Term>() -> unsafe fn(Slot, usize, usize, *mut f64) {
    vectorised!(<T: Term> |plane: Slot, rows: usize, lanes: usize, total: *mut f64| {
        let (mut totals, mut rest) = ([T::default(); 32], T::default());
        for row in 0..rows {
            let terms = std::slice::from_raw_parts(plane.moved(row, 0).at.cast::<T>(), lanes);
            let (chunks, tail) = terms.as_chunks::<32>();
            for chunk in chunks {
                totals = std::array::from_fn(|lane| totals[lane] + chunk[lane]);
            }
            rest = rest + tail.iter().fold(T::default(), |sum, &term| sum + term);
        }
        total.write(totals.into_iter().fold(rest, T::add).into());
    })
}
