//! Ranges and loops.

use proc_macro2::{Delimiter, Group, Ident, Spacing, TokenTree};
use syn::{Error, Result};

use super::cursor::Cursor;
use super::{Parser, slips};
use crate::syntax::{Expr, Loop, Range, Statement};

const A_RANGE: &str = "a range, such as `1..`, `..=i` or `0..{n}`";

/// Loops, of which each ends in the next, and the expression that the last ends in.
pub type Valued = (Vec<Loop>, Expr);

/// The group that comes next, if it holds a whole range.
fn enclosed_range(cursor: &mut Cursor) -> Option<Group> {
    let group = [Delimiter::Parenthesis, Delimiter::None].map(|own| cursor.group_at(0, own));
    let group = group.into_iter().flatten().next()?.clone();
    let mut inside = Cursor::inside(&group);
    let holds = inside.take_until("..").is_some() || enclosed_range(&mut inside).is_some();
    holds.then(|| cursor.take()).map(|_| group)
}

/// Whether the tokens up to the end are one expression, and no statement.
fn is_expression(rest: &[TokenTree]) -> bool {
    let punct = |at: usize| match rest.get(at) {
        Some(TokenTree::Punct(punct)) => Some((punct.as_char(), punct.spacing())),
        _ => None,
    };
    (0..rest.len()).all(|at| match (punct(at.wrapping_sub(1)), punct(at), punct(at + 1)) {
        (Some(('=' | '<' | '>' | '!', Spacing::Joint)), Some(('=', _)), _) => true,
        (_, Some(('=', Spacing::Joint)), Some(('=', _))) => true,
        (_, own, _) => !matches!(own, Some(('=' | ';', _))),
    })
}

impl Parser<'_> {
    /// The `in start..end` after an index in brackets, if there is one.
    pub(super) fn range_of(&mut self, index: &Ident, cursor: &mut Cursor) -> Result<Option<Range>> {
        if !cursor.eat_word("in") {
            return Ok(None);
        }
        let range = self.range(index, cursor, |cursor| cursor.is_empty() || cursor.at(","))?;
        if cursor.at(".") {
            let message = "a range in brackets has no order and no step; \
                use `rev(i)` or `2 * i` where the index is read";
            return Err(Error::new(cursor.span(), message));
        }
        Ok(Some(range))
    }

    /// `is_over` tells whether the range ends at its dots.
    fn range(
        &mut self,
        index: &Ident,
        cursor: &mut Cursor,
        is_over: fn(&Cursor) -> bool,
    ) -> Result<Range> {
        if let Some(group) = enclosed_range(cursor) {
            let inside = &mut Cursor::inside(&group);
            let range = self.range(index, inside, Cursor::is_empty)?;
            return inside.finish("an operator").map(|()| range);
        }
        let Some(start) = cursor.take_until("..") else { return cursor.expected(A_RANGE) };
        let (has_start, mut bounds) = (!start.is_empty(), Vec::new());
        if has_start {
            bounds.push(self.sole_expression(start)?);
        }
        let (dots, is_inclusive) = (cursor.span(), cursor.eat("..="));
        if !is_inclusive {
            cursor.eat("..");
        }
        if !is_over(cursor) {
            bounds.push(self.expression(cursor)?);
        } else if is_inclusive {
            return Err(Error::new(
                dots,
                "`..=` needs a last value; to run to the end, write `..`",
            ));
        }
        Ok(Range { index: index.clone(), bounds, has_start, is_inclusive })
    }

    /// A loop that is a statement, after its `for`.
    pub(super) fn loop_statement(&mut self, cursor: &mut Cursor) -> Result<Statement> {
        match self.repetition(cursor)? {
            (own, None) => Ok(Statement::For(own)),
            (own, Some((_, value))) => Err(unstored(&own, &value)),
        }
    }

    /// A loop that is a right side, after its `for`.
    pub(super) fn loop_value(&mut self, cursor: &mut Cursor) -> Result<Valued> {
        let (own, ending) = self.repetition(cursor)?;
        let Some((inner, value)) = ending else {
            let message = "this loop is a right side, so it must end in the expression \
                that each step stores, with no `;`";
            return Err(Error::new(own.range.index.span(), message));
        };
        Ok(([own].into_iter().chain(inner).collect(), value))
    }

    fn repetition(&mut self, cursor: &mut Cursor) -> Result<(Loop, Option<Valued>)> {
        let index = cursor.ident("the loop's index")?;
        if !cursor.eat_word("in") {
            return cursor.expected("`in`");
        }
        let range = self.range(&index, cursor, |cursor| {
            let is_braces = |ahead: usize| cursor.group_at(ahead, Delimiter::Brace).is_some();
            cursor.is_empty() || is_braces(0) && !is_braces(1)
        })?;
        let descends = cursor.eat(".");
        let has_no_arguments = |own: Group| own.stream().is_empty();
        let method = cursor.span();
        if descends
            && !(cursor.eat_word("rev")
                && cursor.group(Delimiter::Parenthesis).is_some_and(has_no_arguments))
        {
            let message = "a loop's range takes only `.rev()`; for a longer step, read at `2 * t`";
            return Err(Error::new(method, message));
        }
        let Some(braces) = cursor.group(Delimiter::Brace) else {
            return cursor.expected("the loop's body in braces");
        };
        if ["+", "-", "*", "/", "%"].iter().any(|operator| cursor.at(operator)) {
            let message = match range.ends()[1] {
                None => {
                    "these braces are taken as the loop's body; \
                    put a longer bound in parentheses: `..({n} + 1)`"
                }
                Some(_) => "a loop is a whole right side; name it with `let`, and then use that",
            };
            return Err(Error::new(braces.span(), message));
        }
        let (body, ending) = self.body(&mut Cursor::inside(&braces))?;
        Ok((Loop { range, descends, body }, ending))
    }

    pub(super) fn body(&mut self, cursor: &mut Cursor) -> Result<(Vec<Statement>, Option<Valued>)> {
        let mut body = Vec::new();
        while !cursor.is_empty() {
            let start = cursor.position();
            if cursor.eat_word("for") {
                self.count_statement(cursor)?;
                match self.repetition(cursor)? {
                    (inner, None) => body.push(Statement::For(inner)),
                    (inner, Some((rest, value))) if cursor.is_empty() => {
                        return Ok((
                            body,
                            Some(([inner].into_iter().chain(rest).collect(), value)),
                        ));
                    }
                    (inner, Some((_, value))) => return Err(unstored(&inner, &value)),
                }
                cursor.eat(";");
            } else if is_expression(cursor.from(start)) {
                let value = self.expression(cursor)?;
                return cursor.finish("an operator").map(|()| (body, Some((Vec::new(), value))));
            } else if cursor.group_at(0, Delimiter::Bracket).is_some() {
                if self.is_in_formula {
                    let message =
                        "a formula ends in an expression; the indices of its result go after `->`";
                    return Err(Error::new(cursor.span(), message));
                }
                let message = "a result comes after the loop; to keep every step, \
                    write `[t, i] = for t in .. { ..; x[i] }`";
                return Err(Error::new(cursor.span(), message));
            } else if let Err(error) = self.add_statement(cursor, &mut body) {
                return Err(slips::in_statement(cursor.from(start), &body).unwrap_or(error));
            }
        }
        Ok((body, None))
    }
}

fn unstored(Loop { range: Range { index, .. }, .. }: &Loop, value: &Expr) -> Error {
    let message = format!(
        "nothing keeps the value of this loop; name it, as in `let all[{index}] = for {index} in ..`"
    );
    Error::new(value.span, message)
}
