//! Evaluates a group's expressions at a point.

use std::cell::{Cell, RefCell};

use indicial_ir::Function;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::error::Result;
use crate::gpu::plan::{Group, Member, Planner};
use crate::gpu::program::PageOf;
use crate::gpu::scalar::{self, Number, type_of};
use crate::gpu::shader::{Binding, Builder, Parameter, Role, Ty, Val};
use crate::graph::{
    Affine, ComputeType, Condition, ExprId, Exprs, Kind, Primitive, Reduction, ValueId, Var,
};

/// The value of a loop variable: `first + lane`.
#[derive(Clone, Copy)]
pub struct Coordinate<'k> {
    pub first: Val<'k>,
    /// If `first` starts a pack, which lies whole on the variable's range.
    pub lane: Option<usize>,
}

impl<'k> Coordinate<'k> {
    pub fn single(first: Val<'k>) -> Self {
        Self { first, lane: None }
    }

    pub fn value(self) -> Val<'k> {
        self.first + self.lane.unwrap_or(0)
    }
}

/// Values for some of a group's variables, always within their ranges.
#[derive(Clone)]
pub struct Point<'k> {
    pub coordinates: SmallVec<[Option<Coordinate<'k>>; 8]>,
    /// Expressions that the kernel has computed, such as the loads of members.
    pub known: SmallVec<[(ExprId, Number<'k>); 2]>,
    /// False in a thread that has no work, and repeats another's so as to reach every barrier.
    pub is_real: Val<'k>,
}

impl<'k> Point<'k> {
    pub fn set(&mut self, var: Var, first: Val<'k>) {
        self.coordinates[var] = Some(Coordinate { first, lane: None });
    }

    pub fn coordinate(&self, var: Var) -> Coordinate<'k> {
        self.coordinates[var].expect("the point has this variable")
    }

    pub fn knowing(mut self, expr: ExprId, value: Number<'k>) -> Self {
        self.known.push((expr, value));
        self
    }
}

pub struct Emitter<'k> {
    pub builder: &'k Builder,
    pub planner: &'k Planner<'k>,
    pub exprs: &'k Exprs,
    pub group: &'k Group,
    pub(super) scratch: &'k [ValueId],
    pub(super) may_pack: bool,
    pub(super) bound: RefCell<Vec<(PageOf, Binding)>>,
    /// A function that it met and that the device cannot compute.
    lacking: Cell<Option<Function>>,
}

/// The values so far at one point.
pub(super) struct Evaluation<'e, 'k> {
    pub emitter: &'e Emitter<'k>,
    pub point: &'e Point<'k>,
    values: FxHashMap<ExprId, Number<'k>>,
}

impl<'k> Emitter<'k> {
    pub fn new(
        builder: &'k Builder,
        planner: &'k Planner<'k>,
        group: &'k Group,
        scratch: &'k [ValueId],
        may_pack: bool,
    ) -> Self {
        let (exprs, bound, lacking) = (&planner.graph.exprs, RefCell::default(), Cell::default());
        Self { builder, planner, exprs, group, scratch, may_pack, bound, lacking }
    }

    /// The page that each binding takes.
    pub fn finish(self) -> Result<Vec<PageOf>> {
        match self.lacking.get() {
            Some(function) => {
                Err(self.planner.limits.lacks(&format!("`{}` in `f64` precision", function.name())))
            }
            None => Ok(self.bound.into_inner().into_iter().map(|(page, _)| page).collect()),
        }
    }

