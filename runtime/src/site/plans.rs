//! The plans that one call site keeps.

use std::hash::BuildHasher;
use std::sync::{Arc, PoisonError, RwLock};

use crate::error::Result;

/// The most plans that a site keeps. A `static` in a generic function serves all its instances.
const KEPT_PLANS: usize = 32;

struct Kept<P> {
    key: Box<[usize]>,
    hash: u64,
    program: Arc<P>,
}

/// Oldest first.
pub(crate) struct Plans<P>(RwLock<Vec<Kept<P>>>);

impl<P> Plans<P> {
    pub const fn new() -> Self {
        Self(RwLock::new(Vec::new()))
    }

    /// The newest plan, if `accepts` its key. This spares the usual call from building one.
    #[inline]
    pub fn latest_if(&self, accepts: impl FnOnce(&[usize]) -> bool) -> Option<Arc<P>> {
        let plans = self.0.read().unwrap_or_else(PoisonError::into_inner);
        plans.last().filter(|kept| accepts(&kept.key)).map(|kept| kept.program.clone())
    }

    pub fn find_or(&self, key: &[usize], plan: impl FnOnce() -> Result<P>) -> Result<Arc<P>> {
        let hash = rustc_hash::FxBuildHasher.hash_one(key);
        let plans = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(kept) = plans.iter().find(|kept| kept.hash == hash && *kept.key == *key) {
            return Ok(kept.program.clone());
        }
        drop(plans);
        let program = Arc::new(plan()?);
        let mut plans = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if plans.len() == KEPT_PLANS {
            plans.remove(0);
        }
        plans.push(Kept { key: key.into(), hash, program: program.clone() });
        Ok(program)
    }
}
