//! A group: the stages of one kernel, which share its outer loops and run a tile at a time.

use smallvec::SmallVec;

use super::Context;
use crate::cpu::cost::Floor;
use crate::graph::{Action, Graph, Ranges, Sizes, ValueId, Var, VarSet};

pub struct Group {
    /// From the last to run, which is the root, to the first.
    pub members: Vec<Member>,
    /// The kernel's own loops. Each member has a variable for each of the `outer` ones.
    pub loops: Ranges,
    /// The loops that may be tiled.
    pub outer: VarSet,
    /// For each loop: the length of a tile, and what a shorter one should be a multiple of.
    pub tile: Sizes,
    pub multiples: Sizes,
    /// The loops that are tiled, from the slowest.
    pub tile_order: SmallVec<[Var; 6]>,
    pub workers: usize,
    /// The loop that its slicing cuts.
    pub sliced: Option<Var>,
    /// An outer loop that some members reduce, and whose tiles therefore run in order.
    pub carried: Option<Var>,
}

pub struct Member {
    pub value: ValueId,
    /// For each of the group's outer loops, this stage's own variable.
    pub vars: SmallVec<[Var; 6]>,
    /// For each of those, how far its part runs past the tile's end, for windows that read it.
    /// The next tile computes that again.
    pub halos: Sizes,
    /// Whether it outlives the tile, as the root does.
    pub is_stored: bool,
}

impl Group {
    /// With one tile, on one thread.
    pub fn new(members: Vec<Member>, loops: Ranges, outer: VarSet) -> Self {
        Self {
            members,
            outer,
            tile: loops.iter().map(|range| range.end).collect(),
            multiples: smallvec::smallvec![1; loops.len()],
            loops,
            tile_order: SmallVec::new(),
            workers: 1,
            sliced: None,
            carried: None,
        }
    }

    /// One stage, which may be tiled wherever its points write different elements.
    pub fn of(graph: &Graph, root: ValueId) -> Self {
        let stage = graph.stage(root);
        let outer = match stage.action {
            Action::Update(..) => graph.independent_vars(&stage.target, &stage.ranges()),
            Action::Scan(_, along) => stage.kept_vars().without(VarSet::from_iter([along])),
            _ => stage.kept_vars(),
        };
        let vars = (0..stage.extents.len()).collect();
        let halos = smallvec::smallvec![0; stage.extents.len()];
        Self::new(vec![Member { value: root, vars, halos, is_stored: true }], stage.ranges(), outer)
    }

    pub fn root(&self) -> ValueId {
        self.members[0].value
    }

    /// The values that outlive it.
    pub fn stored(&self) -> impl Iterator<Item = ValueId> + Clone {
        self.members.iter().filter(|member| member.is_stored).map(|member| member.value)
    }

    pub fn member(&self, value: ValueId) -> Option<&Member> {
        self.members.iter().find(|member| member.value == value)
    }

    /// The number of points of some of its loops.
    pub fn volume_of(&self, vars: VarSet) -> usize {
        vars.iter().map(|var| self.loops[var].end).product()
    }

    /// A member's variables for the outer loops.
    pub fn tiled_vars(&self, member: &Member) -> VarSet {
        self.outer.iter().map(|var| member.vars[var]).collect()
    }

    /// The variable of a member's reduction that the group takes a tile at a time.
    pub fn carried_by(&self, graph: &Graph, member: &Member) -> Option<Var> {
        let own = member.vars[self.carried?];
        (own >= graph.stage(member.value).kept).then_some(own)
    }

    /// The shape of a member's part of a tile, if it has an axis along each outer loop.
    pub fn part_shape(&self, graph: &Graph, member: &Member, tile: &[usize]) -> Option<Sizes> {
        let mut shape = graph.value(member.value).shape.clone();
        for var in self.outer.iter() {
            shape[member.axis(graph, var)?] = tile[var] + member.halos[var];
        }
        Some(shape)
    }

