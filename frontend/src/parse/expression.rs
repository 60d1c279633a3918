//! Tokens to a syntax tree: expressions, with Rust's precedence.

use indicial_ir::{Composite, ElementType, Function, Literal, limits};
use proc_macro2::{Delimiter, Group, Ident, Span, TokenTree};
use syn::{Error, Result};

use super::{Parser, cursor::Cursor, formula, gradient, names, rust, slips, too_deep};
use crate::runs;
use crate::syntax::{Access, Along, Expr, Kind, Rust, Whole};
use crate::wording::{NOT_A_POWER, too_many};

const COMPARISON: u8 = 3;

const MISPLACED_RANGE: &str = "a range goes where its index is introduced, on the left or in a reducer: \
    `y[i in 2..5] = x[i]`; to slice, use an offset and a size: `<i = 3> [i] = x[i + 2]`";

/// Each operator with its precedence, longer symbols before their prefixes.
const OPERATORS: [(Function, u8); 18] = [
    (Function::Or, 1),
    (Function::And, 2),
    (Function::Shl, 7),
    (Function::Shr, 7),
    (Function::Eq, COMPARISON),
    (Function::Ne, COMPARISON),
    (Function::Le, COMPARISON),
    (Function::Ge, COMPARISON),
    (Function::Lt, COMPARISON),
    (Function::Gt, COMPARISON),
    (Function::BitOr, 4),
    (Function::BitXor, 5),
    (Function::BitAnd, 6),
    (Function::Add, 8),
    (Function::Sub, 8),
    (Function::Mul, 9),
    (Function::Div, 9),
    (Function::Rem, 9),
];

/// Operators from Rust and NumPy that the language lacks, each with what to write.
const FOREIGN: [(&str, &str); 2] =
    [("**", "`**` is not a power: write `pow(x, y)` or `square(x)`"), ("..", MISPLACED_RANGE)];

pub(super) fn node(kind: Kind, span: Span) -> Result<Expr> {
    let expr = Expr::new(kind, span);
    if expr.depth > limits::DEPTH {
        let things = "chained operators; name a part with `let`";
        return Err(too_many(span, "an expression", limits::DEPTH, things));
    }
    Ok(expr)
}

