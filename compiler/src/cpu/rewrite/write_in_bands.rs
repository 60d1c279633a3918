//! Has a stencil that overwrites its own input do so one band of rows at a time.
//!
//! As written, all the new elements go to a temporary and are then copied back. Only the *seams*, the
//! few rows between bands that both read, must wait so. The rest of a band stays in cache meanwhile.

use crate::cpu::Target;
use crate::cpu::cost::CostModel;
use crate::graph::{
    Action, Affine, Dataflow, ExprId, Graph, Home, Kind, Positions, Range, Ranges, Stage, ValueId,
    Var, VarSet,
};

/// A band is at least this many times as high as a seam.
const LEAST_SEAMS: usize = 8;

/// An update whose body loads `new`, which is computed from the rows near those that it replaces.
struct Stencil {
    new: ValueId,
    load: ExprId,
    /// It counts the rows.
    var: Var,
    seam: usize,
    band: usize,
}

pub fn write_in_bands(mut graph: Graph, target: &Target) -> Graph {
    let cost = CostModel::new(&graph, target);
    let is_large = |pair: &&[ValueId]| {
        graph.storage(pair[1]) != pair[1] && graph.bytes(pair[0]) >= cost.streamed_bytes()
    };
    let pairs: Vec<_> =
        graph.order.windows(2).filter(is_large).map(|pair| (pair[0], pair[1])).collect();
    if pairs.is_empty() {
        return graph;
    }
    let flow = Dataflow::of(&graph);
    let lone = pairs
        .into_iter()
        .filter(|&(new, update)| flow.readers(new) == [update] && !flow.is_updated(new));
    let stencils: Vec<_> =
        lone.filter_map(|(new, update)| Some((update, stencil(&cost, new, update)?))).collect();
    graph.order.retain(|id| stencils.iter().all(|own| own.1.new != *id));
    graph.expand_stages(|graph, id| {
        stencils.iter().filter(|own| own.0 == id).for_each(|own| cut(graph, id, &own.1))
    });
    graph
}

fn stencil(cost: &CostModel<'_>, new: ValueId, update: ValueId) -> Option<Stencil> {
    let (graph, exprs) = (cost.graph, &cost.graph.exprs);
    let (map, stage) = (graph.stage(new), graph.stage(update));
    let Action::Update(base, _) = stage.action else { return None };
    let is_new = |id: &ExprId| matches!(exprs[*id].kind, Kind::Load(value, _) if value == new);
    let loads: Vec<_> = exprs.reachable(&stage.roots()).into_iter().filter(is_new).collect();
    let is_alike = map.action == Action::Map
        && map.ranges() == stage.ranges()
        && matches!(loads[..], [load] if exprs[load].kind.children() == &map.target[..])
        && stage.counted.is_empty()
        && stage.extents.len() < VarSet::CAPACITY
        && graph.independent_vars(&stage.target, &stage.ranges()) == stage.vars()
        && graph.value(new).home == Home::Temporary
        && graph.loads(&stage.roots()).all(|(value, at)| value != base || *at == stage.target);
    let written = cost.writes(update);
    let var = stage
        .vars()
        .iter()
        .filter(|_| is_alike)
        .max_by_key(|&var| written.strides[var].unsigned_abs())?;
    let row = |at: ExprId| {
        exprs.as_affine(at).filter(|own| own.terms[..] == [(var, 1)] && own.shift.is_none())
    };
    let axis = stage.target.iter().position(|&at| row(at).is_some())?;
    let reaches = graph.loads(&[map.body]).filter(|load| load.0 == base).map(|(_, at)| {
        let own = row(at[axis])
            .filter(|own| own.is_within(graph.value(base).shape[axis], &stage.ranges()))?;
        Some(own.offset.abs_diff(row(stage.target[axis])?.offset) as usize)
    });
    let seam = reaches.collect::<Option<Vec<_>>>()?.into_iter().max()?;
    let rows = stage.extents[var];
    let most = (cost.tile_bytes(false) / (graph.bytes(new) / rows)).max(LEAST_SEAMS * seam).max(2);
    // The rows after the last whole band wait as the seams do.
    let band = (most - most / 4..=most).min_by_key(|&band| (rows / band) * seam + rows % band)?;
    (rows / band >= 2 * cost.target.threads).then_some(Stencil {
        new,
        load: loads[0],
        var,
        seam,
        band,
    })
}

fn cut(graph: &mut Graph, id: ValueId, &Stencil { new, load, var, seam, band }: &Stencil) {
    let (stage, value) = (graph.stage(id).clone(), graph.value(new).clone());
    let Action::Update(mut base, operator) = stage.action else { unreachable!("it is a write") };
    let (bands, rest, first) = (stage.extents[var] / band, stage.extents[var] % band, base);
    // Variable 0 counts the bands. All the new elements come before any write.
    let parts = [(1, rest, bands * band), (bands, seam, 0), (bands, band - seam, seam)];
    let parts = parts.into_iter().filter(|part| part.1 > 0).map(|(count, rows, start)| {
        let mut ranges: Ranges = [Range::new(0, count)].into_iter().chain(stage.ranges()).collect();
        ranges[var + 1].end = rows;
        let mut values: Positions = graph.exprs.each_var(&ranges)[1..].into();
        values[var] = graph
            .exprs
            .affine(Affine::new([(0, band as i64), (var + 1, 1)], start as i64), &ranges);
        let mut moved = |root| graph.exprs.substitute(root, &values, &ranges);
        let target: Positions = stage.target.iter().map(|&at| moved(at)).collect();
        let [body, load, computed] =
            [stage.body, load, value.stage.as_ref().expect("it is a map").body].map(moved);
        let stored = graph.store_as(&ranges, computed, value.element, value.statement);
        let body = graph.exprs.rebuilt(body, &ranges, |_, own| (own == load).then_some(stored));
        (ranges, stored, body, target)
    });
    let mut parts: Vec<_> = parts.collect();
    if let Some(Kind::Load(inner, _)) = parts.last().map(|part| &graph.exprs[part.1].kind) {
        graph.bands.insert(*inner);
    }
    while let Some((ranges, _, body, target)) = parts.pop() {
        let old = graph.load(first, target.clone());
        let current = graph.load(base, target.clone());
        let body = graph.exprs.rebuilt(body, &ranges, |_, own| (own == old).then_some(current));
        let write = Stage::new(&ranges, Action::Update(base, operator), body, target);
        match parts.is_empty() {
            true => graph.values[id.get()].stage = Some(write),
            false => base = graph.updated(write, value.statement),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Case;

    #[test]
    fn a_large_stencil_in_place_stores_only_its_seams() {
        let source =
            "u[i in 1..-1, j in 1..-1] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1];";
        let scratch = Case::new(source, "u: f32 4096 1024").report().scratch_bytes;
        assert!(scratch < 4096 * 1024 * 4 / 8, "{scratch}");
    }
}
