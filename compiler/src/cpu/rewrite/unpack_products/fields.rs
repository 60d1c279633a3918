//! Computes an integer at the few values of one variable all at once, as the fields of a word.
//!
//! Shifts, masks and small tables work on the whole word. Anything else is computed field by field.

use indicial_ir::Function::{Add, BitAnd, BitOr, BitXor, Shl, Shr};
use indicial_ir::{Function, TensorId};

use super::integers::{bits, fits_signed};
use crate::cpu::program::TABLE_LENGTH;
use crate::graph::ComputeType::{I32, U32};
use crate::graph::{
    Affine, ExprId, Graph, Kind, Primitive, Range, Var, VarSet, WORD_BYTES, ranges_of,
};

pub struct Fields<'a> {
    pub graph: &'a mut Graph,
    pub ranges: &'a [Range],
    /// It numbers the fields.
    pub var: Var,
    pub statement: TensorId,
}

/// A word in which so many low bits of each field are right. The others may be anything.
#[derive(Clone, Copy)]
struct Partial {
    word: ExprId,
    bits: u32,
}

/// For a load from a small table: the axis that its code chooses along, and that code.
pub fn table_code(graph: &Graph, load: ExprId) -> Option<(usize, ExprId)> {
    let (exprs, Kind::Load(_, at)) = (&graph.exprs, &graph.exprs[load].kind) else { return None };
    let mut moving = (0..at.len()).filter(|&axis| !exprs[at[axis]].vars.is_empty());
    let (Some(axis), None) = (moving.next(), moving.next()) else { return None };
    let code = Some(exprs.unextended(at[axis])).filter(|&code| code != at[axis])?;
    let (least, most) = exprs.interval(code, &[]);
    (least >= 0 && most < TABLE_LENGTH as i128).then_some((axis, code))
}

/// The entry of that table at another `position`, or the nearest.
pub fn table_entry(graph: &mut Graph, load: ExprId, axis: usize, position: ExprId) -> ExprId {
    let Kind::Load(table, mut at) = graph.exprs[load].kind.clone() else {
        unreachable!("it is a load")
    };
    at[axis] = position;
    graph.load(table, at)
}

