//! The arguments of a formula, as the locals that its body reads.

use std::collections::HashMap;

use indicial_ir::{IndexId, NodeId, Op, Position, Tensor, TensorId, TypeId, unmerged};
use syn::{Error, Result};

use super::calls::Call;
use super::expression::Built;
use super::scope::Met;
use super::typing::{Open, Typing, Value};
use super::{Local, Lowering, Variable};
use crate::checked::Role;
use crate::formula::Parameter;
use crate::syntax::Expr;

/// An argument that takes the type of what it meets, which may differ from use to use.
#[derive(Clone)]
pub struct Literals {
    body: NodeId,
    open: Open,
    /// If it varies, or its parameter has indices.
    axes: Option<Vec<Vec<IndexId>>>,
}

impl Lowering {
    /// Lowers the arguments as parts of the caller's statement.
    pub(super) fn arguments_of(
        &mut self,
        call: &Call<'_>,
        arguments: &[Expr],
    ) -> Result<Vec<Value>> {
        let (formula, is_cast_literal) =
            (call.formula, std::mem::take(&mut self.scope.is_cast_literal));
        let each = formula.parameters.iter().zip(arguments).map(|(parameter, argument)| {
            let mut indices = formula.indices.iter().zip(call.names);
            let is_stray = |&(own, name): &(_, _)| !parameter.indices.contains(own) && argument.mentions(name);
            if let Some((own, name)) = indices.find(is_stray) {
                let (formula, parameter) = (&formula.name, &parameter.name);
                let message = format!(
                    "this argument varies along `{name}`, but parameter `{parameter}` of `{formula}!` has no index `{own}`"
                );
                return Err(Error::new(argument.span, message));
            }
            let role = format!(" (for `{}` of `{}!`)", parameter.name, formula.name);
            let outer = std::mem::replace(&mut self.scope.role, role);
            let value = self.apart(argument);
            self.scope.role = outer;
            value
        });
        let values = each.collect();
        self.scope.is_cast_literal = is_cast_literal;
        values
    }

    /// Names an argument. `axes` has what each of the formula's indices meets.
    pub(super) fn parameter(
        &mut self,
        call: &Call<'_>,
        (parameter, value): (&Parameter, Value),
        axes: &[Met],
    ) -> Result<Local> {
        let (name, formula) = (parameter.name.clone(), call.formula);
        let places = parameter.indices.iter().map(|index| formula.place_of(index));
        let mut batch = call.batch.clone();
        if !formula.differentiates {
            let own = self.ir.span_of(value.node);
            batch.retain(|index| own.contains(index));
        }
        let indices: Vec<_> =
            batch.iter().copied().chain(places.clone().map(|at| call.indices[at])).collect();
        let literals = match &value.typing {
            Typing::Open(open) if !formula.differentiates => Some(Literals {
                body: value.node,
                open: open.clone(),
                axes: (!indices.is_empty()).then(|| unmerged(&indices)),
            }),
            _ => None,
        };

        let (body, ty) = self.settle_alone(value)?;
        let tensor = match self.ir.block.node(body).op {
            Op::Read { tensor, .. }
                if self.as_scalar(tensor).is_some()
                    && indices.is_empty()
                    && !formula.differentiates =>
            {
                tensor
            }
            _ => {
                let body = self.only_where(call.taken.filter(|_| self.may_fault(body)), body, 0);
                let name = format!("{}!.{name}", formula.name);
                self.ir.tensor(Tensor::Local {
                    name,
                    axes: unmerged(&indices),
                    body,
                    step: false,
                    derived: false,
                })
            }
        };
        let axes = places.map(|at| (axes[at].source.size, axes[at].dim)).collect();
        let variable = Variable { tensor, ty, axes, batch, run: None };
        Ok(Local { name, mutable: false, variable, uses: Vec::new(), literals })
    }

    /// The number of the operand that a tensor is, if that is a Rust scalar.
    pub(super) fn as_scalar(&self, tensor: TensorId) -> Option<usize> {
        match *self.ir.block.tensor(tensor) {
            Tensor::Operand(operand) if self.out.operands[operand].role == Role::Scalar => {
                Some(operand)
            }
            _ => None,
        }
    }

    /// A new copy of an argument that is made of literals, read at these `positions`.
    pub(super) fn read_literals(
        &mut self,
        Literals { body, mut open, axes }: Literals,
        positions: Vec<Position>,
        fill: Option<Value>,
    ) -> Result<Built> {
        let mut copies = HashMap::new();
        open.nodes.sort_unstable();
        for node in &mut open.nodes {
            let mut op = self.ir.block.node(*node).op.clone();
            op.parts_mut()
                .1
                .into_iter()
                .for_each(|child| *child = *copies.get(child).unwrap_or(child));
            // The result of another formula may wait for the same type.
            if let Op::Read { tensor, .. } = &mut op
                && let Tensor::Local { name, axes, body, .. } =
                    self.ir.block.tensor(*tensor).clone()
                && let Some(&body) = copies.get(&body)
            {
                *tensor = self.ir.derived_local(&name, axes, body);
            }
            let copy = self.ir.block.push(op, TypeId::default());
            copies.insert(std::mem::replace(node, copy), copy);
        }
        let (body, typing) = (copies[&body], Typing::Open(open));
        let Some(axes) = axes else { return Ok((body, typing)) };
        let tensor = self.ir.derived_local("an argument", axes, body);
        let (fill, typing) = match fill {
            Some(fill) => {
                let own = Value { node: body, typing, text: fill.text.clone(), span: fill.span };
                self.unify(vec![own, fill]).map(|(nodes, typing)| (Some(nodes[1]), typing))?
            }
            None => (None, typing),
        };
        Ok(self.build(Op::Read { tensor, positions, fill }, typing))
    }
}
