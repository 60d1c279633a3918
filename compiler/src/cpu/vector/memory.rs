//! Loads and stores of any type, in terms of those of one vector.

use indicial_ir::ElementType;
use smallvec::smallvec;

use super::{Op, Parts, Place, Progress, Section, Value, convert, integers};
use crate::cpu::program::{Picks, Short};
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

    /// Whether the tail's complex numbers of the widest type fill just one vector, and so need no mask.
    fn has_one_vector_of_pairs(&self) -> bool {
        self.is_tail.get() && self.tail_lanes == Some(self.vector_bytes / self.widest / 2)
    }

    fn outside_tail<R>(&self, record: impl FnOnce() -> R) -> R {
        let is_tail = self.is_tail.replace(false);
        let recorded = record();
        self.is_tail.set(is_tail);
        recorded
    }

    /// A whole vector, in the tail too.
    pub(super) fn load_whole(&self, at: A, ty: ComputeType) -> Value<'_, A> {
        self.outside_tail(|| self.push(Op::Load(at), ty, &[]))
    }

    /// The tail's mask for one of the two vectors that complex numbers of the widest type fill.
    fn doubled_tail(&self, is_second: bool) -> Option<Value<'_, A>> {
        self.is_tail.get().then(|| {
            let ty = if self.widest == 4 { ComputeType::I32 } else { ComputeType::I64 };
            if let Some(lanes) = self.tail_lanes {
                let first = usize::from(is_second) * self.vector_bytes / self.widest;
                return self
                    .push(Op::Iota, ty, &[])
                    .is(Comparison::Less, self.number(ty, (2 * lanes) as f64 - first as f64));
            }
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
            ComputeType::Bool => {
                return smallvec![self.load_short(at, Short::contiguous(ElementType::Bool))];
            }
            real if real == ty => {
                return smallvec![self.push(Op::Load(at), ty, self.narrowed_tail(ty).as_slice())];
            }
            real if real.bytes() < self.widest => {
                [self.push(Op::Load(at), ComputeType::F64, &[]).bits_as(real); 2]
            }
            real if self.has_one_vector_of_pairs() => [self.load_whole(at, real); 2],
            real => [false, true].map(|is_second| {
                let at = at.further(usize::from(is_second) * self.vector_bytes);
                self.push(Op::Load(at), real, self.doubled_tail(is_second).as_slice())
            }),
        };
        [false, true].map(|is_odd| vectors[0].with(Op::Unzip(is_odd), &vectors[1..])).into()
    }

    /// Contiguous real lanes, which are all the same number of `bytes` from `at`.
    pub fn load_moved<'a>(&'a self, at: A, bytes: Value<'a, A>, ty: ComputeType) -> Value<'a, A> {
        bytes.giving(ty, Op::LoadMoved(at), self.narrowed_tail(ty).as_slice())
    }

    pub fn load_short(&self, at: A, Short { element, step }: Short) -> Value<'_, A> {
        let read = |element, ty| self.push(Op::LoadShort(at, Short { element, step }), ty, &[]);
        match element {
            ElementType::I8 | ElementType::I16 if step > 1 => {
                let bits = read(unsigned(element), ComputeType::I32);
                convert::narrow(bits, element).expect("it is a short integer")
            }
            _ => widened(element, read),
        }
    }

    /// Wraps or rounds `value` to a short `element`.
    pub fn store_short(&self, at: A, mut value: Value<'_, A>, element: ElementType) {
        if element == ElementType::Bf16 {
            value = convert::narrow(value, element)
                .expect("it is an `f32`")
                .with(Op::ShiftDown(16), &[]);
        }
        let packed = if element == ElementType::F16 { element } else { unsigned(element) };
        value.with(Op::Pack(packed), &[]).with(Op::StoreShort(at, packed), &[]);
    }

    /// Lane by lane.
    pub fn pick(&self, row: A, picks: Picks, ty: ComputeType) -> Parts<'_, A> {
        let part =
            |n: usize| self.push(Op::Pick(row, picks.of_part(n, ty.parts())), ty.real(), &[]);
        (0..ty.parts()).map(part).collect()
    }

    /// The vectors that hold so many `bytes` of a row, for [`Self::pick_from`].
    pub fn window(&self, row: A, bytes: usize, ty: ComputeType) -> Vec<Value<'_, A>> {
        let vector = |start: usize| {
            let count = self.vector_bytes.min(bytes - start) / ty.real().bytes();
            self.push(Op::LoadFirst(row.further(start), count), ty.real(), &[])
        };
        (0..bytes).step_by(self.vector_bytes).map(vector).collect()
    }

    /// The picks from so many `bytes` into a `window`.
    pub fn pick_from<'a>(
        &self,
        window: &[Value<'a, A>],
        bytes: usize,
        picks: Picks,
        ty: ComputeType,
    ) -> Parts<'a, A> {
        let (unit, width) = (ty.real().bytes(), self.vector_bytes / ty.real().bytes());
        assert!(bytes.is_multiple_of(unit), "a neighbour is a whole number of lanes away");
        let part = |n: usize| {
            let picks = picks.of_part(n, ty.parts());
            let places = picks.offsets().iter().map(|&own| bytes / unit + usize::from(own));
            permuted(
                window,
                &places.map(|place| (place / width, (place % width) as u8)).collect::<Vec<_>>(),
                width as u8,
            )
        };
        (0..ty.parts()).map(part).collect()
    }

    pub fn store(&self, at: A, value: &[Value<'_, A>]) {
        match *value {
            [mask] if mask.ty == ComputeType::Bool => {
                self.store_short(at, convert::convert(mask, ComputeType::I32), ElementType::U8);
            }
            [real] => _ = real.with(Op::Store(at), self.narrowed_tail(real.ty).as_slice()),
            [re, im] if re.ty.bytes() < self.widest => {
                self.zipped([re, im], false).bits_as(ComputeType::F64).with(Op::Store(at), &[]);
            }
            _ if self.has_one_vector_of_pairs() => {
                self.outside_tail(|| {
                    self.zipped([value[0], value[1]], false).with(Op::Store(at), &[])
                });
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
    ) -> Parts<'a, A> {
        if self.is_tail.get() {
            offsets = Value::select(self.tail(), offsets, offsets.pattern(0));
        }
        let part = |n: usize| {
            let row = row.further(n * element.real().bytes());
            widened(element.real(), |element, ty| offsets.giving(ty, Op::Gather(row, element), &[]))
        };
        (0..ComputeType::of(element).parts()).map(part).collect()
    }
}

/// Each lane from its `places`: a vector, and a lane of that. One vector after another is merged in.
fn permuted<'a, A: Copy>(
    vectors: &[Value<'a, A>],
    places: &[(usize, u8)],
    width: u8,
) -> Value<'a, A> {
    let mut used =
        (0..vectors.len()).filter(|&vector| places.iter().any(|place| place.0 == vector));
    let first = used.next().expect("there is a lane");
    let mut sources: [u8; 16] =
        std::array::from_fn(|lane| places.get(lane).map_or(0, |place| place.1));
    let merged = used.fold(None, |merged: Option<Value<'a, A>>, vector| {
        for (source, place) in sources.iter_mut().zip(places).filter(|own| own.1.0 == vector) {
            *source = width + place.1;
        }
        let taken = std::mem::replace(&mut sources, std::array::from_fn(|lane| lane as u8 % width));
        Some(merged.unwrap_or(vectors[first]).with(Op::Permute(taken), &[vectors[vector]]))
    });
    match merged {
        Some(merged) => merged,
        None if places.iter().zip(0..).all(|(place, lane)| place.1 == lane) => vectors[first],
        None => vectors[first].with(Op::Permute(sources), &[vectors[first]]),
    }
}

/// The integer that holds the bits of a short element.
fn unsigned(element: ElementType) -> ElementType {
    if element.bytes() == 1 { ElementType::U8 } else { ElementType::U16 }
}

/// A real `element` in its compute type, from a `read` that takes no `bf16` or `bool`.
fn widened<'a, A: Copy>(
    element: ElementType,
    read: impl Fn(ElementType, ComputeType) -> Value<'a, A>,
) -> Value<'a, A> {
    match element {
        ElementType::Bf16 => read(ElementType::U16, ComputeType::F32).with(Op::ShiftUp(16), &[]),
        ElementType::Bool => {
            let byte = read(ElementType::U8, ComputeType::I32);
            byte.pattern(0).is(Comparison::Less, byte)
        }
        _ => read(element, ComputeType::of(element)),
    }
}
