//! What every back end asks of stages: which are needed, which are GEMMs, and how to split or
//! rewrite one.

use indicial_ir::TensorId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    Action, Affine, ExprId, Graph, Home, Kind, Positions, Range, Ranges, Reduction, Stage, ValueId,
    VarSet,
};

impl Graph {
    /// Sets `order` to the stages that a result, a written operand or a check needs, given that
    /// `values` is in an order in which they can run.
    pub fn order_live_stages(&mut self) {
        let mut is_live = vec![false; self.values.len()];
        self.results.iter().for_each(|result| is_live[result.get()] = true);
        for id in self.ids().rev() {
            let Some(stage) = &self.value(id).stage else { continue };
            let writes_operand = matches!(self.value(self.storage(id)).home, Home::Operand(_));
            is_live[id.get()] |= writes_operand || matches!(stage.action, Action::Check(_));
            if is_live[id.get()] {
                self.loads(&stage.roots()).for_each(|(input, _)| is_live[input.get()] = true);
                if let Action::Update(base, _) = stage.action {
                    is_live[base.get()] = true;
                }
            }
        }
        self.order = self.ids().filter(|id| is_live[id.get()] && self.has_work(*id)).collect();
    }

    fn has_work(&self, id: ValueId) -> bool {
        self.value(id).stage.as_ref().is_some_and(|stage| stage.volume() > 0)
    }

    /// Has `pass` rewrite each stage in order. A value that it makes goes before its first reader,
    /// and is rewritten in turn; the flag says which those are.
    pub fn rewrite_stages(&mut self, mut pass: impl FnMut(&mut Self, ValueId, bool)) {
        let mut is_seen = vec![false; self.values.len()];
        let mut open: Vec<_> = self.order.iter().rev().map(|&id| (id, false, false)).collect();
        self.order.clear();
        while let Some((id, is_new, is_rewritten)) = open.pop() {
            if is_rewritten {
                self.order.push(id);
            } else if self.has_work(id) && !std::mem::replace(&mut is_seen[id.get()], true) {
                pass(self, id, is_new);
                is_seen.resize(self.values.len(), false);
                open.push((id, is_new, true));
                let inputs = self.inputs(&self.stage(id).roots());
                open.extend(inputs.into_iter().rev().map(|input| (input, true, false)));
            }
        }
    }

    /// Likewise for a `pass` that may make updates too. What it makes is not rewritten.
    pub fn expand_stages(&mut self, mut pass: impl FnMut(&mut Self, ValueId)) {
        let before = self.values.len();
        for id in std::mem::take(&mut self.order) {
            let first = self.values.len();
            pass(self, id);
            self.order.extend(self.ids().skip(first).chain([id]));
        }
        if self.values.len() > before {
            // A new stage may share a temporary that came later.
            self.rewrite_stages(|_, _, _| {});
        }
    }

    /// The variables that `target` determines: points that differ in one write different elements.
    pub fn independent_vars(&self, target: &[ExprId], ranges: &[Range]) -> VarSet {
        let affine = target.iter().filter_map(|&position| self.exprs.as_affine(position));
        affine
            .filter(|affine| affine.is_injective(ranges))
            .fold(VarSet::EMPTY, |vars, affine| vars | affine.vars())
    }

    /// A flag without which every term or write of the stage changes nothing, and the body where
    /// that holds. A back end need not run the stage while the flag is false.
    pub fn enabling_flag(&self, stage: &Stage) -> Option<(ExprId, ExprId)> {
        let [flag, body, otherwise] = self.exprs.as_switch(stage.body)?;
        let zero = self.exprs.as_number(otherwise).filter(|&number| number == 0.0);
        let is_idle = match (stage.action, &self.exprs[otherwise].kind) {
            (Action::Reduce(Reduction::Sum), _) => zero.is_some(),
            (Action::Reduce(Reduction::Min), _) => {
                self.exprs.as_integer(otherwise) == Some(i64::MAX)
            }
            (Action::Update(base, None), Kind::Load(value, at)) => {
                *value == base && *at == stage.target
            }
            (Action::Update(_, Some(operator)), _) => zero
                .is_some_and(|zero| Some(zero.to_bits()) == operator.idle_term().map(f64::to_bits)),
            _ => false,
        };
        is_idle.then_some((flag, body))
    }

