//! The threads of a cube that share one row.

use super::space::Space;
use crate::gpu::scalar::{self, Number, Parts};
use crate::gpu::shader::{Builder, Shared, THREADS, Val};
use crate::graph::{ComputeType, Reduction};

/// A walk of up to this many steps is written out, so that its values stay in registers.
pub const UNROLLED_STEPS: usize = 4;
/// How many partial totals one thread reads, in each of at most two rounds.
const GATHERED: usize = 16;

pub struct Team<'k> {
    /// A power of two.
    pub size: usize,
    /// This thread's team in the cube, and its place in that team.
    pub number: Val<'k>,
    pub member: Val<'k>,
    /// The distance between the threads of consecutive members.
    spacing: usize,
}

impl<'k> Team<'k> {
    /// With `interleaved`, neighbouring threads have neighbouring rows, and not the same row.
    pub fn new(builder: &'k Builder, size: usize, interleaved: bool) -> Self {
        let spacing = if interleaved { THREADS / size } else { 1 };
        let (high, low) = builder.thread().split(if interleaved { spacing } else { size });
        let (number, member) = if interleaved { (low, high) } else { (high, low) };
        Self { size, number, member, spacing }
    }

    /// This team's number among those of all cubes.
    pub fn row(&self) -> Val<'k> {
        self.number.builder.cube() * (THREADS / self.size) + self.number
    }

    pub fn cubes(&self, rows: usize) -> usize {
        rows.div_ceil(THREADS / self.size)
    }

    /// Shares out the packs of a space, and gives `visit` the number of each of this thread's.
    pub fn walk(&self, space: &Space, visit: impl Fn(Val<'k>)) {
        let (builder, steps) = (self.member.builder, space.packs().div_ceil(self.size));
        if steps <= UNROLLED_STEPS {
            (0..steps).for_each(|step| visit(self.member + step * self.size));
        } else {
            builder.count(builder.size(steps), steps, |step| visit(step * self.size + self.member));
        }
    }

    /// Likewise for the packs from `first` to `end`, and perhaps a few after those.
    pub fn walk_between(&self, space: &Space, [first, end]: [Val<'k>; 2], visit: impl Fn(Val<'k>)) {
        let steps = (end.max(first) - first + (self.size - 1)).split(self.size).0;
        let most = space.packs().div_ceil(self.size);
        self.member
            .builder
            .count_ragged(steps, most, |step| visit(first + step * self.size + self.member));
    }

    /// A place for each thread's value, and the place of this team's member number 0.
    fn board(&self, compute: ComputeType) -> (Parts<Shared<'k>>, Val<'k>) {
        let builder = self.member.builder;
        (
            Parts::shared(builder, ["team", "team im"], compute, THREADS),
            builder.thread() - self.member * self.spacing,
        )
    }

    /// How many members share a plane.
    fn in_plane(&self) -> usize {
        if self.spacing == 1 { self.size.min(self.member.builder.plane) } else { 1 }
    }

    /// The values of this member and of the one whose number differs in one `bit`, the lower first.
    fn paired(&self, compute: ComputeType, own: Number<'k>, bit: usize) -> [Number<'k>; 2] {
        let builder = self.member.builder;
        let other = if bit < self.in_plane() {
            own.map(|part| part.shuffled(bit))
        } else {
            let board = self.board(compute).0;
            board.set(builder.thread(), own);
            builder.barrier();
            let other = board.get(builder.thread() ^ (bit * self.spacing));
            builder.barrier();
            other
        };
        let is_lower = (self.member & bit).equals(0);
        [own.or_else(is_lower, other), other.or_else(is_lower, own)]
    }

    /// The reduction of every member's `part`, with the same bits in each.
    pub fn total(
        &self,
        reduction: Reduction,
        compute: ComputeType,
        mut part: Number<'k>,
    ) -> Number<'k> {
        let (builder, plane) = (self.member.builder, self.in_plane());
        for bit in bits(plane) {
            let [lower, upper] = self.paired(compute, part, bit);
            part = scalar::combine(reduction, compute, lower, upper);
        }
        let (mut parts, apart) = (self.size / plane, plane * self.spacing);
        if parts == 1 {
            return part;
        }
        let (board, leader) = self.board(compute);
        let gather = |first: Val<'k>, count: usize, step: usize| {
            let parts = (0..count).map(|n| board.get(first + n * step * apart));
            parts
                .reduce(|total, part| scalar::combine(reduction, compute, total, part))
                .expect("there is a part")
        };
        board.set(builder.thread(), part);
        builder.barrier();
        if parts > GATHERED {
            builder.when(self.member.lt(GATHERED * plane), || {
                board.set(builder.thread(), gather(builder.thread(), parts / GATHERED, GATHERED));
            });
            builder.barrier();
            parts = GATHERED;
        }
        part = gather(leader, parts, 1);
        builder.barrier();
        part
    }

    /// The `term`s of the members up to this one, combined in order, and those of them all.
    pub fn prefixes(
        &self,
        compute: ComputeType,
        term: Number<'k>,
        combine: impl Fn(Number<'k>, Number<'k>) -> Number<'k>,
    ) -> [Number<'k>; 2] {
        bits(self.size).fold([term; 2], |[own, all], bit| {
            let [lower, upper] = self.paired(compute, all, bit);
            [own.or_else((self.member & bit).equals(0), combine(lower, own)), combine(lower, upper)]
        })
    }
}

/// The powers of two below one.
fn bits(end: usize) -> impl Iterator<Item = usize> {
    (0..end.ilog2()).map(|place| 1 << place)
}
