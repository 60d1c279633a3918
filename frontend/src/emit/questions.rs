//! The checks of ranks, names, element types and devices, as code that rustc types but never runs.
//!
//! Each variable is a zero-sized `Ty<T>`. A ladder in the runtime reaches a verdict, and a trait
//! declared here only words it with the user's names. Every verdict passes through a gate that
//! the previous check opens: after one failure the gate's type is never inferred, so the later
//! checks stay silent.

use indicial_ir::TypeId;
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};

use super::{private, runs, static_sizes, var};
use crate::checked::{Check, Checked, DimId, DimTerm, FIRST, Question, Role, SECOND, TypeTerm};

struct Asker<'a> {
    checked: &'a Checked,
    code: TokenStream,
    has_type: Vec<bool>,
    has_dim: Vec<bool>,
    has_device: bool,
}

/// A block whose value is the types of the given types and of the results.
pub fn ask(checked: &Checked) -> TokenStream {
    let (p, gate, device) = (private(Span::mixed_site()), var("gate", 0), var("device", 0));
    let code = quote!(let #gate = #p::Ty::<#p::Open>; let #device = #p::Ty::<#p::Host>;);
    let mut asker = Asker {
        checked,
        code,
        has_type: vec![false; checked.types.len()],
        has_dim: vec![false; checked.dims.len()],
        has_device: false,
    };
    asker.aliases();
    checked.checks.iter().for_each(|check| asker.check(check));

    let mut answers = Vec::new();
    for (n, ty) in checked.block.types.iter().enumerate() {
        if matches!(ty, indicial_ir::Type::Given(_)) {
            let ty = asker.ty(TypeId::new(n));
            answers.push(quote!(#p::gate(#gate, #ty)));
        }
    }
    for result in &checked.results {
        let shape = match result.shape {
            Some(shape) => asker.dim(shape).into_token_stream(),
            None => {
                let dims: Vec<_> = result.dims.iter().map(|&dim| asker.dim(dim)).collect();
                let shape = format_ident!("shape{}", dims.len());
                quote!(#p::#shape(#(#dims),*))
            }
        };
        let ty = asker.ty(result.ty);
        answers.push(quote!(#p::gate(#gate, #p::result(#shape, #ty, #device))));
    }
    let (code, [rules, sizes]) = (asker.code, static_sizes::check(checked));
    let [run_rules, run_sizes] = runs::check(checked);
    // What follows `stop` is typed but not borrow-checked, which saves much of the time.
    quote!(#rules #run_rules #p::stop(); #code #sizes #run_sizes (#(#answers,)*))
}

pub fn axis(operand: usize, axis: usize) -> Ident {
    var(&format!("axis{operand}_"), axis)
}

impl Asker<'_> {
    /// A `let` of the first name hides the others only if they are the same variable.
    fn aliases(&mut self) {
        for alias in &self.checked.aliases {
            let (first, spelling) = (&alias.first, alias.first.to_string());
            if spelling == "self"
                || spelling == "_"
                || spelling.starts_with(char::is_uppercase)
                || alias.others.is_empty()
            {
                continue;
            }
            let check = if alias.is_local { "same_local" } else { "same_written" };
            let uses = alias.others.iter().map(|other| {
                let (p, check) = (private(other.span()), Ident::new(check, other.span()));
                quote_spanned!(other.span()=> #p::#check(&#other);)
            });
            let p = private(Span::mixed_site());
            self.code.extend(quote!({ let #first = #p::Marker; #(#uses)* }));
        }
    }

    fn ty(&mut self, id: TypeId) -> Ident {
        let (p, name) = (private(Span::mixed_site()), var("ty", id.get()));
        if !std::mem::replace(&mut self.has_type[id.get()], true) {
            let value = match &self.checked.types[id.get()] {
                TypeTerm::Known(element) => {
                    let element = format_ident!("{}", element.name());
                    quote!(#p::Ty::<#p::primitive::#element>)
                }
                TypeTerm::Operand(operand) => {
                    let operand = var("operand", *operand);
                    quote!(#p::element_of(#operand))
                }
                TypeTerm::Written(tokens) => quote!(#p::Ty::<#tokens>),
                TypeTerm::Real(whole) => {
                    let whole = self.ty(*whole);
                    quote!(#p::real(#whole, #whole).decide())
                }
                TypeTerm::Complex(part) => {
                    let part = self.ty(*part);
                    quote!(#p::complex(#part))
                }
                TypeTerm::Parameter(callee, position) => {
                    let (signature, position) =
                        (var("signature", *callee), Literal::usize_unsuffixed(*position));
                    quote!(#signature.#position)
                }
                TypeTerm::Mixed(..) => unreachable!("its question comes before any use"),
                TypeTerm::Widened(_) => {
                    unreachable!("only the inner steps of built-ins are widened")
                }
            };
            self.code.extend(quote!(let #name = #value;));
        }
        name
    }

    fn dim(&mut self, id: DimId) -> Ident {
        let (p, name) = (private(Span::mixed_site()), var("dim", id.0));
        let value = match self.checked.dims[id.0] {
            DimTerm::Axis(operand, number) => return axis(operand, number),
            DimTerm::Written(slot) => return var("written", slot),
            DimTerm::Same(other) => return self.dim(other),
            DimTerm::Later(_) => unreachable!("the caller's statement has closed"),
            _ if std::mem::replace(&mut self.has_dim[id.0], true) => return name,
            DimTerm::Dyn => quote!(#p::Ty::<#p::Dyn>),
            DimTerm::Fixed(size) => quote!(#p::Ty::<#p::Fixed<#size>>),
            DimTerm::Join(a, b) => {
                let (a, b) = (self.dim(a), self.dim(b));
                quote!(#p::join(#a, #b).decide())
            }
            DimTerm::JoinRuns(a, b) => runs::joined(&self.dim(a), &self.dim(b)),
            DimTerm::Shape(operand) => {
                let operand = var("operand", operand);
                quote!(#p::shape_of(#operand))
            }
            DimTerm::Extended { run, dim, is_before } => {
                let (run, dim) = (self.dim(run), self.dim(dim));
                let ladder = if is_before { quote!(prepend) } else { quote!(append) };
                quote!(#p::#ladder(#run, #dim).decide())
            }
            DimTerm::Either(a, b) => {
                let (a, b) = (self.dim(a), self.dim(b));
                quote!(#p::either(#a, #b).decide())
            }
        };
        self.code.extend(quote!(let #name = #value;));
        name
    }

    fn check(&mut self, check: &Check) {
        let p = private(Span::mixed_site());
        let (name, ladder, a, b) = match check.question {
            Question::Operand(operand) => return self.operand(operand, check),
            Question::SameType(a, b) => ("SameElement", "same", self.ty(a), self.ty(b)),
            Question::Mixes(a, b, mix) => return self.mix([a, b], mix, check),
            Question::Absorbs(a, b) => ("SameElement", "absorbs", self.ty(a), self.ty(b)),
            Question::Counts(a, b) => ("SameElement", "counts", self.ty(a), self.ty(b)),
            Question::Converts(a, b) => ("Cast", "converts", self.ty(a), self.ty(b)),
            Question::SameName(a, b) => ("SameDim", "names", self.dim(a), self.dim(b)),
            Question::SameRun(a, b) => {
                let (a, b) = (self.dim(a), self.dim(b));
                let verdict = runs::agreement(&a, &b);
                return self.report_pair("SameAxes", check, &quote!(#a, #b, #verdict));
            }
            Question::IsShape(shape) => ("HasShape", "is_shape", self.dim(shape), self.dim(shape)),
            Question::InClass(ty, class) => {
                let class = format_ident!("{class:?}");
                ("Accepts", "belongs", self.ty(ty), self.class(&quote!(#class)))
            }
            Question::Holds(ty, bits, negative) => {
                ("Holds", "belongs", self.ty(ty), self.class(&quote!(Holding<#bits, #negative>)))
            }
        };
        let ladder = format_ident!("{ladder}");
        self.report_pair(name, check, &quote!(#a, #b, #p::#ladder(#a, #b).decide()));
    }

    fn mix(&mut self, sides: [TypeId; 2], mix: TypeId, check: &Check) {
        let (p, [a, b]) = (private(Span::mixed_site()), sides.map(|side| self.ty(side)));
        let (verdict, name) = (var("verdict", 0), var("ty", mix.get()));
        self.code.extend(quote!(let (#verdict, #name) = #p::mixes(#a, #b).decide();));
        self.has_type[mix.get()] = true;
        self.report_pair("SameElement", check, &quote!(#a, #b, #verdict));
    }

    fn report_pair(&mut self, name: &str, check: &Check, subject: &TokenStream) {
        let generics = [quote!(A, B), quote!(A, B), quote!(A, B)];
        self.report(name, check, ["{A}", "{B}"], generics, subject);
    }

    fn class(&mut self, class: &TokenStream) -> Ident {
        let (p, name) = (private(Span::mixed_site()), var("class", 0));
        self.code.extend(quote!(let #name = #p::Ty::<#p::class::#class>;));
        name
    }

    fn operand(&mut self, n: usize, check: &Check) {
        let (p, operand, verdict, found) =
            (private(Span::mixed_site()), var("operand", n), var("verdict", 0), var("found", 0));
        let indicial_ir::Operand { rank, run, .. } = self.checked.block.operands[n];
        let axes: Vec<_> = (0..rank).map(|number| axis(n, number)).collect();
        self.code.extend(match run {
            Some(run) => runs::split(&operand, &axes, run, [&verdict, &found]),
            None => quote! {
                let (#verdict, #found, (#(#axes,)*)) =
                    #p::rank(#p::shape_of(#operand), #p::Ty::<#p::Rank<#rank>>).decide();
            },
        });
        self.report(
            "HasRank",
            check,
            ["{N}", ""],
            [quote!(const N: usize), quote!({ N }), quote!(#p::Rank<{ N }>, #p::Rank<{ N }>)],
            &quote!(#found, #found, #verdict),
        );

        debug_assert!(self.checked.operands[n].role != Role::Scalar);
        let (device, own, both) = (var("device", 0), var("device", 1), var("device", 2));
        if std::mem::replace(&mut self.has_device, true) {
            let span = self.checked.operands[n].rust.span;
            let (here, gate) = (private(span), var("gate", 0));
            let gated = quote_spanned!(span=> #here::verdict(#gate, #device, #own, #verdict));
            let call = quote_spanned!(span=> #here::OneDevice::check(#gated));
            self.code.extend(quote! {
                let #own = #p::device_of(#operand);
                let (#verdict, #both) = #p::devices(#device, #own).decide();
                let (#gate, #device) = (#call, #both);
            });
        } else {
            self.code.extend(quote!(let #device = #p::device_of(#operand);));
        }
    }

    /// Words a verdict. `subject` is the two types in question and the verdict; `generics` are the
    /// trait's parameters, its arguments, and those two types in their terms.
    fn report(
        &mut self,
        name: &str,
        check: &Check,
        holes: [&str; 2],
        generics: [TokenStream; 3],
        subject: &TokenStream,
    ) {
        let (p, here, name) =
            (private(Span::mixed_site()), private(check.span), Ident::new(name, check.span));
        let gate = var("gate", 0);
        let message = check
            .message
            .replace('{', "{{")
            .replace('}', "}}")
            .replace(FIRST, holes[0])
            .replace(SECOND, holes[1]);
        let (label, [parameters, arguments, shown]) = (check.label, generics);
        let call = quote_spanned!(check.span=> #name::check(#here::verdict(#gate, #subject)));
        self.code.extend(quote! {
            let #gate = {
                #[diagnostic::on_unimplemented(message = #message, label = #label)]
                trait #name<#parameters, Gate> {
                    fn check(_: #p::Ty<(#shown, Self)>) -> #p::Ty<Gate> { #p::Ty }
                }
                #[diagnostic::do_not_recommend]
                impl<#parameters> #name<#arguments, #p::Open> for #p::Yes {}
                #call
            };
        });
    }
}
