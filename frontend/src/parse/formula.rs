//! The definitions of formulas, and their calls.

use std::rc::Rc;

use indicial_ir::limits;
use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use syn::parse::{ParseStream, Parser as _};
use syn::{Attribute, Error, Result, Visibility};

use super::cursor::Cursor;
use super::{Parser, check_size, rust};
use crate::formula::{Answers, Formula, Halt, Parameter};
use crate::syntax::{Axis, Definition, Expr, Kind, Rust};
use crate::wording::{counted, list, too_many};

/// One definition in `formula!`, as far as it is like any item of Rust.
pub struct Item {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub name: Ident,
    /// From `fn` to the end of its body.
    pub definition: TokenStream,
}

impl Item {
    pub fn conditions(&self) -> Vec<&Attribute> {
        self.attributes.iter().filter(|own| own.path().is_ident("cfg")).collect()
    }
}

pub fn items(tokens: TokenStream) -> Result<Vec<Item>> {
    let item = |input: ParseStream<'_>| {
        let (attributes, visibility) = (input.call(Attribute::parse_outer)?, input.parse()?);
        let (word, name): (syn::Token![fn], Ident) = (input.parse()?, input.parse()?);
        let mut definition = quote::quote!(#word #name);
        loop {
            let missing = |_| Error::new(name.span(), format!("`{name}` needs a body in braces"));
            let token: TokenTree = input.parse().map_err(missing)?;
            let is_body =
                matches!(&token, TokenTree::Group(own) if own.delimiter() == Delimiter::Brace);
            definition.extend([token]);
            if is_body {
                return Ok(Item { attributes, visibility, name, definition });
            }
        }
    };
    let all = |input: ParseStream<'_>| {
        std::iter::from_fn(|| (!input.is_empty()).then(|| item(input))).collect()
    };
    all.parse2(tokens)
}

/// The names of the formulas that some tokens call with no path.
fn called(tokens: TokenStream) -> Vec<Ident> {
    let (mut open, mut names) = (vec![tokens], Vec::new());
    while let Some(tokens) = open.pop() {
        let mut cursor = Cursor::new(tokens, Span::call_site());
        loop {
            let has_path = cursor.eat("::");
            match cursor.take() {
                Some(TokenTree::Group(group)) => open.push(group.stream()),
                Some(TokenTree::Ident(name)) if !has_path && is_call(&cursor) => names.push(name),
                Some(_) => {}
                None => break,
            }
        }
    }
    names
}

/// The error for an item that calls itself, perhaps through the `others`. Only the first of a ring
/// gets it.
pub fn recursion(item: &Item, others: &[Item]) -> Option<Error> {
    let later = others.iter().skip_while(|own| !std::ptr::eq(*own, item));
    called(item.definition.clone()).into_iter().find_map(|call| {
        let (mut open, mut seen) = (vec![call.clone()], Vec::new());
        while let Some(name) = open.pop().filter(|_| !seen.contains(&item.name)) {
            if !seen.contains(&name) {
                let next = later.clone().find(|own| own.name == name);
                open.extend(next.into_iter().flat_map(|own| called(own.definition.clone())));
                seen.push(name);
            }
        }
        let through =
            if call == item.name { String::new() } else { format!(", through `{call}!`") };
        let message = format!(
            "`{}!` calls itself{through}, but a formula is written out at each call",
            item.name
        );
        seen.contains(&item.name).then(|| Error::new(call.span(), message))
    })
}

/// Whether the path that has just been read is a formula's.
pub fn is_call(cursor: &Cursor) -> bool {
    cursor.at("!") && matches!(cursor.peek(1), Some(TokenTree::Group(_)))
}

pub fn formula(definition: TokenStream, answers: &Answers) -> std::result::Result<Formula, Halt> {
    check_size(&definition)?;
    let mut parser = Parser { is_in_formula: true, ..Parser::new(answers) };
    let parsed = parser.formula(&mut Cursor::new(definition, Span::call_site()));
    parser.outcome(parsed)
}

/// The indices in the brackets that come next, if any do.
fn indices(cursor: &mut Cursor, owner: &dyn std::fmt::Display) -> Result<Vec<Ident>> {
    let Some(brackets) = cursor.group(Delimiter::Bracket) else { return Ok(Vec::new()) };
    let indices = Cursor::items(&brackets, |cursor| {
        if cursor.at("..") {
            let message = "a formula names only the indices that it works along; it takes any others as they come";
            return Err(Error::new(cursor.span(), message));
        }
        let index = cursor.ident("an index")?;
        if cursor.is_word(0, "in") {
            let message =
                format!("`{owner}` takes no range; only a reducer, `softmax` and the left side do");
            return Err(Error::new(cursor.span(), message));
        }
        Ok(index)
    })?;
    if indices.len() > limits::RANK {
        return Err(too_many(brackets.span(), "a formula", limits::RANK, "indices"));
    }
    match (1..indices.len()).find(|&n| indices[..n].contains(&indices[n])).map(|n| &indices[n]) {
        Some(index) => {
            Err(Error::new(index.span(), format!("`{owner}` has index `{index}` twice")))
        }
        None => Ok(indices),
    }
}

