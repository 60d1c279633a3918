//! Formulas, and how a macro comes to see their definitions.
//!
//! A proc macro sees only its own input. So a definition is kept in a `macro_rules!` of its name.
//! A block that calls it expands to a call of that macro, which expands the block again with an
//! *answer* in front: `@ { definition } "path"`. A definition is kept with its own answers, so
//! what it calls need not be visible to its callers.

use std::collections::HashMap;
use std::rc::Rc;

use proc_macro2::{Delimiter, Ident, Literal, TokenStream, TokenTree};
use quote::quote;
use syn::Error;

use crate::parse;
use crate::syntax::{Declaration, Definition, Statement};

pub struct Formula {
    pub name: Ident,
    pub indices: Vec<Ident>,
    pub parameters: Vec<Parameter>,
    pub header: Vec<Declaration>,
    pub statements: Vec<Statement>,
    /// Its axes are the indices after `->`.
    pub result: Definition,
    /// Whether it has a `grad` of its own.
    pub differentiates: bool,
    /// How many formulas deep its calls go.
    pub depth: usize,
}

pub struct Parameter {
    pub name: Ident,
    pub indices: Vec<Ident>,
}

impl Formula {
    /// Which of its indices each axis of its result is.
    pub fn kept(&self) -> impl Iterator<Item = usize> {
        self.result.axes.iter().map(|axis| self.place_of(&axis.indices[0].0))
    }

    pub fn place_of(&self, index: &Ident) -> usize {
        self.indices
            .iter()
            .position(|own| own == index)
            .expect("the parser has checked its indices")
    }
}

/// Why an expansion cannot go on.
pub enum Halt {
    Error(Error),
    /// It calls the formula at this path, and must ask for it under this key.
    Unknown(TokenStream, String),
    /// It calls the formula at this path, whose definition has a mistake that has been reported.
    Broken(TokenStream),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// The formulas that have answered, by key. One with a mistake has no definition.
#[derive(Default)]
pub struct Answers {
    pub formulas: HashMap<String, Option<Rc<Formula>>>,
    pub tokens: TokenStream,
}

impl Answers {
    /// Takes the answers from the front of `input`, and gives the rest too.
    pub fn split(input: TokenStream) -> (Self, TokenStream) {
        let (mut answers, tokens) = (Self::default(), input.into_iter().collect::<Vec<_>>());
        let mut rest = &tokens[..];
        while let [
            TokenTree::Punct(at),
            TokenTree::Group(kept),
            TokenTree::Literal(key),
            later @ ..,
        ] = rest
            && (at.as_char(), kept.delimiter()) == ('@', Delimiter::Brace)
        {
            let (own, definition) = Self::split(kept.stream());
            let formula = parse::formula(definition, &own).ok();
            answers.formulas.insert(key.to_string(), formula.map(Rc::new));
            answers.tokens.extend(rest[..3].iter().cloned());
            rest = later;
        }
        (answers, rest.iter().cloned().collect())
    }

    pub fn get(&self, key: &str) -> Option<&Option<Rc<Formula>>> {
        self.formulas.get(&Literal::string(key).to_string())
    }
}

/// The call that has the formula at `path` expand `input` again, with its answer.
pub fn request(
    path: &TokenStream,
    key: &str,
    root: &TokenStream,
    input: &TokenStream,
) -> TokenStream {
    quote!(#path! { @ { #root::__private::expand } { #key #input } })
}
