//! Prints the fields of the model: their types, and how they are loaded and moved.

use std::collections::{BTreeSet, HashMap};

use super::Module;
use super::statement::Printer;
use super::wrap::{LOOSE, WIDTH, wrapped};
use crate::program::Origin;

const INDENT: usize = 8;

/// Each is bound to its name first: a `?` in every field of a struct makes rustc's time quadratic.
#[derive(Default)]
pub struct Fields {
    pub types: String,
    pub loads: String,
    pub moves: String,
    pub names: String,
    /// The types and the blocks among the loads.
    pub code: String,
}

impl Module<'_> {
    /// Comes after `forward`, which finds out whether the model draws random numbers.
    pub(super) fn fields(&self) -> Fields {
        let (program, mut fields, mut names) = (self.program, Fields::default(), Vec::new());
        let keys: HashMap<_, _> = program
            .weights()
            .map(|(variable, key, _)| (variable, key.escape_default().to_string()))
            .collect();
        let running = (0..program.variables.len()).filter(|&own| !program.is_constant(own));
        let read: BTreeSet<_> = running.flat_map(|own| program.needs(own)).collect();
        for field in read.into_iter().filter(|&own| program.is_constant(own)) {
            let name = &self.names.variables[field];
            names.push(name.as_str());
            fields.types += &wrapped(&format!("{name}:{LOOSE}{},", self.type_of(field)), 4);
            fields.moves += &wrapped(
                &format!("let {name} ={LOOSE}self.{name}.try_to_device(device)?;"),
                INDENT,
            );
            match keys.get(&field) {
                Some(key) => {
                    fields.loads +=
                        &wrapped(&format!("let {name} ={LOOSE}weights.get(\"{key}\")?;"), INDENT)
                }
                None => self.prepare(field, &keys, &mut fields),
            }
        }
        if self.sizes.draws.get() {
            fields.types += "    /// How often it has run, which makes each run's random numbers new.\n    draws: AtomicI64,\n";
            fields.loads += &wrapped("let draws = AtomicI64::new(0);", INDENT);
            names.push("draws");
            fields.moves +=
                &wrapped("let draws = AtomicI64::new(self.draws.load(Ordering::Relaxed));", INDENT);
        }
        let mut lines: Vec<String> = Vec::new();
        for name in names {
            match lines.last_mut().filter(|line| INDENT + 6 + line.len() + name.len() <= WIDTH) {
                Some(line) => *line += &format!(" {name},"),
                None => lines.push(format!("{name},")),
            }
        }
        fields.names = lines.iter().map(|line| wrapped(line, INDENT + 4)).collect();
        fields
    }

    fn prepare(&self, field: usize, keys: &HashMap<usize, String>, fields: &mut Fields) {
        let (name, mut statements) = (&self.names.variables[field], Vec::new());
        fields.loads += &wrapped(&format!("let {name} = {{"), INDENT);
        for own in self.program.with_needs(field) {
            if let Origin::Prepared(statement) = &self.program.variables[own].origin {
                statements.push((own, &**statement));
                continue;
            }
            let typed = format!(
                "{}:{LOOSE}Tensor<{}>",
                self.names.variables[own],
                self.shape_and_element(own)
            );
            fields.loads += &wrapped(
                &format!("let {typed} ={LOOSE}weights.get(\"{}\")?;", keys[&own]),
                INDENT + 4,
            );
            fields.code += &typed;
        }
        let mut printer = Printer::new(self);
        printer.has_fields = false;
        let block = printer.block(&statements, std::slice::from_ref(name), INDENT + 8);
        let block = [
            wrapped("try_tensor! {", INDENT + 4),
            block,
            wrapped("}?.try_into_dims()?", INDENT + 4),
        ]
        .concat();
        fields.loads += &(block.clone() + &wrapped("};", INDENT));
        fields.code += &block;
    }
}
