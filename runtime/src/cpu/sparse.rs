//! A short row of a sparse matrix times a vector, one entry at a time.
//!
//! Such a row fills a vector or two at most, and the gathers, the tail and the sum across the lanes
//! then cost several times what a scalar loop does.

use std::ops::{Add, Mul};

use indicial_compiler::cpu::program::{Body, Instruction, Nest, Operation, Sink};
use indicial_compiler::graph::{ComputeType, Primitive, Reduction, Scalar};
use indicial_ir::Function;

use super::{Executable, Slot};

/// A longer row is left to the microkernel.
pub const SHORT_ROW: usize = 256;

/// `output += Σ value * vector[clamp(column)]`.
pub struct SparseDot {
    /// The slots of the values, the columns and the vector.
    slots: [usize; 3],
    /// The least and the greatest column, and the bytes from one to the next.
    columns: [i128; 2],
    stride: isize,
    row: Row,
}

/// Takes the output, those three slots and the number of entries.
type Row = unsafe fn(&SparseDot, *mut u8, *mut u8, *mut u8, *mut u8, usize);

impl SparseDot {
    /// If that is what a nest computes along its lanes.
    pub fn of(nest: &Nest, executable: &Executable) -> Option<Self> {
        let Body::Microkernel(number) = nest.body else { return None };
        let microkernel = &executable.program.microkernels[number];
        let (all, product) =
            (&microkernel.instructions[..], &microkernel.instructions[microkernel.results[0]]);
        if microkernel.sink != Sink::ReduceLanes(Reduction::Sum)
            || product.operation != Operation::Apply(Function::Mul.into())
            || !nest.staged.is_empty()
            || !nest.rows.0.is_empty()
        {
            return None;
        }
        let mut factors = [0, 1].map(|n| &all[product.arguments[n]]);
        factors.sort_by_key(|own| own.arguments.len());
        let [Operation::Load(values), Operation::Gather(vector, element, false)] =
            factors.map(|own| own.operation)
        else {
            return None;
        };
        let offset =
            Some(&all[factors[1].arguments[0]]).filter(|own| own.operation == Operation::Offset)?;
        let [last, stride] = [1, 2].map(|n| constant(&all[offset.arguments[n]], &nest.constants));
        let (ids, ty, ends) = clamped_load(all, offset.arguments[0], &nest.constants)?;
        let (last, stride) = (last?, stride?.try_into().ok()?);
        let columns = ends.map(|end| end.min(last).max(0));
        let row = match product.ty {
            _ if element != product.ty.element()
                || columns[1] > ty.element().integer_range()?.1 =>
            {
                return None;
            }
            ComputeType::F32 => row_of::<f32>(ty)?,
            ComputeType::F64 => row_of::<f64>(ty)?,
            _ => return None,
        };
        Some(Self { slots: [values, ids, vector], columns, stride, row })
    }

    /// # Safety
    ///
    /// `moved` gives each of the nest's slots at the start of a row that has so many `entries`.
    #[inline(always)]
    pub unsafe fn run(&self, moved: impl Fn(usize) -> Slot, entries: usize) {
        let [values, columns, vector] = self.slots;
        // SAFETY: the function is for the types of these slots.
        unsafe {
            (self.row)(
                self,
                moved(0).at,
                moved(values).at,
                moved(columns).at,
                moved(vector).at,
                entries,
            )
        }
    }
}

fn constant(instruction: &Instruction, constants: &[Scalar]) -> Option<i128> {
    let Operation::Constant(number) = instruction.operation else { return None };
    constants[number].as_integer(instruction.ty)
}

/// If an integer is a load that is only clamped: its slot and type, and the ends that it is clamped to.
fn clamped_load(
    all: &[Instruction],
    id: usize,
    constants: &[Scalar],
) -> Option<(usize, ComputeType, [i128; 2])> {
    let Instruction { operation, ty, ref arguments } = all[id];
    let (least, most) = ty.element().integer_range()?;
    let primitive = match operation {
        Operation::Load(slot) => return Some((slot, ty, [least, most])),
        Operation::Apply(primitive) => primitive,
        _ => return None,
    };
    let limit = arguments.iter().find_map(|&own| constant(&all[own], constants));
    let (slot, loaded, ends) =
        arguments.iter().find_map(|&own| clamped_load(all, own, constants))?;
    let ends = match (primitive, limit) {
        (Primitive::Function(Function::Min), Some(limit)) => ends.map(|end| end.min(limit)),
        (Primitive::Function(Function::Max), Some(limit)) => ends.map(|end| end.max(limit)),
        (Primitive::Convert(_), _) if least <= ends[0] && ends[1] <= most => ends,
        _ => return None,
    };
    Some((slot, loaded, ends))
}

#[cold]
#[inline(never)]
fn nearest<T: Ord>(column: T, least: T, most: T) -> T {
    column.clamp(least, most)
}

fn row_of<T: Copy + Default + Add<Output = T> + Mul<Output = T>>(
    column: ComputeType,
) -> Option<Row> {
    macro_rules! row {
        ($Column:ty, $Distance:ty) => {
            |dot, output, values, columns, vector, entries| {
                let ([least, most], mut totals) =
                    (dot.columns.map(|end| end as $Column), [T::default(); 4]);
                // SAFETY: the entries are in the row, and a clamped column is in the vector.
                let term = |entry: usize| unsafe {
                    let mut column = columns.cast::<$Column>().add(entry).read();
                    if column.wrapping_sub(least) as $Distance > (most - least) as $Distance {
                        column = nearest(column, least, most);
                    }
                    values.cast::<T>().add(entry).read()
                        * vector.offset(column as isize * dot.stride).cast::<T>().read()
                };
                for first in (0..entries / 4).map(|group| 4 * group) {
                    totals = std::array::from_fn(|n| totals[n] + term(first + n));
                }
                let rest =
                    (entries / 4 * 4..entries).fold(totals[0], |total, entry| total + term(entry));
                // SAFETY: a reduction's output has been filled.
                unsafe {
                    *output.cast::<T>() =
                        *output.cast::<T>() + ((rest + totals[1]) + (totals[2] + totals[3]))
                };
            }
        };
    }
    Some(match column {
        ComputeType::I32 => row!(i32, u32),
        ComputeType::U32 => row!(u32, u32),
        ComputeType::I64 => row!(i64, u64),
        ComputeType::U64 => row!(u64, u64),
        _ => return None,
    })
}
