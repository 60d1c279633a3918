//! Counts the bank conflicts of the tiles, from the addresses that each warp would form.

use std::collections::{BTreeSet, HashMap};

use indicial::__private::testing::shader::{
    Binary, Factor, Id, Memory, Op, Shader, Statement, THREADS, Unary,
};
use indicial::__private::testing::{limits, offline};

use crate::support::{gpu, run_each_form};

const BANKS: usize = 32;

/// A value in each thread, if it follows from the thread's number and from the turns of loops.
type Lanes = Vec<usize>;

struct Walk<'s> {
    shader: &'s Shader,
    /// Every loop is at this turn.
    turn: usize,
    values: HashMap<Id, Lanes>,
    /// The most turns that an access takes, and how many there are.
    worst: usize,
    accesses: usize,
}

impl Walk<'_> {
    fn value(&self, op: Op) -> Option<Lanes> {
        let each = |function: &dyn Fn(usize) -> Option<usize>| (0..THREADS).map(function).collect();
        match op {
            Op::Constant(bits) => Some(vec![bits as usize; THREADS]),
            Op::Thread => each(&Some),
            Op::Unary(Unary::Cast, id) => self.values.get(&id).cloned(),
            Op::Binary(op, a, b) => each(&|thread| {
                let (a, b) = (self.values.get(&a)?[thread], self.values.get(&b)?[thread]);
                Some(match op {
                    Binary::Add => a.wrapping_add(b),
                    Binary::Sub => a.wrapping_sub(b),
                    Binary::Mul => a.wrapping_mul(b),
                    Binary::And => a & b,
                    Binary::Or => a | b,
                    Binary::Xor => a ^ b,
                    Binary::Shl => a << b,
                    Binary::Shr => a >> b,
                    Binary::Equal => (a == b).into(),
                    _ => return None,
                })
            }),
            _ => None,
        }
    }

    /// A warp's access of so many bytes each is served in phases of 128 bytes.
    fn access(&mut self, addresses: &[usize], bytes: usize, is_active: &[usize]) {
        let threads: Vec<_> = addresses.iter().zip(is_active).collect();
        for phase in threads.chunks((4 * BANKS / bytes).min(BANKS)) {
            let active = phase.iter().filter(|own| *own.1 == 1);
            let words: BTreeSet<_> =
                active.flat_map(|own| own.0 / 4..(own.0 + bytes).div_ceil(4)).collect();
            self.worst = (0..BANKS)
                .map(|bank| words.iter().filter(|word| *word % BANKS == bank).count())
                .fold(self.worst, usize::max);
        }
        self.accesses += 1;
    }

    fn block(&mut self, body: &[Statement], is_active: &[usize]) {
        let mut touched = BTreeSet::new();
        for statement in body {
            match statement {
                Statement::Let(_, _, Op::Load(Memory::Shared(array), at)) => {
                    _ = touched.insert((false, *array, self.values[at].clone()));
                }
                Statement::Store(Memory::Shared(array), at, _) => {
                    _ = touched.insert((true, *array, self.values[at].clone()));
                }
                Statement::Let(id, _, op) => {
                    self.values.extend(self.value(*op).map(|own| (*id, own)))
                }
                Statement::If(test, inner) => self
                    .block(inner, &self.values.get(test).map_or(is_active.to_vec(), Clone::clone)),
                Statement::For(counter, _, inner) => {
                    self.values.insert(*counter, vec![self.turn; THREADS]);
                    self.block(inner, is_active);
                }
                // Tensor cores load halves as 8 rows of 16 bytes.
                Statement::AddProducts { matrices, .. } => {
                    for matrix in matrices {
                        assert!(
                            matrix
                                .offsets
                                .iter()
                                .all(|own| self.values[own].iter().all(|at| 2 * at % 32 == 0))
                        );
                        self.access(
                            &(0..8).map(|row| 2 * row * matrix.stride).collect::<Vec<_>>(),
                            16,
                            &[1; 8],
                        );
                    }
                }
                _ => {}
            }
        }
        // A compiler makes one access of four that are neighbours and aligned.
        while let Some((is_store, array, first)) = touched.pop_first() {
            let rest = [1, 2, 3]
                .map(|lane| (is_store, array, first.iter().map(|at| at + lane).collect::<Lanes>()));
            let is_pack =
                first.iter().all(|at| at % 4 == 0) && rest.iter().all(|own| touched.contains(own));
            touched.retain(|own| !is_pack || !rest.contains(own));
            let unit = self.shader.shared[array].0.bytes();
            self.access(
                &first.iter().map(|at| at * unit).collect::<Vec<_>>(),
                unit * if is_pack { 4 } else { 1 },
                is_active,
            );
        }
    }
}

#[test]
fn tiles_have_no_bank_conflicts() {
    let mut card = limits(&gpu()).clone();
    (card.plane, card.shared_bytes, card.resident_bytes, card.turns) =
        (32, 96 << 10, 96 << 10, None);
    (card.tensor_cores, card.emulates_tensor_cores) = (vec![Factor::F16], false);
    card.types.push(indicial::__private::testing::shader::Ty::F16);
    let (gpu, watch) = offline(card);
    run_each_form(&gpu);
    let mut found = BTreeSet::new();
    for (shader, turn) in
        watch.record().shaders.iter().flat_map(|shader| [(shader, 0), (shader, 1)])
    {
        let mut walk = Walk { shader, turn, values: HashMap::new(), worst: 0, accesses: 0 };
        walk.block(&shader.body, &[1; THREADS]);
        found.extend((walk.accesses > 0).then_some((shader.name, walk.worst)));
    }
    let forms = [
        "cumsum",
        "product",
        "product_on_tensor_cores",
        "rows",
        "sweep",
        "sweep_on_tensor_cores",
        "transposed_map",
    ];
    assert_eq!(found, forms.map(|name| (name, 1)).into());
}
