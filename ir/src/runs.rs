//! Writes out each `..` of a block, once the ranks of its operands are known.
//!
//! Until then a *run* of axes is one position, whose index has the size [`Size::Run`].

use crate::{
    Block, Builder, Coordinate, Function, Index, IndexId, Literal, Node, NodeId, Op, Position,
    Rule, Size, SizeId, Source, Tensor, limits, unmerged,
};

/// For each old index, those that stand for it, and whether it was a run.
struct Expansion(Vec<(Vec<IndexId>, bool)>);

impl Block {
    /// Whether it must go through [`Self::with_ranks`] before it can run.
    pub fn has_runs(&self) -> bool {
        self.operands.iter().any(|operand| operand.run.is_some())
    }

    /// The same block for operands of these ranks, or why they do not suit it.
    pub fn with_ranks(&self, ranks: &[usize]) -> Result<Self, String> {
        let mut lengths = Vec::new();
        for (operand, &rank) in self.operands.iter().zip(ranks) {
            let (name, fixed) = (&operand.name, operand.rank.saturating_sub(1));
            if operand.run.is_some() && !(fixed..=limits::RANK).contains(&rank) {
                let positions = if fixed == 1 { "position" } else { "positions" };
                return Err(match rank < fixed {
                    true => format!(
                        "`{name}` has rank {rank} but is given `..` and {fixed} more {positions}"
                    ),
                    false => format!(
                        "`{name}` has rank {rank}, but a block takes at most {}",
                        limits::RANK
                    ),
                });
            }
            lengths.push(if operand.run.is_some() { rank - fixed } else { 1 });
        }

        let mut builder = Builder::resume(self.clone());
        let axes = |operand: usize| {
            let (first, length) =
                (self.operands[operand].run.expect("it has a run"), lengths[operand]);
            (first..first + length).map(move |axis| Size::Axis(operand, axis))
        };
        let rebuilt = builder.rebuild_sizes(|sizes, step| match step {
            Size::Axis(operand, axis)
                if self.operands[operand].run.is_some_and(|run| run < axis) =>
            {
                sizes.step(Size::Axis(operand, axis + lengths[operand] - 1))
            }
            Size::Run(operand) => {
                let each: Vec<_> = axes(operand).map(|axis| sizes.step(axis)).collect();
                sizes.product(each)
            }
            _ => sizes.step(step),
        });
        rebuilt.expect("a finished block's sizes are in order");
        let runs = self.sizes.steps.iter().map(|step| match *step {
            Size::Run(operand) => {
                Some(axes(operand).map(|axis| builder.sizes.step(axis)).collect())
            }
            _ => None,
        });
        let runs: Vec<Option<Vec<SizeId>>> = runs.collect();

        let rebuilt = std::mem::take(builder.rules_mut());
        for (old, new) in self.sizes.rules.iter().zip(rebuilt) {
            let rules = expand_rule(old, new, &runs)?;
            builder.rules_mut().extend(rules);
        }
        let expansion = Expansion::new(self, &mut builder.block, &runs);
        expansion.apply(&mut builder);
        for (operand, &rank) in builder.block.operands.iter_mut().zip(ranks) {
            operand.rank = operand.run.take().map_or(operand.rank, |_| rank);
        }
        let block = builder.finish();
        match block
            .results
            .iter()
            .map(|&result| block.rank(result))
            .find(|&rank| rank > limits::RANK)
        {
            Some(rank) => {
                Err(format!("a result would have rank {rank}, but the most is {}", limits::RANK))
            }
            None => Ok(block),
        }
    }
}

/// `new` is `old` in the new sizes, and `runs` has the axes of each old size that is a run.
fn expand_rule(old: &Rule, new: Rule, runs: &[Option<Vec<SizeId>>]) -> Result<Vec<Rule>, String> {
    let (Rule::Agree { sources: old, .. }, Rule::Agree { subject, mut sources }) =
        (old, new.clone())
    else {
        return Ok(vec![new]);
    };
    for (old, new) in old.iter().zip(&mut sources) {
        if let (Some((_, old)), Some((axis, shape))) = (&old.axis, &mut new.axis) {
            let each = old
                .iter()
                .zip(&*shape)
                .map(|(old, &new)| runs[old.get()].clone().unwrap_or(vec![new]));
            let each: Vec<_> = each.collect();
            (*axis, *shape) = (each[..*axis].concat().len(), each.concat());
        }
    }
    let Some(axes) =
        old.iter().map(|own| runs[own.size.get()].as_ref()).collect::<Option<Vec<_>>>()
    else {
        return Ok(vec![Rule::Agree { subject, sources }]);
    };
    if let Some(odd) = axes.iter().position(|own| own.len() != axes[0].len()) {
        let [first, other] = [0, odd].map(|n| match axes[n].len() {
            1 => format!("1 axis {}", sources[n].place),
            count => format!("{count} axes {}", sources[n].place),
        });
        return Err(format!("`..` is {first} but {other}"));
    }
    let rules = (0..axes[0].len()).map(|n| {
        let each = sources.iter().zip(&axes).map(|(Source { place, axis, .. }, axes)| Source {
            size: axes[n],
            place: place.clone(),
            axis: axis.clone().map(|(first, shape)| (first + n, shape)),
        });
        Rule::Agree { subject: "an axis of `..`".to_owned(), sources: each.collect() }
    });
    Ok(rules.collect())
}

