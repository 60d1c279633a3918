//! Walks a block's loops, and has the back end compile each run of statements between them.

use indicial_ir::{Coordinate, Extent, Item, Op, TensorId, limits};

use super::independent::Tiling;
use super::storage::{Storage, regions, runs};
use super::{BackEnd, Limit, Loop, Machine, Part, Role, Routine, Segment, Tiles};
use crate::build::{Surroundings, build_segment};
use crate::error::{Error, Result};
use crate::graph::{Affine, Graph, Range, Recurrence, Sizes};
use crate::{Bound, OperandType};

struct Planner<'a, 'b, P> {
    machine: &'a Machine,
    back_end: &'a mut BackEnd<'b, P>,
    surroundings: Surroundings,
    segments: Vec<(P, Vec<Affine>)>,
}

pub fn plan<P>(
    bound: &Bound<'_>,
    machine: &Machine,
    (items, tilings): (&[Item], &[Tiling]),
    Storage { homes, buffers }: Storage,
    back_end: &mut BackEnd<'_, P>,
) -> Result<Routine<P>> {
    let (block, first) = (bound.block, bound.signature.operands.len());
    let own = buffers.iter().map(|buffer| OperandType {
        element: buffer.element,
        rank: buffer.shape.len(),
        shape: &buffer.shape,
        strides: &buffer.strides,
        is_writable: true,
        same_as: None,
        integer: Extent::Absent,
    });
    let operands: Vec<_> = bound.signature.operands.iter().copied().chain(own).collect();
    let results = block.results.iter().map(|&id| homes[&block.origin(id)] - first).collect();
    let surroundings = Surroundings {
        homes,
        counters: smallvec::smallvec![Range::new(0, 1)],
        ..Surroundings::default()
    };
    let (bound, mut parts) = (bound.with_operands(&operands), Vec::new());
    let mut planner = Planner { machine, back_end, surroundings, segments: Vec::new() };
    for (items, tiling) in regions(items, tilings) {
        let is_own = |home: usize| home >= first && buffers[home - first].role == Role::Tile;
        match tiling {
            Some(tiling) => parts.push(Part::Tiles(planner.tiles(&bound, items, tiling, is_own)?)),
            None => parts.extend(planner.parts(&bound, items)?),
        }
    }
    Ok(Routine { segments: planner.segments, buffers, results, parts })
}

impl<P> Planner<'_, '_, P> {
    /// `is_own` tells whether each worker has its own copy of a buffer.
    fn tiles(
        &mut self,
        bound: &Bound<'_>,
        items: &[Item],
        tiling: &Tiling,
        is_own: impl Fn(usize) -> bool,
    ) -> Result<Tiles> {
        let (&Tiling { extent, length, workers, .. }, operands) =
            (tiling, bound.signature.operands);
        let cut = tiling
            .axes
            .iter()
            .filter_map(|(id, &axis)| Some((*self.surroundings.homes.get(id)?, axis)));
        let mut cut: Vec<_> = cut.collect();
        cut.sort_unstable();
        self.surroundings.tiled = tiling.axes.clone();
        let mut body = |length: usize| {
            let mut shapes: Vec<Sizes> = operands.iter().map(|own| own.shape.into()).collect();
            cut.iter().for_each(|&(home, axis)| shapes[home][axis] = length);
            let views =
                operands.iter().zip(&shapes).map(|(own, shape)| OperandType { shape, ..*own });
            let views: Vec<_> = views.collect();
            let mut bound = bound.with_operands(&views);
            bound.tile = Some((&tiling.indices, length));
            self.surroundings.counters[0] = Range::new(0, extent - length + 1);
            if length > 0 { self.parts(&bound, items) } else { Ok(Vec::new()) }
        };
        let bodies = [body(length)?, body(extent % length)?];
        self.surroundings.tiled.clear();
        let views = cut.into_iter().filter(|own| !is_own(own.0)).map(|(home, axis)| {
            (
                home,
                (operands[home].strides[axis] as i64)
                    .wrapping_mul(operands[home].element.bytes() as i64),
            )
        });
        let name = bound.block.indices[tiling.indices[0].get()].name.clone();
        Ok(Tiles { name, extent, length, workers, views: views.collect(), bodies })
    }

