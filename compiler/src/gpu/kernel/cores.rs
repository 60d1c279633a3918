//! A tile's sums on tensor cores.
//!
//! Each of a cube's 8 warps has, in every quadrant, two matrices that lie side by side.

use indicial_ir::ElementType;

use super::emitter::{Coordinate, Emitter};
use super::staging::Staging;
use crate::gpu::plan::Member;
use crate::gpu::scalar::{Number, is_finite};
use crate::gpu::shader::{
    Builder, Factor, MATRIX, Matrices, PACK, Shared, Statement, Ty, Val, Variable,
};
use crate::gpu::tiling::{DEPTH, TILE};
use crate::graph::{ComputeType, ExprId, Graph, Kind, Primitive};

const WARP: usize = 32;
/// The elements of one matrix that each thread of its warp holds.
const HELD: usize = MATRIX * MATRIX / WARP;
/// Between the rows of a quadrant's sums in shared memory.
const STRIDE: usize = TILE + PACK;
/// The elements of shared memory through which sums are dealt out.
pub const DEALT: usize = TILE * STRIDE;

#[derive(Clone, Copy)]
pub struct Cores<'k> {
    builder: &'k Builder,
    factor: Factor,
    /// The type of the matrices in shared memory.
    pub staged: Ty,
    is_emulated: bool,
}

pub struct Sums<'k> {
    cores: Cores<'k>,
    quadrants: [usize; 2],
    held: Held<'k>,
}

