//! The loops of each stage as a tile runs them, and for a GEMM its blocks and packed buffers.

use super::allocate::padded;
use super::{Allocation, Context, Group, Guard, Member};
use crate::cpu::cost::{CostModel, GemmPlan, LoopBox};
use crate::cpu::program::{ALIGN, Blocking, Loop};
use crate::graph::{Range, Sizes, Strides, VarSet};

pub struct StepPlan {
    pub loops: LoopBox,
    pub gemm: Option<Blocked>,
}

pub struct Blocked {
    pub blocking: Blocking,
    /// For A and B, if they are packed.
    pub packs: [Option<Pack>; 2],
}

/// A dense buffer in a worker's scratch, for blocks of a matrix.
pub struct Pack {
    pub offset: usize,
    /// For each of the GEMM's variables.
    pub strides: Strides,
    pub block_bytes: usize,
    /// How many blocks are kept for later tiles; 0 if none is.
    pub kept_blocks: usize,
}

/// For each group, in the order of its members. The allocation gains room for packing.
pub fn plan_steps(
    cx: Context<'_>,
    groups: &[Group],
    guards: &[Option<Guard>],
    mut allocation: Allocation,
) -> (Allocation, Vec<Vec<StepPlan>>) {
    let cost = CostModel { layouts: &allocation.layouts, ..*cx };
    let mut all = Vec::with_capacity(groups.len());
    for (number, group) in groups.iter().enumerate() {
        let held = &mut allocation.held_bytes[number];
        let steps = group.members.iter().map(|member| {
            let loops = loop_box(&cost, group, member, guards[member.value.get()].as_ref());
            let plan = cost.block_gemm(member.value, &loops);
            StepPlan {
                gemm: plan.map(|plan| pack(&cost, group, member, &loops, plan, held)),
                loops,
            }
        });
        let mut steps: Vec<_> = steps.collect();
        // What is not kept is needed only during its own step, so all steps share its room.
        for gemm in steps.iter_mut().filter_map(|step| step.gemm.as_mut()) {
            let mut bytes = 0;
            for pack in gemm.packs.iter_mut().flatten().filter(|pack| pack.kept_blocks == 0) {
                (pack.offset, bytes) = (held.saturating_add(bytes), bytes + pack.block_bytes);
            }
            allocation.packing_bytes[number] = allocation.packing_bytes[number].max(bytes);
        }
        all.push(steps);
    }
    (allocation, all)
}

fn loop_box(
    cost: &CostModel<'_>,
    group: &Group,
    member: &Member,
    guard: Option<&Guard>,
) -> LoopBox {
    let stage = cost.graph.stage(member.value);
    let (mut ranges, mut lengths) = (stage.ranges(), Sizes::from_slice(&stage.extents));
    for var in group.outer.iter() {
        // A reader may take only the start of an axis.
        let (own, halo) = (member.vars[var], member.halos[var]);
        ranges[own] = Range { end: group.loops[var].end + halo, ..group.loops[var] };
        lengths[own] = group.tile[var] + halo;
    }
    let ragged = guard.map_or(VarSet::EMPTY, Guard::vars);
    let is_whole = |&var: &usize| lengths[var] == stage.extents[var] && !ranges[var].is_counted;
    LoopBox {
        whole: stage.vars().without(ragged).iter().filter(is_whole).collect(),
        ranges,
        lengths,
    }
}

