//! Which sizes a program can take at run time, so that one plan serves many calls.
//!
//! - An *offset* is the part of a position that comes from `{..}`, as in `a[{k}, i]`.
//! - The *count* is one length that may be anywhere in a range, as that of a growing cache is. The
//!   program is planned for the top of the range, and its loops then stop short.
//!
//! The choice depends on the call alone, and never on earlier ones, so that equal calls give equal
//! bits. A block with a range or a loop has neither.

use indicial_ir::{
    AffineId, Block, Coordinate, IndexId, Op, Position, Size, SizeId, Tensor, TensorId,
};

use crate::Signature;

/// Shorter loops are written out or laid out in ways of their own, so they are compiled exactly.
const LEAST_COUNT: usize = 9;
/// Rows that are shorter than this, in elements, are worth collapsing into one loop with the rows
/// that follow them, which needs their exact length.
const COLLAPSED_ROW: usize = 256;

/// A position whose offset is a parameter.
pub struct Offset {
    pub affine: AffineId,
    /// The first version of the tensor that it addresses.
    pub tensor: TensorId,
    pub axis: usize,
    pub is_written: bool,
}

/// An index of this `size` runs along part of an operand's axis, from `start`.
struct Window {
    size: SizeId,
    start: SizeId,
    operand: usize,
    axis: usize,
}

/// How a block uses its sizes.
#[derive(Default)]
pub struct SizeUses {
    pub offsets: Vec<Offset>,
    /// The sizes of indices that could be the count, each with whether it comes from `{..}`.
    pub countable: Vec<(SizeId, bool)>,
    /// The other sizes that a plan depends on, leaving out literals.
    pub constants: Vec<SizeId>,
    /// Whether values from `{..}` are used, and only as offsets that no guard depends on.
    pub gives_only_offsets: bool,
    /// The indices and the operands' axes whose lengths a plan must know.
    exact_sizes: Vec<SizeId>,
    exact_axes: Vec<(usize, usize)>,
    windows: Vec<Window>,
}

/// The range of the count, and its value in this call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count {
    pub size: SizeId,
    pub value: usize,
    pub least: usize,
    pub most: usize,
}

impl SizeUses {
    pub fn of(block: &Block) -> Self {
        if block.has_control_flow() {
            // What a range visits, and whether that is inside each axis, depends on all of these.
            let terms = block.affines.iter().flat_map(|own| own.terms.iter().map(|term| term.1));
            let offsets = block.affines.iter().map(|own| own.offset);
            let mut constants: Vec<_> =
                block.indices.iter().map(|own| own.size).chain(terms).chain(offsets).collect();
            constants.sort_unstable();
            constants.dedup();
            return Self { constants, ..Self::default() };
        }
        let mut is_given: Vec<bool> = Vec::with_capacity(block.sizes.steps.len());
        for step in &block.sizes.steps {
            is_given.push(match *step {
                Size::Op(_, a, b) => is_given[a.get()] || is_given[b.get()],
                _ => matches!(step, Size::Value(_)),
            });
        }
        let (mut uses, mut is_baked) = (Self::default(), vec![false; block.affines.len()]);
        for (tensor, positions, may_leave) in accesses(block) {
            for (axis, position) in positions.iter().enumerate() {
                let is_plain = !may_leave && position.edge.is_none();
                let affine = match position.coordinate {
                    Coordinate::Affine(affine) => Some(affine),
                    Coordinate::Gathered(_) => None,
                };
                uses.note_position(block, tensor, axis, affine.filter(|_| is_plain));
                let Some(affine) = affine else { continue };
                let written = &block.affines[affine.get()];
                if is_plain && is_given[written.offset.get()] {
                    let is_written = block.tensors.iter().any(|other| writes(other, tensor));
                    uses.offsets.push(Offset { affine, tensor, axis, is_written });
                } else {
                    is_baked[affine.get()] = true;
                    uses.constants.push(written.offset);
                }
                uses.constants.extend(written.terms.iter().map(|term| term.1));
                let is_simple = matches!(written.terms[..], [(_, step)]
                    if block.sizes.steps[step.get()] == Size::Literal(1));
                if !is_plain || !is_simple || is_given[written.offset.get()] {
                    uses.need_exactly(block, written.terms.iter().map(|term| term.0));
                }
            }
        }
        uses.offsets.retain(|offset| !is_baked[offset.affine.get()]);
        // Of the tensors that share a position, the earliest is there before any of them is used.
        uses.offsets.sort_by_key(|offset| (offset.affine, offset.tensor));
        uses.offsets.dedup_by_key(|offset| offset.affine);
        uses.note_joined_indices(block);

        let is_literal = |size: SizeId| matches!(block.sizes.steps[size.get()], Size::Literal(_));
        let mut sizes: Vec<_> = block.indices.iter().map(|index| index.size).collect();
        uses.exact_sizes.extend(sizes.iter().filter(|&&size| is_literal(size)));
        uses.constants.extend(&uses.exact_sizes);
        uses.constants.retain(|&size| !is_literal(size));
        for list in [&mut sizes, &mut uses.exact_sizes, &mut uses.constants] {
            list.sort_unstable();
            list.dedup();
        }
        sizes.retain(|size| uses.exact_sizes.binary_search(size).is_err());
        uses.countable = sizes.into_iter().map(|size| (size, is_given[size.get()])).collect();
        let is_compared = |own: &Offset| {
            let is_peer = |other: &&Offset| (other.tensor, other.axis) == (own.tensor, own.axis);
            let size = |offset: &Offset| block.affines[offset.affine.get()].offset;
            own.is_written
                && uses.offsets.iter().filter(is_peer).any(|peer| size(peer) != size(own))
        };
        let mut others = uses.constants.iter().chain(block.indices.iter().map(|index| &index.size));
        uses.gives_only_offsets = !uses.offsets.is_empty()
            && !others.any(|size| is_given[size.get()])
            && !uses.offsets.iter().any(is_compared);
        uses
    }