impl Parser<'_> {
    pub(super) fn expression(&mut self, cursor: &mut Cursor) -> Result<Expr> {
        self.binary(cursor, 0)
    }

    /// An expression that takes every token.
    pub(super) fn sole_expression(&mut self, mut cursor: Cursor) -> Result<Expr> {
        let expr = self.expression(&mut cursor)?;
        cursor.finish("an operator").map(|()| expr)
    }

    pub(super) fn list(&mut self, group: &Group) -> Result<Vec<Expr>> {
        Cursor::items(group, |cursor| self.item(cursor))
    }

    fn item(&mut self, cursor: &mut Cursor) -> Result<Expr> {
        if !cursor.is_word(1, "in") {
            return self.expression(cursor);
        } else if !self.is_in_target {
            return Err(Error::new(cursor.span(), MISPLACED_RANGE));
        }
        let index = cursor.ident("an index")?;
        self.is_in_target = false;
        let range = self.range_of(&index, cursor)?.expect("`in` follows");
        self.is_in_target = true;
        node(Kind::In(range), index.span())
    }

    fn binary(&mut self, cursor: &mut Cursor, above: u8) -> Result<Expr> {
        let mut left = self.prefixed(cursor)?;
        while cursor.eat_word("as") {
            let target = rust::cast_target(cursor)?;
            let span = target.span;
            left = node(Kind::Cast(Box::new(left), target), span)?;
        }
        let mut compared = false;
        loop {
            let span = cursor.span();
            if let Some((_, advice)) = FOREIGN.iter().find(|(symbol, _)| cursor.at(symbol)) {
                return Err(Error::new(span, advice));
            }
            let found = OPERATORS.into_iter().find(|(function, _)| cursor.at(function.name()));
            let Some((function, level)) = found.filter(|&(_, level)| level > above) else {
                return Ok(left);
            };
            if std::mem::replace(&mut compared, level == COMPARISON) && level == COMPARISON {
                return Err(Error::new(span, "comparisons do not chain: join them with `&&`"));
            }
            cursor.eat(function.name());
            if function == Function::BitXor {
                refuse_power(&left, cursor.peek(0), span)?;
            }
            let right = self.binary(cursor, level)?;
            left = node(Kind::Operator(function, vec![left, right]), span)?;
        }
    }

    fn prefixed(&mut self, cursor: &mut Cursor) -> Result<Expr> {
        let span = cursor.span();
        self.nesting += 1;
        if self.nesting > limits::NESTING {
            return Err(too_deep(span));
        }
        let prefix = [Function::Neg, Function::Not].into_iter().find(|f| cursor.eat(f.name()));
        let expr = match prefix {
            Some(function) => node(Kind::Operator(function, vec![self.prefixed(cursor)?]), span),
            None => self.with_methods(cursor),
        };
        self.nesting -= 1;
        expr
    }

    fn with_methods(&mut self, cursor: &mut Cursor) -> Result<Expr> {
        let mut expr = self.primary(cursor)?;
        while !cursor.at("..") && cursor.eat(".") {
            let name = cursor.ident("a function's name")?;
            let Some(group) = cursor.group(Delimiter::Parenthesis) else {
                return Err(Error::new(
                    name.span(),
                    "an element has no fields; to call a function, add `()`",
                ));
            };
            expr = self.call(name, Some(expr), &group)?;
        }
        if let Some(group) = cursor.group_at(0, Delimiter::Bracket) {
            let message = "only a name, a field path or braces can be indexed, all axes at once: \
                `x[i, j]`, `{layers[n].w}[i, j]`";
            return Err(Error::new(group.span(), message));
        }
        Ok(expr)
    }

    pub(super) fn primary(&mut self, cursor: &mut Cursor) -> Result<Expr> {
        let span = cursor.span();
        if cursor.eat_word("if") {
            return self.conditional(cursor, span);
        } else if cursor.is_word(0, "for") {
            let message = "a loop is a statement, or the whole right side of a `let` or the result";
            return Err(Error::new(span, message));
        }
        match cursor.peek(0).cloned() {
            Some(TokenTree::Literal(token)) => {
                cursor.take();
                literal(token)
            }
            Some(TokenTree::Group(group)) => self.grouped(cursor, &group),
            Some(TokenTree::Ident(_)) if gradient::is_next(cursor) => {
                let Whole { tensor, gradient } = self.whole(cursor, "a gradient")?;
                let (positions, brackets) =
                    self.positions(cursor, &tensor)?.unwrap_or((Vec::new(), span));
                node(Kind::Access(Access { tensor, gradient, positions, brackets }), span)
            }
            Some(TokenTree::Ident(_)) => self.named(cursor),
            _ if cursor.at("::") => self.named(cursor),
            _ => cursor.expected("an expression"),
        }
    }

    fn conditional(&mut self, cursor: &mut Cursor, span: Span) -> Result<Expr> {
        let test = self.expression(cursor)?;
        let yes = self.branch(cursor)?;
        if !cursor.eat_word("else") {
            return Err(Error::new(span, "`if` needs an `else`: every element must have a value"));
        }
        let chained = matches!(cursor.peek(0), Some(TokenTree::Ident(word)) if word == "if");
        let no = if chained { self.prefixed(cursor)? } else { self.branch(cursor)? };
        node(Kind::If(Box::new([test, yes, no])), span)
    }

    fn branch(&mut self, cursor: &mut Cursor) -> Result<Expr> {
        match cursor.group(Delimiter::Brace) {
            Some(group) => self.sole_expression(Cursor::inside(&group)),
            None => cursor.expected("a branch in braces"),
        }
    }

    fn grouped(&mut self, cursor: &mut Cursor, group: &Group) -> Result<Expr> {
        let span = group.span();
        let is_indexed = cursor.group_at(1, Delimiter::Bracket).is_some();
        match group.delimiter() {
            Delimiter::Bracket => cursor.expected("an expression"),
            Delimiter::None if rust::is_path(group.stream()) => self.named(cursor),
            Delimiter::None if !is_indexed => {
                cursor.take();
                node(
                    Kind::Parenthesised(Box::new(self.sole_expression(Cursor::inside(group))?)),
                    span,
                )
            }
            Delimiter::Parenthesis => {
                cursor.take();
                let mut items = self.list(group)?;
                match items.len() {
                    0 => Err(Error::new(span, "expected an expression")),
                    1 => node(Kind::Parenthesised(Box::new(items.remove(0))), span),
                    _ => node(Kind::Split(items), span),
                }
            }
            Delimiter::Brace | Delimiter::None => {
                cursor.take();
                if group.stream().is_empty() {
                    return Err(Error::new(span, "expected a Rust expression in these braces"));
                }
                let braces = Rust { span, brace: Some(self.braces), ..rust::plain(group.stream()) };
                self.braces += 1;
                match cursor.group(Delimiter::Parenthesis) {
                    Some(arguments) => node(Kind::Call(braces, self.list(&arguments)?), span),
                    None => self.scalar_or_access(cursor, braces),
                }
            }
        }
    }

    fn named(&mut self, cursor: &mut Cursor) -> Result<Expr> {
        let path = rust::path(cursor)?;
        let span = path.span;
        if formula::is_call(cursor) {
            return self.formula_call(&path, cursor);
        }
        if let Some(arguments) = cursor.group(Delimiter::Parenthesis) {
            let Some(name) = path.name() else {
                let message = format!(
                    "call a Rust function in braces: `{{{path}}}(..)` per element, \
                     `{{{path}(..)}}` once"
                );
                return Err(Error::new(span, message));
            };
            return self.call(name, None, &arguments);
        }
        if let Some(name) = path.name() {
            if let Some(indices) = cursor.group_at(0, Delimiter::Bracket).cloned()
                && let Some(arguments) = cursor.group_at(1, Delimiter::Parenthesis).cloned()
            {
                cursor.take();
                cursor.take();
                return self.along(&name, &indices, &arguments);
            }
            if name == "true" || name == "false" {
                let value = Literal::Integer((name == "true").into());
                return node(Kind::Literal(value, Some(ElementType::Bool), name.to_string()), span);
            }
        }
        rust::require_path(&path)?;
        self.scalar_or_access(cursor, path)
    }

    /// `name(..)`, or `receiver.name(..)`.
    fn call(&mut self, name: Ident, receiver: Option<Expr>, group: &Group) -> Result<Expr> {
        let arguments: Result<Vec<_>> =
            self.list(group).map(|rest| receiver.into_iter().chain(rest).collect());
        names::check_function(&name, arguments.as_deref().ok(), group)?;
        let span = name.span();
        node(Kind::Named(name, arguments?), span)
    }

    fn scalar_or_access(&mut self, cursor: &mut Cursor, rust: Rust) -> Result<Expr> {
        let span = rust.span;
        let Some((positions, brackets)) = self.positions(cursor, &rust)? else {
            return node(rust.name().map_or(Kind::Scalar(rust), Kind::Name), span);
        };
        node(Kind::Access(Access { tensor: rust, gradient: None, positions, brackets }), span)
    }

    /// What is in the brackets that come next, if any do.
    fn positions(
        &mut self,
        cursor: &mut Cursor,
        tensor: &Rust,
    ) -> Result<Option<(Vec<Expr>, Span)>> {
        let Some(group) = cursor.group(Delimiter::Bracket) else { return Ok(None) };
        if let Some(slip) = slips::field_of_element(&tensor.spelling, &group, cursor) {
            return Err(slip);
        }
        let position = |cursor: &mut Cursor| match self.run(cursor)? {
            Some(run) => node(Kind::Name(run.clone()), run.span()),
            None => self.item(cursor),
        };
        let positions = (Cursor::items(&group, position))
            .map_err(|error| slips::in_positions(&tensor.to_string(), &group).unwrap_or(error))?;
        runs::require_one(positions.iter().filter_map(Expr::name))?;
        if positions.len() > limits::RANK {
            return Err(too_many(group.span(), "a tensor", limits::RANK, "axes"));
        }
        Ok(Some((positions, group.span())))
    }

    fn along(&mut self, name: &Ident, brackets: &Group, parentheses: &Group) -> Result<Expr> {
        let along = names::along(name)?;
        let (mut ranges, is_in_target) = (Vec::new(), std::mem::take(&mut self.is_in_target));
        let indices = match along.replaces_index() {
            true => replacement(name, brackets)?,
            false => Cursor::items(brackets, |cursor| {
                if let Some(run) = self.run(cursor)? {
                    return Ok(run);
                }
                let index = cursor.ident("an index")?;
                if let Some(range) = self.range_of(&index, cursor)? {
                    ranges.push(node(Kind::In(range), index.span())?);
                }
                Ok(index)
            })?,
        };
        if let Some(range) = ranges.first().filter(|_| !along.takes_ranges()) {
            let message =
                format!("`{name}` takes no range; only a reducer, `softmax` and the left side do");
            return Err(Error::new(range.span, message));
        }
        let takes_one =
            matches!(along, Along::Scan(_) | Along::Composite(Composite::Sort) | Along::Cat)
                || matches!(along, Along::Reduce(reducer) if reducer.is_search());
        runs::require_one(indices.iter())?;
        if indices.is_empty() || takes_one && (indices.len() > 1 || runs::is_run(&indices[0])) {
            let count = if takes_one { "one index" } else { "one or more indices" };
            return Err(Error::new(brackets.span(), format!("`{name}` takes {count}")));
        }
        if let Some(twice) = (1..indices.len()).find(|&n| indices[..n].contains(&indices[n])) {
            let index = &indices[twice];
            return Err(Error::new(index.span(), format!("`{name}` has index `{index}` twice")));
        }
        let arguments = self.list(parentheses)?;
        if arguments.is_empty() || along != Along::Cat && arguments.len() > 1 {
            let count = if along == Along::Cat { "one or more arguments" } else { "one argument" };
            return Err(Error::new(parentheses.span(), format!("`{name}[..]` takes {count}")));
        }
        self.is_in_target = is_in_target;
        ranges.extend(arguments);
        node(Kind::Along(along, indices, ranges), name.span())
    }
}

