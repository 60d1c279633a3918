//! Reducers, scans and `cat`. The softmax family is defined here, over the core operations.

use indicial_ir::{
    Class, ElementType, Function, IndexId, Literal, NodeId, Op, Part, Reducer, Scan, Source,
    Tensor, TypeId,
};
use proc_macro2::{Ident, Span};
use syn::Result;

use super::Lowering;
use super::expression::Built;
use super::scope::Met;
use super::tensors::unmerged;
use super::typing::Typing;
use crate::checked::{DimTerm, TypeTerm};
use crate::syntax::{Along, Expr, Kind};

impl Lowering {
    pub(super) fn along(
        &mut self,
        along: Along,
        names: &[Ident],
        arguments: &[Expr],
        span: Span,
    ) -> Result<Built> {
        let over: Vec<IndexId> = names.iter().map(|name| self.index(name)).collect();
        let class = match along {
            Along::Cat => return self.cat(&names[0], over[0], arguments, span),
            Along::Reduce(reducer) => reducer.class(),
            Along::Scan(scan) => scan.class(),
            _ => Class::Float,
        };
        let mut value = self.expression(&arguments[0])?;
        self.need(&mut value, class, &format!("`{}`", along.name()))?;
        let body = value.node;
        let (op, gives_positions) = match along {
            Along::Reduce(reducer) => {
                if reducer.class() == Class::Ordered {
                    self.scope
                        .never_empty
                        .extend(over.iter().map(|&index| (index, reducer.name(), span)));
                }
                (Op::Reduce { reducer, over, body }, reducer.is_search())
            }
            Along::Scan(scan) => (Op::Scan { scan, along: over[0], body }, scan == Scan::Argsort),
            _ => {
                let (body, ty) = self.settle_argument(value)?;
                let node = self.softmax_family(along, &over, body, ty);
                return Ok(self.build(Op::Cast(node), Typing::Typed(ty)));
            }
        };
        if gives_positions {
            self.settle_alone(value)?;
            return Ok(self.build_fixed(op, ElementType::I64));
        }
        Ok(self.build(op, value.typing))
    }

    fn cat(
        &mut self,
        name: &Ident,
        along: IndexId,
        arguments: &[Expr],
        span: Span,
    ) -> Result<Built> {
        let (mut indices, mut values) = (Vec::new(), Vec::new());
        for argument in arguments {
            let index = self.fresh_index(name);
            if !mentions(argument, name) {
                let source = Source {
                    size: self.sizes.literal(1),
                    place: "in `cat`".to_owned(),
                    axis: None,
                };
                let met = Met {
                    source,
                    dim: self.dim(DimTerm::Dyn),
                    span: argument.span,
                    always_sized: true,
                };
                self.scope.state(index).met.push(met);
            }
            self.scope.bindings.push((name.clone(), index));
            values.push(self.expression(argument)?);
            self.scope.bindings.pop();
            indices.push(index);
        }
        let (bodies, typing) = self.unify(values)?;
        let parts = indices.iter().zip(bodies).map(|(&index, body)| Part { index, body }).collect();
        self.scope.state(along).cats.push((indices, span));
        Ok(self.build(Op::Cat { along, parts }, typing))
    }

    /// Subtracts the maximum first, unless that is infinite, so that `exp` cannot overflow.
    fn softmax_family(
        &mut self,
        along: Along,
        over: &[IndexId],
        input: NodeId,
        narrow: TypeId,
    ) -> NodeId {
        use Function::{Add, Div, Eq, Exp, IsFinite, Ln, Mul, Sub};
        let (ty, boolean) = (self.ty(TypeTerm::Widened(narrow)), self.fixed(ElementType::Bool));
        let push = |this: &mut Self, op: Op| this.out.block.push(op, ty);
        let map = |this: &mut Self, function: Function, arguments: &[NodeId]| {
            this.out.block.push(
                Op::Map(function, arguments.to_vec()),
                if function.is_test() { boolean } else { ty },
            )
        };
        let reduce = |this: &mut Self, reducer: Reducer, body: NodeId| {
            push(this, Op::Reduce { reducer, over: over.to_vec(), body })
        };
        let [zero, one] = [0, 1].map(|value| push(self, Op::Literal(Literal::Integer(value))));

        let input = push(self, Op::Cast(input));
        let input = self.step(along, input);
        let x = push(self, input.clone());
        let largest = reduce(self, Reducer::Max, x);
        let test = map(self, IsFinite, &[largest]);
        let shift = push(self, Op::Select { test, yes: largest, no: zero });
        // The result does not depend on the shift.
        let shift = push(self, Op::Surrogate { value: shift, like: None });
        let shift = self.step(along, shift);
        let shift = push(self, shift);
        let x = push(self, input);
        let shifted = map(self, Sub, &[x, shift]);
        let power = map(self, Exp, &[shifted]);
        let power = self.step(along, power);
        let term = push(self, power.clone());
        let total = reduce(self, Reducer::Sum, term);
        // The total is 0 only where the whole row is `-INF`. Dividing by 1 there gives weights
        // of 0, in the result or in its gradient.
        let is_empty = map(self, Eq, &[total, zero]);
        let total = push(self, Op::Select { test: is_empty, yes: one, no: total });
        self.gradients.unbranched.push(total);
        if along == Along::LogSumExp {
            let nothing = push(self, Op::Literal(Literal::float(f64::NEG_INFINITY)));
            let shift = push(self, Op::Select { test: is_empty, yes: nothing, no: shift });
            let log = map(self, Ln, &[total]);
            return map(self, Add, &[log, shift]);
        }
        if along == Along::LogSoftmax {
            let log = map(self, Ln, &[total]);
            return map(self, Sub, &[shifted, log]);
        }
        let scale = map(self, Div, &[one, total]);
        let term = push(self, power);
        map(self, Mul, &[term, scale])
    }

    /// Names `body` as a tensor over its free indices, and returns the way to read it.
    fn step(&mut self, along: Along, body: NodeId) -> Op {
        let axes = unmerged(&self.free_in(body));
        let positions = self.exact_positions(&axes);
        let tensor = self.push_tensor(Tensor::Local {
            name: along.name().to_owned(),
            axes,
            body,
            step: true,
            derived: false,
        });
        Op::Read { tensor, positions, fill: None }
    }
}

fn mentions(expr: &Expr, index: &Ident) -> bool {
    match &expr.kind {
        Kind::Name(name) => name == index,
        Kind::Named(name, _) if name == "len" => false,
        Kind::Along(_, bound, _) if bound.contains(index) => true,
        kind => kind.children().iter().any(|child| mentions(child, index)),
    }
}
