//! The small static path: plain loops for a short block that only writes.
//!
//! The loops are compiled only where every operand has a small static shape and one element type.
//! There the optimiser knows each size and unrolls them, so the block needs no plan.

use std::collections::BTreeSet;

use indicial_ir::{
    Block, Coordinate, ElementType, Function, IndexId, Literal, NodeId, Op, Position, Reducer,
    Size, SizeId, Tensor, TensorId,
};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};

use super::{private, static_sizes, var, vars};
use crate::checked::{Checked, TypeTerm};

const MOST_NODES: usize = 64;
const MOST_OPERANDS: usize = 16;

struct Loops<'a> {
    checked: &'a Checked,
    used: BTreeSet<SizeId>,
    needs_float: bool,
}

/// An expression that runs the block and gives `true`, or gives `false` and does nothing.
pub fn attempt(checked: &Checked, arguments: &Ident) -> Option<TokenStream> {
    let block = &checked.block;
    let is_dynamic = block.sizes.steps.iter().any(|step| matches!(step, Size::Value(_)));
    let is_large =
        block.nodes.len() > MOST_NODES || !(1..=MOST_OPERANDS).contains(&block.operands.len());
    if is_dynamic
        || is_large
        || !block.results.is_empty()
        || block.has_control_flow()
        || block.has_runs()
    {
        return None;
    }
    let p = private(Span::mixed_site());
    let mut loops = Loops {
        checked,
        used: block.indices.iter().map(|index| index.size).collect(),
        needs_float: false,
    };
    let mut conditions = Vec::new();
    let statements = (0..block.tensors.len())
        .map(|n| loops.tensor(TensorId::new(n), arguments, &mut conditions));
    let statements: Vec<_> = statements.collect::<Option<_>>()?;
    let steps = static_sizes::steps(&block.sizes, loops.used, |step| match step {
        Size::Axis(operand, axis) => quote!(#p::small::axis(#arguments, #operand, #axis)),
        Size::Dim(slot) => quote!(#p::small::dim(#arguments, #slot)),
        _ => unreachable!("the block has no run-time sizes"),
    });
    let operands = vars("operand", block.operands.len());
    let (first, needs_float) = (&operands[0], loops.needs_float);
    let all = operands
        .iter()
        .fold(quote!(#p::Ty::<()>), |rest, operand| quote!(#p::pair(#operand, #rest)));
    Some(quote! {{
        struct Loops;
        #[allow(unused, clippy::all, clippy::pedantic, clippy::nursery)]
        impl #p::small::Loops for Loops {
            const NEEDS_FLOAT: bool = #needs_float;
            #[inline(always)]
            fn run<T: #p::small::Number>(#arguments: &#p::Arguments<'_>) -> bool {
                #steps
                if !(true #(&& #conditions)*) { return false; }
                #(#statements)*
                true
            }
        }
        #p::small::attempt(Loops, #p::element_of(#first), #all, &#arguments)
    }})
}

impl Loops<'_> {
    fn block(&self) -> &Block {
        &self.checked.block
    }

    fn size(&mut self, id: SizeId) -> TokenStream {
        self.used.insert(id);
        let (p, step) = (private(Span::mixed_site()), static_sizes::step_name(id));
        quote!(#p::small::value(#step))
    }

    fn lengths(&mut self, indices: &[IndexId]) -> Vec<TokenStream> {
        indices.iter().map(|index| self.size(self.block().indices[index.get()].size)).collect()
    }

    fn for_each(&mut self, indices: &[IndexId], body: TokenStream) -> TokenStream {
        let lengths = self.lengths(indices);
        indices.iter().zip(lengths).rev().fold(body, |body, (index, length)| {
            let index = var("index", index.get());
            quote!(for #index in 0..#length { #body })
        })
    }

    /// Computes `body` at every tuple of `indices` into a buffer on the stack.
    fn fill(
        &mut self,
        name: &Ident,
        indices: &[IndexId],
        body: NodeId,
        conditions: &mut Vec<TokenStream>,
    ) -> Option<TokenStream> {
        let (p, lengths) = (private(Span::mixed_site()), self.lengths(indices));
        let mut every = indices.to_vec();
        collect_reduced(self.block(), body, &mut every);
        let work = self.lengths(&every);
        conditions.push(quote!(#p::small::is_small([#(#lengths),*], [#(#work),*])));
        let at = indices.iter().map(|index| var("index", index.get()));
        let at = quote!([#(#at),*]);
        let loops = match (&self.checked.block.node(body).op, indices.split_last()) {
            // With the last index innermost, the optimiser adds whole rows as vectors.
            (Op::Reduce { reducer: Reducer::Sum, over, body }, Some((last, outer))) => {
                let (term, total) = (self.number(*body)?, var("total", 0));
                self.for_each(
                    &[outer, over, &[*last]].concat(),
                    quote!(let #total = T::add(#name.get(#at), #term); #name.set(#at, #total);),
                )
            }
            _ => {
                let value = self.number(body)?;
                self.for_each(indices, quote!(#name.set(#at, #value);))
            }
        };
        Some(quote! {
            let mut #name = #p::small::room::<T>();
            let mut #name = #p::small::Local::new([#(#lengths),*], &mut #name);
            #loops
        })
    }

    fn tensor(
        &mut self,
        id: TensorId,
        arguments: &Ident,
        conditions: &mut Vec<TokenStream>,
    ) -> Option<TokenStream> {
        let (p, name) = (private(Span::mixed_site()), var("tensor", id.get()));
        match self.checked.block.tensor(id) {
            Tensor::Operand(operand) => {
                Some(quote!(let mut #name = #p::small::Array::<T>::new(#arguments, #operand);))
            }
            Tensor::Local { axes, body, step: false, derived: false, .. }
                if axes.iter().all(|axis| axis.len() == 1) =>
            {
                self.fill(&name, &axes.concat(), *body, conditions)
            }
            Tensor::Local { .. } | Tensor::Carried { .. } => None,
            Tensor::Update(update) => {
                let (base, values) = (var("tensor", update.base.get()), var("values", 0));
                let fill = self.fill(&values, &update.indices, update.value, conditions)?;
                let (at, indices) = (
                    self.positions(&update.positions)?,
                    update.indices.iter().map(|index| var("index", index.get())),
                );
                let mut value = quote!(#values.get([#(#indices),*]));
                if let Some(operator) = update.operator {
                    value = self.map(operator, &[quote!(#base.get(#at)), value])?;
                }
                let stored = var("stored", 0);
                let loops = self.for_each(
                    &update.indices,
                    quote!(let #stored = #value; #base.set(#at, #stored);),
                );
                Some(quote!(#fill #loops let mut #name = #base;))
            }
        }
    }

    fn positions(&mut self, positions: &[Position]) -> Option<TokenStream> {
        let mut all = Vec::new();
        for position in positions {
            let (Coordinate::Affine(affine), None) = (position.coordinate, position.edge) else {
                return None;
            };
            let affine = &self.checked.block.affines[affine.get()];
            let offset = self.size(affine.offset);
            let terms = affine.terms.iter().map(|&(index, coefficient)| {
                let (index, coefficient) = (var("index", index.get()), self.size(coefficient));
                quote!(+ #coefficient * #index)
            });
            all.push(quote!(#offset #(#terms)*));
        }
        Some(quote!([#(#all),*]))
    }

    fn type_of(&self, id: NodeId) -> &TypeTerm {
        &self.checked.types[self.block().node(id).ty.get()]
    }

    /// A node of the operands' type.
    fn number(&mut self, id: NodeId) -> Option<TokenStream> {
        if !matches!(
            self.type_of(id),
            TypeTerm::Operand(_) | TypeTerm::Real(_) | TypeTerm::Mixed(..)
        ) {
            return None;
        }
        Some(match &self.checked.block.node(id).op {
            Op::Literal(Literal::Integer(value)) => quote!(T::integer(#value)),
            Op::Literal(Literal::Float(double, single)) => {
                let (double, single) = (double.to_bits(), single.to_bits());
                self.needs_float = true;
                quote!(T::float(#double, #single))
            }
            Op::Map(function, arguments) => {
                let arguments = arguments
                    .iter()
                    .map(|&argument| self.number(argument))
                    .collect::<Option<Vec<_>>>()?;
                self.map(*function, &arguments)?
            }
            Op::Select { test, yes, no } => {
                let (test, yes, no) = (self.test(*test)?, self.number(*yes)?, self.number(*no)?);
                quote!((if #test { #yes } else { #no }))
            }
            Op::Read { tensor, positions, fill: None } => {
                let (tensor, at) = (var("tensor", tensor.get()), self.positions(positions)?);
                quote!(#tensor.get(#at))
            }
            Op::Reduce { reducer: reducer @ (Reducer::Sum | Reducer::Prod), over, body } => {
                let (function, start) = if *reducer == Reducer::Sum {
                    (Function::Add, quote!(T::NOTHING))
                } else {
                    (Function::Mul, quote!(T::integer(1)))
                };
                let (total, term) = (var("total", id.get()), self.number(*body)?);
                let step = self.map(function, &[quote!(#total), term])?;
                let loops = self.for_each(over, quote!(#total = #step;));
                quote!(({ let mut #total = #start; #loops #total }))
            }
            _ => return None,
        })
    }

    fn map(&mut self, function: Function, arguments: &[TokenStream]) -> Option<TokenStream> {
        use Function::{Abs, Add, Div, Max, Min, Mul, Neg, Recip, Relu, Rsqrt, Sqrt, Square, Sub};
        self.needs_float |= matches!(function, Div | Sqrt | Rsqrt | Recip);
        let method = format_ident!("{}", format!("{function:?}").to_lowercase());
        matches!(
            function,
            Add | Sub | Mul | Div | Neg | Abs | Square | Sqrt | Rsqrt | Recip | Min | Max | Relu
        )
        .then(|| quote!(T::#method(#(#arguments),*)))
    }

    fn test(&mut self, id: NodeId) -> Option<TokenStream> {
        let Op::Map(function, arguments) = &self.checked.block.node(id).op else { return None };
        let is_logical = matches!(function, Function::And | Function::Or | Function::Not);
        if !is_logical && !function.is_test() {
            return None;
        }
        // The loops are generic, so an `i64` cannot meet an operand, even one that is `i64` too.
        let has_fixed_type =
            arguments.iter().any(|&argument| matches!(self.type_of(argument), TypeTerm::Known(_)));
        let side = |&argument: &NodeId| match (
            &self.checked.block.node(argument).op,
            self.type_of(argument),
        ) {
            _ if is_logical => self.test(argument),
            (Op::Index(index), _) => Some(var("index", index.get())).map(|index| quote!(#index)),
            (Op::Literal(Literal::Integer(value)), TypeTerm::Known(ElementType::I64)) => {
                i64::try_from(*value).ok().map(|value| quote!(#value))
            }
            _ if has_fixed_type => None,
            _ => self.number(argument),
        };
        let sides = arguments.iter().map(side).collect::<Option<Vec<_>>>()?;
        let operator: TokenStream = function.name().parse().ok()?;
        match &sides[..] {
            [left, right] => Some(quote!((#left #operator #right))),
            [only] if *function == Function::Not => Some(quote!((!#only))),
            _ => None,
        }
    }
}

fn collect_reduced(block: &Block, id: NodeId, indices: &mut Vec<IndexId>) {
    let op = &block.node(id).op;
    if let Op::Reduce { over, .. } = op {
        indices.extend(over.iter().filter(|index| !indices.contains(index)).collect::<Vec<_>>());
    }
    op.children().into_iter().for_each(|child| collect_reduced(block, child, indices));
}
