//! A plan as its user sees it.

use std::fmt::{self, Write};

use indicial_ir::Function;

use super::Planner;
use super::assemble::Assembler;
use super::group::{Group, Member};
use super::program::{Body, Kernel, Step, Work};
use crate::arguments::Arguments;
use crate::error::Result;
use crate::graph::{Action, Contraction, Fold, Home, Kind, Primitive, Source};

/// What [`tensor!`](crate::tensor) would run, from [`explain!`](crate::explain).
///
/// `Display` shows each kernel, what is fused into it, and the order of each contraction. That
/// text is for people, and may change.
#[derive(Clone, Debug)]
pub struct Plan {
    text: String,
    kernels: usize,
    scratch_bytes: usize,
    multiply_adds: u128,
}

impl Plan {
    /// How many passes over memory it makes, not counting the checks of gathered positions and
    /// divisors that run before them.
    pub fn kernels(&self) -> usize {
        self.kernels
    }

    /// The memory that it needs besides operands and results, over all threads.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    /// The cost of its sums of products: over each pairwise step, the product of the sizes of all
    /// indices that either side carries.
    pub fn multiply_adds(&self) -> u128 {
        self.multiply_adds
    }

    pub(crate) fn new(source: &Source, arguments: &Arguments<'_>, threads: usize) -> Result<Self> {
        let mut assembler = Assembler::new(Planner::new(source, arguments, threads)?);
        let program = assembler.program()?;
        let planner = &assembler.planner;
        let checks = planner.only_for_checks();
        let mut plan = Self {
            text: String::new(),
            kernels: planner.groups.iter().filter(|group| !checks[group.root().get()]).count(),
            scratch_bytes: program.workspace_bytes,
            multiply_adds: planner
                .graph
                .contractions
                .iter()
                .map(|contraction| contraction.multiply_adds)
                .sum(),
        };
        plan.text = format!(
            "{}, {} multiply-adds, {} of scratch",
            counted(plan.kernels, "kernel"),
            plan.multiply_adds,
            bytes(plan.scratch_bytes)
        );
        for contraction in &planner.graph.contractions {
            let _ = write!(
                plan.text,
                "\ncontract {}: {} multiply-adds",
                order(source, contraction),
                contraction.multiply_adds
            );
        }
        let mut number = 0;
        for (group, kernel) in planner.groups.iter().zip(&program.kernels) {
            if checks[group.root().get()] {
                if matches!(planner.graph.stage(group.root()).action, Action::Check(_)) {
                    let _ = write!(
                        plan.text,
                        "\ncheck the positions or divisors of {}",
                        source.label(planner.graph.value(group.root()).statement)
                    );
                }
                continue;
            }
            number += 1;
            let _ =
                write!(plan.text, "\nkernel {number}: {}", planner.describe_kernel(group, kernel));
        }
        Ok(plan)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn bytes(count: usize) -> String {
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

impl Planner<'_> {
    /// For each value, whether it is a check or serves only checks.
    fn only_for_checks(&self) -> Vec<bool> {
        let mut table = vec![false; self.facts.len()];
        for &id in self.order.iter().rev() {
            let readers = &self.facts(id).readers;
            let serves_checks = self.graph.value(id).home == Home::Temporary
                && !readers.is_empty()
                && readers.iter().all(|reader| table[reader.get()]);
            table[id.get()] =
                serves_checks || matches!(self.graph.stage(id).action, Action::Check(_));
        }
        table
    }

    fn describe_kernel(&self, group: &Group, kernel: &Kernel) -> String {
        let root = self.graph.value(group.root());
        let stored = if root.home == Home::Temporary { "a temporary for " } else { "" };
        let mut text = format!(
            "{stored}{}, {} {:?}; {}",
            self.source.label(root.statement),
            root.element,
            &root.shape[..],
            counted(kernel.tiles, "tile")
        );
        let _ = write!(
            text,
            " of {:?} on {}",
            &group.tile[..self.graph.stage(group.root()).kept],
            counted(kernel.workers, "thread")
        );
        for (member, step) in group.members.iter().rev().zip(&kernel.steps) {
            let _ = write!(text, "\n  {}", self.describe_step(member, step));
        }
        text
    }

    fn describe_step(&self, member: &Member, step: &Step) -> String {
        let stage = self.graph.stage(member.value);
        let mut functions: Vec<&str> = Vec::new();
        for id in self.graph.exprs.reachable(&[stage.body]) {
            let names: &[&str] = match self.graph.exprs[id].kind {
                Kind::Apply(Primitive::Function(function), _) => &[function.name()],
                Kind::Apply(Primitive::MulAdd, _) => &[Function::Mul.name(), Function::Add.name()],
                Kind::Apply(Primitive::Select, _) => &["if"],
                Kind::Apply(Primitive::Convert(_), _) => &["as"],
                Kind::Call(..) => &["{f}"],
                _ => &[],
            };
            functions
                .extend(names.iter().filter(|name| !functions.contains(name)).collect::<Vec<_>>());
        }
        let action = match stage.action {
            Action::Fold(fold) => [(Fold::Sum, "sum"), (Fold::Prod, "prod"), (Fold::Max, "max")]
                .iter()
                .find(|named| named.0 == fold)
                .map_or("min", |named| named.1),
            Action::Scan(indicial_ir::Scan::Cumsum, _) => "cumsum",
            Action::Scan(..) => "argsort",
            Action::Update(..) => "write",
            _ => "map",
        };
        let (form, executor) = match &step.work {
            Work::Product(product) => ("blocked ", product.leaf.executor()),
            Work::Nests(nests) => match nests
                .iter()
                .max_by_key(|nest| nest.domain.iter().map(|range| range.len()).product::<usize>())
                .map(|nest| &nest.body)
            {
                Some(Body::Leaf(leaf)) => ("", leaf.executor()),
                _ => ("", "copy"),
            },
            _ => ("", "portable"),
        };
        let of = if functions.is_empty() {
            String::new()
        } else {
            format!(
                ", with {}",
                functions.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" ")
            )
        };
        let masked = if step.guard.is_some() { ", skipping masked ranges" } else { "" };
        format!(
            "{form}{action} over {:?}{of}{masked} (for {}; {executor})",
            &stage.extents[..],
            self.source.label(self.graph.value(member.value).statement)
        )
    }
}
