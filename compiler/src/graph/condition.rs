//! Conditions on loop variables, by which a back end can shrink its loops.

use std::fmt;

use indicial_ir::Function;
use smallvec::SmallVec;

use super::{Affine, ExprId, Exprs, Graph, Kind, Primitive, Range, Stage, ValueId, Var, VarSet};

/// `affine`, plus any term from a table, is at least 0.
#[derive(Clone, PartialEq)]
pub struct Condition {
    pub affine: Affine,
    pub table: Option<Table>,
}

/// `sign * value[keys]`.
#[derive(Clone, PartialEq)]
pub struct Table {
    pub value: ValueId,
    pub keys: SmallVec<[Var; 2]>,
    pub sign: i64,
}

impl Condition {
    pub fn opposite(&self) -> Option<Self> {
        let table = self.table.clone().map(|own| Table { sign: -own.sign, ..own });
        Some(Self { affine: self.affine.opposite()?, table })
    }

    /// Whether it is more than a fixed cut of one variable, which splitting the loop would handle.
    pub fn moves(&self) -> bool {
        self.affine.terms.len() + usize::from(self.affine.shift.is_some() || self.table.is_some())
            > 1
    }

    /// The variables that choose the table's element.
    pub fn keys(&self) -> VarSet {
        self.table.iter().flat_map(|table| table.keys.iter().copied()).collect()
    }

    /// With each variable renamed, unless one has no name or two get the same.
    pub fn renamed(&self, name: impl Fn(Var) -> Option<Var>) -> Option<Self> {
        let constant = Affine { terms: SmallVec::new(), ..self.affine };
        let mut terms = self.affine.terms.iter();
        let affine = terms
            .try_fold(constant, |sum, &(var, step)| sum.plus(step, &Affine::var(name(var)?)))?;
        let mut table = self.table.clone();
        for key in table.iter_mut().flat_map(|table| &mut table.keys) {
            *key = name(*key).filter(|&key| !affine.vars().contains(key))?;
        }
        (affine.terms.len() == self.affine.terms.len()).then_some(Self { affine, table })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.affine)?;
        if let Some(Table { value, keys, sign }) = &self.table {
            let keys = crate::explain::list(keys.iter().map(|key| format!("i{key}")));
            write!(f, " {} {value}[{keys}]", if *sign < 0 { '-' } else { '+' })?;
        }
        f.write_str(" >= 0")
    }
}

impl Exprs {
    pub fn as_condition(&self, id: ExprId) -> Option<Condition> {
        match &self[id].kind {
            Kind::NonNegative(affine) => Some(Condition { affine: affine.clone(), table: None }),
            Kind::Apply(Primitive::Function(Function::Not), inner) => {
                self.as_condition(inner[0])?.opposite()
            }
            Kind::Apply(Primitive::Reaches, sides) => {
                let affine = match &self[sides[0]].kind {
                    Kind::Apply(Primitive::Convert(_), inner) => self.as_affine(inner[0]),
                    _ => self.as_affine(sides[0]),
                }?;
                let Kind::Load(value, at) = &self[sides[1]].kind else { return None };
                let keys = at.iter().map(|&at| self.as_var(at)).collect::<Option<_>>()?;
                let table = Some(Table { value: *value, keys, sign: -1 });
                Some(Condition { affine: affine.clone(), table })
                    .filter(|own| (own.keys() & affine.vars()).is_empty())
            }
            _ => None,
        }
    }

    /// The parts of a test that must all hold.
    pub fn conjuncts(&self, test: ExprId) -> SmallVec<[ExprId; 4]> {
        match &self[test].kind {
            Kind::Apply(Primitive::Function(Function::And), sides) => {
                sides.iter().flat_map(|&side| self.conjuncts(side)).collect()
            }
            _ => smallvec::smallvec![test],
        }
    }

