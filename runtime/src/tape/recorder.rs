//! A tape with its types erased. It runs blocks and copies on its base, and records them.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use indicial_compiler::Split;
use indicial_ir::Class;
use smallvec::SmallVec;

use super::graph::{Block, Node, Origin, Step};
use super::recording::{Ground, Recording, Role};
use super::variable::{self, Elements, Kept, State, Variable};
use crate::arguments::{Arguments, Input};
use crate::device::{Buffer, Remote, transfer};
use crate::error::Result;
use crate::site::{self, Output, Site};
use crate::{Error, Plan};

const FINISHED: usize = 1 << (usize::BITS - 1);

#[derive(Debug)]
pub struct Recorder {
    base: Option<Remote>,
    /// How many leases are held, and whether it has `FINISHED`.
    leases: AtomicUsize,
    nodes: AtomicU64,
}

/// Keeps a tape from finishing, and so its parameters borrowed. Its tensors can be on any thread.
pub(super) struct Lease<'t>(&'t AtomicUsize);

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Release);
    }
}

/// The state of each operand that is on the tape.
type States = SmallVec<[Option<State>; 8]>;

fn states(operands: &[Input<'_>]) -> States {
    operands
        .iter()
        .map(|input| input.buffer().map(|_| variable::of(input).state().clone()))
        .collect()
}

impl Recorder {
    pub(super) fn new(base: Option<Remote>) -> Self {
        Self { base, leases: AtomicUsize::new(0), nodes: AtomicU64::new(0) }
    }

    /// Where its blocks run. None is the CPU.
    pub(crate) fn base(&self) -> Option<&Remote> {
        self.base.as_ref()
    }

    /// Whether the device is its base, or the base of that.
    pub(crate) fn stands_on(&self, device: &Remote) -> bool {
        self.base().is_some_and(|base| {
            base == device || matches!(base, Remote::Tape(tape) if tape.stands_on(device))
        })
    }

    fn ground(&self) -> Ground {
        match self.base() {
            Some(Remote::Tape(tape)) => tape.ground(),
            #[cfg(feature = "mpi")]
            Some(Remote::Cluster(cluster)) => {
                Ground { is_gpu: cluster.base().is_some(), is_cluster: true }
            }
            base => Ground { is_gpu: base.is_some(), is_cluster: false },
        }
    }

    pub(super) fn next_order(&self) -> u64 {
        self.nodes.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn lease(&self) -> Result<Lease<'_>> {
        let (before, lease) = (self.leases.fetch_add(1, Ordering::Acquire), Lease(&self.leases));
        match before & FINISHED {
            0 => Ok(lease),
            _ => Err(Error::new(
                "the tape has finished; take a tensor off it with `to_cpu` before `gradient` returns",
            )),
        }
    }

    /// Waits for any block that another thread is running on it.
    pub(super) fn finish(&self) {
        self.leases.fetch_or(FINISHED, Ordering::AcqRel);
        while self.leases.load(Ordering::Acquire) != FINISHED {
            std::thread::yield_now();
        }
    }

    pub(super) fn buffer(
        self: &Arc<Self>,
        elements: Arc<Elements>,
        origin: Option<Origin>,
    ) -> Buffer {
        let (element, shape) = elements.describe();
        Buffer {
            remote: Remote::Tape(self.clone()),
            element,
            shape,
            memory: Box::new(Variable::new(elements, origin)),
        }
    }

    /// Takes a tensor on its base.
    pub(crate) fn constant(self: &Arc<Self>, elements: Output) -> Result<Output> {
        self.lease().map(|_| self.buffer(Arc::new(Elements::Owned(elements)), None).into())
    }

    /// Shows `then` one of its tensors as it is on the base.
    pub(crate) fn read<R>(
        &self,
        input: &Input<'_>,
        then: impl FnOnce(&Input<'_>) -> Result<R>,
    ) -> Result<R> {
        let (lease, state) = (self.lease()?, variable::of(input).state().clone());
        then(&state.input(input, &lease))
    }

    pub(crate) fn join(
        self: &Arc<Self>,
        parts: &[Input<'_>],
        axis: usize,
        shape: &[usize],
    ) -> Result<Output> {
        let (lease, states) = (self.lease()?, states(parts));
        let each = || states.iter().flatten().zip(parts);
        if let ([only], [Some(state)]) = (parts, &states[..])
            && only.fills_buffer()
        {
            let shared = self.buffer(state.elements.clone(), state.origin.clone());
            return Ok(Output::from(shared).reshaped(shape));
        }
        let inputs: Vec<_> = each().map(|(state, part)| state.input(part, &lease)).collect();
        let joined = transfer::join(self.base(), &inputs, axis, shape)?;
        let edges: Vec<_> = each().filter_map(|(state, part)| state.edge(part, &lease)).collect();
        let parts =
            each().map(|(state, part)| (part.shape().to_vec(), state.origin.is_some())).collect();
        let step = Step::Join { axis, shape: shape.to_vec(), parts };
        let origin =
            (!edges.is_empty()).then(|| Origin { node: Node::new(self, step, edges), output: 0 });
        Ok(self.buffer(Arc::new(Elements::Owned(joined)), origin).into())
    }

    /// The plan of the block alone, on the base.
    pub(crate) fn explain(&self, site: &Site, arguments: &Arguments<'_>) -> Result<Plan> {
        let lease = self.lease()?;
        self.on_base(arguments, &mut states(arguments.operands), &lease, |lowered| {
            site::explain(site, lowered)
        })
    }

    /// Gives `then` the arguments as they are on the base. It takes the `states` of targets.
    fn on_base<R>(
        &self,
        arguments: &Arguments<'_>,
        states: &mut States,
        lease: &Lease<'_>,
        then: impl FnOnce(&Arguments<'_>) -> Result<R>,
    ) -> Result<R> {
        let (mut targets, mut operands) =
            (SmallVec::<[_; 4]>::new(), SmallVec::<[Input<'_>; 8]>::new());
        for (input, state) in arguments.operands.iter().zip(&mut *states) {
            // A second handle would make the write copy the elements.
            if state.take_if(|_| input.is_writable()).is_some() {
                targets.push(variable::of(input).state());
            }
        }
        let mut targets = targets.iter_mut();
        for (input, state) in arguments.operands.iter().zip(&*states) {
            operands.push(match (state, input.buffer()) {
                (Some(state), _) => state.input(input, lease),
                (None, Some(_)) => {
                    targets.next().expect("it was locked").input_mut(input, lease)?
                }
                // SAFETY: the caller's is not used until `then` returns.
                (None, None) => unsafe { input.delegate() },
            });
        }
        then(&Arguments { operands: &operands, ..*arguments })
    }

    pub(crate) fn run(
        self: &Arc<Self>,
        site: &Site,
        arguments: &Arguments<'_>,
        outputs: &mut [Option<Output>],
        location: &'static Location<'static>,
    ) -> Result<()> {
        let (lease, inputs) = (self.lease()?, arguments.operands);
        let mut states = states(inputs);
        let recording = Recording::of(site, arguments, self.ground(), |n| match &states[n] {
            Some(State { origin: Some(_), .. }) => Role::Variable,
            Some(_) => Role::Constant,
            None => Role::Host,
        })
        .map_err(|error| arguments.refuse(error))?;
        let edges = recording
            .variables
            .iter()
            .filter_map(|&n| states[n].as_ref()?.edge(&inputs[n], &lease))
            .collect();
        let splits = self.splits(&recording.variables, inputs, &states, &lease);
        let mut kept = Vec::new();
        if let Ok(passes) = &recording.passes {
            kept.reserve(passes.backward.source().block.operands.len());
            for ((input, state), &is_read) in inputs.iter().zip(&states).zip(&passes.reads) {
                let elements =
                    state.as_ref().filter(|_| is_read).map(|state| state.elements.clone());
                kept.push(if is_read && state.is_none() {
                    Kept::copy_of(input)?
                } else {
                    Kept { elements, layout: input.layout() }
                });
            }
        }

        let forward = recording
            .passes
            .as_ref()
            .ok()
            .and_then(|passes| passes.forward.as_ref())
            .unwrap_or(site);
        let mut results = SmallVec::<[_; 4]>::new();
        results.resize_with(forward.source().block.results.len(), || None);
        let outcome = self.on_base(arguments, &mut states, &lease, |lowered| {
            site::run_into(forward, lowered, &mut results, location)
        });
        if let Err(error) = outcome {
            self.spoil_targets(site, arguments, &error, location);
            return Err(error);
        }
        let results = results.into_iter().flatten().map(|result| Arc::new(Elements::Owned(result)));
        let results: SmallVec<[_; 4]> = results.collect();

        let whole = |n: usize| results[n].input(&lease).layout();
        let step = || match &recording.passes {
            Ok(passes) => {
                let targets = recording.targets.iter().map(|&n| inputs[n].layout());
                let seeds = (0..outputs.len()).map(whole).chain(targets).zip(&recording.outputs);
                kept.extend(
                    seeds
                        .filter(|own| own.1.is_some())
                        .map(|(layout, _)| Kept { elements: None, layout }),
                );
                kept.extend(
                    passes
                        .residuals
                        .iter()
                        .map(|&n| Kept { elements: Some(results[n].clone()), layout: whole(n) }),
                );
                let (types, dims) = (arguments.types.into(), arguments.dims.into());
                Step::Block(Block {
                    recording: recording.clone(),
                    location,
                    operands: kept,
                    types,
                    dims,
                    splits,
                })
            }
            Err(cause) => Step::Failed(Error::new(format_args!(
                "cannot differentiate the block at {location}: {cause}"
            ))),
        };
        let node = recording
            .outputs
            .iter()
            .any(Option::is_some)
            .then(step)
            .map(|step| Node::new(self, step, edges));
        let mut origins =
            recording.outputs.iter().map(|&own| Some(Origin { output: own?, node: node.clone()? }));
        for (output, elements) in outputs.iter_mut().zip(results) {
            *output = Some(self.buffer(elements, origins.next().flatten()).into());
        }
        recording
            .targets
            .iter()
            .zip(origins)
            .for_each(|(&n, origin)| variable::of(&inputs[n]).state().origin = origin);
        Ok(())
    }

    /// How each of the `variables` is split. It is empty unless the base is a cluster.
    fn splits(
        &self,
        variables: &[usize],
        inputs: &[Input<'_>],
        states: &States,
        lease: &Lease<'_>,
    ) -> Vec<Option<Split>> {
        if matches!(self.base(), None | Some(Remote::Gpu(_) | Remote::Tape(_))) {
            return Vec::new();
        }
        let each =
            variables.iter().filter_map(|&n| Some(states[n].as_ref()?.input(&inputs[n], lease)));
        each.map(|input| transfer::split_of(&input)).collect()
    }

    /// If a statement fails, the writes before it stand, and no node accounts for them.
    #[cold]
    fn spoil_targets(
        &self,
        site: &Site,
        arguments: &Arguments<'_>,
        error: &Error,
        location: &Location<'_>,
    ) {
        let block = &site.source().block;
        let is_write = |id| block.tensor(id).base().is_some();
        let goes_on = block.ids().rev().skip(1).any(is_write);
        if !goes_on || arguments.bound(site.source(), |_| Ok(())).is_err() {
            return;
        }
        let error = Error::new(format_args!(
            "cannot differentiate the block at {location}, which failed as it wrote: {error}"
        ));
        let origin = Origin { node: Node::new(self, Step::Failed(error), Vec::new()), output: 0 };
        let is_target = |own: &&Input<'_>| {
            own.is_writable() && own.buffer().is_some() && Class::Fractional.contains(own.element())
        };
        arguments
            .operands
            .iter()
            .filter(is_target)
            .for_each(|own| variable::of(own).state().origin = Some(origin.clone()));
    }
}
