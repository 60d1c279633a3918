//! A stage's expression to nests: their loops, and what becomes of each point's value.

use crate::cpu::cost::Jammed;
use indicial_ir::Function;
use smallvec::SmallVec;

use super::Lowering;
use super::feed::Stream;
use super::microkernel::Builder;
use super::pieces::{Piece, split};
use crate::cpu::cost::{LoopBox, Loops, NestShape, SHORT};
use crate::cpu::program::{Access, Body, Loop, Nest, Sink, Transfer};
use crate::graph::{
    AccessPattern, Action, ComputeType, Condition, ExprId, Kind, Positions, Scalar, Var, VarSet,
};

/// What to build nests for.
#[derive(Clone)]
pub struct Request<'a> {
    pub loops: LoopBox,
    /// Variables that stay at 0, wherever the tile is.
    pub ignored: VarSet,
    pub kept: usize,
    pub action: Action,
    pub body: ExprId,
    /// The buffer that it writes.
    pub output: usize,
    pub target: Positions,
    pub streams: &'a [Stream],
    /// They hold at every point that is visited.
    pub assumed: &'a [Condition],
    /// The type in which it compares indices if it can, so that its vectors have one width.
    pub counter: ComputeType,
    pub jam: Option<Jammed>,
}

impl Request<'_> {
    pub fn moving(&self) -> VarSet {
        (0..self.loops.ranges.len()).filter(|&var| self.loops.ranges[var].len() > 1).collect()
    }
}

