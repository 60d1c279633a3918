//! Compiles a call, and finds the code for each of its program's microkernels and transfers.

use std::sync::Arc;

use indicial_compiler::cpu::program::Program;
use indicial_compiler::cpu::{self, Scheduled, Target};
use indicial_compiler::{Bound, Report, Source};

use super::compiled::Compiled;
use super::transfer::{self, Transfer};
use crate::error::Result;
use crate::{Error, stack};

#[derive(Clone)]
pub(crate) struct Executable {
    pub program: Program,
    pub(super) microkernels: Vec<Arc<Compiled>>,
    pub(super) transfers: Vec<Transfer>,
    /// What the portable executor needs in each worker.
    pub(super) register_bytes: usize,
    pub(super) workspace_bytes: usize,
}

/// Gives the decisions too, which `explain` needs.
pub(crate) fn compile(bound: &Bound<'_>, target: &Target) -> Result<(Executable, Scheduled)> {
    stack::with_room_for(bound.source, || {
        linked(bound, |observer| cpu::compile(bound, target, observer)).map_err(Error::new)
    })
}

type Compiling<T> = std::result::Result<T, indicial_compiler::Error>;

/// In tests, `compile` is given an observer that verifies each pass.
pub(super) fn linked(
    bound: &Bound<'_>,
    compile: impl FnOnce(&mut cpu::Observer<'_>) -> Compiling<(Program, Scheduled)>,
) -> Compiling<(Executable, Scheduled)> {
    let (program, scheduled) = if cfg!(feature = "__testing") {
        compile(&mut cpu::verifier(bound))
    } else {
        compile(&mut |_, _| {})
    }?;
    let microkernels: Vec<_> = program.microkernels.iter().map(Compiled::of).collect();
    let single = microkernels.iter().zip(&program.microkernels).filter(|own| own.1.turns() == 1);
    let register_bytes = single.map(|own| own.0.register_bytes()).fold(0, usize::max);
    let transfers = program.transfers.iter().copied().map(transfer::find).collect();
    let workspace_bytes = program.workspace_bytes(register_bytes);
    Ok((
        Executable { program, microkernels, transfers, register_bytes, workspace_bytes },
        scheduled,
    ))
}

impl Executable {
    /// The call must have the guard of the one that was compiled.
    pub fn bind(&mut self, bound: &Bound<'_>) {
        self.program.bind(bound);
        #[cfg(feature = "__testing")]
        cpu::verifier(bound)("bind", &self.program);
    }

    pub fn explain(&self, source: &Source, scheduled: &Scheduled) -> Report {
        let executor =
            |number: usize| self.microkernels[number].executor(&self.program.microkernels[number]);
        scheduled.explain(source, &self.program, self.register_bytes, Some(&executor))
    }
}
