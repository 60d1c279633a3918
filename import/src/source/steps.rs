//! Prints the body of `forward`: blocks, and the Rust between them.

use std::ops::Range;

use super::Module;
use super::blocks::{Block, Cutter};
use super::statement::Printer;
use super::wrap::{LOOSE, tuple, wrapped};
use crate::program::{Branch, Origin};

pub const INDENT: usize = 8;

/// Only a block can make an `Error`, so this runs one that then fails, and names the cause.
pub fn failing_if(condition: &str, block: &str, indent: usize) -> String {
    [
        wrapped(&format!("if {condition} {{"), indent),
        wrapped(&format!("try_tensor!({block})?;"), indent + 4),
        wrapped("}", indent),
    ]
    .concat()
}

pub struct Steps<'a> {
    module: &'a Module<'a>,
    cutter: Cutter<'a>,
    indent: usize,
    /// How many of the module's divisors are known not to be 0.
    checked: usize,
}

impl<'a> Steps<'a> {
    pub fn all(module: &'a Module<'a>) -> Vec<String> {
        let print = || {
            module.sizes.divisors.take();
            let mut steps =
                Self { module, cutter: Cutter::new(module.program), indent: INDENT, checked: 0 };
            steps.paragraphs(0..module.program.variables.len())
        };
        // A block infers most sizes, so only a first printing shows which are written.
        print();
        print()
    }

    fn paragraphs(&mut self, variables: Range<usize>) -> Vec<String> {
        let program = self.module.program;
        let (mut paragraphs, mut start, mut next) = (Vec::new(), variables.start, variables.start);
        while next < variables.end {
            // An inner branch may start where an outer one does, and is listed before it.
            let starts_here =
                |own: &&Branch| own.sides[0].start == next && own.results.end <= variables.end;
            let branch = program.branches.iter().rfind(starts_here);
            let end = branch.map_or(next + 1, |own| own.results.end);
            let is_quiet = (next..end).all(|own| {
                matches!(
                    program.variables[own].origin,
                    Origin::Input | Origin::Weight(_) | Origin::Prepared(_) | Origin::Unused
                )
            });
            if !is_quiet && (branch.is_some() || program.statement(next).is_none()) {
                paragraphs.extend(self.blocks(start..next, false));
                match (branch, paragraphs.last_mut()) {
                    (Some(branch), _) => paragraphs.push(self.branch(branch)),
                    (None, Some(last)) => *last += &self.line(next),
                    (None, None) => paragraphs.push(self.line(next)),
                }
                start = end;
            }
            next = end;
        }
        paragraphs.extend(self.blocks(start..next, true));
        paragraphs
    }

    /// Checks the divisors that have been written since the last call, and then has the `text`.
    fn guarded(&mut self, text: &str) -> String {
        let divisors = self.module.sizes.divisors.borrow();
        let fresh = divisors[std::mem::replace(&mut self.checked, divisors.len())..].iter();
        let checks = fresh.map(|own| {
            failing_if(&format!("{own} == 0"), &format!("[] = 1 / {{{own}}}"), self.indent)
        });
        checks.collect::<String>() + text
    }

    /// Of a variable that no block makes.
    fn line(&mut self, variable: usize) -> String {
        let names = &self.module.names.variables;
        let value = match &self.module.program.variables[variable].origin {
            Origin::NonZero(mask) => format!("{}.nonzero()", names[*mask]),
            Origin::Length(from, axis) => format!("{}.shape()[{axis}] as i64", names[*from]),
            Origin::Item(from) => format!("{}.try_to_cpu()?.item()", names[*from]),
            Origin::Assumption(holds) => {
                let block = "<imported_branch = {0}> [imported_branch] = {[0]}[imported_branch]";
                let check = failing_if(
                    &format!("{} == 0", self.module.sizes.rust(holds)),
                    block,
                    self.indent,
                );
                return self.guarded(&check);
            }
            _ => unreachable!("a block or a branch makes it"),
        };
        let program = self.module.program;
        let name = match program.variables[variable].origin {
            Origin::NonZero(_) => &names[variable],
            _ if self.module.sizes.measured.borrow().contains(&variable) => &names[variable],
            Origin::Length(from, _)
                if (variable..program.variables.len()).any(|own| {
                    program.statement(own).is_some() && program.needs(own).contains(&from)
                }) =>
            {
                return String::new();
            }
            _ => "_",
        };
        wrapped(&format!("let {name} ={LOOSE}{value};"), self.indent)
    }

    fn branch(&mut self, Branch { condition, sides, results }: &Branch) -> String {
        let (module, outer) = (self.module, self.indent);
        let chosen = results.clone().filter_map(|own| match module.program.variables[own].origin {
            Origin::Chosen(sides) => Some((own, sides)),
            _ => None,
        });
        let (results, given): (Vec<_>, Vec<_>) = chosen.unzip();
        let types: Vec<_> = results.iter().map(|&own| module.type_of(own)).collect();
        let opening = format!(" = if {} != 0 {{", module.sizes.rust(condition));
        let names = tuple("let ", &module.names_of(&results), ": ", outer);
        let (before, last) = names
            .trim_end()
            .rsplit_once('\n')
            .map_or((String::new(), names.trim()), |(before, last)| {
                (format!("{before}\n"), last.trim())
            });
        let mut text =
            self.guarded(&(before + &tuple(&format!("{last} "), &types, &opening, outer)));
        self.indent += 4;
        for (n, closing) in ["} else {", "};"].into_iter().enumerate() {
            let checked = self.checked;
            text += &self.paragraphs(sides[n].clone()).join("\n");
            let values = given
                .iter()
                .map(|own| format!("{}.try_into_dims()?", module.names.variables[own[n]]));
            text += &(tuple("", &values.collect::<Vec<_>>(), "", self.indent)
                + &wrapped(closing, outer));
            self.cutter.leave(sides[n].start);
            self.checked = checked;
            module.sizes.divisors.borrow_mut().truncate(checked);
        }
        self.indent = outer;
        text
    }

    /// The last block of a scope need not drop anything.
    fn blocks(&mut self, variables: Range<usize>, ends_scope: bool) -> Vec<String> {
        let blocks = self.cutter.cut(variables);
        blocks
            .iter()
            .enumerate()
            .map(|(n, block)| self.block(block, ends_scope && n + 1 == blocks.len()))
            .collect()
    }

    fn block(&mut self, Block { statements, results, finished }: &Block, is_last: bool) -> String {
        let (module, indent) = (self.module, self.indent);
        let own: Vec<_> =
            statements.iter().filter_map(|&n| Some((n, module.program.statement(n)?))).collect();
        let results = module.names_of(results);
        let mut text = tuple("let ", &results, " = try_tensor! {", indent);
        text += &Printer::new(module).block(&own, &results, indent + 4);
        text += &wrapped("}?;", indent);
        // A block that reads no tensor runs on the CPU.
        if own
            .iter()
            .flat_map(|(_, statement)| statement.reads())
            .all(|read| statements.contains(&read))
        {
            text.extend(results.iter().map(|name| {
                wrapped(&format!("let {name} ={LOOSE}{name}.try_to_device(&self.device)?;"), indent)
            }));
        }
        if !finished.is_empty() && !is_last {
            text += &tuple("drop(", &module.names_of(finished), ");", indent);
        }
        self.guarded(&text)
    }
}