impl Lowering<'_> {
    pub(super) fn nests(&mut self, request: &Request<'_>) -> Vec<Nest> {
        let (exprs, whole) = (&self.graph.exprs, &request.loops);
        let roots: Positions = request.target.iter().copied().chain([request.body]).collect();
        // Splitting would change which of two writes to one element comes last.
        let is_ordered = matches!(request.action, Action::Update(_, None))
            && request.target.iter().any(|&position| exprs.as_affine(position).is_none());
        if !roots.iter().any(|&root| exprs[root].has_condition) {
            return vec![self.nest(request)];
        }
        let piece = Piece { ranges: whole.ranges.clone(), roots };
        let pieces = if is_ordered { vec![piece] } else { split(self.graph, piece) };
        let nests = pieces.into_iter().map(|Piece { ranges, roots: mut target }| {
            let loops = LoopBox {
                lengths: ranges
                    .iter()
                    .zip(&whole.lengths)
                    .map(|(range, &most)| range.len().min(most))
                    .collect(),
                whole: whole.whole.iter().filter(|&var| ranges[var] == whole.ranges[var]).collect(),
                ranges,
            };
            let mut body = target.pop().expect("the body is the last root");
            if !request.assumed.is_empty() {
                body = self.graph.exprs.assuming(body, request.assumed, &loops.ranges);
            }
            self.nest(&Request { loops, body, target, ..*request })
        });
        nests.collect()
    }

    fn nest(&mut self, request: &Request<'_>) -> Nest {
        let (ranges, element) =
            (&request.loops.ranges, self.program.buffers[request.output].element);
        let (Loops { lanes, rows, picks }, scatters) = self.choose_loops(request);
        let reduces_lanes = lanes.0.iter().any(|&var| var >= request.kept);
        let parts = self.parts(request.output, &request.target);
        let mut builder = Builder { picks, ..Builder::new(self, request, lanes, rows) };
        let offsets = parts.iter().fold(None, |_, at| builder.add_slot(request.output, at).1);
        let (mut bodies, graph): (SmallVec<[_; 2]>, _) =
            (smallvec::smallvec![request.body], &mut builder.lowering.graph);
        let sink = match request.action {
            Action::Reduce(reduction) => {
                if reduction.is_search() {
                    let halves = [Function::Re, Function::Im];
                    bodies =
                        halves.map(|half| graph.exprs.apply(half, &[request.body], ranges)).into();
                }
                if reduces_lanes {
                    Sink::ReduceLanes(reduction)
                } else {
                    Sink::ReduceRows(reduction)
                }
            }
            Action::Update(_, operator) if scatters || offsets.is_some() => {
                let offsets = offsets.unwrap_or_else(|| builder.integer(0));
                Sink::Scatter { offsets, element, operator }
            }
            Action::Update(base, Some(operator)) => {
                let old = graph.load(base, request.target.clone());
                bodies[0] = graph.exprs.apply(operator, &[old, request.body], ranges);
                Sink::Store
            }
            _ => Sink::Store,
        };
        assert!(
            offsets.is_none() || matches!(sink, Sink::Scatter { .. }),
            "only a write may scatter"
        );
        if sink == Sink::Store {
            bodies[0] = builder.stored_value(bodies[0], element);
        }
        let results = bodies.iter().map(|&body| builder.value(body)).collect();
        let mut outer: SmallVec<[Var; 6]> =
            request.moving().without(builder.lanes.vars() | builder.rows.vars()).iter().collect();
        // The order of an update's loops decides which write is last.
        if !matches!(request.action, Action::Update(..)) {
            let accesses =
                builder.slots.iter().map(|slot| &slot.access).filter(|own| own.buffer.is_some());
            let reach = |var: Var| {
                accesses
                    .clone()
                    .map(|own| own.strides[var].unsigned_abs())
                    .fold(0, u64::saturating_add)
            };
            let is_row =
                |var: Var| request.jam.map(|jam| (jam.rows.contains(var), jam.var == Some(var)));
            outer.sort_by_key(|&var| (is_row(var), std::cmp::Reverse(reach(var))));
        }
        builder.finish(outer, results, sink)
    }

    /// Fills the output with `value`, and the positions of a search with 0.
    pub(super) fn clearing(&mut self, request: &Request<'_>, value: Scalar) -> Vec<Nest> {
        let LoopBox { ranges, lengths, whole } = &request.loops;
        let copy =
            self.add_transfer(Transfer::Copy(self.program.buffers[request.output].element.bytes()));
        let parts = self.parts(request.output, &request.target);
        let nests = parts.iter().zip([value, Scalar::default()]).map(|(at, value)| {
            let output = self.access(request.output, at, ranges);
            let mut left: VarSet =
                request.moving().iter().filter(|&var| var < request.kept).collect();
            let [lanes, rows] = [(); 2].map(|()| {
                let nearest = left.iter().min_by_key(|&var| output.strides[var].unsigned_abs());
                let grow =
                    |var| Loop::grown(var, left, lengths, *whole, &[&output.strides], usize::MAX);
                let grown = nearest.map_or_else(Loop::default, grow);
                left = left.without(grown.vars());
                grown
            });
            Nest {
                domain: ranges.clone(),
                ignored: (request.kept..ranges.len()).collect(),
                outer: left.iter().collect(),
                steps: vec![[rows.stride(&output.strides), lanes.stride(&output.strides), 0]],
                rows,
                lanes,
                block: (usize::MAX, usize::MAX),
                streams: 1,
                accesses: vec![output],
                lookups: Vec::new(),
                staged: Vec::new(),
                constants: Vec::new(),
                body: Body::Fill(copy, value),
                bundle: None,
                jams: SmallVec::new(),
            }
        });
        nests.collect()
    }

    /// With whether lanes must be written one by one.
    fn choose_loops(&mut self, request: &Request<'_>) -> (Loops, bool) {
        let (patterns, widest) = self.patterns(request);
        let LoopBox { ranges, lengths, .. } = &request.loops;
        let moving: VarSet = request.moving().iter().filter(|&var| lengths[var] > 1).collect();
        let (mut lanes, mut rows, mut scatters) = (moving, moving, false);
        if let Action::Update(_, operator) = request.action {
            // Rows and lanes are read before they are written, so each must write its own element.
            rows = self.graph.independent_vars(&request.target, ranges) & moving;
            let strided =
                moving.iter().filter(|&var| operator.is_some() && patterns[0].strides[var] != 0);
            lanes = (rows | strided.collect()).without(patterns[0].gathered);
            let is_longest =
                |&last: &Var| lanes.iter().all(|var| lengths[var] < lengths[last].min(SHORT));
            if let Some(last) = moving.without(rows).iter().last().filter(is_longest) {
                (lanes, rows, scatters) = (VarSet::from_iter([last]), VarSet::EMPTY, true);
            }
        }
        if let Some(jam) = request.jam {
            rows = rows.without(jam.rows);
            let columns =
                jam.lanes.filter(|&var| moving.contains(var)).map(|var| VarSet::from_iter([var]));
            lanes = columns.unwrap_or(rows);
        }
        let loops = self.cost().cheapest_loops(&NestShape {
            loops: &request.loops,
            is_reduction: matches!(request.action, Action::Reduce(_)),
            reduced: moving.iter().filter(|&var| var >= request.kept).collect(),
            lanes,
            rows,
            patterns: &patterns,
            operations: f64::from(self.graph.exprs[request.body].cost.min(1 << 10))
                + patterns.len() as f64,
            widest,
            may_pick: matches!(request.action, Action::Map | Action::Update(..))
                && lanes == moving
                && rows == moving,
        });
        (loops, scatters)
    }

    /// How the output, each load and each index that is used as a value move, and the bytes of the
    /// widest type that is computed.
    pub(super) fn patterns(
        &mut self,
        request: &Request<'_>,
    ) -> (SmallVec<[AccessPattern; 6]>, usize) {
        let (ranges, exprs) = (&request.loops.ranges, &self.graph.exprs);
        let irregular = request.target.iter().copied().filter(|&at| exprs.as_affine(at).is_none());
        let roots: Positions = irregular.chain([request.body]).collect();
        let mut patterns =
            smallvec::smallvec![self.pattern(request.output, &request.target, ranges)];
        let (mut counted, mut widest) = (roots.to_vec(), 4);
        for id in self.graph.exprs.reachable(&roots) {
            match self.graph.exprs[id].kind.clone() {
                Kind::Affine(_) => continue,
                Kind::Load(value, at) => {
                    let buffer = self.buffer(value);
                    SmallVec::push(&mut patterns, self.pattern(buffer, &at, ranges));
                }
                Kind::NonNegative(_) => counted.push(id),
                kind => counted.extend_from_slice(kind.children()),
            }
            widest = widest.max(self.graph.exprs[id].ty.real().bytes());
        }
        for id in counted {
            if let Kind::Affine(affine) | Kind::NonNegative(affine) = &self.graph.exprs[id].kind {
                let mut pattern = AccessPattern::fixed(ranges.len(), 0);
                pattern.add(affine, 1);
                patterns.push(pattern);
            }
        }
        (patterns, widest)
    }

    fn pattern(
        &self,
        buffer: usize,
        positions: &[ExprId],
        ranges: &[crate::graph::Range],
    ) -> AccessPattern {
        let own = &self.program.buffers[buffer];
        let fixed = AccessPattern::fixed(ranges.len(), own.element.bytes() as i64);
        fixed.at(&self.graph.exprs, positions, &own.strides, |axis, at| {
            at.is_within(own.shape[axis], ranges)
        })
    }
}

/// Whether every position of an access is affine.
pub fn is_regular(access: &Access) -> bool {
    access.positions.iter().all(Option::is_some)
}
