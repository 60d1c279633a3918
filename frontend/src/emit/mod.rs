//! A checked block to Rust: borrow the operands, ask rustc the open questions, make one call.

pub mod derive;
pub mod formula;
mod questions;
mod runs;
mod small;
mod static_sizes;

use indicial_ir::Type;
use proc_macro2::{Delimiter, Group, Ident, Literal, Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::{Error, Result};

use crate::checked::{Checked, Role};
use crate::syntax::Rust;

#[derive(Clone, Copy, PartialEq)]
pub enum Macro {
    Tensor { fallible: bool },
    View { fallible: bool },
    Explain,
}

impl Macro {
    pub fn named(name: &Ident) -> Result<Self> {
        Ok(match name.to_string().as_str() {
            "tensor" => Self::Tensor { fallible: false },
            "try_tensor" => Self::Tensor { fallible: true },
            "view" => Self::View { fallible: false },
            "try_view" => Self::View { fallible: true },
            "explain" => Self::Explain,
            _ => return Err(Error::new(name.span(), "not one of indicial's macros")),
        })
    }
}

/// With more operands than this, a block keeps them on the heap, so that it runs on a small stack.
const MOST_ON_STACK: usize = 24;

fn is_long(checked: &Checked) -> bool {
    checked.operands.len() > MOST_ON_STACK && checked.not_a_view.is_some()
}

/// A variable that the user's tokens cannot see.
fn var(prefix: &str, number: usize) -> Ident {
    format_ident!("{prefix}{number}", span = Span::mixed_site())
}

fn vars(prefix: &str, count: usize) -> Vec<Ident> {
    (0..count).map(|number| var(prefix, number)).collect()
}

/// The runtime's hidden module. Errors are reported where this path seems to be written.
fn private(span: Span) -> Ident {
    Ident::new("__indicial", span)
}

pub fn emit(checked: &Checked, kind: Macro, root: &TokenStream) -> Result<TokenStream> {
    let is_view = matches!(kind, Macro::View { .. });
    if let Some(span) = checked.not_a_view.filter(|_| is_view) {
        let message = "a view is one result that only re-indexes one operand, \
            at affine positions; use `tensor!` for this";
        return Err(Error::new(span, message));
    }
    let p = private(Span::mixed_site());
    let (evaluated, patterns) = borrows(checked, is_view);
    let scalars = checked
        .operands
        .iter()
        .enumerate()
        .filter(|(_, operand)| operand.role == Role::Scalar)
        .map(|(n, _)| {
            let (held, input, ty) = (var("held", n), var("input", n), var("operand", n));
            match is_long(checked) {
                true => quote!(let (#input, #ty) = #p::boxed(&#held, |#held| #held.input());),
                false => quote!(let (#input, #ty) = #held.input();),
            }
        });
    let dims = checked.written_dims.iter().enumerate().map(|(n, Rust { tokens, span, .. })| {
        let (ty, size, here) = (var("written", n), var("size", n), private(*span));
        let admitted = quote_spanned!(*span=> #here::dim::<#tokens>().checked());
        quote!(let (#ty, #size) = #admitted;)
    });

    let given =
        vars("given", checked.block.types.iter().filter(|ty| matches!(ty, Type::Given(_))).count());
    let results = vars("result", checked.results.len());
    let unknown = given.iter().chain(&results).map(|_| quote!(#p::Ty));
    let questions = questions::ask(checked);
    let call = call(checked, kind, &given, &results);
    let (bytes, value) = (Literal::byte_string(&checked.block.encode()), var("value", 0));
    Ok(quote! {{
        use #root::__private as #p;
        #[allow(unused_imports)]
        use #p::{Unviewable as _, Unwritable as _, Viewable as _, Writable as _};
        static __INDICIAL_SITE: #p::Site = #p::Site::new(#bytes);
        let #value = match (#(#evaluated,)*) {
            (#(#patterns,)*) => {
                #(#scalars)*
                #(#dims)*
                #[allow(unused, clippy::all, clippy::pedantic, clippy::nursery)]
                let (#(#given,)* #(#results,)*) = if false { #questions } else { (#(#unknown,)*) };
                #call
            }
        };
        #value
    }})
}

/// The block alone, for the runtime's own blocks, whose operands have no Rust types.
pub fn site(checked: &Checked, root: &TokenStream) -> TokenStream {
    let bytes = Literal::byte_string(&checked.block.encode());
    quote!({
        static SITE: #root::__private::Site = #root::__private::Site::new(#bytes);
        &SITE
    })
}

/// Evaluates braces in source order, then copies named scalars, and last borrows named tensors,
/// so that a scalar may come from a tensor that the block writes.
fn borrows(checked: &Checked, is_view: bool) -> (Vec<TokenStream>, Vec<TokenStream>) {
    let mut all = Vec::new();
    for (n, operand) in checked.operands.iter().enumerate() {
        let (span, place) = (operand.rust.span, place(&operand.rust));
        let (p, input, ty, held) =
            (private(span), var("input", n), var("operand", n), var("held", n));
        let hidden = private(Span::mixed_site());
        let (evaluated, pattern) = match operand.role {
            Role::Scalar => (quote!(#hidden::scalar(&#place).hold()), quote!(#held)),
            Role::Written => {
                (quote_spanned!(span=> #place.as_writable_operand()), quote!((#input, #ty)))
            }
            Role::Read if is_view => {
                (quote_spanned!(span=> #place.as_viewable_operand()), quote!((#input, #ty)))
            }
            Role::Read if is_long(checked) => {
                let checking = quote_spanned!(span=> |#held| #p::operand(#held).checked());
                (quote_spanned!(span=> #p::boxed(&#place, #checking)), quote!((#input, #ty)))
            }
            Role::Read => {
                (quote_spanned!(span=> #p::operand(&#place).checked()), quote!((#input, #ty)))
            }
        };
        all.push((
            (operand.rust.brace.unwrap_or(usize::MAX), operand.role != Role::Scalar),
            evaluated,
            pattern,
        ));
    }
    for (n, (callee, arity)) in checked.callees.iter().enumerate() {
        let (p, place) = (private(callee.span), place(callee));
        let (function, value, signature) = (
            format_ident!("callee{arity}", span = callee.span),
            var("callee", n),
            var("signature", n),
        );
        all.push((
            (callee.brace.unwrap_or(0), false),
            quote_spanned!(callee.span=> #p::#function(&#place)),
            quote!((#value, #signature)),
        ));
    }
    all.sort_by_key(|entry| entry.0);
    all.into_iter().map(|(_, evaluated, pattern)| (evaluated, pattern)).unzip()
}

/// The expression, in a form that can be borrowed without being moved.
fn place(rust: &Rust) -> TokenStream {
    if rust.brace.is_none() {
        return rust.tokens.clone();
    }
    let has_statements = rust
        .tokens
        .clone()
        .into_iter()
        .any(|token| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ';'));
    let mut group = Group::new(
        if has_statements { Delimiter::Brace } else { Delimiter::Parenthesis },
        rust.tokens.clone(),
    );
    group.set_span(rust.span);
    TokenTree::from(group).into()
}

fn call(checked: &Checked, kind: Macro, given: &[Ident], results: &[Ident]) -> TokenStream {
    let p = private(Span::mixed_site());
    let inputs = vars("input", checked.operands.len());
    let callees = vars("callee", checked.callees.len());
    let sizes = vars("size", checked.written_dims.len());
    let (arguments, error) = (var("arguments", 0), var("error", 0));
    let bind = |inputs: &[TokenStream]| {
        let boxes =
            inputs.iter().zip(&checked.operands).map(|(input, operand)| match operand.role {
                Role::Written => quote!(#p::Box::new(#input)),
                _ => quote!(#input),
            });
        let operands = if is_long(checked) {
            quote!(#p::unboxed([#(#boxes),*]))
        } else {
            quote!([#(#inputs),*])
        };
        quote! {
            let #arguments = #p::Arguments {
                operands: &#operands,
                types: &[#(#p::element_type(#given)),*],
                dims: &[#(#sizes),*],
                callees: &[#(#callees),*],
                results: &[#(#p::destination(#results)),*],
            };
        }
    };
    let settle =
        |fallible: bool, outcome: TokenStream, pattern: TokenStream, value: TokenStream| {
            if fallible {
                quote! {
                    match #outcome {
                        #p::Ok(#pattern) => #p::Ok(#value), #p::Err(#error) => #p::Err(#error)
                    }
                }
            } else {
                quote!({ let #pattern = #p::expect(#outcome); #value })
            }
        };
    let mut passed: Vec<_> = inputs.iter().map(|input| quote!(#input)).collect();
    let outputs = vars("output", results.len());
    let tail = match kind {
        Macro::Explain => quote!(#p::expect(#p::explain(&__INDICIAL_SITE, &#arguments))),
        Macro::View { fallible } => {
            let n =
                checked.operands.iter().position(|operand| operand.role == Role::Read).unwrap_or(0);
            let source = var("input", n);
            passed[n] = quote!(#source.reborrow());
            let outcome = quote!(#p::view(&__INDICIAL_SITE, &#arguments, &#source, #(#results)*));
            settle(fallible, outcome, quote!(#(#outputs)*), quote!(#(#outputs)*))
        }
        Macro::Tensor { fallible } => {
            let tensors = results
                .iter()
                .zip(&outputs)
                .map(|(result, output)| quote!(#output.into_tensor(#result)));
            // Clippy objects to a block that ends in `()`.
            let is_tuple = checked.returns_tuple && (fallible || !results.is_empty());
            let value = if is_tuple { quote!((#(#tensors,)*)) } else { quote!(#(#tensors)*) };
            let mut outcome = quote!(#p::run(&__INDICIAL_SITE, &#arguments));
            if let Some(small) = small::attempt(checked, &arguments) {
                outcome = quote!(if #small { #p::Ok([]) } else { #outcome });
            }
            settle(fallible, outcome, quote!([#(#outputs),*]), value)
        }
    };
    let bind = bind(&passed);
    quote!(#bind #tail)
}
