//! The portable executor: runs a microkernel strip by strip over precompiled vector loops.
//!
//! Each instruction's strip lives in a register, which is a buffer that stays in the first-level
//! cache. It takes every microkernel, on every platform.

mod complex;
mod integers;
mod irregular;
mod primitives;
mod reductions;
mod steps;
mod tile;
mod words;

use indicial_compiler::graph::{Primitive, WORD_BYTES};
use smallvec::SmallVec;

pub(super) use self::irregular::Scatter;
use self::irregular::{Count, Fill, Gather};
pub(super) use self::primitives::Apply;
pub(super) use self::primitives::find;
use self::reductions::{Reduce, Search};
use self::steps::Steps;
use super::transfer::{self, Transfer};
use super::{Block, Context, Slot};
use crate::arguments::read_integer;
use crate::callee::Strip;
use indicial_compiler::cpu::program::ALIGN;
use indicial_compiler::cpu::program::{self, Microkernel, Operation, Picks, Sink};
use indicial_compiler::graph::{ComputeType, Range, Reduction, Scalar};

/// The bytes of a strip in the microkernel's widest type.
const STRIP_BYTES: usize = 2048;
/// The extra line keeps registers off the same cache sets.
const REGISTER_BYTES: usize = STRIP_BYTES + ALIGN;

pub(super) struct Interpreted {
    steps: Vec<Step>,
    /// The steps whose values go to the sink.
    results: [usize; 2],
    sink: Finish,
    ty: ComputeType,
    strip: usize,
    registers: usize,
    /// If it is a plain sum of products of floats.
    tile: Option<tile::Multiply>,
    identity: Scalar,
}

struct Step {
    work: Work,
    arguments: SmallVec<[usize; 3]>,
    register: usize,
}

enum Work {
    /// Its value is fused into the sink.
    Nothing,
    Constant(usize, Fill),
    /// Contiguous lanes are used where they lie, unless they are words that are not aligned.
    Load(usize),
    LoadWords(usize),
    LookUp(usize),
    LookUpBytes,
    /// In a recurrence they are copied, with this many bytes each, as an earlier result may overwrite them.
    Copy(usize, usize),
    /// With the type of the offset.
    LoadMoved(usize, ComputeType),
    Widen(usize, Transfer),
    /// With the bytes of an element.
    Pick(usize, Picks, usize),
    Splat(usize, Fill),
    Count(usize, Count),
    Apply(Apply),
    Gather(usize, Gather),
    Call(usize),
}

enum Finish {
    Store,
    Narrow(Transfer),
    Steps(Steps),
    Reduce(Reduce),
    Search(Search),
    Scatter(Scatter),
}

/// A register, for a transfer from or to a short type.
fn words(register: *mut u8) -> Slot {
    Slot::new(register, 0, size_of::<u32>() as i64)
}

impl Interpreted {
    /// The loop that writes its lanes, if it scatters them.
    pub fn scatter(&self) -> Option<Scatter> {
        if let Finish::Scatter(scatter) = self.sink { Some(scatter) } else { None }
    }

