//! The passes that change a graph, one in each file. None changes what the block means.

mod group_rows;
mod hoist_invariants;
mod index_in_floats;
mod lay_out;
mod share_scatters;
mod share_searches;
mod share_transposes;
mod split_quotients;
mod split_reductions;
mod unpack_products;
mod unroll_windows;
mod use_symmetry;
mod write_in_bands;

pub use self::group_rows::group_rows;
pub use self::hoist_invariants::hoist_invariants;
pub use self::index_in_floats::index_in_floats;
pub use self::lay_out::{LaidOut, lay_out};
pub use self::share_scatters::share_scatters;
pub use self::share_searches::share_searches;
pub use self::share_transposes::share_transposes;
pub use self::split_quotients::split_quotients;
pub use self::split_reductions::split_reductions;
pub use self::unpack_products::unpack_products;
pub use self::unroll_windows::unroll_windows;
pub use self::use_symmetry::use_symmetry;
pub use self::write_in_bands::write_in_bands;
