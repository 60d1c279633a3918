//! Gathers values into groups that one kernel computes, storing the root of each.
//!
//! A group has one set of loop variables: the root's, and then those that its members reduce. Every
//! reader of a member loads it at the same variables, so that load is one expression, whose value
//! the kernel keeps in a register. Only a sweep stores members too: the totals of its rows, where
//! they are needed later, as a tape needs those of a softmax.

use indicial_ir::Function;
use rustc_hash::FxHashSet;

use super::{LEAST_TILED, Planner};
use crate::graph::{
    Action, Dataflow, ExprId, Exprs, Home, Kind, Positions, Primitive, Range, Ranges, Reduction,
    Scan, ValueId, Var, VarSet, ranges_of,
};

/// The most elements that one team of threads writes.
const WIDEST_ROW: usize = 1 << 18;
/// With fewer rows than this, only those of up to `SHORT_ROW` share a kernel with their reductions.
const FEW_ROWS: usize = 64;
const SHORT_ROW: usize = 1 << 16;
/// A GEMM with more terms than this is cheaper stored than computed in each pass.
pub const DEEPEST_SWEPT: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Map,
    /// The members have one value for each row, and a team of threads has the row.
    Rows,
    /// The one member is a GEMM, with a value for each element of the root.
    Gemm,
    /// The first members are GEMMs of which the others reduce each row, as in attention.
    Sweep,
    Scan(Scan, Var),
    Scatter,
    Check(usize),
}

#[derive(Clone)]
pub struct Member {
    pub value: ValueId,
    pub load: ExprId,
    pub vars: VarSet,
    pub reduction: Option<Reduction>,
    pub reduced: VarSet,
    pub body: ExprId,
    /// If it is a tiled GEMM.
    pub matrices: Option<[ExprId; 2]>,
}

impl Member {
    /// If so, terms of 0 on both matrices change nothing.
    pub fn is_sum_of_products(&self, exprs: &Exprs) -> bool {
        let Kind::Apply(Primitive::Function(Function::Mul), factors) = &exprs[self.body].kind
        else {
            return false;
        };
        self.reduction == Some(Reduction::Sum)
            && self.matrices.is_some_and(|[a, b]| factors[..] == [a, b] || factors[..] == [b, a])
    }
}

#[derive(Clone)]
pub struct Group {
    pub root: ValueId,
    pub form: Form,
    pub ranges: Ranges,
    /// Those of the root.
    pub vars: VarSet,
    pub body: ExprId,
    pub target: Positions,
    /// In the order in which they are computed.
    pub members: Vec<Member>,
    /// The members that it stores besides the root.
    pub stored: Vec<ValueId>,
}

impl Group {
    pub fn volume(&self, vars: VarSet) -> usize {
        vars.iter().fold(1, |volume, var| volume.saturating_mul(self.ranges[var].len()))
    }

    /// The GEMMs that a sweep starts with, and its other members.
    pub fn scores(&self) -> (&[Member], &[Member]) {
        let is_swept =
            |own: &&Member| own.matrices.is_some() && !own.vars.without(self.vars).is_empty();
        self.members.split_at(self.members.iter().take_while(is_swept).count())
    }

    fn roots(&self) -> Vec<ExprId> {
        let bodies = self.members.iter().map(|member| member.body);
        bodies.chain(self.target.iter().copied()).chain([self.body]).collect()
    }

    fn holds(&self, id: ValueId) -> bool {
        id == self.root || self.members.iter().any(|member| member.value == id)
    }
}