impl Fields<'_> {
    fn width(&self) -> u32 {
        u32::BITS / self.ranges[self.var].len() as u32
    }

    fn with(&mut self, function: Function, word: ExprId, constant: i64) -> ExprId {
        self.graph.exprs.apply_to(function, word, constant, self.ranges)
    }

    /// The word that has the low bits of `constant` in each field.
    pub fn repeated(&self, constant: i64) -> i64 {
        let mask = (1 << self.width()) - 1;
        (constant & mask) * (i64::from(u32::MAX) / mask)
    }

    fn with_each(&mut self, function: Function, word: ExprId, constant: i64) -> ExprId {
        self.with(function, word, self.repeated(constant))
    }

    fn as_word(&mut self, id: ExprId) -> ExprId {
        self.graph.exprs.apply(Primitive::Convert(I32), &[id], self.ranges)
    }

    fn each(&mut self, id: ExprId) -> Vec<ExprId> {
        self.graph.exprs.at_each_point(id, VarSet::from_iter([self.var]), self.ranges)
    }

    /// Fields without a sign, and the bias that `id` has beyond them.
    pub fn unsigned(&mut self, id: ExprId) -> (ExprId, i64) {
        let (needed, has_sign) = bits(&self.graph.exprs, id);
        let sign = if has_sign { 1 << (needed - 1) } else { 0 };
        let Some(Partial { mut word, bits }) = self.at_once(id).filter(|own| own.bits >= needed)
        else {
            // With its bias each field is positive, so a sum of them needs no masks.
            let word = self.joined(id, Add);
            return (if has_sign { self.with_each(Add, word, sign) } else { word }, -sign);
        };
        if has_sign {
            word = self.with_each(BitXor, word, sign);
        }
        if needed < self.width() && (has_sign || bits < self.width()) {
            word = self.with_each(BitAnd, word, (1 << needed) - 1);
        }
        (word, -sign)
    }

    /// Likewise with a sign. If `is_bias_costly`, there is none unless the fields need it.
    pub fn signed(&mut self, id: ExprId, is_bias_costly: bool) -> (ExprId, i64) {
        let (width, (needed, has_sign)) = (self.width(), bits(&self.graph.exprs, id));
        let partial = self.at_least(id, if is_bias_costly && has_sign { width } else { needed });
        if !fits_signed(&self.graph.exprs, id, width) {
            (self.with_each(BitXor, partial.word, 1 << (width - 1)), 1 << (width - 1))
        } else if partial.bits == width {
            (partial.word, 0)
        } else {
            self.unsigned(id)
        }
    }

    /// The same for two `bf16`s.
    pub fn halves(&mut self, id: ExprId) -> ExprId {
        let both = self.each(id);
        self.graph.exprs.apply(Primitive::JoinHalves, &both, self.ranges)
    }

    fn at_least(&mut self, id: ExprId, bits: u32) -> Partial {
        self.at_once(id).filter(|own| own.bits >= bits).unwrap_or_else(|| self.one_by_one(id))
    }

    fn one_by_one(&mut self, id: ExprId) -> Partial {
        Partial { word: self.joined(id, BitOr), bits: self.width() }
    }

    /// The fields, each shifted to its place. For `BitOr` they are cut to their width first.
    fn joined(&mut self, id: ExprId, join: Function) -> ExprId {
        let (width, id) = (self.width(), self.as_word(id));
        let mut each = self.each(id);
        let last = each.len() - 1;
        for (number, field) in each.iter_mut().enumerate() {
            let own = if number < last && join == BitOr {
                self.with(BitAnd, *field, (1 << width) - 1)
            } else {
                *field
            };
            *field = self.with(Shl, own, number as i64 * i64::from(width));
        }
        let word = each
            .into_iter()
            .reduce(|low, high| self.graph.exprs.apply(join, &[low, high], self.ranges));
        word.expect("there is a field")
    }

    fn at_once(&mut self, id: ExprId) -> Option<Partial> {
        let (exprs, width) = (&self.graph.exprs, self.width());
        if let Some(constant) = exprs.as_whole(id) {
            let word = self.repeated(constant as i64).into();
            return Some(Partial { word: self.graph.exprs.wrapped(I32, word), bits: width });
        }
        let Kind::Apply(primitive, sides) = exprs[id].kind.clone() else {
            return self.looked_up(id);
        };
        let (a, b) = (sides[0], sides[sides.len() - 1]);
        let constant = exprs.as_whole(b).map(|constant| constant as i64);
        let function = match primitive {
            _ if !matches!(exprs[a].ty, I32 | U32) => return None,
            Primitive::Convert(_) => return self.at_once(a),
            Primitive::Narrow(element) => {
                let inner = self.at_least(a, 1);
                return Some(Partial { bits: inner.bits.min(8 * element.bytes() as u32), ..inner });
            }
            Primitive::Function(Shr) if !exprs[a].vars.contains(self.var) => {
                return self.shifted_out(a, b);
            }
            Primitive::Function(function @ (Shl | Shr | BitAnd | BitOr | BitXor)) => function,
            _ => return None,
        };
        let Partial { word, bits } = self.at_least(a, 1);
        Some(match (function, constant) {
            (Shr, Some(by)) => {
                Partial { word: self.with(Shr, word, by), bits: bits.checked_sub(by as u32)? }
            }
            (Shl, Some(by)) => {
                let shifted = self.with(Shl, word, by);
                Partial {
                    word: self.with_each(BitAnd, shifted, -1 << by),
                    bits: width.min(bits + by as u32),
                }
            }
            (Shl | Shr, None) => return None,
            (BitAnd, Some(mask @ 0..)) if mask >> bits == 0 => {
                Partial { word: self.with_each(BitAnd, word, mask), bits: width }
            }
            _ => {
                let other = self.at_least(b, 1);
                let word = self.graph.exprs.apply(function, &[word, other.word], self.ranges);
                Partial { word, bits: bits.min(other.bits) }
            }
        })
    }

    /// If each field is shifted out of one word by a field's width more than the one before.
    fn shifted_out(&mut self, word: ExprId, amount: ExprId) -> Option<Partial> {
        let (width, amounts) = (i128::from(self.width()), self.each(amount));
        let first = self.graph.exprs.as_whole(amounts[0]).filter(|&first| first < width)?;
        let is_even =
            |(&amount, field)| self.graph.exprs.as_whole(amount) == Some(first + field * width);
        amounts.iter().zip(0i128..).all(is_even).then(|| {
            let word = self.as_word(word);
            Partial { word: self.with(Shr, word, first as i64), bits: (width - first) as u32 }
        })
    }

    fn looked_up(&mut self, load: ExprId) -> Option<Partial> {
        let (axis, code) = table_code(self.graph, load)?;
        let ranges = ranges_of(&[TABLE_LENGTH / WORD_BYTES, WORD_BYTES]);
        let position =
            self.graph.exprs.affine(Affine::new([(0, WORD_BYTES as i64), (1, 1)], 0), &ranges);
        let entry = table_entry(self.graph, load, axis, position);
        let mut table =
            Fields { graph: self.graph, ranges: &ranges, var: 1, statement: self.statement };
        let words = table.one_by_one(entry).word;
        let words = self.graph.store(&ranges, words, self.statement);
        let mut arguments = self.graph.exprs.at_each_point(words, VarSet::from_iter([0]), &ranges);
        arguments.insert(0, self.unsigned(code).0);
        let word = self.graph.exprs.apply(Primitive::LookUpBytes, &arguments, self.ranges);
        Some(Partial { word, bits: u8::BITS })
    }
}
