//! The stretches of a block that are Rust: paths and types.

use indicial_ir::limits;
use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use syn::{Error, Result};

use super::{cursor::Cursor, too_deep};
use crate::syntax::Rust;

pub fn plain(tokens: TokenStream) -> Rust {
    let span = tokens.clone().into_iter().last().map_or(Span::call_site(), |token| token.span());
    let mut spelling = String::new();
    spell(tokens.clone(), &mut spelling);
    Rust { tokens, spelling, span, brace: None }
}

/// Writes tokens roughly as rustfmt would, whatever the spacing was.
fn spell(tokens: TokenStream, text: &mut String) {
    let mut after_value = false;
    let mut in_operator = false;
    for token in tokens {
        match &token {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::None if is_path(group.stream()) => ("", ""),
                    Delimiter::Parenthesis | Delimiter::None => ("(", ")"),
                    Delimiter::Bracket => ("[", "]"),
                    Delimiter::Brace => ("{", "}"),
                };
                text.push_str(open);
                spell(group.stream(), text);
                text.push_str(close);
            }
            TokenTree::Punct(punct) => {
                let symbol = punct.as_char();
                if after_value && "+-*/%".contains(symbol) {
                    text.push(' ');
                    in_operator = true;
                }
                text.push(symbol);
                if symbol == ',' || std::mem::take(&mut in_operator) {
                    text.push(' ');
                }
            }
            TokenTree::Ident(_) | TokenTree::Literal(_) => {
                if after_value {
                    text.push(' ');
                }
                text.push_str(&token.to_string());
            }
        }
        after_value = !matches!(token, TokenTree::Punct(_));
    }
}

/// Whether the tokens are a name with any `::` segments and fields.
pub fn is_path(tokens: TokenStream) -> bool {
    let cursor = &mut Cursor::new(tokens, Span::call_site());
    matches!(cursor.peek(0), Some(TokenTree::Ident(_))) && path(cursor).is_ok() && cursor.is_empty()
}

/// Reads `a::b.c.0`, and stops before a method call. The start may be a `$p:path` or `$e:expr`.
pub fn path(cursor: &mut Cursor) -> Result<Rust> {
    let mut tokens: Vec<TokenTree> = Vec::new();
    if !cursor.at("::") {
        match cursor.take() {
            Some(TokenTree::Group(group)) if is_path(group.stream()) => {
                tokens.extend(group.stream())
            }
            start => tokens.extend(start),
        }
    }
    let mut has_field = false;
    loop {
        let is_method = cursor.group_at(2, Delimiter::Parenthesis).is_some();
        let separator = match () {
            () if cursor.at("::") => 2,
            () if cursor.at(".") && !cursor.at("..") && !is_method => 1,
            () => return Ok(plain(tokens.into_iter().collect())),
        };
        tokens.extend((0..separator).filter_map(|_| cursor.take()));
        match cursor.peek(0) {
            Some(TokenTree::Ident(_)) if separator == 1 || !has_field => {}
            Some(TokenTree::Literal(number)) if separator == 1 && is_field(number) => {}
            _ => return cursor.expected("a name; put any other Rust expression in braces"),
        }
        has_field |= separator == 1;
        tokens.extend(cursor.take());
    }
}

/// The `0` of `pair.0`; `pair.0.1` has one literal for two fields.
fn is_field(number: &proc_macro2::Literal) -> bool {
    number.to_string().split('.').all(|field| field.parse::<u32>().is_ok())
}

pub fn is_keyword(word: &Ident) -> bool {
    syn::parse2::<Ident>(TokenTree::from(word.clone()).into()).is_err()
}

/// Refuses the keywords that `path` lets by, which would make the expansion a syntax error.
pub fn require_path(path: &Rust) -> Result<()> {
    let starts_a_path = |word: &Ident| ["self", "Self", "super", "crate"].iter().any(|w| word == w);
    let mut is_field = false;
    for token in path.tokens.clone() {
        is_field |= matches!(&token, TokenTree::Punct(dot) if dot.as_char() == '.');
        if let TokenTree::Ident(word) = token
            && is_keyword(&word)
            && (is_field || !starts_a_path(&word))
        {
            return Err(Error::new(word.span(), format!("expected an expression, found `{word}`")));
        }
    }
    Ok(())
}

/// Reads up to a `,`, `=`, `>` or `in` outside angle brackets.
pub fn type_until_separator(cursor: &mut Cursor, what: &str) -> Result<Rust> {
    let mut tokens = Vec::new();
    let mut open = 0;
    let is_over = |cursor: &Cursor| {
        [",", "=", ">"].iter().any(|end| cursor.at(end)) || cursor.is_word(0, "in")
    };
    while !cursor.is_empty() && (open > 0 || !is_over(cursor)) {
        open = open + usize::from(cursor.at("<")) - usize::from(cursor.at(">"));
        tokens.extend(cursor.take());
    }
    match tokens.first().map(TokenTree::span) {
        Some(span) => Ok(Rust { span, ..plain(tokens.into_iter().collect()) }),
        None => cursor.expected(what),
    }
}

/// Reads the type after `as`. Only `Complex` takes arguments, so `x as f32 < y` compares.
pub fn cast_target(cursor: &mut Cursor) -> Result<Rust> {
    const WHAT: &str = "an element type";
    let mut tokens: Vec<TokenTree> = Vec::new();
    loop {
        let is_word = matches!(cursor.peek(0), Some(TokenTree::Ident(_)));
        if is_word || cursor.group_at(0, Delimiter::None).is_some() {
            tokens.extend(cursor.take());
        } else if !cursor.at("::") {
            return cursor.expected(WHAT);
        }
        if !cursor.at("::") {
            break;
        }
        tokens.extend((0..2).filter_map(|_| cursor.take()));
    }
    if cursor.at("<") && tokens.last().is_some_and(|last| last.to_string() == "Complex") {
        tokens.extend(cursor.take());
        tokens.extend(type_until_separator(cursor, WHAT)?.tokens);
        tokens.extend(cursor.take());
    }
    let target = plain(tokens.into_iter().collect());
    if target.spelling != "_" {
        require_type(&target, WHAT)?;
    }
    Ok(target)
}

pub fn require_type(written: &Rust, what: &str) -> Result<()> {
    // syn recurses once for each `<`, `&` or `fn`, none of which opens a group.
    if written.spelling.matches(['<', '&', '*', '>', '-', '!']).count() > 2 * limits::NESTING {
        return Err(too_deep(written.span));
    }
    match syn::parse2::<syn::Type>(written.tokens.clone()) {
        Ok(syn::Type::Path(_) | syn::Type::Group(_) | syn::Type::Macro(_)) => Ok(()),
        _ => Err(Error::new(written.span, format!("expected {what}"))),
    }
}
