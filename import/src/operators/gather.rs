//! Reads at positions that another tensor holds.

use indicial_ir::Function::Lt;

use super::{Outputs, Row, axis, one, require_rank};
use crate::builder::Builder;
use crate::element::Element;
use crate::error::{Result, fail, require};
use crate::formula::{Affine, Expr, Index, Tensor, indices, positions};
use crate::node::Node;
use crate::size::{Size, shown};

pub const OPERATORS: &[Row] = &[
    ("Gather", "axis:int", gather),
    ("GatherElements", "axis:int", gather_elements),
    ("GatherND", "batch_dims:int", gather_tuples),
    ("NonZero", "", nonzero),
];

/// The positions of a gather or a scatter.
pub struct Ids {
    pub tensor: Tensor,
    /// The least and the greatest of them, if they are constants.
    extremes: Option<(i128, i128)>,
}

impl Ids {
    pub fn of(builder: &mut Builder, node: &Node<'_>) -> Result<Self> {
        let tensor = node
            .typed(1, "`i32` or `i64`", |element| matches!(element, Element::I32 | Element::I64))?;
        let constants = node
            .value(1)?
            .data
            .as_ref()
            .map(|data| data.numbers().map(|number| number.integer()).collect::<Vec<_>>());
        let constants = constants.or_else(|| {
            tensor.entries()?.iter().map(|entry| entry.constant().map(i128::from)).collect()
        });
        let extremes = constants.and_then(|all| Some((*all.iter().min()?, *all.iter().max()?)));
        Ok(Self {
            tensor: builder.view(&tensor.map(|id| id.cast(Element::I64)).named_as(tensor)),
            extremes,
        })
    }

    /// Fails if an id is known to be outside an axis of this size.
    pub fn check(&self, size: &Size) -> Result<()> {
        let (Some(size), false) = (size.constant(), self.tensor.is_empty()) else {
            return Ok(());
        };
        require!(size > 0, "it indexes an empty axis");
        let outside = self.extremes.and_then(|(least, greatest)| {
            [least, greatest].into_iter().find(|id| !(-size as i128..size as i128).contains(id))
        });
        outside.map_or(Ok(()), |id| fail!("index {id} is outside an axis of size {size}"))
    }

    /// The id at `at`, as a position on an axis of this size. One out of range stays so, and is
    /// an error.
    pub fn position(&self, at: &[Expr], size: &Size) -> Expr {
        let id = self.tensor.at(at);
        match id
            .affine()
            .and_then(Affine::constant)
            .cloned()
            .or_else(|| Some((id.literal()?.integer() as i64).into()))
        {
            Some(id) => Expr::size(id.one_if_below(0) * size + id),
            None if self.extremes.is_some_and(|(least, _)| least >= 0) => id,
            None => (&id + Expr::size(size)).or_else(id.with(Lt, 0.0), &id),
        }
    }

    /// For an operator that has an id for each element: its indices, and where in `data` they lead.
    pub fn for_elements(&self, data: &Tensor, along: usize) -> Result<(Vec<Index>, Vec<Expr>)> {
        require_rank(&self.tensor, data.rank()..=data.rank())?;
        self.check(data.size(along))?;
        let axes = indices(&self.tensor.shape());
        let at = axes.iter().enumerate().map(|(axis, index)| match data.size(axis) {
            size if axis == along => Ok(self.position(&positions(&axes), size)),
            size if size == index.size() => Ok(index.into()),
            size if index.size().reaches(size + 1) => {
                fail!("its indices, of shape {}, overrun its data", shown(&self.tensor.shape()))
            }
            _ => Ok(Affine::from(0).plus(1, index).into()),
        });
        let at = at.collect::<Result<_>>()?;
        Ok((axes, at))
    }

