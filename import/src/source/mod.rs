//! Prints a program as a Rust module.

mod blocks;
mod expression;
mod fields;
mod forward;
mod names;
mod scalars;
mod statement;
mod steps;
mod wrap;

use std::cell::RefCell;
use std::collections::BTreeSet;

use self::fields::Fields;
use self::names::Names;
use self::scalars::Sizes;
use self::wrap::{LOOSE, listed};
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
            names,
            draws: Default::default(),
            used: RefCell::default(),
            measured: RefCell::default(),
            divisors: RefCell::default(),
        },
    };
    let forward = module.forward();
    let Fields { types: fields, loads, moves, names, code } = module.fields();
    let opened = if program.weights().next().is_none() { "" } else { "let weights = " };
    let dims = module.dims() + &definitions(&[&forward[..], &code].concat());
    let items = format!(
        include_str!("module.txt"),
        dims = dims,
        fields = fields,
        opened = opened,
        loads = loads,
        moves = moves,
        names = names,
        forward = forward
    );

    // The loads are left out, because a weight's key can hold any word.
    let imports = imports(&[&dims, &fields, &forward, &code].map(String::as_str).concat());
    let heading = "// Imported from ONNX by indicial-import.";
    let atomics = if module.sizes.draws.get() {
        "use std::sync::atomic::{AtomicI64, Ordering};\n"
    } else {
        ""
    };
    format!("{heading}\n\nuse std::path::Path;\n{atomics}\n#[rustfmt::skip]\n{imports}\n{items}")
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
        format!("Tensor<{}, D>", self.shape_and_element(variable))
    }

    fn shape_and_element(&self, variable: usize) -> String {
        let variable = &self.program.variables[variable];
        let dims = variable.shape.iter().map(|size| match (size.constant(), size.symbol()) {
            (Some(size), _) => format!("Fixed<{size}>"),
            (_, symbol) => symbol
                .and_then(|symbol| self.names.dims[symbol].clone())
                .unwrap_or_else(|| "Dyn".to_owned()),
        });
        let (comma, element) = (if variable.shape.len() == 1 { "," } else { "" }, variable.element);
        format!("({}{comma}), {element}", dims.collect::<Vec<_>>().join(&format!(",{LOOSE}")))
    }
}
