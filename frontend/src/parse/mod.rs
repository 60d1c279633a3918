//! Tokens to a syntax tree: the header and the statements.

mod control;
mod cursor;
mod expression;
mod formula;
mod gradient;
mod names;
mod rust;
mod slips;

use indicial_ir::{Function, limits};
use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use syn::{Error, Result};

use self::cursor::Cursor;
pub use self::formula::{Item, formula, items, recursion};
pub use self::names::with_index;
use crate::formula::{Answers, Halt};
use crate::runs;
use crate::syntax::{
    Access, Annotation, Axis, Declaration, Definition, Expr, Kind, Program, Range, Rust, Statement,
    Tail,
};
use crate::wording::too_many;

/// What the parser counts as it goes.
struct Parser<'a> {
    braces: usize,
    nesting: usize,
    statements: usize,
    /// Whether it is on the left of a write, where a position may introduce a range.
    is_in_target: bool,
    answers: &'a Answers,
    /// What stopped it, if that was no mistake.
    halt: Option<Halt>,
    /// The calls whose paths start with `$crate`.
    crate_paths: usize,
    is_in_formula: bool,
    has_gradient: bool,
    /// Of the deepest formula that it has called.
    depth: usize,
}

pub fn parse(block: TokenStream, answers: &Answers) -> std::result::Result<Program, Halt> {
    check_size(&block)?;
    let mut parser = Parser::new(answers);
    let parsed = parser.program(&mut Cursor::new(block, Span::call_site()));
    parser.outcome(parsed)
}

/// Bounds the input without recursion, so that every later pass may recurse.
fn check_size(block: &TokenStream) -> Result<()> {
    let mut open = vec![block.clone().into_iter()];
    let mut count = 0;
    while let Some(tokens) = open.last_mut() {
        let Some(token) = tokens.next() else {
            open.pop();
            continue;
        };
        count += 1;
        if count > limits::TOKENS {
            return Err(too_many(token.span(), "a block", limits::TOKENS, "tokens"));
        }
        if let TokenTree::Group(group) = &token {
            if open.len() > limits::NESTING {
                return Err(too_deep(token.span()));
            }
            open.push(group.stream().into_iter());
        }
    }
    Ok(())
}

fn too_deep(span: Span) -> Error {
    too_many(span, "an expression", limits::NESTING, "levels of nesting; name a part with `let`")
}

impl<'a> Parser<'a> {
    fn new(answers: &'a Answers) -> Self {
        let (braces, nesting, statements, crate_paths, depth) = Default::default();
        let (is_in_target, is_in_formula, has_gradient, halt) = Default::default();
        Self {
            braces,
            nesting,
            statements,
            is_in_target,
            answers,
            halt,
            crate_paths,
            is_in_formula,
            has_gradient,
            depth,
        }
    }

    fn outcome<T>(self, parsed: Result<T>) -> std::result::Result<T, Halt> {
        match self.halt {
            Some(halt) => Err(halt),
            None => parsed.map_err(|error| {
                Error::new(error.span(), runs::respell(&error.to_string())).into()
            }),
        }
    }

    fn program(&mut self, cursor: &mut Cursor) -> Result<Program> {
        let header = if cursor.eat("<") { self.header(cursor)? } else { Vec::new() };
        let mut statements = Vec::new();
        while !cursor.is_empty() {
            let start = cursor.position();
            match self.statement_or_tail(cursor, &mut statements) {
                Ok(None) => {}
                Ok(Some(tail)) => return Ok(Program { header, statements, tail }),
                Err(error) => {
                    return Err(
                        slips::in_statement(cursor.from(start), &statements).unwrap_or(error)
                    );
                }
            }
        }
        Ok(Program { header, statements, tail: Tail::Nothing })
    }

    /// The index that stands for the `..` that comes next, if that is all there is up to a comma.
    fn run(&self, cursor: &mut Cursor) -> Result<Option<Ident>> {
        let is_alone = cursor
            .peek(2)
            .is_none_or(|next| matches!(next, TokenTree::Punct(own) if own.as_char() == ','));
        let span = cursor.span();
        if !(is_alone && cursor.eat("..")) {
            return Ok(None);
        } else if self.is_in_formula {
            let message = "a formula needs no `..`: it takes any other indices as they come";
            return Err(Error::new(span, message));
        }
        Ok(Some(runs::index(span)))
    }

