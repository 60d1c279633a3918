//! A loop whose steps work element by element, as those of a filter or a tridiagonal solver do.
//!
//! Each *lane* of such a loop depends on no other, so one kernel can take all its steps, and hold in
//! registers what each leaves for the next.

use rustc_hash::FxHashMap;

use super::{
    Action, Affine, ComputeType, ExprId, Graph, Home, Kind, Positions, Primitive, Range, Ranges,
    ValueId, Var,
};

/// How many steps back a value may come from, and the most terms of a reduction in a step.
const LONGEST_LAG: i64 = 8;
const MOST_TERMS: usize = 16;
/// These bound the size of the kernel.
const MOST_WRITES: usize = 8;
const MOST_EXPRESSIONS: usize = 1024;

pub struct Recurrence {
    /// The last variable counts the steps in the order in which they run.
    pub ranges: Ranges,
    /// No two meet. Their bodies read memory as it is at the start of the step.
    pub writes: Vec<Write>,
    pub carried: Vec<Carried>,
}

pub struct Write {
    pub value: ValueId,
    pub target: Positions,
    pub body: ExprId,
}

/// A load that gives what `next` did one step before.
pub struct Carried {
    pub load: ExprId,
    pub next: ExprId,
    /// The write of the same element, if that is the same at every step, so that only the last matters.
    pub write: Option<usize>,
}

/// How an element is related to one that each step writes.
#[derive(Clone, Copy, PartialEq)]
enum Relation {
    /// It is the one that was written so many steps before.
    Lags(i64),
    Apart,
}

struct Search<'a> {
    graph: &'a mut Graph,
    lanes: Ranges,
    /// The parameter that is the loop's counter, and how that moves from step to step.
    parameter: Option<usize>,
    direction: i64,
    resolved: FxHashMap<ExprId, ExprId>,
}

impl Recurrence {
    pub fn step(&self) -> Var {
        self.ranges.len() - 1
    }

    pub fn steps(&self) -> usize {
        self.ranges[self.step()].len()
    }

    pub fn lanes(&self) -> usize {
        self.ranges[..self.step()].iter().map(|range| range.len()).product()
    }
}

impl Graph {
    /// All the `steps` of a loop at once, if this graph is one step and works element by element.
    pub fn recurrence(
        &mut self,
        counter: usize,
        steps: usize,
        descends: bool,
    ) -> Option<Recurrence> {
        let is_update =
            |id: &ValueId| matches!(self.value(self.storage(*id)).home, Home::Operand(_));
        let updates: Vec<_> = self.order.iter().copied().filter(is_update).collect();
        let lanes = self.stage(*updates.first()?).ranges();
        let is_elementwise = |&id: &ValueId| {
            let stage = self.stage(id);
            stage.ranges() == lanes
                && self.independent_vars(&stage.target, &lanes) == stage.vars()
                && self.exprs[stage.body].ty != ComputeType::Bool
        };
        let is_mixed = |own: &Affine| own.vars().contains(counter) && own.as_var().is_none();
        if steps < 2
            || !self.faults.is_empty()
            || !updates.iter().all(is_elementwise)
            || self.steps.iter().any(is_mixed)
        {
            return None;
        }
        let parameter = self.steps.iter().position(|own| own.as_var() == Some(counter));
        let direction = if descends { -1 } else { 1 };
        let mut search =
            Search { graph: self, lanes, parameter, direction, resolved: FxHashMap::default() };
        let writes = search.writes(&updates).filter(|writes| writes.len() <= MOST_WRITES)?;
        let carried = search.carried(&writes)?;
        Some(search.over_steps(steps, writes, carried))
    }
}

