//! Nodes to expressions: literals, functions, branches and casts.

use indicial_ir::{Class, ElementType, Function, Literal, NodeId, Op, Reducer};

use super::Builder;
use crate::error::Result;
use crate::graph::{ComputeType, ExprId, Kind, Positions, Primitive};
use crate::math::sticky;

impl Builder<'_> {
    /// The node's value, rounded to its element type.
    pub(super) fn lower(&mut self, node: NodeId) -> Result<ExprId> {
        if !self.source.is_shared[node.get()] {
            return self.lower_anew(node);
        } else if let Some(&known) = self.lowered.get(&(node, self.taken)) {
            return Ok(known);
        }
        let value = self.lower_anew(node)?;
        self.lowered.insert((node, self.taken), value);
        Ok(value)
    }

    fn lower_anew(&mut self, node: NodeId) -> Result<ExprId> {
        let element = self.bound.element(node);
        let value = match &self.source.block.node(node).op {
            Op::Literal(literal) => self.literal(*literal, element),
            Op::Index(index) => self.value_of(*index),
            Op::Len(index) => self.graph.length(self.bound.whole_range(*index)),
            Op::Map(function, arguments) => self.map(*function, arguments, element)?,
            Op::Select { test, yes, no } => {
                let test = self.lower(*test)?;
                let branches =
                    [test, self.branch(*yes, test, true)?, self.branch(*no, test, false)?];
                self.apply(Primitive::Select, &branches)
            }
            Op::Cast(inner) => {
                let (value, source) = (self.lower(*inner)?, self.bound.element(*inner));
                if source == element { value } else { self.cast(value, source, element) }
            }
            Op::Surrogate { value, .. } => self.lower(*value)?,
            Op::Call(callee, arguments) => self.call(*callee, arguments, element)?,
            Op::Read { tensor, positions, fill } => self.read(*tensor, positions, *fill)?,
            Op::Reduce { reducer, over, body } => self.reducer(*reducer, over, *body)?,
            Op::Scan { scan, along, body } => self.scan(*scan, *along, *body)?,
            Op::Recurrence { along, factor, term } => self.recurrence(*along, [*factor, *term])?,
            Op::Argtop { over, along, body } => self.argtop(*over, *along, *body)?,
            Op::Random(distribution, keys) => self.random(*distribution, keys, element)?,
            Op::Cat { along, parts } => self.cat(*along, parts, element)?,
            Op::At { .. } => self.at(node)?,
        };
        assert!(
            self.graph.exprs[value].ty == ComputeType::of(element),
            "a node has the type that rustc inferred"
        );
        Ok(value)
    }

    /// `guard`, and that `test` has the value `wanted`.
    pub(super) fn guarded(&mut self, guard: ExprId, test: ExprId, wanted: bool) -> ExprId {
        let holds = if wanted { test } else { self.apply(Function::Not, &[test]) };
        self.apply(Function::And, &[guard, holds])
    }

    pub(super) fn branch(&mut self, node: NodeId, test: ExprId, wanted: bool) -> Result<ExprId> {
        let outer = self.taken;
        if self.calls_rust() {
            self.taken = self.guarded(outer, test, wanted);
        }
        let value = self.lower(node);
        self.taken = outer;
        value
    }

    fn literal(&mut self, literal: Literal, element: ElementType) -> ExprId {
        let (exprs, ty) = (&mut self.graph.exprs, ComputeType::of(element));
        let (double, single) = match (literal, ty) {
            (Literal::Integer(integer), _) if ty.is_integer() => {
                let value = exprs.wrapped(ty, integer);
                return self.narrow(value, element);
            }
            (Literal::Integer(integer), _) if element.is_half() => (sticky_integer(integer), 0.0),
            (Literal::Integer(integer), _) => (integer as f64, integer as f32),
            (Literal::Float(double, single), _) => (double, single),
        };
        exprs.number(
            ty,
            match element {
                ElementType::F16 => half::f16::from_f32(sticky(double)).to_f64(),
                ElementType::Bf16 => half::bf16::from_f32(sticky(double)).to_f64(),
                _ if ty.real() == ComputeType::F32 => single.into(),
                _ => double,
            },
        )
    }

    /// Rounds or wraps a value in the compute type of `element` to that type.
    pub(super) fn narrow(&mut self, value: ExprId, element: ElementType) -> ExprId {
        if element.bytes() == ComputeType::of(element).bytes() {
            value
        } else {
            self.apply(Primitive::Narrow(element), &[value])
        }
    }

    /// Rust's `as`, extended to `bool` and complex numbers.
    fn cast(&mut self, mut value: ExprId, source: ElementType, element: ElementType) -> ExprId {
        let (from, to) = (self.graph.exprs[value].ty, ComputeType::of(element));
        if from.is_complex() && !to.is_complex() && to != ComputeType::Bool {
            value = self.apply(Function::Re, &[value]);
        }
        if to == ComputeType::Bool {
            let zero = self.graph.exprs.number(from, 0.0);
            return self.apply(Function::Ne, &[value, zero]);
        }
        // Every integer that `f16` does not overflow on is exact in `f32`.
        let is_exact =
            from == ComputeType::Bool || from.is_integer() && element == ElementType::F16;
        if element.is_half() && from.real() != ComputeType::F32 && !is_exact {
            // Going through `f32` would round twice.
            let wide = if from.is_integer() && source.bytes() == 8 {
                self.sticky_double(value)
            } else {
                self.apply(Primitive::Convert(ComputeType::F64), &[value])
            };
            let rounded = self.apply(Primitive::Narrow(element), &[wide]);
            return self.apply(Primitive::Convert(to), &[rounded]);
        }
        value = self.apply(Primitive::Convert(to), &[value]);
        match element.integer_range() {
            Some((least, most)) if from.real().is_float() && element.bytes() < to.bytes() => {
                let [least, most] =
                    [least, most].map(|end| self.graph.exprs.number(to, end as f64));
                let raised = self.apply(Function::Max, &[value, least]);
                self.apply(Function::Min, &[raised, most])
            }
            _ => self.narrow(value, element),
        }
    }

    /// A long integer as an `f64` that rounds to a half type as the integer itself does.
    fn sticky_double(&mut self, integer: ExprId) -> ExprId {
        use Function::{Abs, Add, Lt, Min, Mul, Sub};
        /// Every multiple of this that has 64 bits is exact in `f64`.
        const STEP: f64 = (1u64 << (64 - f64::MANTISSA_DIGITS)) as f64;
        const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        let ty = self.graph.exprs[integer].ty;
        let nearest = self.apply(Primitive::Convert(ComputeType::F64), &[integer]);
        if ty == ComputeType::I64
            && ComputeType::F64.counts(self.graph.exprs.interval(integer, &self.ranges))
        {
            return nearest;
        }
        // Anything between two even multiples of the step becomes the odd one, which is no tie.
        let [one, step, period] =
            [1.0, STEP, 2.0 * STEP].map(|value| self.graph.exprs.number(ty, value));
        let rest = self.apply(Primitive::Modulo, &[integer, period]);
        let even = self.apply(Sub, &[integer, rest]);
        let is_between = self.apply(Min, &[rest, one]);
        let raise = self.apply(Mul, &[is_between, step]);
        let odd = self.apply(Add, &[even, raise]);
        let odd = self.apply(Primitive::Convert(ComputeType::F64), &[odd]);
        let (size, limit) =
            (self.apply(Abs, &[nearest]), self.graph.exprs.number(ComputeType::F64, EXACT));
        let is_exact = self.apply(Lt, &[size, limit]);
        self.apply(Primitive::Select, &[is_exact, nearest, odd])
    }

    fn call(
        &mut self,
        callee: usize,
        arguments: &[NodeId],
        element: ElementType,
    ) -> Result<ExprId> {
        let types = arguments.iter().map(|&argument| self.bound.element(argument)).chain([element]);
        assert!(
            types.eq(self.bound.signature.callees[callee].iter().copied()),
            "a call has its function's types"
        );
        let mut children: Positions = smallvec::smallvec![self.taken];
        for &argument in arguments {
            children.push(self.lower(argument)?);
        }
        Ok(self.graph.exprs.intern(Kind::Call(callee, children), ComputeType::of(element)))
    }

    fn map(
        &mut self,
        function: Function,
        nodes: &[NodeId],
        element: ElementType,
    ) -> Result<ExprId> {
        use Function::*;
        assert!(nodes.len() == function.arity(), "a function has its arity");
        self.require_class(nodes[0], function.class(), function.name())?;
        if let Some(fused) = self.multiply_add(function, nodes, element)? {
            return Ok(fused);
        }
        let mut arguments: Positions = smallvec::smallvec![self.lower(nodes[0])?];
        if function == Div && element.is_half() {
            arguments[0] = self.unrounded_sum(nodes[0], arguments[0]);
        }
        for &node in &nodes[1..] {
            arguments.push(if matches!(function, And | Or) {
                self.branch(node, arguments[0], function == And)?
            } else {
                self.lower(node)?
            });
        }
        let (x, ty) = (arguments[0], self.graph.exprs[arguments[0]].ty);
        let y = arguments[arguments.len() - 1];
        let value = match function {
            _ if matches!(function.class(), Class::Bits | Class::Integer) => {
                return Ok(self.on_bits(function, [x, y], self.bound.element(nodes[0])));
            }
            Square => self.apply(Mul, &[x, x]),
            Pow | Powf => self.power(x, y),
            Powi => self.whole_power(x, y),
            Add | Sub | Mul | Div if ty != self.graph.exprs[y].ty => self.mixed(function, x, y),
            Abs if ty.is_complex() => {
                let halves = self.halves(x);
                self.apply(Hypot, &halves)
            }
            Exp if ty.is_complex() => self.complex_exp(x),
            Arg => {
                let [re, im] = self.halves(x);
                self.apply(Atan2, &[im, re])
            }
            Recip | Relu => {
                let constant =
                    self.graph.exprs.number(ty, if function == Recip { 1.0 } else { 0.0 });
                self.apply(if function == Recip { Div } else { Max }, &[constant, x])
            }
            Clamp => {
                let raised = self.apply(Max, &[arguments[1], x]);
                self.apply(Min, &[arguments[2], raised])
            }
            Conj if !ty.is_complex() => x,
            Re | Im => self.halves(x)[usize::from(function == Im)],
            _ => self.apply(function, &arguments),
        };
        // In generic code `abs` of a complex number is complex.
        let value = self.apply(Primitive::Convert(ComputeType::of(element)), &[value]);
        let stays_in_range = matches!(function, Min | Max | Clamp | Relu | Conj | Re | Im);
        Ok(if stays_in_range { value } else { self.narrow(value, element) })
    }

    /// The real and imaginary parts of any number.
    pub(super) fn halves(&mut self, number: ExprId) -> [ExprId; 2] {
        match self.graph.exprs[number].ty {
            ty if ty.is_complex() => {
                [Function::Re, Function::Im].map(|half| self.apply(half, &[number]))
            }
            ty => [number, self.graph.exprs.number(ty, 0.0)],
        }
    }

    /// Arithmetic on a complex number and a real one. The real one has no imaginary part, not one
    /// of 0, which an infinity would turn into NaN.
    fn mixed(&mut self, function: Function, a: ExprId, b: ExprId) -> ExprId {
        use Function::{Add, Complex, Div, Mul, Neg, Sub};
        let is_first = self.graph.exprs[a].ty.is_complex();
        let ([a_re, a_im], [b_re, b_im]) = (self.halves(a), self.halves(b));
        let im = match (function, is_first) {
            (Div, false) => return self.promoted(Div, a, b),
            (Add | Sub, true) => a_im,
            (Add, false) => b_im,
            (Sub, false) => self.apply(Neg, &[b_im]),
            (_, true) => self.apply(function, &[a_im, b]),
            (_, false) => self.apply(Mul, &[a, b_im]),
        };
        let re = self.apply(function, &[a_re, b_re]);
        self.apply(Complex, &[re, im])
    }

    /// `function` of two numbers, of which one may be real and the other complex.
    pub(super) fn promoted(&mut self, function: Function, a: ExprId, b: ExprId) -> ExprId {
        let [first, second] = [a, b].map(|side| self.graph.exprs[side].ty);
        let ty = if second.is_complex() { second } else { first };
        let sides = [a, b].map(|side| self.apply(Primitive::Convert(ty), &[side]));
        self.apply(function, &sides)
    }

    /// A sum of halves as it was accumulated, since it may overflow where its quotient does not.
    fn unrounded_sum(&self, node: NodeId, value: ExprId) -> ExprId {
        match (&self.source.block.node(node).op, &self.graph.exprs[value].kind) {
            (Op::Reduce { reducer: Reducer::Sum, .. }, Kind::Apply(Primitive::Narrow(_), wide)) => {
                wide[0]
            }
            _ => value,
        }
    }

    /// Fuses a product only where it is written in the sum, so that a `let` keeps its rounding.
    fn multiply_add(
        &mut self,
        function: Function,
        nodes: &[NodeId],
        element: ElementType,
    ) -> Result<Option<ExprId>> {
        if !matches!(
            (function, element),
            (Function::Add | Function::Sub, ElementType::F32 | ElementType::F64)
        ) {
            return Ok(None);
        }
        let block = &self.source.block;
        let product = [1, 0].into_iter().find_map(|side| match &block.node(nodes[side]).op {
            Op::Map(Function::Mul | Function::Square, factors) => Some((side, factors)),
            _ => None,
        });
        let Some((side, factors)) = product else { return Ok(None) };
        let first = self.lower(factors[0])?;
        let second = factors.get(1).map_or(Ok(first), |&second| self.lower(second))?;
        let mut parts = [first, second, self.lower(nodes[1 - side])?];
        if function == Function::Sub {
            let count = |n: usize| self.graph.exprs[parts[n]].vars.len();
            let negated = if side == 0 { 2 } else { usize::from(count(1) < count(0)) };
            parts[negated] = self.apply(Function::Neg, &[parts[negated]]);
        }
        Ok(Some(self.apply(Primitive::MulAdd, &parts)))
    }
}

/// `integer` rounded to odd, so that rounding it again to a half is the same as rounding once.
fn sticky_integer(integer: i128) -> f64 {
    let size = integer.unsigned_abs();
    let dropped = (u128::BITS - size.leading_zeros()).saturating_sub(f64::MANTISSA_DIGITS);
    let odd = (size >> dropped | u128::from(size.trailing_zeros() < dropped)) << dropped;
    (odd as f64).copysign(integer as f64)
}
