//! Sampling an image at the coordinates in a grid.

use indicial_ir::Edge;
use indicial_ir::Function::{Abs, And, Min};

use super::interpolate::{Kernel, neighbour};
use super::{Outputs, Row, one, require_rank};
use crate::builder::Builder;
use crate::element::Element;
use crate::error::require;
use crate::formula::{Definition, Expr, Index, Tensor, indices, positions};
use crate::node::Node;
use crate::size::Size;

pub const OPERATORS: &[Row] = &[(
    "GridSample",
    "align_corners:int mode=nearest|linear|bilinear|cubic|bicubic padding_mode=zeros|border|reflection",
    sample,
)];

/// The position within an axis from which one outside it takes its value.
fn folded_in(node: &Node<'_>, position: Expr, size: &Size) -> Expr {
    match node.text("padding_mode") {
        "reflection" if node.is_set("align_corners") => position.at_edge(Edge::Reflect),
        // The mirror is half a step beyond the edge, so the edge itself repeats.
        "reflection" => {
            let period = Expr::size(size * 2);
            let turn = (position % &period + &period) % &period;
            turn.with(Min, Expr::size(size * 2 - 1) - &turn)
        }
        _ => position.at_edge(Edge::Clamp),
    }
}

fn sample(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (x, grid) = (node.floats(0)?, node.floats(1)?);
    require_rank(x, 3..)?;
    require_rank(grid, x.rank()..=x.rank())?;
    require!(!x.is_empty(), "it samples an empty tensor");
    let (count, real) = (x.rank() - 2, x.element().widened());
    let grid = builder.resized(grid, 0, x.size(0))?;
    let grid = builder.resized(&grid, count + 1, &(count as i64).into())?;
    let (x, grid) =
        (builder.stored_along(x, &(2..x.rank()).collect::<Vec<_>>()), builder.view(&grid));
    let kernel = match node.text("mode") {
        "nearest" => None,
        "cubic" | "bicubic" => Some(Kernel::Cubic(-0.75)),
        _ => Some(Kernel::Linear),
    };
    let (places, channel) = (indices(&grid.shape()[..=count]), Index::new(x.size(1)));
    let mut at = vec![Expr::from(&places[0]), Expr::from(&channel)];
    let (mut taps, mut weights, mut is_inside) = (Vec::new(), Vec::new(), Vec::new());
    for (n, size) in x.shape()[2..].iter().enumerate() {
        // The grid has the last axis first, and -1 and 1 at the edges.
        let given = grid
            .at(&[positions(&places), vec![Expr::size((count - 1 - n) as i64)]].concat())
            .cast(real)
            + 1.0;
        let coordinate = match node.is_set("align_corners") {
            true => given / 2.0 * Expr::size(size - 1).cast(real),
            false => (given * Expr::size(size).cast(real) - 1.0) / 2.0,
        };
        let coordinate =
            builder.derive("coordinate", &Tensor::new(places.clone(), coordinate)).body;
        let tap = Index::new(&kernel.map_or(1, |kernel| 2 * kernel.radius()).into());
        let mut stored = |part: &str, body: Expr| {
            builder
                .derive(
                    part,
                    &Tensor::new([&places[..], std::slice::from_ref(&tap)].concat(), body),
                )
                .body
        };
        let position = stored(
            "position",
            match kernel {
                Some(_) => neighbour(&coordinate, &tap),
                None => coordinate.through(Definition::RoundToEven, &[]).cast(Element::I64),
            },
        );
        if let Some(kernel) = kernel {
            let distance = stored("distance", (position.cast(real) - coordinate).call(Abs));
            weights.push(stored("weight", kernel.weight(&distance)));
        }
        if matches!(node.text("padding_mode"), "" | "zeros") {
            is_inside.push(position.is_within(size));
        }
        at.push(folded_in(node, position, size));
        taps.push(tap);
    }
    let mut term = weights.into_iter().fold(x.at(&at).cast(real), |term, weight| term * weight);
    if let Some(is_inside) = is_inside.into_iter().reduce(|a, b| a.with(And, b)) {
        term = term.or_else(is_inside, 0.0);
    }
    one(Tensor::new(
        [&places[..1], &[channel], &places[1..]].concat(),
        term.sum(&taps).cast(x.element()),
    ))
}
