//! Finds the CPU program for a call: the one that the last such call used, else one whose guard
//! admits it, which is bound to it, else a new one.

use std::sync::Arc;

use indicial_compiler::cpu::Target;
use indicial_compiler::{Bound, Source};
use smallvec::SmallVec;

use crate::arguments::Arguments;
use crate::cache::{Cache, Entry, WORDS_PER_VALUE, key};
use crate::cpu::{self, Executable};
use crate::error::Result;

type Words = SmallVec<[usize; 64]>;

pub struct Programs {
    guarded: Cache<Guarded>,
    /// The guards whose count the compiler has refused.
    refused: Cache<()>,
}

struct Guarded {
    guard: Box<[usize]>,
    executable: Arc<Executable>,
}

impl Programs {
    pub const fn new() -> Self {
        Self { guarded: Cache::new(), refused: Cache::new() }
    }

    /// The newest program, if it is bound to a call like this. That spares the usual call from
    /// building a key.
    #[inline]
    pub fn latest(
        &self,
        source: &Source,
        arguments: &Arguments<'_>,
        threads: usize,
    ) -> Option<Arc<Executable>> {
        let entries = self.guarded.read();
        let latest = entries.last()?;
        let (mut words, mut is_same) = (latest.key[1..].iter(), latest.key[0] == threads);
        key(source, arguments, |word| is_same &= words.next() == Some(&word));
        (is_same && words.len() == 0).then(|| latest.program.executable.clone())
    }

    /// Only the `target`'s threads may differ from call to call.
    pub fn find(
        &self,
        source: &Source,
        arguments: &Arguments<'_>,
        target: &Target,
    ) -> Result<Arc<Executable>> {
        let mut words = Words::from_slice(&[target.threads]);
        key(source, arguments, |word| words.push(word));
        if source.takes_only_offsets() {
            // The guard need not be worked out: it follows from the key without those values.
            let fixed = words.len().saturating_sub(WORDS_PER_VALUE * source.size_operands.len());
            let is_alike = |entry: &Entry<Guarded>| {
                entry.key.len() == words.len() && entry.key[..fixed] == words[..fixed]
            };
            if let Some(executable) =
                arguments.bound(source, |bound| Ok(self.rebind(is_alike, &bound, &words)))?
            {
                return Ok(executable);
            }
        } else if let Some(executable) = self.guarded.find(&words, |known| known.executable.clone())
        {
            return Ok(executable);
        }
        arguments.bound(source, |bound| {
            let bound = bound.with_parameters();
            match self.rebind_or_compile(&bound, target, &words) {
                Ok(Some(executable)) => Ok(executable),
                Err(error) => Err(error),
                Ok(None) => self
                    .rebind_or_compile(&bound.without_count(), target, &words)
                    .map(|found| found.expect("only a count is refused")),
            }
        })
    }

    /// Binds the newest program that `admits` the call, if there is one.
    fn rebind(
        &self,
        admits: impl Fn(&Entry<Guarded>) -> bool,
        bound: &Bound<'_>,
        key: &[usize],
    ) -> Option<Arc<Executable>> {
        let mut entries = self.guarded.write();
        let at = entries.iter().rposition(admits)?;
        // It leaves the cache meanwhile, so that a panic cannot leave it there half bound.
        let mut entry = entries.remove(at);
        // A call that is still running keeps its own copy.
        Arc::make_mut(&mut entry.program.executable).bind(bound);
        key.clone_into(&mut entry.key);
        let executable = entry.program.executable.clone();
        entries.push(entry);
        Some(executable)
    }

    /// None if the call has a count that the compiler refuses.
    fn rebind_or_compile(
        &self,
        bound: &Bound<'_>,
        target: &Target,
        key: &[usize],
    ) -> Result<Option<Arc<Executable>>> {
        let mut guard = Words::from_slice(&[target.threads]);
        bound.guard(|word| guard.push(word));
        if let Some(executable) = self.rebind(|entry| *entry.program.guard == *guard, bound, key) {
            return Ok(Some(executable));
        }
        if self.refused.find(&guard, |()| ()).is_some() {
            return Ok(None);
        }
        match cpu::compile(bound, target) {
            Ok((executable, _)) => {
                let executable = Arc::new(executable);
                self.guarded.insert(
                    key,
                    Guarded { guard: guard[..].into(), executable: executable.clone() },
                );
                Ok(Some(executable))
            }
            Err(_) if bound.has_count() => {
                self.refused.insert(&guard, ());
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
