//! Takes the steps of one process's program.

use std::panic::Location;
use std::sync::Arc;

use indicial_compiler::cluster::{Gather, Limit, Loop, Placement, Program, Segment, Slot, Step};
use indicial_compiler::graph::Cause;
use indicial_ir::Extent;

use super::Member;
use super::group::{Collective, Outcome, Stop, fingerprint};
use crate::Error;
use crate::arguments::{Arguments, Input};
use crate::callee::Callee;
use crate::device::transfer;
use crate::error::Result;
use crate::site::{self, Output, Site};

impl Member {
    /// Gives the results. The `arguments` have the operands as the program takes them.
    pub(super) fn execute(
        self: &Arc<Self>,
        program: &Program<Site>,
        arguments: &Arguments<'_>,
        location: &'static Location<'static>,
        collective: &mut Collective<'_>,
    ) -> Outcome<Vec<Output>> {
        // SAFETY: the caller's are not used until this returns.
        let operands = arguments.operands.iter().map(|own| unsafe { own.delegate() });
        let mut slots: Vec<_> = operands.map(|own| Some(Value::Given(own))).collect();
        slots.resize_with(program.slots, || None);
        let mut frame = Frame {
            member: self,
            callees: arguments.callees,
            location,
            collective,
            slots,
            is_in_doubt: true,
        };
        for (step, unused) in &program.steps {
            frame.step(step)?;
            unused.iter().for_each(|&slot| frame.slots[slot] = None);
        }
        let each = program.results.iter().map(|result| match frame.slots[result.slot].take() {
            Some(Value::Owned(own)) => self.tensor(&result.shape, result.placement.clone(), own),
            _ => unreachable!("a result has a slot of its own"),
        });
        Ok(each.collect::<Result<_>>()?)
    }
}

/// What is in a slot.
#[allow(clippy::large_enum_variant, reason = "both are a few hundred bytes")]
enum Value<'a> {
    Given(Input<'a>),
    Owned(Output),
}

impl Value<'_> {
    fn input(&self) -> Input<'_> {
        match self {
            Self::Given(input) => input.shared(),
            Self::Owned(output) => output.input(),
        }
    }

    fn input_mut(&mut self) -> Input<'_> {
        match self {
            // SAFETY: the first is borrowed for as long as the second lives.
            Self::Given(input) => unsafe { input.delegate() },
            Self::Owned(output) => output.input_mut(),
        }
    }
}

/// A program that is running.
struct Frame<'a, 'r> {
    member: &'a Member,
    callees: &'a [Callee<'a>],
    location: &'static Location<'static>,
    collective: &'a mut Collective<'r>,
    slots: Vec<Option<Value<'a>>>,
    /// Whether another process may have met an error that must keep this one from writing.
    is_in_doubt: bool,
}

