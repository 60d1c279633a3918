//! Lays out each weight of a product, once, as the product will read it.

use super::product::Product;
use crate::formula::{Affine, Expr, Index, Kind, Source, positions};
use crate::program::{Origin, Program, Statement, Variable};
use crate::size::Size;

/// The columns of a panel: four vectors of AVX-512.
const PANEL: i64 = 64;
/// The bytes that a dot-product instruction takes from each column.
const WORD: i64 = 4;

pub fn run(program: &mut Program) {
    let mut readers = vec![0; program.variables.len()];
    let running = (0..program.variables.len()).filter(|&own| !program.is_constant(own));
    running.flat_map(|own| program.needs(own)).for_each(|read| readers[read] += 1);
    for variable in 0..program.variables.len() {
        // Splitting an index renews the others' positions, so each product is looked for afresh.
        for number in 0.. {
            let statement = program.statement(variable).filter(|own| own.write.is_none());
            let Some(product) =
                statement.and_then(|own| Product::all(program, own).into_iter().nth(number))
            else {
                break;
            };
            // A second copy of a shared weight would cost its memory again.
            if product.weight.variable().is_some_and(|weight| readers.get(weight) == Some(&1)) {
                pack(program, variable, product);
            }
        }
    }
}

fn pack(program: &mut Program, variable: usize, product: Product) {
    let Some(lanes) = product.lanes().cloned() else { return };
    let Product { mut weight, mut depth, groups, columns } = product;
    let Origin::Statement(statement) = &mut program.variables[variable].origin else { return };
    let is_byte = weight.element.bytes() == 1;
    let mut outer: Vec<_> =
        groups.into_iter().chain(columns.iter().cloned()).filter(|own| *own != lanes).collect();
    let mut inner = vec![lanes.clone()];
    // Unless it is cut into panels, the rows of a wide matrix are too far apart to be read in place.
    if columns.contains(&lanes)
        && statement.body.along() != Some(&lanes)
        && statement.axes.concat().contains(&lanes)
        && let Some([panel, lane]) = split(statement, &mut weight, &lanes, PANEL)
    {
        outer.push(panel);
        inner[0] = lane;
    }
    if is_byte
        && let Some(last) = depth.last_mut()
        && let Some([word, byte]) = split(statement, &mut weight, last, WORD)
    {
        *last = word;
        inner.push(byte);
    }
    let order = [outer, depth, inner].concat();
    let (old, shape) = (
        weight.variable().expect("it is a read"),
        order.iter().map(|own| own.size().clone()).collect::<Vec<_>>(),
    );
    let is_in_order = super::product::indices_of(&weight) == order;
    if is_in_order || !Size::product(&program.variables[old].shape).reaches(Size::product(&shape)) {
        return;
    }
    let packed =
        Expr::read(Source::Variable(program.variables.len()), weight.element, positions(&order));
    let (name, element) = (program.variables[old].name.clone(), weight.element);
    let axes = order.iter().map(|own| vec![own.clone()]).collect();
    if let Origin::Statement(statement) = &mut program.variables[variable].origin {
        statement.edit(&mut |part| {
            if part.variable() == Some(old) {
                *part = packed.clone()
            }
        });
    }
    let origin = Origin::Prepared(Box::new(Statement { axes, body: weight, write: None }));
    program.variables.push(Variable { name, element, shape, origin });
}

/// Makes two indices of one, the second with so many values, if that divides it into several parts.
fn split(
    statement: &mut Statement,
    weight: &mut Expr,
    index: &Index,
    part: i64,
) -> Option<[Index; 2]> {
    let size = index.size().constant().filter(|size| size % part == 0 && *size > part)?;
    let halves = [size / part, part].map(|size| Index::new(&size.into()));
    let (whole, both) = (std::slice::from_ref(index), [Affine::split(&halves).into()]);
    let replace = |indices: &mut Vec<Index>| {
        if let Some(at) = indices.iter().position(|own| own == index) {
            indices.splice(at..=at, halves.clone());
        }
    };
    statement.axes.iter_mut().for_each(replace);
    statement.body = statement.body.substituted(whole, &both);
    statement.edit(&mut |part| {
        if let Kind::Reduce(_, over) = &mut part.kind {
            replace(over)
        }
    });
    *weight = weight.substituted(whole, &both);
    Some(halves)
}