impl Planner<'_> {
    /// The groups, in the order in which they run.
    pub fn fuse(&mut self) -> Vec<Group> {
        let (flow, mut fused, mut groups) =
            (Dataflow::of(self.graph), FxHashSet::default(), Vec::new());
        for root in self.graph.order.clone().into_iter().rev() {
            if !fused.contains(&root) {
                let group = self.group(root, &flow);
                fused.extend(group.members.iter().map(|member| member.value));
                groups.push(group);
            }
        }
        groups.reverse();
        groups
    }

    fn group(&mut self, root: ValueId, flow: &Dataflow) -> Group {
        let stage = self.graph.stage(root).clone();
        let form = match stage.action {
            Action::Scan(scan, along) => Form::Scan(scan, along),
            Action::Check(fault) => Form::Check(fault),
            Action::Update(..) if !self.is_injective(root) => Form::Scatter,
            _ => Form::Map,
        };
        let (ranges, vars) = (ranges_of(&stage.extents[..stage.kept]), stage.kept_vars());
        let mut alone = Group {
            root,
            form,
            ranges,
            vars,
            body: stage.body,
            target: stage.target,
            members: Vec::new(),
            stored: Vec::new(),
        };
        if form != Form::Map {
            return alone;
        }
        if matches!(stage.action, Action::Reduce(_)) {
            alone.body = self.graph.load(root, alone.target.clone());
            alone =
                self.with_member(&alone, root).expect("a reduction is loaded at its own variables");
        }

        for may_store in [false, true] {
            let swept = self.gather(&alone, flow, may_store, may_sweep);
            if self.is_sweep(&swept) {
                return Group { form: Form::Sweep, ..swept };
            }
        }
        let product = self.gather(&alone, flow, false, |group, new| {
            group.members.is_empty() && new.matrices.is_some() && new.vars == group.vars
        });
        if product.members.iter().any(|member| member.matrices.is_some()) {
            return Group { form: Form::Gemm, ..product };
        }
        let rows = self.gather(&alone, flow, false, may_share_rows);
        if rows.members.iter().any(|member| member.reduction.is_some()) {
            Group { form: Form::Rows, ..rows }
        } else {
            alone
        }
    }

    /// The group, with every value that can join it and that `accepts`, from the last to run.
    /// Unless it `may_store` them, those are values that nothing else needs.
    fn gather(
        &mut self,
        group: &Group,
        flow: &Dataflow,
        may_store: bool,
        accepts: fn(&Group, &Member) -> bool,
    ) -> Group {
        let mut group = group.clone();
        for id in self.graph.order.clone().into_iter().rev() {
            let readers = flow.readers(id);
            if !readers.iter().any(|&reader| group.holds(reader)) {
                continue;
            }
            let mut others = readers.iter().filter(|&&reader| !group.holds(reader)).peekable();
            let is_stored = others.peek().is_some() || self.graph.value(id).home != Home::Temporary;
            let is_free =
                !is_stored || may_store && others.all(|&reader| flow.precedes(group.root, reader));
            if !(is_free
                && self.is_computable_elsewhere(flow, id)
                && self.can_wait(flow, id, group.root))
            {
                continue;
            }
            let Some(mut larger) = self.with_member(&group, id) else { continue };
            if is_stored && larger.members[0].matrices.is_some() {
                continue;
            }
            larger.stored.extend(is_stored.then_some(id));
            let is_in_registers = |input| larger.holds(input) && !larger.stored.contains(&input);
            let buffers = self.buffers(&larger.roots(), is_in_registers);
            if buffers <= self.most_buffers(group.root) && accepts(&group, &larger.members[0]) {
                group = larger;
            }
        }
        group
    }

    /// The group with a new first member, if it loads that in just one way, at distinct, whole
    /// variables.
    fn with_member(&mut self, group: &Group, id: ValueId) -> Option<Group> {
        let (stage, exprs) = (self.graph.stage(id).clone(), &self.graph.exprs);
        let mut loads = exprs
            .reachable(&group.roots())
            .into_iter()
            .filter(|&load| matches!(exprs[load].kind, Kind::Load(value, _) if value == id));
        let load = loads.next().filter(|_| loads.next().is_none())?;
        let (mut names, mut vars) = (vec![None; stage.extents.len()], VarSet::EMPTY);
        for (&own, &position) in stage.target.iter().zip(exprs[load].kind.children()) {
            let Some(own) = exprs.as_var(own) else { continue };
            let var = exprs.as_var(position).filter(|&var| {
                group.ranges[var].len() == stage.extents[own] && !vars.contains(var)
            })?;
            vars.insert(var);
            names[own] = Some(var);
        }

        // Reductions of one length share a variable, so that their loads are the same expressions.
        let (mut group, mut reduced) = (group.clone(), VarSet::EMPTY);
        for own in stage.vars().without(stage.kept_vars()).iter() {
            let (taken, range) = (group.vars | vars | reduced, Range::new(0, stage.extents[own]));
            let known = (0..group.ranges.len())
                .find(|&var| !taken.contains(var) && group.ranges[var] == range);
            let var = known.or_else(|| {
                group.ranges.push(range);
                Some(group.ranges.len() - 1).filter(|&var| var < VarSet::CAPACITY)
            })?;
            reduced.insert(var);
            names[own] = Some(var);
        }
        let (matrices, exprs) = (self.matrices(&stage), &mut self.graph.exprs);
        let values: Positions = names
            .iter()
            .map(|name| match *name {
                Some(var) => exprs.var(var, &group.ranges),
                None => exprs.integer(0),
            })
            .collect();
        let mut renamed = |expr| exprs.substitute(expr, &values, &group.ranges);
        let (body, matrices) =
            (renamed(stage.body), matrices.map(|matrices| matrices.map(&mut renamed)));
        let reduction =
            if let Action::Reduce(reduction) = stage.action { Some(reduction) } else { None };
        group
            .members
            .insert(0, Member { value: id, load, vars, reduction, reduced, body, matrices });
        Some(group)
    }

    fn is_sweep(&self, group: &Group) -> bool {
        let exprs = &self.graph.exprs;
        let (scores @ [first, ..], later @ [.., last]) = group.scores() else { return false };
        let (rows, swept) = (first.vars & group.vars, first.vars.without(group.vars));
        let follows = |matrix: &ExprId| !(exprs[*matrix].vars & swept).is_empty();
        let is_held =
            |matrix: ExprId| self.graph.inputs(&[matrix]).iter().any(|&input| group.holds(input));
        let mut batch = scores
            .iter()
            .flat_map(|own| own.matrices)
            .flatten()
            .filter(follows)
            .fold(VarSet::EMPTY, |vars, matrix| vars | exprs[matrix].vars);
        let columns = group.vars.without(rows);
        let fits_columns = match last.matrices {
            None => columns.is_empty(),
            Some(matrices) => {
                [matrices, [matrices[1], matrices[0]]].into_iter().any(|[weights, values]| {
                    let fits = (exprs[weights].vars & columns).is_empty() && !is_held(values);
                    batch = batch | if fits { exprs[values].vars } else { VarSet::EMPTY };
                    fits && !columns.is_empty()
                        && exprs[last.body].ty == exprs[first.body].ty
                        && last.is_sum_of_products(exprs)
                })
            }
        };
        fits_columns
            && swept.len() == 1
            && scores.iter().all(|own| {
                own.vars == first.vars
                    && exprs[own.body].ty == exprs[first.body].ty
                    && own.matrices.is_some_and(|both| {
                        both.iter().filter(|matrix| follows(matrix)).count() == 1
                            && !both.into_iter().any(is_held)
                    })
                    && group.volume(own.reduced) <= DEEPEST_SWEPT
            })
            && group.volume(rows.without(batch)) >= LEAST_TILED
            && exprs[first.body].ty.is_float()
            && later.iter().all(|member| member.reduction.is_none() || member.reduced == swept)
            && later.iter().all(|member| {
                member.vars == if member.matrices.is_some() { group.vars } else { rows }
            })
    }
}

/// Takes a GEMM for each element, reductions of one row, and then the GEMMs that they reduce.
fn may_sweep(group: &Group, new: &Member) -> bool {
    let leaves_root = |member: &Member| !member.vars.without(group.vars).is_empty();
    let rows =
        group.members.iter().find(|member| member.matrices.is_none()).map(|member| member.vars);
    match new.matrices {
        _ if group.members.iter().any(leaves_root) => {
            new.matrices.is_some() && new.vars == group.members[0].vars
        }
        Some(_) => leaves_root(new) || group.members.is_empty() && new.vars == group.vars,
        None => {
            new.reduction.is_some() && rows.is_none() && !leaves_root(new) || rows == Some(new.vars)
        }
    }
}

fn may_share_rows(group: &Group, new: &Member) -> bool {
    let (rows, columns) = (group.volume(new.vars), group.volume(group.vars.without(new.vars)));
    new.matrices.is_none()
        && new.vars.without(group.vars).is_empty()
        && columns <= if rows < FEW_ROWS { SHORT_ROW } else { WIDEST_ROW }
        && group.members.iter().all(|member| member.vars == new.vars)
}
