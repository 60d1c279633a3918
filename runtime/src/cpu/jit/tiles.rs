//! A GEMM's microkernel as register-blocked tiles: rows by vectors of accumulators, over the depth.
//!
//! Each shape of tile is emitted when a block needs it.

use std::mem::offset_of;
use std::sync::OnceLock;

use indicial_compiler::cpu::program::{Microkernel, Operation, Sink};
use indicial_compiler::cpu::vector::{Binary, Op, allocate, lower};
use indicial_compiler::graph::{Range, Reduction, Scalar};
use indicial_compiler::math::Real;
use smallvec::smallvec;

use super::address::Address;
use super::machine::{self, ARGUMENTS, Assembler, OTHERS, Register, SPARE};
use super::nan::NanTest;
use super::pages::{Executable, synchronise};
use super::scalar::Arithmetic::{Add, And, Set};
use super::scalar::Condition::{AtMost, CountsDown};
use super::scalar::{CONSTANTS, Level, Operand};
use super::{Statement, Target};
use crate::cpu::{Block, Slot};

const MOST_ROWS: usize = 12;
const MOST_VECTORS: usize = 4;
const LINE: usize = 64;

const BLOCK: Register = ARGUMENTS[0];
const B: Register = ARGUMENTS[1];
const B_STEP: Register = ARGUMENTS[2];
const DEPTH: Register = ARGUMENTS[3];
const ROW_STEP: Register = OTHERS[1];
const A_STEP: Register = OTHERS[2];
/// Each addresses three rows, of A and then of the output.
const ROWS: [Register; 4] = [OTHERS[3], OTHERS[4], OTHERS[5], OTHERS[6]];
const AHEAD: Register = OTHERS[7];
const UNEVEN_STEPS: Register = OTHERS[8];

type Function = machine::Function<*const Block, *const Scalar, usize, usize>;

fn field(offset: usize) -> Operand {
    Operand::Field(BLOCK, offset)
}

#[derive(Clone, Copy)]
struct Shape {
    rows: usize,
    vectors: usize,
    /// Whether the last vector is partial.
    has_tail: bool,
    /// Whether it takes A's steps from a table.
    is_uneven: bool,
    variant: Variant,
}

/// How a tile's loop departs from the usual one.
#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Usual,
    /// It prefetches this many lines of each step far ahead, so only into the second-level cache.
    Streamed(usize),
    /// It reduces with a plain `min` or `max`.
    NanFree,
}

const VARIANTS: usize = 2 + MOST_VECTORS;

impl Variant {
    fn number(self) -> usize {
        match self {
            Self::Usual => 0,
            Self::NanFree => 1,
            Self::Streamed(lines) => 1 + lines,
        }
    }
}

pub struct Tiles {
    nan_test: Option<NanTest>,
    /// The same with vectors of half the width, which some processors issue twice as fast.
    narrow: OnceLock<Option<Box<Self>>>,
    microkernel: Microkernel,
    reduction: Reduction,
    target: Target,
    /// The rows that fit the registers, without and with a tail, for each number of vectors.
    heights: [[usize; MOST_VECTORS]; 2],
    widest: usize,
    functions: Box<[OnceLock<Option<Executable>>]>,
}

impl Tiles {
    pub fn new(microkernel: &Microkernel) -> Option<Self> {
        Self::for_target(microkernel, Target::of(microkernel).filter(|_| microkernel.is_gemm)?)
    }

    fn for_target(microkernel: &Microkernel, target: Target) -> Option<Self> {
        let (Sink::ReduceRows(reduction), ty) = (microkernel.sink, microkernel.ty()) else {
            return None;
        };
        if ty.is_complex() || ty.bytes() != target.widest || lower::terms(microkernel) > 1 {
            return None;
        }
        let functions =
            (0..4 * VARIANTS * MOST_ROWS * MOST_VECTORS).map(|_| OnceLock::new()).collect();
        let widest =
            if target.registers(false).vectors.count_ones() > 16 { MOST_VECTORS } else { 2 };
        let mut tiles = Self {
            nan_test: NanTest::of(microkernel).filter(|_| !machine::KEEPS_NAN_FOR_FREE),
            narrow: OnceLock::new(),
            microkernel: microkernel.clone(),
            reduction,
            target,
            heights: [[0; MOST_VECTORS]; 2],
            widest,
            functions,
        };
        for (has_tail, vectors) in [false, true]
            .into_iter()
            .flat_map(|has_tail| (1..=widest).map(move |vectors| (has_tail, vectors)))
        {
            let fits = |&rows: &usize| {
                let nan_free = tiles.nan_test.as_ref().map(|_| Variant::NanFree);
                [Variant::Usual].into_iter().chain(nan_free).all(|variant| {
                    tiles
                        .step(Shape { rows, vectors, has_tail, is_uneven: false, variant })
                        .is_some_and(|step| {
                            allocate(&step, target.registers(has_tail), (rows * vectors) as u8)
                                .is_some()
                        })
                })
            };
            let most = MOST_ROWS.min(
                (target.registers(has_tail).vectors.count_ones() as usize - vectors - 1) / vectors,
            );
            tiles.heights[usize::from(has_tail)][vectors - 1] = (1..=most).rev().find(fits)?;
        }
        // One tile shows that the instruction set and the system allow the rest.
        tiles.function(Shape {
            rows: tiles.heights[0][widest - 1],
            vectors: widest,
            has_tail: false,
            is_uneven: false,
            variant: Variant::Usual,
        })?;
        Some(tiles)
    }

