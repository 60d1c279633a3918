//! One cube's tile of a GEMM: both matrices pass through shared memory, a few terms at a time,
//! and each thread reduces a block of results in registers.
//!
//! A matrix is any expression, so windows, gathers and prologues are computed as they are staged.

use super::cores::{Cores, DEALT};
use super::emitter::{Coordinate, Emitter, Point};
use super::space::Space;
use super::staging::Staging;
use super::team::Team;
use crate::gpu::plan::Member;
use crate::gpu::scalar::{Number, Parts, type_of};
use crate::gpu::shader::{PACK, Shared, THREADS, Val, Variable};
use crate::gpu::tiling::{DEPTH, TILE};
use crate::graph::{ComputeType, ExprId};

/// With more, a thread of the largest tile runs out of registers.
const UNROLLED_TERMS: usize = 2;

fn staging(emitter: &Emitter<'_>, member: &Member, matrix: ExprId, quadrants: usize) -> Staging {
    let innermost = emitter.reading(&[matrix]).innermost(emitter.exprs[matrix].vars);
    let cores = Cores::find(emitter, member);
    let unit =
        cores.map_or(emitter.exprs[member.body].ty.bytes().max(4), |cores| cores.staged.bytes());
    Staging {
        depth: cores.map_or(DEPTH, |cores| cores.depth()),
        width: quadrants * TILE,
        unit,
        runs_deep: innermost.is_some_and(|var| member.reduced.contains(var)),
        is_for_cores: cores.is_some(),
    }
}

/// The shared memory of a tile with so many buffers for each of these matrices, which come with their quadrants.
pub fn shared_bytes(
    emitter: &Emitter<'_>,
    member: &Member,
    matrices: [(ExprId, usize); 2],
    buffers: usize,
) -> usize {
    let stagings = matrices.map(|(matrix, quadrants)| staging(emitter, member, matrix, quadrants));
    let dealt = if stagings[0].is_for_cores { 4 * DEALT } else { 0 };
    buffers * stagings.iter().map(|own| own.elements() * own.unit).sum::<usize>() + dealt
}

/// The rows of a GEMM, or its columns.
pub struct Panel<'a, 'k> {
    pub expr: ExprId,
    pub space: &'a Space,
    /// The tile's first point of that space.
    pub first: Val<'k>,
    pub quadrants: usize,
}