    fn header(&mut self, cursor: &mut Cursor) -> Result<Vec<Declaration>> {
        let mut header: Vec<Declaration> = Vec::new();
        while !cursor.eat(">") {
            let index = cursor.ident("an index")?;
            if header.len() == limits::INDICES {
                return Err(too_many(index.span(), "a header", limits::INDICES, "indices"));
            }
            if header.iter().any(|earlier| earlier.index == index) {
                return Err(Error::new(index.span(), format!("the header has `{index}` twice")));
            }
            let dim = annotation(cursor)?;
            let size = if cursor.eat("=") { Some(self.header_size(cursor)?) } else { None };
            if dim.is_none() && size.is_none() {
                let message =
                    format!("give `{index}` a dim or a size: `{index}: Dim` or `{index} = 3`");
                return Err(Error::new(index.span(), message));
            }
            header.push(Declaration { index, dim, size });
            if !cursor.eat(",") && !cursor.at(">") {
                return cursor.expected("`,` or `>`");
            }
        }
        Ok(header)
    }

    fn header_size(&mut self, cursor: &mut Cursor) -> Result<Expr> {
        match cursor.take() {
            Some(token @ (TokenTree::Literal(_) | TokenTree::Group(_))) => {
                let span = token.span();
                self.sole_expression(Cursor::new(token.into(), span))
            }
            other => {
                let span = other.map_or(cursor.span(), |token| token.span());
                Err(Error::new(
                    span,
                    "a size is a literal, or a Rust value in braces: `n = {rows}`",
                ))
            }
        }
    }

    /// Adds a statement to the others, or gives what the block ends with.
    fn statement_or_tail(
        &mut self,
        cursor: &mut Cursor,
        statements: &mut Vec<Statement>,
    ) -> Result<Option<Tail>> {
        if let Some(tail) = self.tail(cursor)? {
            if cursor.at(";") {
                let message =
                    "the result comes last, with no `;`; name an earlier tensor with `let`";
                return Err(Error::new(cursor.span(), message));
            }
            return cursor.finish("an operator").map(|()| Some(tail));
        }
        self.add_statement(cursor, statements).map(|()| None)
    }

    fn count_statement(&mut self, cursor: &Cursor) -> Result<()> {
        self.statements += 1;
        if self.statements > limits::STATEMENTS {
            return Err(too_many(cursor.span(), "a block", limits::STATEMENTS, "statements"));
        }
        Ok(())
    }

    fn add_statement(&mut self, cursor: &mut Cursor, all: &mut Vec<Statement>) -> Result<()> {
        self.count_statement(cursor)?;
        let statement = self.statement(cursor)?;
        let ends_in_body = match &statement {
            Statement::Let { definition, .. } => !definition.loops.is_empty(),
            other => matches!(other, Statement::For(_)),
        };
        all.push(statement);
        if cursor.eat(";") || ends_in_body { Ok(()) } else { cursor.finish("an operator or `;`") }
    }

    fn tail(&mut self, cursor: &mut Cursor) -> Result<Option<Tail>> {
        if let Some(axes) = cursor.group(Delimiter::Bracket) {
            return Ok(Some(Tail::Definition(self.definition(cursor, Some(&axes))?)));
        }
        if let Some(names) = cursor.group(Delimiter::Parenthesis) {
            let mut returned =
                Cursor::items(&names, |cursor| self.whole(cursor, "the name of a local"))?;
            let has_comma =
                names.stream().into_iter().any(|token| matches!(token, TokenTree::Punct(_)));
            let lone = returned.len() == 1 && !has_comma;
            return Ok(Some(if lone {
                Tail::One(returned.remove(0))
            } else {
                Tail::Tuple(returned)
            }));
        }
        if cursor.peek(if gradient::is_next(cursor) { 2 } else { 1 }).is_none() {
            return Ok(Some(Tail::One(self.whole(cursor, "a statement or a result")?)));
        }
        Ok(None)
    }

