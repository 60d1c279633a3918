//! Checks that every affine position which ranges and loops visit is on its axis.
//!
//! The visited points are those of a box that satisfy some linear inequalities. Fourier-Motzkin
//! elimination nearly always shows at once that none of them is outside; where it cannot, the box
//! is halved until it does, or until a point at fault is found.

use indicial_ir::{AffineId, Coordinate, IndexId, NodeId, Op, Position, Tensor, TensorId};
use rustc_hash::FxHashSet;

use crate::graph::Cause;
use crate::{Bound, Error};

/// Elimination gives up at this many inequalities.
const MOST_ROWS: usize = 256;

/// `constant + Σ coefficient * variable >= 0`.
#[derive(Clone, PartialEq)]
struct Row {
    coefficients: Vec<i128>,
    constant: i128,
}

impl Row {
    fn at(&self, var: usize) -> i128 {
        self.coefficients.get(var).copied().unwrap_or(0)
    }

    fn var(var: usize, coefficient: i128, constant: i128) -> Self {
        Self {
            coefficients: (0..=var).map(|own| coefficient * i128::from(own == var)).collect(),
            constant,
        }
    }

    /// `a * self + b * other`, unless that overflows.
    fn combined(&self, a: i128, other: &Self, b: i128) -> Option<Self> {
        let sum = |x: i128, y: i128| x.checked_mul(a)?.checked_add(y.checked_mul(b)?);
        let vars = 0..self.coefficients.len().max(other.coefficients.len());
        let coefficients =
            vars.map(|var| sum(self.at(var), other.at(var))).collect::<Option<_>>()?;
        Some(Self { coefficients, constant: sum(self.constant, other.constant)? })
    }

    /// With no common factor, which excludes points between integers.
    fn tightened(mut self) -> Self {
        let gcd = |mut a: u128, mut b: u128| {
            while b != 0 {
                (a, b) = (b, a % b);
            }
            a
        };
        let factor =
            self.coefficients.iter().map(|own| own.unsigned_abs()).fold(0, gcd).max(1) as i128;
        self.coefficients.iter_mut().for_each(|own| *own /= factor);
        Self { constant: self.constant.div_euclid(factor), ..self }
    }
}

/// False only if no point of the box satisfies all the rows.
fn may_hold(rows: &[Row], ends: &[[i128; 2]]) -> bool {
    let mut rows = rows.to_vec();
    for (var, &[first, last]) in ends.iter().enumerate().rev() {
        rows.extend([Row::var(var, 1, -first), Row::var(var, -1, last)]);
        let (bounds, mut rest): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row.at(var) != 0);
        for lower in bounds.iter().filter(|row| row.at(var) > 0) {
            for upper in bounds.iter().filter(|row| row.at(var) < 0) {
                let row = lower.combined(upper.at(var).saturating_neg(), upper, lower.at(var));
                rest.extend(row.map(Row::tightened).filter(|row| !rest.contains(row)));
            }
        }
        let is_constant = |row: &Row| row.coefficients.iter().all(|&own| own == 0);
        if rest.iter().any(|row| is_constant(row) && row.constant < 0) {
            return false;
        }
        rest.retain(|row| !is_constant(row));
        rest.truncate(MOST_ROWS);
        rows = rest;
    }
    rows.iter().all(|row| row.constant >= 0)
}

/// The first point of the box that satisfies all the rows.
fn first_point(rows: &[Row], ends: Vec<[i128; 2]>) -> Option<Vec<i128>> {
    let mut open = vec![ends];
    while let Some(ends) = open.pop() {
        if !may_hold(rows, &ends) {
            continue;
        }
        let Some(var) = ends.iter().position(|[first, last]| first < last) else {
            return Some(ends.iter().map(|own| own[0]).collect());
        };
        let (mut halves, middle) =
            ([ends.clone(), ends.clone()], ends[var][0].midpoint(ends[var][1]));
        let middle = middle.min(ends[var][1] - 1);
        (halves[0][var][0], halves[1][var][1]) = (middle + 1, middle);
        open.extend(halves);
    }
    None
}

/// The indices that are bound at some place in a statement, each a variable.
#[derive(Clone, Default)]
struct Domain {
    indices: Vec<IndexId>,
    /// The first and the last value of each.
    ends: Vec<[i128; 2]>,
    rows: Vec<Row>,
}

struct Walk<'a> {
    bound: &'a Bound<'a>,
    seen_steps: FxHashSet<TensorId>,
}

pub fn check_visits(bound: &Bound<'_>) -> Result<(), Error> {
    let (block, mut walk) = (bound.block, Walk { bound, seen_steps: FxHashSet::default() });
    for id in block.ids().filter(|_| bound.source.has_control_flow) {
        let tensor = block.tensor(id);
        if tensor.is_derived() || matches!(tensor, Tensor::Local { step: true, .. }) {
            continue;
        }
        let loops = block.loops_round(id).into_iter().map(|own| block.loops[own].index);
        let mut indices = tensor.indices();
        indices.sort_unstable();
        let Some(domain) = walk.within(&Domain::default(), loops.chain(indices))? else { continue };
        if let Tensor::Update(update) = tensor {
            walk.access(&domain, update.base, &update.positions)?;
        }
        tensor.roots().into_iter().try_for_each(|root| walk.node(&domain, root))?;
    }
    Ok(())
}

