//! A blocked GEMM: its microkernel, and the nests that pack its matrices.

use super::Lowering;
use super::microkernel::Builder;
use super::nest::Request;
use crate::cpu::cost::LoopBox;
use crate::cpu::program::{
    Blocking, Buffer, Gemm, Loop, Matrix, Microkernel, Operation, Packing, Place, Sink,
};
use crate::cpu::schedule::{Blocked, Pack};
use crate::graph::{Action, ExprId, Kind, Range, Ranges, ValueId, VarSet};

impl Lowering<'_> {
    pub(super) fn gemm(&mut self, id: ValueId, blocked: &Blocked, request: &Request<'_>) -> Gemm {
        let (Some(both), Action::Reduce(reduction)) = (self.cost().gemm(id), request.action) else {
            unreachable!("only a GEMM is blocked")
        };
        let (blocking, ty) = (&blocked.blocking, self.graph.exprs[request.body].ty);
        let mut builder = Builder::new(self, request, Loop::default(), Loop::default());
        for (matrix, operation) in both.into_iter().zip([Operation::Splat(1), Operation::Load(2)]) {
            let instruction = builder.push(operation, ty, &[]);
            builder.done.insert(matrix, instruction);
        }
        let results = smallvec::smallvec![builder.value(request.body)];
        let Builder { mut instructions, constants, .. } = builder;
        if let Some(part) = blocking.parts {
            instructions.iter_mut().for_each(|instruction| instruction.ty = part);
        }
        let sink = Sink::ReduceRows(reduction);
        let microkernel = Microkernel {
            instructions,
            results,
            sink,
            narrowed: None,
            neighbours: Vec::new(),
            carried: Vec::new(),
            is_gemm: true,
            streamed: 0,
            shared: 0,
            jam: None,
            prefetches_near: false,
            row_lanes: None,
        };

        let matrices =
            [0, 1].map(|n| match (&blocked.packs[n], self.graph.exprs[both[n]].kind.clone()) {
                (Some(pack), _) => self.packed(request, both[n], blocking, pack),
                (None, Kind::Load(value, at)) => {
                    let buffer = self.buffer(value);
                    Matrix {
                        access: self.access(buffer, &at, &request.loops.ranges),
                        packing: None,
                    }
                }
                _ => unreachable!("only a load is read in place"),
            });
        let (depth, strides) = (&blocking.depth, &matrices[0].access.strides);
        let is_even = depth.is_even(strides, &blocking.lengths);
        Gemm {
            blocking: blocking.clone(),
            kept: request.kept,
            output: self.access(request.output, &request.target, &request.loops.ranges),
            uneven_steps: (!is_even).then(|| depth.steps(strides, &blocking.lengths)),
            matrices,
            constants,
            microkernel: self.add_microkernel(microkernel),
        }
    }

    /// The buffer has an axis for each of the GEMM's variables, and holds a block of those.
    fn packed(
        &mut self,
        request: &Request<'_>,
        matrix: ExprId,
        blocking: &Blocking,
        pack: &Pack,
    ) -> Matrix {
        let (expr, LoopBox { ranges, lengths, whole }) =
            (&self.graph.exprs[matrix], &request.loops);
        let (vars, all): (_, VarSet) = (expr.vars, (0..ranges.len()).collect());
        let ranges: Ranges = all
            .iter()
            .map(|var| if vars.contains(var) { ranges[var] } else { Range::new(0, 1) })
            .collect();
        self.program.buffers.push(Buffer {
            place: Place::Packed(pack.offset),
            element: expr.ty.element(),
            shape: ranges.iter().map(|range| range.end).collect(),
            strides: pack.strides.clone(),
            held: ranges
                .iter()
                .zip(&blocking.lengths)
                .map(|(range, &length)| range.end.min(length))
                .collect(),
            bytes: pack.block_bytes * pack.kept_blocks.max(1),
            counted: VarSet::EMPTY,
            has_scaled_strides: false,
            is_blank: false,
            words: None,
        });
        let (output, target) = (self.program.buffers.len() - 1, self.graph.exprs.each_var(&ranges));
        let access = self.access(output, &target, &ranges);
        let whole = whole.iter().filter(|&var| blocking.lengths[var] == lengths[var]).collect();
        let nests = self.nests(&Request {
            kept: ranges.len(),
            loops: LoopBox { ranges, lengths: blocking.lengths.clone(), whole },
            ignored: all.without(vars),
            action: Action::Map,
            body: matrix,
            output,
            target,
            assumed: &[],
            ..*request
        });
        let (block_bytes, kept_blocks, vars) =
            (pack.block_bytes, pack.kept_blocks, vars.iter().collect());
        Matrix {
            access,
            packing: Some(Packing { nests, block_bytes, kept_blocks, first_block: 0, vars }),
        }
    }
}
