//! A position in a list of token trees.
//!
//! syn's own cursor steps into the invisible group round a `$e:expr`, which must count as
//! parentheses here, so the grammar is read directly from the trees.

use proc_macro2::{Delimiter, Group, Ident, Spacing, Span, TokenStream, TokenTree};
use syn::{Error, Result};

pub struct Cursor {
    tokens: Vec<TokenTree>,
    next: usize,
    /// Blamed when the tokens run out.
    end: Span,
}

impl Cursor {
    pub fn new(stream: TokenStream, fallback: Span) -> Self {
        let tokens: Vec<_> = stream.into_iter().collect();
        let end = tokens.last().map_or(fallback, TokenTree::span);
        Self { tokens, next: 0, end }
    }

    pub fn inside(group: &Group) -> Self {
        Self::new(group.stream(), group.span())
    }

    pub fn peek(&self, ahead: usize) -> Option<&TokenTree> {
        self.tokens.get(self.next + ahead)
    }

    pub fn position(&self) -> usize {
        self.next
    }

    /// The tokens from an earlier position to the end.
    pub fn from(&self, position: usize) -> &[TokenTree] {
        &self.tokens[position..]
    }

    pub fn is_empty(&self) -> bool {
        self.peek(0).is_none()
    }

    pub fn span(&self) -> Span {
        self.peek(0).map_or(self.end, TokenTree::span)
    }

    pub fn take(&mut self) -> Option<TokenTree> {
        let token = self.peek(0).cloned()?;
        self.next += 1;
        Some(token)
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        let place = if self.is_empty() { " after this" } else { "" };
        Err(Error::new(self.span(), format!("expected {what}{place}")))
    }

    /// Whether the next tokens spell `symbol`, which may be the start of a longer one.
    pub fn at(&self, symbol: &str) -> bool {
        symbol.chars().enumerate().all(|(n, wanted)| {
            matches!(self.peek(n), Some(TokenTree::Punct(found)) if found.as_char() == wanted
                && (n + 1 == symbol.len() || found.spacing() == Spacing::Joint))
        })
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        let found = self.at(symbol);
        self.next += if found { symbol.len() } else { 0 };
        found
    }

    pub fn is_word(&self, ahead: usize, word: &str) -> bool {
        matches!(self.peek(ahead), Some(TokenTree::Ident(ident)) if ident == word)
    }

    /// Takes the tokens before the next `symbol`, unless a `,` or a `;` comes first.
    pub fn take_until(&mut self, symbol: &str) -> Option<Self> {
        let (start, span) = (self.next, self.span());
        while !self.at(symbol) {
            if self.at(",") || self.at(";") || self.take().is_none() {
                self.next = start;
                return None;
            }
        }
        Some(Self::new(self.tokens[start..self.next].iter().cloned().collect(), span))
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self.is_word(0, word);
        self.next += usize::from(found);
        found
    }

    pub fn group_at(&self, ahead: usize, delimiter: Delimiter) -> Option<&Group> {
        match self.peek(ahead) {
            Some(TokenTree::Group(group)) if group.delimiter() == delimiter => Some(group),
            _ => None,
        }
    }

    pub fn group(&mut self, delimiter: Delimiter) -> Option<Group> {
        let group = self.group_at(0, delimiter)?.clone();
        self.next += 1;
        Some(group)
    }

    pub fn ident(&mut self, what: &str) -> Result<Ident> {
        if let Some(group) = self.group(Delimiter::None) {
            let mut inner = Self::inside(&group);
            let ident = inner.ident(what)?;
            return inner.finish(what).map(|()| ident);
        }
        match self.peek(0).cloned() {
            Some(TokenTree::Ident(ident)) => {
                self.next += 1;
                Ok(ident)
            }
            _ => self.expected(what),
        }
    }

    /// Fails unless every token has been read.
    pub fn finish(&self, what: &str) -> Result<()> {
        if self.is_empty() { Ok(()) } else { self.expected(what) }
    }

    /// The items of `group`, separated by commas.
    pub fn items<T>(group: &Group, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut cursor = Self::inside(group);
        let mut items = Vec::new();
        while !cursor.is_empty() {
            items.push(item(&mut cursor)?);
            if !cursor.eat(",") {
                cursor.finish("`,`")?;
            }
        }
        Ok(items)
    }
}
