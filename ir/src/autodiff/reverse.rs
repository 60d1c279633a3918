//! One pass back from a loss, statement by statement.
//!
//! A tensor's adjoint is the gradient of the loss with respect to it. Each read of the tensor
//! contributes to that, and once all later statements are done it is complete.

use std::collections::{BTreeMap, HashMap};

use super::{Gradients, Result};
use crate::{Class, Function, IndexId, Item, NodeId, Op, Tensor, TensorId, TypeId, Update};

use super::functions::is_flat;
use crate::Builder;
use crate::builder::Term;

/// Whether a gradient may be 0 because the loss passed over a value. What it multiplies may then
/// be NaN, which must not show.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Masking {
    None,
    /// By `max`, `relu`, a window or a condition that relates indices. These are so common beside
    /// matrix products that a product's sides are not tested for them.
    Elementwise,
    /// By a condition on data, or because the value was overwritten or never read.
    Data,
}

/// The gradient with respect to one node.
#[derive(Clone)]
pub struct Seed {
    pub node: NodeId,
    /// The indices that are bound there, from the outermost.
    pub context: Vec<IndexId>,
    pub masking: Masking,
    /// Where the enclosing branches are taken, if what is inside them calls Rust.
    pub taken: Option<NodeId>,
}

impl Seed {
    pub fn with(&self, node: NodeId) -> Self {
        Self { node, ..self.clone() }
    }
}

/// The contributions to one adjoint.
pub struct Contributions {
    /// Tensors of its shape.
    pub whole: Vec<TensorId>,
    /// Sums into some of its elements, whose bases are yet to be set.
    pub scattered: Vec<Update>,
    /// The least of theirs, since one that passes over nothing makes every element matter.
    pub masking: Masking,
    /// The axis, the position and the masking of each that is whole but for a fixed position.
    pub slices: Vec<(usize, i128, Masking)>,
    pub ty: TypeId,
}

/// What the pass knows of a node.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    /// Whether it changes smoothly with a variable.
    pub is_active: bool,
    /// Whether it holds a reduction or a scan, which should not be computed twice.
    pub is_costly: bool,
    pub has_call: bool,
    pub has_read: bool,
    /// Whether it holds a tensor or a reduction with all of its indices, so that storing it is no worse.
    pub is_storable: bool,
}

pub struct Reverse<'a> {
    pub builder: &'a mut Builder,
    /// The types that the gradient is cast from on its way, by `as` or by mixed arithmetic.
    pub casts: Vec<TypeId>,
    /// For the tensors that it makes.
    pub name: String,
    facts: Vec<Facts>,
    pub is_active: Vec<bool>,
    pub contributions: HashMap<TensorId, Contributions>,
    /// The reads of locals that hold costly nodes of the loss.
    pub shared: HashMap<NodeId, NodeId>,
    /// The body of the latest local, and the read that gives its value, unless it is broadcast.
    pub current: Option<(NodeId, NodeId)>,
    /// Whether the gradient runs after the block has returned, when Rust can no longer be called.
    pub is_deferred: bool,
    /// The nodes of the latest statement that several others use, each with its seeds so far.
    pub waiting: BTreeMap<NodeId, Vec<Seed>>,
}

impl<'a> Reverse<'a> {
    /// The adjoint of each `wanted` version, given the adjoint of each of some outputs.
    pub fn run(
        builder: &'a mut Builder,
        seeds: &[(TensorId, TensorId)],
        wanted: &[TensorId],
        is_deferred: bool,
    ) -> Result<Gradients> {
        let (name, facts, is_active) = (String::new(), Vec::new(), Vec::new());
        let mut pass = Self {
            builder,
            casts: Vec::new(),
            name,
            facts,
            is_active,
            contributions: HashMap::new(),
            shared: HashMap::new(),
            current: None,
            is_deferred,
            waiting: BTreeMap::new(),
        };
        pass.find_active(wanted);
        for &(output, adjoint) in seeds {
            let ty = pass.builder.element_type(output);
            // A later block may have passed over some elements.
            let masking = if is_deferred { Masking::Elementwise } else { Masking::None };
            pass.contribute(output, ty, masking).whole.push(adjoint);
        }
        for &version in wanted {
            let ty = pass.builder.element_type(version);
            pass.contribute(version, ty, Masking::Data);
        }

        // Of a loop round the outputs, only the current step counts.
        let (block, mut adjoints) = (&pass.builder.block, HashMap::new());
        let (mut items, open) =
            (block.items(pass.builder.order.clone()), block.enclosing(pass.builder.within));
        while let Some(item) = items.pop() {
            match item {
                Item::Statement(id) => adjoints.extend(pass.back_through(id)?.map(|own| (id, own))),
                Item::Loop(number, body) if open.contains(&number) => items.extend(body),
                Item::Loop(number, body) => pass.back_through_loop(number, &body)?,
            }
        }
        // An operand may come after the outputs.
        for &version in wanted {
            adjoints.extend(pass.back_through(version)?.map(|own| (version, own)));
        }
        let tensors = wanted.iter().map(|version| adjoints[version]).collect();
        Ok(Gradients { tensors, casts: pass.casts })
    }