    fn function(&self, shape: Shape) -> Option<Function> {
        let size = (shape.variant.number() * MOST_ROWS + shape.rows - 1) * MOST_VECTORS
            + shape.vectors
            - 1;
        let entry = &self.functions
            [4 * size + 2 * usize::from(shape.is_uneven) + usize::from(shape.has_tail)];
        let code = entry.get_or_init(|| self.write(shape)).as_ref()?;
        // SAFETY: `write` made a `Function`.
        Some(unsafe { std::mem::transmute::<*const u8, Function>(code.entry()) })
    }

    /// Gives `false`, having written nothing, if a tile cannot be emitted.
    ///
    /// # Safety
    ///
    /// As for `Compiled::multiply`.
    pub unsafe fn multiply(&self, block: &Block, constants: &[Scalar]) -> bool {
        if let Some(target) = self.target.halved()
            && block.lanes <= target.lanes()
            && block.depth >= 64
        {
            let narrow = self
                .narrow
                .get_or_init(|| Self::for_target(&self.microkernel, target).map(Box::new));
            // SAFETY: as the caller promises.
            if narrow.as_ref().is_some_and(|narrow| unsafe { narrow.multiply(block, constants) }) {
                return true;
            }
        }
        let width = self.target.lanes();
        let (vectors, has_tail) = (block.lanes.div_ceil(width), !block.lanes.is_multiple_of(width));
        // Even shares, so that no tile is left too narrow or too short to hide its latency.
        let heights = &self.heights[usize::from(has_tail)];
        // Two very short tiles would each wait for B.
        let is_awkward = (heights[self.widest - 1] + 1..=8.min(heights[1])).contains(&block.rows);
        let panels = Shares::new(vectors, if is_awkward { 2 } else { self.widest });
        let row_panels = Shares::new(block.rows, heights[panels.largest() - 1]);
        // The panels of rows share the prefetching, so that memory is busy during all of them.
        let lines = (panels.largest() * self.target.vector_bytes()).div_ceil(LINE);
        let (is_uneven, sharers) =
            (!block.uneven_steps.is_null(), row_panels.count * block.share[1]);
        let is_contiguous = block.streams && block.b.row == block.b.lane * block.lanes as i64;
        let variant = match &self.nan_test {
            _ if block.streams => Variant::Streamed(lines.div_ceil(if is_contiguous {
                sharers
            } else {
                row_panels.count
            })),
            _ if is_uneven => Variant::Usual,
            // SAFETY: as the caller promises; the steps are even.
            Some(test) if unsafe { test.rules_out_nan(block) } => Variant::NanFree,
            _ => Variant::Usual,
        };
        let mut functions = [[None; 3]; 2];
        for (rows, functions) in
            [row_panels.largest(), row_panels.size].into_iter().zip(&mut functions)
        {
            let shapes = [
                (panels.largest(), false, panels.longer > 0),
                (panels.size, false, !has_tail || panels.count > panels.longer + 1),
                (panels.size, true, has_tail),
            ];
            for (function, (vectors, has_tail, _)) in
                functions.iter_mut().zip(shapes).filter(|(_, shape)| shape.2)
            {
                let Some(found) =
                    self.function(Shape { rows, vectors, has_tail, is_uneven, variant })
                else {
                    return false;
                };
                *function = Some(found);
            }
        }
        synchronise();
        // Memory is fastest when it is asked for in order, which whole rows allow.
        let bytes = self.target.vector_bytes();
        let mut swept = vectors * bytes * block.depth * block.share[0] / block.share[1];
        let mut run = |(number, (is_short, rows)): (usize, (bool, Range)),
                       (is_narrow, panel): (bool, Range)| {
            let (lane, kind) = (
                panel.start * width,
                usize::from(is_narrow) + usize::from(has_tail && panel.end == vectors),
            );
            let mut tile = Block {
                a: block.a.moved(rows.start, 0),
                b: block.b.moved(0, lane),
                output: block.output.moved(rows.start, lane),
                ..*block
            };
            if is_contiguous {
                let pace = (panel.len() * bytes).div_ceil(sharers);
                tile.b.ahead += swept as i64 - (panel.start * bytes) as i64;
                (tile.drift, swept) = (pace as i64 - block.b.row, swept + pace * block.depth);
            } else if block.streams {
                tile.b.ahead += (number * lines / row_panels.count * LINE) as i64;
            }
            let function = functions[usize::from(is_short)][kind]
                .expect("each shape in use was emitted above");
            // SAFETY: the tile has the function's shape, and is inside the block.
            unsafe { function(&tile, constants.as_ptr(), 0, 0) };
        };
        if is_contiguous && block.rows <= 2 * MOST_ROWS {
            panels
                .iter()
                .for_each(|panel| row_panels.iter().enumerate().for_each(|rows| run(rows, panel)));
        } else {
            row_panels
                .iter()
                .enumerate()
                .for_each(|rows| panels.iter().for_each(|panel| run(rows, panel)));
        }
        true
    }

