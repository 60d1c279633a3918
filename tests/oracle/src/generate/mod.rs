//! Writes random blocks as source text, with operands for them.
//!
//! The data are small integers, so most programs must agree exactly. Comparisons and other jumps
//! are given only exact arguments, so rounding never decides a branch.

mod bits;
mod control;
mod control_idioms;
mod expressions;
mod formulas;
mod idioms;
mod pairwise;
mod positions;
mod quantised;
mod reductions;
mod statements;
mod sums;

use fastrand::Rng;
use indicial::ElementType::{self, *};

pub use self::control_idioms::{control_idiom, stencil_idiom};
pub use self::formulas::{FORMULAS, with_calls};
pub use self::idioms::idiom;
pub use self::pairwise::pairwise;
pub use self::quantised::quantised;
pub use self::statements::{all_positions, loss, program};
pub use self::sums::long_sum;
use crate::dense::Dense;
use crate::tracked::Tracked;

#[derive(Clone)]
pub struct Program {
    pub source: String,
    pub operands: Vec<Operand>,
    pub results: Vec<Tracked>,
}

#[derive(Clone)]
pub struct Operand {
    pub name: String,
    pub dense: Dense,
    /// What it satisfies after the block.
    pub tracked: Tracked,
}

impl Program {
    pub fn operand(&self, name: &str) -> &Operand {
        self.operands.iter().find(|operand| operand.name == name).expect("the generator made it")
    }

    /// `what` went wrong, with all that is needed to repeat it.
    pub fn report(&self, seed: u64, what: &str) -> String {
        let operands = self.operands.iter().map(|Operand { name, dense, .. }| {
            format!("{name}: {} {:?}", dense.element, dense.shape)
        });
        format!("seed {seed}: {what}\n{}\n{}", self.source, operands.collect::<Vec<_>>().join(", "))
    }
}

struct Term {
    text: String,
    tracked: Tracked,
}

/// A tensor that later statements can read again.
#[derive(Clone)]
struct Named {
    name: String,
    element: ElementType,
    shape: Vec<usize>,
    tracked: Tracked,
    is_writable: bool,
}

struct Generator<'a> {
    random: &'a mut Rng,
    /// Each index's name and size.
    indices: Vec<(char, usize)>,
    operands: Vec<Operand>,
    named: Vec<Named>,
    /// How many have been made, of which those of closed loops are no longer named.
    locals: usize,
    /// The indices that are on the left or bound further out.
    bound: Vec<char>,
    /// Whether it writes ranges and loops.
    has_control: bool,
    /// The indices of the open loops, with their sizes.
    steps: Vec<(char, usize)>,
    /// The indices in scope that have a range, or that one depends on.
    ranged: Vec<char>,
    /// Those along which a form further out takes whole lines.
    lines: Vec<char>,
    /// Whether ids and divisors may be bad.
    may_fault: bool,
    /// Whether the only floats are `f64`, with data in general position, for finite differences.
    is_smooth: bool,
}

/// A factor that stays finite however often it is applied.
fn near_one(text: &str) -> String {
    format!("(1 + 0.125 * tanh({text}))")
}

fn term(text: String, tracked: Tracked) -> Term {
    Term { text, tracked }
}

impl<'a> Generator<'a> {
    fn new(random: &'a mut Rng, indices: Vec<(char, usize)>, is_smooth: bool) -> Self {
        let (operands, named, bound, steps, ranged, lines) = Default::default();
        let (locals, has_control, may_fault) = Default::default();
        Self {
            random,
            indices,
            operands,
            named,
            locals,
            bound,
            has_control,
            steps,
            ranged,
            lines,
            may_fault,
            is_smooth,
        }
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())]
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.f64() < probability
    }

    fn element(&mut self) -> ElementType {
        if self.is_smooth {
            return self.pick(&[F64, F64, F64, F64, F64, I32, Bool]);
        }
        if self.chance(0.6) { self.pick(&[F32, F32, F64]) } else { self.pick(&ElementType::ALL) }
    }

    fn new_name(&mut self) -> String {
        self.locals += 1;
        format!("t{}", self.locals)
    }

    fn size(&self, index: char) -> usize {
        self.indices
            .iter()
            .chain(&self.steps)
            .find(|known| known.0 == index)
            .expect("it is declared")
            .1
    }
}
