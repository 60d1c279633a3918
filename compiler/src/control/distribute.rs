//! Moves out of a loop the work that need not wait for its state.
//!
//! A reduction of tensors that the loop leaves alone, such as an RNN's input product, is *hoisted*:
//! one statement ahead of the loop computes it for all steps. A sum that nothing in the loop reads,
//! such as the gradient of a weight, is *sunk*: the steps store its factors, and one statement after
//! the loop multiplies them. Either way many thin products become one large one.

use indicial_ir::{
    Block, Builder, Copier, Function, IndexId, NodeId, Op, Position, Reducer, Tensor, TensorId,
    Update,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Machine;
use super::liveness::live_statements;
use crate::Bound;
use crate::graph::Primitive;

/// A loop may store this many times as much for a sum that is sunk as its largest state takes.
const STORED_STATES: usize = 8;
/// A function of this cost is worth storing if all steps share it.
const STORED_COST: u32 = 6;

struct Distribution<'a> {
    bound: &'a Bound<'a>,
    /// As it was. Entries keep their numbers in the `builder`.
    block: &'a Block,
    builder: Builder,
    free: Vec<Vec<IndexId>>,
    /// For each node, the first statement that uses it.
    first_users: FxHashMap<NodeId, TensorId>,
    /// The nodes that have become reads.
    hoisted: FxHashSet<NodeId>,
    spare_bytes: usize,
}

/// An outermost loop with constant bounds.
struct Body {
    number: usize,
    statements: Vec<TensorId>,
    /// The first versions that it defines or writes.
    written: FxHashSet<TensorId>,
    /// Its index, a plain one that counts its steps, and its first step.
    unrolled: (IndexId, IndexId, i128),
    steps: usize,
    /// Its locals that depend on no state, each with its copy for all steps once there is one.
    stateless: FxHashMap<TensorId, Option<TensorId>>,
    tapes: FxHashMap<TensorId, TensorId>,
}

pub fn distribute(bound: &Bound<'_>, machine: &Machine) -> Block {
    let (block, live) = (bound.block, live_statements(bound.block));
    let is_whole = |id: &TensorId| match block.tensor(*id) {
        Tensor::Local { .. } => {
            block.nesting[id.get()].is_none() && bound.source.is_updated[id.get()]
                || block.results.contains(id)
        }
        other => matches!(other, Tensor::Operand(_)),
    };
    // The budget grows with what is held anyway: operands, results, states and tapes.
    let held = block.ids().filter(is_whole).map(|id| bound.bytes_of(id));
    let interface = held.fold(0, usize::saturating_add);
    let mut first_users = FxHashMap::default();
    for id in block.ids().rev() {
        first_users.extend(block.reachable(block.roots(id)).into_iter().map(|node| (node, id)));
    }
    let mut pass = Distribution {
        bound,
        block,
        builder: Builder::resume(block.clone()),
        free: block.free_indices(),
        first_users,
        hoisted: FxHashSet::default(),
        spare_bytes: machine.scratch_bytes.saturating_add(interface.saturating_mul(2)),
    };
    for number in (0..block.loops.len()).filter(|&own| block.loops[own].parent.is_none()) {
        if let Some(mut body) = pass.body(number, &live) {
            pass.hoist(&mut body);
            pass.sink(&mut body);
        }
    }
    let (mut builder, results) = (pass.builder, &block.results);
    for n in (0..results.len()).filter(|&n| results[..n].contains(&results[n])) {
        builder.block.results[n] = builder.copy_of(results[n]);
    }
    builder.finish()
}

