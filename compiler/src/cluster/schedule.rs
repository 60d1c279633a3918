//! Puts messages between the statements, and so cuts those into segments.
//!
//! A message goes ahead of the open segment unless that writes what is sent, which keeps statements
//! together for fusion. Totals wait until one is read, and then share an all-reduce.

use std::collections::BTreeMap;
use std::ops::Range;

use indicial_ir::{Coordinate, IndexId, Item, Op, Reducer, Tensor, TensorId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::{Draft, Home};
use super::rounds::Stencil;
use super::windows::{Need, RowsOfEach};
use super::{Gather, Limit, Loop, Message, Placement, Segment, Slot, Step, Wanted};

pub struct Schedule {
    pub steps: Vec<Step<Stretch>>,
    /// What each statement may read, besides this process's parts.
    pub copies: FxHashMap<TensorId, FxHashMap<TensorId, Copies>>,
    /// The totals that are returned as they are.
    pub terms: Vec<TensorId>,
    pub slots: usize,
}

/// Statements that need no messages between them.
#[derive(Default)]
pub struct Stretch {
    pub items: Vec<Item>,
    /// The loops round it, each with the slot of its counter.
    pub counters: Vec<(IndexId, Slot)>,
    /// If they are the body of a stencil, to be taken several times.
    pub round: Option<Round>,
}

pub struct Round {
    /// Of the loop's index.
    pub name: String,
    pub state: TensorId,
    pub steps: usize,
    /// The rows that are sent from before a part, and from after it.
    pub halo: [usize; 2],
    pub copies: Copies,
}

/// What this process has been sent of one tensor, since that was last written.
#[derive(Clone, Default)]
pub struct Copies {
    pub whole: Option<Slot>,
    pub halos: Vec<(Range<usize>, Slot)>,
}

struct Scheduler<'a> {
    draft: &'a Draft<'a>,
    needs: FxHashMap<TensorId, BTreeMap<TensorId, Need>>,
    /// The last statement of each total.
    totals: FxHashMap<TensorId, TensorId>,
    schedule: Schedule,
    open: Segment<Stretch>,
    /// The first versions of what the open segment writes.
    written: FxHashSet<TensorId>,
    /// The totals that are complete on each process, and not yet reduced.
    pending: Vec<TensorId>,
    /// With the rows that each process has been sent.
    sent: FxHashMap<TensorId, (Copies, RowsOfEach)>,
}

pub fn schedule(draft: &Draft<'_>) -> Schedule {
    let (block, statements) = (draft.block(), draft.statements());
    let read: FxHashSet<_> =
        statements.iter().flat_map(|&id| draft.reads(block.roots(id))).collect();
    let results = block.results.iter().map(|&id| block.origin(id)).zip(draft.call.results);
    let (terms, returned): (Vec<_>, Vec<_>) = results.partition(|&(origin, wanted)| {
        *wanted == Wanted::WholeOrTerms
            && *draft.home(origin) == Home::Total(Reducer::Sum)
            && !read.contains(&origin)
    });
    let returned: Vec<_> = returned.into_iter().map(|own| own.0).collect();
    let totals = statements.iter().map(|&id| (block.origin(id), id)).filter(|(origin, _)| {
        matches!(draft.home(*origin), Home::Total(_))
            && (read.contains(origin) || returned.contains(origin))
    });
    let mut scheduler = Scheduler {
        draft,
        needs: statements.iter().map(|&id| (id, draft.needs(id))).collect(),
        totals: totals.collect(),
        schedule: Schedule {
            steps: Vec::new(),
            copies: FxHashMap::default(),
            terms: terms.into_iter().map(|own| own.0).collect(),
            slots: draft.spare_slots(),
        },
        open: blank(Vec::new()),
        written: FxHashSet::default(),
        pending: Vec::new(),
        sent: FxHashMap::default(),
    };
    scheduler.items(block.items(draft.builder.order.clone()), None);
    scheduler.schedule
}