    /// Likewise, for one whose ids are tuples along their last axis, after some `shared` axes.
    pub fn for_tuples(&self, data: &Tensor, shared: usize) -> Result<(Vec<Index>, Vec<Expr>)> {
        let shape = self.tensor.shape();
        let length = shape.last().and_then(Size::constant).map(|length| length as usize);
        let Some(length) = length
            .filter(|&length| shared < shape.len() && length > 0 && shared + length <= data.rank())
        else {
            fail!(
                "indices of shape {} do not suit data of shape {}",
                shown(&shape),
                shown(&data.shape())
            );
        };
        let (outer, inner) =
            (indices(&shape[..shape.len() - 1]), indices(&data.shape()[shared + length..]));
        let mut at = positions(&outer[..shared]);
        for n in 0..length {
            let column = self.tensor.along(outer.len(), &1.into(), |_| Expr::size(n as i64));
            let known = column
                .entries()
                .unwrap_or_default()
                .into_iter()
                .filter_map(|id| id.constant().map(i128::from));
            Self { tensor: column, extremes: known.clone().min().zip(known.max()) }
                .check(data.size(shared + n))?;
            at.push(self.position(
                &[positions(&outer), vec![Expr::size(n as i64)]].concat(),
                data.size(shared + n),
            ));
        }
        at.extend(positions(&inner));
        Ok(([outer, inner].concat(), at))
    }
}

/// Reads `data` as a statement of its own, which checks every position even if none is used.
fn gathered(
    builder: &mut Builder,
    data: &Tensor,
    checked: &[usize],
    axes: Vec<Index>,
    at: &[Expr],
) -> Outputs {
    let is_certain =
        |&axis: &usize| at[axis].literal().is_some() && data.size(axis).constant().is_some();
    let checked: Vec<_> = checked.iter().copied().filter(|axis| !is_certain(axis)).collect();
    let read = Tensor::new(axes, builder.stored_along(data, &checked).at(at));
    one(if checked.is_empty() { read } else { builder.store(&read, &[]) })
}

fn gather(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (data, ids) = (node.input(0)?, Ids::of(builder, node)?);
    let (along, shape) = (axis(node.integer("axis", 0), data.rank())?, data.shape());
    ids.check(&shape[along])?;
    let [outer, picked, inner] =
        [&shape[..along], &ids.tensor.shape(), &shape[along + 1..]].map(indices);
    let mut found = Tensor::from_fn(&ids.tensor.shape(), |at| ids.position(&at, &shape[along]));
    if !found.is_view() {
        found = builder.derive("position", &found);
    }
    let at = [positions(&outer), vec![found.at(&positions(&picked))], positions(&inner)].concat();
    gathered(builder, data, &[along], [outer, picked, inner].concat(), &at)
}

fn gather_elements(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (data, ids) = (node.input(0)?, Ids::of(builder, node)?);
    let along = axis(node.integer("axis", 0), data.rank())?;
    let (axes, at) = ids.for_elements(data, along)?;
    let checked: Vec<_> = (0..data.rank())
        .filter(|&axis| axis == along || data.size(axis) != axes[axis].size())
        .collect();
    gathered(builder, data, &checked, axes, &at)
}

fn gather_tuples(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let (mut data, ids) = (node.input(0)?.clone(), Ids::of(builder, node)?);
    let shared = usize::try_from(node.integer("batch_dims", 0)).unwrap_or(usize::MAX);
    let (axes, at) = ids.for_tuples(&data, shared)?;
    for (axis, index) in axes[..shared].iter().enumerate() {
        data = builder.resized(&data, axis, index.size())?;
    }
    let inner = axes.len() + 1 - ids.tensor.rank();
    gathered(builder, &data, &(shared..data.rank() - inner).collect::<Vec<_>>(), axes, &at)
}

fn nonzero(builder: &mut Builder, node: &Node<'_>) -> Outputs {
    let x = node.input(0)?;
    require_rank(x, 1..)?;
    let (found, shape) = (builder.nonzero(&x.map(|x| x.cast(Element::Bool)))?, x.shape());
    if x.rank() == 1 {
        return one(found.unsqueezed(0));
    }
    let rank = [Size::from(x.rank() as i64)];
    let strides = (1..=x.rank()).map(|axis| Size::product(&shape[axis..]).at_least(1)).collect();
    let [strides, sizes] = [strides, shape.iter().map(|size| size.at_least(1)).collect()]
        .map(|entries| Tensor::table(entries, Element::I64, &rank));
    one(Tensor::from_fn(&[rank[0].clone(), found.size(0).clone()], |at| {
        found.at(&at[1..]) / strides.at(&at[..1]) % sizes.at(&at[..1])
    }))
}
