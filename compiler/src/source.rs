//! A decoded block, with the facts about it that need no sizes.

use indicial_ir::{Block, Coordinate, Function, NodeId, Op, Position, Size, Tensor, TensorId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::parameters::SizeUses;

pub struct Source {
    pub block: Block,
    pub has_control_flow: bool,
    /// Whether it has a `..`, and so cannot be compiled as it is.
    pub has_runs: bool,
    /// The longest chain of operations, through locals too. The passes recurse about this deep.
    pub depth: usize,
    pub(crate) size_uses: SizeUses,
    /// For each tensor, how many times inlining it would compute each element.
    pub readers: Vec<usize>,
    /// For each tensor, whether a later statement writes it.
    pub is_updated: Vec<bool>,
    /// For each node, whether several others in one loop nest use it.
    pub is_shared: Vec<bool>,
    /// The nodes that can fault if they are on integers.
    pub divisions: Vec<NodeId>,
    /// For each node, whether it holds a gather, or a range that data could spoil.
    pub has_gather: Vec<bool>,
    /// For each node, whether it holds a gather or one of the `divisions`.
    pub has_gather_or_division: Vec<bool>,
    /// The operands whose values are sizes or parts of positions.
    pub size_operands: Vec<usize>,
    /// The Rust integers that meet an index.
    pub index_operands: Vec<usize>,
    /// Each later use of a tensor's name, with the first. Macro hygiene can make them two tensors,
    /// so each is an operand of its own.
    pub namesakes: Vec<(usize, usize)>,
}

impl Source {
    pub fn new(block: Block) -> Self {
        let is_division = |id: &NodeId| {
            matches!(block.node(*id).op, Op::Map(Function::Div | Function::Rem | Function::Pow, _))
        };
        let divisions: Vec<_> =
            (0..block.nodes.len()).map(NodeId::new).filter(is_division).collect();
        let size_operands = block.sizes.steps.iter().filter_map(|step| match step {
            Size::Value(operand) => Some(*operand),
            _ => None,
        });
        let mut source = Self {
            size_operands: size_operands.collect(),
            index_operands: (0..block.operands.len())
                .filter(|&n| block.operands[n].meets_index)
                .collect(),
            namesakes: namesakes(&block),
            has_runs: block.has_runs(),
            has_control_flow: block.has_control_flow(),
            depth: depth(&block),
            size_uses: SizeUses::of(&block),
            readers: vec![0; block.tensors.len()],
            is_updated: vec![false; block.tensors.len()],
            is_shared: vec![false; block.nodes.len()],
            has_gather: faulting(&block, &[]),
            has_gather_or_division: faulting(&block, &divisions),
            divisions,
            block: Block::default(),
        };
        for (id, tensor) in block.tensors.iter().enumerate().rev() {
            let is_unused = source.readers[id] == 0
                && !source.is_updated[id]
                && !block.results.contains(&TensorId::new(id));
            if let Some(base) = tensor.base() {
                source.is_updated[base.get()] = true;
            } else if is_unused {
                continue;
            }
            let mut nests = vec![block.roots(TensorId::new(id))];
            while let Some(roots) = nests.pop() {
                source.count_reads(&block, roots, &mut nests);
            }
        }
        Self { block, ..source }
    }

    /// Equal reads in one loop nest count once, because they become one expression.
    fn count_reads(&mut self, block: &Block, mut open: Vec<NodeId>, nests: &mut Vec<Vec<NodeId>>) {
        let (mut seen, mut visited) = (FxHashSet::default(), FxHashSet::default());
        while let Some(id) = open.pop() {
            if !visited.insert(id) {
                self.is_shared[id.get()] = true;
                continue;
            }
            match &block.node(id).op {
                op if op.takes_lines() => nests.push(block.children(id)),
                _ => open.extend(block.children(id)),
            }
            if let Op::Read { tensor, positions, .. } = &block.node(id).op {
                let form = |position: &Position| match (position.coordinate, position.edge) {
                    (Coordinate::Affine(affine), None) => {
                        Ok((&block.affines[affine.get()].terms, block.affines[affine.get()].offset))
                    }
                    _ => Err(id),
                };
                let read = (*tensor, positions.iter().map(form).collect::<Vec<_>>());
                self.readers[tensor.get()] += usize::from(seen.insert(read));
            }
        }
    }

    /// Whether calls that differ only in the values of the `size_operands` have one guard.
    #[inline]
    pub fn takes_only_offsets(&self) -> bool {
        self.size_uses.gives_only_offsets
    }

    /// The tensor's name as a message shows it.
    pub fn label(&self, id: TensorId) -> String {
        match (self.block.name(id), self.block.tensor(self.block.origin(id))) {
            (name, Tensor::Local { .. }) => crate::explain::label(name),
            (name, _) => format!("`{name}`"),
        }
    }

    /// A short description of a node.
    pub fn describe(&self, id: NodeId) -> String {
        self.describe_to_depth(id, 8)
    }

    fn describe_to_depth(&self, id: NodeId, depth: usize) -> String {
        let inner = |id: NodeId| self.describe_to_depth(id, depth - 1);
        match &self.block.node(id).op {
            Op::Read { tensor, .. } => self.block.name(*tensor).to_owned(),
            Op::Index(index) => self.block.indices[index.get()].name.clone(),
            Op::Len(index) => format!("len({})", self.block.indices[index.get()].name),
            Op::Literal(indicial_ir::Literal::Integer(value)) => value.to_string(),
            Op::Literal(indicial_ir::Literal::Float(value, _)) => value.to_string(),
            Op::Cast(argument) if depth > 0 => inner(*argument),
            Op::Map(function, arguments) if depth > 0 => {
                let arguments: Vec<_> = arguments.iter().copied().map(inner).collect();
                match &arguments[..] {
                    [left, right] if function.is_operator() => {
                        format!("({left} {} {right})", function.name())
                    }
                    _ => format!("{}({})", function.name(), arguments.join(", ")),
                }
            }
            Op::Reduce { reducer, .. } => format!("{}(..)", reducer.name()),
            _ => "(..)".to_owned(),
        }
    }
}

fn namesakes(block: &Block) -> Vec<(usize, usize)> {
    let mut firsts = FxHashMap::default();
    let tensors = block.operands.iter().enumerate().filter(|(_, operand)| operand.rank > 0);
    let pairs = tensors.map(|(n, operand)| (n, *firsts.entry(&operand.name).or_insert(n)));
    pairs.filter(|(later, first)| later != first).collect()
}

fn faulting(block: &Block, divisions: &[NodeId]) -> Vec<bool> {
    let mut table: Vec<bool> = Vec::with_capacity(block.nodes.len());
    for node in &block.nodes {
        let itself = match &node.op {
            Op::Map(..) => divisions.binary_search(&NodeId::new(table.len())).is_ok(),
            Op::Read { tensor, positions, .. } => match block.tensor(*tensor) {
                Tensor::Local { body, step: true, .. } => table[body.get()],
                _ => positions.iter().any(|position| position.gathered().is_some()),
            },
            op => op.binders().iter().any(|index| {
                let index = &block.indices[index.get()];
                index.needs_a_term.is_some() || index.bounds.gathered().next().is_some()
            }),
        };
        table.push(itself || node.op.children().iter().any(|child| table[child.get()]));
    }
    table
}

fn depth(block: &Block) -> usize {
    let mut depths: Vec<usize> = Vec::with_capacity(block.nodes.len());
    for node in &block.nodes {
        let (mut below, mut own) = (block.children(NodeId::new(depths.len())), 1);
        match &node.op {
            Op::Read { tensor, .. } => below.extend(block.tensor(*tensor).roots()),
            Op::Cat { parts, .. } => own = parts.len(),
            _ => {}
        }
        let deepest = below.iter().filter_map(|child| depths.get(child.get())).max();
        depths.push(deepest.unwrap_or(&0) + own);
    }
    depths.into_iter().max().unwrap_or(0)
}
