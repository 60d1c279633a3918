//! What every planner asks of stages: which are needed, which are products, and how to split or
//! rewrite one.

use indicial_ir::TensorId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    Action, Affine, ExprId, Fold, Graph, Home, Kind, Positions, Range, Ranges, Stage, ValueId,
    VarSet, ranges_of,
};

impl Graph {
    /// The computed values that a result, a written operand or a check needs, in order.
    pub fn live(&self) -> SmallVec<[ValueId; 16]> {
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
        self.ids().filter(|id| is_live[id.get()] && self.value(*id).stage.is_some()).collect()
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
            (Action::Fold(Fold::Sum), _) => zero.is_some(),
            (Action::Update(base, None), Kind::Load(value, at)) => {
                *value == base && *at == stage.target
            }
            (Action::Update(_, Some(operator)), _) => zero
                .is_some_and(|zero| Some(zero.to_bits()) == operator.idle_term().map(f64::to_bits)),
            _ => false,
        };
        is_idle.then_some((flag, body))
    }

    /// The two sides of a fold whose body combines a function of (rows, depth) with one of
    /// (depth, lanes), as a matrix product, a convolution or a distance does.
    pub fn product_sides(&self, stage: &Stage) -> Option<[ExprId; 2]> {
        let (exprs, all) = (&self.exprs, stage.vars());
        if !matches!(stage.action, Action::Fold(_))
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
        let sides = [leaves.next()?, leaves.next()?];
        let [a, b] = sides.map(|side| exprs[side].vars);
        let is_kept = |vars: VarSet| !vars.is_empty() && vars.without(stage.kept_vars()).is_empty();
        let is_uniform = sides.iter().all(|&side| exprs[side].lane == exprs[stage.body].lane);
        (leaves.next().is_none()
            && is_kept(a.without(b))
            && is_kept(b.without(a))
            && is_uniform
            && all != stage.kept_vars())
        .then_some(sides)
    }

    /// Makes a fold two levels deep, the first over `chunk` values of `var` at a time.
    pub fn split_fold(&mut self, id: ValueId, var: usize, chunk: usize) {
        let stage = self.stage(id).clone();
        let Action::Fold(fold) = stage.action else { unreachable!("only a fold is split") };
        let body = self.fold_in_chunks(&stage, fold, var, chunk, self.value(id).statement);
        self.values[id.get()].stage = Some(match &self.exprs[body].kind {
            Kind::Load(last, at) if *at == stage.target => self.stage(*last).clone(),
            _ => Stage {
                extents: stage.extents[..stage.kept].into(),
                action: Action::Map,
                body,
                ..stage
            },
        });
    }

    /// The fold of the folds of whole chunks of `var`, combined with the fold of the rest.
    fn fold_in_chunks(
        &mut self,
        stage: &Stage,
        fold: Fold,
        var: usize,
        chunk: usize,
        statement: TensorId,
    ) -> ExprId {
        let own = ranges_of(&stage.extents);
        let (whole, rest) = (stage.extents[var] / chunk, stage.extents[var] % chunk);
        let mut parts: SmallVec<[ExprId; 2]> = SmallVec::new();
        for (count, length, offset) in
            [(whole, chunk, 0), (1, rest, whole * chunk)].into_iter().filter(|part| part.1 > 0)
        {
            // Variable 0 counts the chunks, so that it is the outermost axis of their results.
            let mut ranges: Ranges =
                std::iter::once(Range::new(0, count)).chain(own.iter().copied()).collect();
            ranges[var + 1].end = length;
            let mut values: Positions =
                (1..ranges.len()).map(|var| self.exprs.var(var, &ranges)).collect();
            let position =
                Affine { terms: [(0, chunk as i64), (var + 1, 1)].into(), offset: offset as i64 };
            values[var] = self.exprs.affine(position, &ranges);
            let mut part = self.exprs.substitute(stage.body, &values, &ranges);
            for level in [stage.kept + 1..ranges.len(), 0..1] {
                let folded: VarSet = level.filter(|&var| ranges[var].len() > 1).collect();
                part = if folded.is_empty() {
                    part
                } else {
                    self.fold(&ranges, fold, folded, part, statement)
                };
            }
            let back: Positions = std::iter::once(0)
                .chain(0..own.len())
                .map(|var| self.exprs.var(var, &own))
                .collect();
            parts.push(self.exprs.substitute(part, &back, &own));
        }
        let primitive = fold.primitive(self.exprs[stage.body].lane);
        parts
            .into_iter()
            .reduce(|a, b| self.exprs.apply(primitive, &[a, b], &own))
            .expect("there is a whole chunk")
    }
}

/// Rebuilds a stage, with `replace` giving the replacement, if any, for each expression.
pub(crate) fn rewrite(
    graph: &mut Graph,
    id: ValueId,
    mut replace: impl FnMut(&mut Graph, ExprId) -> Option<ExprId>,
) {
    let mut stage = graph.stage(id).clone();
    let (listing, ranges) = (graph.exprs.reachable(&stage.roots()), ranges_of(&stage.extents));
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
