//! Scalar expressions, shared and in topological order.

use super::Dot;
use std::ops::Index;

use indicial_ir::{ElementType, Function};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::bounds::{self, Bounds};
use super::{Affine, ComputeType, Positions, Range, Scalar, ValueId, Var, VarSet};

/// An expression's children have lesser ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ExprId(u32);

/// What an executor computes lane by lane. None can fault: an integer over 0 is 0. The amount of a
/// shift is less than the width, and bits are counted over the whole compute type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    Function(Function),
    /// `a * b + c`, rounded once.
    MulAdd,
    /// `if a { b } else { c }`.
    Select,
    /// Rust's `as`.
    Convert(ComputeType),
    /// To the nearest value of a narrower type, or its wrapped value, in the same compute type.
    Narrow(ElementType),
    /// The remainder that is not negative.
    Modulo,
    /// On pairs: adds the first half of `b` to a total `a`, whose first half is the rounded sum so
    /// far and whose second is what that rounding lost.
    AddCompensated,
    /// On pairs: one step of a [`Scan::Recurrence`](super::Scan::Recurrence), `a` and then `b`.
    Compose,
    /// On `U64`: the counter `b`, enciphered under the key `a`.
    Threefry,
    /// The cosine of at most one whole turn, given in turns.
    CosOfTurns,
    /// Of the words `a` and `b`, and likewise plus `c`.
    Dot(Dot),
    DotAdd(Dot),
    /// The word of two `F32`s that `bf16` holds exactly, with `a` in its low half.
    JoinHalves,
    /// Each byte of the word `a` is below 16, and chooses among the bytes of four more words.
    LookUpBytes,
    /// `a >= b`, where `a` is affine and `b` is loaded from one of [`Graph::tables`](super::Graph::tables).
    /// It is a [`Condition`](super::Condition), and so may be used to skip work.
    Reaches,
}

impl From<Function> for Primitive {
    fn from(function: Function) -> Self {
        Self::Function(function)
    }
}

impl Primitive {
    /// The compute type of its result, given that of its last argument.
    pub fn result(self, ty: ComputeType) -> ComputeType {
        match self {
            Self::Function(function) if function.is_test() => ComputeType::Bool,
            Self::Reaches => ComputeType::Bool,
            Self::Function(Function::Re | Function::Im) => ty.real(),
            Self::Function(Function::Complex) => {
                if ty == ComputeType::F32 {
                    ComputeType::C32
                } else {
                    ComputeType::C64
                }
            }
            Self::Convert(to) => to,
            _ => ty,
        }
    }

    /// The right side with which a sum or a difference keeps any left side, even -0.
    pub fn idle_term(self) -> Option<f64> {
        match self {
            Self::Function(Function::Add) | Self::AddCompensated => Some(-0.0),
            Self::Function(Function::Sub) => Some(0.0),
            _ => None,
        }
    }

    /// Roughly, in vector additions.
    pub(crate) fn cost(self) -> u32 {
        use Function::*;
        match self {
            Self::Threefry => 64,
            Self::CosOfTurns | Self::Function(Hypot) => 16,
            Self::Function(Div | Rem | Sqrt | Rsqrt | Recip)
            | Self::Modulo
            | Self::AddCompensated => 6,
            Self::Function(
                Exp | Exp2 | ExpM1 | Ln | Log2 | Log10 | Ln1p | Sin | Cos | Tanh | Sigmoid,
            ) => 16,
            Self::Function(
                Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Erf | Erfc | Cbrt | Pow | Silu
                | Softplus | Gelu | GeluTanh,
            ) => 32,
            _ => 1,
        }
    }
}

/// Such a conversion makes a position of a short integer, and is not worth storing.
fn is_extension(primitive: Primitive, from: ComputeType) -> bool {
    primitive == Primitive::Convert(ComputeType::I64) && from.is_integer() && from.bytes() == 4
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Of any compute type but `I64`, whose constants are affine.
    Constant(Scalar),
    Affine(Affine),
    /// Whether an affine function is at least 0; every index condition is made of these.
    NonNegative(Affine),
    /// An element. A position outside its axis is clamped.
    Load(ValueId, Positions),
    Apply(Primitive, Positions),
    /// One of the caller's functions. The first child says where it may be called.
    Call(usize, Positions),
}