impl Search<'_> {
    /// The last value that a step gives to each element.
    fn writes(&mut self, updates: &[ValueId]) -> Option<Vec<Write>> {
        let mut all = Vec::<Write>::new();
        for &id in updates {
            let (value, target) = (self.graph.storage(id), self.graph.stage(id).target.clone());
            self.relation(value, &target, &target)?;
            for other in all.iter().filter(|other| other.value == value && other.target != target) {
                (self.relation(value, &target, &other.target)? == Relation::Apart).then_some(())?;
            }
            all.retain(|other| (other.value, &other.target) != (value, &target));
            all.push(Write { value, target, body: self.written(id)? });
        }
        Some(all)
    }

    /// What an update leaves at its target.
    fn written(&mut self, id: ValueId) -> Option<ExprId> {
        let (stage, element) = (self.graph.stage(id).clone(), self.graph.value(id).element);
        let mut body = stage.body;
        if let Action::Update(base, Some(operator)) = stage.action {
            let old = self.graph.load(base, stage.target);
            body = self.graph.exprs.apply(operator, &[old, body], &self.lanes);
            if element.bytes() < ComputeType::of(element).bytes() {
                body = self.graph.exprs.apply(Primitive::Narrow(element), &[body], &self.lanes);
            }
        }
        self.resolve(body)
    }

    /// An expression that loads only what was there at the start of the step.
    fn resolve(&mut self, id: ExprId) -> Option<ExprId> {
        if let Some(&known) = self.resolved.get(&id) {
            return Some(known);
        }
        let kind = self.graph.exprs[id].kind.clone();
        let children =
            kind.children().iter().map(|&child| self.resolve(child)).collect::<Option<_>>()?;
        let resolved = match kind {
            Kind::Load(value, _) => self.element(value, children)?,
            _ => self.graph.exprs.with_children(id, children, &self.lanes),
        };
        self.resolved.insert(id, resolved);
        (self.resolved.len() <= MOST_EXPRESSIONS).then_some(resolved)
    }

    fn element(&mut self, value: ValueId, at: Positions) -> Option<ExprId> {
        let Some(stage) = self.graph.value(value).stage.clone() else {
            let is_given = matches!(self.graph.value(value).home, Home::Operand(_));
            return is_given.then(|| self.graph.load(value, at));
        };
        let body = match stage.action {
            Action::Update(base, _)
                if matches!(self.graph.value(self.graph.storage(value)).home, Home::Operand(_)) =>
            {
                return match self.relation(value, &at, &stage.target)? {
                    Relation::Lags(0) => self.written(value),
                    _ => self.element(base, at),
                };
            }
            Action::Map => stage.body,
            Action::Reduce(reduction)
                if !reduction.is_search()
                    && stage.volume_of(stage.reduced_vars()) <= MOST_TERMS =>
            {
                self.graph.exprs.unrolled(
                    reduction,
                    stage.reduced_vars(),
                    stage.body,
                    &stage.ranges(),
                )
            }
            _ => return None,
        };
        let mut values: Positions =
            smallvec::smallvec![self.graph.exprs.integer(0); stage.extents.len()];
        for (&own, position) in stage
            .target
            .iter()
            .zip(at)
            .filter(|own| !self.graph.exprs[*own.0].vars.is_empty())
            .collect::<Vec<_>>()
        {
            let var = self.graph.exprs.as_var(own)?;
            values[var] = self.graph.exprs.clamped(position, stage.extents[var], &self.lanes);
        }
        let inlined = self.graph.exprs.substitute(body, &values, &self.lanes);
        self.resolve(inlined)
    }

    /// How far a position moves from one step to the next.
    fn pace(&self, position: &Affine) -> i64 {
        position
            .shift
            .filter(|own| Some(own.parameter) == self.parameter)
            .map_or(0, |own| own.step * self.direction)
    }

    /// None if the element `at` could be another lane's.
    fn relation(&self, value: ValueId, at: &[ExprId], target: &[ExprId]) -> Option<Relation> {
        let (exprs, mut lag, mut is_known) = (&self.graph.exprs, None, true);
        for ((&own, &written), &length) in at.iter().zip(target).zip(&self.graph.value(value).shape)
        {
            let [own, written] = [own, written]
                .map(|id| exprs.as_affine(id).filter(|own| own.is_within(length, &self.lanes)));
            let (own, written) = (own?, written?);
            let [(least, greatest), (first, last)] =
                [own, written].map(|own| own.interval(&self.lanes));
            let (gap, pace) = (written.offset - own.offset, self.pace(written));
            let is_alike = (&own.terms, own.shift) == (&written.terms, written.shift);
            if greatest < first || last < least {
                return Some(Relation::Apart);
            } else if !is_alike || !own.terms.is_empty() && (gap != 0 || pace != 0) {
                is_known = false;
            } else if pace == 0 && gap != 0
                || pace != 0 && (gap % pace != 0 || *lag.get_or_insert(gap / pace) != gap / pace)
            {
                return Some(Relation::Apart);
            }
        }
        is_known.then(|| Relation::Lags(lag.unwrap_or(0)))
    }

    /// The loads of what earlier steps wrote.
    fn carried(&mut self, writes: &[Write]) -> Option<Vec<Carried>> {
        let bodies: Vec<_> = writes.iter().map(|write| write.body).collect();
        let (mut open, mut all) = (self.graph.exprs.reachable(&bodies), Vec::<Carried>::new());
        while let Some(load) = open.pop() {
            let Kind::Load(value, at) = self.graph.exprs[load].kind.clone() else { continue };
            for (number, write) in writes.iter().enumerate().filter(|own| own.1.value == value) {
                let moves = at
                    .iter()
                    .filter_map(|&own| self.graph.exprs.as_affine(own))
                    .any(|own| self.pace(own) != 0);
                let (next, write) = match self.relation(value, &at, &write.target)? {
                    _ if all.iter().any(|known| known.load == load) => continue,
                    Relation::Lags(0) if !moves => (write.body, Some(number)),
                    Relation::Apart | Relation::Lags(..=0) => continue,
                    Relation::Lags(1) => (write.body, None),
                    Relation::Lags(2..=LONGEST_LAG) => {
                        let later = at.iter().map(|&own| self.one_step_later(own)).collect();
                        open.push(self.graph.load(value, later));
                        (open[open.len() - 1], None)
                    }
                    Relation::Lags(_) => return None,
                };
                all.push(Carried { load, next, write });
            }
        }
        Some(all)
    }

    fn one_step_later(&mut self, position: ExprId) -> ExprId {
        let own = self.graph.exprs.as_affine(position).expect("it has a lag").clone();
        self.graph.exprs.affine(Affine { offset: own.offset + self.pace(&own), ..own }, &self.lanes)
    }

    /// Makes a variable of the parameter.
    fn over_steps(
        self,
        steps: usize,
        mut writes: Vec<Write>,
        mut carried: Vec<Carried>,
    ) -> Recurrence {
        let (step, mut ranges) = (self.lanes.len(), self.lanes);
        ranges.push(Range::new(0, steps));
        let counter = Affine::new(
            [(step, self.direction)],
            if self.direction < 0 { steps as i64 - 1 } else { 0 },
        );
        let counted = |own: &Affine| {
            let shift = own.shift.filter(|shift| Some(shift.parameter) == self.parameter)?;
            Affine { shift: None, ..own.clone() }.plus(shift.step, &counter)
        };
        let roots = writes.iter_mut().flat_map(|own| own.target.iter_mut().chain([&mut own.body]));
        for root in roots.chain(carried.iter_mut().flat_map(|own| [&mut own.load, &mut own.next])) {
            *root = self.graph.exprs.rebuilt(*root, &ranges, |exprs, id| match &exprs[id].kind {
                Kind::Affine(own) => Some(exprs.affine(counted(own)?, &ranges)),
                Kind::NonNegative(own) => Some(exprs.non_negative(counted(own)?, &ranges)),
                _ => None,
            });
        }
        Recurrence { ranges, writes, carried }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn steps_are_one_kernel_if_they_look_back_a_short_way_in_their_own_lane() {
        let is_one = |read: &str| {
            let source = format!("for t in 20.. {{ y[c, t] += {read}; }}");
            !Case::new(&source, "y: f32 4 100").routine().contains("for `t`")
        };
        let reads = ["y[c, t - 1]", "y[c, t - 8]", "y[c, t - 20]", "y[rev(c), t - 1]"];
        assert_eq!(reads.map(is_one), [true, true, false, false]);
    }
}
