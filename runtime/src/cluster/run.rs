//! Runs a block on a cluster: finds this process's program, and the operands as that takes them.

use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::sync::{Arc, OnceLock};

use indicial_compiler::cluster::{self, Call, Placement, Program, Segment, Wanted};
use indicial_compiler::{Source, Split};
use indicial_ir::Extent;
use smallvec::SmallVec;

use super::group::{Collective, Outcome, fingerprint};
use super::{Member, shard};
use crate::arguments::{Arguments, Input};
use crate::cache::{self, Cache};
use crate::device::{Destination, transfer};
use crate::error::Result;
use crate::site::{self, Output, Site};
use crate::{Error, Plan, stack};

/// What a call site keeps.
pub struct Programs {
    kept: Cache<Arc<Program<Site>>>,
    /// Of its block.
    fingerprint: OnceLock<u64>,
}

impl Programs {
    pub const fn new() -> Self {
        Self { kept: Cache::new(), fingerprint: OnceLock::new() }
    }
}

/// One call, with its operands as this process has them.
struct Placed<'a> {
    member: &'a Member,
    site: &'a Site,
    arguments: &'a Arguments<'a>,
    /// None for one that must first be made whole.
    parts: Vec<Option<Input<'a>>>,
    splits: Vec<Option<Split>>,
    wanted: Vec<Wanted>,
    key: Key,
}

/// All that a program depends on. It is the same on every process, whatever their strides.
#[derive(Default)]
struct Key(SmallVec<[usize; 64]>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        let word = |part: &[u8]| part.iter().fold(0, |word, &byte| word << 8 | usize::from(byte));
        self.0.extend(bytes.chunks(size_of::<usize>()).map(word));
    }

    fn finish(&self) -> u64 {
        fingerprint(&self.0)
    }
}

impl Member {
    pub(crate) fn run(
        self: &Arc<Self>,
        site: &Site,
        arguments: &Arguments<'_>,
        outputs: &mut [Option<Output>],
        location: &'static Location<'static>,
    ) -> Result<()> {
        let call = Placed::new(self, site, arguments);
        let facts = || facts(site.source(), arguments, location);
        self.group.collectively(call.key.finish(), &facts, |collective| {
            let program = call.program()?;
            let results = call.with_wholes(&program, collective, |collective, operands| {
                self.execute(&program, &Arguments { operands, ..*arguments }, location, collective)
            })?;
            outputs.iter_mut().zip(results).for_each(|(output, result)| *output = Some(result));
            Ok(())
        })
    }

    pub(crate) fn explain(&self, site: &Site, arguments: &Arguments<'_>) -> Result<Plan> {
        let call = Placed::new(self, site, arguments);
        let (program, names) = (call.program()?, &site.source().block.operands);
        let wholes = call
            .made_whole(&program)
            .into_iter()
            .map(|n| shard::of(&arguments.operands[n]).held(&names[n].name, n));
        let local = &mut |segment: &Segment<Site>| {
            let operands = segment.operands.iter().map(|own| match call.parts.get(own.slot) {
                Some(Some(part)) if part.shape() == own.shape => part.shared(),
                // SAFETY: a plan reads only operands that have no axes.
                _ => unsafe { Input::stand_in(own.element, &own.shape) },
            });
            // SAFETY: nor does it write any operand.
            let operands = operands
                .zip(&segment.operands)
                .map(|(input, own)| unsafe { input.writable_if(own.is_written) });
            let operands: Vec<_> = operands.collect();
            let local = Arguments { callees: arguments.callees, ..Arguments::of(&operands) };
            site::explain_on(self.base().cloned(), &segment.block, &local).map(|plan| plan.report)
        };
        let place = (self.group.process, self.group.processes);
        Ok(Plan { report: program.explain(place, &wholes.collect::<Vec<_>>(), local)? })
    }
}

fn facts(
    source: &Source,
    arguments: &Arguments<'_>,
    location: &Location<'_>,
) -> Vec<(String, String)> {
    let operands = source.block.operands.iter().zip(arguments.operands).enumerate().map(
        |(n, (operand, input))| {
            let value = match input.integer() {
                Extent::Known(value) if source.size_operands.contains(&n) => value.to_string(),
                _ => format!("{} {:?}", input.element(), input.shape()),
            };
            (format!("`{}`", operand.name), value)
        },
    );
    [("the call".to_owned(), format!("the block at {location}"))]
        .into_iter()
        .chain(operands)
        .collect()
}