impl Kind {
    pub fn children(&self) -> &[ExprId] {
        match self {
            Self::Load(_, children) | Self::Apply(_, children) | Self::Call(_, children) => {
                children
            }
            _ => &[],
        }
    }
}

pub struct Expr {
    pub kind: Kind,
    pub ty: ComputeType,
    pub vars: VarSet,
    /// Of the whole tree, with no sharing; a plain load costs nothing.
    pub cost: u32,
    pub has_load: bool,
    /// Whether it holds an index condition.
    pub has_condition: bool,
    /// Its least and greatest values, if it is a `bool` or an integer of 32 bits.
    pub(super) bounds: Option<Bounds>,
}

pub struct Exprs {
    all: Vec<Expr>,
    known: FxHashMap<(Kind, ComputeType), ExprId>,
    /// Those of the values whose elements do not take up their whole compute type.
    pub(super) held: FxHashMap<ValueId, Bounds>,
}

impl Default for Exprs {
    fn default() -> Self {
        const TYPICAL: usize = 112;
        Self {
            all: Vec::with_capacity(TYPICAL),
            known: FxHashMap::with_capacity_and_hasher(TYPICAL, rustc_hash::FxBuildHasher),
            held: FxHashMap::default(),
        }
    }
}

impl Index<ExprId> for Exprs {
    type Output = Expr;

    fn index(&self, id: ExprId) -> &Expr {
        &self.all[id.0 as usize]
    }
}

/// Ids in ascending order, so that children come first.
pub type Listing = SmallVec<[ExprId; 32]>;

impl Exprs {
    pub(crate) fn intern(&mut self, kind: Kind, ty: ComputeType) -> ExprId {
        *self.known.entry((kind, ty)).or_insert_with_key(|(kind, _)| {
            let is_gather = |at: &Positions| {
                at.iter().any(|id| !matches!(self.all[id.0 as usize].kind, Kind::Affine(_)))
            };
            let (vars, cost) = match kind {
                Kind::Affine(affine) | Kind::NonNegative(affine) => (affine.vars(), 0),
                Kind::Load(_, at) if is_gather(at) => (VarSet::EMPTY, 2),
                Kind::Constant(_) | Kind::Load(..) => (VarSet::EMPTY, 0),
                Kind::Apply(primitive, inner)
                    if is_extension(*primitive, self.all[inner[0].0 as usize].ty) =>
                {
                    (VarSet::EMPTY, 0)
                }
                Kind::Apply(primitive, _) => (VarSet::EMPTY, primitive.cost()),
                Kind::Call(..) => (VarSet::EMPTY, 64),
            };
            let (has_load, has_condition) = (
                matches!(kind, Kind::Load(..) | Kind::Call(..)),
                matches!(kind, Kind::NonNegative(_) | Kind::Apply(Primitive::Reaches, _)),
            );
            let bounds = bounds::of_word(kind, ty, &self.held, |id| self.all[id.0 as usize].bounds);
            let mut expr =
                Expr { kind: kind.clone(), ty, vars, cost, has_load, has_condition, bounds };
            for child in kind.children().iter().map(|id| &self.all[id.0 as usize]) {
                expr.vars = expr.vars | child.vars;
                expr.cost = expr.cost.saturating_add(child.cost);
                expr.has_load |= child.has_load;
                expr.has_condition |= child.has_condition;
            }
            self.all.push(expr);
            ExprId(self.all.len() as u32 - 1)
        })
    }

    pub fn integer(&mut self, value: i64) -> ExprId {
        self.intern(Kind::Affine(Affine::constant(value)), ComputeType::I64)
    }

    /// `value as ty`, which wraps, for an integer type.
    pub fn wrapped(&mut self, ty: ComputeType, value: i128) -> ExprId {
        match ty {
            ComputeType::I64 => self.integer(value as i64),
            _ => self.intern(Kind::Constant(Scalar::wrapped(ty, value)), ty),
        }
    }

