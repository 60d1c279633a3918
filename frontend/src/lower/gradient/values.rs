//! The values that a gradient is made of: formulas, and nodes of the loss made fit to reuse.

use indicial_ir::{Function, IndexId, NodeId, Op, Reducer, TypeId};

use super::algebra::Term;
use super::reverse::{Masking, Reverse, Seed};
use crate::checked::TypeTerm;

impl Reverse<'_> {
    /// A formula of these nodes.
    pub fn formula<const N: usize>(
        &mut self,
        nodes: [NodeId; N],
        formula: impl for<'a> FnOnce([Term<'a>; N]) -> Term<'a>,
    ) -> NodeId {
        self.lowering.algebra(|algebra| formula(nodes.map(|node| algebra.term(node))))
    }

    /// The type in which to compute with this one: `f32` for a half.
    pub fn widened(&mut self, ty: TypeId) -> TypeId {
        match self.lowering.out.types[ty.get()] {
            TypeTerm::Known(element) => self.lowering.fixed(element.widened()),
            TypeTerm::Widened(_) => ty,
            _ => self.lowering.ty(TypeTerm::Widened(ty)),
        }
    }

    /// `node` through a local, which the runtime may store or compute again.
    pub fn named(&mut self, node: NodeId, context: &[IndexId]) -> NodeId {
        if matches!(
            self.lowering.out.block.node(node).op,
            Op::Read { fill: None, .. } | Op::Literal(_)
        ) {
            return node;
        }
        let free = self.lowering.free_in(node);
        let axes: Vec<_> =
            context.iter().filter(|index| free.contains(index)).map(|&index| vec![index]).collect();
        let local = self.lowering.derived_local(&self.name, axes.clone(), node);
        self.lowering.read_all(local, &axes, self.lowering.type_of(node))
    }

    /// A node of the loss, for use in its gradient. A fold is named with its indices in the loss's
    /// order, in which the runtime finds it already computed. Rust is called only where it was.
    pub fn value(&mut self, node: NodeId, seed: &Seed) -> NodeId {
        let facts = self.facts(node);
        if let Some(taken) = seed.taken.filter(|_| facts.has_call) {
            return self.formula([node, taken], |[value, taken]| value.or_else(taken, 0.0));
        }
        if facts.is_costly && facts.is_storable && !self.shared.contains_key(&node) {
            let read = self.named(node, &seed.context);
            self.shared.insert(node, read);
        }
        *self.shared.get(&node).unwrap_or(&node)
    }

    /// A factor for the seed, made 0 where it is not finite and only untaken branches read it.
    /// Elsewhere it is unchanged, so that the product still has the right derivatives.
    pub fn tamed(&mut self, factor: NodeId, seed: &Seed) -> NodeId {
        let (own, seeds) = (self.lowering.free_in(factor), self.lowering.free_in(seed.node));
        // The sides of a blocked product must stay apart, so one is tested against a whole row of
        // the other.
        let is_broadcast = own.iter().any(|index| !seeds.contains(index));
        let is_side = is_broadcast && seeds.iter().any(|index| !own.contains(index));
        let is_constant = own.is_empty() && !self.facts(factor).has_read;
        let ignored = if is_side { Masking::Elementwise } else { Masking::None };
        if is_constant || seed.masking <= ignored {
            return factor;
        }
        let row: Vec<_> =
            seeds.into_iter().filter(|index| is_side && !own.contains(index)).collect();
        self.formula([factor, seed.node], |[factor, seed]| {
            let matters = seed.with(Function::Ne, 0.0).reduce(Reducer::Any, &row);
            factor.or_else(factor.apply(Function::IsFinite).with(Function::Or, matters), 0.0)
        })
    }
}