    /// The point with no variables yet.
    pub fn origin(&self) -> Point<'k> {
        let coordinates = smallvec::smallvec![None; self.group.ranges.len()];
        Point { coordinates, known: SmallVec::new(), is_real: self.builder.constant(Ty::Bool, 1) }
    }

    pub(super) fn at<'e>(&'e self, point: &'e Point<'k>) -> Evaluation<'e, 'k> {
        Evaluation { emitter: self, point, values: point.known.iter().copied().collect() }
    }

    pub fn evaluate(&self, point: &Point<'k>, expr: ExprId) -> Number<'k> {
        self.at(point).value(expr)
    }

    pub fn identity(&self, member: &Member) -> Number<'k> {
        scalar::identity(
            self.builder,
            member.reduction.expect("it is a reduction"),
            self.exprs[member.body].ty,
        )
    }

    /// `total`, with the member's term at this point taken in if the point is real.
    pub fn accumulate(&self, member: &Member, total: Number<'k>, point: &Point<'k>) -> Number<'k> {
        let (reduction, body, mut at) = (
            member.reduction.expect("it is a reduction"),
            &self.exprs[member.body],
            self.at(point),
        );
        let reduced = match &body.kind {
            Kind::Apply(Primitive::Function(Function::Mul), factors)
                if reduction == Reduction::Sum && body.ty.is_float() =>
            {
                Number::real(at.value(factors[0]).re.mul_add(at.value(factors[1]).re, total.re))
            }
            _ => scalar::combine(reduction, body.ty, total, at.value(member.body)),
        };
        reduced.or_else(point.is_real, total)
    }

    /// A number that may differ between calls.
    pub(super) fn given(&self, role: Role, ty: Ty, bits: u64) -> Val<'k> {
        self.builder.of_words(ty, |word| self.builder.word(role, (bits >> (32 * word)) as u32))
    }

    /// Likewise for an integer, except for those that are usually structure and not size.
    pub(super) fn integer(&self, role: Role, ty: Ty, value: i64) -> Val<'k> {
        match value {
            -1..=1 => self.builder.constant(ty, value as u64),
            _ => self.given(role, ty, value as u64),
        }
    }

    /// One of the program's parameters, or its low bits.
    pub(super) fn step(&self, number: usize, ty: Ty) -> Val<'k> {
        self.builder.of_words(ty, |word| {
            self.builder.parameter(Role::Number, Parameter::Step { number, word })
        })
    }

    pub fn affine(&self, point: &Point<'k>, affine: &Affine) -> Val<'k> {
        let is_short = fits_short(affine.interval(&self.group.ranges));
        let ty = if is_short { Ty::U32 } else { Ty::U64 };
        let start = affine.shift.iter().fold(
            self.integer(Role::Number, ty, affine.offset),
            |sum, shift| {
                sum + self.step(shift.parameter, ty) * self.integer(Role::Number, ty, shift.step)
            },
        );
        let sum = affine.terms.iter().fold(start, |sum, &(var, step)| {
            sum + point.coordinate(var).value().cast(ty) * self.integer(Role::Number, ty, step)
        });
        sum.cast(if is_short { Ty::I32 } else { Ty::I64 })
    }

    /// What is at least 0 where a condition in `body` holds.
    pub fn margin(&self, point: &Point<'k>, condition: &Condition, body: ExprId) -> Val<'k> {
        let affine = self.affine(point, &condition.affine);
        let Some(table) = &condition.table else { return affine };
        let is_entry = |id: &ExprId| match &self.exprs[*id].kind {
            Kind::Load(value, at) => {
                *value == table.value
                    && at.iter().map(|&own| self.exprs.as_var(own)).eq(table
                        .keys
                        .iter()
                        .copied()
                        .map(Some))
            }
            _ => false,
        };
        let entry = self
            .exprs
            .reachable(&[body])
            .into_iter()
            .find(is_entry)
            .expect("the body has the condition");
        let entry = self.evaluate(point, entry).re;
        let ty = if entry.ty == Ty::I64 { entry.ty } else { affine.ty };
        if table.sign > 0 {
            affine.cast(ty) + entry.cast(ty)
        } else {
            affine.cast(ty) - entry.cast(ty)
        }
    }
}

fn fits_short((least, greatest): (i128, i128)) -> bool {
    least >= i32::MIN.into() && greatest <= i32::MAX.into()
}

impl<'k> Evaluation<'_, 'k> {
    pub fn value(&mut self, id: ExprId) -> Number<'k> {
        if let Some(&known) = self.values.get(&id) {
            return known;
        }
        let (emitter, compute) = (self.emitter, self.emitter.exprs[id].ty);
        let value = match &emitter.exprs[id].kind {
            Kind::Constant(constant) => {
                let re = emitter.given(Role::Number, type_of(compute), constant.bits(compute));
                Number { re, im: compute.is_complex().then(|| re.like(0)) }
            }
            Kind::Affine(affine) => Number::real(emitter.affine(self.point, affine)),
            Kind::NonNegative(affine) => Number::real(emitter.affine(self.point, affine).ge(0)),
            Kind::Load(value, positions) => self.load(*value, positions),
            Kind::Apply(primitive, arguments) => {
                let taken = emitter.exprs[arguments[arguments.len() - 1]].ty;
                if let Primitive::Function(function) = primitive
                    && scalar::needs_strict_floats(*function, taken)
                    && !emitter.builder.has_strict_floats
                {
                    emitter.lacking.set(Some(*function));
                    return Number::constant(emitter.builder, compute, f64::NAN);
                }
                let arguments: SmallVec<[_; 3]> =
                    arguments.iter().map(|&argument| self.value(argument)).collect();
                let is_short = compute == ComputeType::I64
                    && fits_short(emitter.exprs.interval(id, &emitter.group.ranges));
                scalar::apply(*primitive, taken, &arguments, is_short)
            }
            Kind::Call(..) => unreachable!("a block that calls Rust is refused first"),
        };
        self.values.insert(id, value);
        value
    }
}