    /// A later statement of a loop may make an earlier one active, so this goes round until none does.
    fn find_active(&mut self, wanted: &[TensorId]) {
        let (mut tensors, block) = (self.builder.order.clone(), &self.builder.block);
        tensors.sort_unstable();
        let open = block.enclosing(self.builder.within);
        self.is_active = block.ids().map(|id| wanted.contains(&id)).collect();
        loop {
            let before = self.is_active.clone();
            self.facts.clear();
            for &id in &tensors {
                let block = &self.builder.block;
                let is_open = block.nesting[id.get()].is_some_and(|own| open.contains(&own));
                let is_active = match block.tensor(id).clone() {
                    Tensor::Operand(_) => false,
                    Tensor::Carried { is_entry: true, .. } if is_open => false,
                    Tensor::Carried { base, .. } => self.is_active[base.get()],
                    Tensor::Local { body, .. } => self.facts(body).is_active,
                    Tensor::Update(update) => {
                        self.facts(update.value).is_active || self.is_active[update.base.get()]
                    }
                };
                self.is_active[id.get()] |= is_active;
                self.activate_earlier_steps(id, &open);
            }
            if self.builder.block.loops.is_empty() || self.is_active == before {
                return;
            }
        }
    }

    /// If a loop makes a version active, so are those that the next step starts from.
    fn activate_earlier_steps(&mut self, id: TensorId, open: &[usize]) {
        let block = &self.builder.block;
        let closed = block.loops_round(id).into_iter().find(|own| !open.contains(own));
        let Some(closed) = closed.filter(|_| self.is_active[id.get()]) else { return };
        let mut version = id;
        while let Some(base) = block.tensor(version).base()
            && block.loops_round(version).contains(&closed)
        {
            // Without an entry of its own, a state is read through the version before the loop.
            let is_entry = matches!(block.tensor(version), Tensor::Carried { is_entry: true, .. });
            self.is_active[base.get()] |= !is_entry || block.loops_round(base).contains(&closed);
            version = base;
        }
    }

    /// Completes the adjoint of a tensor and gives it, if anything has contributed, and takes it
    /// back through the tensor's statement.
    pub fn back_through(&mut self, id: TensorId) -> Result<Option<TensorId>> {
        let Some(contributions) = self.contributions.remove(&id) else { return Ok(None) };
        self.name = format!("the gradient of `{}`", self.builder.block.name(id));
        let (ty, tensor) = (contributions.ty, self.builder.block.tensor(id).clone());
        let masking = contributions.masking.max(self.masking_by(&tensor.indices()));
        let is_zero = contributions.whole.is_empty() && contributions.scattered.is_empty();
        let adjoint = self.total(id, contributions);
        match tensor {
            _ if is_zero => {}
            Tensor::Local { axes, body, .. } => {
                let is_dense = self.builder.free_in(body).len() == axes.concat().len();
                self.current = is_dense.then(|| (body, self.builder.read_all(id, &axes, ty)));
                let node = self.builder.read_all(adjoint, &axes, ty);
                self.statement(body, Seed { node, context: axes.concat(), masking, taken: None })?;
            }
            Tensor::Update(update) => self.unwrite(id, &update, adjoint, masking)?,
            Tensor::Carried { base, is_entry: false } => {
                self.contribute(base, ty, masking).whole.push(adjoint)
            }
            _ => {}
        }
        Ok(Some(adjoint))
    }