    /// A parallel loop, each of whose steps is a tile.
    fn share(&mut self, bound: &Bound<'_>, number: usize, body: &[Item]) -> Result<Tiles> {
        let (index, mut bound) = (bound.block.loops[number].index, bound.clone());
        let (extent, name) = (bound.size(index), bound.block.indices[index.get()].name.clone());
        bound.tile = Some((&[], 1));
        let inner = Surroundings {
            steps: vec![(index, Affine::var(0))],
            counters: smallvec::smallvec![Range::new(0, extent)],
            ..self.surroundings.clone()
        };
        let outer = std::mem::replace(&mut self.surroundings, inner);
        let bodies = [self.parts(&bound, body)?, Vec::new()];
        self.surroundings = outer;
        let workers = self.machine.cores.map_or(1, |cores| cores.count.min(extent));
        Ok(Tiles { name, extent, length: 1, workers, views: Vec::new(), bodies })
    }

    fn parts(&mut self, bound: &Bound<'_>, items: &[Item]) -> Result<Vec<Part>> {
        let each = runs(items).map(|run| match run {
            [Item::Loop(number, body)] if bound.block.loops[*number].is_parallel => {
                self.share(bound, *number, body).map(|tiles| Some(Part::Tiles(tiles)))
            }
            [Item::Loop(number, body)] => self.repeat(bound, *number, body),
            _ => {
                let graph = self.build(bound, &Item::statements(run))?;
                self.segment(bound, graph, None)
            }
        });
        each.filter_map(Result::transpose).collect()
    }

    fn build(&self, bound: &Bound<'_>, statements: &[TensorId]) -> Result<Graph> {
        build_segment(bound, self.machine.adds_in_f64, &self.surroundings, statements)
    }

    /// None if it has nothing to do.
    fn segment(
        &mut self,
        bound: &Bound<'_>,
        graph: Graph,
        recurrence: Option<Recurrence>,
    ) -> Result<Option<Part>> {
        if graph.order.is_empty() && recurrence.is_none() {
            return Ok(None);
        }
        let (parameters, is_repeated) = (graph.steps.clone(), !self.surroundings.steps.is_empty());
        let segment = Segment { graph, recurrence, is_repeated, is_tiled: bound.tile.is_some() };
        self.segments.push(((self.back_end)(bound, segment)?, parameters));
        Ok(Some(Part::Segment(self.segments.len() - 1)))
    }

    fn repeat(&mut self, bound: &Bound<'_>, number: usize, body: &[Item]) -> Result<Option<Part>> {
        let (mut own, counter) = (self.steps_of(bound, number)?, self.surroundings.counters.len());
        let is_checked = own.limits.iter().any(|limit| matches!(limit, Limit::Stored { .. }));
        if own.count == 0 {
            return Ok(is_checked.then_some(Part::Loop(own)));
        }
        let index = Affine { offset: own.first, ..Affine::var(counter) };
        self.surroundings.steps.push((bound.block.loops[number].index, index));
        self.surroundings.counters.push(Range::new(0, own.count));
        let whole = self.as_recurrence(bound, number, body, &own)?;
        if whole.is_none() {
            own.body = self.parts(bound, body)?;
        }
        self.surroundings.steps.pop();
        self.surroundings.counters.pop();
        Ok(whole.or((is_checked || !own.body.is_empty()).then_some(Part::Loop(own))))
    }

