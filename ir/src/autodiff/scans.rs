//! Takes a gradient down through a scan, by another scan from the far end.

use super::Result;
use super::reverse::{Masking, Reverse, Seed};
use crate::{Function, IndexId, NodeId, Op, Scan, SizeOp};

/// The index that is scanned, among all that are bound there.
#[derive(Clone, Copy)]
struct Line<'a> {
    along: IndexId,
    context: &'a [IndexId],
}

impl Reverse<'_> {
    pub fn scan(
        &mut self,
        id: NodeId,
        scan: Scan,
        along: IndexId,
        body: NodeId,
        mut seed: Seed,
    ) -> Result<()> {
        let (line, ty) = (Line { along, context: &seed.context }, self.builder.type_of(id));
        let node = match scan {
            Scan::Cumsum => {
                let backwards = self.reversed(seed.node, line);
                let sums = self.builder.block.push(Op::Scan { scan, along, body: backwards }, ty);
                self.reversed(sums, line)
            }
            Scan::Cumprod => self.of_running_product(id, body, line, &seed),
            Scan::Cummax | Scan::Cummin => self.of_running_extreme(id, body, line, &seed),
            Scan::Argsort => unreachable!("positions have no gradient"),
        };
        if matches!(scan, Scan::Cummax | Scan::Cummin) {
            seed.masking = seed.masking.max(Masking::Elementwise);
        }
        let node = self.builder.formula([node], |[node]| node.cast(ty));
        self.descend(body, seed.with(node))
    }

    pub fn recurrence(
        &mut self,
        id: NodeId,
        along: IndexId,
        [factor, term]: [NodeId; 2],
        seed: Seed,
    ) -> Result<()> {
        let line = Line { along, context: &seed.context };
        let own = self.value(factor, &seed);
        let of_term = self.sent_back(own, seed.node, line);
        if self.facts(factor).is_active {
            let state = self.value(id, &seed);
            let earlier = self.shifted(state, -1, 0.0, line);
            let node = self.builder.formula([of_term, earlier], |[seed, earlier]| seed * earlier);
            self.descend(factor, seed.with(node))?;
        }
        self.descend(term, seed.with(of_term))
    }

    /// The product of the earlier factors, times what the later ones make of the seeds. Nothing is
    /// divided, so a factor may be 0.
    fn of_running_product(
        &mut self,
        id: NodeId,
        body: NodeId,
        line: Line<'_>,
        seed: &Seed,
    ) -> NodeId {
        let [factor, product] = [body, id].map(|node| self.value(node, seed));
        let [factor, product, wide] = [factor, product, seed.node].map(|node| self.widen(node));
        let later = self.sent_back(factor, wide, line);
        let earlier = self.shifted(product, -1, 1.0, line);
        let earlier = self.tamed(earlier, &seed.with(later));
        self.builder.formula([later, earlier], |[later, earlier]| later * earlier)
    }

    /// Over a run of one extreme, each seed is shared among the terms so far that equal it.
    fn of_running_extreme(
        &mut self,
        id: NodeId,
        body: NodeId,
        line: Line<'_>,
        seed: &Seed,
    ) -> NodeId {
        use Function::{IsNan, Or};
        let [term, extreme] = [body, id].map(|node| self.value(node, seed));
        let (earlier, seed) = (self.shifted(extreme, -1, 0.0, line), self.widen(seed.node));
        let wide = self.builder.type_of(seed);
        let is_extreme = self.builder.formula([term, extreme], |[term, extreme]| {
            term.equals(extreme).with(Or, term.apply(IsNan))
        });
        let factor = self.builder.formula([extreme, earlier], |[extreme, earlier]| {
            extreme.equals(earlier).with(Or, earlier.apply(IsNan)).cast(wide)
        });
        let term = self.builder.formula([is_extreme], |[is_extreme]| is_extreme.cast(wide));
        let ties = Op::Recurrence { along: line.along, factor, term };
        let ties = self.builder.block.push(ties, wide);
        let share = self.builder.formula([seed, ties], |[seed, ties]| seed / ties);
        let shares = self.sent_back(factor, share, line);
        self.builder.formula([shares, is_extreme], |[shares, own]| shares.or_else(own, 0.0))
    }

    /// `y[j] = term[j] + factor[j + 1] * y[j + 1]`, which is the transpose of a recurrence.
    fn sent_back(&mut self, factor: NodeId, term: NodeId, line: Line<'_>) -> NodeId {
        let (next, ty) = (self.shifted(factor, 1, 0.0, line), self.builder.type_of(term));
        let [factor, term] = [next, term].map(|node| self.reversed(node, line));
        let state = self.builder.block.push(Op::Recurrence { along: line.along, factor, term }, ty);
        self.reversed(state, line)
    }

    fn widen(&mut self, node: NodeId) -> NodeId {
        let wide = self.builder.widened(self.builder.type_of(node));
        self.builder.formula([node], |[node]| node.cast(wide))
    }

    fn reversed(&mut self, node: NodeId, Line { along, context }: Line<'_>) -> NodeId {
        let length = self.builder.size_of(along);
        let (back, last) =
            (self.builder.sizes.literal(-1), self.builder.sizes.with(SizeOp::Sub, length, 1));
        let position = self.builder.affine_position(vec![(along, back)], last);
        self.moved(node, along, context, position, None)
    }

    /// `node` as it is `by` steps further on, and `fill` beyond the ends.
    fn shifted(&mut self, node: NodeId, by: i128, fill: f64, line: Line<'_>) -> NodeId {
        let [one, by] = [1, by].map(|value| self.builder.sizes.literal(value));
        let position = self.builder.affine_position(vec![(line.along, one)], by);
        self.moved(node, line.along, line.context, position, Some(fill))
    }
}
