//! Writes each segment as a block of this process's own, over its parts and what it has been sent.
//!
//! A shared index counts from the start of its part. `statement` cuts that into zones, so that most
//! points read only the process's own rows, as they lie. `expression` moves each position to match,
//! and `source` finds the rows. `round` writes several steps of a stencil.

mod expression;
mod round;
mod source;
mod statement;

use indicial_ir::limits::RANK;
use indicial_ir::{
    Block, Builder, ElementType, IndexId, Item, NodeId, Op, SizeId, Tensor, TensorId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::{Draft, Span};
use super::schedule::{Copies, Schedule, Stretch};
use super::{Held, Limit, Loop, Operand, Placement, Program, Segment, Slot, Step, nodes};
use crate::error::{Error, Result};

pub fn program<P>(
    draft: &Draft<'_>,
    schedule: Schedule,
    prepare: &mut dyn FnMut(Block) -> P,
) -> Result<Program<P>> {
    let Schedule { steps, copies, terms, slots } = schedule;
    let block = draft.block();
    let results = block.results.iter().map(|&result| match terms.contains(&block.origin(result)) {
        true => Held { placement: Placement::Terms, ..draft.held(result) },
        false => draft.held(result),
    });
    let results: Vec<_> = results.collect();
    let mut users = FxHashMap::from_iter(results.iter().map(|result| (result.slot, 1)));
    count_users(draft, &steps, &mut users);
    let context = Context { draft, free: block.free_indices(), copies, users };
    let steps = context.steps(steps, prepare)?;

    let mut needed: FxHashSet<_> =
        results.iter().map(|result| result.slot).chain(0..block.operands.len()).collect();
    let with_last_uses = steps.into_iter().rev().map(|step| {
        let last = step.slots().into_iter().filter(|&slot| needed.insert(slot)).collect();
        (step, last)
    });
    let mut steps: Vec<_> = with_last_uses.collect();
    steps.reverse();
    let is_widened = |id: &TensorId| matches!(block.tensor(*id), Tensor::Operand(own) if draft.call.operands[*own].is_some() && draft.split(*id).is_none());
    let widened = block.ids().filter(is_widened).map(|id| draft.slot(id)).collect();
    Ok(Program { slots, widened, steps, results })
}

/// Counts the steps that use each slot. A local that has only one stays inside its segment.
fn count_users(draft: &Draft<'_>, steps: &[Step<Stretch>], users: &mut FxHashMap<Slot, usize>) {
    for step in steps {
        let slots: FxHashSet<_> = match step {
            Step::Run(segment) => {
                let used = Item::statements(&segment.block.items)
                    .into_iter()
                    .flat_map(|id| draft.inputs(id).into_iter().chain([id]));
                used.map(|tensor| draft.slot(tensor)).collect()
            }
            Step::Repeat(own) => {
                count_users(draft, &own.body, users);
                own.limits.iter().filter_map(Limit::slot).collect()
            }
            other => other.slots().into_iter().collect(),
        };
        slots.into_iter().for_each(|slot| *users.entry(slot).or_default() += 1);
    }
}

/// What all the segments share.
struct Context<'a> {
    draft: &'a Draft<'a>,
    free: Vec<Vec<IndexId>>,
    copies: FxHashMap<TensorId, FxHashMap<TensorId, Copies>>,
    users: FxHashMap<Slot, usize>,
}