    fn need_exactly(&mut self, block: &Block, indices: impl IntoIterator<Item = IndexId>) {
        self.exact_sizes.extend(indices.into_iter().map(|index| block.indices[index.get()].size));
    }

    /// A position that is not `plain` is compared with the length of its axis.
    fn note_position(
        &mut self,
        block: &Block,
        tensor: TensorId,
        axis: usize,
        plain: Option<AffineId>,
    ) {
        match (block.tensor(tensor), plain.map(|affine| &block.affines[affine.get()])) {
            (&Tensor::Operand(operand), None) => self.exact_axes.push((operand, axis)),
            (Tensor::Local { axes, .. }, None) => self.need_exactly(block, axes[axis].clone()),
            (&Tensor::Operand(operand), Some(affine)) if !affine.is_exact => {
                self.windows.extend(affine.terms.iter().map(|term| Window {
                    size: block.indices[term.0.get()].size,
                    start: affine.offset,
                    operand,
                    axis,
                }));
            }
            _ => {}
        }
    }

    /// Merging indices into one axis, or joining them with `cat`, multiplies or adds their sizes.
    fn note_joined_indices(&mut self, block: &Block) {
        for tensor in &block.tensors {
            if let Tensor::Local { axes, .. } = tensor {
                let merged = axes.iter().filter(|axis| axis.len() > 1);
                self.need_exactly(block, merged.flatten().copied());
            }
        }
        for node in &block.nodes {
            if let Op::Cat { along, parts } = &node.op {
                self.need_exactly(block, parts.iter().map(|part| part.index).chain([*along]));
            }
        }
    }

    /// The length that is most likely to differ in the next call, if any can be the count.
    pub fn count(
        &self,
        signature: &Signature<'_>,
        value: impl Fn(SizeId) -> i128,
    ) -> Option<Count> {
        let candidates = self.countable.iter().filter_map(|&(size, is_given)| {
            let length = usize::try_from(value(size)).ok().filter(|&n| n >= LEAST_COUNT)?;
            let (least, mut most) = range_around(length)?;
            let is_likely = is_given || is_cut_from_more(signature, length);
            // A round length is usually a constant of the user's.
            if length == most && !is_likely || self.is_needed_exactly(signature, length, &value) {
                return None;
            }
            for window in self.windows.iter().filter(|window| value(window.size) == value(size)) {
                let axis = signature.operands[window.operand].shape[window.axis];
                let room = usize::try_from(axis as i128 - value(window.start)).ok()?;
                if axis != length {
                    most = Some(most.min(room)).filter(|_| room > length)?;
                }
            }
            Some((is_likely, Count { size, value: length, least, most }))
        });
        candidates.max_by_key(|(is_likely, count)| (*is_likely, count.value)).map(|best| best.1)
    }