impl Expansion {
    /// Writes the new table of indices. They keep their order, since a range may use earlier ones.
    fn new(old: &Block, block: &mut Block, runs: &[Option<Vec<SizeId>>]) -> Self {
        let indices = std::mem::take(&mut block.indices);
        let each = old.indices.iter().zip(indices).map(|(old, index)| {
            let (first, run) = (block.indices.len(), &runs[old.size.get()]);
            let axes = run.iter().flatten().enumerate();
            block
                .indices
                .extend(axes.map(|(n, &size)| Index::new(format!("axis {n} of .."), size)));
            block.indices.extend(run.is_none().then_some(index));
            ((first..block.indices.len()).map(IndexId::new).collect(), run.is_some())
        });
        Self(each.collect())
    }

    fn all(&self, indices: &[IndexId]) -> Vec<IndexId> {
        indices.iter().flat_map(|index| &self.0[index.get()].0).copied().collect()
    }

    fn run(&self, index: IndexId) -> Option<&[IndexId]> {
        let (indices, is_run) = &self.0[index.get()];
        is_run.then_some(indices)
    }

    fn apply(&self, builder: &mut Builder) {
        let alone = builder.block.affines.iter().map(|affine| match affine.terms[..] {
            [(index, _)] => self.run(index),
            _ => None,
        });
        let alone: Vec<_> = alone.collect();
        for affine in &mut builder.block.affines {
            affine.terms.retain(|term| self.run(term.0).is_none());
            affine.terms.iter_mut().for_each(|term| term.0 = self.all(&[term.0])[0]);
        }
        let written: Vec<_> =
            alone.iter().map(|run| Some(builder.exact_positions(&unmerged((*run)?)))).collect();
        let expand = |positions: &mut Vec<Position>| {
            let each = positions.iter().flat_map(|position| match position.coordinate {
                Coordinate::Affine(id) => written[id.get()].clone().unwrap_or(vec![*position]),
                Coordinate::Gathered(_) => vec![*position],
            });
            *positions = each.collect();
        };

        let block = &mut builder.block;
        block.loops.iter_mut().for_each(|own| own.index = self.all(&[own.index])[0]);
        for tensor in &mut block.tensors {
            match tensor {
                Tensor::Local { axes, .. } => {
                    let each = axes
                        .iter()
                        .flat_map(|axis| self.run(axis[0]).map_or(vec![self.all(axis)], unmerged));
                    *axes = each.collect();
                }
                Tensor::Update(update) => {
                    update.indices = self.all(&update.indices);
                    expand(&mut update.positions);
                }
                Tensor::Operand(_) | Tensor::Carried { .. } => {}
            }
        }
        block.rebuild_nodes(
            |_| true,
            |block, mut node| {
                if let Op::Read { positions, .. } = &mut node.op {
                    expand(positions);
                }
                self.node(block, node)
            },
        );
    }

    /// A gradient may take the number of a run's tuple, and how many there are.
    fn node(&self, block: &mut Block, Node { mut op, ty }: Node) -> NodeId {
        match &mut op {
            Op::Index(index) | Op::Len(index) if self.run(*index).is_some() => {
                let (indices, is_length) = (self.all(&[*index]), matches!(op, Op::Len(_)));
                let start = block.push(Op::Literal(Literal::Integer(is_length.into())), ty);
                return indices.into_iter().fold(start, |outer, index| {
                    let [length, own] =
                        [Op::Len(index), Op::Index(index)].map(|op| block.push(op, ty));
                    let scaled = block.push(Op::Map(Function::Mul, vec![outer, length]), ty);
                    if is_length {
                        scaled
                    } else {
                        block.push(Op::Map(Function::Add, vec![scaled, own]), ty)
                    }
                });
            }
            Op::Reduce { over, .. } => *over = self.all(over),
            op => op.parts_mut().0.into_iter().for_each(|index| *index = self.all(&[*index])[0]),
        }
        block.push(op, ty)
    }
}