/// Blocks of B that later tiles need are kept after what the worker has `held` so far.
fn pack(
    cost: &CostModel<'_>,
    group: &Group,
    member: &Member,
    loops: &LoopBox,
    GemmPlan { blocking, packs, packs_a_across }: GemmPlan,
    held: &mut usize,
) -> Blocked {
    let (exprs, [a, b]) = (&cost.graph.exprs, cost.gemm(member.value).expect("it is a GEMM"));
    let (unit, Blocking { rows, lanes, depth, lengths, .. }) = (exprs[a].ty.bytes(), &blocking);
    let order = if packs_a_across { [rows, depth] } else { [depth, rows] };
    let of_a = packs[0].then(|| Pack::new(order, lengths, unit, 1));
    let of_b = packs[1].then(|| {
        // A complex matrix leaves every other row for the same times `i`.
        let mut pack =
            Pack::new([lanes, depth], lengths, unit, 1 + usize::from(blocking.parts.is_some()));
        let steps = blocking.loops[0].iter().map(|&(var, step)| loops.lengths[var].div_ceil(step));
        let blocks = steps.fold(1, usize::saturating_mul);
        let mut rows = exprs[a].vars.without(exprs[b].vars).iter();
        if rows.any(|var| loops.lengths[var] < loops.ranges[var].len())
            && blocks.saturating_mul(pack.block_bytes) <= cost.kept_bytes(*held)
            && cost.graph.loads(&[b]).all(|(value, _)| group.member(value).is_none())
        {
            (pack.offset, pack.kept_blocks) = (*held, blocks);
            *held += blocks * pack.block_bytes;
        }
        pack
    });
    Blocked { blocking, packs: [of_a, of_b] }
}

impl Pack {
    /// Rows of the loop `across`, one in every `spacing` rows of the buffer.
    fn new([across, down]: [&Loop; 2], lengths: &[usize], unit: usize, spacing: usize) -> Self {
        let mut strides: Strides = smallvec::smallvec![0; lengths.len()];
        let mut lay = |along: &Loop, unit: usize| {
            along.0.iter().fold(unit, |inner, &var| {
                strides[var] = inner as i64;
                inner * lengths[var]
            })
        };
        // An odd number of cache lines spreads the rows over the cache's sets.
        let lines = lay(across, unit).div_ceil(ALIGN);
        let block_bytes =
            padded(lay(down, (if lines > 4 { lines | 1 } else { lines }) * ALIGN * spacing));
        Self { offset: 0, strides, block_bytes, kept_blocks: 0 }
    }
}

#[cfg(test)]
mod tests {
    use crate::cpu::program::{Gemm, Work};
    use crate::testing::Case;

    #[test]
    fn b_is_packed_for_many_rows_and_streamed_for_few() {
        let schedule =
            |operands| Case::new("[i, j] = a[i, k] * b[k, j]", operands).after("schedule");
        assert!(schedule("a: f32 512 512, b: f32 512 512").contains("packs B"));
        assert!(!schedule("a: f32 8 512, b: f32 512 8192").contains("packs"));
    }

    #[test]
    fn a_transposed_a_is_packed_as_it_lies_and_once_for_each_tile() {
        let case = Case::new("[i, j] = a[k, i] * b[k, j]", "a: f32 8192 1000, b: f32 8192 1000");
        let program = case.compile();
        let kernel = &program.kernels[0];
        let Work::Gemm(gemm) = &kernel.steps[0].work else { panic!("it is a product") };
        let Gemm { blocking, matrices: [a, _], .. } = &**gemm;
        assert!(a.packing.is_some());
        assert_eq!(blocking.rows.stride(&a.access.strides), 4);
        let sides: Vec<_> = kernel.axes.iter().map(|axis| axis.size).collect();
        assert!(sides.iter().all(|&side| side >= 300), "{sides:?}");
        assert!(sides.contains(&blocking.lanes.longest(&blocking.lengths)), "{sides:?}");
    }

    #[test]
    fn panels_are_read_in_place_by_any_number_of_rows() {
        let schedule =
            |operands| Case::new("[i, (p, j)] = a[i, k] * b[p, k, j]", operands).after("schedule");
        assert!(!schedule("a: f32 512 512, b: f32 8 512 64").contains("packs"));
        assert!(schedule("a: f32 512 512, b: f32 12 512 40").contains("packs B"));
    }

    #[test]
    fn narrow_panels_are_joined_if_each_would_take_a_pass_over_a_large_matrix() {
        let schedule =
            |operands| Case::new("[i, (p, j)] = a[i, k] * b[p, k, j]", operands).after("schedule");
        assert!(!schedule("a: f32 64 512, b: f32 16 512 32").contains("packs"));
        assert!(schedule("a: f32 2048 512, b: f32 16 512 32").contains("packs B"));
    }
}
