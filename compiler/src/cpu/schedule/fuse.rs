//! Fusion: which values share a kernel's outer loops, and so live in per-thread scratch.
//!
//! A kernel is tiled over some variables of its last stage. An earlier value joins if all its
//! readers are in the kernel and take one of its axes along each of those variables, so nothing is
//! computed twice but the halo of a window. To admit a value that lacks one, the kernel may stop tiling that variable, as
//! a softmax stops tiling along its rows. A value that later kernels read too may join the first of
//! them, and is then stored whole.

use smallvec::SmallVec;

use super::{Aim, Context, Group, Member};
use crate::cpu::cost::Floor;
use crate::graph::{Action, Affine, ExprId, Home, ValueId, Var, VarSet, WORD_BYTES};

/// Judging a member looks at all the others, so this keeps a long block's planning linear.
const MOST_MEMBERS: usize = 128;

/// Why a value does not live in a tile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// Readers are in several kernels.
    Shared,
    Rewritten,
    InputsChange,
    /// Its readers take it across their tiles.
    NotFollowed,
    Slower,
}

/// The most that fusing a value, and then those before it, can reach.
#[derive(Clone, Copy, Default)]
struct Stakes {
    /// The points of a stage.
    points: usize,
    /// The size of an oversized temporary.
    bytes: usize,
}

/// The groups in the order in which they run, and for each stored value why it is stored.
pub fn fuse(cx: Context<'_>, aim: Aim) -> (Vec<Group>, Vec<Option<Refusal>>) {
    let (graph, flow, count) = (cx.graph, cx.flow, cx.graph.values.len());
    let is_oversized = cx.oversized(cx.target.scratch_budget);
    let stakes_of = |id: ValueId, all: &[Stakes], counts: &dyn Fn(ValueId) -> bool| {
        let bytes = if is_oversized(id) { graph.bytes(id) } else { 0 };
        let inputs = flow.inputs(id).iter().filter(|&&input| counts(input));
        inputs.fold(Stakes { points: graph.stage(id).volume(), bytes }, |most, input| Stakes {
            points: most.points.max(all[input.get()].points),
            bytes: most.bytes.max(all[input.get()].bytes),
        })
    };
    let mut stakes = vec![Stakes::default(); count];
    graph.order.iter().for_each(|&id| stakes[id.get()] = stakes_of(id, &stakes, &|_| true));

    let is_apart = if aim == Aim::Memory { left_to_slicing(cx) } else { vec![false; count] };
    let (mut groups, mut refusals) = (Vec::<Group>::new(), vec![None; count]);
    let mut group_of: Vec<Option<usize>> = vec![None; count];
    // Groups are made from the last to run.
    for &id in graph.order.iter().rev() {
        let readers = flow.readers(id).iter().filter_map(|reader| group_of[reader.get()]);
        let (first, last) = (readers.clone().max(), readers.min());
        let is_stored = first != last || graph.value(id).home != Home::Temporary;
        // What another kernel reads is stored anyway.
        let stakes = stakes_of(id, &stakes, &|input| {
            let mut readers = flow.readers(input).iter();
            readers.all(|reader| group_of[reader.get()].is_none_or(|own| Some(own) == first))
        });
        let joined = first
            .filter(|&first| !is_apart[id.get()] && !is_apart[groups[first].root().get()])
            .ok_or(if flow.is_updated(id) { Refusal::Rewritten } else { Refusal::Shared })
            .and_then(|first| join(cx, &mut groups[first], id, is_stored, stakes).map(|()| first));
        refusals[id.get()] = joined.err().filter(|_| first == last).or(Some(Refusal::Shared));
        group_of[id.get()] = Some(joined.unwrap_or_else(|_| {
            groups.push(Group::of(graph, id));
            groups.len() - 1
        }));
    }
    groups.reverse();
    (groups, refusals)
}

/// For each value, whether it uses a large temporary or lies between two stages that do.
fn left_to_slicing(cx: Context<'_>) -> Vec<bool> {
    let (graph, flow, is_large) = (cx.graph, cx.flow, cx.large_values(Aim::Memory));
    let mut uses = vec![false; graph.values.len()];
    for &id in &graph.order {
        uses[id.get()] = is_large(id) || flow.inputs(id).iter().copied().any(is_large);
    }
    let (mut follows, mut precedes) = (uses.clone(), uses);
    for &id in &graph.order {
        follows[id.get()] |= flow.inputs(id).iter().any(|input| follows[input.get()]);
    }
    for &id in graph.order.iter().rev() {
        precedes[id.get()] |= flow.readers(id).iter().any(|reader| precedes[reader.get()]);
    }
    follows.into_iter().zip(precedes).map(|(follows, precedes)| follows && precedes).collect()
}