    pub fn new(microkernel: &Microkernel) -> Self {
        let (ty, factors) = (microkernel.ty(), microkernel.summed_factors());
        let mut results = factors.unwrap_or([
            microkernel.results[0],
            microkernel.results[microkernel.results.len() - 1],
        ]);
        let (mut sink, reduction) = match microkernel.sink {
            Sink::Store => {
                let narrow =
                    microkernel.narrowed.map(program::Transfer::Narrow).map(transfer::find);
                (narrow.map_or(Finish::Store, Finish::Narrow), Reduction::Sum)
            }
            Sink::Steps { .. } => (Finish::Steps(Steps::new(microkernel)), Reduction::Sum),
            Sink::ReduceLanes(reduction) | Sink::ReduceRows(reduction) if reduction.is_search() => {
                let is_along_lanes = matches!(microkernel.sink, Sink::ReduceLanes(_));
                (Finish::Search(reductions::search(reduction, ty, is_along_lanes)), reduction)
            }
            Sink::ReduceLanes(reduction) => (
                Finish::Reduce(reductions::along_lanes(reduction, ty, factors.is_some())),
                reduction,
            ),
            Sink::ReduceRows(reduction) => (
                Finish::Reduce(reductions::into_lanes(reduction, ty, factors.is_some())),
                reduction,
            ),
            Sink::Scatter { offsets, element, operator } => {
                results[1] = offsets;
                (Finish::Scatter(irregular::scatter(element, operator)), Reduction::Sum)
            }
        };
        let mut last_use = vec![0; microkernel.instructions.len()];
        for (at, instruction) in microkernel.instructions.iter().enumerate() {
            instruction.arguments.iter().for_each(|&argument| last_use[argument] = at);
        }
        let kept = microkernel.carried.iter().map(|carry| &carry.next).chain(&microkernel.results);
        results.iter().chain(kept).for_each(|&result| last_use[result] = usize::MAX);

        // For each register, the last instruction that needs it.
        // Constants and splats outlive a strip.
        let mut busy_until: Vec<usize> = Vec::new();
        let mut steps = Vec::new();
        for (at, instruction) in microkernel.instructions.iter().enumerate() {
            let argument_ty = || {
                microkernel.instructions[instruction.arguments[instruction.arguments.len() - 1]].ty
            };
            let work = match instruction.operation {
                _ if factors.is_some() && at == microkernel.results[0] => Work::Nothing,
                Operation::Constant(constant) => {
                    Work::Constant(constant, irregular::fill(instruction.ty))
                }
                Operation::Load(slot) if matches!(sink, Finish::Steps(_)) => {
                    Work::Copy(slot, instruction.ty.bytes())
                }
                Operation::Load(slot) if instruction.ty.bytes() == WORD_BYTES => {
                    Work::LoadWords(slot)
                }
                Operation::Load(slot) => Work::Load(slot),
                Operation::LoadInterleaved(slot, _) => {
                    Work::Widen(slot, transfer::find(program::Transfer::Copy(WORD_BYTES)))
                }
                Operation::LookUp(slot) => Work::LookUp(slot),
                Operation::Apply(Primitive::LookUpBytes) => Work::LookUpBytes,
                Operation::LoadMoved(slot) => Work::LoadMoved(slot, argument_ty()),
                Operation::LoadShort(slot, short) => {
                    Work::Widen(slot, transfer::find(program::Transfer::Widen(short.element)))
                }
                Operation::Pick(slot, picks) => Work::Pick(slot, picks, instruction.ty.bytes()),
                Operation::Splat(slot) => Work::Splat(slot, irregular::fill(instruction.ty)),
                Operation::Count(slot) => Work::Count(slot, irregular::count(instruction.ty)),
                Operation::Apply(primitive) => Work::Apply(find(primitive, argument_ty())),
                Operation::Offset => Work::Apply(primitives::offset(instruction.ty)),
                Operation::Gather(slot, element, _) => {
                    Work::Gather(slot, irregular::gather(element, argument_ty()))
                }
                Operation::Call(callee) => Work::Call(callee),
            };
            let is_kept = matches!(work, Work::Constant(..) | Work::Splat(..));
            let mut register = 0;
            if !matches!(work, Work::Nothing | Work::Load(_) | Work::LoadMoved(..)) {
                register = busy_until
                    .iter()
                    .position(|&until| until < at && !is_kept)
                    .unwrap_or(busy_until.len());
                busy_until.resize(busy_until.len().max(register + 1), 0);
                busy_until[register] = if is_kept { usize::MAX } else { last_use[at] };
            }
            steps.push(Step { work, arguments: instruction.arguments.clone(), register });
        }
        let mut registers = busy_until.len();
        if let Finish::Steps(steps) = &mut sink {
            registers = steps.take_registers(registers);
        }
        let widest = microkernel
            .instructions
            .iter()
            .map(|instruction| instruction.ty.bytes())
            .max()
            .unwrap_or(1);
        let tile = factors
            .filter(|factors| steps.len() == 3 && factors[0] != factors[1])
            .map(|_| tile::find(ty));
        Self {
            steps,
            results,
            sink,
            ty,
            strip: STRIP_BYTES / widest,
            registers,
            tile,
            identity: Scalar::number(ty, reduction.identity(ty)),
        }
    }

    pub fn register_bytes(&self) -> usize {
        (self.registers * REGISTER_BYTES).max(if self.tile.is_some() {
            tile::SPARE_BYTES
        } else {
            0
        })
    }

