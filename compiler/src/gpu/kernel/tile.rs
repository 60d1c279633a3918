//! One cube's tile of a GEMM: both matrices pass through shared memory, a few terms at a time,
//! and each thread reduces a block of results in registers.
//!
//! A matrix is any expression, so windows, gathers and prologues are computed as they are staged.

use super::cores::{Cores, DEALT};
use super::emitter::{Coordinate, Emitter, Point};
use super::space::Space;
use super::team::Team;
use crate::gpu::plan::Member;
use crate::gpu::scalar::{Number, Parts, type_of};
use crate::gpu::shader::{PACK, Shared, THREADS, Val, Variable};
use crate::gpu::tiling::{DEPTH, PADDING, TILE};
use crate::graph::{ComputeType, ExprId};

/// The shared memory of a tile of two quadrants by two, in a compute type of 4 bytes.
pub fn doubled_bytes(emitter: &Emitter<'_>, member: &Member) -> usize {
    let staged = 2 * DEPTH * (2 * TILE + PADDING);
    Cores::find(emitter, member)
        .map_or(4 * staged, |cores| cores.staged.bytes() * staged + 4 * DEALT)
}

/// The rows of a GEMM, or its columns.
pub struct Panel<'a, 'k> {
    pub expr: ExprId,
    pub space: &'a Space,
    /// The tile's first point of that space.
    pub first: Val<'k>,
    pub quadrants: usize,
}

/// A place among a matrix's staged values.
struct Share<'k> {
    term: Coordinate<'k>,
    across: Coordinate<'k>,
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
    /// Each matrix's terms, one after another.
    staged: [Parts<Shared<'k>>; 2],
    cores: Option<Cores<'k>>,
    /// The threads that have the same rows.
    pub team: Team<'k>,
}

impl<'a, 'k> Tile<'a, 'k> {
    pub fn new(emitter: &'a Emitter<'k>, member: &'a Member, matrices: [Panel<'a, 'k>; 2]) -> Self {
        let (builder, compute) = (emitter.builder, emitter.exprs[member.body].ty);
        let cores = Cores::find(emitter, member);
        let ty = cores.as_ref().map_or(type_of(compute), |cores| cores.staged);
        let staged =
            [(0, ["rows", "rows im"]), (1, ["columns", "columns im"])].map(|(matrix, names)| {
                Parts::of(compute.is_complex(), |part| {
                    builder.shared(names[part], ty, DEPTH * matrices[matrix].stride())
                })
            });
        let depth = emitter.space(member.reduced, &emitter.reading(&[matrices[0].expr])).packed();
        Self {
            emitter,
            member,
            compute,
            matrices,
            depth,
            staged,
            cores,
            team: Team::new(builder, TILE / PACK, false),
        }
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
        let [rows, columns] = [0, 1].map(|matrix| self.matrices[matrix].quadrants);
        match &self.cores {
            Some(cores) => Sums::Cores(cores.clear([rows, columns])),
            None => Sums::Registers(
                (0..rows * columns * PACK * PACK)
                    .map(|_| self.emitter.identity(self.member).variable())
                    .collect(),
            ),
        }
    }