impl Frame<'_, '_> {
    fn input(&self, slot: Slot) -> Input<'_> {
        self.slots[slot].as_ref().expect("an earlier step filled it").input()
    }

    fn fill(
        &mut self,
        slots: impl IntoIterator<Item = Slot>,
        outputs: impl IntoIterator<Item = Output>,
    ) {
        slots
            .into_iter()
            .zip(outputs)
            .for_each(|(slot, output)| self.slots[slot] = Some(Value::Owned(output)));
    }

    fn step(&mut self, step: &Step<Site>) -> Outcome<()> {
        match step {
            Step::Run(segment) => return self.segment(segment),
            Step::Repeat(own) => return self.repeat(own),
            Step::Exchange { sends, receives } => {
                let rooms = receives
                    .iter()
                    .map(|own| Ok((own.peer, Output::zeros(own.element, &own.shape)?)));
                let mut rooms: Vec<_> = rooms.collect::<Result<_>>()?;
                let rows = sends.iter().map(|own| {
                    (own.peer, self.input(own.slot).narrowed(own.axis, own.rows.clone()))
                });
                self.collective.exchange(&rows.collect::<Vec<_>>(), &mut rooms)?;
                self.fill(
                    receives.iter().map(|own| own.slot),
                    rooms.into_iter().map(|room| room.1),
                );
            }
            Step::Gather(Gather { from, to }) => {
                let Placement::Split(split) = &from.placement else {
                    unreachable!("only parts are gathered")
                };
                let whole = self.collective.gather(&self.input(from.slot), split)?;
                self.fill([*to], [self.member.on_base(whole)?]);
            }
            Step::Reduce(reducer, totals) => {
                let terms: Vec<_> = totals.iter().map(|own| self.input(own.slot)).collect();
                let sums = self.collective.reduce(*reducer, &terms)?;
                self.fill(totals.iter().map(|own| own.slot), sums);
            }
        }
        self.is_in_doubt = false;
        Ok(())
    }

    fn segment(&mut self, segment: &Segment<Site>) -> Outcome<()> {
        if segment.writes && std::mem::take(&mut self.is_in_doubt) {
            self.collective.agree()?;
        }
        self.is_in_doubt |= segment.may_fault;
        // In a loop, the last step's make room for them.
        segment.results.iter().for_each(|&slot| self.slots[slot] = None);
        let taken = segment
            .operands
            .iter()
            .map(|own| self.slots[own.slot].take().expect("an earlier step filled it"));
        let mut taken: Vec<_> = taken.collect();
        let operands = taken.iter_mut().zip(&segment.operands).map(|(value, own)| {
            let input = if own.is_written { value.input_mut() } else { value.input() };
            assert!(
                (input.element(), input.shape()) == (own.element, &own.shape),
                "it is what was planned for"
            );
            input
        });
        let operands: Vec<_> = operands.collect();
        let arguments = Arguments { callees: self.callees, ..Arguments::of(&operands) };
        let mut outputs: Vec<_> = segment.results.iter().map(|_| None).collect();
        site::run_on(
            self.member.base().cloned(),
            &segment.block,
            &arguments,
            &mut outputs,
            self.location,
        )?;
        segment
            .operands
            .iter()
            .zip(taken)
            .for_each(|(own, value)| self.slots[own.slot] = Some(value));
        self.fill(segment.results.iter().copied(), outputs.into_iter().flatten());
        Ok(())
    }

    fn repeat(&mut self, own: &Loop<Site>) -> Outcome<()> {
        let (start, end) = (self.limit(own, 0)?, self.limit(own, 1)?);
        if own.limits.iter().any(|limit| matches!(limit, Limit::Stored { .. })) {
            // Data that should be the same everywhere may not be.
            self.collective.fingerprint = fingerprint(&(self.collective.fingerprint, start, end));
            self.collective.agree()?;
        }
        for step in start..end {
            let value = if own.descends { end - 1 - (step - start) } else { step };
            self.fill([own.counter], [Output::copy_of(&Input::of_slice(&[value], []))?]);
            own.body.iter().try_for_each(|step| self.step(step)).map_err(|stop| {
                let Stop::Own(error) = stop else { return stop };
                Error::new(format_args!("{error}, in the step where {} = {value}", own.name)).into()
            })?;
        }
        Ok(())
    }

    fn integer(&self, slot: Slot) -> Result<i128> {
        let Extent::Known(value) = transfer::copy(None, &self.input(slot))?.input().integer()
        else {
            unreachable!("it holds one integer")
        };
        Ok(value)
    }

    fn limit(&self, own: &Loop<Site>, side: usize) -> Result<i64> {
        let value = match own.limits[side] {
            Limit::Affine(offset, ref terms) => {
                terms.iter().try_fold(offset, |sum, &(slot, step)| {
                    self.integer(slot)
                        .map(|counter| sum.saturating_add(step.saturating_mul(counter)))
                })?
            }
            Limit::Stored { slot, past, size } => match self.integer(slot)? {
                written if (0..=size as i128).contains(&(written + past)) => written + past,
                written => {
                    return Err(Error::new(
                        Cause::Bound { index: own.name.clone(), size }.message(&[], written),
                    ));
                }
            },
        };
        i64::try_from(value).map_err(|_| {
            Error::new(format_args!("the range of the loop over `{}` overflows", own.name))
        })
    }
}