    fn is_needed_exactly(
        &self,
        signature: &Signature<'_>,
        length: usize,
        value: impl Fn(SizeId) -> i128,
    ) -> bool {
        let has_short_rows = signature.operands.iter().any(|operand| {
            operand.long_axes().filter(|axis| axis.0 == length).any(|(_, stride)| {
                let row = stride.unsigned_abs().saturating_mul(length);
                (1..COLLAPSED_ROW).contains(&row)
                    && operand.long_axes().any(|outer| outer.1.unsigned_abs() == row)
            })
        });
        let axis = |&(operand, axis): &(usize, usize)| signature.operands[operand].shape[axis];
        has_short_rows
            || self.exact_sizes.iter().any(|&size| value(size) == length as i128)
            || self.exact_axes.iter().map(axis).any(|other| other == length)
    }
}

/// Each read and write: its tensor's first version, its positions, and whether they may lie outside.
fn accesses(block: &Block) -> impl Iterator<Item = (TensorId, &[Position], bool)> {
    let reads = block.nodes.iter().filter_map(|node| match &node.op {
        Op::Read { tensor, positions, fill } => Some((*tensor, positions, fill.is_some())),
        _ => None,
    });
    let writes = block.tensors.iter().filter_map(|tensor| match tensor {
        Tensor::Update(update) => Some((update.base, &update.positions, update.derived)),
        _ => None,
    });
    reads.chain(writes).map(|(tensor, at, may_leave)| (block.origin(tensor), &at[..], may_leave))
}

fn writes(statement: &Tensor, tensor: TensorId) -> bool {
    matches!(statement, Tensor::Update(update) if update.base == tensor)
}

/// The least and greatest lengths that share a plan: octaves at first, and then quarters of one.
fn range_around(length: usize) -> Option<(usize, usize)> {
    let octave = length.checked_next_power_of_two()?;
    let width = (octave / 8).max((octave / 2).min(128));
    let most = length.next_multiple_of(width);
    Some((most - width + 1, most))
}

/// Whether an axis of this length leaves a gap before the next row, as a slice of a cache does.
fn is_cut_from_more(signature: &Signature<'_>, length: usize) -> bool {
    signature.operands.iter().any(|operand| {
        let strides = operand.long_axes().map(|axis| axis.1.unsigned_abs());
        operand.long_axes().filter(|axis| axis.0 == length).any(|(_, own)| {
            let next = strides.clone().filter(|&stride| stride > own.unsigned_abs()).min();
            own != 0 && next.is_some_and(|next| next > own.unsigned_abs().saturating_mul(length))
        })
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    const DECODE: &str = "[h, d] = softmax[j](q[h, e] * k[h, j, e]) * k[h, j, d]";

    fn guard(source: &str, operands: &str) -> Vec<usize> {
        Case::new(source, operands).bound(|bound| {
            let mut words = Vec::new();
            bound.with_parameters().guard(|word| words.push(word));
            words
        })
    }

    #[test]
    fn lengths_in_one_range_share_a_guard() {
        let at = |length: usize| guard(DECODE, &format!("q: f32 4 64, k: f32 4 {length} 64"));
        assert_eq!(at(65), at(127));
        for other in [64, 128, 129] {
            assert_ne!(at(65), at(other));
        }
    }

    #[test]
    fn an_offset_is_no_part_of_the_guard_unless_it_sets_a_size_or_is_padded() {
        let is_shared = |source: &str| {
            let [a, b] = [1, 2].map(|k| guard(source, &format!("a: f32 8 8, k = {k}")));
            a == b
        };
        assert!(is_shared("[j] = a[{k}, j]"));
        assert!(is_shared("<i = 3> a[i + {k}, j] += 1;"));
        assert!(!is_shared("[i, j] = a[i + {k}, j]"));
        assert!(!is_shared("[i, j] = a[wrap(i + {k}), j]"));
    }

    #[test]
    fn the_guard_tells_whether_two_offsets_into_a_written_tensor_are_equal() {
        let at = |m, n| guard("a[{m}, j] += a[{n}, j];", &format!("a: f32 8 8, m = {m}, n = {n}"));
        assert_eq!((at(1, 1), at(1, 2)), (at(5, 5), at(4, 0)));
        assert_ne!(at(1, 1), at(1, 2));
    }
}