    /// One segment for all the steps of the loop that has just opened, if the back end takes that.
    fn as_recurrence(
        &mut self,
        bound: &Bound<'_>,
        number: usize,
        body: &[Item],
        own: &Loop,
    ) -> Result<Option<Part>> {
        if bound.constant_steps(number).is_none()
            || body.iter().any(|item| matches!(item, Item::Loop(..)))
        {
            return Ok(None);
        }
        let (mut graph, counter) =
            (self.build(bound, &Item::statements(body))?, self.surroundings.counters.len() - 1);
        let recurrence = graph.recurrence(counter, own.count, own.descends);
        let Some(recurrence) = recurrence.filter(|own| self.suits_one_thread(bound, own)) else {
            return Ok(None);
        };
        graph.order.clear();
        // No kernel reads the counter, and the walk does not have it.
        graph.steps.iter_mut().for_each(|own| own.terms.retain(|term| term.0 != counter));
        Ok(self.segment(bound, graph, Some(recurrence)).unwrap_or(None))
    }

    /// A CPU shares a recurrence only by tiles. Without those, it is better to share each wide step.
    fn suits_one_thread(&self, bound: &Bound<'_>, recurrence: &Recurrence) -> bool {
        self.machine.cores.is_none_or(|cores| {
            cores.count == 1 || bound.tile.is_some() || recurrence.lanes() < 8 * cores.step_points
        })
    }

    /// A loop with no body yet.
    fn steps_of(&self, bound: &Bound<'_>, number: usize) -> Result<Loop> {
        let indicial_ir::Loop { index, descends, .. } = bound.block.loops[number];
        let (bounds, size) = (bound.block.bounds(index), bound.size(index));
        let name = bound.block.indices[index.get()].name.clone();
        let too_long = || Error::new(format_args!("the range of the loop over `{name}` overflows"));
        let limit = |written: Option<Coordinate>, absent: usize, past: bool| match written {
            None => Ok(Limit::Affine(Affine::constant(absent as i64))),
            Some(Coordinate::Affine(id)) => {
                self.of_counters(bound, id.get()).map(Limit::Affine).ok_or_else(too_long)
            }
            Some(Coordinate::Gathered(node)) => {
                let Op::Read { tensor, .. } = bound.block.node(node).op else {
                    unreachable!("a local holds it")
                };
                let buffer = self.surroundings.homes[&bound.block.origin(tensor)]
                    - bound.block.operands.len();
                Ok(Limit::Stored { buffer, past: past.into(), size })
            }
        };
        let mut limits =
            [limit(bounds.start, 0, false)?, limit(bounds.end, size, bounds.is_inclusive)?];
        let [(first, _), (_, end)] = limits.each_ref().map(|limit| match limit {
            Limit::Affine(affine) => affine.interval(&self.surroundings.counters),
            Limit::Stored { .. } => (0, size as i128),
        });
        if end > first && (first.abs().max(end.abs()) > 2 * limits::STEPS) {
            return Err(too_long());
        }
        let (first, count) =
            if end > first { (first as i64, (end - first) as usize) } else { (0, 0) };
        for limit in &mut limits {
            if let Limit::Affine(affine) = limit {
                affine.offset = affine.offset.checked_sub(first).ok_or_else(too_long)?;
            }
        }
        Ok(Loop { name, first, count, limits, descends, body: Vec::new() })
    }

    /// An affine function of the open loops' indices, as one of their counters.
    fn of_counters(&self, bound: &Bound<'_>, affine: usize) -> Option<Affine> {
        let written = &bound.block.affines[affine];
        let start = Affine::constant(bound.value(written.offset).try_into().ok()?);
        let sum = written.terms.iter().try_fold(start, |sum, &(index, step)| {
            let outer = self
                .surroundings
                .steps
                .iter()
                .rfind(|own| own.0 == index)
                .expect("its loop is open");
            sum.plus(bound.value(step).try_into().ok()?, &outer.1)
        })?;
        let (least, greatest) = sum.interval(&self.surroundings.counters);
        (least.abs().max(greatest.abs()) < i128::from(i64::MAX / 2)).then_some(sum)
    }
}