fn blank(counters: Vec<(IndexId, Slot)>) -> Segment<Stretch> {
    let block = Stretch { counters, ..Stretch::default() };
    Segment { block, operands: Vec::new(), results: Vec::new(), writes: false, may_fault: false }
}

impl Scheduler<'_> {
    /// Those of one loop, or of the whole block.
    fn items(&mut self, items: Vec<Item>, within: Option<usize>) {
        let block = self.draft.block();
        for item in items {
            let mut statements = Item::statements(std::slice::from_ref(&item));
            statements.retain(|id| self.needs.contains_key(id));
            let mut reads = statements.iter().flat_map(|&id| self.draft.reads(block.roots(id)));
            if !self.pending.is_empty() && reads.any(|origin| self.pending.contains(&origin)) {
                self.reduce();
            }
            let targets: Vec<_> = statements.iter().map(|&id| block.origin(id)).collect();
            // What a loop does not write is sent once, ahead of it.
            let changing = if matches!(item, Item::Loop(..)) { &targets[..] } else { &[] };
            statements.iter().for_each(|&id| self.fetch(id, changing));
            self.sent.retain(|origin, _| !changing.contains(origin));
            match item {
                Item::Loop(number, body) if self.has_messages(&statements, &targets, number) => {
                    match self.draft.stencil(number, &body) {
                        Some(stencil) => self.rounds(number, &body, &stencil),
                        None => self.walk(number, body),
                    }
                }
                item => self.add(item, &statements),
            }
            self.sent.retain(|origin, _| !targets.contains(origin));
            let is_complete = |&(&origin, &last): &(&TensorId, &TensorId)| {
                statements.contains(&last) && block.nesting[origin.get()] == within
            };
            let mut complete: Vec<_> =
                self.totals.iter().filter(is_complete).map(|own| *own.0).collect();
            complete.sort_unstable();
            self.pending.append(&mut complete);
        }
        self.reduce();
    }

    fn writes(&self, id: TensorId) -> bool {
        self.draft.operand(id).is_some()
    }

    fn may_fault(&self, id: TensorId) -> bool {
        self.draft.shares.contains_key(&id)
            && !self.draft.checked.contains(&id)
            && self.draft.statement_may_fault(id)
    }

    fn has_messages(&self, statements: &[TensorId], targets: &[TensorId], number: usize) -> bool {
        let block = self.draft.block();
        let counters = &self.open.block.counters;
        let is_counted = |bound| match bound {
            Coordinate::Affine(id) => block.affines[id.get()]
                .terms
                .iter()
                .any(|term| counters.iter().any(|own| own.0 == term.0)),
            Coordinate::Gathered(_) => false,
        };
        // A local block takes no loop whose bounds are its operands.
        let follows_a_counter = |&id: &TensorId| {
            let mut loops = block.loops_round(id).into_iter().skip_while(|&own| own != number);
            loops.any(|own| block.bounds(block.loops[own].index).iter().any(is_counted))
        };
        statements.iter().any(|id| {
            self.totals.contains_key(id)
                || self.needs[id].keys().any(|origin| targets.contains(origin))
                || follows_a_counter(id)
        }) || statements.iter().any(|&id| self.writes(id))
            && statements.iter().any(|&id| self.may_fault(id))
    }

    fn add(&mut self, item: Item, statements: &[TensorId]) {
        let writes = statements.iter().any(|&id| self.writes(id));
        if writes && self.open.may_fault {
            self.close();
        }
        for &id in statements {
            let reads = self.draft.reads(self.draft.block().roots(id)).into_iter();
            let copies =
                reads.filter_map(|origin| Some((origin, self.sent.get(&origin)?.0.clone())));
            self.schedule.copies.insert(id, copies.collect());
            self.written.insert(self.draft.block().origin(id));
            self.open.may_fault |= self.may_fault(id);
        }
        self.open.writes |= writes;
        if !matches!(item, Item::Statement(id) if matches!(self.draft.block().tensor(id), Tensor::Operand(_)))
        {
            self.open.block.items.push(item);
        }
    }

    fn close(&mut self) {
        let blank = blank(self.open.block.counters.clone());
        let open = std::mem::replace(&mut self.open, blank);
        if !std::mem::take(&mut self.written).is_empty()
            || open.block.items.iter().any(|own| matches!(own, Item::Loop(..)))
        {
            self.schedule.steps.push(Step::Run(open));
        }
    }

    fn new_slot(&mut self) -> Slot {
        self.schedule.slots += 1;
        self.schedule.slots - 1
    }

    fn walk(&mut self, number: usize, body: Vec<Item>) {
        self.close();
        let block = self.draft.block();
        let indicial_ir::Loop { index, descends, .. } = block.loops[number];
        let (bounds, counter) = (block.bounds(index), self.new_slot());
        let limits = [
            self.limit(index, bounds.start, 0, false),
            self.limit(index, bounds.end, self.draft.size(index), bounds.is_inclusive),
        ];
        // It may take no step, so nothing that it is sent counts afterwards.
        let (steps, sent) = (std::mem::take(&mut self.schedule.steps), self.sent.clone());
        let pending = std::mem::take(&mut self.pending);
        self.open.block.counters.push((index, counter));
        self.items(body, Some(number));
        self.open.block.counters.pop();
        let body = std::mem::replace(&mut self.schedule.steps, steps);
        (self.sent, self.pending) = (sent, pending);
        let name = block.indices[index.get()].name.clone();
        self.schedule.steps.push(Step::Repeat(Loop { name, counter, limits, descends, body }));
    }

    fn rounds(
        &mut self,
        number: usize,
        body: &[Item],
        &Stencil { state, reach, steps, round }: &Stencil,
    ) {
        self.close();
        let (block, processes) = (self.draft.block(), self.draft.call.processes);
        let split = self.draft.split(state).expect("a stencil's state is split");
        for (count, steps) in
            [(steps / round, round), (1, steps % round)].into_iter().filter(|own| own.1 > 0)
        {
            let halo = reach.map(|rows| rows * steps);
            let wanted = (0..processes).map(|process| split.part(process)).map(|own| {
                vec![
                    own.start.saturating_sub(halo[0])..own.start,
                    own.end..split.rows().min(own.end + halo[1]),
                ]
            });
            let mut copies = Copies::default();
            let exchange = self.exchange(
                state,
                &wanted.collect::<Vec<_>>(),
                &mut vec![Vec::new(); processes],
                &mut copies,
            );
            let name = block.indices[block.loops[number].index.get()].name.clone();
            let round = Some(Round { name, state, steps, halo, copies });
            let stretch =
                Stretch { items: body.to_vec(), counters: self.open.block.counters.clone(), round };
            let run = Step::Run(Segment {
                block: stretch,
                writes: self.writes(state),
                ..blank(Vec::new())
            });
            let (counter, limits) =
                (self.new_slot(), [0, count].map(|end| Limit::Affine(end as i128, Vec::new())));
            let body = exchange.into_iter().chain([run]).collect();
            self.schedule.steps.push(Step::Repeat(Loop {
                name: "round".to_owned(),
                counter,
                limits,
                descends: false,
                body,
            }));
        }
    }

    fn limit(&self, index: IndexId, bound: Option<Coordinate>, absent: usize, past: bool) -> Limit {
        let draft = self.draft;
        match bound {
            None => Limit::Affine(absent as i128, Vec::new()),
            Some(Coordinate::Affine(id)) => {
                let affine = &draft.block().affines[id.get()];
                let terms = affine.terms.iter().map(|&(outer, step)| {
                    let counter = self.open.block.counters.iter().find(|own| own.0 == outer);
                    (counter.expect("the loops round it are walked too").1, draft.value(step))
                });
                Limit::Affine(draft.value(affine.offset), terms.collect())
            }
            Some(Coordinate::Gathered(node)) => {
                let Op::Read { tensor, .. } = draft.block().node(node).op else {
                    unreachable!("a local holds it")
                };
                Limit::Stored {
                    slot: draft.slot(tensor),
                    past: past.into(),
                    size: draft.size(index),
                }
            }
        }
    }

    fn reduce(&mut self) {
        self.close();
        let draft = self.draft;
        let kind = |origin: TensorId| (draft.home(origin), draft.element_of(origin));
        while let Some(&first) = self.pending.first() {
            let Home::Total(reducer) = *draft.home(first) else { unreachable!("only totals wait") };
            let alike = self.pending.extract_if(.., |own| kind(*own) == kind(first));
            self.schedule
                .steps
                .push(Step::Reduce(reducer, alike.map(|own| draft.held(own)).collect()));
        }
    }

    /// Has each process sent what a statement needs, of the tensors that are not `changing`.
    fn fetch(&mut self, id: TensorId, changing: &[TensorId]) {
        let needs = self.needs.remove(&id).expect("it is a statement");
        for (&origin, need) in needs.iter().filter(|own| !changing.contains(own.0)) {
            let fresh = || (Copies::default(), vec![Vec::new(); self.draft.call.processes]);
            let (mut copies, mut sent) = self.sent.remove(&origin).unwrap_or_else(fresh);
            let step = match need {
                _ if copies.whole.is_some() => None,
                Need::Whole => {
                    let to = *copies.whole.insert(self.new_slot());
                    Some(Step::Gather(Gather { from: self.draft.held(origin), to }))
                }
                Need::Rows(lists) => self.exchange(origin, lists, &mut sent, &mut copies),
            };
            self.sent.insert(origin, (copies, sent));
            if step.is_some() && self.written.contains(&origin) {
                self.close();
            }
            match (step, self.schedule.steps.last_mut()) {
                (
                    Some(Step::Exchange { mut sends, mut receives }),
                    Some(Step::Exchange { sends: out, receives: into }),
                ) => {
                    out.append(&mut sends);
                    into.append(&mut receives);
                }
                (step, _) => self.schedule.steps.extend(step),
            }
        }
        self.needs.insert(id, needs);
    }

    /// None if every process has been `sent` the rows that it wants.
    fn exchange(
        &mut self,
        origin: TensorId,
        wanted: &[Vec<Range<usize>>],
        sent: &mut [Vec<Range<usize>>],
        copies: &mut Copies,
    ) -> Option<Step<Stretch>> {
        let (held, here) = (self.draft.held(origin), self.draft.call.process);
        let Placement::Split(split) = &held.placement else { unreachable!("only parts are sent") };
        let (mut sends, mut receives, mut has_any) = (Vec::new(), Vec::new(), false);
        for (process, (wanted, sent)) in wanted.iter().zip(sent).enumerate() {
            for rows in wanted.iter().flat_map(|rows| without(rows, sent)).collect::<Vec<_>>() {
                let owner = split.owner(rows.start);
                let message = |peer, slot| Message {
                    peer,
                    name: held.name.clone(),
                    slot,
                    element: held.element,
                    shape: split.with_rows(&held.shape, rows.len()),
                    axis: split.axis,
                    rows: rows.start - split.cuts[owner]..rows.end - split.cuts[owner],
                };
                if owner == here {
                    sends.push(message(process, held.slot));
                } else if process == here {
                    let slot = self.new_slot();
                    receives.push(message(owner, slot));
                    copies.halos.push((rows.clone(), slot));
                }
                sent.push(rows);
                has_any = true;
            }
        }
        has_any.then_some(Step::Exchange { sends, receives })
    }
}

fn without(rows: &Range<usize>, others: &[Range<usize>]) -> Vec<Range<usize>> {
    others.iter().fold(Vec::from_iter((!rows.is_empty()).then(|| rows.clone())), |rest, other| {
        let sides = rest.into_iter().flat_map(|own| {
            [own.start..own.end.min(other.start), own.start.max(other.end)..own.end]
        });
        sides.filter(|side| !side.is_empty()).collect()
    })
}
