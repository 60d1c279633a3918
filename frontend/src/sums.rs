//! Writes a statement's implicit sums out as `sum[k](..)`.

use indicial_ir::{Function, Reducer};
use proc_macro2::Ident;
use syn::{Error, Result};

use crate::parse::with_index;
use crate::syntax::{Along, Expr, Kind, Range};
use crate::wording::list;

/// The names that are indices in a statement, and those of them that count a loop's steps.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub indices: &'a [Ident],
    pub steps: &'a [Ident],
}

/// Makes the sums of a right side explicit. `left` holds the indices of the left side.
pub fn write_out(value: &mut Expr, names: Names<'_>, left: &[Ident]) -> Result<()> {
    let free = Scope::new(names, left).expression(value)?.free;
    free.first().map_or(Ok(()), |first| Err(unsummed(first, &free)))
}

/// Likewise for the bounds of an index, which may use only the `earlier` ones.
pub fn write_out_bounds(range: &mut Range, names: Names<'_>, earlier: &[Ident]) -> Result<()> {
    range.bounds.iter_mut().try_for_each(|bound| {
        let free = Scope::new(names, earlier).position(bound)?.free;
        free.first().map_or(Ok(()), |first| Err(not_yet_introduced(&first.index, &range.index)))
    })
}

fn not_yet_introduced(index: &Ident, bounded: &Ident) -> Error {
    let message = format!(
        "the range of `{bounded}` uses `{index}`, which is not an index from further left or \
         further out; for a Rust variable, write `{{{index}}}`, and for a size, `len({index})`"
    );
    Error::new(index.span(), message)
}

pub fn rebinds_a_step(index: &Ident, place: &str) -> Error {
    let message =
        format!("`{index}` is the loop's index, and so one position; use another name {place}");
    Error::new(index.span(), message)
}

/// The error for an index that nothing sums, given `all` such mentions.
fn unsummed(Mention { index, product, kept_by, bounds, .. }: &Mention, all: &[Mention]) -> Error {
    if let Some(bounded) = bounds {
        return not_yet_introduced(index, bounded);
    }
    // A sum of values alone would have nothing to take its size from.
    let mut here =
        all.iter().filter(|mention| mention.index == *index && mention.product == *product);
    if here.all(|mention| mention.is_value) {
        let message = format!(
            "index `{index}` is not on the left, so it has no one value here; put it on the left, \
             or the whole term in `sum[{index}](..)`; for a Rust variable, write `{{{index}}}`"
        );
        return Error::new(index.span(), message);
    }
    if let Some(name) = kept_by {
        let message = format!("`{name}` keeps index `{index}`, so put `{index}` on the left");
        return Error::new(index.span(), message);
    }
    let mut loose = Vec::new();
    for mention in all.iter().filter(|mention| mention.product == *product) {
        if !loose.contains(&&mention.index) {
            loose.push(&mention.index);
        }
    }
    let sum = format!("sum[{}]({})", list(&loose), product.as_deref().unwrap_or(".."));
    let mut message = format!("index `{index}` is not on the left, and no product repeats it; ");
    message += &match loose[..] {
        [_, other] => format!("if `{other}` is the same index, spell them alike; to sum over both"),
        [_] => "to sum over it".to_owned(),
        _ => "to sum over all that are left over".to_owned(),
    };
    message += &format!(", write `{sum}`");
    // A word, unlike a letter, is as likely to be a Rust variable.
    if crate::runs::respell(&index.to_string()).chars().count() > 2 {
        message += &format!("; for a Rust variable, write `{{{index}}}`");
    }
    Error::new(index.span(), message)
}

/// Likewise for a position on the left of a write, and returns its free indices.
pub fn write_out_position(position: &mut Expr, names: Names<'_>) -> Result<Vec<Ident>> {
    let uses = Scope::new(names, &[]).position(position)?;
    Ok(uses.free.into_iter().map(|mention| mention.index).collect())
}

/// An occurrence of an index that nothing binds yet.
struct Mention {
    index: Ident,
    is_value: bool,
    /// It stands alone twice in one access.
    is_diagonal: bool,
    /// The text of the smallest product that holds it.
    product: Option<String>,
    /// It is in the brackets of this form, such as `softmax`.
    kept_by: Option<String>,
    /// It is in the range of this index.
    bounds: Option<Ident>,
}

impl Mention {
    fn new(index: &Ident, is_value: bool) -> Self {
        Self {
            index: index.clone(),
            is_value,
            is_diagonal: false,
            product: None,
            kept_by: None,
            bounds: None,
        }
    }
}

#[derive(Default)]
struct Uses {
    free: Vec<Mention>,
    /// Indices that a sum or a reducer inside removes.
    removed: Vec<Ident>,
}

impl Uses {
    fn add(&mut self, other: Self) {
        self.free.extend(other.free);
        self.removed.extend(other.removed);
    }

    fn mention(&self, index: &Ident) -> Option<&Mention> {
        self.free.iter().find(|mention| mention.index == *index)
    }
}

struct Factor {
    uses: Uses,
    divides: bool,
    text: String,
}