impl Distribution<'_> {
    fn body(&mut self, number: usize, live: &[TensorId]) -> Option<Body> {
        let (block, range) = (self.block, self.bound.constant_steps(number)?);
        let steps = usize::try_from(range.end - range.start)
            .ok()
            .filter(|steps| (2..1 << 40).contains(steps))?;
        let statements = live.iter().copied().filter(|&id| block.loops_round(id).contains(&number));
        let (statements, index): (Vec<_>, _) = (statements.collect(), block.loops[number].index);
        let size = self.builder.sizes.literal(steps as i128);
        let plain = self.builder.index(block.indices[index.get()].name.clone(), size);
        let mut body = Body {
            number,
            written: statements.iter().map(|&id| block.origin(id)).collect(),
            statements,
            unrolled: (index, plain, range.start),
            steps,
            stateless: FxHashMap::default(),
            tapes: FxHashMap::default(),
        };
        for id in body.statements.clone() {
            if let Tensor::Local { body: value, step: false, .. } = *block.tensor(id)
                && block.nesting[id.get()] == Some(number)
                && !self.bound.source.is_updated[id.get()]
                && self.are_whole(&block.tensor(id).indices())
                && self.is_stateless(&body, id, value)
            {
                body.stateless.insert(id, None);
            }
        }
        Some(body)
    }

    fn are_whole(&self, indices: &[IndexId]) -> bool {
        indices.iter().all(|&own| self.bound.is_step(own) || self.block.bounds(own).is_whole())
    }

    /// Whether a node of a `statement` could be computed before the loop starts.
    fn is_stateless(&self, body: &Body, statement: TensorId, node: NodeId) -> bool {
        let block = self.block;
        let is_ready = |own: NodeId| match block.node(own).op {
            Op::Read { tensor, .. } => {
                !body.written.contains(&block.origin(tensor))
                    || body.stateless.contains_key(&tensor)
            }
            Op::Call(..) => false,
            ref op => block.bounding(op.binders()).is_empty(),
        };
        (block.tensor(statement).is_derived() || !self.bound.may_fault(node))
            && block.reachable(vec![node]).into_iter().all(is_ready)
    }

    /// Whether so many elements like those of a node fit in what is left of the budget, which they take.
    fn reserve(&mut self, node: NodeId, elements: usize) -> bool {
        let left =
            self.spare_bytes.checked_sub(elements.saturating_mul(self.bound.element(node).bytes()));
        left.inspect(|&left| self.spare_bytes = left).is_some()
    }

    fn hoist(&mut self, body: &mut Body) {
        let (block, mut seen) = (self.block, FxHashSet::default());
        for id in body.statements.clone() {
            let is_direct = block.nesting[id.get()] == Some(body.number);
            let mut open = block.tensor(id).roots();
            // Under a bound from data, any position may be at fault.
            open.retain(|_| is_direct && block.bounding(&block.tensor(id).indices()).is_empty());
            while let Some(node) = open.pop() {
                let op = &block.node(node).op;
                if !seen.insert(node)
                    || self.hoisted.contains(&node)
                    || self.hoist_node(body, id, node)
                {
                    continue;
                }
                open.extend(
                    op.children().into_iter().filter(|_| block.bounding(op.binders()).is_empty()),
                );
            }
        }
    }

    /// Makes a node the read of a local ahead of the loop, if that pays.
    fn hoist_node(&mut self, body: &mut Body, statement: TensorId, node: NodeId) -> bool {
        let (block, (step, plain, _)) = (self.block, body.unrolled);
        let mut indices = self.free[node.get()].clone();
        let reads_locals =
            || block.reads(vec![node]).any(|read| body.stateless.contains_key(&read.1));
        let is_worth = match block.node(node).op {
            Op::Reduce { .. } => true,
            Op::Map(function, _) if Primitive::from(function).cost() >= STORED_COST => {
                !indices.contains(&step) && !reads_locals()
            }
            _ => false,
        };
        if !is_worth
            || !self.are_whole(&indices)
            || self.first_users[&node] < body.statements[0]
            || !self.is_stateless(body, statement, node)
        {
            return false;
        }
        let moves = indices.contains(&step) || reads_locals();
        indices.retain(|&index| index != step);
        let elements =
            self.bound.volume_of(&indices).saturating_mul(if moves { body.steps } else { 1 });
        // A later loop may share the node, and must then be at the same step.
        if moves && !self.free[node.get()].contains(&step) && self.is_used_outside(body, node)
            || !self.reserve(node, elements)
        {
            return false;
        }
        let mut copier = self.unroller(body, vec![node]);
        let copy = copier.node(&mut self.builder, node);
        let (copy, mut axes): (_, Vec<_>) = (
            self.builder.block.node(copy).clone(),
            indices.into_iter().map(|own| vec![own]).collect(),
        );
        let mut positions = self.builder.exact_positions(&axes);
        if moves {
            axes.insert(0, vec![plain]);
            positions.insert(0, self.step_position(body));
        }
        let (value, name) = (self.builder.block.push(copy.op, copy.ty), block.name(statement));
        let local = |own: &mut Builder| own.derived_local(name, axes, value);
        let tensor = match self.first_hoisted_user(node) {
            Some(place) => self.builder.inserting(place, None, local),
            None => self.builder.ahead_of_loop(body.number, local),
        };
        self.builder.block.nodes[node.get()].op = Op::Read { tensor, positions, fill: None };
        self.hoisted.insert(node)
    }

    /// The place of the first statement ahead of the loop that shares a node with its original.
    fn first_hoisted_user(&self, node: NodeId) -> Option<usize> {
        let Builder { block, order, .. } = &self.builder;
        let is_new = |id: TensorId| id.get() >= self.block.tensors.len();
        order.iter().position(|&id| is_new(id) && block.reachable(block.roots(id)).contains(&node))
    }

    fn is_used_outside(&self, body: &Body, node: NodeId) -> bool {
        let mut others = self.block.ids().filter(|id| !body.statements.contains(id));
        others.any(|id| self.block.reachable(self.block.roots(id)).contains(&node))
    }

    /// The current step, on an axis that has one element for each.
    fn step_position(&mut self, body: &Body) -> Position {
        let [one, back] = [1, -body.unrolled.2].map(|own| self.builder.sizes.literal(own));
        self.builder.affine_position(vec![(body.unrolled.0, one)], back)
    }

    /// Copies these nodes for all steps, reading the copies and the tapes of what the loop computes.
    fn unroller(&mut self, body: &mut Body, roots: Vec<NodeId>) -> Copier {
        let mut copier = Copier::default();
        copier.unrolled = Some(body.unrolled);
        for (read, tensor) in self.builder.block.reads(roots).collect::<Vec<_>>() {
            let stored = match body.stateless.get(&tensor) {
                Some(known) => Some(known.unwrap_or_else(|| self.for_all_steps(body, tensor))),
                None => body.tapes.get(&tensor).copied(),
            };
            if let (Some(stored), Op::Read { positions, .. }) =
                (stored, self.builder.block.node(read).op.clone())
            {
                copier
                    .reads
                    .insert(read, (stored, [vec![self.step_position(body)], positions].concat()));
            }
        }
        copier
    }

    fn for_all_steps(&mut self, body: &mut Body, id: TensorId) -> TensorId {
        let mut copier = self.unroller(body, self.block.roots(id));
        let mut local = copier.statement(&mut self.builder, id);
        if let Tensor::Local { axes, .. } = &mut local {
            axes.insert(0, vec![body.unrolled.1]);
        }
        let copy = self.builder.ahead_of_loop(body.number, |own| own.tensor(local));
        body.stateless.insert(id, Some(copy));
        copy
    }

    fn sink(&mut self, body: &mut Body) {
        let block = self.block;
        let reads = body.statements.iter().flat_map(|&id| block.reads(block.roots(id)));
        let read: FxHashSet<_> = reads.map(|read| block.origin(read.1)).collect();
        let updates =
            body.statements.iter().copied().filter(|&id| block.tensor(id).base().is_some());
        let (states, sums): (Vec<_>, Vec<_>) =
            updates.partition(|&id| read.contains(&block.origin(id)));
        let volumes = states.iter().map(|&id| self.bound.volume_of(&block.tensor(id).indices()));
        let most = volumes.fold(0, usize::max).saturating_mul(STORED_STATES);
        let mut origins: Vec<_> = sums.iter().map(|&id| block.origin(id)).collect();
        origins.sort_unstable();
        origins.dedup();
        for origin in
            origins.into_iter().filter(|origin| *origin < body.statements[0]).collect::<Vec<_>>()
        {
            // The versions follow one another, so all move or none does.
            let all: Vec<_> =
                sums.iter().copied().filter(|&id| block.origin(id) == origin).collect();
            let factors: Option<Vec<_>> =
                all.iter().map(|&id| self.factors_to_store(body, id, most)).collect();
            let Some(factors) = factors else { continue };
            let bytes = factors.iter().flatten().map(|&tensor| self.stored_bytes(body, tensor));
            let Some(left) = self.spare_bytes.checked_sub(bytes.fold(0, usize::saturating_add))
            else {
                continue;
            };
            self.spare_bytes = left;
            factors.into_iter().flatten().for_each(|tensor| self.store_each_step(body, tensor));
            let mut place = self.end_of(body);
            all.into_iter().for_each(|id| place = self.move_after(body, id, place));
        }
    }

    /// The loop's own locals that a statement reads, if it is a gradient's sum that is worth sinking.
    fn factors_to_store(&self, body: &Body, id: TensorId, most: usize) -> Option<Vec<TensorId>> {
        let (block, Tensor::Update(update)) = (self.block, self.block.tensor(id)) else {
            return None;
        };
        let nodes = block.reachable(block.roots(id));
        let is_product = nodes.iter().any(|&node| matches!(block.node(node).op, Op::Reduce { .. }));
        let is_shared = update.positions.iter().all(|own| {
            own.gathered().is_none()
                && !block.free_in(own.coordinate, &self.free).contains(&body.unrolled.0)
        });
        let reads = self.builder.block.reads(block.roots(id)).map(|read| read.1);
        let own = reads.filter(|&own| body.written.contains(&self.builder.block.origin(own)));
        let factors: Vec<_> = own.filter(|own| !body.stateless.contains_key(own)).collect();
        let is_small = |&factor: &TensorId| {
            block.nesting[block.origin(factor).get()] == Some(body.number)
                && self
                    .bound
                    .shape_of(factor)
                    .is_ok_and(|shape| shape.iter().product::<usize>() <= most)
        };
        let moves = update.derived
            && update.operator == Some(Function::Add)
            && block.nesting[id.get()] == Some(body.number)
            && (is_product || is_shared)
            && self.are_whole(&update.indices)
            && nodes.iter().all(|&node| !matches!(block.node(node).op, Op::Call(..)))
            && factors.iter().all(is_small);
        moves.then_some(factors)
    }

    fn stored_bytes(&self, body: &Body, tensor: TensorId) -> usize {
        let shape = self.bound.shape_of(tensor).ok().filter(|_| !body.tapes.contains_key(&tensor));
        let unit = self.bound.element_of(tensor).bytes().saturating_mul(body.steps);
        shape.map_or(0, |shape| shape.into_iter().fold(unit, usize::saturating_mul))
    }

    /// Makes a tape of one version of a local in the loop, straight after that.
    fn store_each_step(&mut self, body: &mut Body, tensor: TensorId) {
        if body.tapes.contains_key(&tensor) {
            return;
        }
        let (step, builder) = (self.step_position(body), &mut self.builder);
        let (axes, ty) = (builder.axes_of(tensor), builder.element_type(tensor));
        let (name, all) = (
            format!("each step of `{}`", self.block.name(tensor)),
            [vec![vec![body.unrolled.1]], axes.clone()].concat(),
        );
        let base = builder.ahead_of_loop(body.number, |own| own.zeros(&name, all, ty));
        let (positions, value) = (
            [vec![step], builder.exact_positions(&axes)].concat(),
            builder.read_all(tensor, &axes, ty),
        );
        let update = Update {
            base,
            indices: axes.concat(),
            positions,
            operator: None,
            value,
            derived: true,
        };
        let mut place = builder.place_of(tensor) + 1;
        while builder.order.get(place).is_some_and(|&next| {
            let [before, after] =
                [builder.order[place - 1], next].map(|own| builder.block.loops_round(own));
            before.len() > 1 && before.get(1) == after.get(1)
        }) {
            place += 1;
        }
        let tape =
            builder.inserting(place, Some(body.number), |own| own.tensor(Tensor::Update(update)));
        body.tapes.insert(tensor, tape);
    }

    /// The place in program order that follows the loop.
    fn end_of(&self, body: &Body) -> usize {
        let Builder { order, block, .. } = &self.builder;
        order
            .iter()
            .rposition(|&id| block.loops_round(id).contains(&body.number))
            .map_or(0, |last| last + 1)
    }

    /// Moves a sum from the loop to just before `place`, and gives the place after it.
    fn move_after(&mut self, body: &mut Body, id: TensorId, place: usize) -> usize {
        let (count, plain) = (self.builder.order.len(), body.unrolled.1);
        let mut copier = self.unroller(body, self.block.roots(id));
        let builder = &mut self.builder;
        let Tensor::Update(mut update) = copier.statement(builder, id) else {
            unreachable!("it is a sum")
        };
        if update.positions.iter().any(|own| builder.indices_of(own.coordinate).contains(&plain)) {
            update.indices.insert(0, plain);
        } else {
            let (mut over, mut value) = (vec![plain], update.value);
            // The sum is widened, which changes only halves.
            if let Op::Cast(inner) = builder.block.node(value).op
                && self.bound.resolve(builder.type_of(inner)) == self.bound.element_of(id)
            {
                value = inner;
            }
            if let Op::Reduce { reducer: Reducer::Sum, over: inner, body } =
                &builder.block.node(value).op
            {
                (over, value) = ([&over[..], inner].concat(), *body);
            }
            let ty = builder.type_of(update.value);
            update.value =
                builder.block.push(Op::Reduce { reducer: Reducer::Sum, over, body: value }, ty);
        }
        (builder.block.tensors[id.get()], builder.block.nesting[id.get()]) =
            (Tensor::Update(update), None);
        // The copies for all steps have gone in ahead of the loop.
        let (place, old) = (place + builder.order.len() - count, builder.place_of(id));
        builder.order[old..place].rotate_left(1);
        place
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    const OPERANDS: &str = "x: f32 50 8 16, w: f32 16 32, r: f32 32 32, first: f32 8 32";

    #[test]
    fn only_a_product_that_needs_no_state_is_hoisted() {
        let source = "for t in .. { first[b, u] = x[t, b, i] * w[i, u] + first[b, k] * r[k, u]; }";
        let plan = Case::new(source, OPERANDS).routine();
        let (before, steps) = plan.split_once("for `t`").unwrap();
        assert!(before.contains("x * w") && !before.contains("* r"), "{plan}");
        assert!(steps.contains("* r") && !steps.contains("x * w"), "{plan}");
    }

    #[test]
    fn the_gradient_of_a_weight_is_one_product_after_the_loop() {
        let source = "let mut h[b, u] = first[b, u];
            for t in .. { h[b, u] = tanh(x[t, b, i] * w[i, u] + h[b, k] * r[k, u]); }
            let loss = sum[b, u](h[b, u]);
            grad(loss, w)";
        let plan = Case::new(source, OPERANDS).routine();
        assert!(plan.contains("hold each step of"), "{plan}");
        assert!(
            plan.lines().rfind(|line| line.contains("kernel:")).unwrap().starts_with("kernel:"),
            "{plan}"
        );
    }
}
