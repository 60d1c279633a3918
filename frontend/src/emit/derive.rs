//! `#[derive(Parameters)]`.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Attribute, Data, DeriveInput, Error, GenericParam, Generics, LitStr, Member, Path, Result,
    TypeParamBound, WherePredicate,
};

struct Field {
    member: Member,
    span: Span,
    role: Role,
}

enum Role {
    /// With its part of each tensor's name.
    Trained(String),
    Constant,
    Cloned,
}

pub fn parameters(item: TokenStream) -> Result<TokenStream> {
    let DeriveInput { attrs, ident: name, generics, data, .. } = syn::parse2(item)?;
    let Data::Struct(data) = data else {
        return Err(Error::new(name.span(), "`Parameters` is derived only for a struct"));
    };
    let (device, root) = (device_of(&name, &generics)?, root_of(&attrs)?);
    let fields = data
        .fields
        .iter()
        .zip(data.fields.members())
        .map(|(own, member)| field(own, member, device));
    let fields: Vec<Field> = fields.collect::<Result<_>>()?;

    let p = quote!(#root::__private);
    let arguments = generics.params.iter().map(|parameter| match parameter {
        GenericParam::Type(own) if own.ident == *device => quote!(__E),
        GenericParam::Type(own) => own.ident.to_token_stream(),
        GenericParam::Const(own) => own.ident.to_token_stream(),
        GenericParam::Lifetime(own) => own.lifetime.to_token_stream(),
    });
    let moved = quote!(#name<#(#arguments),*>);
    let mapped = fields.iter().map(|Field { member, span, role }| {
        let is_constant =
            if matches!(role, Role::Constant) { quote!(true) } else { quote!(__is_constant) };
        match role {
            Role::Cloned => {
                quote_spanned!(*span=> #member: ::core::clone::Clone::clone(&__this.#member))
            }
            _ => quote_spanned!(*span=> #member: #p::map(&__this.#member, #is_constant, __mapper)?),
        }
    });
    let walked = fields.iter().filter_map(|Field { member, span, role }| {
        let Role::Trained(part) = role else { return None };
        Some(quote_spanned! {*span=>
            #p::walk(
                __written.each_mut().map(|__own| &mut __own.#member),
                __read.map(|__own| &__own.#member),
                (__name, #part),
                __walker,
            )?;
        })
    });
    let (parameters, own, conditions) = generics.split_for_impl();
    let result = |value: TokenStream| quote!(::core::result::Result<#value, #root::Error>);
    let [moving, same, nothing] = [moved.clone(), quote!(Self), quote!(())].map(result);
    Ok(quote! {
        #[automatically_derived]
        #[allow(unused_mut, clippy::all, clippy::pedantic)]
        impl #parameters #root::Parameters for #name #own #conditions {
            type Device = #device;
            type On<__E: #root::Device> = #moved;

            fn __map<'__a, __E: #root::Device>(
                __this: &'__a Self,
                __is_constant: bool,
                __mapper: &mut impl #p::Mapper<'__a, #device, __E>,
            ) -> #moving {
                #p::Ok(#name { #(#mapped,)* })
            }

            fn __rebuild<'__a>(__this: &'__a Self, __mapper: &mut impl #p::Mapper<'__a, #device, #device>) -> #same {
                #p::map(__this, false, __mapper)
            }

            fn __walk<const __W: usize, const __R: usize>(
                mut __written: [&mut Self; __W],
                __read: [&Self; __R],
                __name: &str,
                __walker: &mut impl #p::Walker<#device, __W, __R>,
            ) -> #nothing {
                #(#walked)*
                #p::Ok(())
            }
        }

        #[allow(dead_code, clippy::all, clippy::pedantic)]
        impl #parameters #name #own #conditions {
            /// A copy on a device. It panics with the error of `try_to_device`.
            #[track_caller]
            pub fn to_device<__E: #root::Device>(&self, device: &__E) -> #moved {
                #p::expect(self.try_to_device(device))
            }

            /// A copy on a device, unless that lacks an element type or the memory.
            pub fn try_to_device<__E: #root::Device>(&self, device: &__E) -> #moving {
                #p::to_device(self, device)
            }

            #p::with_safetensors! {
                /// Writes each tensor that is not skipped to a safetensors file, under its dotted path.
                pub fn save(&self, path: impl ::core::convert::AsRef<::std::path::Path>) -> #nothing {
                    #p::save(self, path.as_ref())
                }

                /// Fills each tensor that is not skipped from the one under its dotted path. After an
                /// error, such as a missing name or another shape, nothing has changed.
                pub fn load(&mut self, weights: &#root::Weights) -> #nothing {
                    #p::load(self, weights)
                }
            }
        }
    })
}

/// The one type parameter that is bounded by `Device`.
fn device_of<'g>(name: &Ident, generics: &'g Generics) -> Result<&'g Ident> {
    let is_device = |bound: &TypeParamBound| matches!(bound, TypeParamBound::Trait(own) if own.path.segments.last().is_some_and(|last| last.ident == "Device"));
    let mut devices = generics.type_params().filter(|own| {
        let mut predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        own.bounds.iter().any(is_device)
            || predicates.any(|predicate| {
                matches!(predicate, WherePredicate::Type(bounded)
                    if own.ident == bounded.bounded_ty.to_token_stream().to_string() && bounded.bounds.iter().any(is_device))
            })
    });
    let message = format!(
        "`Parameters` needs exactly one `Device` parameter: `struct {name}<D: Device = Cpu>`"
    );
    match (devices.next(), devices.next()) {
        (Some(only), None) => Ok(&only.ident),
        (_, second) => Err(Error::new(second.map_or(name.span(), |own| own.ident.span()), message)),
    }
}

fn ours(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|own| own.path().is_ident("parameters"))
}

fn root_of(attributes: &[Attribute]) -> Result<Path> {
    let mut root = syn::parse_quote!(::indicial);
    for attribute in ours(attributes) {
        attribute.parse_nested_meta(|option| {
            if !option.path.is_ident("crate") {
                return Err(option.error(
                    "a struct takes only `crate = \"path\"`; `skip` and `rename` go on fields",
                ));
            }
            root = option.value()?.parse::<LitStr>()?.parse()?;
            Ok(())
        })?;
    }
    Ok(root)
}

fn field(field: &syn::Field, member: Member, device: &Ident) -> Result<Field> {
    let (mut is_skipped, mut renamed) = (false, None);
    for attribute in ours(&field.attrs) {
        attribute.parse_nested_meta(|option| {
            match () {
                () if option.path.is_ident("skip") => is_skipped = true,
                () if option.path.is_ident("rename") => {
                    renamed = Some(option.value()?.parse::<LitStr>()?.value())
                }
                () => return Err(option.error("expected `skip` or `rename = \"name\"`")),
            }
            Ok(())
        })?;
    }
    let role = match (&member, renamed) {
        _ if is_skipped && mentions(field.ty.to_token_stream(), device) => Role::Constant,
        _ if is_skipped => Role::Cloned,
        _ if !mentions(field.ty.to_token_stream(), device) => {
            let message = format!(
                "this field is not on `{device}`; if it is not trained, mark it `#[parameters(skip)]`"
            );
            return Err(Error::new_spanned(&field.ty, message));
        }
        (_, Some(name)) => Role::Trained(name),
        (Member::Named(name), None) => Role::Trained(name.unraw().to_string()),
        (Member::Unnamed(place), None) => Role::Trained(place.index.to_string()),
    };
    Ok(Field { member, span: Span::call_site().located_at(field.ty.span()), role })
}

fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(own) => own == *name || own == "Self",
        TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}