struct Scope<'a> {
    names: Names<'a>,
    bound: Vec<Ident>,
    /// How many of `bound` are on the left.
    left: usize,
}

impl<'a> Scope<'a> {
    fn new(names: Names<'a>, left: &[Ident]) -> Self {
        Self { names, bound: left.to_vec(), left: left.len() }
    }

    fn is_unbound(&self, name: &Ident) -> bool {
        let Names { indices, steps } = self.names;
        indices.contains(name) && !self.bound.contains(name) && !steps.contains(name)
    }

    /// Whether it is like `max(x[b, d], d)`, with a `d` that nothing binds.
    fn is_reduction_as_call(&self, name: &Ident, arguments: &[Expr]) -> bool {
        (name == "max" || name == "min")
            && with_index(name, arguments).is_some()
            && arguments[1].name().is_some_and(|index| self.is_unbound(index))
    }

    /// Treats `expr` as a product, of one factor if need be.
    fn expression(&mut self, expr: &mut Expr) -> Result<Uses> {
        let text = expr.quoted();
        let mut factors = Vec::new();
        self.factors(expr, &mut factors)?;
        let summed = repeated(&factors);
        for index in &summed {
            check_summable(index, &summed, &factors, &text)?;
        }
        let mut uses = Uses::default();
        factors.into_iter().for_each(|factor| uses.add(factor.uses));
        uses.free.retain(|mention| !summed.contains(&mention.index));
        for mention in &mut uses.free {
            mention.product.get_or_insert_with(|| text.clone());
        }
        if !summed.is_empty() {
            uses.removed.extend(summed.iter().cloned());
            *expr = sum_then_divide(expr.clone(), summed);
        }
        Ok(uses)
    }

    fn factors(&mut self, mut expr: &mut Expr, all: &mut Vec<Factor>) -> Result<()> {
        let mut divides = false;
        if let Kind::Operator(function @ (Function::Mul | Function::Div), _) = expr.kind {
            let [left, right] = expr.kind.children_mut() else { unreachable!("it is binary") };
            self.factors(left, all)?;
            (expr, divides) = (right, function == Function::Div);
        }
        let is_grouped = matches!(expr.kind, Kind::Parenthesised(_));
        let text = if is_grouped { format!("({})", expr.quoted()) } else { expr.quoted() };
        all.push(Factor { uses: self.factor(expr)?, divides, text });
        Ok(())
    }

    fn factor(&mut self, expr: &mut Expr) -> Result<Uses> {
        let mut uses = Uses::default();
        match &mut expr.kind {
            Kind::Name(name) if self.is_unbound(name) => uses.free.push(Mention::new(name, true)),
            Kind::Named(name, _) if name == "len" => {}
            Kind::Named(name, arguments) if self.is_reduction_as_call(name, arguments) => {
                let spelling = with_index(name, arguments).unwrap_or_default();
                let message = format!(
                    "`{name}(a, b)` compares two values; along an index, write `{spelling}`"
                );
                return Err(Error::new(name.span(), message));
            }
            Kind::Access(_) | Kind::Along(..) | Kind::Formula(..) => return self.position(expr),
            Kind::Cast(inner, _) => return self.factor(inner),
            Kind::Operator(Function::Neg, inner) => return self.factor(&mut inner[0]),
            kind => {
                for child in kind.children_mut() {
                    uses.add(self.expression(child)?);
                }
            }
        }
        Ok(uses)
    }

    /// Arithmetic inside brackets computes a position, and sums nothing.
    fn position(&mut self, expr: &mut Expr) -> Result<Uses> {
        let mut uses = Uses::default();
        match &mut expr.kind {
            Kind::Name(name) if self.is_unbound(name) => uses.free.push(Mention::new(name, false)),
            Kind::Named(name, _) if name == "len" => {}
            Kind::Along(along, indices, arguments) => {
                return self.along(along.name(), &|place| along.removes(place), indices, arguments);
            }
            Kind::Formula(formula, indices, arguments) => {
                let removes = |place| formula.kept().all(|kept| kept != place);
                return self.along(&format!("{}!", formula.name), &removes, indices, arguments);
            }
            kind => {
                for child in kind.children_mut() {
                    uses.add(self.position(child)?);
                }
            }
        }
        if let Kind::Access(access) = &expr.kind {
            for mention in &mut uses.free {
                let alone = access.positions.iter().filter(|at| at.name() == Some(&mention.index));
                mention.is_diagonal |= alone.count() > 1;
            }
        }
        Ok(uses)
    }

