//! Affine positions whose coefficients may depend on sizes that are not yet known.

use indicial_ir::{Class, Function, IndexId, Literal, Size, SizeBuilder, SizeId, SizeOp};
use proc_macro2::Ident;
use syn::{Error, Result};

use super::Lowering;
use super::position::from_the_end;
use crate::syntax::{Expr, Kind};

/// An integer that depends on no index's value.
#[derive(Clone)]
pub enum Constant {
    Size(SizeId),
    Len(IndexId),
    Op(SizeOp, std::rc::Rc<[Constant; 2]>),
}

impl Constant {
    pub fn op(op: SizeOp, a: Self, b: Self) -> Self {
        Self::Op(op, [a, b].into())
    }

    /// Its step, if `size_of` knows every length in it.
    pub fn resolve(
        &self,
        sizes: &mut SizeBuilder,
        size_of: &dyn Fn(IndexId) -> Option<SizeId>,
    ) -> Option<SizeId> {
        match self {
            Self::Size(size) => Some(*size),
            Self::Len(index) => size_of(*index),
            Self::Op(op, sides) => {
                let (a, b) = (sides[0].resolve(sizes, size_of)?, sides[1].resolve(sizes, size_of)?);
                Some(sizes.op(*op, a, b))
            }
        }
    }
}

#[derive(Clone)]
pub struct Linear {
    pub terms: Vec<(IndexId, Constant)>,
    pub offset: Constant,
    /// How many different indices or splits it adds up.
    pub summands: usize,
    /// If it is a split with a fixed position: an index that stands for that part's extent, and
    /// the position.
    pub fixed_part: Option<(IndexId, Constant)>,
}

impl Linear {
    pub fn constant(offset: Constant) -> Self {
        Self { terms: Vec::new(), offset, summands: 0, fixed_part: None }
    }

    pub fn has(&self, index: IndexId) -> bool {
        self.terms.iter().any(|term| term.0 == index)
    }

    fn scaled(mut self, factor: &Constant) -> Self {
        for constant in self.terms.iter_mut().map(|term| &mut term.1).chain([&mut self.offset]) {
            *constant = Constant::op(SizeOp::Mul, constant.clone(), factor.clone());
        }
        self
    }

    fn of_index(index: IndexId, step: Constant, offset: Constant) -> Self {
        Self { terms: vec![(index, step)], summands: 1, ..Self::constant(offset) }
    }

    fn plus(mut self, other: Self) -> Self {
        self.fixed_part = self.fixed_part.or(other.fixed_part);
        if other.terms.iter().any(|term| !self.has(term.0)) {
            self.summands += other.summands;
        }
        self.offset = Constant::op(SizeOp::Add, self.offset, other.offset);
        for (index, coefficient) in other.terms {
            match self.terms.iter_mut().find(|term| term.0 == index) {
                Some((_, own)) => *own = Constant::op(SizeOp::Add, own.clone(), coefficient),
                None => self.terms.push((index, coefficient)),
            }
        }
        self
    }
}

/// The degree of `expr` in the indices, if it is built only of what an affine position may hold.
fn degree(expr: &Expr) -> Option<usize> {
    match &expr.bare().kind {
        Kind::Literal(Literal::Integer(_), suffix, _)
            if suffix.is_none_or(|ty| Class::Integer.contains(ty)) =>
        {
            Some(0)
        }
        Kind::Scalar(_) => Some(0),
        Kind::Name(_) | Kind::Split(_) => Some(1),
        Kind::Named(name, _) if name == "len" => Some(0),
        Kind::Named(name, _) if name == "rev" => Some(1),
        Kind::Operator(function, operands) => {
            let degrees = operands.iter().map(degree).collect::<Option<Vec<_>>>()?;
            match function {
                Function::Add | Function::Sub | Function::Neg => degrees.into_iter().max(),
                Function::Mul => Some(degrees.iter().sum()),
                Function::Div if degrees == [0, 0] => Some(0),
                _ => None,
            }
        }
        _ => None,
    }
}

pub fn is_affine(expr: &Expr) -> bool {
    degree(expr).is_some_and(|degree| degree <= 1)
}

impl Lowering {
    pub(super) fn number(&mut self, value: i128) -> Constant {
        Constant::Size(self.ir.sizes.literal(value))
    }

