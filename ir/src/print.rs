//! A block as text, close to how a user would write it with every sum spelled out.
//!
//! A tensor is shown by its name and its number, as in `x.0`, because names repeat. A node that
//! several others use is printed once, as `%7 = ..`.

use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

use crate::{
    Block, Coordinate, IndexId, Item, Literal, Loop, NodeId, Op, Position, Size, SizeId, Tensor,
    TensorId, Type, TypeId,
};

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

struct Printer<'a> {
    block: &'a Block,
    /// The nodes of the current statement that are printed on lines of their own.
    named: HashSet<NodeId>,
}

impl Display for Block {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut printer = Printer { block: self, named: HashSet::new() };
        printer.items(f, &self.items(self.ids()), 0)?;
        writeln!(f, "return ({})", list(self.results.iter().map(|&id| printer.tensor(id))))
    }
}

impl Printer<'_> {
    fn items(&mut self, f: &mut Formatter<'_>, items: &[Item], indent: usize) -> fmt::Result {
        for item in items {
            match item {
                Item::Statement(id) => {
                    for node in self.name_shared_nodes(*id) {
                        writeln!(f, "{:indent$}%{} = {}", "", node.get(), self.operation(node))?;
                    }
                    writeln!(f, "{:indent$}{}", "", self.statement(*id))?;
                }
                Item::Loop(number, body) => {
                    let Loop { index, descends, .. } = self.block.loops[*number];
                    let order = if descends { ", descending" } else { "" };
                    writeln!(f, "{:indent$}for {}{order} {{", "", self.binder(index))?;
                    self.items(f, body, indent + 4)?;
                    writeln!(f, "{:indent$}}}", "")?;
                }
            }
        }
        Ok(())
    }

    /// The nodes that a statement uses twice and that are worth a name, in order.
    fn name_shared_nodes(&mut self, id: TensorId) -> Vec<NodeId> {
        let (mut open, mut seen) = (self.block.tensor(id).roots(), HashSet::new());
        self.named.clear();
        while let Some(node) = open.pop() {
            let children = self.block.node(node).op.children();
            if seen.insert(node) {
                open.extend(children);
            } else if !children.is_empty() {
                self.named.insert(node);
            }
        }
        let mut named: Vec<_> = self.named.iter().copied().collect();
        named.sort_unstable();
        named
    }

    fn statement(&self, id: TensorId) -> String {
        let name = self.tensor(id);
        match self.block.tensor(id) {
            Tensor::Operand(_) => format!("operand {name}, of rank {}", self.block.rank(id)),
            Tensor::Local { axes, body, .. } => {
                let axes = axes.iter().map(|axis| match axis[..] {
                    [index] => self.binder(index),
                    _ => format!("({})", self.binders(axis)),
                });
                format!("let {name}[{}] = {}", list(axes), self.node(*body))
            }
            Tensor::Carried { base, is_entry } => {
                let when = if *is_entry { "at this step" } else { "after the loop" };
                format!("let {name} = {} {when}", self.tensor(*base))
            }
            Tensor::Update(update) => format!(
                "let {name} = for [{}] {}[{}] {}= {}",
                self.binders(&update.indices),
                self.tensor(update.base),
                self.positions(&update.positions),
                update.operator.map_or("", |operator| operator.name()),
                self.node(update.value)
            ),
        }
    }

    fn tensor(&self, id: TensorId) -> String {
        let name = self.block.name(id);
        let name = if name.contains(' ') { format!("\"{name}\"") } else { name.to_owned() };
        format!("{name}.{}", id.get())
    }

    fn index(&self, id: IndexId) -> String {
        self.block.indices[id.get()].name.clone()
    }

    /// An index where it is introduced, with its range if it has one.
    fn binder(&self, id: IndexId) -> String {
        let bounds = self.block.indices[id.get()].bounds;
        let [start, end] = [bounds.start, bounds.end]
            .map(|bound| bound.map_or(String::new(), |bound| self.coordinate(bound)));
        match (bounds.is_whole(), bounds.is_inclusive) {
            (true, _) => self.index(id),
            (_, true) => format!("{} in {start}..={end}", self.index(id)),
            (_, false) => format!("{} in {start}..{end}", self.index(id)),
        }
    }

    fn binders(&self, indices: &[IndexId]) -> String {
        list(indices.iter().map(|&index| self.binder(index)))
    }

    fn size(&self, id: SizeId) -> String {
        let name = |operand: usize| &self.block.operands[operand].name;
        match self.block.sizes.steps[id.get()] {
            Size::Literal(value) => value.to_string(),
            Size::Axis(operand, axis) => format!("{}.shape[{axis}]", name(operand)),
            Size::Value(operand) => format!("{{{}}}", name(operand)),
            Size::Run(operand) => format!("{}.shape[..]", name(operand)),
            Size::Dim(_) | Size::Later(_) | Size::Op(..) => format!("size{}", id.get()),
        }
    }

    fn coordinate(&self, coordinate: Coordinate) -> String {
        let affine = match coordinate {
            Coordinate::Affine(id) => &self.block.affines[id.get()],
            Coordinate::Gathered(node) => return self.node(node),
        };
        let terms = affine.terms.iter().map(|&(index, step)| match self.size(step).as_str() {
            "1" => self.index(index),
            step => format!("{step} * {}", self.index(index)),
        });
        let offset = Some(self.size(affine.offset));
        let offset = offset.filter(|offset| offset != "0" || affine.terms.is_empty());
        terms.chain(offset).collect::<Vec<_>>().join(" + ")
    }

    fn positions(&self, positions: &[Position]) -> String {
        list(positions.iter().map(|&Position { coordinate, edge }| match edge {
            Some(edge) => {
                format!("{}({})", format!("{edge:?}").to_lowercase(), self.coordinate(coordinate))
            }
            None => self.coordinate(coordinate),
        }))
    }

    /// A mixed type goes by its first side, which differs from it only beside a complex number.
    fn ty(&self, id: TypeId) -> String {
        match self.block.types[id.get()] {
            Type::Known(element) => element.to_string(),
            Type::Operand(operand) => format!("type({})", self.block.operands[operand].name),
            Type::Given(slot) => format!("type{slot}"),
            Type::Widened(narrow) => format!("wide({})", self.ty(narrow)),
            Type::Mixed(first, _) => self.ty(first),
        }
    }

    fn node(&self, id: NodeId) -> String {
        if self.named.contains(&id) { format!("%{}", id.get()) } else { self.operation(id) }
    }

    /// A node beside an operator, in parentheses if it has one of its own.
    fn term(&self, id: NodeId) -> String {
        let is_infix = match &self.block.node(id).op {
            Op::Map(function, sides) => function.is_operator() && sides.len() == 2,
            op => matches!(op, Op::Cast(_) | Op::Select { .. }),
        };
        let text = self.node(id);
        if is_infix && !self.named.contains(&id) { format!("({text})") } else { text }
    }

    fn operation(&self, id: NodeId) -> String {
        let nodes = |all: &[NodeId]| list(all.iter().map(|&node| self.node(node)));
        let node = self.block.node(id);
        match &node.op {
            Op::Literal(Literal::Integer(value)) => value.to_string(),
            Op::Literal(Literal::Float(value, _)) => format!("{value:?}"),
            Op::Index(index) => self.index(*index),
            Op::Len(index) => format!("len({})", self.index(*index)),
            Op::Map(function, arguments) => match (function.name(), &arguments[..]) {
                (name, _) if !function.is_operator() => format!("{name}({})", nodes(arguments)),
                (name, &[a, b]) => format!("{} {name} {}", self.term(a), self.term(b)),
                (name, _) => format!("{name}{}", self.term(arguments[0])),
            },
            Op::Select { test, yes, no } => {
                let [test, yes, no] = [test, yes, no].map(|&part| self.node(part));
                format!("if {test} {{ {yes} }} else {{ {no} }}")
            }
            Op::Cast(inner) => format!("{} as {}", self.term(*inner), self.ty(node.ty)),
            Op::Surrogate { value, like: None } => format!("detach({})", self.node(*value)),
            Op::Surrogate { value, .. } => format!("surrogate({})", self.node(*value)),
            Op::Call(callee, arguments) => format!("{{f{callee}}}({})", nodes(arguments)),
            Op::Read { tensor, positions, fill } => {
                let read = format!("{}[{}]", self.tensor(*tensor), self.positions(positions));
                fill.map_or(read.clone(), |fill| format!("pad({read}, {})", self.node(fill)))
            }
            Op::Reduce { reducer, over, body } => {
                format!("{}[{}]({})", reducer.name(), self.binders(over), self.node(*body))
            }
            Op::Scan { scan, along, body } => {
                format!("{}[{}]({})", scan.name(), self.index(*along), self.node(*body))
            }
            Op::Recurrence { along, factor, term } => {
                format!("recurrence[{}]({})", self.index(*along), nodes(&[*factor, *term]))
            }
            Op::Argtop { over, along, body } => {
                let [over, along] = [over, along].map(|&index| self.index(index));
                format!("argtop[{over} -> {along}]({})", self.node(*body))
            }
            Op::Random(distribution, keys) => format!("{}({})", distribution.name(), nodes(keys)),
            Op::At { index, at, body, fill } => {
                let (index, at) = (self.binder(*index), self.index(*at));
                format!("at[{index} = {at}]({})", nodes(&[*body, *fill]))
            }
            Op::Cat { along, .. } => {
                format!("cat[{}]({})", self.index(*along), nodes(&node.op.children()))
            }
        }
    }
}