    /// `removes` tells whether the form of this `name` removes the index at a place in its brackets.
    fn along(
        &mut self,
        name: &str,
        removes: &dyn Fn(usize) -> bool,
        indices: &[Ident],
        arguments: &mut [Expr],
    ) -> Result<Uses> {
        let mut uses = Uses::default();
        for (place, index) in indices.iter().enumerate() {
            if self.names.steps.contains(index) {
                return Err(rebinds_a_step(index, &format!("in `{name}`")));
            }
            let is_removed = removes(place);
            match self.bound.iter().position(|bound| bound == index) {
                Some(at) if is_removed => {
                    let place = if at < self.left { "on the left" } else { "bound further out" };
                    let message = format!(
                        "index `{index}` is {place}, so `{name}` cannot remove it; \
                         use another name here"
                    );
                    return Err(Error::new(index.span(), message));
                }
                Some(_) => {}
                None if is_removed => uses.removed.push(index.clone()),
                None => uses
                    .free
                    .push(Mention { kept_by: Some(name.to_owned()), ..Mention::new(index, false) }),
            }
        }
        let outer = self.bound.len();
        self.bound.extend_from_slice(indices);
        for argument in arguments {
            let Kind::In(Range { index, bounds, .. }) = &mut argument.kind else {
                uses.add(self.expression(argument)?);
                continue;
            };
            let later = &indices[indices.iter().position(|own| own == index).unwrap_or(0)..];
            for bound in bounds {
                if let Some(early) = later.iter().find(|own| bound.mentions(own)) {
                    return Err(not_yet_introduced(early, index));
                }
                let free = self.position(bound)?.free.into_iter();
                uses.free.extend(free.map(|own| Mention { bounds: Some(index.clone()), ..own }));
            }
        }
        self.bound.truncate(outer);
        Ok(uses)
    }
}

fn repeated(factors: &[Factor]) -> Vec<Ident> {
    let mut repeated = Vec::new();
    for (n, Factor { uses, .. }) in factors.iter().enumerate() {
        for Mention { index, is_diagonal, .. } in &uses.free {
            let recurs =
                || factors[n + 1..].iter().any(|later| later.uses.mention(index).is_some());
            if !repeated.contains(index) && (*is_diagonal || recurs()) {
                repeated.push(index.clone());
            }
        }
    }
    repeated
}

fn check_summable(
    index: &Ident,
    summed: &[Ident],
    factors: &[Factor],
    product: &str,
) -> Result<()> {
    let refuse = |at: &Ident, reason: &str| {
        let message = format!(
            "index `{index}` {reason}; to sum the whole product, write `sum[{index}]({product})`"
        );
        Err(Error::new(at.span(), message))
    };
    for Factor { uses, divides, .. } in factors {
        if let Some(inner) = uses.removed.iter().find(|inner| *inner == index) {
            let remedy = match own_product(index, summed, factors) {
                Some(own) => format!(
                    "to keep them apart, put the other in parentheses, `({own})`, \
                     or write `sum[{index}]({own})`"
                ),
                None => "rename one".to_owned(),
            };
            let message = format!(
                "index `{index}` is summed here, inside another sum over `{index}`; {remedy}"
            );
            return Err(Error::new(inner.span(), message));
        }
        for mention in uses.free.iter().filter(|mention| mention.index == *index) {
            if *divides {
                return refuse(&mention.index, "is in a divisor, so it is not summed implicitly");
            } else if mention.is_value {
                return refuse(
                    &mention.index,
                    "is used as a value, so it is not summed implicitly",
                );
            }
        }
    }
    Ok(())
}

/// The factors in which `index` is free, if parentheses round them would change no other sum.
fn own_product(index: &Ident, summed: &[Ident], factors: &[Factor]) -> Option<String> {
    let (own, others): (Vec<_>, Vec<_>) =
        factors.iter().partition(|factor| factor.uses.mention(index).is_some());
    let count = |factors: &[&Factor], index: &Ident| {
        factors.iter().filter(|factor| factor.uses.mention(index).is_some()).count()
    };
    let is_cut = |other: &Ident| count(&own, other) > 1 && count(&others, other) > 0;
    let is_plain = |factor: &&Factor| !factor.divides && !factor.uses.removed.contains(index);
    let texts: Vec<_> = own.iter().map(|factor| factor.text.as_str()).collect();
    (own.iter().all(is_plain) && !summed.iter().any(is_cut)).then(|| texts.join(" * "))
}

/// Turns `a * b / c * d` into `sum[summed](a * b * d) / c`.
fn sum_then_divide(product: Expr, summed: Vec<Ident>) -> Expr {
    fn numerator(expr: Expr, divisors: &mut Vec<(Expr, proc_macro2::Span)>) -> Expr {
        let Kind::Operator(function @ (Function::Mul | Function::Div), sides) = expr.kind else {
            return expr;
        };
        let [left, right] = <[Expr; 2]>::try_from(sides).ok().expect("the operator is binary");
        let left = numerator(left, divisors);
        if function == Function::Mul {
            return Expr::new(Kind::Operator(function, vec![left, right]), expr.span);
        }
        divisors.push((right, expr.span));
        left
    }
    let mut divisors = Vec::new();
    let body = numerator(product, &mut divisors);
    let span = body.span;
    let sum = Expr::new(Kind::Along(Along::Reduce(Reducer::Sum), summed, vec![body]), span);
    divisors.into_iter().fold(sum, |left, (divisor, span)| {
        Expr::new(Kind::Operator(Function::Div, vec![left, divisor]), span)
    })
}