impl Context<'_> {
    fn steps<P>(
        &self,
        steps: Vec<Step<Stretch>>,
        prepare: &mut dyn FnMut(Block) -> P,
    ) -> Result<Vec<Step<P>>> {
        let each = steps.into_iter().map(|step| {
            Ok(match step {
                Step::Run(segment) => Step::Run(self.segment(&segment, prepare)?),
                Step::Exchange { sends, receives } => Step::Exchange { sends, receives },
                Step::Gather(gather) => Step::Gather(gather),
                Step::Reduce(reducer, totals) => Step::Reduce(reducer, totals),
                Step::Repeat(Loop { name, counter, limits, descends, body }) => {
                    Step::Repeat(Loop {
                        name,
                        counter,
                        limits,
                        descends,
                        body: self.steps(body, prepare)?,
                    })
                }
            })
        });
        each.collect()
    }

    fn segment<P>(
        &self,
        segment: &Segment<Stretch>,
        prepare: &mut dyn FnMut(Block) -> P,
    ) -> Result<Segment<P>> {
        let mut writer = Writer {
            context: self,
            draft: self.draft,
            counters: &segment.block.counters,
            builder: Builder::default(),
            operands: Vec::new(),
            versions: FxHashMap::default(),
            statement: TensorId::default(),
            scope: Vec::new(),
            is_idle: false,
            overwritten: None,
            tile: None,
            nodes: FxHashMap::default(),
        };
        let Stretch { items, round, .. } = &segment.block;
        match round {
            Some(round) => writer.round(round, items),
            None => writer.items(items),
        }
        let Writer { mut builder, mut operands, versions, .. } = writer;
        let mut results = Vec::new();
        for id in Item::statements(items).into_iter().filter(|_| round.is_none()) {
            let slot = self.draft.slot(id);
            if let Tensor::Local { name, axes, .. } = self.draft.block().tensor(id)
                && self.users[&slot] > 1
            {
                if axes.len() > RANK {
                    return Err(Error::new(format_args!(
                        "`{name}` has too many axes to be kept between messages"
                    )));
                }
                results.push(slot);
                builder.block.results.push(versions[&slot]);
            }
        }
        for operand in &mut operands {
            operand.is_written = builder.block.tensor(versions[&operand.slot]).base().is_some();
        }
        let block = builder.finish();

        debug_assert_eq!(block.verify(), Ok(()), "{block}");
        Ok(Segment {
            block: prepare(block),
            operands,
            results,
            writes: segment.writes,
            may_fault: segment.may_fault,
        })
    }
}

/// An index of the whole block that is in scope.
struct Binding {
    index: IndexId,
    local: IndexId,
    /// If it is shared, the values that the local one stands for.
    part: Option<Span>,
}

/// Writes one local block.
struct Writer<'a> {
    context: &'a Context<'a>,
    draft: &'a Draft<'a>,
    counters: &'a [(IndexId, Slot)],
    builder: Builder,
    operands: Vec<Operand>,
    /// The latest version of what is in each slot.
    versions: FxHashMap<Slot, TensorId>,
    statement: TensorId,
    /// Innermost last.
    scope: Vec<Binding>,
    /// Whether the statement has no points here, so that what it would read has not been sent.
    is_idle: bool,
    /// A first version whose rows an earlier zone of the statement will have written.
    overwritten: Option<TensorId>,
    tile: Option<round::Tile>,
    /// What each node has become, by what its free indices have.
    nodes: FxHashMap<(NodeId, Vec<IndexId>), NodeId>,
}

impl Writer<'_> {
    fn items(&mut self, items: &[Item]) {
        for item in items {
            match item {
                Item::Statement(id) => self.statement(*id),
                Item::Loop(number, body) => self.repeat(*number, body),
            }
        }
    }

    fn repeat(&mut self, number: usize, body: &[Item]) {
        let indicial_ir::Loop { index, descends, .. } = self.draft.block().loops[number];
        self.nodes.clear();
        let local = self.bind(index, None);
        let mut bounds = self.builder.block.bounds(local);
        for bound in [&mut bounds.start, &mut bounds.end].into_iter().flatten() {
            // A loop takes its bound from a local, and that may have become an operand.
            if let indicial_ir::Coordinate::Gathered(node) = bound {
                let copy = self.builder.derived_local("a bound", Vec::new(), *node);
                *node = self.builder.read_all(copy, &[], self.builder.type_of(*node));
            }
        }
        self.builder.block.indices[local.get()].bounds = bounds;
        self.builder.open_loop(local, descends);
        self.items(body);
        self.builder.close_loop();
        self.scope.pop();
    }

    /// The latest version of what is in a slot. That becomes an operand if the segment has not met it.
    fn version(
        &mut self,
        slot: Slot,
        name: &str,
        element: ElementType,
        shape: Vec<usize>,
    ) -> TensorId {
        *self.versions.entry(slot).or_insert_with(|| {
            let first = self.builder.operand(name, shape.len()).0;
            self.operands.push(Operand { slot, element, shape, is_written: false });
            first
        })
    }

    /// That of this process's part of a tensor.
    fn own(&mut self, tensor: TensorId) -> TensorId {
        let held = self.draft.held(tensor);
        self.version(
            held.slot,
            &held.name,
            held.element,
            held.placement.local_shape(&held.shape, self.draft.call.process),
        )
    }

    fn literal(&mut self, value: i128) -> SizeId {
        self.builder.sizes.literal(value)
    }

    fn push(&mut self, op: Op, element: ElementType) -> NodeId {
        nodes::push(&mut self.builder, op, element)
    }

    fn integer(&mut self, value: i128) -> NodeId {
        nodes::integer(&mut self.builder, value)
    }
}