/// This warp's matrices, by rows.
enum Held<'k> {
    /// From this number.
    Sums(usize),
    Emulated(Vec<[Variable<'k>; HELD]>),
}

/// Whether a half type holds every value of an expression.
fn is_exact_in(graph: &Graph, id: ExprId, half: ElementType) -> bool {
    match &graph.exprs[id].kind {
        Kind::Load(value, _) => graph.value(*value).element == half,
        Kind::Apply(Primitive::Narrow(element), _) => *element == half,
        Kind::Apply(Primitive::Select, arguments) => {
            arguments[1..].iter().all(|&branch| is_exact_in(graph, branch, half))
        }
        _ => graph.exprs.as_number(id) == Some(0.0),
    }
}

impl<'k> Cores<'k> {
    pub fn find(emitter: &Emitter<'k>, member: &Member) -> Option<Self> {
        let (planner, limits, matrices) =
            (emitter.planner, emitter.planner.limits, member.matrices?);
        let holds = |half| matrices.iter().all(|&matrix| is_exact_in(planner.graph, matrix, half));
        if emitter.exprs[member.body].ty != ComputeType::F32
            || !member.is_sum_of_products(emitter.exprs)
        {
            return None;
        }
        let (factor, element) = match () {
            () if holds(ElementType::F16) => (Factor::F16, ElementType::F16),
            () if holds(ElementType::Bf16) => (Factor::Bf16, ElementType::Bf16),
            () if planner.allows_tf32 => (Factor::Tf32, ElementType::F32),
            () => return None,
        };
        let (staged, is_emulated) = (limits.stored(element), limits.emulates_tensor_cores);
        limits.tensor_cores.contains(&factor).then_some(Self {
            builder: emitter.builder,
            factor,
            staged,
            is_emulated,
        })
    }

    /// The terms that are staged together: 64 bytes of each row.
    pub fn depth(&self) -> usize {
        if self.factor == Factor::Tf32 || self.staged == Ty::F32 { DEPTH } else { 2 * DEPTH }
    }

    /// A factor as it is staged. The cores would cut a tf32 short, and not round it.
    pub fn rounded(&self, factor: Val<'k>) -> Val<'k> {
        if self.factor != Factor::Tf32 {
            return factor.cast(self.staged);
        }
        is_finite(factor)
            .choose(((factor.to_bits() + 0x1000) >> 13 << 13).with_bits_as(Ty::F32), factor)
    }

    pub fn clear(self, quadrants: [usize; 2]) -> Sums<'k> {
        let (count, zero) = (2 * quadrants[0] * quadrants[1], self.builder.constant(Ty::F32, 0));
        let held = match self.is_emulated {
            true => Held::Emulated(
                (0..count).map(|_| [zero; HELD].map(|zero| self.builder.variable(zero))).collect(),
            ),
            false => Held::Sums(self.builder.sums(self.factor, count)),
        };
        Sums { cores: self, quadrants, held }
    }
}

impl<'k> Sums<'k> {
    /// The first row of this warp's matrices in a quadrant, and the first column of each.
    fn corners(&self) -> (Val<'k>, [Val<'k>; 2]) {
        let (pair, row) = self.cores.builder.thread().split(WARP).0.split(TILE / MATRIX);
        (row * MATRIX, [0, 1].map(|second| (pair * 2 + second) * MATRIX))
    }

    /// The row and the column in its matrix of each element that an emulating thread holds.
    fn elements(&self) -> impl Iterator<Item = (Val<'k>, Val<'k>)> + use<'k> {
        let first = self.cores.builder.thread().split(WARP).1 * HELD;
        (0..HELD).map(move |n| (first + n).split(MATRIX))
    }

    /// Adds the products of the matrices in one buffer.
    pub fn multiply(&self, staged: [(Shared<'k>, Staging); 2], buffer: Val<'k>) {
        let depth = self.cores.depth();
        let place = |matrix: usize, term, across| {
            staged[matrix].1.place(buffer, Coordinate::single(term), Coordinate::single(across))
        };
        let (builder, (row, columns)) = (self.cores.builder, self.corners());
        let firsts: [Vec<_>; 2] = [
            (0..self.quadrants[0]).map(|quadrant| row + quadrant * TILE).collect(),
            (0..self.quadrants[1])
                .flat_map(|quadrant| columns.map(|column| column + quadrant * TILE))
                .collect(),
        ];
        match &self.held {
            Held::Sums(first_sum) => {
                builder.count_rolled(depth / self.cores.factor.depth(), |part| {
                    let term = part * self.cores.factor.depth();
                    let matrices = [0, 1].map(|matrix| {
                        let (shared, staging) = staged[matrix];
                        let offsets = firsts[matrix]
                            .iter()
                            .map(|&first| place(matrix, term, first).id)
                            .collect();
                        Matrices {
                            shared: shared.number,
                            offsets,
                            stride: staging.stride(),
                            is_deep: staging.is_deep(),
                        }
                    });
                    builder.push(Statement::AddProducts {
                        first_sum: *first_sum,
                        factor: self.cores.factor,
                        matrices,
                    });
                });
            }
            Held::Emulated(matrices) => builder.count(builder.index(depth), depth, |term| {
                let factor = |matrix: usize, across| {
                    staged[matrix].0.get(place(matrix, term, across)).cast(Ty::F32)
                };
                let corners = firsts[0]
                    .iter()
                    .flat_map(|&row| firsts[1].iter().map(move |&column| (row, column)));
                for ((top, left), matrix) in corners.zip(matrices) {
                    for ((row, column), sum) in self.elements().zip(matrix) {
                        sum.set(factor(0, top + row).mul_add(factor(1, left + column), sum.get()));
                    }
                }
            }),
        }
    }

    /// This thread's sums as a tile's registers have them, from this corner of each quadrant.
    pub fn totals(&self, [own_row, own_column]: [Val<'k>; 2]) -> Vec<Vec<Number<'k>>> {
        let (builder, (top, lefts)) = (self.cores.builder, self.corners());
        let (dealt, corners) =
            (builder.shared("sums", Ty::F32, DEALT), lefts.map(|left| top * STRIDE + left));
        let mut totals = vec![Vec::new(); self.quadrants[0] * PACK];
        for quadrant in 0..self.quadrants[0] * self.quadrants[1] {
            match &self.held {
                Held::Sums(first) => {
                    let to = Matrices {
                        shared: dealt.number,
                        offsets: corners.map(|corner| corner.id).into(),
                        stride: STRIDE,
                        is_deep: false,
                    };
                    builder.push(Statement::StoreSums { first_sum: first + 2 * quadrant, to });
                }
                Held::Emulated(matrices) => {
                    for (corner, matrix) in corners.into_iter().zip(&matrices[2 * quadrant..]) {
                        self.elements().zip(matrix).for_each(|((row, column), sum)| {
                            dealt.set(corner + row * STRIDE + column, sum.get())
                        });
                    }
                }
            }
            builder.barrier();
            for (row, totals) in
                totals[quadrant / self.quadrants[1] * PACK..][..PACK].iter_mut().enumerate()
            {
                totals.extend((0..PACK).map(|column| {
                    Number::real(dealt.get((own_row + row) * STRIDE + own_column + column))
                }));
            }
            builder.barrier();
        }
        totals
    }
}
