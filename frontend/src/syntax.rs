//! The syntax tree of a block.

use std::rc::Rc;

use indicial_ir::{Composite, ElementType, Function, Literal, Reducer, Scan};
use proc_macro2::{Ident, Span, TokenStream, TokenTree};

use crate::formula::Formula;

pub struct Program {
    pub header: Vec<Declaration>,
    pub statements: Vec<Statement>,
    pub tail: Tail,
}

/// One entry of the header.
#[derive(Clone)]
pub struct Declaration {
    pub index: Ident,
    pub dim: Option<Annotation>,
    pub size: Option<Expr>,
}

/// The dim after a `:`.
#[derive(Clone)]
pub enum Annotation {
    Literal(usize, Span),
    Type(Rust),
}

#[derive(Clone)]
pub enum Statement {
    Let { name: Ident, mutable: bool, definition: Definition },
    Write { target: Access, operator: Option<Function>, value: Expr },
    For(Loop),
}

/// `for t in range { body }`.
#[derive(Clone)]
pub struct Loop {
    pub range: Range,
    pub descends: bool,
    pub body: Vec<Statement>,
}

/// `index in start..end`.
#[derive(Clone)]
pub struct Range {
    pub index: Ident,
    /// Those that are written.
    pub bounds: Vec<Expr>,
    pub has_start: bool,
    pub is_inclusive: bool,
}

impl Range {
    pub fn ends(&self) -> [Option<&Expr>; 2] {
        [
            self.bounds.first().filter(|_| self.has_start),
            self.bounds.get(usize::from(self.has_start)),
        ]
    }
}

/// `[axes] = value`, or `[axes] = for t in .. { ..; value }`.
#[derive(Clone)]
pub struct Definition {
    pub axes: Vec<Axis>,
    /// Those of the indices on the left.
    pub ranges: Vec<Range>,
    /// From the outermost. Each ends in the next, and the last in the value.
    pub loops: Vec<Loop>,
    pub value: Expr,
}

impl Definition {
    /// Its own expressions, and those of the statements in its loops.
    pub fn expressions(&self) -> Vec<&Expr> {
        let bounds = self.ranges.iter().flat_map(|range| &range.bounds);
        self.loops.iter().flat_map(Loop::expressions).chain(bounds).chain([&self.value]).collect()
    }
}

impl Loop {
    /// Its bounds, and all in its body.
    pub fn expressions(&self) -> Vec<&Expr> {
        self.range.bounds.iter().chain(self.body.iter().flat_map(Statement::expressions)).collect()
    }
}

impl Statement {
    /// The outermost expressions in it.
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Let { definition, .. } => definition.expressions(),
            Self::Write { target, value, .. } => target.positions.iter().chain([value]).collect(),
            Self::For(inner) => inner.expressions(),
        }
    }
}

/// An index, or a merge of several, on the left of a definition.
#[derive(Clone)]
pub struct Axis {
    pub indices: Vec<(Ident, Option<Annotation>)>,
    /// The dim of a merge as a whole.
    pub dim: Option<Annotation>,
    pub span: Span,
}

/// What a block returns.
pub enum Tail {
    Nothing,
    Definition(Definition),
    One(Whole),
    Tuple(Vec<Whole>),
}

/// Tokens that rustc interprets: a name, a path, a type or the inside of braces.
#[derive(Clone)]
pub struct Rust {
    pub tokens: TokenStream,
    /// Equal for equal tokens, and fit for messages.
    pub spelling: String,
    pub span: Span,
    /// For braces, how many came before these in the source.
    pub brace: Option<usize>,
}

impl Rust {
    pub fn of_name(name: &Ident) -> Self {
        let tokens = TokenTree::from(name.clone()).into();
        Self { tokens, spelling: name.to_string(), span: name.span(), brace: None }
    }

    /// The identifier, if that is all there is.
    pub fn name(&self) -> Option<Ident> {
        let mut tokens = self.tokens.clone().into_iter();
        match (tokens.next(), tokens.next(), self.brace) {
            (Some(TokenTree::Ident(name)), None, None) => Some(name),
            _ => None,
        }
    }
}

/// A tensor, without positions.
#[derive(Clone)]
pub struct Whole {
    /// For a gradient, the whole of `grad(..)`.
    pub tensor: Rust,
    pub gradient: Option<Box<Gradient>>,
}

/// `grad(loss, variable)`.
#[derive(Clone)]
pub struct Gradient {
    pub loss: Whole,
    pub variable: Rust,
}

#[derive(Clone)]
pub struct Access {
    pub tensor: Rust,
    pub gradient: Option<Box<Gradient>>,
    pub positions: Vec<Expr>,
    pub brackets: Span,
}

#[derive(Clone)]
pub struct Expr {
    pub kind: Kind,
    /// The token to blame: an operator, a function's name, or the start.
    pub span: Span,
    /// The levels of the tree from here down.
    pub depth: usize,
}

#[derive(Clone)]
pub enum Kind {
    /// The value, its suffix and its text.
    Literal(Literal, Option<ElementType>, String),
    /// An index, a rank-0 local, a constant or a Rust scalar.
    Name(Ident),
    /// A path or braces.
    Scalar(Rust),
    Access(Access),
    Parenthesised(Box<Expr>),
    /// `(h, d)`, which only a position may be.
    Split(Vec<Expr>),
    Operator(Function, Vec<Expr>),
    /// `f(x, y)` or `x.f(y)`.
    Named(Ident, Vec<Expr>),
    /// `{f}(x, y)`.
    Call(Rust, Vec<Expr>),
    /// The type may be `_`.
    Cast(Box<Expr>, Rust),
    /// The test and the two branches.
    If(Box<[Expr; 3]>),
    /// The ranges of its indices come before its arguments.
    Along(Along, Vec<Ident>, Vec<Expr>),
    /// `name![indices](arguments)`.
    Formula(Rc<Formula>, Vec<Ident>, Vec<Expr>),
    /// An index where it is introduced.
    In(Range),
}