    /// The matrices A and B of a GEMM: a reduction whose body combines a function of (rows, depth)
    /// with one of (depth, columns), as a matrix product, a convolution or a distance does.
    pub fn gemm_matrices(&self, stage: &Stage) -> Option<[ExprId; 2]> {
        let (exprs, all) = (&self.exprs, stage.vars());
        if !matches!(stage.action, Action::Reduce(_))
            || stage.kept < 2
            || exprs[stage.body].vars != all
        {
            return None;
        }
        let listing = exprs.reachable_through(&[stage.body], |expr| match &expr.kind {
            Kind::Apply(_, arguments) if expr.vars == all => arguments,
            _ => &[],
        });
        let is_inner =
            |id: &ExprId| exprs[*id].vars == all && matches!(exprs[*id].kind, Kind::Apply(..));
        let mut leaves = listing.into_iter().filter(|id| !is_inner(id) && !exprs.is_constant(*id));
        let matrices = [leaves.next()?, leaves.next()?];
        let [a, b] = matrices.map(|matrix| exprs[matrix].vars);
        let is_kept = |vars: VarSet| !vars.is_empty() && vars.without(stage.kept_vars()).is_empty();
        let is_uniform = matrices.iter().all(|&matrix| exprs[matrix].ty == exprs[stage.body].ty);
        (leaves.next().is_none()
            && is_kept(a.without(b))
            && is_kept(b.without(a))
            && is_uniform
            && all != stage.kept_vars())
        .then_some(matrices)
    }

    /// Makes a reduction two levels deep, the first over `chunk` values of `var` at a time.
    pub fn split_reduction(&mut self, id: ValueId, var: usize, chunk: usize) {
        let stage = self.stage(id).clone();
        let Action::Reduce(reduction) = stage.action else {
            unreachable!("only a reduction is split")
        };
        let body = self.reduce_in_chunks(&stage, reduction, var, chunk, self.value(id).statement);
        self.replace_reduction(id, body);
    }

    /// Has a reduction compute `total` instead, which is over its kept variables.
    pub fn replace_reduction(&mut self, id: ValueId, total: ExprId) {
        let stage = self.stage(id).clone();
        self.values[id.get()].stage = Some(match &self.exprs[total].kind {
            Kind::Load(last, at) if *at == stage.target => self.stage(*last).clone(),
            _ => Stage::new(&stage.ranges()[..stage.kept], Action::Map, total, stage.target),
        });
    }

    /// The total of the totals of whole chunks of `var`, combined with the total of the rest.
    fn reduce_in_chunks(
        &mut self,
        stage: &Stage,
        reduction: Reduction,
        var: usize,
        chunk: usize,
        statement: TensorId,
    ) -> ExprId {
        let own = stage.ranges();
        // The count shortens the loop over single values, or else the rest.
        let (all, slack) = (own[var], self.slack(own[var]));
        let whole = if slack == 0 { all.end / chunk } else { (all.end - slack - 1) / chunk };
        let pieces = match chunk {
            1 => [(all, Range::new(0, 1), 0), Default::default()],
            _ => [
                (Range::new(0, whole), Range::new(0, chunk), 0),
                (Range::new(0, 1), Range { end: all.end - whole * chunk, ..all }, whole * chunk),
            ],
        };
        let mut parts: SmallVec<[ExprId; 2]> = SmallVec::new();
        for (chunks, within, offset) in pieces.into_iter().filter(|piece| !piece.1.is_empty()) {
            // Variable 0 counts the chunks, so that it is the outermost axis of their results.
            let mut ranges: Ranges = std::iter::once(chunks).chain(own.iter().copied()).collect();
            ranges[var + 1] = within;
            let mut values: Positions =
                (1..ranges.len()).map(|var| self.exprs.var(var, &ranges)).collect();
            let position = Affine::new([(0, chunk as i64), (var + 1, 1)], offset as i64);
            values[var] = self.exprs.affine(position, &ranges);
            let mut part = self.exprs.substitute(stage.body, &values, &ranges);
            for level in [stage.kept + 1..ranges.len(), 0..1] {
                let reduced: VarSet = level.filter(|&var| ranges[var].len() > 1).collect();
                part = if reduced.is_empty() {
                    part
                } else {
                    self.reduce(&ranges, reduction, reduced, part, statement)
                };
            }
            let back: Positions = std::iter::once(0)
                .chain(0..own.len())
                .map(|var| self.exprs.var(var, &own))
                .collect();
            parts.push(self.exprs.substitute(part, &back, &own));
        }
        parts
            .into_iter()
            .reduce(|a, b| self.exprs.merge(reduction, [a, b], &own))
            .expect("there is a whole chunk")
    }
}

/// Rebuilds a stage, with `replace` giving the replacement, if any, for each expression.
pub fn rewrite(
    graph: &mut Graph,
    id: ValueId,
    mut replace: impl FnMut(&mut Graph, ExprId) -> Option<ExprId>,
) {
    let mut stage = graph.stage(id).clone();
    let (listing, ranges) = (graph.exprs.reachable(&stage.roots()), stage.ranges());
    let mut rebuilt = FxHashMap::default();
    for old in listing {
        let children =
            graph.exprs[old].kind.children().iter().map(|child| rebuilt[child]).collect();
        let new = graph.exprs.with_children(old, children, &ranges);
        rebuilt.insert(old, replace(graph, new).unwrap_or(new));
    }
    stage.body = rebuilt[&stage.body];
    stage.target.iter_mut().for_each(|position| *position = rebuilt[position]);
    graph.values[id.get()].stage = Some(stage);
}
