//! Moves each local that needs a total after the statements that do not. More totals then share an
//! all-reduce, and fewer segments part a loss from its gradient.

use indicial_ir::{Item, Tensor, TensorId};
use rustc_hash::FxHashSet;

use super::draft::{Draft, Home};

pub fn defer_readers(draft: &mut Draft<'_>) {
    let items = draft.block().items(draft.builder.order.clone());
    draft.builder.order = Item::statements(&reordered(draft, items));
}

fn reordered(draft: &Draft<'_>, items: Vec<Item>) -> Vec<Item> {
    let block = draft.block();
    let (mut done, mut deferred) = (Vec::new(), Vec::new());
    // The totals and what has been deferred; and what no write may change before that has run.
    let (mut awaited, mut kept) = (FxHashSet::<TensorId>::default(), FxHashSet::default());
    for item in items {
        let statements = Item::statements(std::slice::from_ref(&item));
        let reads: Vec<_> = statements.iter().flat_map(|&id| draft.inputs(id)).collect();
        let targets = statements.iter().map(|&id| block.origin(id));
        let waits = reads.iter().any(|origin| awaited.contains(origin));
        if let Item::Statement(id) = item
            && waits
            && matches!(block.tensor(id), Tensor::Local { .. })
            && !draft.statement_may_fault(id)
        {
            awaited.insert(id);
            kept.extend(reads.into_iter().chain([id]));
            deferred.push(item);
            continue;
        } else if waits || targets.clone().any(|origin| kept.contains(&origin)) {
            done.extend(reordered(draft, std::mem::take(&mut deferred)));
            (awaited, kept) = Default::default();
        }
        awaited.extend(targets.filter(|&origin| matches!(draft.home(origin), Home::Total(_))));
        done.push(match item {
            Item::Loop(number, body) => Item::Loop(number, reordered(draft, body)),
            statement => statement,
        });
    }
    if !deferred.is_empty() {
        done.extend(reordered(draft, deferred));
    }
    done
}
