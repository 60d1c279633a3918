//! The oracle: evaluates the IR one element at a time, as the language defines it.

mod control;

use std::cmp::Ordering;
use std::collections::HashMap;

use indicial::ElementType;
use indicial_ir::{
    Block, Class, Coordinate, Edge, Extent, Function, IndexId, Literal, NodeId, Op, Position,
    Reducer, Scan, Size, SizeId, Tensor, TensorId, Update,
};

use crate::dense::{Dense, Outcome};
use crate::random::draw;
use crate::scalar::{Scalar, apply, callee, on_bits};
use crate::total::{Rounding, Total};

type Result<T> = std::result::Result<T, String>;

struct Interpreter<'a> {
    block: &'a Block,
    types: &'a [ElementType],
    rounding: Rounding,
    sizes: Vec<Extent>,
    free: Vec<Vec<IndexId>>,
    /// The current value of each index.
    at: Vec<i128>,
    /// Under each first version, the latest. The steps of built-ins are evaluated where they are read instead.
    tensors: Vec<Option<Dense>>,
    /// The value of each reducer at each tuple of its free indices, and the line of each scan.
    known: HashMap<(NodeId, Vec<i128>), Vec<Scalar>>,
}

/// None if the operands break one of the block's rules.
pub fn sizes(block: &Block, operands: &[Dense]) -> Option<Vec<Extent>> {
    let sizes = block.sizes.solve(|step| match step {
        Size::Axis(operand, axis) => Extent::Known(operands[operand].shape[axis] as i128),
        Size::Value(operand) => Extent::Known(operands[operand].values[0].integer()),
        _ => Extent::Absent,
    });
    sizes.ok()
}

pub fn run(
    block: &Block,
    types: &[ElementType],
    operands: Vec<Dense>,
    rounding: Rounding,
) -> Outcome {
    let sizes = sizes(block, &operands).expect("the generator makes sizes that agree");
    let mut interpreter = Interpreter {
        block,
        types,
        rounding,
        sizes,
        free: block.free_indices(),
        at: vec![0; block.indices.len()],
        tensors: block
            .tensors
            .iter()
            .map(|own| match own {
                Tensor::Operand(operand) => Some(operands[*operand].clone()),
                _ => None,
            })
            .collect(),
        known: HashMap::new(),
    };
    let outcome = interpreter.items(&block.items(block.ids()));
    let mut operands = operands;
    for id in block.ids() {
        if let Tensor::Operand(operand) = *block.tensor(id) {
            operands[operand] = interpreter.dense(id).clone();
        }
    }
    let results =
        outcome.map(|()| block.results.iter().map(|&id| interpreter.dense(id).clone()).collect());
    Outcome { operands, results }
}