impl<'a> Placed<'a> {
    fn new(member: &'a Member, site: &'a Site, arguments: &'a Arguments<'a>) -> Self {
        let (source, mut key) = (site.source(), Key::default());
        site.on_cluster
            .fingerprint
            .get_or_init(|| fingerprint(&source.block.encode()))
            .hash(&mut key);
        cache::key_without_strides(source, arguments, |word| key.0.push(word));
        let (parts, splits): (Vec<_>, Vec<_>) = arguments
            .operands
            .iter()
            .map(|input| {
                if input.buffer().is_none() {
                    // SAFETY: the caller's is not used until the call returns.
                    return (Some(unsafe { input.delegate() }), None);
                }
                let shard = shard::of(input);
                (&shard.shape, &shard.placement).hash(&mut key);
                match shard::part(input) {
                    Some((Placement::Whole, own)) => (Some(own), None),
                    Some((Placement::Split(split), own)) => (Some(own), Some(split)),
                    Some((Placement::Terms, _)) | None => (None, None),
                }
            })
            .unzip();
        let destination = |n: usize| arguments.results.get(n).copied().unwrap_or(Destination::Any);
        let wanted: Vec<_> =
            (0..source.block.results.len()).map(|n| member.wanted(destination(n))).collect();
        (&splits, &wanted).hash(&mut key);
        parts.iter().for_each(|part| part.is_some().hash(&mut key));
        Self { member, site, arguments, parts, splits, wanted, key }
    }

    fn program(&self) -> Result<Arc<Program<Site>>> {
        let (site, source, group) = (self.site, self.site.source(), &self.member.group);
        let call = Call {
            process: group.process,
            processes: group.processes,
            operands: &self.splits,
            results: &self.wanted,
        };
        let mut key = self.key.0.clone();
        key.extend([call.process, call.processes]);
        site.on_cluster.kept.find_or_insert(&key, || {
            self.arguments.bound(source, |bound| {
                let compile = || cluster::compile(&bound, call, &mut |block| site.for_part(block));
                stack::with_room_for(source, compile).map_err(Error::new)
            })
        })
    }

    /// The operands whose tensors every process needs all of, with each tensor once.
    fn made_whole(&self, program: &Program<Site>) -> Vec<usize> {
        let mut all: Vec<usize> = Vec::new();
        for n in (0..self.parts.len())
            .filter(|n| self.parts[*n].is_none() || program.widened.contains(n))
        {
            if self.position_of(&all, n).is_none() {
                all.push(n);
            }
        }
        all
    }

    /// Which of some operands is a view of the same tensor as another.
    fn position_of(&self, operands: &[usize], other: usize) -> Option<usize> {
        let buffer = |n: usize| self.arguments.operands[n].buffer().map(std::ptr::from_ref);
        operands.iter().position(|&own| buffer(own) == buffer(other))
    }

    /// Gives `run` the operands as its program takes them. Of one that it writes whole, this process
    /// then keeps its own rows, as they stand after an error too.
    fn with_wholes<R>(
        &self,
        program: &Program<Site>,
        collective: &mut Collective<'_>,
        run: impl FnOnce(&mut Collective<'_>, &[Input<'_>]) -> Outcome<R>,
    ) -> Outcome<R> {
        let (given, numbers) = (self.arguments.operands, self.made_whole(program));
        let wholes = numbers
            .iter()
            .map(|&n| Ok(self.member.on_base(shard::of(&given[n]).whole(collective)?)?));
        let wholes: Vec<_> = wholes.collect::<Outcome<_>>()?;
        let operands =
            given.iter().zip(&self.parts).enumerate().map(|(n, (view, part))| match part {
                // SAFETY: the part is not used until `run` returns.
                Some(part) if !program.widened.contains(&n) => unsafe { part.delegate() },
                _ => {
                    let whole =
                        wholes[self.position_of(&numbers, n).expect("it was made whole")].input();
                    // SAFETY: it has the view's elements, and no other operand is a view of a written tensor.
                    unsafe {
                        whole
                            .viewed(view.offset(), view.shape(), view.strides())
                            .writable_if(view.is_writable())
                    }
                }
            });
        let outcome = run(collective, &operands.collect::<Vec<_>>());
        let mut written = numbers.iter().zip(&wholes).filter(|own| given[*own.0].is_writable());
        let kept = written.try_for_each(|(&n, whole)| {
            let shard = shard::of(&given[n]);
            let Placement::Split(split) = &shard.placement else {
                unreachable!("terms are never written")
            };
            // SAFETY: the operand borrows the whole buffer mutably.
            let part = unsafe { shard.elements().writable_if(true) };
            transfer::assign(
                part,
                whole.input().narrowed(split.axis, split.part(self.member.group.process)),
            )
        });
        outcome.and_then(|value| Ok(kept.map(|()| value)?))
    }
}
