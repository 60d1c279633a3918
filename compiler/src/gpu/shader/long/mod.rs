//! Rewrites a shader for a device that has no 64-bit integers, as DirectX 12 has none without DXC.
//!
//! Each becomes two words, which lie in memory as it would. Most indices are 32 bits already.

mod pair;

use rustc_hash::FxHashMap;

use self::pair::Pair;
use super::{Binary, Binding, Builder, Id, Matrices, Op, PACK, Shader, Statement, Ty, Unary, Val};

fn is_long(ty: Ty) -> bool {
    matches!(ty, Ty::I64 | Ty::U64)
}

#[derive(Clone, Copy)]
enum Held<'b> {
    Short(Val<'b>),
    /// With whether it is signed. For a pack, the two packs of its words.
    Long(Pair<'b>, bool),
}

struct Rewriting<'b> {
    old: &'b Shader,
    builder: &'b Builder,
    values: FxHashMap<Id, Held<'b>>,
}

pub fn in_words(old: &Shader) -> Shader {
    let short = |ty: Ty| if is_long(ty) { Ty::U32 } else { ty };
    let builder = Builder::declaring(Shader {
        bindings: old.bindings.iter().map(|own| Binding { ty: short(own.ty), ..*own }).collect(),
        shared: old
            .shared
            .iter()
            .map(|&(ty, length)| (short(ty), length << usize::from(is_long(ty))))
            .collect(),
        // Each is followed, this many places later, by room for its high word.
        variables: old
            .variables
            .iter()
            .map(|&ty| short(ty))
            .chain(old.variables.iter().map(|_| Ty::U32))
            .collect(),
        sums: old.sums.clone(),
        parameters: old.parameters,
        ..Shader::default()
    });
    Rewriting { old, builder: &builder, values: FxHashMap::default() }.block(&old.body);
    builder.finish(old.name).shader
}

impl<'b> Rewriting<'b> {
    fn short(&self, id: Id) -> Val<'b> {
        let Held::Short(value) = self.values[&id] else { unreachable!("it has 32 bits") };
        value
    }

    fn long(&self, id: Id) -> Pair<'b> {
        let Held::Long(pair, _) = self.values[&id] else { unreachable!("it has 64 bits") };
        pair
    }

    fn words(&self, id: Id) -> Vec<Id> {
        match self.values[&id] {
            Held::Short(value) => vec![value.id],
            Held::Long(pair, _) => vec![pair.low.id, pair.high.id],
        }
    }

    fn matrices(&self, old: &Matrices) -> Matrices {
        Matrices { offsets: old.offsets.iter().map(|&id| self.short(id).id).collect(), ..*old }
    }

    fn block(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Statement) {
        let builder = self.builder;
        match statement {
            Statement::Let(id, ty, op) => {
                let held = match is_long(*ty) {
                    true => Held::Long(self.long_value(*op, ty.is_signed()), ty.is_signed()),
                    false => Held::Short(self.short_value(*ty, *op)),
                };
                self.values.insert(*id, held);
            }
            Statement::Set(variable, value) => {
                for (n, word) in self.words(*value).into_iter().enumerate() {
                    builder.push(Statement::Set(variable + n * self.old.variables.len(), word));
                }
            }
            Statement::Store(memory, at, values) => {
                let words: Vec<_> = values.iter().flat_map(|&id| self.words(id)).collect();
                for (n, part) in words.chunks(values.len()).enumerate() {
                    let at = self.short(*at) * (words.len() / values.len()) + n;
                    builder.push(Statement::Store(*memory, at.id, part.to_vec()));
                }
            }
            Statement::If(test, body) => builder.when(self.short(*test), || self.block(body)),
            Statement::For(counter, end, body) => builder.count(self.short(*end), 1, |own| {
                self.values.insert(*counter, Held::Short(own));
                self.block(body);
            }),
            Statement::Loop(body) => {
                builder.push(Statement::Loop(builder.block(Some([1, 1]), || self.block(body))))
            }
            &Statement::AddProducts { first_sum, factor, ref matrices } => {
                let matrices = matrices.each_ref().map(|own| self.matrices(own));
                builder.push(Statement::AddProducts { first_sum, factor, matrices });
            }
            Statement::StoreSums { first_sum, to } => {
                builder.push(Statement::StoreSums { first_sum: *first_sum, to: self.matrices(to) })
            }
            Statement::Break | Statement::Barrier | Statement::ClearSum(_) => {
                builder.push(statement.clone())
            }
        }
    }

    fn short_value(&self, ty: Ty, op: Op) -> Val<'b> {
        let new = |id: Id| self.short(id).id;
        let op = match op {
            Op::Unary(op, input) => match self.values[&input] {
                Held::Long(pair, is_signed) if ty.is_float() => {
                    return pair.to_float(is_signed).cast(ty);
                }
                Held::Long(pair, _) => return pair.low.cast(ty),
                Held::Short(input) => Op::Unary(op, input.id),
            },
            Op::Binary(op, a, b) => match self.values[&a] {
                Held::Long(pair, is_signed) => return pair.compare(op, self.long(b), is_signed),
                Held::Short(a) => Op::Binary(op, a.id, new(b)),
            },
            Op::MulAdd(a, b, c) => Op::MulAdd(new(a), new(b), new(c)),
            Op::Select(test, yes, no) => Op::Select(new(test), new(yes), new(no)),
            Op::Load(memory, at) => Op::Load(memory, new(at)),
            Op::Lane(pack, lane) => Op::Lane(new(pack), lane),
            Op::Shuffle(value, bit) => Op::Shuffle(new(value), bit),
            Op::Atomic { kind, binding, index, value } => {
                Op::Atomic { kind, binding, index: new(index), value: new(value) }
            }
            Op::Constant(_) | Op::Parameter(_) | Op::Thread | Op::Cube | Op::Get(_) => op,
        };
        self.builder.emit(ty, op)
    }

    fn long_value(&self, op: Op, is_signed: bool) -> Pair<'b> {
        let emit = |op: Op| self.builder.emit(Ty::U32, op);
        match op {
            Op::Constant(bits) => {
                Pair::of(|word| self.builder.constant(Ty::U32, bits >> (32 * word)))
            }
            Op::Unary(Unary::Cast, input) => match self.values[&input] {
                Held::Short(value) => Pair::from(value),
                Held::Long(pair, _) => pair,
            },
            Op::Binary(Binary::Shl, a, count) => self.long(a).shifted_left(self.short(count)),
            Op::Binary(Binary::Shr, a, count) => {
                self.long(a).shifted_right(self.short(count), is_signed)
            }
            Op::Binary(op, a, b) => self.long(a).binary(op, self.long(b), is_signed),
            Op::Select(test, yes, no) => self.long(yes).or_else(self.short(test), self.long(no)),
            Op::Load(memory, at) => {
                Pair::of(|word| emit(Op::Load(memory, (self.short(at) * 2 + word).id)))
            }
            Op::Lane(packs, lane) => Pair::of(|word| {
                emit(Op::Lane(self.long(packs).words()[2 * lane / PACK].id, 2 * lane % PACK + word))
            }),
            Op::Get(variable) => {
                Pair::of(|word| emit(Op::Get(variable + word * self.old.variables.len())))
            }
            _ => unreachable!("{op:?} gives no integer of 64 bits, without `f64`"),
        }
    }
}
