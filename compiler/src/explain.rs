//! What `explain!` shows of a program, on any device.

use std::fmt::{self, Write};

use indicial_ir::Function;

use crate::Source;
use crate::graph::{
    Action, Contraction, Graph, Home, Kind, Primitive, Recurrence, Sizes, ValueId, VarSet,
};

/// The contents of an `indicial::Plan`.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub text: String,
    pub kernels: usize,
    pub scratch_bytes: usize,
    pub multiply_adds: u128,
}

/// A plan that a back end is describing, kernel by kernel.
pub struct Explanation<'a> {
    source: &'a Source,
    graph: &'a Graph,
    /// For each value, whether it does more than serve a check.
    is_work: Vec<bool>,
    shortfall: usize,
    kernels: usize,
    lines: String,
}

impl<'a> Explanation<'a> {
    /// `shortfall` is how far this call's count is below the one that was planned for.
    pub fn new(source: &'a Source, graph: &'a Graph, shortfall: usize) -> Self {
        let mut is_work: Vec<_> =
            graph.values.iter().map(|value| value.home != Home::Temporary).collect();
        for &id in graph.order.iter().rev() {
            let stage = graph.stage(id);
            if is_work[id.get()] {
                graph.loads(&stage.roots()).for_each(|(input, _)| is_work[input.get()] = true);
                is_work[graph.storage(id).get()] = true;
            }
        }
        Self { source, graph, is_work, shortfall, kernels: 0, lines: String::new() }
    }

    /// Planned lengths as they are in this call.
    pub fn actual(&self, lengths: &[usize], counted: VarSet) -> Sizes {
        let short = |n: usize| if counted.contains(n) { self.shortfall } else { 0 };
        lengths.iter().enumerate().map(|(n, length)| length - short(n)).collect()
    }

    pub fn note(&mut self, line: fmt::Arguments<'_>) {
        let _ = write!(self.lines, "\n{line}");
    }

    /// Lists the `count` kernels that store `root`.
    pub fn add(&mut self, root: ValueId, count: usize, details: &str) {
        let value = self.graph.value(root);
        let label = self.source.label(value.statement);
        if matches!(self.graph.stage(root).action, Action::Check(_)) {
            let _ = write!(self.lines, "\ncheck the positions or divisors of {label}");
        } else if self.is_work[root.get()] {
            let (first, last) = (self.kernels + 1, self.kernels + count);
            let numbers = if count == 1 {
                format!("kernel {first}")
            } else {
                format!("kernels {first} to {last}")
            };
            let stored = if value.home == Home::Temporary { "a temporary for " } else { "" };
            let (element, shape) =
                (value.element, self.actual(&value.shape, self.graph.counted_axes(root)));
            let _ =
                write!(self.lines, "\n{numbers}: {stored}{label}, {element} {shape:?}; {details}");
            self.kernels = last;
        }
    }

    /// Lists the one kernel that takes all the steps of a loop.
    pub fn add_recurrence(&mut self, recurrence: &Recurrence, executor: &str) {
        let names = recurrence
            .writes
            .iter()
            .map(|own| self.source.label(self.graph.value(own.value).statement));
        let (steps, lanes) =
            (counted(recurrence.steps(), "step"), counted(recurrence.lanes(), "lane"));
        let (names, carried) = (list(names), counted(recurrence.carried.len(), "value"));
        self.kernels += 1;
        let _ = write!(
            self.lines,
            "\nkernel 1: {names}; {steps} of a recurrence on {lanes}, which carries {carried}; {executor}"
        );
    }

    /// What one stage of a kernel computes.
    pub fn stage(&self, id: ValueId, skips_masked: bool, executor: Option<&str>) -> String {
        let stage = self.graph.stage(id);
        let mut functions: Vec<&str> = Vec::new();
        for id in self.graph.exprs.reachable(&[stage.body]) {
            let names: &[&str] = match self.graph.exprs[id].kind {
                _ if stage.is_search() && id == stage.body => &[],
                Kind::Apply(Primitive::Function(function), _) => &[function.name()],
                Kind::Apply(Primitive::MulAdd, _) => &[Function::Mul.name(), Function::Add.name()],
                Kind::Apply(Primitive::Dot(dot) | Primitive::DotAdd(dot), _) => &[dot.name()],
                Kind::Apply(Primitive::Select, _) => &["if"],
                Kind::Apply(Primitive::Convert(_), _) => &["as"],
                Kind::Call(..) => &["{f}"],
                _ => &[],
            };
            functions
                .extend(names.iter().filter(|name| !functions.contains(name)).collect::<Vec<_>>());
        }
        let action = match stage.action {
            Action::Reduce(reduction) => reduction.name(),
            Action::Scan(scan, _) => scan.name(),
            Action::Update(..) => "write",
            Action::Map | Action::Check(_) => "map",
        };
        let functions: String = functions.iter().map(|name| format!(" `{name}`")).collect();
        let with = if functions.is_empty() { "" } else { ", with" };
        let masked = if skips_masked { ", skipping masked ranges" } else { "" };
        let executor = executor.map_or(String::new(), |executor| format!("; {executor}"));
        format!(
            "{action} over {:?}{with}{functions}{masked} (for {}{executor})",
            self.actual(&stage.extents, stage.counted),
            self.source.label(self.graph.value(id).statement)
        )
    }

    pub fn finish(self, scratch_bytes: usize) -> Report {
        let contractions = &self.graph.contractions;
        let multiply_adds = contractions.iter().map(|contraction| contraction.multiply_adds).sum();
        let mut text = format!(
            "{}, {multiply_adds} multiply-adds, {} of scratch",
            counted(self.kernels, "kernel"),
            bytes(scratch_bytes)
        );
        for contraction in contractions {
            let (order, count) = (order(self.source, contraction), contraction.multiply_adds);
            let _ = write!(text, "\ncontract {order}: {count} multiply-adds");
        }
        Report { text: text + &self.lines, kernels: self.kernels, scratch_bytes, multiply_adds }
    }
}

/// A local's name as a message shows it. The compiler's own are phrases, such as "the result".
pub fn label(name: &str) -> String {
    if name.contains(' ') { name.to_owned() } else { format!("`{name}`") }
}

/// A line of a plan that is one of several, each of which numbers its kernels from 1.
pub fn unnumbered(line: &str) -> String {
    match line.split_once(':') {
        Some((number, rest)) if number.starts_with("kernel ") => format!("kernel:{rest}"),
        _ => line.to_owned(),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn bytes(count: usize) -> String {
    match count {
        ..1_000 => format!("{count} B"),
        1_000..1_000_000 => format!("{:.1} kB", count as f64 / 1e3),
        _ => format!("{:.1} MB", count as f64 / 1e6),
    }
}

fn order(source: &Source, contraction: &Contraction) -> String {
    let mut terms: Vec<String> =
        contraction.factors.iter().map(|&factor| source.describe(factor)).collect();
    for &(left, right) in &contraction.steps {
        terms.push(format!("({} * {})", terms[left], terms[right]));
    }
    let whole = &terms[terms.len() - 1];
    whole[1..whole.len() - 1].to_owned()
}

pub fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
