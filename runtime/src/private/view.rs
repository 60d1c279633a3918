//! `view!`: a block's affine positions as strides.

use indicial_ir::{Coordinate, IndexId, Op, Tensor};

use super::{Arguments, Input, Site, Ty};
use crate::error::Result;
use crate::{Device, Element, Error, Shape, TensorView};
use indicial_compiler::Bound;
use indicial_compiler::graph::Sizes;

/// The view of `source` that the site's block describes.
pub fn view<'a, S: Shape, T: Element, D: Device>(
    site: &Site,
    arguments: &Arguments<'_>,
    source: &Input<'a>,
    _: Ty<(S, T, D)>,
) -> Result<TensorView<'a, S, T, D>> {
    assert!(
        source.element() == T::ELEMENT_TYPE && !source.is_writable(),
        "a view reads its own type"
    );
    let ranked = site.ranked(arguments)?;
    let Strided { offset, sizes, strides } = arguments
        .bound(ranked.as_deref().unwrap_or(site).source(), |bound| strided(&bound, source))?;
    // SAFETY: `strided` checked that every position is inside `source`.
    unsafe { TensorView::within(source, offset, &sizes, &strides) }
}

/// In elements.
struct Strided {
    offset: isize,
    sizes: Sizes,
    strides: Vec<isize>,
}

fn strided(bound: &Bound<'_>, source: &Input<'_>) -> Result<Strided> {
    let block = bound.block;
    let Tensor::Local { axes, body, .. } = block.tensor(block.results[0]) else {
        unreachable!("a view is a result")
    };
    let Op::Read { positions, .. } = &block.node(*body).op else {
        unreachable!("a view only reads")
    };
    let sizes = bound.shape("the view", axes).map_err(Error::new)?;
    let mut view = Strided { offset: 0, strides: vec![0; sizes.len()], sizes };
    if view.sizes.contains(&0) {
        return Ok(view);
    }

    assert!(positions.len() == source.rank(), "a view gives every position");
    let mut steps = vec![0isize; block.indices.len()];
    for ((position, &length), &stride) in positions.iter().zip(source.shape()).zip(source.strides())
    {
        let Coordinate::Affine(affine) = position.coordinate else {
            unreachable!("a view is affine")
        };
        let affine = &block.affines[affine.get()];
        let offset = bound.value(affine.offset);
        let (mut least, mut greatest) = (offset, offset);
        for &(index, coefficient) in affine.terms.iter().filter(|term| bound.size(term.0) > 1) {
            let reach = bound.value(coefficient).saturating_mul(bound.size(index) as i128 - 1);
            (least, greatest) =
                (least.saturating_add(reach.min(0)), greatest.saturating_add(reach.max(0)));
            steps[index.get()] = steps[index.get()]
                .wrapping_add((bound.value(coefficient) as isize).wrapping_mul(stride));
        }
        assert!(least >= 0 && greatest < length as i128, "the size rules keep positions in range");
        view.offset += offset as isize * stride;
    }

    for (axis, stride) in axes.iter().zip(&mut view.strides) {
        let moving: Vec<IndexId> =
            axis.iter().copied().filter(|&index| bound.size(index) > 1).collect();
        // Taking each step leaves 0, so that no index can move twice.
        let taken: Vec<isize> =
            moving.iter().map(|index| std::mem::take(&mut steps[index.get()])).collect();
        if (1..moving.len())
            .any(|n| Some(taken[n - 1]) != taken[n].checked_mul(bound.size(moving[n]) as isize))
        {
            let names: Vec<_> =
                axis.iter().map(|index| block.indices[index.get()].name.as_str()).collect();
            return Err(Error::new(format_args!(
                "strides cannot express the merge `({})` of this operand; use `tensor!`, \
                 which copies",
                names.join(", ")
            )));
        }
        *stride = taken.last().copied().unwrap_or(0);
    }
    Ok(view)
}
