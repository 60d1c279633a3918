//! Loads and stores of any type, in terms of those of one vector.

use indicial_ir::ElementType;
use smallvec::smallvec;

use super::{Binary, Op, Parts, Place, Progress, Section, Value, convert, integers};
use crate::graph::ComputeType;
use crate::math::{Comparison, Real};

impl<A: Place> Section<A> {
    /// The tail's mask, if an access of this type cannot use it as it is.
    fn narrowed_tail(&self, ty: ComputeType) -> Option<Value<'_, A>> {
        (self.is_tail.get() && self.narrows_masks(ty)).then(|| self.tail().mask_for(ty))
    }

    pub fn tail(&self) -> Value<'_, A> {
        self.push(Op::Tail, ComputeType::Bool, &[])
    }

    /// The tail's mask for one of the two vectors that complex numbers of the widest type fill.
    fn doubled_tail(&self, is_second: bool) -> Option<Value<'_, A>> {
        self.is_tail.get().then(|| {
            let ty = if self.widest == 4 { ComputeType::I32 } else { ComputeType::I64 };
            let inside = Value::select(self.tail(), self.number(ty, -1.0), self.number(ty, 0.0));
            self.zipped([inside; 2], is_second).is(Comparison::Less, self.number(ty, 0.0))
        })
    }

    fn zipped<'a>(&self, mut both: [Value<'a, A>; 2], is_second: bool) -> Value<'a, A> {
        if self.features.zips_in_halves {
            both = both.map(|own| own.with(Op::Spread, &[]));
        }
        both[0].with(Op::Zip(is_second), &both[1..])
    }

    /// Contiguous lanes.
    pub fn load(&self, at: A, ty: ComputeType) -> Parts<'_, A> {
        let vectors = match ty.real() {
            real if real == ty => {
                return smallvec![self.push(Op::Load(at), ty, self.narrowed_tail(ty).as_slice())];
            }
            real if real.bytes() < self.widest => {
                [self.push(Op::Load(at), ComputeType::F64, &[]).bits_as(real); 2]
            }
            real => [false, true].map(|is_second| {
                let at = at.further(usize::from(is_second) * self.vector_bytes);
                self.push(Op::Load(at), real, self.doubled_tail(is_second).as_slice())
            }),
        };
        [false, true].map(|is_odd| vectors[0].with(Op::Unzip(is_odd), &vectors[1..])).into()
    }

    pub fn store(&self, at: A, value: &[Value<'_, A>]) {
        match *value {
            [mask] if mask.ty == ComputeType::Bool && !self.features.has_masks => {
                convert::convert(mask, ComputeType::I32).with(Op::StoreBytes(at), &[]);
            }
            [real] => _ = real.with(Op::Store(at), self.narrowed_tail(real.ty).as_slice()),
            [re, im] if re.ty.bytes() < self.widest => {
                self.zipped([re, im], false).bits_as(ComputeType::F64).with(Op::Store(at), &[]);
            }
            _ => {
                for is_second in [false, true] {
                    let at = at.further(usize::from(is_second) * self.vector_bytes);
                    let vector = self.zipped([value[0], value[1]], is_second);
                    vector.with(Op::Store(at), self.doubled_tail(is_second).as_slice());
                }
            }
        }
    }

    /// One element, in every lane.
    pub fn splat(&self, at: A, ty: ComputeType) -> Parts<'_, A> {
        let part =
            |n: usize| self.push(Op::Splat(at.further(n * ty.real().bytes())), ty.real(), &[]);
        (0..ty.parts()).map(part).collect()
    }

    pub fn store_first(&self, at: A, value: &[Value<'_, A>]) {
        for (n, part) in value.iter().enumerate() {
            part.with(Op::StoreFirst(at.further(n * part.ty.bytes())), &[]);
        }
    }

    /// A slot's `progress` at the first lane, plus its step for each later one.
    pub fn count(&self, slot: A, progress: Progress, ty: ComputeType) -> Value<'_, A> {
        let [start, step] =
            [progress, Progress::Step].map(|own| self.push(Op::Count(slot, own), ty, &[]));
        let lanes = self.push(Op::Iota, ty, &[]);
        if ty.is_float() {
            lanes.mul_add(step, start)
        } else {
            integers::product(lanes, step).add_bits(start)
        }
    }

    /// The elements at `offsets` from a `row`, whose first is always safe to read.
    pub fn gather<'a>(
        &'a self,
        row: A,
        mut offsets: Value<'a, A>,
        element: ElementType,
    ) -> Option<Parts<'a, A>> {
        if self.is_tail.get() {
            offsets = Value::select(self.tail(), offsets, offsets.pattern(0));
        }
        let read = |further: usize, element: ElementType, ty: ComputeType| {
            let start = self.push(Op::Pointer(row.further(further)), ComputeType::I64, &[]);
            offsets.binary(Binary::AddBits, start).giving(ty, Op::Gather(element), &[])
        };
        let (ty, part) = (ComputeType::of(element).real(), element.real());
        Some(match element {
            ElementType::F16 => return None,
            ElementType::Bf16 => {
                smallvec![read(0, ElementType::U16, ty).with(Op::ShiftUp(16), &[])]
            }
            ElementType::Bool => {
                let byte = read(0, ElementType::U8, ComputeType::I32);
                smallvec![byte.pattern(0).is(Comparison::Less, byte)]
            }
            _ => (0..ComputeType::of(element).parts())
                .map(|n| read(n * part.bytes(), part, ty))
                .collect(),
        })
    }
}