fn join(
    cx: Context<'_>,
    group: &mut Group,
    id: ValueId,
    is_stored: bool,
    stakes: Stakes,
) -> Result<(), Refusal> {
    let (graph, root) = (cx.graph, group.root());
    if graph.storage(id) != id || cx.flow.is_updated(id) {
        return Err(Refusal::Rewritten);
    } else if graph.tables.contains(&id) {
        return Err(Refusal::Shared);
    } else if graph.unfused.contains(&id) || group.members.len() == MOST_MEMBERS {
        return Err(Refusal::Slower);
    }
    let is_band =
        graph.bands.contains(&id) && cx.flow.readers(id) == [root] && group.members.len() == 1;
    if !is_band && !cx.flow.can_wait(graph, id, cx.flow.inputs(id), root) {
        return Err(Refusal::InputsChange);
    }
    let (member, mut outer) = as_member(cx, id, group, is_stored);
    if is_band {
        outer = outer & VarSet::from_iter([0]);
    }
    // The tiles must cover all that later readers may take.
    let is_covered = |var: Var| graph.stage(id).range(member.vars[var]) == group.loops[var];
    let may_stop = matches!(graph.stage(root).action, Action::Check(_));
    if is_stored && (may_stop || !outer.iter().all(is_covered)) {
        return Err(Refusal::Shared);
    }
    let before = std::mem::replace(&mut group.outer, outer);
    group.members.push(member);
    if pays(cx, group, before != outer, stakes) {
        return Ok(());
    }
    group.members.pop();
    group.outer = before;
    Err(if outer.is_empty() { Refusal::NotFollowed } else { Refusal::Slower })
}

/// With the outer loops along which every reader takes one of its axes.
fn as_member(cx: Context<'_>, id: ValueId, group: &Group, is_stored: bool) -> (Member, VarSet) {
    let (graph, exprs, stage) = (cx.graph, &cx.graph.exprs, cx.graph.stage(id));
    let is_scanned = |var: Var| matches!(stage.action, Action::Scan(_, along) if along == var);
    // For each loop and each axis that is still possible: its variable, and the halo so far.
    let plain =
        stage.target.iter().map(|&at| Some((exprs.as_var(at).filter(|&var| !is_scanned(var))?, 0)));
    let mut options: SmallVec<[SmallVec<[_; 6]>; 6]> =
        smallvec::smallvec![plain.collect(); group.loops.len()];
    for reader in cx.flow.readers(id).iter().filter_map(|&reader| group.member(reader)) {
        for (_, at) in graph.loads(&graph.stage(reader.value).roots()).filter(|load| load.0 == id) {
            for var in group.outer.iter() {
                for ((option, &position), &length) in
                    options[var].iter_mut().zip(at).zip(&graph.value(id).shape)
                {
                    let is_small = |&halo: &usize| {
                        halo == 0
                            || !is_stored && Floor::for_halo(halo).soft <= group.loops[var].end
                    };
                    *option = option.and_then(|(own, halo): (Var, usize)| {
                        let needed = needed_halo(cx, group, reader, var, position, length)
                            .filter(is_small)?;
                        Some((own, halo.max(needed)))
                    });
                }
            }
        }
    }
    let chosen = |var: Var| options[var].iter().flatten().next().copied();
    let (vars, halos) = (0..options.len()).map(|var| chosen(var).unwrap_or_default()).unzip();
    let outer = group.outer.iter().filter(|&var| chosen(var).is_some());
    (Member { value: id, vars, halos, is_stored }, outer.collect())
}

/// How far past a tile's end a `position` goes, if it follows the loop `var` on an axis of this length.
fn needed_halo(
    cx: Context<'_>,
    group: &Group,
    reader: &Member,
    var: Var,
    position: ExprId,
    length: usize,
) -> Option<usize> {
    let (stage, position) = (cx.graph.stage(reader.value), cx.graph.exprs.as_affine(position)?);
    if position.as_var() == Some(reader.vars[var]) {
        return (stage.extents[reader.vars[var]] <= length).then_some(reader.halos[var]);
    }
    let (window, ranges) =
        (position.clone().plus(-1, &Affine::var(reader.vars[var]))?, stage.ranges());
    let (least, greatest) = window.interval(&ranges);
    let follows = least >= 0
        && window.shift.is_none()
        && (window.vars() & group.tiled_vars(reader)).is_empty()
        && position.is_within(length, &ranges);
    follows.then(|| reader.halos[var] + greatest as usize)
}

