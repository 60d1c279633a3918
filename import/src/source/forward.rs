//! Prints the method `forward`.

use std::collections::{BTreeMap, BTreeSet};

use super::Module;
use super::blocks::{self, Block};
use super::statement::Printer;
use super::wrap::{LOOSE, listed, wrapped};

const INDENT: usize = 8;

/// One item as it is, and several as a tuple.
fn tuple(before: &str, items: &[String], after: &str, indent: usize) -> String {
    match items {
        [only] => wrapped(&format!("{before}{only}{after}"), indent),
        _ => listed(&format!("{before}("), items, &format!("){after}"), indent),
    }
}

/// Only a block can make an `Error`, so this runs one that then fails, and names the cause.
fn failing_if(condition: &str, block: &str) -> String {
    [
        wrapped(&format!("if {condition} {{"), INDENT),
        wrapped(&format!("try_tensor!({block})?;"), INDENT + 4),
        wrapped("}", INDENT),
    ]
    .concat()
}

impl Module<'_> {
    pub(super) fn forward(&self) -> String {
        let (mut checks, checked) = self.checks();
        let blocks = blocks::cut(self.program);
        let body: Vec<_> = blocks
            .iter()
            .enumerate()
            .map(|(n, block)| self.block(block, n + 1 == blocks.len()))
            .collect();
        let (measures, measured) = self.measures();

        let statements = blocks
            .iter()
            .flat_map(|block| &block.statements)
            .filter_map(|&n| self.program.statement(n));
        let read: BTreeSet<_> = statements
            .flat_map(|statement| statement.reads())
            .chain(measured)
            .chain(checked)
            .collect();
        let parameters = self.inputs().map(|input| {
            format!(
                "{}{}:{LOOSE}&{}",
                if read.contains(&input) { "" } else { "_" },
                self.names.variables[input],
                self.type_of(input)
            )
        });
        let parameters: String = ["&self".to_owned()]
            .into_iter()
            .chain(parameters)
            .map(|text| wrapped(&(text + ","), INDENT))
            .collect();
        let types: Vec<_> =
            self.program.outputs.iter().map(|&output| self.type_of(output)).collect();
        let results = match &self.names_of(&self.program.outputs)[..] {
            [only] => wrapped(&format!("{only}.try_into_dims()"), INDENT),
            all => tuple(
                "Ok(",
                &all.iter().map(|name| format!("{name}.try_into_dims()?")).collect::<Vec<_>>(),
                ")",
                INDENT,
            ),
        };
        for divisor in self.sizes.divisors.take() {
            checks += &failing_if(&format!("{divisor} == 0"), &format!("[] = 1 / {{{divisor}}}"));
        }
        let preamble = Some(measures + &checks).filter(|text| !text.is_empty());
        let body = preamble.into_iter().chain(body).collect::<Vec<_>>().join("\n");
        let returned = tuple(") -> Result<", &types, ", Error> {", 4);
        let opening = "    /// Runs the model.\n    pub fn forward(\n";
        format!("{opening}{parameters}{returned}{body}{results}    }}\n")
    }

    fn names_of(&self, variables: &[usize]) -> Vec<String> {
        variables.iter().map(|&variable| self.names.variables[variable].clone()).collect()
    }

    fn symbols_of(&self, input: usize) -> impl Iterator<Item = Option<usize>> {
        self.program.variables[input].shape.iter().map(|size| size.symbol())
    }

    /// For each axis that repeats a run-time size, a check that they agree, and the inputs that it reads.
    fn checks(&self) -> (String, Vec<usize>) {
        let (mut first, mut text, mut read) = (BTreeMap::new(), String::new(), Vec::new());
        for input in self.inputs() {
            for (axis, symbol) in self
                .symbols_of(input)
                .enumerate()
                .filter_map(|(axis, symbol)| Some((axis, symbol?)))
            {
                let pair = [*first.entry(symbol).or_insert((input, axis)), (input, axis)];
                if pair[0] != pair[1] {
                    let [a, b] = pair.map(|(input, axis)| {
                        format!("{}.shape()[{axis}]", self.names.variables[input])
                    });
                    text += &failing_if(&format!("{a} != {b}"), &Printer::new(self).mismatch(pair));
                    read.extend(pair.map(|own| own.0));
                }
            }
        }
        (text, read)
    }

    /// Binds each run-time size that has been used, and gives the inputs that they come from.
    fn measures(&self) -> (String, Vec<usize>) {
        let (mut wanted, mut text, mut measured) =
            (self.sizes.used.take(), String::new(), Vec::new());
        for input in self.inputs() {
            let names = self.symbols_of(input).map(|symbol| {
                symbol
                    .filter(|symbol| wanted.remove(symbol))
                    .map_or("_", |symbol| &self.names.sizes[symbol])
            });
            let names: Vec<_> = names.collect();
            if names.iter().any(|&name| name != "_") {
                let (names, name) =
                    (names.join(&format!(",{LOOSE}")), &self.names.variables[input]);
                text += &wrapped(
                    &format!("let [{names}] ={LOOSE}{name}.shape().map(|size| size as i64);"),
                    INDENT,
                );
                measured.push(input);
            }
        }
        (text, measured)
    }

    fn block(&self, Block { statements, results, finished }: &Block, is_last: bool) -> String {
        let (mut printer, results) = (Printer::new(self), self.names_of(results));
        let own = || statements.iter().filter_map(|&n| Some((n, self.program.statement(n)?)));
        let lines = printer.statements(&own().collect::<Vec<_>>());
        let mut text = invocation(
            &tuple("let ", &results, " = try_tensor! {", INDENT),
            &printer,
            &lines,
            &tuple("", &results, "", INDENT + 4),
        );
        // A block that reads no tensor runs on the CPU.
        if own().flat_map(|(_, statement)| statement.reads()).all(|read| statements.contains(&read))
        {
            text.extend(results.iter().map(|name| {
                wrapped(&format!("let {name} ={LOOSE}{name}.try_to_device(&self.device)?;"), INDENT)
            }));
        }
        if !finished.is_empty() && !is_last {
            text += &tuple("drop(", &self.names_of(finished), ");", INDENT);
        }
        text
    }
}

fn invocation(opening: &str, printer: &Printer<'_>, lines: &[String], results: &str) -> String {
    let lines: String = printer
        .header()
        .iter()
        .chain(lines)
        .map(|line| wrapped(line.trim_start(), INDENT + 4 + line.len() - line.trim_start().len()))
        .collect();
    format!("{opening}{lines}{results}{}", wrapped("}?;", INDENT))
}
