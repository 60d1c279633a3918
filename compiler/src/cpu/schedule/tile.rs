//! Tile sizes: small enough for scratch to stay in cache and for every thread to have work,
//! and no smaller.

use smallvec::SmallVec;

use super::{Context, Group, Guard, Member};
use crate::cpu::cost::Floor;
use crate::graph::{Sizes, Var};

/// Several tiles for each thread even out their speeds.
const TILES_PER_WORKER: usize = 8;
/// Each tile of a matrix times a vector starts its stream again, with nothing prefetched.
const STREAMED_TILES_PER_WORKER: usize = 3;
/// A guard skips only what is masked for a whole tile, so its variables are cut at least this fine.
const MASKED_PARTS: usize = 10;
/// A band's tiles are this many times narrower than it is.
const BAND_PARTS: usize = 4;
/// Rows whose lengths come from data may be very uneven.
const RAGGED_TILES_PER_WORKER: usize = 64;
/// How much longer than even shares a few tiles may take.
const MOST_SLACK: f64 = 1.25;
/// A microkernel reduces this many rows at once.
const ROWS_AT_ONCE: usize = 4;

pub fn size_tiles(cx: Context<'_>, mut groups: Vec<Group>, guards: &[Option<Guard>]) -> Vec<Group> {
    groups.iter_mut().for_each(|group| size_tile(cx, group, guards));
    groups
}

fn size_tile(cx: Context<'_>, group: &mut Group, guards: &[Option<Guard>]) {
    let cycles = group.cycles(cx);
    let workers = (cycles / cx.target.wake_cycles).clamp(1, cx.target.threads);
    let has_gemm = group.has_gemm(cx);
    // The more that each tile reads again, the more rows it needs to repay that.
    let aim = (group.reread_bytes(cx) / 4).min(cx.most_tile_bytes()).max(cx.tile_bytes(has_gemm));
    let rereader = if has_gemm { None } else { rereader(cx, group) };
    let scratch = |tile: &[usize]| group.tile_bytes(cx.graph, tile);
    let footprint = |tile: &[usize]| {
        scratch(tile).max(rereader.map_or(0, |own| swept_bytes(cx, group, own, tile)))
    };
    let guarded =
        || group.members.iter().filter_map(|own| Some((own, guards[own.value.get()].as_ref()?)));
    let by_boxes = || guarded().filter(|(_, guard)| guard.keys.is_none());
    let skips_much = cycles >= cx.target.wake_cycles && by_boxes().next().is_some();
    if workers == 1 && group.sliced.is_none() && footprint(&group.tile) <= aim && !skips_much {
        return;
    }

    let mut cutting = Cutting::new(cx, group);
    let is_ragged = guarded().any(|(_, guard)| guard.keys.is_some_and(|keys| !keys.is_empty()));
    let each = match () {
        () if is_ragged => RAGGED_TILES_PER_WORKER,
        () if group
            .members
            .iter()
            .any(|own| cx.jam(own.value).is_some_and(|jam| jam.rows.is_empty())) =>
        {
            STREAMED_TILES_PER_WORKER
        }
        () => TILES_PER_WORKER,
    };
    let wanted = if workers == 1 { 1 } else { (cycles / cx.tile_cycles()).min(each * workers) };
    for var in cutting.order.clone() {
        let longest = by_boxes().filter_map(|(member, guard)| {
            let own = member.vars[var];
            let is_key = guard.conditions.iter().any(|condition| condition.keys().contains(own));
            let part = guard.vars().contains(own).then(|| group.tile[var].div_ceil(MASKED_PARTS));
            let band = guard.band(own).map(|width| width / BAND_PARTS);
            [is_key.then_some(1), part, band].into_iter().flatten().min()
        });
        let longest = longest.fold(usize::MAX, usize::min);
        cutting.cut(var, cutting.floors[var].soft, |tile, tasks| {
            footprint(tile) > aim
                || tasks.is_some_and(|tasks| tasks < wanted)
                || tile[var] > longest
        });
    }
    let most = (4 * aim).min(cx.most_tile_bytes());
    let is_uneven = |tile: &[usize], tasks: usize| {
        // The last tile along a loop may be far shorter than the others.
        let parts = |var: Var| {
            (group.tile[var].next_multiple_of(tile[var]) as f64) / group.tile[var] as f64
        };
        tasks < 4 * workers
            && (!tasks.is_multiple_of(workers)
                || group.outer.iter().map(parts).product::<f64>() > MOST_SLACK)
    };
    for var in cutting.order.clone() {
        cutting.cut(var, cutting.floors[var].hard, |tile, tasks| {
            scratch(tile) > most || tasks.is_some_and(|tasks| is_uneven(tile, tasks))
        });
    }
    let is_cut = |&&var: &&Var| (6..group.tile[var]).contains(&cutting.tile[var]);
    if let Some(&var) = cutting.order.iter().rfind(is_cut).filter(|_| !has_gemm) {
        cutting.tile[var] = cutting.tile[var].next_multiple_of(ROWS_AT_ONCE).min(group.tile[var]);
        cutting.floors[var].multiple = cutting.floors[var].multiple.next_multiple_of(ROWS_AT_ONCE);
    }

    let workers = workers.min(cutting.tasks());
    let Cutting { tile, floors, mut order, .. } = cutting;
    order.retain(|var| tile[*var] < group.loops[*var].end);
    order.sort_by_key(|&var| (Some(var) != group.sliced, Some(var) == group.carried));
    group.multiples = floors.iter().map(|floor| floor.multiple).collect();
    (group.tile, group.tile_order, group.workers) = (tile, order, workers);
}

