//! Nodes written as formulas.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::Builder;
use crate::{Block, ElementType, Function, IndexId, Literal, Node, NodeId, Op, Reducer, TypeId};

/// The block, while formulas add to it.
pub struct Algebra {
    block: RefCell<Block>,
    known: RefCell<Interned>,
    boolean: TypeId,
}

/// The nodes that formulas have added, by their keys. Equal nodes are one, so that a higher
/// derivative passes through each once.
pub type Interned = HashMap<Vec<u8>, NodeId>;

impl Builder {
    pub(crate) fn algebra(&mut self, formula: impl FnOnce(&Algebra) -> Term<'_>) -> NodeId {
        let boolean = self.fixed(ElementType::Bool);
        let block = RefCell::new(std::mem::take(&mut self.block));
        let known = RefCell::new(std::mem::take(&mut self.interned));
        let algebra = Algebra { block, known, boolean };
        let node = formula(&algebra).node;
        self.block = algebra.block.into_inner();
        self.interned = algebra.known.into_inner();
        node
    }

    /// A formula of these nodes.
    pub(crate) fn formula<const N: usize>(
        &mut self,
        nodes: [NodeId; N],
        formula: impl for<'a> FnOnce([Term<'a>; N]) -> Term<'a>,
    ) -> NodeId {
        self.algebra(|algebra| formula(nodes.map(|node| algebra.term(node))))
    }
}

impl Algebra {
    pub fn term(&self, node: NodeId) -> Term<'_> {
        Term { algebra: self, node }
    }

    pub fn push(&self, op: Op, ty: TypeId) -> Term<'_> {
        let (node, mut known) = (Node { op, ty }, self.known.borrow_mut());
        let entry = known.entry(node.key());
        self.term(*entry.or_insert_with(|| self.block.borrow_mut().push(node.op, ty)))
    }

    pub fn number(&self, value: f64, ty: TypeId) -> Term<'_> {
        // An integer literal serves every type, but cannot hold a large float or the sign of -0.
        let integer = value as i32;
        let literal = if f64::from(integer).to_bits() == value.to_bits() {
            Literal::Integer(integer.into())
        } else {
            Literal::float(value)
        };
        self.push(Op::Literal(literal), ty)
    }
}

#[derive(Clone, Copy)]
pub struct Term<'a> {
    algebra: &'a Algebra,
    pub node: NodeId,
}

/// A term, or a number that takes the type of what it meets.
pub trait Argument<'a> {
    fn beside(self, other: Term<'a>) -> Term<'a>;
}

impl<'a> Argument<'a> for Term<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> Argument<'a> for f64 {
    fn beside(self, other: Term<'a>) -> Term<'a> {
        other.algebra.number(self, other.ty())
    }
}

impl<'a> Term<'a> {
    pub fn ty(self) -> TypeId {
        self.algebra.block.borrow().node(self.node).ty
    }

    /// Its value, if it is a literal.
    pub fn literal(self) -> Option<f64> {
        match self.algebra.block.borrow().node(self.node).op {
            Op::Literal(Literal::Integer(value)) => Some(value as f64),
            Op::Literal(Literal::Float(value, _)) => Some(value),
            _ => None,
        }
    }

    pub fn like(self, number: f64) -> Self {
        number.beside(self)
    }

    fn map(self, function: Function, arguments: Vec<NodeId>) -> Self {
        self.algebra.push(
            Op::Map(function, arguments),
            if function.is_test() { self.algebra.boolean } else { self.ty() },
        )
    }

    pub fn apply(self, function: Function) -> Self {
        self.map(function, vec![self.node])
    }

    pub fn with(self, function: Function, other: impl Argument<'a>) -> Self {
        self.map(function, vec![self.node, other.beside(self).node])
    }

    pub fn equals(self, other: impl Argument<'a>) -> Self {
        self.with(Function::Eq, other)
    }

    /// `self` where `test` holds, and else `other`.
    pub fn or_else(self, test: Self, other: impl Argument<'a>) -> Self {
        self.algebra.push(
            Op::Select { test: test.node, yes: self.node, no: other.beside(self).node },
            self.ty(),
        )
    }

    /// `other` where `test` holds, and else `self`.
    pub fn unless(self, test: Self, other: impl Argument<'a>) -> Self {
        other.beside(self).or_else(test, self)
    }

    /// The same value, with no gradient.
    pub fn detached(self) -> Self {
        self.algebra.push(Op::Surrogate { value: self.node, like: None }, self.ty())
    }

    /// The same value, with the gradient of an equal formula that is simpler or smoother.
    pub fn differentiated_as(self, like: Self) -> Self {
        self.algebra.push(Op::Surrogate { value: self.node, like: Some(like.node) }, self.ty())
    }

    pub fn cast(self, ty: TypeId) -> Self {
        if ty == self.ty() { self } else { self.algebra.push(Op::Cast(self.node), ty) }
    }

    pub fn reduce(self, reducer: Reducer, over: &[IndexId]) -> Self {
        match over {
            [] => self,
            _ => self
                .algebra
                .push(Op::Reduce { reducer, over: over.to_vec(), body: self.node }, self.ty()),
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<'a, O: Argument<'a>> $trait<O> for Term<'a> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.with(Function::$trait, other)
            }
        }

        impl<'a> $trait<Term<'a>> for f64 {
            type Output = Term<'a>;

            fn $method(self, other: Term<'a>) -> Term<'a> {
                other.like(self).with(Function::$trait, other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Function::Neg)
    }
}
