//! Prints a program as a Rust module.

mod blocks;
mod expression;
mod forward;
mod names;
mod scalars;
mod statement;
mod wrap;

use std::cell::RefCell;
use std::collections::BTreeSet;

use self::names::Names;
use self::scalars::Sizes;
use self::wrap::{LOOSE, listed, wrapped};
use crate::formula::Definition;
use crate::program::{Origin, Program};

struct Module<'a> {
    program: &'a Program,
    names: &'a Names,
    sizes: Sizes<'a>,
}

pub fn module(program: &Program) -> String {
    let names = &Names::new(program);
    let module = Module {
        program,
        names,
        sizes: Sizes {
            names: &names.sizes,
            used: RefCell::default(),
            divisors: RefCell::default(),
        },
    };
    let (mut fields, mut loads, mut moves) = (String::new(), String::new(), String::new());
    for (variable, key, _) in program.weights() {
        let name = &names.variables[variable];
        fields += &wrapped(&format!("{name}:{LOOSE}{},", module.type_of(variable)), 4);
        loads +=
            &wrapped(&format!("{name}:{LOOSE}weights.get(\"{}\")?,", key.escape_default()), 12);
        moves += &wrapped(&format!("{name}:{LOOSE}self.{name}.try_to_device(device)?,"), 12);
    }
    let opened = if loads.is_empty() { "" } else { "let weights = " };
    let forward = module.forward();
    let dims = module.dims() + &definitions(&forward);
    let items = format!(
        include_str!("module.txt"),
        dims = dims,
        fields = fields,
        opened = opened,
        loads = loads,
        moves = moves,
        forward = forward
    );

    // The loads are left out, because a weight's key can hold any word.
    let imports = imports(&[&dims, &fields, &forward].map(String::as_str).concat());
    let heading = "// Imported from ONNX by indicial-import.";
    format!("{heading}\n\nuse std::path::Path;\n\n#[rustfmt::skip]\n{imports}\n{items}")
}

/// Those that `code` calls.
fn definitions(code: &str) -> String {
    let called =
        Definition::ALL.into_iter().filter(|own| code.contains(&format!("{}!", own.name())));
    let sources: Vec<_> =
        called.map(|own| format!("    {}\n", own.source().replace('\n', "\n    "))).collect();
    if sources.is_empty() {
        String::new()
    } else {
        format!("formula! {{\n{}}}\n\n", sources.join("\n"))
    }
}

/// The `use` of what the template needs from `indicial`, and of what `code` names.
fn imports(code: &str) -> String {
    let words: Vec<_> = code
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_' && letter != '!')
        .collect();
    let is_named =
        |name: &&str| words.contains(name) || ["Cpu", "Device", "Error", "Weights"].contains(name);
    let all = [
        "Cpu",
        "Device",
        "Dyn",
        "Error",
        "Fixed",
        "Tensor",
        "Weights",
        "bf16",
        "dims!",
        "f16",
        "formula!",
        "try_tensor!",
    ];
    let imports: Vec<_> = all
        .into_iter()
        .filter(is_named)
        .map(|name| name.trim_end_matches('!').to_owned())
        .collect();
    listed("use indicial::{", &imports, "};", 0)
}

impl Module<'_> {
    fn inputs(&self) -> impl Iterator<Item = usize> {
        (0..self.program.variables.len())
            .filter(|&n| matches!(self.program.variables[n].origin, Origin::Input))
    }

    fn dims(&self) -> String {
        let used: BTreeSet<_> = self
            .inputs()
            .flat_map(|input| &self.program.variables[input].shape)
            .filter_map(|size| size.symbol())
            .collect();
        let dims: String = used
            .into_iter()
            .filter_map(|symbol| Some(format!("    pub {};\n", self.names.dims[symbol].as_ref()?)))
            .collect();
        if dims.is_empty() { dims } else { format!("dims! {{\n{dims}}}\n\n") }
    }

    fn type_of(&self, variable: usize) -> String {
        let variable = &self.program.variables[variable];
        let dims = variable.shape.iter().map(|size| match (size.constant(), size.symbol()) {
            (Some(size), _) => format!("Fixed<{size}>"),
            (_, symbol) => symbol
                .and_then(|symbol| self.names.dims[symbol].clone())
                .unwrap_or_else(|| "Dyn".to_owned()),
        });
        let (comma, element) = (if variable.shape.len() == 1 { "," } else { "" }, variable.element);
        format!(
            "Tensor<({}{comma}), {element}, D>",
            dims.collect::<Vec<_>>().join(&format!(",{LOOSE}"))
        )
    }

    fn operand(&self, variable: usize) -> String {
        let is_field = matches!(self.program.variables[variable].origin, Origin::Weight(_));
        format!("{}{}", if is_field { "self." } else { "" }, self.names.variables[variable])
    }
}