    /// The conditions outside which `roots` do not use what they load of a `value`.
    pub fn hiding(&self, roots: &[ExprId], value: ValueId) -> Vec<Condition> {
        let listing = self.reachable(roots);
        // None for an expression that does not load it.
        let mut all: Vec<Option<Vec<Condition>>> = Vec::with_capacity(listing.len());
        let common = |each: Vec<Option<Vec<Condition>>>| {
            each.into_iter()
                .flatten()
                .reduce(|a, b| a.into_iter().filter(|own| b.contains(own)).collect())
        };
        for &id in &listing {
            let of = |child: &ExprId| all[listing.partition_point(|own| own < child)].clone();
            let mut each: Vec<_> = self[id].kind.children().iter().map(of).collect();
            match (&self[id].kind, each.get_mut(1)) {
                (Kind::Load(own, _), _) if *own == value => each.push(Some(Vec::new())),
                (Kind::Apply(Primitive::Select, parts), Some(Some(yes))) => {
                    yes.extend(self.moving_conjuncts(parts[0]));
                }
                _ => {}
            }
            all.push(common(each));
        }
        let each = roots.iter().map(|root| all[listing.partition_point(|own| own < root)].clone());
        common(each.collect()).unwrap_or_default()
    }

    /// The parts of a test that are conditions, and that [`Condition::moves`].
    pub fn moving_conjuncts(&self, test: ExprId) -> Vec<Condition> {
        self.conjuncts(test)
            .into_iter()
            .filter_map(|id| self.as_condition(id))
            .filter(Condition::moves)
            .collect()
    }

    /// `body`, simplified for the points at which the `conditions` hold.
    pub fn assuming(&mut self, body: ExprId, conditions: &[Condition], ranges: &[Range]) -> ExprId {
        self.rebuilt(body, ranges, |exprs, id| {
            let own = exprs.as_condition(id)?;
            let holds = conditions.contains(&own);
            (holds || conditions.contains(&own.opposite()?)).then(|| exprs.truth(holds))
        })
    }

    /// If tables give both ends of a variable's range, as those of a sparse matrix do: the
    /// variables that choose the range. The box then has far more points than are visited.
    pub fn sparse_keys(&self, body: ExprId) -> Option<VarSet> {
        self.sparse_rows(body).map(|rows| rows.0).filter(|keys| !keys.is_empty())
    }

    /// Those, which may be none, and the variable.
    pub fn sparse_rows(&self, body: ExprId) -> Option<(VarSet, Var)> {
        let tests = self.reachable_through(&[body], |expr| {
            if expr.has_condition { expr.kind.children() } else { &[] }
        });
        let is_table = |id: &ExprId| matches!(self[*id].kind, Kind::Apply(Primitive::Reaches, _));
        let all: SmallVec<[_; 2]> =
            tests.into_iter().filter(is_table).filter_map(|id| self.as_condition(id)).collect();
        let is_paired = |(n, own): &(usize, &Condition)| {
            own.affine.terms.len() == 1
                && all[..*n]
                    .iter()
                    .any(|other| (&other.affine, other.keys()) == (&own.affine, own.keys()))
        };
        let paired = all.iter().enumerate().filter(is_paired);
        paired
            .map(|(_, own)| (own.keys(), own.affine.terms[0].0))
            .min_by_key(|own| own.0.is_empty())
    }
}

impl Graph {
    /// As [`Exprs::sparse_rows`] has them. Only in a loop may there be no keys: each step is then a row.
    pub fn sparse_rows(&self, stage: &Stage) -> Option<(VarSet, Var)> {
        let rows = (!self.tables.is_empty()).then(|| self.exprs.sparse_rows(stage.body))?;
        rows.filter(|(keys, _)| !keys.is_empty() || !self.steps.is_empty())
    }

    pub fn sparse_keys(&self, stage: &Stage) -> Option<VarSet> {
        self.sparse_rows(stage).map(|rows| rows.0)
    }
}
