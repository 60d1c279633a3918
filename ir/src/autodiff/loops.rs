//! Takes a gradient back through a loop, by a loop that runs the other way.
//!
//! The forward loop stores on *tapes* what it reads of its state. Each backward step *replays* the
//! body from those, as locals, and takes the adjoints back through them. The adjoint of a state, or
//! of a tensor from outside the loop, is an *accumulator* that the steps change in place. So a step
//! that touches one row costs one row. The compiler drops the tapes that no derivative reads.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::reverse::{Contributions, Masking, Reverse};
use super::{NoDerivative, Result};
use crate::builder::unmerged;
use crate::{
    Coordinate, Copier, Function, IndexId, Item, Loop, NodeId, Op, Position, SizeId, Tape, Tensor,
    TensorId, Update,
};

struct Backward {
    /// How many loops are round the outermost one that is reversed.
    depth: usize,
    /// The versions that change from step to step.
    states: HashSet<TensorId>,
    copier: Copier,
    accumulators: BTreeMap<Owner, Accumulator>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    /// By its first version.
    State(TensorId),
    Outside(TensorId),
}

#[derive(Clone, Copy)]
struct Accumulator {
    latest: TensorId,
    masking: Masking,
}

/// One piece of a replayed body.
enum Replayed<'a> {
    Local(TensorId),
    /// A local that holds the `window` of a state, from its tape.
    View {
        local: TensorId,
        state: TensorId,
        window: Update,
    },
    /// The local `value` is what `place` writes into a state.
    Write {
        value: TensorId,
        state: TensorId,
        place: Update,
    },
    Loop(usize, &'a [Item]),
}

/// A version, and for each of its axes the position if a view fixes that.
type Viewed = (TensorId, Vec<Option<(Vec<(IndexId, SizeId)>, SizeId)>>);

/// One loop's body, as far as it has been replayed.
#[derive(Default)]
struct Replay<'a> {
    pieces: Vec<Replayed<'a>>,
    views: HashMap<Viewed, TensorId>,
}

