//! Prints the statements of one block, and the header that sizes their indices.

use std::collections::BTreeSet;

use indicial_ir::Function;

use super::Module;
use super::wrap::{LOOSE, tuple, wrapped};
use crate::formula::{Expr, Index, Kind, Source};
use crate::program::Statement;
use crate::size::Size;

/// Within a block, an index's name stands for one size, so that one header serves every statement.
pub struct Printer<'a> {
    pub(super) module: &'a Module<'a>,
    /// Whether the model exists yet, and so has its fields.
    pub(super) has_fields: bool,
    sizes: Vec<(String, Size)>,
    /// The numbers in `sizes` of those that the header must state.
    stated: BTreeSet<usize>,
    /// The indices of the statement at hand, each with its number in `sizes`.
    bound: Vec<(Index, usize)>,
    /// That of the loop at hand, which all its statements have.
    step: Option<(Index, usize)>,
    /// Those that take their size from an axis.
    sized: Vec<Index>,
    /// Those whose lengths can be named at this point.
    pub(super) scope: Vec<Index>,
}

impl<'a> Printer<'a> {
    pub fn new(module: &'a Module<'a>) -> Self {
        Self {
            module,
            has_fields: true,
            sizes: Vec::new(),
            stated: BTreeSet::new(),
            bound: Vec::new(),
            step: None,
            sized: Vec::new(),
            scope: Vec::new(),
        }
    }

    /// All that is between a block's braces.
    pub fn block(
        mut self,
        statements: &[(usize, &Statement)],
        results: &[String],
        indent: usize,
    ) -> String {
        let lines = self.statements(statements);
        let lines =
            self.header().into_iter().chain(lines).map(|line| {
                wrapped(line.trim_start(), indent + line.len() - line.trim_start().len())
            });
        lines.collect::<String>() + &tuple("", results, "", indent)
    }

    fn header(&self) -> Option<String> {
        let entries = self.stated.iter().map(|&n| {
            let (name, size) = &self.sizes[n];
            let dim = size.symbol().and_then(|symbol| self.module.names.dims[symbol].as_ref());
            format!(
                "{name}{} = {}",
                dim.map_or(String::new(), |dim| format!(": {dim}")),
                self.module.sizes.braced(size)
            )
        });
        (!self.stated.is_empty())
            .then(|| format!("<{}>", entries.collect::<Vec<_>>().join(&format!(",{LOOSE}"))))
    }

    /// A block that reads these axes of two inputs with one index, and so fails unless they agree.
    pub fn mismatch(&self, pair: [(usize, usize); 2]) -> String {
        let variables = &self.module.program.variables;
        let index = self.new_name(&variables[pair[0].0].shape[pair[0].1]);
        let [a, b] = pair.map(|(input, axis)| {
            let at: Vec<_> = (0..variables[input].shape.len())
                .map(|own| if own == axis { &index } else { "{0}" })
                .collect();
            format!("{}[{}] as f32", self.module.names.variables[input], at.join(", "))
        });
        format!("[{index}] ={LOOSE}{a}{LOOSE}+ {b}")
    }

    /// The lines of some variables, among which any loop is whole.
    fn statements(&mut self, all: &[(usize, &Statement)]) -> Vec<String> {
        let (program, mut lines) = (self.module.program, Vec::new());
        let start = |variable: usize| program.loop_of(variable).map(|own| own.variables.start);
        for run in all.chunk_by(|a, b| start(a.0) == start(b.0)) {
            let is_written = run.iter().any(|(_, statement)| statement.write.is_some());
            let Some(own) = program.loop_of(run[0].0).filter(|_| is_written) else {
                lines.extend(self.in_turn(run));
                continue;
            };
            let (body, states): (Vec<_>, Vec<_>) =
                run.iter().partition(|entry| own.body.contains(&entry.0));
            lines.extend(
                states.iter().map(|&(variable, statement)| self.definition(variable, statement)),
            );
            self.open(&[]);
            lines.push(format!("for {} in .. {{", self.bind(&own.step)));
            self.step = self.bound.pop();
            let mut inner = self.in_turn(&body);
            inner.extend(states.iter().filter_map(|(_, statement)| self.write(statement)));
            lines.extend(
                inner.into_iter().map(|line| format!("    {line}")).chain(["}".to_owned()]),
            );
            self.step = None;
        }
        lines
    }

