//! A recurrence to a kernel of one nest, whose rows are the steps.

use smallvec::{SmallVec, smallvec};

use super::Lowering;
use super::microkernel::Builder;
use super::nest::Request;
use crate::cpu::cost::{LoopBox, NestShape};
use crate::cpu::program::{Carry, Kernel, Loop, Nest, Sink, Step, Work, Written};
use crate::graph::{AccessPattern, Action, ComputeType, Recurrence, VarSet};

impl Lowering<'_> {
    pub(super) fn recurrence(&mut self, recurrence: &Recurrence) -> Kernel {
        let (nest, ranges) = (self.nest_of_steps(recurrence), recurrence.ranges.clone());
        let (buffer, positions) =
            (self.buffer(recurrence.writes[0].value), nest.accesses[0].positions.clone());
        let step = Step {
            written: Written { buffer, positions, kept: ranges.len(), is_update: true },
            ranges,
            tiled: SmallVec::new(),
            halos: SmallVec::new(),
            opens_tile: false,
            guard: Vec::new(),
            keys: SmallVec::new(),
            flag: None,
            clear: Vec::new(),
            reach: Vec::new(),
            carried: None,
            work: Work::Nests(vec![nest]),
        };
        Kernel {
            axes: SmallVec::new(),
            tasks: 1,
            turns: 1,
            owners: 1,
            workers: 1,
            tile_bytes: 0,
            staging_bytes: step.staging_bytes(),
            steps: vec![step],
            shared_pages: None,
        }
    }

    fn nest_of_steps(&mut self, recurrence: &Recurrence) -> Nest {
        let (ranges, step) = (&recurrence.ranges, recurrence.step());
        let loops = LoopBox {
            ranges: ranges.clone(),
            lengths: ranges.iter().map(|range| range.len()).collect(),
            whole: (0..step).collect(),
        };
        let requests = recurrence.writes.iter().map(|write| Request {
            loops: loops.clone(),
            ignored: VarSet::EMPTY,
            kept: ranges.len(),
            action: Action::Map,
            body: write.body,
            output: self.buffer(write.value),
            target: write.target.clone(),
            streams: &[],
            assumed: &[],
            jam: None,
            counter: ComputeType::F32,
        });
        let requests: Vec<_> = requests.collect();
        let (mut patterns, mut widest) = (Vec::<AccessPattern>::new(), 0);
        for request in &requests {
            let (own, bytes) = self.patterns(request);
            patterns.extend(own);
            widest = widest.max(bytes);
        }
        let (rows, free) = (Loop(smallvec![step]), requests[0].moving() & loops.whole);
        let operations =
            requests.iter().map(|own| f64::from(self.graph.exprs[own.body].cost.min(1 << 10)));
        let shape = NestShape {
            loops: &loops,
            is_reduction: false,
            reduced: VarSet::EMPTY,
            lanes: free,
            rows: rows.vars(),
            patterns: &patterns,
            operations: operations.sum::<f64>() + patterns.len() as f64,
            widest,
            may_pick: false,
        };
        let lanes = self.cost().cheapest_lanes(&shape, &rows);
        let (outer, sink) =
            (free.without(lanes.vars()), Sink::Steps { is_scalar: free.is_empty() });

        let mut builder = Builder::new(self, &requests[0], lanes, rows);
        requests.iter().for_each(|own| _ = builder.add_slot(own.output, &own.target));
        let loads: Vec<_> = recurrence.carried.iter().map(|own| builder.value(own.load)).collect();
        let results = requests.iter().map(|own| builder.value(own.body)).collect();
        for (own, load) in recurrence.carried.iter().zip(loads) {
            let next = builder.value(own.next);
            builder.carried.push(Carry { load, next, output: own.write });
        }
        builder.finish(outer.iter().collect(), results, sink)
    }
}