    pub(super) fn header_size(&mut self, expr: &Expr) -> Result<SizeId> {
        let size = match degree(expr) {
            Some(0) => self.linear(expr)?.offset.resolve(&mut self.ir.sizes, &|_| None),
            _ => None,
        };
        size.ok_or_else(|| {
            Error::new(
                expr.span,
                "a size is an integer literal, or a Rust value in braces: `n = {rows}`",
            )
        })
    }

    /// Lowers an expression for which `is_affine` holds.
    pub(super) fn linear(&mut self, expr: &Expr) -> Result<Linear> {
        let [minus_one, zero, one] = [-1, 0, 1].map(|value| self.number(value));
        Ok(match &expr.bare().kind {
            Kind::Literal(Literal::Integer(value), ..) => Linear::constant(self.number(*value)),
            Kind::Scalar(rust) => {
                self.require_braces(rust)?;
                let (operand, variable) = self.scalar(rust)?;
                let subject = if self.scope.bracketed { "a position" } else { "a size" };
                self.require_class(
                    variable.ty,
                    Class::Integer,
                    subject,
                    &rust.spelling,
                    rust.span,
                )?;
                Linear::constant(Constant::Size(self.ir.sizes.step(Size::Value(operand))))
            }
            Kind::Name(name) => Linear::of_index(self.index(name), one, zero),
            Kind::Named(name, arguments) => {
                let index = self.length_argument(name, arguments)?;
                self.measure(index, name.span());
                if name == "len" {
                    return Ok(Linear::constant(Constant::Len(index)));
                }
                let last = Constant::op(SizeOp::Sub, Constant::Len(index), one);
                Linear::of_index(index, minus_one, last)
            }
            Kind::Split(parts) => self.split(parts)?,
            Kind::Operator(Function::Neg, operands) => {
                self.linear(&operands[0])?.scaled(&minus_one)
            }
            Kind::Operator(function, operands) => {
                let (left, right) = (self.linear(&operands[0])?, self.linear(&operands[1])?);
                match function {
                    Function::Add => left.plus(right),
                    Function::Sub => left.plus(right.scaled(&minus_one)),
                    Function::Div => {
                        Linear::constant(Constant::op(SizeOp::Div, left.offset, right.offset))
                    }
                    _ if left.terms.is_empty() => right.scaled(&left.offset),
                    _ => left.scaled(&right.offset),
                }
            }
            _ => unreachable!("`degree` admits nothing else"),
        })
    }

    fn split(&mut self, parts: &[Expr]) -> Result<Linear> {
        // The indices come first, so that a missing size is blamed on one of them.
        let indices = parts.iter().map(|part| self.lone_index(part)).collect::<Result<Vec<_>>>()?;
        let mut whole = Linear::constant(self.number(0));
        for (part, index) in parts.iter().zip(indices) {
            let (index, own) = match index {
                Some(index) if !whole.has(index) => (index, self.linear(part)?),
                None if degree(part) == Some(0) && whole.fixed_part.is_none() => {
                    self.fixed_part(part)?
                }
                _ => {
                    let message = "a split holds distinct indices, each alone or in `rev`, \
                        and at most one fixed position";
                    return Err(Error::new(part.span, message));
                }
            };
            self.measure(index, part.span);
            whole = whole.scaled(&Constant::Len(index)).plus(own);
        }
        Ok(Linear { summands: 1, ..whole })
    }

    fn fixed_part(&mut self, part: &Expr) -> Result<(IndexId, Linear)> {
        let extent = self.fresh_index(&Ident::new("_", part.span));
        let mut position = self.linear(part)?.offset;
        if from_the_end(part.bare()).is_some() {
            position = Constant::op(SizeOp::Add, Constant::Len(extent), position);
        }
        let fixed_part = Some((extent, position.clone()));
        Ok((extent, Linear { fixed_part, ..Linear::constant(position) }))
    }

    /// The index of `i` or `rev(i)`.
    pub(super) fn lone_index(&mut self, expr: &Expr) -> Result<Option<IndexId>> {
        match &expr.bare().kind {
            Kind::Name(name) => Ok(Some(self.index(name))),
            Kind::Named(name, arguments) if name == "rev" => {
                self.length_argument(name, arguments).map(Some)
            }
            _ => Ok(None),
        }
    }
}
