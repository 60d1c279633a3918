//! Dot products of words, the tables that decode them, and the loads that take blocks of them apart.

use super::{Binary, Op, Place, Section, Value};
use crate::cpu::program::{Interleaving, TABLE_LENGTH};
use crate::graph::{ComputeType, Dot, WORD_BYTES};
use crate::math::{Comparison, Real};

/// Gives nothing if the machine has no instructions for it.
pub fn dot<'a, A: Copy>(
    dot: Dot,
    [a, b]: [Value<'a, A>; 2],
    total: Option<Value<'a, A>>,
) -> Option<Value<'a, A>> {
    let features = a.section.features;
    let products = match dot {
        _ if features.dots.contains(dot) => {
            return Some(a.with(Op::DotAdd(dot), &[b, total.unwrap_or_else(|| a.pattern(0))]));
        }
        Dot::Shorts if features.multiplies_pairs => a.binary(Binary::MulShorts, b),
        Dot::SmallBytes if features.multiplies_pairs => {
            a.binary(Binary::MulBytes, b).binary(Binary::MulShorts, a.pattern(0x0001_0001))
        }
        _ => return None,
    };
    Some(total.map_or(products, |total| products.add_bits(total)))
}

pub fn join_halves<'a, A: Copy>(low: Value<'a, A>, high: Value<'a, A>) -> Value<'a, A> {
    low.with(Op::ShiftDown(16), &[]).binary(Binary::Or, high)
}

/// Four words that are each the same in all lanes, in turn.
pub fn byte_table<'a, A: Copy>([first, second, third, fourth]: [Value<'a, A>; 4]) -> Value<'a, A> {
    let zip = |a: Value<'a, A>, b| a.with(Op::Zip(false), &[b]);
    zip(zip(first, third), zip(second, fourth))
}

impl<A: Place> Section<A> {
    /// The entries of a `table` that the low four bits of each code choose.
    pub fn look_up<'a>(&'a self, table: A, codes: Value<'a, A>, ty: ComputeType) -> Value<'a, A> {
        if !self.features.chooses || self.widest != WORD_BYTES {
            let offsets =
                codes.and_bits(codes.pattern(TABLE_LENGTH as u64 - 1)).with(Op::ShiftUp(2), &[]);
            return self.gather(table, offsets, ty.element())[0];
        }
        let from = |at: A| codes.giving(ty, Op::Binary(Binary::Choose), &[self.load_whole(at, ty)]);
        if self.vector_bytes == TABLE_LENGTH * WORD_BYTES {
            return from(table);
        }
        // A mask without a register of its own is the sign of each lane.
        let is_high = codes.with(Op::ShiftUp(28), &[]).bits_as(ComputeType::Bool);
        Value::select(is_high, from(table.further(self.vector_bytes)), from(table))
    }

    /// For each place in a block, that word of every lane's. The first block starts `at`.
    pub fn load_interleaved(
        &self,
        at: A,
        blocks: Interleaving,
        ty: ComputeType,
    ) -> Vec<Value<'_, A>> {
        let width = self.vector_bytes / WORD_BYTES;
        if self.widest != WORD_BYTES {
            let stride = (blocks.words * WORD_BYTES).ilog2() as u8;
            let offsets = self.push(Op::Iota, ComputeType::I32, &[]).with(Op::ShiftUp(stride), &[]);
            let each = (0..blocks.words)
                .map(|place| self.gather(at.further(place * WORD_BYTES), offsets, ty.element())[0]);
            return each.collect();
        }
        let words =
            blocks.words * if self.is_tail.get() { (blocks.lanes % width).max(1) } else { width };
        let vectors = (0..words).step_by(width).map(|start| {
            let at = at.further(start * WORD_BYTES);
            if start + width <= words {
                return self.load_whole(at, ty);
            }
            let count = self.number(ComputeType::I32, (words - start) as f64);
            let is_inside = self.push(Op::Iota, ComputeType::I32, &[]).is(Comparison::Less, count);
            self.push(Op::Load(at), ty, &[is_inside])
        });
        unzipped(vectors.collect(), blocks.words)
    }
}

/// Takes every so many `ways` of the lanes of the `vectors`, which may stop short.
fn unzipped<A: Copy>(vectors: Vec<Value<'_, A>>, ways: usize) -> Vec<Value<'_, A>> {
    if ways == 1 {
        return vectors;
    }
    let pairs = vectors.chunks(2).map(|pair| {
        [false, true].map(|is_odd| pair[0].with(Op::Unzip(is_odd), &pair[pair.len() - 1..]))
    });
    let (even, odd) = pairs.map(<(_, _)>::from).unzip();
    let [even, odd] = [even, odd].map(|half| unzipped(half, ways / 2));
    even.into_iter().zip(odd).flat_map(<[_; 2]>::from).collect()
}
