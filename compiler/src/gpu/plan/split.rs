//! Cuts stages down to what one kernel can do accurately, in parallel and within a device's limits.

use indicial_ir::{ElementType, Function};
use rustc_hash::FxHashSet;

use super::Planner;
use crate::graph::{
    Action, Affine, Dataflow, ExprId, Positions, Primitive, Range, Scan, Stage, ValueId, VarSet,
    rewrite,
};

/// The most terms of one reduction; a team of threads shares them.
const LONGEST_REDUCTION: usize = 1 << 16;
/// The most terms of one scan, which a single thread may add one after another.
const LONGEST_SCAN: usize = 1 << 10;
/// From this many points, a reduction with too few results to fill a device is split as well.
const SHARED_POINTS: usize = 1 << 22;

impl Planner<'_> {
    /// The `swept` GEMMs are not to be stored.
    pub fn split(&mut self, swept: &FxHashSet<ValueId>) {
        // The stages that it remembers have been rewritten, or dropped.
        self.graph.known.clear();
        let (flow, count) = (Dataflow::of(self.graph), self.graph.values.len());
        let Self { limits, allows_tf32, operands, label, .. } = *self;
        self.graph.rewrite_stages(|graph, id, is_new| {
            let mut own = Planner { graph, limits, allows_tf32, operands, label };
            if !is_new {
                own.detach_matrices(id, |input| {
                    input.get() < count && !swept.contains(&input) && flow.readers(input).len() == 1
                });
            }
            while own.isolate_loop(id)
                || own.limit_buffers(id)
                || own.split_reduction(id)
                || own.split_scan(id)
                || own.sort_for_top(id)
            {}
        });
    }

    /// Gives part of a stage a kernel of its own.
    fn store(&mut self, id: ValueId, part: ExprId) {
        let ranges = self.graph.stage(id).ranges();
        let stored = self.graph.store(&ranges, part, self.graph.value(id).statement);
        rewrite(self.graph, id, |_, expr| (expr == part).then_some(stored));
    }

    /// A matrix that finishes an earlier GEMM becomes that GEMM's epilogue.
    fn detach_matrices(&mut self, id: ValueId, is_lone: impl Fn(ValueId) -> bool) {
        for matrix in self.matrices(self.graph.stage(id)).into_iter().flatten() {
            let finishes = |&input: &ValueId| is_lone(input) && self.is_gemm(input);
            if self.graph.exprs[matrix].cost > 0
                && self.graph.inputs(&[matrix]).iter().any(finishes)
            {
                self.store(id, matrix);
            }
        }
    }

    fn isolate_loop(&mut self, id: ValueId) -> bool {
        let stage = self.graph.stage(id);
        let mut roots = stage.roots();
        if stage.action == Action::Map {
            roots = self.graph.exprs[stage.body].kind.children().into();
        }
        self.looping(&roots).map(|part| self.store(id, part)).is_some()
    }

    fn limit_buffers(&mut self, id: ValueId) -> bool {
        let (stage, most) = (self.graph.stage(id), self.most_buffers(id));
        let buffers = |roots: &[ExprId]| self.buffers(roots, |_| false);
        if buffers(&stage.roots()) <= most {
            return false;
        }
        let saves = |&(count, part): &(usize, ExprId)| {
            let expr = &self.graph.exprs[part];
            let last = self.limits.page_of(expr.ty.element(), stage.volume_of(expr.vars) - 1);
            last + 1 < count && count <= most
        };
        let parts = self.graph.exprs.reachable(&stage.roots()).into_iter();
        let largest = parts.map(|part| (buffers(&[part]), part)).filter(saves).max();
        largest.map(|(_, part)| self.store(id, part)).is_some()
    }

    fn split_reduction(&mut self, id: ValueId) -> bool {
        let stage = self.graph.stage(id);
        if !matches!(stage.action, Action::Reduce(_)) {
            return false;
        }
        let reduced = stage.vars().without(stage.kept_vars());
        if let Some(keys) = self.graph.sparse_keys(stage) {
            // A kernel skips what a row lacks only if it reduces each row by itself.
            let key = (keys & reduced).iter().find(|&key| stage.extents[key] > 1);
            return key.map(|key| self.graph.split_reduction(id, key, 1)).is_some();
        }
        let (results, terms) = (stage.volume_of(stage.kept_vars()), stage.volume_of(reduced));
        let pattern = self.leading_pattern(&[stage.body], &stage.ranges());
        let is_along = pattern.innermost(stage.vars()).is_none_or(|var| reduced.contains(var));
        // A reduction of a GEMM's elements is left whole, so that they need not be stored.
        let is_shared = stage.volume() >= SHARED_POINTS
            && !self.graph.inputs(&[stage.body]).iter().any(|&input| self.is_gemm(input));
        let part = match self.matrices(stage) {
            Some(_) => (results <= 1 << 18).then_some(1 << 11),
            None if is_along => (results < 64).then_some(1 << 13),
            None => (results < 1 << 14).then_some(1 << 8),
        };
        let part = match part.filter(|part| is_shared && terms >= 4 * part) {
            Some(part) => part,
            None if terms > LONGEST_REDUCTION => LONGEST_REDUCTION / 4,
            None => return false,
        };
        let var = pattern.ordered(reduced)[0];
        let chunk = (part / (terms / stage.extents[var])).max(1);
        self.graph.split_reduction(id, var, chunk);
        true
    }

    /// An `argtop` is the start of a whole line in order.
    fn sort_for_top(&mut self, id: ValueId) -> bool {
        let (stage, graph) = (self.graph.stage(id).clone(), &mut *self.graph);
        let (Action::Scan(Scan::Argtop, rank), Some(searched)) =
            (stage.action, stage.reduced_vars().iter().next())
        else {
            return false;
        };
        let (ranges, statement) = (stage.ranges(), graph.value(id).statement);
        let action = Action::Scan(Scan::Argtop, searched);
        let all =
            graph.define(&ranges, action, VarSet::EMPTY, stage.body, ElementType::I64, statement);
        let mut at = graph.exprs.each_var(&ranges);
        at[searched] = at[rank];
        let body = graph.exprs.substitute(all, &at, &ranges);
        graph.values[id.get()].stage =
            Some(Stage::new(&ranges[..stage.kept], Action::Map, body, stage.target));
        true
    }

    /// A long scan is those of its segments, each after the scan of the totals before it.
    fn split_scan(&mut self, id: ValueId) -> bool {
        let mut stage = self.graph.stage(id).clone();
        let Action::Scan(kind, along) = stage.action else { return false };
        let (length, within, longest) =
            (stage.extents[along], stage.extents.len(), LONGEST_SCAN as i64);
        if length <= LONGEST_SCAN || kind.gives_positions() {
            return false;
        }
        let (graph, own) = (&mut self.graph, stage.ranges());
        let (element, statement) = (graph.value(id).element, graph.value(id).statement);
        let primitive = kind.primitive(graph.exprs[stage.body].ty);
        let mut ranges = own.clone();
        ranges[along].end = length.div_ceil(LONGEST_SCAN);
        ranges.push(Range::new(0, LONGEST_SCAN));
        let vars: Positions = (0..=within).map(|var| graph.exprs.var(var, &ranges)).collect();

        // What the last segment sums past the end is never read.
        let mut at = vars.clone();
        let position = Affine::new([(along, longest), (within, 1)], 0);
        let position = graph.exprs.affine(position, &ranges);
        at[along] = graph.exprs.clamped(position, length, &ranges);
        let terms = graph.exprs.substitute(stage.body, &at, &ranges);
        let scan = |var| Action::Scan(kind, var);
        let segments =
            graph.define(&ranges, scan(within), VarSet::EMPTY, terms, element, statement);
        at = vars.clone();
        at[within] = graph.exprs.integer(longest - 1);
        let totals = graph.exprs.substitute(segments, &at, &ranges);
        let totals = graph.define(&ranges, scan(along), VarSet::EMPTY, totals, element, statement);

        let exprs = &mut graph.exprs;
        at = vars;
        let position = at[along];
        at[within] = exprs.apply_to(Function::Rem, position, longest, &own);
        at[along] = exprs.apply_to(Function::Div, position, longest, &own);
        let own_part = exprs.substitute(segments, &at, &own);
        at[along] = exprs.apply_to(Function::Sub, at[along], 1, &own);
        let earlier = exprs.substitute(totals, &at, &own);
        let choices = [
            exprs.apply_to(Function::Ge, position, longest, &own),
            exprs.apply(primitive, &[earlier, own_part], &own),
            own_part,
        ];
        (stage.body, stage.action) = (exprs.apply(Primitive::Select, &choices, &own), Action::Map);
        graph.values[id.get()].stage = Some(stage);
        true
    }
}
