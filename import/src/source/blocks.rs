//! Cuts the statements into blocks. Only what crosses a cut must be stored, so cuts go where
//! little does.

use std::ops::Range;

use crate::program::Program;

/// Fewer statements fuse less; more take longer to plan whenever a size changes.
const FEWEST: usize = 6;
const MOST: usize = 18;
/// Keeps a block within the language's limits on operands and tokens.
const MOST_PARTS: usize = 480;
/// What a run-time size is taken to be.
const TYPICAL_SIZE: f64 = 32.0;

pub struct Block {
    pub statements: Vec<usize>,
    /// Those that outlive it.
    pub results: Vec<usize>,
    /// The results of earlier blocks that no later one needs.
    pub finished: Vec<usize>,
}

/// Follows a program in order, and knows which of its tensors are still needed.
pub struct Cutter<'a> {
    program: &'a Program,
    last_reader: Vec<usize>,
    live: Vec<usize>,
}

impl<'a> Cutter<'a> {
    pub fn new(program: &'a Program) -> Self {
        let mut last_reader = vec![0; program.variables.len()];
        for n in 0..program.variables.len() {
            program.needs(n).into_iter().for_each(|read| last_reader[read] = n);
        }
        program.outputs.iter().for_each(|&output| last_reader[output] = usize::MAX);
        Self { program, last_reader, live: Vec::new() }
    }

    /// The variables from `first` on go out of scope.
    pub fn leave(&mut self, first: usize) {
        self.live.retain(|&own| own < first);
    }

    /// Some variables, between which Rust has nothing to do.
    pub fn cut(&mut self, variables: Range<usize>) -> Vec<Block> {
        let Self { program, last_reader, live } = self;
        let all: Vec<_> = variables.filter_map(|n| Some((n, program.statement(n)?))).collect();
        let elements = |n: usize| {
            program.variables[n]
                .shape
                .iter()
                .map(|size| size.constant().map_or(TYPICAL_SIZE, |size| size as f64))
                .product::<f64>()
        };

        let (mut blocks, mut rest) = (Vec::new(), &all[..]);
        while !rest.is_empty() {
            let totals = rest.iter().scan(0, |parts, (_, statement)| {
                *parts += statement.parts().count();
                Some(*parts)
            });
            let most = totals.take(MOST).take_while(|&parts| parts <= MOST_PARTS).count().max(1);
            let results = |count: usize| {
                rest[..count]
                    .iter()
                    .map(|entry| entry.0)
                    .filter(|&n| last_reader[n] > rest[count - 1].0)
                    .collect::<Vec<_>>()
            };
            let cost = |count: usize| {
                let earlier = live.iter().copied().filter(|&n| last_reader[n] > rest[count - 1].0);
                results(count).into_iter().chain(earlier).map(elements).sum::<f64>()
            };
            // A loop is never cut.
            let past_loop = |count: usize| {
                let end = program.loop_of(rest[count - 1].0).map_or(0, |own| own.variables.end);
                count.max(rest.partition_point(|entry| entry.0 < end))
            };
            let counts = (if most == rest.len() { most } else { FEWEST.min(most) }..=most)
                .rev()
                .map(past_loop);
            let count =
                counts.min_by(|&a, &b| cost(a).total_cmp(&cost(b))).expect("there is a count");
            let (results, finished) = (
                results(count),
                live.extract_if(.., |n| last_reader[*n] <= rest[count - 1].0).collect(),
            );
            live.extend(&results);
            blocks.push(Block {
                statements: rest[..count].iter().map(|entry| entry.0).collect(),
                results,
                finished,
            });
            rest = &rest[count..];
        }
        blocks
    }
}