    /// The values of a matrix that this thread stages: packs along whichever way memory runs.
    fn shares(&self, matrix: usize) -> Vec<Share<'k>> {
        let (emitter, Panel { expr, quadrants, .. }) = (self.emitter, &self.matrices[matrix]);
        let innermost = emitter.reading(&[*expr]).innermost(emitter.exprs[*expr].vars);
        let runs_deep = innermost.is_some_and(|var| self.member.reduced.contains(var));
        let length = if runs_deep { DEPTH } else { quadrants * TILE };
        let packs =
            (0..*quadrants).map(|n| (emitter.builder.thread() + n * THREADS).split(length / PACK));
        let shares = packs.flat_map(|(slow, fast)| {
            (0..PACK).map(move |lane| {
                let (slow, fast) = (
                    Coordinate { first: slow, lane: None },
                    Coordinate { first: fast * PACK, lane: Some(lane) },
                );
                if runs_deep {
                    Share { term: fast, across: slow }
                } else {
                    Share { term: slow, across: fast }
                }
            })
        });
        shares.collect()
    }

    /// This thread's share of a matrix, for the terms from `start`.
    pub fn fetch(&self, matrix: usize, batch: &Point<'k>, start: Val<'k>) -> Vec<Number<'k>> {
        let Panel { expr, space, first, .. } = self.matrices[matrix];
        let values = self.shares(matrix).into_iter().map(|Share { term, across }| {
            let deep = self.depth.locate(batch, Coordinate { first: start + term.first, ..term });
            let point = space.locate(&deep, Coordinate { first: first + across.first, ..across });
            self.padded(self.emitter.evaluate(&point, expr), &deep)
        });
        values.collect()
    }

    /// 0 for a term past the end.
    pub fn padded(&self, value: Number<'k>, point: &Point<'k>) -> Number<'k> {
        value
            .widened(self.compute)
            .or_else(point.is_real, Number::constant(self.emitter.builder, self.compute, 0.0))
    }

    pub fn stage(&self, matrix: usize, values: Vec<Number<'k>>) {
        for (Share { term, across }, value) in self.shares(matrix).into_iter().zip(values) {
            self.stage_one(matrix, term.value(), across.value(), value);
        }
    }

    pub fn stage_one(&self, matrix: usize, term: Val<'k>, across: Val<'k>, value: Number<'k>) {
        let value = value.map(|part| self.cores.as_ref().map_or(part, |cores| cores.rounded(part)));
        self.staged[matrix].set(term * self.matrices[matrix].stride() + across, value);
    }

    /// Reductions in the staged terms, which are those from `start`.
    pub fn multiply(&self, sums: &Sums<'k>, start: Val<'k>) {
        let (emitter, builder) = (self.emitter, self.emitter.builder);
        let sums = match sums {
            Sums::Registers(sums) => sums,
            Sums::Cores(sums) => {
                return sums.multiply(
                    [0, 1].map(|matrix| (self.staged[matrix].re, self.matrices[matrix].stride())),
                );
            }
        };
        let take_in = |term: Val<'k>| {
            let [rows, columns] = [0, 1].map(|matrix| {
                let first = term * self.matrices[matrix].stride();
                let places = self
                    .packs(matrix)
                    .flat_map(|pack| (0..PACK).map(move |lane| first + pack + lane));
                places.map(|place| self.staged[matrix].get(place)).collect::<Vec<_>>()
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
            builder.count(builder.index(DEPTH / PACK), DEPTH / PACK, |pack| {
                (0..PACK).for_each(|lane| take_in(pack * PACK + lane))
            });
        } else {
            builder.count((builder.size(self.depth.count) - start).min(DEPTH), DEPTH, take_in);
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
        let (builder, steps) = (self.emitter.builder, self.depth.count.div_ceil(DEPTH));
        let (sums, end) = (self.clear(), builder.size(steps));
        let next = [0, 1].map(|matrix| {
            self.fetch(matrix, batch, builder.index(0))
                .into_iter()
                .map(Number::variable)
                .collect::<Vec<_>>()
        });
        builder.count(end, steps, |step| {
            for (matrix, next) in next.iter().enumerate() {
                self.stage(matrix, next.iter().map(|value| value.get()).collect());
            }
            builder.barrier();
            builder.when((step + 1).lt(end), || {
                for (matrix, next) in next.iter().enumerate() {
                    next.iter()
                        .zip(self.fetch(matrix, batch, (step + 1) * DEPTH))
                        .for_each(|(next, value)| next.set(value));
                }
            });
            self.multiply(&sums, step * DEPTH);
            builder.barrier();
        });
        self.totals(&sums)
    }
}

impl Panel<'_, '_> {
    fn stride(&self) -> usize {
        self.quadrants * TILE + PADDING
    }
}
