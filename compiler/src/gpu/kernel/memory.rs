//! Loads and stores. Every address that they form is inside its buffer.

use indicial_ir::ElementType;

use super::emitter::{Emitter, Evaluation, Point};
use crate::gpu::limits::widened;
use crate::gpu::scalar::{Number, narrow_integer};
use crate::gpu::shader::{PACK, Parameter, Role, Ty, Val};
use crate::graph::{ExprId, Home, ValueId};

pub struct Address<'k> {
    /// In elements.
    pub index: Val<'k>,
    /// The pack that holds it and its lane there, if neighbouring points have the other lanes.
    pack: Option<(Val<'k>, usize)>,
}

impl<'k> Address<'k> {
    pub fn of(index: Val<'k>) -> Self {
        Self { index, pack: None }
    }
}

impl<'k> Evaluation<'_, 'k> {
    pub fn address(&mut self, value: ValueId, positions: &[ExprId]) -> Address<'k> {
        let (emitter, point) = (self.emitter, self.point);
        let pattern = emitter.planner.pattern(value, positions, &emitter.group.ranges);
        let storage = emitter.planner.graph.storage(value).get();
        let step = |stride: i64| emitter.integer(Role::Stride(storage), Ty::U32, stride);
        let moving = || {
            pattern.affine.strides.iter().copied().enumerate().filter(|&(_, stride)| stride != 0)
        };

        let gathered = |var| {
            pattern.gathers.iter().any(|gather| emitter.exprs[gather.position].vars.contains(var))
        };
        let packed = moving().find(|&(var, stride)| {
            stride == 1 && point.coordinate(var).lane.is_some() && !gathered(var)
        });
        let others = moving().filter(|&other| Some(other) != packed);
        let steps = others
            .clone()
            .map(|(_, stride)| stride)
            .chain(pattern.gathers.iter().map(|gather| gather.stride))
            .chain(pattern.shifts.iter().map(|shift| shift.1));
        let is_aligned = steps.chain([pattern.affine.offset]).all(|step| step % PACK as i64 == 0);

        let mut first = emitter.integer(Role::Offset(storage), Ty::U32, pattern.affine.offset);
        for (var, stride) in others {
            first = first + point.coordinate(var).value() * step(stride);
        }
        for &(parameter, stride) in &pattern.shifts {
            first = first + emitter.step(parameter, Ty::U32) * step(stride);
        }
        for gather in &pattern.gathers {
            let position = self.value(gather.position).re;
            let last = emitter.given(
                Role::Size,
                position.ty,
                gather.length.min(if position.ty == Ty::I32 { 1 << 31 } else { usize::MAX }) as u64
                    - 1,
            );
            first = first + position.min(last).max(0).cast(Ty::U32) * step(gather.stride);
        }
        let Some(along) = packed.map(|(var, _)| point.coordinate(var)) else {
            return Address::of(first);
        };
        let may_pack = emitter.may_pack
            && is_aligned
            && !emitter.planner.graph.value(value).element.is_complex();
        let pack =
            along.lane.filter(|_| may_pack).map(|lane| ((first + along.first).split(PACK).0, lane));
        Address { index: first + along.value(), pack }
    }

    pub fn load(&mut self, value: ValueId, positions: &[ExprId]) -> Number<'k> {
        let (builder, planner) = (self.emitter.builder, self.emitter.planner);
        let (element, home) = (planner.graph.value(value).element, planner.graph.value(value).home);
        let stored = match home {
            Home::Operand(operand) if planner.layout(value).is_parameter => {
                let ty = widened(element);
                Number::of(element.is_complex(), |part| {
                    builder.of_words(ty, |word| {
                        builder.parameter(
                            Role::Number,
                            Parameter::Scalar { operand, word: part * ty.bytes() / 4 + word },
                        )
                    })
                })
            }
            _ => {
                let address = self.address(value, positions);
                self.emitter.get(value, &address)
            }
        };
        stored.map(|part| as_computed(element, part))
    }
}

/// An element as it is stored, in its compute type. An atomic sum may have overflowed a short integer.
pub fn as_computed(element: ElementType, stored: Val<'_>) -> Val<'_> {
    match element {
        ElementType::Bool => stored.cast(Ty::Bool),
        _ if element.is_half() => stored.cast(Ty::F32),
        _ if stored.ty.is_float() || stored.ty.bytes() == 8 || element == ElementType::I32 => {
            stored
        }
        _ => narrow_integer(stored, element),
    }
}

impl<'k> Emitter<'k> {
    /// The index of each part of an element.
    fn parts(&self, value: ValueId, index: Val<'k>) -> Number<'k> {
        let is_complex = self.planner.graph.value(value).element.is_complex();
        Number::of(is_complex, |part| if is_complex { index * 2 + part } else { index })
    }

    /// An element as it is stored.
    pub fn get(&self, value: ValueId, address: &Address<'k>) -> Number<'k> {
        match address.pack {
            Some((pack, lane)) => Number::real(self.fetch(value, pack, Some(lane))),
            None => self.parts(value, address.index).map(|index| self.fetch(value, index, None)),
        }
    }

    pub fn set(&self, value: ValueId, index: Val<'k>, number: Number<'k>) {
        self.parts(value, index).zip(number, |index, part| self.put(value, index, &[part]));
    }

    /// Where a point writes the root.
    pub fn target(&self, point: &Point<'k>) -> Address<'k> {
        self.at(point).address(self.group.root, &self.group.target)
    }

    /// Stores the members that are needed after the kernel, which the point knows, if it is real.
    pub fn store_members(&self, point: &Point<'k>) {
        for member in self.group.members.iter().filter(|own| self.group.stored.contains(&own.value))
        {
            let mut at = self.at(point);
            let address = at.address(member.value, self.exprs[member.load].kind.children());
            let value = at.value(member.load);
            self.builder.when(point.is_real, || self.set(member.value, address.index, value));
        }
    }

    /// Computes the root at each point, and stores it at the real ones.
    pub fn write(&self, points: &[Point<'k>]) {
        let root = self.group.root;
        for points in points.chunks(PACK) {
            let values: Vec<_> =
                points.iter().map(|point| self.evaluate(point, self.group.body)).collect();
            let addresses: Vec<_> = points.iter().map(|point| self.target(point)).collect();
            let fills = |(pack, _): &(Val<'k>, usize)| {
                addresses
                    .iter()
                    .map(|address| address.pack.map(|(pack, lane)| (pack.id, lane)))
                    .eq((0..PACK).map(|lane| Some((pack.id, lane))))
            };
            if let Some((pack, _)) = addresses[0].pack.filter(fills) {
                let lanes: Vec<_> = values.iter().map(|value| value.re).collect();
                self.builder.when(points[0].is_real, || self.put(root, pack, &lanes));
                continue;
            }
            for ((point, address), value) in points.iter().zip(addresses).zip(values) {
                self.builder.when(point.is_real, || self.set(root, address.index, value));
            }
        }
    }
}
