//! Buffers that are no longer in use, for the next block that wants their size.
//!
//! A new one is a round trip to cubecl's thread. Launches run in order, so an old one is free at once.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Driver, Handle, Outcome, padded};

/// Bounds the search for a buffer.
const MOST_SPARE: usize = 1024;

pub struct Pool {
    driver: &'static dyn Driver,
    /// Of one buffer, and of all that are spare.
    most_bytes: usize,
    spare: Mutex<Spare>,
}

#[derive(Default)]
struct Spare {
    /// From the oldest.
    buffers: VecDeque<Handle>,
    bytes: usize,
}

/// One buffer of a tensor.
pub struct Page {
    pub buffer: Handle,
    /// Those that the tensor has there. The buffer may be larger.
    pub bytes: usize,
    pool: Option<&'static Pool>,
}

impl Pool {
    pub fn new(driver: &'static dyn Driver, most_bytes: usize) -> Self {
        Self { driver, most_bytes, spare: Mutex::default() }
    }

    fn spare(&self) -> MutexGuard<'_, Spare> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Up to a sixteenth more, so that a tensor which grows at each call seldom needs a new buffer.
    fn rounded(&self, bytes: usize) -> usize {
        let step = 1 << bytes.ilog2().saturating_sub(4);
        bytes.next_multiple_of(step).min(self.most_bytes).max(bytes)
    }

    /// If the device is short of memory, it is given the spare buffers and asked again.
    fn made<T>(&self, make: impl Fn() -> Outcome<T>) -> Outcome<T> {
        make().or_else(|cause| {
            let spare = std::mem::take(&mut *self.spare());
            if spare.buffers.is_empty() {
                return Err(cause);
            }
            drop(spare);
            make()
        })
    }

    /// Their contents are arbitrary.
    pub fn allocate(&'static self, sizes: &[usize]) -> Outcome<Vec<Page>> {
        let wanted = sizes.iter().map(|&bytes| self.rounded(padded(bytes)));
        let found: Vec<_> = wanted.map(|bytes| self.spare().take(bytes).ok_or(bytes)).collect();
        let missing: Vec<_> = found.iter().filter_map(|own| own.as_ref().err().copied()).collect();
        let mut new = if missing.is_empty() {
            Vec::new()
        } else {
            self.made(|| self.driver.allocate(&missing))?
        }
        .into_iter();
        let buffers = found.into_iter().filter_map(|own| own.ok().or_else(|| new.next()));
        Ok(buffers
            .zip(sizes)
            .map(|(buffer, &bytes)| Page { buffer, bytes: padded(bytes), pool: Some(self) })
            .collect())
    }

    /// The bytes are [`padded`].
    pub fn upload(&self, bytes: &[u8]) -> Outcome<Page> {
        Ok(Page {
            buffer: self.made(|| self.driver.upload(bytes))?,
            bytes: bytes.len(),
            pool: None,
        })
    }
}

impl Spare {
    fn take(&mut self, bytes: usize) -> Option<Handle> {
        let place = self.buffers.iter().rposition(|own| own.size() == bytes as u64)?;
        self.bytes -= bytes;
        self.buffers.remove(place)
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let Some(pool) = self.pool else { return };
        let spare = &mut *pool.spare();
        spare.bytes += self.buffer.size() as usize;
        spare.buffers.push_back(self.buffer.clone());
        while spare.bytes > pool.most_bytes || spare.buffers.len() > MOST_SPARE {
            spare.bytes -= spare.buffers.pop_front().map_or(0, |oldest| oldest.size() as usize);
        }
    }
}