fn parameters(group: &Group, name: &Ident, own: &[Ident]) -> Result<Vec<Parameter>> {
    let all = Cursor::items(group, |cursor| {
        let parameter = cursor.ident("a parameter")?;
        let indices = indices(cursor, &parameter)?;
        require_declared(&indices, name, own)?;
        if cursor.at(":") {
            return Err(Error::new(
                cursor.span(),
                "a parameter has no type: a formula serves every one",
            ));
        } else if own.contains(&parameter) || rust::is_keyword(&parameter) {
            return Err(Error::new(
                parameter.span(),
                format!("`{parameter}` cannot name a parameter here"),
            ));
        }
        Ok(Parameter { name: parameter, indices })
    })?;
    let is_repeated = |&n: &usize| all[..n].iter().any(|earlier| earlier.name == all[n].name);
    match (0..all.len()).find(is_repeated).map(|n| &all[n].name) {
        Some(twice) => {
            Err(Error::new(twice.span(), format!("`{name}` has parameter `{twice}` twice")))
        }
        None => Ok(all),
    }
}

fn require_declared(used: &[Ident], name: &Ident, declared: &[Ident]) -> Result<()> {
    let Some(index) = used.iter().find(|index| !declared.contains(index)) else { return Ok(()) };
    let all = list(declared.iter().chain([index]));
    Err(Error::new(
        index.span(),
        format!("`{name}` has no index `{index}`; declare it: `fn {name}[{all}]`"),
    ))
}

impl Parser<'_> {
    fn formula(&mut self, cursor: &mut Cursor) -> Result<Formula> {
        cursor.eat_word("fn");
        let name = cursor.ident("a name")?;
        let own = indices(cursor, &name)?;
        let Some(parentheses) = cursor.group(Delimiter::Parenthesis) else {
            return cursor.expected("the parameters in parentheses");
        };
        let parameters = parameters(&parentheses, &name, &own)?;
        let kept = match cursor.eat("->") {
            true if cursor.group_at(0, Delimiter::Bracket).is_none() => {
                return cursor.expected("the result's indices in brackets");
            }
            true => indices(cursor, &"->")?,
            false => Vec::new(),
        };
        require_declared(&kept, &name, &own)?;
        let Some(braces) = cursor.group(Delimiter::Brace) else {
            return cursor.expected("the body in braces");
        };

        let cursor = &mut Cursor::inside(&braces);
        let header = if cursor.eat("<") { self.header(cursor)? } else { Vec::new() };
        let (statements, Some((loops, value))) = self.body(cursor)? else {
            return Err(Error::new(
                braces.span_close(),
                "a formula ends in an expression, with no `;`",
            ));
        };
        let axes = kept.into_iter().map(|own| Axis {
            span: own.span(),
            indices: vec![(own, None)],
            dim: None,
        });
        let result = Definition { axes: axes.collect(), ranges: Vec::new(), loops, value };
        if self.depth >= limits::FORMULAS {
            return Err(too_many(name.span(), "a formula", limits::FORMULAS, "levels of calls"));
        }
        let (differentiates, depth) = (self.has_gradient, self.depth + 1);
        Ok(Formula {
            name,
            indices: own,
            parameters,
            header,
            statements,
            result,
            differentiates,
            depth,
        })
    }

    /// A call, from its `!`.
    pub(super) fn formula_call(&mut self, path: &Rust, cursor: &mut Cursor) -> Result<Expr> {
        cursor.eat("!");
        let indices = indices(cursor, &format!("{path}!"))?;
        let Some(parentheses) = cursor.group(Delimiter::Parenthesis) else {
            let message = format!(
                "a formula's arguments go in parentheses; if `{path}!` is a Rust macro, put it in braces"
            );
            return Err(Error::new(path.span, message));
        };
        let formula = self.answer(path)?;
        let is_in_target = std::mem::take(&mut self.is_in_target);
        let arguments = self.list(&parentheses)?;
        self.is_in_target = is_in_target;

        let (name, own) = (&formula.name, &formula.indices);
        let parameters = list(formula.parameters.iter().map(|own| match &own.indices[..] {
            [] => own.name.to_string(),
            indices => format!("{}[{}]", own.name, list(indices)),
        }));
        let takes = match () {
            () if indices.len() != own.len() => counted(own.len(), "index", "indices"),
            () if arguments.len() != formula.parameters.len() => {
                counted(formula.parameters.len(), "argument", "arguments")
            }
            () => {
                return super::expression::node(
                    Kind::Formula(formula, indices, arguments),
                    path.span,
                );
            }
        };
        let brackets = if own.is_empty() { String::new() } else { format!("[{}]", list(own)) };
        Err(Error::new(
            path.span,
            format!("`{name}!` takes {takes}: `{name}!{brackets}({parameters})`"),
        ))
    }

    fn answer(&mut self, path: &Rust) -> Result<Rc<Formula>> {
        // The `$crate`s of two crates are spelled alike.
        self.crate_paths += usize::from(path.spelling.starts_with('$'));
        let key = match path.spelling.starts_with('$') {
            true => format!("{path} {}", self.crate_paths),
            false => path.spelling.clone(),
        };
        self.halt = Some(match self.answers.get(&key) {
            Some(Some(formula)) => {
                self.depth = self.depth.max(formula.depth);
                return Ok(formula.clone());
            }
            Some(None) => Halt::Broken(path.tokens.clone()),
            None if syn::parse2::<syn::Path>(path.tokens.clone()).is_err() => {
                return Err(Error::new(
                    path.span,
                    format!("`{path}` cannot be the name of a formula"),
                ));
            }
            None => Halt::Unknown(path.tokens.clone(), key),
        });
        Err(Error::new(path.span, "this formula has not answered"))
    }
}
