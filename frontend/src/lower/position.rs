//! The positions of an access.

use std::collections::HashSet;

use indicial_ir::{
    Affine, AffineId, Class, Coordinate, Edge, ElementType, Function, IndexId, Literal, Op,
    Position, SizeId, SizeOp, Source, unmerged,
};
use syn::{Error, Result};

use super::linear::{Constant, Linear, is_affine};
use super::scope::{Form, Met, Usage};
use super::typing::{Typing, Value};
use super::{Lowering, Variable};
use crate::syntax::{Access, Expr, Kind};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Read,
    PaddedRead,
    Write(Option<Function>),
}

impl Lowering {
    pub(super) fn positions(
        &mut self,
        access: &Access,
        variable: &Variable,
        purpose: Purpose,
    ) -> Result<Vec<Position>> {
        let outer = std::mem::replace(&mut self.scope.bracketed, true);
        let shape: Vec<SizeId> = variable.axes.iter().map(|axis| axis.0).collect();
        let mut positions = self.ir.exact_positions(&unmerged(&variable.batch));
        for (number, (expr, &(size, dim))) in
            access.positions.iter().zip(&variable.axes).enumerate()
        {
            let place = format!("in `{}`", access.tensor.spelling);
            let source = Source { size, place, axis: Some((number, shape.clone())) };
            let axis = Met { source, dim, span: expr.span, always_sized: true };
            positions.push(self.position(expr, axis, purpose)?);
        }
        self.scope.bracketed = outer;
        Ok(positions)
    }

    fn position(&mut self, written: &Expr, axis: Met, purpose: Purpose) -> Result<Position> {
        let (edge, expr) = without_edge(written.bare());
        let overwrites = purpose == Purpose::Write(None);
        let refuse = |reason: &str| {
            let message = format!(
                "`{}` {reason}, so `=` could write one element twice; use `+=`",
                written.quoted()
            );
            Err(Error::new(written.span, message))
        };
        if edge.is_some() && overwrites {
            return refuse("is an edge form");
        }
        if edge.is_some() || !is_affine(expr) {
            self.out.not_a_view.get_or_insert(written.span);
        }
        if !is_affine(expr) {
            let mut value = self.gathered(expr)?;
            self.need(&mut value, Class::Integer, "a position")?;
            let mut node = self.settle_alone(value)?.0;
            if matches!(purpose, Purpose::Write(_)) {
                node = self.where_called(node, 0);
            }
            return Ok(Position { coordinate: Coordinate::Gathered(node), edge });
        }
        let mut linear = self.linear(expr)?;
        if linear.summands > 1 && overwrites {
            return refuse("combines indices");
        }
        let mut form = Form::Window;
        if edge.is_none() {
            if let Some(back) = from_the_end(expr) {
                linear.offset =
                    Constant::Size(self.ir.sizes.with(SizeOp::Sub, axis.source.size, back));
            } else if let Some(index) = self.lone_index(expr)? {
                form = Form::Alone { index, bare: expr.name().is_some() };
            } else if matches!(expr.kind, Kind::Split(_)) {
                let fixed = linear.fixed_part.iter().map(|part| part.0);
                form = Form::Split(linear.terms.iter().map(|term| term.0).chain(fixed).collect());
            }
        }
        if linear.fixed_part.is_some() && form == Form::Window {
            let message = "a split with a fixed position is a whole position, \
                so that the axis gives its extent";
            return Err(Error::new(written.span, message));
        }
        let affine = self.affine_for(&linear);
        let (is_extended, has_edge) =
            (edge.is_some() || purpose == Purpose::PaddedRead, edge.is_some());
        self.scope.usages.push(Usage {
            form,
            linear,
            affine,
            axis,
            is_extended,
            has_edge,
            is_in_bound: self.scope.is_in_bound,
            text: expr.to_string(),
            role: self.scope.role.clone(),
        });
        Ok(Position { coordinate: Coordinate::Affine(affine), edge })
    }

