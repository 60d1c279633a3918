//! Tensors end to end.

use super::{Outputs, Row, axis, one, require_rank};
use crate::builder::Builder;
use crate::error::{Result, fail};
use crate::formula::{Affine, Expr, Index, Kind, Tensor, indices, positions};
use crate::node::Node;
use crate::size::{Size, shown};

pub const OPERATORS: &[Row] = &[("Concat", "axis:int", concat)];

/// In one statement. More are joined in rounds.
const MOST_PARTS: usize = 16;

fn concat(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let all = node.all()?;
    one(concatenated(builder, &all, axis(node.required_integer("axis")?, all[0].rank())?)?)
}

pub fn concatenated(builder: &mut Builder, all: &[&Tensor], along: usize) -> Result<Tensor> {
    let (mut shape, rank) = (all[0].shape(), all[0].rank());
    let across = || (0..rank).filter(|&axis| axis != along);
    for part in all {
        require_rank(part, rank..=rank)?;
        for axis in across() {
            let Some(size) = builder.agreed(&shape[axis], part.size(axis)) else {
                fail!(
                    "the shapes {} and {} differ across the axis",
                    shown(&all[0].shape()),
                    shown(&part.shape())
                );
            };
            shape[axis] = size;
        }
    }
    let filled = all.iter().filter(|part| !part.size(along).is(0));
    let fitted = filled.map(|&part| {
        across().try_fold(part.clone(), |part, axis| builder.resized(&part, axis, &shape[axis]))
    });
    let mut parts = fitted.collect::<Result<Vec<_>>>()?;
    while parts.len() > 1 {
        parts = parts.chunks(MOST_PARTS).map(|few| joined(builder, few, along)).collect();
    }
    Ok(parts.pop().unwrap_or_else(|| all[0].clone()))
}

fn joined(builder: &mut Builder, parts: &[Tensor], along: usize) -> Tensor {
    let mut shape = parts[0].shape();
    shape[along] = parts.iter().fold(Size::from(0), |total, part| total + part.size(along));
    let (axes, own): (_, Vec<_>) =
        (indices(&shape), parts.iter().map(|part| Index::new(part.size(along))).collect());
    let arguments: Vec<_> = parts
        .iter()
        .zip(&own)
        .map(|(part, index)| {
            let mut at = positions(&axes);
            if index.size().is(1) {
                at[along] = Expr::size(0);
                return builder.view(part).at(&at);
            }
            // A part takes its size from the axis that it reads.
            at[along] = Affine::alone(index).into();
            builder.stored_along(part, &[along]).at(&at)
        })
        .collect();
    let body = Expr::new(Kind::Cat(axes[along].clone(), own), arguments, parts[0].element());
    builder.store(&Tensor::new(axes, body), &[])
}
