//! The pass from a loss back to the parameters. It frees each node as it leaves it.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::{Arc, OnceLock};

use indicial_ir::limits::RANK;
use indicial_ir::{Builder, ElementType, Function, Size, Tensor, Update, unmerged};
use smallvec::SmallVec;

use super::graph::{Block, Edge, Node, Origin, Step};
use super::recorder::{Lease, Recorder};
use crate::Error;
use crate::arguments::{Arguments, Input, Layout};

use crate::device::{Destination, transfer};
use crate::element::{Stored, with_element};
use crate::error::Result;
use crate::site::{Output, Site, run_into};

/// The gradient of each parameter that the loss depends on, in the order in which they were lent.
pub(super) type Slopes = std::vec::IntoIter<Option<Output>>;

/// For each output of a node, the sum of the gradients that have reached it.
type Seeds = SmallVec<[Option<Output>; 1]>;

pub(super) fn slopes(
    tape: &Recorder,
    loss: Option<Origin>,
    element: ElementType,
    leaves: usize,
) -> Result<Slopes> {
    let (lease, mut pending) = (tape.lease()?, Pending(BTreeMap::new()));
    let mut slopes: Vec<_> = (0..leaves).map(|_| None).collect();
    if let Some(loss) = loss {
        let one = with_element!(element, T => transfer::copy(tape.base(), &Input::of_slice(&[T::UNIT], [])));
        *pending.seed(&loss) = Some(one?);
    }
    while let Some((_, (node, mut seeds))) = pending.0.pop_last() {
        let gradients = match &node.step {
            Step::Leaf(number) => {
                slopes[*number] = seeds[0].take();
                continue;
            }
            Step::Failed(error) => return Err(error.clone()),
            Step::Block(block) => through_block(block, &seeds, node.edges.len(), &lease)?,
            Step::Join { axis, shape, parts } => {
                let (seed, mut start) = (seeds[0].as_ref().expect("it has one output"), 0);
                let each = parts.iter().map(|(part, has_edge)| {
                    let slab = seed.input().reshaped(shape).slab(*axis, &mut start, part);
                    has_edge.then(|| transfer::copy(tape.base(), &slab).map(Some))
                });
                each.flatten().collect::<Result<_>>()?
            }
        };
        drop(seeds);
        for (edge, gradient) in node.edges.iter().zip(gradients.into_iter().flatten()) {
            pending.add(edge, gradient)?;
        }
    }
    transfer::settle(tape.base(), slopes.iter_mut().flatten())?;
    Ok(slopes.into_iter())
}

fn through_block(
    block: &Block,
    seeds: &Seeds,
    count: usize,
    lease: &Lease<'_>,
) -> Result<SmallVec<[Option<Output>; 4]>> {
    let Ok(passes) = &block.recording.passes else { unreachable!("the step would have failed") };
    let mut operands: SmallVec<[_; 8]> =
        block.operands.iter().map(|kept| kept.input(lease)).collect();
    let mut absent = Vec::new();
    for &output in block.recording.outputs.iter().flatten() {
        let place = passes.reads.len() + output;
        match seeds.get(output) {
            Some(Some(seed)) => {
                operands[place] = seed.input().reshaped(&block.operands[place].layout.shape)
            }
            _ => absent.push(place),
        }
    }
    let partial = (!absent.is_empty()).then(|| passes.without(&absent)).transpose()?;
    let results: Vec<_> =
        block.splits.iter().map(|own| Destination::GradientOf(own.as_ref())).collect();
    let arguments = Arguments {
        operands: &operands,
        types: &block.types,
        dims: &block.dims,
        callees: &[],
        results: &results,
    };
    let mut gradients: SmallVec<_> = (0..count).map(|_| None).collect();
    run_into(
        partial.as_deref().unwrap_or(&passes.backward),
        &arguments,
        &mut gradients,
        block.location,
    )
    .map_err(|cause| {
        Error::new(format_args!("cannot differentiate the block at {}: {cause}", block.location))
    })?;
    Ok(gradients)
}

/// The nodes that a gradient has reached, by their order.
struct Pending(BTreeMap<u64, (Arc<Node>, Seeds)>);

impl Pending {
    fn seed(&mut self, Origin { node, output }: &Origin) -> &mut Option<Output> {
        let (_, seeds) = self.0.entry(node.order).or_insert_with(|| (node.clone(), Seeds::new()));
        seeds.resize_with(seeds.len().max(output + 1), || None);
        &mut seeds[*output]
    }

    fn add(&mut self, Edge { origin, count, view, split }: &Edge, gradient: Output) -> Result<()> {
        let total = match (self.seed(origin), view) {
            (Some(total), _) => total,
            (first, None) => {
                *first = Some(gradient);
                return Ok(());
            }
            (first, Some(view)) => {
                let (device, like) = (gradient.input().remote(), Destination::Like(split.as_ref()));
                first.insert(transfer::zeros(device, view.element, &[*count], like)?)
            }
        };
        let Some(view) = view else { return transfer::accumulate(total, gradient) };
        transfer::settle(gradient.input().remote(), [&mut *total])?;
        add_view(total.input_mut().reshaped(&[*count]), gradient.input(), view)
    }
}

/// `total[offset + Σ stride * i] += term[i, ..]`. A view may hold an element more than once.
fn add_view(total: Input<'_>, term: Input<'_>, view: &Layout) -> Result<()> {
    static SITES: [OnceLock<Site>; RANK + 1] = [const { OnceLock::new() }; RANK + 1];
    let rank = view.shape.len();
    let site = SITES[rank].get_or_init(|| {
        let mut builder = Builder::default();
        let ((base, ty), (term, _)) =
            (builder.operand("a gradient", 1), builder.operand("its term", rank));
        let mut numbers = (2..rank + 3).map(|operand| {
            builder.operand(format!("number {operand}"), 0);
            builder.sizes.step(Size::Value(operand))
        });
        let (offset, strides) =
            (numbers.next().expect("there is an offset"), numbers.collect::<Vec<_>>());
        let indices = builder.axes_of(term).concat();
        let value = builder.read_all(term, &unmerged(&indices), ty);
        let positions =
            vec![builder.affine_position(indices.iter().copied().zip(strides).collect(), offset)];
        let operator = Some(Function::Add);
        builder.tensor(Tensor::Update(Update {
            base,
            indices,
            positions,
            operator,
            value,
            derived: false,
        }));
        Site::of(builder.finish())
    });
    let numbers: Vec<[i64; 1]> = [view.offset as i64]
        .into_iter()
        .chain(view.strides.iter().map(|&own| own as i64))
        .map(|own| [own])
        .collect();
    let operands: Vec<_> = [total, term]
        .into_iter()
        .chain(numbers.iter().map(|own| Input::of_slice(own, [])))
        .collect();
    run_into(site, &Arguments::of(&operands), &mut [], Location::caller())
}