    /// `value as ty`.
    pub fn number(&mut self, ty: ComputeType, value: f64) -> ExprId {
        match ty {
            ComputeType::I64 => self.integer(value as i64),
            _ => self.intern(Kind::Constant(Scalar::number(ty, value)), ty),
        }
    }

    pub fn truth(&mut self, value: bool) -> ExprId {
        self.number(ComputeType::Bool, f64::from(u8::from(value)))
    }

    pub fn var(&mut self, var: Var, ranges: &[Range]) -> ExprId {
        self.affine(Affine::var(var), ranges)
    }

    /// Each variable of a box, in order.
    pub fn each_var(&mut self, ranges: &[Range]) -> Positions {
        (0..ranges.len()).map(|var| self.var(var, ranges)).collect()
    }

    pub(super) fn load(&mut self, value: ValueId, ty: ComputeType, positions: Positions) -> ExprId {
        assert!(
            positions.iter().all(|&position| self[position].ty == ComputeType::I64),
            "positions are `i64`"
        );
        self.intern(Kind::Load(value, positions), ty)
    }

    pub fn as_affine(&self, id: ExprId) -> Option<&Affine> {
        match &self[id].kind {
            Kind::Affine(affine) => Some(affine),
            _ => None,
        }
    }

    pub fn as_var(&self, id: ExprId) -> Option<Var> {
        self.as_affine(id)?.as_var()
    }

    /// The first axis whose position is just `var`.
    pub fn axis_of(&self, positions: &[ExprId], var: Var) -> Option<usize> {
        positions.iter().position(|&position| self.as_var(position) == Some(var))
    }

    pub fn as_integer(&self, id: ExprId) -> Option<i64> {
        self.as_affine(id)?.as_constant()
    }

    /// The value of a constant of any integer type.
    pub fn as_whole(&self, id: ExprId) -> Option<i128> {
        match &self[id].kind {
            Kind::Constant(scalar) => scalar.as_integer(self[id].ty),
            _ => self.as_integer(id).map(i128::from),
        }
    }

    /// What is inside an extension of a 32-bit integer to `I64`, or else `id` itself.
    pub fn unextended(&self, id: ExprId) -> ExprId {
        match &self[id].kind {
            Kind::Apply(primitive, inner) if is_extension(*primitive, self[inner[0]].ty) => {
                inner[0]
            }
            _ => id,
        }
    }

    pub fn is_constant(&self, id: ExprId) -> bool {
        matches!(self[id].kind, Kind::Constant(_)) || self.as_integer(id).is_some()
    }

    /// The value of a constant, unless it is an integer that `f64` would round.
    pub fn as_number(&self, id: ExprId) -> Option<f64> {
        match &self[id].kind {
            Kind::Constant(scalar) => scalar.exact_f64(self[id].ty),
            _ => Scalar::integer(self.as_integer(id)?).exact_f64(ComputeType::I64),
        }
    }

    /// The flag and the two branches, if `body` is `if flag { .. } else { .. }` for one flag
    /// throughout.
    pub fn as_switch(&self, body: ExprId) -> Option<[ExprId; 3]> {
        match &self[body].kind {
            Kind::Apply(Primitive::Select, parts) if self[parts[0]].vars.is_empty() => {
                parts[..].try_into().ok()
            }
            _ => None,
        }
    }

    /// Everything that `roots` are made of.
    pub fn reachable(&self, roots: &[ExprId]) -> Listing {
        self.reachable_through(roots, |expr| expr.kind.children())
    }

    /// Likewise, following only the children that `children` gives.
    pub fn reachable_through<'a>(
        &'a self,
        roots: &[ExprId],
        mut children: impl FnMut(&'a Expr) -> &'a [ExprId],
    ) -> Listing {
        // Ids are taken from the greatest down, so an expression is met after all of its users.
        let (mut open, mut listing) = (Listing::new(), Listing::new());
        let mark = |open: &mut Listing, ids: &[ExprId]| {
            for id in ids {
                match open.last() {
                    Some(last) if last >= id => {
                        if let Err(at) = open.binary_search(id) {
                            open.insert(at, *id);
                        }
                    }
                    _ => open.push(*id),
                }
            }
        };
        mark(&mut open, roots);
        while let Some(id) = open.pop() {
            listing.push(id);
            mark(&mut open, children(&self[id]));
        }
        listing.reverse();
        listing
    }