impl Reverse<'_> {
    pub fn back_through_loop(&mut self, number: usize, body: &[Item]) -> Result<()> {
        let (block, inside) = (&self.builder.block, Item::statements(body));
        if !inside.iter().any(|id| self.contributions.contains_key(id)) {
            return Ok(());
        }
        // For each state: its version before the loop, if it has one, and its last in the loop.
        let (mut ends, mut states) = (BTreeMap::new(), HashSet::new());
        for &id in &inside {
            let Some(base) = block.tensor(id).base() else { continue };
            let before = Some(base).filter(|base| !inside.contains(base));
            ends.entry(block.origin(id)).or_insert((before, id)).1 = id;
            let is_entry = matches!(block.tensor(id), Tensor::Carried { is_entry: true, .. });
            // A local that only an inner loop writes still starts afresh at each step of this one.
            let is_state = !is_entry || before.is_none();
            states.extend([Some(id), is_state.then_some(base)].into_iter().flatten());
        }
        let depth = block.enclosing(Some(number)).len() - 1;
        let mut pass =
            Backward { depth, states, copier: Copier::default(), accumulators: BTreeMap::new() };
        ends.retain(|_, (_, last)| self.is_active[last.get()]);
        for (&state, &(_, last)) in &ends {
            let after = self.contributions.remove(&last);
            let accumulator = self.accumulator(last, after);
            pass.accumulators.insert(Owner::State(state), accumulator);
        }
        self.backward_loop(&mut pass, number, body)?;
        for (state, (before, _)) in ends {
            if let Some(before) = before.filter(|before| self.is_active[before.get()]) {
                self.hand_over(pass.accumulators[&Owner::State(state)], before);
            }
        }
        Ok(())
    }

    /// A wide local that starts as the sum of these contributions.
    fn accumulator(&mut self, tensor: TensorId, start: Option<Contributions>) -> Accumulator {
        self.name = format!("the gradient of `{}`", self.builder.block.name(tensor));
        let (axes, ty) = (self.builder.axes_of(tensor), self.builder.element_type(tensor));
        let wide = self.builder.widened(ty);
        let Some(start) = start else {
            let latest = self.builder.zeros(&self.name, axes, wide);
            return Accumulator { latest, masking: Masking::Data };
        };
        let (masking, total) = (start.masking, self.total(tensor, start));
        let read = self.builder.read_all(total, &axes, ty);
        let body = self.builder.formula([read], |[read]| read.cast(wide));
        Accumulator { latest: self.builder.derived_local(&self.name, axes, body), masking }
    }

    /// Makes a finished accumulator a contribution to the adjoint of `tensor`.
    fn hand_over(&mut self, Accumulator { latest, masking }: Accumulator, tensor: TensorId) {
        let (axes, ty) = (self.builder.axes_of(tensor), self.builder.element_type(tensor));
        let (wide, name) = (self.builder.widened(ty), self.builder.block.name(latest).to_owned());
        let read = self.builder.read_all(latest, &axes, wide);
        let body = self.builder.formula([read], |[read]| read.cast(ty));
        let whole = self.builder.derived_local(&name, axes, body);
        self.contribute(tensor, ty, masking.max(Masking::Elementwise)).whole.push(whole);
    }

    fn backward_loop(&mut self, pass: &mut Backward, number: usize, body: &[Item]) -> Result<()> {
        let (block, inside) = (&self.builder.block, Item::statements(body));
        let reads = inside.iter().flat_map(|&id| block.reads(block.roots(id)).map(|read| read.1));
        let outside = reads.filter(|id| !inside.contains(id) && !pass.states.contains(id));
        let mut outside: Vec<_> =
            outside.map(|id| *pass.copier.tensors.get(&id).unwrap_or(&id)).collect();
        outside.sort_unstable();
        outside.dedup();
        outside.retain(|&id| {
            self.is_active[id.get()] && !pass.accumulators.contains_key(&Owner::Outside(id))
        });
        let mut earlier = Vec::new();
        for &tensor in &outside {
            earlier.extend(self.contributions.remove(&tensor).map(|own| (tensor, own)));
            let accumulator = self.accumulator(tensor, None);
            pass.accumulators.insert(Owner::Outside(tensor), accumulator);
        }

        let Loop { index, descends, .. } = self.builder.block.loops[number];
        let (index, shared) = (pass.copier.index(self.builder, index), self.shared.clone());
        self.builder.open_loop(index, !descends);
        let outcome = self.backward_step(pass, body);
        self.builder.close_loop();
        // What was named in the loop ends with it.
        self.shared = shared;
        self.contributions.extend(earlier);
        for tensor in outside {
            let accumulator =
                pass.accumulators.remove(&Owner::Outside(tensor)).expect("it was made above");
            self.hand_over(accumulator, tensor);
        }
        outcome
    }

    fn backward_step(&mut self, pass: &mut Backward, body: &[Item]) -> Result<()> {
        let mut replay = Replay::default();
        for item in body {
            match item {
                Item::Statement(id) => self.replay(pass, &mut replay, *id)?,
                Item::Loop(number, body) => replay.pieces.push(Replayed::Loop(*number, body)),
            }
        }
        for piece in replay.pieces.into_iter().rev() {
            match piece {
                Replayed::Local(local) => _ = self.back_through(local)?,
                Replayed::View { local, state, window } => {
                    if let Some(contributions) = self.contributions.remove(&local) {
                        let (ty, total) = (contributions.ty, self.total(local, contributions));
                        let axes = self.builder.axes_of(local);
                        let value = self.builder.read_all(total, &axes, ty);
                        self.add_to(
                            pass,
                            Owner::State(state),
                            &Update { value, ..window },
                            Masking::Elementwise,
                        );
                    }
                }
                Replayed::Write { value, state, place } => self.unplace(pass, value, state, &place),
                Replayed::Loop(number, body) => self.backward_loop(pass, number, body)?,
            }
            self.accumulate(pass);
        }
        Ok(())
    }

    /// Adds to its accumulator each contribution to a tensor from outside.
    fn accumulate(&mut self, pass: &mut Backward) {
        for owner in pass.accumulators.keys().copied().collect::<Vec<_>>() {
            let Owner::Outside(tensor) = owner else { continue };
            let Some(Contributions { whole, mut scattered, masking, .. }) =
                self.contributions.remove(&tensor)
            else {
                continue;
            };
            for part in whole {
                let Tensor::Local { axes, body, .. } = self.builder.block.tensor(part).clone()
                else {
                    unreachable!("a read contributes a local")
                };
                let positions = self.builder.exact_positions(&axes);
                scattered.push(write(tensor, axes.concat(), positions, body));
            }
            scattered.iter().for_each(|update| self.add_to(pass, owner, update, masking));
        }
    }

    fn add_to(&mut self, pass: &mut Backward, owner: Owner, update: &Update, masking: Masking) {
        let Some(accumulator) = pass.accumulators.get_mut(&owner) else { return };
        let wide = self.builder.element_type(accumulator.latest);
        let value = self.builder.formula([update.value], |[value]| value.cast(wide));
        let latest =
            self.builder.derived_write(accumulator.latest, update, Some(Function::Add), value);
        *accumulator = Accumulator { latest, masking: masking.min(accumulator.masking) };
    }

    /// Gives the local `value` the adjoint of the elements that it was written to.
    fn unplace(&mut self, pass: &mut Backward, value: TensorId, state: TensorId, place: &Update) {
        let Some(Accumulator { latest, .. }) = pass.accumulators.get_mut(&Owner::State(state))
        else {
            return;
        };
        let (ty, wide) = (self.builder.element_type(value), self.builder.element_type(*latest));
        let zero = self.builder.algebra(|algebra| algebra.number(0.0, wide));
        let fill = place.derived.then_some(zero);
        let read = Op::Read { tensor: *latest, positions: place.positions.clone(), fill };
        let read = self.builder.block.push(read, wide);
        let seed = self.builder.formula([read], |[read]| {
            if place.operator == Some(Function::Sub) { -read } else { read }.cast(ty)
        });
        let Tensor::Local { axes, .. } =
            self.builder.block.tensor(self.builder.block.origin(value))
        else {
            unreachable!("a replay is made of locals")
        };
        let name = self.builder.block.name(*latest).to_owned();
        let seed = self.builder.derived_local(&name, axes.clone(), seed);
        if place.operator.is_none() {
            *latest = self.builder.derived_write(*latest, place, None, zero);
        }
        if self.is_active[value.get()] {
            // The state may be complex though the value is real.
            self.casts.push(self.builder.element_type(state));
            self.contribute(value, ty, Masking::Elementwise).whole.push(seed);
        }
    }

    fn replay(&mut self, pass: &mut Backward, replay: &mut Replay<'_>, id: TensorId) -> Result<()> {
        let block = &self.builder.block;
        let reads = block.reads(block.roots(id)).filter(|read| pass.states.contains(&read.1));
        for (read, _) in reads.collect::<Vec<_>>() {
            let view = self.view(pass, replay, read, id)?;
            pass.copier.reads.insert(read, view);
        }
        let (state, original) =
            (self.builder.block.origin(id), self.builder.block.tensor(id).clone());
        let value = match (pass.copier.statement(self.builder, id), original) {
            (Tensor::Update(copy), Tensor::Update(own)) => {
                return self.replay_write(
                    pass,
                    replay,
                    id,
                    Update { derived: own.derived, ..copy },
                    &own,
                );
            }
            (local @ Tensor::Local { .. }, _) => self.replayed(replay, local),
            _ => return Ok(()),
        };
        if pass.states.contains(&id) {
            self.overwrite(replay, value, state);
            self.hold(replay, id, value);
        } else {
            pass.copier.tensors.insert(id, value);
        }
        Ok(())
    }

    /// `copy` is the replay of the statement `id`, which is `update`.
    fn replay_write(
        &mut self,
        pass: &mut Backward,
        replay: &mut Replay<'_>,
        id: TensorId,
        mut copy: Update,
        update: &Update,
    ) -> Result<()> {
        let (state, name) = (self.builder.block.origin(id), self.builder.block.name(id).to_owned());
        let (ty, is_sum) = (
            self.builder.element_type(id),
            matches!(copy.operator, Some(Function::Add | Function::Sub)),
        );
        if !is_sum && self.may_meet(update) {
            // The rule for such a write needs the whole tensor, before and after.
            let axes = self.builder.axes_of(id);
            let whole = self.builder.read_all(update.base, &axes, ty);
            let (before, _) = self.view(pass, replay, whole, id)?;
            let body = self.builder.read_all(before, &axes, ty);
            let base = self.replayed(replay, local(name, axes, body));
            let after =
                self.replayed(replay, Tensor::Update(Update { base, derived: true, ..copy }));
            self.overwrite(replay, after, state);
            return Ok(());
        }
        if let Some(operator) = copy.operator.take_if(|_| !is_sum) {
            let old = self.builder.read_at(update.base, update.positions.clone(), ty);
            let view = self.view(pass, replay, old, id)?;
            pass.copier.reads.insert(old, view);
            let both = vec![pass.copier.node(self.builder, old), copy.value];
            copy.value = self.builder.block.push(Op::Map(operator, both), ty);
        }
        let value = self.replayed(replay, local(name, unmerged(&copy.indices), copy.value));
        let is_whole = copy.operator.is_none()
            && self.builder.exact_axes(&copy.positions) == Some(unmerged(&copy.indices))
            && self.builder.block.bounding(&copy.indices).is_empty()
            && copy.indices.iter().all(|&index| self.builder.block.bounds(index).is_whole());
        if is_whole {
            self.hold(replay, id, value);
        }
        replay.pieces.push(Replayed::Write { value, state, place: copy });
        Ok(())
    }

    /// Whether two of a write's tuples could be at one element.
    fn may_meet(&mut self, update: &Update) -> bool {
        let each =
            update.positions.iter().map(|own| (self.builder.indices_of(own.coordinate), own));
        let each: Vec<_> = each.filter(|own| !own.0.is_empty()).collect();
        let is_mixed = |(indices, position): &(Vec<IndexId>, &Position)| match position.coordinate {
            Coordinate::Affine(affine) => {
                position.edge.is_some()
                    || indices.len() > 1 && !self.builder.block.affines[affine.get()].is_exact
            }
            Coordinate::Gathered(_) => true,
        };
        let positions = each.iter().map(|own| *own.1).collect();
        each.iter().any(is_mixed) || self.may_repeat(&Update { positions, ..update.clone() })
    }

    /// Adds a statement to the replay.
    fn replayed(&mut self, replay: &mut Replay<'_>, tensor: Tensor) -> TensorId {
        let is_active = tensor.base().is_some_and(|base| self.is_active[base.get()])
            || tensor.roots().last().is_some_and(|&value| self.facts(value).is_active);
        let id = self.activated(tensor, is_active);
        replay.pieces.push(Replayed::Local(id));
        id
    }

    fn activated(&mut self, tensor: Tensor, is_active: bool) -> TensorId {
        let id = self.builder.tensor(tensor);
        self.is_active.resize(id.get(), false);
        self.is_active.push(is_active);
        id
    }

    /// Notes that the replayed `value` becomes all of a state.
    fn overwrite(&mut self, replay: &mut Replay<'_>, value: TensorId, state: TensorId) {
        let axes = self.builder.axes_of(state);
        let (ty, positions) =
            (self.builder.element_type(state), self.builder.exact_positions(&axes));
        let (body, name) = (
            self.builder.read_at(value, positions.clone(), ty),
            self.builder.block.name(state).to_owned(),
        );
        let place = write(state, axes.concat(), positions, body);
        let value = self.replayed(replay, local(name, axes, body));
        replay.pieces.push(Replayed::Write { value, state, place });
    }

    /// Notes that a whole version needs no tape, because the replayed `value` is the same.
    fn hold(&self, replay: &mut Replay<'_>, version: TensorId, value: TensorId) {
        replay.views.insert((version, vec![None; self.builder.block.rank(version)]), value);
    }

    /// What a replay reads in place of a state, and where.
    fn view(
        &mut self,
        pass: &mut Backward,
        replay: &mut Replay<'_>,
        read: NodeId,
        reader: TensorId,
    ) -> Result<(TensorId, Vec<Position>)> {
        let Op::Read { tensor, positions, .. } = self.builder.block.node(read).op.clone() else {
            unreachable!("it is a read")
        };
        if let Some(&whole) = replay.views.get(&(tensor, vec![None; positions.len()])) {
            return Ok((whole, positions));
        }
        let fixed = self.builder.fixed_positions(read).into_iter().map(|position| {
            let Coordinate::Affine(affine) = position?.coordinate else { return None };
            let affine = &self.builder.block.affines[affine.get()];
            Some((affine.terms.clone(), affine.offset))
        });
        let (key, moving) = ((tensor, fixed.collect()), self.builder.moving_positions(read));
        if let Some(&known) = replay.views.get(&key) {
            return Ok((known, moving));
        }

        let loops = self.builder.block.loops_round(reader).split_off(pass.depth);
        let innermost = self.builder.block.loops[loops[loops.len() - 1]].index;
        let Tape { tensor: tape, steps, axes, window } =
            self.builder.tape(read, reader, &loops).ok_or(NoDerivative::Unbounded(innermost))?;
        let at = [pass.copier.positions(self.builder, &steps), self.builder.exact_positions(&axes)];
        let body = self.builder.read_at(tape, at.concat(), self.builder.type_of(read));
        let window =
            write(tensor, axes.concat(), pass.copier.positions(self.builder, &window), body);
        let (state, name) =
            (self.builder.block.origin(tensor), self.builder.block.name(tensor).to_owned());
        let local = self.activated(local(name, axes, body), self.is_active[tensor.get()]);
        replay.pieces.push(Replayed::View { local, state, window });
        replay.views.insert(key, local);
        Ok((local, moving))
    }
}

fn local(name: String, axes: Vec<Vec<IndexId>>, body: NodeId) -> Tensor {
    Tensor::Local { name, axes, body, step: false, derived: true }
}

fn write(base: TensorId, indices: Vec<IndexId>, positions: Vec<Position>, value: NodeId) -> Update {
    Update { base, indices, positions, operator: None, value, derived: true }
}
