//! What the language reference promises at run time, through the public API.

mod accumulation;
mod along;
mod bad_input;
mod blocks;
mod casts;
mod constants;
mod derivatives;
mod edge_cases;
mod gradients;
mod indices;
mod long_blocks;
mod operands;
mod plans;
mod positions;
mod products;
mod reuse;
mod scalars;
mod small_path;
mod sums;
mod support;
mod threads;
mod types;
mod values;
mod views;
mod weights;
