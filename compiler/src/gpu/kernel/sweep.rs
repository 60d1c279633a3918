//! Reductions along the rows of a GEMM that is never stored: attention, and nearest neighbours.
//!
//! A cube has a tile of rows, and sweeps along them computing one tile of the GEMM at a time.
//! A softmax's sums share a sweep with its maximum, as `online` has it. Any other reduction that
//! needs an earlier one's total takes another sweep.

use indicial_ir::Function;

use super::emitter::{Coordinate, Emitter, Point};
use super::online::Online;
use super::space::Space;
use super::team::Team;
use super::tile::{Panel, Sums, Tile};
use crate::gpu::plan::Member;
use crate::gpu::scalar::{self, Number, Parts, is_finite};
use crate::gpu::shader::{PACK, Ty, Val, Variable};
use crate::gpu::tiling::TILE;
use crate::graph::{Affine, Condition, ExprId, Reduction, VarSet};

/// The shared memory that the first GEMM leaves for the second, and for totals.
const SPARE_BYTES: usize = 12 << 10;

struct Sweep<'a, 'k> {
    emitter: &'a Emitter<'k>,
    /// Each GEMM, with its matrices: that of its rows, and that along them.
    scores: Vec<(&'a Member, [ExprId; 2])>,
    rows: &'a Space,
    swept: &'a Space,
    first_row: Val<'k>,
    /// Whether this cube has the first columns of the second GEMM, among those with its rows.
    leads: Val<'k>,
    batch: Point<'k>,
    /// The second GEMM, if there is one, and the matrix of it that comes from the first.
    weighted: Option<(&'a Tile<'a, 'k>, ExprId)>,
}

pub fn write(emitter: &Emitter<'_>) -> (&'static str, usize) {
    let (exprs, group, writing) = (emitter.exprs, emitter.group, emitter.writing());
    let (scores, last) = (&group.members[0], &group.members[group.members.len() - 1]);
    let (row_vars, swept_vars) = (scores.vars & group.vars, scores.vars.without(group.vars));
    let column_vars = group.vars.without(row_vars);
    let ending_in = |vars: VarSet, [a, b]: [ExprId; 2]| {
        if (exprs[a].vars & vars).is_empty() { [a, b] } else { [b, a] }
    };
    let all: Vec<_> = group
        .scores()
        .0
        .iter()
        .map(|own| (own, ending_in(swept_vars, own.matrices.expect("it is a product"))))
        .collect();
    let second = last.matrices.map(|matrices| ending_in(column_vars, matrices));
    let batch_vars = all
        .iter()
        .map(|own| own.1)
        .chain(second)
        .fold(VarSet::EMPTY, |vars, matrices| vars | exprs[matrices[1]].vars)
        & row_vars;

    let batches = emitter.space(batch_vars, &writing);
    let [rows, swept, columns] = [row_vars.without(batch_vars), swept_vars, column_vars]
        .map(|vars| emitter.space(vars, &writing).packed());
    let quadrants = if columns.count > TILE && exprs[scores.body].ty.bytes() == 4 { 2 } else { 1 };
    let (row_tiles, column_tiles) =
        (rows.count.div_ceil(TILE), columns.count.div_ceil(quadrants * TILE));
    let (rest, column_tile) = emitter.builder.cube().divide(column_tiles);
    let (batch, row_tile) = rest.divide(row_tiles);
    let (first_row, batch) = (row_tile * TILE, batches.place(&emitter.origin(), batch));
    let output = second.map(|[weights, values]| {
        let columns = Panel {
            expr: values,
            space: &columns,
            first: column_tile * (quadrants * TILE),
            quadrants,
        };
        (
            Tile::new(
                emitter,
                last,
                [Panel { expr: weights, space: &rows, first: first_row, quadrants: 1 }, columns],
                usize::MAX,
            ),
            weights,
        )
    });
    let weighted = output.as_ref().map(|(tile, weights)| (tile, *weights));
    let (rows, swept, leads) = (&rows, &swept, column_tile.equals(0));
    let sweep = Sweep { emitter, scores: all, rows, swept, first_row, leads, batch, weighted };
    (sweep.write(), batches.count * row_tiles * column_tiles)
}

impl<'a, 'k> Sweep<'a, 'k> {
    /// The tile of one GEMM from this point along the rows.
    fn tile(&self, number: usize, start: Val<'k>) -> Tile<'a, 'k> {
        let (member, [rows, swept]) = self.scores[number];
        let panels = [
            Panel { expr: rows, space: self.rows, first: self.first_row, quadrants: 1 },
            Panel { expr: swept, space: self.swept, first: start, quadrants: 1 },
        ];
        Tile::new(self.emitter, member, panels, SPARE_BYTES)
    }

    /// This thread's points of a tile, by rows, each with its scores.
    fn scored(&self, rows: &[Point<'k>], start: Val<'k>) -> Vec<Vec<Point<'k>>> {
        let mut points: Vec<_> =
            rows.iter().map(|row| self.tile(0, start).points(1, row)).collect();
        for (number, (member, _)) in self.scores.iter().enumerate() {
            let scores = self.tile(number, start).compute(&self.batch).concat();
            points
                .iter_mut()
                .flatten()
                .zip(scores)
                .for_each(|(point, score)| point.known.push((member.load, score)));
        }
        points
    }

    fn write(&self) -> &'static str {
        let (emitter, first) = (self.emitter, self.tile(0, self.emitter.builder.index(0)));
        let mut rows = first.points(0, &self.batch);
        let (online, mut scale) = (Online::find(emitter, self.weighted.map(|own| own.1)), None);
        // The sums of tensor cores are in no order that a thread could scale.
        let is_scaled =
            online.as_ref().is_some_and(|own| own.sums.iter().any(|sum| sum.matrices.is_some()));
        let sums = self
            .weighted
            .map(|(tile, _)| if is_scaled { tile.clear_registers() } else { tile.clear() });
        let (mut waiting, mut done): (Vec<&Member>, Vec<ExprId>) = (Vec::new(), Vec::new());
        for member in emitter.group.scores().1 {
            let needed = emitter.exprs.reachable(&[member.body]);
            if waiting.iter().any(|earlier| needed.contains(&earlier.load)) {
                let online = online
                    .as_ref()
                    .filter(|own| waiting.len() == 1 && waiting[0].load == own.maximum.load);
                waiting.extend(online.iter().flat_map(|own| &own.sums));
                scale = scale.or(online.and_then(|own| own.scale));
                self.pass(&waiting, online, &mut rows, sums.as_ref());
                done.extend(waiting.drain(..).map(|own| own.load));
            }
            if member.reduction.is_some() {
                waiting.extend(Some(member).filter(|own| !done.contains(&own.load)));
                continue;
            }
            for row in &mut rows {
                let value = emitter.evaluate(row, member.body);
                row.known.push((member.load, value));
            }
        }
        if !waiting.is_empty() {
            self.pass(&waiting, None, &mut rows, sums.as_ref());
        }
        if !emitter.group.stored.is_empty() {
            let is_writer = self.leads & first.team.member.equals(0);
            emitter
                .builder
                .when(is_writer, || rows.iter().for_each(|row| emitter.store_members(row)));
        }
        match self.weighted.zip(sums) {
            Some(((tile, _), sums)) => {
                let mut totals = tile.totals(&sums);
                for (row, totals) in rows.iter().zip(&mut totals) {
                    if let Some(scale) = scale.map(|own| emitter.evaluate(row, own).re) {
                        totals.iter_mut().for_each(|total| total.re = total.re * scale);
                    }
                }
                tile.write(&rows, totals);
            }
            None => emitter.builder.when(first.team.member.equals(0), || emitter.write(&rows)),
        }
        first.name("sweep", "sweep_on_tensor_cores")
    }

    /// Takes a tile into the maximum of a row, and gives the new shift, and what it does to a sum.
    fn raise(
        &self,
        (member, greatest): (&Member, Parts<Variable<'k>>),
        row: &[Point<'k>],
        team: &Team<'k>,
    ) -> (Val<'k>, impl Fn(Variable<'k>) + use<'k>) {
        let (emitter, before) = (self.emitter, greatest.get());
        let own = row.iter().fold(before, |total, point| emitter.accumulate(member, total, point));
        let after = team.total(Reduction::Max, emitter.exprs[member.body].ty, own);
        greatest.set(after);
        let [old, new] = [before.re, after.re].map(|own| is_finite(own).choose(own, 0));
        let factor = scalar::apply(
            Function::Exp.into(),
            emitter.exprs[member.body].ty,
            &[Number::real(old - new)],
            false,
        )
        .re;
        // While all is masked the sum is 0, and the factor may be infinite.
        (new, move |sum: Variable<'k>| {
            sum.set(sum.get().equals(0).choose(sum.get(), sum.get() * factor))
        })
    }

    /// Computes these reductions, and adds their totals to what `rows` know. If they are `online`,
    /// the first is their maximum.
    fn pass(
        &self,
        members: &[&Member],
        online: Option<&Online<'_>>,
        rows: &mut [Point<'k>],
        sums: Option<&Sums<'k>>,
    ) {
        let (emitter, builder) = (self.emitter, self.emitter.builder);
        let sums = sums.filter(|_| members.iter().any(|member| member.matrices.is_some()));
        let reductions = members.iter().filter(|member| member.matrices.is_none());
        let reductions: Vec<_> = reductions
            .map(|&member| (member, [0; PACK].map(|_| emitter.identity(member).variable())))
            .collect();
        let team = self.tile(0, builder.index(0)).team;
        let steps = self.swept.count.div_ceil(TILE);
        builder.count(builder.size(steps), steps, |step| {
            builder.when(self.may_matter(members, step * TILE), || {
                let mut points = self.scored(rows, step * TILE);
                let (maximum, plain) = reductions.split_at(usize::from(online.is_some()));
                for (online, (member, greatest)) in online.into_iter().zip(maximum) {
                    for (n, row) in points.iter_mut().enumerate() {
                        let (value, scale) = self.raise((member, greatest[n]), row, &team);
                        let known = online
                            .scale
                            .map(|own| (own, value.like(1)))
                            .into_iter()
                            .chain([(online.shift, value)]);
                        row.iter_mut().for_each(|point| {
                            point
                                .known
                                .extend(known.clone().map(|(expr, own)| (expr, Number::real(own))))
                        });
                        plain.iter().for_each(|(_, totals)| scale(totals[n].re));
                        if let Some(Sums::Registers(sums)) = sums {
                            sums.chunks(sums.len() / PACK)
                                .nth(n)
                                .into_iter()
                                .flatten()
                                .for_each(|sum| scale(sum.re));
                        }
                    }
                }
                for (member, totals) in plain {
                    for (total, row) in totals.iter().zip(&points) {
                        total.set(row.iter().fold(total.get(), |total, point| {
                            emitter.accumulate(member, total, point)
                        }));
                    }
                }
                if let Some(sums) = sums {
                    self.weigh(&points, sums, step * TILE);
                }
            });
        });

        for (member, totals) in reductions {
            let (reduction, compute) =
                (member.reduction.expect("it is a reduction"), emitter.exprs[member.body].ty);
            rows.iter_mut().zip(totals).for_each(|(row, total)| {
                row.known.push((member.load, team.total(reduction, compute, total.get())))
            });
        }
    }

    /// Adds one tile's terms to the second GEMM, whose A is staged from registers.
    fn weigh(&self, points: &[Vec<Point<'k>>], sums: &Sums<'k>, start: Val<'k>) {
        let (builder, (tile, weights)) =
            (self.emitter.builder, self.weighted.expect("there are sums"));
        let weight = |point| tile.padded(self.emitter.evaluate(point, weights), point);
        let weights: Vec<Vec<_>> =
            points.iter().map(|row| row.iter().map(weight).collect()).collect();
        let (depth, buffer) = (tile.step(), builder.index(0));
        let on_cores =
            (tile.is_on_cores() && matches!(sums, Sums::Registers(_))).then(|| tile.clear());
        let (own_part, first_term) = (tile.team.member * PACK).split(depth);
        builder.count(builder.index(TILE / depth), TILE / depth, |part| {
            builder.when(part.equals(own_part), || {
                for (row, weights) in weights.iter().enumerate() {
                    for (term, &weight) in weights.iter().enumerate() {
                        let at = [(first_term, term), (tile.team.number * PACK, row)]
                            .map(|(first, lane)| Coordinate { first, lane: Some(lane) });
                        tile.stage_one(0, buffer, at, weight);
                    }
                }
            });
            tile.stage(1, buffer, tile.fetch(1, &self.batch, start + part * depth));
            builder.barrier();
            tile.multiply(on_cores.as_ref().unwrap_or(sums), buffer, start + part * depth);
            builder.barrier();
        });
        if let (Some(own), Sums::Registers(sums)) = (on_cores, sums) {
            sums.iter()
                .zip(tile.totals(&own).concat())
                .for_each(|(sum, part)| sum.re.set(sum.re.get() + part.re));
        }
    }

    /// False for a tile in which an index condition masks every term of these reductions.
    fn may_matter(&self, members: &[&Member], start: Val<'k>) -> Val<'k> {
        let (emitter, exprs) = (self.emitter, self.emitter.exprs);
        let masks = |condition: &Condition| {
            members.iter().all(|member| {
                let identity =
                    member.reduction.map(|reduction| reduction.identity(exprs[member.body].ty));
                exprs.outside(
                    member.body,
                    member.reduction.is_some_and(|own| own.is_search()),
                    condition,
                    |_| None,
                ) == identity
            })
        };
        let corner = |condition: &Affine| {
            let mut corner = self.batch.clone();
            for (space, first) in [(self.rows, self.first_row), (self.swept, start)] {
                let rises = condition
                    .terms
                    .iter()
                    .any(|&(var, step)| space.only_var() == Some(var) && step > 0);
                if space.only_var().is_some() {
                    corner = space.place(&corner, first + if rises { TILE - 1 } else { 0 });
                }
            }
            condition.vars().iter().all(|var| corner.coordinates[var].is_some()).then_some(corner)
        };
        let conditions = exprs.conditions(members[0].body, |_| None).into_iter().filter(masks);
        let greatest = conditions.filter_map(|condition| {
            // A table may have one entry for the whole tile.
            let is_fixed = condition.keys().iter().all(|key| self.batch.coordinates[key].is_some());
            let corner = corner(&condition.affine).filter(|_| is_fixed)?;
            Some(emitter.margin(&corner, &condition, members[0].body))
        });
        greatest.fold(emitter.builder.constant(Ty::Bool, 1), |all, greatest| all & greatest.ge(0))
    }
}
