//! Sums of products in which some terms do not exist.
//!
//! Making one factor 0 there keeps the sum a plain product, which runs as a GEMM. But 0 times an
//! infinity or a NaN is NaN. So a second sum, which tests each term, stands in whenever another
//! factor is not finite; otherwise the back ends skip it.

use indicial_ir::{Function, NodeId, Op};

use super::Builder;
use super::reduce::UNROLLED_POINTS;
use crate::error::Result;
use crate::graph::{Action, ExprId, Kind, Positions, Primitive, Reduction, VarSet};

/// With fewer points, a GEMM does not repay looking for what is not finite.
const LEAST_POINTS: usize = 1 << 9;

/// The terms that a sum has beyond those that were written.
pub struct Padding {
    /// Whether a term is one that was written.
    pub exists: ExprId,
    /// Whether a factor that is multiplied by padding holds a number that is not finite, if one may.
    pub is_spoilt: Option<ExprId>,
}

impl Builder<'_> {
    /// The sum of `node`, if that is `if test { a * b } else { 0 }` for two matrices of which one
    /// has all the indices of the test.
    pub(super) fn masked_product(
        &mut self,
        summed: VarSet,
        node: NodeId,
    ) -> Result<Option<ExprId>> {
        let block = &self.source.block;
        let Op::Select { test, yes, no } = block.node(node).op else { return Ok(None) };
        let is_product =
            |branch: NodeId| matches!(block.node(branch).op, Op::Map(Function::Mul, _));
        let (product, other) = if is_product(yes) { (yes, no) } else { (no, yes) };
        if !is_product(product) || self.calls_rust() {
            return Ok(None);
        }
        let (test, other) = (self.lower(test)?, self.lower(other)?);
        if self.graph.exprs.as_number(other) != Some(0.0) {
            return Ok(None);
        }
        let exists = if product == yes { test } else { self.apply(Function::Not, &[test]) };
        let mut factors = Vec::new();
        self.factors(product, &mut factors)?;
        self.padded_product(summed, exists, factors)
    }

    /// The sum of `node` over the points that are `visited`.
    pub(super) fn sum_of_visits(
        &mut self,
        summed: VarSet,
        visits: ExprId,
        node: NodeId,
    ) -> Result<ExprId> {
        if self.graph.exprs.as_number(visits) == Some(1.0) {
            return self.contract(summed, node);
        }
        let mut factors = Vec::new();
        self.factors(node, &mut factors)?;
        let scales: Vec<_> = match factors.len() {
            1 => Vec::new(),
            _ => factors.iter_mut().filter_map(|factor| self.take_scale(factor, summed)).collect(),
        };
        let is_dense = self.graph.exprs.sparse_keys(visits).is_none() && !self.calls_rust();
        let padded = is_dense.then(|| self.padded_product(summed, visits, factors.clone()));
        let sum = match padded.transpose()?.flatten() {
            Some(sum) => sum,
            None => {
                let terms = factors.into_iter().map(|factor| factor.1);
                let product = terms.reduce(|a, b| self.promoted(Function::Mul, a, b));
                let term = self.or_zero(visits, product.expect("there is a factor"));
                self.reduce(Reduction::Sum, summed, term)?
            }
        };
        Ok(scales.into_iter().fold(sum, |sum, scale| self.promoted(Function::Mul, sum, scale)))
    }

    /// The sum of a product where its terms exist, if that can be a GEMM.
    fn padded_product(
        &mut self,
        summed: VarSet,
        exists: ExprId,
        factors: Vec<(NodeId, ExprId)>,
    ) -> Result<Option<ExprId>> {
        let Some([masked, plain]) = self.two_matrices(summed, exists, &factors) else {
            return Ok(None);
        };
        let is_exact = self.graph.exprs[plain.1].ty.is_integer();
        let is_spoilt = if is_exact { None } else { self.may_spoil(plain.1)? };
        let padded = if self.is_zero_unless(exists, masked.1) {
            masked.1
        } else {
            self.or_zero(exists, masked.1)
        };
        let factors = vec![(masked.0, padded), plain];
        self.sum_of_existing_terms(summed, factors, &Padding { exists, is_spoilt }).map(Some)
    }

    /// Whether `value` is the load of a local that has `test` for its range.
    pub(super) fn is_zero_unless(&mut self, test: ExprId, value: ExprId) -> bool {
        let Kind::Load(id, at) = self.graph.exprs[value].kind.clone() else { return false };
        let (Some(stage), exprs) = (&self.graph.values[id.get()].stage, &mut self.graph.exprs)
        else {
            return false;
        };
        let Kind::Apply(Primitive::Select, parts) = exprs[stage.body].kind.clone() else {
            return false;
        };
        let axes = (0..stage.extents.len()).map(|var| Some(at[exprs.axis_of(&stage.target, var)?]));
        let Some(values) = axes.collect::<Option<Positions>>() else { return false };
        stage.action == Action::Map
            && values.iter().enumerate().all(|(var, &own)| {
                exprs
                    .as_affine(own)
                    .is_some_and(|own| own.is_within(stage.extents[var], &self.ranges))
            })
            && exprs.as_number(parts[2]) == Some(0.0)
            && exprs.substitute(parts[0], &values, &self.ranges) == test
    }

    /// The product of the factors that can take the `test`, and that of the rest, if they make a GEMM.
    fn two_matrices(
        &mut self,
        summed: VarSet,
        test: ExprId,
        factors: &[(NodeId, ExprId)],
    ) -> Option<[(NodeId, ExprId); 2]> {
        let exprs = &self.graph.exprs;
        let each = factors.iter().map(|factor| exprs[factor.1].vars);
        let host = each
            .filter(|&own| exprs[test].vars.without(own).is_empty())
            .max_by_key(|own| own.len())?;
        let (inside, rest): (Vec<_>, Vec<_>) =
            factors.iter().partition(|factor| exprs[factor.1].vars.without(host).is_empty());
        let other = rest
            .iter()
            .fold(VarSet::EMPTY, |vars, factor: &(_, ExprId)| vars | exprs[factor.1].vars);
        let is_gemm = summed.without(host & other).is_empty()
            && !host.without(other).is_empty()
            && self.volume(host | other) >= LEAST_POINTS
            && factors.iter().all(|factor| exprs[factor.1].ty == exprs[factors[0].1].ty);
        let mut product = |all: Vec<(NodeId, ExprId)>| {
            all.into_iter()
                .filter(|_| is_gemm)
                .reduce(|a, b| (a.0, self.apply(Function::Mul, &[a.1, b.1])))
        };
        Some([product(inside)?, product(rest)?])
    }

    pub(super) fn or_zero(&mut self, test: ExprId, value: ExprId) -> ExprId {
        self.or_else(test, value, 0.0)
    }

    /// The `factors` are 0 where a term does not exist.
    pub(super) fn sum_of_existing_terms(
        &mut self,
        summed: VarSet,
        factors: Vec<(NodeId, ExprId)>,
        padding: &Padding,
    ) -> Result<ExprId> {
        let terms = factors.iter().map(|factor| factor.1);
        let product = terms.reduce(|product, term| self.apply(Function::Mul, &[product, term]));
        let term = self.or_zero(padding.exists, product.expect("there is a factor"));
        let Some(is_spoilt) = padding.is_spoilt else {
            return self.contract_factors(summed, factors);
        };
        if self.volume(summed) <= UNROLLED_POINTS {
            return self.reduce(Reduction::Sum, summed, term);
        }
        let term = self.or_zero(is_spoilt, term);
        let sums =
            [self.reduce(Reduction::Sum, summed, term)?, self.contract_factors(summed, factors)?];
        Ok(self.apply(Primitive::Select, &[is_spoilt, sums[0], sums[1]]))
    }

    /// Whether any element of `factor` is not finite, unless it is a finite constant.
    pub(super) fn may_spoil(&mut self, factor: ExprId) -> Result<Option<ExprId>> {
        if self.graph.exprs.as_number(factor).is_some_and(f64::is_finite) {
            return Ok(None);
        }
        // Counting in floats keeps the loop to one vector width.
        let ty = self.graph.exprs[factor].ty;
        let [zero, one] = [0.0, 1.0].map(|value| self.graph.exprs.number(ty, value));
        let is_finite = self.apply(Function::IsFinite, &[factor]);
        let mark = self.apply(Primitive::Select, &[is_finite, zero, one]);
        let count = self.reduce(Reduction::Sum, self.graph.exprs[factor].vars, mark)?;
        Ok(Some(self.apply(Function::Ne, &[count, zero])))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn a_masked_product_is_a_gemm_that_skips_the_masked_tiles() {
        let source = "[i, j] = sum[k](if k > i { a[k, i] * b[k, j] } else { 0 })";
        let schedule = Case::new(source, "a: f32 512 512, b: f32 512 512").after("schedule");
        assert!(
            schedule.lines().any(|line| line.contains("GEMM") && line.contains("only where")),
            "{schedule}"
        );
    }
}