    fn in_turn(&mut self, all: &[(usize, &Statement)]) -> Vec<String> {
        all.iter()
            .flat_map(|&(variable, statement)| {
                [Some(self.definition(variable, statement)), self.write(statement)]
            })
            .flatten()
            .collect()
    }

    fn definition(&mut self, variable: usize, statement: &Statement) -> String {
        self.open(&[&statement.body]);
        let axes = statement.axes.iter().map(|axis| {
            let names: Vec<_> = axis.iter().map(|index| self.bind(index)).collect();
            if names.len() == 1 { names.concat() } else { format!("({})", names.join(", ")) }
        });
        let (axes, name) =
            (axes.collect::<Vec<_>>().join(", "), &self.module.names.variables[variable]);
        let qualifier = if statement.write.is_some() { "mut " } else { "" };
        format!("let {qualifier}{name}[{axes}] ={LOOSE}{};", self.root(&statement.body))
    }

    fn write(&mut self, statement: &Statement) -> Option<String> {
        let write = statement.write.as_ref()?;
        self.open(&[&write.target, &write.value]);
        write
            .indices
            .iter()
            .filter(|index| !index.size().is(1))
            .for_each(|index| drop(self.bind(index)));
        Some(format!(
            "{} {}={LOOSE}{};",
            self.root(&write.target),
            write.operator.map_or("", Function::name),
            self.root(&write.value)
        ))
    }

    /// Finds the indices that stand alone on an axis of their own size, and are in no window.
    fn open(&mut self, roots: &[&Expr]) {
        let (mut alone, mut windowed) = (Vec::new(), Vec::new());
        for part in roots.iter().flat_map(|root| root.parts()) {
            let shape = match &part.kind {
                Kind::Read(Source::Variable(variable)) => {
                    self.module.program.variables[*variable].shape.clone()
                }
                Kind::Read(Source::Table(table)) => {
                    table.shape.iter().map(|&size| (size as i64).into()).collect()
                }
                Kind::Cat(along, _) => {
                    alone.push(along.clone());
                    continue;
                }
                _ => continue,
            };
            for (at, size) in part
                .arguments
                .iter()
                .zip(&shape)
                .filter_map(|(at, size)| Some((at.affine()?, size)))
            {
                match at.index() {
                    Some(index) if index.size() == size => alone.push(index.clone()),
                    _ => windowed.extend(at.terms.iter().map(|term| term.0.clone())),
                }
            }
        }
        alone.retain(|index| !windowed.contains(index));
        (self.sized, self.bound, self.scope) =
            (alone, self.step.iter().cloned().collect(), Vec::new());
    }

    /// Gives an index a name that no other in this statement has.
    pub(super) fn bind(&mut self, index: &Index) -> String {
        let is_free = |n: &usize| {
            self.sizes[*n].1 == *index.size() && self.bound.iter().all(|bound| bound.1 != *n)
        };
        let number = (0..self.sizes.len()).find(is_free).unwrap_or_else(|| {
            self.sizes.push((self.new_name(index.size()), index.size().clone()));
            self.sizes.len() - 1
        });
        if !self.sized.contains(index) {
            self.stated.insert(number);
        }
        self.bound.push((index.clone(), number));
        self.scope.push(index.clone());
        self.sizes[number].0.clone()
    }

    /// Lets a part of a `cat` go by the name of the whole.
    pub(super) fn bind_as(&mut self, part: &Index, whole: &Index) {
        self.bound.push((part.clone(), self.number_of(whole)));
    }

    fn number_of(&self, index: &Index) -> usize {
        self.bound.iter().rfind(|bound| bound.0 == *index).expect("the index is bound").1
    }

    pub(super) fn name_of(&self, index: &Index) -> &str {
        &self.sizes[self.number_of(index)].0
    }

    /// The initial of a run-time size or the letter after that, and else one from `i` on.
    fn new_name(&self, size: &Size) -> String {
        let initial =
            size.symbol().and_then(|symbol| self.module.names.sizes[symbol].chars().next());
        let own = initial.into_iter().flat_map(|initial| (initial..='z').take(2));
        let letters = "ijklmnpqruvwxyzacdefgh".chars();
        let numbered =
            (2..).flat_map(|round| letters.clone().map(move |letter| format!("{letter}{round}")));
        let mut names = own.chain(letters.clone()).map(String::from).chain(numbered);
        names
            .find(|name| {
                !self.module.names.is_taken(name) && self.sizes.iter().all(|known| known.0 != *name)
            })
            .expect("they do not end")
    }
}
