//! Values to buffers, and positions to addresses.
//!
//! The pairs that a search finds are held as two planes, so that each fills whole vectors. Their
//! buffer has a last axis of 2 for that.

use smallvec::SmallVec;

use super::Lowering;
use crate::cpu::program::{Access, Buffer, Place};
use crate::cpu::schedule::{Group, Placement};
use crate::graph::{Affine, ComputeType, ExprId, Home, Positions, Range, ValueId, VarSet};

impl Lowering<'_> {
    /// The buffer that a value is in.
    pub(super) fn buffer(&mut self, id: ValueId) -> usize {
        let id = self.graph.storage(id);
        match (self.buffers[id.get()], &self.schedule.allocation.placements[id.get()]) {
            (Some(buffer), _) => buffer,
            (None, Some(Placement::Draft(result))) => self.buffer(*result),
            (None, Some(Placement::Shared(room))) => {
                self.add_buffer(id, Place::Shared(room.offset))
            }
            (None, Some(Placement::Slice(room, axis))) => {
                self.add_buffer(id, Place::Slice { offset: room.offset, axis: *axis })
            }
            (None, _) => match self.graph.value(id).home {
                Home::Operand(operand) => self.add_buffer(id, Place::Operand(operand)),
                Home::Result(result) => self.add_buffer(id, Place::Result(result)),
                _ => unreachable!("a tile's buffer is made with its kernel"),
            },
        }
    }

    pub(super) fn add_tile_buffers(&mut self, group: &Group) {
        for member in group.members.iter().rev() {
            if let Some(Placement::Tile(room)) =
                &self.schedule.allocation.placements[member.value.get()]
            {
                let axes = group.tile_order.iter().flat_map(|&var| member.axis(self.graph, var));
                self.add_buffer(
                    member.value,
                    Place::Tile { offset: room.offset, axes: axes.collect() },
                );
            }
        }
    }

    fn add_buffer(&mut self, id: ValueId, place: Place) -> usize {
        let (value, allocation) = (self.graph.value(id), &self.schedule.allocation);
        let room = allocation.placements[id.get()].as_ref().and_then(Placement::room);
        let counting = self.graph.counting.as_ref().and_then(|counting| counting.axes.get(&id));
        let (counted, is_row_major) = counting.copied().unwrap_or((VarSet::EMPTY, false));
        let mut buffer = Buffer {
            place,
            element: value.element,
            shape: value.shape.clone(),
            strides: allocation.layouts[id.get()].strides.clone(),
            held: room.map_or(&value.shape, |room| &room.shape).clone(),
            bytes: room.map_or(0, |room| room.bytes),
            counted,
            has_scaled_strides: is_row_major && !counted.is_empty(),
            is_blank: value.home == Home::Temporary && value.stage.is_none(),
            words: self.graph.word_views.get(&id).copied(),
        };
        if self.has_planes(id) {
            buffer.element = ComputeType::of(value.element).real().element();
            buffer.strides.iter_mut().for_each(|stride| *stride /= 2);
            buffer.strides.push((buffer.bytes / 2) as i64);
            [&mut buffer.shape, &mut buffer.held].into_iter().for_each(|sizes| sizes.push(2));
        }
        self.program.buffers.push(buffer);
        *self.buffers[id.get()].insert(self.program.buffers.len() - 1)
    }

    pub(super) fn has_planes(&self, id: ValueId) -> bool {
        self.graph.value(id).stage.as_ref().is_some_and(|stage| stage.is_search())
    }

    /// The positions of an element in a buffer, or of both its parts if that has planes.
    pub(super) fn parts(
        &mut self,
        buffer: usize,
        positions: &[ExprId],
    ) -> SmallVec<[Positions; 2]> {
        if positions.len() == self.program.buffers[buffer].shape.len() {
            return smallvec::smallvec![positions.into()];
        }
        let planes = [0, 1].map(|plane| self.graph.exprs.integer(plane));
        planes.into_iter().map(|plane| positions.iter().copied().chain([plane]).collect()).collect()
    }

    /// Keeps the positions that are affine and on their axes. The rest are left to be clamped.
    pub(super) fn access(&self, buffer: usize, positions: &[ExprId], ranges: &[Range]) -> Access {
        let own = &self.program.buffers[buffer];
        let positions = positions.iter().zip(&own.shape).map(|(&position, &length)| {
            self.graph
                .exprs
                .as_affine(position)
                .filter(|affine| affine.is_within(length, ranges))
                .cloned()
        });
        Access::new(Some((buffer, own)), positions.collect(), ranges.len(), &self.program.arguments)
    }

    /// The access whose sum is the value of `affine`, in a nest of this many variables.
    pub(super) fn counter(&self, affine: &Affine, vars: usize) -> Access {
        Access::new(None, vec![Some(affine.clone())], vars, &self.program.arguments)
    }
}