    /// # Safety
    ///
    /// As for `Compiled::run`.
    pub unsafe fn run(&self, slots: &[Slot], rows: usize, lanes: usize, context: Context<'_>) {
        let steps = if let Finish::Steps(steps) = &self.sink { Some(steps) } else { None };
        if steps.is_some() && lanes > self.strip {
            // The registers carry one strip through all the rows.
            return Range::new(0, lanes).chunks(self.strip).for_each(|strip| {
                let moved: SmallVec<[_; 16]> =
                    slots.iter().map(|slot| slot.moved(0, strip.start)).collect();
                // SAFETY: the strip is inside the plane.
                unsafe { self.run(&moved, rows, strip.len(), context) }
            });
        }
        let mut values: SmallVec<[*mut u8; 32]> = self
            .steps
            .iter()
            .map(|step| context.registers.wrapping_add(step.register * REGISTER_BYTES))
            .collect();
        let longest = lanes.min(self.strip);
        for row in 0..rows {
            for start in (0..lanes).step_by(self.strip) {
                let count = longest.min(lanes - start);
                for (at, step) in self.steps.iter().enumerate() {
                    if row > 0 && steps.is_some_and(|steps| steps.carries(at)) {
                        continue;
                    }
                    let (to, argument) = (values[at], |n: usize| {
                        step.arguments
                            .get(n)
                            .map_or(std::ptr::null(), |&from| values[from].cast_const())
                    });
                    // SAFETY: each loop was chosen for its lanes, a register holds a strip and is
                    // not one of its step's arguments, and the caller vouches for the slots.
                    unsafe {
                        match step.work {
                            Work::Constant(constant, fill) if row + start == 0 => fill(
                                to,
                                std::ptr::from_ref(&context.constants[constant]).cast(),
                                longest,
                            ),
                            Work::Splat(slot, fill)
                                if start == 0 && (row == 0 || slots[slot].row != 0) =>
                            {
                                fill(to, slots[slot].moved(row, 0).at, longest)
                            }
                            Work::Nothing | Work::Constant(..) | Work::Splat(..) => {}
                            Work::Load(slot) => values[at] = slots[slot].moved(row, start).at,
                            Work::LoadWords(slot) => {
                                values[at] = slots[slot].moved(row, start).at;
                                if !values[at].cast::<u32>().is_aligned() {
                                    let register =
                                        context.registers.add(step.register * REGISTER_BYTES);
                                    register.copy_from(values[at], count * WORD_BYTES);
                                    values[at] = register;
                                }
                            }
                            Work::LookUp(slot) => words::look_up::<u32>(
                                to.cast(),
                                slots[slot].at.cast(),
                                argument(0).cast(),
                                count,
                            ),
                            Work::LookUpBytes => {
                                let table = [1, 2, 3, 4].map(|n| argument(n).cast::<u32>().read());
                                words::look_up(
                                    to,
                                    table.as_ptr().cast(),
                                    argument(0),
                                    count * WORD_BYTES,
                                )
                            }
                            Work::Copy(slot, bytes) => {
                                to.copy_from(slots[slot].moved(row, start).at, count * bytes)
                            }
                            Work::LoadMoved(slot, ty) => {
                                let bytes = read_integer(ty.element(), argument(0)) as i64;
                                values[at] = slots[slot].moved(row, start).moved_by(bytes).at;
                            }
                            Work::Widen(slot, widen) => {
                                widen(slots[slot].moved(row, start), words(to), 1, count)
                            }
                            Work::Pick(slot, picks, unit) => irregular::pick(
                                to,
                                slots[slot].moved(row, 0).at,
                                picks.offsets(),
                                unit,
                            ),
                            Work::Count(slot, fill) => {
                                fill(to, slots[slot].moved(row, start), count)
                            }
                            Work::Apply(apply) => {
                                apply(to, argument(0), argument(1), argument(2), count)
                            }
                            Work::Gather(slot, gather) => {
                                gather(to, slots[slot].moved(row, start), argument(0), count)
                            }
                            Work::Call(callee) => {
                                let arguments: SmallVec<[_; 8]> =
                                    (1..step.arguments.len()).map(argument).collect();
                                context.callees[callee].apply(&Strip {
                                    arguments: &arguments,
                                    taken: argument(0),
                                    results: to,
                                    count,
                                });
                            }
                        }
                    }
                }
                let (output, [first, second]) =
                    (slots[0].moved(row, start), self.results.map(|result| values[result]));
                // SAFETY: as above.
                unsafe {
                    match self.sink {
                        Finish::Store => std::ptr::copy(first, output.at, count * self.ty.bytes()),
                        Finish::Narrow(narrow) => narrow(words(first), output, 1, count),
                        Finish::Steps(ref steps) => {
                            steps.finish(&mut values, slots, [row, count], context.registers)
                        }
                        Finish::Reduce(reduce) => reduce(output.at, first, second, count),
                        Finish::Search(search) => {
                            search([output.at, slots[1].moved(row, start).at], first, second, count)
                        }
                        Finish::Scatter(scatter) => scatter(output, second.cast(), first, count),
                    }
                }
            }
        }
    }

    /// # Safety
    ///
    /// As for `Compiled::multiply`.
    pub unsafe fn multiply(&self, block: &Block, context: Context<'_>) {
        // SAFETY: as the caller promises; a row of the block is the microkernel reduced over the depth.
        unsafe {
            if let Some(tile) = self.tile {
                return tile(block, context.registers);
            }
            for row in 0..block.rows {
                let (a, output) =
                    (block.a.moved(row, 0), Slot { row: 0, ..block.output.moved(row, 0) });
                if block.accumulates == 0 {
                    irregular::fill(self.ty)(
                        output.at,
                        std::ptr::from_ref(&self.identity).cast(),
                        block.lanes,
                    );
                }
                self.run(
                    &[output, Slot::new(a.at, a.lane, 0), block.b],
                    block.depth,
                    block.lanes,
                    context,
                );
            }
        }
    }
}
