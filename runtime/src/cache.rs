//! The programs that one call site keeps, and the keys that find them.

use std::any::Any;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use indicial_compiler::Source;
use indicial_ir::Extent;

use crate::arguments::Arguments;
use crate::error::Result;

/// The most programs that a site keeps. A `static` in a generic function serves all its instances.
const KEPT_PROGRAMS: usize = 32;

pub(crate) struct Entry<P> {
    /// The [`key`] of the call that the program is bound to.
    pub key: Vec<usize>,
    pub program: P,
}

/// From the one that was least recently made or bound.
pub(crate) struct Cache<P>(RwLock<Vec<Entry<P>>>);

/// Each engine knows the type of the programs under its own keys.
pub(crate) type EngineCache = Cache<Arc<dyn Any + Send + Sync>>;

impl<P> Cache<P> {
    pub const fn new() -> Self {
        Self(RwLock::new(Vec::new()))
    }

    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, Vec<Entry<P>>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Vec<Entry<P>>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// What `take` makes of the program with this key.
    pub fn find<R>(&self, key: &[usize], take: impl FnOnce(&P) -> R) -> Option<R> {
        self.read().iter().rfind(|entry| entry.key == key).map(|entry| take(&entry.program))
    }

    pub fn insert(&self, key: &[usize], program: P) {
        let mut entries = self.write();
        if entries.len() == KEPT_PROGRAMS {
            entries.remove(0);
        }
        entries.push(Entry { key: key.to_vec(), program });
    }
}

impl<P> Cache<Arc<P>> {
    pub fn find_or_insert(
        &self,
        key: &[usize],
        make: impl FnOnce() -> Result<P>,
    ) -> Result<Arc<P>> {
        if let Some(known) = self.find(key, Arc::clone) {
            return Ok(known);
        }
        let made = Arc::new(make()?);
        self.insert(key, made.clone());
        Ok(made)
    }
}

/// A key ends with this many for each value from `{..}`.
pub(crate) const WORDS_PER_VALUE: usize = 2;

/// Gives `push` everything about a call that its bound program depends on, besides the device.
#[inline]
pub(crate) fn key(source: &Source, arguments: &Arguments<'_>, push: impl FnMut(usize)) {
    words::<true>(source, arguments, push);
}

/// The same for a program that only makes others, and so serves any strides.
#[cfg(feature = "mpi")]
pub(crate) fn key_without_strides(
    source: &Source,
    arguments: &Arguments<'_>,
    push: impl FnMut(usize),
) {
    words::<false>(source, arguments, push);
}

#[inline]
fn words<const STRIDES: bool>(
    source: &Source,
    arguments: &Arguments<'_>,
    mut push: impl FnMut(usize),
) {
    let Arguments { operands, types, dims, callees, .. } = arguments;
    [operands.len(), types.len(), dims.len()].into_iter().for_each(&mut push);
    for operand in *operands {
        push(
            operand.rank() << 8
                | (operand.element() as usize) << 1
                | usize::from(operand.is_writable()),
        );
        for (&size, &stride) in operand.shape().iter().zip(operand.strides()) {
            push(size);
            if STRIDES {
                push(stride as usize);
            }
        }
    }
    for &(later, first) in &source.namesakes {
        let (later, first) = (&operands[later], &operands[first]);
        push(if STRIDES { later.starts_with(first) } else { later.is_same(first) }.into());
    }
    types.iter().for_each(|&element| push(element as usize));
    dims.iter().flat_map(|size| [size.is_some().into(), size.unwrap_or(0)]).for_each(&mut push);
    for callee in *callees {
        push(callee.signature().iter().fold(1, |packed, &element| packed << 4 | element as usize));
    }
    for &operand in &source.size_operands {
        let value = if let Extent::Known(value) = operands[operand].integer() { value } else { 0 };
        let words: [u32; WORDS_PER_VALUE] = [value as u32, (value >> 32) as u32];
        words.into_iter().for_each(|word| push(word as usize));
    }
}