    /// Its coefficients are filled in when the statement closes.
    pub(super) fn affine_for(&mut self, linear: &Linear) -> AffineId {
        let terms = linear.terms.iter().map(|term| (self.scope.visited(term.0), SizeId::default()));
        self.ir.block.affines.push(Affine { terms: terms.collect(), ..Affine::default() });
        AffineId::new(self.ir.block.affines.len() - 1)
    }

    /// Arithmetic on positions, where integers of any type combine with indices and braces.
    pub(super) fn gathered(&mut self, expr: &Expr) -> Result<Value> {
        use Function::{Add, BitAnd, BitOr, BitXor, Div, Mul, Rem, Shl, Shr, Sub};
        let Kind::Operator(
            function @ (Add | Sub | Mul | Div | Rem | BitAnd | BitOr | BitXor | Shl | Shr),
            operands,
        ) = &expr.bare().kind
        else {
            return self.expression(expr);
        };
        let mut values = vec![self.gathered(&operands[0])?, self.gathered(&operands[1])?];
        let index_type = self.ir.fixed(ElementType::I64);
        let is_typed = |value: &Value, same: bool| match value.typing {
            Typing::Typed(ty) => (ty == index_type) == same,
            Typing::Open(_) => false,
        };
        let has_braces =
            operands.iter().any(|operand| matches!(operand.bare().kind, Kind::Scalar(_)));
        if !function.counts() && (has_braces || values.iter().any(|value| is_typed(value, true))) {
            for value in values.iter_mut().filter(|value| is_typed(value, false)) {
                self.need(value, Class::Integer, "a position")?;
                (value.node, value.typing) =
                    self.build_fixed(Op::Cast(value.node), ElementType::I64);
            }
        }
        let (node, typing) = self.map(*function, values)?;
        Ok(Value { node, typing, text: expr.quoted(), span: expr.span })
    }

    /// Lets each index that stands alone meet its axis, unless the statement also offsets it there.
    /// An index with a range of its own needs no such help, except in the bounds of another.
    pub(super) fn meet_axes(&mut self) {
        let offset: HashSet<(IndexId, String)> = (self.scope.usages.iter())
            .filter(|usage| usage.form == Form::Window && !usage.is_extended)
            .flat_map(|usage| usage.linear.terms.iter().map(|term| (term.0, usage.axis_name())))
            .collect();
        for n in 0..self.scope.usages.len() {
            let usage = &self.scope.usages[n];
            let Form::Alone { index, bare } = usage.form else { continue };
            let may_stop_short = usage.is_in_bound || !self.scope.is_limited(index);
            if bare && may_stop_short && offset.contains(&(index, usage.axis_name())) {
                self.scope.usages[n].form = Form::Window;
            } else {
                let mut axis = usage.axis.clone();
                axis.source.place += &usage.role;
                self.scope.state(index).met.push(axis);
            }
        }
    }
}

fn without_edge(expr: &Expr) -> (Option<Edge>, &Expr) {
    let edges = [("wrap", Edge::Wrap), ("clamp", Edge::Clamp), ("reflect", Edge::Reflect)];
    if let Kind::Named(name, arguments) = &expr.kind
        && let [inner] = &arguments[..]
        && let Some((_, edge)) = edges.into_iter().find(|(spelling, _)| name == spelling)
    {
        return (Some(edge), inner.bare());
    }
    (None, expr)
}

/// The 1 of `x[-1]`.
pub fn from_the_end(expr: &Expr) -> Option<i128> {
    match &expr.kind {
        Kind::Literal(Literal::Integer(value @ ..0), ..) => Some(-value),
        Kind::Operator(Function::Neg, operands) => match operands[0].bare().kind {
            Kind::Literal(Literal::Integer(value @ 1..), ..) => Some(value),
            _ => None,
        },
        _ => None,
    }
}
