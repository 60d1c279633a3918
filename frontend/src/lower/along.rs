//! The forms that work along an index: reducers, scans, composites and `cat`.

use indicial_ir::{
    Class, Composite, ElementType, IndexId, Literal, NodeId, Op, Part, Scan, Source,
};
use proc_macro2::{Ident, Span};
use syn::{Error, Result};

use super::Lowering;
use super::branches::Enclosure;
use super::expression::Built;
use super::scope::Met;
use super::typing::Typing;
use crate::checked::DimTerm;
use crate::syntax::{Along, Expr};

impl Lowering {
    pub(super) fn along(
        &mut self,
        along: Along,
        names: &[Ident],
        arguments: &[Expr],
        span: Span,
    ) -> Result<Built> {
        let (depth, bases) = (self.scope.limited.len(), self.indices(names));
        let (ranges, arguments) =
            arguments.split_at(arguments.iter().flat_map(Expr::range).count());
        let sorts = along.replaces_index()
            || matches!(along, Along::Scan(Scan::Argsort) | Along::Composite(Composite::Sort));
        let kept = names.iter().enumerate().filter(|own| !along.removes(own.0)).map(|own| own.1);
        self.require_lines(along.name(), kept, ranges, sorts)?;
        let outer: Vec<_> = bases.iter().map(|&base| self.scope.visited(base)).collect();
        ranges.iter().flat_map(Expr::range).try_for_each(|range| self.limit(range))?;
        let built = self.enclosed(Enclosure::Lines(outer.clone()), |this| {
            this.along_visits(along, names, &bases, &outer, arguments, span)
        });
        self.scope.limited.truncate(depth);
        built
    }

    /// `outer` is what each index meant before the ranges in the brackets.
    fn along_visits(
        &mut self,
        along: Along,
        names: &[Ident],
        bases: &[IndexId],
        outer: &[IndexId],
        arguments: &[Expr],
        span: Span,
    ) -> Result<Built> {
        let over: Vec<IndexId> = bases.iter().map(|&base| self.scope.visited(base)).collect();
        let class = match along {
            Along::Cat => return self.cat(&names[0], bases[0], arguments, span),
            Along::Reduce(reducer) => reducer.class(),
            Along::Scan(scan) => scan.class(),
            Along::Composite(composite) => composite.class(),
            Along::Argtop => Class::Ordered,
        };
        if along.replaces_index() {
            if arguments[0].mentions(&names[1]) {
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
                    self.scope.never_empty.extend(over.iter().map(|&index| (index, reducer, span)));
                }
                (Op::Reduce { reducer, over, body }, reducer.is_search())
            }
            Along::Scan(scan) if over != bases => {
                let (body, ty) = self.settle_argument(value)?;
                let identity = match scan {
                    Scan::Cumprod => 1.0,
                    Scan::Cummax => f64::NEG_INFINITY,
                    Scan::Cummin => f64::INFINITY,
                    _ => 0.0,
                };
                let body = self.at(over[0], bases[0], body, identity);
                let scanned = self.ir.block.push(Op::Scan { scan, along: bases[0], body }, ty);
                return Ok((self.at(bases[0], over[0], scanned, 0.0), Typing::Typed(ty)));
            }
            Along::Scan(scan) => (Op::Scan { scan, along: over[0], body }, scan == Scan::Argsort),
            Along::Argtop => (Op::Argtop { over: over[0], along: over[1], body }, true),
            Along::Composite(composite) => {
                let (body, ty) = self.settle_argument(value)?;
                let mut node = self.ir.decompose(composite, &over, body);
                let fill = if composite == Composite::LogSoftmax { f64::NEG_INFINITY } else { 0.0 };
                for (&index, &at) in over.iter().zip(outer).rev() {
                    if index != at && !along.removes(0) {
                        node = self.at(index, at, node, fill);
                    }
                }
                return Ok((node, Typing::Typed(ty)));
            }
            Along::Cat => unreachable!("it was lowered above"),
        };
        if gives_positions {
            self.settle_alone(value)?;
            return Ok(self.build_fixed(op, ElementType::I64));
        }
        Ok(self.build(op, value.typing))
    }

    fn at(&mut self, index: IndexId, at: IndexId, body: NodeId, fill: f64) -> NodeId {
        let ty = self.ir.type_of(body);
        let fill = self.ir.block.push(Op::Literal(Literal::float(fill)), ty);
        self.ir.block.push(Op::At { index, at, body, fill }, ty)
    }

    /// The indices of a formula's call, all of whose values it takes.
    pub(super) fn whole_indices(&mut self, form: &str, names: &[Ident]) -> Result<Vec<IndexId>> {
        let indices = self.indices(names);
        self.require_lines(form, names.iter(), &[], true).map(|()| indices)
    }

    /// Fails if a line along one of the indices that a form keeps has no clear ends.
    fn require_lines<'n>(
        &mut self,
        form: &str,
        kept: impl Iterator<Item = &'n Ident> + Clone,
        ranges: &[Expr],
        takes_all: bool,
    ) -> Result<()> {
        let bases: Vec<_> = kept.clone().map(|name| self.index(name)).collect();
        let outer: Vec<_> = bases.iter().map(|&base| self.scope.visited(base)).collect();
        for (place, name) in kept.enumerate() {
            let is_ranged = outer[place] != bases[place];
            let has_range = ranges.iter().flat_map(Expr::range).any(|own| own.index == *name);
            let dependent = self.scope.limited.clone().into_iter().find(|&(_, own)| {
                let is_other = own != outer[place] && (has_range || !outer.contains(&own));
                is_other && self.ir.with_bounding(&[own]).contains(&outer[place])
            });
            let message = match dependent {
                Some((base, _)) => format!(
                    "the range of `{}` depends on `{name}`, so `{form}` cannot run along `{name}` \
                     here; name its argument with `let`",
                    self.scope.name(base)
                ),
                None if is_ranged && has_range => {
                    format!("index `{name}` has a range already, and `{form}` keeps to that")
                }
                None if is_ranged && takes_all => format!(
                    "`{form}` takes all of index `{name}`, which has a range; \
                     name its result with `let`"
                ),
                None => continue,
            };
            return Err(Error::new(name.span(), message));
        }
        Ok(())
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
            if !argument.mentions(name) {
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
        let along = self.scope.visited(along);
        Ok(self.build(Op::Cat { along, parts }, typing))
    }
}
