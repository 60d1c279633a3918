//! Changes to a finished block that give its entries new numbers.

use crate::{Block, Bounds, Coordinate, IndexId, Node, NodeId, Op, Position, Tensor, TensorId};

fn gathered_mut(positions: &mut [Position]) -> impl Iterator<Item = &mut NodeId> {
    positions.iter_mut().filter_map(|position| match &mut position.coordinate {
        Coordinate::Gathered(node) => Some(node),
        Coordinate::Affine(_) => None,
    })
}

impl Op {
    /// The indices and the nodes that it names. Those of affine positions are not among them.
    pub fn parts_mut(&mut self) -> (Vec<&mut IndexId>, Vec<&mut NodeId>) {
        match self {
            Self::Literal(_) => (vec![], vec![]),
            Self::Index(index) | Self::Len(index) => (vec![index], vec![]),
            Self::Read { positions, fill, .. } => {
                (vec![], gathered_mut(positions).chain(fill).collect())
            }
            Self::Map(_, all) | Self::Call(_, all) | Self::Random(_, all) => {
                (vec![], all.iter_mut().collect())
            }
            Self::Select { test, yes, no } => (vec![], vec![test, yes, no]),
            Self::Cast(inner) => (vec![], vec![inner]),
            Self::Surrogate { value, like } => (vec![], [value].into_iter().chain(like).collect()),
            Self::Reduce { over, body, .. } => (over.iter_mut().collect(), vec![body]),
            Self::Scan { along, body, .. } => (vec![along], vec![body]),
            Self::Recurrence { along, factor, term } => (vec![along], vec![factor, term]),
            Self::Argtop { over, along, body } => (vec![over, along], vec![body]),
            Self::Cat { along, parts } => {
                let (mut indices, nodes): (Vec<_>, _) =
                    parts.iter_mut().map(|own| (&mut own.index, &mut own.body)).unzip();
                indices.push(along);
                (indices, nodes)
            }
            Self::At { index, at, body, fill } => (vec![index, at], vec![body, fill]),
        }
    }
}

impl Tensor {
    /// Its [`roots`](Self::roots), to be replaced.
    pub fn roots_mut(&mut self) -> Vec<&mut NodeId> {
        match self {
            Self::Operand(_) | Self::Carried { .. } => Vec::new(),
            Self::Local { body, .. } => vec![body],
            Self::Update(own) => gathered_mut(&mut own.positions).chain([&mut own.value]).collect(),
        }
    }
}

impl Block {
    /// Writes the table of nodes anew. `rebuild` is given each old one that is `kept`, with its
    /// children renumbered, and gives what stands for it.
    pub(crate) fn rebuild_nodes(
        &mut self,
        kept: impl Fn(usize) -> bool,
        mut rebuild: impl FnMut(&mut Self, Node) -> NodeId,
    ) {
        let mut new: Vec<Option<NodeId>> = Vec::with_capacity(self.nodes.len());
        for mut node in std::mem::take(&mut self.nodes) {
            new.push(kept(new.len()).then(|| {
                for child in node.op.parts_mut().1 {
                    *child = new[child.get()].expect("its children are kept");
                }
                rebuild(self, node)
            }));
        }
        let renumber = |id: &mut NodeId| *id = new[id.get()].expect("a statement's nodes are kept");
        for tensor in &mut self.tensors {
            tensor.roots_mut().into_iter().for_each(renumber);
        }
        for Bounds { start, end, .. } in self.indices.iter_mut().map(|own| &mut own.bounds) {
            for bound in [start, end] {
                if let Some(Coordinate::Gathered(node)) = *bound {
                    *bound = new[node.get()].map(Coordinate::Gathered);
                }
            }
        }
    }

    /// Keeps the tensors in `order`, which must be all that are used, and numbers them so.
    pub(crate) fn reorder(&mut self, order: &[TensorId]) {
        let mut numbers = vec![None; self.tensors.len()];
        order
            .iter()
            .enumerate()
            .for_each(|(new, old)| numbers[old.get()] = Some(TensorId::new(new)));
        self.tensors = order.iter().map(|&id| self.tensor(id).clone()).collect();
        self.nesting = order.iter().map(|id| self.nesting[id.get()]).collect();
        let reads = self.nodes.iter_mut().filter_map(|node| match &mut node.op {
            Op::Read { tensor, .. } => Some(tensor),
            _ => None,
        });
        let bases = self.tensors.iter_mut().filter_map(|tensor| match tensor {
            Tensor::Update(update) => Some(&mut update.base),
            Tensor::Carried { base, .. } => Some(base),
            _ => None,
        });
        let all = reads.chain(bases).chain(&mut self.results);
        all.for_each(|id| *id = numbers[id.get()].expect("it is in the order"));
    }

    /// The nodes that a statement evaluates, with the bounds of the loops round it.
    pub(crate) fn all_roots(&self, id: TensorId) -> Vec<NodeId> {
        let steps: Vec<_> =
            self.loops_round(id).into_iter().map(|own| self.loops[own].index).collect();
        [self.bounding(&steps), self.roots(id)].concat()
    }

    /// Drops all but the operands, the results, the statements that are `wanted`, and what those need.
    pub(crate) fn prune(&mut self, wanted: impl Fn(&Tensor) -> bool) {
        let mut open: Vec<_> = self.ids().filter(|&id| wanted(self.tensor(id))).collect();
        open.extend(&self.results);
        let mut versions = vec![Vec::new(); self.tensors.len()];
        self.ids().for_each(|id| versions[self.origin(id).get()].push(id));
        let (mut has_tensor, mut has_node) =
            (vec![false; self.tensors.len()], vec![false; self.nodes.len()]);
        while let Some(id) = open.pop() {
            if std::mem::replace(&mut has_tensor[id.get()], true) {
                continue;
            }
            // In a loop, a version may follow from a later one.
            open.append(&mut versions[self.origin(id).get()]);
            let mut nodes = self.all_roots(id);
            while let Some(node) = nodes.pop() {
                if !std::mem::replace(&mut has_node[node.get()], true) {
                    nodes.extend(self.children(node));
                    match self.node(node).op {
                        Op::Read { tensor, .. } => open.push(tensor),
                        Op::Surrogate { like, .. } => nodes.extend(like),
                        _ => {}
                    }
                }
            }
        }
        let is_kept =
            |id: &TensorId| has_tensor[id.get()] || matches!(self.tensor(*id), Tensor::Operand(_));
        let order: Vec<_> = self.ids().filter(is_kept).collect();
        for id in self.ids().filter(|id| !has_tensor[id.get()]) {
            // What is dropped must name no node.
            if !matches!(self.tensor(id), Tensor::Operand(_)) {
                self.tensors[id.get()] = Tensor::Operand(0);
            }
        }
        self.rebuild_nodes(|node| has_node[node], |block, node| block.push(node.op, node.ty));
        self.reorder(&order);
        self.prune_loops();
    }

    fn prune_loops(&mut self) {
        let mut used: Vec<_> = self.ids().flat_map(|id| self.loops_round(id)).collect();
        used.sort_unstable();
        used.dedup();
        self.loops = used.iter().map(|&number| self.loops[number]).collect();
        let parents = self.loops.iter_mut().map(|own| &mut own.parent);
        for number in parents.chain(&mut self.nesting).flatten() {
            *number = used.partition_point(|own| own < number);
        }
    }
}