    fn statement(&mut self, cursor: &mut Cursor) -> Result<Statement> {
        if cursor.eat_word("for") {
            return self.loop_statement(cursor);
        } else if cursor.eat_word("let") {
            let mutable = cursor.eat_word("mut");
            let name = cursor.ident("a name")?;
            if rust::is_keyword(&name) {
                return Err(Error::new(name.span(), format!("expected a name, found `{name}`")));
            }
            let axes = cursor.group(Delimiter::Bracket);
            let definition = self.definition(cursor, axes.as_ref())?;
            return Ok(Statement::Let { name, mutable, definition });
        }
        self.is_in_target = true;
        let left = self.primary(cursor)?;
        self.is_in_target = false;
        let operator = compound_operator(cursor);
        let is_write = operator.is_some() || !cursor.at("==") && cursor.eat("=");
        let target = match left.kind {
            Kind::Access(Access { gradient: Some(_), .. }) => {
                let message = "a gradient cannot be written to or stand alone; \
                    name it with `let g[i] = grad(loss, w)[i];`";
                return Err(Error::new(left.span, message));
            }
            Kind::Access(access) if is_write => access,
            Kind::Name(name) if is_write => {
                let brackets = name.span();
                Access {
                    tensor: Rust::of_name(&name),
                    gradient: None,
                    positions: Vec::new(),
                    brackets,
                }
            }
            _ => {
                let message =
                    "expected `let t[i] = ..;`, a write `out[i] = ..;` or a result `[i] = ..`";
                return Err(Error::new(left.span, message));
            }
        };
        Ok(Statement::Write { target, operator, value: self.expression(cursor)? })
    }

    fn definition(&mut self, cursor: &mut Cursor, axes: Option<&Group>) -> Result<Definition> {
        let span = axes.map_or(cursor.span(), Group::span);
        let mut ranges = Vec::new();
        let axes = axes.map(|axes| Cursor::items(axes, |cursor| self.axis(cursor, &mut ranges)));
        let axes = axes.unwrap_or(Ok(Vec::new()))?;
        runs::require_one(axes.iter().map(|axis| &axis.indices[0].0))?;
        if axes.len() > limits::RANK {
            return Err(too_many(span, "a tensor", limits::RANK, "axes"));
        }
        if cursor.at("==") || !cursor.eat("=") {
            return cursor.expected("`=`");
        }
        let (loops, value) = match cursor.eat_word("for") {
            true => self.loop_value(cursor)?,
            false => (Vec::new(), self.expression(cursor)?),
        };
        Ok(Definition { axes, ranges, loops, value })
    }

    fn axis(&mut self, cursor: &mut Cursor, ranges: &mut Vec<Range>) -> Result<Axis> {
        const WHAT: &str = "an index or a merge such as `(h, d)`; \
            other positions need an existing tensor to write to";
        if let Some(run) = self.run(cursor)? {
            return Ok(Axis { span: run.span(), indices: vec![(run, None)], dim: None });
        }
        let mut index = |cursor: &mut Cursor| {
            let index = (cursor.ident(WHAT)?, annotation(cursor)?);
            ranges.extend(self.range_of(&index.0, cursor)?);
            if cursor.is_empty() || cursor.at(",") { Ok(index) } else { cursor.expected(WHAT) }
        };
        let span = cursor.span();
        match cursor.group(Delimiter::Parenthesis) {
            Some(merge) if merge.stream().is_empty() => {
                Err(Error::new(span, "a merge needs indices"))
            }
            Some(merge) => {
                Ok(Axis { indices: Cursor::items(&merge, index)?, dim: annotation(cursor)?, span })
            }
            None => Ok(Axis { indices: vec![index(cursor)?], dim: None, span }),
        }
    }
}

/// Reads `+=`, `max=` or one of their kin.
fn compound_operator(cursor: &mut Cursor) -> Option<Function> {
    use Function::{Add, Div, Max, Min, Mul, Sub};
    let assigns = matches!(cursor.peek(1), Some(TokenTree::Punct(sign)) if sign.as_char() == '=');
    [Add, Sub, Mul, Div, Max, Min].into_iter().find(|operator| match operator.is_operator() {
        true => cursor.eat(&format!("{}=", operator.name())),
        false => assigns && cursor.eat_word(operator.name()) && cursor.eat("="),
    })
}

fn annotation(cursor: &mut Cursor) -> Result<Option<Annotation>> {
    if !cursor.eat(":") {
        return Ok(None);
    }
    let written = rust::type_until_separator(cursor, "a dim")?;
    if let Ok(size) = syn::parse2::<syn::LitInt>(written.tokens.clone()) {
        let too_large = |_| Error::new(written.span, "this size is too large for any axis");
        let size: isize = size.base10_parse().map_err(too_large)?;
        let size = usize::try_from(size).map_err(|_| Error::new(written.span, "expected a dim"))?;
        return Ok(Some(Annotation::Literal(size, written.span)));
    }
    rust::require_type(&written, "a dim")?;
    Ok(Some(Annotation::Type(written)))
}