/// Judges a group whose last member has just joined.
fn pays(cx: Context<'_>, group: &Group, gave_up_tiling: bool, stakes: Stakes) -> bool {
    let (graph, largest) = (cx.graph, group.largest_stage(cx.graph));
    // A point of a product may take a whole block of its matrix.
    let matrices = group.members.iter().filter_map(|member| cx.jam(member.value));
    let words =
        matrices.map(|product| graph.bytes(product.matrix) / WORD_BYTES).fold(0, usize::max);
    if largest.max(stakes.points).max(words) <= cx.small_points() {
        return true;
    }
    let newest = &group.members[group.members.len() - 1..];
    if graph.packed.contains(&newest[0].value) {
        return !group.outer.is_empty();
    }
    // A value that only a part of the kernel needs whole would run on one thread.
    let is_heavy = graph.stage(newest[0].value).volume() > cx.small_points();
    let has_few_tiles = group.volume_of(group.outer) < (2 * cx.target.threads - 1).max(2)
        || cx.target.threads > 1 && !group.can_be_halved(cx);
    let is_slight = stakes.points < (largest / 8).min(cx.target.scratch_budget / 4);
    if (gave_up_tiling || is_heavy) && has_few_tiles || gave_up_tiling && is_slight {
        return false;
    }
    let spares_huge = group.members[1..].iter().any(|member| cx.is_huge(member.value));
    let room = if spares_huge { cx.most_tile_bytes() } else { cx.streamed_bytes() };
    let saved_bytes = stakes.bytes.max(graph.bytes(newest[0].value));
    let judged = if gave_up_tiling { &group.members } else { newest };
    group.least_tile_bytes(cx) <= room
        && judged.iter().all(|member| {
            suits_gemm(cx, group, member, saved_bytes) && suits_jam(cx, group, member)
        })
}

/// Unless its tiles share out the matrix, each would read all of that.
fn suits_jam(cx: Context<'_>, group: &Group, member: &Member) -> bool {
    cx.jam(member.value).is_none_or(|product| {
        !group.tiled_vars(member).without(product.rows).is_empty()
            || cx.graph.bytes(product.matrix) <= cx.small_points()
                && !cx.graph.packed.contains(&product.matrix)
    })
}

/// A GEMM that is tiled along only one matrix reads the whole other matrix for each tile.
fn suits_gemm(cx: Context<'_>, group: &Group, member: &Member, saved_bytes: usize) -> bool {
    let (id, tiled, threads) = (member.value, group.tiled_vars(member), cx.target.threads);
    cx.reread_matrices(id, tiled).all(|(bytes, is_transposed)| {
        let batches = cx.batches(id, tiled);
        let has_tiles = batches >= 2 * threads
            || cx.graph.stage(id).volume_of(tiled) >= crate::cpu::cost::GEMM_ROWS * threads;
        let is_cached = bytes / batches <= cx.streamed_bytes() && !is_transposed;
        has_tiles && (is_cached || saved_bytes / 4 > bytes)
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    fn kernels(source: &str, operands: &str) -> usize {
        Case::new(source, operands).after("schedule").matches("kernel ").count()
    }

    #[test]
    fn a_softmax_is_one_kernel_that_tiles_its_rows() {
        let schedule =
            Case::new("[i, j] = softmax[j](x[i, j])", "x: f32 512 512").after("schedule");
        assert_eq!(schedule.matches("kernel ").count(), 1, "{schedule}");
        assert!(schedule.contains(", 512] on 2 threads"), "{schedule}");
    }

    #[test]
    fn a_value_that_each_tile_needs_whole_gets_its_own_kernel() {
        assert_eq!(kernels("[i, j] = x[i, j] / sum[a, b](x[a, b])", "x: f32 512 512"), 3);
    }

    #[test]
    fn a_chain_of_stencils_holds_a_tile_and_its_halo() {
        let source = "let y[i, j] = exp(x[i, j] + x[i + 2, j]); [i, j] = y[i, j] * y[i + 1, j] * y[i + 3, j]";
        let program = Case::new(source, "x: f32 2053 1024").compile();
        let [kernel] = &program.kernels[..] else { panic!("{program}") };
        assert_eq!([&kernel.steps[0].halos[..], &kernel.steps[1].halos[..]], [[3], [0]]);
    }

    #[test]
    fn a_stage_does_not_move_past_a_write_to_its_input() {
        let source = "let s[i] = sum[j](x[i, j]); x[i, j] = 0; [i] = 2 * s[i]";
        assert_eq!(kernels(source, "x: f32 512 512"), 3);
    }
}
