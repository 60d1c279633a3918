//! The passes that change a graph, one in each file. None changes what the block means.

mod hoist_invariants;
mod index_in_floats;
mod lay_out;
mod share_transposes;
mod split_reductions;

pub use self::hoist_invariants::hoist_invariants;
pub use self::index_in_floats::index_in_floats;
pub use self::lay_out::{LaidOut, lay_out};
pub use self::share_transposes::share_transposes;
pub use self::split_reductions::split_reductions;