impl Interpreter<'_> {
    fn dense(&self, tensor: TensorId) -> &Dense {
        self.tensors[self.block.origin(tensor).get()].as_ref().expect("it is not a step")
    }

    fn number(&self, size: SizeId) -> i128 {
        let Extent::Known(value) = self.sizes[size.get()] else {
            unreachable!("the rules require it")
        };
        value
    }

    fn size(&self, index: IndexId) -> usize {
        self.number(self.block.indices[index.get()].size) as usize
    }

    fn element(&self, node: NodeId) -> ElementType {
        self.types[self.block.node(node).ty.get()]
    }

    fn statement(&mut self, id: TensorId) -> Result<()> {
        self.known.clear();
        self.tensors[self.block.origin(id).get()] = Some(match self.block.tensor(id) {
            Tensor::Local { axes, body, step: false, .. } => self.local(axes, *body)?,
            Tensor::Update(update) => self.update(update)?,
            _ => return Ok(()),
        });
        Ok(())
    }

    fn local(&mut self, axes: &[Vec<IndexId>], body: NodeId) -> Result<Dense> {
        let shape: Vec<usize> =
            axes.iter().map(|axis| axis.iter().map(|&index| self.size(index)).product()).collect();
        let (element, indices) = (self.element(body), axes.concat());
        let mut values = vec![Scalar::Integer(0).cast(element); shape.iter().product()];
        self.each(&indices, |this| {
            let at = indices
                .iter()
                .fold(0, |outer, &own| outer * this.size(own) + this.at[own.get()] as usize);
            this.value(body).map(|value| values[at] = value)
        })?;
        Ok(Dense { element, shape, values })
    }

    fn coordinate(&mut self, coordinate: Coordinate) -> Result<i128> {
        Ok(match coordinate {
            Coordinate::Gathered(node) => self.value(node)?.integer(),
            Coordinate::Affine(affine) => {
                let affine = &self.block.affines[affine.get()];
                let terms = affine
                    .terms
                    .iter()
                    .map(|&(index, step)| self.number(step) * self.at[index.get()]);
                terms.sum::<i128>() + self.number(affine.offset)
            }
        })
    }

    fn update(&mut self, update: &Update) -> Result<Dense> {
        let mut target = self.dense(update.base).clone();
        let writes = self.each(&update.indices, |this| {
            match this.offset(&target.shape, &update.positions)? {
                Some(offset) => Ok(Some((offset, this.value(update.value)?))),
                None if update.derived => Ok(None),
                None => Err("a write is out of range".to_owned()),
            }
        })?;
        let start = |&value: &Scalar| Total::new(value, target.element, self.rounding);
        let mut totals: Vec<_> = target.values.iter().map(start).collect();
        for (offset, value) in writes.into_iter().flatten() {
            match update.operator {
                Some(operator) => totals[offset].apply(operator, value)?,
                None => totals[offset] = start(&value),
            }
        }
        target.values = totals.iter().map(|total| total.value().cast(target.element)).collect();
        Ok(target)
    }

    /// The row-major offset, unless a position is outside its axis.
    fn offset(&mut self, shape: &[usize], positions: &[Position]) -> Result<Option<usize>> {
        let mut offset = Some(0);
        for (position, &length) in positions.iter().zip(shape) {
            let written = self.coordinate(position.coordinate)?;
            let last = length as i128 - 1;
            let at = match position.edge.filter(|_| length > 0) {
                None => written,
                Some(Edge::Wrap) => written.rem_euclid(last + 1),
                Some(Edge::Clamp) => written.clamp(0, last),
                Some(Edge::Reflect) => last - (written.rem_euclid((2 * last).max(1)) - last).abs(),
            };
            offset = offset
                .filter(|_| (0..=last).contains(&at))
                .map(|outer| outer * length + at as usize);
        }
        Ok(offset)
    }

    fn values(&mut self, nodes: &[NodeId]) -> Result<Vec<Scalar>> {
        nodes.iter().map(|&node| self.value(node)).collect()
    }

    fn value(&mut self, node: NodeId) -> Result<Scalar> {
        let value = match &self.block.node(node).op {
            Op::Literal(Literal::Integer(value)) => Scalar::Integer(*value),
            Op::Literal(Literal::Float(double, single)) => match self.element(node) {
                ElementType::F32 | ElementType::ComplexF32 => Scalar::Float((*single).into()),
                _ => Scalar::Float(*double),
            },
            Op::Index(index) => Scalar::Integer(self.at[index.get()]),
            Op::Len(index) => Scalar::Integer(self.size(*index) as i128),
            Op::Map(function @ (Function::And | Function::Or), sides) => {
                let left = self.value(sides[0])?;
                if left.is_true() == (*function == Function::Or) {
                    left
                } else {
                    self.value(sides[1])?
                }
            }
            Op::Map(function, arguments) if function.class() == Class::Integer => {
                on_bits(*function, &self.values(arguments)?, self.element(arguments[0]))
            }
            Op::Map(function, arguments) => apply(*function, &self.values(arguments)?)?,
            Op::Random(distribution, keys) => {
                let keys: Vec<_> = self.values(keys)?.into_iter().map(Scalar::integer).collect();
                Scalar::Float(draw(*distribution, &keys, self.element(node)))
            }
            Op::Select { test, yes, no } => {
                let taken = if self.value(*test)?.is_true() { yes } else { no };
                self.value(*taken)?
            }
            Op::Cast(inner) | Op::Surrogate { value: inner, .. } => self.value(*inner)?,
            Op::Call(_, arguments) => {
                Scalar::Float(callee(self.value(arguments[0])?.complex().re as f32).into())
            }
            Op::Read { tensor, positions, fill } => self.read(*tensor, positions, *fill)?,
            Op::Reduce { reducer, over, body } => {
                self.remembered(node, None, |this| Ok(vec![this.reduce(*reducer, over, *body)?]))?
            }
            Op::Scan { scan, along, body } => {
                self.remembered(node, Some(*along), |this| this.scan(*scan, *along, *body))?
            }
            Op::Recurrence { along, factor, term } => {
                self.remembered(node, Some(*along), |this| this.recurrence(*along, *factor, *term))?
            }
            Op::Argtop { over, along, body } => self.remembered(node, Some(*along), |this| {
                let line = this.line(*over, |this| this.value(*body))?;
                Ok(positions_by(line.len(), |a, b| line[b].order(line[a])))
            })?,
            Op::Cat { along, parts } => {
                let mut within = self.at[along.get()] as usize;
                let part = parts
                    .iter()
                    .find(|part| {
                        within
                            .checked_sub(self.size(part.index))
                            .inspect(|rest| within = *rest)
                            .is_none()
                    })
                    .expect("the parts cover the index");
                self.at[part.index.get()] = within as i128;
                self.value(part.body)?
            }
            Op::At { index, at, body, fill } => {
                let (range, value) = (self.range(*index)?, self.at[at.get()]);
                let outer = std::mem::replace(&mut self.at[index.get()], value);
                let value = self.value(if range.contains(&value) { *body } else { *fill });
                self.at[index.get()] = outer;
                value?
            }
        };
        Ok(value.cast(self.element(node)))
    }

    fn read(
        &mut self,
        tensor: TensorId,
        positions: &[Position],
        fill: Option<NodeId>,
    ) -> Result<Scalar> {
        if let Tensor::Local { axes, body, step: true, .. } = self.block.tensor(tensor) {
            // A step is read at its own indices, or along one of them in some order.
            if !self.is_visited(&axes.concat())? {
                return Ok(Scalar::Integer(0));
            }
            let mut gathered = axes.iter().zip(positions);
            let Some((axis, at)) = gathered.find_map(|(axis, at)| Some((axis, at.gathered()?)))
            else {
                return self.value(*body);
            };
            let at = self.value(at)?.integer();
            let outer = std::mem::replace(&mut self.at[axis[0].get()], at);
            let value = self.value(*body);
            self.at[axis[0].get()] = outer;
            return value;
        }
        let shape = self.dense(tensor).shape.clone();
        match (self.offset(&shape, positions)?, fill) {
            (Some(offset), _) => Ok(self.dense(tensor).values[offset]),
            (None, Some(fill)) => self.value(fill),
            (None, None) => Err("a read is out of range".to_owned()),
        }
    }

    /// The entry of `line` at the index `along`, computed once for the other free indices.
    fn remembered(
        &mut self,
        node: NodeId,
        along: Option<IndexId>,
        line: impl FnOnce(&mut Self) -> Result<Vec<Scalar>>,
    ) -> Result<Scalar> {
        let others = self.free[node.get()].iter().filter(|&&index| Some(index) != along);
        let key = (node, others.map(|index| self.at[index.get()]).collect());
        if !self.known.contains_key(&key) {
            let line = line(self)?;
            self.known.insert(key.clone(), line);
        }
        Ok(self.known[&key][along.map_or(0, |index| self.at[index.get()] as usize)])
    }

    fn reduce(&mut self, reducer: Reducer, over: &[IndexId], body: NodeId) -> Result<Scalar> {
        let (terms, element) = (self.each(over, |this| this.value(body))?, self.element(body));
        if terms.is_empty()
            && over.iter().any(|index| self.block.indices[index.get()].needs_a_term.is_some())
        {
            return Err("a range is empty".to_owned());
        }
        let first = self.range(over[0])?.start;
        let fold = |function, start: f64| {
            let mut total = Total::new(Scalar::Float(start).cast(element), element, Rounding::Once);
            terms.iter().try_for_each(|&term| total.apply(function, term)).map(|()| total.value())
        };
        match reducer {
            Reducer::Sum => fold(Function::Add, 0.0),
            Reducer::Prod => fold(Function::Mul, 1.0),
            Reducer::Mean => apply(
                Function::Div,
                &[fold(Function::Add, 0.0)?, Scalar::Float(terms.len() as f64)],
            ),
            Reducer::Max => fold(Function::Max, f64::NEG_INFINITY),
            Reducer::Min => fold(Function::Min, f64::INFINITY),
            Reducer::Any => fold(Function::Or, 0.0),
            Reducer::All => fold(Function::And, 1.0),
            Reducer::Argmax | Reducer::Argmin => {
                let extreme = if reducer == Reducer::Argmax {
                    fold(Function::Max, f64::NEG_INFINITY)
                } else {
                    fold(Function::Min, f64::INFINITY)
                }?;
                Ok(Scalar::Integer(
                    first
                        + terms
                            .iter()
                            .position(|&term| term == extreme || term.is_nan())
                            .expect("it is not empty") as i128,
                ))
            }
        }
    }

    fn scan(&mut self, scan: Scan, along: IndexId, body: NodeId) -> Result<Vec<Scalar>> {
        let mut line = self.line(along, |this| this.value(body))?;
        let function = match scan {
            Scan::Cumsum => Function::Add,
            Scan::Cumprod => Function::Mul,
            Scan::Cummax => Function::Max,
            Scan::Cummin => Function::Min,
            Scan::Argsort => return Ok(positions_by(line.len(), |a, b| line[a].order(line[b]))),
        };
        let mut total = Total::new(line[0], self.element(body).widened(), self.rounding);
        for term in &mut line[1..] {
            total.apply(function, *term)?;
            *term = total.value();
        }
        Ok(line)
    }

    fn recurrence(&mut self, along: IndexId, factor: NodeId, term: NodeId) -> Result<Vec<Scalar>> {
        let mut state = 0.0;
        self.line(along, |this| {
            let [factor, term] =
                [this.value(factor)?, this.value(term)?].map(|own| own.complex().re);
            state = term + if factor == 0.0 || state == 0.0 { 0.0 } else { factor * state };
            Ok(Scalar::Float(state))
        })
    }
}

/// The positions of a line, in a stable order.
fn positions_by(length: usize, order: impl Fn(usize, usize) -> Ordering) -> Vec<Scalar> {
    let mut positions: Vec<usize> = (0..length).collect();
    positions.sort_by(|&a, &b| order(a, b));
    positions.into_iter().map(|at| Scalar::Integer(at as i128)).collect()
}
