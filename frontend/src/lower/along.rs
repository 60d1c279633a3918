//! The forms that work along an index: reducers, scans, composites and `cat`.

use indicial_ir::{Class, ElementType, IndexId, Op, Part, Scan, Source};
use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use super::Lowering;
use super::expression::Built;
use super::scope::Met;
use super::typing::Typing;
use crate::checked::DimTerm;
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
            Along::Composite(composite) => composite.class(),
            Along::Argtop => Class::Ordered,
        };
        if along.replaces_index() {
            if mentions(&arguments[0], &names[1]) {
                let (form, made) = (along.name(), &names[1]);
                let message =
                    format!("`{form}` makes index `{made}`, so its argument cannot use it");
                return Err(Error::new(made.span(), message));
            }
            self.scope.selections.push(([over[0], over[1]], along.name(), span));
        }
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
            Along::Argtop => (Op::Argtop { over: over[0], along: over[1], body }, true),
            Along::Composite(composite) => {
                let (body, ty) = self.settle_argument(value)?;
                return Ok((self.ir.decompose(composite, &over, body), Typing::Typed(ty)));
            }
            Along::Cat => unreachable!("it was lowered above"),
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
                    size: self.ir.sizes.literal(1),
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
}

fn mentions(expr: &Expr, index: &Ident) -> bool {
    match &expr.kind {
        Kind::Name(name) => name == index,
        Kind::Named(name, _) if name == "len" => false,
        Kind::Along(_, bound, _) if bound.contains(index) => true,
        kind => kind.children().iter().any(|child| mentions(child, index)),
    }
}
