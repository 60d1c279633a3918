//! Prints the method `forward`.

use std::collections::{BTreeMap, BTreeSet};

use super::Module;
use super::statement::Printer;
use super::steps::{INDENT, Steps, failing_if};
use super::wrap::{LOOSE, tuple, wrapped};

impl Module<'_> {
    pub(super) fn forward(&self) -> String {
        let (checks, checked) = self.checks();
        let body = Steps::all(self);
        let (measures, measured) = self.measures();
        let needed =
            (0..self.program.variables.len()).flat_map(|variable| self.program.needs(variable));
        let read: BTreeSet<_> = needed.chain(measured).chain(checked).collect();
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
        let draw = if self.sizes.draws.get() {
            wrapped("let draw = self.draws.fetch_add(1, Ordering::Relaxed);", INDENT)
        } else {
            String::new()
        };
        let preamble = Some(measures + &draw + &checks).filter(|text| !text.is_empty());
        let body = preamble.into_iter().chain(body).collect::<Vec<_>>().join("\n");
        let returned = tuple(") -> Result<", &types, ", Error> {", 4);
        let opening = "    /// Runs the model.\n    pub fn forward(\n";
        format!("{opening}{parameters}{returned}{body}{results}    }}\n")
    }

    pub(super) fn names_of(&self, variables: &[usize]) -> Vec<String> {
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
                    text += &failing_if(
                        &format!("{a} != {b}"),
                        &Printer::new(self).mismatch(pair),
                        INDENT,
                    );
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
}
