//! Puts each gradient where the values that it reads still stand.

use std::collections::{HashMap, HashSet};

use crate::{Op, Tensor, TensorId};

use crate::Builder;

impl Builder {
    /// Moves each gradient up to its loss, ahead of later writes. A version that is overwritten
    /// even before then is read through a local, which keeps it.
    pub(crate) fn order_gradients(&mut self) {
        if self.anchors.is_empty() {
            return;
        }
        let mut order: Vec<_> = (0..self.block.tensors.len()).map(TensorId::new).collect();
        order.sort_by_key(|id| (*self.anchors.get(id).unwrap_or(id), *id));
        let (mut overwritten, mut stale) = (HashSet::new(), Vec::new());
        for &id in &order {
            stale.extend(
                self.block.inputs(id).into_iter().filter(|input| overwritten.contains(input)),
            );
            if let Tensor::Update(update) = self.block.tensor(id) {
                overwritten.insert(update.base);
            }
        }
        stale.sort_unstable();
        stale.dedup();
        for version in stale {
            let after =
                order.iter().position(|&id| id == version).expect("every tensor is in order") + 1;
            order.insert(after, self.keep(version));
        }

        let numbers: HashMap<_, _> =
            order.iter().enumerate().map(|(new, &old)| (old, TensorId::new(new))).collect();
        let block = &mut self.block;
        block.tensors = order.iter().map(|&id| block.tensor(id).clone()).collect();
        let reads = block.nodes.iter_mut().filter_map(|node| match &mut node.op {
            Op::Read { tensor, .. } => Some(tensor),
            _ => None,
        });
        let bases = block.tensors.iter_mut().filter_map(|tensor| match tensor {
            Tensor::Update(update) => Some(&mut update.base),
            _ => None,
        });
        reads.chain(bases).chain(&mut block.results).for_each(|id| *id = numbers[id]);
    }

    /// Has every reader of a version read a new local that copies it.
    fn keep(&mut self, version: TensorId) -> TensorId {
        let (copy, mut ty) = (TensorId::new(self.block.tensors.len()), None);
        for node in &mut self.block.nodes {
            if let Op::Read { tensor, .. } = &mut node.op
                && *tensor == version
            {
                (*tensor, ty) = (copy, Some(node.ty));
            }
        }
        let axes = self.axes_of(version);
        let body = self.read_all(version, &axes, ty.expect("a stale version is read"));
        let name = self.block.name(version).to_owned();
        self.derived_local(&name, axes, body)
    }
}