/// A form written `name[indices](..)`.
#[derive(Clone, Copy, PartialEq)]
pub enum Along {
    Reduce(Reducer),
    Composite(Composite),
    Scan(Scan),
    Argtop,
    Cat,
}

impl Along {
    pub fn all() -> impl Iterator<Item = Self> {
        let (scans, composites) = (Scan::ALL.map(Self::Scan), Composite::ALL.map(Self::Composite));
        let reducers = Reducer::ALL.into_iter().map(Self::Reduce);
        reducers.chain(scans).chain(composites).chain([Self::Argtop, Self::Cat])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Reduce(reducer) => reducer.name(),
            Self::Composite(composite) => composite.name(),
            Self::Scan(scan) => scan.name(),
            Self::Argtop => "argtop",
            Self::Cat => "cat",
        }
    }

    /// Whether an index in its brackets may have a range.
    pub fn takes_ranges(self) -> bool {
        let is_softmax =
            matches!(self, Self::Composite(Composite::Softmax | Composite::LogSoftmax));
        is_softmax || self.removes(1)
    }

    /// Whether its brackets are `[j -> k]`.
    pub fn replaces_index(self) -> bool {
        matches!(self, Self::Argtop | Self::Composite(Composite::Top))
    }

    /// Whether it removes the index at this place in its brackets.
    pub fn removes(self, place: usize) -> bool {
        use Composite::{LogSumExp, Std, Var};
        matches!(self, Self::Reduce(_) | Self::Composite(LogSumExp | Var | Std))
            || self.replaces_index() && place == 0
    }
}

impl Kind {
    pub fn children(&self) -> &[Expr] {
        match self {
            Self::Literal(..) | Self::Name(_) | Self::Scalar(_) => &[],
            Self::Access(access) => &access.positions,
            Self::In(range) => &range.bounds,
            Self::Parenthesised(inner) | Self::Cast(inner, _) => std::slice::from_ref(inner),
            Self::If(parts) => &parts[..],
            Self::Split(all)
            | Self::Operator(_, all)
            | Self::Named(_, all)
            | Self::Call(_, all)
            | Self::Along(_, _, all)
            | Self::Formula(_, _, all) => all,
        }
    }

    pub fn children_mut(&mut self) -> &mut [Expr] {
        match self {
            Self::Literal(..) | Self::Name(_) | Self::Scalar(_) => &mut [],
            Self::Access(access) => &mut access.positions,
            Self::In(range) => &mut range.bounds,
            Self::Parenthesised(inner) | Self::Cast(inner, _) => std::slice::from_mut(inner),
            Self::If(parts) => &mut parts[..],
            Self::Split(all)
            | Self::Operator(_, all)
            | Self::Named(_, all)
            | Self::Call(_, all)
            | Self::Along(_, _, all)
            | Self::Formula(_, _, all) => all,
        }
    }
}

impl Expr {
    pub fn new(kind: Kind, span: Span) -> Self {
        let depth = 1 + kind.children().iter().map(|child| child.depth).max().unwrap_or(0);
        Self { kind, span, depth }
    }

    /// The expression inside any parentheses.
    pub fn bare(&self) -> &Self {
        match &self.kind {
            Kind::Parenthesised(inner) => inner.bare(),
            _ => self,
        }
    }

    pub fn name(&self) -> Option<&Ident> {
        match &self.bare().kind {
            Kind::Name(name) => Some(name),
            _ => None,
        }
    }

    pub fn range(&self) -> Option<&Range> {
        if let Kind::In(range) = &self.kind { Some(range) } else { None }
    }

    /// Whether `test` holds of it or of any part of it.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.kind.children().iter().any(|child| child.any(test))
    }

    /// Whether it depends on an index. `len` of it does not.
    pub fn mentions(&self, index: &Ident) -> bool {
        match &self.kind {
            Kind::Name(name) => name == index,
            Kind::Named(name, _) if name == "len" => false,
            Kind::Along(_, bound, _) | Kind::Formula(_, bound, _) if bound.contains(index) => true,
            kind => kind.children().iter().any(|child| child.mentions(index)),
        }
    }

    /// The names that it uses as indices.
    pub fn indices(&self) -> Vec<Ident> {
        let mut indices = Vec::new();
        self.collect_indices(false, &mut indices);
        indices
    }

    /// Adds the names that it uses as indices; `bracketed` if it is a position.
    pub fn collect_indices(&self, bracketed: bool, indices: &mut Vec<Ident>) {
        let named = match &self.kind {
            Kind::Name(name) if bracketed => std::slice::from_ref(name),
            Kind::Along(_, bound, _) | Kind::Formula(_, bound, _) => bound,
            Kind::In(range) => std::slice::from_ref(&range.index),
            _ => &[],
        };
        for name in named {
            if !indices.contains(name) {
                indices.push(name.clone());
            }
        }
        for child in self.kind.children() {
            child.collect_indices(
                bracketed || matches!(self.kind, Kind::Access(_) | Kind::In(_)),
                indices,
            );
        }
    }

    /// Its text, cut short enough for a message.
    pub fn quoted(&self) -> String {
        const LONGEST: usize = 48;
        let text = self.bare().to_string();
        match text.char_indices().nth(LONGEST) {
            Some((end, _)) => format!("{} ..", text[..end].trim_end()),
            None => text,
        }
    }
}