    fn row_address(row: usize, offset: usize) -> Address {
        let index = (!row.is_multiple_of(3)).then_some(ROW_STEP);
        Address { index, scale: row % 3, ..Address::at(ROWS[row / 3], offset) }
    }

    /// One step in depth.
    fn step(&self, shape: Shape) -> Option<Vec<Statement>> {
        let (section, ty) = (self.target.section(), self.microkernel.ty());
        let of_b = (0..shape.vectors).map(|vector| {
            section.is_tail.set(shape.has_tail && vector + 1 == shape.vectors);
            section.push(Op::Load(Address::at(B, vector * self.target.vector_bytes())), ty, &[])
        });
        let of_b: Vec<_> = of_b.collect();
        // Some with AVX-512 run `min` on their adders, so a sum goes to the multipliers. Unlike a
        // bare pattern, this 1 is loaded once for the step.
        let one = of_b[0].constant(1.0);
        let one = one.binary(Binary::And, one);
        let is_sum = self.nan_test.as_ref().is_some_and(NanTest::is_of_sum);
        for row in 0..shape.rows {
            let a = section.push(Op::Splat(Self::row_address(row, 0)), ty, &[]);
            for (vector, &b) in of_b.iter().enumerate() {
                let register = (row * shape.vectors + vector) as u8;
                let values = lower::values(&self.microkernel, |input, _| {
                    Some(match input.operation {
                        Operation::Constant(number) => {
                            section.splat(Address::of_constant(number), input.ty)
                        }
                        Operation::Splat(_) => smallvec![a],
                        _ => smallvec![b],
                    })
                });
                let values = values.ok()?;
                let total = section.push(Op::Pinned(register), ty, &[]);
                let next = if shape.variant == Variant::NanFree {
                    let term = if is_sum && self.target.halved().is_some() {
                        a.mul_add(one, b)
                    } else {
                        values[self.microkernel.results[0]][0]
                    };
                    total.binary(
                        if self.reduction == Reduction::Min {
                            Binary::Lesser
                        } else {
                            Binary::Greater
                        },
                        term,
                    )
                } else {
                    lower::accumulate(&self.microkernel, 0, &[total], &values)?[0]
                };
                next.with(Op::Assign(register), &[]);
            }
        }
        Some(section.unrolled(1, true))
    }

    /// Points `ROWS` at the rows of one of the block's slots.
    fn point_at(code: &mut Assembler, slot: usize, rows: usize) {
        code.scalar(Set, ROWS[0], field(slot + offset_of!(Slot, at)));
        code.scalar(Set, ROW_STEP, field(slot + offset_of!(Slot, row)));
        code.locate(SPARE, Address { index: Some(ROW_STEP), scale: 2, ..Address::at(ROW_STEP, 0) });
        for pair in ROWS[..rows.div_ceil(3)].windows(2) {
            code.locate(
                pair[1],
                Address { index: Some(SPARE), scale: 1, ..Address::at(pair[0], 0) },
            );
        }
    }

