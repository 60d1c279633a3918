//! The size rules as a constant, so that static sizes are checked while compiling.
//!
//! A constant in a pattern is evaluated by `cargo check`, but may not depend on generic
//! parameters; one in an expression may, but waits for `cargo build`. So it is used both ways:
//! first with generic dims erased, then with all.

use std::collections::BTreeSet;

use indicial_ir::{Rule, Size, SizeId, SizeOp, Sizes};
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::{private, questions, var};
use crate::checked::Checked;

/// The constant with its use as an expression, which must be reachable, and the code that ties
/// both uses to the dims, which need not be.
pub fn check(checked: &Checked) -> [TokenStream; 2] {
    let sizes = &checked.block.sizes;
    let is_static = may_be_static(sizes);
    let mut used = BTreeSet::new();
    let rules = sizes.rules.iter().zip(&checked.rule_spans);
    let rules: Vec<_> =
        rules.filter_map(|(rule, spans)| rule_code(rule, spans, &is_static, &mut used)).collect();
    if rules.is_empty() {
        return Default::default();
    }

    let p = private(Span::mixed_site());
    let (mut parameters, mut dims) = (Vec::new(), Vec::new());
    let steps = steps(sizes, used, |step| {
        let parameter = format_ident!("D{}", parameters.len());
        let (dim, measure) = match step {
            Size::Axis(operand, axis) => (questions::axis(operand, axis), quote!(AXIS)),
            Size::Dim(slot) => (var("written", slot), quote!(DIM)),
            _ => return quote!(#p::Extent::Unknown),
        };
        dims.push(dim);
        parameters.push(parameter.clone());
        quote!(#parameter::#measure)
    });
    let (gate, agree) = (var("gate", 0), var("agree", 0));
    // The user's types are named in the same scope, so this name must not hide one.
    let constant = quote! {
        struct __Sizes<#(#parameters),*>(#p::Ty<(#(#parameters,)*)>);
        impl<#(#parameters: #p::Measured),*> __Sizes<#(#parameters),*> {
            const AGREE: #p::Ty<(#(#p::Ty<#parameters>,)*)> = { #steps #(#rules)* #p::Ty };
        }
        let #agree = __Sizes::AGREE;
    };
    let ties = quote! {
        let __Sizes::AGREE = #p::type_of((#(#p::concrete(#dims, #gate).decide(),)*));
        let _ = [#agree, #p::type_of((#(#dims,)*))];
    };
    [constant, ties]
}

pub fn step_name(id: SizeId) -> proc_macro2::Ident {
    var("step", id.get())
}

/// A `let` for each step that the `used` ones depend on; `input` gives axes, values and dims.
pub fn steps(
    sizes: &Sizes,
    mut used: BTreeSet<SizeId>,
    mut input: impl FnMut(Size) -> TokenStream,
) -> TokenStream {
    for (n, step) in sizes.steps.iter().enumerate().rev() {
        if let Size::Op(_, a, b) = step
            && used.contains(&SizeId::new(n))
        {
            used.extend([a, b]);
        }
    }
    let p = private(Span::mixed_site());
    let lets = used.into_iter().map(|id| {
        let value = match sizes.steps[id.get()] {
            Size::Literal(value) => quote!(#p::Extent::Known(#value)),
            Size::Op(op, a, b) => {
                let (op, a, b) = (format_ident!("{op:?}"), step_name(a), step_name(b));
                quote!(#p::SizeOp::#op.apply(#a, #b))
            }
            step => input(step),
        };
        let name = step_name(id);
        quote!(let #name = #value;)
    });
    lets.collect()
}

/// For each step, whether static dims could make it known.
fn may_be_static(sizes: &Sizes) -> Vec<bool> {
    let mut table: Vec<bool> = Vec::new();
    for step in &sizes.steps {
        table.push(match *step {
            Size::Value(_) | Size::Run(_) => false,
            Size::Op(SizeOp::Either, a, b) => table[a.get()] || table[b.get()],
            Size::Op(SizeOp::Or, a, _) | Size::Op(SizeOp::UnlessZero, _, a) => table[a.get()],
            Size::Op(_, a, b) => table[a.get()] && table[b.get()],
            _ => true,
        });
    }
    table
}

fn rule_code(
    rule: &Rule,
    spans: &[Span],
    is_static: &[bool],
    used: &mut BTreeSet<SizeId>,
) -> Option<TokenStream> {
    match rule {
        Rule::NonNegative { value, message, arguments } => is_static[value.get()].then(|| {
            used.extend(arguments.iter().chain([value]));
            let (p, value, arguments) =
                (private(spans[0]), step_name(*value), arguments.iter().map(|&id| step_name(id)));
            quote_spanned!(spans[0]=> #p::require(#value, #message, &[#(#arguments),*]);)
        }),
        Rule::Agree { subject, sources } => {
            let sources: Vec<_> = sources
                .iter()
                .zip(spans)
                .filter(|(source, _)| is_static[source.size.get()])
                .collect();
            let ((first, _), later) =
                sources.split_first().filter(|(_, later)| !later.is_empty())?;
            used.extend(sources.iter().map(|(source, _)| source.size));
            let so_far = var("agreement", 0);
            let later = later.iter().map(|(source, span)| {
                let (p, size, place) = (private(**span), step_name(source.size), &source.place);
                let call = quote_spanned!(**span=> #p::Agreement::and(#so_far, #size, #place));
                quote!(let #so_far = #call;)
            });
            let (p, size, place) =
                (private(Span::mixed_site()), step_name(first.size), &first.place);
            Some(quote!(let #so_far = #p::Agreement(#subject, #size, #place); #(#later)*))
        }
    }
}