    /// What the ranges of some indices pass over, as the conditions that they stand for would.
    pub fn masking_by(&mut self, indices: &[IndexId]) -> Masking {
        let bounds: Vec<_> =
            indices.iter().flat_map(|&own| self.builder.block.bounds(own).iter()).collect();
        let each = bounds.into_iter().map(|bound| {
            let relates = bound.gathered().is_none() && !self.builder.indices_of(bound).is_empty();
            if relates { Masking::Elementwise } else { Masking::Data }
        });
        each.max().unwrap_or(Masking::None)
    }

    pub fn contribute(
        &mut self,
        tensor: TensorId,
        ty: TypeId,
        masking: Masking,
    ) -> &mut Contributions {
        let none = || Contributions {
            whole: Vec::new(),
            scattered: Vec::new(),
            masking,
            slices: Vec::new(),
            ty,
        };
        let contributions = self.contributions.entry(tensor).or_insert_with(none);
        contributions.masking = masking.min(contributions.masking);
        contributions
    }

    /// The sum of the contributions. Halves are added in `f32`, and rounded once.
    pub fn total(
        &mut self,
        tensor: TensorId,
        Contributions { whole, scattered, ty, .. }: Contributions,
    ) -> TensorId {
        if let ([only], []) = (&whole[..], &scattered[..]) {
            return *only;
        }
        let (axes, wide) = (self.builder.axes_of(tensor), self.builder.widened(ty));
        let parts: Vec<_> =
            whole.iter().map(|&part| self.builder.read_all(part, &axes, ty)).collect();
        let mut sum = self.builder.algebra(|algebra| {
            let parts: Vec<_> = parts.iter().map(|&part| algebra.term(part).cast(wide)).collect();
            pairwise_sum(&parts).unwrap_or_else(|| algebra.number(0.0, wide))
        });
        if !scattered.is_empty() {
            let first = self.builder.derived_local(&self.name, axes.clone(), sum);
            let last = scattered.iter().fold(first, |base, update| {
                let value = self.builder.formula([update.value], |[value]| value.cast(wide));
                self.builder.derived_write(base, update, Some(Function::Add), value)
            });
            if wide == ty {
                return last;
            }
            sum = self.builder.read_all(last, &axes, wide);
        }
        let rounded = self.builder.formula([sum], |[sum]| sum.cast(ty));
        self.builder.derived_local(&self.name, axes, rounded)
    }

    pub fn facts(&mut self, node: NodeId) -> Facts {
        // A statement's nodes come before those of its readers, so no fact waits on a later tensor.
        while self.facts.len() <= node.get() {
            let facts = self.find_facts(NodeId::new(self.facts.len()));
            self.facts.push(facts);
        }
        self.facts[node.get()]
    }

    fn find_facts(&mut self, id: NodeId) -> Facts {
        let node = self.builder.block.node(id).clone();
        let (children, free) = (node.op.children(), self.builder.free_in(id).len());
        let any =
            |fact: fn(&Facts) -> bool| children.iter().any(|child| fact(&self.facts[child.get()]));
        let is_active = |child: &NodeId| self.facts[child.get()].is_active;
        let is_real =
            self.builder.known(node.ty).is_none_or(|element| Class::Float.contains(element));
        let passes = match &node.op {
            Op::Read { tensor, fill, .. } => {
                self.is_active.get(tensor.get()) == Some(&true) || fill.iter().any(is_active)
            }
            Op::Map(function, _) if is_flat(*function) => false,
            Op::Random(..) => false,
            Op::Surrogate { like, .. } => like.iter().any(is_active),
            Op::Select { yes, no, .. } => is_active(yes) || is_active(no),
            _ => any(|facts| facts.is_active),
        };
        let (is_reduction, is_read) = (node.op.takes_lines(), matches!(node.op, Op::Read { .. }));
        let spans = |child: &NodeId| {
            self.facts[child.get()].is_storable && self.builder.free_in(*child).len() == free
        };
        let spans = children.iter().any(spans);
        Facts {
            is_active: passes && is_real,
            is_costly: is_reduction || any(|facts| facts.is_costly),
            has_call: matches!(node.op, Op::Call(..)) || any(|facts| facts.has_call),
            has_read: is_read || any(|facts| facts.has_read),
            is_storable: is_reduction || is_read || spans,
        }
    }
}

pub fn pairwise_sum<'a>(terms: &[Term<'a>]) -> Option<Term<'a>> {
    if terms.len() <= 1 {
        return terms.first().copied();
    }
    let (first, second) = terms.split_at(terms.len().div_ceil(2));
    Some(pairwise_sum(first)? + pairwise_sum(second)?)
}
