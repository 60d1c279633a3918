//! The checks of `..`. Its type is a tuple of dims, or `AnyRank` where rustc cannot see one.

use indicial_ir::{Rule, Size, limits};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::{private, questions, var, vars};
use crate::checked::Checked;

/// Binds each of an operand's `axes`, of which one is the `run`, and then whether it has enough.
pub fn split(
    operand: &Ident,
    axes: &[Ident],
    run: usize,
    [verdict, found]: [&Ident; 2],
) -> TokenStream {
    let (p, rest) = (private(Span::mixed_site()), &axes[run]);
    let (before, after) = (&axes[..run], axes[run + 1..].iter().rev());
    quote! {
        let #rest = #p::shape_of(#operand);
        #(let (#before, #rest) = #p::first_dim(#rest, #rest).decide();)*
        #(let (#after, #rest) = #p::last_dim(#rest, #rest).decide();)*
        let (#verdict, #found, #rest) = #p::remainder(#rest, #p::shape_of(#operand)).decide();
    }
}

/// A tuple of what a `ladder` makes of the dims of two runs, which are padded to the greatest rank.
fn pairwise(ladder: &TokenStream, a: &Ident, b: &Ident) -> TokenStream {
    let (p, left, right) =
        (private(Span::mixed_site()), vars("left", limits::RANK), vars("right", limits::RANK));
    quote! {{
        let (#(#left,)*) = #p::padded(#a, #a).decide();
        let (#(#right,)*) = #p::padded(#b, #b).decide();
        #p::shape12(#(#p::#ladder(#left, #right).decide()),*)
    }}
}

/// The verdict on whether two runs may meet, sizes aside.
pub fn agreement(a: &Ident, b: &Ident) -> TokenStream {
    let (p, names) = (private(Span::mixed_site()), pairwise(&quote!(names), a, b));
    quote!(#p::unanimous(#p::lengths(#a, #b).decide(), #names).decide())
}

pub fn joined(a: &Ident, b: &Ident) -> TokenStream {
    let (p, dims) = (private(Span::mixed_site()), pairwise(&quote!(join), a, b));
    quote!(#p::unpadded(#p::either(#a, #b).decide(), #dims).decide())
}

/// The static sizes of runs, in a constant that is used as the one in `static_sizes` is. `cargo check`
/// sees the runs that are tuples, and `cargo build` those of generic shapes too.
pub fn check(checked: &Checked) -> [TokenStream; 2] {
    let (p, sizes) = (private(Span::mixed_site()), &checked.block.sizes);
    let (mut operands, mut rules) = (Vec::new(), Vec::new());
    for (rule, spans) in sizes.rules.iter().zip(&checked.rule_spans) {
        let Rule::Agree { sources, .. } = rule else { continue };
        let mut earlier: Vec<(Ident, &str)> = Vec::new();
        for (source, &span) in sources.iter().zip(spans) {
            let Size::Run(operand) = sizes.steps[source.size.get()] else { break };
            let (own, place, here) =
                (format_ident!("D{operand}"), source.place.as_str(), private(span));
            if earlier.iter().any(|other| other.1 == place) {
                continue;
            }
            for (other, there) in &earlier {
                let renamed = format!("`..` has different dims {there} and {place}");
                rules.push(quote_spanned! {span=>
                    #here::require_same_run([#other::AXES, #own::AXES], [#there, #place], #renamed);
                });
            }
            earlier.push((own, place));
            operands.push(operand);
        }
    }
    if rules.is_empty() {
        return Default::default();
    }
    operands.sort_unstable();
    operands.dedup();
    let parameters: Vec<_> = operands.iter().map(|operand| format_ident!("D{operand}")).collect();
    let (visible, whole): (Vec<_>, Vec<_>) = operands
        .iter()
        .map(|&n| {
            let own = &checked.block.operands[n];
            let (before, operand) = (own.run.expect("it has a run"), var("operand", n));
            let (run, after) = (questions::axis(n, before), own.rank - before - 1);
            let dims = pairwise(&quote!(plain), &run, &run);
            (
                quote!(#p::run_of::<0, 0, _>(#p::unpadded(#run, #dims).decide())),
                quote!(#p::run_of::<#before, #after, _>(#p::shape_of(#operand))),
            )
        })
        .unzip();
    let agree = var("agree", 1);
    let constant = quote! {
        struct __Runs<#(#parameters),*>(#p::Ty<(#(#parameters,)*)>);
        impl<#(#parameters: #p::Run),*> __Runs<#(#parameters),*> {
            const AGREE: #p::Ty<(#(#p::Ty<#parameters>,)*)> = { #(#rules)* #p::Ty };
        }
        let #agree = __Runs::AGREE;
    };
    let ties = quote! {
        let __Runs::AGREE = #p::type_of((#(#visible,)*));
        let _ = [#agree, #p::type_of((#(#whole,)*))];
    };
    [constant, ties]
}
