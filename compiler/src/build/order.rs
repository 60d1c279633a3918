//! The cheapest order in which to multiply several tensors, two at a time.
//!
//! A step costs the product of the sizes of all variables that either side carries. Small networks
//! are solved exactly; larger ones by annealing from a greedy order, with a fixed seed.

use crate::graph::VarSet;

/// The most factors for the exact search, which takes 3^n steps.
const EXACT_FACTORS: usize = 12;
/// Moves that annealing tries in all.
const MOVES: usize = 1_500_000;

/// Each step multiplies two factors or earlier steps, and is numbered after them.
pub type Steps = Vec<(usize, usize)>;

pub struct Network<'a> {
    pub factors: &'a [VarSet],
    /// The variables of the result.
    pub kept: VarSet,
    pub sizes: &'a [f64],
}

impl Network<'_> {
    pub fn cheapest_order(&self) -> Steps {
        match self.factors.len() {
            0 | 1 => Vec::new(),
            2 => vec![(0, 1)],
            ..=EXACT_FACTORS => self.exact(),
            _ => self.annealed(),
        }
    }

    fn volume(&self, vars: VarSet) -> f64 {
        vars.iter().map(|var| self.sizes[var]).product()
    }

    /// Dynamic programming over subsets. Among equals, earlier factors are multiplied first.
    fn exact(&self) -> Steps {
        let all = (1usize << self.factors.len()) - 1;
        let mut carried = vec![VarSet::EMPTY; all + 1];
        for subset in 1..=all {
            carried[subset] =
                carried[subset & (subset - 1)] | self.factors[subset.trailing_zeros() as usize];
        }
        let legs: Vec<_> =
            (0..=all).map(|subset| carried[subset] & (carried[all ^ subset] | self.kept)).collect();
        let mut best = vec![(0.0, 0); all + 1];
        for subset in (1..=all).filter(|subset| !subset.is_power_of_two()) {
            let rest = subset ^ 1 << subset.ilog2();
            best[subset] = (f64::INFINITY, rest);
            let mut left = rest;
            while left != 0 {
                let below = best[left].0 + best[subset ^ left].0;
                if below < best[subset].0 {
                    let cost = below + self.volume(legs[left] | legs[subset ^ left]);
                    best[subset] = if cost < best[subset].0 { (cost, left) } else { best[subset] };
                }
                left = (left - 1) & rest;
            }
        }
        self.unfold(all, &|subset| match subset.is_power_of_two() {
            true => Err(subset.trailing_zeros() as usize),
            false => Ok([best[subset].1, subset ^ best[subset].1]),
        })
    }

    /// Lists a tree's steps; `parts` gives a node's two children, or the factor that it is.
    fn unfold(&self, root: usize, parts: &dyn Fn(usize) -> Result<[usize; 2], usize>) -> Steps {
        fn visit(
            node: usize,
            first: usize,
            parts: &dyn Fn(usize) -> Result<[usize; 2], usize>,
            steps: &mut Steps,
        ) -> usize {
            parts(node).map_or_else(std::convert::identity, |children| {
                let [left, right] = children.map(|child| visit(child, first, parts, steps));
                steps.push((left, right));
                first + steps.len() - 1
            })
        }
        let mut steps = Vec::new();
        visit(root, self.factors.len(), parts, &mut steps);
        steps
    }

    /// Takes the step that shrinks the network most, again and again.
    fn greedy(&self) -> Tree {
        let leaf = |&legs: &VarSet| Node { children: [0; 2], legs, cost: 0.0 };
        let mut nodes: Vec<Node> = self.factors.iter().map(leaf).collect();
        let mut open: Vec<usize> = (0..nodes.len()).collect();
        while open.len() > 1 {
            // The variables that at least one, two and three open tensors carry.
            let [_, twice, thrice] =
                open.iter().fold([VarSet::EMPTY; 3], |[once, twice, thrice], &node| {
                    let legs = nodes[node].legs;
                    [once | legs, twice | once & legs, thrice | twice & legs]
                });
            let joined =
                |a: VarSet, b: VarSet| (a | b) & (self.kept | thrice | twice.without(a & b));
            let growth = |&(a, b): &(usize, usize)| {
                let (a, b) = (nodes[open[a]].legs, nodes[open[b]].legs);
                self.volume(joined(a, b)) - self.volume(a) - self.volume(b)
            };
            let pairs = (1..open.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
            let linked =
                pairs.filter(|&(a, b)| !(nodes[open[a]].legs & nodes[open[b]].legs).is_empty());
            let (a, b) = linked
                .map(|pair| (growth(&pair), pair))
                .min_by(|x, y| x.0.total_cmp(&y.0))
                .map_or((0, 1), |best| best.1);
            let children = [open.remove(b), open.remove(a)];
            let [left, right] = children.map(|child| nodes[child].legs);
            open.push(nodes.len());
            nodes.push(Node {
                children,
                legs: joined(left, right),
                cost: self.volume(left | right),
            });
        }
        nodes
    }

    fn annealed(&self) -> Steps {
        let count = self.factors.len();
        let start = self.greedy();
        let rounds = (512 / count).clamp(1, 24);
        let mut random = Random(0x9e37_79b9_7f4a_7c15);
        let attempts = (0..rounds).map(|_| self.anneal(start.clone(), MOVES / rounds, &mut random));
        let best = attempts
            .chain([start.clone()])
            .min_by(|a, b| total(a).total_cmp(&total(b)))
            .expect("the greedy order is one");
        self.unfold(best.len() - 1, &|node| {
            if node < count { Err(node) } else { Ok(best[node].children) }
        })
    }

    /// Each move turns `(a * b) * c` into `(a * c) * b`, which changes two costs and one tensor.
    fn anneal(&self, mut tree: Tree, moves: usize, random: &mut Random) -> Tree {
        let count = self.factors.len();
        for step in 0..moves {
            let coldness = 1.0 + 60.0 * (step as f64 / moves as f64).powi(3);
            let (parent, sides) =
                (count + random.next() as usize % (count - 1), random.next() as usize);
            let [inner, c] = [0, 1].map(|side| tree[parent].children[(sides ^ side) & 1]);
            if inner < count {
                continue;
            }
            let [a, b] = [0, 1].map(|side| tree[inner].children[(sides >> 1 ^ side) & 1]);
            let carried = tree[a].legs | tree[c].legs;
            let legs = carried & (tree[b].legs | tree[parent].legs);
            let (first, second) = (self.volume(carried), self.volume(legs | tree[b].legs));
            let ratio = (first + second) / (tree[inner].cost + tree[parent].cost);
            if ratio <= 1.0
                || f64::from(random.next()) < ratio.powf(-coldness) * f64::from(u32::MAX)
            {
                tree[inner] = Node { children: [a, c], legs, cost: first };
                tree[parent] = Node { children: [inner, b], cost: second, ..tree[parent] };
            }
        }
        tree
    }
}

#[derive(Clone, Copy)]
struct Node {
    children: [usize; 2],
    legs: VarSet,
    cost: f64,
}

/// The factors, then the steps; the root is last.
type Tree = Vec<Node>;

fn total(tree: &Tree) -> f64 {
    tree.iter().map(|node| node.cost).sum()
}

/// A linear congruential generator, of which only the high bits are used.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 32) as u32
    }
}