impl Walk<'_> {
    fn row(&self, domain: &Domain, id: AffineId) -> Row {
        // A larger number overflows when the position is built.
        let value = |size| self.bound.value(size).clamp(i64::MIN.into(), u64::MAX.into());
        let affine = &self.bound.block.affines[id.get()];
        let mut row =
            Row { coefficients: vec![0; domain.indices.len()], constant: value(affine.offset) };
        for &(index, step) in &affine.terms {
            let var = domain.indices.iter().rposition(|&own| own == index);
            row.coefficients[var.expect("the index is bound")] += value(step);
        }
        row
    }

    /// The domain with more indices. None if data bounds one, for then the data is checked.
    fn within(
        &mut self,
        outer: &Domain,
        indices: impl IntoIterator<Item = IndexId>,
    ) -> Result<Option<Domain>, Error> {
        let (block, mut domain) = (self.bound.block, outer.clone());
        for index in indices {
            let (bounds, var) = (block.bounds(index), domain.indices.len());
            if bounds.gathered().next().is_some() {
                return bounds
                    .gathered()
                    .try_for_each(|own| self.node(&domain, own))
                    .map(|()| None);
            }
            let mut ends = [0, self.bound.size(index) as i128 - 1];
            for (side, bound) in [bounds.start, bounds.end].into_iter().enumerate() {
                let Some(Coordinate::Affine(id)) = bound else { continue };
                let (row, sign) = (self.row(&domain, id), [1, -1][side]);
                if block.indices[index.get()].is_step {
                    ends[side] = -sign * i128::from(i64::MAX);
                }
                domain.rows.extend(Row::var(var, 1, side as i128).combined(sign, &row, -sign));
            }
            domain.indices.push(index);
            domain.ends.push(ends);
        }
        Ok(Some(domain))
    }

    fn node(&mut self, domain: &Domain, id: NodeId) -> Result<(), Error> {
        let (block, op) = (self.bound.block, &self.bound.block.node(id).op);
        let binders = match op {
            Op::Read { tensor, positions, fill } => {
                if let Tensor::Local { body, step: true, .. } = *block.tensor(*tensor) {
                    // The positions of a `sort` or a `top` depend on all its input, and bind its index.
                    let inner = positions.iter().find_map(Position::gathered);
                    let is_new = inner.is_some() || self.seen_steps.insert(*tensor);
                    return if is_new { self.node(domain, inner.unwrap_or(body)) } else { Ok(()) };
                } else if fill.is_none() {
                    self.access(domain, *tensor, positions)?;
                }
                vec![]
            }
            Op::Scan { along: index, .. } | Op::Argtop { over: index, .. } => vec![*index],
            Op::Cat { parts, .. } => {
                return parts
                    .iter()
                    .try_for_each(|part| self.under(domain, vec![part.index], &[part.body]));
            }
            op => op.binders().to_vec(),
        };
        self.under(domain, binders, &op.children())
    }

    fn under(
        &mut self,
        domain: &Domain,
        binders: Vec<IndexId>,
        nodes: &[NodeId],
    ) -> Result<(), Error> {
        if binders.is_empty() {
            return nodes.iter().try_for_each(|&node| self.node(domain, node));
        }
        let inner = self.within(domain, binders)?;
        inner.iter().try_for_each(|inner| nodes.iter().try_for_each(|&node| self.node(inner, node)))
    }

    fn access(
        &self,
        domain: &Domain,
        tensor: TensorId,
        positions: &[Position],
    ) -> Result<(), Error> {
        let block = self.bound.block;
        for (axis, position) in positions.iter().enumerate() {
            let (Coordinate::Affine(id), None) = (position.coordinate, position.edge) else {
                continue;
            };
            if block.affines[id.get()].is_exact {
                continue;
            }
            let (row, size) = (self.row(domain, id), self.bound.shape_of(tensor)?[axis]);
            let sides =
                [(-1, -1), (1, -(size as i128))].into_iter().filter_map(|(sign, constant)| {
                    let outside = row.combined(sign, &Row::var(0, 0, constant), 1)?;
                    first_point(&[&domain.rows[..], &[outside]].concat(), domain.ends.clone())
                });
            let Some(point) = sides.min() else { continue };
            let terms =
                point.iter().enumerate().map(|(var, value)| value.saturating_mul(row.at(var)));
            let named = (0..point.len())
                .filter(|&var| row.at(var) != 0)
                .map(|var| (block.indices[domain.indices[var].get()].name.clone(), point[var]));
            let cause = Cause::OutOfRange { tensor: block.name(tensor).to_owned(), axis, size };
            let culprit = terms.fold(row.constant, i128::saturating_add);
            return Err(Error::new(cause.message(&named.collect::<Vec<_>>(), culprit)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    fn verdict(source: &str, operands: &str) -> Result<(), String> {
        Case::new(source, operands)
            .bound(|bound| super::check_visits(&bound))
            .map_err(|own| own.to_string())
    }

    #[test]
    fn only_visited_positions_must_be_inside() {
        let vast = "x: f32 1000000000, w: f32 1000000000";
        assert_eq!(verdict("[i] = w[i] + sum[k in ..=i](x[i - k] * w[k])", vast), Ok(()));
        assert_eq!(verdict("[i] = w[i] + sum[k in ..i](x[i - 1] * w[k])", vast), Ok(()));
        let fault = verdict("[i] = w[i] + sum[k in ..=i](x[i + k] * w[k])", vast).unwrap_err();
        assert!(
            fault.starts_with("position 1000000000, at i = 500000000, k = 500000000, is"),
            "{fault}"
        );
    }
}