pub enum Sums<'k> {
    /// By rows.
    Registers(Vec<Parts<Variable<'k>>>),
    Cores(super::cores::Sums<'k>),
}

pub struct Tile<'a, 'k> {
    emitter: &'a Emitter<'k>,
    member: &'a Member,
    compute: ComputeType,
    matrices: [Panel<'a, 'k>; 2],
    depth: Space,
    stagings: [Staging; 2],
    staged: [Parts<Shared<'k>>; 2],
    /// With 2, one step's terms are staged while others may still read the last's.
    buffers: usize,
    cores: Option<Cores<'k>>,
    /// The threads that have the same rows.
    pub team: Team<'k>,
}

impl<'a, 'k> Tile<'a, 'k> {
    /// It leaves so many bytes of shared memory `spare`, if it can.
    pub fn new(
        emitter: &'a Emitter<'k>,
        member: &'a Member,
        matrices: [Panel<'a, 'k>; 2],
        spare: usize,
    ) -> Self {
        let (builder, compute) = (emitter.builder, emitter.exprs[member.body].ty);
        let cores = Cores::find(emitter, member);
        let ty = cores.as_ref().map_or(type_of(compute), |cores| cores.staged);
        let sides = matrices.each_ref().map(|own| (own.expr, own.quadrants));
        let stagings = sides.map(|(matrix, quadrants)| staging(emitter, member, matrix, quadrants));
        let buffers = 1 + usize::from(
            shared_bytes(emitter, member, sides, 2).saturating_add(spare)
                <= emitter.planner.limits.resident_bytes,
        );
        let staged =
            [(0, ["rows", "rows im"]), (1, ["columns", "columns im"])].map(|(matrix, names)| {
                Parts::of(compute.is_complex(), |part| {
                    builder.shared(names[part], ty, buffers * stagings[matrix].elements())
                })
            });
        let depth = emitter.space(member.reduced, &emitter.reading(&[matrices[0].expr])).packed();
        Self {
            emitter,
            member,
            compute,
            matrices,
            depth,
            stagings,
            staged,
            buffers,
            cores,
            team: Team::new(builder, TILE / PACK, false),
        }
    }

    /// The terms of one step.
    pub fn step(&self) -> usize {
        self.stagings[0].depth
    }

    pub fn is_on_cores(&self) -> bool {
        self.cores.is_some()
    }

    pub fn name(&self, plain: &'static str, on_cores: &'static str) -> &'static str {
        if self.cores.is_some() { on_cores } else { plain }
    }

    /// Where each of this thread's packs of a matrix starts, within the tile.
    fn packs(&self, matrix: usize) -> impl Iterator<Item = Val<'k>> + use<'k> {
        let first = [self.team.number, self.team.member][matrix] * PACK;
        (0..self.matrices[matrix].quadrants).map(move |quadrant| first + quadrant * TILE)
    }

    /// `point` at each of this thread's rows, or its columns.
    pub fn points(&self, matrix: usize, point: &Point<'k>) -> Vec<Point<'k>> {
        let Panel { space, first, .. } = self.matrices[matrix];
        self.packs(matrix)
            .flat_map(|pack| {
                (0..PACK).map(move |lane| {
                    space.locate(point, Coordinate { first: first + pack, lane: Some(lane) })
                })
            })
            .collect()
    }

    pub fn clear(&self) -> Sums<'k> {
        let quadrants = self.matrices.each_ref().map(|own| own.quadrants);
        self.cores
            .map_or_else(|| self.clear_registers(), |cores| Sums::Cores(cores.clear(quadrants)))
    }

    pub fn clear_registers(&self) -> Sums<'k> {
        let count = self.matrices.iter().map(|own| own.quadrants * PACK).product::<usize>();
        Sums::Registers((0..count).map(|_| self.emitter.identity(self.member).variable()).collect())
    }

    /// The term and the place across of each value of a matrix that this thread stages.
    fn shares(&self, matrix: usize) -> Vec<[Coordinate<'k>; 2]> {
        let own = self.stagings[matrix];
        (0..own.depth * own.width / PACK)
            .step_by(THREADS)
            .flat_map(|first| own.pack(self.emitter.builder.thread() + first))
            .collect()
    }

    /// This thread's share of a matrix, for the terms from `start`.
    pub fn fetch(&self, matrix: usize, batch: &Point<'k>, start: Val<'k>) -> Vec<Number<'k>> {
        let Panel { expr, space, first, .. } = self.matrices[matrix];
        let values = self.shares(matrix).into_iter().map(|[term, across]| {
            let deep = self.depth.locate(batch, Coordinate { first: start + term.first, ..term });
            let point = space.locate(&deep, Coordinate { first: first + across.first, ..across });
            self.padded(self.emitter.evaluate(&point, expr), &deep)
        });
        values.collect()
    }

    /// A value as it is staged, or 0 for a term past the end.
    pub fn padded(&self, value: Number<'k>, point: &Point<'k>) -> Number<'k> {
        value.widened(self.compute).map(|part| {
            let part = self.cores.map_or(part, |cores| cores.rounded(part));
            point.is_real.choose(part, part.builder.constant(part.ty, 0))
        })
    }

    pub fn stage(&self, matrix: usize, buffer: Val<'k>, values: Vec<Number<'k>>) {
        self.shares(matrix)
            .into_iter()
            .zip(values)
            .for_each(|(at, value)| self.stage_one(matrix, buffer, at, value));
    }

    fn place(
        &self,
        matrix: usize,
        buffer: Val<'k>,
        [term, across]: [Coordinate<'k>; 2],
    ) -> Val<'k> {
        self.stagings[matrix].place(buffer, term, across)
    }

    pub fn stage_one(
        &self,
        matrix: usize,
        buffer: Val<'k>,
        at: [Coordinate<'k>; 2],
        value: Number<'k>,
    ) {
        self.staged[matrix].set(self.place(matrix, buffer, at), value);
    }

    /// Takes in the terms of one buffer, which are those from `start`.
    pub fn multiply(&self, sums: &Sums<'k>, buffer: Val<'k>, start: Val<'k>) {
        let (emitter, builder) = (self.emitter, self.emitter.builder);
        let sums = match sums {
            Sums::Registers(sums) => sums,
            Sums::Cores(sums) => {
                return sums.multiply(
                    [0, 1].map(|matrix| (self.staged[matrix].re, self.stagings[matrix])),
                    buffer,
                );
            }
        };
        let take_in = |term: Coordinate<'k>| {
            let [rows, columns] = [0, 1].map(|matrix| {
                let places = self.packs(matrix).flat_map(|first| {
                    (0..PACK).map(move |lane| Coordinate { first, lane: Some(lane) })
                });
                places
                    .map(|across| {
                        self.staged[matrix].get(self.place(matrix, buffer, [term, across]))
                    })
                    .collect::<Vec<_>>()
            });
            let pairs = rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column)));
            for ((&row, &column), sum) in pairs.zip(sums) {
                let point = emitter
                    .origin()
                    .knowing(self.matrices[0].expr, row)
                    .knowing(self.matrices[1].expr, column);
                sum.set(emitter.accumulate(self.member, sum.get(), &point));
            }
        };
        if self.member.is_sum_of_products(emitter.exprs) {
            builder.count_rolled(DEPTH / UNROLLED_TERMS, |part| {
                (0..UNROLLED_TERMS).for_each(|lane| {
                    take_in(Coordinate { first: part * UNROLLED_TERMS, lane: Some(lane) })
                })
            });
        } else {
            builder.count((builder.size(self.depth.count) - start).min(DEPTH), DEPTH, |term| {
                take_in(Coordinate::single(term))
            });
        }
    }

    /// This thread's results: for each of its rows, each of its columns.
    pub fn totals(&self, sums: &Sums<'k>) -> Vec<Vec<Number<'k>>> {
        match sums {
            Sums::Registers(sums) => {
                let rows = sums.chunks(self.matrices[1].quadrants * PACK);
                rows.map(|row| row.iter().map(|sum| sum.get()).collect()).collect()
            }
            Sums::Cores(sums) => sums.totals([self.team.number * PACK, self.team.member * PACK]),
        }
    }

    /// Writes the root from the `totals` of these rows.
    pub fn write(&self, rows: &[Point<'k>], totals: Vec<Vec<Number<'k>>>) {
        for (row, totals) in rows.iter().zip(totals) {
            let points = self.points(1, row).into_iter().zip(totals);
            self.emitter.write(
                &points
                    .map(|(point, total)| point.knowing(self.member.load, total))
                    .collect::<Vec<_>>(),
            );
        }
    }

    /// The whole GEMM. Each step's loads are issued before the arithmetic of the step before.
    pub fn compute(&self, batch: &Point<'k>) -> Vec<Vec<Number<'k>>> {
        let (builder, steps) = (self.emitter.builder, self.depth.count.div_ceil(self.step()));
        let (sums, end) = (self.clear(), builder.size(steps));
        let next = [0, 1].map(|matrix| {
            self.fetch(matrix, batch, builder.index(0))
                .into_iter()
                .map(Number::variable)
                .collect::<Vec<_>>()
        });
        builder.count(end, steps, |step| {
            let buffer = step & (self.buffers - 1);
            for (matrix, next) in next.iter().enumerate() {
                self.stage(matrix, buffer, next.iter().map(|value| value.get()).collect());
            }
            builder.barrier();
            builder.when((step + 1).lt(end), || {
                for (matrix, next) in next.iter().enumerate() {
                    next.iter()
                        .zip(self.fetch(matrix, batch, (step + 1) * self.step()))
                        .for_each(|(next, value)| next.set(value));
                }
            });
            self.multiply(&sums, buffer, step * self.step());
            if self.buffers == 1 {
                builder.barrier();
            }
        });
        if self.buffers > 1 {
            builder.barrier();
        }
        self.totals(&sums)
    }
}