    /// What a tile's stages pass to each other, which should stay in cache even if it is stored.
    pub fn tile_bytes(&self, graph: &Graph, tile: &[usize]) -> usize {
        let owners = self.members[1..].iter().filter(|own| graph.storage(own.value) == own.value);
        let parts = owners.filter_map(|member| {
            let unit = graph.value(member.value).element.bytes();
            Some(
                self.part_shape(graph, member, tile)?.into_iter().fold(unit, usize::saturating_mul),
            )
        });
        parts.fold(0, usize::saturating_add)
    }

    /// The same for the least tile that it can have.
    pub fn least_tile_bytes(&self, cx: Context<'_>) -> usize {
        let least: Sizes = self.floors(cx).iter().map(|floor| floor.hard).collect();
        self.tile_bytes(cx.graph, &least)
    }

    /// Whether its floors allow two tiles of about one size.
    pub fn can_be_halved(&self, cx: Context<'_>) -> bool {
        let floors = self.floors(cx);
        self.outer.iter().any(|var| 2 * self.loops[var].end >= 3 * floors[var].hard)
    }

    /// Roughly, for all of it or for its share of one slice.
    pub fn cycles(&self, cx: Context<'_>) -> usize {
        let each =
            self.members.iter().map(|own| cx.cycles(own.value, cx.gemm(own.value).is_some()));
        let cycles = each.fold(0, usize::saturating_add);
        self.sliced.map_or(cycles, |var| cycles / self.loops[var].end * self.tile[var])
    }

    pub fn has_gemm(&self, cx: Context<'_>) -> bool {
        self.members.iter().any(|member| cx.gemm(member.value).is_some())
    }

    /// The points of its largest stage.
    pub fn largest_stage(&self, graph: &Graph) -> usize {
        self.members.iter().map(|member| graph.stage(member.value).volume()).fold(0, usize::max)
    }

    /// The largest matrix that one of its GEMMs reads whole for each tile, in bytes.
    pub fn reread_bytes(&self, cx: Context<'_>) -> usize {
        let matrices = self.members.iter().flat_map(|member| {
            let tiled = self.tiled_vars(member);
            let whole = cx.cost.reread_matrices(member.value, tiled);
            whole.map(|(bytes, _)| bytes / cx.batches(member.value, tiled)).max()
        });
        matrices.fold(0, usize::max)
    }

    /// For each loop. GEMMs decide; without one, the largest stages do.
    pub fn floors(&self, cx: Context<'_>) -> SmallVec<[Floor; 6]> {
        let (has_gemm, largest) = (self.has_gemm(cx), self.largest_stage(cx.graph));
        let decides = |member: &&Member| match has_gemm {
            true => cx.gemm(member.value).is_some(),
            false => cx.graph.stage(member.value).volume() >= largest / 4,
        };
        let mut floors: SmallVec<[Floor; 6]> = smallvec::smallvec![Floor::FREE; self.loops.len()];
        for member in self.members.iter().filter(decides) {
            let own = cx.floors(member.value);
            self.outer.iter().for_each(|var| floors[var] = floors[var].max(own[member.vars[var]]));
        }
        for (member, var) in
            self.members.iter().flat_map(|own| self.outer.iter().map(move |var| (own, var)))
        {
            floors[var] = floors[var].max(Floor::for_halo(member.halos[var]));
        }
        for (floor, range) in floors.iter_mut().zip(&self.loops) {
            (floor.soft, floor.hard) = (floor.soft.min(range.end), floor.hard.min(range.end));
        }
        floors
    }
}

impl Member {
    /// The axis of its value that runs along one of the group's loops.
    pub fn axis(&self, graph: &Graph, var: Var) -> Option<usize> {
        graph.exprs.axis_of(&graph.stage(self.value).target, self.vars[var])
    }
}

/// For each value, the number of the group that computes it.
pub fn numbers(graph: &Graph, groups: &[Group]) -> Vec<usize> {
    let mut numbers = vec![0; graph.values.len()];
    for (number, group) in groups.iter().enumerate() {
        group.members.iter().for_each(|member| numbers[member.value.get()] = number);
    }
    numbers
}