    fn write(&self, shape: Shape) -> Option<Executable> {
        let (mut code, pinned) = (Assembler::new(self.target), (shape.rows * shape.vectors) as u8);
        let (ty, bytes) = (self.microkernel.ty(), self.target.vector_bytes());
        let cells = || {
            (0..shape.rows)
                .flat_map(|row| (0..shape.vectors).map(move |vector| (row, vector)))
                .zip(0u8..)
        };
        code.scalar(Set, CONSTANTS, ARGUMENTS[1]);
        if shape.has_tail {
            code.scalar(Set, SPARE, field(offset_of!(Block, lanes)));
            code.scalar(And, SPARE, self.target.lanes() - 1);
            code.set_tail();
        }
        Self::point_at(&mut code, offset_of!(Block, output), shape.rows);
        for ((row, vector), _) in cells().filter(|((_, vector), _)| vector * bytes % LINE == 0) {
            code.prefetch(Self::row_address(row, vector * bytes), Level::First);
        }
        let clear = self.target.section();
        for (_, register) in cells() {
            lower::identity(&clear, self.reduction, ty)[0].with(Op::Assign(register), &[]);
        }
        code.section(&clear.unrolled(1, true), pinned)?;

        Self::point_at(&mut code, offset_of!(Block, a), shape.rows);
        for (register, offset) in [
            (A_STEP, offset_of!(Block, a.lane)),
            (UNEVEN_STEPS, offset_of!(Block, uneven_steps)),
            (B, offset_of!(Block, b.at)),
            (B_STEP, offset_of!(Block, b.row)),
            (AHEAD, offset_of!(Block, b.ahead)),
            (DEPTH, offset_of!(Block, depth)),
        ] {
            code.scalar(Set, register, field(offset));
        }
        let top = code.here();
        let (level, span) = match shape.variant {
            Variant::Streamed(lines) => (Level::Second, lines * LINE),
            _ => (Level::First, shape.vectors * bytes),
        };
        for offset in (0..span).step_by(LINE) {
            code.prefetch(
                Address { index: Some(AHEAD), scale: 1, ..Address::at(B, offset) },
                level,
            );
        }
        if let Variant::Streamed(_) = shape.variant {
            code.scalar(Add, AHEAD, field(offset_of!(Block, drift)));
        }
        if shape.is_uneven {
            code.scalar(Set, A_STEP, Operand::Field(UNEVEN_STEPS, 0));
            code.scalar(Add, UNEVEN_STEPS, size_of::<i64>());
        }
        code.section(&self.step(shape)?, pinned)?;
        ROWS[..shape.rows.div_ceil(3)].iter().for_each(|&rows| code.scalar(Add, rows, A_STEP));
        code.scalar(Add, B, B_STEP);
        code.jump_back(CountsDown(DEPTH), top);

        Self::point_at(&mut code, offset_of!(Block, output), shape.rows);
        let (accumulate, store) = (self.target.section(), self.target.section());
        for ((row, vector), register) in cells() {
            let at = Self::row_address(row, vector * bytes);
            [&accumulate, &store].iter().for_each(|section| {
                section.is_tail.set(shape.has_tail && vector + 1 == shape.vectors)
            });
            let (total, old) = (
                accumulate.push(Op::Pinned(register), ty, &[]),
                accumulate.push(Op::Load(at), ty, &[]),
            );
            lower::merge(self.reduction, &[smallvec![total], smallvec![old]], &[])?[0]
                .with(Op::Assign(register), &[]);
            store.push(Op::Pinned(register), ty, &[]).with(Op::Store(at), &[]);
        }
        code.scalar(Set, SPARE, field(offset_of!(Block, accumulates)));
        let overwrite = code.jump_ahead(AtMost(SPARE, 0.into()));
        code.section(&accumulate.unrolled(1, true), pinned)?;
        code.land(overwrite);
        code.section(&store.unrolled(1, true), pinned)?;
        code.finish()
    }
}

/// A total in the fewest shares of at most some size; the first `longer` have one more.
#[derive(Clone, Copy)]
struct Shares {
    count: usize,
    size: usize,
    longer: usize,
}

impl Shares {
    fn new(total: usize, most: usize) -> Self {
        let count = total.div_ceil(most);
        Self { count, size: total / count, longer: total % count }
    }

    fn largest(self) -> usize {
        self.size + usize::from(self.longer > 0)
    }

    /// Each share, with whether it is one of the shorter.
    fn iter(self) -> impl Iterator<Item = (bool, Range)> {
        let start = move |share: usize| share * self.size + share.min(self.longer);
        (0..self.count)
            .map(move |share| (share >= self.longer, Range::new(start(share), start(share + 1))))
    }
}