/// A tile that is being made smaller. The group's own is all that runs at a time.
struct Cutting<'a> {
    group: &'a Group,
    tile: Sizes,
    floors: SmallVec<[Floor; 6]>,
    /// The outer loops, in the order in which they are cut.
    order: SmallVec<[Var; 6]>,
}

impl<'a> Cutting<'a> {
    fn new(cx: Context<'_>, group: &'a Group) -> Self {
        let (floors, output, root) = (group.floors(cx), cx.writes(group.root()), &group.members[0]);
        let mut order: SmallVec<[Var; 6]> = group.outer.iter().collect();
        order.sort_by_key(|&var| {
            (floors[var].rank, std::cmp::Reverse(output.strides[root.vars[var]].unsigned_abs()))
        });
        Self { group, tile: group.tile.clone(), floors, order }
    }

    fn parts(&self, var: Var) -> usize {
        self.group.tile[var].div_ceil(self.tile[var])
    }

    fn tasks(&self) -> usize {
        let parallel = self.order.iter().filter(|&&var| Some(var) != self.group.carried);
        parallel.map(|&var| self.parts(var)).fold(1, usize::saturating_mul)
    }

    /// Shortens the tile along `var`, down to `floor`, while `is_too_large`. That is given the
    /// tile, and the number of tasks if this cut makes more.
    fn cut(
        &mut self,
        var: Var,
        floor: usize,
        is_too_large: impl Fn(&[usize], Option<usize>) -> bool,
    ) {
        let (is_carried, multiple) = (Some(var) == self.group.carried, self.floors[var].multiple);
        if is_carried && Some(var) == self.group.sliced {
            return;
        }
        let mut parts = self.parts(var);
        while is_too_large(&self.tile, (!is_carried).then(|| self.tasks())) {
            parts += parts.div_ceil(if parts < 8 { 8 } else { 3 });
            let shorter =
                self.group.tile[var].div_ceil(parts).next_multiple_of(multiple).min(self.tile[var]);
            // Cutting off a sliver spares little, and costs nearly another whole tile.
            let leaves_sliver = shorter == multiple && self.group.tile[var] < shorter + shorter / 5;
            if shorter < floor || self.tile[var] <= floor.max(multiple) || leaves_sliver {
                break;
            }
            self.tile[var] = shorter;
        }
    }
}

/// The largest stage that reads a tensor which it or a later stage reads again, from the cache.
fn rereader<'g>(cx: Context<'_>, group: &'g Group) -> Option<&'g Member> {
    let volume = |member: &Member| cx.graph.stage(member.value).volume();
    let rereads = |member: &&Member| {
        let inputs = cx.flow.inputs(member.value).iter();
        let mut large = inputs.filter(|&&input| cx.graph.bytes(input) >= volume(member));
        cx.revisited(member.value).is_some()
            || large.any(|&input| {
                cx.flow
                    .readers(input)
                    .iter()
                    .filter(|&&reader| group.member(reader).is_some())
                    .count()
                    > 1
            })
    };
    group.members.iter().filter(rereads).max_by_key(|member| volume(member))
}

/// The bytes of one value for each of a stage's points in a tile, but for those that revisit one.
fn swept_bytes(cx: Context<'_>, group: &Group, member: &Member, tile: &[usize]) -> usize {
    let stage = cx.graph.stage(member.value);
    let cut = |points: usize, var: Var| points / stage.extents[member.vars[var]] * tile[var];
    let ty = cx.graph.exprs[stage.body].ty;
    let points = group.outer.iter().fold(stage.volume(), cut);
    let Some((input, vars)) = cx.revisited(member.value) else {
        return points.saturating_mul(ty.bytes());
    };
    // A point may take a whole block of a matrix.
    let again = stage.volume_of(vars);
    let unit = if cx.jam(member.value).is_some() {
        cx.graph.bytes(input).div_ceil(stage.volume() / again).min(256)
    } else {
        ty.bytes()
    };
    (points / again).saturating_mul(unit)
}

#[cfg(test)]
mod tests {
    use crate::cpu::Target;
    use crate::testing::Case;

    fn rows_in_a_tile(target: Target) -> usize {
        let case = Case::new("[i, j] = softmax[j](x[i, j])", "x: f32 4096 1024").on(target);
        case.compile().kernels[0].axes[0].size
    }

    #[test]
    fn a_larger_cache_gets_a_larger_tile() {
        let usual = Target::new(64, 2);
        assert!(
            rows_in_a_tile(Target { l2_bytes: 4 * usual.l2_bytes, ..usual })
                >= 3 * rows_in_a_tile(usual)
        );
    }

    #[test]
    fn little_work_stays_on_one_thread_in_one_tile() {
        let kernel = &Case::new("[i] = 2 * x[i]", "x: f32 1000").compile().kernels[0];
        assert_eq!((kernel.workers, kernel.tasks), (1, 1));
    }
}