    /// `id` with other children, simplified.
    pub fn with_children(&mut self, id: ExprId, children: Positions, ranges: &[Range]) -> ExprId {
        let ty = self[id].ty;
        match self[id].kind {
            Kind::Load(value, _) => self.load(value, ty, children),
            Kind::Apply(primitive, _) => self.apply(primitive, &children, ranges),
            Kind::Call(callee, _) => self.intern(Kind::Call(callee, children), ty),
            _ => id,
        }
    }

    /// `root`, rebuilt from its leaves with whatever `replace` gives in place of each part.
    pub fn rebuilt(
        &mut self,
        root: ExprId,
        ranges: &[Range],
        mut replace: impl FnMut(&mut Self, ExprId) -> Option<ExprId>,
    ) -> ExprId {
        let mut done = FxHashMap::default();
        for old in self.reachable(&[root]) {
            let children = self[old].kind.children().iter().map(|child| done[child]).collect();
            let new = self.with_children(old, children, ranges);
            done.insert(old, replace(self, new).unwrap_or(new));
        }
        done[&root]
    }

    /// `root`, with each outermost one of some `parts` replaced.
    pub fn with_parts(
        &mut self,
        root: ExprId,
        parts: &FxHashMap<ExprId, ExprId>,
        ranges: &[Range],
    ) -> ExprId {
        let mut done = parts.clone();
        for old in self.reachable(&[root]).into_iter().filter(|old| !parts.contains_key(old)) {
            let children = self[old].kind.children().iter().map(|child| done[child]).collect();
            done.insert(old, self.with_children(old, children, ranges));
        }
        done[&root]
    }

    /// `root` with each variable replaced by its entry in `values`, which have these `ranges`.
    pub fn substitute(&mut self, root: ExprId, values: &[ExprId], ranges: &[Range]) -> ExprId {
        let listing = self.reachable(&[root]);
        let mut rebuilt = Listing::with_capacity(listing.len());
        for &id in &listing {
            let expr = &self[id];
            rebuilt.push(match &expr.kind {
                _ if expr.vars.is_empty() => id,
                Kind::Affine(affine) => self.combine(&affine.clone(), values, ranges),
                Kind::NonNegative(affine) => {
                    let (value, zero) =
                        (self.combine(&affine.clone(), values, ranges), self.integer(0));
                    self.apply(Function::Ge, &[value, zero], ranges)
                }
                kind => {
                    let children = kind
                        .children()
                        .iter()
                        .map(|child| rebuilt[listing.partition_point(|id| id < child)]);
                    self.with_children(id, children.collect(), ranges)
                }
            });
        }
        rebuilt[listing.len() - 1]
    }

    /// `root` with one variable replaced.
    pub fn replaced(&mut self, root: ExprId, var: Var, value: ExprId, ranges: &[Range]) -> ExprId {
        let mut values = self.each_var(ranges);
        values[var] = value;
        self.substitute(root, &values, ranges)
    }

    /// `root` at each point of `vars`, in row-major order.
    pub fn at_each_point(&mut self, root: ExprId, vars: VarSet, ranges: &[Range]) -> Vec<ExprId> {
        vars.iter().fold(vec![root], |terms, var| {
            let each =
                terms.iter().flat_map(|&term| (0..ranges[var].end).map(move |at| (term, at)));
            let each = each.map(|(term, at)| {
                let at = self.integer(at as i64);
                self.replaced(term, var, at, ranges)
            });
            each.collect()
        })
    }

    /// `affine` of `values`, which need not be affine.
    fn combine(&mut self, affine: &Affine, values: &[ExprId], ranges: &[Range]) -> ExprId {
        if let Some(var) = affine.as_var() {
            return values[var];
        }
        let mut sum = self.affine(Affine { terms: SmallVec::new(), ..*affine }, ranges);
        for &(var, coefficient) in &affine.terms {
            let coefficient = self.integer(coefficient);
            let term = self.apply(Function::Mul, &[values[var], coefficient], ranges);
            sum = self.apply(Function::Add, &[sum, term], ranges);
        }
        sum
    }
}