/// The two indices of `[j -> k]`.
fn replacement(name: &Ident, brackets: &Group) -> Result<Vec<Ident>> {
    let cursor = &mut Cursor::inside(brackets);
    match (cursor.ident("an index"), cursor.eat("->"), cursor.ident("an index")) {
        (Ok(old), true, Ok(new)) if cursor.is_empty() => Ok(vec![old, new]),
        _ => {
            let message = format!(
                "`{name}` turns one index into another, whose size says how many to take: \
                 `<k = 10> [k] = {name}[j -> k](x[j])`"
            );
            Err(Error::new(brackets.span(), message))
        }
    }
}

/// Fails if a `^` between `left` and the `next` token was probably meant as a power.
fn refuse_power(left: &Expr, next: Option<&TokenTree>, span: Span) -> Result<()> {
    let right = match next {
        Some(TokenTree::Literal(token)) => Some(literal(token.clone())?.kind),
        _ => None,
    };
    let is_decimal = |text: &str| !["0x", "0o", "0b"].iter().any(|radix| text.starts_with(radix));
    match (&left.bare().kind, &right) {
        (Kind::Literal(Literal::Float(..), ..), _)
        | (_, Some(Kind::Literal(Literal::Float(..), ..))) => Err(Error::new(span, NOT_A_POWER)),
        (_, Some(Kind::Literal(Literal::Integer(value @ 2..), _, text))) if is_decimal(text) => {
            Err(Error::new(span, format!("{NOT_A_POWER}; for bits, write `^ {value:#x}`")))
        }
        _ => Ok(()),
    }
}

fn literal(token: proc_macro2::Literal) -> Result<Expr> {
    let (span, text) = (token.span(), token.to_string());
    let parsed = syn::Lit::new(token);
    let value = match &parsed {
        syn::Lit::Int(integer) => Literal::Integer(integer.base10_parse().map_err(|_| {
            Error::new(span, "this number is too large for any integer; write it as a float")
        })?),
        syn::Lit::Float(float) => Literal::Float(float.base10_parse()?, float.base10_parse()?),
        _ => return Err(Error::new(span, "expected a number")),
    };
    if matches!(value, Literal::Float(float, _) if float.is_infinite()) {
        return Err(Error::new(span, "this number is too large for any float; infinity is `INF`"));
    }
    let suffix = ElementType::ALL.into_iter().find(|element| element.name() == parsed.suffix());
    if suffix.is_none_or(|element| element == ElementType::Bool) && !parsed.suffix().is_empty() {
        return Err(Error::new(span, format!("`{}` is not an element type", parsed.suffix())));
    }
    node(Kind::Literal(value, suffix, text), span)
}
